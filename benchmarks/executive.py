"""Benchmarks of the executive: reaction time, tick cost, tick latency, observer overhead and memory use.

python benchmarks/executive.py [reaction] [scale] [length] [latency] [observers] [memory]
"""

import json
import resource
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import mean, median, quantiles
from threading import Thread
from typing import Any

import py_trees

import habitree
from habitree.trees.executive import Executive
from habitree.trees.telemetry.frames import FramePublisher
from habitree.trees.telemetry.recorder import Recorder
from habitree.viewer.live_run import LiveRun
from habitree.viewer.server import ViewerServer


def load_scenario(scenario: dict[str, Any], **options: Any) -> habitree.Scenario:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "scenario.yaml"
        path.write_text(json.dumps(scenario))
        return habitree.load(path, **options)


def measure_microseconds(*ticks: Callable[[], object], round_count: int = 15, repeat_count: int = 200) -> list[float]:
    """Return the median CPU microseconds of each of `ticks`. They are interleaved so that noise affects all alike."""
    samples: list[list[float]] = [[] for _ in ticks]
    for _ in range(round_count):
        for tick, sample in zip(ticks, samples, strict=True):
            start_time = time.process_time()
            for _ in range(repeat_count):
                tick()
            sample.append((time.process_time() - start_time) / repeat_count * 1e6)
    return [median(sample) for sample in samples]


def create_patrol_executive(fact_count: int, procedure_count: int, started_zones: list[str]) -> Executive:
    """Return a patrolling executive with `fact_count` facts and `procedure_count` untriggered procedures."""

    def patrol() -> Iterator[None]:
        while True:
            yield

    def inspect(zone: str) -> Iterator[None]:
        started_zones.append(zone)
        yield

    zones = [f"z{index}" for index in range(fact_count)]
    scenario = {
        "types": ["zone"],
        "objects": dict.fromkeys([*zones, "yard"], "zone"),
        "facts": {"known": {"z": "zone"}, "smoke": {"z": "zone"}},
        "initially": "all(known(z) for z in zone if z != yard)",
        "procedures": {
            f"p{zone}": {"on": f"smoke({zone})", "do": f"inspect({zone})"} for zone in zones[:procedure_count]
        },
    }
    executive = load_scenario(scenario, skills=[patrol, inspect]).executive(clock=habitree.SimulatedClock())
    executive.post("patrol", priority=0)
    executive.tick()
    return executive


def benchmark_reaction() -> None:
    started_zones: list[str] = []
    executive, ticks = create_patrol_executive(10_000, 1_000, started_zones), []
    for index in range(0, 1_000, 10):
        executive.facts.tell(f"smoke(z{index})")
        ticks.append(0)
        while len(started_zones) < len(ticks):
            executive.tick()
            ticks[-1] += 1
        for _ in range(10):
            executive.tick()
    print(f"ticks from a fact to its skill's first command, preempting another: at most {max(ticks)}, of {len(ticks)}")


class Guard(py_trees.behaviour.Behaviour):
    def __init__(self, facts: set[tuple[str, str]], zone: str) -> None:
        super().__init__(zone)
        self.facts, self.atom = facts, ("smoke", zone)

    def update(self) -> py_trees.common.Status:
        return py_trees.common.Status.SUCCESS if self.atom in self.facts else py_trees.common.Status.FAILURE


def benchmark_scale() -> None:
    """Measure ticks in which a fact changes that has the same name as the triggers, but matches none."""

    def tick(executive: Executive) -> None:
        executive.facts.tell("smoke(yard)" if executive.tree.count % 2 else "not smoke(yard)")
        executive.tick()

    facts = {("known", f"z{index}") for index in range(10_000)}
    guards = [*(Guard(facts, f"z{index}") for index in range(1_000)), py_trees.behaviours.Running("patrol")]
    small, large = measure_microseconds(
        partial(tick, create_patrol_executive(10, 10, [])), partial(tick, create_patrol_executive(10_000, 1_000, []))
    )
    [selector] = measure_microseconds(py_trees.composites.Selector("guards", False, guards).tick_once, repeat_count=10)
    print(f"a tick with 10 facts and 10 procedures          {small:8.1f} µs")
    print(f"a tick with 10,000 facts and 1,000 procedures   {large:8.1f} µs, {large / small:.2f} times that")
    print(f"a py_trees Selector over the same 1,000 guards  {selector:8.1f} µs, {selector / large:.0f} times ours")


