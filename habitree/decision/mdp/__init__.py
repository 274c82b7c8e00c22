"""Tabular MDP data structures and kernels that the learners share."""
