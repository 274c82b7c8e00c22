"""Behaviour tree nodes that select and interpret procedures."""
