"""The patterns of the atoms on which an action, a task or the goal depends."""

from collections.abc import Iterable, Iterator, Set
from functools import lru_cache
from itertools import product

from habitree.domains.logic import effects as fx
from habitree.domains.logic.derived import DerivedFact
from habitree.domains.logic.expressions import ALWAYS, Aggregate, Expression, Fact, Value
from habitree.domains.logic.external_functions import ExternalFunction
from habitree.domains.logic.state import Atom, GroundAtom, ground_pattern
from habitree.domains.logic.unknown import get_marked_fact, is_marker
from habitree.domains.model.actions import Action
from habitree.domains.model.human_beliefs import is_belief
from habitree.domains.model.problem import Problem
from habitree.domains.model.tasks import Task

MAX_CACHED_ATOMS = 10_000


def get_subject(atom: Atom) -> GroundAtom:
    """Return the fact that a marker or a belief is about. Any other `atom` is its own subject."""
    if is_belief(GroundAtom(atom)):
        return GroundAtom((atom[0].partition(" ")[2], *atom[2:]))
    return get_marked_fact(atom) if is_marker(atom) else GroundAtom(atom)


class ReadPatterns:
    """Lists the subjects of the atoms that the parts of `problem` read. Each variable in a pattern is `?`.

    Attributes:
        global_patterns: Those of the goal, the social rules and the humans' `sees`.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._patterns: dict[str, set[Atom]] = {}
        conditions = [*filter(None, [problem.done]), *(rule.when for rule in problem.social.states)]
        conditions += problem.belief_model.visibility.values() if problem.belief_model else ()
        self.global_patterns = {anonymize_variables(each) for each in self._collect_patterns(conditions)}

    def list_patterns(self, call: Atom) -> set[Atom]:
        """Return what the action, or the methods' conditions of the task, read. An argument of `call` may be `?`."""
        declared = self._problem.actions.get(call[0]) or self._problem.tasks[call[0]]
        if call[0] not in self._patterns:
            self._patterns[call[0]] = self._collect_patterns(_iterate_expressions(declared))
        binding = dict(zip(declared.params, call[1:], strict=True))
        return {anonymize_variables(ground_pattern(pattern, binding)) for pattern in self._patterns[call[0]]}

    def _collect_patterns(self, expressions: Iterable[Expression]) -> set[Atom]:
        patterns: set[Atom] = set()
        for expression in expressions:
            if isinstance(expression, ExternalFunction):  # it may read anything
                declarations = {**self._problem.facts, **self._problem.values}
                patterns.update((name, *"?" * len(params)) for name, params in declarations.items())
            patterns.update(get_subject(_hide_loop_variables(each, expression)) for each in expression.list_patterns())
        return patterns


def anonymize_variables(pattern: Atom) -> Atom:
    """Return `pattern` with `?` in place of each variable."""
    return tuple(["?" if term.startswith("?") else term for term in pattern])


def _hide_loop_variables(pattern: Atom, expression: Expression) -> Atom:
    """Replace with `?` each variable that a quantifier of `expression` binds, since it may shadow a parameter."""
    return ground_pattern(pattern, dict.fromkeys(_iterate_loop_variables(expression), "?"))


def _iterate_loop_variables(expression: Expression) -> Iterator[str]:
    if isinstance(expression, DerivedFact):
        yield from (term for pattern in expression.list_patterns() for term in pattern if term.startswith("?"))
    yield from getattr(expression, "over", ())
    for operand in getattr(expression, "operands", ()):
        yield from _iterate_loop_variables(operand)


def _iterate_expressions(declared: Action | Task) -> Iterator[Expression]:
    if isinstance(declared, Task):
        for method in declared.methods:
            yield from filter(None, (method.query.condition, method.order_by))
    else:
        yield from filter(None, (declared.when, declared.duration, declared.cost, *declared.skill_arguments))
        yield from _iterate_effect_expressions((*declared.effects, *declared.observes))


def _iterate_effect_expressions(effects: Iterable[fx.Effect]) -> Iterator[Expression]:
    for effect in effects:
        if isinstance(effect, fx.Increase):
            yield Value(effect.pattern)
        if isinstance(effect, fx.Assign | fx.Increase):
            yield effect.amount
        elif isinstance(effect, fx.ForAll) and (effect.over or not _is_marker_test(effect.where)):
            for inner in (effect.where, *_iterate_effect_expressions(effect.effects)):
                yield Aggregate((inner, ALWAYS), "all", effect.over, "")


def _is_marker_test(condition: Expression) -> bool:
    """Return whether `condition` guards the marker of an overwritten fact, which matters only if that fact is read."""
    return isinstance(condition, Fact) and is_marker(condition.pattern)


class PatternSet:
    """A set of `patterns`, in which `?` matches any object. `atom in` it tests the subject of `atom`.

    The members of a `one_of` group of `problem` count together, because an observation of one may decide the others.
    """

    def __init__(self, problem: Problem, patterns: Set[Atom]) -> None:
        self._groups, self._patterns = problem.uncertainty.group_by_fact, patterns

    def __contains__(self, atom: Atom) -> bool:
        patterns = _list_generalizations(atom)
        if not self._patterns.isdisjoint(patterns):
            return True
        group = self._groups.get(GroundAtom(patterns[0]), ())
        return bool(group) and not all(map(self._patterns.isdisjoint, map(_list_generalizations, group)))


@lru_cache(MAX_CACHED_ATOMS)
def _list_generalizations(atom: Atom) -> list[Atom]:
    """Return every pattern that matches the subject of `atom`, starting with the subject itself."""
    name, *arguments = get_subject(atom)
    return list(product([name], *((argument, "?") for argument in arguments)))
