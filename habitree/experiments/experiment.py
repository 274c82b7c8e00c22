"""Executes the runs of an experiment or a suite that are not stored yet, and writes the reports."""

import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tqdm import tqdm

from habitree.common.errors import HabitreeError, InputError
from habitree.common.output_paths import check_outputs
from habitree.experiments import workers
from habitree.experiments.design import Design
from habitree.experiments.result_store import STORE_FILE_NAME, ResultStore, open_result_store
from habitree.experiments.suite import Suite, is_suite
from habitree.experiments.workers import Job

if TYPE_CHECKING:
    from habitree.experiments.statistics import CellStatistics

OUTPUTS = ("runs.csv", "curves.csv", "summary.csv", "report.html", "means.png", "curves.png", "shares.png", "maps.png")


class ExperimentResult(NamedTuple):
    """The numbers of new and of reused runs, the summary table, the report's path, and the parts that lacked `data`."""

    new_run_count: int
    reused_run_count: int
    table: list[list[str]]
    report_path: Path
    skipped_parts: tuple[str, ...] = ()


def run_experiment(
    source: str | Path,
    out: str | Path,
    jobs: int | None = None,
    scheduler: str | None = None,
    data: str | Path | None = None,
    seeds: int | None = None,
) -> ExperimentResult:
    """Run an experiment or a suite, and write its tables, plots and report.

    Args:
        source: A bundled name or the path of a YAML file.
        out: The output directory. Runs that it already stores are reused.
        jobs: The number of worker processes. The default is one per core.
        scheduler: The address of a Dask scheduler, to use instead of local processes.
        data: The directory that replaces $DATA in the file.
        seeds: If given, only this many of the file's seeds are run.

    Returns:
        The run counts, the summary table and the path of the report.

    Raises:
        InputError: The file or an argument is invalid, or `out` cannot be written.
        HabitreeError: A run or a worker failed. The completed runs stay stored.
    """
    directory = Path(out)
    if seeds is not None and seeds < 1:
        raise InputError(f"seeds must be at least 1, not {seeds}")
    if not is_suite(source):
        design = Design(source, data, seeds)
        check_outputs(_list_outputs(directory, OUTPUTS), design.list_input_paths())
        return _run_design(design, directory, jobs, scheduler)[0]
    suite = Suite(source, data, seeds)
    part_outputs = [output for name in suite.designs for output in _list_outputs(directory / name, OUTPUTS)]
    check_outputs(_list_outputs(directory, suite.output_names) + part_outputs, suite.list_input_paths())
    with _lock_directory(directory, suite.output_names):
        parts = {name: _run_design(design, directory / name, jobs, scheduler) for name, design in suite.designs.items()}
        from habitree.experiments.suite_report import write_suite_report

        with _translate_write_errors():
            table = write_suite_report(suite, {name: statistics for name, (_, statistics) in parts.items()}, directory)
    new_count, reused_count = map(sum, zip(*(result[:2] for result, _ in parts.values()), strict=True))
    return ExperimentResult(new_count, reused_count, table, directory / "report.html", tuple(suite.skipped_parts))


def _list_outputs(directory: Path, names: Iterable[str]) -> list[tuple[str, Path]]:
    return [("--out", directory / name) for name in (STORE_FILE_NAME, *names)]


def _lock_directory(directory: Path, output_names: Iterable[str]) -> AbstractContextManager[ResultStore]:
    """Open the result store, unless `directory` has none and holds a file that an output would overwrite."""
    paths = [directory / name for name in output_names if (directory / name).exists()]
    if paths and not (directory / STORE_FILE_NAME).exists():
        raise InputError(f"{paths[0]} is not from an experiment, and would be overwritten; choose another directory")
    return open_result_store(directory)


@contextmanager
def _translate_write_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot write the results; the completed runs are stored: {error}") from None


def _run_design(
    design: Design, directory: Path, process_count: int | None, scheduler: str | None
) -> tuple[ExperimentResult, "list[CellStatistics]"]:
    with _lock_directory(directory, OUTPUTS) as store:
        cell_indices = {  # cells with equal digests share their runs
            (cell.digest, seed): cell_index
            for seed_index, seed in enumerate(design.seeds)
            for cell_index, cell in enumerate(design.cells)
            if seed_index < len(cell.seeds)
        }
        stored_seeds = {cell.digest: store.get_seeds(cell.digest) for cell in design.cells}
        jobs = [
            Job(design.source, design.data_directory, cell_index, digest, seed)
            for (digest, seed), cell_index in cell_indices.items()
            if seed not in stored_seeds[digest]
        ]
        total, reused_count, errors = len(cell_indices), len(cell_indices) - len(jobs), []
        bar = tqdm(desc=design.name, total=total, initial=reused_count, unit=" runs", leave=False, disable=None)
        with bar, closing(_dispatch_jobs(design, jobs, process_count, scheduler)) as outcomes:
            for job, outcome in outcomes:
                if isinstance(outcome, InputError):  # every other seed would raise it too
                    raise outcome
                if isinstance(outcome, HabitreeError):
                    errors.append(outcome)
                else:
                    store.add_results(job.digest, job.seed, outcome)
                bar.update()
        if errors:
            raise type(errors[0])(f"{len(errors)} of {total} runs failed, and the others are stored. {errors[0]}")
        from habitree.experiments.report import write_report
        from habitree.experiments.statistics import aggregate_runs

        with _translate_write_errors():
            table = write_report(design, store, statistics := aggregate_runs(design, store, directory), directory)
    return ExperimentResult(len(jobs), reused_count, table, directory / "report.html"), statistics


def _dispatch_jobs(design: Design, jobs: list[Job], limit: int | None, scheduler: str | None) -> workers.Outcomes:
    """Run `jobs` on the `scheduler`'s cluster, or in at most `limit` local processes."""
    if scheduler and jobs:
        return workers.run_on_cluster(jobs, scheduler)
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    process_count = min(limit or core_count, len(jobs))
    return workers.run_in_pool(jobs, process_count) if process_count > 1 else workers.run_in_process(design, jobs)
