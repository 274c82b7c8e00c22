"""Extracts rules from a plan. The causal links of the plan show which preconditions are subgoals, and their order."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from heapq import heappop, heappush
from typing import Any

from habitree.decision.goal_rules.agenda import Goal
from habitree.decision.goal_rules.compiled_rule import adjust_prediction
from habitree.decision.goal_rules.conditions import ground_literal, is_satisfied, list_alternatives
from habitree.decision.goal_rules.operators import Literal, Operator
from habitree.decision.goal_rules.rules import GoalRule, RuleKey
from habitree.domains.logic.expressions import Expression, iterate_bindings
from habitree.domains.logic.state import (
    Atom,
    Binding,
    Call,
    FactValue,
    GroundAtom,
    State,
    format_atom,
    ground_pattern,
    match_pattern,
)
from habitree.domains.model.problem import Problem

type Support = tuple[int, Literal]
"""The index of a step, and the literal that it achieves for a later step or for the goal."""


class PlanHistory:
    """The states that the valid plan `calls` of `problem` passes through from `start`.

    Attributes:
        cost: The cost of the plan.
    """

    def __init__(self, problem: Problem, start: State, calls: Sequence[Call]) -> None:
        self.steps = [problem.create_step(call) for call in calls]
        self.start, self.cost = start, 0.0
        self._writes: defaultdict[GroundAtom, list[tuple[int, FactValue | None]]] = defaultdict(list)
        state = start.copy()
        for index, step in enumerate(self.steps):
            prediction = step.compute_outcome(state)
            self.cost += adjust_prediction(problem, step, prediction).cost
            for atom in state.apply_changes(prediction.changes):
                self._writes[atom].append((index, prediction.changes[atom]))

    def find_last_write(self, atom: Any, time: int) -> tuple[int, FactValue | None]:
        """Return the last step before the step `time` that changes `atom`, or -1, and the value that results."""
        writes = self._writes.get(atom, ())
        position = bisect_left(writes, time, key=lambda write: write[0])
        return writes[position - 1] if position else (-1, self.start.get(atom))

    def find_supports(self, expression: Expression, binding: Binding, time: int) -> list[Support]:
        """Return the steps that make `expression` true before the step `time`, latest first."""
        if literal := ground_literal(expression, binding):
            index = self.find_last_write(literal[0], time)[0]
            return [(index, literal)] if index >= 0 else []
        supports: list[Support] = []
        has_been_false = False
        for index in reversed(range(time)):
            state = _StateBefore(self, index)
            if not is_satisfied(expression, binding, state):
                has_been_false = True
                literals = (literal for part in list_alternatives(expression, binding, state) for literal in part)
                supports += [(index, literal) for literal in literals if self._is_achieved_by(literal, index)][:1]
            elif has_been_false:
                break
        return supports

    def is_functional(self, name: str, positions: Sequence[int]) -> bool:
        """Return whether no state has two facts of the predicate `name` that agree at `positions`."""
        events = [(-1, True, atom) for atom in self.start if atom[0] == name]
        for atom, writes in self._writes.items():
            events += [(index, bool(value), atom) for index, value in writes if atom[0] == name]
        counts: Counter[Atom] = Counter()
        for _, is_added, atom in sorted(events):
            counts[key := tuple(atom[position] for position in positions)] += 1 if is_added else -1
            if counts[key] > 1:
                return False
        return True

    def _is_achieved_by(self, literal: Literal, index: int) -> bool:
        writer, value = self.find_last_write(literal[0], index + 1)
        return writer == index and ((value or 0) > (self.find_last_write(literal[0], index)[1] or 0)) == literal[1]


class _StateBefore:
    """A view of the state before the step `time` of `history`."""

    def __init__(self, history: PlanHistory, time: int) -> None:
        self._history, self._time = history, time
        self.objects = history.start.objects

    def get(self, atom: GroundAtom, /) -> FactValue | None:
        return self._history.find_last_write(atom, self._time)[1]


def extract_rules(
    goals: Sequence[Goal], operators: Mapping[RuleKey, Operator], history: PlanHistory, is_liberal: bool = False
) -> list[GoalRule]:
    """Return one rule for each purpose of each step of `history`, which is a plan for `goals`.

    A step has one purpose. If `is_liberal`, each effect that a later step needs is a purpose, unless it is a counter.
    """
    return _RuleExtractor(operators, history, is_liberal).extract_rules(goals)


class _RuleExtractor:
    """Gives each step one purpose: a goal, or else the need of the latest step that works for the earliest goal.

    A precondition is a subgoal if it is the purpose of the step that achieves it. A move is always a purpose too.
    """

    def __init__(self, operators: Mapping[RuleKey, Operator], history: PlanHistory, is_liberal: bool) -> None:
        self._history, self._is_liberal = history, is_liberal
        self._operators = defaultdict(list)
        for key, operator in operators.items():
            self._operators[operator.action.name].append((key, operator))
        self._purposes: dict[int, list[Literal]] = {}
        self._functional: dict[tuple[str, tuple[int, ...]], bool] = {}
        self._parents: dict[int, int] = {}
        self._pending: list[tuple[int, Literal]] = []  # a heap, with the latest step first

    def extract_rules(self, goals: Sequence[Goal]) -> list[GoalRule]:
        end = len(self._history.steps)
        supports = [
            support for goal in goals for support in self._history.find_supports(goal.expression, goal.binding, end)
        ]
        uses = []
        for index, literal in sorted(supports):
            self._add_purpose(index, literal, end)
            while self._pending:
                negated_index, purpose = heappop(self._pending)
                if match := next(self._match_operators(-negated_index, purpose), None):
                    claimed = self._claim_supports(-negated_index, *match[1:])
                    uses.append((-negated_index, purpose, *match[:2], claimed))
        return [self._create_rule(*use) for use in uses]

    def _add_purpose(self, index: int, literal: Literal, parent: int) -> None:
        if literal not in self._purposes.setdefault(index, []):
            self._purposes[index].append(literal)
            self._parents.setdefault(index, parent)
            heappush(self._pending, (-index, literal))

    def _match_operators(self, index: int, literal: Literal) -> Iterator[tuple[RuleKey, Operator, Binding]]:
        step, state = self._history.steps[index], _StateBefore(self._history, index)
        for key, operator in self._operators[step.call[0]]:
            binding = dict(step.binding)
            if operator.head[1] == literal[1] and match_pattern(operator.head[0], literal[0], binding):
                unbound = {name: objects for name, objects in operator.variables.items() if name not in binding}
                for extended in iterate_bindings(state.objects.resolve_variables(unbound), binding):
                    if all(is_satisfied(part.expression, extended, state) for part in operator.conditions.values()):
                        yield key, operator, extended

    def _claim_supports(self, index: int, operator: Operator, binding: Binding) -> dict[str, list[Support]]:
        """Return the supports of each precondition of the step `index`, and give them a purpose if they have none."""
        head_terms = set(operator.head[0][1:])
        fluents = [(text, part.expression) for text, part in operator.conditions.items() if part.is_fluent]
        fluents.sort(key=lambda item: -len(head_terms & item[1].get_free_variables()))
        supports = {text: self._history.find_supports(expression, binding, index) for text, expression in fluents}
        claimed_steps = set()
        for producer, literal in (support for group in supports.values() for support in group):
            is_goal = self._parents.get(producer) == len(self._history.steps)
            if self._is_liberal:
                is_purpose = not self._is_counter(producer, literal)
            else:
                is_purpose = producer not in self._purposes or (
                    is_goal and producer not in claimed_steps and self._is_route(producer, literal)
                )
            if is_purpose:
                self._add_purpose(producer, literal, index)
            claimed_steps.add(producer)
        return supports

    def _is_route(self, index: int, literal: Literal) -> bool:
        """Return whether the step `index` achieves `literal` by a move, and a goal only by arriving there."""
        match = next(self._match_operators(index, literal), None)
        if not (match and self._is_movement(match[1]) and len(match[1].consumed) == 1):
            return False
        destination = set(literal[0]) - set(ground_pattern(match[1].source, match[2]))
        return any(destination.intersection(purpose[0]) for purpose in self._purposes[index])

    def _is_counter(self, index: int, literal: Literal) -> bool:
        """Return whether the step `index` achieves `literal` by a move, as a side effect of another change."""
        match = next(self._match_operators(index, literal), None)
        return match is not None and self._is_movement(match[1]) and len(match[1].consumed) > 1

    def _is_movement(self, operator: Operator) -> bool:
        """Return whether `operator` replaces a fact of which no state has two, such as the location of one robot."""
        pairs = enumerate(zip(operator.source, operator.head[0], strict=False))
        key = operator.head[0][0], tuple(position for position, (old, new) in pairs if old == new)
        if operator.source and key not in self._functional:
            self._functional[key] = self._history.is_functional(*key)
        return bool(operator.source) and self._functional[key]

    def _create_rule(
        self, index: int, head: Literal, key: RuleKey, operator: Operator, supports: Mapping[str, Sequence[Support]]
    ) -> GoalRule:
        # A step that precedes the loss of the head cannot have been taken to regain it.
        loss_time, value = self._history.find_last_write(head[0], index)
        first_time = 0 if isinstance(value, float) else loss_time + 1
        subgoals, checks = [], []
        for text, group in supports.items():
            group = [support for support in group if support[0] >= first_time]
            if times := [producer for producer, literal in group if literal in self._purposes.get(producer, ())]:
                subgoals.append((max(times), text))
            elif group and self._is_descendant(group[0][0], index):
                checks.append(text)
        source = format_atom(operator.source) if self._is_movement(operator) else ""
        return operator.create_rule(key, [text for _, text in sorted(subgoals)], checks, source)

    def _is_descendant(self, index: int, ancestor: int) -> bool:
        while index < ancestor:
            index = self._parents.get(index, ancestor + 1)
        return index == ancestor
