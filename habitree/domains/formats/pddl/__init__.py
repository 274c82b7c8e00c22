"""PDDL, the language of classical, numeric and temporal planning. HDDL extends it."""
