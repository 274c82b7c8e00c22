"""The `~/task` action server, through which clients submit tasks."""

from dataclasses import dataclass
from typing import Any

from habitree_interfaces.action import Task
from py_trees.behaviour import Behaviour
from py_trees.common import Status
from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future
from rclpy.time import Time

from habitree.behaviours.nodes.step_tree import StepTree
from habitree.behaviours.runtime.skill_supervisor import SkillJob
from habitree.common.errors import Diagnostic, HabitreeError, InputError, Location
from habitree.domains.formats.yaml.nodes import parse_yaml
from habitree.domains.model.statements import BehaviourCall, SkillCall
from habitree.ros.clock import RosClock
from habitree.ros.lifecycle import INACTIVE, Lifecycle
from habitree.trees.executive import Executive
from habitree.trees.intention import Goal, Intention, Progress

MAX_TASK_COUNT = 100
MAX_TASK_LENGTH = 10_000
MAX_STAMP = 2**31 - 1  # seconds in a Time message
FEEDBACK_INTERVAL = 1.0  # seconds between two feedback messages, unless the feedback changes


@dataclass(eq=False)
class _ActiveTask:
    handle: Any
    goal: Goal
    result: Any
    jobs: set[SkillJob]  # started by this task, and possibly still moving the robot
    status: tuple[Any, ...] = ()  # of the last feedback
    last_feedback_time: float = 0.0
    failure_code: str = ""  # of the last step to end


