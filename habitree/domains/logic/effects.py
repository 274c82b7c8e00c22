"""The effects of actions. Every effect of an action reads the state from before the action."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

from habitree.domains.logic.expressions import Expression, UndefinedError, Value, Variables, iterate_quantifier_bindings
from habitree.domains.logic.state import AtomPattern, Binding, Changes, Facts, format_atom, ground_pattern


class Effect(ABC):
    """A change that an action makes to facts or numeric values."""

    __slots__ = ()

    @abstractmethod
    def collect_changes(self, state: Facts, binding: Binding, changes: Changes) -> None:
        """Add to `changes` the result of this effect in `state`, under `binding`."""

    @abstractmethod
    def get_written_names(self) -> set[str]:
        """Return the names of the facts and values that this effect can change."""


def compute_changes(effects: Iterable[Effect], state: Facts, binding: Binding) -> Changes:
    """Compute the combined result of `effects`, without modifying `state`.

    Args:
        effects: The effects, in order.
        state: The state before the effects.
        binding: The object of each free variable.

    Returns:
        The new value of each atom that is written.

    Raises:
        UndefinedError: An effect reads an undefined number.
    """
    changes: Changes = {}
    for effect in effects:
        effect.collect_changes(state, binding, changes)
    return changes


def compute_finite_changes(effects: Iterable[Effect], state: Facts, binding: Binding) -> Changes:
    """Like `compute_changes`, but also raise UndefinedError for a value that is infinite or NaN."""
    changes = compute_changes(effects, state, binding)
    for atom, value in changes.items():
        if value is not None and not math.isfinite(value):
            raise UndefinedError(f"{format_atom(atom)} would be {value}, and must be finite")
    return changes


@dataclass(frozen=True, slots=True)
class _Write(Effect, ABC):
    pattern: AtomPattern

    def get_written_names(self) -> set[str]:
        return {self.pattern[0]}


@dataclass(frozen=True, slots=True)
class Add(_Write):
    """Makes a fact true."""

    def collect_changes(self, state: Facts, binding: Binding, changes: Changes) -> None:
        changes[ground_pattern(self.pattern, binding)] = True


@dataclass(frozen=True, slots=True)
class Delete(_Write):
    """Makes a fact false. If an action both deletes and adds a fact, the addition takes precedence."""

    def collect_changes(self, state: Facts, binding: Binding, changes: Changes) -> None:
        changes.setdefault(ground_pattern(self.pattern, binding), None)


@dataclass(frozen=True, slots=True)
class Assign(_Write):
    """Sets a numeric value to `amount`."""

    amount: Expression

    def collect_changes(self, state: Facts, binding: Binding, changes: Changes) -> None:
        changes[ground_pattern(self.pattern, binding)] = float(self.amount.evaluate(state, binding))


@dataclass(frozen=True, slots=True)
class Increase(_Write):
    """Adds `amount` to a numeric value. Several increases of one value accumulate."""

    amount: Expression

    def collect_changes(self, state: Facts, binding: Binding, changes: Changes) -> None:
        atom = ground_pattern(self.pattern, binding)
        total = changes.get(atom)
        if total is None:
            total = Value(self.pattern).evaluate(state, binding)
        changes[atom] = total + self.amount.evaluate(state, binding)


@dataclass(frozen=True, slots=True)
class ForAll(Effect):
    """A universally quantified conditional effect: `effects`, for each binding of `over` that satisfies `where`."""

    over: Variables
    where: Expression
    effects: tuple[Effect, ...]

    def collect_changes(self, state: Facts, binding: Binding, changes: Changes) -> None:
        for inner_binding in iterate_quantifier_bindings(state, self.over, binding):
            if self.where.evaluate(state, inner_binding):
                for effect in self.effects:
                    effect.collect_changes(state, inner_binding, changes)

    def get_written_names(self) -> set[str]:
        return {name for effect in self.effects for name in effect.get_written_names()}
