"""The executive as a ROS 2 node, and the worlds that control a robot through it."""
