"""The intention scheduler: priority-based preemption and resource reservation."""

import logging
from bisect import bisect_right
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from functools import partial
from itertools import chain
from operator import attrgetter

from py_trees.behaviour import Behaviour
from py_trees.common import ParallelPolicy
from py_trees.composites import Parallel

from habitree.behaviours.nodes.base import RUNNING
from habitree.behaviours.nodes.subtrees import watch_subtree
from habitree.behaviours.procedures.interpreter import build_procedure_node
from habitree.behaviours.procedures.object_use import collect_objects
from habitree.behaviours.procedures.scope import Scope
from habitree.behaviours.procedures.tree_builder import build_node
from habitree.behaviours.runtime.context import Context
from habitree.behaviours.runtime.reservation import Block
from habitree.common.errors import HabitreeError
from habitree.domains.logic.state import format_atom
from habitree.domains.model.procedures import ProcedureInstance
from habitree.domains.model.statements import Statement, TaskCall
from habitree.trees.goal_registry import GoalRegistry
from habitree.trees.intention import MISSION, Goal, Intention, Progress
from habitree.trees.lock_table import LockTable

MAX_PROCEDURE_RUNS = 1_000  # concurrent, of one procedure
MAX_DEFERRED_TRIGGERS = 100_000  # of one procedure
RANK_INCREMENT = 2**-20  # places an intention directly after another

logger = logging.getLogger("habitree")


