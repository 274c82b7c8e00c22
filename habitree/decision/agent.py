"""`Agent`: the decision layer as a reinforcement learning agent, without a behaviour tree or a scenario file."""

import logging
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import closing
from math import fabs
from numbers import Integral
from operator import index
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from habitree.common.errors import InputError, describe_unknown
from habitree.decision.budget import Budget
from habitree.decision.config.parameters import HabitSettings
from habitree.decision.config.settings import DecisionSettings
from habitree.decision.expert import Experience, Proposal, Situation
from habitree.decision.memory.checkpoint import Member, Memory
from habitree.decision.memory.file import MemoryFile, read_memory
from habitree.decision.memory.migration import StateConverter
from habitree.decision.meta_controller import MetaController
from habitree.domains.gymnasium_spaces import check_discrete, get_action_range, make_hashable, read_action_mask
from habitree.domains.model.problem import Problem

logger = logging.getLogger("habitree")

MAX_REWARD = 1e100  # learners square their values, which must not overflow
_FLOAT_ADVICE = (
    "An Agent is tabular: each distinct value is a separate state, so it learns nothing from continuous values. "
    "Discretize them to integers, as with numpy.digitize or gymnasium.wrappers.DiscretizeObservation"
)
_make_tuple = tuple.__new__  # builds a named tuple from all its fields in a third of its constructor's time


