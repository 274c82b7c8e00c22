"""Benchmarks the planner on YAML domains: small plans, large plans and plan repair.

python benchmarks/planning.py
"""

import tempfile
import time
from pathlib import Path

import habitree
from habitree.decision.budget import Budget
from habitree.decision.htn.portfolio import HtnSearch
from habitree.decision.htn.repair import PlanRepair
from habitree.decision.search.search_limits import SearchLimits
from habitree.domains.checker import check_plan
from habitree.domains.plans.progress import PlanProgress


def load_problem(text):
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory) / "scenario.yaml").write_text(text)
        return habitree.load(path).problem


def measure_cpu_time(function, repeat_count):
    """Call `function` `repeat_count` times. Return the median CPU time in milliseconds, and the last result."""
    times = []
    for _ in range(repeat_count):
        start = time.process_time()
        result = function()
        times.append(1000 * (time.process_time() - start))
    return sorted(times)[repeat_count // 2], result


def find_plan(problem, state=None):
    search = HtnSearch(problem, state or problem.initially, Budget(60))
    return search.run(), search.node_count


def benchmark_planning(name, problem, repeat_count):
    cold_ms, (plan, _) = measure_cpu_time(lambda: find_plan(problem), 1)
    check_plan(problem, plan)
    warm_ms, _ = measure_cpu_time(lambda: find_plan(problem), repeat_count)
    print(f"{name}: {len(plan.steps)} actions in {warm_ms:.2f} ms; {cold_ms:.1f} ms the first time, with compilation")


def build_box_problem(count):
    """Return a problem with two robots, two humans and `count` boxes, each reachable by at most one agent."""
    owners = ["robot", "human", "second", "guest", None]
    reach = [f"reaches({owners[n % 5]}, box{n})" for n in range(4, count + 1) if owners[n % 5]]
    return load_problem(f"""
include: clean-table
objects: {{second: robot, guest: human, {", ".join(f"box{n}: box" for n in range(4, count + 1))}}}
initially: [{", ".join(reach)}]
""")


def build_delivery_problem(count, duration):
    """Return a problem in which a mobile robot delivers `count` items, with four actions for each."""
    items, places = [f"item{n}" for n in range(count)], [f"place{n}" for n in range(12)]
    return load_problem(f"""
include: fetch-coffee
objects: {{{", ".join([f"{name}: item" for name in items] + [f"{name}: place" for name in places])}}}
actions: {{go: {{duration: '{duration}'}}}}
initially:
  - all(distance(a, b) == 4 for a in place for b in place)
  - {", ".join(f"lies({name}, {places[n % 12]})" for n, name in enumerate(items))}
mission: [{", ".join(f"deliver({name}, customer)" for name in items)}]
done: all(holds(customer, what) for what in item if what != coffee)
""")


def benchmark_repair(name, duration):
    problem = build_delivery_problem(125, duration)
    old, _ = find_plan(problem)
    state = problem.initially.copy()
    state.apply_changes({("lies", "item60", "place0"): None, ("lies", "item60", "kitchen"): True})

    def repair_plan():
        meter = SearchLimits(Budget(60))
        return PlanRepair(problem, PlanProgress(old), state, meter).run(), meter.node_count

    replan_ms, (_, replan_nodes) = measure_cpu_time(lambda: find_plan(problem, state), 21)
    repair_ms, (new, repair_nodes) = measure_cpu_time(repair_plan, 21)
    check_plan(problem, new, state)
    print(
        f"repair of {len(old.steps)} actions {name}: {repair_ms:.1f} ms, {repair_nodes} nodes;"
        f" replanning {replan_ms:.1f} ms, {replan_nodes} nodes"
    )


if __name__ == "__main__":
    benchmark_planning("clean-table", habitree.load("clean-table").problem, 101)
    benchmark_planning("100 boxes, 4 agents", build_box_problem(100), 3)
    benchmark_repair("without costs", "20")
    benchmark_repair("with costs", "distance(here, there) / 0.2")
