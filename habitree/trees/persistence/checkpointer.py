"""Checkpoints an executive's memory: loads it at the start, and saves it periodically and at the end."""

import logging
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any

from habitree.behaviours.nodes.world_setup import NotReadyError
from habitree.behaviours.runtime.context import Context
from habitree.common.errors import LimitError
from habitree.common.threads import prioritize_ticks, run_in_thread
from habitree.decision.contingent import habits as policy_habits
from habitree.decision.goal_rules import tables
from habitree.decision.habits.rule_tables import PART_NAME
from habitree.decision.memory.checkpoint import Member, Memory
from habitree.decision.memory.contents import Contents
from habitree.decision.memory.file import MemoryFile
from habitree.decision.memory.format import CHOICE_PREFIX
from habitree.decision.memory.migration import FactStateConverter, StateConverter
from habitree.domains.digest import compute_digest
from habitree.domains.learnt import get_storage_kind
from habitree.trees.executive import Executive

SAVE_INTERVAL_FACTOR = 10  # minimum time between two saves, as a multiple of the duration of the last one

logger = logging.getLogger("habitree")


class Checkpointer:
    """Loads a memory file, keeps it locked until the executive ends, and saves it in a background thread.

    Args:
        path: The memory file, which need not exist.
        executive: The executive whose learnt state is stored.
        metadata: The scenario's `name`, `source` and `purpose` (its task digest).

    Raises:
        InputError: The file is invalid, is in use, or belongs to an Agent or an unrelated scenario.
    """

    def __init__(self, path: str | Path, executive: Executive, metadata: Mapping[str, Any]) -> None:
        self._executive, self._context, self._metadata = executive, executive.context, {"scenario": metadata}
        self._memory = Memory(_list_members(self._context, metadata["purpose"]))
        self._file = MemoryFile(path)
        try:
            if self._file.initial_contents:
                self._load_contents(self._file.initial_contents)
                self._file.initial_contents = None
        except BaseException:
            self._file.close()
            raise
        self._save_future: Future[None] | None = None
        self._next_save_time = time.monotonic() + self._context.settings.save_every
        self._saved_version: object = None
        self._has_warned = False
        executive.root.observers.append(self._observe_tick)

    def _load_contents(self, contents: Contents) -> None:
        memory, name = self._memory, self._file.name
        memory.recall_scenario(contents, name, self._metadata["scenario"]["name"])
        self._context.abstraction.admit_recalled_values()
        if not self._context.meta:  # the stored habits still belong to the scenario that the file names
            self._metadata = dict(contents.metadata)
        stored_keys, member_keys = {part.key for part in contents.parts}, {member.key for member in memory.members}
        key_prefixes = {key[:2] for key in member_keys}
        if any(key[:2] in key_prefixes for key in memory.unclaimed_parts) and not member_keys <= stored_keys:
            logger.warning("%s: what was learnt for another mission, or with other states, is kept but not used", name)
        if memory.dropped_counts:
            memory.report_dropped_rows(name, f" {self._file.create_backup()} has them all.")

    def _observe_tick(self, _: object) -> None:
        if self._executive.root.final_status:
            self._save_and_close()
        elif time.monotonic() >= self._next_save_time and not self._is_deliberating():
            decision_log = self._context.decision_log
            version = decision_log.decision_count, decision_log.running_count, self._context.effort.get_total()
            # A world may learn while the robot is idle.
            if version != self._saved_version or self._context.world.remember():
                contents = self._memory.create_snapshot(self._metadata)
                self._saved_version, self._next_save_time = version, float("inf")
                save = prioritize_ticks()(lambda: self._save_contents(contents))
                self._save_future = run_in_thread(save, "habitree-saving")
            else:
                self._next_save_time = time.monotonic() + self._context.settings.save_every

    def _save_contents(self, contents: Contents) -> None:
        """Write `contents`. A failure does not stop the robot: it is logged once, and retried at the next interval."""
        start_time = time.monotonic()
        try:
            self._file.write(contents)
            self._has_warned = False
        except Exception as error:
            if not self._has_warned:
                logger.warning("%s", error if isinstance(error, LimitError) else f"{self._file.name}: {error!r}")
            self._has_warned, self._saved_version = True, None
        interval = max(self._context.settings.save_every, SAVE_INTERVAL_FACTOR * (time.monotonic() - start_time))
        self._next_save_time = time.monotonic() + interval

    def _save_and_close(self) -> None:
        try:
            wait([self._save_future] if self._save_future else [])
            has_crashed = not isinstance(self._executive.summary.fault, NotReadyError | None)
            if has_crashed or self._is_deliberating():  # an expert may be in the middle of an update
                logger.warning("%s: the run ended abnormally, so the last checkpoint is kept", self._file.name)
            else:
                self._file.write(self._memory.create_snapshot(self._metadata))
        finally:
            self._file.close()

    def _is_deliberating(self) -> bool:
        return any(deliberation.is_running for deliberation in list(self._context.deliberations))


def _list_members(context: Context, mission_digest: str) -> Iterator[Member]:
    """Yield the components to store. Action costs and the world's tables are shared by all missions."""
    views = context.abstraction.views = {}
    environment_key = context.world.setup.settings.ground
    any_mission, this_mission, this_environment = (
        FactStateConverter(context.problem, context.decision_settings.state, views, task_digest)
        for task_digest in ("", mission_digest, compute_digest(environment_key) if environment_key else "")
    )
    defining_class = next(cls for cls in type(context.world).__mro__ if "remember" in vars(cls))
    world_kind = get_storage_kind(defining_class)  # a simulated and a real robot share their tables
    yield Member("world", context.world, this_environment, world_kind)
    yield Member("costs", context.action_statistics, any_mission)
    if context.problem.uncertainty.names or any(task.chooser for task in context.problem.tasks.values()):
        yield Member("choices", context.choice_statistics, any_mission)
        if context.policy_habits is not None:
            yield Member(policy_habits.PART_NAME, context.policy_habits, any_mission)
    if context.task_habits:
        yield Member(PART_NAME, context.task_habits, any_mission)
    if context.goal_habits:
        yield Member(tables.PART_NAME, context.goal_habits, any_mission)
    if context.meta:
        yield from (Member(name, part, this_mission) for name, part in context.meta.get_persistent_components().items())
    else:
        context.abstraction.views = None
    if meta := context.procedure_selector.meta:
        for name, part in meta.get_persistent_components().items():
            yield Member(CHOICE_PREFIX + name, part, StateConverter())
