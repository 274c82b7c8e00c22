"""Tests policies on small domains whose best policy is known."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import habitree
from habitree.common.errors import InvalidPlanError, NoPlanError
from habitree.decision.budget import Budget
from habitree.decision.contingent import covering, planner
from habitree.decision.contingent.habits import PolicyHabits
from habitree.decision.contingent.planner import ContingentSearch
from habitree.decision.htn.portfolio import plan_mission
from habitree.domains.checker import check_plan
from habitree.domains.plans.policy import NodeKind, Outcome, Policy

EXAMPLES = Path(__file__).parents[3] / "examples"
KEYS, WORKBENCH = EXAMPLES / "contingent" / "keys.yaml", EXAMPLES / "contingent" / "workbench.yaml"
DRINKS = """
    types: [drink]
    facts: {ready: {what: drink}}
    objects: {robot: robot, ann: human, bob: human, tea: drink, coffee: drink}
    actions:
      brew: {params: {what: drink}, effect: ready(what), duration: 10}
      drink: {params: {who: human, what: drink}, by: who, when: ready(what)}
    tasks:
      prepare: {methods: {one: {choose: {what: drink}, do: brew(what)}}}
      provide: {params: {what: drink}, methods: {wait: {when: ready(what)}, make: {do: brew(what)}}}
      order:
        params: {who: human}
        chosen_by: who
        methods: {any_drink: {choose: {what: drink}, do: "provide(what), drink(who, what)"}}
    mission: prepare, order(ann)
