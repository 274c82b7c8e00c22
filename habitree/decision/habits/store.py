"""The store of tabular habits: the action, execution counts, successor and reliability of each state."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from habitree.decision.expert import Experience
from habitree.domains.learnt import Table

STEP_COLUMNS = "state", "action", "next_state", "ends", "reliability", "leads"
# Reliability gains 1 when a step has its expected successor, so two consecutive mismatches split any chunk.
CHUNK_RELIABILITY, MAX_RELIABILITY, MISMATCH_PENALTY = 3, 6, 3
MAX_CHUNK_LENGTH = 64
MAX_FORKED_COUNT = 7  # a forked response may be outdated, so its checks must stay frequent at first


@dataclass(slots=True)
class Response:
    """The planner's last `action` in a state, and its `remaining_uses` as a habit before the planner checks it."""

    action: Hashable = None
    remaining_uses: float = 0.0
    execution_counts: dict[Hashable, int] = field(default_factory=dict)


@dataclass(slots=True)
class HabitStep:
    """The habit's `action` in a state and its successor. The step `is_active` while the habit controls that state."""

    action: Any
    next_state: Hashable
    is_terminal: bool
    reliability: int = 0
    is_active: bool = False

    @property
    def is_chained(self) -> bool:
        """Whether the successor's step follows in the same chunk."""
        return self.is_active and not self.is_terminal and self.reliability >= CHUNK_RELIABILITY


def trace_chunk(steps: Mapping[Hashable, HabitStep], state: Hashable) -> list[Hashable]:
    """Return the states of the chunk of `steps` that starts in `state`, or `[state]` if there is no chunk."""
    states = [state]
    while (step := steps[states[-1]]).is_chained and len(states) < MAX_CHUNK_LENGTH:
        successor = steps.get(step.next_state)
        if successor is None or not successor.is_active or step.next_state in states:
            break
        states.append(step.next_state)
    return states


class HabitStore:
    """The habits that the `auto` arbiter and chunking share. Q-values stay with the learner.

    Attributes:
        context: The identifier of the current context.
        responses: The response to each state in that context, which `auto` maintains.
        steps: The step that the habit has executed in each state, from which chunks are formed.
    """

    def __init__(self) -> None:
        self.context = 0
        self.responses: dict[Hashable, Response] = {}
        self.steps: dict[Hashable, HabitStep] = {}
        self._contexts = {self.context: self.responses}
        self._active_steps: list[HabitStep] = []  # a superset: a step may have been deactivated since

    def switch_context(self, context: int, retained_contexts: Iterable[int]) -> None:
        """Activate the responses of `context`, and discard those of the contexts not in `retained_contexts`."""
        self.context, self.responses = context, self._contexts.get(context, {})
        self._contexts = {key: self._contexts[key] for key in retained_contexts if key in self._contexts}
        self._contexts[context] = self.responses

    def fork_context(self, context: int) -> None:
        """Give `context`, if it is new, the current responses with capped execution counts and no remaining use."""
        if context not in self._contexts:
            self._contexts[context] = {
                state: Response(action, 0, {action: min(response.execution_counts[action], MAX_FORKED_COUNT)})
                for state, response in self.responses.items()
                if (action := response.action) in response.execution_counts
            }

    def clear_responses(self) -> None:
        """Discard the responses of every context."""
        self.responses = {}
        self._contexts = {self.context: self.responses}

    def update_step(self, experience: Experience, is_habitual: bool) -> None:
        """Update the successor and the reliability from `experience`, which `is_habitual` if the habit chose it."""
        state, action, _, next_state, terminated, _, failed = experience
        step = self.steps.get(state)
        if step and (failed or step.action != action or step.next_state != next_state):
            step.reliability = max(0, step.reliability - MISMATCH_PENALTY)
            if step.action != action and not is_habitual:
                step.reliability, step.is_active = 0, False
        elif step and is_habitual:
            step.reliability = min(step.reliability + 1, MAX_RELIABILITY)
        if is_habitual and not failed:
            if step is None:
                step = self.steps[state] = HabitStep(action, next_state, terminated)
            if not step.reliability:
                step.action, step.next_state, step.is_terminal, step.reliability = action, next_state, terminated, 1
            if not step.is_active and step.action == action:
                step.is_active = True
                self._active_steps.append(step)

    def deactivate_steps(self) -> None:
        """Exclude each step from chunks until the habit executes it again."""
        while self._active_steps:
            self._active_steps.pop().is_active = False

    def serialize_responses(self) -> Table:
        """Return a row for each executed action. The column `turns` is None except for the response's action."""
        rows = (
            (context, state, action, count, response.remaining_uses if action == response.action else None)
            for context, responses in [(context, dict(responses)) for context, responses in self._contexts.items()]
            for state, response in responses.items()
            for action, count in list(response.execution_counts.items())
        )
        return Table(("context", "state", "action", "practice", "turns"), rows)

    def load_responses(self, rows: Iterable[tuple[Any, ...]], current_context: int, must_check: bool) -> None:
        """Load the `rows` of `serialize_responses`. With `must_check`, no response has a remaining use."""
        self._contexts = {}
        for context, state, action, count, remaining_uses in rows:
            response = self._contexts.setdefault(context, {}).setdefault(state, Response())
            response.execution_counts[action] = count
            if remaining_uses is not None:
                response.action, response.remaining_uses = action, 0 if must_check else remaining_uses
        self.switch_context(current_context, [context for context in self._contexts if context != current_context])

    def serialize_steps(self) -> Table:
        """Return a row for each step. Rows are read lazily; a stale one is harmless, since every step is guarded."""
        rows = (
            (state, step.action, step.next_state, step.is_terminal, step.reliability, step.is_active)
            for state, step in dict(self.steps).items()
        )
        return Table(STEP_COLUMNS, rows)

    def load_steps(self, rows: Iterable[Any]) -> None:
        """Load the `rows` of `serialize_steps`."""
        self.steps = {
            state: HabitStep(action, next_state, is_terminal, reliability, is_active)
            for state, action, next_state, is_terminal, reliability, is_active in rows
        }
        self._active_steps = list(self.steps.values())
