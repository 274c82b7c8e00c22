"""The journal: keeps an executive's goals, facts and progress in a file, so that a restart continues its work.

A transaction is written when the facts and the positions in the tree agree: after a tick's fact update, and at its
end, then with the updates that it has queued. A skill starts only after the record of its start is on the disk.
"""

import json
import logging
import math
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from itertools import islice
from pathlib import Path
from threading import get_ident
from typing import Any

from py_trees.behaviour import Behaviour

from habitree.behaviours.nodes.base import find_reservation
from habitree.behaviours.nodes.cleanup import list_running_cleanups
from habitree.behaviours.nodes.step_tree import StepTree
from habitree.common.errors import HabitreeError, InputError
from habitree.domains.model.procedures import ProcedureInstance
from habitree.trees.executive import Executive
from habitree.trees.intention import MISSION, Intention
from habitree.trees.persistence.journal_file import JournalFile
from habitree.trees.persistence.resumption import Resumption
from habitree.trees.persistence.stored_facts import FactRecorder, MutableRows, restore_facts
from habitree.trees.persistence.stored_intentions import WITHDRAWAL, StoredIntention, read_intentions
from habitree.trees.persistence.tree_progress import Position

SENSED_INTERVAL = 1.0  # seconds between two writes of sensed facts and data, while no step starts or ends
FLUSH_DELAY = 0.05  # seconds for which a transaction waits to share the next flush to the disk
SAME_TICK_TIMEOUT = 0.005  # seconds that a tick waits for the disk, so that a step usually starts at once

logger = logging.getLogger("habitree")


