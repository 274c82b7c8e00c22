"""Shortens a first plan. Depth-first search through a free recursion visits many states that the plan does not need."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise
from typing import Any

from habitree.decision.htn.best_first import BestFirstSearch, compute_event_cost
from habitree.decision.htn.initial_network import InitialNetwork
from habitree.decision.htn.stages import TASK, Event, Solution, Stage
from habitree.decision.search.search_limits import SearchLimits
from habitree.domains.logic.state import Atom

NODES_PER_EVENT = 50  # the node limit of one search, for each event that it may replace
CYCLIC_TASK_NODES = 40_000  # added to that limit for a cyclic task
MAX_GREEDY_NODES = 250_000  # for a greedy search to reach its next landmark
MAX_LANDMARK_NODES = 2_000_000  # for a greedy search to reach all its landmarks
MAX_FAILED_CYCLIC_NODES = 600_000  # for all searches that do not shorten a cyclic task
MAX_FAILED_ACYCLIC_NODES = 40_000  # likewise, for the other tasks


class PlanShortener:
    """Replaces the decomposition of each recursive task by the cheapest one after which the rest of the plan works.

    If the written order is a preference, only cyclic tasks are replaced: that order alone would never finish them.

    Args:
        mission: The initial network.
        limits: The search limits.
        solution: The first plan.
    """

    def __init__(self, mission: InitialNetwork, limits: SearchLimits, solution: Solution) -> None:
        self._mission, self._limits, self._cyclic_tasks = mission, limits, solution.cyclic_tasks
        self._finished: list[Event] = []
        self._pending = solution.events[::-1]  # the next event is last
        self._envs: list[Any] = [()]  # the `env` of the next stage of each unfinished method
        self._replacement_count = 0
        acyclic_nodes = 0 if mission.has_preferred_order else MAX_FAILED_ACYCLIC_NODES
        self._remaining_nodes = {True: MAX_FAILED_CYCLIC_NODES, False: acyclic_nodes}

    def list_events(self) -> list[Event]:
        """Return the events of the shortest plan so far. It is valid even if `shorten_tasks` was interrupted."""
        return self._finished + self._pending[::-1]

    def shorten_tasks(self) -> None:
        """Shorten the outermost call of each recursion, and then the tasks within it.

        Raises:
            LimitError: Time or memory ran out.
        """
        pending, remaining_nodes = self._pending, self._remaining_nodes
        open_tasks: dict[str, int] = {}  # by name, the nesting depth of the outermost unfinished call
        while pending and (remaining_nodes[False] > 0 or (self._cyclic_tasks and remaining_nodes[True] > 0)):
            stage, (call, _, state) = self._advance_event()
            while open_tasks and next(reversed(open_tasks.values())) > len(self._envs):
                open_tasks.popitem()
            if stage.kind != TASK or call[0] in open_tasks:
                continue
            if remaining_nodes[is_cyclic := call[0] in self._cyclic_tasks] > 0:
                node_count, replacement_count = self._limits.node_count, self._replacement_count
                events = self._list_task_events(len(pending))
                open_tasks[call[0]] = len(self._envs)
                if _calls_task(events, call[0]) and self._shorten_task(call, state, events):
                    while len(self._envs) >= open_tasks[call[0]]:
                        self._advance_event()
                    del open_tasks[call[0]]
                if self._replacement_count == replacement_count:
                    remaining_nodes[is_cyclic] -= self._limits.node_count - node_count

    def _advance_event(self) -> Event:
        self._finished.append(event := self._pending.pop())
        _update_envs(self._envs, event)
        return event

    def _list_task_events(self, index: int) -> list[Event]:
        """Return the events of the task whose first event is at `index - 1` in the pending events."""
        events, depth = list[Event](), 1
        while depth:
            events.append(event := self._pending[index - 1 - len(events)])
            depth += (event[0].kind == TASK) - (event[0].next is None)
        return events

    def _shorten_task(self, call: Atom, start: int, events: list[Event]) -> bool:
        """Replace the `events` of `call` by cheaper ones. Return whether the task's cost is now minimal."""
        is_cyclic, cost = call[0] in self._cyclic_tasks, self._compute_cost(start, events)
        node_count = NODES_PER_EVENT * len(events) + CYCLIC_TASK_NODES * is_cyclic
        landmarks = self._mission.landmarks
        achieved = landmarks[start & landmarks.mask] & ~landmarks[events[-1][1][2] & landmarks.mask]
        landmark_count, search = max(achieved.bit_count(), 1), self._create_search(call, events, cost)
        exact_nodes = min(node_count, self._remaining_nodes[is_cyclic] // 4, MAX_LANDMARK_NODES // 4 // landmark_count)
        if self._replace_events(search, events, exact_nodes):
            return True
        if is_cyclic and not search.is_exhausted:
            greedy_nodes = min(2 * node_count, MAX_GREEDY_NODES, MAX_LANDMARK_NODES // landmark_count)
            greedy_search = self._create_search(call, events, cost, is_greedy=True)
            self._replace_events(greedy_search, events, greedy_nodes)
        return search.is_exhausted

    def _create_search(self, call: Atom, events: list[Event], bound: float, is_greedy: bool = False) -> BestFirstSearch:
        used_methods = {(call, events[0][0]), *_collect_methods(events)}
        select_methods = partial(self._select_methods, used_methods)
        return BestFirstSearch(self._mission, self._limits, select_methods, bound, is_greedy)

    def _compute_cost(self, state: int, events: list[Event]) -> float:
        cost = 0.0
        for stage, (call, _, after) in events:
            cost += compute_event_cost(self._mission, stage, call, state, after, self._limits.tick)
            state = after
        return cost

    def _replace_events(self, search: BestFirstSearch, events: list[Event], node_count: int) -> bool:
        """Replace `events` by the first result of `search` that makes the whole plan cheaper, if there is one."""
        (call, _, start), old_end, pending = self._finished[-1][1], events[-1][1][2], self._pending
        may_change_end = None
        with closing(search.generate_ends(call, start, node_count)) as ends:
            for end, list_events in ends:
                if may_change_end is None:
                    may_change_end = self._may_change_end(call[0], list_events())
                if (end == old_end or may_change_end) and (replay := self._replay_events(len(events), end)):
                    new_events, index = list_events() + replay[0], replay[1]
                    if self._compute_cost(start, new_events) < self._compute_cost(start, pending[index:][::-1]):
                        pending[index:] = reversed(new_events)
                        self._replacement_count += 1
                        return True
        return False

    def _may_change_end(self, name: str, cheapest_events: list[Event]) -> bool:
        """Return whether the task `name` may end in another state.

        Without a goal, a recursion may mean "as often as possible". It does not if its first method ends it, or, in
        HDDL, if even its `cheapest_events` recurse.
        """
        problem = self._mission.problem
        if problem.done or all(call[0] in problem.actions for call in problem.tasks[name].methods[0].subtasks):
            return True
        return not self._mission.has_preferred_order and _calls_task(cheapest_events, name)

    def _replay_events(self, skipped_count: int, state: int) -> tuple[list[Event], int] | None:
        """Run the events after the next `skipped_count` from `state`, until it equals the state that they had.

        Cyclic tasks are decomposed again, because their detours depend on the old state.

        Returns:
            The new events and the number of pending events that remain unchanged, or None if an event fails.
        """
        pending, envs, tick, replayed = self._pending, self._envs[:-1], self._limits.tick, list[Event]()
        index, may_decompose = len(pending) - skipped_count, True
        while index and state != pending[index][1][2]:
            stage, (call, env, _) = event = pending[index := index - 1]
            results = stage.run(state, envs[-1], tick)
            results = results if stage.is_branching else filter(None, [results])
            if not (result := next((r for r in results if tick() and r[0] == call and r[1] == env), None)):
                return None
            _update_envs(envs, event)
            replayed.append((stage, result))
            if may_decompose and stage.kind == TASK and call[0] in self._cyclic_tasks:
                old_events = self._list_task_events(index)
                if may_decompose := bool(new_events := self._decompose_task(call, state, old_events)):
                    replayed += new_events
                    index -= len(old_events)
                    envs.pop()
            state = replayed[-1][1][2]
        return replayed, index

    def _decompose_task(self, call: Atom, state: int, old_events: list[Event]) -> list[Event]:
        """Return short events for `call` from `state`, or none if they cannot replace `old_events`."""
        search = self._create_search(call, old_events, math.inf, is_greedy=True)
        with closing(search.generate_ends(call, state, MAX_GREEDY_NODES)) as ends:
            events = next((list_events() for _, list_events in ends), [])
        return events if self._may_change_end(call[0], events) else []

    def _select_methods(self, used_methods: set[tuple[Atom, Stage]], call: Atom, state: int) -> list[Stage]:
        """Return the methods of `call` that respect the written order, if that is a preference.

        These are the first applicable method and the `used_methods`, unless the task is cyclic.
        """
        methods, problem = self._mission[call[0]], self._mission.problem
        if not self._mission.has_preferred_order or problem.has_costs or call[0] not in problem.tasks:
            return methods
        if call[0] not in self._cyclic_tasks:
            preferred = next((first for first in methods if self._is_applicable(first, call, state)), None)
            methods = [first for first in methods if first is preferred or (call, first) in used_methods]
        sorted_methods = {method.name for method in problem.tasks[call[0]].methods if method.order_by}
        return [_keep_first_binding(first) if first.method in sorted_methods else first for first in methods]

    def _is_applicable(self, first: Stage, call: Atom, state: int) -> bool:
        results = first.run(state, call[1:], self._limits.tick)
        return (next(results, None) if first.is_branching else results) is not None


def _update_envs(envs: list[Any], event: Event) -> None:
    stage, (call, env, _) = event
    envs.pop()
    if stage.next is not None:
        envs.append(env)
    if stage.kind == TASK:
        envs.append(call[1:])


def _calls_task(events: Sequence[Event], name: str) -> bool:
    return any(stage.kind == TASK and call[0] == name for stage, (call, _, _) in events)


def _collect_methods(events: Sequence[Event]) -> set[tuple[Atom, Stage]]:
    """Return each call of a task in `events` with the first stage of its method."""
    return {(call, first) for (stage, (call, _, _)), (first, _) in pairwise(events) if stage.kind == TASK}


def _keep_first_binding(first: Stage) -> Stage:
    return replace(first, run=lambda *arguments: islice(first.run(*arguments), 1))
