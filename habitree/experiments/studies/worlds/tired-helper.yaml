# The domain does not model that Ann stops helping, after about ten missions.
name: tired-helper
description: A robot fits a part, which Ann lifts down for it (4 actions) or it reaches from a step (6)

types: [place]
facts:
  at: {where: place}
  has_step: {}
  is_down: {}
  in_hand: {}
  fitted: {}

actions:
  go:
    params: {there: place}
    when: not at(there)
    effect: at(there), all(not at(other) for other in place)
  lift_down: {by: ann, when: at(store) and not is_down, effect: is_down}
  pick_up: {when: at(store) and is_down and not in_hand, effect: in_hand}
  take_step: {when: at(closet) and not has_step, effect: has_step}
  climb: {when: at(store) and has_step and not in_hand, effect: in_hand}
  fit: {when: at(bench) and in_hand, effect: fitted}

tasks:
  reach:
    params: {there: place}
    methods:
      stay: {when: at(there)}
      move: {do: go(there)}
  fit_part:
    methods:
      finish: {when: in_hand, do: "reach(bench), fit"}
      collect: {when: is_down, do: "reach(store), pick_up, fit_part"}
      from_step: {when: has_step, do: "reach(store), climb, fit_part"}
      get_help: {do: "reach(store), lift_down, fit_part"}
      fetch_step: {do: "reach(closet), take_step, fit_part"}

objects: {rob: robot, ann: human, bench: place, store: place, closet: place}
initially: at(bench)
mission: fit_part
done: fitted

world:
  humans:
    ann: {manner: refusing, after: 50}
