# A domain that declares no item. Perception adds each one with its pose, and removes it once it lies in the bin.
# It reports `feeding` while more may arrive. The symbolic world has no perception, so there the mission ends at once.
name: arrivals
description: Clear a table of items that are unknown at the start
types: [item]
objects: {arm: robot}

facts:
  feeding: {}
  on_table: {what: item}
  holding: {what: item}
data:
  pose_of: {what: item}

actions:
  grasp:
    params: {what: item}
    when: on_table(what), not any(holding(other) for other in item)
    effect: not on_table(what), holding(what)
    skill: close_on(pose_of(what))
    duration: 4
  drop:
    params: {what: item}
    when: holding(what)
    effect: not holding(what)
    skill: open_over_bin
    duration: 3

tasks:
  discard:
    params: {what: item}
    methods:
      from_hand: {when: holding(what), do: drop(what)}
      from_table: {do: "grasp(what), drop(what)"}

procedures:
  clear_item:
    params: {what: item}
    on: on_table(what)
    do: discard(what)
  keep_clear:
    do:
      - wait: not feeding, not any(on_table(what) or holding(what) for what in item)

mission: keep_clear
