"""Partially ordered plans, with one stream of steps for each agent, and their HTN decomposition."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from habitree.domains.logic.state import NO_ATOM, Call, Changes, FactValue, GroundAtom, State, format_fact
from habitree.domains.model.actions import Prediction, Step
from habitree.domains.model.problem import Problem
from habitree.domains.model.tasks import Method

if TYPE_CHECKING:
    import networkx


class LinkKind(StrEnum):
    """The reason for an ordering constraint between two steps."""

    CAUSAL = "causal"  # the earlier step provides an atom that the later one reads
    THREAT = "threat"  # the later step would change an atom on which the earlier one relies
    AGENT = "agent"  # the steps have an agent in common
    ORDER = "order"  # a method or the mission lists the steps in this order
    RESOURCE = "resource"  # the later step would otherwise hold a shared resource that the earlier one needs


class Link(NamedTuple):
    """An ordering constraint: the step at index `before` must end before the step at index `after` starts.

    A causal link or a threat also has the `atom` that it protects, and the `value` of that atom.
    """

    before: int
    after: int
    kind: LinkKind
    atom: GroundAtom = NO_ATOM
    value: FactValue | None = None

    @property
    def fact(self) -> str:
        """The protected atom and its value in scenario syntax, or an empty string if there is none."""
        return format_fact(self.atom, self.value) if self.atom else ""


class Branch(NamedTuple):
    """A node of the decomposition tree: a compound task or an action.

    Attributes:
        call: The name and arguments of the task or action.
        parent: The index of the parent node, or None for a call of the mission.
        method: For a task, the name of its method.
        step: For an action, the index of its step in the plan.
        subtask_index: The index of the node among the subtasks of its parent's method.
    """

    call: Call
    parent: int | None
    method: str | None = None
    step: int | None = None
    subtask_index: int = 0

    def get_method(self, problem: Problem) -> Method:
        """Return the method of `problem` that decomposes this task."""
        return next(method for method in problem.tasks[self.call[0]].methods if method.name == self.method)


@dataclass(frozen=True, eq=False, slots=True)
class ResourceSpan:
    """The steps over which a task or an action holds shared resources.

    Attributes:
        branch_index: The index of the task or action in the decomposition.
        call: Its name and arguments.
        resources: What it acquires, except what an enclosing task holds.
        claims: What the calls nested in it acquire in addition.
        steps: The indices of its steps, in ascending order.
        agents: The agents of those steps.
    """

    branch_index: int
    call: Call
    resources: frozenset[GroundAtom]
    claims: frozenset[GroundAtom]
    steps: tuple[int, ...]
    agents: frozenset[str]


class StepAnalysis(NamedTuple):
    """The atoms that a step reads, with their values, in `reads`, and the `prediction` that follows from them."""

    reads: Changes
    prediction: Prediction


class ExecutedStep(NamedTuple):
    """A step that succeeded before a plan was repaired.

    Attributes:
        call: The action and its arguments.
        changes: The value that it gave each atom.
        previous_values: The value of each of those atoms before it.
        owner: The branch index of the innermost unfinished task that it was executed for, or None for the mission.
        finished_tasks: By name, the innermost calls of the finished tasks between the step and `owner`.
        is_abandoned: Whether `owner` has since been given a decomposition without this step.
    """

    call: Call
    changes: Changes
    previous_values: Changes
    owner: int | None
    finished_tasks: Mapping[str, Call]
    is_abandoned: bool = False


@dataclass(frozen=True, eq=False)
class Plan:
    """Steps, indexed in an order that works. A plan is immutable: `PlanProgress` holds its execution state.

    Attributes:
        steps: The steps that are to be executed.
        links: The partial order of the steps.
        times: The earliest start and end of each step, including the wait for shared resources.
        decomposition: The tasks and actions, parents before their children. It is empty for a learner's action.
        start: The facts for which the plan was made.
        analyses: What each step reads and changes, starting from `start`.
        terms: The cost of the actions, and of each social rule.
        is_optimal: Whether it is proven that no plan costs less.
        is_chunk: Whether it is a tabular habit's sequence, which runs as one stream.
        is_habit: Whether habit rules made it, with no help from a planner.
        is_restored: Whether it comes from a journal. Its `start` is then approximate, so a repair checks all of it.
        rules: The names of the habit rules that made all or part of it.
        history: In a repaired plan, the steps that were executed before `start`.
        started_tasks: In a repaired plan, the branch indices of the tasks that began before `start`.
        spans: The tasks and actions that acquire shared resources, outer ones first.
    """

    steps: Sequence[Step]
    links: Sequence[Link] = ()
    times: Sequence[tuple[float, float]] = ()
    decomposition: Sequence[Branch] = ()
    start: State = field(default_factory=State)
    analyses: Sequence[StepAnalysis] = ()
    terms: Mapping[str, float] = field(default_factory=dict)
    is_optimal: bool = False
    is_chunk: bool = False
    is_habit: bool = False
    is_restored: bool = False
    rules: tuple[str, ...] = ()
    history: Sequence[ExecutedStep] = ()
    started_tasks: frozenset[int] = frozenset()
    spans: Sequence[ResourceSpan] = ()

    @property
    def cost(self) -> float:
        """The sum of `terms`."""
        return sum(self.terms.values())

    @property
    def duration(self) -> float:
        """The earliest time at which every step has ended."""
        return max((end for _, end in self.times), default=0.0)

    @cached_property
    def predecessors(self) -> Sequence[set[int]]:
        """For each step, the indices of the steps that must end before it starts."""
        predecessors: list[set[int]] = [set() for _ in self.steps]
        for link in self.links:
            predecessors[link.after].add(link.before)
        return predecessors

    @cached_property
    def streams(self) -> Mapping[str, Sequence[int]]:
        """The step indices of each agent. A joint step is in the stream of each of its agents."""
        streams: dict[str, list[int]] = {}
        for index, step in enumerate(self.steps):
            for agent in step.agents:
                streams.setdefault(agent, []).append(index)
        return streams

    @cached_property
    def step_spans(self) -> Mapping[int, Sequence[ResourceSpan]]:
        """By step index, the spans that contain the step, if any do."""
        step_spans: dict[int, list[ResourceSpan]] = {}
        for span in self.spans:
            for index in span.steps:
                step_spans.setdefault(index, []).append(span)
        return step_spans

    @cached_property
    def children(self) -> Sequence[Sequence[int]]:
        """For each branch of the decomposition, the indices of its child branches."""
        children: list[list[int]] = [[] for _ in self.decomposition]
        for index, branch in enumerate(self.decomposition):
            if branch.parent is not None:
                children[branch.parent].append(index)
        return children

    @cached_property
    def graph(self) -> "networkx.MultiDiGraph[int]":
        """The plan as a graph, for use with networkx.

        Nodes are step indices, with `step`, `agents`, `start` and `end`. Edges are links, with `kind` and `fact`.
        """
        import networkx

        graph: networkx.MultiDiGraph[int] = networkx.MultiDiGraph()
        for index, (step, (start, end)) in enumerate(zip(self.steps, self.times, strict=True)):
            graph.add_node(index, step=step, agents=step.agents, start=start, end=end)
        for link in self.links:
            graph.add_edge(link.before, link.after, kind=link.kind.value, fact=link.fact)
        return graph
