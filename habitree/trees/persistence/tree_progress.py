"""The position of an intention in its subtree, as JSON: which statements and steps have finished or started."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

from py_trees.behaviour import Behaviour
from py_trees.common import Status
from py_trees.composites import Parallel, Sequence

from habitree.behaviours.nodes.base import FAILURE, RUNNING, SUCCESS
from habitree.behaviours.nodes.choice import Choice
from habitree.behaviours.nodes.cleanup import Cleanup, CleanupOwner, CleanupScope
from habitree.behaviours.nodes.decorators import Maintain
from habitree.behaviours.nodes.generator_composite import GeneratorComposite
from habitree.behaviours.nodes.step_tree import StepTree
from habitree.behaviours.nodes.subtrees import get_failure_reason
from habitree.behaviours.plans.plan_executor import NO_PROGRESS, PlanExecutor
from habitree.common.errors import InputError
from habitree.domains.plans.plan import Plan
from habitree.domains.plans.progress import PlanProgress
from habitree.domains.plans.segment import Segment
from habitree.trees.persistence.plan_encoding import decode_changes, decode_step, encode_changes
from habitree.trees.persistence.policy_encoding import decode_position, encode_position

type Position = dict[str, Any]
"""The state of a node, with those of its children. It is empty for a node that has not started."""


class ProgressEncoder:
    """Encodes the position of a subtree between two ticks.

    Args:
        get_plan_key: Returns the key under which a plan is stored.

    Attributes:
        has_open_cleanup: Whether a `finally` has yet to run or to end.
    """

    def __init__(self, get_plan_key: Callable[[Plan], str]) -> None:
        self.has_open_cleanup = False
        self.step_positions: list[tuple[StepTree, Position]] = []
        self._get_plan_key = get_plan_key

    def encode_node(self, node: Behaviour) -> Position:
        """Return the position of `node`."""
        if node.status is not RUNNING:
            return {}
        match node:
            case StepTree():
                return self._encode_step(node)
            case PlanExecutor():
                return self._encode_executor(node)
            case GeneratorComposite(frame=None):
                return {"failure": f"{node.name} is Python code, whose position cannot be stored"}
            case GeneratorComposite(current_child=child):
                return {"frame": deepcopy(node.frame)} | ({"child": self.encode_node(child)} if child else {})
            case CleanupScope():
                return self._encode_cleanup_scope(node)
        position: Position = {"children": [(child.name, self.encode_node(child)) for child in node.children]}
        if isinstance(node, Sequence | Choice):
            index = node.index if isinstance(node, Choice) else node.children.index(node.current_child)  # type: ignore[arg-type]
            return {"children": position["children"][: index + 1]}
        if isinstance(node, Parallel):
            position["finished"] = [index for index, child in enumerate(node.children) if child.status is SUCCESS]
        return position

    def encode_cleanups(self, owner: CleanupOwner) -> list[Position | None]:
        """Return the position of each cleanup of `owner`, or None for one that has ended."""
        self.has_open_cleanup, due = True, owner.list_due_cleanups()
        return [self.encode_node(cleanup.children[0]) if cleanup in due else None for cleanup in owner.children[1:]]

    def _encode_step(self, tree: StepTree) -> Position:
        if tree.unreported_status:
            return {"status": tree.unreported_status.value, "reason": tree.feedback_message}
        if not tree.may_have_started:
            return {}
        position = {
            "call": tree.step.call,
            "index": tree.index,
            "changes": encode_changes(tree.prediction.changes),
            "previous_values": encode_changes(tree.initial_values),
            "were_locks_reused": tree.were_locks_reused(),
            "has_succeeded": tree.has_succeeded_eventually,
        }
        self.step_positions.append((tree, position))
        return position

    def _encode_executor(self, executor: PlanExecutor) -> Position:
        trees, progress = executor.started.trees, executor.progress
        if not (executor.problem.mission and progress.plan.decomposition):  # its finished steps show in the facts
            return {"steps": [step | {"index": 0} for tree in trees if (step := self._encode_step(tree))]}
        for tree in (finished := [tree for tree in trees if tree.is_finished and progress.plan.steps]):
            progress = progress.with_finished(tree.index)
        if isinstance(progress.plan, Segment):
            steps = [
                step | {"index": 0} for tree in trees if tree not in finished and (step := self._encode_step(tree))
            ]
            return {"agenda": encode_position(executor.problem, progress, executor.context.state), "steps": steps}
        return {
            "plan": self._get_plan_key(progress.plan),
            "prefix_length": progress.prefix_length,
            "out_of_order": sorted(progress.out_of_order),
            "steps": [step for tree in trees if tree not in finished and (step := self._encode_step(tree))],
        }

    def _encode_cleanup_scope(self, scope: CleanupScope) -> Position:
        body, cleanups = scope.children[0], scope.list_due_cleanups()
        self.has_open_cleanup |= bool(cleanups or scope.last_cleanup)
        if not cleanups:
            return {"body": self.encode_node(body)}
        if cleanups != [scope.last_cleanup]:
            return {"failure": "it was running the `finally` of a cancelled statement"}
        reason = get_failure_reason(body) if body.status is FAILURE else None
        return {"cleanup": self.encode_node(cleanups[0].children[0]), "reason": reason}


class ProgressRestorer:
    """Moves a new subtree to a stored position, as if it had been suspended there.

    Args:
        plans: The stored plans, by key.
        is_cancelled: Whether the subtree was cancelled after that position, so that `restore_cleanups` follows.

    Attributes:
        failure: Why a part of the subtree could not be restored, or None.
        started_steps: The restored steps whose skills may have started.
    """

    def __init__(self, plans: Mapping[str, Plan], is_cancelled: bool = False) -> None:
        self.failure: str | None = None
        self.started_steps: list[StepTree] = []
        self._plans, self._is_cancelled = plans, is_cancelled

    def restore_node(self, node: Behaviour, position: Position) -> None:
        """Move `node`, which has not been ticked, to `position`."""
        if not position:
            return
        match node, position:
            case _, {"failure": failure}:
                self.failure = failure
            case StepTree(), {"status": status, "reason": reason}:
                node.status, node.unreported_status, node.feedback_message = RUNNING, Status(status), reason
            case StepTree(), {"call": _}:
                self._restore_step(node, position)
            case PlanExecutor(), {"steps": _}:
                self._restore_executor(node, position)
            case GeneratorComposite(), {"frame": frame}:
                if child := node.restore_frame(frame, "child" in position):
                    self.restore_node(child, position["child"])
                elif "child" in position:
                    self.failure = node.feedback_message or f"{node.name} has changed"
            case CleanupScope(), {"body": body}:
                node.start_body()
                self.restore_node(node.children[0], body)
            case CleanupScope(), {"cleanup": statements, "reason": reason}:
                self.restore_node(node.skip_to_cleanup(reason).children[0], {} if self._is_cancelled else statements)
            case _, {"children": children} if [name for name, _ in children] == _list_names(node, len(children)):
                self._restore_composite(node, children, position.get("finished", ()))
            case _:
                self.failure = f"its statements have changed, at `{node.name}`"

    def restore_cleanups(self, cleanups: list[Cleanup], positions: list[Position | None]) -> None:
        """Move the due `cleanups` of the subtree, which has been cancelled again, to their `positions`."""
        self.failure, self.started_steps, self._is_cancelled = None, [], False
        if len(cleanups) != len(positions):
            self.failure = "the position in its `finally` is unknown"
            return
        for cleanup, position in zip(cleanups, positions, strict=True):
            if position is None:
                cleanup.is_due = False
            elif position:
                cleanup.status = RUNNING
                self.restore_node(cleanup.children[0], position)

    def _restore_composite(self, node: Behaviour, children: list[Any], finished: list[int]) -> None:
        if isinstance(node, Maintain):
            node.initialise()
        node.status = RUNNING
        if isinstance(node, Sequence | Choice):
            node.current_child = node.children[len(children) - 1]
        if isinstance(node, Choice):
            node.index = len(children) - 1
        for index in finished:
            node.children[index].status = SUCCESS
        for child, (_, position) in zip(node.children, children, strict=False):
            self.restore_node(child, position)

    def _restore_step(self, tree: StepTree, position: Position) -> None:
        changes, previous_values = decode_changes(position["changes"]), decode_changes(position["previous_values"])
        tree.restore_start(changes, previous_values, position["has_succeeded"], position["were_locks_reused"])
        self.started_steps.append(tree)

    def _restore_executor(self, executor: PlanExecutor, position: Position) -> None:
        context, progress = executor.context, NO_PROGRESS
        if "plan" in position:
            plan = self._plans[position["plan"]]
            progress = PlanProgress(plan, position["prefix_length"], frozenset(position["out_of_order"]))
        elif "agenda" in position:
            try:
                progress = decode_position(position["agenda"], executor.problem, context.state)
            except InputError as error:
                self.failure = str(error)
                return
        steps = position["steps"]
        trees = [
            StepTree(decode_step(step["call"], context.problem), executor, context, step["index"]) for step in steps
        ]
        executor.restore_progress(progress, trees)
        for tree, step in zip(trees, steps, strict=True):
            self._restore_step(tree, step)


def _list_names(node: Behaviour, count: int) -> list[str]:
    return [child.name for child in node.children[:count]]
