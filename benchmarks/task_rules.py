"""Habit rules against `htn` alone, on random missions. Each mission has new object names, and a new map or stacks.

    python benchmarks/task_rules.py [MISSIONS [DOMAIN...]]

The first 30 missions train the rules, and the next MISSIONS, by default 100, are measured. CPU time covers one
decision, with the compilation for the new objects, scheduling the plan, and checking it.
"""

import json
import sys
import tempfile
import time
from functools import partial
from itertools import combinations, pairwise
from pathlib import Path
from random import Random

import habitree
from habitree.decision.budget import Budget
from habitree.decision.habits.task_habits import TaskHabits
from habitree.decision.htn.portfolio import HtnSearch
from habitree.decision.search.search_limits import SearchLimits

DOMAINS = Path(__file__).with_name("domains").resolve()
TRAINING_MISSIONS = 30


def draw_names(random, prefix, minimum, maximum):
    return [f"{prefix}{number}" for number in random.sample(range(10**6), random.randint(minimum, maximum))]


def draw_map(random, places):
    """Return the edges of a connected graph: a deep random tree, and a third as many shortcuts."""
    tree = [(random.choice(places[max(0, index - 3) : index]), places[index]) for index in range(1, len(places))]
    return tree + random.sample([pair for pair in combinations(places, 2) if pair not in tree], len(places) // 3)


def write_hospital(random, directory):
    places, robots, items = draw_names(random, "p", 8, 24), draw_names(random, "r", 1, 3), draw_names(random, "i", 1, 3)
    facts = [f"at({name}, {random.choice(places)})" for name in robots]
    facts += [f"lies({name}, {random.choice(places)})" for name in items]
    for edge in draw_map(random, places):
        length, has_door = random.randint(2, 20), random.random() < 0.2
        for a, b in (edge, edge[::-1]):
            facts += [f"corridor({a}, {b})", f"length({a}, {b}) == {length}", *[f"closed({a}, {b})"] * has_door]
    objects = dict.fromkeys(places, "place") | dict.fromkeys(robots, "robot") | dict.fromkeys(items, "item")
    mission = [f"deliver({name}, {random.choice(places)})" for name in items]
    return write_scenario(
        directory, include=str(DOMAINS / "hospital.yaml"), objects=objects, initially=facts, mission=mission
    )


def write_stockroom(random, directory):
    boxes = draw_names(random, "b", 6, 30)
    bounds = [0, *sorted(random.sample(range(1, len(boxes)), len(boxes) // 5)), len(boxes)]
    facts = [f"fragile({name})" for name in boxes if random.random() < 0.3]
    for stack in (boxes[start:stop] for start, stop in pairwise(bounds)):
        facts += [f"on_floor({stack[0]})", f"clear({stack[-1]})", *(f"on({b}, {a})" for a, b in pairwise(stack))]
    mission = [f"ship({name})" for name in random.sample(boxes, random.randint(1, 5))]
    objects = dict.fromkeys(boxes, "box")
    return write_scenario(
        directory, include=str(DOMAINS / "stockroom.yaml"), objects=objects, initially=facts, mission=mission
    )


def write_workshop(random, directory):
    parts, robots = draw_names(random, "p", 2, 6), draw_names(random, "r", 1, 2)
    [human] = draw_names(random, "h", 1, 1)
    facts = [f"size({name}) == {random.randint(2, 12)}" for name in parts]
    facts += [f"pace({name}) == {random.randint(1, 3)}" for name in (*robots, human)]
    facts += [f"heavy({name})" for name in parts if random.random() < 0.3]
    objects = dict.fromkeys(parts, "part") | dict.fromkeys(robots, "robot") | {human: "human"}
    mission = [f"make({name})" for name in parts]
    return write_scenario(
        directory, include=str(DOMAINS / "workshop.yaml"), objects=objects, initially=facts, mission=mission
    )


def write_freight(random, directory, has_tolls=False):
    towns, trucks, crates = draw_names(random, "t", 8, 24), draw_names(random, "v", 1, 3), draw_names(random, "c", 1, 4)
    roads = [
        (*pair, toll)
        for a, b in draw_map(random, towns)
        for toll in [random.randint(1, 9)]
        for pair in ((a, b), (b, a))
    ]
    facts = [f"(road {a} {b}) (= (toll {a} {b}) {toll})" for a, b, toll in roads]
    facts += [f"(parked {name} {random.choice(towns)})" for name in trucks]
    facts += [f"(stored {name} {random.choice(towns)})" for name in crates]
    (directory / "problem.hddl").write_text(f"""(define (problem random) (:domain freight)
        (:objects {" ".join(towns)} - town {" ".join(trucks)} - truck {" ".join(crates)} - crate)
        (:htn :ordered-subtasks (and {" ".join(f"(ship {name} {random.choice(towns)})" for name in crates)}))
        (:init {" ".join(facts)}))""")
    domain = (DOMAINS / "freight.hddl").read_text()
    if not has_tolls:
        domain = domain.replace("(increase (total-cost) (toll ?a ?b))", "").replace("(total-cost)", "")
    (directory / "domain.hddl").write_text(domain)
    return write_scenario(directory, hddl={"domain": "domain.hddl", "problem": "problem.hddl"})


def write_scenario(directory, **sections):
    (path := directory / "scenario.yaml").write_text(json.dumps(sections))
    return path


def decide_mission(problem, habits):
    """Return the plan, the CPU seconds and the effort of one decision. Without `habits`, the planner decides alone."""
    start_time, limits = time.process_time(), SearchLimits(Budget(60))
    search = HtnSearch(problem, problem.initially, limits).run
    plan = habits.find_plan(problem, problem.initially, limits, search) if habits else search()
    return plan, time.process_time() - start_time, limits.node_count


def benchmark_domain(name, write_mission, mission_count):
    habits, random, rows = TaskHabits(), Random(name), []
    with tempfile.TemporaryDirectory() as directory:
        for index in range(TRAINING_MISSIONS + mission_count):
            path = write_mission(random, Path(directory))
            plan, seconds, effort = decide_mission(habitree.load(path).problem, habits)
            if index >= TRAINING_MISSIONS:  # a second load, so that no compiled method is shared
                baseline, *baseline_work = decide_mission(habitree.load(path).problem, None)
                rows.append((plan.is_habit, plan.cost, seconds, effort, baseline.cost, *baseline_work))
    habit_count, *totals = map(sum, zip(*rows, strict=True))
    ratios = "".join(f"{own / other:>9.3f}" for own, other in zip(totals[:3], totals[3:], strict=True))
    milliseconds = f"{1000 * totals[1] / mission_count:>9.1f}{1000 * totals[4] / mission_count:>9.1f}"
    print(f"{name:<12}{len(list(habits.library)):>6}{habit_count / mission_count:>12.0%}{ratios}{milliseconds}")


if __name__ == "__main__":
    writers = {
        "hospital": write_hospital,
        "tolls": partial(write_freight, has_tolls=True),
        "workshop": write_workshop,
        "freight": write_freight,
        "stockroom": write_stockroom,
    }
    print(f"{'domain':<12}{'rules':>6}{'no planner':>12}{'cost':>9}{'CPU':>9}{'effort':>9}{'own ms':>9}{'htn ms':>9}")
    for name in sys.argv[2:] or writers:
        benchmark_domain(name, writers[name], int(sys.argv[1]) if sys.argv[1:] else 100)
