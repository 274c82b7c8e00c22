"""The contingent planner, whose policies cover every choice of a human and every observation."""
