"""A mock action server, `work`. A goal's `order` selects its behaviour, and each event is printed."""

import sys
import time
from pathlib import Path

import rclpy
from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.executors import MultiThreadedExecutor
from test_msgs.action import Fibonacci

SUCCEED, REJECT, ABORT, RUN_FOREVER, ACCEPT_LATE = range(5)


def print_event(event):
    print(event, flush=True)


def handle_goal_request(goal):
    print_event("requested")
    if goal.order == ACCEPT_LATE:
        time.sleep(1.0)
    is_inactive = "--inactive" in sys.argv and not Path("activate").exists()
    return GoalResponse.REJECT if is_inactive or goal.order == REJECT else GoalResponse.ACCEPT


def execute_goal(handle):
    print_event("working")
    while handle.request.order >= RUN_FOREVER and not handle.is_cancel_requested:
        time.sleep(0.01)
    if handle.is_cancel_requested:
        time.sleep(3 if "--slow-stop" in sys.argv else 0.3)  # braking
        print_event("cancelled")
        handle.canceled()
    else:
        handle.abort() if handle.request.order == ABORT else handle.succeed()
    return Fibonacci.Result(sequence=[1, 2])


class ResponseDropper:
    """A proxy for the server's middleware handle that drops goal responses, as a lossy network may."""

    def __init__(self, handle):
        self._handle = handle

    def __getattr__(self, name):
        return (lambda *_: None) if name == "send_goal_response" else getattr(self._handle, name)


if __name__ == "__main__":
    rclpy.init(args=sys.argv)
    node = rclpy.create_node("server")
    if "--standby" in sys.argv:  # joins the graph early, so that it reuses no shared memory of a killed server
        print_event("standby")
        while not Path("failover").exists():
            time.sleep(0.05)
    server = ActionServer(
        node,
        Fibonacci,
        "work",
        execute_goal,
        callback_group=ReentrantCallbackGroup(),
        goal_callback=handle_goal_request,
        cancel_callback=lambda _: CancelResponse.ACCEPT,
    )
    if "--drop-responses" in sys.argv:
        server._handle = ResponseDropper(server._handle)
    rclpy.spin(node, MultiThreadedExecutor(6))
