"""Connects the allocator to the scheduler: holds the goals that leave the robot open, and starts each on its robot."""

import math
from functools import cached_property

from habitree.behaviours.runtime.context import Context
from habitree.behaviours.runtime.decision_log import StepRecord
from habitree.decision.allocation.allocator import Allocator
from habitree.decision.allocation.requests import UNKNOWN_DELAY, FleetSnapshot, Request
from habitree.domains.logic.state import Changes
from habitree.trees.allocation.intention_requests import create_request, leaves_robot_open, list_running_plans
from habitree.trees.allocation.round_runner import RoundRunner
from habitree.trees.intention import Goal, Intention, Progress
from habitree.trees.intention_scheduler import IntentionScheduler

MIN_REFRESH_INTERVAL = 1.0  # seconds after which a round runs although no event has asked for one
REFRESH_SECONDS_PER_GOAL = 0.02
AWAITS_ALLOCATION = "waits for a robot"


class Dispatcher:
    """Runs a round of the allocator after each relevant event, as long as a posted goal is open.

    A held goal reserves nothing until a round releases it, so until then each round may give it to another robot.

    Args:
        context: The executive's services.
        scheduler: Runs the intentions.
    """

    def __init__(self, context: Context, scheduler: IntentionScheduler) -> None:
        self._context, self._scheduler = context, scheduler
        self._requests: dict[Intention, Request] = {}  # of the current or last round
        self._posted_ids: set[int] = set()
        self._runner: RoundRunner | None = None
        self._is_due = self._has_held_goals = False
        self._snapshot_time = self._refresh_time = 0.0
        self._follow_up_time = math.inf
        self._isolated_robots: set[str] = set()
        self._unplanned_robots: set[str] = set()  # those whose goal had neither a plan nor a quote in the last round
        scheduler.admission_listeners.append(self._admit_intention)
        scheduler.handback_listeners.append(self._hold_intention)
        scheduler.listeners.append(self._remove_goal)
        scheduler.admission_hooks.append(self._update_allocation)
        scheduler.shutdown_hooks.append(self._cancel_round)
        context.step_listeners.append(self._observe_step)
        context.fact_updater.listeners.append(self._observe_changes)

    @cached_property
    def allocator(self) -> Allocator:
        """The allocator, which is created for the first posted goal."""
        context = self._context
        return Allocator(context.problem, context.library, context.resources.robots, context.seed)

    def _admit_intention(self, intention: Intention) -> None:
        self._is_due |= bool(intention.reservation.locks) or intention.goal.post_time is not None
        if intention.goal.post_time is not None and not intention.goal.is_over:
            self._posted_ids.add(intention.goal.id)
            if leaves_robot_open(intention, self._context):
                self._hold_intention(intention)

    def _hold_intention(self, intention: Intention) -> None:
        self._is_due = self._has_held_goals = intention.is_assignable = True
        self._scheduler.hold_intention(intention, AWAITS_ALLOCATION)

    def _remove_goal(self, goal: Goal) -> None:
        self._posted_ids.discard(goal.id)
        self._is_due = True

    def _observe_step(self, record: StepRecord) -> None:
        if not self._unplanned_robots.isdisjoint(record.step.robots):
            self._unplanned_robots.difference_update(record.step.robots)
            self._is_due = True
            self._context.request_tick()

    def _observe_changes(self, changes: Changes, _is_reset: bool) -> None:
        """After a change of a static fact, run a round at once, and another when the running plans are repaired."""
        if self._posted_ids:
            names, values = self.allocator.costs.space.static_inputs, self._context.problem.values
            if any(atom[0] in names and atom[0] not in values for atom in changes):
                self._is_due, self._follow_up_time = True, self._context.clock.now() + MIN_REFRESH_INTERVAL

    def _update_allocation(self) -> None:
        if not (self._posted_ids or self._runner):
            self._requests.clear()
            return
        if self._runner is None and self._is_round_due():
            self._runner = RoundRunner(self._context, self.allocator.run_round(self._take_snapshot()))
        if self._runner and self._runner.poll_round(self._has_held_goals):
            self._runner = None
            self._apply_results()
            if self._is_round_due():
                self._context.request_tick()

    def _is_round_due(self) -> bool:
        clock = self._context.clock
        if self._follow_up_time < math.inf and clock.has_reached(self._follow_up_time):
            self._is_due, self._follow_up_time = True, math.inf
        has_fleet_changed = self._scheduler.isolated_robots != self._isolated_robots
        return self._is_due or has_fleet_changed or clock.now() >= self._refresh_time

    def _take_snapshot(self) -> FleetSnapshot:
        context, previous, now = self._context, self._requests, self._context.clock.now()
        self._requests, self._unplanned_robots = {}, set()
        for intention in self._scheduler.intentions:
            request = previous.get(intention)
            if request and request.is_held and intention.hold_reason and not intention.is_ending:
                self._requests[intention] = request
            elif not intention.goal.is_over:
                request = request or create_request(intention, context)
                self._requests[intention] = self._update_request(request, intention, now)
        self._is_due, self._snapshot_time, self._isolated_robots = False, now, set(self._scheduler.isolated_robots)
        self._refresh_time = now + max(MIN_REFRESH_INTERVAL, REFRESH_SECONDS_PER_GOAL * len(self._requests))
        self._has_held_goals = any(request.is_held for request in self._requests.values())
        state, estimates = context.state.copy(), context.action_statistics.cost_estimates
        positions = {atom[:-1]: atom for atom in reversed(list(context.transit.list_start_positions(state)))}
        state.apply_changes(dict.fromkeys(positions.values(), True))
        return FleetSnapshot(now, state, estimates, list(self._requests.values()), self._isolated_robots)

    def _update_request(self, request: Request, intention: Intention, now: float) -> Request:
        reservation = intention.reservation
        request.is_held, request.rank = bool(intention.hold_reason), reservation.rank
        request.locks = reservation.locks if request.is_held or not reservation.is_open else frozenset()
        if intention.children:
            is_timed = request.running_seconds is not None or request.is_quoted
            elapsed = now - self._snapshot_time if is_timed and intention.goal.progress is Progress.RUNNING else 0.0
            request.running_seconds = (request.running_seconds or 0.0) + elapsed
            request.plans = list(list_running_plans(intention, now))
        if request.is_one_plan and not (request.plans or request.quote or request.is_held or request.is_quoted):
            self._unplanned_robots |= reservation.robots
        return request

    def _apply_results(self) -> None:
        scheduler, releases = self._scheduler, self.allocator.releases
        self._is_due |= self.allocator.has_backlog
        for intention, request in self._requests.items():
            goal, delay = intention.goal, request.finish_delay
            if goal.is_over:
                continue
            goal.set_estimate(self._snapshot_time + delay if delay < UNKNOWN_DELAY else None)
            goal.robots = request.robots
            if not (request.is_held and intention.hold_reason):
                continue
            if request in releases and releases[request] not in scheduler.isolated_robots:
                request.is_assigned = True
                scheduler.release_intention(intention, releases[request])
            elif goal.reason != (reason := self._explain_wait(request)):
                scheduler.hold_intention(intention, reason)

    def _explain_wait(self, request: Request) -> str:
        reasons = self._context.world.setup.availability.reasons
        if reasons and request.robots and (robot := request.robots[0]) in reasons:
            return f"{robot} is unavailable{reasons[robot] and f': {reasons[robot]}'}"
        return AWAITS_ALLOCATION

    def _cancel_round(self) -> None:
        """End the running round, because the run is over."""
        if runner := self._runner:
            self._runner = None
            self.allocator.quotes.budget.cancel()
            runner.cancel_round()
