"""The order of acting and learning, shared by the behaviour tree and the direct experiment runner."""

from collections import deque
from collections.abc import Callable, Hashable

MAX_DECISION_STATES = 100_000
"""The set of decision states is cleared at this size, which it reaches if a sensed value makes every state new."""


class DecisionLoop[Transition]:
    """Decides when each transition is learnt from, and divides the experts' effort among the decisions.

    A transition ends in the next decision state, a state in which the robot acts. That state may come only after
    a human's steps. A transition is therefore learnt from as soon as a known decision state is observed, and
    otherwise when the next action begins or the episode ends.

    Args:
        learn: Called with each transition, in order, and whether the episode terminated after it.
        get_total_effort: Returns the experts' cumulative effort.
        has_ended: Returns whether a transition's action has ended. A running action delays all later transitions.

    Attributes:
        pending: Transitions that have not been learnt from, oldest first. The caller appends to it.
        attributed_effort: The cumulative effort at the last call of `take_effort`.
    """

    def __init__(
        self,
        learn: Callable[[Transition, bool], None],
        get_total_effort: Callable[[], int],
        has_ended: Callable[[Transition], object] = bool,
    ) -> None:
        self.pending: deque[Transition] = deque()
        self.attributed_effort = 0
        self._learn = learn
        self._get_total_effort = get_total_effort
        self._has_ended = has_ended
        self._decision_states: set[Hashable] = set()

    def begin_action(self, state: Hashable) -> None:
        """Learn from the pending transitions, which end in `state`, and record `state` as a decision state."""
        if self.pending:
            self.learn_pending(terminated=False)
        if len(self._decision_states) >= MAX_DECISION_STATES:
            self._decision_states.clear()
        self._decision_states.add(state)

    def observe_state(self, state: Hashable) -> None:
        """Learn from the pending transitions if `state` is a known decision state."""
        if self.pending and state in self._decision_states:
            self.learn_pending(terminated=False)

    def learn_pending(self, terminated: bool) -> None:
        """Learn from the pending transitions up to the first running one. `terminated` is false for a truncation."""
        pending = self.pending
        while pending and self._has_ended(pending[0]):
            self._learn(pending.popleft(), terminated)

    def take_effort(self) -> int:
        """Return the effort spent since the last call, which the caller attributes to one decision."""
        previous_total, self.attributed_effort = self.attributed_effort, self._get_total_effort()
        return self.attributed_effort - previous_total