class Journal:
    """Restores an executive from a journal, keeps the file locked and up to date, and closes it when the run ends.

    Args:
        path: The file, which need not exist.
        executive: The executive, which has not been ticked.

    Raises:
        InputError: The file is damaged, is in use or belongs to an incompatible domain. It is left unchanged.
    """

    def __init__(self, path: str | Path, executive: Executive) -> None:
        self._executive, self._context, self._scheduler = executive, executive.context, executive.scheduler
        if not self._context.world.can_resume:
            raise InputError("a journal cannot restore this simulation; use a `symbolic`, `python` or `ros` world")
        self._lock = self._context.facts.lock  # one lock orders the updates of facts and the transactions
        self._stored: dict[Intention, StoredIntention] = {}
        self._rows: MutableRows = {}  # of the next transaction
        self._changed: dict[Intention, None] = {}
        self._starting: list[StepTree] = []  # the steps that wait for the next transaction
        self._writes: list[tuple[Future[None], list[StepTree]]] = []  # with the steps that wait for each
        self._failed: list[Intention] = []  # procedures that may keep their reservation
        self._stopping_steps: list[tuple[StoredIntention, StepTree, Position]] = []
        self._stored_mission: StoredIntention | None = None
        self._next_write_time = self._flush_time = math.inf
        self._is_stopping = self._is_closed = False
        self._file = JournalFile(path)
        try:
            self._recorder = FactRecorder(self._context, self._file.stored_rows)
            self._restore_run()
            self._file.start_writing(self._rows | self._recorder.take_rows() | self._encode_times(is_current=True))
        except BaseException:
            self._file.close()
            raise
        self._rows = {}
        self._resumption: Resumption | None = Resumption(executive, self._stored)
        self._connect_hooks()

    def abandon_file(self) -> None:
        """Release the file of an executive that will not run."""
        self._is_stopping = self._is_closed = True
        self._file.close()

    def _connect_hooks(self) -> None:
        context, scheduler, mission_loop = self._context, self._scheduler, self._executive.mission_loop
        context.fact_updater.listeners.append(self._recorder.record_facts)
        context.fact_updater.data_listeners.append(self._recorder.record_data)
        context.journal_hooks.record_progress = self._record_progress
        context.journal_hooks.request_start = self._request_start
        scheduler.store_posted_goal = self._store_goal
        scheduler.admission_listeners.append(self._record_admission)
        scheduler.admission_hooks.insert(0, self._write_transaction)
        scheduler.end_listeners.append(self._record_end)
        mission_loop.result_listeners.append(self._record_mission_result)
        self._executive.root.stop_listeners.append(self._capture_final_progress)
        self._executive.root.observers.append(self._observe_tick)

    # Restoration

    def _describe_run(self) -> dict[str, Any]:
        problem, procedure = self._context.problem, self._executive.mission_loop.procedure
        labels = [statement.format_label({}) for statement in procedure.walk_statements()] if procedure else []
        mission = [*map(list, problem.mission), *labels, problem.done and problem.done.format_text({})]
        return {"name": self._executive.summary.name, "actions": sorted(problem.actions), "mission": mission}

    def _restore_run(self) -> None:
        context, rows, run = self._context, self._file.stored_rows, self._describe_run()
        self._rows["run", "scenario"] = json.dumps(run).encode()
        if not rows["run"]:
            return
        stored_run, times = json.loads(rows["run"]["scenario"]), json.loads(rows["run"]["times"])
        try:
            if stored_run["name"] != run["name"] and stored_run["actions"] != run["actions"]:
                raise InputError(f"it was written by the scenario {stored_run['name']}")
            offset = self._restore_clock(times)
            self._recorder.record_facts(restore_facts(context, rows, offset), is_reset=False)
            self._scheduler.goals.last_id = times["last_id"]
            for stored in read_intentions(context, rows):
                self._restore_intention(stored, offset, stored_run["mission"] == run["mission"])
        except HabitreeError as error:
            raise self._file.make_error(f"the journal does not fit this scenario: {error}") from None

    def _restore_clock(self, times: dict[str, Any]) -> float:
        """Continue a simulated clock. Return what to add to a stored time to get one of this run's clock."""
        clock, offset = self._context.clock, 0.0
        if clock.simulated:
            clock.wake_at(times["clock"])
            clock.sleep()
        else:
            offset = clock.now() - times["clock"] - max(0.0, time.time() - times["wall"])
        if times["script"] is not None:
            self._context.episodes.resume_episode(times["clock"] + offset, times["script"])
        return offset

    def _restore_intention(self, stored: StoredIntention, offset: float, is_same_mission: bool) -> None:
        executive, origin = self._executive, stored.origin
        if stored.key == MISSION:
            self._restore_mission(stored, is_same_mission)
            return
        if "procedure" in origin:
            intention = self._scheduler.create_triggered_intention(stored.get_trigger(self._context))
        else:
            intention = executive.create_intention(origin["goal"], origin["priority"], None)
            goal = intention.goal
            goal.post_time = origin["post_time"] = origin["post_time"] + offset
            goal.deadline = origin["deadline"] = origin["deadline"] and origin["deadline"] + offset
            self._rows |= stored.encode_origin() if offset else {}
        self._scheduler.restore_intention(intention, int(stored.key))
        self._track_intention(intention, stored)

    def _restore_mission(self, stored: StoredIntention, is_same_mission: bool) -> None:
        mission_loop, has_ended = self._executive.mission_loop, "result" in stored.origin
        if not is_same_mission and stored.progress:
            raise InputError("it holds another mission, which has not ended")
        if not is_same_mission or (has_ended and mission_loop.max_decisions):
            self._rows |= stored.list_deletions()
            self._context.episodes.is_resuming &= not has_ended or not mission_loop.max_decisions
        elif has_ended:
            logger.warning("%s: the mission has already ended; delete this file to run it again", self._file.name)
            mission_loop.skip_mission(stored.origin["result"] and HabitreeError(stored.origin["result"]))
        else:
            self._stored_mission = stored

    # Recording

    def _track_intention(self, intention: Intention, stored: StoredIntention) -> None:
        self._stored[intention] = stored
        intention.goal.on_withdrawal = partial(self._store_withdrawal, intention)
        intention.on_cancellation = partial(self._capture_last_position, intention)

    def _capture_last_position(self, intention: Intention) -> None:
        """Capture the position from which a restart rebuilds the cleanups of `intention`, before it is cancelled."""
        with self._lock:
            if intention.body and not (self._is_stopping or self._resumption) and intention in self._stored:
                self._rows |= self._stored[intention].capture_progress(intention, self._context)[0]
                self._changed[intention] = None

    def _store_goal(self, intention: Intention, source: Any) -> None:
        goal = intention.goal
        origin = {
            "goal": source,
            "priority": float(goal.priority),
            "post_time": goal.post_time,
            "deadline": goal.deadline,
        }
        stored = StoredIntention(str(goal.id), origin)
        try:
            rows = stored.encode_origin()
        except TypeError as error:
            raise InputError(f"the journal cannot store this goal: {error}") from None
        self._write_now(rows, partial(self._track_intention, intention, stored))

    def _store_withdrawal(self, intention: Intention) -> None:
        with self._lock:
            stored = self._stored.get(intention)
        if stored and not stored.is_withdrawn:
            stored.is_withdrawn = True
            self._write_now({(WITHDRAWAL, stored.key): b"true"})

    def _write_now(self, rows: MutableRows, on_submit: Callable[[], None] = lambda: None) -> None:
        """Return when `rows` are on the disk. Those of a tick's own call join its position in the next transaction."""
        with self._lock:
            if self._is_closed:
                return
            on_submit()
            if self._executive.root.ticking_thread == get_ident():
                self._rows |= rows
                return
            future = self._submit_rows(rows | self._recorder.list_pending_rows(), is_synchronous=True, has_times=False)
        future.result()

    def _record_admission(self, intention: Intention) -> None:
        if intention in self._stored:
            return
        if intention.goal.is_mission:
            stored, self._stored_mission = self._stored_mission or StoredIntention(MISSION, {}), None
        elif intention.trigger:
            stored = StoredIntention.from_trigger(intention.goal.id, intention.trigger)
        else:
            return
        with self._lock:
            self._track_intention(intention, stored)
            self._rows |= stored.encode_origin()

    def _record_progress(self, node: Behaviour | None) -> None:
        while node and not isinstance(node, Intention):
            node = node.parent
        if isinstance(node, Intention):
            self._changed[node] = None

    def _request_start(self, tree: StepTree) -> bool:
        if self._is_stopping:
            return True
        reservation, cleanups = find_reservation(tree), list_running_cleanups(tree)
        self._context.shared_resources.release_restored_grants(reservation, tree.step.agents, cleanups)
        self._starting.append(tree)
        self._record_progress(tree)
        self._context.request_tick()
        return False

    def _record_end(self, intention: Intention) -> None:
        self._context.shared_resources.release_restored_grants(intention.reservation)
        with self._lock:
            if intention.goal.is_mission or not (stored := self._stored.pop(intention, None)):
                return
            self._rows |= stored.list_deletions()
            if self._scheduler.keeps_reservation(intention):
                stored.origin["failure"] = intention.goal.reason
                self._rows |= stored.encode_origin()
                self._failed.append(intention)

    def _record_mission_result(self, mission: Intention, failure: HabitreeError | None) -> None:
        with self._lock:
            stored = self._stored.pop(mission)
            stored.origin = {"result": failure and str(failure)}
            self._rows |= stored.list_deletions() | stored.encode_origin()

    def _write_transaction(self) -> None:
        if self._is_stopping:
            return
        if self._resumption and self._resumption.poll_result():
            self._resumption = None
        now, write_count = time.monotonic(), len(self._writes)
        if self._recorder.has_changes:
            self._next_write_time = min(self._next_write_time, now + SENSED_INTERVAL)
        is_due = self._changed or self._rows or self._failed or self._recorder.is_urgent
        if is_due or now >= min(self._next_write_time, self._flush_time):
            self._capture_changes(is_synchronous=bool(self._starting) or now >= self._flush_time)
        if self._writes:
            self._collect_writes(is_new=len(self._writes) > write_count)

    def _observe_tick(self, _: object) -> None:
        """Write the tick's progress, unless the next tick must first admit a trigger or report a goal's end."""
        has_pending_work = self._resumption or self._context.fact_updater.triggered
        if self._executive.root.final_status:
            self._close_file()
        elif self._changed and not (has_pending_work or any(each.goal.is_over for each in self._changed)):
            self._write_transaction()

    def _capture_changes(self, is_synchronous: bool) -> None:
        with self._lock:
            rows, self._rows = self._rows, {}
            for intention in [each for each in self._failed if not self._scheduler.keeps_reservation(each)]:
                self._failed.remove(intention)
                rows |= StoredIntention(str(intention.goal.id), {}).list_deletions()
            for intention in self._changed:
                if not intention.goal.is_over and (stored := self._stored.get(intention)):
                    rows |= stored.capture_progress(intention, self._context)[0]
            self._changed.clear()
            if rows or is_synchronous or self._recorder.is_urgent or time.monotonic() >= self._next_write_time:
                self._next_write_time = math.inf
                future = self._submit_rows(rows | self._recorder.take_rows(), is_synchronous)
                self._writes.append((future, self._starting))
                self._starting = []

    def _submit_rows(self, rows: MutableRows, is_synchronous: bool, has_times: bool = True) -> Future[None]:
        self._flush_time = math.inf if is_synchronous else min(self._flush_time, time.monotonic() + FLUSH_DELAY)
        return self._file.submit_rows(rows | self._encode_times(has_times), is_synchronous)

    def _encode_times(self, is_current: bool) -> MutableRows:
        """Return the row that tells which scripted events and timed triggers the stored facts include."""
        context = self._context
        if is_current:
            self._times = {"clock": context.clock.now(), "wall": time.time(), "script": context.episodes.script_seconds}
        return {("run", "times"): json.dumps(self._times | {"last_id": self._scheduler.goals.last_id}).encode()}

    def _collect_writes(self, is_new: bool) -> None:
        """Let the steps start whose transactions are on the disk. A simulation waits, so that it stays repeatable."""
        if self._context.clock.simulated or is_new:
            wait([self._writes[-1][0]], None if self._context.clock.simulated else SAME_TICK_TIMEOUT)
        while self._writes and self._writes[0][0].done():
            future, trees = self._writes.pop(0)
            future.result()
            awaited = {*self._starting, *(tree for _, later_trees in self._writes for tree in later_trees)}
            for tree in trees:
                if tree.is_start_recorded is False and tree not in awaited:  # or it has been suspended since
                    tree.is_start_recorded = True
        if any(trees for _, trees in self._writes):
            self._context.request_poll()

    # The end of the run

    def _capture_final_progress(self) -> None:
        """Capture the open intentions, before the end of the run cancels them."""
        self._is_stopping = True
        if self._resumption:
            self._stored.clear()  # their rows are up to date
        with self._lock:
            for intention in [each for each in self._stored if not each.goal.is_over]:
                stored = self._stored.pop(intention)
                if intention.goal.is_withdrawal_requested or (intention.is_ending and not intention.goal.is_mission):
                    self._rows |= stored.list_deletions()
                    continue
                rows, encoder = stored.capture_progress(intention, self._context)
                self._rows |= rows
                if encoder.has_open_cleanup:
                    stored.progress.pop("result", None)
                    stored.progress["position"] = {"failure": "its `finally` ran when the executive stopped"}
                    self._rows |= stored.encode_progress()
                self._stopping_steps += [(stored, tree, position) for tree, position in encoder.step_positions]

    def _close_file(self) -> None:
        if self._is_closed:
            return
        with self._lock:
            self._is_closed = True
            for stored, tree, position in self._stopping_steps:
                position["has_succeeded"] = tree.has_succeeded_eventually
                self._rows |= stored.encode_progress()
            for procedure, binding in self._context.fact_updater.triggered:  # while the robots were stopping
                for full_binding in islice(procedure.find_bindings(self._context.state, binding), 1):
                    self._scheduler.goals.last_id += 1
                    trigger = ProcedureInstance(procedure, full_binding)
                    self._rows |= StoredIntention.from_trigger(self._scheduler.goals.last_id, trigger).encode_origin()
            rows = self._rows | self._recorder.take_rows() | self._recorder.list_pending_rows()
            future = self._submit_rows(rows, is_synchronous=True, has_times=self._resumption is None)
        self._file.close()
        future.result()
