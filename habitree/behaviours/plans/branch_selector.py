"""The selector at a branch point of a policy."""

from collections.abc import Callable, Iterator
from typing import Any

from py_trees.behaviour import Behaviour
from py_trees.common import Status
from py_trees.composites import Selector

from habitree.behaviours.nodes.base import FAILURE, RUNNING, SUCCESS, Leaf
from habitree.behaviours.plans.policy_follower import Transition
from habitree.behaviours.runtime.context import Context
from habitree.domains.logic.state import format_atom
from habitree.domains.plans.segment import Segment


class BranchSelector(Selector):
    """Has one child for each option of the next branch point of `segment`, and succeeds with the one that occurs.

    Args:
        segment: The segment that the executor follows.
        context: The executive's services.
        poll_transition: Returns the transition that the facts call for, or None.

    Attributes:
        transition: The result of `poll_transition` at the last tick.
    """

    def __init__(self, segment: Segment, context: Context, poll_transition: Callable[[], Transition | None]) -> None:
        self.node = segment.branching_node
        self.transition: Transition | None = None
        assert self.node.branch_point is not None
        self.point = point = self.node.branch_point
        self.candidates = segment.choice.candidates if segment.choice else range(len(point.options))
        self._poll_transition = poll_transition
        name = f"{point.human} chooses for" if point.human else "the result of"
        options = [_Option(self, index, context) for index in range(len(point.options))]
        super().__init__(f"{name} {format_atom(point.call)}", memory=False, children=options)

    def tick(self) -> Iterator[Behaviour]:
        self.transition = self._poll_transition()
        yield from super().tick()

    def describe_branches(self) -> dict[str, Any]:
        """Return the branch point as JSON, with the probability and the expected cost of each branch."""
        branches = [
            {
                "option": self.point.format_option(index),
                "probability": probability,
                "expected_cost": node.expected_cost,
                "failure_probability": node.failure_probability,
                "is_possible": index in self.candidates,
                "steps": list(map(str, node.plan.steps)),
                "end": node.kind.value,
            }
            for index, (probability, node) in enumerate(self.node.outcomes)
        ]
        return {"call": format_atom(self.point.call), "human": self.point.human, "branches": branches}


class _Option(Leaf):
    """Runs while the option at `index` is possible."""

    def __init__(self, selector: BranchSelector, index: int, context: Context) -> None:
        super().__init__(selector.point.format_option(index), context)
        self._selector, self._index = selector, index
        self.feedback_message = f"probability {selector.node.outcomes[index].probability:.2f}"

    def update(self) -> Status:
        transition = self._selector.transition
        if transition and transition.option_index is not None:
            return SUCCESS if transition.option_index == self._index else FAILURE
        return RUNNING if self._index in self._selector.candidates else FAILURE
