# The human's first choice decides which trim the robot needs, so the robot must not use blue as the foundation.
name: assembly
description: An arm and a human build two towers; the human chooses, and one part's location is unknown

types: {support: object, part: support, spot: support, station: spot, tray: station}

facts:
  on: {what: part, under: support}
  holds: {who: agent, what: part}
  at: {who: robot, where: spot}
  mounted: {what: part}           # for good
  stands_at: {what: support, where: spot}
  is_load_bearing: {what: part}
  goes_with: {trim: part, body: part}

actions:
  go_to:
    params: {who: robot, there: spot}
    by: who
    when: not at(who, there)
    effect: at(who, there), all(not at(who, other) for other in spot if other != there)
    duration: 6
  look:
    params: {who: robot, where: tray}
    by: who
    observes: on(cap, where)
    skill: wait()
    duration: 2
  pick:
    params: {who: robot, what: part, where: station}
    by: who
    when: at(who, where) and on(what, where) and not any(holds(who, other) for other in part)
    effect: holds(who, what), not on(what, where)
    skill: pick(what)
    duration: 3
  take:
    params: {who: human, what: part}
    by: who
    when: not mounted(what) and not any(holds(who, other) for other in part)
    effect: holds(who, what)
    skill: pick(what)
    duration: 4
  mount:
    params: {who: agent, what: part, under: support, where: spot}
    by: who
    when: holds(who, what) and (under == where or stands_at(under, where))
    effect: not holds(who, what), on(what, under), mounted(what), stands_at(what, where)
    skill: place(what, under)
    duration: 4

tasks:
  assemble:
    methods:
      towers:
        do: lay_foundation(), stand_by(), add_body(), add_plinth(), add_trim(), add_cap()
        overlap: true             # the robot fetches the trim while the human positions the plinth
  lay_foundation:
    methods:
      lay:
        choose: {what: part}
        when: is_load_bearing(what)
        do: install(what, site, site)
  stand_by:                       # the robot clears the site, and may as well wait beside the likely trim
    methods:
      wait:
        choose: {where: station}
        do: go_to(arm, where)
  add_body:
    chosen_by: worker
    methods:
      red_body:
        choose: {under: part}
        when: on(under, site) and not (mounted(red) or mounted(yellow))
        do: take(worker, red), mount(worker, red, under, site)
      yellow_body:
        choose: {under: part}
        when: on(under, site) and not (mounted(red) or mounted(yellow))
        do: take(worker, yellow), mount(worker, yellow, under, site)
      done: {when: "stands_at(red, site) or stands_at(yellow, site)"}
  add_plinth:
    methods:
      red: {when: "stands_at(yellow, site)", do: "position_plinth(red)"}
      yellow: {when: "stands_at(red, site)", do: "position_plinth(yellow)"}
  position_plinth:
    params: {what: part}
    chosen_by: worker
    methods:
      on_the_left: {when: "not mounted(what)", do: "take(worker, what), mount(worker, what, left, left)"}
      on_the_right: {when: "not mounted(what)", do: "take(worker, what), mount(worker, what, right, right)"}
      done: {when: "mounted(what)"}
  add_trim:
    methods:
      matching:
        choose: {trim: part, body: part}
        when: goes_with(trim, body) and stands_at(body, site)
        do: fetch(trim), top_plinth(trim)
  top_plinth:
    params: {what: part}
    methods:
      top:
        choose: {plinth: part, where: spot}
        when: stands_at(plinth, where) and where != site
        do: reach(where), mount(arm, what, plinth, where)
  add_cap:
    methods:
      top:
        choose: {trim: part, body: part}
        when: goes_with(trim, body) and stands_at(body, site)
        do: install(cap, body, site)
  install:
    params: {what: part, under: support, where: spot}
    methods:
      carry: {do: "fetch(what), reach(where), mount(arm, what, under, where)"}
  fetch:
    params: {what: part}
    methods:
      held: {when: "holds(arm, what)"}
      from_station:
        choose: {where: station}
        when: on(what, where)
        do: reach(where), pick(arm, what, where)
  reach:
    params: {where: spot}
    methods:
      stay: {when: "at(arm, where)"}
      move: {do: "go_to(arm, where)"}

objects:
  arm: robot
  worker: human
  red: part
  blue: part
  yellow: part
  green: part
  purple: part
  cap: part
  site: spot
  left: spot
  right: spot
  left_stock: station
  middle_stock: station
  right_stock: station
  left_tray: tray
  right_tray: tray
initially:
  - on(purple, left_stock), on(green, middle_stock), on(blue, right_stock), at(arm, right_stock)
  - is_load_bearing(blue), is_load_bearing(green), goes_with(purple, red), goes_with(blue, yellow)
unknown:
  - one_of: ["on(cap, left_tray)", "on(cap, right_tray)"]
mission: assemble()
world:
  humans: {worker: {choice: random}}
