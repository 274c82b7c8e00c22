"""Regression: rewrites an expression about the state after some effects as one about the state before them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from habitree.domains.logic import effects as fx
from habitree.domains.logic import expressions as ex
from habitree.domains.logic.derived import DerivedFact
from habitree.domains.logic.state import AtomPattern

NEVER = ex.Constant(False)


class Write(NamedTuple):
    """A simple `effect`, which applies for each binding of `over` that satisfies `where`."""

    effect: fx.Add | fx.Delete | fx.Assign | fx.Increase
    over: ex.Variables
    where: ex.Expression

    @property
    def is_unconditional(self) -> bool:
        """Whether the effect applies exactly once, in every state."""
        return not self.over and self.where is ex.ALWAYS

    def build_effect(self) -> fx.Effect:
        """Return the equivalent effect of the model."""
        return self.effect if self.is_unconditional else fx.ForAll(self.over, self.where, (self.effect,))


def flatten_effects(effects: Iterable[fx.Effect]) -> Iterator[Write]:
    """Yield each simple effect in `effects`, with the variables and conditions of the `ForAll`s that enclose it."""
    for effect in effects:
        if isinstance(effect, fx.ForAll):
            for inner, over, where in flatten_effects(effect.effects):
                yield Write(inner, {**effect.over, **over}, conjoin_conditions([effect.where, where]))
        elif isinstance(effect, fx.Add | fx.Delete | fx.Assign | fx.Increase):
            yield Write(effect, {}, ex.ALWAYS)


def conjoin_conditions(conditions: Iterable[ex.Expression]) -> ex.Expression:
    """Return the conjunction of `conditions`, without constant conjuncts."""
    conjuncts = [part for condition in conditions for part in condition.get_conjuncts() if part is not ex.ALWAYS]
    return NEVER if any(part is NEVER for part in conjuncts) else ex.build_conjunction(conjuncts)


def disjoin_conditions(conditions: Iterable[ex.Expression]) -> ex.Expression:
    """Return the disjunction of `conditions`, without constant disjuncts."""
    disjuncts = [condition for condition in conditions if condition is not NEVER]
    if any(part is ex.ALWAYS for part in disjuncts):
        return ex.ALWAYS
    return ex.Or(tuple(disjuncts)) if len(disjuncts) > 1 else next(iter(disjuncts), NEVER)


def negate_condition(condition: ex.Expression) -> ex.Expression:
    """Return the negation of `condition`, which is a constant if `condition` is."""
    return NEVER if condition is ex.ALWAYS else ex.ALWAYS if condition is NEVER else ex.Not((condition,))


def build_match_condition(writes: Iterable[Write], kind: type, pattern: AtomPattern) -> ex.Expression:
    """Return the condition under which one of `writes`, with an effect of class `kind`, changes the atom `pattern`."""
    cases = []
    for effect, over, where in writes:
        if isinstance(effect, kind) and effect.pattern[0] == pattern[0]:
            case = conjoin_conditions([*map(_build_equality, effect.pattern[1:], pattern[1:]), where])
            clauses = " ".join(f"for {name[1:]}" for name in over)
            cases.append(ex.Aggregate((case, ex.ALWAYS), "any", over, clauses) if over and case is not NEVER else case)
    return disjoin_conditions(cases)


def regress_expression(expression: ex.Expression, writes: Sequence[Write]) -> ex.Expression:
    """Return the expression whose value before `writes` is that of `expression` after them.

    The quantified variables of `writes` must differ from the variables of `expression`.

    Raises:
        ValueError: The model cannot express the result. The message describes the part of `expression` at fault.
    """
    if not {pattern[0] for pattern in expression.list_patterns()} & {write.effect.pattern[0] for write in writes}:
        return expression
    match expression:
        case ex.Fact(pattern):
            is_kept = negate_condition(build_match_condition(writes, fx.Delete, pattern))
            is_added = build_match_condition(writes, fx.Add, pattern)
            return disjoin_conditions([is_added, conjoin_conditions([expression, is_kept])])
        case ex.Value():
            return _regress_value(expression, writes)
        case DerivedFact(pattern):
            raise ValueError(f"the derived predicate {pattern[0]!r}, whose facts an effect at start changes")
    assert isinstance(expression, ex.Not | ex.And | ex.Or | ex.Comparison | ex.Arithmetic | ex.Aggregate)
    operands = tuple(regress_expression(operand, writes) for operand in expression.operands)
    match expression:
        case ex.Not():
            return negate_condition(operands[0])
        case ex.And():
            return conjoin_conditions(operands)
        case ex.Or():
            return disjoin_conditions(operands)
    return replace(expression, operands=operands)


def _regress_value(value: ex.Value, writes: Sequence[Write]) -> ex.Expression:
    result: ex.Expression = value
    for write in writes:
        effect = write.effect
        if (match := build_match_condition([write], type(effect), value.pattern)) is NEVER:
            continue
        assert isinstance(effect, fx.Assign | fx.Increase)
        if match is not ex.ALWAYS:
            raise ValueError(f"{value.format_text({})}, which an effect at start changes only in some cases")
        result = effect.amount if isinstance(effect, fx.Assign) else ex.Arithmetic((result, effect.amount), "+")
    return result


def _build_equality(first: str, second: str) -> ex.Expression:
    if first == second:
        return ex.ALWAYS
    has_variable = first.startswith("?") or second.startswith("?")
    return ex.Comparison((ex.Term(first), ex.Term(second)), "==") if has_variable else NEVER
