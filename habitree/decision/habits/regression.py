"""Learns rules from a decomposition, by goal regression through the schemas of its methods and actions."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from habitree.decision.habits.rule_domain import RuleDomain
from habitree.decision.habits.task_rule import Blockers, Move, TaskRule, select_minimal_sets
from habitree.decision.htn.static_analysis import Literal
from habitree.domains.logic.effects import compute_changes
from habitree.domains.logic.expressions import UndefinedError
from habitree.domains.logic.state import Atom, Binding, State, ground_pattern, match_pattern
from habitree.domains.model.tasks import ROOT_TASK
from habitree.domains.plans.plan import Branch


class _Requirement(NamedTuple):
    """A lifted `literal` that a branch reads, and the index of the last branch that wrote it before, or -1."""

    literal: Literal
    writer: int


def regress_rules(domain: RuleDomain, branches: Sequence[Branch], start: State | None) -> dict[int, TaskRule]:
    """Return a rule for each task of a decomposition, by branch index.

    A guard holds the conditions of the task's descendants that no step within the task has established. They are
    lifted by unifying each subtask with its schema, so equal objects do not become one variable by coincidence.

    Args:
        domain: The domain.
        branches: A complete decomposition, in order of execution.
        start: The facts for which it was made. If None, the rules outrank no method and form no route.
    """
    return _Regression(domain, branches, start).build_rules()


class _Regression:
    def __init__(self, domain: RuleDomain, branches: Sequence[Branch], start: State | None) -> None:
        self._domain, self._problem, self._branches = domain, domain.problem, branches
        self._has_state, self._state = start is not None, State() if start is None else start.copy()
        self._children: list[list[int]] = [[] for _ in branches]
        for index, branch in enumerate(branches):
            if branch.parent is not None:
                self._children[branch.parent].append(index)
        self._bindings: list[Binding] = []
        self._requirements: list[list[_Requirement]] = []
        self._outranked: dict[int, dict[str, tuple[Blockers, ...]]] = {}
        self._possible_moves: dict[int, list[tuple[Move, Binding]]] = {}
        self._moves: dict[int, Move] = {}

    def build_rules(self) -> dict[int, TaskRule]:
        self._replay_branches()
        rules = {}
        for index, branch in reversed(list(enumerate(self._branches))):
            if branch.method is not None and branch.call[0] != ROOT_TASK:
                task, method = branch.call[0], branch.method
                regressed = list(self._regress_children(index, task, method))
                guard = frozenset(literal for literal, _ in regressed).difference(
                    self._domain.list_literals(task, method)
                )
                self._requirements[index] += regressed
                order = tuple(self._branches[child].subtask_index for child in self._children[index])
                text = self._domain.describe_method(task, method)
                move, outranked = self._moves.get(index), self._outranked.get(index, {})
                rules[index] = TaskRule(task, method, order, guard, text, move, outranked)
        return dict(reversed(rules.items()))

    def _replay_branches(self) -> None:
        """Record what each branch reads, and what depends on the facts in which each task begins."""
        writers: dict[Atom, int] = {}
        for index, (call, parent, method, *_) in enumerate(self._branches):
            self._bindings.append(binding := self._infer_binding(index))
            literals = self._domain.list_literals(call[0], method)
            self._requirements.append(
                [_Requirement(each, writers.get(ground_pattern(each.pattern, binding), -1)) for each in literals]
            )
            if method is None:
                with suppress(UndefinedError):
                    changes = compute_changes(self._problem.actions[call[0]].effects, self._state, binding)
                    writers.update(dict.fromkeys(changes, index))
                    self._state.apply_changes(changes)
            elif self._has_state and call[0] != ROOT_TASK:
                self._record_rivals(index, call[0], method)
                self._record_possible_moves(index, call[0], method)
                if parent is not None and self._branches[parent].call[0] == call[0]:
                    self._record_move(parent)

    def _infer_binding(self, index: int) -> Binding:
        """Return the objects of a branch's parameters, and of the variables that occur in its subtasks."""
        call, _, method, *_ = self._branches[index]
        if method is None:
            return dict(zip(self._problem.actions[call[0]].params, call[1:], strict=True))
        binding, subtasks = (
            self._problem.tasks[call[0]].bind_arguments(call),
            self._domain.methods[call[0], method].subtasks,
        )
        for child in map(self._branches.__getitem__, self._children[index]):
            match_pattern(subtasks[child.subtask_index], child.call, binding)
        return binding

    def _record_rivals(self, index: int, task: str, method: str) -> None:
        arguments = self._problem.tasks[task].bind_arguments(self._branches[index].call)
        for rival in self._domain.list_rivals(task, method, is_ordered=False):
            if blocker_sets := select_minimal_sets(self._domain.find_blockers(task, rival, self._state, arguments)):
                self._outranked.setdefault(index, {})[rival.name] = blocker_sets

    def _record_possible_moves(self, index: int, task: str, name: str) -> None:
        """List the ways to replace a variable of a true fact, on which the recursion's end depends, by a chosen one."""
        method, binding = self._domain.methods[task, name], self._bindings[index]
        if not any(call[0] == task for call in method.subtasks):
            return
        first = method.subtasks[0]
        literals = list(self._domain.list_literals(task, name))
        if action := self._problem.actions.get(first[0]):
            terms = dict(zip(action.params, first[1:], strict=True))
            preconditions = self._domain.list_literals(action.name, None)
            literals += [Literal(holds, ground_pattern(pattern, terms)) for holds, pattern in preconditions]
        facts = [pattern for holds, pattern in literals if holds and pattern[0] in self._domain.find_exit_terms(task)]
        if facts and not method.query.variables.keys() <= binding.keys():
            arguments = self._problem.tasks[task].bind_arguments(self._branches[index].call)
            complete = method.query.find_bindings(self._state, arguments)
            binding = next((each for each in complete if binding.items() <= each.items()), binding)
        moves = (
            Move(fact, ground_pattern(fact, {source: target}))
            for fact in facts
            for source in fact[1:]
            for target in method.query.variables
            if source.startswith("?") and target not in fact
        )
        self._possible_moves[index] = [(move, binding) for move in moves if not self._is_true(move.target, binding)]

    def _record_move(self, index: int) -> None:
        """Keep the first possible move of the task at `index` that has happened by its recursive call."""
        for move, binding in self._possible_moves.pop(index, ()):
            if self._is_true(move.target, binding) and not self._is_true(move.source, binding):
                self._moves.setdefault(index, move)

    def _is_true(self, pattern: Atom, binding: Binding) -> bool:
        return self._state.get(ground_pattern(pattern, binding)) is not None

    def _regress_children(self, index: int, task: str, method: str) -> Iterator[_Requirement]:
        """Yield the requirements of the non-recursive subtasks that must hold when the task at `index` begins."""
        subtasks, recursion = self._domain.methods[task, method].subtasks, self._domain.find_recursion(task, method)
        for child in self._children[index]:
            if (subtask_index := self._branches[child].subtask_index) not in recursion:
                name, *arguments = subtasks[subtask_index]
                schema = self._problem.actions.get(name) or self._problem.tasks[name]
                terms = dict(zip(schema.params, arguments, strict=True))
                for (holds, pattern), writer in dict.fromkeys(self._requirements[child]):
                    if writer < index and all(term in terms or not term.startswith("?") for term in pattern):
                        yield _Requirement(Literal(holds, ground_pattern(pattern, terms)), writer)
