"""Tabled best-first search, which finds the decompositions of one task in the order of their cost.

It is the weighted form of the search in `tabling`: the first caller of a task has the cheapest context, and the first
path to each end state is the cheapest.
"""

from collections.abc import Callable, Generator, Iterable
from heapq import heappop, heappush
from itertools import count
from typing import Any

from habitree.decision.htn.initial_network import InitialNetwork
from habitree.decision.htn.stages import ACTION, TASK, Event, Stage, Trail, flatten_trail
from habitree.decision.search.search_limits import SearchLimits
from habitree.domains.logic.state import Atom

ACTION_WEIGHT = 1e-4  # added to the cost of each action, so that the shortest of equally cheap plans is found
MAX_COST_FRACTION = 0.6
TOLERANCE = ACTION_WEIGHT / 10

SelectMethods = Callable[[Atom, int], Iterable[Stage]]
"""Returns the first stages of the methods that may decompose a call in an encoded state."""


class _Table:
    """The end states of one task and its waiting continuations, each with a trail and a cost.

    `context_cost` is the cost before the task, plus a lower bound on the cost after it.
    """

    __slots__ = ("context_cost", "ends", "is_unrelated", "waiting")

    def __init__(self, context_cost: float, is_unrelated: bool = False) -> None:
        self.is_unrelated = is_unrelated  # whether the task has no object of a remaining landmark
        self.context_cost = context_cost
        self.ends: dict[int, tuple[Trail, float]] = {}
        self.waiting: dict[tuple[Stage, Any, _Table], tuple[Trail, float]] = {}


