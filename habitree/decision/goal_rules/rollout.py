"""Builds a plan from rules alone, by always advancing the goal that is cheapest to advance."""

import math
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, zip_longest
from random import Random
from typing import NamedTuple

from habitree.common.errors import LimitError
from habitree.decision.goal_rules.agenda import Agenda, Goal, split_goal
from habitree.decision.goal_rules.compiled_rule import CompiledRule
from habitree.decision.goal_rules.effort import EffortCounter, EffortLimitError
from habitree.decision.goal_rules.fact_index import FactIndex
from habitree.decision.goal_rules.interpreter import CostLimitError, Interpreter, RuleStep, SuspendedError
from habitree.decision.goal_rules.operators import Literal, Operator
from habitree.decision.goal_rules.rules import RuleKey, RuleSet
from habitree.decision.search.search_limits import SearchLimits
from habitree.domains.logic.expressions import ALWAYS
from habitree.domains.logic.state import State
from habitree.domains.model.problem import Problem

MAX_COMPARED_GOALS = 12  # in one choice of the next goal
COMPARISON_EFFORT = 200_000  # for all choices of the next goal together
MIN_STALL_EFFORT, MAX_STALL_EFFORT = 4_000, 400_000  # without progress, after which the rules have failed
SAMPLING_EFFORT, MAX_SAMPLES_PER_GOAL = 6_000, 8  # for the randomised runs together
MIN_OBSERVED_SHARE = 0.125  # of `max_effort`, before the effort is extrapolated
MAX_SUSPENSIONS = 8  # for each goal, that count as progress
SETUP_NODES = 10  # the effort of compiling the rules
FRAMES_PER_OBJECT = 16  # of the Python stack, for a chain of subgoals as long as a tower of all objects


class _Advance(NamedTuple):
    """The `steps` that achieve the goal `goal_index`, or that suspend it with `reservations`."""

    goal_index: int
    steps: list[RuleStep]
    reservations: list[Literal]


