"""`habitree learn`: trains the rules of a memory on small problems."""

import math
from pathlib import Path

import click

from habitree.cli.set_option import add_set_option

SECONDS = click.FloatRange(0, min_open=True)


@click.command()
@click.argument("domain")
@click.argument("problems", nargs=-1, metavar="PROBLEM...")
@click.option("--memory", type=click.Path(path_type=Path), required=True, help="The memory file to create or extend.")
@click.option("--timeout", type=SECONDS, default=120.0, metavar="SECONDS", help="Total time.  [default: 120]")
@add_set_option
def command(domain: str, problems: tuple[str, ...], memory: Path, timeout: float, settings: tuple[str, ...]) -> None:
    """Learn rules from each PROBLEM of DOMAIN, or from DOMAIN's own problem. The files are YAML, PDDL or HDDL.

    What is learnt is also saved at the timeout and on Ctrl-C. Use it with `plan --memory` or `run --memory`.
    """
    from habitree.cli.learn_runner import learn_files

    if math.isnan(timeout):
        raise click.BadParameter("expected a number of seconds, got nan", param_hint="--timeout")
    learn_files(domain, problems, settings, memory, timeout)