class Agent:
    """Experts under a meta-controller, for a task with integer actions.

    Args:
        states: The number or the range of states. If None, a state is any hashable, set or array, and a warning is
            logged for the first that contains a fractional float.
        actions: The number or the range of actions.
        experts: The names of the experts.
        arbiter: The name of the arbiter. The default is `auto`, or the preset's.
        seed: The seed of all random choices.
        **settings: Keys of a scenario's `decision` section, such as `gamma` or `preset`.

    Raises:
        InputError: A size or a setting is invalid.
    """

    def __init__(
        self,
        states: int | range | None = None,
        actions: int | range = 0,
        experts: Sequence[str] = ("habit", "model"),
        arbiter: str | None = None,
        seed: int = 0,
        **settings: Any,
    ) -> None:
        self._states = None if states is None else _convert_to_range("states", states)
        self._actions = _convert_to_range("actions", actions)
        try:
            decision_settings = DecisionSettings.model_validate({"experts": experts, "arbiter": arbiter, **settings})
        except ValidationError as error:
            raise InputError(*map(_format_validation_error, error.errors())) from None
        if not decision_settings.experts or {"htn", "planner"} & {*decision_settings.experts}:
            raise InputError(
                "experts: expected at least one expert, and not htn or planner, which need a scenario's domain"
            )
        self._options = {**decision_settings.model_dump(mode="json", exclude_unset=True), "seed": index(seed)}
        self._meta = MetaController(decision_settings, Problem(), seed, self._actions)
        self.experts = self._meta.experts
        self._masks: dict[Hashable, Sequence[int]] = {}  # the actions last allowed in a state, if not all
        self._budget = Budget(decision_settings.budget, decision_settings.seconds_per_effort)
        self._allowed: Sequence[int] = self._actions
        self._situations: dict[int, Situation] = {}  # cache for integer states, which are validated once
        self._last_state: Hashable = None
        self._has_reported_floats = False
        self._proposal: Proposal | None = None
        components = self._meta.get_persistent_components()
        self._memory = Memory(Member(name, component, StateConverter()) for name, component in components.items())
        self.load = _reject_instance_load  # type: ignore[method-assign]

    @classmethod
    def for_env(cls, env: Any, **options: Any) -> "Agent":
        """Create an agent for a Gymnasium environment.

        Args:
            env: An environment with discrete observation and action spaces.
            **options: The constructor's other arguments.

        Returns:
            The new agent.

        Raises:
            InputError: `env` is not such an environment.
        """
        from gymnasium.spaces import Discrete

        if not hasattr(env, "observation_space"):
            raise InputError(f"expected an environment, as gymnasium.make gives, not {env!r}")
        observation_space = env.observation_space
        check_discrete(observation_space)
        states = get_action_range(observation_space) if isinstance(observation_space, Discrete) else None
        return cls(states, get_action_range(env.action_space), **options)

    @classmethod
    def load(cls, path: str | Path, **options: Any) -> "Agent":
        """Create an agent from a memory file.

        Args:
            path: A file that `save` has written.
            **options: Constructor arguments that replace the saved ones.

        Returns:
            The restored agent.

        Raises:
            InputError: The file is invalid, or belongs to a scenario or to other states or actions.
        """
        contents = read_memory(path)
        if "agent" not in contents.metadata:
            raise InputError(f"{path}: expected the memory of an Agent, found the memory of a scenario")
        spaces = {name: numbers and range(*numbers) for name, numbers in contents.metadata["agent"]["spaces"].items()}
        try:
            agent = cls(**spaces | contents.metadata["agent"]["options"] | options)
        except InputError as error:
            raise InputError(*(f"{path}: {diagnostic}" for diagnostic in error.diagnostics)) from None
        if agent._serialize_spaces() != contents.metadata["agent"]["spaces"]:
            raise InputError(f"{path}: the memory was learnt with other states or actions: {spaces}")
        agent._memory.recall(contents.parts, str(path))
        agent._memory.report_dropped_rows(str(path))
        return agent

    def save(self, path: str | Path) -> None:
        """Write the learnt state to a memory file. The stored parts of experts that this agent lacks are preserved.

        Args:
            path: The file to create or replace.

        Raises:
            InputError: The file is invalid, is locked, or belongs to another task.
            LimitError: The file cannot be written.
        """
        with closing(MemoryFile(path)) as file:
            contents, spaces = file.initial_contents, self._serialize_spaces()
            if contents and contents.metadata.get("agent", {}).get("spaces") != spaces:
                raise InputError(f"{path}: the memory belongs to another task. The file was not modified.")
            self._memory.claim_parts(contents.parts if contents else ())
            file.write(self._memory.create_snapshot({"agent": {"spaces": spaces, "options": self._options}}))

    @property
    def effort(self) -> int:
        """The number of state-action backups so far, including those of learning."""
        return self._meta.effort

    @property
    def last_expert(self) -> str | None:
        """The name of the expert that chose the last action."""
        return self._proposal.expert if self._proposal else None

    @property
    def last_reason(self) -> str:
        """The arbiter's reason for selecting `last_expert`."""
        return self._proposal.reason if self._proposal else ""

    def act(self, state: Any, allowed: Iterable[int] | Mapping[str, Any] | None = None) -> int:
        """Choose an action.

        Args:
            state: The current state.
            allowed: The actions to choose among, if not all. Gymnasium's `info` serves too, and so does its
                `action_mask`: an array of dtype `int8` or `bool`.

        Returns:
            The chosen action.

        Raises:
            InputError: `state` is not one of the agent's, or `allowed` is malformed or allows nothing.
        """
        situation = self._situations.get(state) if type(state) is int else None
        if situation is None:
            situation = Situation(self._convert_state(state), self._get_allowed_actions, self._budget)
            if type(situation.state) is int:
                self._situations[situation.state] = situation
        if allowed is not None:
            allowed = self._parse_allowed(allowed)
        if allowed is None:
            self._allowed = self._actions
            if self._masks:
                self._masks.pop(situation.state, None)
        else:
            self._allowed = self._masks[situation.state] = allowed
        self._last_state = situation.state
        self._proposal = proposal = self._meta.decide(situation)
        return proposal.choice  # type: ignore[return-value]

    def learn(
        self, state: Any, action: int, reward: float, next_state: Any, terminated: bool = False, truncated: bool = False
    ) -> None:
        """Learn from a transition, which need not come from `act`.

        Args:
            state: The state in which `action` was executed.
            action: The executed action.
            reward: The received reward.
            next_state: The resulting state.
            terminated: Whether `next_state` is terminal.
            truncated: Whether a time limit ended the episode.

        Raises:
            InputError: A state or the action is out of range, or `reward` is not finite or exceeds `MAX_REWARD`.
        """
        if type(state) is not int or state not in self._situations:
            state = self._convert_state(state)
        if type(next_state) is not int or next_state not in self._situations:
            next_state = self._convert_state(next_state)
        proposal = self._proposal
        if proposal is None or action is not proposal.choice:
            action = _check_integer("action", action, self._actions)
        try:
            is_valid = fabs(reward) <= MAX_REWARD
        except (TypeError, OverflowError):
            is_valid = False
        if not is_valid:
            raise InputError(f"a reward must be a finite number, within ±{MAX_REWARD:g}, not {reward!r}")
        expert = proposal.expert if proposal and proposal.choice == action and self._last_state == state else None
        fields = state, action, float(reward), next_state, bool(terminated), expert, False
        self._meta.learn(_make_tuple(Experience, fields))
        if terminated or truncated:
            self._meta.restart()

    def values(self, state: Any, expert: str | None = None) -> list[float]:
        """Return an expert's action values. A planner first updates them, and `model` omits its bonuses.

        Args:
            state: The state to evaluate.
            expert: The expert's name. The default is the first expert.

        Returns:
            One value for each action; -inf for an action that was not allowed at the last `act` in `state`.

        Raises:
            InputError: `state` is out of range, or `expert` has no action values.
        """
        from habitree.decision.value_expert import Valuer

        valuer = self.experts.get(expert or next(iter(self.experts)))
        if not isinstance(valuer, Valuer):
            raise InputError(f"{expert!r} is not one of this agent's experts with values")
        actions = self._masks.get(state := self._convert_state(state), self._actions)
        estimates = valuer.estimate_values(Situation(state, lambda: actions, self._budget))
        action_values = dict(zip(actions, estimates, strict=True))
        return [float(action_values.get(action, -np.inf)) for action in self._actions]

    def _serialize_spaces(self) -> dict[str, list[int] | None]:
        spaces = {"states": self._states, "actions": self._actions}
        return {name: None if ids is None else [ids.start, ids.stop, ids.step] for name, ids in spaces.items()}

    def _get_allowed_actions(self) -> Sequence[int]:
        return self._allowed

    def _parse_allowed(self, allowed: Any) -> list[int] | None:
        if isinstance(allowed, Mapping) and all(isinstance(key, str) for key in allowed):
            mask = allowed.get("action_mask")
            return None if mask is None else read_action_mask(mask, self._actions)
        if isinstance(allowed, np.ndarray) and allowed.dtype in (np.int8, np.bool_):
            return read_action_mask(allowed, self._actions)
        if not isinstance(allowed, Iterable):
            raise InputError(f"allowed must list actions, not be {allowed!r}")
        numbers = list(allowed)
        if any(isinstance(number, bool | np.bool_ | np.int8) for number in numbers) or len(set(numbers)) < len(numbers):
            raise InputError("allowed must list actions, each once; for a mask, pass numpy.flatnonzero(mask)")
        if not numbers:
            raise InputError("allowed must list at least one action")
        return [_check_integer("action", number, self._actions) for number in numbers]

    def _convert_state(self, state: Any) -> Hashable:
        if self._states is not None:
            return _check_integer("state", state, self._states)
        hashable = make_hashable(state)
        if not self._has_reported_floats and _has_fractional_float(hashable):
            self._has_reported_floats = True
            logger.warning("the state %.200r contains a float. %s", hashable, _FLOAT_ADVICE)
        return hashable


