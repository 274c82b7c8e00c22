# A manipulator without a human: it pushes one box to a spot, and stacks the others on it.
types: {support: object, box: support, spot: support}

facts:
  holds: {who: robot, what: box}
  on: {what: box, where: support}

actions:
  push:
    params: {what: box, where: spot}
    by: arm
    when: not any(on(other, where) or on(other, what) or holds(arm, other) for other in box)
    effect: all(not on(what, other) for other in spot), on(what, where)
  pick:
    params: {what: box}
    by: arm
    when: not any(on(other, what) or holds(arm, other) for other in box)
    effect: holds(arm, what), all(not on(what, other) for other in support)
  stack:
    params: {what: box, where: support}
    by: arm
    when: holds(arm, what) and what != where and not any(on(other, where) for other in box)
    effect: not holds(arm, what), on(what, where)
    skill: place(what, where)

objects: {arm: robot, red: box, blue: box, yellow: box, site: spot}
mission: push(red, site), pick(blue), stack(blue, red), pick(yellow), stack(yellow, blue)

world:
  kind: tabletop
  boxes: {red: [-0.25, -0.2], blue: [0.25, -0.25], yellow: [0.3, -0.08]}
  spots: {site: [0, -0.12]}
