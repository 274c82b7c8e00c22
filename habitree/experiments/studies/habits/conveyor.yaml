description: The conveyor, whose belt speeds up after 1,250 decisions
include: ablation.yaml
scenario: conveyor
set: {decisions: 2500, world.shift_at: 1250}
periods:
  before: {start: 850, stop: 1250, best: 0.194}
  after: {start: -400, best: 0.320}
