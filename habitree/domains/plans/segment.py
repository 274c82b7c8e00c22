"""Segments: the executive follows a policy as a succession of ordinary plans, one for each node on its branch."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, fields
from typing import NamedTuple

from habitree.domains.logic.state import Call, Changes, State
from habitree.domains.logic.unknown import is_unknown
from habitree.domains.model.problem import Problem
from habitree.domains.model.tasks import Choice
from habitree.domains.plans.agenda import Agenda, FinishedStep
from habitree.domains.plans.plan import Branch, Plan
from habitree.domains.plans.policy import BranchPoint, Move, NodeKind, PolicyNode
from habitree.domains.plans.progress import PlanProgress

_PLACEHOLDER = Branch(Call(("(policy)",)), None)  # a plan without a decomposition would count as a learner's


class PendingChoice(NamedTuple):
    """A human's choice that has not been recognised yet.

    Attributes:
        node: The node that ends with the choice.
        agenda: The agenda in which the task is not decomposed.
        candidates: The indices of the options that are still possible. The segment belongs to the first.
        is_requested: Whether the human is asked to execute the steps of that option.
    """

    node: PolicyNode
    agenda: Agenda
    candidates: Sequence[int]
    is_requested: bool = False

    @property
    def point(self) -> BranchPoint:
        """The task, the human and the options."""
        assert self.node.branch_point is not None
        return self.node.branch_point


@dataclass(frozen=True, eq=False, kw_only=True)
class Segment(Plan):
    """The plan of a policy's `node`. Its `start` is the state that is predicted on the branch actually taken.

    Attributes:
        node: The node.
        agenda: The agenda before its moves. Its early steps are those that the segment does not contain.
        extensions: The root of the policy that continues from each frontier node. All segments of a policy share it.
        early_indices: The indices of the steps that had finished before the segment began.
        choice: The choice that leads to `node`, while that is only one of the candidates.
        restored_values: After a restart, the values that the facts had before a human began to act on a choice.
    """

    node: PolicyNode
    agenda: Agenda
    extensions: dict[PolicyNode, PolicyNode]
    early_indices: frozenset[int] = frozenset()
    choice: PendingChoice | None = None
    restored_values: Changes = field(default_factory=dict)

    @property
    def is_final(self) -> bool:
        """Whether the mission ends with this segment."""
        return self.node.kind is NodeKind.GOAL and self.choice is None

    @property
    def branching_node(self) -> PolicyNode:
        """The node whose branch point is next to be resolved."""
        return self.choice.node if self.choice else self.node

    def collect_continuing_tasks(self, problem: Problem) -> set[Call]:
        """Return the tasks that have begun by the end of this segment, and continue in a later one."""
        steps = (FinishedStep(step.call, {}, {}) for step in self.steps)
        agenda = self.choice.agenda if self.choice else self.agenda.apply_moves(problem, self.node.moves, steps)
        return {agenda.tasks[index].call for index in agenda.list_unfinished_tasks()}

    def list_successors(self, node: PolicyNode) -> list[PolicyNode]:
        """Return the node that follows each outcome of `node`, with the extended frontier nodes replaced."""
        return [self.extensions.get(outcome.node, outcome.node) for outcome in node.outcomes]


def create_segment(
    node: PolicyNode,
    agenda: Agenda,
    start: State,
    origin: Plan,
    choice: PendingChoice | None = None,
) -> Segment:
    """Return the segment of `node` from `start`. `origin` is its policy, or an earlier segment of that policy."""
    plan, early_indices, early_steps = node.plan, set[int](), []
    for early_step in agenda.early_steps:
        if (index := _match_early_step(plan, early_step, early_indices)) is None:
            early_steps.append(early_step)
        else:
            early_indices.add(index)
    attributes = {each.name: getattr(plan, each.name) for each in fields(Plan)}
    attributes |= {"start": start, "is_habit": origin.is_habit, "rules": origin.rules}
    if not plan.decomposition:
        attributes |= {"decomposition": [_PLACEHOLDER], "started_tasks": frozenset([0])}
    return Segment(
        **attributes,
        node=node,
        agenda=agenda._replace(early_steps=tuple(early_steps)),
        extensions=origin.extensions if isinstance(origin, Segment) else {},
        early_indices=frozenset(early_indices),
        choice=choice,
    )


def get_initial_progress(plan: Plan) -> PlanProgress:
    """Return the progress from which `plan` is followed."""
    progress = PlanProgress(plan)
    for index in plan.early_indices if isinstance(plan, Segment) else ():
        progress = progress.with_finished(index)
    return progress


def uses_atoms(plan: Plan, index: int, changes: Changes) -> bool:
    """Return whether the step at `index` reads or changes one of the atoms in `changes`."""
    reads, prediction = plan.analyses[index]
    return any(atom in reads or atom in prediction.changes for atom in changes)


def _match_early_step(plan: Plan, early_step: FinishedStep, matched: Collection[int]) -> int | None:
    """Return the index of the step that `early_step` stands for, unless a step before it depends on their order."""
    for index, step in enumerate(plan.steps):
        if index not in matched:
            if step.call == early_step.call:
                return index
            if uses_atoms(plan, index, early_step.changes):
                break
    return None


class PolicyPosition:
    """A point on a branch of a policy.

    Args:
        problem: The problem that the policy solves.
        progress: The progress of a `Segment`.
        facts: The current facts, which give the results of the finished observations.

    Attributes:
        expected_state: The facts that the policy predicts at this point.
    """

    def __init__(self, problem: Problem, progress: PlanProgress, facts: State) -> None:
        assert isinstance(progress.plan, Segment)
        self.problem, self.progress, self.segment = problem, progress, progress.plan
        self._facts, self._state = facts, progress.plan.start.copy()
        self._finished_steps = {index: self._apply_step(index) for index in progress.list_finished()}
        self.expected_state = self._state
        if self.segment.agenda.early_steps:
            self.expected_state = self._state.copy()
            for step in self.segment.agenda.early_steps:
                self.expected_state.apply_changes(step.changes)

    def compute_agenda(self) -> Agenda:
        """Return the agenda at this point. The tasks of the unfinished steps are not decomposed in it."""
        segment, finished = self.segment, self._finished_steps
        if segment.choice:
            steps = [step for index, step in finished.items() if index not in segment.early_indices]
            return _add_early_steps(segment.choice.agenda, steps)
        step_count = self.progress.prefix_length
        move_counts = [0, *(index + 1 for index, move in enumerate(segment.node.moves) if move.choice is None)]
        moves = segment.node.moves[: move_counts[step_count]]
        agenda = segment.agenda.apply_moves(self.problem, moves, finished.values())
        return _add_early_steps(agenda, [step for index, step in finished.items() if index >= step_count])

    def find_observed_option(self) -> int | None:
        """After the segment's last step, return the index of the observation that the facts agree with, or None."""
        point, facts = self.segment.node.branch_point, self._facts
        for index, option in enumerate(point.options if point else ()):
            assert not isinstance(option, Choice)
            if all(not is_unknown(facts, fact) and bool(facts.get(fact)) == holds for fact, holds in option):
                return index
        return None

    def enter_observed_branch(self, index: int) -> Segment:
        """Return the segment that follows the observation at `index`."""
        node = self.segment.list_successors(self.segment.node)[index]
        return create_segment(node, self._complete_agenda(), self._state, self.segment)

    def list_candidates(self, observed_steps: Sequence[FinishedStep] = ()) -> dict[int, Segment]:
        """Return, by the index of each option that the human may still choose, the segment that then follows.

        Args:
            observed_steps: The human's steps that have been sensed, and are not finished in `progress`.
        """
        segment = self.segment
        if segment.choice:
            choice, start = segment.choice._replace(agenda=self.compute_agenda()), segment.start
        else:
            choice = PendingChoice(segment.node, self._complete_agenda(), range(len(segment.node.outcomes)))
            start = self._state
        agenda, point, nodes = _add_early_steps(choice.agenda, observed_steps), choice.point, {}
        successors = segment.list_successors(choice.node)
        for index in choice.candidates:
            option = point.options[index]
            assert isinstance(option, Choice)
            chosen = agenda.apply_moves(self.problem, [Move(point.call, point.call_index, option)])
            nodes[index] = create_segment(successors[index], chosen, start, segment, choice._replace(agenda=agenda))
        early_count = max(len(each.early_indices) for each in nodes.values())
        return {index: each for index, each in nodes.items() if len(each.early_indices) == early_count}

    def _complete_agenda(self) -> Agenda:
        segment = self.segment
        return segment.agenda.apply_moves(self.problem, segment.node.moves, self._finished_steps.values())

    def _apply_step(self, index: int) -> FinishedStep:
        step, state = self.segment.steps[index], self._state
        observed = step.list_observed_facts(state) if step.action.observes else []
        changes = dict(self.segment.analyses[index].prediction.changes)
        previous_values = state.apply_changes(changes)
        if revealed := [fact for fact in observed if is_unknown(state, fact) and not is_unknown(self._facts, fact)]:
            values = [(fact, bool(self._facts.get(fact))) for fact in revealed]
            resolved = self.problem.uncertainty.resolve_facts(state, values)
            changes, previous_values = changes | resolved, state.apply_changes(resolved) | previous_values
        return FinishedStep(step.call, changes, previous_values)


def _add_early_steps(agenda: Agenda, steps: Sequence[FinishedStep]) -> Agenda:
    return agenda._replace(early_steps=(*agenda.early_steps, *steps))


def iterate_leading_steps(progress: PlanProgress, human: str) -> Iterator[int]:
    """Yield the indices of the steps that `human` can execute next in succession, without any other agent."""
    for index in progress.plan.streams.get(human, ()):
        if not progress.is_finished(index):
            if progress.plan.steps[index].robots or not progress.is_ready(index):
                return
            yield index
            progress = progress.with_finished(index)
