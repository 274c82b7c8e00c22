"""The thread-safe table of an executive's goals, which assigns their ids."""

from numbers import Integral
from threading import Lock

from habitree.common.errors import InputError, LimitError
from habitree.trees.intention import Goal

MAX_POSTED_GOALS = 1_000


class GoalRegistry:
    """Holds each goal from its acceptance until it is over. Its lock is independent of the tick's."""

    def __init__(self) -> None:
        self._goals: dict[int, Goal] = {}
        self._posted_goals: list[Goal] = []
        self.last_id = 0
        self._lock = Lock()

    def add_goal(self, goal: Goal) -> None:
        """Store `goal`, and give it the next id unless it has one from a journal."""
        with self._lock:
            if not goal.id:
                goal.id = self.last_id = self.last_id + 1
            self._goals[goal.id] = goal

    def add_posted_goal(self, goal: Goal) -> None:
        """Add a caller's `goal`.

        Raises:
            LimitError: MAX_POSTED_GOALS goals are open. The mission and triggered procedures do not count.
        """
        with self._lock:
            if len(posted := self._posted_goals) >= MAX_POSTED_GOALS:
                self._posted_goals = [other for other in posted if not (other.is_over or other.is_withdrawal_requested)]
            if len(self._posted_goals) >= MAX_POSTED_GOALS:
                raise LimitError(f"{goal.name} is refused: the limit is {MAX_POSTED_GOALS:,} open goals")
            self._posted_goals.append(goal)
        self.add_goal(goal)

    def remove_goal(self, goal: Goal) -> None:
        """Remove `goal`, which is over."""
        with self._lock:
            del self._goals[goal.id]

    def list_open_goals(self) -> list[Goal]:
        """Return the goals that are not over, by descending priority and then by id."""
        with self._lock:
            goals = list(self._goals.values())
        return sorted((goal for goal in goals if not goal.is_over), key=lambda goal: -goal.priority)

    def get_open_goal(self, goal_id: int) -> Goal:
        """Return the goal with `goal_id`.

        Raises:
            InputError: `goal_id` has not been assigned, or its goal is over.
        """
        if not isinstance(goal_id, Integral) or isinstance(goal_id, bool):
            raise InputError(f"expected an integer id, such as `goal.id`, found {goal_id!r}")
        with self._lock:
            goal, is_assigned = self._goals.get(goal_id), 1 <= goal_id <= self.last_id
        if goal is None or goal.is_over:
            cause = "has already ended" if is_assigned else "does not exist"
            raise InputError(f"intention {goal_id} {cause}")
        return goal
