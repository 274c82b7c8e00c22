"""The built-in worlds that need no physics engine."""
