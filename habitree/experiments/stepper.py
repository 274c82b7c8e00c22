"""Drives a simulated world one action at a time, without a behaviour tree."""

from random import Random

from habitree.behaviours.runtime.reward_tracker import RewardTracker
from habitree.common.clock import SimulatedClock
from habitree.common.errors import InputError
from habitree.common.module_finder import MODULE_FINDER
from habitree.decision.human_intent import HumanIntentModel
from habitree.decision.state_abstraction import StateAbstraction
from habitree.domains.logic.state import Call
from habitree.domains.plans.plan import Plan
from habitree.robots.registry import WORLDS
from habitree.robots.world import World, WorldSetup
from habitree.robots.worlds.discrete_time import DiscreteTimeWorld
from habitree.scenario.loader import Scenario

MAX_CACHED_TIMEOUTS = 100_000


class Stepper:
    """Executes actions in a simulated world, and maintains the `facts` and the learners' state in `observer`.

    Args:
        scenario: The scenario whose world is created.
        seed: The seed of the world's random generator.

    Raises:
        InputError: The world is not built in and simulated, or it needs the executive between missions.
    """

    def __init__(self, scenario: Scenario, seed: int) -> None:
        MODULE_FINDER.activate_directories(scenario.document.directories)
        kind = scenario.settings.world.kind
        if scenario.world is None or not (world_class := WORLDS.load_class(kind, World)).simulated:
            raise InputError(f"world.kind: stepping needs a built-in, simulated world, got {kind!r}")
        if world_class.start_preparation is not World.start_preparation:
            raise InputError(f"a {kind} world needs the executive between missions, and cannot be driven step by step")
        self.problem = scenario.world.complete_problem(scenario.problem)
        self.clock, self.random = SimulatedClock(), Random(f"{seed} world")
        intent = HumanIntentModel(self.problem, scenario.settings.decision).predict_step
        self.world = world_class(WorldSetup(scenario.world, self.problem, self.clock, self.random, intent))
        self.observer = StateAbstraction(self.problem, scenario.settings.decision.state)
        self._compute_timeout = scenario.settings.executive.compute_step_timeout
        self._has_rewards = bool(self.problem.done or self.problem.rewards)
        self._is_discrete_time = isinstance(self.world, DiscreteTimeWorld)
        self._single_step_plans: dict[Call, Plan] = {}
        self._timeouts: dict[tuple[int, Call], float] = {}  # of applicable actions, by the facts' fingerprint

    @property
    def is_over(self) -> bool:
        """Whether the episode has terminated or was truncated."""
        return self._score.is_done

    @property
    def has_terminated(self) -> bool:
        """Whether the episode has reached a terminal state."""
        return self._score.is_done and not self._score.is_truncated

    def reset(self) -> float:
        """Begin an episode, and return the reward of its initial state."""
        self.facts, self._score = self.problem.initially.copy(), RewardTracker(self.problem)
        self.observer.restart()
        self.world.reset()
        return self._update_facts()

    def step(self, action: Call, deliberation_seconds: float = 0.0) -> tuple[float, bool]:
        """Advance the clock by `deliberation_seconds`, then execute `action` until it ends or times out.

        Returns:
            The reward, and whether the action failed or its condition was false.
        """
        clock, world, plans, reward = self.clock, self.world, self._single_step_plans, 0.0
        if deliberation_seconds:
            clock.wake_at(clock.now() + deliberation_seconds)
            clock.sleep()
        plan = plans.get(action) or plans.setdefault(action, Plan([self.problem.create_step(action)]))
        if not self._is_discrete_time:
            world.notify_plan(plan)
        [step] = plan.steps
        if (timeout := self._timeouts.get(key := (self.facts.fingerprint, action))) is None:
            if (prediction := step.predict_result(self.facts)) is None:
                return self._update_facts(), True
            timeout = self._compute_timeout(prediction.duration)
            # A discrete-time world has no user-defined functions, so its predictions depend only on the facts.
            if self._is_discrete_time and len(self._timeouts) < MAX_CACHED_TIMEOUTS:
                self._timeouts[key] = timeout
        skill, deadline = world.start(step, self.facts), clock.now() + timeout
        while (result := skill.update()) is None and not clock.has_reached(deadline):
            if not self._is_discrete_time:  # a discrete-time world has no period, and schedules its own wake-up
                clock.wake_at(clock.now() + world.period)
            clock.sleep()
            reward += self._update_facts()
        if not (result and result.succeeded):
            skill.stop()
            return reward, True
        return reward + (self._score.observe_action(self.facts, action) if self._has_rewards else 0.0), False

    def _update_facts(self) -> float:
        """Apply one percept of the world, and return its reward."""
        changes, reward, ended, truncated = self.world.sense()
        self.facts.apply_changes(changes)
        self.observer.apply_changes(changes)
        if self._has_rewards:
            reward += self._score.observe_facts(self.facts)
        if ended or truncated:
            self._score.is_done |= ended
            self._score.is_truncated |= truncated
        return reward
