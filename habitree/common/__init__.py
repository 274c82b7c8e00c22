"""Utilities that every layer may import: clocks, errors, plugins, threads, file writing and formatting."""
