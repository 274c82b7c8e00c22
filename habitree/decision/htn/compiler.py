"""Compiles a domain's methods to stages, lazily, as the search reaches them."""

import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from queue import Empty, SimpleQueue
from typing import Any

from habitree.decision.htn.codegen import StageBuilder, Test
from habitree.decision.htn.cost_bounds import compute_min_action_costs
from habitree.decision.htn.method_binding import create_binding_stage
from habitree.decision.htn.orders import sample_orders
from habitree.decision.htn.stages import ACTION, FORK, JOIN, TASK, TEST, Stage, pass_call
from habitree.decision.htn.static_analysis import Literal, StaticAnalysis, VariableDomains, split_literals
from habitree.decision.search.state_encoding import EncodedStateView, StateEncoding, Tick
from habitree.domains.logic.data import DataArgument
from habitree.domains.logic.effects import Add, Delete
from habitree.domains.logic.expressions import ALWAYS, Constant, Expression, Term, TypeTest, UndefinedError
from habitree.domains.logic.query import Query
from habitree.domains.logic.state import Atom, AtomPattern, Call, GroundAtom, State
from habitree.domains.model.actions import Action
from habitree.domains.model.problem import Problem
from habitree.domains.model.tasks import Method, Task

MAX_CACHED_DOMAINS = 8
MAX_INLINED_EFFECTS = 200  # Python cannot compile a much longer chain of operators
_thread_cache = threading.local()  # generated code mutates its tables, so each thread has its own cache
_idle_caches: SimpleQueue[dict[Any, "CompiledDomain"]] = SimpleQueue()  # those of threads that have ended


class _CacheLease:
    """One thread's compiled domains. Each decision has a new thread, so they pass to a later one when it ends."""

    def __init__(self) -> None:
        try:
            self.domains = _idle_caches.get_nowait()
        except Empty:
            self.domains = {}
        weakref.finalize(self, _idle_caches.put, self.domains)


class CompiledDomain:
    """The state encoding and compiled methods that all searches in one domain share.

    Args:
        problem: The domain.
        events: The actions that the goal mentions as facts.
    """

    def __init__(self, problem: Problem, events: frozenset[str]) -> None:
        self.problem = problem
        self.events = events
        ranks = {name: rank for rank, name in enumerate(problem.objects)}
        self.encoding = StateEncoding(problem.get_fluent_names() | events, problem.values, ranks)
        # assigns the bits of unary facts in the objects' declaration order
        for name, params in problem.facts.items():
            if len(params) == 1 and name in self.encoding.fluent_names:
                self.encoding.apply_changes(
                    0, {GroundAtom((name, item)): True for objects in params.values() for item in objects}
                )
        self.event_bits = 0
        self.min_action_costs = compute_min_action_costs(problem, {})
        self._compiled_methods: dict[bool, CompiledMethods] = {}

    @staticmethod
    def get_cached(problem: Problem) -> "CompiledDomain":
        """Return the cached compiled domain of `problem`. The mission and the initial state are not part of the key."""
        goal_names = (pattern[0] for pattern in problem.done.list_patterns()) if problem.done else ()
        events = frozenset(name for name in goal_names if name in problem.actions and name not in problem.facts)
        if not hasattr(_thread_cache, "lease"):
            _thread_cache.lease = _CacheLease()
        domains: dict[Any, CompiledDomain] = _thread_cache.lease.domains
        key = id(problem.actions), id(problem.tasks), id(problem.social), problem.humans, events
        domain = domains[key] = domains.pop(key) if key in domains else CompiledDomain(problem, events)
        if len(domains) > MAX_CACHED_DOMAINS:  # evict the least recently used
            del domains[next(iter(domains))]
        return domain

    def load_state(self, state: State) -> int:
        """Begin a search from `state`, and return its encoding. New cost bounds invalidate the compiled methods."""
        version, start = self.encoding.version, self.encoding.load_state(state)
        self.event_bits = self.encoding.get_mask(self.events)
        if version != self.encoding.version and self.problem.values:
            min_costs = compute_min_action_costs(self.problem, self.encoding.static_facts)
            if min_costs != self.min_action_costs:
                self.min_action_costs = min_costs
                self._compiled_methods.clear()
        return start

    def get_methods(self, interleaved: bool) -> "CompiledMethods":
        """Return the compiled methods. Unless `interleaved`, unordered subtasks run in their written order."""
        if interleaved not in self._compiled_methods:
            self._compiled_methods[interleaved] = CompiledMethods(self, interleaved)
        return self._compiled_methods[interleaved]

    def may_interleave(self, mission: Sequence[Atom]) -> bool:
        """Return whether a partially ordered method is reachable from `mission`."""
        tasks, reached = self.problem.tasks, list({call[0] for call in mission})
        for name in reached:
            for method in tasks[name].methods if name in tasks else ():
                if method.ordering is not None:
                    return True
                reached += {call[0] for call in method.subtasks}.difference(reached)
        return False

    def apply_action(self, state: int, call: Call, tick: Tick) -> tuple[int, ...]:
        """Return the successor of `state` by interpreting `call`, as a tuple that is empty if a number is undefined."""
        try:
            outcome = self.problem.create_step(call).compute_outcome(EncodedStateView(self.encoding, state, tick))
        except UndefinedError:
            return ()
        return (self.encoding.apply_changes(state, outcome.changes),)

    def record_event(self, state: int, call: Call) -> int:
        """Return `state` with `call` recorded as the last action, if the goal mentions it."""
        state ^= state & self.event_bits
        if call[0] in self.events:
            bits = self.encoding[call] | self.encoding[call[:1]]
            self.event_bits |= bits
            state |= bits
        return state


