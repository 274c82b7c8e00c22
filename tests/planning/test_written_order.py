"""The written order of calls across agents, and the `overlap` key."""

import json
import random
from functools import reduce
from itertools import combinations

import networkx as nx
import pytest

import habitree
from habitree.decision.budget import Budget
from habitree.decision.htn.repair import PlanRepair
from habitree.decision.search.search_limits import SearchLimits
from habitree.domains.digest import compute_digest
from habitree.domains.formats.hddl_writer import HddlWriter
from habitree.domains.plans.progress import PlanProgress
from tests.paths import EXAMPLES

CREW = """
actions:
  work: {params: {who: agent}, by: who}
  slow: {params: {who: agent}, by: who, duration: 5}
  lift: {params: {one: agent, other: agent}, by: "one, other", duration: 2}
objects: {a: robot, b: robot, c: robot, ann: human}
decision: {experts: htn}
"""


@pytest.fixture
def load_crew(load_scenario):
    """Load CREW with one task for each keyword argument, whose value is the task's only method."""

    def load_crew(mission, overlap=False, **methods):
        tasks = {name: {"methods": {"only": method}} for name, method in methods.items()}
        return load_scenario(f"{CREW}tasks: {json.dumps(tasks)}\nmission: {json.dumps(mission)}\noverlap: {overlap}")

    return load_crew


def get_start_times(plan):
    return [start for start, _ in plan.times]


def get_executed_start_times(executive):
    executive.run()
    return {str(record.step): pytest.approx(record.start_time, abs=0.35) for record in executive.context.recent_steps}


def test_mission_calls_keep_their_order_by_default(load_scenario):
    plan = load_scenario(CREW + "mission: slow(a), work(b), work(ann)").plan()
    assert get_start_times(plan) == [0, 5, 6]
    assert [link[:3] for link in plan.links] == [(0, 1, "order"), (1, 2, "order")]


@pytest.mark.parametrize(
    ("top_level", "keys", "expected"),
    [
        (False, {}, [0, 5, 6]),
        (False, {"overlap": True}, [0, 0, 5]),
        (False, {"unordered": True}, [0, 0, 5]),
        (True, {}, [0, 0, 0]),
        (True, {"overlap": False}, [0, 5, 0]),
    ],
)
def test_method_overlap_overrides_top_level(load_crew, top_level, keys, expected):
    scenario = load_crew("pair, work(c)", top_level, pair={"do": "slow(a), work(b)", **keys})
    assert get_start_times(scenario.plan()) == expected


def test_order_passes_through_empty_tasks(load_crew):
    scenario = load_crew("slow(a), nothing, outer", nothing={}, outer={"do": "nothing, work(b), nothing, work(c)"})
    assert get_start_times(scenario.plan()) == [0, 5, 6]


