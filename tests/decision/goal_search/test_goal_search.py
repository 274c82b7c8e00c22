"""Tests goal search on domains that each need one of its techniques, and its limits."""

import math
import time
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from habitree.common.errors import LimitedResource, LimitError, NoPlanError
from habitree.decision.budget import Budget
from habitree.decision.goal_search import planner as planner_module
from habitree.decision.goal_search.ground_task import GroundTask
from habitree.decision.goal_search.planner import GoalPlanner
from habitree.decision.goal_search.relations import Relation
from habitree.decision.search.search_limits import SearchLimits
from habitree.domains.checker import check_calls
from habitree.domains.logic.expressions import Fact, Not
from habitree.domains.logic.state import State

COURIER = """
types: [place, item]
facts: {at: {where: place}, lies: {what: item, where: place}, holds: {what: item}, free: {}, dock: {where: place}}
values: {distance: {a: place, b: place}, battery: {}, odometer: {}}
actions:
  go:
    params: {a: place, b: place}
    when: at(a)
    effect: not at(a), at(b)
    duration: distance(a, b)
  take:
    params: {what: item, where: place}
    when: at(where) and lies(what, where) and free()
    effect: not lies(what, where), not free(), holds(what)
  put:
    params: {what: item, where: place}
    when: at(where) and holds(what)
    effect: not holds(what), free(), lies(what, where)
done: free()
"""

SWITCHES = """
types: [switch]
facts: {lit: {which: switch}}
actions:
  toggle_pair:
    params: {a: switch, b: switch}
    when: a != b and not lit(a) and not lit(b)
    effect: lit(a), lit(b)
done: all(lit(s) for s in switch)
"""

STACKING = """
types: [box]
facts: {rests: {a: box, b: box}, grounded: {a: box}, clear: {a: box}, holds: {a: box}, free: {}}
actions:
  lift:
    params: {a: box, b: box}
    when: rests(a, b) and clear(a) and free()
    effect: not rests(a, b), not clear(a), not free(), holds(a), clear(b)
  stack:
    params: {a: box, b: box}
    when: holds(a) and clear(b)
    effect: rests(a, b), clear(a), free(), not holds(a), not clear(b)
  pick:
    params: {a: box}
    when: grounded(a) and clear(a) and free()
    effect: not grounded(a), not clear(a), not free(), holds(a)
  drop:
    params: {a: box}
    when: holds(a)
    effect: grounded(a), clear(a), free(), not holds(a)
done: free()
"""


@pytest.fixture
def build_courier(load_scenario):
    """Return a function that builds a problem on a grid, in which each item must move to another cell."""

    def build_problem(side, item_count, initially=(), **overrides):
        cells = [[f"c{x}_{y}" for x in range(side)] for y in range(side)]
        names = [cell for row in cells for cell in row]
        edges = [edge for line in (*cells, *zip(*cells, strict=True)) for edge in pairwise(line)]
        facts = [f"distance({a}, {b}) == 1, distance({b}, {a}) == 1" for a, b in edges]
        facts += [f"lies(i{index}, {names[7 * index % len(names)]})" for index in range(item_count)]
        goals = [f"lies(i{index}, {names[-1 - 5 * index % len(names)]})" for index in range(item_count)]
        objects = dict.fromkeys(names, "place") | {f"i{index}": "item" for index in range(item_count)}
        facts += ["at(c0_0), dock(c0_0), free()", *initially]
        return load_scenario(
            COURIER, **{"objects": objects, "initially": facts, "done": ", ".join(goals)} | overrides
        ).problem

    return build_problem


@pytest.fixture
def build_switches(load_scenario):
    """Return a function that builds a problem which only exhaustive search shows to be unsolvable for an odd count."""
    return lambda count: load_scenario(SWITCHES, objects={f"s{index}": "switch" for index in range(count)}).problem


def find_plan(problem, limits=None, **options):
    limits = limits or SearchLimits(Budget(10, seconds_per_effort=1e-5))
    calls = GoalPlanner(problem).find_plan(problem.initially, problem.done, limits, **options)
    check_calls(problem, calls)
    return calls


def test_large_problem_needs_few_nodes_and_is_deterministic(build_courier):
    problem, limits = build_courier(7, 30), SearchLimits(Budget(math.inf))
    calls = find_plan(problem, limits, improve=False)
    assert limits.node_count < 50_000
    assert (
        find_plan(replace(problem, initially=State(dict(reversed(problem.initially.items())))), improve=False) == calls
    )


def test_stack_is_built_from_the_bottom(load_scenario):
    boxes = [f"b{index}" for index in range(31)]
    shuffled = [boxes[12 * index % 31] for index in range(1, 32)]
    initially = [f"rests({a}, {b})" for a, b in pairwise(boxes)] + ["clear(b0), grounded(b30), free()"]
    done = ", ".join([*(f"rests({a}, {b})" for a, b in pairwise(shuffled)), f"grounded({shuffled[-1]})"])
    problem = load_scenario(STACKING, objects=dict.fromkeys(boxes, "box"), initially=initially, done=done).problem
    limits = SearchLimits(Budget(math.inf))
    assert len(find_plan(problem, limits, improve=False)) <= 4 * len(boxes)
    assert limits.node_count < 3_000


def test_small_problem_is_solved_optimally_by_default(build_courier):
    problem = build_courier(3, 3)
    planner = GoalPlanner(problem)
    calls = planner.find_plan(problem.initially, problem.done, SearchLimits(Budget(math.inf)))
    assert planner.is_optimal
    assert len(calls) == len(find_plan(problem, optimal=True))


