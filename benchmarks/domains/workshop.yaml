# Robots and a human make parts side by side. The plan's duration and the human's idle time add to its cost.
types: [part]
facts:
  heavy: {what: part}
  cut: {what: part}
  polished: {what: part}
values:
  size: {what: part}
  pace: {who: agent}
actions:
  saw: {params: {who: agent, what: part}, by: who, effect: cut(what), duration: size(what) * pace(who)}
  polish:
    params: {who: agent, what: part}
    by: who
    when: cut(what)
    effect: polished(what)
    duration: 4 * pace(who)
tasks:
  make:
    params: {what: part}
    methods:
      by_robot: {choose: {who: robot}, do: "saw(who, what), polish(who, what)"}
      by_hand: {choose: {who: human}, when: not heavy(what), do: "saw(who, what), polish(who, what)"}
      shared: {choose: {who: robot, partner: human}, do: "saw(who, what), polish(partner, what)"}
overlap: true
social:
  duration: {weight: 1}
  wasted_time: {weight: 0.5}
