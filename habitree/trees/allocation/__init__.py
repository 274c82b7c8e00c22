"""Allocates posted goals to robots, estimates when they will finish, and monitors their deadlines."""
