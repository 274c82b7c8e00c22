"""The domain model: actions, tasks, procedures, human beliefs and social rules."""
