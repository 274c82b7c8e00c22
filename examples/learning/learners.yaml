# habitree experiment examples/learning/learners.yaml --out results/learners
description: The classic learners on FrozenLake, at their defaults
scenario: frozen-lake.yaml
grid:
  decision.experts: [monte-carlo, sarsa, q-learning, actor-critic, dyna-q, prioritized-sweeping, r-max, kalman-q, model]
seeds: 10
periods:
  last 1,000: {start: -1000}
