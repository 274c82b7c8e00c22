# The domain declares no costs, and does not model that the grasp fails 8 times in 10.
name: slippery-cup
description: A robot serves a cup, by hand in 4 actions or on a tray in 6

types: [place]
facts:
  at: {where: place}
  in_hand: {}
  has_tray: {}
  on_tray: {}
  served: {}

actions:
  go:
    params: {there: place}
    when: not at(there)
    effect: at(there), all(not at(other) for other in place)
  grasp: {when: at(shelf) and not in_hand and not has_tray, effect: in_hand}
  take_tray: {when: at(rack) and not has_tray and not in_hand, effect: has_tray}
  slide_on: {when: at(shelf) and has_tray and not on_tray, effect: on_tray}
  serve: {when: at(table) and (in_hand or on_tray), effect: served}

tasks:
  reach:
    params: {there: place}
    methods:
      stay: {when: at(there)}
      move: {do: go(there)}
  serve_cup:
    methods:
      carry: {when: in_hand or on_tray, do: "reach(table), serve"}
      by_hand: {when: not has_tray, do: "reach(shelf), grasp, serve_cup"}
      load_tray: {when: has_tray, do: "reach(shelf), slide_on, serve_cup"}
      fetch_tray: {when: not has_tray, do: "reach(rack), take_tray, serve_cup"}

objects: {table: place, shelf: place, rack: place}
initially: at(table)
mission: serve_cup
done: served

world:
  failures: {grasp: 0.8}
