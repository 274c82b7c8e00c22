# clean-table with a mobile manipulator under MuJoCo. Positions are in metres from the centre of the table, chosen so
# that the sensed facts equal the initial state of clean-table.
name: clean-table-physics
description: The same task for an arm and a human under physics
include: clean-table
world:
  kind: tabletop
  robot: [-0.2, -0.78]
  human: [0.9, -0.25]
  bin: [-0.9, -0.7]
  boxes:
    box1: [-0.45, -0.14]
    box2: [-0.03, -0.24]
    box3: [0.44, 0.14]