def create_counting_scenario(goal: int | None) -> dict[str, Any]:
    """Return a scenario whose mission has `goal` actions or, for None, whose search never ends."""
    methods = {
        "more": {"when": f"n < {goal}" if goal else "true", "do": "up, count"},
        "stop": {"when": f"n == {goal or -1}"},
    }
    return {
        "values": {"n": {}},
        "initially": "n = 0",
        "actions": {"up": {"effect": "n += 1"}},
        "tasks": {"count": {"methods": methods}},
        "mission": "count",
    }


def benchmark_plan_length() -> None:
    for action_count in (10, 100, 1_000, 5_000):
        scenario, costs = load_scenario(create_counting_scenario(action_count)), []
        for _ in range(10_000 // action_count):
            executive, is_running = scenario.executive(), True
            executive.tick()  # the planning itself, which a simulated clock does in this tick
            while is_running:
                start_time = time.process_time()
                is_running = executive.tick()
                costs.append((time.process_time() - start_time) * 1e6)
        p99 = compute_99th_percentile(costs)
        print(f"a tick in a plan of {action_count:>5,} actions: mean {mean(costs):.0f} µs, 99% {p99:.0f} µs")


def compute_99th_percentile(values: list[float]) -> float:
    return quantiles(values, n=100)[98]


def measure_latency(executive: Executive, seconds: float) -> str:
    """Report the delay from each 10 ms slot to its tick. A skipped slot is measured to the next tick."""
    starts: list[float] = []
    executive.tree.add_pre_tick_handler(lambda _: starts.append(executive.clock.now()))
    while (not starts or starts[-1] - starts[0] < seconds) and executive.tick():
        executive.clock.sleep()
    executive.stop()
    slots = (slot / 100 for slot in range(int(starts[0] * 100) + 1, int(starts[-1] * 100)))
    delays = [(next(start for start in starts if start >= slot) - slot) * 1e3 for slot in slots]
    share, p99 = mean(delay <= 10 for delay in delays), compute_99th_percentile(delays)
    return f"{share:.1%} of {len(delays)} ticks within 10 ms; 99% {p99:.1f} ms, worst {max(delays):.1f} ms"


def benchmark_latency() -> None:
    scenario = load_scenario({**create_counting_scenario(None), "decision": {"budget": 5}})
    print(f"while the planner searches: {measure_latency(scenario.executive(clock=habitree.RealClock()), 5)}")


def benchmark_observers() -> None:
    scenario = habitree.load("clean-table", overrides={"decisions": 3_000})
    with tempfile.TemporaryFile() as file:
        for label in ("nothing", "--view", "--record"):
            executive = scenario.executive()
            if label != "nothing":
                writer, rate = (LiveRun(executive), 20) if label == "--view" else (Recorder(file, ""), float("inf"))
                FramePublisher(executive, writer.add_frame, rate)
            print(f"clean-table with {label:<9}{3_000 / executive.run().seconds:6,.0f} decisions/s")
        print(f"a recording takes {file.tell() / 3_000 / 1e3:.1f} kB a decision")

    def poll_frames(url: str) -> None:
        while not executive.summary.clock_seconds:
            urllib.request.urlopen(f"{url}moment").read()
            time.sleep(0.02)

    executive = scenario.executive(clock=habitree.RealClock())
    FramePublisher(executive, (store := LiveRun(executive)).add_frame, 20)
    executive.tick()
    with ViewerServer(store) as viewer:
        browser = Thread(target=poll_frames, args=(viewer.url,))
        browser.start()
        print(f"while a client fetches frames: {measure_latency(executive, 5)}")
        browser.join()


def benchmark_memory() -> None:
    def print_peak_memory(decision: Any) -> None:
        if decision.number in (10_000, 100_000, 500_000, 1_000_000):
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(f"peak memory after {decision.number:>9,} decisions: {peak:.1f} MiB", flush=True)

    scenario_path = Path(__file__).parents[1] / "examples/procedures/alarm.yaml"
    executive = habitree.load(scenario_path, overrides={"decisions": 1_000_000, "world.failures": 0.05}).executive()
    executive.listeners.append(print_peak_memory)
    executive.run()


if __name__ == "__main__":
    benchmarks = {
        "memory": benchmark_memory,
        "reaction": benchmark_reaction,
        "scale": benchmark_scale,
        "length": benchmark_plan_length,
        "latency": benchmark_latency,
        "observers": benchmark_observers,
    }
    for name, run_benchmark in benchmarks.items():
        if name in sys.argv[1:] or not sys.argv[1:]:
            run_benchmark()
