"""Matching executed steps against a new decomposition, so that a repair does not execute them again."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from habitree.decision.htn.history import find_enclosing_tasks
from habitree.domains.logic.state import Atom, Call, Changes, GroundAtom, State, filter_matching_atoms, ground_pattern
from habitree.domains.model.problem import Problem, StateAfterAction
from habitree.domains.plans.method_guards import MethodGuards
from habitree.domains.plans.plan import ExecutedStep, Plan, StepAnalysis
from habitree.domains.plans.plan_builder import analyse_step

MAX_PARTIAL_ROLLBACKS = 4


class Candidate(NamedTuple):
    """An executed `step`, and by name the innermost calls of the unfinished tasks that it was executed for."""

    step: ExecutedStep
    open_tasks: Mapping[str, Call]


class Match(NamedTuple):
    """A new decomposition, without the steps that need not be executed again.

    Attributes:
        plan: The plan with the whole decomposition.
        candidate_indices: By branch index, the index of the candidate that a step matches.
        analyses: By branch index, the analysis of each step that is to be executed.
        started_tasks: The branch indices of the tasks whose next step is omitted.
    """

    plan: Plan
    candidate_indices: Mapping[int, int]
    analyses: Mapping[int, StepAnalysis]
    started_tasks: Collection[int]


class _Violation(NamedTuple):
    """The `patterns` of a failed condition, and the `undone_atoms` of each omitted step before it."""

    patterns: Sequence[Atom]
    undone_atoms: Mapping[int, Sequence[GroundAtom]]


def iterate_start_states(state: State, candidates: Sequence[Candidate]) -> Iterator[tuple[State, set[int]]]:
    """Yield the states from which to search for a new decomposition.

    The first has every executed step rolled back, to find a decomposition that continues what was executed. The second
    is `state` itself. The others have only the first few steps rolled back, for those that cannot be executed twice.

    Yields:
        A state, and the indices of the `candidates` that are rolled back in it.
    """
    fingerprints = set[int]()
    counts = [len(candidates), 0, *range(1, min(len(candidates), MAX_PARTIAL_ROLLBACKS + 1))]
    for count in counts:
        start, indices = state.copy(), set[int]()
        for index in reversed(range(count)):
            step = candidates[index].step
            if not _list_undone_atoms(step, start) and start.apply_changes(_invert_changes(step, start)):
                indices.add(index)
        if start.fingerprint == state.fingerprint:
            indices.clear()
        if start.fingerprint not in fingerprints:
            fingerprints.add(start.fingerprint)
            yield start, indices


class StepMatcher:
    """Omits the executed steps from `plan`, except those whose effect has been undone and is still needed."""

    def __init__(self, problem: Problem, plan: Plan, state: State, candidates: Sequence[Candidate]) -> None:
        self._problem, self._plan, self._state, self._candidates = problem, plan, state, candidates
        self._guards = MethodGuards(problem, plan)
        self._candidate_indices = self._assign_candidates() if candidates else {}

    def match_steps(self, required: set[int]) -> Match | None:
        """Return the match, or None if the plan does not work without repeating a step whose effects hold.

        Args:
            required: The indices of the candidates that the plan must contain.
        """
        if not required.issubset(self._candidate_indices.values()):
            return None
        repeated: set[int] = set()
        while isinstance(result := self._simulate_plan(repeated), _Violation):
            patterns, undone = result
            provider = max((i for i, atoms in undone.items() if filter_matching_atoms(patterns, atoms)), default=None)
            if provider is None:
                return None
            repeated.add(provider)
        for index in sorted(repeated, reverse=True):  # patterns overestimate what a condition needs
            if isinstance(smaller := self._simulate_plan(repeated - {index}), Match):
                repeated, result = repeated - {index}, smaller
        return result

    def _assign_candidates(self) -> dict[int, int]:
        """Assign to each step the first unused candidate with its call, unless that was executed for another task.

        A step of task(a) does not match an equal step of task(b) if task(a) has finished or is still in the plan.
        """
        branches, enclosing = self._plan.decomposition, find_enclosing_tasks(self._plan.decomposition)
        calls = {branch.call for branch in branches}
        unused: dict[Call, dict[int, Mapping[str, Call]]] = {}
        for index, (step, open_tasks) in enumerate(self._candidates):
            kept_tasks = {name: call for name, call in open_tasks.items() if call in calls}
            unused.setdefault(step.call, {})[index] = {**kept_tasks, **step.finished_tasks}
        assigned = {}
        for index, branch in enumerate(branches):
            tasks = [branches[task].call for task in enclosing[branch.parent].values()]
            for candidate, scope in unused.get(branch.call, {}).items():
                if all(scope.get(call[0], call) == call for call in tasks):
                    assigned[index] = candidate
                    del unused[branch.call][candidate]
                    break
        return assigned

    def _simulate_plan(self, repeated: set[int]) -> Match | _Violation:
        """Check the plan from the current state, with only the matched steps in `repeated` executed again.

        A step whose effects those revert is executed again too, as when a door is closed after it is opened again.
        """
        branches, state = self._plan.decomposition, self._state.copy()
        started, partly_executed = self._find_started_tasks(self._candidate_indices.keys() - repeated)
        analyses: dict[int, StepAnalysis] = {}
        undone: dict[int, list[GroundAtom]] = {}
        reverted: set[GroundAtom] = set()
        last_index = last_executed = None
        for index, branch in enumerate(branches):
            if branch.step is None:
                needs_check = self._candidate_indices and index not in partly_executed
                if needs_check and not self._guards.is_satisfied(index, state):
                    return _Violation(self._guards.get_patterns(index), undone)
                continue
            step, last_index = self._plan.steps[branch.step], index
            analysis = analyse_step(step, state)
            if index in self._candidate_indices and index not in repeated:
                executed = self._candidates[self._candidate_indices[index]].step
                undone[index] = _list_undone_atoms(executed, state)
                facts = {atom for atom in _list_changed_atoms(executed) if atom[0] not in self._problem.values}
                if not (analysis and facts and facts <= reverted.intersection(undone[index])):
                    continue
                del undone[index]
            if analysis is None:
                patterns = step.action.when.list_patterns()
                return _Violation([ground_pattern(pattern, step.binding) for pattern in patterns], undone)
            changed = state.apply_changes(analysis.prediction.changes)
            reverted.update(changed if index in self._candidate_indices else ())
            analyses[index], last_executed = analysis, branch.call
        goal = self._problem.done
        if goal and not goal.evaluate(StateAfterAction(state, last_executed) if last_executed else state, {}):
            if last_index is not None and last_index in undone:  # the goal may name the last action itself
                undone[last_index].append(GroundAtom(branches[last_index].call))
            return _Violation(goal.list_patterns(), undone)
        return Match(self._plan, self._candidate_indices, analyses, started)

    def _find_started_tasks(self, omitted: set[int]) -> tuple[set[int], set[int]]:
        """Return the tasks whose next step is in `omitted`; and those together with the tasks that contain one."""
        branches, started, containing, is_next_omitted = self._plan.decomposition, set[int](), set(omitted), False
        for index in reversed(range(len(branches) if omitted else 0)):
            if branches[index].step is not None:
                is_next_omitted = index in omitted
            elif is_next_omitted:
                started.add(index)
            if index in containing and (parent := branches[index].parent) is not None:
                containing.add(parent)
        return started, started | containing


def _list_changed_atoms(step: ExecutedStep) -> list[GroundAtom]:
    return [atom for atom, value in step.changes.items() if value != step.previous_values[atom]]


def _list_undone_atoms(step: ExecutedStep, state: State) -> list[GroundAtom]:
    """Return the atoms whose change by `step` is undone. A number that kept changing in that direction is not."""
    undone = []
    for atom, value in step.changes.items():
        current, previous = state.get(atom), step.previous_values[atom]
        if current != value and (None in (current, previous, value) or (current - value) * (value - previous) <= 0):  # type: ignore[operator]
            undone.append(atom)
    return undone


def _invert_changes(step: ExecutedStep, state: State) -> Changes:
    """Return the changes that roll back `step`, whose effects hold in `state`."""
    inverse: Changes = {}
    for atom in _list_changed_atoms(step):
        value, previous = step.changes[atom], step.previous_values[atom]
        inverse[atom] = previous if value is None or previous is None else previous + (state[atom] - value)
    return inverse
