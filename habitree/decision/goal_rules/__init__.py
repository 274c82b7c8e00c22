"""Goal rules: lifted habits for problems that have a goal and no tasks."""
