"""Solvers for a Markov decision process whose model is known.

Each takes `transitions`, a SciPy sparse matrix with row s * A + a, and `rewards`, an array of shape (S, A).
"""

from habitree.decision.solvers.dynamic_programming import evaluate_policy, policy_iteration, value_iteration
from habitree.decision.solvers.solution import Solution, solve

__all__ = ["Solution", "evaluate_policy", "policy_iteration", "solve", "value_iteration"]
