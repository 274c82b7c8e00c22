"""Runs `navigation` with its defaults through the whole executive, for two simulated hours per seed.

The two hours and the decision count exclude the mapping and each return to a start. The speed is the total simulated
time, including those, divided by the CPU time from the first tick to the last.

python benchmarks/navigation.py [SEEDS] [KEY=VALUE]...
"""

import math
import sys
import time

import networkx as nx
import numpy as np

import habitree
from habitree.domains.formats.yaml.document import Override
from habitree.robots.turtlebot.path_planning import find_path

HOURS = 2


def measure_goal_distance(world):
    """Return the shortest distance from any start to the goal: in steps of the planned path, and in graph edges."""
    navigator, goal = world.navigator, world.phase.goal
    places, graph = navigator.places, navigator.places.graph()
    lengths, hop_counts = [], []
    for start in world.phase.starts:
        search = find_path(navigator.map, start.point, goal)
        try:
            while True:
                next(search)
        except StopIteration as end:
            lengths.append(sum(map(math.dist, end.value, end.value[1:])) / world.settings.step)
        hop_counts.append(
            nx.shortest_path_length(
                graph, *(places.format_name(places.find_nearest_place(point)) for point in (start.point, goal))
            )
        )
    return min(lengths), min(hop_counts)


def measure_run(scenario, seed):
    executive = scenario.executive(seed)
    world, decisions, contact_steps = executive.context.world, [], set()
    executive.listeners.append(decisions.append)
    start_time, last_bump = time.process_time(), None
    while world.mission_seconds < HOURS * 3600 and executive.tick():
        if (bump := world.simulator.bump()) is not last_bump:  # the simulator's contacts, not what the skills report
            last_bump = bump
            contact_steps.add(world.action_count if world.is_ready else None)
    executive.stop()
    speed = executive.clock.now() / (time.process_time() - start_time)
    last_quarter = [decision.expert for decision in decisions[len(decisions) * 3 // 4 :]]
    length, hop_counts = measure_goal_distance(world)
    return {
        "places": len(world.navigator.places),
        "path, in steps": length,
        "path, in places": hop_counts,
        "decisions": len(decisions),
        "goals": executive.summary.missions_done,
        "habit, last quarter, %": 100 * last_quarter.count("habit") / len(last_quarter),
        "steps with a bump, %": 100 * len(contact_steps - {None}) / len(decisions),
        "times real time": speed,
    }


if __name__ == "__main__":
    seed_count = int(sys.argv[1]) if sys.argv[1:] else 20
    overrides = [Override(*setting.split("=", 1), setting) for setting in ["decisions=1000000", *sys.argv[2:]]]
    scenario = habitree.load("navigation", overrides=overrides)
    runs = [measure_run(scenario, seed) for seed in range(seed_count)]
    print(f"{f'{seed_count} seeds':24}{'min':>9}{'mean':>9}{'max':>9}")
    for name in runs[0]:
        values = np.array([run[name] for run in runs])
        print(f"{name:24}{values.min():9.1f}{values.mean():9.1f}{values.max():9.1f}")
