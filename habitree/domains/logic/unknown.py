"""Unknown facts and three-valued conditions.

While `locked(store)` is unknown, the state lacks that atom and has the marker `("unknown locked", "store")`. A
condition is rewritten so that it holds only if it is true in Kleene's logic. Planners and monitors thus treat a marker
like any other fact.
"""

from collections.abc import Collection
from dataclasses import replace

from habitree.domains.logic import expressions as ex
from habitree.domains.logic.state import Atom, AtomPattern, Facts, GroundAtom, State

UNKNOWN_VALUE = "unknown"  # in a mapping that is told, it makes a fact unknown
UNKNOWN_PREFIX = "unknown "
OVERWRITTEN_PREFIX = "overwritten "  # marks a member of a `one_of` group that an effect has set while it was unknown


def build_marker(fact: Atom, prefix: str = UNKNOWN_PREFIX) -> GroundAtom:
    """Return the atom which states that `fact` is unknown, or else what `prefix` states."""
    return GroundAtom((prefix + fact[0], *fact[1:]))


def is_marker(atom: Atom) -> bool:
    """Return whether `atom` describes the knowledge of a fact. No sensor confirms such an atom."""
    return atom[0].startswith((UNKNOWN_PREFIX, OVERWRITTEN_PREFIX))


def get_marked_fact(marker: Atom) -> GroundAtom:
    """Return the fact that `marker` describes."""
    return GroundAtom((marker[0].partition(" ")[2], *marker[1:]))


def is_unknown(state: Facts, fact: Atom) -> bool:
    """Return whether `fact` is neither true nor false in `state`."""
    return state.get(build_marker(fact)) is not None


def list_unknown_facts(state: State) -> list[GroundAtom]:
    """Return the facts that are unknown in `state`, in sorted order."""
    return sorted(get_marked_fact(atom) for atom in state if atom[0].startswith(UNKNOWN_PREFIX))


def rewrite_condition(condition: ex.Expression, names: Collection[str], is_optimistic: bool = False) -> ex.Expression:
    """Return a two-valued condition that holds where the three-valued `condition` is true.

    Args:
        condition: A condition as written, or an earlier result of this function.
        names: The names of the facts that may be unknown.
        is_optimistic: Whether the result also holds where `condition` is unknown.
    """
    if not any(pattern[0] in names or is_marker(pattern) for pattern in condition.list_patterns()):
        return condition
    match condition:
        case ex.Fact(pattern) if is_marker(pattern):
            return ex.Constant(False)
        case ex.Fact(pattern):
            return ex.Or((condition, _test_marker(pattern))) if is_optimistic else condition
        case ex.Not((ex.Fact(pattern),)) if not (is_optimistic or is_marker(pattern)):
            return ex.And((ex.Not((_test_marker(pattern),)), condition))
        case ex.Not((operand,)):
            return ex.Not((rewrite_condition(operand, names, not is_optimistic),))
        case ex.And(operands) | ex.Or(operands) | ex.Aggregate(operands, "any"):
            return replace(condition, operands=tuple(rewrite_condition(x, names, is_optimistic) for x in operands))
        case ex.Aggregate((body, where), "all"):
            parts = rewrite_condition(body, names, is_optimistic), rewrite_condition(where, names, not is_optimistic)
            return replace(condition, operands=parts)
        case ex.Comparison():
            guard = ex.build_conjunction(list_number_guards(condition, names))
            return ex.Or((ex.Not((guard,)), condition)) if is_optimistic else ex.And((guard, condition))
    return condition


def build_known_test(condition: ex.Expression, names: Collection[str]) -> ex.Expression:
    """Return a condition that holds where the three-valued `condition` is true or false."""
    return ex.Or((rewrite_condition(condition, names), ex.Not((rewrite_condition(condition, names, True),))))


def list_number_guards(number: ex.Expression, names: Collection[str]) -> list[ex.Expression]:
    """Return the conditions under which no `sum` within `number` has a filter that is unknown."""
    if not any(pattern[0] in names for pattern in number.list_patterns()):
        return []
    if isinstance(number, ex.Aggregate):
        body, where = number.operands
        guard = ex.build_conjunction([build_known_test(where, names), *list_number_guards(body, names)])
        return [replace(number, operands=(guard, ex.ALWAYS), symbol="all")]
    assert isinstance(number, ex.Arithmetic | ex.Comparison)
    return [guard for operand in number.operands for guard in list_number_guards(operand, names)]


def _test_marker(pattern: Atom) -> ex.Fact:
    return ex.Fact(AtomPattern(build_marker(pattern)))
