# Base domain of the social examples: a robot and Ann build a stool. Each other file adds one rule.
name: workshop
types: [part]
facts:
  cut: {what: part}
  sanded: {what: part}
  saw_running: {}

actions:
  saw:
    params: {who: robot, what: part}
    by: who
    effect: cut(what), saw_running
    duration: 4
  hand_saw:
    params: {who: agent, what: part}
    by: who
    effect: cut(what)
    duration: 6
  switch_off:
    params: {who: robot}
    by: who
    when: saw_running
    effect: not saw_running
  sand:
    params: {who: agent, what: part}
    by: who
    when: cut(what)
    effect: sanded(what)
    duration: 3
    cost: 3 + dust(who)

values:
  dust: {who: agent}              # additional cost of sanding: dust enters the robot's joints

tasks:
  make:
    params: {what: part}
    methods:
      cut_then_sand:
        choose: {finisher: agent}
        do: cut_out(what), sand(finisher, what)
  cut_out:
    params: {what: part}
    methods:
      by_machine:
        choose: {who: robot}
        do: saw(who, what)
      by_machine_safely:
        choose: {who: robot}
        do: saw(who, what), switch_off(who)
      by_hand:
        choose: {who: agent}
        do: hand_saw(who, what)

objects: {robot: robot, ann: human, seat: part, leg: part}
initially: dust(robot) == 0.5, dust(ann) == 0
mission: make(seat), make(leg)
overlap: true                     # the robot and Ann may work at the same time
