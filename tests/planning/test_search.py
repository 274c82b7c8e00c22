"""The HTN search: plans, recursion, costs, limits and failure explanations."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import networkx as nx
import pytest

import habitree
from habitree.common.errors import InvalidPlanError, LimitedResource
from habitree.decision.budget import Budget
from habitree.decision.htn.portfolio import HtnSearch


def format_steps(plan):
    return [str(step) for step in plan.steps]


def test_clean_table_plan_has_two_streams_with_joint_step():
    plan = habitree.load("clean-table").plan()
    robot, human = ([str(plan.steps[n]) for n in plan.streams[agent]] for agent in ("robot", "human"))
    assert len(robot) == 7
    assert human == ["pick(human, box3)", "take(robot, human, box3)"]
    pick, take = plan.streams["human"]
    assert take in plan.streams["robot"]
    assert plan.graph.nodes[pick]["start"] == 0
    assert {"kind": "causal", "fact": "holds(human, box3)"} in plan.graph[pick][take].values()


def test_decomposition_links_mission_to_steps():
    plan = habitree.load("fetch-coffee").plan()
    assert [(b.call[0], b.parent, b.method or b.step) for b in plan.decomposition] == [
        ("deliver", None, "fetch"),
        ("reach", 0, "move"),
        ("go", 1, 0),
        ("take", 0, 1),
        ("deliver", 0, "give"),
        ("reach", 4, "move"),
        ("go", 5, 2),
        ("hand_over", 4, 3),
    ]


@pytest.mark.parametrize("seed", range(20))
def test_every_topological_order_reaches_same_state(load_scenario, seed):
    rng = random.Random(seed)
    held, mission = {}, []
    for _ in range(12):
        who, tool = rng.choice("abc"), rng.choice(["saw", "awl"])
        verb = "grab" if tool not in held else rng.choice(["use", "drop"])
        who = held.setdefault(tool, who)
        mission.append(f"{verb}({who}, {tool})")
        if verb == "drop":
            del held[tool]
    scenario = load_scenario(f"""
        types: [tool]
        facts: {{has: {{who: agent, what: tool}}}}
        values: {{wear: {{what: tool}}}}
        objects: {{a: robot, b: robot, c: human, saw: tool, awl: tool}}
        actions:
          grab: {{params: &p {{w: agent, t: tool}}, by: w, when: not any(has(x, t) for x in agent), effect: has(w, t)}}
          use: {{params: *p, by: w, when: has(w, t), effect: wear(t) = wear(t) * 2 + 1}}
          drop: {{params: *p, by: w, when: has(w, t), effect: not has(w, t)}}
        initially: all(wear(t) == 0 for t in tool)
        mission: {", ".join(mission)}
    """)
    plan, final_states = scenario.plan(), set()
    for _ in range(10):
        state = scenario.problem.initially.copy()
        for index in nx.lexicographical_topological_sort(plan.graph, key=lambda _: rng.random()):
            state.apply_changes(plan.steps[index].predict_result(state).changes)
        final_states.add(str(state))
    assert len(final_states) == 1


COUNTER = """
values: {n: }
initially: n = 0
actions: {up: {effect: n += 1}, down: {when: n > 0, effect: n -= 1}}
"""


def test_left_recursion_has_no_depth_limit(load_scenario):
    tasks = "tasks: {climb: {methods: {more: {do: climb, up}, stop: }}}\nmission: climb\ndone: n == 3"
    assert format_steps(load_scenario(COUNTER + tasks).plan()) == ["up"] * 3


def test_deep_recursion_does_not_overflow_stack(load_scenario):
    tasks = "tasks: {climb: {methods: {more: {when: n < 3000, do: up, climb}, stop: }}}\nmission: climb"
    assert len(load_scenario(COUNTER + tasks).plan().steps) == 3000


def test_cyclic_recursion_raises_no_plan_error(load_scenario):
    with pytest.raises(habitree.NoPlanError):
        load_scenario(COUNTER + "tasks: {pace: {methods: {again: {do: up, down, pace}}}}\nmission: pace").plan()


def test_infinite_search_raises_time_limit_error(load_scenario):
    with pytest.raises(habitree.LimitError) as caught:
        load_scenario(COUNTER + "tasks: {climb: {methods: {more: {do: up, climb}}}}\nmission: climb").plan(timeout=0.05)
    assert caught.value.resource is LimitedResource.TIME


@pytest.mark.parametrize(
    ("change", "reasons"),
    [
        ("not lies(coffee, kitchen)", ["deliver(coffee, customer)", "fetch", "lies(coffee, shelf)"]),
        ("not at(turtle, dock), at(turtle, hall)", ["distance(hall, kitchen) has no value"]),
    ],
)
def test_no_plan_error_names_blocking_conditions(load_scenario, change, reasons):
    with pytest.raises(habitree.NoPlanError) as caught:
        load_scenario(f"include: fetch-coffee\nobjects: {{hall: place}}\ninitially: {change}").plan()
    assert all(reason in str(caught.value) for reason in reasons)


SHOPS = """
types: [shop]
facts: {open: {s: shop}, bought: }
values: {price: {s: shop}, far: {s: shop}}
objects: {a: shop, b: shop, c: shop}
initially:
  - all(open(s) for s in shop), price(a) = 5, price(b) = 1, price(c) = 3, far(a) = 2, far(b) = 3, far(c) = 1
