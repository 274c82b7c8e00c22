"""World adapter for Gymnasium environments with discrete spaces."""

import math
import sys
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

from habitree.common.errors import InputError
from habitree.domains.formats.yaml.document import Document
from habitree.domains.gymnasium_spaces import MASKED, check_discrete, get_action_range, read_action_mask
from habitree.domains.logic.expressions import Fact, Not
from habitree.domains.logic.state import Atom, AtomPattern, Changes, GroundAtom
from habitree.domains.model.actions import Action
from habitree.domains.model.problem import Problem
from habitree.robots.world import Percept, WorldSettings, WorldSetup
from habitree.robots.worlds.discrete_time import DiscreteTimeWorld, reject_domain_keys

MAX_ACTIONS = 100_000

# Environment specs by module and ID. A same-named module of another scenario may register the same ID again.
_specs: dict[tuple[ModuleType | None, str], Any] = {}


class GymnasiumSettings(WorldSettings):
    """Settings of the `gymnasium` world: the environment ID `env`, and `options` for `gymnasium.make`."""

    env: str
    options: dict[str, Any] = {}

    @property
    def ends_missions(self) -> bool:
        return True

    @property
    def ground(self) -> tuple[Any, ...]:
        return self.env, self.options

    def prepare_problem(self, problem: Problem, document: Document) -> Problem:
        reject_domain_keys(problem, document, "gymnasium")
        try:
            return problem if ":" in self.env else self._build_problem()
        except InputError as error:
            document.report_error(("world", "env"), str(error))
            return problem

    def complete_problem(self, problem: Problem) -> Problem:
        """Build the problem of a `module:Name-v0` environment, which Gymnasium registers by importing the module."""
        return self._build_problem() if ":" in self.env else problem

    def _build_problem(self) -> Problem:
        """Create a temporary environment, and build the problem from its action space."""
        with self.make_env() as env:
            check_discrete(env.observation_space)
            actions = get_action_range(env.action_space)
        if len(actions) > MAX_ACTIONS:
            raise InputError(f"the environment has {len(actions):,} actions; the limit is {MAX_ACTIONS:,}")
        masked = {name: Fact(AtomPattern((MASKED, name))) for name in map(str, actions)}
        return Problem(actions={name: Action(name, when=Not((fact,))) for name, fact in masked.items()})

    def make_env(self, **extra_options: Any) -> Any:
        """Create the environment.

        Args:
            **extra_options: Arguments for `gymnasium.make` that override `options`.

        Returns:
            The environment.

        Raises:
            InputError: The ID is unknown, or the environment's constructor failed.
        """
        import gymnasium

        module_name = self.env.rpartition(":")[0]
        try:
            spec = _specs.get((sys.modules.get(module_name), self.env), self.env)
            env = gymnasium.make(spec, **_parse_option_values(self.options) | extra_options)
        except Exception as error:  # an environment may raise any exception for an invalid option
            is_unknown = isinstance(error, gymnasium.error.UnregisteredEnv) and ":" not in self.env
            hint = f" If a module of yours registers it, write MODULE:{self.env}" if is_unknown else ""
            raise InputError(f"cannot make {self.env!r}: {type(error).__name__}: {error}{hint}") from error
        if module_name and env.spec and env.spec.id in gymnasium.registry:
            _specs.setdefault((sys.modules[module_name], self.env), gymnasium.registry[env.spec.id])
        return env


def _parse_option_values(value: Any) -> Any:
    """Recursively convert the strings in `value`, as read from YAML, to numbers and booleans where possible."""
    if isinstance(value, dict):
        return {key: _parse_option_values(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_parse_option_values(item) for item in value]
    for convert in (int, float) if isinstance(value, str) else ():
        try:
            return convert(value)
        except ValueError:
            pass
    return {"true": True, "false": False}.get(str(value).lower(), value)


def _encode_observation(observation: Any, path: Atom = ()) -> Iterator[GroundAtom]:
    """Encode a scalar as one fact named by its value, and a composite as `observed(path..., value)` facts."""
    observation = observation.tolist() if hasattr(observation, "tolist") else observation
    if isinstance(observation, Mapping | list | tuple):
        for key, item in observation.items() if isinstance(observation, Mapping) else enumerate(observation):
            yield from _encode_observation(item, (*path, str(key)))
    else:
        yield GroundAtom(("observed", *path, str(int(observation))) if path else (str(int(observation)),))


class GymnasiumWorld(DiscreteTimeWorld):
    """Runs one episode per mission, with one simulated second per step.

    Learners bootstrap from the final state of a truncated episode. Actions excluded by `info["action_mask"]` are
    inapplicable.
    """

    Settings = GymnasiumSettings

    def __init__(self, setup: WorldSetup) -> None:
        super().__init__(setup)
        self._env = setup.settings.make_env()
        if self._env.render_mode is None and "rgb_array" in self._env.metadata.get("render_modes", ()):
            self._env.close()
            self._env = setup.settings.make_env(render_mode="rgb_array")  # renders only on request
        self._seed: int | None = setup.random.getrandbits(32)
        self._actions = get_action_range(self._env.action_space)
        self._facts: list[GroundAtom] = []

    def begin_episode(self) -> Changes:
        (observation, info), self._seed, self._facts = self._env.reset(seed=self._seed), None, []
        return self._store_observation(observation, info.get("action_mask"))

    def apply_action(self, action: str) -> Percept:
        observation, reward, terminated, truncated, info = self._env.step(int(action))
        if not math.isfinite(reward):
            raise InputError(f"{self.setup.settings.env} returned a reward of {reward}; expected a finite number")
        is_done = bool(terminated or truncated)
        changes = self._store_observation(observation, None if is_done else info.get("action_mask"))
        return Percept(changes, float(reward), is_done, truncated=is_done and not terminated)

    def picture(self) -> Any:
        from gymnasium.error import DependencyNotInstalled

        if self._env.render_mode != "rgb_array":
            raise InputError(f"{self.setup.settings.env} does not draw its scene in the render mode rgb_array")
        try:
            return self._env.render()
        except DependencyNotInstalled as error:
            raise InputError(f"{self.setup.settings.env} cannot draw its scene: {error}") from None

    def _store_observation(self, observation: Any, mask: Any) -> Changes:
        previous_facts, self._facts = self._facts, list(_encode_observation(observation))
        if mask is not None:
            allowed = set(read_action_mask(mask, self._actions))
            self._facts += [GroundAtom((MASKED, str(action))) for action in self._actions if action not in allowed]
        return {**dict.fromkeys(previous_facts), **dict.fromkeys(self._facts, True)}
