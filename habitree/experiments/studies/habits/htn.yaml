# The default, and its baselines for HTN tasks. entropy-cost is omitted: the HTN planner gives no probabilities.
set: {executive.max_failures: 1000}
conditions:
  auto: {}
  planner alone: {decision.experts: htn}
  habit alone: {decision.experts: habit}
  cache: {decision.arbiter: cache}
seeds: 30
