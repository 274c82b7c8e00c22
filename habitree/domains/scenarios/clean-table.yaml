# The interaction task of Renaudo's thesis, chapter 8: 18 facts and 18 robot actions.
name: clean-table
description: A robot and a human put three boxes in a bin; only the human reaches the third

types: {thing: object, box: thing, container: thing}

facts:
  reaches: {who: agent, what: thing}
  in_bin: {what: box}
  near: {who: robot, partner: human}
  holds: {who: agent, what: box}

actions:
  pick:
    params: {who: agent, what: box}
    by: who
    when: reaches(who, what) and not any(holds(who, other) for other in box)
    effect: holds(who, what), all(not reaches(anyone, what) for anyone in agent)
    duration: 3
  throw:
    params: {who: agent, what: box}
    by: who
    when: holds(who, what) and reaches(who, bin)
    effect: not holds(who, what), in_bin(what)
    duration: 2
  give:
    params: {who: robot, partner: human, what: box}
    by: who, partner
    when: holds(who, what) and near(who, partner) and not any(holds(partner, other) for other in box)
    effect: not holds(who, what), holds(partner, what)
    duration: 4
  take:
    params: {who: robot, partner: human, what: box}
    by: who, partner
    when: holds(partner, what) and near(who, partner) and not any(holds(who, other) for other in box)
    effect: not holds(partner, what), holds(who, what)
    duration: 4
  wait:
    params: {who: robot}
    by: who
  go_to:                          # afterwards only the target is reachable
    params: {who: robot, target: thing}
    by: who
    when:
      - not reaches(who, target)
      - not any(in_bin(what) or holds(anyone, what) for what in box for anyone in agent if what == target)
    effect:
      - reaches(who, target)
      - all(not reaches(who, other) for other in thing)
      - all(not near(who, partner) for partner in human)
    duration: 6
  approach:
    params: {who: robot, partner: human}
    by: who
    when: not near(who, partner)
    effect: near(who, partner), all(not reaches(who, other) for other in thing)
    duration: 6

tasks:
  clear_table:                    # a method applies in every intermediate state
    methods:
      rest:
        choose: {who: robot}
        when: all(in_bin(what) for what in box)
        do: wait(who)
      throw_away:
        choose: {who: robot, what: box}
        when: holds(who, what)
        do: reach(who, bin), throw(who, what), clear_table()
      pick_up:
        choose: {who: robot, what: box}
        when: reaches(who, what)
        do: pick(who, what), clear_table()
      take_over:
        choose: {who: robot, partner: human, what: box}
        when: holds(partner, what)
        do: meet(who, partner), take(who, partner, what), clear_table()
      get_help:
        choose: {partner: human, what: box}
        when: reaches(partner, what)
        do: pick(partner, what), clear_table()
      fetch:
        choose: {who: robot, what: box}
        when: not in_bin(what)
        do: go_to(who, what), clear_table()
  reach:
    params: {who: robot, target: thing}
    methods:
      stay: {when: "reaches(who, target)"}
      move: {do: "go_to(who, target)"}
  meet:
    params: {who: robot, partner: human}
    methods:
      stay: {when: "near(who, partner)"}
      move: {do: "approach(who, partner)"}

objects:
  robot: robot
  human: human
  box1: box
  box2: box
  box3: box
  bin: container
initially:
  - reaches(robot, box1), reaches(robot, box2), reaches(robot, bin)
  - reaches(human, box3), near(robot, human)
mission: clear_table()
overlap: true                     # the human picks a box up while the robot is busy with others
done: wait and all(in_bin(what) for what in box)    # `wait` has ended, and all boxes are in the bin
