"""Operators: the actions of a domain, split into one operator for each effect, with their conditions as literals."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from habitree.decision.goal_rules.rules import GoalRule, RuleKey
from habitree.domains.logic.effects import Add, Assign, Delete, Effect, ForAll, Increase
from habitree.domains.logic.expressions import ALWAYS, Comparison, Expression, Fact, Not, Variables
from habitree.domains.logic.state import Atom, format_atom
from habitree.domains.model.actions import Action
from habitree.domains.model.problem import Problem

type Literal = tuple[Atom, bool]
"""A fact and its truth value, or a numeric value and whether it is to rise."""


class Condition(NamedTuple):
    """A conjunct of a precondition.

    Attributes:
        expression: The conjunct.
        literal: The same as a literal, or None if it is a compound condition.
        is_fluent: Whether an action can change its truth value.
    """

    expression: Expression
    literal: Literal | None
    is_fluent: bool


class Operator(NamedTuple):
    """An action, as a way to achieve one of its effects.

    Attributes:
        action: The action.
        head: The effect.
        variables: The parameters, and the variables of the quantified effects that contain `head`.
        conditions: The conjuncts of the precondition and of the effect's conditions, by their text.
        consumed: The patterns of the preconditions that the action deletes.
        source: For a move, such as from `at(a)` to `at(b)`, the pattern in `consumed` that `head` replaces. Else ().
    """

    action: Action
    head: Literal
    variables: Variables
    conditions: Mapping[str, Condition]
    consumed: tuple[Atom, ...]
    source: Atom

    def create_rule(self, key: RuleKey, subgoals: Iterable[str], checks: Iterable[str], source: str) -> GoalRule:
        """Return the rule with `key`, `subgoals`, `checks` and `source`. Every other condition is a guard."""
        subgoals, checks = (tuple(text for text in texts if text != source) for texts in (subgoals, checks))
        guards = tuple(text for text in self.conditions if text not in (*subgoals, *checks, source))
        return GoalRule(*key, guards, subgoals, checks, source)


def get_literal(expression: Expression) -> Literal | None:
    """Return `expression` as a literal, or None if it is neither a fact nor the negation of one."""
    operand = expression.operands[0] if isinstance(expression, Not) else expression
    return (operand.pattern, operand is expression) if isinstance(operand, Fact) else None


def build_operators(problem: Problem) -> dict[RuleKey, Operator]:
    """Return the operators of `problem`, by the key of their rule."""
    fluent_names = problem.get_fluent_names()
    operators: dict[RuleKey, Operator] = {}
    for action in problem.actions.values():
        added = [effect.pattern for effect in action.effects if isinstance(effect, Add)]
        deleted = [effect.pattern for effect in action.effects if isinstance(effect, Delete)]
        for text, head, variables, conjuncts in _list_heads(action.effects, action.params, action.when.get_conjuncts()):
            conditions = {
                conjunct.format_text({}): Condition(
                    conjunct,
                    get_literal(conjunct),
                    any(pattern[0] in fluent_names for pattern in conjunct.list_patterns()),
                )
                for conjunct in conjuncts
                if conjunct != ALWAYS
            }
            literals = [condition.literal for condition in conditions.values()]
            consumed = tuple(atom for atom in deleted if (atom, True) in literals and atom not in added)
            sources = [atom for atom in consumed if (atom[0], True) == (head[0][0], head[1])]
            links = [part for part in conjuncts if not _is_inequality(part)] + [action.cost or action.duration]
            source = sources[0] if len(sources) == 1 and _are_linked(sources[0], head[0], links) else ()
            if head not in literals:
                key = text, format_atom((action.name, *action.params))
                operators.setdefault(key, Operator(action, head, variables, conditions, consumed, source))
    return operators


def _are_linked(source: Atom, head: Atom, expressions: Sequence[Expression]) -> bool:
    """Return whether a chain of `expressions` relates the old arguments of a move to its new ones.

    Otherwise one step leads from anywhere to anywhere, and there is no route to find.
    """
    fixed = set(source) & set(head)
    reached = {term for term in source if term not in fixed}
    groups = [expression.get_free_variables() - fixed for expression in expressions]
    for _ in groups:
        reached = reached.union(*(group for group in groups if group & reached))
    return not reached.isdisjoint(head) or not all(term.startswith("?") for term in set(source) ^ set(head))


def _is_inequality(expression: Expression) -> bool:
    operand = expression.operands[0] if isinstance(expression, Not) else expression
    return isinstance(operand, Comparison) and not operand.list_patterns()


def _list_heads(
    effects: Iterable[Effect], variables: Variables, conjuncts: tuple[Expression, ...]
) -> Iterator[tuple[str, Literal, Variables, tuple[Expression, ...]]]:
    for effect in effects:
        match effect:
            case Add(pattern):
                yield format_atom(pattern), (pattern, True), variables, conjuncts
            case Delete(pattern):
                yield f"not {format_atom(pattern)}", (pattern, False), variables, conjuncts
            case Assign(pattern) | Increase(pattern):
                yield f"a higher {format_atom(pattern)}", (pattern, True), variables, conjuncts
                yield f"a lower {format_atom(pattern)}", (pattern, False), variables, conjuncts
            case ForAll(over, where, inner_effects):
                yield from _list_heads(inner_effects, {**variables, **over}, conjuncts + where.get_conjuncts())
