# No planner and no learning: procedures drive a rover through the skills in rover.py, in real time.
types: [post]
objects: {gate: post, shed: post, dock: post}
facts:
  at: {where: post}
  bump: {}
values:
  battery: {}
functional: at
events: bump
initially: at(dock)

actions:
  go:
    params: {there: post}
    effect: at(there)
    skill: drive_to(there)
resources:
  base: drive_to, charge
  speaker: say

procedures:
  patrol:
    do:
      - maintain: battery > 40
        do:
          - loop: 2
            do: go(gate), go(shed)
      - go(dock)
  recharge:
    achieves: battery > 40
    do: go(dock), charge
  apologise:
    on: bump
    do: say
mission: patrol

world:
  kind: python
  skills: {drive_to: rover:drive_to, charge: rover:Charge, say: rover:say}
  sense: rover:sense
  sensed: battery
  script:
    - {at: 0.5, tell: bump}
