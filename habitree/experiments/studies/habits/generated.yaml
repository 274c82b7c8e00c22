description: >-
  An arena, starts, goals and a reward sampled for each seed. After 1,600 decisions the goal moves, to return after 3,200;
  or, with 4 actions instead of 8, a wall is added.
include: ablation.yaml
scenario: ../worlds/arena.yaml
set: {world.reward: [0.001, 0.1, 1, 10, 1000]}
grid:
  change:
    goal: {decisions: 4800, world.changes: [{at: 1600, goal: 2}, {at: 3200, goal: 1}]}
    wall: {world.actions: 4, world.changes: [{at: 1600, wall: 3}]}
optimum: true
measure: reward against the best
window: 100
periods:
  first: {stop: 1600}
  second: {start: 1600, stop: 3200}
  third: {start: 3200}
  first two: {stop: 3200}
  end of first: {start: 1200, stop: 1600}
  end of second: {start: 2800, stop: 3200}
