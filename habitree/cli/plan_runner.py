"""Loads, plans and prints for `habitree plan`, under one timeout that counts from the start of the process."""

import gc
import json
import math
import resource
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from habitree.cli.output.plan_report import format_plan, serialize_plan
from habitree.cli.output.policy_report import format_policy, serialize_policy
from habitree.cli.problem_files import load_problem
from habitree.common.errors import LimitError
from habitree.common.output_paths import check_outputs
from habitree.decision.budget import Budget
from habitree.decision.goal_planning import mark_optimal, search_calls, search_goal
from habitree.decision.search.search_limits import SearchLimits
from habitree.domains.checker import check_calls, check_decomposition
from habitree.domains.formats.hddl.ipc_plan import format_ipc_calls, format_ipc_plan
from habitree.domains.goal_plans import build_goal_plan
from habitree.domains.logic.state import Call
from habitree.domains.model.human_choices import may_branch
from habitree.domains.model.problem import Problem
from habitree.domains.plans.plan import Plan
from habitree.domains.plans.policy import Policy

GRACE_PERIOD = 0.1  # seconds for the search to stop by itself, before it is interrupted
KERNEL_GRACE_PERIOD = 2.0  # the same for the goal search, which loses its best plan if it is interrupted
TIMEOUT_MESSAGE = "a plan may exist, but none was found"
MAX_DEAD_END_WARNINGS = 5
MAX_ALARM_SECONDS = 1e8
BASE_BYTES = 128 << 20  # the memory that the process needs besides the search


class _TimeoutSignal(BaseException):
    """Raised by SIGALRM. It is not an Exception, so that `except Exception` in user code cannot catch it."""


class _ProcessBudget(Budget):
    """A budget that counts from the start of the process, whose age is estimated by its CPU time."""

    def __init__(self, seconds: float) -> None:
        super().__init__(seconds)
        self._deadline = time.monotonic() - time.process_time() + seconds

    def is_exhausted(self, effort: int) -> bool:
        return time.monotonic() >= self._deadline

    @contextmanager
    def pause_clock(self) -> Iterator[None]:
        start_time, (delay, _) = time.monotonic(), signal.setitimer(signal.ITIMER_REAL, 0)
        try:
            yield
        finally:
            self._deadline += time.monotonic() - start_time
            signal.setitimer(signal.ITIMER_REAL, delay)

    @contextmanager
    def enforce_timeout(self, message: str, grace_period: float = GRACE_PERIOD) -> Iterator[None]:
        """Raise LimitError with `message` at the deadline, even in code that never polls the budget."""

        def raise_timeout(*_: object) -> None:
            raise _TimeoutSignal

        previous_handler = signal.signal(signal.SIGALRM, raise_timeout)
        delay = min(max(self._deadline - time.monotonic(), 0) + grace_period, MAX_ALARM_SECONDS)
        signal.setitimer(signal.ITIMER_REAL, delay)
        try:
            yield
        except _TimeoutSignal:
            raise LimitError(f"{message} within {self.seconds:g} s") from None
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, previous_handler)


def plan_files(
    files: list[str],
    settings: Sequence[str],
    timeout: float | None,
    optimal: bool,
    output_format: str,
    plot: Path | None,
    memory: Path | None = None,
) -> None:
    """Plan the mission in `files`, or else their goal, and print the plan once the checker has accepted it.

    Args:
        files: A scenario or domain, optionally followed by a problem.
        settings: The `KEY=VALUE` of each `--set`.
        timeout: Seconds from the start of the process. None means the default, or no limit if `optimal` is true.
        optimal: Whether to search until the cost is proven minimal.
        output_format: "text", "json" or "ipc".
        plot: The image file to plot the plan to, if any.
        memory: The file whose rules are tried before the search, if any. It is only read.

    Raises:
        InputError: The files are invalid, or have neither a mission nor a goal.
        NoPlanError: No plan exists.
        LimitError: The time or memory limit was reached before a plan was found.
    """
    gc.disable()  # the search allocates millions of tuples that all stay in use; collection would double its time
    budget = _ProcessBudget(timeout or math.inf)
    with budget.enforce_timeout(f"{files[-1]} could not be read"):
        problem, default_timeout, input_paths = load_problem(files, settings)
    check_outputs([("--plot", plot)] if plot else [], [*input_paths, *filter(None, [memory])])
    if not (timeout or optimal):
        budget = _ProcessBudget(default_timeout)
    find_plan = _plan_mission if problem.mission else _plan_goal
    if may_branch(problem, problem.initially):
        find_plan = _plan_policy
    try:
        plan, format_ipc = find_plan(
            problem, budget, optimal, memory, must_schedule=output_format != "ipc" or bool(plot) or optimal
        )
    finally:
        gc.freeze()  # also skip the collection at exit
    if plan is None or output_format == "ipc":
        click.echo(format_ipc(), nl=bool(problem.mission))
    elif isinstance(plan, Policy):
        click.echo(json.dumps(serialize_policy(plan)) if output_format == "json" else format_policy(plan))
    else:
        click.echo(json.dumps(serialize_plan(plan)) if output_format == "json" else format_plan(plan))
    for warning in _list_warnings(problem, plan, optimal, output_format) if plan else ():
        click.echo(warning, err=True)
    if plan and plot:
        from habitree.cli.output.plan_plot import plot_plan
        from habitree.cli.output.policy_plot import plot_policy

        if isinstance(plan, Policy):
            plot_policy(plan, plot)
        else:
            plot_plan(plan, plot)


