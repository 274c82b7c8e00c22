"""The goal agenda: which goals are finished, which may be next under the orderings, and which of those are near."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from heapq import heappop, heappush
from typing import NamedTuple

from habitree.decision.goal_rules.conditions import ground_literal, is_satisfied, split_conjunction
from habitree.decision.goal_rules.fact_index import FactIndex
from habitree.decision.goal_rules.operators import Literal
from habitree.decision.goal_rules.rules import GoalOrdering
from habitree.domains.logic.expressions import Expression, build_conjunction
from habitree.domains.logic.state import Atom, Binding, Facts, ground_pattern, match_pattern
from habitree.domains.logic.substitution import substitute_variables

MAX_VISITED_ATOMS = 800  # in the search for nearby goals


class Goal(NamedTuple):
    """A conjunct of the goal: `expression` under `binding`, which is also `literal` unless it is compound."""

    expression: Expression
    binding: Binding
    literal: Literal | None


def split_goal(condition: Expression, state: Facts) -> list[Goal]:
    """Return the conjuncts of `condition`."""
    return [Goal(*part, ground_literal(*part)) for part in split_conjunction(condition, {}, state)]


def build_goal_condition(goals: Iterable[Goal]) -> Expression:
    """Return the conjunction of `goals`."""
    return build_conjunction([substitute_variables(goal.expression, goal.binding) for goal in goals])


def find_ordered_pairs(ordering: GoalOrdering, goals: Sequence[Goal], facts: FactIndex) -> Iterator[tuple[int, int]]:
    """Yield the indices of each two of `goals` that `ordering` orders."""
    first, second, present, absent = ordering
    if any(len(next(iter(facts.atoms_by_name[link[0]]), link)) != len(link) for link in (present, absent) if link):
        return  # the predicate has been edited since
    atoms = [(index, goal.literal[0]) for index, goal in enumerate(goals) if goal.literal and goal.literal[1]]
    shared = [term for term in second[1:] if term in first or term in present]
    followers = defaultdict(list)
    for index, atom in atoms:
        binding: Binding = {}
        if match_pattern(second, atom, binding) and not (absent and any(_match_facts(absent, binding, facts))):
            followers[tuple(map(binding.get, shared))].append(index)
    for index, atom in atoms:
        if match_pattern(first, atom, binding := {}):
            matches = _match_facts(present, binding, facts) if present else [binding]
            for key in {tuple(map(match.get, shared)): None for match in matches}:
                yield from ((index, follower) for follower in followers.get(key, ()) if follower != index)


def _match_facts(pattern: Atom, binding: Binding, facts: FactIndex) -> Iterator[Binding]:
    positions = tuple(position for position, term in enumerate(pattern) if term in binding)
    ground = ground_pattern(pattern, binding)
    for atom in facts.get_index(pattern[0], positions).get(tuple(ground[position] for position in positions), ()):
        if match_pattern(pattern, atom, extended := dict(binding)):
            yield extended


class Agenda:
    """Tracks `goals` by index. A goal is finished, and protected, once it holds and its predecessors are finished.

    Attributes:
        ready: The goals that are false, and whose predecessors are finished.
        finished: The finished goals.
    """

    def __init__(self, goals: Sequence[Goal], orderings: Iterable[GoalOrdering], facts: FactIndex) -> None:
        self.goals, self._facts = goals, facts
        self._successors: list[list[int]] = [[] for _ in goals]
        for ordering in orderings:
            for first, second in find_ordered_pairs(ordering, goals, facts):
                self._successors[first].append(second)
        self._goals_by_object: defaultdict[str, list[int]] = defaultdict(list)
        self._goals_by_atom: defaultdict[Atom, list[int]] = defaultdict(list)
        for index, goal in enumerate(goals):
            self._goals_by_atom[goal.literal[0] if goal.literal else ()].append(index)
            for name in goal.literal[0][1:] if goal.literal else goal.binding.values():
                self._goals_by_object[name].append(index)
        self.ready: dict[int, None] = {}
        self.finished: dict[int, None] = {}
        self._blocker_counts: list[int] = []
        self.reopen_goals()

    def is_satisfied(self, index: int) -> bool:
        """Return whether the goal `index` holds."""
        return is_satisfied(self.goals[index].expression, self.goals[index].binding, self._facts.state)

    def release_goals(self) -> None:
        """Stop protecting the finished goals. Call `reopen_goals` after the steps that may undo them."""
        self._facts.protect_literals(filter(None, (self.goals[index].literal for index in self.finished)), -1)
        self.finished.clear()

    def reopen_goals(self) -> None:
        """Classify every goal anew."""
        self.release_goals()
        self._blocker_counts = [0] * len(self.goals)
        for successors in self._successors:
            for index in successors:
                self._blocker_counts[index] += 1
        self.ready = {index: None for index, count in enumerate(self._blocker_counts) if not count}
        self._finish_goals(list(self.ready))

    def update_goals(self, changed_atoms: Iterable[Atom]) -> None:
        """Finish the goals that have become true with `changed_atoms`."""
        self._finish_goals([index for atom in ((), *changed_atoms) for index in self._goals_by_atom.get(atom, ())])

    def iterate_nearby(self, objects: Iterable[str], candidates: Collection[int]) -> Iterator[int]:
        """Yield `candidates`, first those that a short chain of facts links to `objects`.

        An object that is in many facts, such as a colour, counts as a long link.
        """
        atoms_by_object, goals_by_object = self._facts.atoms_by_object, self._goals_by_object
        yielded: set[int] = set()
        queue: list[tuple[int, str]] = []
        reached: set[str] = set()

        def enqueue_objects(names: Iterable[str], distance: int) -> None:
            for name in names:
                if name not in reached:
                    reached.add(name)
                    heappush(queue, (distance + len(atoms_by_object[name]) + len(goals_by_object[name]), name))

        enqueue_objects(objects, 0)
        visited_count = 0
        while queue and visited_count < MAX_VISITED_ATOMS and len(yielded) < len(candidates) - 1:
            distance, name = heappop(queue)
            for index in goals_by_object[name]:
                if index in candidates and index not in yielded:
                    yielded.add(index)
                    yield index
            visited_count += len(atoms_by_object[name])
            enqueue_objects([term for atom in atoms_by_object[name] for term in atom[1:]], distance)
        yield from (index for index in candidates if index not in yielded)

    def _finish_goals(self, pending: list[int]) -> None:
        for index in pending:
            if index in self.ready and self.is_satisfied(index):
                del self.ready[index]
                self.finished[index] = None
                self._facts.protect_literals(filter(None, [self.goals[index].literal]))
                for successor in self._successors[index]:
                    self._blocker_counts[successor] -= 1
                    if not self._blocker_counts[successor]:
                        self.ready[successor] = None
                        pending.append(successor)
        if not self.ready and len(self.finished) < len(self.goals):  # the orderings form a cycle
            self.ready = {index: None for index in range(len(self.goals)) if index not in self.finished}
            self._blocker_counts = [-1] * len(self.goals)
            self._finish_goals(list(self.ready))