class TaskServer:
    """Runs each action goal as an intention, and sends its result once it has ended and its skills have stopped.

    Args:
        executive: The executive.
        clock: The node's clock.
        lifecycle: The node's lifecycle. Goals are rejected while it is inactive.
    """

    def __init__(self, executive: Executive, clock: RosClock, lifecycle: Lifecycle) -> None:
        self._executive, self._clock, self._lifecycle = executive, clock, lifecycle
        self._tasks: list[_ActiveTask] = []
        self._posted: Goal | str = ""  # the goal of the request that is being accepted, or why it is invalid
        self._results: dict[bytes, Any] = {}  # by goal ID, the future of each result that is not awaited yet
        ActionServer(
            clock.node,
            Task,
            "~/task",
            self._execute_task,
            callback_group=ReentrantCallbackGroup(),
            goal_callback=self._on_goal,
            handle_accepted_callback=self._on_accepted,
            cancel_callback=self._on_cancel,
        )
        executive.root.observers += [self._record_failure_codes, lambda _: self._update_tasks()]

    def _on_goal(self, request: Any) -> Any:
        if self._executive.root.final_status:
            self._log_refusal(request, "the executive has stopped")
        elif not self._lifecycle.is_active:
            self._log_refusal(request, INACTIVE)
        elif len(self._tasks) >= MAX_TASK_COUNT:
            self._log_refusal(request, f"the limit of {MAX_TASK_COUNT} tasks is reached")
        else:
            self._posted = self._post_task(request)  # so the goal is in the journal before it is accepted
            return GoalResponse.ACCEPT
        return GoalResponse.REJECT

    def _log_refusal(self, request: Any, reason: str) -> None:
        self._clock.node.get_logger().warning(f"refused task {request.task[:80]!r}: {reason}")

    def _on_cancel(self, handle: Any) -> Any:
        for task in self._tasks:
            if task.handle is handle:
                task.goal.withdraw()
        self._clock.wake()
        return CancelResponse.ACCEPT

    def _post_task(self, request: Any) -> Goal | str:
        try:
            return self._executive.post(self._parse_task(request.task), request.priority, request.deadline or None)
        except HabitreeError as error:
            self._log_refusal(request, str(error))
            return str(error)

    def _on_accepted(self, handle: Any) -> None:
        """Follow the goal that `_on_goal` has posted. rclpy calls the two in succession."""
        result = self._results[bytes(handle.goal_id.uuid)] = Future()
        handle.execute()
        if isinstance(self._posted, str):  # an invalid task is aborted, since a rejection cannot carry a reason
            handle.abort()
            result.set_result(Task.Result(outcome=Task.Result.INVALID, reason=self._posted))
        else:
            self._tasks.append(_ActiveTask(handle, self._posted, result, set()))
            self._clock.wake()

    async def _execute_task(self, handle: Any) -> Any:
        return await self._results.pop(bytes(handle.goal_id.uuid))

    def _parse_task(self, text: str) -> Any:
        if not 0 < len(text.strip()) <= MAX_TASK_LENGTH:
            raise InputError(f"a task must have between 1 and {MAX_TASK_LENGTH:,} characters")
        context, diagnostics = self._executive.context, list[Diagnostic]()
        source = parse_yaml(text, Location("task"), diagnostics).to_python()
        if diagnostics or not source:
            raise InputError(*diagnostics or [Diagnostic("the task is empty")])
        for statement in context.reader.parse_statement(source, {}).walk_statements():
            if isinstance(statement, BehaviourCall):  # it would allow remote code execution
                raise InputError("a task cannot name Python code; put the `behaviour` in a procedure, and call that")
            if isinstance(statement, SkillCall):
                context.world.check_skill(statement.name, len(statement.arguments))
        return source

    def _record_failure_codes(self, visited: list[Behaviour]) -> None:
        """A tick visits an intention's steps just before the intention itself."""
        tasks, code = {task.goal: task for task in self._tasks}, None
        for node in visited if tasks else ():
            if isinstance(node, StepTree) and node.status is not Status.RUNNING:
                code = node.failure_code
            elif isinstance(node, Intention):
                if code is not None and node.goal in tasks:
                    tasks[node.goal].failure_code = code
                code = None

    def _update_tasks(self) -> None:
        executive = self._executive
        supervisor, intentions = executive.context.supervisor, executive.scheduler.intentions
        for task in list(self._tasks):
            nodes = [node for intention in intentions if intention.goal is task.goal for node in intention.iterate()]
            jobs = {job for node in nodes if (job := getattr(node, "job", None))}
            task.jobs = (task.jobs | jobs).intersection(supervisor.jobs)
            stop_errors = [supervisor.check_stop_timeout(job) for job in task.jobs]
            if task.goal.is_over and (all(stop_errors) or executive.root.final_status):
                self._finish_task(task, [error for error in stop_errors if error])
                continue
            steps = [node.name for node in nodes if isinstance(node, StepTree) and node.record]
            self._publish_feedback(task, steps)

    def _publish_feedback(self, task: _ActiveTask, steps: list[str]) -> None:
        goal, now = task.goal, self._clock.now()
        progress, finish_time = "stopping" if goal.is_over else goal.progress.value, goal.estimated_finish_time
        status = progress, goal.reason, steps, goal.is_late, finish_time is None  # the times change continuously
        if status == task.status and now - task.last_feedback_time < FEEDBACK_INTERVAL:
            return
        task.status, task.last_feedback_time = status, now
        feedback = Task.Feedback(progress=progress, reason=goal.reason, steps=steps, id=goal.id)
        feedback.is_late, feedback.lateness = goal.is_late, float(goal.lateness)
        if finish_time is not None:
            seconds = self._clock.node.get_clock().now().nanoseconds * 1e-9 + finish_time - now
            feedback.estimated_finish = Time(seconds=min(max(seconds, 0.0), MAX_STAMP)).to_msg()
        task.handle.publish_feedback(feedback)

    def _finish_task(self, task: _ActiveTask, stop_errors: list[str]) -> None:
        goal, handle, summary = task.goal, task.handle, self._executive.summary
        reasons = [
            goal.reason,
            str(summary.fault or ""),
            *(f"{error}, so the robot may be moving" for error in stop_errors),
        ]
        # If another robot has done the work of a lost one, a failure would make the client repeat it.
        lost_robots = self._executive.context.availability.reasons
        is_handed_over = goal.progress is Progress.SUCCEEDED and all(
            any(robot in lost_robots for robot, _ in job.locks) for job in task.jobs
        )
        if goal.progress is Progress.FAILED or (stop_errors and not is_handed_over):
            outcome, set_terminal_state = Task.Result.FAILED, handle.abort
        elif goal.progress is Progress.SUCCEEDED:
            outcome, set_terminal_state = Task.Result.SUCCEEDED, handle.succeed
        elif goal.is_withdrawal_requested:
            # An action can end as canceled only on its own client's request, and not after `~/cancel_intention`.
            outcome = Task.Result.CANCELLED
            set_terminal_state = handle.canceled if handle.is_cancel_requested else handle.abort
        else:
            outcome, set_terminal_state = Task.Result.STOPPED, handle.abort
        set_terminal_state()
        reason = "; ".join(filter(None, reasons))
        cause = task.failure_code if goal.progress is Progress.FAILED else ""
        self._tasks.remove(task)
        task.result.set_result(Task.Result(outcome=outcome, reason=reason, cause=cause))
        self._clock.executor.wake()
