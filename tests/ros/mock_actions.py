"""Action servers that run in the test's own node."""

from nav2_msgs.action import NavigateToPose
from rclpy.action import ActionServer, CancelResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future


class PoseServer:
    """A NavigateToPose server. It records each goal's pose, and a goal succeeds once `is_done(pose)` holds."""

    def __init__(self, graph, name, is_done=lambda _: True):
        self.poses, self.cancel_count = [], 0
        self._node, self._is_done, self._running = graph.node, is_done, []
        self._server = ActionServer(
            graph.node,
            NavigateToPose,
            name,
            self._execute_goal,
            callback_group=ReentrantCallbackGroup(),
            cancel_callback=lambda _: CancelResponse.ACCEPT,
        )
        self._timer = graph.node.create_timer(0.03, self._poll_goals)

    async def _execute_goal(self, handle):
        self.poses.append(handle.request.pose)
        self._running.append((handle, completion := Future()))
        await completion
        self.cancel_count += handle.is_cancel_requested
        handle.canceled() if handle.is_cancel_requested else handle.succeed()
        return NavigateToPose.Result()

    def _poll_goals(self):
        for handle, completion in list(self._running):
            if handle.is_cancel_requested or self._is_done(handle.request.pose):
                self._running.remove((handle, completion))
                completion.set_result(None)
