"""Policies: AND/OR graphs of plans that branch on a human's choices and on observations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from habitree.domains.logic.state import Call, State, format_atom
from habitree.domains.model.tasks import Choice
from habitree.domains.model.uncertainty import Observation
from habitree.domains.plans.plan import Plan
from habitree.domains.plans.task_network import TaskNetwork

MAX_NAMED_OPTIONS = 3  # the last ones of a branch, in a message


class NodeKind(StrEnum):
    """What follows the plan of a policy's node."""

    GOAL = "goal"  # the mission has ended
    CHOICE = "choice"  # a human decomposes a task
    OBSERVATION = "observation"  # the last step has revealed facts
    DEAD_END = "dead end"  # no plan continues from here
    FRONTIER = "frontier"  # the policy was too large, and is still to be extended from here


class Move(NamedTuple):
    """One event of a branch: the execution of an action, or the decomposition of a task.

    Attributes:
        call: The action or the task.
        call_index: Its index in the task network at that time, or None for an action that no task contains.
        choice: For a task, its method and subtasks.
    """

    call: Call
    call_index: int | None = None
    choice: Choice | None = None


class BranchPoint(NamedTuple):
    """An event whose result the robot does not control.

    Attributes:
        call: The task that the human decomposes, or the observing action.
        human: The human who chooses, or None for an observation.
        options: Every possible result.
        priors: The probability of each option in the absence of experience.
        call_index: For a choice, the index of `call` in the task network.
    """

    call: Call
    human: str | None
    options: Sequence[Choice | Observation]
    priors: Sequence[float]
    call_index: int | None = None

    def format_option(self, index: int) -> str:
        """Describe the option at `index`, such as `ann chooses with_sugar for sweeten(ann)`."""
        option = self.options[index]
        if isinstance(option, Observation):
            return f"{format_atom(self.call)} shows {option}"
        return f"{self.human} chooses {self.format_choice(option)} for {format_atom(self.call)}"

    def format_choice(self, choice: Choice) -> str:
        """Return the method of `choice`, with its subtasks if another option has the same method."""
        namesakes = [each for each in self.options if isinstance(each, Choice) and each.method == choice.method]
        return choice.method + (f" ({', '.join(map(format_atom, choice.subtasks))})" if len(namesakes) > 1 else "")


ProbabilityModel = Callable[[BranchPoint, State], Sequence[float]]
"""Returns a non-negative weight for each option of a branch point, given the state there, which it must not keep."""


class Outcome(NamedTuple):
    """An edge of a policy: with `probability`, the branch point's option at the same index leads to `node`."""

    probability: float
    node: "PolicyNode"


@dataclass(eq=False, repr=False)
class PolicyNode:
    """A linear segment of a policy. Branches may share a node, and a loop leads back to an earlier one.

    Attributes:
        kind: What follows `plan`.
        plan: The steps, which may be none. Its `start` is the state on one of the branches that lead here. On the
            others the state differs only in atoms that no later condition reads.
        network: The calls that remain before `plan`.
        moves: The events of `plan` in order, from which the checker replays it.
        branch_point: The choice or observation at the end, if any.
        outcomes: One for each option of `branch_point`.
        expected_cost: The mean cost from the start of `plan` to a goal or a dead end. At a frontier it is estimated.
        failure_probability: The probability that a dead end is reached from here.
        reason: For a dead end, why no plan continues.
    """

    kind: NodeKind
    plan: Plan
    network: TaskNetwork
    moves: Sequence[Move] = ()
    branch_point: BranchPoint | None = None
    outcomes: list[Outcome] = field(default_factory=list)
    expected_cost: float = 0.0
    failure_probability: float = 0.0
    reason: str = ""


@dataclass(frozen=True, eq=False, kw_only=True)
class Policy(Plan):
    """A plan that branches. The attributes of `Plan` describe its most likely successful branch.

    `is_optimal` states that no policy is more likely to succeed, nor as likely at a lower expected cost.

    Attributes:
        nodes: The nodes in breadth-first order, starting with the root.
    """

    nodes: Sequence[PolicyNode]

    @property
    def root(self) -> PolicyNode:
        """The node at which execution starts."""
        return self.nodes[0]

    @property
    def expected_cost(self) -> float:
        """The mean cost over all branches."""
        return self.root.expected_cost

    @property
    def success_probability(self) -> float:
        """The probability that no dead end is reached."""
        return 1 - self.root.failure_probability

    def list_nodes(self, kind: NodeKind) -> list[PolicyNode]:
        """Return the nodes of `kind`, such as the dead ends or the frontier."""
        return [node for node in self.nodes if node.kind is kind]

    def describe_dead_ends(self) -> list[str]:
        """Return one message for each dead end, which names the end of the shortest branch to it and the reason."""
        branches: dict[PolicyNode, tuple[str, ...]] = {self.root: ()}
        for node in self.nodes:
            for index, outcome in enumerate(node.outcomes):
                if node.branch_point and outcome.node not in branches:
                    branches[outcome.node] = (
                        *branches[node][-MAX_NAMED_OPTIONS:],
                        node.branch_point.format_option(index),
                    )
        messages = []
        for node in self.list_nodes(NodeKind.DEAD_END):
            options = ["..."] * (len(branches[node]) > MAX_NAMED_OPTIONS) + [*branches[node][-MAX_NAMED_OPTIONS:]]
            messages.append(f"no plan if {' and '.join(options)}: {node.reason}")
        return messages
