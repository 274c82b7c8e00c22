"""Lifted rules: what they generalise to, how they are ranked and audited, and how they are stored and shown."""

import json
import shutil
from dataclasses import replace
from itertools import pairwise, permutations
from random import Random

import pytest

import habitree
from habitree.decision.budget import Budget
from habitree.decision.habits import composition, simulation, task_rule
from habitree.decision.habits.matcher import compile_matcher
from habitree.decision.habits.task_habits import TaskHabits
from habitree.decision.htn.portfolio import HtnSearch, plan_mission
from habitree.decision.htn.static_analysis import Literal
from habitree.decision.memory.contents import Contents, Part
from habitree.decision.memory.file import read_memory
from habitree.decision.memory.format import encode_memory
from habitree.decision.memory.habit_reader import StoredHabits
from habitree.decision.search.search_limits import SearchLimits
from habitree.domains.checker import check_plan
from habitree.domains.learnt import Table
from habitree.domains.logic.state import State
from tests.memory.samples import DIRECTORY
from tests.scenario_runner import format_actions, run_scenario

ROADS = """
types: [town]
facts: {at: {where: town}, road: {a: town, b: town}}
values: {length: {a: town, b: town}}
actions:
  drive:
    params: {a: town, b: town}
    when: at(a) and road(a, b)
    effect: not at(a), at(b)
    duration: length(a, b)
tasks:
  forwards:
    params: {goal: town}
    methods:
      arrived: {when: at(goal)}
      step: {choose: {a: town, b: town}, when: at(a) and a != goal, do: "drive(a, b), forwards(goal)"}
  backwards:
    params: {goal: town}
    methods:
      arrived: {when: at(goal)}
      step: {choose: {last: town}, do: "backwards(last), drive(last, goal)"}
"""
DOORS = """
types: [room]
objects: {a: room, b: room, c: room, d: room, e: room}
facts: {at: {x: room}, door: {x: room, y: room}, shut: {x: room, y: room}, soiled: }
actions:
  walk: {params: {x: room, y: room}, when: "at(x) and door(x, y) and not shut(x, y)", effect: "not at(x), at(y)"}
  open: {params: {x: room, y: room}, when: "at(x) and shut(x, y)", effect: "not shut(x, y)"}
  wash: {effect: not soiled}
tasks:
  reach:
    params: {goal: room}
    methods:
      wash_first: {when: soiled, do: "wash, reach(goal)"}
      arrived: {when: at(goal)}
      step: {choose: {x: room, y: room}, when: at(x), do: "walk(x, y), reach(goal)"}
      unlock: {choose: {x: room, y: room}, when: at(x), do: "open(x, y), reach(goal)"}
initially: at(a), door(a, b), door(b, c), door(c, d), door(a, e), door(e, a)
"""
DISPOSAL = """
types: [item]
objects: {jar: item, tin: item, bag: item}
facts: {clean: {x: item}, gone: {x: item}, plant_open: }
actions:
  sort: {params: {x: item}}
  melt: {params: {x: item}, when: plant_open and clean(x), effect: gone(x)}
  burn: {params: {x: item}, effect: gone(x)}
tasks:
  dispose:
    params: {x: item}
    methods: {recycle: {do: "sort(x), process(x)"}, incinerate: {do: burn(x)}}
  process: {params: {x: item}, methods: {only: {do: melt(x)}}}
mission: dispose(jar)
"""
TOOLS = """
types: [tool, job]
objects: {near: tool, far: tool, wood: job, steel: job, stone: job}
facts: {held: {x: tool}, finished: {y: job}}
values: {distance: {x: tool}, time: {x: tool, y: job}}
actions:
  fetch: {params: {x: tool}, effect: held(x), duration: distance(x)}
  use: {params: {x: tool, y: job}, when: held(x), effect: finished(y), duration: "time(x, y)"}
tasks:
  equip: {methods: {only: {choose: {x: tool}, do: fetch(x)}}}
  work: {params: {y: job}, methods: {only: {choose: {x: tool}, do: "use(x, y)"}}}
initially:
  - distance(near) == 1, distance(far) == 5
  - all(time(near, y) == 20 for y in job), all(time(far, y) == 2 for y in job)
mission: equip, work(wood)
"""


def edit_problem(problem, *mission, facts=None):
    (start := problem.initially.copy()).apply_changes(facts or {})
    return replace(problem, mission=mission or problem.mission, initially=start)


