"""The commands with which the page changes a live run. They exist only with `--control`."""

import logging
import secrets
from collections.abc import Callable
from typing import Any

from habitree.behaviours.runtime.decision_log import StepRecord
from habitree.common.change_source import attribute_changes
from habitree.common.errors import HabitreeError, InputError, describe_unknown
from habitree.domains.logic.state import Atom, Call, format_atom, parse_atom
from habitree.domains.model.actions import Step
from habitree.trees.executive import Executive

MAX_COMPLETION_OBJECTS = 500  # of one type

logger = logging.getLogger("habitree")


class RunControl:
    """Executes commands on `executive`, from any thread. The server admits only requests that have `token`."""

    def __init__(self, executive: Executive) -> None:
        self.token = secrets.token_urlsafe(24)
        self.breakpoints: frozenset[Atom] = frozenset()  # each is an action's name and its first arguments
        self._executive = executive
        self._released_calls: set[Call] = set()  # those that have hit a breakpoint, and start after the pause
        executive.context.subtree_hooks.hold_step = self._hold_step
        executive.context.step_listeners.append(self._record_start)

    def execute_command(self, name: str, arguments: dict[str, Any]) -> str:
        """Execute the command `name` with the JSON `arguments`, and return its acknowledgement.

        Raises:
            HabitreeError: The command is unknown or invalid, or the run has ended.
        """
        commands: dict[str, Callable[[dict[str, Any]], str]] = {
            "pause": self._pause_run,
            "resume": self._resume_run,
            "post": self._post_goal,
            "cancel": self._cancel_intention,
            "tell": self._tell_facts,
            "add_breakpoint": self._add_breakpoint,
            "remove_breakpoint": self._remove_breakpoint,
        }
        if name not in commands:
            raise InputError(describe_unknown("command", name, commands))
        if self._executive.root.final_status:
            raise InputError("the run has ended")
        return commands[name](arguments)

    def list_breakpoints(self) -> list[str]:
        """Return the breakpoints as text, in sorted order."""
        return sorted(map(format_atom, self.breakpoints))

    def describe_vocabulary(self) -> dict[str, Any]:
        """Return the `calls` with their kinds and parameter types, and the `objects` of those types."""
        facts, procedures = self._executive.facts, self._executive.context.library.procedures
        calls = [
            {"name": name, "kind": each.kind, "types": list(each.params.values())}
            for name, each in facts.symbols.signatures.items()
        ]
        for name, procedure in procedures.items():
            calls.append(
                {"name": name, "kind": "procedure", "types": [procedure.types[key] for key in procedure.params]}
            )
        with facts.lock:
            objects = dict(facts.objects)
        members = {
            type_name: [name for name, kind in objects.items() if facts.symbols.is_subtype(kind, type_name)]
            for type_name in {type_name for call in calls for type_name in call["types"]}
        }
        return {"calls": calls, "objects": {key: names[:MAX_COMPLETION_OBJECTS] for key, names in members.items()}}

    def _pause_run(self, _: dict[str, Any]) -> str:
        with self._executive.root.lock:
            self._request_pause("paused")
        return "the run pauses at its next tick"

    def _request_pause(self, reason: str) -> None:
        """Pause in the ticking thread. `Executive.pause` would spin a ROS node in the caller's."""
        self._executive.scheduler.pause_reason = reason
        self._executive.root.deferred_calls.append(self._finish_pause)

    def _finish_pause(self) -> None:
        try:
            if reason := self._executive.scheduler.pause_reason:
                self._executive.root.suspend_and_wait(reason)
        except HabitreeError as error:
            if self._executive.root.final_status:
                raise
            logger.error("pause: %s", error)  # a skill has not stopped

    def _resume_run(self, _: dict[str, Any]) -> str:
        self._executive.resume()
        return "resumed"

    def _post_goal(self, arguments: dict[str, Any]) -> str:
        goal = self._executive.post(_get_text(arguments), arguments.get("priority", 1), arguments.get("deadline"))
        return f"posted {goal.name} as intention {goal.id}"

    def _cancel_intention(self, arguments: dict[str, Any]) -> str:
        return f"cancelled {self._executive.cancel_intention(arguments.get('id', '')).name}"

    @attribute_changes("viewer")
    def _tell_facts(self, arguments: dict[str, Any]) -> str:
        self._executive.facts.tell(text := _get_text(arguments))
        return f"told {text}"

    def _add_breakpoint(self, arguments: dict[str, Any]) -> str:
        call, facts = parse_atom(_get_text(arguments)), self._executive.facts
        signature = facts.symbols.signatures.get(call[0])
        if signature is None or signature.kind != "action":
            raise InputError(describe_unknown("action", call[0], facts.symbols.list_names("action")))
        if len(call) - 1 > len(signature.params):
            raise InputError(f"{call[0]} has {len(signature.params)} parameters, found {len(call) - 1} arguments")
        for name, type_name in zip(call[1:], signature.params.values(), strict=False):
            if name not in facts.objects or not facts.symbols.is_subtype(facts.objects[name], type_name):
                raise InputError(f"{name!r} is not an object of the type {type_name}")
        self.breakpoints |= {call}
        return f"breakpoint before {format_atom(call)}"

    def _remove_breakpoint(self, arguments: dict[str, Any]) -> str:
        self.breakpoints -= {parse_atom(text := _get_text(arguments))}
        return f"no breakpoint before {text}"

    def _hold_step(self, step: Step) -> bool:
        """Return whether `step` must not start yet. At its first match of a breakpoint, pause the executive."""
        if not any(step.call[: len(prefix)] == prefix for prefix in self.breakpoints):
            return False
        scheduler = self._executive.scheduler
        if not scheduler.pause_reason and step.call not in self._released_calls:
            self._released_calls.add(step.call)
            self._request_pause(f"breakpoint before {step}")
        return bool(scheduler.pause_reason)

    def _record_start(self, record: StepRecord) -> None:
        self._released_calls.discard(record.step.call)


def _get_text(arguments: dict[str, Any]) -> str:
    if not isinstance(text := arguments.get("text"), str) or not text.strip():
        raise InputError(f"expected `text` as a string that is not empty, found {text!r}")
    return text.strip()
