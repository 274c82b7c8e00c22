"""Queries: a backtracking search for the variable bindings that satisfy a condition."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import count

from habitree.common.errors import LimitError
from habitree.domains.logic.expressions import Expression, Fact, Variables, build_conjunction, iterate_bindings
from habitree.domains.logic.objects import DECLARED_OBJECTS, TypedObjects, get_open_types
from habitree.domains.logic.state import AtomPattern, Binding, Facts, State

MAX_BINDINGS = 1_000_000  # bindings of a quantifier, or of a query that has no timeout


@dataclass(frozen=True, slots=True)
class _VariableBinder:
    """The candidates and the checks for one variable of a query."""

    variable: str
    domain: tuple[str, ...]
    ranks: dict[str, int]  # the index of each declared object of `domain`
    sources: list[AtomPattern]  # the required facts that contain the variable
    checks: list[Expression]  # the conjuncts that can be evaluated once the variable is bound

    def list_candidates(self, state: State, binding: Binding) -> Iterable[str]:
        """Return the objects that occur as the variable in the source pattern with the fewest matching atoms."""
        if not self.sources:
            return state.objects.list_members(self.domain)
        matches = (
            (state.find_atoms(pattern[0], index, binding.get(term, term)), pattern.index(self.variable))
            for pattern in self.sources
            for index, term in enumerate(pattern)
            if term in binding or not term.startswith("?")
        )
        atoms, variable_index = min(matches, key=lambda match: len(match[0]))
        names, objects = {atom[variable_index] for atom in atoms}, state.objects
        declared = sorted(self.ranks.keys() & names, key=self.ranks.__getitem__)
        if objects is DECLARED_OBJECTS:
            return declared
        added = (name for name in names if objects.types.get(name) in get_open_types(self.domain))
        return [
            *(name for name in declared if name not in objects.removed),
            *sorted(added, key=objects.serials.__getitem__),
        ]


class Query:
    """A condition with free variables. Bindings are enumerated by the objects' order of declaration, then of arrival.

    Each conjunct is evaluated as soon as its variables are bound, and the state's index narrows the candidates. The
    running time therefore depends on the number of matching facts, not on the number of combinations.

    Args:
        variables: The candidate objects of each variable to bind.
        condition: The condition that a binding must satisfy.
    """

    def __init__(self, variables: Variables, condition: Expression) -> None:
        self.variables = variables
        self.condition = condition
        names = list(variables)
        checks: list[list[Expression]] = [[] for _ in range(len(names) + 1)]
        for conjunct in condition.get_conjuncts():
            depth = max((names.index(name) + 1 for name in conjunct.get_free_variables() & variables.keys()), default=0)
            checks[depth].append(conjunct)
        patterns = [conjunct.pattern for conjunct in condition.get_conjuncts() if isinstance(conjunct, Fact)]
        self._initial_checks = checks[0]
        self._binders: list[_VariableBinder] = []
        for name, own_checks in zip(names, checks[1:], strict=True):
            domain = variables[name]
            ranks = (domain if isinstance(domain, TypedObjects) else TypedObjects(domain)).ranks
            sources = [pattern for pattern in patterns if name in pattern]
            self._binders.append(_VariableBinder(name, domain, ranks, sources, own_checks))

    def find_bindings(
        self, state: State, binding: Binding, on_miss: Callable[[], object] = lambda: None
    ) -> Iterator[Binding]:
        """Enumerate the bindings that satisfy the condition.

        Args:
            state: The facts. The caller may modify them between bindings, if it restores them before the next one.
            binding: The variables that are already bound.
            on_miss: Called for each rejected candidate.

        Yields:
            Each extension of `binding` that satisfies the condition.
        """
        if all(check.evaluate(state, binding) for check in self._initial_checks):
            yield from self._search_bindings(0, state, binding, on_miss)

    def find_bindings_bounded(self, state: State, binding: Binding) -> Iterator[Binding]:
        """Like `find_bindings`, for a caller with no timeout: raise LimitError after `MAX_BINDINGS` candidates."""
        candidate_counter = count(1)

        def count_candidate() -> None:
            if next(candidate_counter) > MAX_BINDINGS:
                names = ", ".join(name[1:] for name in self.variables)
                raise LimitError(
                    f"choosing {names} for `{self.condition.format_text(binding)}` takes more than the limit of "
                    f"{MAX_BINDINGS:,} candidates; narrow their types, or require a fact that contains them"
                )

        for solution in self.find_bindings(state, binding, count_candidate):
            count_candidate()
            yield solution

    def explain_failure(self, state: State, binding: Binding) -> str:
        """Describe why no extension of `binding` satisfies the condition in `state`."""
        if failed := [check for check in self._initial_checks if not check.evaluate(state, binding)]:
            return failed[0].explain_failure(state, binding)
        conjuncts = [conjunct for conjunct in self.condition.get_conjuncts() if conjunct not in self._initial_checks]
        for size in range(len(conjuncts) + 1):  # find the shortest unsatisfiable prefix
            condition = build_conjunction(conjuncts[:size])
            free_variables = condition.get_free_variables()
            variables = {name: objects for name, objects in self.variables.items() if name in free_variables}
            if next(Query(variables, condition).find_bindings_bounded(state, binding), None) is None:
                names = ", ".join(name[1:] for name in variables)
                return f"no choice of {names} gives {condition.format_text(binding)}"
        members = state.objects.resolve_variables(self.variables)
        return f"there is no object for {', '.join(name[1:] for name in members if not members[name])}"

    def is_satisfiable(self, state: Facts, binding: Binding, on_miss: Callable[[], object] = lambda: None) -> bool:
        """Return whether the condition is satisfiable.

        Args:
            state: The facts.
            binding: The variables that are already bound, which may include some of the query's own.
            on_miss: Called for each rejected binding.
        """
        if self.variables.keys() <= binding.keys():
            return bool(self.condition.evaluate(state, binding))
        unbound = {name: objects for name, objects in self.variables.items() if name not in binding}
        for extended in iterate_bindings(state.objects.resolve_variables(unbound), binding):
            if self.condition.evaluate(state, extended):
                return True
            on_miss()
        return False

    def _search_bindings(
        self, depth: int, state: State, binding: Binding, on_miss: Callable[[], object]
    ) -> Iterator[Binding]:
        if depth == len(self._binders):
            yield binding
            return
        binder = self._binders[depth]
        for candidate in binder.list_candidates(state, binding):
            extended = {**binding, binder.variable: candidate}
            if all(check.evaluate(state, extended) for check in binder.checks):
                yield from self._search_bindings(depth + 1, state, extended, on_miss)
            else:
                on_miss()
