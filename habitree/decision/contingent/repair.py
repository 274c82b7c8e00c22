"""Monitors a policy in execution, and plans a new one for what remains once it no longer holds."""

import logging
from collections.abc import Container, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from habitree.common.errors import LimitError, NoPlanError
from habitree.decision.contingent.planner import ContingentSearch
from habitree.decision.contingent.relevance import Relevance
from habitree.decision.htn.history import ExecutionHistory
from habitree.decision.search.search_limits import SearchLimits
from habitree.domains.logic.objects import OBJECT_ATOM_NAMES
from habitree.domains.logic.state import Changes, State
from habitree.domains.model.problem import Problem
from habitree.domains.plans.agenda import Agenda, FinishedStep, StartedTask
from habitree.domains.plans.choice_recognition import ChoiceRecognizer, is_at_choice, select_segment
from habitree.domains.plans.plan import Plan
from habitree.domains.plans.policy import NodeKind, Policy, ProbabilityModel
from habitree.domains.plans.progress import PlanProgress
from habitree.domains.plans.segment import PolicyPosition, Segment, create_segment, get_initial_progress, uses_atoms
from habitree.domains.plans.task_network import TaskNetwork

MAX_RESTARTED_TASKS = 8  # the innermost ones; the whole mission is tried after them
MAX_RESTART_NODES = 50_000  # for the search after a restart of a task, which may not terminate

logger = logging.getLogger("habitree")


def begin_policy(problem: Problem, plan: Plan, start: State, agenda: Agenda | None = None) -> Plan:
    """Return the first segment of `plan` if that is a policy for `agenda`, and otherwise `plan`.

    Without `agenda`, the policy is for the whole mission, and its first dead end is logged.
    """
    if not isinstance(plan, Policy):
        return plan
    if agenda is None and (dead_ends := plan.describe_dead_ends()):
        logger.warning("the policy succeeds with probability %.3g: %s", plan.success_probability, dead_ends[0])
    segment = create_segment(plan.root, agenda or Agenda.from_calls(problem.mission), start.copy(), plan)
    if is_at_choice(progress := get_initial_progress(segment)):  # so that a running common step is adopted
        candidates = PolicyPosition(problem, progress, start).list_candidates()
        return select_segment(candidates)
    return segment


def find_human_changes(position: PolicyPosition, facts: State) -> Changes:
    """Return the changes that undo in `facts` what a human may have done for the next choice, so far unrecognised."""
    segment, state = position.segment, position.expected_state
    if segment.choice:  # a step may be half done
        changes = [evidence.changes for evidence in ChoiceRecognizer(position).evidence]
    elif segment.node.kind is NodeKind.CHOICE:  # the human may be ahead of the policy
        end = PlanProgress(segment, len(segment.steps))
        recognizer = ChoiceRecognizer(PolicyPosition(position.problem, end, facts))
        remaining = position.progress.list_remaining()
        changes = [
            each.changes
            for each in recognizer.evidence
            if not any(uses_atoms(segment, index, each.changes) for index in remaining)
            and all(facts.get(atom) == value for atom, value in each.changes.items())
        ]
    else:
        return {}
    return {atom: state.get(atom) for each in changes for atom in each if facts.get(atom) != state.get(atom)}


def is_policy_valid(problem: Problem, progress: PlanProgress, facts: State) -> bool:
    """Return whether the policy of the segment in `progress` can continue from `facts`."""
    position = PolicyPosition(problem, progress, facts)
    segment, state = position.segment, position.expected_state
    if segment.is_restored or (segment.choice is None and segment.node.kind in (NodeKind.DEAD_END, NodeKind.FRONTIER)):
        return False
    if segment.choice is None and progress.is_complete:
        if segment.is_final:
            return problem.done is None or not segment.steps or bool(problem.done.evaluate(facts, {}))
        if segment.node.kind is NodeKind.OBSERVATION and position.find_observed_option() is None:
            return False
    if not _can_match_early_steps(problem, segment):
        return False
    if state.fingerprint == facts.fingerprint:
        return True
    deviating = {atom for atom, _ in state.items() ^ facts.items()} - find_human_changes(position, facts).keys()
    relevant = Relevance(problem).find_relevant_atoms(position.compute_agenda().network.calls) if deviating else ()
    return not any(atom[0] in OBJECT_ATOM_NAMES or atom in relevant for atom in deviating)


def _can_match_early_steps(problem: Problem, segment: Segment) -> bool:
    """Return whether `segment` is correct although the early steps that it lacks have finished."""
    for step in segment.agenda.early_steps if segment.choice is None else ():
        if any(uses_atoms(segment, index, step.changes) for index in get_initial_progress(segment).list_remaining()):
            return False
        if segment.is_final and any(atom in Relevance(problem).find_direct_reads(None) for atom in step.changes):
            return False
    return True


