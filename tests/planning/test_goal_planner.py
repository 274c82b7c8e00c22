"""Planning from a goal alone: the commands, the `planner` expert, `achieve`, and unified-planning."""

import json

import pytest
from click.testing import CliRunner

import habitree
from habitree.cli import main, plan_runner
from habitree.decision.goal_search.planner import GoalPlanner
from tests.paths import EXAMPLES
from tests.scenario_runner import format_actions, run_scenario

WARD = [EXAMPLES / "pddl/domain.pddl", EXAMPLES / "pddl/problem.pddl"]
ROUTES = """
    types: [room]
    objects: {a: room, b: room, c: room, d: room, e: room}
    facts: {at: {where: room}, door: {here: room, there: room}, lit: {}}
    values: {energy: {}}
    actions:
      go:
        params: {here: room, there: room}
        when: at(here), door(here, there), energy >= 1
        effect: not at(here), at(there), energy -= 1
        duration: 10
      charge: {effect: energy = 9, duration: 3}
      switch_on: {when: at(a), effect: lit}
    initially: at(a), door(a, b), door(b, d), door(b, c), door(c, e), door(e, d), door(d, a), energy = 9
    decision: {experts: [planner, habit]}
"""
TO_D = ROUTES + "    done: at(d)\n"
DETOUR = ["go a b", "go b c", "go c e", "go e d"]


@pytest.fixture
def invoke_cli(monkeypatch):
    """Return a function that runs the command in this process, so that the kernels are loaded only once."""
    monkeypatch.setattr("gc.disable", lambda: None)
    monkeypatch.setattr("gc.freeze", lambda: None)
    monkeypatch.setattr(plan_runner.time, "process_time", lambda: 0.0)
    return lambda *arguments: CliRunner().invoke(main, list(map(str, arguments)))


def test_plan_prints_each_format(invoke_cli, tmp_path):
    assert invoke_cli("plan", *WARD, "--format", "ipc").stdout.splitlines() == [
        "(pick rosie linen store)",
        "(move rosie store hall)",
        "(plug rosie hall bedroom)",
        "(move rosie hall bedroom)",
        "(drop rosie linen bedroom)",
    ]
    data = json.loads(invoke_cli("plan", WARD[1], "--format", "json", "--optimal").stdout)
    assert (data["cost"], data["optimal"], len(data["steps"]), data["decomposition"]) == (19, True, 5, [])
    assert invoke_cli("plan", *WARD, "--plot", tmp_path / "plan.svg").stdout.startswith("5 actions, 19 s, cost 19")
    assert (tmp_path / "plan.svg").exists()


def test_set_overrides_pddl_files(invoke_cli):
    result = invoke_cli(
        "plan", *WARD, "--format", "ipc", "--set", "done=lit(bedroom)", "--set", "initially=at(rosie, hall)"
    )
    assert result.stdout == "(plug rosie hall bedroom)\n"
    assert invoke_cli("plan", *WARD, "--format", "ipc", "--set", "done=lit(hall)").stdout == ""
    assert invoke_cli("check", *WARD, "--set", "world.failures=0.1").exit_code == 0
    result = invoke_cli("check", *WARD, "--set", "done=lit(kitchen)")
    assert (result.exit_code, result.stderr.startswith("--set done: done: unknown object 'kitchen'")) == (2, True)


def test_exported_goal_is_plain_pddl(invoke_cli, write_file, tmp_path):
    path = write_file("facts: {lit: {}}\nactions: {switch_on: {effect: lit}}\ndone: lit")
    assert invoke_cli("export", path, "--out", tmp_path / "out").exit_code == 0
    assert ":hierarchy" not in (tmp_path / "out/domain.hddl").read_text()
    assert invoke_cli("plan", tmp_path / "out/problem.hddl", "--format", "ipc").stdout == "(switch_on)\n"


def test_timeout_is_not_reported_as_no_plan(invoke_cli, write_file):
    text = "values: {count: {}}\nactions: {add: {effect: count += 2}}\ninitially: count = 0\ndone: count == 1"
    assert invoke_cli("plan", write_file(text), "--timeout", 0.2).exit_code == 3
    assert invoke_cli("plan", *WARD, "--set", "done=generator(hall)").exit_code == 1


@pytest.mark.parametrize("output_format", ["text", "ipc"])
def test_rejected_plan_is_neither_printed_nor_executed(invoke_cli, load_scenario, monkeypatch, output_format):
    monkeypatch.setattr(GoalPlanner, "find_plan", lambda *_, **__: [("go", "a", "b")])
    scenario = load_scenario(TO_D)
    result = invoke_cli("plan", scenario.source, "--format", output_format)
    assert (result.exit_code, result.stdout) == (70, "")
    summary, decisions = run_scenario(scenario)
    assert not decisions
    assert "the goal does not hold at the end" in str(summary.failure)


