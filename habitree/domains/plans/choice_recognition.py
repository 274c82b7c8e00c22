"""Recognises a human's choice from the sensed effects of the steps with which each option begins."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from habitree.domains.logic.state import Call, Changes, GroundAtom, State
from habitree.domains.model.actions import Step
from habitree.domains.plans.agenda import FinishedStep
from habitree.domains.plans.policy import NodeKind, PolicyNode
from habitree.domains.plans.progress import PlanProgress
from habitree.domains.plans.segment import PolicyPosition, Segment, get_initial_progress, iterate_leading_steps


class Evidence(NamedTuple):
    """The net `changes` that show that a human has executed `steps` for the option at `option_index`."""

    option_index: int
    steps: Sequence[FinishedStep]
    changes: Changes


class ChoiceRecognizer:
    """The options of the choice at `position`, which is pending or follows the finished segment.

    Args:
        position: The position in the policy.
        is_sensed: Returns whether perception reports an atom.

    Attributes:
        candidates: By the index of each possible option, the segment that follows it.
        common_calls: The calls that may start now, whichever of them the human chooses.
        evidence: What would be sensed after each succession of the human's next steps.
    """

    def __init__(self, position: PolicyPosition, is_sensed: Callable[[GroundAtom], bool] = lambda _: True) -> None:
        self.position, self._is_sensed = position, is_sensed
        point = position.segment.branching_node.branch_point
        assert point is not None
        assert point.human is not None
        self.human = point.human
        self.candidates = position.list_candidates()
        self._progress = {index: get_initial_progress(segment) for index, segment in self.candidates.items()}
        self.common_calls = set.intersection(*map(_collect_ready_calls, self._progress.values()))
        self.evidence = [
            evidence
            for index, progress in self._progress.items()
            for each in self._iterate_nested_progress(progress, self.candidates[index].node, set())
            for evidence in self._iterate_evidence(index, each)
        ]

    def find_evidence(self, facts: State, started_calls: Collection[Call] = ()) -> Evidence | None:
        """Return the largest evidence that `facts` shows, and then the nearest. That of `started_calls` is ignored."""
        expected_state = self.position.expected_state
        sensed = (
            evidence
            for evidence in self.evidence
            if evidence.steps[0].call not in started_calls
            and all(_has_changed(expected_state.get(a), new, facts.get(a)) for a, new in evidence.changes.items())
        )

        def compute_rank(evidence: Evidence) -> tuple[int, float]:
            errors = (abs(facts.get(atom, 0) - (value or 0)) for atom, value in evidence.changes.items())
            return -len(evidence.changes), sum(errors)

        return min(sensed, key=compute_rank, default=None)

    def list_next_steps(self) -> dict[int, Step | None]:
        """Return, for each candidate, the human's next step if perception would show it, and otherwise None."""
        steps: dict[int, Step | None] = dict.fromkeys(self.candidates)
        for evidence in self.evidence:
            if len(evidence.steps) == 1 and steps[evidence.option_index] is None:
                own_steps, call = self.candidates[evidence.option_index].steps, evidence.steps[0].call
                steps[evidence.option_index] = next((step for step in own_steps if step.call == call), None)
        return steps

    def apply_evidence(self, evidence: Evidence) -> Segment:
        """Return the segment in which the steps of `evidence` have finished."""
        indices = {
            other.option_index
            for other in self.evidence
            if [step.call for step in other.steps] == [step.call for step in evidence.steps]
        }
        candidates = self.position.list_candidates(evidence.steps)
        return select_segment({index: each for index, each in candidates.items() if index in indices} or candidates)

    def _iterate_nested_progress(
        self, progress: PlanProgress, node: PolicyNode, visited: set[PolicyNode]
    ) -> Iterator[PlanProgress]:
        """Yield `progress`, and the starts of the options of the same human's choices that follow without a step."""
        yield progress
        visited.add(node)
        if not node.plan.steps and node.branch_point and node.branch_point.human == self.human:
            for successor in self.position.segment.list_successors(node):
                if successor not in visited:
                    yield from self._iterate_nested_progress(PlanProgress(successor.plan), successor, visited)

    def _iterate_evidence(self, option_index: int, progress: PlanProgress) -> Iterator[Evidence]:
        plan, state = progress.plan, self.position.expected_state
        steps: list[FinishedStep] = []
        values: Changes = {}
        for index in iterate_leading_steps(progress, self.human):
            changes = plan.analyses[index].prediction.changes
            previous_values = {atom: values.get(atom, state.get(atom)) for atom in changes}
            steps, values = [*steps, FinishedStep(plan.steps[index].call, changes, previous_values)], values | changes
            if net := {atom: new for atom, new in values.items() if new != state.get(atom) and self._is_sensed(atom)}:
                yield Evidence(option_index, steps, net)


def select_segment(candidates: Mapping[int, Segment], is_requested: bool = False) -> Segment:
    """Return the segment of the first of `candidates`. Its choice stays pending unless there is no other."""
    segment = next(iter(candidates.values()))
    assert segment.choice is not None
    choice = segment.choice._replace(candidates=list(candidates), is_requested=is_requested)
    return replace(segment, choice=choice if len(candidates) > 1 else None)


def is_at_choice(progress: PlanProgress) -> bool:
    """Return whether `progress` has finished a segment that ends with a choice, whose branches are all planned."""
    segment = progress.plan
    if not (isinstance(segment, Segment) and progress.is_complete and segment.choice is None):
        return False
    successors = segment.list_successors(segment.node)
    return segment.node.kind is NodeKind.CHOICE and all(node.kind is not NodeKind.FRONTIER for node in successors)


def _collect_ready_calls(progress: PlanProgress) -> set[Call]:
    return {progress.plan.steps[index].call for index in progress.list_remaining() if progress.is_ready(index)}


def _has_changed(previous: float | None, expected: float | None, sensed: float | None) -> bool:
    """Return whether `sensed` is the `expected` value. A number only has to change in that direction."""
    if previous is None or expected is None or sensed is None:
        return (sensed is None) == (expected is None)
    return (sensed - previous) * (expected - previous) > 0
