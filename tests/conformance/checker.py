"""Checks an executed trace against a domain's data. It shares no code with habitree.

The checker tracks every position in a decomposition that explains the trace so far. After a failure or an event, a
begun task may be decomposed again, and the new decomposition may omit the actions that were executed.
"""

from collections import Counter
from typing import NamedTuple

from tests.conformance.domains import DOSES, ITEMS, apply_effects, ground_atom, ground_literals

CHARGED = ("charged",)


class Position(NamedTuple):
    """`frames` has a pair of a task's call and its remaining subtasks for each begun task, outermost first."""

    frames: tuple
    has_restarted: bool = False


def find_violation(domain, log, is_cut_short):
    """Return a description of the first violation in a mission's log, or None."""
    return _TraceChecker(domain).find_violation(log, is_cut_short)


class _TraceChecker:
    def __init__(self, domain):
        self._domain = domain
        self._executed = Counter()
        self._happened = set()  # the calls whose effects someone else has brought about
        self._changed_atoms = set()  # by the executed actions

    def find_violation(self, log, is_cut_short):
        positions = {Position(((None, tuple(self._domain.mission)),))}
        expected_facts, is_disturbed = log.attempts[0].start_facts if log.attempts else log.final_facts, False
        for index, attempt in enumerate(log.attempts):
            call, facts, name = attempt.call, attempt.start_facts, f"attempt {index}, {attempt.call}"
            is_disturbed |= facts != expected_facts or (attempt.outcome == "succeeded" and attempt.end_facts != facts)
            if is_disturbed:
                positions = self._add_restarts(positions, facts)
            if not self._advance_positions(positions, facts, call):
                return f"{name}, belongs to no decomposition"
            after = apply_effects(self._domain, call, facts)
            if not self._can_complete(self._advance_positions(positions, facts, call), after):
                return f"{name}, started although no plan continues it"
            if attempt.outcome != "succeeded":
                is_disturbed = True
                continue
            end_facts = attempt.end_facts - {CHARGED} | facts & {CHARGED}  # values are checked when a step starts
            if end_facts != facts:
                positions = self._add_restarts(positions, attempt.end_facts)
            positions = self._advance_positions(positions, end_facts, call) | self._advance_positions(
                positions, attempt.end_facts, call
            )
            if not positions:
                return f"{name}, continued although its method no longer applied"
            self._executed[call] += 1
            self._changed_atoms |= after ^ facts
            if call[0] in DOSES and self._executed[call] > self._count_occurrences(call, self._domain.mission):
                return f"{name}, repeated an irreversible action"
            is_disturbed = attempt.end_facts != facts
            expected_facts = apply_effects(self._domain, call, attempt.end_facts)
        if is_cut_short or _is_satisfied(self._domain.goal, log.final_facts):
            return None
        if self._can_complete(positions, log.final_facts, may_omit=False) and not self._executed:
            return "the mission failed although a plan exists"
        return None

    def _add_restarts(self, positions, facts):
        for call in self._list_calls():
            action = self._domain.actions[call[0]]
            effects = ground_literals(action.effects, x=call[-1])
            is_effective = any(value for _, value in effects) and apply_effects(self._domain, call, facts) == facts
            if is_effective and not _is_satisfied(ground_literals(action.conditions, x=call[-1]), facts):
                self._happened.add(call)
        restarts = set()
        for frames, _ in positions:
            restarts.add(Position(((None, tuple(self._domain.mission)),), True))
            for depth, (task, _) in enumerate(frames[1:], 1):
                parent, remaining = frames[depth - 1]
                restarts.add(Position((*frames[: depth - 1], (parent, (task, *remaining))), True))
        return positions | restarts

    def _advance_positions(self, positions, facts, call):
        """Return the positions after `call`, wherever it may be the next action."""
        return {position for action, position in self._iterate_next_actions(positions, facts) if action == call}

    def _can_complete(self, positions, facts, may_omit=True):
        pending = [(position, facts) for position in positions]
        visited = set(pending)
        while pending:
            position, facts = pending.pop()
            for call, following in self._iterate_next_actions([position], facts, may_omit):
                if call is None and _is_satisfied(self._domain.goal, facts):
                    return True
                if call and (node := (following, apply_effects(self._domain, call, facts))) not in visited:
                    visited.add(node)
                    pending.append(node)
        return False

    def _iterate_next_actions(self, positions, facts, may_omit=True):
        """Yield each action that may come next, or None for the end of the mission, with the position after it."""
        pending = [(position, False) for position in positions]
        visited = set(pending)
        while pending:
            (frames, has_restarted), must_omit = pending.pop()
            (task, remaining), successors = frames[-1], []
            if not remaining and len(frames) == 1:
                yield from [] if must_omit else [(None, None)]
            elif not remaining:
                successors.append((frames[:-1], must_omit))
            elif (call := remaining[0])[0] in self._domain.actions:
                following = (*frames[:-1], (task, remaining[1:]))
                conditions = ground_literals(self._domain.actions[call[0]].conditions, x=call[-1])
                if not must_omit and _is_satisfied(conditions, facts):
                    yield call, Position(following, has_restarted)
                if may_omit and (call in self._happened or (has_restarted and call in self._executed)):
                    successors.append((following, False))
            else:
                outer = frames[:-1] if call == task else (*frames[:-1], (task, remaining[1:]))  # a tail call
                for conditions, subtasks in self._iterate_methods(call):
                    false_atoms = {atom for atom, value in conditions if (atom in facts) != value}
                    is_rolled_back = has_restarted and may_omit and false_atoms <= self._changed_atoms
                    # A method whose guard fails must have begun earlier, so its next action must be an omitted one.
                    is_waived = bool(false_atoms) and not is_rolled_back
                    successors.append(((*outer, (call, subtasks)), must_omit or is_waived))
            for successor in ((Position(frames, has_restarted), flag) for frames, flag in successors):
                if successor not in visited:
                    visited.add(successor)
                    pending.append(successor)

    def _iterate_methods(self, call):
        for method in self._domain.tasks[call[0]].methods:
            for item in ITEMS[: 1 + method.has_choice]:
                subtasks = tuple(ground_atom(atom, x=call[-1], y=item) for atom in method.subtasks)
                yield ground_literals(method.conditions, x=call[-1], y=item), subtasks

    def _list_calls(self):
        for name, action in self._domain.actions.items():
            yield from [(name, item) for item in ITEMS] if action.has_parameter else [(name,)]

    def _count_occurrences(self, action, calls):
        """Return the most occurrences of `action` in any decomposition of `calls`."""
        return sum(
            max(self._count_occurrences(action, subtasks) for _, subtasks in self._iterate_methods(call))
            if call[0] in self._domain.tasks
            else call == action
            for call in calls
            if call != ("sweep",)
        )


def _is_satisfied(literals, facts):
    return all((atom in facts) == value for atom, value in literals)
