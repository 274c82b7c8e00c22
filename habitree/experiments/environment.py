"""Exposes a scenario's simulated world through the Gymnasium API."""

from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from habitree.common.errors import InputError
from habitree.decision.state_abstraction import list_robot_actions
from habitree.domains.logic.state import Atom
from habitree.experiments.stepper import Stepper
from habitree.robots.worlds.transition_table import TableSettings
from habitree.scenario.loader import load

MAX_ATOMS = 100_000


class Environment(gymnasium.Env[Any, Any]):
    """A Gymnasium environment in which action `n` executes `actions[n]`.

    An action whose condition is false is refused, and has a 0 in `info["action_mask"]`. A table world's observation is
    the index of its state. Any other world's has one bit for each of `atoms`, or one number if actions change values.
    An episode terminates when the mission is done, and is truncated after the scenario's `decisions`. A reset with a
    seed creates a new world; a reset without one starts the next mission in the same world.

    Args:
        scenario: A bundled name or the path of a scenario file.
        overrides: Scenario values by dotted key, as for `load`.

    Raises:
        InputError: The scenario is invalid, wraps a Gymnasium environment, has no robot action, or has too many facts.
    """

    metadata: dict[str, Any] = {"render_modes": []}

    def __init__(self, scenario: str | Path, overrides: Mapping[str, Any] | None = None) -> None:
        self._scenario = load(scenario, overrides=overrides or {})
        problem, world = self._scenario.problem, self._scenario.world
        if self._scenario.settings.world.kind == "gymnasium":
            raise InputError("this world is a Gymnasium environment already; use gymnasium.make")
        self._stepper: Stepper | None = None
        self._step_count = 0
        self.actions = list_robot_actions(problem)
        if not self.actions:
            raise InputError("the scenario has no action for a robot")
        self.action_space = spaces.Discrete(len(self.actions))
        self.spec = EnvSpec(
            "habitree/Scenario-v0", f"{__name__}:Environment", kwargs={"scenario": scenario, "overrides": overrides}
        )
        values = {name: problem.values[name] for name in problem.values if name in problem.get_fluent_names()}
        if problem.count_facts() > MAX_ATOMS:
            raise InputError(f"the scenario has {problem.count_facts():,} facts; the limit is {MAX_ATOMS:,}")
        self.atoms: list[Atom] = [
            (name, *objects)
            for name, params in {**problem.facts, **values}.items()
            for objects in product(*params.values())
        ]
        if isinstance(world, TableSettings):
            self.atoms = [(state,) for state in world.states]
            self._state_indices = {atom: index for index, atom in enumerate(self.atoms)}
            self.observation_space = spaces.Discrete(len(self.atoms))
        elif values:
            self.observation_space = spaces.Box(-1e300, 1e300, (len(self.atoms),), np.float64)
        else:
            self.observation_space = spaces.MultiBinary(len(self.atoms))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None or self._stepper is None:
            self._stepper = Stepper(self._scenario, int(self.np_random.integers(2**63)) if seed is None else seed)
        self._stepper.reset()
        self._step_count = 0
        return self._get_observation(self._stepper)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._stepper is None:
            raise gymnasium.error.ResetNeeded("call reset before step")
        if not self.action_space.contains(action):
            raise InputError(f"action {action!r} is not in {self.action_space}")
        reward, _ = self._stepper.step(self.actions[int(action)])
        self._step_count += 1
        observation, info = self._get_observation(self._stepper)
        is_at_limit = self._step_count >= (self._scenario.settings.decisions or np.inf)
        terminated = self._stepper.has_terminated
        return observation, float(reward), terminated, (self._stepper.is_over or is_at_limit) and not terminated, info

    def _get_observation(self, stepper: Stepper) -> tuple[Any, dict[str, Any]]:
        facts = stepper.facts
        allowed_actions = set(stepper.observer.create_action_getter(facts)())
        info = {"action_mask": np.array([action in allowed_actions for action in self.actions], np.int8)}
        if isinstance(self.observation_space, spaces.Discrete):
            return self._state_indices[next(iter(facts))], info
        return np.array([facts.get(atom) or 0 for atom in self.atoms], self.observation_space.dtype), info
