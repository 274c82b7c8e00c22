"""Composes a decomposition by firing rules, from the first call of a mission to the last."""

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from habitree.decision.habits.routes import Edge, Firing, RouteFinder
from habitree.decision.habits.rule_domain import RuleDomain
from habitree.decision.habits.simulation import DeadEndError, Entry, Simulation
from habitree.decision.habits.task_rule import RuleLibrary, TaskRule
from habitree.decision.search.search_limits import SearchLimits
from habitree.domains.logic.expressions import UndefinedError
from habitree.domains.logic.state import Binding, Call, State, ground_call
from habitree.domains.model.problem import Problem
from habitree.domains.plans.plan import Branch
from habitree.domains.plans.plan_builder import build_plan

MAX_CANDIDATES = 64  # firings that are compared for one task
# Limits on the discarded branches: a constant, plus a multiple of the kept ones.
LOOKAHEAD_LIMIT, COMPARISON_LIMIT, TRIAL_LIMIT = (1_500, 0), (3_000, 10), (5_000, 20)
POLL_INTERVAL = 64  # branches or candidates between two checks of the budget

type SolveTask = Callable[[Call, State, bool], Sequence[Branch] | None]
"""Decomposes one call from a state, and must also reach the goal if it is the last. Returns None on failure."""


class _Item(NamedTuple):
    """A pending call with its position in the decomposition, as a linked list. `route` is its remaining firings."""

    call: Call
    parent: int | None
    subtask_index: int
    rest: "_Item | None"
    route: Sequence[Firing] = ()


class _Trial(NamedTuple):
    """The `entries` that a `firing` has added, their `cost`, and the `agenda` after them."""

    cost: float
    firing: Firing
    entries: Sequence[Entry]
    agenda: _Item | None


