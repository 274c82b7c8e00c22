"""MuJoCo simulation of a mobile manipulator, at a table shared with a human or at a conveyor belt."""
