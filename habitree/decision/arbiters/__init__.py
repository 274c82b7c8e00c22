"""Arbiters: select which experts are queried and whose proposal is executed."""
