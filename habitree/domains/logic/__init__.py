"""States, facts, expressions, effects and queries."""
