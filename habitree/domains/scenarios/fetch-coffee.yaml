name: fetch-coffee
description: A Turtlebot fetches a coffee from the kitchen and hands it to a customer

types: [place, item]
facts:
  at: {who: agent, where: place}
  lies: {what: item, where: place}
  holds: {who: agent, what: item}
  alarm: {}
values:
  distance: {a: place, b: place}

actions:
  go:
    params: {who: agent, here: place, there: place}
    by: who
    when: at(who, here)
    effect: not at(who, here), at(who, there)
    duration: distance(here, there) / 0.2
    skill: drive_to(there)
  take:
    params: {who: agent, what: item, where: place}
    by: who
    when: at(who, where) and lies(what, where)
    effect: not lies(what, where), holds(who, what)
    duration: 5
  hand_over:
    params: {giver: agent, taker: agent, what: item, where: place}
    by: giver, taker              # a joint action is in the streams of both agents
    when: giver != taker and holds(giver, what) and at(giver, where) and at(taker, where)
    effect: not holds(giver, what), holds(taker, what)
    duration: 3

tasks:
  reach:
    params: {who: agent, there: place}
    methods:
      stay:
        when: at(who, there)
      move:
        choose: {here: place}
        when: at(who, here) and here != there
        do: go(who, here, there)
  deliver:
    params: {what: item, to: human}
    methods:
      give:
        choose: {who: robot, desk: place}
        when: holds(who, what) and at(to, desk)
        do:
          - reach(who, desk)
          - hand_over(who, to, what, desk)
      fetch:
        choose: {who: robot, shelf: place}
        when: lies(what, shelf)
        do:
          - reach(who, shelf)
          - take(who, what, shelf)
          - deliver(what, to)

procedures:
  make_way:
    on: alarm()
    priority: 10
    do:
      - reach(turtle, dock)
      - wait: not alarm()

objects:
  turtle: robot
  customer: human
  coffee: item
  dock: place
  kitchen: place
  office: place
initially:
  - at(turtle, dock), at(customer, office), lies(coffee, kitchen)
  - distance(dock, kitchen) == 4, distance(kitchen, dock) == 4
  - distance(dock, office) == 5, distance(office, dock) == 5
  - distance(kitchen, office) == 6, distance(office, kitchen) == 6
mission: deliver(coffee, customer)
done: holds(customer, coffee)
