"""Follows a policy from segment to segment: resolves its branch points, and extends its frontier."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

from py_trees.behaviour import Behaviour

from habitree.behaviours.nodes.step_tree import StepTree
from habitree.behaviours.runtime.context import Context
from habitree.behaviours.runtime.decision_log import Outcome
from habitree.behaviours.runtime.deliberation import Deliberation
from habitree.common.clock import CountdownTimer
from habitree.common.event_logging import step_logger
from habitree.decision.contingent.extension import PolicyExtender
from habitree.domains.logic.state import Call, GroundAtom
from habitree.domains.logic.unknown import is_marker
from habitree.domains.model.actions import Prediction
from habitree.domains.model.human_beliefs import is_belief
from habitree.domains.model.problem import Problem
from habitree.domains.model.tasks import Choice
from habitree.domains.plans.agenda import FinishedStep
from habitree.domains.plans.choice_recognition import ChoiceRecognizer, is_at_choice, select_segment
from habitree.domains.plans.policy import NodeKind, Policy, PolicyNode
from habitree.domains.plans.progress import PlanProgress
from habitree.domains.plans.segment import PolicyPosition, Segment
from habitree.robots.world import HumanChoice


class Transition(NamedTuple):
    """The next `segment`, the `option_index` if that resolves the branch point, and the human's `observed_steps`."""

    segment: Segment
    option_index: int | None = None
    observed_steps: Collection[FinishedStep] = ()


