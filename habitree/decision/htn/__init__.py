"""The hierarchical task network (HTN) planner, plan repair, and the `htn` expert."""
