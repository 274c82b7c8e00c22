"""Planning from a goal alone: grounding, heuristic search and plan improvement."""
