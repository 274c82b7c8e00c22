"""Completes a rule set with the rules that the domain suggests, for a case that no training problem has shown."""

from collections.abc import Mapping
from dataclasses import replace

from habitree.decision.goal_rules.operators import Operator
from habitree.decision.goal_rules.rules import GoalRule, RuleKey, RuleSet
from habitree.domains.logic.state import format_atom


def complete_rules(rules: RuleSet, operators: Mapping[RuleKey, Operator]) -> RuleSet:
    """Return `rules` with a rule for every operator, and with each guard as a subgoal unless it binds a variable.

    The result applies in more states than `rules` do, but is slower to match and has not been tested on examples.
    """
    learnt = {rule.key: rule for rule in rules.rules if rule.key in operators}
    routed_names = {operators[key].head[0][0] for key, rule in learnt.items() if rule.source}
    completed = dict(learnt)
    for key, operator in operators.items():
        if key not in learnt and operator.source and operator.source[0] in routed_names:
            rule = operator.create_rule(key, (), (), format_atom(operator.source))
        else:
            rule = learnt.get(key) or operator.create_rule(key, (), (), "")
        completed[key] = _promote_guards(rule, operator)
    return replace(rules, rules=tuple(completed.values()))


def _promote_guards(rule: GoalRule, operator: Operator) -> GoalRule:
    conditions = operator.conditions
    bound = {*operator.head[0], *(operator.source if rule.source else ())}
    for text, condition in conditions.items():
        if text in rule.subgoals or (condition.literal and not condition.is_fluent and len(condition.literal[0]) > 2):
            bound |= condition.expression.get_free_variables()
    promoted = [
        text
        for text in rule.guards
        if text in conditions
        and conditions[text].is_fluent
        and conditions[text].expression.get_free_variables() <= bound
    ]
    guards = tuple(text for text in rule.guards if text not in promoted)
    return rule._replace(guards=guards, subgoals=(*promoted, *rule.subgoals))
