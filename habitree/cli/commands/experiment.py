"""`habitree experiment`: runs an experiment or a suite, and writes its report."""

import signal
from pathlib import Path

import click

DATA_DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command()
@click.argument("experiment")
@click.option("--out", required=True, type=click.Path(path_type=Path), metavar="DIR", help="The output directory.")
@click.option("--jobs", type=click.IntRange(min=1), metavar="N", help="Parallel runs.  [default: one per core]")
@click.option("--scheduler", metavar="ADDRESS", help="Send the runs to this Dask scheduler.")
@click.option("--data", type=DATA_DIRECTORY, metavar="DIR", help="The directory that replaces $DATA in the experiment.")
@click.option("--seeds", type=click.IntRange(min=1), metavar="N", help="Run only the first N seeds.")
def command(
    experiment: str, out: Path, jobs: int | None, scheduler: str | None, data: Path | None, seeds: int | None
) -> None:
    """Run EXPERIMENT, a bundled name or a YAML file, and write its tables, plots and report.

    Runs that are already stored in DIR are reused.
    """
    from habitree.common.formatting import format_columns, format_count
    from habitree.experiments.experiment import run_experiment

    if jobs and scheduler:
        raise click.UsageError("--jobs sets the number of local processes, and cannot be used with --scheduler")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    result = run_experiment(experiment, out, jobs, scheduler, data, seeds)
    click.echo("\n".join(format_columns(result.table)))
    if result.skipped_parts:
        click.echo(f"\nSkipped without --data: {', '.join(result.skipped_parts)}")
    click.echo(
        f"\n{format_count(result.new_run_count, 'run')} made, {result.reused_run_count:,} kept from before. "
        f"See {result.report_path}"
    )
