facts: {held: {}, has_tongs: {}, served: {}}
actions:
  grasp: {when: not held, effect: held}
  fetch_tongs: {when: not has_tongs, effect: has_tongs}
  pinch: {when: has_tongs and not held, effect: held}
  serve: {when: held, effect: served}
tasks:
  serve_cup:
    methods:
      by_hand: {do: "grasp, serve"}
      with_tongs: {do: "fetch_tongs, pinch, serve"}
mission: serve_cup
done: served
world: {failures: {grasp: 0.8}}