class IntentionScheduler(Parallel):
    """Ticks intentions by priority, and by age among equals. A robot that an earlier one needs is blocked for the rest.

    All preempted intentions are suspended before any is ticked, which is the reverse of py_trees' order. A procedure
    that fails after blocking others keeps its reservation while its trigger holds. The intentions that run are selected
    again only after an event that may change them, so a waiting one costs nothing per tick.

    Attributes:
        intentions: The admitted intentions, in tick order.
        posted: The intentions to admit at the next tick.
        goals: The goals of all those intentions, by id.
        listeners: Called with each goal that is over.
        handback_listeners: Called with each intention that has lost its robots, because one is unavailable.
        admission_listeners: Called with each intention that is admitted.
        admission_hooks: Called at each tick before the selection. They may call `assign_robots`.
        end_listeners: Called with each intention that is over.
        store_posted_goal: Called with a caller's intention and its source, before it is queued. It may refuse it.
        resumption_reason: Set while a restart blocks all intentions.
        shutdown_hooks: Called when the run ends.
        isolated_robots: The robots that are unavailable, or reserved by a failed procedure.
        pause_reason: Set while the user has paused the executive.
        get_blocking_condition: Returns another reason to block all intentions, such as a silent sensor, or None.
    """

    def __init__(self, context: Context) -> None:
        super().__init__("intentions", ParallelPolicy.SuccessOnAll())
        self.intentions: list[Intention] = []
        self.posted: deque[Intention] = deque()
        self.goals = GoalRegistry()
        self.listeners: list[Callable[[Goal], None]] = []
        self.handback_listeners: list[Callable[[Intention], None]] = []
        self.admission_listeners: list[Callable[[Intention], None]] = []
        self.admission_hooks: list[Callable[[], None]] = []
        self.end_listeners: list[Callable[[Intention], None]] = []
        self.store_posted_goal: Callable[[Intention, object], None] = lambda *_: None
        self.resumption_reason: str | None = None
        self.shutdown_hooks: list[Callable[[], None]] = []
        self.pause_reason: str | None = None
        self.get_blocking_condition: Callable[[], str | None] = lambda: None
        self._context = context
        self._run_counts: Counter[str] = Counter()  # of triggered intentions, by procedure
        self._deferred_triggers: defaultdict[str, deque[ProcedureInstance]] = defaultdict(deque)
        self._failed_runs: dict[Hashable, Intention] = {}  # those that keep their reservation, by exclusion key
        self._availability = context.availability
        self._unavailable_robots: Mapping[str, str] = (
            self._availability.reasons
        )  # at the last selection, as are the next four
        self.isolated_robots: set[str] = set()
        self._global_reason: str | None = None
        self._runnable: list[Intention] = []
        self._suspended: list[Intention] = []
        self._is_selection_stale = False
        self._changed: deque[Intention] = deque()  # withdrawn or ended; any thread appends
        self._admission_count = 0

    @property
    def blocking_reason(self) -> str | None:
        """Why no intention may run now, or None."""
        reason = self.pause_reason or self.get_blocking_condition() or self.resumption_reason
        return reason or ("waits for the first percept" if self._context.world.awaits_first_percept else None)

    @property
    def has_pending_triggers(self) -> bool:
        """Whether a triggered procedure has yet to become an intention."""
        return bool(self._context.fact_updater.triggered) or any(self._deferred_triggers.values())

    @property
    def has_input(self) -> bool:
        """Whether a goal, a withdrawal or a change of a robot's availability awaits the next tick."""
        if self.posted or self._availability.reasons is not self._unavailable_robots:
            return True
        return any(other.goal.is_withdrawal_requested and not other.is_ending for other in tuple(self._changed))

    def create_intention(self, statement: Statement, priority: float, is_mission: bool = False) -> Intention:
        """Return an intention, not yet posted, to execute `statement` with `priority`."""
        context, origin = self._context, MISSION if is_mission else "a posted goal"
        requirement = context.resources.infer_for_statement(statement)
        resources = frozenset(resource for _, resource in requirement.locks)
        scope = Scope(context, origin, resources, context.resources.robots, build_node, is_mission=is_mission)
        goal = Goal(MISSION if is_mission else statement.format_label({}), priority, is_mission)
        intention = Intention(goal, requirement, partial(scope.build_node, statement))
        intention.statement = statement
        if isinstance(statement, TaskCall) and not is_mission and len(intention.reservation.robots) > 1:
            intention.reservation.is_open = intention.is_assignable = True
        intention.named_objects = collect_objects(statement, {})
        return intention

    def create_triggered_intention(self, instance: ProcedureInstance) -> Intention:
        """Return an intention, not yet posted, to run the triggered procedure `instance`.

        Its runs exclude one another, except for an event whose procedure needs no resource.
        """
        context, (procedure, binding) = self._context, instance
        call, requirement = procedure.ground_call(binding), context.resources.infer_for_trigger(instance)
        resources = frozenset(resource for _, resource in requirement.locks)
        is_event = context.fact_updater.mentions_event(procedure.condition)
        scope = Scope(context, procedure.name, resources, context.resources.find_subjects(instance), build_node)
        body = partial(build_procedure_node, scope, instance, "procedure")
        conditions = (procedure.when,) if is_event else (procedure.when, procedure.condition)

        def is_applicable() -> bool:
            return all(condition.evaluate(context.state, binding) for condition in conditions)

        goal, exclusion_key = Goal(format_atom(call), procedure.priority), None if is_event and not resources else call
        return Intention(goal, requirement, body, exclusion_key, is_applicable, instance)

    def post_intention(self, intention: Intention, source: object) -> None:
        """Queue a caller's `intention`, which was parsed from `source`, for the next tick. Any thread may call this.

        Raises:
            LimitError: Too many posted goals are open.
            HabitreeError: The journal cannot store the goal.
        """
        self.goals.add_posted_goal(intention.goal)
        try:
            self.store_posted_goal(intention, source)
        except HabitreeError as error:
            intention.cancel(reason=str(error))
            self.goals.remove_goal(intention.goal)
            raise
        self.posted.append(intention)

    def restore_intention(self, intention: Intention, goal_id: int) -> None:
        """Queue an `intention` from a journal for the first tick, with its former `goal_id`."""
        intention.goal.id = goal_id
        self.goals.add_goal(intention.goal)
        self.posted.append(intention)

    def keeps_reservation(self, intention: Intention) -> bool:
        """Return whether `intention` is a failed procedure that still blocks others."""
        return self._failed_runs.get(intention.exclusion_key) is intention

    def post_mission(self, intention: Intention) -> None:
        """Queue the mission's `intention` for the next tick, before the posted goals."""
        self.goals.add_goal(intention.goal)
        self.posted.appendleft(intention)

    def list_queue(self, robot: str) -> list[Intention]:
        """Return the admitted intentions that reserve `robot` and are neither over nor open, in tick order."""
        reserving = (intention for intention in self.intentions if robot in intention.reservation.robots)
        return [intention for intention in reserving if not (intention.goal.is_over or intention.reservation.is_open)]

    def assign_robots(self, intention: Intention, robots: Collection[str], rank: float | None = None) -> None:
        """Reserve only `robots` for the admitted `intention`, which is then planned for them. Call this within a tick.

        Args:
            intention: The intention. If no plan exists with `robots` alone, it takes those of another plan.
            robots: Some of its `reservation.candidate_robots`.
            rank: Its new position among the intentions of its priority. It preempts those with a greater rank.
        """
        reservation = intention.reservation
        reservation.set_locks(reservation.select_locks(robots))
        intention.hold_reason = ""
        reservation.is_open, intention.is_assignable, self._is_selection_stale = False, True, True
        if rank is not None:
            self._move_intention(intention, rank)

    def hold_intention(self, intention: Intention, reason: str) -> None:
        """Keep the admitted `intention` from running, for `reason`. Call this within a tick."""
        self._is_selection_stale |= not intention.hold_reason
        intention.hold_reason = reason
        intention.block_execution(self.blocking_reason or reason)

    def release_intention(self, intention: Intention, robot: str | None) -> None:
        """End the hold of `intention`, and assign it `robot` if that is given. It preempts none of its priority."""
        intention.hold_reason, self._is_selection_stale = "", True
        if robot:
            self.assign_robots(intention, [robot])
        self._move_after_started(intention, intention.reservation.robots)

    def find_failed_blocks(self, intention: Intention) -> dict[str, Block]:
        """Return the robots of which a failed procedure of higher priority still reserves a lock of `intention`.

        Another procedure with the same trigger is a fallback, and is not blocked. Nor is a cleanup.
        """
        blocks: dict[str, Block] = {}
        own_condition = intention.trigger.procedure.condition if intention.trigger else None
        for failed in () if intention.is_ending else self._failed_runs.values():
            assert failed.trigger is not None
            procedure, binding = failed.trigger
            if failed.goal.priority > intention.goal.priority and procedure.condition != own_condition:
                for robot, _ in sorted(failed.reservation.locks & intention.reservation.locks):
                    cause = f"its trigger `{procedure.condition.format_text(binding)}` holds: {failed.goal.reason}"
                    blocks.setdefault(robot, Block(f"{failed.name} failed while {cause}"))
        return blocks

    def waits_for_unavailable_robot(self, intention: Intention) -> bool:
        """Return whether `intention` is stalled, and one of its robots is unavailable."""
        reservation = intention.reservation
        is_stalled = reservation.is_stalled and not intention.goal.is_over
        return is_stalled and not reservation.robots.isdisjoint(self._unavailable_robots)

    def tick(self) -> Iterator[Behaviour]:
        self.status = RUNNING
        self._admit_intentions()
        yield from self.tick_intentions()
        yield self

    def tick_intentions(self) -> Iterator[Behaviour]:
        """Tick the admitted intentions that can run, and block the others."""
        self._context.shared_resources.release_retained_grants()
        if self._failed_runs:
            self._release_failed_runs()
        if self._availability.reasons is not self._unavailable_robots or self._is_selection_stale:
            self._unavailable_robots, self._is_selection_stale = self._availability.reasons, True
            self._hand_back_intentions()
        for hook in self.admission_hooks:
            hook()
        global_reason = self.blocking_reason
        if self._is_selection_stale or self._changed or global_reason != self._global_reason:
            self._select_runnable(global_reason)
        else:
            for intention in self._suspended:
                watch_subtree(intention)
        for intention in self._runnable:
            yield from intention.tick()
            self.current_child = intention
            if intention.goal.is_over:
                self._context.request_tick()

    def block_all(self, reason: str) -> None:
        """Block all unfinished intentions for `reason`."""
        self._is_selection_stale = True
        for intention in self.intentions:
            if not intention.goal.is_over:
                intention.block_execution(reason)

    def iterate_open_intentions(self) -> Iterator[Intention]:
        """Yield the intentions that are not over, including those that await admission."""
        return (intention for intention in chain(self.intentions, list(self.posted)) if not intention.goal.is_over)

    def list_open_intentions(self) -> list[Intention]:
        """Return the intentions that are not over, including those that await admission."""
        return list(self.iterate_open_intentions())

    def remove_finished(self) -> None:
        """Report and remove the intentions that are over. They stay for one tick so that viewers see their result."""
        shared_resources = self._context.shared_resources
        while self._changed:
            intention, self._is_selection_stale = self._changed.popleft(), True
            intention.handle_withdrawal()
            if intention.goal.is_withdrawal_requested:
                shared_resources.release_unavailable_grants(intention.reservation, self._availability.reasons)
            if not (intention.goal.is_over and intention.parent):
                continue
            self.intentions.remove(intention)
            self.remove_child(intention)
            self.goals.remove_goal(intention.goal)
            self._record_end(intention)
            for end_listener in self.end_listeners:
                end_listener(intention)
            for listener in self.listeners:
                listener(intention.goal)

    def _admit_intentions(self) -> None:
        for intention in tuple(self._changed):
            intention.handle_withdrawal()
        self.remove_finished()
        while self.posted and not self._context.facts.is_arriving(self.posted[0].named_objects):
            self._insert_intention(self.posted.popleft())
        if removed := self._context.fact_updater.take_removals():
            for intention in self.intentions:
                intention.handle_removals(removed)
            self._context.request_tick()
        triggered, self._context.fact_updater.triggered = self._context.fact_updater.triggered, []
        for name, deferred in self._deferred_triggers.items():
            while deferred and self._run_counts[name] < MAX_PROCEDURE_RUNS:
                self._adopt_trigger(deferred.popleft())
        drop_counts: Counter[str] = Counter()
        for trigger in triggered:
            name = trigger.procedure.name
            if self._run_counts[name] < MAX_PROCEDURE_RUNS:
                self._adopt_trigger(trigger)
            elif len(self._deferred_triggers[name]) < MAX_DEFERRED_TRIGGERS:
                self._deferred_triggers[name].append(trigger)
            else:
                drop_counts[name] += 1
        for name, count in drop_counts.items():
            logger.error("dropped %d triggers of %s: %d are already queued", count, name, MAX_DEFERRED_TRIGGERS)

    def _record_end(self, intention: Intention) -> None:
        if intention.trigger is None:
            return
        procedure, progress = intention.trigger.procedure, intention.goal.progress
        self._run_counts[procedure.name] -= 1
        is_event = self._context.fact_updater.mentions_event(procedure.condition)
        if progress is Progress.SUCCEEDED:
            self._failed_runs.pop(intention.exclusion_key, None)
        elif progress is Progress.FAILED and intention.has_blocked_others and not is_event:
            self._failed_runs[intention.exclusion_key] = intention

    def _release_failed_runs(self) -> None:
        """End the reservations of the failed procedures whose triggers no longer hold."""
        for exclusion_key, intention in list(self._failed_runs.items()):
            assert intention.trigger is not None
            procedure, binding = intention.trigger
            state = self._context.state
            if procedure.find_absent_object(state, binding) or not procedure.condition.evaluate(state, binding):
                del self._failed_runs[exclusion_key]
                self._is_selection_stale = True

    def _hand_back_intentions(self) -> None:
        """After a change of the isolated robots, let each goal that has one of them choose its robots again."""
        failed_robots = (failed.reservation.robots for failed in self._failed_runs.values())
        previous, self.isolated_robots = self.isolated_robots, set(self._unavailable_robots).union(*failed_robots)
        for intention in list(self.intentions) if previous != self.isolated_robots else ():
            reservation = intention.reservation
            if intention.is_assignable and not (
                intention.is_ending or reservation.is_open or self._is_holder(intention)
            ):
                isolated = {*self._unavailable_robots, *self.find_failed_blocks(intention)}
                if reservation.robots & isolated and reservation.candidate_robots - reservation.robots - isolated:
                    reservation.set_locks(reservation.max_locks)
                    reservation.is_open = isinstance(intention.statement, TaskCall)
                    self._move_after_started(intention)
                    for listener in self.handback_listeners:
                        listener(intention)

    def _reserve_robots(self, intention: Intention, robots: Collection[str]) -> None:
        """Reserve the `robots` of a new plan. A goal that is one task releases the others."""
        reservation = intention.reservation
        if not reservation.is_open:
            self._move_after_started(intention)
        is_one_task = isinstance(intention.statement, TaskCall) and intention.is_assignable
        reservation.set_locks(reservation.select_locks(robots if is_one_task else {*robots, *reservation.robots}))
        reservation.is_open, self._is_selection_stale = False, True
        self._context.request_tick()

    def _move_after_started(self, intention: Intention, robots: Collection[str] = ()) -> None:
        """Keep `intention` from preempting a started one of the same priority: any, or one on some of `robots`."""
        equals = (other for other in self.intentions if other.goal.priority == intention.goal.priority)
        started = (other.reservation for other in equals if other.children)
        last_rank = max((each.rank for each in started if not (robots and each.robots.isdisjoint(robots))), default=0.0)
        if last_rank > intention.reservation.rank and not self._is_holder(intention):
            self._move_intention(intention, last_rank + RANK_INCREMENT)

    def _is_holder(self, intention: Intention) -> bool:
        """Return whether `intention` holds a shared resource. It then keeps its robots and its rank."""
        return bool(intention.children and self._context.shared_resources.list_holders(intention.reservation))

    def _move_intention(self, intention: Intention, rank: float) -> None:
        if intention.parent:
            self.intentions.remove(intention)
            self.children.remove(intention)
        intention.reservation.rank, self._is_selection_stale = rank, True
        index = bisect_right(
            self.intentions, intention.reservation.precedence, key=attrgetter("reservation.precedence")
        )
        self.intentions.insert(index, intention)
        self.insert_child(intention, index)

    def _adopt_trigger(self, trigger: ProcedureInstance) -> None:
        """Add an intention for `trigger`. One that recurs while its procedure runs queues at most one more run."""
        binding = next(trigger.procedure.find_bindings(self._context.state, trigger.binding), None)
        if binding is None:
            return
        intention = self.create_triggered_intention(ProcedureInstance(trigger.procedure, binding))
        key = intention.exclusion_key
        if key is None or sum(other.exclusion_key == key for other in self.intentions) < 2:
            self.goals.add_goal(intention.goal)
            self._insert_intention(intention)

    def _insert_intention(self, intention: Intention) -> None:
        self._admission_count += 1
        if intention.trigger:
            self._run_counts[intention.trigger.procedure.name] += 1
        self._move_intention(intention, self._admission_count)
        intention.reservation.request_robots = partial(self._reserve_robots, intention)
        intention.goal.on_change = partial(self._changed.append, intention)
        intention.handle_withdrawal()
        if intention.goal.is_over:
            self._changed.append(intention)
        for listener in self.admission_listeners:
            listener(intention)

    def _select_runnable(self, global_reason: str | None) -> None:
        """Block the intentions that cannot run, and select the others. `global_reason` blocks them all."""
        self._runnable, self._suspended, self._global_reason, self._is_selection_stale = [], [], global_reason, False
        table, seen_keys = LockTable(self._unavailable_robots), set[Hashable]()
        denied = table.denied
        for intention in self.intentions:
            goal, key = intention.goal, intention.exclusion_key
            if intention.hold_reason and not intention.children:
                continue  # the allocator maintains its reason
            if not intention.children and denied.get(intention.reservation.locks) == goal.reason and key is None:
                continue  # it waits as before
            if goal.is_over:
                continue
            reason = global_reason or intention.hold_reason or self._try_grant_locks(intention, table, key in seen_keys)
            if reason:
                intention.block_execution(reason)
                self._suspended += [intention] if intention.children else []
            if key is not None:
                seen_keys.add(key)

    def _try_grant_locks(self, intention: Intention, table: LockTable, is_excluded: bool) -> str | None:
        """Select `intention`, or cancel it, unless it must wait. Return why it must, or None."""
        goal, reservation = intention.goal, intention.reservation
        blocks = table.find_blocks(intention)
        reason = _explain_blocks(reservation.robots, blocks)
        if reason and goal.progress is not Progress.RUNNING:
            table.denied[reservation.locks] = reason
        if not (reason or is_excluded) and self._failed_runs:
            failed_blocks = self.find_failed_blocks(intention)
            if goal.is_mission and (reason := _explain_blocks(reservation.robots, failed_blocks)):
                intention.is_aborted = True
                intention.cancel(Progress.FAILED, reason)
                self._context.request_tick()
                return None
            blocks = failed_blocks | blocks
            reason = _explain_blocks(reservation.robots, blocks)
        if reason or is_excluded:
            reservation.blocks = blocks
            return reason or f"waits for {intention.name}"
        if goal.progress is Progress.WAITING and goal.reason and not intention.is_applicable():
            intention.cancel(reason="the procedure was no longer applicable when it could start")
            self._context.request_tick()
        else:
            table.grant_locks(intention, blocks)
            intention.block_robots(blocks)
            self._runnable.append(intention)
        return None


def _explain_blocks(robots: Collection[str], blocks: Mapping[str, Block]) -> str | None:
    """Return the first reason if all of `robots` are blocked, preferably one that is temporary. Otherwise None."""
    if not robots or len(blocks) < len(robots) or any(robot not in blocks for robot in robots):
        return None
    own_blocks = [block for robot, block in blocks.items() if robot in robots]
    return next((block for block in own_blocks if block.holder), own_blocks[0]).reason
