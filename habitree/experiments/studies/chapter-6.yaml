description: The two experts of the thesis's chapter 6, alone and under random arbitration, on the conveyor
scenario: conveyor
set: {decisions: 2000, decision.preset: chapter-6}
conditions:
  habit: {decision.experts: habit}
  model: {decision.experts: model}
  combined: {decision.arbiter: random}
  chance: {decision.experts: random}
grid:
  belt:
    regular: {}
    shift: {world.shift_at: 1250}
seeds: 50
baseline: combined
periods:
  before 1,250: {start: 850, stop: 1250}
  after 1,250: {start: 1250}
