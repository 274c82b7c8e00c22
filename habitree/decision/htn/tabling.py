"""Tabled depth-first search for a first plan whose tasks do not interleave.

A task is decomposed once for each start state. Its end states are memoised in a table, and passed to every method that
waits for them, as in an Earley parser. Left recursion therefore needs no depth limit, no failure is repeated, and the
search terminates if the state space is finite. A method's last subtask shares the method's table.
"""

from collections import defaultdict
from collections.abc import Generator, Iterator
from itertools import chain, islice
from random import Random
from typing import Any

from habitree.decision.htn.initial_network import InitialNetwork
from habitree.decision.htn.stages import TASK, Solution, Stage, Trail, flatten_trail
from habitree.decision.search.search_limits import SearchLimits

UNGUIDED, TASK_NOVELTY, GLOBAL_NOVELTY, CALL_NOVELTY, MIN_DEPTH = range(5)
NO_NOVELTY_PENALTY = 1 << 30  # priority penalty for a state with no novel fact
LANDMARK_DEPTH, MISSION_CALL_DEPTH = 30, 1000  # the levels of nesting that MIN_DEPTH ranks equal to one of these
MAX_STALLED_SLICES = 6  # time slices after which a guided search no longer reports its last progress
SHUFFLED_BINDINGS = 50  # the number of a stage's first bindings that a randomised search shuffles


class _Table:
    """The end states of one task and its waiting continuations. `seen_facts` has a mask for each tail call."""

    __slots__ = ("depth", "ends", "protected", "required", "seen_facts", "waiting")

    def __init__(self, protected: int, required: int, depth: int) -> None:
        self.depth = depth  # the nesting depth, less `MISSION_CALL_DEPTH` for each finished call of the mission
        self.required = required  # landmarks that the continuations cannot achieve
        self.protected = protected  # facts that the continuations require and the task cannot restore
        self.ends: dict[int, Trail] = {}
        self.waiting: dict[tuple[Stage, Any, _Table], Trail] = {}
        self.seen_facts: dict[Any, int] = {}


def run_tabled_search(
    mission: InitialNetwork, limits: SearchLimits, guidance: int, random: Random | None = None
) -> Generator[bool, None, Solution | None]:
    """Search depth first for a decomposition.

    Args:
        mission: The initial network.
        limits: The search limits.
        guidance: Unless UNGUIDED, states with more remaining landmarks are deferred, and states with no novel fact even
            further. Novelty is relative to the task (TASK_NOVELTY) or to the whole search (GLOBAL_NOVELTY). With
            CALL_NOVELTY, each iteration of a loop tries its first method, and defers the others unless that has
            reached a call that is new to the search. With MIN_DEPTH, novelty is relative to the task and the
            landmark count, and tasks are deferred if they are deeply nested or unrelated to the landmarks.
        random: Shuffles methods and bindings. If None, they are tried in written order.

    Yields:
        At the end of each time slice, whether it made progress: if UNGUIDED, no action was backtracked or fewer
        landmarks remain; otherwise, it has recently reached a better rank or, with CALL_NOVELTY, continued a loop.

    Returns:
        The decomposition, or None if none exists.
    """
    containers: tuple[Any, ...] = {}, set(), set(), defaultdict(list)
    with limits.track_memory(*containers):
        return (yield from _run_search(mission, limits, guidance, random, *containers))


