"""Measures task allocation through the executive, on generated instances of two domains.

    python benchmarks/allocation.py [stream] [batch] [scale] [--seeds N] [--peer-python PYTHON]

`batch` runs PyVRP for 10 CPU seconds on each instance, under PYTHON if it is installed in another environment.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from itertools import pairwise, permutations
from pathlib import Path
from random import Random
from statistics import fmean, quantiles

import yaml

import habitree

HANDLING_SECONDS = 5
DELIVERY = """
types: [place, item]
facts: {at: {who: robot, where: place}, lies: {what: item, where: place}, holds: {who: robot, what: item}}
values: {distance: {a: place, b: place}}
actions:
  drive: {params: {who: robot, a: place, b: place}, by: who, when: "at(who, a), a != b",
          effect: "not at(who, a), at(who, b)", duration: "distance(a, b)"}
  load: {params: {who: robot, what: item, where: place}, by: who, when: "at(who, where), lies(what, where)",
         effect: "not lies(what, where), holds(who, what)", duration: 5}
  unload: {params: {who: robot, what: item, where: place}, by: who, when: "at(who, where), holds(who, what)",
           effect: "not holds(who, what), lies(what, where)", duration: 5}
tasks:
  deliver:
    params: {what: item, to: place}
    methods:
      fetch: {choose: {who: robot}, do: "deliver_by(who, what, to)"}
  deliver_by:
    params: {who: robot, what: item, to: place}
    methods:
      bring: {when: "holds(who, what)", do: "travel(who, to), unload(who, what, to)"}
      fetch: {choose: {shelf: place}, when: "lies(what, shelf)",
              do: "travel(who, shelf), load(who, what, shelf), travel(who, to), unload(who, what, to)"}
  travel:
    params: {who: robot, to: place}
    methods:
      arrived: {when: "at(who, to)"}
      direct: {choose: {here: place}, when: "at(who, here), here != to", do: "drive(who, here, to)"}
"""
WORKSHOP = """
types: [tool, part]
facts: {mounted: {arm: robot, tip: tool}, needs: {work: part, tip: tool}, finished: {work: part}}
values: {changeover: {old: tool, new: tool}, effort: {work: part}}
actions:
  retool: {params: {arm: robot, old: tool, new: tool}, by: arm, when: "mounted(arm, old), old != new",
           effect: "not mounted(arm, old), mounted(arm, new)", duration: "changeover(old, new)"}
  cut: {params: {arm: robot, work: part, tip: tool}, by: arm, when: "mounted(arm, tip), needs(work, tip)",
        effect: finished(work), duration: effort(work)}
tasks:
  machine:
    params: {work: part}
    methods:
      any_arm: {choose: {arm: robot}, do: "machine_on(arm, work)"}
  machine_on:
    params: {arm: robot, work: part}
    methods:
      ready: {choose: {tip: tool}, when: "needs(work, tip), mounted(arm, tip)", do: "cut(arm, work, tip)"}
      change: {choose: {tip: tool, old: tool}, when: "needs(work, tip), mounted(arm, old), old != tip",
               do: "retool(arm, old, tip), cut(arm, work, tip)"}
"""
PYVRP = """
import json, sys, time
from pyvrp import Model
robot_count, costs = json.load(sys.stdin)  # the robots' starts, then the orders; routes are open
model = Model()
locations = [model.add_location(0, 0) for _ in range(len(costs) + 1)]
depots = [model.add_depot(location) for location in [*locations[:robot_count], locations[-1]]]
for depot in depots[:-1]:
    model.add_vehicle_type(1, start_depot=depot, end_depot=depots[-1])
for location in locations[robot_count:-1]:
    model.add_client(location)
for source, row in zip(locations, costs):
    for target, cost in zip(locations, [*row, 0]):
        model.add_edge(source, target, 0 if source is target else cost)
