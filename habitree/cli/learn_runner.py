"""Loads the problems of `habitree learn`, trains the rules on them, and saves the memory."""

import signal
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path

import click
from tqdm import tqdm

from habitree.cli.problem_files import load_problem
from habitree.common.errors import LimitError, NoPlanError
from habitree.common.formatting import format_count
from habitree.common.output_paths import check_outputs
from habitree.decision.budget import Budget
from habitree.decision.contingent.habits import PART_NAME as POLICY_PART_NAME
from habitree.decision.contingent.habits import PolicyHabits
from habitree.decision.contingent.planner import ContingentSearch
from habitree.decision.goal_planning import search_goal
from habitree.decision.goal_rules import tables
from habitree.decision.goal_rules.goal_habits import GoalHabits
from habitree.decision.habits import rule_tables
from habitree.decision.habits.task_habits import TaskHabits
from habitree.decision.memory.file import list_written_paths
from habitree.decision.memory.offline import update_components
from habitree.decision.search.search_limits import SearchLimits
from habitree.domains.bundled import list_bundled_scenarios
from habitree.domains.formats.hddl.files import is_hddl
from habitree.domains.learnt import Persistent
from habitree.domains.model.human_choices import may_branch
from habitree.domains.model.problem import Problem

MAX_MISSION_SHARE = 0.25  # of the timeout, for one of several missions


def learn_files(domain: str, files: Sequence[str], settings: Sequence[str], memory: Path, timeout: float) -> None:
    """Train a memory, and print a summary.

    Args:
        domain: The domain's file, or a scenario.
        files: The problems. If there are none, `domain` must have one.
        settings: The `KEY=VALUE` of each `--set`.
        memory: The memory file, which need not exist.
        timeout: The wall-clock seconds after which training stops and the memory is saved. The first compilation
            of the planner's kernels does not count.

    Raises:
        InputError: A file is invalid, or the memory is in use or belongs to another domain.
        LimitError: The memory cannot be written, or the timeout expired before any rule was learnt.
        NoPlanError: No problem has taught a rule.
    """
    budget = Budget(timeout)
    stop_on_termination()
    problems, outputs = [], [("--memory", path) for path in list_written_paths(memory)]
    for names in [[domain, file] for file in files] or [[domain]]:
        problem, _, input_paths = load_problem(names, settings)
        check_outputs(outputs, input_paths)
        problems.append(problem)
        if budget.is_exhausted(0):
            raise LimitError(f"{names[-1]} could not be read within {timeout:g} s; name fewer or smaller problems")
    task_habits, goal_habits, policy_habits = TaskHabits(), GoalHabits(), PolicyHabits()
    components: dict[str, Persistent] = {rule_tables.PART_NAME: task_habits, tables.PART_NAME: goal_habits}
    if any(may_branch(problem, problem.initially) for problem in problems):
        components[POLICY_PART_NAME] = policy_habits
    domain_path = Path(domain).resolve()
    name = domain_path.parent.name if domain_path.stem == "domain" else domain_path.stem
    # An export includes one file. A PDDL or HDDL problem loads alone only if it is beside a domain of this name.
    is_beside = (
        domain_path.stem == "domain" and is_hddl(domain) and domain_path.parent == Path(names[-1]).resolve().parent
    )
    source = domain if domain in list_bundled_scenarios() else str(Path(names[-1] if is_beside else domain).resolve())
    missions = [problem for problem in problems if problem.mission or may_branch(problem, problem.initially)]
    goals = [problem for problem in problems if not (problem.mission or may_branch(problem, problem.initially))]
    results: dict[int, bool] = {}
    with update_components(memory, problem, components, name, source), suppress(LimitError):
        outcomes = chain(
            enumerate(_train_missions(task_habits, policy_habits, missions, budget), len(goals)),
            goal_habits.train_rules(goals, SearchLimits(budget), search_goal) if goals else (),
        )
        with tqdm(desc="learning", total=len(problems), unit=" problems", leave=False, disable=None) as bar:
            for index, is_solved in outcomes:
                results[index] = is_solved
                bar.set_postfix_str(f"{sum(results.values())} solved", refresh=False)
                bar.update(len(results) - bar.n)
    rule_count = len(list(task_habits.library)) + len(goal_habits.learner.rules.rules) + len(policy_habits)
    solved_count = sum(results.values())
    summary = f"{format_count(rule_count, 'rule')}; {solved_count} of {format_count(len(problems), 'problem')} solved"
    if is_timed_out := budget.is_exhausted(0):
        summary += f"; stopped after {timeout:g} s"
    if not (rule_count or solved_count):
        raise (LimitError if is_timed_out else NoPlanError)(f"{memory}: {summary}; no plan was found to learn from")
    click.echo(f"{memory}: {summary}")


def stop_on_termination() -> None:
    """Make SIGTERM act like Ctrl-C, so that the memory is saved."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def _train_missions(
    habits: TaskHabits, policy_habits: PolicyHabits, problems: Sequence[Problem], budget: Budget
) -> Iterator[bool]:
    """Train the habits on `problems`, smallest first, and yield whether each has a plan."""
    for problem in sorted(problems, key=lambda problem: len(problem.initially)):
        if (seconds := budget.seconds - budget.get_elapsed_seconds(0)) <= 0:
            return
        seconds = min(seconds, budget.seconds * max(MAX_MISSION_SHARE, 1 / len(problems)))
        try:
            if may_branch(problem, start := problem.initially):
                search = ContingentSearch(problem, start, limits := SearchLimits(Budget(seconds)), habits=policy_habits)
                search.run(partial(habits.find_plan, problem, start, limits, audits=True))
            else:
                habits.train_rules(problem, seconds)
            yield True
        except (LimitError, NoPlanError):
            yield False
