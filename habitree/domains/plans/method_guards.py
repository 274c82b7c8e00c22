"""The guards of a plan: the conditions of the methods in its decomposition."""

from collections.abc import Callable
from functools import cached_property

from habitree.domains.logic.state import Atom, AtomPattern, Binding, State, ground_call, ground_pattern, match_pattern
from habitree.domains.model.problem import Problem
from habitree.domains.model.tasks import Method
from habitree.domains.plans.plan import Plan


class MethodGuards:
    """Evaluates the condition of each task's method, with the bindings that the plan gave it."""

    def __init__(self, problem: Problem, plan: Plan) -> None:
        self.plan = plan
        self._problem = problem
        self._patterns: dict[tuple[str, str | None], list[AtomPattern]] = {}

    def is_satisfied(self, index: int, state: State, on_miss: Callable[[], object] = lambda: None) -> bool:
        """Return whether the task at branch `index` may be decomposed in `state` as the plan does.

        Args:
            index: The index of a task in the plan's decomposition.
            state: The facts when the task begins.
            on_miss: Called for each rejected binding of a variable that no subtask binds.
        """
        branch = self.plan.decomposition[index]
        task, method = self._problem.tasks[branch.call[0]], branch.get_method(self._problem)
        binding = self._infer_binding(index)
        if task.chooser:
            subtasks = task.choose_subtasks(branch.call, state)
        elif method.once:
            first_binding = next(method.find_bindings(state, task.bind_arguments(branch.call), on_miss), None)
            if first_binding is None:
                return False
            subtasks = [ground_call(pattern, first_binding) for pattern in method.subtasks]
        else:
            return method.query.is_satisfiable(state, binding, on_miss)
        if subtasks is None or len(subtasks) != len(method.subtasks):
            return False
        pairs = zip(method.subtasks, subtasks, strict=True)
        return all(match_pattern(pattern, call, binding) for pattern, call in pairs)

    def get_patterns(self, index: int) -> list[Atom]:
        """Return the patterns of the facts and values on which `is_satisfied` depends for branch `index`."""
        branch = self.plan.decomposition[index]
        task = self._problem.tasks[branch.call[0]]
        if (key := (task.name, branch.method)) not in self._patterns:
            methods = task.methods if task.chooser else [branch.get_method(self._problem)]
            self._patterns[key] = [pattern for method in methods for pattern in _list_patterns(method)]
        arguments = task.bind_arguments(branch.call)
        return [ground_pattern(pattern, arguments) for pattern in self._patterns[key]]

    def list_bound_patterns(self, index: int) -> list[Atom]:
        """Like `get_patterns`, with the variables bound as in the plan, unless the guard compares bindings."""
        branch = self.plan.decomposition[index]
        patterns, is_comparing = self.get_patterns(index), self._problem.tasks[branch.call[0]].chooser
        if not patterns or is_comparing or branch.get_method(self._problem).once:
            return patterns
        binding = self._infer_binding(index)
        return [ground_pattern(pattern, binding) for pattern in patterns]

    def are_due_guards_satisfied(self, step_index: int, state: State, only_numeric: bool = False) -> bool:
        """Return whether the guards of the tasks that begin just before a step hold in `state`.

        Args:
            step_index: The index of the step, or the number of steps for the tasks after the last one.
            state: The current facts.
            only_numeric: Whether to evaluate only the guards that read a value.
        """
        values = self._problem.values
        return (only_numeric and not values) or all(
            self.is_satisfied(index, state)
            for index in self._due_tasks.get(step_index, ())
            if not only_numeric or any(pattern[0] in values for pattern in self.get_patterns(index))
        )

    @cached_property
    def _due_tasks(self) -> dict[int, list[int]]:
        """By step index, the tasks that begin just before that step."""
        tasks: dict[int, list[int]] = {}
        pending: list[int] = []
        for index, branch in enumerate(self.plan.decomposition):
            if branch.step is not None:
                tasks[branch.step], pending = pending, []
            elif index not in self.plan.started_tasks:
                pending.append(index)
        return tasks | {len(self.plan.steps): pending}

    def _infer_binding(self, index: int) -> Binding:
        branches = self.plan.decomposition
        call, subtasks = branches[index].call, branches[index].get_method(self._problem).subtasks
        binding = self._problem.tasks[call[0]].bind_arguments(call)
        for child in self.plan.children[index]:
            match_pattern(subtasks[branches[child].subtask_index], branches[child].call, binding)
        return binding


def _list_patterns(method: Method) -> list[AtomPattern]:
    return [*method.query.condition.list_patterns(), *(method.order_by.list_patterns() if method.order_by else ())]
