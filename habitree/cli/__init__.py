"""The `habitree` command. Subcommands import their dependencies lazily, so that `--help` and `check` start quickly."""

from habitree.cli.group import main

__all__ = ["main"]
