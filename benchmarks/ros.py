"""The node's reaction and stop latencies, measured from another process over DDS on loopback.

scripts/test-ros --run python benchmarks/ros.py
scripts/test-ros --run python benchmarks/ros.py --sigstops 1000    # only the named measurements
"""

import argparse
import os
import random
import signal
import statistics
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

REACTION_SCENARIO = """
facts: {near: {}}
values: {gap: {}}
procedures:
  cruise: {do: [drive(0.1)]}
  on_fact: {on: near, do: [{preserve: near, do: drive(-0.1)}]}
  on_value: {on: gap > 0.5, do: [{preserve: gap > 0.5, do: drive(-0.1)}]}
mission: cruise
world:
  kind: ros
  skills:
    drive: {params: speed, topic: cmd_vel, type: geometry_msgs/Twist, fields: {linear.x: $(speed)}, seconds: 1e6}
  topics:
    fact: {type: std_msgs/Float64, facts: {near: msg.data > 0.5}}
    value: {type: std_msgs/Float64, facts: {gap: msg.data}}
"""
IDLE_SCENARIO = REACTION_SCENARIO.replace("cruise: {do: [drive(0.1)]}", "cruise: {do: [{wait: gap > 9}]}")
ACTION_SCENARIO = """
procedures: {job: {do: work}}
mission: job
world: {kind: ros, skills: {work: {action: work, type: test_msgs/Fibonacci, fields: {order: 3}, answer_within: 60}}}
"""
NAVIGATION_SCENARIO = """
procedures:
  tour: {do: [{loop: forever, do: [go_to(7, 3), go_to(0.45, 0.45)]}]}
mission: tour
world: {kind: ros, robot: turtlebot4, stamped: false, pose: pose}
"""


class CommandRecorder:
    """Records the arrival time of each velocity command."""

    def __init__(self, graph):
        from geometry_msgs.msg import Twist

        self.graph, self.commands = graph, []
        graph.node.create_subscription(
            Twist, "cmd_vel", lambda twist: self.commands.append((time.monotonic(), twist)), 100
        )

    def wait_for_command(self, predicate):
        """Wait for the next command that satisfies `predicate`, and return its arrival time."""
        self.commands.clear()
        return self.graph.wait_until(
            lambda: next((arrival_time for arrival_time, command in self.commands if predicate(command)), None)
        )

    def wait_for_motion(self):
        self.wait_for_command(lambda command: command.linear.x > 0)

    def wait_for_stop(self):
        return self.wait_for_command(lambda command: not (command.linear.x or command.angular.z))


def print_latencies(label, seconds, limit):
    seconds = sorted(seconds)
    percentile_text = f"p99 {seconds[int(0.99 * len(seconds))] * 1e3:6.1f}" if len(seconds) >= 100 else " " * 10
    median, maximum = statistics.median(seconds) * 1e3, seconds[-1] * 1e3
    statistics_text = f"median {median:6.1f}  {percentile_text}  max {maximum:6.1f} ms"
    print(f"{label:36} n {len(seconds):4}  {statistics_text}  (at most {limit})")


def measure_reactions(graph, directory, count):
    """Measure the latency from a message to the first command of the procedure that it triggers."""
    (directory / "reacting.yaml").write_text(REACTION_SCENARIO)
    recorder, process = CommandRecorder(graph), graph.start_habitree("reacting.yaml")
    for topic in ("fact", "value"):
        publish, latencies = graph.create_publisher("std_msgs/msg/Float64", topic), []
        for _ in range(count):
            publish(data=0)
            recorder.wait_for_motion()
            time.sleep(random.uniform(0, 0.01))
            start_time = time.monotonic()
            publish(data=1)
            latencies.append(recorder.wait_for_command(lambda command: command.linear.x < 0) - start_time)
        publish(data=0)
        print_latencies(f"{topic}'s message to first command", latencies, "15 at p99")
    process.terminate()
    graph.wait_for_exit(process)


def measure_stops(graph, directory, count):
    """Measure the latency from a lidar failure or a signal to the zero command."""
    from rclpy.qos import qos_profile_sensor_data
    from sensor_msgs.msg import LaserScan

    (directory / "driving.yaml").write_text(NAVIGATION_SCENARIO)
    recorder, scans, latencies = CommandRecorder(graph), [], {}
    graph.node.create_subscription(LaserScan, "scan", lambda _: scans.append(time.monotonic()), qos_profile_sensor_data)
    graph.start_habitree("driving.yaml", "--simulator")
    for trial_index in range(count):
        process = graph.start_habitree("driving.yaml")
        for _ in range(2):
            recorder.wait_for_motion()
            graph.call_service("simulator/lidar", "std_srvs/srv/SetBool", data=False)
            latencies.setdefault("last scan", []).append(recorder.wait_for_stop() - scans[-1])
            graph.call_service("simulator/lidar", "std_srvs/srv/SetBool", data=True)
        for signal_number in (signal.SIGSTOP, signal.SIGKILL if trial_index % 2 else signal.SIGINT):
            graph.spin_for(0.5)
            recorder.wait_for_motion()
            start_time = time.monotonic()
            process.send_signal(signal_number)
            latencies.setdefault(signal_number.name, []).append(recorder.wait_for_stop() - start_time)
            process.send_signal(signal.SIGCONT)
        graph.wait_for_exit(process)
        graph.wait_until(lambda: time.monotonic() - recorder.commands[-1][0] > 0.5)  # let this watchdog's zeros end
    for label, seconds in latencies.items():
        print_latencies(f"{label} to zero velocity", seconds, 300)


