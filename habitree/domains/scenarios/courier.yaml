name: courier
description: Two hospital robots serve orders that never repeat

types: [room, item]
facts:
  at: {who: robot, where: room}
  corridor: {a: room, b: room}
  lies: {what: item, where: room}
  holds: {who: robot, what: item}
  served: {what: item, ward: room}
values:
  length: {a: room, b: room}

actions:
  drive:
    params: {who: robot, a: room, b: room}
    by: who
    when: at(who, a) and corridor(a, b)
    effect: not at(who, a), at(who, b)
    duration: length(a, b) / 0.5
  load:
    params: {who: robot, what: item, where: room}
    by: who
    when: at(who, where) and lies(what, where)
    effect: not lies(what, where), holds(who, what)
    duration: 5
  unload:
    params: {who: robot, what: item, where: room}
    by: who
    when: at(who, where) and holds(who, what)
    effect: not holds(who, what), lies(what, where)
    duration: 5

tasks:
  deliver:
    params: {what: item, ward: room}
    methods:
      bring:
        choose: {who: robot}
        when: holds(who, what)
        do: travel(who, ward), unload(who, what, ward)
      fetch:
        choose: {who: robot, shelf: room}
        when: lies(what, shelf)
        do: travel(who, shelf), load(who, what, shelf), travel(who, ward), unload(who, what, ward)
  travel:
    params: {who: robot, goal: room}
    methods:
      arrived:
        when: at(who, goal)
      step:
        choose: {here: room, next: room}
        when: at(who, here) and here != goal and corridor(here, next)
        do: drive(who, here, next), travel(who, goal)

procedures:
  serve_orders:                   # each item is ordered once in each room
    do:
      - while: not all(served(what, ward) for what in item for ward in room)
        do: serve_next
  serve_next:
    choose: {ward: room, what: item}
    when: not served(what, ward)
    do: deliver(what, ward)
    effect: served(what, ward)

objects:
  red: robot
  blue: robot
  linen: item
  meals: item
  drugs: item
  gloves: item
  saline: item
  ward_1: room
  surgery: room
  lab: room
  ward_3: room
  kitchen: room
  x_ray: room
  ward_2: room
  pharmacy: room
  lobby: room
  laundry: room
initially:
  - at(red, lobby), at(blue, surgery)
  - lies(linen, laundry), lies(meals, kitchen), lies(drugs, pharmacy), lies(gloves, lab), lies(saline, x_ray)
  - all(length(a, b) == 10 for a in room for b in room)
  - corridor(laundry, kitchen), corridor(kitchen, laundry), corridor(kitchen, lobby), corridor(lobby, kitchen)
  - corridor(lobby, pharmacy), corridor(pharmacy, lobby), corridor(pharmacy, lab), corridor(lab, pharmacy)
  - corridor(lobby, ward_1), corridor(ward_1, lobby), corridor(ward_1, ward_2), corridor(ward_2, ward_1)
  - corridor(ward_2, ward_3), corridor(ward_3, ward_2), corridor(ward_3, surgery), corridor(surgery, ward_3)
  - corridor(surgery, x_ray), corridor(x_ray, surgery), corridor(x_ray, lab), corridor(lab, x_ray)
mission: serve_orders
