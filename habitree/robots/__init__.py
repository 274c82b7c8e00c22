"""Worlds: the perception and skills of simulated and real robots."""