class Composer:
    """Fires one rule for each task, and simulates the steps. A finished task is never decomposed again.

    Where several firings match, each is simulated up to its first recursive call, and the first that works is kept if
    `is_ordered` or there are no costs, and otherwise the cheapest. The firings of a rule that `looks_ahead` are
    simulated to the end of the mission.

    Args:
        domain: The domain.
        library: The rules.
        problem: The mission, the goal and the cost estimates.
        start: The facts, which are not modified.
        limits: Enforces the budget.
        is_ordered: Whether the order of methods and objects selects among firings, and not their cost.
        excluded_robots: The robots that no rule may choose.

    Attributes:
        effort: The number of branches that were simulated and discarded.
        contested_rules: The rules that have matched where another firing did too.
        has_route: Whether a route has been followed.
    """

    def __init__(
        self,
        domain: RuleDomain,
        library: RuleLibrary,
        problem: Problem,
        start: State,
        limits: SearchLimits,
        is_ordered: bool,
        excluded_robots: frozenset[str] = frozenset(),
    ) -> None:
        self.effort = 0
        self.contested_rules: set[TaskRule] = set()
        self.has_route = False
        self._domain, self._library, self._problem, self._limits = domain, library, problem, limits
        self._start, self._is_ordered, self._excluded_robots = start, is_ordered, excluded_robots
        self._simulation = Simulation(problem, start, self._poll_limits)
        self._state, self._entries = self._simulation.state, self._simulation.entries
        self._has_costs = domain.has_costs or bool(problem.cost_estimates)
        self._routes = RouteFinder(domain, self._state, is_ordered, self._compute_edge, self._poll_limits)
        self._sorted_rules: dict[str, tuple[Sequence[TaskRule], Sequence[TaskRule]]] = {}  # as stored, and sorted
        self._discarded_count = 0  # as `effort`, without routes
        self._poll_count = 0
        self._may_look_ahead = True

    @property
    def branches(self) -> list[Branch]:
        """The decomposition."""
        return self._simulation.branches

    @property
    def fired_rules(self) -> dict[int, TaskRule]:
        """The rule of each task that a rule has decomposed, by branch index."""
        return {index: entry.rule for index, entry in enumerate(self._entries) if entry.rule}

    def compose_mission(self, solve_task: SolveTask) -> bool:
        """Decompose the mission, and return whether the result reaches the goal.

        Args:
            solve_task: Called for a task for which no rule works, unless alternatives are being compared.

        Raises:
            LimitError: The budget ran out.
        """
        agenda = None
        for index, call in reversed(list(enumerate(self._problem.mission))):
            agenda = _Item(call, None, index, agenda)
        try:
            self._run_agenda(agenda, None, solve_task)
            self._simulation.check_goal()
        except (DeadEndError, RecursionError):
            return False
        return True

    def _run_agenda(self, agenda: _Item | None, end: _Item | None, solve_task: SolveTask | None = None) -> None:
        while (item := agenda) is not end and item:
            agenda = item.rest
            if item.call[0] in self._problem.actions:
                self._simulation.add_step(item.call, item.parent, item.subtask_index)
                continue
            try:
                agenda = self._decompose_task(item)
            except DeadEndError:
                if not solve_task or (branches := solve_task(item.call, self._state, not item.rest)) is None:
                    raise
                self._simulation.add_subtree(branches, item.parent, item.subtask_index)

    def _decompose_task(self, item: _Item) -> _Item | None:
        """Fire a rule for `item`, and return the new agenda. On a dead end, nothing has been added."""
        task = self._problem.tasks[item.call[0]]
        self._simulation.check_task(item.call, item.parent)
        arguments = task.bind_arguments(item.call)
        if self._can_follow(item.route, arguments):
            return self._follow_route(item, item.route)
        rules = self._list_rules(task.name)
        matches = [self._match_rule(rule, arguments) for rule in rules]
        heads = [list(islice(each, 2)) for each in matches]
        match [firing for head in heads for firing in head]:
            case []:
                raise DeadEndError
            case [firing]:
                self._check_rivals(firing.rule, arguments)
                return self._fire_rule(item, firing)[0]
        route = self._routes.find_route(item.call, rules) if any(map(self._routes.is_step, rules)) else ()
        if self._can_follow(route, arguments):
            return self._follow_route(item, route)
        groups: list[Iterable[Firing]] = [chain(head, rest) for head, rest in zip(heads, matches, strict=True) if head]
        self.contested_rules.update(head[0].rule for head in heads if head)
        looks_ahead = self._problem.social.needs_history or any(rule.looks_ahead for rule in rules)
        if looks_ahead and self._may_look_ahead and self._is_within(LOOKAHEAD_LIMIT):
            groups = [list(islice(group, MAX_CANDIDATES)) for group in groups]
            if trials := self._look_ahead(item, chain(*groups)):
                return self._fire_rule(item, self._select_trial(trials, arguments).firing)[0]
        best = self._select_trial(self._compare_firings(item, groups), arguments)
        self._simulation.restore_entries(best.entries)
        self.effort -= len(best.entries)
        self._discarded_count -= len(best.entries)
        return best.agenda

    def _match_rule(self, rule: TaskRule, arguments: Binding) -> Iterator[Firing]:
        bindings = self._domain.match_rule(rule, self._state, arguments, self._poll_limits)
        excluded = self._excluded_robots and self._excluded_robots.difference(arguments.values())
        return (Firing(rule, each) for each in bindings if not excluded or excluded.isdisjoint(each.values()))

    def _list_rules(self, task: str) -> Sequence[TaskRule]:
        """Return the learnt and the provisional rules of `task`, in order of preference."""
        domain, learnt = self._domain, self._library.get_rules(task)
        if (entry := self._sorted_rules.get(task)) is None or entry[0] is not learnt:
            rules = [*learnt, *domain.create_provisional_rules(task, learnt)]
            entry = self._sorted_rules[task] = learnt, domain.sort_rules(rules, self._is_ordered)
        return entry[1]

    def _compare_firings(self, item: _Item, groups: Iterable[Iterable[Firing]]) -> list[_Trial]:
        """Return the first trial that works, or those whose costs are comparable. `groups` has one entry per rule."""
        trials: list[_Trial] = []
        for group in groups:
            for index, firing in enumerate(group):
                is_partial = bool(self._domain.find_recursion(firing.rule.task, firing.rule.method))
                if trials and not index and (is_partial or trials[0].agenda is not item.rest):
                    return trials  # costs up to the recursive calls of different methods say nothing
                if trials and (index >= MAX_CANDIDATES or not self._is_within(COMPARISON_LIMIT)):
                    break
                if trial := self._try_firing(item, firing):
                    trials.append(trial)
                    if not self._compares_costs(item.call[0]):
                        return trials
        return trials

    def _select_trial(self, trials: Sequence[_Trial], arguments: Binding) -> _Trial:
        """Return the cheapest of `trials`, and among equals that whose rule fails least."""
        if not trials:
            raise DeadEndError
        best = min(trials, key=lambda trial: (trial.cost, trial.firing.rule.failure_rate))
        self._check_rivals(best.firing.rule, arguments, {trial.firing.rule.method for trial in trials})
        return best

    def _try_firing(self, item: _Item, firing: Firing, is_to_end: bool = False) -> _Trial | None:
        """Simulate `firing` up to its first recursive call, or to the end of the mission, and undo it."""
        if not self._is_within(TRIAL_LIMIT):
            raise DeadEndError
        size = len(self._entries)
        try:
            agenda, recursion = self._fire_rule(item, firing)
            self._run_agenda(agenda, end := None if is_to_end else recursion)
            if is_to_end:
                self._simulation.check_goal()
            elif end and end is not item.rest:
                self._simulation.check_task(end.call, end.parent)
            cost = self._simulation.cost
            if is_to_end and self._problem.social.needs_history:
                cost = build_plan(self._problem, self._start, self.branches).cost
                self._discarded_count += len(self._entries)
            return _Trial(cost, firing, self._entries[size:], end)
        except DeadEndError:
            return None
        finally:
            self._discarded_count += len(self._entries) - size
            self.effort += len(self._simulation.remove_entries(size))

    def _compares_costs(self, task: str) -> bool:
        if self._is_ordered or self._problem.tasks[task].chooser:
            return False
        return self._has_costs or any(rule.compares_costs for rule in self._library.get_rules(task))

    def _look_ahead(self, item: _Item, firings: Iterable[Firing]) -> list[_Trial]:
        """Return the trials of the `firings` from which the rules complete the mission; if ordered, only the first."""
        self._may_look_ahead = False
        try:
            trials = filter(None, (self._try_firing(item, firing, is_to_end=True) for firing in firings))
            return list(islice(trials, None if self._compares_costs(item.call[0]) else 1))
        finally:
            self._may_look_ahead = True

    def _can_follow(self, route: Sequence[Firing], arguments: Binding) -> bool:
        """Return whether the next firing of `route` matches, and no method outside the route's graph is preferred."""
        if not route or not self._domain.is_match(route[-1].rule, self._state, route[-1].binding):
            return False
        rules = self._library.get_rules(route[-1].rule.task)
        compared = {rule.method for rule in rules if not (self._is_ordered and self._routes.is_preparation(rule))}
        return self._outranks_rivals(route[-1].rule, arguments, compared)

    def _follow_route(self, item: _Item, route: Sequence[Firing]) -> _Item | None:
        self.has_route = True
        return self._fire_rule(item, route[-1], route[:-1])[0]

    def _compute_edge(self, call: Call, firing: Firing, needs_changes: bool) -> Edge | None:
        """Evaluate `firing` without its recursive call, and return None if it fails.

        Its subtasks are simulated if the guard does not cover them. Those after the recursive call count if they are
        actions.
        """
        rule, size, initial_cost = firing.rule, len(self._entries), self._simulation.cost
        subtasks, must_simulate = self._domain.split_subtasks(rule.task, rule.method)
        may_look_ahead, self._may_look_ahead = self._may_look_ahead, False
        try:
            if must_simulate or needs_changes:
                self._run_agenda(*self._fire_rule(_Item(call, None, 0, None), firing))
                cost = self._simulation.cost - initial_cost
            else:
                self.effort += 1
                cost = self._problem.social.last_resort.get((rule.task, rule.method), 0.0)
            for subtask in () if needs_changes else subtasks:
                cost += self._simulation.estimate_step_cost(ground_call(subtask, firing.binding))
            return Edge(cost, {atom: value for entry in self._entries[size:] for atom, value in entry.changes.items()})
        except (DeadEndError, UndefinedError):
            return None
        finally:
            self._may_look_ahead = may_look_ahead
            self.effort += len(self._simulation.remove_entries(size))

    def _fire_rule(
        self, item: _Item, firing: Firing, route: Sequence[Firing] = ()
    ) -> tuple[_Item | None, _Item | None]:
        """Add the task's branch. Return the new agenda, and its part from the first recursive subtask on."""
        (rule, binding), index = firing, len(self._entries)
        subtasks = self._domain.methods[rule.task, rule.method].subtasks
        recursion = self._domain.find_recursion(rule.task, rule.method)
        agenda = end = item.rest
        for subtask_index in reversed(rule.order):
            call, is_recursive = ground_call(subtasks[subtask_index], binding), subtask_index in recursion
            agenda = _Item(call, index, subtask_index, agenda, route if is_recursive else ())
            end = agenda if is_recursive else end
        self._simulation.add_task(Branch(item.call, item.parent, rule.method, None, item.subtask_index), rule)
        return agenda, end

    def _poll_limits(self) -> None:
        self._poll_count += 1
        if not self._poll_count % POLL_INTERVAL:
            self._limits.check_limits()

    def _check_rivals(self, rule: TaskRule, arguments: Binding, compared: Container[str] = ()) -> None:
        if not self._outranks_rivals(rule, arguments, compared):
            raise DeadEndError

    def _outranks_rivals(self, rule: TaskRule, arguments: Binding, compared: Container[str]) -> bool:
        """Return whether `rule` has outranked, in such facts, each method that applies and has not been `compared`."""
        for rival in self._domain.list_rivals(rule.task, rule.method, self._is_ordered):
            known = rule.outranked.get(rival.name, ())
            if rival.name not in compared and frozenset() not in known:
                for blockers in self._domain.find_blockers(rule.task, rival, self._state, arguments):
                    if not any(each <= blockers for each in known):
                        return False
        return True

    def _is_within(self, limit: tuple[int, int]) -> bool:
        return self._discarded_count < limit[0] + limit[1] * len(self._entries)
