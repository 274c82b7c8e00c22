"""The clients and publishers of skill bindings. A name template has one for each of its values, created on demand."""

import math
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Container
from typing import Any

from rclpy.action import ActionClient
from rclpy.action.client import ClientGoalHandle
from unique_identifier_msgs.msg import UUID

from habitree.ros.clock import HealthCheck, RosClock
from habitree.ros.expressions import EvaluationError
from habitree.ros.goal_tracker import GoalTracker
from habitree.ros.settings import MAX_ENDPOINTS
from habitree.ros.velocity_publisher import get_velocity_publisher

REQUEST_INTERVAL = 0.5  # seconds between two liveness probes, or two cancel requests
RELEASE_INTERVAL = 0.2  # seconds between two searches for connections to close


class Connection(ABC):
    """The client or publisher for one resolved name.

    Args:
        clock: The node's clock.
        name: The resolved name.
        client: The rclpy client or publisher.
        robot: The robot that the name belongs to, if any. It is isolated while the peer is missing.

    Attributes:
        call_count: The number of skills that have started on it, and are not yet stationary.
    """

    def __init__(self, clock: RosClock, name: str, client: Any, robot: str | None) -> None:
        self.clock, self.name, self.client, self.robot = clock, name, client, robot
        self.creation_time = time.monotonic()
        self.call_count = 0
        self._loss_check: HealthCheck | None = None

    @property
    def is_closable(self) -> bool:
        """Whether no skill and no health check needs the connection."""
        return not (self.call_count or self._loss_check)

    def report_loss(self, description: str) -> None:
        """Isolate `robot` until the peer responds. `description` is a phrase that follows `name`."""
        if self.robot and not self._loss_check:
            self._loss_check = HealthCheck(self.name, lambda: description, robot=self.robot)
            self.clock.add_failing_check(self._loss_check)

    def poll_recovery(self) -> None:
        """End the isolation that `report_loss` has caused, if the peer responds."""
        if self._loss_check and self._poll_peer():
            self.clock.health_checks.remove(self._loss_check)
            self._loss_check = None

    @abstractmethod
    def close(self) -> None:
        """Destroy the client or publisher."""

    @abstractmethod
    def _poll_peer(self) -> bool: ...


class ActionConnection(Connection):
    """An action client, whose goals `tracker` supervises."""

    def __init__(self, clock: RosClock, name: str, interface: Any, robot: str | None, tracker: GoalTracker) -> None:
        super().__init__(clock, name, ActionClient(clock.node, interface, name), robot)
        self.tracker = tracker
        self._probe_future: Any = None
        self._last_probe_time = -math.inf
        tracker.watch_action(name, robot)

    def create_handle(self, goal_id: bytes) -> Any:
        """Return a handle for the goal `goal_id`, which need not have been accepted."""
        return ClientGoalHandle(self.client, UUID(uuid=list(goal_id)), None)

    def send_probe(self) -> Any:
        """Request the result of a nonexistent goal, which a live server answers immediately. Return the future."""
        return self.create_handle(uuid.uuid4().bytes).get_result_async()

    def close(self) -> None:
        self.tracker.unwatch_action(self.name)
        self.client.destroy()

    def _poll_peer(self) -> bool:
        """A killed server stays in the graph for 20 s, so only an answer shows that the server is back."""
        if self._probe_future and self._probe_future.done():
            self._probe_future = None
            return True
        if self.client.server_is_ready() and time.monotonic() - self._last_probe_time > 2 * REQUEST_INTERVAL:
            self._last_probe_time = time.monotonic()
            self.send_probe().add_done_callback(lambda future: setattr(self, "_probe_future", future))
        return False


class ServiceConnection(Connection):
    """A service client."""

    def __init__(self, clock: RosClock, name: str, interface: Any, robot: str | None) -> None:
        super().__init__(clock, clock.node.resolve_service_name(name), clock.node.create_client(interface, name), robot)

    def close(self) -> None:
        self.clock.node.destroy_client(self.client)

    def _poll_peer(self) -> bool:
        return bool(self.client.service_is_ready())


class TopicConnection(Connection):
    """A publisher."""

    def __init__(self, clock: RosClock, publisher: Any, robot: str | None) -> None:
        super().__init__(clock, publisher.topic_name, publisher, robot)

    @property
    def is_starting(self) -> bool:
        """Whether a message cannot be published yet, although there is a subscriber."""
        return False

    def close(self) -> None:
        self.clock.node.destroy_publisher(self.client)

    def _poll_peer(self) -> bool:
        return bool(self.client.get_subscription_count())


class VelocityConnection(TopicConnection):
    """A use of a topic's only `VelocityPublisher`."""

    def __init__(self, clock: RosClock, name: str, is_stamped: bool, robot: str | None, is_on_demand: bool) -> None:
        self.velocity = get_velocity_publisher(clock, name, is_stamped, robot=robot, blocks_start=not is_on_demand)
        super().__init__(clock, self.velocity.publisher, robot)

    @property
    def is_starting(self) -> bool:
        return self.velocity.is_watchdog_starting()

    @property
    def is_closable(self) -> bool:
        return super().is_closable and self.velocity.is_idle

    def close(self) -> None:
        self.velocity.release_use()


class ConnectionPool:
    """The connections of one binding. One is closed once it is idle and an object in its name has been removed.

    Args:
        clock: The node's clock.
        objects: The names of the current objects.
    """

    def __init__(self, clock: RosClock, objects: Container[str]) -> None:
        self._objects = objects
        self._entries: dict[str, tuple[Connection, Collection[str]]] = {}  # by name, the least recently used first
        clock.call_periodically(RELEASE_INTERVAL, self._poll_connections)

    def acquire_connection(self, name: str, owners: Collection[str], create: Callable[[], Connection]) -> Connection:
        """Return the connection for `name`. At the limit, a new one replaces the least recently used.

        Args:
            name: The unresolved name.
            owners: The objects from which the name was computed.
            create: Creates the connection, if there is none.

        Raises:
            EvaluationError: If `MAX_ENDPOINTS` connections are in use.
        """
        if name not in self._entries and len(self._entries) >= MAX_ENDPOINTS:
            idle_name = next((key for key, (connection, _) in self._entries.items() if connection.is_closable), None)
            if idle_name is None:
                raise EvaluationError(f"the limit of {MAX_ENDPOINTS} names in use by one binding is reached")
            self._entries.pop(idle_name)[0].close()
        connection = self._entries.pop(name)[0] if name in self._entries else create()
        self._entries[name] = connection, owners
        return connection

    def _poll_connections(self) -> None:
        for name, (connection, owners) in list(self._entries.items()):
            connection.poll_recovery()
            if connection.is_closable and not all(owner in self._objects for owner in owners):
                self._entries.pop(name)[0].close()
