"""Habit storage and action chunking."""
