"""Lets a robot that was interrupted between two locations resume moving.

No position fact holds for such a robot, so no action that requires `at(robot, here)` is applicable. It may start a move
as if from its last location, or return there as if from its destination. For all other purposes it is at neither.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from habitree.domains.logic.expressions import UndefinedError
from habitree.domains.logic.state import Atom, Changes, GroundAtom, State
from habitree.domains.model.actions import Step
from habitree.domains.model.location_facts import PositionFacts
from habitree.domains.plans.progress import PlanProgress


class TransitTracker:
    """Tracks the origin and the destination of each robot's last move.

    Args:
        position_facts: For each robot, the mutually exclusive atoms that give its location.
    """

    def __init__(self, position_facts: Iterable[PositionFacts]) -> None:
        self._alternatives = {position.prefix: position for position in position_facts}
        self._origins: dict[Atom, GroundAtom] = {}  # by prefix
        self._destinations: dict[Atom, GroundAtom] = {}

    def record_changes(self, changes: Changes, _is_reset: bool) -> None:
        """Record the locations that `changes` makes true as origins."""
        for atom in self._list_positions(changes):
            self._origins[atom[:-1]] = atom

    def record_departure(self, expected_changes: Changes) -> None:
        """Record the destination in the `expected_changes` of a step that starts."""
        for atom in self._list_positions(expected_changes):
            if atom != self._origins.get(atom[:-1]):
                self._destinations[atom[:-1]] = atom

    def list_start_positions(self, facts: State) -> Iterator[GroundAtom]:
        """Yield the positions from which a robot that has no location in `facts` may be assumed to start."""
        for prefix, origin in self._origins.items():
            if facts.get(origin) is None and not any(map(facts.get, atoms := self._list_atoms(origin, facts))):
                destination = self._destinations.get(prefix, origin)
                yield from [origin] if origin in atoms else []
                yield from (atom for atom in atoms if atom != origin and destination in (atom, origin))

    def get_start_facts(self, step: Step, facts: State) -> State:
        """Return `facts`, with a start position added if `step` is a permitted move that needs one."""
        for position in self.list_start_positions(facts):
            if step.predict_result(facts) is None and self.starts_with_move([step], facts, position):
                return _add_fact(facts, position)
        return facts

    def starts_with_move(self, steps: Sequence[Step], facts: State, position: GroundAtom) -> bool:
        """Return whether the first of `steps` that does not apply in `facts` is a permitted move from `position`."""
        atoms, facts = self._list_atoms(position, facts), facts.copy()
        for step in steps:
            if prediction := step.predict_result(facts):
                facts.apply_changes(prediction.changes)
                if any(map(facts.get, atoms)):
                    return True
            else:
                prediction = step.predict_result(_add_fact(facts, position))
                targets = {atom for atom in atoms if prediction and prediction.changes.get(atom)} - {position}
                return bool(targets) and self._origins[position[:-1]] in {position, *targets}
        return False

    def find_next_targets(self, steps: Iterable[Step], facts: State) -> list[GroundAtom]:
        """Return the positions that the first move among `steps` leads to."""
        for step in steps:
            with suppress(UndefinedError):
                if targets := self._list_positions(step.compute_outcome(facts).changes):
                    return targets
        return []

    def _list_positions(self, changes: Changes) -> list[GroundAtom]:
        prefixes = self._alternatives
        return [atom for atom in changes if atom[:-1] in prefixes and changes[atom]] if prefixes else []

    def _list_atoms(self, position: GroundAtom, facts: State) -> list[GroundAtom]:
        return self._alternatives[position[:-1]].list_atoms(facts.objects)


class StartPositionSearch:
    """Within one decision, retries planning from each possible start position if the sensed facts admit no plan."""

    def __init__(self, transit: TransitTracker) -> None:
        self.position: GroundAtom | None = None
        self._transit = transit
        self._untried: list[GroundAtom] | None = None

    def apply_position(self, facts: State) -> None:
        """Add the current `position` to `facts`, unless the robot has a location in them."""
        if self.position and self.position in self._transit.list_start_positions(facts):
            facts.apply_changes({self.position: True})

    def advance_search(self, proposed: PlanProgress | None, current: PlanProgress, facts: State) -> bool:
        """Return whether to plan again, for another `position`.

        After the last position comes None again, so that the failure that is reported is about the sensed facts.

        Args:
            proposed: The plan that was found for `position`, or None if there is none.
            current: The plan that has been followed. The target of its next move is never tried, since the planner
                would count that move as finished.
            facts: The facts without `position`.
        """
        transit = self._transit
        if self.position is None:
            if proposed is not None or self._untried is not None:
                return False
            self._untried = list(transit.list_start_positions(facts))
            if not self._untried:
                return False
            targets = transit.find_next_targets(_list_remaining_steps(current), facts)
            self._untried = [position for position in self._untried if position not in targets]
        elif proposed is not None and transit.starts_with_move(_list_remaining_steps(proposed), facts, self.position):
            return False
        self.position = self._untried.pop(0) if self._untried else None
        return True


def _list_remaining_steps(progress: PlanProgress) -> list[Step]:
    return [progress.plan.steps[index] for index in progress.list_remaining()]


def _add_fact(facts: State, atom: GroundAtom) -> State:
    facts = facts.copy()
    facts.apply_changes({atom: True})
    return facts