def test_pddl_scenario_uses_the_planner_by_default_and_calls_skills():
    calls = []

    def create_skill(name):
        def run_skill(*arguments):
            calls.append(name)

        run_skill.__name__ = name
        return run_skill

    skills = [create_skill(name) for name in ("move", "plug", "pick", "drop")]
    summary = habitree.load(*WARD, skills=skills).executive().run()
    assert (summary.missions_done, summary.decisions_by_expert["planner"]) == (1, 5)
    assert calls == ["pick", "move", "plug", "move", "drop"]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("lit", ["go a b", "go b d"]),
        ("not door(b, d)", DETOUR),
        ("energy = 1", ["go a b", "charge", "go b d"]),
    ],
)
def test_planner_adapts_to_a_change_without_restarting_its_step(load_scenario, change, expected):
    summary, decisions = run_scenario(load_scenario(TO_D, **{"world.script": [{"at": 5, "tell": change}]}))
    assert (summary.missions_done, summary.failed_actions, format_actions(decisions)) == (1, 0, expected)


def test_planner_does_not_search_while_its_plan_holds(load_scenario):
    scripts = [], [{"at": 5, "tell": "lit"}, {"at": 15, "tell": "energy = 5"}]
    summaries = [run_scenario(load_scenario(TO_D, **{"world.script": script}))[0] for script in scripts]
    assert summaries[0].effort == summaries[1].effort


def test_planner_avoids_a_failing_call_and_then_plans_with_its_learnt_cost(load_scenario):
    summary, decisions = run_scenario(load_scenario(TO_D, decisions=40, **{"world.failures": {"go(b, d)": 1}}))
    actions = format_actions(decisions)
    assert actions[:7] == ["go a b", *["go b d"] * 3, *DETOUR[1:]]
    assert (summary.missions_failed, "go b d" in actions[-12:]) == (0, False)


def test_mission_fails_without_acting_if_no_plan_exists(load_scenario):
    summary, decisions = run_scenario(load_scenario(TO_D, done="at(d), door(a, d)"))
    assert isinstance(summary.failure, habitree.NoPlanError)
    assert not decisions


def test_mission_that_is_already_done_needs_no_action(load_scenario):
    summary, decisions = run_scenario(load_scenario(TO_D, done="at(a)"))
    assert (summary.missions_done, decisions) == (1, [])


def test_independent_robots_act_concurrently(load_scenario):
    summary, _ = run_scenario(
        load_scenario("""
            objects: {r1: robot, r2: robot}
            facts: {ready: {who: robot}, lifted: {}}
            actions:
              prepare: {params: {who: robot}, by: who, effect: ready(who), duration: 10}
              lift: {by: [r1, r2], when: all(ready(who) for who in robot), effect: lifted, duration: 5}
            done: lifted
            decision: {experts: planner}
        """)
    )
    assert (summary.missions_done, round(summary.clock_seconds)) == (1, 15)


def test_planner_does_not_replace_the_methods(load_scenario):
    text = TO_D + "    tasks: {travel: {methods: {only: {when: lit, do: 'go(a, b), go(b, d)'}}}}\n    mission: travel"
    summary, decisions = run_scenario(load_scenario(text, **{"decision.experts": "htn, planner, habit"}))
    assert (summary.missions_failed, decisions) == (1, [])


PROCEDURES = """
    procedures:
      visit: {params: {where: room}, do: [{achieve: "at(where), lit"}]}
      shortcut: {achieves: at(c), do: ["go(a, b)", charge, "go(b, c)"]}
"""


@pytest.mark.parametrize(
    ("goal", "expected", "progress"),
    [
        ("at(d)", ["go a b", "go b d"], "succeeded"),
        ("not at(a) and energy < 9", ["go a b"], "succeeded"),
        ("at(a)", [], "succeeded"),
        ("visit(b)", ["switch_on", "go a b"], "succeeded"),
        ({"achieve": "lit, at(c)"}, ["switch_on", "go a b", "charge", "go b c"], "succeeded"),
        ("door(a, d)", [], "failed"),
    ],
)
def test_posted_goal_is_planned_where_no_procedure_applies(load_scenario, goal, expected, progress):
    executive, decisions = load_scenario(ROUTES + PROCEDURES).executive(), []
    executive.listeners.append(decisions.append)
    handle = executive.post(goal)
    executive.run()
    assert (format_actions(decisions), handle.progress.value) == (expected, progress)


def test_planned_goal_is_preempted_and_then_planned_from_the_new_facts(load_scenario):
    executive, decisions = load_scenario(ROUTES + PROCEDURES).executive(), []
    executive.listeners.append(decisions.append)
    first = executive.post("at(d)")
    while not decisions:
        executive.tick()
    second = executive.post("at(e)", priority=2)
    executive.run()
    assert [action for action in format_actions(decisions) if action != "go b d"] == DETOUR
    assert first.wait(0)
    assert second.wait(0)


