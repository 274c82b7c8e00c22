# conveyor with an arm under MuJoCo, at a tenth of the speed. The keys of a conveyor world go under world.belt.
name: conveyor-physics
description: The same task for an arm under physics
include: conveyor
decisions: 500
world:
  kind: tabletop
  belt: {speed: 8}
