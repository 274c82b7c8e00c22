# The block-pushing task of Renaudo's thesis, chapters 6 and 7. For its speed-shift condition, set world.shift_at
# to 1250; for its experts, set decision.preset to chapter-6 or chapter-7.
name: conveyor
description: A robot pushes blocks off a belt that does not wait while it thinks
decisions: 2000
world: {kind: conveyor}
