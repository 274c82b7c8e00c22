"""Entry point of `python -m habitree`."""

from habitree.cli import main

main()
