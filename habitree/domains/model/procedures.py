"""Procedures in the style of PRS, and the index that finds those that a fact triggers or a goal invokes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import product, starmap
from typing import NamedTuple

from habitree.domains.logic.derived import DerivedFact
from habitree.domains.logic.effects import Effect
from habitree.domains.logic.expressions import ALWAYS, Aggregate, Expression, Not, Variables
from habitree.domains.logic.objects import OBJECT_ATOM_NAMES, describe_removal
from habitree.domains.logic.overlay import ObjectOverlay
from habitree.domains.logic.query import Query
from habitree.domains.logic.state import Atom, AtomPattern, Binding, Changes, State, ground_pattern, match_pattern
from habitree.domains.model import statements as syntax
from habitree.domains.model.statements import Statement

_CALLING_STATEMENTS = syntax.ProcedureCall, syntax.Achieve, syntax.Test, syntax.Maintain


class Invocation(StrEnum):
    """What starts a procedure, other than a call. The values are the YAML keys."""

    ON = "on"  # its condition becomes true
    ACHIEVES = "achieves"  # an `achieve` or `maintain` goal matches its condition
    TESTS = "tests"  # a `test` goal matches its condition


@dataclass(frozen=True)
class Procedure:
    """A body of statements, with the conditions under which it runs.

    Attributes:
        params: The variables that the caller, the trigger or the goal binds, with their domains.
        choose: Further variables, bound by `when`.
        types: The type of each variable in `params` and `choose`.
        invocation: What starts the procedure, or None if it is only called by name.
        condition: The trigger, or the goal that the procedure achieves or tests.
        when: The context condition, which must hold at the start.
        effects: Applied when the body succeeds.
        priority: The priority of a triggered run, and the rank among the procedures for a goal.
        uses: The resources to reserve, or None to infer them from the body.
    """

    name: str
    body: Statement
    params: Variables = field(default_factory=dict)
    choose: Variables = field(default_factory=dict)
    types: Mapping[str, str] = field(default_factory=dict)
    invocation: Invocation | None = None
    condition: Expression = ALWAYS
    when: Expression = ALWAYS
    effects: tuple[Effect, ...] = ()
    priority: float = 2
    uses: frozenset[str] | None = None

    def find_bindings(self, state: State, binding: Binding) -> Iterator[Binding]:
        """Iterate over the extensions of `binding` to all variables that satisfy `when` in `state`."""
        if self.find_absent_object(state, binding):
            return iter(())
        return self._build_context_query(binding).find_bindings_bounded(state, binding)

    def explain_failure(self, state: State, binding: Binding) -> str:
        """Return why no extension of `binding` satisfies `when` in `state`."""
        if absent := self.find_absent_object(state, binding):
            return describe_removal(absent)
        return self._build_context_query(binding).explain_failure(state, binding)

    def ground_call(self, binding: Binding) -> Atom:
        """Return the procedure's name, followed by the values of its `params` in `binding`."""
        return ground_pattern((self.name, *self.params), binding)

    def find_absent_object(self, state: State, binding: Binding) -> str | None:
        """Return an argument in `binding` that is no longer an object of `state`, or None."""
        bound = {name: domain for name, domain in self.params.items() if name in binding}
        return state.objects.find_absent(bound, map(binding.__getitem__, bound))

    def _build_context_query(self, binding: Binding) -> Query:
        variables = {**self.params, **self.choose}
        return Query({name: objects for name, objects in variables.items() if name not in binding}, self.when)


class ProcedureInstance(NamedTuple):
    """A procedure with a binding of its variables."""

    procedure: Procedure
    binding: Binding

    @property
    def key(self) -> Atom:
        """The procedure's name, followed by the values of all its variables."""
        return ground_pattern((self.procedure.name, *self.procedure.params, *self.procedure.choose), self.binding)


class _IndexEntry(NamedTuple):
    """One atom `pattern` of a procedure's condition, with the domain of each of its variables."""

    procedure: Procedure
    pattern: Atom
    domains: Variables

    def match_atom(self, atom: Atom, state: State) -> Binding | None:
        binding: Binding = {}
        is_match = match_pattern(self.pattern, atom, binding)
        is_valid = is_match and all(
            state.objects.has_member(self.domains[name], binding[name]) for name in self.domains
        )
        return {name: binding[name] for name in self.domains} if is_valid else None


