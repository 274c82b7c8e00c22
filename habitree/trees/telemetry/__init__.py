"""Traces, recordings, summaries and videos of a run."""