@pytest.mark.parametrize("seed", range(60))
def test_links_imply_exactly_the_written_order(load_crew, seed):
    """Compare with the order of each pair of steps at their lowest common ancestor, before and after a repair."""
    rng, methods, agents = random.Random(seed), {}, ["a", "b", "c", "ann"]
    calls = [f"work({agent})" for agent in agents] + ["lift(a, b)", "lift(c, ann)"]
    for level in range(5):
        keys = rng.choice([{}, {}, {"overlap": True}, {"overlap": False}, {"unordered": True}])
        methods[f"task{level}"] = {"do": rng.choices(calls, k=rng.randint(0, 3)), **keys}
        calls += [f"task{level}"] * 3
    overlap = rng.random() < 0.3
    scenario = load_crew(["work(a)", *rng.choices(calls[-9:], k=3)], overlap, **methods)

    def get_ancestors(plan, index):
        return [index] if index is None else [index, *get_ancestors(plan, plan.decomposition[index].parent)]

    def is_ordered(plan, index):
        method = {} if index is None else methods[plan.decomposition[index].call[0]]
        return not method.get("unordered") and not method.get("overlap", overlap)

    def check_links(plan):
        paths = {
            branch.step: get_ancestors(plan, index)
            for index, branch in enumerate(plan.decomposition)
            if branch.step is not None
        }
        expected = nx.DiGraph()
        for first, second in combinations(range(len(plan.steps)), 2):
            common = next(index for index in paths[first] if index in paths[second])
            if is_ordered(plan, common) or {*plan.steps[first].agents} & {*plan.steps[second].agents}:
                expected.add_edge(first, second)
        actual = nx.DiGraph(link[:2] for link in plan.links)
        assert set(nx.transitive_closure_dag(actual).edges) == set(nx.transitive_closure_dag(expected).edges)

    check_links(plan := scenario.plan())
    progress = reduce(
        PlanProgress.with_finished, rng.sample(range(len(plan.steps)), len(plan.steps) // 3), PlanProgress(plan)
    )
    check_links(PlanRepair(scenario.problem, progress, plan.start, SearchLimits(Budget(60))).run(must_rebuild=True))


def test_link_count_is_linear_in_plan_length(load_scenario):
    plan = load_scenario(
        CREW
        + """
values: {left: {}}
initially: left == 1500
tasks:
  repeat:
    methods:
      again: {when: left > 0, do: "crowd, count, repeat"}
      stop: {}
  crowd: {methods: {only: {do: "work(a), work(b), work(c)", overlap: true}}}
mission: repeat
""",
        **{"actions.count": {"by": "ann", "effect": "left -= 1"}},
    ).plan()
    assert plan.duration == 3000
    assert sum(link.kind == "order" for link in plan.links) == 6 * 1500 - 3


@pytest.mark.parametrize(("overlap", "expected"), [(False, [0, 0, 1, 2]), (True, [0, 0, 0, 0])])
def test_hddl_partial_order_holds_across_agents(load_scenario, write_file, overlap, expected):
    domain = """
        (define (domain crew) (:types machine) (:task job :parameters (?a ?b ?c ?d - machine)) (:task skip)
          (:method nothing :task (skip))
          (:method only :parameters (?a ?b ?c ?d - machine) :task (job ?a ?b ?c ?d)
            :subtasks (and (t4 (work ?d)) (t3 (work ?c)) (gap (skip)) (t1 (work ?a)) (t2 (work ?b)))
            :ordering (and (< t1 gap) (< gap t3) (< t3 t4)))
          (:action work :parameters (?m - machine)))
    """
    write_file(domain, "domain.hddl")
    problem = "(define (problem one) (:domain crew) (:objects a b c d - machine) (:htn :subtasks (job a b c d)))"
    write_file(problem, "problem.hddl")
    plan = load_scenario("hddl: {domain: domain.hddl, problem: problem.hddl, robots: machine}", overlap=overlap).plan()
    assert [plan.times[plan.streams[agent][0]][0] for agent in "abcd"] == expected


@pytest.mark.parametrize(("overlap", "expected_start"), [(False, 27), (True, 7)])
def test_telling_waits_for_earlier_calls(load_scenario, overlap, expected_start):
    text = f"""
        include: {EXAMPLES}/social/false-belief.yaml
        objects: {{cleaner: robot}}
        actions: {{move: {{by: robot}}, sweep: {{by: cleaner, duration: 20}}}}
        mission: move(sugar, table, shelf), come_in(ann), sweep, sweeten(ann)
    """
    plan = load_scenario(text, overlap=overlap).plan()
    assert [step.call[0] for step in plan.steps[:4]] == ["move", "come_in", "sweep", "tell_that_lies"]
    assert plan.times[3][0] == expected_start


@pytest.mark.parametrize("keys", ["overlap: true", "unordered: true"])
def test_optimal_search_distinguishes_methods_that_differ_only_in_order(load_scenario, keys):
    text = f"""
tasks:
  pair:
    methods:
      in_turn: {{do: "slow(a), slow(b)"}}
      at_once: {{do: "slow(a), slow(b)", {keys}}}
      in_turn_again: {{do: "slow(a), slow(b)"}}
mission: pair, work(c), pair, work(c)
social: {{duration: {{weight: 1}}}}
"""
    plan = load_scenario(CREW + text).plan(optimal=True)
    assert plan.is_optimal
    assert plan.terms == {"actions": 22, "duration": 12}


@pytest.mark.parametrize(("overlap", "expected"), [(False, [0, 5, 6]), (True, [0, 0, 0])])
def test_executive_keeps_order_between_robots_and_humans(load_crew, overlap, expected):
    executive = load_crew("slow(a), work(ann), work(b)", overlap).executive()
    assert get_executed_start_times(executive) == dict(zip(["slow(a)", "work(ann)", "work(b)"], expected, strict=True))


def test_order_holds_across_a_human_step_that_happened_early(load_scenario):
    overrides = {"actions.sign": {"by": "ann", "when": "not signed", "effect": "signed"}, "facts.signed": {}}
    text = CREW + "mission: slow(a), sign, work(b)\nworld: {script: [{at: 2, tell: signed}]}"
    assert get_executed_start_times(load_scenario(text, **overrides).executive()) == {"slow(a)": 0, "work(b)": 5}


def test_plan_output_names_order_links(run_cli, write_file):
    path = write_file(CREW + "mission: slow(a), work(b)")
    assert "after 1" in run_cli("plan", path).stdout
    links = json.loads(run_cli("plan", path, "--format", "json").stdout)["links"]
    assert links == [{"before": 0, "after": 1, "kind": "order", "fact": ""}]


def test_export_reports_overlap_as_omitted(load_crew):
    for overlap in (False, True):
        scenario = load_crew("pair", pair={"do": "work(a), work(b)", "overlap": overlap})
        assert HddlWriter("crew", scenario.problem, scenario.settings).list_omitted_keys() == ["overlap"] * overlap


def test_overlap_changes_no_digest():
    overrides = {"overlap": False, "tasks.clear_table.methods.rest.overlap": True}
    assert compute_digest(habitree.load("clean-table", overrides=overrides).problem.tasks) == compute_digest(
        habitree.load("clean-table").problem.tasks
    )