class BestFirstSearch:
    """One search for the decompositions of a call that cost less than `bound`.

    Args:
        mission: The initial network.
        limits: The search limits.
        select_methods: Restricts the methods.
        bound: The exclusive upper bound on the cost, which includes `ACTION_WEIGHT`.
        is_greedy: Whether states with a novel fact and few remaining landmarks come first, regardless of their cost.

    Attributes:
        is_exhausted: Whether every decomposition has been generated.
    """

    def __init__(
        self,
        mission: InitialNetwork,
        limits: SearchLimits,
        select_methods: SelectMethods,
        bound: float,
        is_greedy: bool,
    ) -> None:
        self.is_exhausted = False
        self._mission, self._limits, self._select_methods, self._bound = mission, limits, select_methods, bound
        self._landmarks, self._is_greedy = mission.landmarks, is_greedy
        self._queue: list[Any] = []
        self._tables: dict[Any, _Table] = {}
        self._tail_calls: set[Any] = set()
        self._seen_facts: dict[Any, int] = {}
        self._sequence = count()

    def generate_ends(
        self, call: Atom, state: int, node_count: int
    ) -> Generator[tuple[int, Callable[[], list[Event]]], None, None]:
        """Yield each end state of `call` from `state`, and a function that lists the events that lead to it.

        The search stops `node_count` nodes after its start, or after it last reached a landmark at a pace that
        promises a cost below `MAX_COST_FRACTION` of the bound.
        """
        limits, queue, root = self._limits, self._queue, _Table(0.0)
        node_limit = limits.node_count + node_count
        start_count = best_count = self._landmarks[state & self._landmarks.mask].bit_count() if self._is_greedy else 0
        queue.append((False, start_count, False, 0.0, 0, call, None, (), state, root, None, 0.0))
        with limits.track_memory(queue, self._tables, self._tail_calls, self._seen_facts):
            while queue:
                _, landmark_count, _, estimate, _, call, next_stage, env, state, table, trail, cost = heappop(queue)
                if landmark_count < best_count:
                    best_count = landmark_count
                    if estimate < MAX_COST_FRACTION * self._bound * (1 - best_count / start_count):
                        node_limit = limits.node_count + node_count
                if call is not None:
                    items = self._enter_task(call, next_stage, env, state, table, trail, cost)
                elif state in table.ends:
                    continue
                else:
                    table.ends[state] = trail, cost
                    waiting = table.waiting.items()
                    items = [(s, e, state, t, (prefix, None, trail), c + cost) for (s, e, t), (prefix, c) in waiting]
                    if table is root:
                        yield state, lambda trail=trail: flatten_trail(trail)  # type: ignore[misc]
                if not self._run_stages(items, node_limit):
                    return
        self.is_exhausted = True

    def _enter_task(
        self, call: Atom, next_stage: Stage | None, env: Any, state: int, table: _Table, trail: Trail, cost: float
    ) -> list[Any]:
        """Return the stages to run for `call`: its methods, or else `next_stage` after each known end state."""
        if next_stage is None:
            if (key := (call, state, table)) in self._tail_calls:
                return []
            self._tail_calls.add(key)
            return [(first, call[1:], state, table, trail, cost) for first in self._select_methods(call, state)]
        if (subtable := self._tables.get((call, state))) is None:
            context_cost = table.context_cost + cost + self._mission.min_cost_factor * next_stage.min_cost
            is_unrelated = self._is_greedy and self._landmarks.is_unrelated(call, state)
            subtable = self._tables[call, state] = _Table(context_cost, is_unrelated)
            subtable.waiting[next_stage, env, table] = trail, cost
            return self._enter_task(call, None, (), state, subtable, None, 0.0)
        if (next_stage, env, table) in subtable.waiting:
            return []
        subtable.waiting[next_stage, env, table] = trail, cost
        return [(next_stage, env, end, table, (trail, None, t), cost + c) for end, (t, c) in subtable.ends.items()]

    def _run_stages(self, items: list[Any], node_limit: int) -> bool:
        """Run each method in `items` to its next task or its end, and queue that. Return False at `node_limit`."""
        mission, limits, tick = self._mission, self._limits, self._limits.tick
        avoid, min_costs, factor = mission.excluded_calls, mission.methods.min_costs, mission.min_cost_factor
        for stage, env, before, table, previous_trail, previous_cost in items:
            results, next_stage = stage.run(before, env, tick), stage.next
            for result in results if stage.is_branching else filter(None, [results]):
                if tick() and limits.node_count > node_limit:
                    return False
                (call, next_env, state), trail = result, (previous_trail, stage, result)
                if avoid and stage.kind == ACTION and call in avoid:
                    continue
                cost = previous_cost + compute_event_cost(mission, stage, call, before, state, tick)
                if stage.kind != TASK and next_stage is not None:
                    items.append((next_stage, next_env, state, table, trail, cost))
                    continue
                estimate = table.context_cost + cost
                if stage.kind == TASK:
                    estimate += factor * (min_costs[call[0]] + (next_stage.min_cost if next_stage else 0.0))
                else:
                    call = None
                if estimate < self._bound - TOLERANCE:
                    limits.node_count += 2  # a queue entry takes about as long as two nodes of the depth-first search
                    rank = self._rank_state(state, table, call) if self._is_greedy else (False, 0)
                    entry = call, next_stage, next_env, state, table, trail, cost
                    heappush(self._queue, (*rank, table.is_unrelated, estimate, next(self._sequence), *entry))
        return True

    def _rank_state(self, state: int, table: _Table, call: Atom | None) -> tuple[bool, int]:
        """Return whether `state` has no novel fact for `call` at its landmark count, and that count."""
        landmark_count = self._landmarks[state & self._landmarks.mask].bit_count()
        seen_facts = self._seen_facts.get(key := (table, call, landmark_count), 0)
        self._seen_facts[key] = merged = seen_facts | state
        return merged == seen_facts, landmark_count


def compute_event_cost(
    mission: InitialNetwork, stage: Stage, call: Atom, before: int, after: int, tick: Callable[..., bool]
) -> float:
    """Return the cost of a stage as the search counts it."""
    if stage.kind != ACTION:
        return stage.penalty
    return mission.compute_stage_cost(stage, call, before, after, tick) + ACTION_WEIGHT