def test_battery_is_recharged_on_a_long_mission(build_courier):
    go = {"when": "at(a) and battery() >= distance(a, b)", "effect": "not at(a), at(b), battery() -= distance(a, b)"}
    charge = {"params": {"where": "place"}, "when": "at(where) and dock(where)", "effect": "battery() = 20"}
    problem = build_courier(5, 8, ["battery() == 20"], actions={"go": go, "charge": charge})
    assert ("charge", "c0_0") in find_plan(problem, improve=False)


def test_accumulated_value_does_not_prevent_a_proof_of_unsolvability(build_courier):
    go = {"effect": "not at(a), at(b), odometer() += distance(a, b)"}
    problem = build_courier(2, 1, ["odometer() == 0"], actions={"go": go}, done="at(c0_0) and at(c1_1)")
    with pytest.raises(NoPlanError, match=r"no plan exists: at\(c1_1\) does not hold"):
        find_plan(problem)


@pytest.mark.parametrize(
    ("toll", "is_exact"),
    [("9 if b == 'c1_0' else 1", True), ("9 if b == 'c1_0' and not state.get(('free',)) else 1", False)],
)
def test_external_cost_function_is_compiled_only_if_it_is_static(build_courier, tmp_path, toll, is_exact):
    module = f"tolls_{is_exact}"
    (tmp_path / f"{module}.py").write_text(f"def compute_toll(state, a, b):\n    return {toll}\n")
    problem = build_courier(2, 1, actions={"go": {"cost": f"{module}:compute_toll"}})
    assert GroundTask(problem, problem.initially, SearchLimits(Budget(math.inf))).is_exact == is_exact
    assert find_plan(problem)[1:3] == [("go", "c0_0", "c0_1"), ("go", "c0_1", "c1_1")]


def test_avoided_calls_are_not_used(build_courier):
    problem = build_courier(2, 1)
    assert ("go", "c0_0", "c1_0") in find_plan(problem, avoid={("go", "c0_0", "c0_1")})
    with pytest.raises(NoPlanError):
        find_plan(problem, avoid={("go", "c0_0", "c0_1"), ("go", "c0_0", "c1_0")})


def test_one_planner_serves_other_goals_states_and_static_facts(build_courier):
    problem, limits = build_courier(2, 1), SearchLimits(Budget(math.inf))
    planner, state = GoalPlanner(problem), problem.initially.copy()
    assert len(planner.find_plan(state, Fact(("at", "c1_1")), limits)) == 2
    assert planner.find_plan(state, Not((Fact(("free",)),)), limits) == [("take", "i0", "c0_0")]
    state.apply_changes({("distance", "c0_0", "c1_1"): 1.5})
    assert planner.find_plan(state, Fact(("at", "c1_1")), limits) == [("go", "c0_0", "c1_1")]
    state.apply_changes({(":object", "cup", "item"): 1, ("lies", "cup", "c1_1"): True})
    assert planner.find_plan(state, Fact(("holds", "cup")), limits)[-1] == ("take", "cup", "c1_1")


def test_exhaustive_search_proves_unsolvability(build_switches):
    with pytest.raises(NoPlanError):
        find_plan(build_switches(13))  # enough states to grow the nodes and the queues


@pytest.mark.parametrize(
    ("seconds", "max_bytes", "resource"),
    [(0.1, math.inf, LimitedResource.TIME), (100, 2e6, LimitedResource.MEMORY), (100, 1e4, LimitedResource.MEMORY)],
)
def test_limit_is_not_reported_as_unsolvable(build_switches, seconds, max_bytes, resource):
    with pytest.raises(LimitError, match="no plan was found within") as caught:
        find_plan(build_switches(41), SearchLimits(Budget(seconds, seconds_per_effort=1e-5), max_bytes))
    assert caught.value.resource is resource


def test_cancellation_stops_a_running_search(build_switches):
    class CancellingBudget(Budget):
        def is_exhausted(self, effort):
            if effort > 5_000:
                self.cancel()
            return super().is_exhausted(effort)

    with pytest.raises(LimitError):
        find_plan(build_switches(41), limits := SearchLimits(CancellingBudget(math.inf)))
    assert limits.node_count < 10_000


def test_limit_during_optimal_search_returns_the_best_plan(build_courier):
    problem = build_courier(5, 12)
    planner = GoalPlanner(problem)
    limits = SearchLimits(Budget(0.1, seconds_per_effort=1e-5))
    check_calls(problem, planner.find_plan(problem.initially, problem.done, limits, optimal=True))
    assert not planner.is_optimal


def test_compilation_does_not_count_toward_the_budget(build_courier, monkeypatch):
    problem, clock = build_courier(2, 1), [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(planner_module, "compile_kernels", lambda: clock.insert(0, 60.0))
    assert len(find_plan(problem, SearchLimits(Budget(1)))) == 4


def test_relation_finds_rows_whose_keys_exceed_64_bits():
    rows = np.array([[50_000, 0, 1, 2, 0], [50_000, 0, 1, 2, 256], [0, 0, 0, 0, 0]], np.int32)
    queries = np.array([rows[1], rows[2], [50_000, 0, 1, 2, 1], rows[0]])
    assert Relation(rows).find_rows([*queries.T], len(queries)).tolist() == [1, 2, -1, 0]
