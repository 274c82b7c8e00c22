# Each kind of expression, effect, method key and social rule that YAML can give to a digest.
types: [part]
objects: {arm: robot, ann: human, leg: part, seat: part}
facts: {cut: {what: part}, dusty: {what: part}, swept: {}}
values: {charge: {}, length: {what: part}}
actions:
  saw:
    params: {what: part}
    by: arm
    when: not cut(what) and (charge > 0 or swept)
    effect: cut(what), dusty(what), charge -= 1
    duration: length(what) / 2
    cost: 1 + sum(length(other) for other in part if cut(other))
    skill: cut_to(length(what))
  sweep: {by: arm, when: "any(dusty(what) for what in part)", effect: "all(not dusty(what) for what in part), swept"}
  plug_in: {by: arm, when: swept and charge < 5, effect: charge = 5, duration: 2}
tasks:
  cut_all:
    methods:
      next: {choose: {what: part}, when: not cut(what), order_by: length(what), once: true, do: "saw(what), cut_all"}
      finish: {when: "all(cut(what) for what in part)", do: "sweep, plug_in", unordered: true}
  watch: {chosen_by: ann, methods: {idly: {}}}
social:
  wasted_time: {weight: 2}
  effort_balance: {weight: 0.5}
  intricacy: {weight: 3}
  duration: {weight: 0.25}
  undesirable_sequences: [{params: {x: part}, calls: "saw(x), saw(x)"}]
  undesirable_states: [{when: charge < 1}]
  last_resort: [{method: cut_all.finish}]
beliefs: {ann: {sees: swept}}
initially: charge == 3, length(leg) == 4, length(seat) == 2
mission: watch, cut_all
done: swept and charge == 5
