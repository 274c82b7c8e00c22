"""Multi-robot task allocation: which robot executes each goal, and in which order."""
