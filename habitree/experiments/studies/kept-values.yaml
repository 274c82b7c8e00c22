description: The goal-directed expert with its values reset before each decision, and retained between decisions
scenario: conveyor
set: {decisions: 2000, decision.preset: chapter-7}
conditions:
  reset: {decision.experts: model}
  kept: {decision.experts: model, decision.model.keep: true}
  habit: {decision.experts: habit}
  fused with kept:      # the thesis's open question: the planner deliberates in one decision out of ten
    decision.arbiter: boltzmann-multiply
    decision.placement: before
    decision.model.keep: true
grid:
  belt:
    regular: {}
    shift: {world.shift_at: 1250}
seeds: 50
baseline: reset
