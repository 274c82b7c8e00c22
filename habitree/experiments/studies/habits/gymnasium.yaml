description: 1,000 episodes of three of Gymnasium's environments. Q-learning has the best settings of the study q-learning-grid.
include: baselines.yaml
scenario: ../worlds/toy-text.yaml
conditions:
  entropy-cost:  # CliffWalking is omitted: it has no step limit, and this arbiter's episodes take too long
    seeds: 2
    grid: {environment: {FrozenLake: {world.env: FrozenLake8x8-v1}, Taxi: {world.env: Taxi-v4}}}
  planner alone: {seeds: 2}
  habit alone: {seeds: 2}
  cache: {seeds: 2}
  best Q-learning:
    decision: {experts: q-learning, gamma: 0.95, q_learning: {alpha: 1, epsilon: 0}}
    grid:
      environment:
        FrozenLake: {world.env: FrozenLake8x8-v1, decision.q_learning.initial: 0.01}
        Taxi: {world.env: Taxi-v4, decision.q_learning.initial: -5}
        CliffWalking: {world.env: CliffWalking-v1, decision.q_learning.initial: 1}  # -10 is best only on the grid's seeds
grid:
  environment:
    FrozenLake: {world.env: FrozenLake8x8-v1}
    Taxi: {world.env: Taxi-v4}
    CliffWalking: {world.env: CliffWalking-v1}
episodes: 1000
optimum: true
measure: regret