end_time = time.process_time() + 10
print(model.solve(lambda _: time.process_time() >= end_time, seed=0, display=False).cost())
"""


class Instance:
    """Orders that each begin at one site and end at another. A site is a place in `delivery`, or else a tool."""

    def __init__(self, domain: str, robot_count: int, order_count: int, site_count: int, seed: int) -> None:
        self.rng = rng = Random(seed)
        self.is_delivery = domain == "delivery"
        points = [(rng.uniform(0, 100), rng.uniform(0, 100)) for _ in range(site_count)]
        self.distances = [[math.ceil(math.dist(a, b)) for b in points] for a in points]
        self.starts = [rng.randrange(site_count) for _ in range(robot_count)]
        self.orders = []  # the first site, the last site, and the seconds between them
        for _ in range(order_count):
            first, last = rng.sample(range(site_count), 2)
            trip = first, last, self.distances[first][last] + 2 * HANDLING_SECONDS
            self.orders.append(trip if self.is_delivery else (first, first, rng.randint(10, 110)))

    def format_goal(self, index: int, robot: int | None = None) -> str:
        """Return the goal for the order at `index`: for `robot`, or else with the robot left open."""
        arguments = f"o{index}, s{self.orders[index][1]}" if self.is_delivery else f"o{index}"
        task, own_task = ("deliver", "deliver_by") if self.is_delivery else ("machine", "machine_on")
        return f"{task}({arguments})" if robot is None else f"{own_task}(r{robot}, {arguments})"

    def create_executive(self) -> habitree.Executive:
        """Return an executive on the symbolic world."""
        delivery_names, workshop_names = "place item at lies distance", "tool part mounted needs changeover"
        site, item, at, lies, distance = (delivery_names if self.is_delivery else workshop_names).split()
        sites = range(len(self.distances))
        objects = {f"r{index}": "robot" for index in range(len(self.starts))} | {f"s{index}": site for index in sites}
        objects |= {f"o{index}": item for index in range(len(self.orders))}
        facts = [f"{at}(r{index}, s{start})" for index, start in enumerate(self.starts)]
        facts += [f"{distance}(s{a}, s{b}) = {self.distances[a][b]}" for a, b in permutations(sites, 2)]
        for index, (first, _, seconds) in enumerate(self.orders):
            facts += [f"{lies}(o{index}, s{first})", *[f"effort(o{index}) = {seconds}"] * (not self.is_delivery)]
        scenario = yaml.safe_load(DELIVERY if self.is_delivery else WORKSHOP)
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "instance.yaml")
            path.write_text(yaml.safe_dump(scenario | {"objects": objects, "initially": facts}, sort_keys=False))
            return habitree.load(path).executive(seed=0)


def run_stream(instance: Instance, arrival_times: list[float], is_first_come: bool) -> float:
    """Return the mean time to completion, with the allocator or with first-come, nearest idle robot."""
    executive = instance.create_executive()
    clock, goals, arrival_count = executive.clock, [], 0
    sites, current = list(instance.starts), [None] * len(instance.starts)
    while len(goals) < len(arrival_times) or not all(goal.is_over for goal in goals):
        while arrival_count < len(arrival_times) and clock.has_reached(arrival_times[arrival_count]):
            arrival_count += 1
        while len(goals) < arrival_count:
            first, last, _ = instance.orders[len(goals)]
            if not is_first_come:
                goals.append(executive.post(instance.format_goal(len(goals))))
            elif idle := [robot for robot, goal in enumerate(current) if goal is None or goal.is_over]:
                robot = min(idle, key=lambda robot: instance.distances[sites[robot]][first])
                goals.append(executive.post(instance.format_goal(len(goals), robot)))
                sites[robot], current[robot] = last, goals[-1]
            else:
                break
        executive.tick()
    assert all(goal.wait(0) for goal in goals)
    return fmean(goal.estimated_finish_time - start for goal, start in zip(goals, arrival_times, strict=True))


def measure_stream(domain: str, seed: int) -> str:
    """300 Poisson arrivals for 5 robots. The load is the utilisation if each order starts from a random order's end."""
    instance = Instance(domain, 5, 300, 20, seed)
    pairs = pairwise(instance.orders)
    mean_seconds = fmean(instance.distances[previous[1]][order[0]] + order[2] for previous, order in pairs)
    arrival_times = [0.0]
    for _ in instance.orders[1:]:
        arrival_times.append(arrival_times[-1] + instance.rng.expovariate(0.85 * 5 / mean_seconds))
    own, baseline = (run_stream(instance, arrival_times, is_first_come) for is_first_come in (False, True))
    return f"{own:.0f} s against {baseline:.0f} s: {own / baseline:.3f}"


