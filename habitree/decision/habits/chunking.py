"""Chunking: habit steps that reliably follow one another are proposed as one plan."""

from collections.abc import Hashable, Iterable
from itertools import pairwise

from habitree.decision.expert import Experience, Expert, Proposal, Situation
from habitree.decision.habits.store import HabitStore, trace_chunk
from habitree.decision.object_slots import is_slot
from habitree.domains.learnt import Persistent, Rows, Tables
from habitree.domains.model.problem import Problem
from habitree.domains.plans.plan import Link, LinkKind, Plan

HABIT = "habit"


class Chunker(Persistent):
    """Joins the habit's steps into chunks, and splits a chunk where a step stops reaching its successor.

    The thesis joins two actions if the reward lost by not deciding again is less than the cost of deciding. Here no
    reward is lost, because the arbiter still runs before each step: a chunk continues only in the expected state, and
    only while the habit is selected and proposes the chunk's next action.

    Args:
        problem: The domain of the actions.
        experts: The experts whose change detection deactivates all steps.
        store: The habit store.
        is_enabled: Whether to propose chunks. If false, steps are only recorded.
    """

    storage_kind = "Chunks"

    def __init__(self, problem: Problem, experts: Iterable[Expert], store: HabitStore, is_enabled: bool) -> None:
        self._problem, self._experts, self._store, self._is_enabled = problem, list(experts), store, is_enabled
        self._plan: Plan | None = None
        self._expected_states: list[Hashable] = []  # the state before each step of `_plan`
        self.restart()

    def restart(self) -> None:
        """Begin a mission."""
        self._is_concurrent = False  # whether several robots act, so that a state does not determine the next action
        self._visited: set[Hashable] = set()  # the states in which an action of a decomposition has succeeded

    def extend_proposal(self, situation: Situation, proposal: Proposal) -> Proposal:
        """Return the chunk whose next step in `situation` is `proposal`, or else `proposal` unchanged."""
        state, habit = situation.state, self._store.steps.get(situation.state)
        if isinstance(proposal.choice, Plan) and self._plan is not proposal.choice:
            self._plan, self._expected_states = proposal.choice, []
            self._is_concurrent |= len({robot for step in self._plan.steps for robot in step.robots}) > 1
        if not self._is_enabled or proposal.expert != HABIT or habit is None or proposal.choice != habit.action:
            return proposal
        plan, step_index, _ = situation.progress if situation.progress and situation.is_undisturbed else (None, 0, ())
        is_next = plan and plan is self._plan and self._expected_states[step_index : step_index + 1] == [state]
        if plan is None or not is_next or plan.steps[step_index].call != habit.action:
            if not habit.is_chained or len(states := trace_chunk(self._store.steps, state)) == 1:
                return proposal
            steps = [self._problem.create_step(self._store.steps[step_state].action) for step_state in states]
            if any(is_slot(name) for step in steps for name in step.call[1:]):  # a slot's object may change meanwhile
                return proposal
            links = [Link(before, after, LinkKind.AGENT) for before, after in pairwise(range(len(steps)))]
            plan, step_index = Plan(steps, links, is_chunk=True), 0
            self._plan, self._expected_states = plan, states
        return Proposal(HABIT, plan, f"{proposal.reason}; step {step_index + 1} of a chunk of {len(plan.steps)}")

    def learn(self, experience: Experience) -> None:
        """Record `experience` in the store. The experts have already learnt from it."""
        if any([expert.has_detected_change for expert in self._experts]):  # noqa: C419 - faster than a generator
            self._store.deactivate_steps()
            return
        if self._plan and self._plan.decomposition and not experience.failed:
            state = experience.state
            if self._is_concurrent or state in self._visited:  # only the decomposition determines the next action
                self._store.steps.pop(state, None)
                return
            self._visited.add(state)
        self._store.update_step(experience, experience.expert == HABIT)

    def remember(self) -> Tables:
        return {"habits": self._store.serialize_steps()}

    def recall(self, rows: Rows) -> None:
        self._store.load_steps(rows["habits"])
