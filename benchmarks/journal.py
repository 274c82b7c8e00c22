"""The journal: SIGKILL at random moments, the cost per step, and the time of a restart.

    python benchmarks/journal.py [KILL_COUNT]

A child process posts goals and runs them on a real clock, and its skills append to a log. It is killed and restarted
with the same journal. The times are wall-clock times, which include the disk's flushes.
"""

import logging
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median

import habitree

ROBOT_COUNT = 3
SCENARIO = """
types: [order]
facts:
  loaded: {what: order}
  delivered: {what: order}
actions:
  fetch: {params: {who: robot, what: order}, by: who}
  load: {params: {who: robot, what: order}, by: who, effect: loaded(what)}
  ring: {params: {who: robot, what: order}, by: who}
  dispense: {params: {who: robot, what: order}, by: who, when: loaded(what), effect: delivered(what), repeatable: false}
  report: {params: {who: robot, what: order}, by: who}
tasks:
  collect: {params: {who: robot, what: order}, methods: {only: {do: ["fetch(who, what)", "load(who, what)"]}}}
procedures:
  deliver:
    params: {who: robot, what: order}
    do: ["collect(who, what)", "ring(who, what)", "dispense(who, what)", "report(who, what)"]
executive: {stay: true, period: 0.002}
"""
STEP_NAMES = ["fetch", "load", "ring", "dispense", "report"]


def load_scenario(directory, write_log, max_tick_count=3):
    def create_skill(name):
        def run_skill(who, what):
            write_log(f"start {what} {name}")
            yield from [None] * random.randrange(max_tick_count)
            write_log(f"end {what} {name}")

        run_skill.__name__ = name
        return run_skill

    path = directory / "scenario.yaml"
    path.write_text(SCENARIO)
    robots = {f"objects.r{index}": "robot" for index in range(ROBOT_COUNT)}
    return habitree.load(path, overrides=robots, skills=[create_skill(name) for name in STEP_NAMES])


def post_order(executive, name, robot_count=1):
    executive.facts.add_object(name, "order")
    return executive.post(f"deliver(r{random.randrange(robot_count)}, {name})")


def serve_orders(scenario, journal, write_log, run_index, is_last):
    """Keep a few goals open until the process is killed. The last run only finishes what is left."""
    executive = scenario.executive(journal=journal)
    executive.scheduler.listeners.append(
        lambda goal: write_log(f"{goal.progress.value} {goal.name.split()[-1][:-1]} {goal.reason}")
    )
    order_count = 0
    while executive.list_intentions() or not is_last:
        if not is_last and len(executive.list_intentions()) < 2 * ROBOT_COUNT:
            post_order(executive, name := f"order_{run_index}_{(order_count := order_count + 1)}", ROBOT_COUNT)
            write_log(f"acknowledged {name}")
        executive.tick()
        executive.clock.sleep()
    executive.stop()


def benchmark_kills(directory, kill_count):
    descriptor = os.open(directory / "log", os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def write_log(line):
        os.write(descriptor, f"{line}\n".encode())

    scenario, rng = load_scenario(directory, write_log), random.Random(0)
    with scenario.executive(journal=directory / "warm-up.db") as executive:  # imports everything once
        goal = post_order(executive, "warm_up")
        while not goal.is_over:
            executive.tick()
    for run_index in range(kill_count + 1):
        if not (process_id := os.fork()):
            serve_orders(scenario, directory / "run.db", write_log, run_index, run_index == kill_count)
            os._exit(0)
        if run_index < kill_count:
            time.sleep(rng.uniform(0, 0.2))
            os.kill(process_id, signal.SIGKILL)
        assert os.waitstatus_to_exitcode(os.waitpid(process_id, 0)[1]) in (0, -signal.SIGKILL)
    report_kills((directory / "log").read_text().splitlines(), kill_count, (directory / "run.db").stat().st_size)


def report_kills(lines, kill_count, file_size):
    events, counts = defaultdict(list), Counter()
    for line in lines:
        verb, name, *rest = line.split(maxsplit=2)
        events[name].append((verb, *rest))
    for order in events.values():
        started = [STEP_NAMES.index(event[1]) for event in order if event[0] == "start"]
        has_failed = any(event[0] == "failed" and "perception cannot tell" in event[1] for event in order)
        counts["acknowledged"] += ("acknowledged",) in order
        counts["failed with an unknown outcome"] += has_failed
        counts["lost"] += ("acknowledged",) in order and not (has_failed or ("end", "report") in order)
        counts["recorded or unrepeatable steps repeated"] += (
            started != sorted(started) or order.count(("start", "dispense")) > 1
        )
        counts["repeatable steps killed between their end and its record"] += sum(
            order.count(("end", name)) > 1 for name in STEP_NAMES
        )
    print(
        f"{kill_count} kills, file of {file_size:,} bytes:", *(f"\n  {name}: {count}" for name, count in counts.items())
    )


def measure_step_seconds(scenario, journal, goal_count=60):
    with scenario.executive(journal=journal) as executive:
        goals = [post_order(executive, f"order_{index}") for index in range(goal_count)]
        start_time = time.perf_counter()
        while not all(goal.is_over for goal in goals):
            executive.tick()
            executive.clock.sleep()
        return (time.perf_counter() - start_time) / goal_count / len(STEP_NAMES)


def benchmark_times(directory):
    scenario = load_scenario(directory, lambda _: None, max_tick_count=1)
    pairs = [[measure_step_seconds(scenario, path) for path in (None, directory / f"{index}.db")] for index in range(5)]
    print(f"cost per step: {1000 * median(slow - fast for fast, slow in pairs):.2f} ms")
    with scenario.executive(journal=directory / "open.db") as executive:
        for index in range(1000):
            post_order(executive, f"order_{index}")
            if index % 100 == 99:
                executive.tick()
    start_time = time.perf_counter()
    with scenario.executive(journal=directory / "open.db") as executive:
        executive.tick()
        print(f"restart with {len(executive.list_intentions())} open goals: {time.perf_counter() - start_time:.2f} s")


if __name__ == "__main__":
    logging.disable(logging.ERROR)
    with tempfile.TemporaryDirectory(dir=".") as temporary_directory:
        benchmark_kills(Path(temporary_directory), int(sys.argv[1]) if sys.argv[1:] else 1000)
        benchmark_times(Path(temporary_directory))
