"""Derived predicates, which hold where their rules say so. They are computed on demand, and are never in a state."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from habitree.domains.logic.expressions import Expression, Variables
from habitree.domains.logic.state import (
    Atom,
    AtomPattern,
    Binding,
    Facts,
    FactValue,
    GroundAtom,
    format_atom,
    ground_pattern,
)


class DerivedRule(NamedTuple):
    """The definition of a derived predicate: it holds for the objects of `params` that satisfy `condition`."""

    params: Variables
    condition: Expression


@dataclass(frozen=True, eq=False)
class Stratum:
    """The `rules` of mutually recursive derived predicates, by name. Their meaning is the least fixed point.

    In a rule, a predicate of this stratum is a `Fact` that is not negated, and any other derived one a `DerivedFact`.
    """

    rules: Mapping[str, DerivedRule]

    @cached_property
    def base_patterns(self) -> list[AtomPattern]:
        """A pattern that matches every atom of each fact and value on which the rules depend."""
        patterns = (pattern for rule in self.rules.values() for pattern in rule.condition.list_patterns())
        arities = {name: len(terms) for name, *terms in patterns if name not in self.rules}
        return [AtomPattern((name, *(f"?#{index}" for index in range(arity)))) for name, arity in arities.items()]


@dataclass(frozen=True, slots=True)
class DerivedFact(Expression):
    """A derived predicate, which is true if the rules of `stratum` derive the grounded `pattern`."""

    pattern: AtomPattern
    stratum: Stratum

    def evaluate(self, state: Facts, binding: Binding) -> bool:
        return _Derivation(self.stratum, state).derive_atom(ground_pattern(self.pattern, binding))

    def format_text(self, binding: Binding) -> str:
        return format_atom(ground_pattern(self.pattern, binding))

    def get_free_variables(self) -> set[str]:
        return {term for term in self.pattern if term.startswith("?")}

    def list_patterns(self) -> list[AtomPattern]:
        return self.stratum.base_patterns


class _Derivation:
    """A view of `state` with the atoms of `stratum` that are derived so far.

    An atom is assumed false until its rule holds, and the atoms that have read it are then evaluated again. Only the
    atoms on which the query depends are visited, without recursion, so a chain may have any length.
    """

    def __init__(self, stratum: Stratum, state: Facts) -> None:
        self._rules, self._state = stratum.rules, state
        self._derived: set[Atom] = set()
        self._dependents: defaultdict[Atom, dict[Atom, None]] = defaultdict(dict)  # ordered, for repeatable reads
        self._pending: list[Atom] = []
        self._current: Atom = ()

    def get(self, atom: GroundAtom, /) -> FactValue | None:
        if atom[0] not in self._rules:
            return self._state.get(atom)
        if atom in self._derived:
            return True
        if atom not in self._dependents:
            self._pending.append(atom)
        self._dependents[atom][self._current] = None
        return None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._state, name)  # such as the `watch` method that enforces a timeout

    def derive_atom(self, query: Atom) -> bool:
        """Return whether the least fixed point contains `query`."""
        self._pending.append(query)
        while self._pending and query not in self._derived:
            atom = self._current = self._pending.pop()
            params, condition = self._rules[atom[0]]
            if atom not in self._derived and condition.evaluate(self, dict(zip(params, atom[1:], strict=True))):
                self._derived.add(atom)
                self._pending += self._dependents.pop(atom, ())
        return query in self._derived