def decide_mission(habits, problem):
    limits = SearchLimits(Budget(60))
    plan = habits.find_plan(problem, problem.initially, limits, HtnSearch(problem, problem.initially, limits).run)
    check_plan(problem, plan)
    return plan


def list_names(plan):
    return [step.call[0] for step in plan.steps]


def load_map(load_scenario, task, towns, roads):
    """Return the problem of travelling from the first of `towns` to the last. `roads` maps pairs to lengths."""
    pairs = [(pair, length) for road, length in roads.items() for pair in (road, road[::-1])]
    facts = [f"at({towns[0]})", *(f"road({a}, {b}), length({a}, {b}) == {length}" for (a, b), length in pairs)]
    sections = {"objects": dict.fromkeys(towns, "town"), "initially": facts, "mission": f"{task}({towns[-1]})"}
    return load_scenario(ROADS + "".join(f"{key}: {json.dumps(value)}\n" for key, value in sections.items())).problem


@pytest.mark.parametrize("task", ["forwards", "backwards"])
def test_route_of_two_steps_generalises_to_the_cheapest_route_on_a_large_map(load_scenario, task):
    habits = TaskHabits()
    habits.train_rules(load_map(load_scenario, task, "abc", {("a", "b"): 1, ("b", "c"): 1}), 10)
    towns = [f"town{index}" for index in range(60)]
    roads = dict.fromkeys(pairwise(towns), 1) | {(towns[0], towns[-1]): 100, (towns[10], towns[30]): 3}
    plan = habits.plan_mission(problem := load_map(load_scenario, task, towns, roads), 10)
    check_plan(problem, plan)
    assert (plan.is_habit, plan.cost, set(plan.rules)) == (True, 10 + 3 + 29, {f"{task}.step", f"{task}.arrived"})


@pytest.mark.parametrize("task", ["forwards", "backwards"])
def test_rules_that_loop_leave_the_verdict_to_the_planner(load_scenario, task):
    habits = TaskHabits()
    habits.train_rules(load_map(load_scenario, task, "abc", {("a", "b"): 1, ("b", "c"): 1}), 10)
    with pytest.raises(habitree.NoPlanError):
        habits.plan_mission(load_map(load_scenario, task, "wxyz", dict.fromkeys(permutations("wxy", 2), 1)), 10)


def test_route_opens_doors_and_yields_to_a_preferred_method(load_scenario):
    habits, problem = TaskHabits(), load_scenario(DOORS).problem
    one_way = {("soiled",): True, ("shut", "a", "b"): True, ("door", "a", "e"): None}
    habits.train_rules(edit_problem(problem, ("reach", "b"), facts=one_way), 10)
    facts = {("soiled",): True, ("shut", "b", "c"): True, ("shut", "c", "d"): True, ("shut", "b", "e"): True}
    plan = habits.plan_mission(edit_problem(problem, ("reach", "d"), facts=facts), 10)
    assert (plan.is_habit, list_names(plan)) == (True, ["wash", "walk", "open", "walk", "open", "walk"])


def test_rules_that_never_end_fall_back_on_search(load_scenario, monkeypatch):
    monkeypatch.setattr(simulation, "MAX_BRANCHES", 100)
    text = """
        values: {level: }
        actions: {fill: {effect: level += 1}}
        tasks: {top_up: {methods: {stop: {when: level == 3 or level > 200}, more: {do: "fill, top_up"}}}}
        initially: level == 0
        mission: top_up
    """
    habits, problem = TaskHabits(), load_scenario(text).problem
    habits.train_rules(problem, 10)
    plan = habits.plan_mission(edit_problem(problem, facts={("level",): 4.0}), 10)
    assert (plan.is_habit, len(plan.steps)) == (False, 197)


def test_preferred_method_is_taken_once_its_deep_condition_holds(load_scenario):
    habits, problem = TaskHabits(), load_scenario(DISPOSAL).problem
    habits.train_rules(edit_problem(problem, facts={("clean", "jar"): True}), 10)
    plan = habits.plan_mission(edit_problem(problem, ("dispose", "tin")), 10)
    assert (plan.is_habit, list_names(plan)) == (True, ["burn"])
    facts = {("clean", "tin"): True, ("plant_open",): True}
    plan = habits.plan_mission(edit_problem(problem, ("dispose", "tin"), facts=facts), 10)
    assert (plan.is_habit, list_names(plan)) == (False, ["sort", "melt"])