def _has_fractional_float(state: Hashable) -> bool:
    if isinstance(state, tuple | frozenset):
        return any(type(item) is not int and _has_fractional_float(item) for item in state)
    return isinstance(state, float | np.floating) and not state.is_integer()


def _format_validation_error(error: Mapping[str, Any]) -> str:
    key = ".".join(map(str, error["loc"]))
    if error["type"] != "extra_forbidden":
        return f"{key}: {error['msg'].removeprefix('Value error, ')}"
    if key in HabitSettings.model_fields:
        return f"{key}: give it to a learner, as in habit={{{key!r}: {error['input']!r}}}"
    return f"{key}: unknown setting" if "." in key else describe_unknown("setting", key, DecisionSettings.model_fields)


def _reject_instance_load(path: str | Path, **options: Any) -> Agent:
    raise InputError("load returns a new agent and does not modify this one: write agent = Agent.load(path)")


def _convert_to_range(label: str, count: int | range) -> range:
    numbers = range(count) if isinstance(count, Integral) else count
    if not isinstance(numbers, range) or not numbers:
        is_env = hasattr(count, "np_random")  # also true of an environment's spaces
        hint = "; for an environment, use Agent.for_env(env)" if is_env else ""
        raise InputError(f"{label} must be a count above zero, or a range, not {count!r}{hint}")
    return numbers


def _check_integer(label: str, number: Any, numbers: range) -> int:
    try:
        if (integer := index(number)) in numbers:
            return integer
    except TypeError:
        pass
    has_info = isinstance(number, tuple) and len(number) == 2 and isinstance(number[1], dict)
    hint = "; write state, info = env.reset()" if has_info else ""
    if label == "state" and _has_fractional_float(number):
        hint += f". {_FLOAT_ADVICE}"
    raise InputError(f"{label} {number!r} is not in {numbers}{hint}")
