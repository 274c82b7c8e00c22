description: The measured arena, with starts, goals and a reward sampled for each seed. The goal moves after 1,600 decisions.
include: baselines.yaml
scenario: ../worlds/arena.yaml
set:
  world.transitions: [$DATA/goal-18.csv, $DATA/goal-34.csv]
  world.reward: [0.001, 0.1, 1, 10, 1000]
  world.changes: [{at: 1600, goal: 2}]
optimum: true
measure: reward against the best
window: 200
periods:
  first: {stop: 1600}
  second: {start: 1600}
