"""Static analysis of a domain: variable domains, inferred preconditions, possible effects and cost lower bounds."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from habitree.decision.search.state_encoding import build_domain, get_placeholder
from habitree.domains.logic.effects import Add, Delete, Effect, ForAll
from habitree.domains.logic.expressions import Comparison, Expression, Fact, Not, Term, TypeTest, Variables
from habitree.domains.logic.objects import get_open_types
from habitree.domains.logic.state import Atom, ground_pattern
from habitree.domains.model.problem import Problem
from habitree.domains.model.tasks import Method, Task

VariableDomains = dict[str, frozenset[str]]
"""The objects to which each variable can be bound. A placeholder stands for the run-time objects of one type."""

EffectArguments = tuple[int | frozenset[str], ...]
"""The arguments of a fact that a call may write. Each is an index into the call, or a set of possible objects."""

MAX_LOOKAHEAD_SUBTASKS = 100  # subtask count above which look-ahead costs more than it saves
EQUALITY = "="  # the predicate name of equality
WILDCARD = "?"  # a wildcard term, which is never bound


class Literal(NamedTuple):
    """A fact or an equality `pattern` that must be true if `holds`, and false otherwise."""

    holds: bool
    pattern: Atom


def split_literals(condition: Expression) -> tuple[list[Literal], list[Expression]]:
    """Return the conjuncts of `condition` that are literals, and the remaining conjuncts."""
    literals, other_conjuncts = [], []
    for part in condition.get_conjuncts():
        inner = part.operands[0] if isinstance(part, Not) else part
        match inner:
            case Fact(pattern):
                literals.append(Literal(inner is part, pattern))
            case Comparison((Term(left), Term(right)), symbol):
                literals.append(Literal((inner is part) == (symbol == "=="), (EQUALITY, left, right)))
            case _:
                other_conjuncts.append(part)
    return literals, other_conjuncts


class StaticAnalysis:
    """Infers necessary conditions only, so pruning with them loses no plan.

    Args:
        problem: The domain.
        fluent_names: The names of the facts and values that actions change.
        interleaved: Whether tasks may interleave. Any fluent can then change at any time, so look-ahead uses only
            static facts.

    Attributes:
        preconditions: The literals that each action or task requires at its start.
    """

    def __init__(self, problem: Problem, fluent_names: set[str], interleaved: bool) -> None:
        self.problem = problem
        self._fluent_names = fluent_names
        self._interleaved = interleaved
        self._declared_objects = frozenset(problem.objects)
        self._intern_set = cache(lambda objects, _open_types: build_domain(objects))
        self.params = {name: action.params for name, action in problem.actions.items()}
        self.params.update({name: task.params for name, task in problem.tasks.items()})
        self.argument_domains: dict[str, list[frozenset[str]]] = {
            name: [*map(self.intern_set, params.values())] for name, params in self.params.items()
        }
        domains = {id(domain): domain for params in self.params.values() for domain in params.values()}
        self._all_placeholders = frozenset(
            get_placeholder(kind) for each in domains.values() for kind in get_open_types(each)
        )
        self.preconditions = {name: split_literals(action.when)[0] for name, action in problem.actions.items()}
        self.preconditions.update({name: [] for name in problem.tasks})
        self._callers: defaultdict[str, dict[str, None]] = defaultdict(dict)
        for task in problem.tasks.values():
            for call in (call for method in task.methods for call in method.subtasks):
                self._callers[call[0]][task.name] = None
        self._writes: dict[tuple[bool, str], dict[str, set[EffectArguments]]] = {}
        self._domains: dict[int, tuple[Method, VariableDomains | None]] = {}
        self._iterate_to_fixpoint(self._narrow_argument_domains)
        self._iterate_to_fixpoint(self._infer_preconditions)

    def intern_set(self, objects: tuple[str, ...]) -> frozenset[str]:
        """Return the domain of a variable whose declared objects are `objects`. Equal domains are identical."""
        domain: frozenset[str] = self._intern_set(objects, get_open_types(objects))
        return domain

    def may_contain(self, domain: frozenset[str], name: str) -> bool:
        """Return whether the declared or run-time object `name` may be in `domain`."""
        return name in domain if name in self._declared_objects else not domain.isdisjoint(self._get_objects(name, {}))

    def get_variable_domains(self, task: Task, method: Method) -> VariableDomains | None:
        """Return the objects that satisfy every use of each variable of `method`, or None if it is never applicable."""
        if id(method) not in self._domains:
            self._domains[id(method)] = method, self._find_domains(task, method)
        return self._domains[id(method)][1]

    def compute_lookahead(self, calls: Sequence[Atom], domains: VariableDomains) -> list[list[Literal]]:
        """Return the look-ahead before each subtask: its preconditions, and the later ones that it cannot achieve."""
        lookahead: list[list[Literal]] = [[]]
        is_short = len(calls) <= MAX_LOOKAHEAD_SUBTASKS
        for call in reversed(calls):
            binding = dict(zip(self.params[call[0]], call[1:], strict=True))
            preconditions = self.preconditions[call[0]]
            conditions = [Literal(holds, ground_pattern(pattern, binding)) for holds, pattern in preconditions]
            later = [literal for literal in lookahead[-1] if is_short and not self._may_change(literal, call, domains)]
            lookahead.append(list(dict.fromkeys(conditions + later)))
        return lookahead[::-1]

    def may_achieve(self, call: Atom, literal: Literal, domains: VariableDomains) -> bool:
        """Return whether `call` could make `literal` true, given the variables' `domains`."""
        holds, (name, *terms) = literal
        for arguments in self.get_possible_effects(holds, name).get(call[0], ()):
            for argument, term in zip(arguments, terms, strict=True):
                objects = self._get_objects(call[argument], domains) if isinstance(argument, int) else argument
                if term != WILDCARD and objects.isdisjoint(self._get_objects(term, domains)):
                    break
            else:
                return True
        return False

    def get_possible_effects(self, holds: bool, name: str) -> Mapping[str, set[EffectArguments]]:
        """Return, by task and action, the arguments with which it may add (if `holds`) or delete the fact `name`."""
        if (holds, name) not in self._writes:
            writes: defaultdict[str, set[EffectArguments]] = defaultdict(set)
            for action in self.problem.actions.values():
                for terms, quantified in _iterate_written_arguments(action.effects, Add if holds else Delete, name, {}):
                    domains = {variable: self.intern_set(objects) for variable, objects in quantified.items()}
                    param_indices = {param: i for i, param in enumerate(action.params, 1) if param not in quantified}
                    writes[action.name].add(tuple(param_indices.get(t) or self._get_objects(t, domains) for t in terms))

            def propagate_effects(task: Task) -> bool:
                param_indices, task_writes = {param: i for i, param in enumerate(task.params, 1)}, writes[task.name]
                previous = len(task_writes)
                for method, domains in self._iterate_usable_methods(task):
                    for call in method.subtasks:
                        if writes.get(call[0]):
                            resolved = [param_indices.get(term) or self._get_objects(term, domains) for term in call]
                            task_writes.update([tuple([resolved[a] if isinstance(a, int) else a for a in arguments])
                                          for arguments in writes[call[0]]])  # fmt: skip
                return len(task_writes) > previous

            self._iterate_to_fixpoint(propagate_effects, [task for action in writes for task in self._callers[action]])
            self._writes[holds, name] = writes
        return self._writes[holds, name]

    def compute_lower_bounds(
        self, get_action_weight: Callable[[str], float], get_method_weight: Callable[[str, str], float]
    ) -> dict[str, float]:
        """Return a lower bound, by task and action, on the weight of its decompositions; inf if none is finite."""
        bounds = {name: get_action_weight(name) if name in self.problem.actions else math.inf for name in self.params}

        def tighten_bound(task: Task) -> bool:
            previous = bounds[task.name]
            for method, _ in self._iterate_usable_methods(task):
                total = get_method_weight(task.name, method.name) + sum(bounds[call[0]] for call in method.subtasks)
                bounds[task.name] = min(bounds[task.name], total)
            return bounds[task.name] < previous

        self._iterate_to_fixpoint(tighten_bound)
        return bounds

    def _iterate_to_fixpoint(self, update: Callable[[Task], bool], names: Iterable[str] | None = None) -> None:
        """Run `update` on the tasks `names`, or all, and again on the callers of each changed task, to a fixpoint."""
        pending = dict.fromkeys(self.problem.tasks if names is None else names)
        while pending:
            del pending[name := next(iter(pending))]
            if update(self.problem.tasks[name]):
                pending.update(self._callers[name])

    def _iterate_usable_methods(self, task: Task) -> Iterator[tuple[Method, VariableDomains]]:
        for method in task.methods:
            if (domains := self.get_variable_domains(task, method)) is not None:
                yield method, domains

    def _get_objects(self, term: str, domains: VariableDomains) -> frozenset[str]:
        if term in domains:
            return domains[term]
        return self.intern_set((term,)) if term in self._declared_objects else self._all_placeholders | {term}

    def _may_change(self, literal: Literal, call: Atom, domains: VariableDomains) -> bool:
        is_fluent = literal.pattern[0] in self._fluent_names
        return is_fluent and (self._interleaved or self.may_achieve(call, literal, domains))

    def _find_domains(self, task: Task, method: Method) -> VariableDomains | None:
        variables, allowed = {**task.params, **method.query.variables}, self.argument_domains
        domains = {name: self.intern_set(objects) for name, objects in variables.items()}
        constraints = [pair for call in method.subtasks for pair in zip(call[1:], allowed[call[0]], strict=True)]
        literals, other_conjuncts = split_literals(method.query.condition)
        constraints += [(part.term.name, part.objects) for part in other_conjuncts if isinstance(part, TypeTest)]
        for holds, (name, *terms) in literals:
            if holds and name == EQUALITY:
                constraints += [(a, self.intern_set((b,))) for a, b in (terms, terms[::-1]) if b not in domains]
        for term, objects in constraints:
            if objects.isdisjoint(self._get_objects(term, domains)):
                return None
            if term in domains and objects is not domains[term] and not domains[term] <= objects:
                domains[term] &= objects
        return domains

    def _narrow_argument_domains(self, task: Task) -> bool:
        for method in task.methods:
            self._domains.pop(id(method), None)
        usable = [domains for _, domains in self._iterate_usable_methods(task)]
        previous = self.argument_domains[task.name]
        unions = (frozenset().union(*{domains[param] for domains in usable}) for param in task.params)
        narrowed = [old if len(old) == len(new) else new for old, new in zip(previous, unions, strict=True)]
        self.argument_domains[task.name] = narrowed
        return narrowed != previous

    def _infer_preconditions(self, task: Task) -> bool:
        """Infer the preconditions common to all methods of `task`, over its parameters. Return whether they changed."""
        common: list[Literal] | None = None
        for method, domains in self._iterate_usable_methods(task):
            literals = split_literals(method.query.condition)[0] + self.compute_lookahead(method.subtasks, domains)[0]
            wildcards = dict.fromkeys(method.query.variables, WILDCARD)
            conditions = dict.fromkeys(
                Literal(holds, resolved)
                for holds, pattern in literals
                if WILDCARD not in (resolved := ground_pattern(pattern, wildcards))
                or (holds and resolved[0] != EQUALITY)
                if not (self._interleaved and resolved[0] in self._fluent_names)
            )
            common = list(conditions) if common is None else [literal for literal in common if literal in conditions]
        previous, self.preconditions[task.name] = self.preconditions[task.name], common or []
        return len(previous) != len(common or [])


def _iterate_written_arguments(
    effects: Iterable[Effect], effect_type: type, name: str, quantified: Variables
) -> Iterator[tuple[Atom, Variables]]:
    for effect in effects:
        if isinstance(effect, ForAll):
            yield from _iterate_written_arguments(effect.effects, effect_type, name, {**quantified, **effect.over})
        elif isinstance(effect, Add | Delete) and isinstance(effect, effect_type) and effect.pattern[0] == name:
            yield effect.pattern[1:], quantified