def test_goal_without_a_procedure_needs_the_planner_to_be_listed(load_scenario, get_diagnostics):
    with pytest.raises(habitree.InputError, match="no procedure `achieves` lit"):
        load_scenario(ROUTES + PROCEDURES, **{"decision.experts": "habit"})
    assert (
        "the planner expert needs `done`" in get_diagnostics(ROUTES.replace(", habit", "") + "    rewards: {lit: 1}")[0]
    )


def test_pddl_domain_plans_for_objects_that_are_added_at_run_time():
    executive = habitree.load(EXAMPLES / "pddl/scenario.yaml", overrides={"executive.stay": True}).executive()
    executive.facts.add_object("cellar", "room")
    executive.facts.add_object("soap", "supply")
    executive.facts.tell("socket(store, cellar), lies(soap, cellar)")
    executive.facts.tell("distance(store, cellar) = 1, distance(cellar, store) = 1")
    goal = executive.post("lies(soap, hall)")
    while executive.tick() and not goal.is_over:
        pass
    assert goal.wait(0), goal.reason
    with pytest.raises(habitree.InputError, match="courier"):
        executive.facts.add_object("second", "courier")


def test_procedures_are_invoked_and_triggered_by_a_derived_predicate():
    procedures = {
        "connect": {
            "params": {"r": "room"},
            "achieves": "lit(r)",
            "do": ["move(rosie, store, hall)", "plug(rosie, hall, r)"],
        },
        "leave": {"params": {"r": "room"}, "on": "lit(r)", "when": "socket(hall, r)", "do": "move(rosie, hall, store)"},
        "start": {"do": [{"achieve": "lit(bedroom)"}, {"wait": "at(rosie, store)"}]},
    }
    _, decisions = run_scenario(
        habitree.load(*WARD, overrides={"procedures": procedures, "mission": "start", "done": "false"})
    )
    assert format_actions(decisions) == ["move rosie store hall", "plug rosie hall bedroom", "move rosie hall store"]


def test_derived_invariant_is_monitored():
    script = [{"at": 3, "tell": "not cable(store, hall)"}]
    summary, decisions = run_scenario(habitree.load(*WARD, overrides={"world.script": script}))
    assert format_actions(decisions) == ["pick rosie linen store", "move rosie store hall"]
    assert (summary.missions_failed, summary.clock_seconds < 4) == (1, True)


def test_pddl_domain_without_a_problem_gets_every_object_at_run_time(write_file, load_scenario):
    action = "(:action wake :parameters (?r - robot) :effect (awake ?r))"
    write_file(f"(define (domain d) (:types robot) (:predicates (awake ?r - robot)) {action})", "domain.pddl")
    executive = load_scenario("pddl: {domain: domain.pddl}").executive()
    executive.facts.add_object("leia", "robot")
    goal = executive.post("awake(leia)")
    executive.run()
    assert goal.wait(0), goal.reason


def test_unified_planning_solves_a_numeric_problem():
    up = pytest.importorskip("unified_planning.shortcuts")
    import habitree.decision.htn.engine  # noqa: F401

    room = up.UserType("Room")
    at, energy = up.Fluent("at", where=room), up.Fluent("energy", up.RealType())
    move, charge = up.InstantaneousAction("move", here=room, there=room), up.InstantaneousAction("charge")
    move.add_precondition(up.And(at(move.here), energy >= 2))
    move.add_effect(at(move.here), False)
    move.add_effect(at(move.there), True)
    charge.add_increase_effect(energy, 1)
    problem, rooms = up.Problem("rooms"), [up.Object(name, room) for name in ("Hall", "Lab")]
    problem.add_fluent(at, default_initial_value=False)
    problem.add_fluent(energy, default_initial_value=0)
    problem.add_actions([move, charge])
    problem.add_objects(rooms)
    problem.set_initial_value(at(rooms[0]), True)
    problem.add_goal(at(rooms[1]))
    problem.add_quality_metric(up.MinimizeActionCosts({move: 3, charge: 1}))
    with up.OneshotPlanner(name="habitree", params={"optimal": True}) as planner:
        assert planner.supports(problem.kind)
        result = planner.solve(problem)
    assert (result.status.name, list(map(str, result.plan.actions))) == (
        "SOLVED_OPTIMALLY",
        ["charge", "charge", "move(Hall, Lab)"],
    )
    with up.PlanValidator(name="sequential_plan_validator") as validator:
        assert validator.validate(problem, result.plan)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ["planner", "habit"]),
        ({"decision.explore": True}, ["habit", "model"]),
        ({"rewards.lit": 1}, ["habit", "model"]),
    ],
)
def test_scenario_with_only_a_goal_plans_by_default(load_scenario, settings, expected):
    scenario = load_scenario("facts: {lit: }\nactions: {press: {effect: lit}, hum: {}}\ndone: lit", **settings)
    assert list(scenario.executive().context.meta.expert_names) == expected