def _list_warnings(problem: Problem, plan: Plan, optimal: bool, output_format: str) -> Iterator[str]:
    if isinstance(plan, Policy):
        yield from (messages := plan.describe_dead_ends())[:MAX_DEAD_END_WARNINGS]
        if len(messages) > MAX_DEAD_END_WARNINGS:
            yield f"and {len(messages) - MAX_DEAD_END_WARNINGS} more branches have no plan"
        if output_format == "ipc":
            yield "the plan branches, and the IPC format holds only its most likely branch"
    if optimal and not plan.is_optimal:
        is_exact = not (problem.social.needs_history and may_branch(problem, problem.initially))
        cause = "a limit ended the search" if is_exact else "the search for a policy ignores some of the social rules"
        yield f"{cause}; this is the best plan found, and a cheaper one may exist"


def _plan_policy(
    problem: Problem, budget: _ProcessBudget, optimal: bool, memory: Path | None, must_schedule: bool
) -> tuple[Plan | None, Callable[[], str]]:
    """Like `_plan_mission`, for a problem whose plan may branch."""
    from habitree.decision.contingent import habits as policy_habits
    from habitree.decision.contingent.planner import ContingentSearch

    limits, habits = SearchLimits(budget, _get_search_memory_limit()), policy_habits.PolicyHabits()
    search = ContingentSearch(problem, problem.initially, limits, optimal=optimal, habits=habits if memory else None)
    run_search = search.run
    if memory:
        from habitree.decision.habits.rule_tables import PART_NAME
        from habitree.decision.habits.task_habits import TaskHabits
        from habitree.decision.memory.offline import load_components

        load_components(memory, problem, {PART_NAME: (rules := TaskHabits()), policy_habits.PART_NAME: habits})
        run_search = partial(search.run, partial(rules.find_plan, problem, problem.initially, limits, audits=False))
    with budget.enforce_timeout(TIMEOUT_MESSAGE, KERNEL_GRACE_PERIOD):
        plan = run_search()
    if problem.mission:
        return plan, partial(format_ipc_plan, plan.decomposition)
    return replace(plan, decomposition=()), partial(format_ipc_calls, [step.call for step in plan.steps])


def _plan_mission(
    problem: Problem, budget: _ProcessBudget, optimal: bool, memory: Path | None, must_schedule: bool
) -> tuple[Plan | None, Callable[[], str]]:
    """Return the plan, which may be None unless `must_schedule`, and the function that formats it for the IPC."""
    from habitree.decision.htn.portfolio import HtnSearch

    limits = SearchLimits(budget, _get_search_memory_limit())
    search = HtnSearch(problem, problem.initially, limits, optimal=optimal)
    if memory:
        from habitree.decision.habits.rule_tables import PART_NAME
        from habitree.decision.habits.task_habits import TaskHabits
        from habitree.decision.memory.offline import load_components

        load_components(memory, problem, {PART_NAME: (habits := TaskHabits())})
        with budget.enforce_timeout(TIMEOUT_MESSAGE, KERNEL_GRACE_PERIOD):
            habit_plan = habits.find_plan(problem, problem.initially, limits, search.run, audits=False)
        return habit_plan, partial(format_ipc_plan, habit_plan.decomposition)
    try:
        with budget.enforce_timeout(TIMEOUT_MESSAGE):
            branches = search.find_decomposition()
            if must_schedule or search.may_improve:
                search.finalize_plan(branches)
    except LimitError:
        if search.best_plan is None:
            raise
    if plan := search.best_plan:
        return plan, partial(format_ipc_plan, plan.decomposition)
    check_decomposition(problem, branches)
    return None, partial(format_ipc_plan, branches)


def _plan_goal(
    problem: Problem, budget: _ProcessBudget, optimal: bool, memory: Path | None, must_schedule: bool
) -> tuple[Plan | None, Callable[[], str]]:
    """Like `_plan_mission`, for a problem that has only a goal."""
    with budget.enforce_timeout(TIMEOUT_MESSAGE, KERNEL_GRACE_PERIOD):
        limits = SearchLimits(budget, _get_search_memory_limit())
        calls, is_optimal = (
            (_apply_goal_rules(problem, limits, memory), False) if memory else search_calls(problem, limits, optimal)
        )
    if not must_schedule:
        check_calls(problem, calls)
        return None, partial(format_ipc_calls, calls)
    plan = mark_optimal(build_goal_plan(problem, problem.initially, calls), is_optimal)
    return replace(plan, decomposition=()), partial(format_ipc_calls, calls)


def _apply_goal_rules(problem: Problem, limits: SearchLimits, memory: Path) -> list[Call]:
    from habitree.decision.goal_rules.goal_habits import GoalHabits
    from habitree.decision.goal_rules.tables import PART_NAME
    from habitree.decision.memory.offline import load_components

    load_components(memory, problem, {PART_NAME: (habits := GoalHabits())})
    return habits.find_solution(problem, problem.initially, limits, search_goal, audits=False).calls


def _get_search_memory_limit() -> float:
    """Return the search's limit in bytes. It is below RLIMIT_AS, as Python may crash without memory to unwind."""
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    return math.inf if limit == resource.RLIM_INFINITY else 0.75 * max(limit - BASE_BYTES, limit / 4)
