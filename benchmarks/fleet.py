"""Benchmarks of the fleet scheduler: concurrency of independent jobs, and tick time with many open goals.

python benchmarks/fleet.py [concurrency] [ticks]
"""

import gc
import json
import random
import sys
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles

import habitree


def load_fleet(robot_count: int, order_count: int, has_lifts: bool = False) -> habitree.Scenario:
    """Return a warehouse in which each order takes three steps. The drives have random durations."""
    rng, robots = random.Random(0), [f"r{index}" for index in range(robot_count)]
    orders, lifts = [f"o{index}" for index in range(order_count)], [f"l{index}" for index in range(10)]
    params = {"who": "robot", "what": "order"}
    step = {"params": params, "by": "who"}
    calls = ["fetch(who, what)", "ride(who, which)" if has_lifts else "check(who, what)", "ship(who, what)"]
    scenario = {
        "types": ["order", "lift"],
        "objects": dict.fromkeys(robots, "robot") | dict.fromkeys(orders, "order") | dict.fromkeys(lifts, "lift"),
        "facts": {"stocked": {"what": "order"}, "shipped": {"what": "order"}, "holds": params},
        "values": {"distance": {"what": "order"}},
        "shared_resources": {"cabin": {"params": {"which": "lift"}}} if has_lifts else {},
        "actions": {
            "fetch": step
            | {"when": "stocked(what)", "effect": "not stocked(what), holds(who, what)", "duration": "distance(what)"},
            "check": step | {"duration": 10},
            "ride": {"params": {"who": "robot", "which": "lift"}, "by": "who", "duration": 20}
            | ({"acquires": "cabin(which)"} if has_lifts else {}),
            "ship": step
            | {"when": "holds(who, what)", "effect": "not holds(who, what), shipped(what)", "duration": 40},
        },
        "tasks": {
            "deliver": {"params": params | {"which": "lift"}, "methods": {"only": {"do": calls}}},
            "serve": {
                "params": {"what": "order", "which": "lift"},
                "methods": {"only": {"choose": {"who": "robot"}, "do": "deliver(who, what, which)"}},
            },
        },
        "initially": [f"stocked({order}), distance({order}) = {rng.uniform(20, 80):.3f}" for order in orders],
    }
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "fleet.yaml"
        path.write_text(json.dumps(scenario))
        return habitree.load(path)


def format_goal(index: int, robot_count: int, is_open: bool = False) -> str:
    arguments = f"o{index}, l{index % 10}"
    return f"serve({arguments})" if is_open else f"deliver(r{index % robot_count}, {arguments})"


def report_concurrency() -> None:
    """Print the time of n jobs for n robots, relative to that of the longest job alone."""
    for robot_count in (2, 10, 50):
        scenario, single_times = load_fleet(robot_count, robot_count), []
        for index in range(robot_count):
            executive = scenario.executive(seed=0)
            executive.post(format_goal(index, robot_count))
            single_times.append(executive.run().clock_seconds)
        executive = scenario.executive(seed=0)
        goals = [executive.post(format_goal(index, robot_count)) for index in range(robot_count)]
        ratio = executive.run().clock_seconds / max(single_times)
        assert all(goal.progress is habitree.Progress.SUCCEEDED for goal in goals)
        print(f"{robot_count} jobs for {robot_count} robots: {ratio:.4f} of one job's time")


def measure_ticks(has_lifts: bool, is_open: bool, period: float) -> list[float]:
    """Return the CPU milliseconds of each tick with 50 robots. Each finished goal is replaced, so 1,000 are open."""
    robot_count, open_count, order_count = 50, 1_000, 1_500
    executive = load_fleet(robot_count, order_count, has_lifts).executive(seed=0)
    executive.context.world.period = period
    ended_goals: list[habitree.Goal] = []
    executive.scheduler.listeners.append(ended_goals.append)
    posted_count, samples = 0, []
    gc.collect()
    while len(ended_goals) < 60:
        while posted_count < min(order_count, open_count + len(ended_goals)):
            executive.post(format_goal(posted_count, robot_count, is_open))
            posted_count += 1
        start_time = time.process_time()
        executive.tick()
        samples.append((time.process_time() - start_time) * 1e3)
    assert all(goal.progress is habitree.Progress.SUCCEEDED for goal in ended_goals)
    executive.stop()
    return samples


def report_ticks() -> None:
    """Print the tick times on a 10 Hz clock, and with ticks at events only, until 60 goals have ended."""
    workloads = {"named robots": (False, False), "10 shared lifts": (True, False), "any robot": (False, True)}
    for schedule, period in (("10 Hz", 0.1), ("events only", float("inf"))):
        for workload, options in workloads.items():
            samples = measure_ticks(*options, period)
            figures = f"median {median(samples):.2f}, p99 {quantiles(samples, n=100)[98]:.2f}, max {max(samples):.0f}"
            print(f"50 robots, 1,000 open goals, {schedule}, {workload}: {figures} ms a tick")


if __name__ == "__main__":
    benchmarks = {"concurrency": report_concurrency, "ticks": report_ticks}
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()
