"""The planning domain model (facts, conditions, effects, actions, tasks and plans), and its file formats."""
