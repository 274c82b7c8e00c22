description: A trolley calls at each stop of its rail.
types: [stop]
objects: {trolley: robot, dock: stop, bench: stop, door: stop}
facts:
  at: {where: stop}
actions:
  go:
    params: {there: stop}
    effect: all(not at(other) for other in stop), at(there)
    duration: 5
    skill: drive_to(there)
initially: at(dock)
mission: go(door), go(bench), go(dock)
world:
  kind: trolley:Trolley
  stops: {dock: 0, bench: 2, door: 5}
