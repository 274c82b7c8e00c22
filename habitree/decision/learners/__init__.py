"""Reinforcement learning experts. Each module implements one algorithm and states its update equation."""
