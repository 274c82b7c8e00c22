"""Exports the rules for goals as editable procedures."""

import re
from collections.abc import Collection, Iterable
from typing import Any

from habitree.common.errors import InputError
from habitree.decision.budget import Budget
from habitree.decision.goal_rules.agenda import build_goal_condition
from habitree.decision.goal_rules.examples import Example
from habitree.decision.goal_rules.operators import Operator
from habitree.decision.goal_rules.rules import GoalRule, RuleSet
from habitree.decision.memory.export import MISSION_NAME, RETRIES
from habitree.decision.memory.rule_export import format_types
from habitree.decision.search.search_limits import SearchLimits
from habitree.domains.model.problem import Problem

ORDERING_TIMEOUT = 60.0  # seconds for the rollout that orders the goals of the mission


def export_goal_rules(rules: RuleSet, problem: Problem) -> dict[str, Any]:
    """Convert rules to the `procedures` section of a scenario.

    Args:
        rules: The rules of a memory.
        problem: The domain in which they were learnt.

    Returns:
        A procedure that `achieves` the head of each rule, and one for the mission if `problem` has a goal. Routes,
        numeric values and retired rules are left to the planner.

    Raises:
        InputError: A rule does not fit the domain.
    """
    example, procedures = Example(problem, problem.initially), dict[str, Any]()
    if problem.done:
        rollout = example.create_rollout(rules, SearchLimits(Budget(ORDERING_TIMEOUT)))
        rollout.run_rules()
        goals = [build_goal_condition([goal]).format_text({}) for goal in rollout.list_finished_goals()]
        procedures[MISSION_NAME] = {"do": _format_goals(dict.fromkeys([*goals, problem.done.format_text({})]))}
    for number, rule in enumerate(rules.rules, 1):
        operator = example.operators.get(rule.key)
        if operator is None or not {*rule.guards, *rule.subgoals, *rule.checks} <= operator.conditions.keys():
            advice = "pass the original scenario with --scenario"
            raise InputError(f"the domain has changed since the rule for {rule.head} was learnt; {advice}")
        if not (rule.is_retired or rule.source or operator.head[0][0] in problem.values):
            procedures |= _build_procedures(re.sub(r"\W", "_", f"rule_{number}_{operator.action.name}"), rule, operator)
    return {name: {key: value for key, value in keys.items() if value} for name, keys in procedures.items()}


def _build_procedures(name: str, rule: GoalRule, operator: Operator) -> dict[str, Any]:
    """Return the procedure for `rule`. A second one binds the variables that no subgoal has, after the subgoals."""

    def select_types(names: Collection[str], excluded: Collection[str] = ()) -> dict[str, str]:
        variables = operator.variables.items()
        return format_types({name: objects for name, objects in variables if name in names and name not in excluded})

    def collect_variables(texts: Iterable[str]) -> set[str]:
        return {name for text in texts for name in operator.conditions[text].expression.get_free_variables()}

    head, action = operator.head[0], {"retry": RETRIES, "do": rule.call}
    bound = {*head, *collect_variables(rule.subgoals)}
    procedure = {
        "params": select_types(head),
        "achieves": rule.head,
        "choose": select_types(operator.variables, head),
        "when": list(rule.guards),
        "do": [*_format_goals(rule.subgoals), action],
    }
    if not rule.subgoals or operator.variables.keys() <= bound:
        return {name: procedure}
    ending = {
        "params": select_types(bound),
        "choose": select_types(operator.variables, bound),
        "when": [*rule.guards, *rule.checks],
        "do": [action],
    }
    procedure["choose"] = select_types(bound | collect_variables(rule.guards), head)
    procedure["do"] = [*_format_goals(rule.subgoals), f"{name}_end({', '.join(select_types(bound))})"]
    return {name: procedure, f"{name}_end": ending}


def _format_goals(conditions: Iterable[str]) -> list[dict[str, str]]:
    return [{"achieve": text} for text in conditions]
