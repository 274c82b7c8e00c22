# An operant conditioning chamber. Pressing the lever has a small cost, and delivers a pellet.
name: lever-press
description: A rat presses a lever for food
decisions: 480
world:
  kind: table
  start: box
  terminal: [fed, unfed]
  rewards: {fed: 1, pellet: -0.1}
  counts:
    box: {press: {pellet: 1}, wait: {nothing: 1}}
    pellet: {eat: {fed: 1}}
    nothing: {wait: {unfed: 1}}