def test_preferred_method_is_taken_again_where_it_breaks_no_later_task(load_scenario):
    text = """
        facts: {wet: }
        actions: {mop: {effect: wet}, sweep: {}, cross: {when: not wet}, rest: {}}
        tasks: {clean: {methods: {thorough: {do: mop}, quick: {do: sweep}}}}
        mission: clean, cross
    """
    habits, problem = TaskHabits(), load_scenario(text).problem
    for _ in range(3):
        assert list_names(habits.train_rules(problem, 10)) == ["sweep", "cross"]
    plan = habits.plan_mission(edit_problem(problem, ("clean",), ("rest",), ("cross",)), 10)
    assert (plan.is_habit, list_names(plan)) == (True, ["sweep", "rest", "cross"])
    assert list_names(habits.plan_mission(edit_problem(problem, ("clean",), ("rest",)), 10)) == ["mop", "rest"]


def test_planner_solves_only_the_task_without_a_rule(load_scenario, monkeypatch):
    habits, problem = TaskHabits(), load_scenario(DISPOSAL).problem
    habits.train_rules(problem, 10)
    missions, initialise = [], HtnSearch.try_find_decomposition
    monkeypatch.setattr(
        HtnSearch, "try_find_decomposition", lambda self: missions.append(self._problem.mission) or initialise(self)
    )
    facts = {("clean", "bag"): True, ("plant_open",): True}
    problem = edit_problem(problem, ("dispose", "bag"), ("process", "bag"), facts=facts)
    plan = habits.plan_mission(problem, 10)
    assert (missions, list_names(plan)) == ([(("dispose", "bag"),)], ["sort", "melt", "melt"])
    assert (plan.is_habit, plan.rules) == (False, ("process.only",))


def test_guard_is_regressed_and_generalised(load_scenario):
    habits, problem = TaskHabits(), load_scenario(TOOLS).problem
    habits.train_rules(problem, 10)
    assert [rule.list_conditions() for rule in habits.library] == [[], ["held(x)"]]
    text = """
        types: [cup]
        objects: {a: cup, b: cup}
        facts: {empty: {x: cup}, stained: {x: cup}}
        actions: {drain: {params: {x: cup}, effect: empty(x)}, store: {params: {x: cup}, when: empty(x)}}
        tasks:
          tidy: {params: {x: cup}, methods: {only: {do: "prepare(x), store(x)"}}}
          prepare: {params: {x: cup}, methods: {skip: {when: empty(x)}, pour: {do: drain(x)}}}
        initially: empty(a)
        mission: tidy(a)
    """
    habits, problem = TaskHabits(), load_scenario(text).problem
    guards = []
    for cup in "ab":
        habits.train_rules(edit_problem(problem, ("tidy", cup)), 10)
        guards += [rule.list_conditions() for rule in habits.library.get_rules("tidy")]
    assert guards == [["empty(x)"], []]


def test_rules_of_a_method_are_subsumed_and_bounded():
    library, text = task_rule.RuleLibrary(), task_rule.MethodText((), ("?x",), (), ())

    def add_rule(*names):
        guard = frozenset(Literal(True, (name, "?x")) for name in names)
        library.add_rule(task_rule.TaskRule("task", "method", (), guard, text))

    for index in range(50):
        add_rule(f"fact{index}")
    assert len({rule.name for rule in library}) == len(list(library)) == task_rule.MAX_RULES_PER_METHOD
    add_rule()
    assert [rule.guard for rule in library] == [frozenset()]


def test_rule_with_costlier_plans_is_refined_to_look_ahead(load_scenario):
    habits, problem = TaskHabits(), load_scenario(TOOLS).problem
    problems = [edit_problem(problem, facts={("distance", "near"): 1 + index / 100}) for index in range(10)]
    plans = [decide_mission(habits, each) for each in problems]
    assert {plan.cost for plan in plans} == {7}
    assert plans[-1].is_habit
    assert [rule.looks_ahead for rule in habits.library.get_rules("equip")] == [True]


def test_rule_that_stays_costlier_is_retired_and_later_reinstated(load_scenario, monkeypatch):
    monkeypatch.setattr(composition, "LOOKAHEAD_LIMIT", (0, 0))
    habits, problem = TaskHabits(), load_scenario(TOOLS).problem
    problems = [edit_problem(problem, facts={("distance", "near"): 1 + index / 100}) for index in range(12)]
    assert {decide_mission(habits, each).cost for each in problems} == {7}
    assert all(rule.audits.is_retired for rule in habits.library)
    problems = [edit_problem(problem, facts={("distance", "near"): 9.0 + index}) for index in range(40)]
    assert [decide_mission(habits, each) for each in problems][-1].is_habit


