"""Scenario loading and the registry of user code."""
