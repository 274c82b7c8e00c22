"""Reduces a compound condition to the literals that would make it true."""

from collections.abc import Iterator
from itertools import islice

from habitree.decision.goal_rules.operators import Literal, get_literal
from habitree.domains.logic.derived import DerivedFact, Stratum
from habitree.domains.logic.expressions import (
    Aggregate,
    And,
    Comparison,
    Expression,
    Not,
    Or,
    UndefinedError,
    iterate_quantifier_bindings,
)
from habitree.domains.logic.state import AtomPattern, Binding, Facts, GroundAtom, ground_pattern

MAX_ALTERNATIVES = 200

type BoundCondition = tuple[Expression, Binding]


def split_conjunction(expression: Expression, binding: Binding, state: Facts) -> Iterator[BoundCondition]:
    """Yield conditions whose conjunction is `expression`. A quantifier's `if` is evaluated in `state`."""
    parts, is_conjunction = _split_operands(expression, binding, state)
    if not is_conjunction:
        yield expression, binding
        return
    for part in parts:
        yield from split_conjunction(*part, state)


def ground_literal(expression: Expression, binding: Binding) -> Literal | None:
    """Return `expression` under `binding` as a ground literal, or None if it is a compound condition."""
    literal = get_literal(expression)
    return literal and (ground_pattern(literal[0], binding), literal[1])


def list_alternatives(expression: Expression, binding: Binding, state: Facts) -> list[list[Literal]]:
    """Return conjunctions of literals, each of which makes the false `expression` true or brings it closer to that.

    Only the first false compound part of a conjunction is reduced, so that the result stays small.
    """
    literals, false_part = [], None
    for part in split_conjunction(expression, binding, state):
        if literal := ground_literal(*part):
            literals.append(literal)
        elif false_part is None and not is_satisfied(*part, state):
            false_part = part
    if false_part is None:
        return [literals]
    return [literals + others for others in islice(_reduce_compound(*false_part, state), MAX_ALTERNATIVES)]


def is_satisfied(expression: Expression, binding: Binding, state: Facts) -> bool:
    """Return whether `expression` is true. One that reads an undefined number is not."""
    try:
        return bool(expression.evaluate(state, binding))
    except UndefinedError:
        return False


def _reduce_compound(expression: Expression, binding: Binding, state: Facts) -> Iterator[list[Literal]]:
    inner, is_positive = _strip_negations(expression)
    if isinstance(inner, Comparison):
        if any(operand.list_patterns() for operand in inner.operands):
            yield from _reduce_comparison(inner, binding, state)
    elif isinstance(inner, DerivedFact):
        yield from _reduce_derived(inner.stratum, (ground_pattern(inner.pattern, binding), is_positive), state, set())
    else:
        for part in _split_operands(expression, binding, state)[0]:
            yield from list_alternatives(*part, state)


def _reduce_derived(stratum: Stratum, literal: Literal, state: Facts, visited: set[Literal]) -> Iterator[list[Literal]]:
    """Reduce a derived `literal` by its definition. A recursion is followed only through the facts that hold."""
    visited.add(literal)
    (name, *arguments), value = literal
    params, definition = stratum.rules[name]
    for literals in list_alternatives(
        definition if value else Not((definition,)), dict(zip(params, arguments, strict=True)), state
    ):
        base = [part for part in literals if part[0][0] not in stratum.rules]
        derived = (part for part in literals if part not in base)
        unmet = [part for part in derived if DerivedFact(AtomPattern(part[0]), stratum).evaluate(state, {}) != part[1]]
        if not unmet:
            yield base
        elif unmet[0] not in visited and all(bool(state.get(GroundAtom(atom))) == sign for atom, sign in base):
            yield from _reduce_derived(stratum, unmet[0], state, visited)


def _reduce_comparison(comparison: Comparison, binding: Binding, state: Facts) -> Iterator[list[Literal]]:
    """Yield each value, with the direction that moves its operand toward the other one."""
    left, right = comparison.operands
    try:
        difference = right.evaluate(state, binding) - left.evaluate(state, binding)
    except UndefinedError:
        return
    must_rise = difference > 0 or (difference == 0 and comparison.symbol not in ("<", ">="))
    for operand, direction in ((left, must_rise), (right, not must_rise)):
        for pattern in operand.list_patterns():
            yield [(ground_pattern(pattern, binding), direction)]


def _strip_negations(expression: Expression) -> tuple[Expression, bool]:
    is_positive = True
    while isinstance(expression, Not):
        expression, is_positive = expression.operands[0], not is_positive
    return expression, is_positive


def _split_operands(expression: Expression, binding: Binding, state: Facts) -> tuple[Iterator[BoundCondition], bool]:
    """Return the operands of a connective or quantifier, with negation moved inward, and whether all must hold."""
    inner, is_positive = _strip_negations(expression)
    parts: Iterator[BoundCondition]
    if isinstance(inner, And | Or):
        parts, needs_all = ((operand, binding) for operand in inner.operands), isinstance(inner, And)
    elif isinstance(inner, Aggregate):
        body, where = inner.operands
        bindings = iterate_quantifier_bindings(state, inner.over, binding)
        parts = ((body, dict(extended)) for extended in bindings if is_satisfied(where, extended, state))
        needs_all = inner.symbol == "all"
    elif is_positive and inner is not expression:
        return iter([(inner, binding)]), True
    else:
        return iter(()), False
    return (parts, needs_all) if is_positive else (((Not((part,)), bound) for part, bound in parts), not needs_all)