class CompiledMethods(dict[str, list[Stage]]):
    """Maps a task's name to the first stage of each of its methods. An action has one method, which executes it."""

    def __init__(self, domain: CompiledDomain, interleaved: bool) -> None:
        self.domain = domain
        self.interleaved = interleaved
        problem = self._problem = domain.problem
        self.analysis = StaticAnalysis(problem, domain.encoding.fluent_names, interleaved)
        self._get_penalty: Callable[[str, str], float] = lambda *method: problem.social.last_resort.get(method, 0.0)
        self.min_costs = self.analysis.compute_lower_bounds(domain.min_action_costs.__getitem__, self._get_penalty)
        self.min_sizes = self.analysis.compute_lower_bounds(lambda name: 1, lambda task, method: 1)

    def __missing__(self, name: str) -> list[Stage]:
        if name in self._problem.actions:
            params = self._problem.actions[name].params
            wrapper_task = Task(name, params, (Method(name, Query({}, ALWAYS), (AtomPattern((name, *params)),)),))
            stages = [self._compile_method(wrapper_task, wrapper_task.methods[0])]
            for stage in filter(None, stages):
                stage.subtask_index = stage.method = None
        else:
            task = self._problem.tasks[name]
            methods = sorted(task.methods, key=lambda method: self._get_penalty(name, method.name))
            stages = [self._compile_method(task, method) for method in methods]
        self[name] = list(filter(None, stages))
        return self[name]

    def create_call_stage(self, name: str, subtask_index: int, run: Callable[..., Any] = pass_call) -> Stage:
        """Return a stage that calls the task or action `name` as subtask `subtask_index` of a method."""
        cost, size = self.min_costs[name], self.min_sizes[name]
        return Stage(TASK, run, subtask_index=subtask_index, min_cost=cost, min_size=size, is_exclusive=True)

    def compile_other_orders(self, name: str) -> list[Stage]:
        """Return the partially ordered methods of the task `name`, each in a few orders other than the written one."""
        task = self._problem.tasks.get(name)
        orders = ((method, order) for method in task.methods for order in sample_orders(method)) if task else ()
        return [first for method, order in orders if task and (first := self._compile_method(task, method, order))]

    def _compile_method(self, task: Task, method: Method, order: Sequence[int] = ()) -> Stage | None:
        domains = self.analysis.get_variable_domains(task, method)
        if domains is None or not all(domains.values()):
            return None
        calls = tuple(method.subtasks[index] for index in order) or method.subtasks
        stages = list(self._generate_stages(task, method, calls, domains))
        for stage in stages if order else ():
            stage.subtask_index = order[stage.subtask_index or 0]
        first = link_stages(stages)
        first.method, first.penalty = method.name, self._get_penalty(task.name, method.name)
        first.min_cost += first.penalty
        first.min_size += task.name in self._problem.tasks
        return first

    def _generate_stages(
        self, task: Task, method: Method, calls: Sequence[Atom], domains: VariableDomains
    ) -> Iterator[Stage]:
        encoding = self.domain.encoding
        declared = {**task.params, **method.query.variables}
        bound, tests = list(task.params), _list_tests(method.query.condition, {})
        tests = [test for test in tests if isinstance(test, Literal) or not isinstance(test[0], TypeTest)]
        if method.once or method.order_by or task.chooser:
            yield create_binding_stage(encoding, task, method)
            bound, tests = list(declared), []
        lookahead = self.analysis.compute_lookahead(calls, domains)
        narrowed = [name for name in bound if len(domains[name]) < len(self.analysis.intern_set(declared[name]))]
        is_fork = self.interleaved and method.ordering is not None
        reads_state = any(pattern[0] in encoding.fluent_names for pattern in method.query.condition.list_patterns())
        kinds = [FORK] if is_fork else [ACTION if call[0] in self._problem.actions else TASK for call in calls]
        if not calls or (self.interleaved and method.has_hddl_semantics and reads_state):
            kinds.insert(0, TEST)
        last_use = {term: index for index, call in enumerate(calls) for term in call}
        index, verified = 0, set[Literal]()
        for kind in kinds:
            end = {TEST: index, FORK: len(calls)}.get(kind, index + 1)
            preconditions = [literal for literal in lookahead[index] if literal not in verified]
            static = [literal for literal in preconditions if literal.pattern[0] not in encoding.fluent_names]
            if self.interleaved and kind != ACTION:
                preconditions = static
            required = {term for call in calls[index:end] for term in call} | _collect_variables(tests)
            used_later = {variable for variable in declared if last_use.get(variable, -1) >= end}
            free = [variable for variable in declared if variable not in bound and variable in required | used_later]
            last = max((i for i, variable in enumerate(free) if variable in required), default=-1)
            newly_bound = [name for name in free[: last + 1] if name in required or not method.has_hddl_semantics]
            builder = StageBuilder(encoding, domains, bound)
            for variable in narrowed:
                builder.restrict_variable(variable)
            tests += [literal for literal in preconditions if literal not in tests]
            if kind == ACTION:
                action = self._problem.actions[calls[index][0]]
                binding = dict(zip(action.params, calls[index][1:], strict=True))
                tests += [test for test in _list_tests(action.when, binding) if not isinstance(test, Literal)]
            builder.add_join(newly_bound, tests, in_order=not method.has_hddl_semantics)
            known = {*bound, *newly_bound}
            verified |= {literal for literal in static if _collect_variables([literal]) <= known}
            bound = [variable for variable in declared if variable in known and variable in used_later]
            stage = self._build_stage(kind, builder, calls[index:end], bound, index)
            stage.is_recursive = kind == TASK and index > 0 and calls[index][0] == task.name
            if kind == TASK and not self.interleaved:
                stage.get_protected_mask = self._compile_protection(calls[index], lookahead[end], domains, bound)
            yield stage
            index, tests, narrowed = end, [], []
        if is_fork:
            pairs = method.ordering or ()
            predecessors = [tuple(before for before, after in pairs if after == i) for i in range(len(calls))]
            threads = [(self.create_call_stage(call[0], i), predecessors[i]) for i, call in enumerate(calls)]
            yield Stage(JOIN, pass_call, threads=tuple(threads))

    def _compile_protection(
        self, call: Atom, preconditions: list[Literal], domains: VariableDomains, bound: list[str]
    ) -> Callable[..., int] | None:
        """Compile a function for the mask of the `preconditions` that `call` may delete but never add."""
        may_achieve, fluent_names = self.analysis.may_achieve, self.domain.encoding.fluent_names
        facts = [
            literal.pattern
            for literal in preconditions
            if literal.holds and literal.pattern[0] in fluent_names and _collect_variables([literal]) <= {*bound}
            if not may_achieve(call, literal, domains) and may_achieve(call, Literal(False, literal.pattern), domains)
        ]
        builder = StageBuilder(self.domain.encoding, domains, bound)
        mask = " | ".join(f"M[{builder.format_terms(fact)}]" for fact in facts)
        return builder.compile_function(mask) if facts else None

    def _build_stage(
        self, kind: int, builder: StageBuilder, calls: Sequence[Atom], live_variables: list[str], index: int
    ) -> Stage:
        call = "".join(builder.format_terms(call) + ("," if kind == FORK else "") for call in calls) or "None"
        state = "s"
        if kind == ACTION:
            action = self._problem.actions[calls[0][0]]
            if _is_strips(action):
                state = builder.format_effects(action, dict(zip(action.params, calls[0][1:], strict=True)))
            else:
                state = builder.add_loop(f"{builder.add_constant(self.domain.apply_action)}(s, {call}, tick)")
            if self.domain.events:
                state = f"{builder.add_constant(self.domain.record_event)}({state}, {call})"
        run = builder.compile_function(f"(({call}), {builder.format_terms(live_variables)}, {state})")
        stage = Stage(kind, run, builder.is_branching, index, is_exclusive=kind in (TASK, FORK))
        if kind in (ACTION, TASK):
            stage.pattern = calls[0]
        if kind == ACTION:
            cost = action.cost or action.duration
            stage.cost = cost.value if isinstance(cost, Constant) else None
        stage.min_cost = sum(self.min_costs[call[0]] for call in calls)
        stage.min_size = sum(self.min_sizes[call[0]] for call in calls)
        return stage


def link_stages(stages: list[Stage]) -> Stage:
    """Chain `stages`, accumulate their lower bounds from the last to the first, and return the first."""
    for successor, stage in pairwise(reversed(stages)):
        stage.min_cost += successor.min_cost
        stage.min_size += successor.min_size
        stage.next = successor
    return stages[0]


def _list_tests(condition: Expression, binding: dict[str, str]) -> list[Test]:
    literals, others = split_literals(condition)
    return [*literals, *((other, binding) for other in others if other is not ALWAYS)]


def _collect_variables(tests: Sequence[Test]) -> set[str]:
    terms = (test.pattern if isinstance(test, Literal) else test[0].get_free_variables() for test in tests)
    return {term for group in terms for term in group if term.startswith("?")}


def _is_strips(action: Action) -> bool:
    """Return whether `action` only adds and deletes facts, and has no number that could be undefined."""
    numbers = (action.duration, action.cost or action.duration, *action.skill_arguments)
    is_constant = all(isinstance(number, Constant | Term | DataArgument) for number in numbers)
    is_short = len(action.effects) <= MAX_INLINED_EFFECTS
    return is_constant and is_short and all(isinstance(effect, Add | Delete) for effect in action.effects)