@dataclass
class PolicyRepair:
    """Plans the calls that remain. If they have no policy, it restarts the unfinished tasks from the innermost on.

    A finished step whose effects still hold is never executed again.

    Attributes:
        problem: The problem that the policy solves.
        facts: The current facts.
        limits: Counts the search nodes, and enforces the budget.
        probabilities: Gives the weights of the options at a branch point.
        avoid: The calls that the new policy must not contain.
    """

    problem: Problem
    facts: State
    limits: SearchLimits
    probabilities: ProbabilityModel | None = None
    avoid: Container[Hashable] = ()

    def run(self, progress: PlanProgress) -> Plan:
        """Return the first segment of a policy for the rest of `progress`, which is that of a segment or a plain plan.

        Raises:
            NoPlanError: No branch reaches the goal.
            LimitError: The budget ran out.
        """
        facts, is_dead_end, had_dead_end = self.facts.copy(), False, False
        if isinstance(segment := progress.plan, Segment):
            position = PolicyPosition(self.problem, progress, facts)
            agenda, had_dead_end = position.compute_agenda(), segment.branching_node.failure_probability > 0
            is_dead_end = segment.choice is None and segment.node.kind is NodeKind.DEAD_END
            facts.apply_changes(segment.restored_values if segment.is_restored else find_human_changes(position, facts))
        else:
            agenda = _build_agenda(progress)
        if not self.problem.mission:  # the finished steps show in the facts
            agenda = Agenda.from_calls(())
        errors: list[NoPlanError] = []
        best: tuple[float, Plan] | None = None
        for each in [agenda] if is_dead_end else self._iterate_agendas(agenda):  # a human's choice is not revoked
            try:
                risk, plan = self._plan_agenda(each, facts) if each is agenda else self._plan_restarted(each, facts)
            except NoPlanError as error:
                errors.append(error)
                continue
            if not risk or had_dead_end:
                return plan
            best = min(best or (risk, plan), (risk, plan), key=lambda pair: pair[0])
        if best is None:
            raise errors[0]
        return best[1]

    def _iterate_agendas(self, agenda: Agenda) -> Iterator[Agenda]:
        yield agenda
        yield from map(agenda.restart_task, agenda.list_unfinished_tasks()[:MAX_RESTARTED_TASKS])
        if agenda.history:
            yield agenda.restart_mission(self.problem.mission)

    def _plan_restarted(self, agenda: Agenda, facts: State) -> tuple[float, Plan]:
        with suppress(LimitError), self.limits.limit_nodes(MAX_RESTART_NODES):
            return self._plan_agenda(agenda, facts)
        self.limits.check_limits()
        raise NoPlanError("no plan was found after a restart of the task")

    def _plan_agenda(self, agenda: Agenda, facts: State) -> tuple[float, Plan]:
        """Plan from before the early steps, which then count as finished. Failing that, plan without them."""
        start, early_steps = facts.copy(), list[FinishedStep]()
        for step in reversed(agenda.early_steps):
            if all(start.get(atom) == value for atom, value in step.changes.items()):
                start.apply_changes(step.previous_values)
                early_steps.insert(0, step)
        if early_steps:
            with suppress(NoPlanError):
                risk, plan = self._search_policy(agenda._replace(early_steps=tuple(early_steps)), start, self.avoid)
                if isinstance(plan, Segment) and _can_match_early_steps(self.problem, plan):
                    return risk, plan
        avoid = _Union({step.call for step in early_steps}, self.avoid)
        return self._search_policy(agenda._replace(early_steps=()), facts, avoid)

    def _search_policy(self, agenda: Agenda, start: State, avoid: Container[Hashable]) -> tuple[float, Plan]:
        """Return the probability of a dead end, and the first segment."""
        problem, network = self.problem, agenda.network
        policy = ContingentSearch(problem, start, self.limits, self.probabilities, network=network, avoid=avoid).run()
        assert isinstance(policy, Policy)
        return policy.root.failure_probability, begin_policy(problem, policy, start, agenda)


@dataclass(frozen=True)
class _Union:
    first: Container[Hashable]
    second: Container[Hashable]

    def __contains__(self, call: object) -> bool:
        return call in self.first or call in self.second


def _build_agenda(progress: PlanProgress) -> Agenda:
    """Return the agenda of a plain plan, whose remaining calls are in the order of its decomposition."""
    history, branches = ExecutionHistory(progress), progress.plan.decomposition
    remaining = [
        branch
        for index, branch in enumerate(branches)
        if history.is_remaining[index]
        and not history.is_started[index]
        and (branch.parent is None or history.is_started[branch.parent])
    ]
    return Agenda(
        TaskNetwork(tuple(branch.call for branch in remaining)),
        tuple(branch.parent for branch in remaining),
        tuple(StartedTask(branch.call, branch.parent) for branch in branches),
        tuple(FinishedStep(step.call, step.changes, step.previous_values, step.owner) for step in history.steps),
    )
