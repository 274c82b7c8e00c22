# To add a robot, add an object: `habitree run hospital --set objects.eve=robot`. The rate of orders follows the fleet.
name: hospital
description: A fleet shares a lift and meets the deadlines of a stream of orders

types: {room: object, ward: room, item: object, lift: object}
facts:
  at: {who: robot, where: room}
  corridor: {a: room, b: room}
  shaft: {which: lift, a: room, b: room}
  charger: {where: room}
  stocks: {where: room, what: item}
  closed: {where: ward}
  carries: {who: robot, what: item, to: ward}
values:
  length: {a: room, b: room}
  battery: {who: robot}
shared_resources:
  cabin: {params: {which: lift}, capacity: 1}
  socket: {params: {where: room}, capacity: 2}

actions:
  drive:
    params: {who: robot, a: room, b: room}
    by: who
    when: at(who, a), corridor(a, b)
    effect: not at(who, a), at(who, b)
    duration: length(a, b) / 0.8
  ride:
    params: {who: robot, which: lift, a: room, b: room}
    by: who
    when: at(who, a), shaft(which, a, b)
    effect: not at(who, a), at(who, b)
    acquires: cabin(which)
    duration: 8
  load:
    params: {who: robot, what: item, to: ward, where: room}
    by: who
    when: at(who, where), stocks(where, what)
    effect: carries(who, what, to), battery(who) -= 12
    duration: 10
  unload:
    params: {who: robot, what: item, to: ward, where: room}
    by: who
    when: at(who, where), carries(who, what, to)
    effect: not carries(who, what, to)
    duration: 10
  charge:
    params: {who: robot, where: room}
    by: who
    when: at(who, where), charger(where)
    effect: battery(who) = 100
    acquires: socket(where)
    duration: 60

tasks:
  deliver:                        # the robot is left open, so the executive allocates it
    params: {what: item, to: ward}
    methods:
      fetch:
        choose: {who: robot, shelf: room}
        when: stocks(shelf, what)
        do: collect(who, what, to, shelf), hand_over(who, what, to)
  collect:
    params: {who: robot, what: item, to: ward, shelf: room}
    methods:
      on_board: {when: "carries(who, what, to)"}
      from_shelf:
        when: not carries(who, what, to)
        do: travel(who, shelf), load(who, what, to, shelf)
  hand_over:
    params: {who: robot, what: item, to: ward}
    methods:
      in_ward:
        when: not closed(to)
        do: travel(who, to), unload(who, what, to, to)
      at_station:
        when: closed(to)
        do: travel(who, station), unload(who, what, to, station)
  refill_battery:
    params: {who: robot}
    methods:
      at_charger:
        choose: {where: room}
        when: charger(where)
        do: travel(who, where), charge(who, where)
  travel:
    params: {who: robot, goal: room}
    methods:
      arrived: {when: "at(who, goal)"}
      by_corridor:
        choose: {here: room, next: room}
        when: at(who, here), here != goal, corridor(here, next)
        do: drive(who, here, next), travel(who, goal)
      by_lift:
        choose: {here: room, which: lift, next: room}
        when: at(who, here), here != goal, shaft(which, here, next)
        do: ride(who, which, here, next), travel(who, goal)

procedures:
  take_orders:
    do:
      - loop: 8
        do:
          - {post: "deliver(linen, ward_1)", deadline: 600}
          - {post: "deliver(meals, ward_3)", deadline: 300}
          - pause_orders
          - {post: "deliver(drugs, ward_2)", deadline: 180, priority: 1.5}
          - pause_orders
          - {post: "deliver(linen, clinic)", deadline: 600}
          - {post: "deliver(meals, ward_2)", deadline: 300}
          - pause_orders
          - {post: "deliver(blood, ward_3)", deadline: 240}
          - pause_orders
  pause_orders:
    do:
      - sleep: 240 / sum(1 for who in robot)
  recharge:
    params: {who: robot}
    on: battery(who) < 30, not any(carries(who, what, to) for what in item for to in ward)
    do: refill_battery(who)

objects:
  ada: robot
  bob: robot
  cyd: robot
  dot: robot
  linen: item
  meals: item
  drugs: item
  blood: item
  lift_1: lift
  lobby: room                     # the ground floor
  laundry: room
  kitchen: room
  pharmacy: room
  clinic: ward
  landing: room                   # the first floor
  station: room
  lab: room
  ward_1: ward
  ward_2: ward
  ward_3: ward
initially:
  - all(at(who, lobby) for who in robot), all(battery(who) == 100 for who in robot)
  - stocks(laundry, linen), stocks(kitchen, meals), stocks(pharmacy, drugs), stocks(lab, blood)
  - charger(lobby), charger(station)
  - shaft(lift_1, lobby, landing), shaft(lift_1, landing, lobby)
  - all(length(a, b) == 16 for a in room for b in room)
  - corridor(lobby, kitchen), corridor(kitchen, lobby), corridor(kitchen, laundry), corridor(laundry, kitchen)
  - corridor(lobby, pharmacy), corridor(pharmacy, lobby), corridor(pharmacy, clinic), corridor(clinic, pharmacy)
  - corridor(landing, station), corridor(station, landing), corridor(landing, lab), corridor(lab, landing)
  - corridor(station, ward_1), corridor(ward_1, station), corridor(station, ward_2), corridor(ward_2, station)
  - corridor(station, ward_3), corridor(ward_3, station)
mission: take_orders

world:
  kind: symbolic
  script: [{at: 400, tell: closed(ward_3)}, {at: 900, tell: not closed(ward_3)}]
