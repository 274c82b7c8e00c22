"""Checkpointing of a running executive."""
