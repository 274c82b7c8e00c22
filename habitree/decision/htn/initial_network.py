"""The initial task network of one search: the mission's calls and the goal test, compiled to stages."""

from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from operator import or_
from typing import Any

from habitree.decision.htn.compiler import CompiledMethods, link_stages
from habitree.decision.htn.landmarks import LandmarkHeuristic
from habitree.decision.htn.reachability import AchievableLandmarks
from habitree.decision.htn.stages import ACTION, TASK, TEST, Stage
from habitree.decision.htn.static_analysis import Literal, VariableDomains, split_literals
from habitree.decision.search.state_encoding import EncodedStateView, Tick
from habitree.domains.logic.state import Atom, Call
from habitree.domains.model.problem import Problem
from habitree.domains.model.tasks import ROOT_TASK

ArrangeMethods = Callable[[str, list[Stage]], list[Stage]]
"""Maps a task's name and compiled methods to the methods that a search tries, in order."""


class InitialNetwork(dict[str, list[Stage]]):
    """Maps each task to its methods' first stages. The chain from `first_stage` runs the mission, then tests the goal.

    A goal literal is tested as soon as no later call of the mission could achieve it.

    Args:
        methods: The compiled methods.
        problem: The mission, the goal and the cost estimates.
        start: The encoded start state.
        avoid: The calls that a plan must not contain.
    """

    def __init__(self, methods: CompiledMethods, problem: Problem, start: int, avoid: Container[Hashable]) -> None:
        self.methods = methods
        self.start_state = start
        self.excluded_calls = avoid
        self.problem = problem
        self.min_cost_factor = problem.cost_estimates.min_cost_factor if problem.cost_estimates else 1.0
        self._arrange_methods: ArrangeMethods = lambda _, methods: methods
        encoding = self.encoding = methods.domain.encoding
        goal_literals = split_literals(problem.done)[0] if problem.done else []
        goal_names = encoding.fluent_names - methods.domain.events
        self._goals = [goal for goal in goal_literals if goal.pattern[0] in goal_names]

        def test_goal(state: int, env: Atom, tick: Tick) -> Any:
            is_met = problem.done is None or problem.done.evaluate(EncodedStateView(encoding, state, tick), {})
            return (None, env, state) if is_met else None

        calls = problem.mission
        stages = [methods.create_call_stage(call[0], i, _create_call_runner(call)) for i, call in enumerate(calls)]
        for stage, call in zip(stages, calls, strict=True):
            stage.pattern = call
        self.first_stage = link_stages([*self._add_goal_guards(stages, calls, {}), Stage(TEST, test_goal)])
        if calls == ((ROOT_TASK,),) and not methods.interleaved and methods[ROOT_TASK]:
            self[ROOT_TASK] = self._compile_guarded_network(problem)

    def __missing__(self, name: str) -> list[Stage]:
        self[name] = self._arrange_methods(name, self.methods[name])
        return self[name]

    def sort_methods_by_size(self) -> "InitialNetwork":
        """Return a copy in which each task's methods are ordered by their minimum decomposition size."""
        return self._derive_network(lambda _, methods: sorted(methods, key=lambda first: first.min_size))

    def add_subtask_orders(self) -> "InitialNetwork":
        """Return a copy that also has each partially ordered method in a few other orders."""
        return self._derive_network(lambda name, methods: methods + self.methods.compile_other_orders(name))

    def compute_stage_cost(self, stage: Stage, call: Atom, before: int, after: int, tick: Tick) -> float:
        """Return the cost of running `stage` with `call`, without the penalties that depend on the whole plan."""
        if stage.kind != ACTION:
            return stage.penalty
        cost, estimates, social = stage.cost, self.problem.cost_estimates, self.problem.social
        if cost is None or (estimates and call[0] in estimates.action_names):
            step = self.problem.create_step(Call(call))
            declared = step.compute_outcome(EncodedStateView(self.encoding, before, tick))
            cost = (estimates.adjust_prediction(step, declared) if estimates else declared).cost
        if social.states:
            cost += social.compute_state_penalty(EncodedStateView(self.encoding, after, tick))
        return stage.penalty + cost

    @cached_property
    def has_preferred_order(self) -> bool:
        """Whether the written order of methods and objects is a preference, as it is in YAML but not in HDDL."""
        return not all(method.has_hddl_semantics for task in self.problem.tasks.values() for method in task.methods)

    @cached_property
    def landmarks(self) -> LandmarkHeuristic:
        """The landmark heuristic for the goal's positive literals."""
        goals = [goal.pattern for goal in self._goals if goal.holds]
        return LandmarkHeuristic(self.methods.analysis, self.encoding, goals, self.start_state)

    @cached_property
    def achievable_landmarks(self) -> AchievableLandmarks:
        """The landmarks that each call may achieve."""
        return AchievableLandmarks(self.methods.analysis, self.encoding, self.landmarks.facts)

    def _derive_network(self, arrange_methods: ArrangeMethods) -> "InitialNetwork":
        network = copy(self)
        network.clear()
        network._arrange_methods = arrange_methods
        if ROOT_TASK in self:
            network[ROOT_TASK] = arrange_methods(ROOT_TASK, self[ROOT_TASK])
        return network

    def _compile_guarded_network(self, problem: Problem) -> list[Stage]:
        task, stages = problem.tasks[ROOT_TASK], [replace(self.methods[ROOT_TASK][0])]
        while stages[-1].next:
            stages[-1].next = replace(stages[-1].next)
            stages.append(stages[-1].next)
        domains = self.methods.analysis.get_variable_domains(task, task.methods[0]) or {}
        call_stages = [stage for stage in stages if stage.kind in (ACTION, TASK)]
        self._add_goal_guards(call_stages, task.methods[0].subtasks, domains)
        return stages[:1]

    def _add_goal_guards(self, stages: list[Stage], calls: Sequence[Atom], domains: VariableDomains) -> list[Stage]:
        due = self._schedule_goal_tests(calls, domains)
        masks = accumulate((sum({self.encoding[goal.pattern] for goal in goals}) for goals in due), or_)
        expected_bits = accumulate((sum({self.encoding[g.pattern] for g in goals if g.holds}) for goals in due), or_)
        for stage, mask, bits in zip(stages, masks, expected_bits, strict=False):
            if mask:
                stage.run = _create_guard(stage.run, mask, bits, iter(()) if stage.is_branching else None)
        return stages

    def _schedule_goal_tests(self, calls: Sequence[Atom], domains: VariableDomains) -> list[list[Literal]]:
        """Return, for each call, the goal literals whose last possible achiever is the previous call."""
        analysis = self.methods.analysis
        unscheduled: defaultdict[tuple[bool, str], dict[Atom, Literal]] = defaultdict(dict)
        for goal in self._goals:
            unscheduled[goal.holds, goal.pattern[0]][goal.pattern] = goal
        due: list[list[Literal]] = []
        for call in reversed(calls):
            due.append([])
            for (holds, name), goals in unscheduled.items():
                writes = analysis.get_possible_effects(holds, name).get(call[0], ()) if goals else ()
                if domains.keys().isdisjoint(call) and all(isinstance(a, int) for terms in writes for a in terms):
                    achievable = [(name, *(call[a] for a in arguments if isinstance(a, int))) for arguments in writes]
                else:
                    achievable = [atom for atom, goal in goals.items() if analysis.may_achieve(call, goal, domains)]
                due[-1] += [goals.pop(atom) for atom in achievable if atom in goals]
        return [[goal for goals in unscheduled.values() for goal in goals.values()], *reversed(due)]


def _create_call_runner(call: Atom) -> Callable[..., Any]:
    return lambda state, env, tick: (call, env, state)


def _create_guard(run: Callable[..., Any], mask: int, bits: int, empty_result: Any) -> Callable[..., Any]:
    return lambda state, env, tick: run(state, env, tick) if state & mask == bits else empty_result
