"""The subtree operations that extend py_trees: suspension, interruption and failure reasons."""

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

from py_trees.behaviour import Behaviour

from habitree.behaviours.nodes.base import FAILURE, INVALID, RUNNING
from habitree.behaviours.runtime.context import Context


def suspend_subtree(node: Behaviour) -> None:
    """Stop the skills and pause the timers below `node`, which resumes from the same point at its next tick.

    A node that defines a `suspend` method is responsible for its children.
    """
    if node.status is RUNNING:
        if method := getattr(node, "suspend", None):
            method()
        else:
            for child in node.children:
                suspend_subtree(child)


def find_robot_nodes(node: Behaviour, robots: Container[str]) -> Iterator[Behaviour]:
    """Yield the running nodes below `node` that run a skill of one of `robots`. Such a node has `locks`."""
    if node.status is RUNNING:
        if (locks := getattr(node, "locks", None)) is None:
            for child in node.children:
                yield from find_robot_nodes(child, robots)
        elif any(robot in robots for robot, _ in locks):
            yield node


def pause_enclosing_timers(node: Behaviour) -> None:
    """Pause the `timeout` statements around `node` until their next tick."""
    while parent := node.parent:
        getattr(node := parent, "pause_timer", lambda: None)()


def watch_subtree(node: Behaviour) -> None:
    """Call `watch` on each running node below the suspended `node` that defines it, so none misses a fact change."""
    if node.status is RUNNING:
        getattr(node, "watch", lambda: None)()
        for child in node.children:
            watch_subtree(child)


def has_unsensed_result(node: Behaviour, context: Context) -> bool:
    """Return whether a skill below `node` has ended since the last fact update, so its reports are still queued.

    A node that runs a skill must have an `end_update_count` attribute.
    """
    update_count = context.fact_updater.update_count
    return any(getattr(descendant, "end_update_count", None) == update_count for descendant in node.iterate())


def is_completing(node: Behaviour, is_step_completing: Callable[[Any], bool] = lambda _: False) -> bool:
    """Return whether the running nodes below `node` have done their work, and only have to report it.

    Args:
        node: The root of the subtree. A node that defines an `is_completing` method is responsible for its children.
        is_step_completing: Gives the result for each StepTree that has not ended.
    """
    if node.status is not RUNNING:
        return False
    if method := getattr(node, "is_completing", None):
        return bool(method(is_step_completing))
    running = [child for child in node.children if child.status is RUNNING]
    return bool(running) and all(is_completing(child, is_step_completing) for child in running)


def interrupt_nodes(nodes: Sequence[Behaviour]) -> None:
    """Stop all running `nodes` in order, even if one raises an exception."""
    with ExitStack() as stack:
        for node in reversed(nodes):
            stack.callback(lambda node: node.stop(INVALID) if node.status is RUNNING else None, node)


def get_failure_reason(node: Behaviour) -> str:
    """Return the feedback message of the failed `node`, or else the reason of its last failed child."""
    failed = [child for child in node.children if child.status is FAILURE]
    return node.feedback_message or (get_failure_reason(failed[-1]) if failed else f"{node.name} failed")