class PolicyFollower:
    """Decides which segment follows the current one. It searches only to extend a frontier, and never in the tick.

    It is the `StepOwner` of the steps that a human executes unasked.

    Args:
        context: The executive's services.
        problem: The problem that the policy solves.
        get_progress: Returns the progress of the executor's plan.
    """

    expert, rationale = "human", "their own choice"

    def __init__(self, context: Context, problem: Problem, get_progress: Callable[[], PlanProgress]) -> None:
        self._context, self._problem, self._get_progress = context, problem, get_progress
        self._recognizer: ChoiceRecognizer | None = None
        self._timer: CountdownTimer | None = None  # from the time at which the world was notified of the choice
        self._timed_choice: object = None
        self._notification_time = 0.0
        self._extension: tuple[PolicyExtender, Deliberation] | None = None

    def allows_step(self, call: Call) -> bool:
        """Return whether `call` may start. Until a choice is recognised, it must be common to all the options."""
        segment = self._get_progress().plan
        if not (isinstance(segment, Segment) and segment.choice):
            return True
        recognizer = self._get_recognizer()
        is_requested = segment.choice.is_requested and not self._problem.create_step(call).robots
        return is_requested or call in recognizer.common_calls

    def poll_transition(self, started_calls: Collection[Call]) -> Transition | None:
        """Return the transition that the facts call for, or None. `started_calls` are those of the running steps."""
        context, progress = self._context, self._get_progress()
        segment = progress.plan
        assert isinstance(segment, Segment)
        self._extend_frontier(segment)
        if not context.has_current_facts:
            return None
        if segment.choice:
            return self._poll_choice(segment, started_calls)
        if is_at_choice(progress):
            return _create_transition(self._get_recognizer().candidates)
        if progress.is_complete and segment.node.kind is NodeKind.OBSERVATION:
            position = PolicyPosition(self._problem, progress, context.state)
            index = position.find_observed_option()
            if index is not None and segment.list_successors(segment.node)[index].kind is not NodeKind.FRONTIER:
                return Transition(position.enter_observed_branch(index), index)
        return None

    def record_transition(self, node: PolicyNode, transition: Transition, parent: Behaviour) -> None:
        """Record a transition at the branch point of `node`. `parent` is the behaviour that has made it."""
        context, point = self._context, node.branch_point
        assert point is not None
        for call, changes, previous_values, _ in transition.observed_steps:
            tree = StepTree(self._problem.create_step(call), self, context)
            tree.parent = parent
            start_time = self._notification_time if self._timer else context.clock.now()
            tree.record_observed(Prediction(changes, 0.0, 0.0), previous_values, start_time)
        if transition.option_index is not None:
            step_logger.info("%s", point.format_option(transition.option_index))
            context.choice_statistics.record_outcome(point, transition.option_index)
        context.journal_hooks.record_progress(parent)
        self._timer = None

    def suspend(self) -> None:
        """Restart the timeout of a pending choice on resumption."""
        self._timer = None

    def discard_extension(self) -> None:
        """Cancel the search for an extension, if one is running."""
        if self._extension:
            self._extension[1].discard_result()
        self._extension = None

    def can_begin_step(self, tree: StepTree) -> bool:
        return True

    def on_step_begin(self, tree: StepTree) -> None:
        pass

    def on_step_end(self, tree: StepTree, outcome: Outcome, reason: str) -> None:
        pass

    def _get_recognizer(self) -> ChoiceRecognizer:
        progress = self._get_progress()
        if self._recognizer is None or self._recognizer.position.progress is not progress:
            position = PolicyPosition(self._problem, progress, self._context.state)
            self._recognizer = ChoiceRecognizer(position, self._is_atom_sensed)
        return self._recognizer

    def _is_atom_sensed(self, atom: GroundAtom) -> bool:
        world = self._context.world
        is_internal = is_belief(atom) or is_marker(atom) or atom[0] in self._context.facts.events
        return not is_internal and (world.simulated or world.is_atom_sensed(atom))

    def _poll_choice(self, segment: Segment, started_calls: Collection[Call]) -> Transition | None:
        context, recognizer, choice = self._context, self._get_recognizer(), segment.choice
        assert choice is not None
        candidates = recognizer.candidates
        if evidence := recognizer.find_evidence(context.state, started_calls):
            successor = recognizer.apply_evidence(evidence)
            return Transition(successor, None if successor.choice else evidence.option_index, evidence.steps)
        if len(candidates) < len(choice.candidates):  # a requested step has finished
            return _create_transition(candidates)
        steps = recognizer.list_next_steps()
        common_steps = map(self._problem.create_step, recognizer.common_calls)
        awaits_common_step = any(None in steps.values() or recognizer.human in step.agents for step in common_steps)
        if awaits_common_step or (choice.is_requested and steps[choice.candidates[0]]):
            return None
        indices, index = sorted(candidates), None
        if self._timer is None or self._timed_choice is not choice:
            predictions = (step.predict_result(context.state) for step in steps.values() if step)
            duration = max((each.duration for each in predictions if each), default=0.0)
            self._timer = CountdownTimer(context.clock, context.settings.compute_step_timeout(duration))
            self._timed_choice, self._notification_time = choice, context.clock.now()
            options = [option for each in indices if isinstance(option := choice.point.options[each], Choice)]
            offer = HumanChoice(recognizer.human, choice.point.call, options, [steps[each] for each in indices])
            index = None if (offset := context.world.notify_choice(offer)) is None else indices[offset]
        if index is None and self._timer.is_expired():  # an option without a sensed step explains the silence
            index = max(indices, key=lambda each: (steps[each] is None, choice.node.outcomes[each].probability))
        if index is None:
            return None
        if steps[index] is None:
            return _create_transition({index: candidates[index]})
        return Transition(select_segment({index: candidates[index], **candidates}, is_requested=True))

    def _extend_frontier(self, segment: Segment) -> None:
        """Plan beyond the frontier nodes that directly follow `segment`, one at a time."""
        context = self._context
        while node := next((n for n in segment.list_successors(segment.node) if n.kind is NodeKind.FRONTIER), None):
            if self._extension is None or self._extension[0].node is not node:
                self.discard_extension()
                problem = replace(self._problem, cost_estimates=context.action_statistics.cost_estimates)
                extender = PolicyExtender(problem, node, context.choice_statistics.estimate_probabilities)
                self._extension = extender, context.create_deliberation(extender)
            extender, deliberation = self._extension
            if (result := deliberation.poll_decision(node.plan.start.copy, None, False)) is None:
                return
            context.effort.task_effort += extender.effort
            dead_end = replace(node, kind=NodeKind.DEAD_END, failure_probability=1.0, reason=str(result.error))
            is_extended = isinstance(policy := result.plan, Policy) and policy.root.kind is not NodeKind.FRONTIER
            segment.extensions[node] = policy.root if is_extended else dead_end  # type: ignore[attr-defined]
            self._extension = None


def _create_transition(candidates: dict[int, Segment]) -> Transition:
    return Transition(select_segment(candidates), None if len(candidates) > 1 else next(iter(candidates)))