def test_method_without_a_rule_is_learnt_when_it_becomes_cheaper(load_scenario):
    text = """
        values: {queue: }
        actions: {ride: {duration: queue}, climb: {duration: 10}}
        tasks: {go_up: {methods: {lift: {do: ride}, stairs: {do: climb}}}}
        mission: go_up
    """
    habits, problem = TaskHabits(), load_scenario(text).problem
    plans = [decide_mission(habits, edit_problem(problem, facts={("queue",): queue})) for queue in range(2, 14)]
    assert [plan.cost for plan in plans] == [min(queue, 10) for queue in range(2, 14)]
    assert [plan.is_habit for plan in plans[-4:]] == [True, False, True, True]


def test_audits_become_rarer(load_scenario):
    habits, problem = TaskHabits(), load_scenario(DISPOSAL + "values: {serial: }").problem
    plans = [decide_mission(habits, edit_problem(problem, facts={("serial",): index + 2.0})) for index in range(120)]
    assert [index for index, plan in enumerate(plans) if not plan.is_habit] == [0, 1, 2, 19, 84]


def test_measured_failures_rank_the_rules(load_scenario):
    text = """
        types: [cup]
        objects: {a: cup, b: cup, c: cup, d: cup}
        facts: {wet: {x: cup}, moved: {x: cup}}
        actions:
          pinch: {params: {x: cup}, effect: moved(x), cost: 2}
          scoop: {params: {x: cup}, effect: moved(x), cost: 3}
        tasks:
          move:
            params: {x: cup}
            methods: {by_pinch: {when: not wet(x), do: pinch(x)}, by_scoop: {do: scoop(x)}}
        initially: wet(d)
        mission: move(a), move(b), move(c), move(d)
        executive: {max_failures: 100}
    """
    executive = load_scenario(text, decisions=200, **{"world.failures": {"pinch": 0.8}}).executive()
    executive.listeners.append((decisions := []).append)
    executive.run()
    late = [(each.action[0], each.expert) for each in decisions[100:]]
    assert late.count(("scoop", "habit")) > 50
    pinch, scoop = sorted(executive.context.task_habits.library, key=lambda rule: rule.name)
    assert pinch.failure_rate > 0.3 > scoop.failure_rate == 0


@pytest.mark.parametrize("name", ["wasted-time", "effort-balance", "false-belief", "last-resort", "intricacy"])
def test_social_plans_cost_what_the_planner_s_cost(name):
    problem, habits = habitree.load(DIRECTORY.parents[2] / f"examples/social/{name}.yaml").problem, TaskHabits()
    plans = [decide_mission(habits, problem) for _ in range(5)]
    assert {plan.cost for plan in plans} == {plan_mission(problem, 10).cost}
    assert plans[-1].is_habit


def test_matcher_yields_what_the_query_yields():
    problem, random = habitree.load("clean-table").problem, Random(0)
    atoms = [(name, a, b) for name in ("reaches", "holds") for a in ("robot", "human") for b in problem.objects]
    match_count = 0
    for _ in range(30):
        state = State(dict.fromkeys(random.sample(atoms, 8), True))
        for query in (action.query for action in problem.actions.values()):
            expected = list(query.find_bindings(state, {}))
            assert list(compile_matcher(query, (), is_sorted=True)(state, {}, lambda: None)) == expected
            unsorted = list(compile_matcher(query, (), is_sorted=False)(state, {}, lambda: None))
            assert sorted(unsorted, key=expected.index) == expected
            match_count += len(expected)
    assert match_count > 100


