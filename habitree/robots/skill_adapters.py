"""Adapters that run a user's function, generator, coroutine function or class as a `Skill`."""

import inspect
from abc import abstractmethod
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from threading import Event
from typing import Any

from habitree.common.clock import Clock
from habitree.common.errors import FailureError, InputError
from habitree.common.plugins import (
    call_with_injection,
    check_call,
    check_synchronous,
    is_coroutine_function,
    is_generator_function,
)
from habitree.common.threads import SKILL_THREAD_NAME, run_in_thread
from habitree.domains.fact_base import FactBase
from habitree.robots.event_loop import EventLoopHost
from habitree.robots.world import SKILL_METHODS, Result, Skill

SkillCode = Callable[..., Any]


class Stopped(BaseException):
    """Raised inside a generator skill when it must stop.

    The generator may catch it and keep yielding, once per tick, until the robot is stationary.
    """


def check_skill(name: str, code: SkillCode, argument_count: int) -> None:
    """Raise InputError unless the skill `name`, implemented by `code`, accepts `argument_count` arguments."""
    check_synchronous(f"the skill {name}", code, SKILL_METHODS, allows_coroutine=True)
    if inspect.isclass(code) and not hasattr(code, "update"):
        raise InputError(
            f"the skill {name!r} must be a plain function, a generator, an `async def`, or a class with `update`"
        )
    stop_parameter = ["stop"] if _select_adapter(code) is _ThreadSkill else []
    check_call(f"the skill {name}", code, argument_count, ["facts", "clock", *stop_parameter], allows_coroutine=True)


def start_skill(
    code: SkillCode, arguments: Sequence[Any], facts: FactBase, clock: Clock, period: float, event_loop: EventLoopHost
) -> Skill:
    """Start a user's skill.

    Args:
        code: A function, a generator function, a coroutine function, or a class with `update`.
        arguments: Positional arguments for `code`.
        facts: Injected if `code` has a parameter of this name.
        clock: Injected if `code` has a parameter of this name.
        period: On a simulated clock, the wall-clock seconds that each tick waits for a plain function.
        event_loop: Runs a coroutine function.

    Returns:
        The running skill.
    """
    call, adapter = partial(call_with_injection, code, *arguments, facts=facts, clock=clock), _select_adapter(code)
    if adapter is _CoroutineSkill:
        return _CoroutineSkill(call, event_loop)
    if adapter is _ThreadSkill:
        return _ThreadSkill(call, "stop" in inspect.signature(code).parameters, period if clock.simulated else 0.0)
    skill: Skill = adapter(call())
    return skill


def _select_adapter(code: SkillCode) -> Any:
    if inspect.isclass(code):
        return _ObjectSkill
    if is_coroutine_function(code):
        return _CoroutineSkill
    return _GeneratorSkill if is_generator_function(code) else _ThreadSkill


def _convert_result(value: Any, default: Result | None) -> Result | None:
    """Convert a Result, a Python or NumPy bool, or a py_trees Status to a Result. None gives `default`."""
    type_name = type(value).__name__
    if value is None or isinstance(value, Result):
        return default if value is None else value
    if type_name in ("bool", "bool_") or (type_name == "Status" and value.name in ("SUCCESS", "FAILURE")):
        succeeded = value.name == "SUCCESS" if type_name == "Status" else bool(value)
        return Result(succeeded, "" if succeeded else f"the skill gave {value}")
    if type_name == "Status" and value.name == "RUNNING" and default is None:
        return None
    raise TypeError(f"a skill gave {value!r}; it can give None, True, False, a habitree.Result or a py_trees Status")


class _ObjectSkill(Skill):
    """Adapter for an object with `update` and, optionally, `stop` and `is_still`."""

    def __init__(self, skill: Any) -> None:
        self._skill = skill

    def update(self) -> Result | None:
        return _convert_result(self._skill.update(), None)

    def stop(self) -> None:
        getattr(self._skill, "stop", lambda: None)()

    def is_still(self) -> bool:
        return bool(getattr(self._skill, "is_still", lambda: True)())


class _GeneratorSkill(Skill):
    """Adapter that advances a generator to its next `yield` at each tick."""

    def __init__(self, generator: Generator[Any, None, Any]) -> None:
        self._generator = generator
        self._has_just_stopped = False

    def update(self) -> Result | None:
        try:
            return _convert_result(next(self._generator), None)
        except StopIteration as stop_iteration:
            return _convert_result(stop_iteration.value, Result(True))

    def stop(self) -> None:
        self._has_just_stopped = True
        with suppress(StopIteration, Stopped, FailureError):
            self._generator.throw(Stopped())

    def is_still(self) -> bool:
        if not self._has_just_stopped:  # advance one `yield` per tick, also while stopping
            with suppress(StopIteration, Stopped, FailureError):
                next(self._generator)
        self._has_just_stopped = False
        return inspect.getgeneratorstate(self._generator) == inspect.GEN_CLOSED


class _StopEvent(Event):
    """An event that records whether the skill saw it set. If not, the skill ran to its normal end."""

    was_observed = False

    def is_set(self) -> bool:
        return self._record_observation(super().is_set())

    def wait(self, timeout: float | None = None) -> bool:
        return self._record_observation(super().wait(timeout))

    def _record_observation(self, is_set: bool) -> bool:
        self.was_observed |= is_set
        return is_set


class _FutureSkill(Skill):
    """Base class of the skills that run outside the tick. Each tick waits up to `poll_timeout` for the `future`."""

    def __init__(self, future: "Future[Any]", poll_timeout: float = 0.0) -> None:
        self._future = future
        self._poll_timeout = poll_timeout
        self._is_collected = False

    @property
    def has_ended(self) -> bool:
        return self._future.done()

    @property
    @abstractmethod
    def _was_interrupted(self) -> bool:
        """Whether `stop` may have cut the work short."""

    def update(self) -> Result | None:
        if not wait([self._future], self._poll_timeout).done:
            return None
        self._is_collected = True
        return _convert_result(self._future.result(), Result(True))

    def is_still(self) -> bool:
        if not self._is_collected:
            with suppress(FailureError):
                result = self.update()
                self.succeeded_despite_stop = bool(result and result.succeeded and not self._was_interrupted)
        return self._is_collected


class _ThreadSkill(_FutureSkill):
    """Runs a function in a thread. `poll_timeout` keeps a simulated clock at real time."""

    def __init__(self, call: SkillCode, can_stop: bool, poll_timeout: float) -> None:
        self._stop_event = _StopEvent()
        self._can_stop = can_stop
        super().__init__(run_in_thread(partial(call, stop=self._stop_event), SKILL_THREAD_NAME), poll_timeout)

    @property
    def _was_interrupted(self) -> bool:
        return self._can_stop and (self._stop_event.was_observed or not self.is_suspended)

    def stop(self) -> None:
        self._stop_event.set()


class _CoroutineSkill(_FutureSkill):
    """Runs a coroutine as an asyncio task. `stop` cancels it, and it is stationary when the task has ended."""

    def __init__(self, call: SkillCode, event_loop: EventLoopHost) -> None:
        self._event_loop = event_loop
        self._task = event_loop.start_task(call)
        super().__init__(self._task.future)

    @property
    def _was_interrupted(self) -> bool:
        return self._task.was_cancelled

    def stop(self) -> None:
        self._task.cancel()
        self._event_loop.run_ready_tasks()
