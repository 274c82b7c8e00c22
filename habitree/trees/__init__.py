"""The executive: builds the behaviour tree, ticks it, schedules intentions, and records the run."""