"""


def list_steps(plan):
    return list(map(str, plan.steps))


def search_policy(problem, start=None, **options):
    return ContingentSearch(problem, problem.initially if start is None else start, Budget(60), **options).run()


def format_choices(count, done):
    return f"""
        types: [part, side]
        facts: {{lies: {{what: part, where: side}}}}
        objects: {{robot: robot, ann: human, left: side, right: side, {", ".join(f"p{i}: part" for i in range(count))}}}
        actions: {{put: {{params: {{what: part, where: side}}, by: ann, effect: "lies(what, where)"}}}}
        tasks:
          mount:
            params: {{what: part}}
            chosen_by: ann
            methods: {{put: {{choose: {{where: side}}, do: "put(what, where)"}}}}
        mission: {", ".join(f"mount(p{i})" for i in range(count))}
        done: "{done}"
    """


def test_robot_leaves_the_parts_that_the_human_may_need():
    scenario = habitree.load(WORKBENCH)
    assert list_steps(plan_mission(scenario.problem, 10))[0] == "fit(screw)"
    policy = scenario.plan()
    assert (list_steps(policy.root.plan), policy.success_probability) == (["fit(rivet)"], 1)
    assert (list_steps(policy), policy.cost) == (["fit(rivet)", "fit_by_hand(glue)", "wipe"], 14)
    assert policy.times == [(0, 6), (6, 11), (11, 14)]


def test_observations_are_inserted_only_where_they_matter():
    policy = habitree.load(KEYS).plan()
    looks = [list_steps(node.plan) for node in policy.list_nodes(NodeKind.OBSERVATION)]
    assert looks == [["test_door"], ["look(desk)"], ["look(shelf)"]]
    assert policy.expected_cost == pytest.approx(1 + 0.5 * 1 + 0.5 * (2 + 2 / 3 * 2 + 8))
    plan = habitree.load(KEYS, overrides={"actions.go_in.when": "true"}).plan()
    assert (type(plan) is Policy, list_steps(plan)) == (False, ["go_in"])


def test_single_choice_gives_the_plan_of_the_htn_planner():
    scenario = habitree.load(EXAMPLES / "social" / "false-belief.yaml")
    plan, expected = scenario.plan(), plan_mission(scenario.problem, 10)
    assert not isinstance(plan, Policy)
    assert (list_steps(plan), plan.links, plan.decomposition) == (
        list_steps(expected),
        expected.links,
        expected.decomposition,
    )


def test_partial_policy_is_the_most_likely_to_succeed_and_names_its_dead_end():
    problem = habitree.load(WORKBENCH, overrides={"actions.fit.when": "available(what), what != rivet"}).problem
    policy = search_policy(problem, probabilities=lambda point, state: [1, 3])
    assert (list_steps(policy.root.plan), policy.success_probability) == (["fit(glue)"], 0.75)
    assert policy.describe_dead_ends() == [
        "no plan if ann chooses glued for fasten_lid: fit_by_hand(glue) cannot be done: available(glue) does not hold"
    ]


def test_error_names_the_fact_that_cannot_be_observed():
    overrides = {"actions.test_door.when": "inside", "actions.look.when": "inside"}
    with pytest.raises(NoPlanError, match="locked, which is unknown, and test_door cannot be done there: inside"):
        habitree.load(KEYS, overrides=overrides).plan()


@pytest.mark.parametrize(("weights", "expected_drink"), [([9, 1], "tea"), ([1, 9], "coffee"), ([0, 5], "coffee")])
def test_robot_prepares_for_the_likely_choice_and_covers_the_other(load_scenario, weights, expected_drink):
    policy = search_policy(load_scenario(DRINKS).problem, probabilities=lambda point, state: weights)
    assert list_steps(policy) == [f"brew({expected_drink})", f"drink(ann, {expected_drink})"]
    assert len(policy.list_nodes(NodeKind.GOAL)) == 2


def test_human_is_told_only_on_the_branch_that_needs_it(load_scenario):
    policy = load_scenario(DRINKS + "    beliefs: {ann: {sees: 'false'}}").plan()
    for outcome, drink in zip(policy.root.outcomes, ("tea", "coffee"), strict=True):
        told = [step for step in list_steps(outcome.node.plan) if step.startswith("tell")]
        assert told == [f"tell_that_ready(robot, ann, {drink})"]


def test_human_is_told_of_a_choice_that_is_not_applicable(load_scenario):
    plan = load_scenario("""
        facts: {honey: {}}
        objects: {robot: robot, ann: human}
        actions: {take_sugar: {by: ann}, take_honey: {by: ann, when: honey}}
        tasks: {pick: {chosen_by: ann, methods: {a: {do: take_sugar}, b: {when: honey, do: take_honey}}}}
        beliefs: {ann: {initially: honey}}
        mission: pick
    """).plan()
    assert list_steps(plan) == ["tell_that_not_honey(robot, ann)", "take_sugar"]


def test_repeatable_choice_becomes_a_loop(load_scenario):
    policy = load_scenario("""
        objects: {robot: robot, ann: human}
        actions: {serve: {duration: 3}, clear: {}}
        tasks: {dine: {chosen_by: ann, methods: {more: {do: "serve, dine"}, enough: {}}}}
        mission: dine, clear
    """).plan()
    assert (len(policy.nodes), policy.expected_cost, policy.success_probability) == (3, pytest.approx(4), 1)


def test_unbounded_loop_ends_at_a_frontier(load_scenario, monkeypatch):
    monkeypatch.setattr(covering, "MAX_BRANCH_POINTS", 5)
    monkeypatch.setattr(planner, "PREDICTION_NODES", 500)
    policy = load_scenario("""
        values: {count: {}}
        objects: {robot: robot, ann: human}
        actions: {serve: {effect: count += 1}, bill: {cost: count}}
        tasks: {dine: {chosen_by: ann, methods: {more: {do: "serve, dine"}, enough: {}}}}
        initially: count = 0
        mission: dine, bill
    """).plan()
    assert len(policy.list_nodes(NodeKind.FRONTIER)) == 1


def test_left_recursion_is_unfolded_as_far_as_each_branch_needs(load_scenario):
    policy = load_scenario("""
        values: {height: {}}
        objects: {robot: robot, ann: human}
        actions: {lift: {effect: height += 1}, low: {by: ann, when: height == 1}, high: {by: ann, when: height == 3}}
        tasks:
          adjust: {methods: {again: {do: "adjust, lift"}, stop: {}}}
          work: {chosen_by: ann, methods: {sit: {do: "adjust, low"}, stand: {do: "adjust, high"}}}
        initially: height = 0
        mission: work
    """).plan()
    assert [len(outcome.node.plan.steps) for outcome in policy.root.outcomes] == [2, 4]


def test_left_recursive_branch_without_a_plan_is_a_dead_end(load_scenario):
    policy = load_scenario("""
        objects: {robot: robot, ann: human}
        actions: {lift: {}, jump: {by: ann, when: "false"}}
        tasks:
          adjust: {methods: {again: {do: "adjust, lift"}, stop: {}}}
          work: {chosen_by: ann, methods: {leap: {do: "adjust, jump"}, rest: {}}}
        mission: work
    """).plan()
    assert policy.describe_dead_ends() == [
        "no plan if ann chooses leap for work: jump cannot be done: False does not hold"
    ]


def test_unordered_tasks_interleave_around_a_choice(load_scenario):
    policy = load_scenario("""
        facts: {open: {}, loaded: {}}
        objects: {robot: robot, ann: human}
        actions:
          open_box: {effect: open}
          close_box: {when: loaded}
          load: {by: ann, when: open, effect: loaded}
          label: {by: ann}
        tasks:
          assist: {methods: {hold: {do: "open_box, close_box"}}}
          fill: {chosen_by: ann, methods: {plain: {do: load}, neat: {do: "label, load"}}}
          pack: {methods: {together: {do: "assist, fill", unordered: true}}}
        mission: pack
    """).plan()
    assert (list_steps(policy), policy.expected_cost) == (["open_box", "load", "close_box"], 3.5)


def test_empty_method_is_not_taken_for_being_cheaper(load_scenario):
    scenario = load_scenario(DRINKS, **{"tasks.prepare.methods.skip": {"do": []}})
    assert list_steps(scenario.plan().root.plan) == ["brew(tea)"]
    assert list_steps(scenario.plan(optimal=True).root.plan) == []


def test_successive_choices_share_their_subproblems(load_scenario):
    policy = load_scenario(format_choices(20, "true")).plan()
    assert (len(policy.nodes), policy.expected_cost) == (41, 20)


def test_large_policy_is_extended_from_its_frontier(load_scenario, monkeypatch):
    monkeypatch.setattr(covering, "MAX_BRANCH_POINTS", 0)
    problem = load_scenario(format_choices(8, "all(lies(x, left) or lies(x, right) for x in part)")).problem
    policy, extension_count = search_policy(problem), 0
    assert policy.expected_cost == pytest.approx(8)
    while frontier := policy.list_nodes(NodeKind.FRONTIER):
        node, extension_count = frontier[0], extension_count + 1
        policy = search_policy(problem, node.plan.start, network=node.network)
        assert policy.expected_cost == pytest.approx(node.expected_cost)
    assert extension_count > 0


def test_truncated_policy_avoids_a_dead_end_at_its_last_choice(load_scenario, monkeypatch):
    monkeypatch.setattr(covering, "MAX_BRANCH_POINTS", 20)
    overrides = {
        "facts.blocked": {},
        "actions.put.when": "what != p19 or where == left or not blocked",
        "actions.hurry": {"effect": "blocked"},
        "actions.tidy": {"duration": 5},
        "tasks.prepare": {"methods": {"quickly": {"do": "hurry"}, "slowly": {"do": "tidy"}}},
        "mission": ["prepare", *(f"mount(p{index})" for index in range(20))],
    }
    policy = load_scenario(format_choices(20, "all(lies(x, left) or lies(x, right) for x in part)"), **overrides).plan()
    assert (list_steps(policy.root.plan), bool(policy.list_nodes(NodeKind.FRONTIER))) == (["tidy"], True)


@pytest.mark.parametrize("max_blind_nodes", [0, 1_500])
def test_goal_without_tasks_walks_to_where_it_can_look(load_scenario, monkeypatch, max_blind_nodes):
    monkeypatch.setattr(covering, "MAX_BLIND_NODES", max_blind_nodes)
    policy = load_scenario("""
        types: [room]
        facts: {at: {where: room}, keys_at: {where: room}, has_keys: {}}
        objects: {hall: room, a: room, b: room, c: room}
        actions:
          go: {params: {here: room, there: room}, when: at(here), effect: "not at(here), at(there)", duration: 10}
          look: {params: {where: room}, when: at(where), observes: keys_at(where)}
          take: {params: {where: room}, when: "at(where), keys_at(where)", effect: "not keys_at(where), has_keys"}
        initially: at(hall)
        unknown: {one_of: "all(keys_at(x) for x in room if x != hall)"}
        done: has_keys
    """).plan()
    assert policy.expected_cost == pytest.approx((12 + 23 + 33) / 3)


def test_habit_replays_a_policy_for_other_arguments_until_the_situation_changes(load_scenario):
    problem, habits = load_scenario(DRINKS).problem, PolicyHabits()
    assert not search_policy(problem, habits=habits).is_habit
    (restored := PolicyHabits()).recall({name: list(table.rows) for name, table in habits.remember().items()})
    repeated = search_policy(replace(problem, mission=(("prepare",), ("order", "bob"))), habits=restored)
    assert (repeated.is_habit, list_steps(repeated)) == (True, ["brew(tea)", "drink(bob, tea)"])
    start = problem.initially.copy()
    start.apply_changes({("ready", "tea"): True})
    assert list_steps(search_policy(problem, start, habits=habits).root.plan) == ["brew(coffee)"]
    policy = search_policy(problem, habits=habits, probabilities=lambda point, state: [1, 9])
    assert (policy.is_habit, list_steps(policy.root.plan)) == (False, ["brew(coffee)"])


def drop_outcome(policy):
    root = policy.root
    root.branch_point = root.branch_point._replace(options=root.branch_point.options[:1])
    root.outcomes = [Outcome(1.0, root.outcomes[0].node)]


def merge_outcomes(policy):
    policy.root.outcomes[0] = Outcome(0.5, policy.root.outcomes[1].node)


def drop_last_move(policy):
    node = policy.nodes[-1]
    node.moves, node.plan = node.moves[:-1], replace(node.plan, steps=node.plan.steps[:-1])


def drop_observation(policy):
    policy.root.moves, policy.root.plan = [], replace(policy.root.plan, steps=[])


@pytest.mark.parametrize(
    ("path", "corrupt_policy", "expected_message"),
    [
        (KEYS, drop_outcome, "not those that test_door may observe"),
        (KEYS, merge_outcomes, "enters it with another value of locked"),
        (KEYS, drop_last_move, "go_in is left undone"),
        (KEYS, drop_observation, "locked is not an unknown fact that its last step observes"),
        (WORKBENCH, drop_outcome, "not those that the human may choose"),
        (WORKBENCH, merge_outcomes, "does not continue its task network"),
    ],
)
def test_checker_rejects_a_corrupted_branch(path, corrupt_policy, expected_message):
    scenario = habitree.load(path)
    check_plan(scenario.problem, policy := scenario.plan())
    corrupt_policy(policy)
    with pytest.raises(InvalidPlanError, match=expected_message):
        check_plan(scenario.problem, policy)


def test_command_prints_plots_and_remembers_the_branches(run_cli, tmp_path):
    assert run_cli("learn", KEYS, "--memory", "keys.memory").returncode == 0
    result = run_cli("plan", KEYS, "--format", "json", "--plot", "keys.svg", "--memory", "keys.memory")
    data = json.loads(result.stdout)
    assert ([step["action"] for step in data["steps"]], data["optimal"]) == (["test_door", "go_in"], False)
    assert data["policy"]["segments"][0]["branches"][1] == {
        "observed": [{"fact": "locked", "arguments": [], "holds": False}],
        "probability": 0.5,
        "expected_cost": 1,
        "segment": 2,
    }
    assert "not keys_at(shelf): 0.5" in (tmp_path / "keys.svg").read_text()


def test_social_penalties_of_states_and_methods_select_the_policy(load_scenario):
    social = {
        "undesirable_states": [{"when": "ready(tea)", "weight": 2}],
        "last_resort": [{"method": "order.any_drink", "weight": 7}, {"method": "provide.make", "weight": 4}],
    }
    policy = load_scenario(DRINKS, social=social).plan()
    assert list_steps(policy.root.plan) == ["brew(coffee)"]
    assert policy.expected_cost == 10 + 7 + 0.5 * 1 + 0.5 * (4 + 10 + 2 + 1 + 2)


def test_goal_may_name_the_last_action(load_scenario):
    policy = load_scenario(DRINKS, done="drink(ann, tea)").plan()
    assert (policy.success_probability, list_steps(policy)[-1]) == (0.5, "drink(ann, tea)")