def measure_sigstops(graph, directory, trial_count):
    """Suspend one driving executive repeatedly: alternately as a command arrives, and at a random phase."""
    (directory / "reacting.yaml").write_text(REACTION_SCENARIO)
    recorder, process, latencies = CommandRecorder(graph), graph.start_habitree("reacting.yaml"), []
    for index in range(trial_count):
        recorder.wait_for_motion()
        recorder.wait_for_motion()  # the watchdog's last zero may follow the first command
        if index % 2:
            time.sleep(random.uniform(0, 0.04))
        start_time = time.monotonic()
        process.send_signal(signal.SIGSTOP)
        latencies.append(recorder.wait_for_stop() - start_time)
        process.send_signal(signal.SIGCONT)
    print_latencies("SIGSTOP to zero velocity", latencies, 300)
    late_count = sum(latency > 0.3 for latency in latencies)
    print(f"{late_count} later than 300 ms, at a load average of {os.getloadavg()[0]:.1f}")


def measure_sigkills(graph, directory, trial_count):
    """Kill an executive as soon as its goal runs, and wait for its end, which includes 0.3 s of braking."""
    (directory / "working.yaml").write_text(ACTION_SCENARIO)
    server = graph.start_server()
    latencies = []
    for index in range(1, trial_count + 1):
        process = graph.start_habitree("working.yaml")
        graph.wait_until(lambda index=index: server.output.count("working") == index)
        start_time = time.monotonic()
        process.send_signal(signal.SIGKILL)
        graph.wait_until(lambda index=index: server.output.count("cancelled") == index)
        latencies.append(time.monotonic() - start_time)
    print_latencies("SIGKILL to a cancelled goal", latencies, 1000)


def get_cpu_seconds(pid):
    """The CPU time of a process's threads and of its children, from Linux's scheduler statistics."""
    threads = list(Path(f"/proc/{pid}/task").iterdir())
    children = [child for thread in threads for child in (thread / "children").read_text().split()]
    own_seconds = sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) * 1e-9
    return own_seconds + sum(map(get_cpu_seconds, children))


def measure_idle(graph, directory, seconds):
    """The CPU use of a node whose mission waits for a fact, and its reaction time out of that state."""
    (directory / "waiting.yaml").write_text(IDLE_SCENARIO)
    recorder, process, latencies = CommandRecorder(graph), graph.start_habitree("waiting.yaml"), []
    publish = graph.create_publisher("std_msgs/msg/Float64", "fact")
    graph.spin_for(8)
    cpu_before, start_time = get_cpu_seconds(process.pid), time.monotonic()
    time.sleep(seconds)
    cpu_share = (get_cpu_seconds(process.pid) - cpu_before) / (time.monotonic() - start_time)
    print(f"idle node and its watchdog: {cpu_share:.2%} of a core  (at most 3%)")
    for _ in range(seconds):
        start_time = time.monotonic()
        publish(data=1)
        latencies.append(recorder.wait_for_command(lambda command: command.linear.x < 0) - start_time)
        publish(data=0)
        graph.spin_for(random.uniform(0.8, 1))
    print_latencies("fact's message to command, from idle", latencies, 15)


MEASUREMENTS = {
    "reactions": (measure_reactions, 500),
    "stops": (measure_stops, 6),
    "sigstops": (measure_sigstops, 100),
    "sigkills": (measure_sigkills, 10),
    "idle": (measure_idle, 20),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, (_, default_count) in MEASUREMENTS.items():
        parser.add_argument(f"--{name}", type=int, metavar="N", help=f"{default_count} when no option is given")
    counts = {name: count for name, count in vars(parser.parse_args()).items() if count is not None}
    if not find_spec("rclpy"):
        print("skipped: this needs ROS 2; run `scripts/test-ros --run python benchmarks/ros.py`")
        return
    from tests.ros.graph import Graph, configure_loopback

    for domain, (name, (measure, default_count)) in enumerate(MEASUREMENTS.items(), 15):
        if not (count := counts.get(name) if counts else default_count):
            continue
        with tempfile.TemporaryDirectory() as directory:
            configure_loopback(os.environ, domain, Path(directory))
            graph = Graph(Path(directory))
            try:
                measure(graph, Path(directory), count)
            except AssertionError:  # a wait has timed out
                print(*(process.log for process in graph.processes), sep="\n")
                raise
            finally:
                graph.close()


if __name__ == "__main__":
    main()
