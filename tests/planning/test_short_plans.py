"""First plans through a free recursion are short, and the written order of the other tasks is kept."""

import json

import pytest

from habitree.decision.budget import Budget
from habitree.decision.htn.portfolio import HtnSearch, plan_mission
from habitree.domains.formats.hddl.files import build_hddl
from habitree.domains.formats.hddl_writer import HddlWriter
from habitree.domains.formats.s_expressions import parse_definition


def build_warehouse(width, height, mission, done=(), is_left_recursive=False):
    """Return a scenario on a grid. The robot starts in cell 0, and parcel N in cell N + 1."""
    cells = range(width * height)
    edges = [(a, b) for a in cells for b in cells if abs(a % width - b % width) + abs(a // width - b // width) == 1]
    handling = {"p": "parcel", "c": "cell"}

    def format_loop(calls):
        return f"work, {calls}" if is_left_recursive else f"{calls}, work"

    step = {"choose": {"a": "cell", "b": "cell"}, "do": "move(a, b), reach(c)"}
    if is_left_recursive:
        step = {"choose": {"a": "cell"}, "do": "reach(a), move(a, c)"}
    return {
        "types": ["cell", "parcel"],
        "facts": {"at": {"c": "cell"}, "edge": {"a": "cell", "b": "cell"}, "lies": handling, "has": {"p": "parcel"}},
        "objects": {f"c{n}": "cell" for n in cells} | {f"p{n}": "parcel" for n in range(3)},
        "initially": ["at(c0)", *(f"lies(p{n}, c{n + 1})" for n in range(3)), *(f"edge(c{a}, c{b})" for a, b in edges)],
        "actions": {
            "move": {"params": {"a": "cell", "b": "cell"}, "when": "at(a), edge(a, b)", "effect": "not at(a), at(b)"},
            "load": {
                "params": handling,
                "when": "at(c), lies(p, c), not any(has(q) for q in parcel)",
                "effect": "not lies(p, c), has(p)",
            },
            "unload": {"params": handling, "when": "at(c), has(p)", "effect": "lies(p, c), not has(p)"},
            "beep": {},
        },
        "tasks": {
            "reach": {"params": {"c": "cell"}, "methods": {"step": step, "arrived": {"when": "at(c)"}}},
            "work": {
                "methods": {
                    "take": {"choose": handling, "do": format_loop("reach(c), load(p, c)")},
                    "put": {"choose": handling, "do": format_loop("reach(c), unload(p, c)")},
                    "stop": {},
                }
            },
        },
        "mission": mission,
        "done": list(done),
    }


@pytest.fixture
def load_problem(load_scenario):
    def load_problem(content, language="yaml"):
        scenario = load_scenario(json.dumps(content))
        if language == "yaml":
            return scenario.problem
        texts = HddlWriter(scenario.name, scenario.problem, scenario.settings).format_files()
        return build_hddl(*(parse_definition(text, name) for name, text in texts.items()))

    return load_problem


def list_actions(problem):
    return [step.call[0] for step in plan_mission(problem, 60).steps]


@pytest.mark.parametrize("language", ["yaml", "hddl"])
@pytest.mark.parametrize("is_left_recursive", [False, True])
def test_routes_are_shortest_paths(load_problem, language, is_left_recursive):
    content = build_warehouse(8, 8, "reach(c56), reach(c7), reach(c63)", is_left_recursive=is_left_recursive)
    assert list_actions(load_problem(content, language)) == ["move"] * (7 + 14 + 7)


@pytest.mark.parametrize("language", ["yaml", "hddl"])
@pytest.mark.parametrize("is_left_recursive", [False, True])
def test_free_loop_does_only_what_goal_requires(load_problem, language, is_left_recursive):
    content = build_warehouse(4, 1, "work", ["lies(p0, c2)", "lies(p1, c3)"], is_left_recursive)
    assert len(list_actions(load_problem(content, language))) == 7


def test_greedy_search_shortens_loop_that_is_too_large_for_exact_search(load_problem):
    content = build_warehouse(5, 5, "work", ["lies(p0, c24)", "lies(p1, c20)", "lies(p2, c14)"])
    in_listed_order = (1 + 7) + (6 + 6) + (7 + 3) + 6
    assert len(list_actions(load_problem(content, "hddl"))) <= in_listed_order


def test_later_steps_remain_applicable(load_problem):
    content = build_warehouse(4, 1, "work, reach(c0), load(p2, c0)", ["has(p2)"])
    assert list_actions(load_problem(content)) == [*["move"] * 3, "load", *["move"] * 3, "unload", "load"]


def test_unordered_subtasks_are_shortened(load_problem):
    content = build_warehouse(6, 6, "tour")
    content["tasks"]["tour"] = {"methods": {"both": {"unordered": True, "do": "reach(c30), reach(c35)"}}}
    assert len(list_actions(load_problem(content))) == 10


def test_preferred_method_within_cyclic_task_is_kept(load_problem):
    content = build_warehouse(3, 3, "reach(c6)")
    content["tasks"]["warn"] = {"methods": {"loudly": {"do": "beep"}, "silently": {}}}
    content["tasks"]["reach"]["methods"]["step"]["do"] = "warn, move(a, b), reach(c)"
    assert list_actions(load_problem(content)) == ["beep", "move"] * 2


@pytest.mark.parametrize(("language", "done"), [("yaml", []), ("yaml", ["has(p0)"]), ("hddl", [])])
def test_loop_that_may_stop_at_once_runs_to_its_end(load_problem, language, done):
    content = build_warehouse(4, 1, "work", done)
    content["actions"]["load"]["when"] = "at(c), lies(p, c)"
    del content["tasks"]["work"]["methods"]["put"]
    assert list_actions(load_problem(content, language)) == ["move", "load"] * 3


def test_timeout_during_shortening_returns_first_plan(load_problem):
    problem = load_problem(build_warehouse(8, 8, "reach(c56)"))
    search = HtnSearch(problem, problem.initially, Budget(60))
    assert len(search.run().steps) == 7
    plan = HtnSearch(problem, problem.initially, Budget(search.node_count - 500, seconds_per_effort=1)).run()
    assert len(plan.steps) > 7


def test_executive_runs_short_plan(run_cli, write_file):
    content = build_warehouse(4, 1, "work", ["lies(p0, c2)", "lies(p1, c3)"])
    result = run_cli("run", write_file(json.dumps(content)))
    assert result.returncode == 0
    assert "in 7 decisions" in result.stdout


@pytest.mark.parametrize("language", ["yaml", "hddl"])
def test_consecutive_free_loops_without_goal_are_shortened(load_problem, language):
    content = build_warehouse(4, 1, "bring(p0, c2), bring(p1, c0)")
    methods = {"delivered": {"when": "lies(x, t)"}}
    for action in ("load", "unload"):
        methods[action] = {"choose": {"p": "parcel", "c": "cell"}, "do": f"reach(c), {action}(p, c), bring(x, t)"}
    content["tasks"]["bring"] = {"params": {"x": "parcel", "t": "cell"}, "methods": methods}
    assert len(list_actions(load_problem(content, language))) == 8