class ProcedureLibrary:
    """Indexes procedures by the atoms in their conditions, so that inactive procedures cost no time per tick.

    Args:
        procedures: The procedures, in declaration order.
        has_planner: Whether the `planner` expert achieves the goals to which no procedure applies.
    """

    def __init__(self, procedures: Iterable[Procedure] = (), has_planner: bool = False) -> None:
        self.has_planner = has_planner
        self.procedures = {procedure.name: procedure for procedure in procedures}
        self._index: defaultdict[tuple[Invocation | None, str, int, str], list[_IndexEntry]] = defaultdict(list)
        self._has_finally = any(_has_finally(procedure.body) for procedure in self.procedures.values())
        self._sort_keys: dict[str, tuple[float, int]] = {}
        triggers = [procedure for procedure in self.procedures.values() if procedure.invocation is Invocation.ON]
        self._parametrised_triggers = [procedure for procedure in triggers if procedure.params]
        self._quantified_triggers = [procedure for procedure in triggers if _has_quantifier(procedure.condition)]
        for procedure in self.procedures.values():
            self._sort_keys[procedure.name] = -procedure.priority, len(self._sort_keys)
            condition, is_trigger = procedure.condition, procedure.invocation is Invocation.ON
            for pattern in dict.fromkeys(condition.list_patterns() if is_trigger else _list_goal_patterns(condition)):
                index = max(index for index, term in enumerate(pattern) if not term.startswith("?"))
                domains = {name: procedure.params[name] for name in pattern if name in procedure.params}
                key = procedure.invocation, pattern[0], index, pattern[index]
                self._index[key].append(_IndexEntry(procedure, pattern, domains))

    def may_run_finally(self, statement: Statement) -> bool:
        """Return whether `statement`, or a procedure that it calls, may run a `finally` statement."""
        return _has_finally(statement) or (self._has_finally and statement.contains_statement(*_CALLING_STATEMENTS))

    def find_triggered(self, state: State, undo: Changes) -> list[ProcedureInstance]:
        """Find the procedures whose trigger has just become true, or is true of an object that was just added.

        Args:
            state: The facts after a change.
            undo: The previous values of the changed atoms.

        Returns:
            Instances with their `params` bound, by priority and then in declaration order.
        """
        instances: dict[Atom, ProcedureInstance] = {}
        previous_facts = ObjectOverlay(state, undo)
        visited: set[object] = set()  # many atoms may lead to one query, such as that of a quantified trigger
        for atom in undo:
            is_object = atom[0] in OBJECT_ATOM_NAMES
            matches = self._match_object(atom[1], state) if is_object else self._match_index(Invocation.ON, atom, state)
            for procedure, bound in matches:
                if (key := (procedure.name, is_object, *bound.items())) in visited:
                    continue
                visited.add(key)
                unbound = {name: objects for name, objects in procedure.params.items() if name not in bound}
                for binding in Query(unbound, procedure.condition).find_bindings_bounded(state, bound):
                    if (is_object and bound) or not procedure.condition.evaluate(previous_facts, binding):
                        instances[procedure.ground_call(binding)] = ProcedureInstance(procedure, binding)
        return [instances[call] for call in sorted(instances, key=lambda call: (self._sort_keys[call[0]], call))]

    def find_applicable(
        self, invocation: Invocation, goal: Expression, binding: Binding, state: State
    ) -> list[ProcedureInstance]:
        """Find the procedures for a goal whose `when` condition holds.

        Args:
            invocation: ACHIEVES or TESTS.
            goal: One conjunct of a goal condition.
            binding: The values of the variables in `goal`.
            state: The current facts.

        Returns:
            Fully bound instances, by priority and then in declaration order.
        """
        relevant = [
            (procedure, bound)
            for pattern in dict.fromkeys(_list_goal_patterns(goal))
            for procedure, bound in self._match_index(invocation, ground_pattern(pattern, binding), state)
            if _has_matching_polarity(procedure, goal)
        ]
        relevant.sort(key=lambda pair: self._sort_keys[pair[0].name])
        pairs = ((procedure, full) for procedure, bound in relevant for full in procedure.find_bindings(state, bound))
        return list(starmap(ProcedureInstance, pairs))

    def find_relevant(self, invocation: Invocation, goal: Expression) -> list[Procedure]:
        """Return the procedures with this `invocation` that match `goal` under some binding of its variables."""
        candidates = (procedure for procedure in self.procedures.values() if procedure.invocation == invocation)
        return [procedure for procedure in candidates if _is_relevant(procedure, goal)]

    def _match_object(self, name: str, state: State) -> Iterator[ProcedureInstance]:
        """Yield the triggers that the addition or the removal of the object `name` may have made true."""
        yield from (ProcedureInstance(procedure, {}) for procedure in self._quantified_triggers)
        for procedure in self._parametrised_triggers:
            for variable, domain in procedure.params.items():
                if state.objects.has_member(domain, name):
                    yield ProcedureInstance(procedure, {variable: name})

    def _match_index(self, invocation: Invocation, atom: Atom, state: State) -> Iterator[ProcedureInstance]:
        for index, term in enumerate(atom):
            for entry in self._index.get((invocation, atom[0], index, term), ()):
                if (binding := entry.match_atom(atom, state)) is not None:
                    yield ProcedureInstance(entry.procedure, binding)


def _has_finally(statement: Statement) -> bool:
    return statement.contains_statement(syntax.Finally, syntax.PythonBody)  # a Python body may yield one


def _has_quantifier(condition: Expression) -> bool:
    return isinstance(condition, Aggregate) or any(map(_has_quantifier, getattr(condition, "operands", ())))


def _list_goal_patterns(goal: Expression) -> list[AtomPattern]:
    """Return the patterns by which a goal matches a procedure. A derived predicate matches by its own name."""
    atom = goal.operands[0] if isinstance(goal, Not) else goal
    return [atom.pattern] if isinstance(atom, DerivedFact) else goal.list_patterns()


def _has_matching_polarity(procedure: Procedure, goal: Expression) -> bool:
    """Return whether `procedure` is a test, or its condition is negated exactly if `goal` is."""
    return procedure.invocation is Invocation.TESTS or isinstance(procedure.condition, Not) == isinstance(goal, Not)


def _is_relevant(procedure: Procedure, goal: Expression) -> bool:
    pattern_pairs = product(_list_goal_patterns(procedure.condition), _list_goal_patterns(goal))
    return _has_matching_polarity(procedure, goal) and any(starmap(_can_unify, pattern_pairs))


def _can_unify(first: Atom, second: Atom) -> bool:
    return all(a == b or a.startswith("?") or b.startswith("?") for a, b in zip(first, second, strict=False))
