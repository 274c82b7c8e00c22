"""State encoding and resource limits for planners."""
