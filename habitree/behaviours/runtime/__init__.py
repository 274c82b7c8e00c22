"""Run-time services that the behaviour tree nodes share."""
