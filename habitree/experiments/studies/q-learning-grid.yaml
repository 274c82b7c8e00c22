description: A grid search of Q-learning's parameters on three Gymnasium environments, for the habits study's baseline
scenario: worlds/toy-text.yaml
set: {decision.experts: q-learning}
conditions:
  FrozenLake 8x8:
    world.env: FrozenLake8x8-v1
    grid:
      decision.q_learning.alpha: [0.05, 0.1, 0.3, 1]
      decision.q_learning.initial: [0, 0.01, 0.1, 1]
      decision.gamma: [0.95, 0.99]
  Taxi:
    world.env: Taxi-v4
    grid:
      decision.q_learning.alpha: [0.3, 1]
      decision.q_learning.initial: [-5, 0, 5]
      decision.gamma: [0.95, 1]
  CliffWalking:
    world.env: CliffWalking-v1
    grid:
      decision.q_learning.alpha: [0.3, 1]
      decision.q_learning.initial: [-10, 0, 1]
      decision.gamma: [0.95, 1]
grid:
  decision.q_learning.epsilon: [0, 0.05]
seeds: [101, 102]  # disjoint from the seeds on which the best parameters are evaluated
episodes: 1000
optimum: true
measure: regret
