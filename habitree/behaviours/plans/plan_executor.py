"""The plan executor: requests plans, runs their steps, and monitors them until a mission or a task is done."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache

from py_trees.behaviour import Behaviour
from py_trees.common import ParallelPolicy, Status
from py_trees.composites import Parallel

from habitree.behaviours.nodes.base import FAILURE, INVALID, RUNNING, SUCCESS, Leaf, find_reservation
from habitree.behaviours.nodes.cleanup import list_enclosing_cleanups
from habitree.behaviours.nodes.step_tree import StepTree
from habitree.behaviours.nodes.subtrees import suspend_subtree
from habitree.behaviours.plans.branch_selector import BranchSelector
from habitree.behaviours.plans.fleet_coordinator import FleetCoordinator
from habitree.behaviours.plans.plan_tree import build_streams
from habitree.behaviours.plans.policy_follower import PolicyFollower
from habitree.behaviours.plans.started_steps import StartedSteps
from habitree.behaviours.runtime.context import Context
from habitree.behaviours.runtime.decision_log import Outcome
from habitree.behaviours.runtime.deliberation import DecisionResult, Deliberation
from habitree.behaviours.runtime.task_grants import TaskGrants
from habitree.behaviours.runtime.transit import StartPositionSearch
from habitree.common.clock import CountdownTimer
from habitree.common.errors import HabitreeError, LimitError, NoPlanError
from habitree.domains.logic.state import Call, State
from habitree.domains.plans.method_guards import MethodGuards
from habitree.domains.plans.plan import Plan
from habitree.domains.plans.policy import PolicyNode
from habitree.domains.plans.progress import PlanProgress, StepResult
from habitree.domains.plans.segment import Segment, get_initial_progress

STEP_TREE_CACHE_SIZE = 256
NO_PROGRESS = PlanProgress(Plan([]))


class PlanExecutor(Parallel):
    """Requests a plan, of one action or of a stream for each agent, and ticks its streams in parallel.

    A plan is invalidated by a failure, an unexpected change of a fact, a suspension, or another expert's proposal. No
    further step of it starts then, but its running steps continue while the next plan is decided. That plan adopts the
    running steps that it also starts with, and the others are cancelled.

    A policy is followed one segment at a time. The `selector` of its next branch point is then the last child.

    Args:
        name: The node's name.
        context: The executive's services.
        get_deliberation: Returns the source of plans, each time the node is initialised.

    Attributes:
        problem: The problem that its plans solve.
        ends_with_plan: Whether the node succeeds when its plan has finished.
        waits_for_human: Whether it waits for the facts to change when there is no plan.
    """

    ends_with_plan = True
    waits_for_human = False

    def __init__(self, name: str, context: Context, get_deliberation: Callable[[], Deliberation]) -> None:
        self._decision_node = _DecisionNode("decide", self, context)
        super().__init__(name, ParallelPolicy.SuccessOnAll(), [self._decision_node])
        self.context = context
        self.problem = context.problem
        self._task_grants = TaskGrants(context.shared_resources)
        self._fleet: FleetCoordinator | None = None  # while it runs, if there are several robots
        self._get_deliberation = get_deliberation
        self.selector: BranchSelector | None = None
        self._follower: PolicyFollower | None = None  # from the first policy on
        self._get_cached_step_tree = lru_cache(STEP_TREE_CACHE_SIZE)(
            lambda call, _: StepTree(context.problem.create_step(call), self, context)
        )

    def initialise(self) -> None:
        self._remove_streams()
        self.deliberation = self._get_deliberation()
        self.expert = self.rationale = self.feedback_message = ""
        self.progress = NO_PROGRESS
        self.started = StartedSteps(self.context)
        self.error: HabitreeError | None = None
        self._guards = MethodGuards(self.context.problem, self.plan)
        self._rechecked_step: tuple[Plan, int] | None = None  # the last step whose guard caused a check of the plan
        self._is_invalidated = True
        self._has_unexpected_change = False  # since the last request for a plan
        self._failure_counts: Counter[Call] = Counter()
        self._action_count = 0
        self._start_search = StartPositionSearch(self.context.transit)
        self._awaits_blocked_robot = False  # whether there is no plan, and the other robots follow the last one
        if self.context.resources.is_fleet:
            self._fleet = FleetCoordinator(self.context, self.problem, find_reservation(self), lambda: self.progress)

    def restore_progress(self, progress: PlanProgress, trees: list[StepTree]) -> None:
        """Continue from a journal, as if suspended at `progress` with the started steps `trees`."""
        self.initialise()
        self.status, self.progress, self.started.trees = RUNNING, progress, trees
        self._guards = MethodGuards(self.context.problem, self.plan)
        self.add_children(list(trees))

    @property
    def plan(self) -> Plan:
        """The plan that is being executed."""
        return self.progress.plan

    @property
    def policy_node(self) -> PolicyNode | None:
        """The node whose segment is being executed, if the plan is part of a policy."""
        plan = self.plan
        return plan.branching_node if isinstance(plan, Segment) else None

    def tick(self) -> Iterator[Behaviour]:
        if self.status is not RUNNING:
            self.initialise()
            self.status = RUNNING
        self._monitor_facts()
        if self.selector and self.error is None and not self.is_goal_reached():
            yield from self._resolve_branch(self.selector)
        self._awaits_blocked_robot = False
        if self._fleet and self._fleet.poll_block_change():
            self._invalidate_plan()
        if self._is_invalidated and self.error is None and not self._is_complete():
            yield from self._decision_node.tick()
        for stream in self.children[1:]:
            if (stream.status is RUNNING or stream.status is INVALID) and stream is not self.selector:
                yield from stream.tick()
        self.current_child = self.children[-1]
        if self.error:
            self.feedback_message = str(self.error)
            self.stop(FAILURE)
        elif self._is_complete():
            self._invalidate_plan()
            self.stop(SUCCESS)
        elif not self._is_invalidated and self._is_executed() and not self._awaits_final_facts():
            self._invalidate_plan()
        yield self

    def is_completing(self, is_step_completing: Callable[[StepTree], bool]) -> bool:
        """Return whether every unfinished step of the plan has done its work, and has only to report it."""
        if not self.started.trees:
            return self._is_executed() and (not self.context.has_current_facts or self._is_complete())
        return all(tree.is_completing(is_step_completing) for tree in self.started.trees)

    def suspend(self) -> None:
        """Stop the running skills, and have the plan checked on resumption."""
        for stream in self.children[1:]:
            suspend_subtree(stream)
        if self._follower:
            self._follower.suspend()
        self._decision_node.stop(INVALID)
        self._invalidate_plan()

    def terminate(self, new_status: Status) -> None:
        if self.status is RUNNING:
            self.deliberation.discard_result()
        self._task_grants.release_all(() if new_status is SUCCESS else list_enclosing_cleanups(self))
        if follower := self._follower:
            self._follower = None
            follower.discard_extension()
        if fleet := self._fleet:
            self._fleet = None
            fleet.release_claims()

    def poll_decision(self) -> DecisionResult | None:
        """Request a decision unless one is pending, and return its result once that is available."""
        progress = None if self.progress is NO_PROGRESS else self.progress
        result = self.deliberation.poll_decision(self._get_planning_facts, progress, not self._is_invalidated)
        if (
            self._fleet
            and result
            and result.plan.decomposition
            and (self._is_invalidated or result.plan is not self.plan)
        ):
            return self._fleet.poll_revision(result, self._get_planning_facts, bool(self._failure_counts))
        return result

    def find_reason_to_wait(self) -> str | None:
        """In a fleet, return what may end the lack of a plan: a robot's return, or another robot's plan."""
        if self._fleet is None:
            return None
        reason = self._fleet.find_blocked_robot()
        self._awaits_blocked_robot = bool(reason and self.plan.steps)
        if self._awaits_blocked_robot:
            self._fleet.reserve_robots()
        if reason is None and (name := self._fleet.find_awaited_plan()):
            reason = f"waits for {name}"
        return reason and find_reservation(self).record_wait(reason, is_stalled=True)

    def reset_start_position(self) -> None:
        """Plan from the sensed facts again."""
        if self._start_search.position:
            self.deliberation.discard_result()
        self._start_search = StartPositionSearch(self.context.transit)

    def try_next_start_position(self, result: DecisionResult) -> bool:
        """For a robot between locations: return whether `result` is discarded, to plan from another start position."""
        if isinstance(result.error, LimitError) or not (result.error or self._start_search.position):
            return False
        proposed = None if result.error else self._get_initial_progress(result.plan)
        if is_discarded := self._start_search.advance_search(proposed, self.progress, self.started.get_facts_before()):
            self._invalidate_plan()
        return is_discarded

    def cancel_forbidden_steps(self) -> None:
        """While there is no plan, cancel the running steps whose own condition, or whose method's, no longer holds."""
        for tree in [tree for tree in self.started.trees if tree.record and self.plan.decomposition]:
            if not (self._is_step_allowed(tree) or tree.is_work_done):
                self.started.cancel_step(tree)

    def try_follow_plan(self, result: DecisionResult) -> bool:
        """Replace the streams with those of `result.plan`, and return whether that was possible.

        It is not while a cancelled skill is stopping. If that skill succeeds after all, `result` is discarded, so that
        the next plan counts its step as executed.
        """
        old_progress, progress = self.progress, self._get_initial_progress(result.plan)
        if self.plan.decomposition:
            is_stationary = self.started.cancel_unadopted(progress)
            if not (is_stationary and self.progress is old_progress and self.context.has_current_facts):
                return False
        self.progress, adopted = progress, self.started.find_adopted(progress)
        for index, tree in adopted.items():
            assert tree.parent is not None
            tree.parent.children.remove(tree)
            tree.parent, tree.index = None, index
        self._remove_streams()
        self.started.trees = list(adopted.values())
        plan = progress.plan
        continuing = plan.collect_continuing_tasks(self.problem) if isinstance(plan, Segment) else ()
        self._task_grants.follow_plan(progress, continuing)
        self.expert, self.rationale, self._is_invalidated = result.expert, result.reason, False
        self.feedback_message = f"for {result.expert}"
        if self._fleet:
            self._fleet.claim_plan(self.plan)
        if self.plan.decomposition and self._guards.plan is not self.plan:
            self._guards = MethodGuards(self.context.problem, self.plan)

        def get_step_tree(index: int) -> StepTree:
            tree = adopted.get(index) or self._get_step_tree(index)
            tree.admission.task_grants = self._task_grants
            return tree

        self.add_children(build_streams(lambda: self.progress, self.context, get_step_tree))
        if isinstance(segment := self.plan, Segment):
            self._add_selector(segment)
        self._invalidate_after_change()
        if self.started.has_running_robot:
            self.deliberation.discard_result()
        return True

    def can_begin_step(self, tree: StepTree) -> bool:
        """Return whether the step may start.

        Each action of a robot is a decision, so another expert may take over before it. Learners choose one action at a
        time, so no decision is requested while another robot is executing a step.
        """
        if self.error or self.is_goal_reached() or not self.progress.is_ready(tree.index):
            return False
        if self._follower and not self._follower.allows_step(tree.step.call):
            return False
        if self._fleet and self._fleet.awaits_selection:
            return False
        if self._is_invalidated:
            return self._awaits_blocked_robot and self._is_step_allowed(tree)
        if self.plan.decomposition and not self._are_guards_satisfied(tree):
            self._rechecked_step = self.plan, tree.index
            self._invalidate_plan()
            return False
        if not tree.step.robots or self.started.has_running_robot:
            return True
        if (result := self.poll_decision()) is None:
            return False
        if result.plan is not self.plan:
            self._is_invalidated = True
            self.context.request_tick()
        self.rationale = result.reason
        return not self._is_invalidated

    def on_step_begin(self, tree: StepTree) -> None:
        """Record that the step has started."""
        if tree not in self.started.trees:
            self.started.trees.append(tree)
        if tree.step.robots:
            self.deliberation.discard_result()

    def on_step_end(self, tree: StepTree, outcome: Outcome, reason: str) -> None:
        """Record the step's outcome, and fail at `executive.max_failures` or `executive.max_actions`."""
        if outcome is Outcome.SUSPENDED:
            return
        self.started.trees.remove(tree)
        if outcome is Outcome.CANCELLED:
            return
        call, settings = tree.step.call, self.context.settings
        self.deliberation.discard_result()
        self._action_count += 1
        if outcome is Outcome.SUCCEEDED:
            self.progress = self.progress.with_finished(tree.index)
            self._task_grants.release_finished(self.progress)
            self._failure_counts.pop(call, None)
        else:
            self._is_invalidated = True
            self._failure_counts[call] += 1
            if self._failure_counts[call] >= settings.max_failures:
                self.error = HabitreeError(f"{tree.step} failed {settings.max_failures} times in a row: {reason}")
        self.deliberation.report_step(StepResult(call, outcome is Outcome.SUCCEEDED, self.progress))
        max_decisions = self.context.episodes.max_decisions
        if self._action_count >= settings.max_actions + (max_decisions if max_decisions < math.inf else 0):
            self.error = LimitError(f"{self.name} was not done after {self._action_count:,} actions")

    def is_goal_reached(self) -> bool:
        """Return whether the goal has been reached, regardless of the plan's progress."""
        return False

    def announce_plan(self, plan: Plan) -> None:
        """Handle each new plan, and the empty one while waiting for a human."""

    def _add_selector(self, segment: Segment) -> None:
        follower = self._follower = self._follower or PolicyFollower(self.context, self.problem, lambda: self.progress)
        if segment.branching_node.branch_point:
            self.selector = BranchSelector(
                segment, self.context, lambda: follower.poll_transition([tree.step.call for tree in self.started.trees])
            )
            self.add_child(self.selector)
            self.context.request_tick()

    def _resolve_branch(self, selector: BranchSelector) -> Iterator[Behaviour]:
        """Tick `selector`, and follow the segment that it gives. The expert then checks that against the facts."""
        yield from selector.tick()
        transition, follower = selector.transition, self._follower
        if transition and follower:
            self.context.request_poll()
            if self.try_follow_plan(DecisionResult(self.expert, self.rationale, transition.segment)):
                follower.record_transition(selector.node, transition, self)
                self._invalidate_plan()

    def _is_executed(self) -> bool:
        if isinstance(segment := self.plan, Segment) and not segment.is_final:
            return False
        return self.progress.is_complete and (bool(self.plan.steps) or not self._is_invalidated)

    def _awaits_final_facts(self) -> bool:
        return self.ends_with_plan and not self.context.has_current_facts

    def _is_complete(self) -> bool:
        """Return whether the plan is executed, and the facts that its last step reported leave no work."""
        context = self.context
        if not (self.ends_with_plan and context.has_current_facts and self._is_executed()):
            return False
        return not self.plan.decomposition or self._guards.are_due_guards_satisfied(len(self.plan.steps), context.state)

    def _get_initial_progress(self, plan: Plan) -> PlanProgress:
        """Return the progress from which `plan` is followed. A plan that still holds continues."""
        return self.progress if plan is self.plan else get_initial_progress(plan)

    def _is_step_allowed(self, tree: StepTree) -> bool:
        """Return whether the step's precondition holds, and so do the conditions of the methods that begin with it."""
        facts = self.context.transit.get_start_facts(tree.step, tree.get_previous_facts())
        return bool(tree.step.predict_result(facts)) and self._guards.are_due_guards_satisfied(tree.index, facts)

    def _are_guards_satisfied(self, tree: StepTree) -> bool:
        """Return whether the step's guards hold, or the planner has accepted the plan since they failed.

        A change of a fact causes a check of the whole plan, so only the guards that read a value are evaluated.
        """
        if self._rechecked_step == (self.plan, tree.index):
            return True
        facts = self.context.transit.get_start_facts(tree.step, tree.get_previous_facts())
        return self._guards.are_due_guards_satisfied(tree.index, facts, only_numeric=True)

    def _get_step_tree(self, index: int) -> StepTree:
        """Return the subtree of a step. A learner repeats the same few actions, so their subtrees are cached."""
        step = self.plan.steps[index]
        is_from_learner = self.plan.is_chunk or (len(self.plan.steps) == 1 and not self.plan.decomposition)
        if not is_from_learner or (tree := self._get_cached_step_tree(step.call, index)) in self.started.trees:
            return StepTree(step, self, self.context, index)
        tree.status, tree.index, tree.parent = INVALID, index, None
        return tree

    def _remove_streams(self) -> None:
        self.selector = None
        for stream in self.children[1:]:
            self.remove_child(stream)

    def _invalidate_plan(self) -> None:
        self._is_invalidated = True
        self.deliberation.discard_result()
        self.context.request_tick()

    def _monitor_facts(self) -> None:
        """Invalidate a planner's plan when a fact changes that is not an effect of a started step."""
        for tree in [tree for tree in self.started.trees if tree.find_invariant_violation()]:
            tree.poll_step()  # it fails with that cause, before any replanning
        changed_atoms = self.context.fact_updater.changed_atoms
        if changed_atoms and (self._fleet is None or self._is_invalidated or self._fleet.is_affected_by(changed_atoms)):
            unexpected = changed_atoms.difference(*(tree.prediction.changes for tree in self.started.trees))
            is_filtered = self._fleet and not self._is_invalidated and not self._fleet.is_affected_by(unexpected)
            self._has_unexpected_change |= bool(unexpected) and not is_filtered
        self._invalidate_after_change()

    def _invalidate_after_change(self) -> None:
        if self._has_unexpected_change and not self._is_invalidated and self.plan.decomposition:
            self._has_unexpected_change = False
            self._invalidate_plan()

    def _get_planning_facts(self) -> State:
        facts = self.started.get_facts_before()
        self._start_search.apply_position(facts)
        self._has_unexpected_change &= not self._is_invalidated
        return facts


