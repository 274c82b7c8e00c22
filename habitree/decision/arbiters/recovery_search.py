"""Recovery search: when no planner has a proposal, tries actions to reach a state in which one has."""

from collections import deque
from collections.abc import Hashable, Mapping, Sequence

from habitree.decision.arbiters.base import Ask
from habitree.decision.expert import Experience, Expert, Proposal, Setup, Situation
from habitree.decision.learners.model_free_base import ModelFree

MAX_STEPS = 50


class _SearchGraph:
    """The explored graph. Each action is tried once in each state, and repeated only on a path to an untried one."""

    def __init__(self) -> None:
        self.step_count = 0
        self._allowed: dict[Hashable, Sequence[Hashable]] = {}
        self._successors: dict[Hashable, dict[Hashable, Hashable]] = {}  # the last successor of each tried action

    def has_tried(self, state: Hashable, action: Hashable) -> bool:
        return action in self._successors.get(state, ())

    def list_untried(self, state: Hashable, allowed: Sequence[Hashable]) -> list[Hashable]:
        return [action for action in allowed if not self.has_tried(state, action)]

    def record_action(self, state: Hashable, allowed: Sequence[Hashable], action: Hashable) -> None:
        self.step_count += 1
        self._allowed[state] = allowed
        self._successors.setdefault(state, {})[action] = state

    def record_successor(self, state: Hashable, action: Hashable, next_state: Hashable) -> None:
        self._successors[state][action] = next_state

    def find_frontier_action(self, start: Hashable, allowed: Sequence[Hashable]) -> Hashable | None:
        """Return the first action of the shortest known path from `start` to another state with an untried action."""
        queue = deque((action, state) for action, state in self._successors.get(start, {}).items() if action in allowed)
        visited = {start}
        while queue:
            first_action, state = queue.popleft()
            if state not in visited:
                if self.list_untried(state, self._allowed.get(state, ())):
                    return first_action
                visited.add(state)
                queue.extend((first_action, successor) for successor in self._successors.get(state, {}).values())
        return None


class RecoverySearch:
    """Proposes an action that has led to a reward, or else, if exploration is enabled, an untried action.

    Args:
        setup: The arbiter's setup.
        experts: The experts by name.
        habit_name: The name of the model-free learner that serves as the habit, or "".
    """

    def __init__(self, setup: Setup, experts: Mapping[str, Expert], habit_name: str) -> None:
        self._experts, self._habit_name = experts, habit_name
        explorers = (name for name, expert in experts.items() if expert.ignores_reward)
        self._explorer_name = next(explorers, habit_name) if setup.may_explore else ""
        self.restart()

    def restart(self) -> None:
        """Begin a mission."""
        self._graph = _SearchGraph()

    def propose(self, situation: Situation, ask: Ask) -> Proposal | None:
        """Return the next action to try, or None if none is left or `MAX_STEPS` have been taken."""
        if self._graph.step_count >= MAX_STEPS:
            return None
        untried = self._graph.list_untried(situation.state, situation.actions())
        if proposal := self._propose_rewarded(situation.state, untried) or self._propose_untried_action(
            situation, untried, ask
        ):
            self._graph.record_action(situation.state, situation.actions(), proposal.choice)
        return proposal

    def learn(self, experience: Experience) -> bool:
        """Record the successor in `experience`, and return whether this search proposed its action."""
        if is_recovery := self._graph.has_tried(experience.state, experience.action):
            self._graph.record_successor(experience.state, experience.action, experience.next_state)
        return is_recovery

    def _propose_rewarded(self, state: Hashable, actions: Sequence[Hashable]) -> Proposal | None:
        """Propose the habit's rewarded action, unless a planner tracks contexts: that detects a lost reward sooner."""
        habit = self._experts.get(self._habit_name)
        if not isinstance(habit, ModelFree) or any(expert.context is not None for expert in self._experts.values()):
            return None
        greedy_actions = [action for action in actions if habit.is_best(state, action)]
        if greedy_actions and habit.values(state, greedy_actions)[0] > max(habit.parameters.initial or 0.0, 0.0):
            return Proposal(self._habit_name, greedy_actions[0], "recovery search: this action has led to a reward")
        return None

    def _propose_untried_action(self, situation: Situation, untried: Sequence[Hashable], ask: Ask) -> Proposal | None:
        if not self._explorer_name:
            return None
        if untried:
            restricted = situation._replace(actions=lambda: untried)
            return ask(self._explorer_name, restricted, "recovery search: this action is untried")
        action = self._graph.find_frontier_action(situation.state, situation.actions())
        reason = "recovery search: this action leads to a state with an untried action"
        return None if action is None else Proposal(self._explorer_name, action, reason)
