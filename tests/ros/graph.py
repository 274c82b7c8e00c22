"""A test node and the processes that it communicates with. Waits poll a condition, with a generous timeout."""

import json
import subprocess
import sys
import time
import uuid
from pathlib import Path

import rclpy
from rclpy.action import ActionClient
from rclpy.action.client import ClientGoalHandle
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile
from unique_identifier_msgs.msg import UUID

from habitree.ros.messages import create_message, find_type

DEFAULT_TIMEOUT = 120
LATCHED_QOS = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def configure_loopback(environment, domain, directory):
    """Configure `environment` for loopback discovery in `domain`, with logs in `directory`."""
    for name in [name for name in environment if name.startswith(("ROS_", "FASTRTPS_", "FASTDDS_", "CYCLONEDDS_"))]:
        del environment[name]
    environment["ROS_HOME"] = str(directory)
    environment.update(ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", ROS_DOMAIN_ID=str(domain), ROS_LOG_DIR=str(directory))


class Process(subprocess.Popen):
    """A child process whose output and log are written to `stem`.out and `stem`.err."""

    def __init__(self, command, stem):
        self._paths = stem.with_suffix(".out"), stem.with_suffix(".err")
        with self._paths[0].open("w") as out, self._paths[1].open("w") as err:
            super().__init__([str(part) for part in command], stdout=out, stderr=err, cwd=stem.parent)

    def kill(self):
        time.sleep(0.02)  # let it finish the current write, during which it may hold a DDS shared-memory lock
        super().kill()

    @property
    def output(self):
        return self._paths[0].read_text()

    @property
    def log(self):
        return self._paths[1].read_text()

    @property
    def summary(self):
        return json.loads(self.output)


class TaskHandle:
    """A goal that has been sent to the executive's `~/task` action."""

    def __init__(self, graph, client, goal):
        self.feedback = []
        self._graph = graph
        self.handle = ClientGoalHandle(client, UUID(uuid=list(uuid.uuid4().bytes)), None)
        graph.send_with_retry(
            lambda: client.send_goal_async(
                goal, lambda message: self.feedback.append(message.feedback), self.handle.goal_id
            )
        )
        self._result_futures = [self.handle.get_result_async()]  # requested now, since the node may exit with the task

    def wait_for_progress(self, progress, *steps):
        def has_reached():
            feedback = self.feedback[-1] if self.feedback else None
            return feedback and feedback.progress == progress and set(steps) <= set(feedback.steps) and feedback

        return self._graph.wait_until(has_reached)

    def wait_for_result(self):
        return self._graph.send_with_retry(
            lambda: self._result_futures.pop() if self._result_futures else self.handle.get_result_async()
        ).result


class Graph:
    """The test's node, and the child processes that it starts in `directory`."""

    def __init__(self, directory):
        self._directory = directory
        self.processes, self.expected_failures = [], []
        self._context = rclpy.Context()
        self._context.init(args=[])
        self.node = rclpy.create_node("test", context=self._context)
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self._clients = {}

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()
        self.node.destroy_node()
        self._context.shutdown()

    def start_process(self, *command):
        self.processes.append(Process(command, self._directory / f"process-{len(self.processes)}"))
        return self.processes[-1]

    def start_habitree(self, *arguments, sim_time=False):
        """Start `habitree ros`. `give_up_after` is long by default, since a loaded machine starts slowly."""
        timeout_arguments = [] if "--simulator" in arguments else ["--ros-args", "-p", "give_up_after:=1000", "--"]
        clock_arguments = ["--ros-args", "-p", "use_sim_time:=true"] if sim_time else []
        return self.start_process(
            sys.executable, "-m", "habitree", "ros", "--json", *timeout_arguments, *arguments, *clock_arguments
        )

    def start_server(self, *arguments):
        return self.start_process(sys.executable, Path(__file__).with_name("server.py"), *arguments)

    def wait_until(self, condition, timeout=DEFAULT_TIMEOUT):
        deadline = time.monotonic() + timeout
        while not (value := condition()):
            assert time.monotonic() < deadline, f"the condition did not hold within {timeout:g} s"
            failed = [
                child for child in self.processes if child.poll() in (2, 70) and child not in self.expected_failures
            ]
            assert not failed, failed[0].log
            self._executor.spin_once(0.02)
        return value

    def spin_for(self, seconds):
        """Spin for `seconds`, to show that an event does not occur."""
        deadline = time.monotonic() + seconds
        self.wait_until(lambda: time.monotonic() > deadline, seconds + DEFAULT_TIMEOUT)

    def send_with_retry(self, send):
        """Call `send` until a response arrives. Fast DDS drops one to an undiscovered client. A goal runs only once."""
        requests = []

        def poll_response():
            if not requests or time.monotonic() - requests[-1][0] > 5:
                requests.append((time.monotonic(), send()))
            return next((future for _, future in requests if future.done()), None)

        return self.wait_until(poll_response).result()

    def _wait_for_server(self, is_ready):
        self.wait_until(is_ready)
        self.spin_for(0.2)

    def wait_for_exit(self, process, timeout=DEFAULT_TIMEOUT):
        self.expected_failures.append(process)
        self.wait_until(lambda: process.poll() is not None, timeout)
        return process.returncode

    def collect_messages(self, type_name, topic, qos=1000):
        messages = []
        self.node.create_subscription(find_type(type_name), topic, messages.append, qos)
        return messages

    def watch_facts(self, node="habitree"):
        """Return a function that returns the latest facts of `node`."""
        messages = self.collect_messages("std_msgs/msg/String", f"{node}/facts", LATCHED_QOS)
        return lambda: json.loads(messages[-1].data) if messages else {}

    def watch_diagnostics(self):
        """Return a function that returns the latest message of a named diagnostic status."""
        messages = self.collect_messages("diagnostic_msgs/msg/DiagnosticArray", "/diagnostics")

        def get_status(name):
            statuses = messages[-1].status if messages else []
            return next((status.message for status in statuses if status.name.endswith(f": {name}")), "")

        return get_status

    def create_publisher(self, type_name, topic, qos=100, wait_for_subscriber=True):
        publisher = self.node.create_publisher(find_type(type_name), topic, qos)
        self.wait_until(lambda: not wait_for_subscriber or publisher.get_subscription_count())
        return lambda **fields: publisher.publish(create_message(find_type(type_name), fields))

    def call_service(self, service, type_name="std_srvs/srv/Trigger", **fields):
        if service not in self._clients:
            self._clients[service] = self.node.create_client(find_type(type_name), service)
            self._wait_for_server(self._clients[service].service_is_ready)
        client = self._clients[service]
        return self.send_with_retry(lambda: client.call_async(create_message(client.srv_type.Request, fields)))

    def send_task(self, text, node="habitree", **fields):
        action_type = find_type("habitree_interfaces/action/Task")
        if node not in self._clients:
            self._clients[node] = ActionClient(self.node, action_type, f"{node}/task")
            self._wait_for_server(self._clients[node].server_is_ready)
        return TaskHandle(self, self._clients[node], action_type.Goal(task=text, **fields))
