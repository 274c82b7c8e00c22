"""The compound tasks of a hierarchical task network (HTN), and the methods that decompose them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import NamedTuple

from habitree.domains.logic.expressions import Expression, UndefinedError, Variables
from habitree.domains.logic.query import Query
from habitree.domains.logic.state import AtomPattern, Binding, Call, Facts, State, ground_call

ROOT_TASK = "(mission)"
"""The synthetic root task of a mission that has variables, or whose calls are only partially ordered."""


class Choice(NamedTuple):
    """One ground decomposition of a task: the name of the `method`, and its `subtasks`."""

    method: str
    subtasks: tuple[Call, ...]


@dataclass(frozen=True)
class Method:
    """One decomposition of a task.

    Attributes:
        name: The name of the method.
        query: The precondition, and the variables that the method binds.
        subtasks: The actions and tasks that replace the task.
        ordering: The pairs of subtask indices (earlier, later) of a partial order, or None for the written total order.
            Unordered subtasks may interleave.
        order_by: The sort key of the bindings, which are tried in ascending order.
        once: Whether only the first binding is tried.
        has_hddl_semantics: Whether the bindings are unordered, and other tasks may act between the precondition and the
            first step.
        overlap: Whether the steps of different agents may leave the written order, or None to use the problem's value.
    """

    name: str
    query: Query
    subtasks: tuple[AtomPattern, ...]
    ordering: frozenset[tuple[int, int]] | None = None
    order_by: Expression | None = None
    once: bool = False
    has_hddl_semantics: bool = False
    overlap: bool | None = None

    @cached_property
    def subtask_predecessors(self) -> list[list[int]]:
        """For each subtask, the indices of those that `ordering` puts directly before it."""
        predecessors: list[list[int]] = [[] for _ in self.subtasks]
        for earlier, later in self.ordering or ():
            predecessors[later].append(earlier)
        return predecessors

    def find_bindings(
        self, state: State, arguments: Binding, on_miss: Callable[[], object] = lambda: None
    ) -> Iterator[Binding]:
        """Enumerate the bindings of `query` in the order in which they are tried.

        Args:
            state: The facts.
            arguments: The object of each parameter of the task.
            on_miss: Called for each rejected candidate.

        Returns:
            The extensions of `arguments` that satisfy the precondition.
        """
        bindings = self.query.find_bindings(state, arguments, on_miss)
        return iter(sorted(bindings, key=partial(self.compute_rank, state))) if self.order_by else bindings

    def compute_rank(self, state: Facts, binding: Binding) -> float:
        """Return the sort key of `binding` in `state`, which is infinite if `order_by` is undefined."""
        try:
            return float(self.order_by.evaluate(state, binding)) if self.order_by else 0.0
        except UndefinedError:
            return math.inf


@dataclass(frozen=True)
class Task:
    """A compound task.

    Attributes:
        name: The name of the task.
        params: The candidate objects of each parameter.
        methods: The methods, in declaration order.
        chooser: The human, as an object or a parameter, who selects an applicable method and binding. If None, the
            planner selects them.
        acquires: The shared resources that it holds from its first step to its last.
    """

    name: str
    params: Variables
    methods: tuple[Method, ...]
    chooser: str | None = None
    acquires: tuple[AtomPattern, ...] = ()

    def bind_arguments(self, call: Call) -> Binding:
        """Return the binding of the task's parameters to the arguments of `call`."""
        return dict(zip(self.params, call[1:], strict=True))

    def get_chooser(self, call: Call) -> str | None:
        """Return the human who selects the method for `call`, or None if the planner does."""
        return self.chooser and self.bind_arguments(call).get(self.chooser, self.chooser)

    def get_method(self, name: str) -> Method:
        """Return the method called `name`."""
        return next(method for method in self.methods if method.name == name)

    def list_choices(self, call: Call, state: State, on_miss: Callable[[], object] = lambda: None) -> list[Choice]:
        """Return the distinct decompositions of `call` that apply in `state`, in the order in which they are tried."""
        arguments = self.bind_arguments(call)
        choices = (
            Choice(method.name, tuple([ground_call(pattern, binding) for pattern in method.subtasks]))
            for method in self.methods
            for binding in islice(method.find_bindings(state, arguments, on_miss), 1 if method.once else None)
        )
        return list(dict.fromkeys(choices))

    def choose_subtasks(self, call: Call, beliefs: State) -> list[Call] | None:
        """Return the subtasks of the first method for `call` that applies in `beliefs`, or None if none applies."""
        for method in self.methods:
            for binding in method.find_bindings(beliefs, self.bind_arguments(call)):
                return [ground_call(pattern, binding) for pattern in method.subtasks]
        return None
