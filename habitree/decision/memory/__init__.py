"""Persistence of learnt state in a memory file, from one run to the next."""
