"""General-purpose behaviour tree nodes and decorators."""
