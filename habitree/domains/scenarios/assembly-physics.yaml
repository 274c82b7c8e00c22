# assembly under MuJoCo. Positions are in metres from the centre of the table. The cap starts on its true tray.
name: assembly-physics
description: The same assembly for an arm and a human under physics
include: assembly
world:
  kind: tabletop
  table: [1.8, 0.6]
  robot: [0.6, -0.7]
  human: [0, 0.58]
  humans: {worker: {choice: random}}
  scatter: 0.005
  spots:
    site: [0, 0.04]
    left: [-0.24, 0.06]
    right: [0.24, 0.06]
    left_stock: [-0.6, -0.2]
    middle_stock: [0, -0.18]
    right_stock: [0.6, -0.2]
    left_tray: [-0.8, -0.05]
    right_tray: [0.8, -0.05]
  boxes:
    red: [-0.13, 0.22]
    blue: [0.6, -0.2]
    yellow: [0.13, 0.22]
    green: [0, -0.18]
    purple: [-0.6, -0.2]
    cap: [-0.8, -0.05]
