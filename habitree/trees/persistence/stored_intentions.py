"""The journal's rows for intentions: their origin, their position, and the plans that they follow."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Self

from habitree.behaviours.runtime.context import Context
from habitree.common.errors import InputError, describe_unknown
from habitree.domains.logic.state import Call, GroundAtom
from habitree.domains.model.procedures import ProcedureInstance
from habitree.domains.plans.plan import Plan
from habitree.trees.intention import MISSION, Intention, Progress
from habitree.trees.persistence.plan_encoding import decode_plan, decode_step, encode_plan
from habitree.trees.persistence.stored_facts import MutableRows
from habitree.trees.persistence.tree_progress import ProgressEncoder, ProgressRestorer

ORIGIN, PROGRESS, PLAN, WITHDRAWAL = "origin", "progress", "plan", "withdrawal"


@dataclass(eq=False)
class StoredIntention:
    """An intention's rows in the journal.

    Attributes:
        key: The id of its goal, or MISSION.
        origin: The posted `goal` with its `priority` and times, the triggered `procedure` with its `binding`, or the
            `mission` with its `result`.
        progress: Its `position` and reservation. It is empty until it has started. After a cancellation, it keeps
            the last `position`, and has the `result` and the positions of the `cleanups`.
        plan_keys: The key of each plan that `progress` refers to.
    """

    key: str
    origin: dict[str, Any]
    progress: dict[str, Any] = field(default_factory=dict)
    plan_keys: dict[Plan, str] = field(default_factory=dict)
    is_withdrawn: bool = False

    @classmethod
    def from_trigger(cls, goal_id: int, trigger: ProcedureInstance) -> Self:
        """Return the rows of a triggered procedure that has not started."""
        return cls(str(goal_id), {"procedure": trigger.procedure.name, "binding": trigger.binding})

    def encode_origin(self) -> MutableRows:
        """Return the row of `origin`. Raises TypeError if it is not JSON."""
        return {(ORIGIN, self.key): json.dumps(self.origin).encode()}

    def list_deletions(self) -> MutableRows:
        """Return the deletion of each of its rows."""
        rows: MutableRows = {(PLAN, key): None for key in self.plan_keys.values()}
        self.plan_keys, self.progress = {}, {}
        return rows | {(kind, self.key): None for kind in (ORIGIN, PROGRESS, WITHDRAWAL)}

    def capture_progress(self, intention: Intention, context: Context) -> tuple[MutableRows, ProgressEncoder]:
        """Update `progress` from `intention`. Return the rows that have changed, and the encoder that was used."""
        rows: MutableRows = {(PLAN, key): None for key in self.plan_keys.values()}
        old_keys, self.plan_keys = self.plan_keys, {}

        def get_plan_key(plan: Plan) -> str:
            if key := old_keys.get(plan):
                rows.pop((PLAN, key), None)
            else:
                keys = (f"{self.key}.{number}" for number in count())
                key = next(key for key in keys if key not in (*old_keys.values(), *self.plan_keys.values()))
                rows[PLAN, key] = json.dumps(encode_plan(plan)).encode()
            self.plan_keys[plan] = key
            return key

        encoder, reservation = ProgressEncoder(get_plan_key), intention.reservation
        if intention.result:
            rows.clear()  # the last position may refer to any stored plan
            self.plan_keys |= old_keys
            position = self.progress.get("position") or {"failure": "it was cancelled"}
            result, reason = intention.result
            ending = {"result": [result.value, reason], "cleanups": encoder.encode_cleanups(intention)}
        else:
            position, ending = encoder.encode_node(intention.body) if intention.body else {}, {}
        progress: dict[str, Any] = position and {
            **ending,
            "position": position,
            "robots": None if reservation.is_open else sorted(reservation.robots),
            "resources": context.shared_resources.list_held_resources(reservation),
            "interrupted_calls": list(reservation.interrupted_steps),
        }
        if progress != self.progress:
            self.progress = progress
            rows |= self.encode_progress()
        return rows, encoder

    def encode_progress(self) -> MutableRows:
        """Return the row of `progress`."""
        return {(PROGRESS, self.key): json.dumps(self.progress).encode() if self.progress else None}

    def restore_progress(self, intention: Intention, context: Context) -> ProgressRestorer:
        """Move the new `intention` to the stored position, and return the restorer that was used."""
        plans, result = {key: plan for plan, key in self.plan_keys.items()}, self.progress.get("result")
        restorer, reservation = ProgressRestorer(plans, is_cancelled=bool(result)), intention.reservation
        if self.progress:
            restorer.restore_node(intention.restore_body(), self.progress["position"])
            if result:
                intention.is_aborted = intention.goal.is_mission
                intention.cancel(Progress(result[0]), result[1])
                restorer.restore_cleanups(intention.list_due_cleanups(), self.progress["cleanups"])
            reservation.interrupted_steps = {Call(tuple(call)): None for call in self.progress["interrupted_calls"]}
            reservation.interrupted_steps |= {
                tree.step.call: tree.assess_outcome
                for tree in restorer.started_steps
                if not tree.step.action.is_repeatable
            }
            for holder, resources in self.progress["resources"]:
                context.shared_resources.restore_grant(reservation, holder, map(GroundAtom, map(tuple, resources)))
        return restorer

    def get_trigger(self, context: Context) -> ProcedureInstance:
        """Return the triggered procedure of `origin`, or raise InputError if the scenario lacks it."""
        name, binding, procedures = self.origin["procedure"], self.origin["binding"], context.library.procedures
        if name not in procedures:
            raise InputError(describe_unknown("procedure", name, procedures))
        if binding.keys() != {*procedures[name].params, *procedures[name].choose}:
            raise InputError(f"the variables of the procedure {name} have changed")
        return ProcedureInstance(procedures[name], binding)


def read_intentions(context: Context, stored_rows: Mapping[str, Mapping[str, bytes]]) -> list[StoredIntention]:
    """Return the stored intentions: those that have started, and then the others, each by age.

    Raises:
        InputError: The scenario lacks an action, a task or a method that one of them has started.
    """
    intentions = {}
    for key, origin in stored_rows[ORIGIN].items():
        progress = json.loads(stored_rows[PROGRESS].get(key, b"{}"))
        intentions[key] = StoredIntention(key, json.loads(origin), progress, {}, key in stored_rows[WITHDRAWAL])
        for call in _iterate_plan_steps(progress):
            decode_step(call, context.problem)
    for key, encoded in stored_rows[PLAN].items():
        plan = decode_plan(json.loads(encoded), context.problem, context.state)
        intentions[key.partition(".")[0]].plan_keys[plan] = key
    return sorted(
        intentions.values(), key=lambda each: (not each.progress, 0 if each.key == MISSION else int(each.key))
    )


def _iterate_plan_steps(part: object) -> Iterator[list[str]]:
    """Yield the calls of the started steps of the plans in a `progress`."""
    if isinstance(part, dict):
        yield from (step["call"] for step in part.get("steps", ()) if "call" in step)
        part = [value for key, value in part.items() if key not in ("steps", "frame")]
    for item in part if isinstance(part, list) else ():
        yield from _iterate_plan_steps(item)
