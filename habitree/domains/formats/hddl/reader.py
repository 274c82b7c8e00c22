"""Builds a Problem from an HDDL domain and problem."""

import heapq
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import ClassVar, NamedTuple

from habitree.domains.formats.pddl.reader import OPERATOR_KEYS, PddlReader
from habitree.domains.formats.pddl_formulas import Scope, build_scope, make_unique_name
from habitree.domains.formats.s_expressions import Form, NameTable
from habitree.domains.logic import expressions as ex
from habitree.domains.logic.query import Query
from habitree.domains.logic.state import AtomPattern, Call
from habitree.domains.model.problem import Problem
from habitree.domains.model.tasks import ROOT_TASK, Method, Task

_CONDITION_KEYS = (":precondition", ":constraints")
_SUBTASK_KEYS = (":subtasks", ":tasks", ":ordered-subtasks", ":ordered-tasks")
_NETWORK_KEYS = (":parameters", *_SUBTASK_KEYS, ":ordering", ":order", ":constraints")


class MethodSource(NamedTuple):
    """How a method is written in its file.

    Attributes:
        order: The index in the file of each of the model's subtasks.
        variables: The model's names of the method's parameters, in the file's order.
    """

    order: list[int]
    variables: list[str]


class HddlReader(PddlReader):
    """Extends the PDDL reader with tasks, methods and the initial task network.

    Attributes:
        method_sources: How each method is written, by its name.
    """

    section_heads: ClassVar[dict[str, tuple[str, ...]]] = {
        "domain": (*PddlReader.section_heads["domain"], ":task", ":method"),
        "problem": (*PddlReader.section_heads["problem"], ":htn"),
    }

    def __init__(self, definitions: Iterable[Form]) -> None:
        super().__init__(definitions)
        self.method_sources: dict[str, MethodSource] = {}
        self._task_conditions: dict[str, list[ex.Expression]] = {}
        self._tasks: dict[str, Task] = {}
        self._mission: tuple[Call, ...] = ()

    def build_problem(self) -> Problem:
        problem = super().build_problem()
        done = None if self._mission and problem.done is ex.ALWAYS else problem.done
        return replace(problem, tasks=self._tasks, mission=self._mission, done=done)

    def _read_extensions(self, action_names: set[str]) -> None:
        self._read_task_clauses()
        signatures = self.formulas.calls.definitions
        methods: dict[str, list[Method]] = {name: [] for name in signatures if name not in action_names}
        labels: NameTable[None] = NameTable("method")
        for form in self._sections[":method"]:
            name = form.expect_name()
            while labels.get_spelling(name):  # plans refer to methods by name, although HDDL does not
                name += "'"
            if name != form[1]:
                form.log_warning(f"the method {form[1]!r} is declared twice; plans call this one {name}")
            task, method = self._read_method(form, labels.declare_symbol(form, name, None))
            if task in action_names:
                form.raise_error(f"{task!r} is an action, but a method needs a task")
            methods[task].append(method)
        self._tasks = {name: Task(name, signatures[name], tuple(methods[name])) for name in methods}
        self._mission = self._read_mission() if self._sections[":htn"] else ()

    def _read_task_clauses(self) -> None:
        """Read each task's `:precondition`, which is added to its methods. Its `:effect` is only descriptive."""
        tasks_with_effects = []
        for form in self._sections[":task"]:
            options = form.parse_options(2, OPERATOR_KEYS)
            scope = build_scope(self.formulas.calls.definitions[form[1]])
            self._task_conditions[form[1]] = self._read_conditions(options, scope)
            if ":effect" in options and options[":effect"].list_conjuncts():
                tasks_with_effects.append(form)
        if tasks_with_effects:
            task_names = ", ".join(form[1] for form in tasks_with_effects)
            tasks_with_effects[0].log_warning(
                f"only actions change the state, so the :effect of {task_names} is not applied"
            )

    def _read_conditions(self, options: dict[str, Form], scope: Scope) -> list[ex.Expression]:
        return [self.formulas.read_condition(options[key], scope) for key in _CONDITION_KEYS if options.get(key)]

    def _read_method(self, form: Form, name: str) -> tuple[str, Method]:
        """Return a method's task and the method, with its head variables renamed to the task's parameters.

        A constant, a repeated variable or a narrower type in the head becomes a constraint in the precondition.
        """
        options = form.parse_options(2, (":task", ":precondition", *_NETWORK_KEYS))
        if ":task" not in options:
            form.raise_error(f"the method {name!r} needs a :task")
        variables = self.formulas.read_variables(options.get(":parameters"))
        task, *head = self.formulas.read_pattern(options[":task"], self.formulas.calls, build_scope(variables))
        params = self.formulas.calls.definitions[task]
        scope: Scope = {}
        constraints = list(self._task_conditions.get(task, ()))
        for term, param in zip(head, params, strict=True):
            if term not in variables or term.lower() in scope:
                other = scope[term.lower()] if term in variables else term
                constraints.append(ex.Comparison((ex.Term(param), ex.Term(other)), "=="))
                continue
            scope[term.lower()] = param
            if variables[term] is not params[param]:
                type_name = dict(options[":parameters"].parse_typed_list())[term]
                constraints.append(self.formulas.read_type_test(form, param, type_name))
        free_variables = {}
        for variable, objects in variables.items():
            if variable.lower() not in scope:
                scope[variable.lower()] = make_unique_name(variable, [*params, *scope.values()])
                free_variables[scope[variable.lower()]] = objects
        query = Query(free_variables, ex.build_conjunction(constraints + self._read_conditions(options, scope)))
        return task, Method(name, query, *self._read_network(name, form, options, scope), has_hddl_semantics=True)

    def _read_network(
        self, name: str, form: Form, options: dict[str, Form], scope: Scope
    ) -> tuple[tuple[AtomPattern, ...], frozenset[tuple[int, int]] | None]:
        """Return the subtasks in topological order, and their ordering constraints, or None if the order is total."""
        keys = [key for key in _SUBTASK_KEYS if key in options]
        if len(keys) > 1:
            form.raise_error(f"give {keys[0]} or {keys[1]}, not both")
        calls: list[AtomPattern] = []
        labels: NameTable[int] = NameTable("subtask")
        for part in options[keys[0]].list_conjuncts() if keys else ():
            if is_labelled := len(part) == 2 and isinstance(part[1], Form):
                labels.declare_symbol(part, part.expect_symbol(part[0]), len(calls))
            calls.append(self.formulas.read_pattern(part[1] if is_labelled else part, self.formulas.calls, scope))
        pairs = {(index - 1, index) for index in range(1, len(calls)) if keys[0].startswith(":ordered")}
        orderings = [options[key] for key in (":ordering", ":order") if key in options]
        for part in (part for ordering in orderings for part in ordering.list_conjuncts()):
            tokens = " ".join(map(part.expect_symbol, part)).replace("<", " < ").split()
            if len(tokens) != 3 or "<" not in tokens[:2] or tokens.count("<") > 1:
                part.raise_error("expected an ordering such as (< first second)")
            first, second = (labels.definitions[labels.resolve_name(part, token)] for token in tokens if token != "<")
            pairs.add((first, second))
        order = _sort_topologically(len(calls), pairs)
        if len(order) < len(calls):
            form.raise_error("the :ordering has a cycle")
        declared = options[":parameters"].parse_typed_list() if ":parameters" in options else ()
        self.method_sources[name] = MethodSource(order, [scope[variable.lower()] for variable, _ in declared])
        sorted_index = {old_index: new_index for new_index, old_index in enumerate(order)}
        ordering = frozenset((sorted_index[first], sorted_index[second]) for first, second in pairs)
        is_total = all((index - 1, index) in ordering for index in range(1, len(calls)))
        return tuple(calls[index] for index in order), None if is_total else ordering

    def _read_mission(self) -> tuple[Call, ...]:
        form = self._sections[":htn"][0]
        options = form.parse_options(1, _NETWORK_KEYS)
        variables = self.formulas.read_variables(options.get(":parameters"))
        scope = build_scope(variables)
        calls, ordering = self._read_network(ROOT_TASK, form, options, scope)
        for call in calls:
            self.formulas.check_types(form, call, self.formulas.calls)
        condition = ex.build_conjunction(self._read_conditions(options, scope))
        if calls and not variables and ordering is None and condition is ex.ALWAYS:
            return tuple(map(Call, calls))
        method = Method("network", Query(variables, condition), calls, ordering, has_hddl_semantics=True)
        self._tasks[ROOT_TASK] = Task(ROOT_TASK, {}, (method,))
        return (Call((ROOT_TASK,)),)


def _sort_topologically(node_count: int, pairs: set[tuple[int, int]]) -> list[int]:
    """Return the lexicographically smallest topological order. It omits some nodes if `pairs` has a cycle."""
    in_degrees, successors = [0] * node_count, defaultdict(list)
    for first, second in pairs:
        in_degrees[second] += 1
        successors[first].append(second)
    ready, order = [index for index in range(node_count) if not in_degrees[index]], []
    while ready:
        order.append(heapq.heappop(ready))
        for second in successors[order[-1]]:
            in_degrees[second] -= 1
            if not in_degrees[second]:
                heapq.heappush(ready, second)
    return order