def measure_batch(domain: str, seed: int, peer_python: str) -> str:
    """60 orders for 5 robots among 60 sites. The cost is the sum of the executed steps' durations."""
    instance = Instance(domain, 5, 60, 60, seed)
    executive, records = instance.create_executive(), []
    executive.context.step_listeners.append(records.append)
    goals = [executive.post(instance.format_goal(index)) for index in range(60)]
    start_time = time.process_time()
    while not all(goal.robots for goal in goals):
        executive.tick()
    seconds, quotes = time.process_time() - start_time, executive.dispatcher.allocator.quotes
    first_call_count = quotes.call_count
    executive.run()
    assert all(goal.wait(0) for goal in goals)
    cost = sum(record.end_time - record.start_time for record in records)
    ends = [*instance.starts, *(last for _, last, _ in instance.orders)]
    costs = [[0] * 5 + [instance.distances[end][first] + own for first, _, own in instance.orders] for end in ends]
    command = [peer_python, "-c", PYVRP]
    peer = float(
        subprocess.run(command, input=json.dumps([5, costs]), text=True, capture_output=True, check=True).stdout
    )
    return (
        f"{cost:.0f} against {peer:.0f}: {cost / peer:.3f}; allocated in {seconds:.2f} CPU s with "
        f"{first_call_count} planner calls ({quotes.call_count} in the whole run)"
    )


def measure_scale(domain: str, seed: int) -> str:
    """50 robots and 1,000 open goals, each of which is replaced when it ends, until 150 are done."""
    instance = Instance(domain, 50, 1200, 30, seed)
    executive, milliseconds, goal_count = instance.create_executive(), [], 0
    records, step_milliseconds = [], []  # of the ticks that begin a step, since most others only allocate
    executive.context.step_listeners.append(records.append)
    while executive.summary.goals_done < 150:
        while goal_count < 1000 + executive.summary.goals_done:
            executive.post(instance.format_goal(goal_count), deadline=instance.rng.uniform(600, 6000))
            goal_count += 1
        start_time = time.thread_time()
        executive.tick()
        milliseconds.append(1000 * (time.thread_time() - start_time))
        step_milliseconds += milliseconds[-1:] * bool(records)
        records.clear()
    executive.stop()
    percentiles = quantiles(milliseconds, n=100)
    return (
        f"{len(milliseconds):,} ticks: median {percentiles[49]:.2f} ms, 99th percentile {percentiles[98]:.2f} ms, "
        f"maximum {max(milliseconds):.0f} ms; 99th percentile of those that begin a step "
        f"{quantiles(step_milliseconds, n=100)[98]:.2f} ms; "
        f"{executive.dispatcher.allocator.quotes.call_count:,} planner calls"
    )


def main() -> None:
    """Print one line for each measurement, domain and seed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=["stream", "batch", "scale"])
    parser.add_argument("--domains", nargs="+", choices=["delivery", "workshop"], default=["delivery", "workshop"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--peer-python", default=sys.executable)
    options = parser.parse_args()
    measurements = {
        "stream": measure_stream,
        "batch": lambda domain, seed: measure_batch(domain, seed, options.peer_python),
        "scale": measure_scale,
    }
    for name in options.names or measurements:
        for domain in options.domains:
            for seed in range(1 if name == "scale" else options.seeds):
                print(f"{name}, {domain}, seed {seed}: {measurements[name](domain, seed)}", flush=True)


if __name__ == "__main__":
    main()
