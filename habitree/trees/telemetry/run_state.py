"""Determines whether a run is live, paused or over, and why."""

import traceback
from typing import TypedDict

from habitree.behaviours.nodes.base import SUCCESS
from habitree.trees.executive import Executive

OPEN_STATES = ("live", "paused")


class RunState(TypedDict):
    """`name` is live, paused, finished, failed or interrupted. `detail` is the traceback of an exception."""

    name: str
    reason: str
    detail: str


def create_state(name: str, reason: str = "", detail: str = "") -> RunState:
    """Return the RunState with these fields."""
    return {"name": name, "reason": reason, "detail": detail}


def describe_exception(error: BaseException) -> RunState:
    """Return the state of a run that `error` has ended."""
    if isinstance(error, KeyboardInterrupt):
        return create_state("interrupted")
    return create_state("failed", f"{type(error).__name__}: {error}", "".join(traceback.format_exception(error)))


def get_run_state(executive: Executive) -> RunState:
    """Return the current state of `executive`. It agrees with the exit status of `habitree run`."""
    summary, scheduler, final_status = executive.summary, executive.scheduler, executive.root.final_status
    if final_status is None:
        reason = scheduler.blocking_reason or ""
        return create_state("paused" if scheduler.pause_reason else "live", "" if reason == "paused" else reason)
    if isinstance(summary.fault, Exception):
        return describe_exception(summary.fault)
    if summary.fault or executive.is_interrupted:
        return create_state("interrupted", str(summary.hazard or ""))
    if summary.failure:
        return create_state("failed", str(summary.failure))
    return create_state("finished", "" if final_status is SUCCESS else "the executive was stopped")
