# `navigation` on a TurtleBot. The coordinates are in the robot's map frame, and match the simulator's arena.
include: navigation
world:
  kind: ros
  robot: turtlebot4
  starts: [[0.45, 0.45], [0.45, 3.05], [7.05, 0.45], [7.05, 3.05]]
  goal: [3.75, 1.75]
