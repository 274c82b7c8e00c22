"""`habitree plan`: plans a mission or a goal and prints the plan."""

import math
from pathlib import Path

import click

from habitree.cli.set_option import add_set_option

SECONDS = click.FloatRange(0, min_open=True)


@click.command()
@click.argument("file")
@click.argument("problem", required=False)
@click.option("--timeout", type=SECONDS, metavar="SECONDS", help="Total time.  [default: 10; none with --optimal]")
@click.option("--optimal", is_flag=True, help="Search until the plan's cost is proven minimal.")
@click.option("--format", type=click.Choice(["text", "json", "ipc"]), default="text", show_default=True)
@click.option("--plot", type=click.Path(dir_okay=False, path_type=Path), help="Draw the plan: .png, .svg or .pdf.")
@click.option("--memory", type=click.Path(path_type=Path), help="Apply the rules of this file before any search.")
@add_set_option
def command(
    file: str,
    problem: str | None,
    timeout: float | None,
    optimal: bool,
    format: str,
    plot: Path | None,
    memory: Path | None,
    settings: tuple[str, ...],
) -> None:
    """Plan the mission or the goal of FILE, or that of PROBLEM in FILE's domain. The files are YAML, PDDL or HDDL."""
    from habitree.cli.plan_runner import plan_files

    if timeout and math.isnan(timeout):
        raise click.BadParameter("expected a number of seconds, got nan", param_hint="--timeout")
    if memory and optimal:
        raise click.UsageError("--memory and --optimal exclude each other: only a search can prove a plan optimal")
    if plot and (plot.suffix.lower() not in (".png", ".svg", ".pdf") or not plot.parent.is_dir()):
        raise click.BadParameter("expected a .png, .svg or .pdf file in an existing directory", param_hint="--plot")
    plan_files([file, *filter(None, [problem])], settings, timeout, optimal, format, plot, memory)
