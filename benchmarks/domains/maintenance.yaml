# A technician services three machines. A replacement needs one of the three fuses, which the robot may spend on lamps.
name: maintenance
types: [machine]
objects: {cart: robot, technician: human, press: machine, lathe: machine, drill: machine}
facts:
  is_adjusted: {what: machine}
  is_opened: {what: machine}
  is_locked:
  has_hoist:
values: {fuse_count: }
initially: fuse_count = 3
unknown: [is_locked]
actions:
  try_door: {by: cart, observes: is_locked, duration: 2}
  pass_door: {by: cart, when: not is_locked, duration: 5}
  go_around: {by: cart, duration: 15}
  use_lamp: {params: {what: machine}, by: cart, when: fuse_count > 0, effect: fuse_count -= 1, duration: 3, cost: 3}
  hold_torch: {params: {what: machine}, by: cart, duration: 6}
  load_hoist: {by: cart, effect: has_hoist, duration: 12}
  fetch_hoist: {by: cart, effect: has_hoist, duration: 20}
  adjust: {params: {what: machine}, by: technician, effect: is_adjusted(what), duration: 8}
  open: {params: {what: machine}, by: technician, effect: is_opened(what), duration: 8}
  sign_off: {params: {what: machine}, by: cart, when: is_adjusted(what), duration: 2}
  replace_fuse:
    params: {what: machine}
    by: cart
    when: is_opened(what) and has_hoist and fuse_count > 0
    effect: fuse_count -= 1
    duration: 4
tasks:
  pack:
    methods:
      light: {do: idle()}
      heavy: {do: load_hoist()}
  idle:
    methods: {nothing: {}}
  enter:
    methods:
      door: {when: not is_locked, do: pass_door()}
      yard: {do: go_around()}
  service:
    params: {what: machine}
    methods:
      usual: {do: "illuminate(what), diagnose(what), finish(what)"}
  illuminate:
    params: {what: machine}
    methods:
      lamp: {do: use_lamp(what)}
      torch: {do: hold_torch(what)}
  diagnose:
    params: {what: machine}
    chosen_by: technician
    methods:
      adjustment: {when: not (is_adjusted(what) or is_opened(what)), do: adjust(what)}
      replacement: {when: not (is_adjusted(what) or is_opened(what)), do: open(what)}
      done: {when: is_adjusted(what) or is_opened(what)}
  finish:
    params: {what: machine}
    methods:
      sign: {when: is_adjusted(what), do: sign_off(what)}
      replace: {when: is_opened(what) and has_hoist, do: replace_fuse(what)}
      fetch: {when: is_opened(what) and not has_hoist, do: "fetch_hoist(), replace_fuse(what)"}
mission: [pack(), enter(), service(press), service(lathe), service(drill)]
