"""Pruning and search orders: each problem has a search space far larger than its node limit."""

import json

import pytest

from habitree.decision.budget import Budget
from habitree.decision.htn.orders import sample_orders
from habitree.decision.htn.portfolio import HtnSearch

SWITCHES = {
    "types": ["switch"],
    "objects": {f"s{n}": "switch" for n in range(30)},
    "facts": {"up": {"s": "switch"}, "lit": {"s": "switch"}, "primed": {}},
    "actions": {
        "flip": {"params": {"s": "switch"}, "when": "not up(s)", "effect": "up(s)"},
        "light": {"params": {"s": "switch"}, "effect": "lit(s)"},
    },
}
FLIP_ANY = {"methods": {"stop": {}, "more": {"choose": {"s": "switch"}, "do": "flip(s), flip_any"}}}


@pytest.fixture
def find_steps(load_scenario, monkeypatch):
    monkeypatch.setattr("habitree.decision.htn.portfolio.HEAD_START_NODES", 0)

    def find_steps(content, node_limit):
        problem = load_scenario(json.dumps(content)).problem
        return list(map(str, HtnSearch(problem, problem.initially, Budget(node_limit, 1)).run().steps))

    return find_steps


def test_calls_that_cannot_reach_goal_are_pruned(find_steps):
    tasks = {
        "flip_any": FLIP_ANY,
        "work": {"params": {"s": "switch"}, "methods": {"m": {"do": "flip_any, light(s)"}}},
        "choose": {"methods": {"idle": {"do": "flip_any"}, "m": {"choose": {"s": "switch"}, "do": "work(s)"}}},
    }
    assert find_steps(SWITCHES | {"tasks": tasks, "mission": "choose", "done": "lit(s20)"}, 100) == ["light(s20)"]


def test_unordered_subtasks_run_in_another_order(find_steps):
    methods = {"m": {"unordered": True, "do": "flip_all, prime"}}
    content = SWITCHES | {"mission": "work"}
    content["actions"] = SWITCHES["actions"] | {
        "prime": {"effect": "primed"},
        "check": {"when": "primed and all(up(s) for s in switch)"},
    }
    flip_all = {"methods": {"more": {"choose": {"s": "switch"}, "do": "flip(s), flip_all"}, "last": {"do": "check"}}}
    content["tasks"] = {"flip_all": flip_all, "work": {"methods": methods}}
    steps = find_steps(content, 150_000)
    assert (len(steps), steps[0], steps[-1]) == (32, "prime", "check")


def test_sampled_orders_are_distinct_and_topological(load_scenario):
    tasks = {"work": {"methods": {"m": {"unordered": True, "do": "flip(s0), flip(s1), flip(s2), flip(s3)"}}}}
    method = load_scenario(json.dumps(SWITCHES | {"tasks": tasks})).problem.tasks["work"].methods[0]
    orders = sample_orders(type(method)(method.name, method.query, method.subtasks, frozenset({(0, 2), (1, 2)})))
    assert len(set(orders)) == len(orders) > 2
    assert all(order.index(2) > max(order.index(0), order.index(1)) and order != (0, 1, 2, 3) for order in orders)


def test_loop_follows_iterations_that_advance_its_final_check(find_steps):
    """The check walks along a chain of switches, which must be up. No other switch may be up."""
    chain = [f"s{n}" for n in range(28, 0, -2)]
    content = SWITCHES | {"mission": "work"}
    content["facts"] = SWITCHES["facts"] | {"next": {"a": "switch", "b": "switch"}, "spare": {"s": "switch"}}
    content["initially"] = [f"next({a}, {b})" for a, b in zip(chain, [*chain[1:], "s0"], strict=True)]
    content["initially"] += [f"spare(s{n})" for n in range(1, 30, 2)]
    verify = {
        "step": {"choose": {"b": "switch"}, "when": "up(s), next(s, b)", "do": "verify(b)"},
        "end": {"when": "s == s0 and not any(up(x) and spare(x) for x in switch)"},
    }
    work = {"more": {"choose": {"s": "switch"}, "do": "flip(s), work"}, "last": {"do": "verify(s28)"}}
    content["tasks"] = {"verify": {"params": {"s": "switch"}, "methods": verify}, "work": {"methods": work}}
    assert find_steps(content, 60_000)[-len(chain) :] == [f"flip({switch})" for switch in chain]
