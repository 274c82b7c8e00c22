"""Plan validation: checks a plan's actions and decomposition against the model. It shares no code with the search."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, pairwise

from habitree.common.errors import InvalidPlanError
from habitree.domains.logic.query import Query
from habitree.domains.logic.state import AtomPattern, Binding, Call, State, format_atom, ground_call, match_pattern
from habitree.domains.model.actions import Action
from habitree.domains.model.human_beliefs import is_telling
from habitree.domains.model.problem import Problem, StateAfterAction
from habitree.domains.model.tasks import Task
from habitree.domains.plans.plan import Branch, Plan
from habitree.domains.plans.policy import Policy
from habitree.domains.policy_checker import PolicyValidator


def check_plan(problem: Problem, plan: Plan, start: State | None = None, is_complete: bool = True) -> None:
    """Validate `plan` against `problem`. If that has a goal and no mission, any steps that reach the goal are valid.

    Args:
        problem: The problem that the plan must solve.
        plan: The plan, with its decomposition. Every branch of a policy is validated.
        start: The state from which the plan starts. The default is the problem's initial state.
        is_complete: False for a repaired plan, which may lack the steps that were already executed, and for the
            extension of a policy.

    Raises:
        InvalidPlanError: The plan is invalid. The message describes the first violation. It is a ValueError.
    """
    calls = [step.call for step in plan.steps]
    if isinstance(plan, Policy):
        _raise_first_violation(PolicyValidator(problem, plan).find_violations(_copy_start(problem, start), is_complete))
    elif problem.done and not problem.mission:
        check_calls(problem, calls, start)
    else:
        validator = _PlanValidator(problem, plan.decomposition, is_complete)
        _raise_first_violation(validator.find_violations(calls, _copy_start(problem, start)))


def check_decomposition(problem: Problem, branches: Sequence[Branch]) -> None:
    """Like `check_plan`, for the `branches` of a decomposition from the initial state that is not scheduled."""
    calls = [branch.call for branch in branches if branch.step is not None]
    _raise_first_violation(_PlanValidator(problem, branches, True).find_violations(calls, problem.initially.copy()))


def check_calls(problem: Problem, calls: Sequence[Call], start: State | None = None) -> None:
    """Validate that each of `calls` is applicable in turn, and that `problem.done` holds after the last.

    Args:
        problem: The domain and the goal. Its mission is ignored.
        calls: The name and the arguments of each action.
        start: The state before the first action. The default is the problem's initial state.

    Raises:
        InvalidPlanError: The plan is invalid. The message describes the first violation. It is a ValueError.
    """
    state = _copy_start(problem, start)
    for number, call in enumerate(calls, 1):
        for violation in chain(_check_types(call, problem.actions, state), _apply_call(problem, call, state)):
            raise InvalidPlanError(f"step {number}: {violation}")
    _raise_first_violation(_check_goal(problem, calls, state))


def _copy_start(problem: Problem, start: State | None) -> State:
    return (problem.initially if start is None else start).copy()


def _raise_first_violation(violations: Iterator[str]) -> None:
    for violation in violations:
        raise InvalidPlanError(violation)


def _check_types(call: Call, declarations: Mapping[str, Action | Task], state: State) -> Iterator[str]:
    declared = declarations.get(call[0])
    if declared is None or len(call) - 1 != len(declared.params):
        yield f"{format_atom(call)} is not declared"
    elif not all(map(state.objects.has_member, declared.params.values(), call[1:])):
        yield f"{format_atom(call)} has an argument of the wrong type"


def _apply_call(problem: Problem, call: Call, state: State) -> Iterator[str]:
    step = problem.create_step(call)
    if prediction := step.predict_result(state):
        state.apply_changes(prediction.changes)
    else:
        yield f"{step} cannot be done: {step.explain_failure(state)}"


def _check_goal(problem: Problem, calls: Sequence[Call], state: State) -> Iterator[str]:
    facts = StateAfterAction(state, calls[-1]) if calls else state
    if problem.done and not problem.done.evaluate(facts, {}):
        yield f"the goal does not hold at the end: {problem.done.explain_failure(facts, {})}"


class _PlanValidator:
    def __init__(self, problem: Problem, branches: Sequence[Branch], is_complete: bool) -> None:
        self._problem = problem
        self._branches = branches
        self._is_complete = is_complete
        self._children: dict[int | None, dict[int, int]] = {}  # by parent, then by subtask index
        self._queries: dict[tuple[object, ...], Query] = {}  # by method and unbound variables
        self._subtree_ends = list(range(len(branches)))  # the index of the last branch in each subtree

    def find_violations(self, steps: Sequence[Call], state: State) -> Iterator[str]:
        problem, branches = self._problem, self._branches
        for index, branch in reversed(list(enumerate(branches))):
            if self._children.setdefault(branch.parent, {}).setdefault(branch.subtask_index, index) != index:
                yield f"{format_atom(branch.call)} has the same subtask index as another subtask"
            if branch.parent is not None:
                if not 0 <= branch.parent < index or branches[branch.parent].step is not None:
                    yield f"{format_atom(branch.call)} has an invalid parent: expected the index of an earlier task"
                self._subtree_ends[branch.parent] = max(self._subtree_ends[branch.parent], self._subtree_ends[index])
        yield from self._check_network("the mission", None, problem.mission, None, {})
        step_count = 0
        for index, branch in enumerate(branches):
            if branch.step is not None or not self._has_started(index):  # a started task may outlive its arguments
                yield from _check_types(branch.call, problem.tasks if branch.step is None else problem.actions, state)
            if branch.step is None:
                yield from self._check_method(index, state)
                continue
            if not step_count <= branch.step < len(steps) or steps[branch.step] != branch.call:
                yield f"{format_atom(branch.call)} is not step {branch.step + 1}, or is out of order"
            for step_index in range(step_count, branch.step + 1):
                call = steps[step_index]
                if step_index < branch.step and not (problem.belief_model and is_telling(call)):
                    yield f"no task in the decomposition contains {format_atom(call)}"
                yield from _apply_call(problem, call, state)
            step_count = branch.step + 1
        if step_count < len(steps):
            yield f"no task in the decomposition contains {format_atom(steps[step_count])}"
        yield from _check_goal(problem, steps, state)

    def _check_method(self, index: int, state: State) -> Iterator[str]:
        branch = self._branches[index]
        task, name = self._problem.tasks[branch.call[0]], f"{format_atom(branch.call)} by {branch.method}"
        method = next((method for method in task.methods if method.name == branch.method), None)
        if method is None:
            yield f"{name}: there is no such method"
            return
        arguments = task.bind_arguments(branch.call)
        binding = dict(arguments)
        yield from self._check_network(name, index, method.subtasks, method.ordering, binding)
        if self._has_started(index):
            return
        variables = method.query.variables
        if not all(state.objects.has_member(variables[each], binding[each]) for each in variables.keys() & binding):
            yield f"{name}: a variable has an object of the wrong type"
        unbound = {variable: objects for variable, objects in variables.items() if variable not in binding}
        if (key := (id(method), *unbound)) not in self._queries:
            self._queries[key] = Query(unbound, method.query.condition)
        if next(self._queries[key].find_bindings(state, binding), None) is None:
            yield f"{name}: its condition does not hold"
        if not (task.chooser or method.once):
            return
        calls = [ground_call(pattern, binding) for pattern in method.subtasks]
        if task.chooser and task.choose_subtasks(branch.call, state) != calls:
            yield f"{name}: the human would choose another method or binding"
        if method.once and self._is_complete:
            first_binding = next(method.find_bindings(state, arguments))
            if [ground_call(pattern, first_binding) for pattern in method.subtasks] != calls:
                yield f"{name}: `once` requires the first binding, but the plan uses another"

    def _has_started(self, index: int) -> bool:
        pending = [] if self._is_complete else [index]
        for task in pending:
            children = self._children.get(task, {}).values()
            if len(children) < len(self._branches[task].get_method(self._problem).subtasks):
                return True
            pending += [child for child in children if self._branches[child].step is None]
        return False

    def _check_network(
        self,
        name: str,
        parent: int | None,
        patterns: Sequence[AtomPattern | Call],
        ordering: frozenset[tuple[int, int]] | None,
        binding: Binding,
    ) -> Iterator[str]:
        children, subtask_indices = self._children.get(parent, {}), set(range(len(patterns)))
        if not children.keys() <= subtask_indices or (self._is_complete and children.keys() != subtask_indices):
            yield f"{name}: it has the wrong number of subtasks"
        for subtask_index, child in children.items():
            if not match_pattern(patterns[subtask_index], self._branches[child].call, binding):
                yield f"{name}: {format_atom(self._branches[child].call)} is not its subtask {subtask_index + 1}"
        for first, second in pairwise(sorted(children)) if ordering is None else ordering:
            if first in children and second in children and self._subtree_ends[children[first]] > children[second]:
                yield f"{name}: subtask {second + 1} begins before subtask {first + 1} has ended"
