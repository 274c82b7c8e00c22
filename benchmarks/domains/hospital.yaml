# Robots carry items along corridors of different lengths. Some corridors have a door, which takes time to open.
types: [place, item]
facts:
  at: {who: robot, where: place}
  corridor: {a: place, b: place}
  closed: {a: place, b: place}
  lies: {what: item, where: place}
  holds: {who: robot, what: item}
values:
  length: {a: place, b: place}
actions:
  drive:
    params: {who: robot, a: place, b: place}
    by: who
    when: at(who, a) and corridor(a, b) and not closed(a, b)
    effect: not at(who, a), at(who, b)
    duration: length(a, b)
  open_door:
    params: {who: robot, a: place, b: place}
    by: who
    when: at(who, a) and closed(a, b)
    effect: not closed(a, b), not closed(b, a)
    duration: 4
  load:
    params: {who: robot, what: item, where: place}
    by: who
    when: at(who, where) and lies(what, where)
    effect: not lies(what, where), holds(who, what)
    duration: 3
  unload:
    params: {who: robot, what: item, where: place}
    by: who
    when: at(who, where) and holds(who, what)
    effect: not holds(who, what), lies(what, where)
    duration: 3
tasks:
  deliver:
    params: {what: item, ward: place}
    methods:
      already_there: {when: "lies(what, ward)"}
      carry:
        choose: {who: robot, shelf: place}
        when: lies(what, shelf) and shelf != ward
        do: travel(who, shelf), load(who, what, shelf), travel(who, ward), unload(who, what, ward)
  travel:
    params: {who: robot, goal: place}
    methods:
      arrived: {when: "at(who, goal)"}
      step:
        choose: {here: place, next: place}
        when: at(who, here) and corridor(here, next) and here != goal
        do: cross(who, here, next), travel(who, goal)
  cross:
    params: {who: robot, a: place, b: place}
    methods:
      open: {when: "not closed(a, b)", do: "drive(who, a, b)"}
      shut: {when: "closed(a, b)", do: "open_door(who, a, b), drive(who, a, b)"}