class _DecisionNode(Leaf):
    """Succeeds when the executor has a plan to follow, and fails when there is none.

    A learner's action starts from a stationary robot, and the lack of a plan may be transient, so in both cases the
    node waits for the steps that are still allowed to finish. With a human in the scene and no plan, it requests one
    again whenever the facts change, for `executive.patience` seconds.
    """

    def __init__(self, name: str, executor: PlanExecutor, context: Context) -> None:
        super().__init__(name, context)
        self._executor = executor

    def initialise(self) -> None:
        self._human_timer: CountdownTimer | None = None
        self._unsolvable_fingerprint: int | None = None  # of the facts in which there was no plan
        self._executor.reset_start_position()

    def update(self) -> Status:
        context, executor = self.context, self._executor
        if self._unsolvable_fingerprint not in (None, context.state.fingerprint):
            executor.deliberation.discard_result()
            executor.reset_start_position()
            self._unsolvable_fingerprint = None
        # A step is monitored even after the last decision that the run allows.
        is_monitoring = context.has_current_facts and executor.plan.decomposition and executor.started.has_running_robot
        can_decide = (context.can_start_step or is_monitoring) and not executor.is_goal_reached()
        result = executor.poll_decision() if can_decide else None
        if result and executor.try_next_start_position(result):
            return RUNNING
        if result and result.error:
            executor.cancel_forbidden_steps()
        if result is None or (not result.plan.decomposition and executor.started.has_running_robot):
            self.feedback_message = "deciding"
            return RUNNING
        if result.error:
            return self._handle_failure(result)
        if not executor.try_follow_plan(result):
            self.feedback_message = "waits for the cancelled steps to stop"
            return RUNNING
        self.feedback_message = ": ".join(filter(None, [result.expert, result.reason]))
        executor.announce_plan(result.plan)
        return SUCCESS

    def _handle_failure(self, result: DecisionResult) -> Status:
        context, executor = self.context, self._executor
        self.feedback_message = str(result.error)
        self._unsolvable_fingerprint = context.state.fingerprint
        if isinstance(result.error, NoPlanError) and executor.find_reason_to_wait():
            return RUNNING
        self._human_timer = self._human_timer or CountdownTimer(context.clock, context.settings.patience)
        if executor.waits_for_human and isinstance(result.error, NoPlanError) and not self._human_timer.is_expired():
            executor.announce_plan(result.plan)
            return RUNNING
        executor.error = result.error
        return FAILURE