actions: {buy: {params: {s: shop}, when: open(s), effect: bought}}
tasks: {shop: {methods: {any_shop: {choose: {s: shop}, do: buy(s)}}}}
mission: shop
"""


def price_in_python(state, shop):
    return None if shop == "b" else state.get(("price", shop))


@pytest.mark.parametrize(
    ("overrides", "shop"),
    [
        ({}, "a"),
        ({"actions.buy.cost": "price(s)"}, "b"),
        ({"actions.buy.duration": "far(s)"}, "c"),
        ({"actions.buy.cost": f"{__name__}:price_in_python"}, "c"),
        ({"tasks.shop.methods.any_shop.order_by": "far(s)"}, "c"),
        ({"tasks.shop.methods.any_shop.order_by": "-far(s)"}, "b"),
        ({"tasks.shop.methods.any_shop.once": True, "actions.buy.cost": "price(s)"}, "a"),
    ],
)
def test_costs_and_binding_order_determine_choice(load_scenario, overrides, shop):
    assert format_steps(load_scenario(SHOPS, **overrides).plan()) == [f"buy({shop})"]


def test_once_binding_is_not_backtracked(load_scenario):
    with pytest.raises(habitree.NoPlanError, match=r"open\(a\) does not hold"):
        load_scenario(
            SHOPS.replace("all(open(s) for s in shop)", "open(b)").replace("choose:", "once: true, choose:")
        ).plan()


def test_cost_function_is_imported_by_plan_but_not_by_check(run_cli, write_file):
    write_file("open('imported', 'w').close()\ndef cost(state, shop): return 1 / 0", "costs.py")
    path = write_file(SHOPS.replace("effect: bought", "cost: 'costs:cost'"))
    assert run_cli("check", path).returncode == 0
    assert not path.with_name("imported").exists()
    assert run_cli("plan", path).returncode == 70
    result = run_cli("plan", write_file(SHOPS.replace("effect: bought", "cost: 'costs:price'")))
    assert (result.returncode, "cannot import costs:price" in result.stderr) == (2, True)


def build_many_choices(count):
    """Return a scenario with `count` choices that each change the state. The last shop is the cheapest."""
    shops = "{s: shop}"
    return f"""
        types: [shop, item]
        facts: {{from: {{x: item, s: shop}}}}
        values: {{price: {shops}}}
        objects: {{a: shop, b: shop, c: shop, {", ".join(f"i{n}: item" for n in range(count))}}}
        initially: price(a) = 5, price(b) = 3, price(c) = 2
        actions: {{buy: {{params: {{x: item, s: shop}}, effect: from(x, s), cost: price(s)}}}}
        tasks: {{get: {{params: {{x: item}}, methods: {{m: {{choose: {shops}, do: buy(x, s)}}}}}}}}
        mission: [{", ".join(f"get(i{n})" for n in range(count))}]
    """


def test_every_choice_of_long_plan_is_improved(load_scenario):
    assert load_scenario(build_many_choices(100)).plan().cost == 200


def test_timeout_prints_best_plan_so_far(run_cli, write_file):
    path = write_file(build_many_choices(40) + "    social: {duration: {weight: 1}}")
    result = run_cli("plan", path, "--optimal", "--timeout", 2, "--format", "json")
    assert (result.returncode, json.loads(result.stdout)["optimal"]) == (0, False)
    assert "a cheaper one may exist" in result.stderr


@pytest.mark.parametrize(
    "method",
    [
        "{choose: {a: t, b: t, c: t, d: t, e: t}, when: p(a) or p(b) or p(c) or p(d) or p(e)}",
        "{choose: {a: t, b: t}, when: any(p(a) or p(b) or x == y == z != x for x in t for y in t for z in t)}",
        "{choose: {a: t, b: t}, when: sum(1 for x in t for y in t for z in t if a == b or x == y) < 0}",
    ],
)
def test_budget_is_enforced_within_condition_evaluation(load_scenario, method):
    objects = ", ".join(f"o{n}: t" for n in range(100))
    text = f"types: [t]\nfacts: {{p: {{x: t}}}}\nobjects: {{{objects}}}\ntasks: {{go: {{methods: {{m: {method}}}}}}}"
    problem = load_scenario(text + "\nmission: go").problem
    search = HtnSearch(problem, problem.initially, Budget(1, seconds_per_effort=1e-3))
    with pytest.raises(habitree.LimitError):
        search.run()
    assert search.node_count < 1200


def test_memory_exhaustion_raises_memory_limit_error(load_scenario, monkeypatch):
    monkeypatch.setattr("habitree.decision.search.search_limits.MAX_BYTES", 1 << 20)
    with pytest.raises(habitree.LimitError, match="of memory") as caught:
        load_scenario(COUNTER + "tasks: {climb: {methods: {more: {do: up, climb}}}}\nmission: climb").plan(timeout=60)
    assert caught.value.resource is LimitedResource.MEMORY


def test_searches_sharing_domain_use_their_own_facts(load_scenario):
    problem = load_scenario(SHOPS, **{"actions.buy.cost": "price(s)"}).problem
    state = problem.initially.copy()

    def plan_purchase(_):
        return format_steps(HtnSearch(replace(problem, done=None), state, Budget(10)).run())

    for changes, shop in [({}, "b"), ({("open", "b"): None}, "c"), ({("price", "a"): 0.5}, "a")]:
        state.apply_changes(changes)
        with ThreadPoolExecutor(2) as pool:
            assert [plan_purchase(0), *pool.map(plan_purchase, range(4))] == [[f"buy({shop})"]] * 5


def test_plan_command_writes_plot(run_cli, tmp_path):
    assert run_cli("plan", "clean-table", "--plot", "plan.svg").returncode == 0
    assert "clear_table by get_help" in (tmp_path / "plan.svg").read_text()


def test_plan_that_checker_rejects_is_not_returned(load_scenario):
    problem = load_scenario(SHOPS).problem
    search = HtnSearch(problem, problem.initially, Budget(10))
    branches = search.find_decomposition()
    with pytest.raises(InvalidPlanError, match="no such method"):
        search.finalize_plan([branches[0]._replace(method="missing"), *branches[1:]])
    with pytest.raises(InvalidPlanError):
        _ = search.best_plan