def test_orders_that_never_repeat_stop_needing_the_planner(tmp_path, run_cli):
    executive = habitree.load("courier").executive(memory=tmp_path / "memory")
    executive.listeners.append((decisions := []).append)
    assert executive.run().missions_done == 1
    assert {each.expert for each in decisions[len(decisions) // 2 :]} == {"habit"}
    assert "by the rules deliver.fetch, travel." in decisions[-1].why
    report = run_cli("habits", "memory", "--export", "exported.yaml").stdout
    assert "rule deliver.fetch: used 43 times, 100% successful\n  for      deliver(what, ward)\n" in report
    assert "  moves    at(who, here) to at(who, next)\n" in report
    assert "- travel(who, shelf)" in (tmp_path / "exported.yaml").read_text()


def test_posted_goals_on_new_objects_are_led_by_the_habit(load_scenario):
    text = DISPOSAL.replace("mission: dispose(jar)", "executive: {stay: true}")
    executive = load_scenario(text).executive()
    executive.listeners.append((decisions := []).append)
    for index in range(6):
        executive.facts.add_object(f"cup_{index}", "item")
        executive.tick()
        goal = executive.post(f"dispose(cup_{index})")
        while not goal.is_over:
            executive.tick()
    executive.stop()
    assert [each.expert for each in decisions] == ["procedure"] * 3 + ["habit"] * 3
    assert decisions[-1].action == ("burn", "cup_5")


def test_stored_rules_serve_another_mission_without_done(load_scenario, tmp_path):
    load_scenario(DISPOSAL, decisions=3).executive(memory=tmp_path / "memory").run()
    renamed = DISPOSAL.replace("jar", "pot").replace("dispose(pot)", "dispose(pot), dispose(bag)")
    summary = load_scenario(renamed).executive(memory=tmp_path / "memory").run()
    assert (summary.decisions_by_expert["habit"], summary.effort) == (2, 0)


def test_edited_method_is_audited_before_its_rule_leads_again(load_scenario, tmp_path):
    load_scenario(DISPOSAL, decisions=3).executive(memory=tmp_path / "memory").run()
    edited = DISPOSAL.replace("{do: burn(x)}", "{do: 'burn(x), sort(x)'}")
    executive = load_scenario(edited).executive(memory=tmp_path / "memory")
    executive.listeners.append((decisions := []).append)
    executive.run()
    assert [(each.action[0], each.expert) for each in decisions] == [("burn", "htn"), ("sort", "htn")]


def test_rules_of_a_renamed_method_survive_in_the_file(load_scenario, tmp_path):
    for text in (DISPOSAL, DISPOSAL.replace("incinerate", "discard")):
        load_scenario(text, decisions=3).executive(memory=tmp_path / "memory").run()
    assert {rule.method for rule in StoredHabits(tmp_path / "memory").task_rules} == {"incinerate", "discard"}
    assert load_scenario(DISPOSAL, decisions=2).executive(memory=tmp_path / "memory").run().decisions_by_expert["habit"]


def test_exported_loop_handles_more_objects_than_were_learnt(load_scenario, write_file, tmp_path, run_cli):
    text = """
        types: [item]
        facts: {packed: {x: item}}
        actions: {pack: {params: {x: item}, effect: packed(x)}}
        tasks: {pack_all: {methods: {next: {choose: {x: item}, when: not packed(x), do: "pack(x), pack_all"}, end: {}}}}
        objects: {a: item}
        mission: pack_all
    """
    habitree.load(write_file(text, "packing.yaml"), overrides={"decisions": 4}).executive(memory=tmp_path / "m").run()
    assert run_cli("habits", "m", "--export", "exported.yaml").returncode == 0
    write_file(text.replace("a: item", ", ".join(f"item{index}: item" for index in range(50))), "packing.yaml")
    summary, decisions = run_scenario(tmp_path / "exported.yaml")
    assert (summary.missions_done, summary.effort) == (1, 0)
    assert format_actions(decisions) == [f"pack item{index}" for index in range(50)]


def test_released_plans_become_rules(tmp_path):
    memory = shutil.copy(DIRECTORY / "clean-table.json", tmp_path)
    habitree.load("clean-table").executive(memory=memory).run()
    summary = habitree.load("clean-table").executive(memory=memory).run()
    assert (summary.decisions_by_expert["htn"], summary.effort_by_expert["htn"]) == (0, 0)
    assert len(StoredHabits(memory).task_rules) == 7


def test_ground_decompositions_of_format_1_become_rules(load_scenario, tmp_path, monkeypatch):
    scenario, path = load_scenario(TOOLS.replace("near) == 1", "near) == 9")), tmp_path / "memory"
    scenario.executive(memory=path).run()
    contents, plan = read_memory(path), scenario.plan()
    row = "", "", "", 3, [step.call for step in plan.steps], [branch[:5] for branch in plan.decomposition]
    table = Table(("subproblem", "provenance", "values", "agreements", "calls", "branches"), [row])
    with monkeypatch.context() as patch:
        patch.setattr("habitree.decision.memory.format.VERSION", 1)
        part = Part("htn", "Htn", "", contents.parts[0].domain, {"repairs": table})
        path.write_bytes(b"".join(encode_memory(Contents(contents.metadata, [part]))))
    scenario = load_scenario(TOOLS.replace("near) == 1", "near) == 9").replace("work(wood)", "work(stone)"))
    assert scenario.executive(memory=path).run().decisions_by_expert["habit"] == 2
