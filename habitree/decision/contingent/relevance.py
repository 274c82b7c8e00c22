"""Relevance analysis: which atoms the rest of a mission may read. States that agree on them share a policy."""

from collections.abc import Iterable

from habitree.domains.logic.state import Atom, Call, ground_pattern
from habitree.domains.model.problem import Problem
from habitree.domains.model.read_patterns import PatternSet, ReadPatterns, anonymize_variables


class Relevance:
    """Over-approximates the atoms of `problem` that any decomposition of some calls reads.

    Attributes:
        free_reads: What the actions read that need no task: the observing ones, or all if there is no mission.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._reads = ReadPatterns(problem)
        self._by_call: dict[Call, set[Atom]] = {}
        self._by_calls: dict[tuple[Call, ...], PatternSet] = {}
        self._direct: dict[Call | None, PatternSet] = {}
        free_actions = (action for action in problem.actions.values() if action.observes or not problem.mission)
        free_calls = ((action.name, *"?" * len(action.params)) for action in free_actions)
        free_patterns = set[Atom]().union(*map(self._reads.list_patterns, free_calls))
        self.free_reads = PatternSet(problem, free_patterns)
        self._common = self._reads.global_patterns | free_patterns

    def find_relevant_atoms(self, calls: tuple[Call, ...]) -> PatternSet:
        """Return the atoms that `calls`, their subtasks, the goal or an action outside the tasks may read."""
        if (atoms := self._by_calls.get(calls)) is None:
            patterns = self._common.union(*map(self._collect_patterns, calls))
            atoms = self._by_calls[calls] = PatternSet(self._problem, patterns)
        return atoms

    def find_direct_reads(self, call: Call | None) -> PatternSet:
        """Return the atoms that `call` reads without its subtasks. None stands for the goal."""
        if call not in self._direct:
            patterns = self._reads.list_patterns(call) if call else self._reads.global_patterns
            self._direct[call] = PatternSet(self._problem, patterns)
        return self._direct[call]

    def _collect_patterns(self, call: Call) -> set[Atom]:
        if call not in self._by_call:
            self._by_call[call] = set().union(*map(self._reads.list_patterns, list_descendants(self._problem, [call])))
        return self._by_call[call]


def list_descendants(problem: Problem, calls: Iterable[Atom]) -> list[Atom]:
    """Return `calls`, and every call in any of their decompositions. An argument that a method chooses is `?`."""
    descendants = list(seen := dict.fromkeys(calls))
    for call in descendants:
        if task := problem.tasks.get(call[0]):
            arguments = task.bind_arguments(Call(call))
            for pattern in (pattern for method in task.methods for pattern in method.subtasks):
                if (subtask := anonymize_variables(ground_pattern(pattern, arguments))) not in seen:
                    seen[subtask] = None
                    descendants.append(subtask)
    return descendants
