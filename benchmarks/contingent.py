"""Measures the CPU time of contingent planning, and compares it with HATP/EHDA's if a checkout of that is given.

git clone --branch AAAI23_cleaned https://github.com/LAAS-HRI/HATPEHDA
pip install graphviz
python benchmarks/contingent.py [path/to/HATPEHDA]
"""

import io
import json
import sys
import tempfile
import time
from contextlib import redirect_stdout
from dataclasses import replace
from importlib import import_module
from itertools import product
from pathlib import Path

import habitree
from habitree.decision.budget import Budget
from habitree.decision.contingent.habits import PolicyHabits
from habitree.decision.contingent.planner import ContingentSearch, plan_policy
from habitree.domains.logic.state import State
from habitree.domains.model.human_beliefs import build_belief_atom
from habitree.domains.plans.policy import NodeKind, Policy

PLACES, TRUTH_VALUES = ("kitchen", "room"), (False, True)
ROBOT_CALLS, HUMAN_CALLS = (("add_salt",), ("light_stove",)), (("get_pasta",), ("pour_pasta",))


def measure_call(function, *arguments):
    start_time = time.process_time()
    result = function(*arguments)
    return (time.process_time() - start_time) * 1000, result


def generate_cooking_problems():
    """Yield the 512 problems, in the order in which HATP/EHDA numbers them."""
    domain = habitree.load(Path(__file__).parent / "domains" / "cooking.yaml").problem
    kitchen_states = list(product(PLACES, TRUTH_VALUES, TRUTH_VALUES))
    for robot, ann, actual, believed, is_ann_first in product(PLACES, PLACES, *[kitchen_states] * 2, TRUTH_VALUES):
        facts, beliefs = (
            {("pasta_at", pasta), *[("salted",)] * is_salted, *[("lit",)] * is_lit}
            for pasta, is_salted, is_lit in (actual, believed)
        )
        atoms = [("at", "robot", robot), ("at", "ann", ann), *facts]
        atoms += [build_belief_atom("ann", fact, fact in beliefs) for fact in facts ^ beliefs]
        mission = (HUMAN_CALLS[0], *ROBOT_CALLS, HUMAN_CALLS[1]) if is_ann_first else ROBOT_CALLS + HUMAN_CALLS
        yield replace(domain, initially=State(dict.fromkeys(atoms, True)), mission=mission)


def load_peer(directory):
    """Return a function that measures HATP/EHDA's search on one problem, without its debugging output."""
    sys.path += [str(directory), str(directory / "domains_and_results")]
    peer, example = import_module("hatpehda"), import_module("cooking_pasta")

    def search_policy():
        root, _, open_nodes, plot_count = peer.heuristic_exploration(0)
        peer.refine_u_nodes(root, open_nodes, plot_count)

    def measure_problem(number):
        with redirect_stdout(io.StringIO()):
            peer.reset_planner()
            example.initDomain(number)
            return measure_call(search_policy)[0]

    return measure_problem


def compare_cooking(directory):
    measure_peer = load_peer(directory) if directory else lambda _: 0.0
    rows = [
        (*measure_call(plan_policy, problem, 60), measure_peer(number))
        for number, problem in enumerate(generate_cooking_problems())
    ]
    own_ms, peer_ms = (sum(row[column] for row in rows) / len(rows) for column in (0, 2))
    policy_count = sum(isinstance(plan, Policy) for _, plan, _ in rows)
    print(f"cooking, {len(rows)} problems of which {policy_count} branch: {own_ms:.2f} ms each")
    if directory:
        print(f"HATP/EHDA: {peer_ms:.2f} ms each; ratio {own_ms / peer_ms:.2f}")


def create_choices(count, is_remembered=False):
    """Return a scenario in which a human puts each part left or right. If `is_remembered`, the goal reads where."""
    parts = [f"part_{index}" for index in range(count)]
    put = {"choose": {"where": "side"}, "do": "put(what, where), fasten(what, where)"}
    params = {"what": "part", "where": "side"}
    return {
        "types": ["part", "side"],
        "facts": {"lies": params, "fastened": {"what": "part"}},
        "actions": {
            "put": {"params": params, "by": "ann", "effect": "lies(what, where)"},
            "fasten": {"params": params, "when": "lies(what, where)", "effect": "fastened(what)"},
        },
        "tasks": {"mount": {"params": {"what": "part"}, "chosen_by": "ann", "methods": {"put": put}}},
        "objects": {"robot": "robot", "ann": "human", "left": "side", "right": "side"} | dict.fromkeys(parts, "part"),
        "mission": [f"mount({part})" for part in parts],
        "done": f"all({'lies(x, left) or lies(x, right)' if is_remembered else 'fastened(x)'} for x in part)",
    }


def create_doors(count):
    """Return a scenario with doors that may be locked, each of which has a detour."""
    doors, params = [f"door_{index}" for index in range(count)], {"which": "door"}
    methods = {"directly": {"do": "go_through(which)"}, "around": {"do": "go_around(which)"}}
    return {
        "types": ["door"],
        "facts": {"locked": params},
        "actions": {
            "look": {"params": params, "observes": "locked(which)"},
            "go_through": {"params": params, "when": "not locked(which)"},
            "go_around": {"params": params, "duration": 10},
        },
        "tasks": {"cross": {"params": params, "methods": methods}},
        "objects": dict.fromkeys(doors, "door"),
        "unknown": "all(locked(x) for x in door)",
        "mission": [f"cross({door})" for door in doors],
    }


def measure_scenario(title, scenario):
    with tempfile.TemporaryDirectory() as directory:
        (path := Path(directory) / "scenario.yaml").write_text(json.dumps(scenario))
        problem, habits = habitree.load(path).problem, PolicyHabits()
    (search_ms, policy), (repeat_ms, repeated) = (
        measure_call(ContingentSearch(problem, problem.initially, Budget(60), habits=habits).run) for _ in range(2)
    )
    size = f"{len(policy.nodes)} segments, {len(policy.list_nodes(NodeKind.FRONTIER))} of them frontier"
    habit = f"; {repeat_ms:.0f} ms by habit" if repeated.is_habit else ""
    print(f"{title}: {search_ms:.0f} ms, {size}, expected cost {policy.expected_cost:g}{habit}")


if __name__ == "__main__":
    compare_cooking(Path(sys.argv[1]) if sys.argv[1:] else None)
    measure_scenario("20 binary choices", create_choices(20))
    measure_scenario("100 binary choices", create_choices(100))
    measure_scenario("20 binary choices that the goal reads", create_choices(20, is_remembered=True))
    measure_scenario("20 doors that may be locked", create_doors(20))
