# An arm digs boxes out of stacks and packs them. There are no costs, so the order of the methods decides.
types: [box]
facts:
  on: {upper: box, lower: box}
  on_floor: {what: box}
  clear: {what: box}
  fragile: {what: box}
  wrapped: {what: box}
  packed: {what: box}
actions:
  set_aside:
    params: {upper: box, lower: box}
    when: on(upper, lower) and clear(upper)
    effect: not on(upper, lower), on_floor(upper), clear(lower)
  wrap: {params: {what: box}, when: clear(what), effect: wrapped(what)}
  pack:
    params: {what: box}
    when: clear(what) and on_floor(what) and (wrapped(what) or not fragile(what))
    effect: not on_floor(what), packed(what)
tasks:
  ship:
    params: {what: box}
    methods:
      plain: {do: "free(what), pack(what)"}
      padded: {do: "free(what), wrap(what), pack(what)"}
  free:
    params: {what: box}
    methods:
      standing: {when: on_floor(what), do: uncover(what)}
      stacked: {choose: {lower: box}, when: "on(what, lower)", do: "uncover(what), set_aside(what, lower)"}
  uncover:
    params: {what: box}
    methods:
      clear: {when: clear(what)}
      covered: {choose: {upper: box}, when: "on(upper, what)", do: "uncover(upper), set_aside(upper, what)"}
