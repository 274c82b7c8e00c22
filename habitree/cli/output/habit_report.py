"""The output of `habitree habits`: a text report, JSON data, and a scenario file of procedures."""

import os
from pathlib import Path
from typing import Any

import yaml

from habitree.cli.output.goal_rule_report import format_goal_ordering, format_goal_rules, serialize_goal_rule
from habitree.cli.output.task_rule_report import format_task_rules, serialize_task_rule
from habitree.common.errors import InputError
from habitree.common.formatting import format_count, make_printable
from habitree.decision.config.settings import GOAL_PLANNER
from habitree.decision.memory.export import MISSION_NAME, export_procedures
from habitree.decision.memory.goal_rule_export import export_goal_rules
from habitree.decision.memory.habit_reader import StoredHabits
from habitree.decision.memory.rule_export import export_task_rules
from habitree.decision.state_abstraction import AbstractState
from habitree.domains.bundled import list_bundled_scenarios
from habitree.domains.logic.state import format_atom, format_fact
from habitree.scenario.loader import Scenario, load

MAX_LISTED = 10  # chunks, and single-step habits, in the text report
FILE_HEADER = """\
# Habits exported as procedures by `habitree habits`. They run without a learner, and may be edited.
# The mission repeatedly executes the first applicable chunk or habit, and fails if none applies.
"""
RULES_HEADER = """\
# Habit rules exported as procedures by `habitree habits`. They run without a memory, and may be edited.
# `habit_TASK` runs the first applicable rule of TASK, with its first binding. The planner still finds routes.
"""
GOAL_RULES_HEADER = """\
# Habit rules exported as procedures by `habitree habits`. They run without a memory, and may be edited.
# Each `achieve` runs an applicable procedure. The planner finds routes, and achieves what no procedure does.
"""


def serialize_habits(habits: StoredHabits) -> dict[str, Any]:
    """Return all the rules, chunks and single steps of `habits` as JSON data."""
    steps = {
        state: {"state": _list_facts(state), "action": format_atom(habits.steps[state].action)}
        for state in habits.steps
    }
    chunks = [{"steps": [steps[state] for state in states]} for states in habits.chunks]
    rules = list(map(serialize_task_rule, habits.task_rules))
    return {
        "scenario": habits.scenario["name"],
        "rules": rules,
        "goal_rules": [serialize_goal_rule(rule, habits.goal_statistics[rule.key]) for rule in habits.goal_rules.rules],
        "goal_orderings": list(map(format_goal_ordering, habits.goal_rules.orderings)),
        "chunks": chunks,
        "habits": list(steps.values()),
    }


def format_habits(habits: StoredHabits) -> str:
    """Return a report of the rules, the longest chunks and the first single steps of `habits`."""
    chunks, singles, name = (
        sorted(habits.chunks, key=len, reverse=True),
        habits.unchunked_states,
        habits.scenario["name"],
    )
    lines = []
    if rules := habits.task_rules:
        lines += [f"{name}: {format_count(len(rules), 'rule')} for tasks", *format_task_rules(rules)]
    if goal_rules := habits.goal_rules.rules:
        lines += [*[""] * bool(lines), f"{name}: {format_count(len(goal_rules), 'rule')} for goals"]
        lines += format_goal_rules(habits.goal_rules, habits.goal_statistics)
    if habits.steps or not lines:
        counts = f"{format_count(len(habits.steps), 'state')}, with {format_count(len(chunks), 'chunk')}"
        lines += [*[""] * bool(lines), f"{name}: the habit leads in {counts}"]
    for states in chunks[:MAX_LISTED]:
        lines += ["", f"a chunk of {len(states)} steps, from {_format_state(states[0])}"]
        lines += [f"  {number}. {format_atom(habits.steps[state].action)}" for number, state in enumerate(states, 1)]
    lines += ["", "single steps"] if singles else []
    lines += [
        f"  {format_atom(habits.steps[state].action)}, where {_format_state(state)}" for state in singles[:MAX_LISTED]
    ]
    if max(len(chunks), len(singles)) > MAX_LISTED:
        lines += ["", f"These are the first {MAX_LISTED} of each kind; --json lists them all."]
    return "\n".join(map(make_printable, lines))


def write_procedures(habits: StoredHabits, scenario: Scenario | None, path: Path) -> None:
    """Export habits as a scenario file of procedures. The file is loaded once, and deleted if it is invalid.

    Args:
        habits: The habits to export.
        scenario: The scenario that the file includes. The default is the one that last used the memory.
        path: The file to create, which must not exist.

    Raises:
        InputError: There are no habits, they do not fit `scenario`, or the file cannot be written or loaded.
    """
    has_rules = any(rule.use_count or rule.audits.agreement_count > 1 for rule in habits.task_rules)
    has_goal_rules = bool(habits.goal_rules.rules) and not has_rules
    if not (has_rules or has_goal_rules or habits.steps):
        raise InputError("there is nothing to export: the habit is not selected in any state yet")
    try:
        scenario = scenario or load(habits.scenario["source"])
    except InputError as error:
        raise InputError(*error.diagnostics, "the export needs the scenario; name it with --scenario") from None
    source = scenario.source
    if not (has_rules or has_goal_rules) and scenario.task_digest != (habits.part and habits.part.task_digest):
        raise InputError(f"the mission of {source} differs from that of these habits; name theirs with --scenario")
    if not scenario.settings.actions and not scenario.settings.domain_files:
        raise InputError(f"a {scenario.settings.world.kind} world makes its own actions, which procedures cannot name")
    if has_rules:
        header, procedures = RULES_HEADER, export_task_rules(habits.task_rules, scenario.problem)
    elif has_goal_rules:
        header, procedures = GOAL_RULES_HEADER, export_goal_rules(habits.goal_rules, scenario.problem)
    else:
        header, procedures = FILE_HEADER, export_procedures(habits, scenario.problem, scenario.settings.decision.state)
    content = {
        "include": source
        if source in list_bundled_scenarios()
        else f"./{os.path.relpath(source, path.resolve().parent)}",
        "name": f"{scenario.name} by habit",
        **({"mission": MISSION_NAME} if MISSION_NAME in procedures else {}),
        **({"decision": {"experts": [GOAL_PLANNER]}} if has_goal_rules else {}),
        "procedures": procedures,
    }
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(header + yaml.safe_dump(content, sort_keys=False, allow_unicode=True, width=120))
    except OSError as error:
        raise InputError(f"--export {path}: {error.strerror}") from None
    try:
        load(path.resolve())
    except InputError as error:
        path.unlink()
        raise InputError(f"these habits cannot be written as procedures: {error.diagnostics[0].cause}") from None


def _list_facts(state: AbstractState) -> list[str]:
    return [format_fact(atom, value) for atom, value in sorted(state)]


def _format_state(state: AbstractState) -> str:
    return ", ".join(_list_facts(state)) or "no fact holds"