def _run_search(
    mission: InitialNetwork,
    limits: SearchLimits,
    guidance: int,
    random: Random | None,
    tables: dict[Any, _Table],
    tail_calls: set[Any],
    repeated_calls: set[Any],  # each (call, state) that was reached again before it had an end state
    stacks: defaultdict[int, list[Any]],  # the open list, by priority
) -> Generator[bool, None, Solution | None]:
    """The search loop. It is one function without helper calls, because it runs a million iterations a second."""
    landmarks, achievable = mission.landmarks, mission.achievable_landmarks
    tick, avoid, root = limits.tick, mission.excluded_calls, _Table(0, landmarks.mask, 0)
    global_seen_facts: dict[Any, int] = {}
    seen_calls: set[Any] = set()
    landmark_weight = LANDMARK_DEPTH if guidance == MIN_DEPTH else 1
    min_rank, advance_count = landmark_weight * landmarks[mission.start_state & landmarks.mask].bit_count(), 0
    progress, stalled_slices = (0, min_rank), MAX_STALLED_SLICES
    successors: list[Any]
    level, stack = 0, stacks[0]
    state, is_backtrack_free = mission.start_state, True
    stack.append((mission.first_stage, (), mission.start_state, root, None, None))
    while True:
        if not stack:
            del stacks[level]
            if not stacks:
                return None
            stack = stacks[level := min(stacks)]
            continue
        if stack[-1][2] is not state:
            is_backtrack_free = False
        stage, env, state, table, trail, results = stack.pop()
        if stage is None:  # a loop's other methods, as (None, deferred rank, state, table, entries, seen call count)
            has_advanced = len(seen_calls) > results
            advance_count += has_advanced
            (stack if has_advanced else stacks[env]).extend(trail)
            continue
        while True:  # follow one method until a choice of method arises
            limits.node_count += 1
            if limits.node_count >= limits.next_check and limits.check_limits():
                if guidance == UNGUIDED:
                    min_rank = min(min_rank, landmarks[state & landmarks.mask].bit_count())
                previous_progress, progress = progress, (advance_count, min_rank)
                stalled_slices = stalled_slices + 1 if progress == previous_progress else 0
                yield (
                    (is_backtrack_free or not stalled_slices)
                    if guidance == UNGUIDED
                    else stalled_slices < MAX_STALLED_SLICES
                )
                is_backtrack_free = True
            if stage.is_branching:
                if results is None:
                    results = stage.run(state, env, tick)
                    if random:
                        results = _shuffle_prefix(results, random)
                if (result := next(results, None)) is None:
                    break
                stack.append((stage, env, state, table, trail, results))
                results = None
            elif (result := stage.run(state, env, tick)) is None:
                break
            call, env, state = result
            trail, next_stage = (trail, stage, result), stage.next
            if required := table.required:
                if next_stage is not None:
                    required ^= required & achievable.get_method_mask(next_stage)
                missing = required & landmarks[state & landmarks.mask]
                if missing and (stage.kind != TASK or missing & achievable[call] != missing):
                    break
            if stage.kind != TASK:
                if (avoid and call in avoid) or state & table.protected != table.protected:
                    break
                if next_stage is not None:
                    stage = next_stage
                    continue
                if table is root:
                    return _create_solution(trail, repeated_calls)
                if state in table.ends:
                    break
                table.ends[state], call = trail, None
                waiting = table.waiting.items()
                successors = [(s, e, state, t, (prefix, None, trail), None) for (s, e, t), prefix in waiting]
            elif next_stage is None:
                size = len(tail_calls)
                tail_calls.add((call, state, table))
                if len(tail_calls) == size:
                    if not table.ends:
                        repeated_calls.add((call, state))
                    break
                successors = [(first, call[1:], state, table, trail, None) for first in mission[call[0]]]
            else:
                continuation, protected = (next_stage, env, table), table.protected
                if stage.get_protected_mask:
                    protected |= stage.get_protected_mask(state, env, tick)
                subtable = tables.get(key := (call, state, protected, required))
                if subtable is None:
                    depth = -MISSION_CALL_DEPTH * stage.subtask_index if table is root else table.depth + 1
                    if guidance == MIN_DEPTH and stage.is_branching:
                        depth += landmarks.is_unrelated(call, state)
                    table = tables[key] = _Table(protected, required, depth)
                    table.waiting[continuation] = trail
                    successors = [(first, call[1:], state, table, None, None) for first in mission[call[0]]]
                elif continuation in subtable.waiting:
                    break
                else:
                    subtable.waiting[continuation] = trail
                    if not subtable.ends:
                        repeated_calls.add((call, state))
                    for end, subtrail in reversed(subtable.ends.items()):
                        stack.append((next_stage, env, end, table, (trail, None, subtrail), None))
                    break
            if random:
                random.shuffle(successors)
            if guidance != UNGUIDED:
                rank = landmark_weight * landmarks[state & landmarks.mask].bit_count()
                seen_key = call
                if guidance == MIN_DEPTH:
                    seen_key, rank = (call, rank), rank + table.depth
                if rank < min_rank:
                    min_rank = rank
                seen_facts = table.seen_facts.get(seen_key, 0)
                table.seen_facts[seen_key] = merged = seen_facts | state
                if guidance == CALL_NOVELTY:
                    seen_calls.add(call)
                    if seen_facts and stage.is_recursive:
                        deferred_rank = rank + NO_NOVELTY_PENALTY * (1 + (merged == seen_facts))
                        successors[1:] = [(None, deferred_rank, state, table, successors[:0:-1], len(seen_calls))]
                elif merged == seen_facts and seen_facts:
                    rank += 2 * NO_NOVELTY_PENALTY
                elif guidance == GLOBAL_NOVELTY:
                    seen_facts = global_seen_facts.get(novelty_key := (call or stage, rank), 0)
                    global_seen_facts[novelty_key] = merged = seen_facts | state
                    rank += NO_NOVELTY_PENALTY * (merged == seen_facts)
                if rank > level:
                    stacks[rank] += reversed(successors)
                    break
                stack = stacks[level := rank]
            stack += reversed(successors)
            break


def _create_solution(trail: Trail, repeated_calls: set[Any]) -> Solution:
    """Return the solution at `trail`. A repeated call on that path was still being decomposed, so it closed a cycle."""
    events = flatten_trail(trail)
    return Solution(events, {call[0] for _, (call, _, state) in events if (call, state) in repeated_calls})


def _shuffle_prefix(results: Iterator[Any], random: Random) -> Iterator[Any]:
    first = list(islice(results, SHUFFLED_BINDINGS))
    random.shuffle(first)
    return chain(first, results)
