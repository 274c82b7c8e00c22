"""Exports the rules for tasks as editable procedures."""

from collections.abc import Iterable, Sequence
from typing import Any

from habitree.common.errors import InputError
from habitree.decision.habits.routes import find_step_call
from habitree.decision.habits.rule_domain import RuleDomain
from habitree.decision.habits.task_rule import TaskRule
from habitree.decision.memory.export import MISSION_NAME, RETRIES
from habitree.domains.logic.objects import TypedObjects, Variables
from habitree.domains.logic.state import Atom, format_atom
from habitree.domains.model.problem import Problem
from habitree.domains.model.tasks import ROOT_TASK


def export_task_rules(rules: Iterable[TaskRule], problem: Problem) -> dict[str, Any]:
    """Convert rules to the `procedures` section of a scenario.

    Args:
        rules: The rules of a memory.
        problem: The domain in which they were learnt.

    Returns:
        A procedure for each rule, one for each task that tries its rules in order, and one for the mission if it has
        no variables. A task that is a route, or has a retired rule, is left to the planner.

    Raises:
        InputError: No rule fits the domain, or the method of one has changed.
    """
    domain, by_task = RuleDomain(problem), dict[str, list[TaskRule]]()
    for rule in filter(domain.is_valid_rule, rules):
        if rule.text != domain.describe_method(rule.task, rule.method):
            advice = "pass the original scenario with --scenario, or first run the edited one with this memory"
            raise InputError(f"the domain has changed since the rule {rule.name} was learnt; {advice}")
        by_task.setdefault(rule.task, []).append(rule)
    if not by_task:
        raise InputError("no rule fits the domain; pass the original scenario with --scenario")
    exported = {
        task: domain.sort_rules(rules, domain.is_ordered)
        for task, rules in by_task.items()
        if not any(rule.audits.is_retired or find_step_call(domain, rule) for rule in rules)
    }
    return _ProcedureWriter(domain, exported).build_procedures()


class _ProcedureWriter:
    def __init__(self, domain: RuleDomain, rules: dict[str, list[TaskRule]]) -> None:
        self._domain, self._problem, self._rules = domain, domain.problem, rules

    def build_procedures(self) -> dict[str, Any]:
        mission: Sequence[Atom] = self._problem.mission
        if mission == ((ROOT_TASK,),):
            root = self._problem.tasks[ROOT_TASK].methods[0]
            mission = () if root.query.variables else root.subtasks
        procedures: dict[str, Any] = {MISSION_NAME: {"do": self._format_calls(mission)}} if mission else {}
        for task, rules in self._rules.items():
            parameters = format_types(self._problem.tasks[task].params)
            procedures[f"habit_{task}"] = {"params": parameters, "do": self._build_dispatch(rules)}
            procedures |= {_get_name(rule): {"params": dict(parameters), **self._build_rule(rule)} for rule in rules}
        return {name: {key: value for key, value in keys.items() if value} for name, keys in procedures.items()}

    def _build_dispatch(self, rules: Sequence[TaskRule]) -> list[Any]:
        """Return the statements that run the first applicable rule. A tail recursion becomes a loop."""
        calls = {rule: format_atom((_get_name(rule), *rule.text.parameters)) for rule in rules}
        steps = [rule for rule in rules if rule.is_iteration]
        others = [rule for rule in rules if rule not in steps]
        exit_statement = {"choice": [calls[rule] for rule in others]} if others else {"test": "false"}
        if not steps:
            return [exit_statement]
        earlier = [f"not {self._format_match(rule)}" for rule in rules[: rules.index(steps[0])]]
        loop = {"while": " and ".join(earlier) or "true", "do": [{"choice": [calls[rule] for rule in steps]}]}
        return [{"choice": [loop, {"test": "true"}]}, exit_statement]

    def _build_rule(self, rule: TaskRule) -> dict[str, Any]:
        method = self._domain.methods[rule.task, rule.method]
        subtasks = [method.subtasks[index] for index in rule.order[: -1 if rule.is_iteration else None]]
        choose, when = format_types(method.query.variables), rule.list_conditions()
        return {"choose": choose, "when": when, "do": self._format_calls(subtasks) or [{"test": "true"}]}

    def _format_match(self, rule: TaskRule) -> str:
        types = format_types(self._domain.methods[rule.task, rule.method].query.variables)
        condition = " and ".join(rule.list_conditions()) or "true"
        clauses = "".join(f" for {name} in {type_name}" for name, type_name in types.items())
        return f"{'any' * bool(types)}({condition}{clauses})"

    def _format_calls(self, calls: Iterable[Atom]) -> list[Any]:
        return [
            {"retry": RETRIES, "do": format_atom(call)}
            if call[0] in self._problem.actions
            else format_atom((f"habit_{call[0]}" if call[0] in self._rules else call[0], *call[1:]))
            for call in calls
        ]


def _get_name(rule: TaskRule) -> str:
    return f"rule_{rule.name.replace('.', '_')}"


def format_types(variables: Variables) -> dict[str, str]:
    """Return the type of each of `variables`, as the `params` or `choose` of a procedure."""
    return {
        name.lstrip("?"): objects.type_name if isinstance(objects, TypedObjects) else "object"
        for name, objects in variables.items()
    }
