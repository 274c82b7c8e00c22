description: The six arbiters of the thesis's chapter 7, compared with each expert alone and with random arbitration
scenario: conveyor
set: {decisions: 2000, decision.preset: chapter-7}
conditions:
  habit: {decision.experts: habit}
  model: {decision.experts: model}
  random: {decision.arbiter: random}
  reward-trend: {decision.arbiter: reward-trend}
  entropy: {decision.arbiter: entropy}
  majority: {decision.arbiter: majority}
  rank: {decision.arbiter: rank}
  boltzmann-add: {decision.arbiter: boltzmann-add}
  boltzmann-multiply: {decision.arbiter: boltzmann-multiply}
grid:
  belt:
    regular: {}
    shift: {world.shift_at: 1250}
seeds: 50
baseline: random
periods:
  before 1,250: {start: 850, stop: 1250}
  after 1,250: {start: 1250}
