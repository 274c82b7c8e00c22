"""Behaviour tree nodes that execute plans."""
