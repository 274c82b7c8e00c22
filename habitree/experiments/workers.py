"""Executes an experiment's runs in this process, in a process pool, or on a Dask cluster."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from typing import TYPE_CHECKING, NamedTuple

from habitree.common.errors import HabitreeError, InputError, make_missing_extra_error
from habitree.experiments.design import Design

if TYPE_CHECKING:
    from habitree.experiments.runner import RunResults

CONNECT_TIMEOUT = 10  # seconds


class Job(NamedTuple):
    """One run. A worker loads the experiment from `source`, and checks by `digest` that its files are the same."""

    source: str
    data_directory: str | None
    cell_index: int
    digest: str
    seed: int


Outcomes = Generator[tuple[Job, "RunResults | HabitreeError"], None, None]
"""Each job with its results or its error, in order of completion."""

_design_cache: dict[str, Design] = {}


def run_job(job: Job) -> "RunResults | HabitreeError":
    """Return the results of `job`. The error of a failed run is returned too, so that the other runs continue.

    Raises:
        InputError: The worker's digest of the cell differs from `job.digest`.
    """
    from habitree.experiments.runner import run_cell

    def is_current(design: Design) -> bool:
        return job.cell_index < len(design.cells) and design.cells[job.cell_index].digest == job.digest

    design = _design_cache.get(job.source)
    if design is None or not is_current(design):
        design = _design_cache[job.source] = Design(job.source, job.data_directory)
        if not is_current(design):
            raise InputError("a worker's files or its habitree differ from those that the experiment was started with")
    cell = design.cells[job.cell_index]
    if (directory := str(design.path.resolve().parent)) not in sys.path:  # for modules beside the experiment file
        sys.path.append(directory)
    try:
        return run_cell(design, cell, job.seed)
    except HabitreeError as error:
        return type(error)(f"{cell}, seed {job.seed}: {error}")


def run_in_process(design: Design, jobs: Sequence[Job]) -> Outcomes:
    """Run the `jobs` of `design` one after another in this process, and yield their outcomes."""
    _design_cache[design.source] = design
    return ((job, run_job(job)) for job in jobs)


def run_in_pool(jobs: Sequence[Job], process_count: int) -> Outcomes:
    """Run `jobs` in a pool of `process_count` processes, and yield their outcomes.

    Raises:
        HabitreeError: A worker was killed.
    """
    context = multiprocessing.get_context("spawn")
    worker_end, parent_end = context.Pipe(duplex=False)
    pool = ProcessPoolExecutor(process_count, context, _initialize_worker, (worker_end,))
    try:
        futures = {pool.submit(run_job, job): job for job in jobs}
        for future in as_completed(futures):
            yield futures.pop(future), future.result()
    except BrokenProcessPool:
        raise HabitreeError("a worker was killed; repeat the command to resume from the stored runs") from None
    finally:
        parent_end.close()
        pool.shutdown(cancel_futures=True)


def _initialize_worker(pipe: "multiprocessing.connection.Connection") -> None:
    """Ignore SIGINT, which the parent handles, and exit when the parent closes `pipe` or dies."""

    def exit_on_close() -> None:
        pipe.poll(None)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_on_close, daemon=True).start()


def run_on_cluster(jobs: Sequence[Job], address: str) -> Outcomes:
    """Run `jobs` on the Dask scheduler at `address`, and yield their outcomes. It reassigns a dead worker's jobs.

    Raises:
        InputError: Dask is not installed, or the scheduler cannot be reached.
        HabitreeError: The cluster failed.
    """
    try:
        import distributed
    except ImportError:
        raise make_missing_extra_error("cluster", "--scheduler needs Dask") from None
    try:
        client = distributed.Client(address, timeout=CONNECT_TIMEOUT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler {address}: {error}") from None
    with client:
        # Each future is dropped once it is read, so that the cluster releases its result.
        pending_jobs = dict(zip(client.map(run_job, jobs, pure=False), jobs, strict=True))
        for future in distributed.as_completed(pending_jobs, loop=client.loop):
            try:
                yield pending_jobs.pop(future), future.result()
            except (distributed.KilledWorker, distributed.client.FutureCancelledError, OSError) as error:
                raise HabitreeError(f"the cluster failed; the completed runs are stored: {error}") from None