class Rollout:
    """Applies `rules` to the goal of `problem`, from the state `start`.

    Args:
        rules: The rules. One whose action or effect is not in `operators` is ignored.
        operators: The operators of `problem`.
        problem: The problem.
        start: The facts to plan from, which are not modified.
        limits: The timeout.

    Attributes:
        facts: The state after `steps`.
        agenda: The goals.
        effort: The work done.
        max_effort: The extrapolated effort at which a run stops. It may be raised, and the run continued.
    """

    def __init__(
        self,
        rules: RuleSet,
        operators: Mapping[RuleKey, Operator],
        problem: Problem,
        start: State,
        limits: SearchLimits,
    ) -> None:
        limits.node_count += SETUP_NODES
        self.facts = FactIndex(start)
        self.effort = EffortCounter(limits)
        self.agenda = Agenda(split_goal(problem.done or ALWAYS, start), rules.orderings, self.facts)
        usable = [rule for rule in rules.rules if rule.key in operators and not rule.is_retired]
        compiled = [CompiledRule(rule, operators[rule.key], problem, self.facts) for rule in usable]
        self._interpreter = Interpreter(compiled, self.facts, self.effort)
        self._reservations: dict[int, list[Literal]] = {}  # of each suspended goal
        self.max_effort = math.inf
        self._initial_count = len(self.agenda.finished)
        self._suspension_count = 0
        self._stall_effort = min(MIN_STALL_EFFORT + len(start) * (len(start) + 100), MAX_STALL_EFFORT)
        choice_count = len(self.agenda.goals) * max(1, sum(rule.is_batched for rule in usable))
        self._comparison_effort = min(COMPARISON_EFFORT / (choice_count or 1), self._stall_effort / 4)
        sys.setrecursionlimit(max(sys.getrecursionlimit(), 1000 + FRAMES_PER_OBJECT * len(self.facts.atoms_by_object)))

    @property
    def steps(self) -> list[RuleStep]:
        """The plan so far."""
        return self._interpreter.steps

    @property
    def cost(self) -> float:
        """The cost of `steps`."""
        return self._interpreter.cost

    def list_finished_goals(self) -> list[Goal]:
        """Return the goals that hold after `steps`, and that no later step needs to undo."""
        return [self.agenda.goals[index] for index in self.agenda.finished]

    def list_unmet_goals(self) -> list[Goal]:
        """Return the goals that are false after `steps`, those that the orderings allow next first."""
        agenda = self.agenda
        indices = dict.fromkeys(chain(agenda.ready, range(len(agenda.goals))))
        return [agenda.goals[index] for index in indices if not agenda.is_satisfied(index)]

    def is_slow(self) -> bool:
        """Return whether the effort for all goals, extrapolated from the progress so far, exceeds `max_effort`."""
        progress = len(self.agenda.finished) - self._initial_count + len(self._reservations) / 2
        goal_count, effort = len(self.agenda.goals) - self._initial_count, self.effort.total
        return effort > self.max_effort * max(MIN_OBSERVED_SHARE, progress / (goal_count or 1))

    def run_rules(self) -> bool:
        """Extend `steps`, and return whether they reach the goal; if not, the rules loop, are stuck or `is_slow`.

        Raises:
            LimitError: The timeout has expired.
        """
        agenda, effort = self.agenda, self.effort
        best_progress, stuck_states = -1, set()
        try:
            while agenda.ready or self.list_unmet_goals():
                progress = len(agenda.finished) + min(self._suspension_count, MAX_SUSPENSIONS * len(agenda.goals))
                if progress > best_progress:
                    best_progress, effort.limit = progress, effort.total + self._stall_effort
                if self.is_slow():
                    return False
                if self._advance_goal():
                    continue
                if (fingerprint := self.facts.state.fingerprint) in stuck_states or not self._advance_unconstrained():
                    return False
                stuck_states.add(fingerprint)
        except (EffortLimitError, RecursionError):
            return False
        return True

    def sample_plans(self) -> bool:
        """Like `run_rules`. If there are several goals and that is quick, keep the best of a few randomised runs."""
        interpreter, is_solved = self._interpreter, self.run_rules()
        if not is_solved and self.is_slow():
            return False
        best_steps, best_cost, run_effort = list(self.steps), self.cost if is_solved else math.inf, self.effort.total
        sample_count = min(MAX_SAMPLES_PER_GOAL * (len(self.agenda.goals) - 1), SAMPLING_EFFORT // (run_effort or 1))
        interpreter.random = Random(0)
        with suppress(LimitError):
            for _ in range(sample_count):
                self._replay_steps([])
                if self.run_rules() and self.cost < best_cost:
                    best_steps, best_cost = list(self.steps), self.cost
                if self.effort.total > run_effort + SAMPLING_EFFORT:
                    break
        if sample_count > 0:
            self._replay_steps(best_steps)
        return best_cost < math.inf

    def _replay_steps(self, steps: Iterable[RuleStep]) -> None:
        for index in list(self._reservations):
            self._release_reservations(index)
        self._interpreter.undo_steps(0)
        self._interpreter.allows_suspension, self._suspension_count = True, 0
        for step in steps:
            self._interpreter.append_step(step)
        self.agenda.reopen_goals()

    def _advance_unconstrained(self) -> bool:
        """Achieve one goal without reservations; if need be, undo finished goals for it. Return whether that works."""
        agenda, interpreter = self.agenda, self._interpreter
        interpreter.allows_suspension = False
        had_reservations = bool(self._reservations)
        for index in list(self._reservations):
            self._release_reservations(index)
        has_advanced = had_reservations and self._advance_goal()
        if not has_advanced:
            agenda.release_goals()
            if advance := self._choose_advance(index for index in agenda.ready if not agenda.is_satisfied(index)):
                for step in advance.steps:
                    interpreter.append_step(step)
            agenda.reopen_goals()
            has_advanced = advance is not None
        interpreter.allows_suspension = True
        return has_advanced

    def _advance_goal(self) -> bool:
        """Append the steps of the cheapest advance of a ready goal, and return whether there is one."""
        if not (advance := self._choose_advance(self._iterate_candidates())):
            return False
        self._release_reservations(advance.goal_index)
        for step in advance.steps:
            self._interpreter.append_step(step)
        if advance.reservations:
            self._suspension_count += 1
            self._reservations[advance.goal_index] = advance.reservations
            self.facts.protect_literals(advance.reservations)
        self.agenda.update_goals(atom for step in advance.steps for atom in step.changes)
        for index in [index for index in self._reservations if index not in self.agenda.ready]:
            self._release_reservations(index)
        return True

    def _release_reservations(self, index: int) -> None:
        self.facts.protect_literals(self._reservations.pop(index, ()), -1)

    def _iterate_candidates(self) -> Iterator[int]:
        """Yield the ready goals, nearest to the last step first. Suspended goals alternate with the others."""
        agenda, suspended = self.agenda, self._reservations
        objects = self.steps[-1].call[1:] if self.steps else ()
        if random := self._interpreter.random:
            return iter(random.sample(list(agenda.ready), len(agenda.ready)))
        others = {index: None for index in agenda.ready if index not in suspended} if suspended else agenda.ready
        pairs = zip_longest(agenda.iterate_nearby(objects, others), agenda.iterate_nearby(objects, suspended))
        return (index for pair in pairs for index in pair if index is not None)

    def _choose_advance(self, candidates: Iterable[int]) -> _Advance | None:
        """Simulate the first few of `candidates` that can advance, and return the cheapest advance."""
        interpreter, best = self._interpreter, None
        max_effort = self.effort.total + self._comparison_effort
        start_cost, compared_count = interpreter.cost, 0
        interpreter.cost_limit = math.inf
        for index in candidates:
            if best and interpreter.draw_deviation():
                continue
            if advance := self._simulate_advance(index):
                best = advance
                interpreter.cost_limit = start_cost + sum(step.cost for step in advance.steps) * (1 - 1e-9)
            compared_count += best is not None
            is_unbeatable = interpreter.cost_limit <= start_cost + interpreter.estimator.min_cost
            if best and (is_unbeatable or compared_count >= MAX_COMPARED_GOALS or self.effort.total > max_effort):
                break
        return best

    def _simulate_advance(self, index: int) -> _Advance | None:
        interpreter, goal, step_count = self._interpreter, self.agenda.goals[index], len(self.steps)
        reservations = self._reservations.get(index, ())
        self.facts.protect_literals(reservations, -1)
        interpreter.estimator.invalidate_estimates()
        try:
            is_achieved = interpreter.achieve_condition(goal.expression, goal.binding)
            return _Advance(index, self.steps[step_count:], []) if is_achieved else None
        except SuspendedError as suspension:
            return _Advance(index, self.steps[step_count:], suspension.reservations)
        except CostLimitError:
            return None
        finally:
            interpreter.undo_steps(step_count)
            self.facts.protect_literals(reservations)
