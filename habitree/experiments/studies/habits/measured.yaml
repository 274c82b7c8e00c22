description: A Turtlebot's measured arena. After 1,600 decisions its goal moves, to return after 3,200; or a wall is added.
include: ablation.yaml
grid:
  change:
    goal:
      scenario: $DATA/goal-move.yaml
      decisions: 4800
      world.changes:
        - {at: 1600, transitions: $DATA/goal-34.csv, rewards: {34: 1}}
        - {at: 3200, transitions: $DATA/goal-18.csv, rewards: {18: 1}}
    wall: {scenario: $DATA/wall.yaml}
optimum: true
window: 100
periods:
  first: {stop: 1600}
  second: {start: 1600, stop: 3200}
  third: {start: 3200}
  first two: {stop: 3200}
  end of first: {start: 1200, stop: 1600}
  end of second: {start: 2800, stop: 3200}
