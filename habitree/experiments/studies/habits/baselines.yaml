# The default, and its baselines for tasks without an HTN.
conditions:
  auto: {}
  entropy-cost: {decision.preset: dromnelle-2020}
  planner alone: {decision.experts: model}
  habit alone: {decision.experts: habit}
  cache: {decision.arbiter: cache}
seeds: 30
