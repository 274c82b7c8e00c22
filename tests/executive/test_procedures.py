"""Goals, bodies, triggers and intentions."""

import threading
from textwrap import dedent

import py_trees
import pytest

import habitree
from habitree import Progress
from tests.executive.mock_robot import HOUSE
from tests.paths import EXAMPLES
from tests.scenario_runner import format_actions, run_scenario

ALARM = EXAMPLES / "procedures/alarm.yaml"


@pytest.fixture
def house(bench):
    return lambda text="", **options: bench(HOUSE + dedent(text), **options)


def test_fact_base_matches_patterns_and_replaces_functional_facts(house):
    robot = house()
    robot.facts.tell("open(lab), open(yard), at(lab)", {"battery": 40, ("alarm",): True}, "battery -= 5")
    assert not robot.facts.holds("alarm")
    robot.executive.tick()
    assert robot.facts.query("open(?door)") == [{"door": "lab"}, {"door": "yard"}]
    assert robot.facts.query("at(?where)") == [{"where": "lab"}]
    assert robot.facts.value("battery") == 35
    assert robot.facts.holds("alarm and battery < 36")


@pytest.mark.parametrize(
    ("update", "cause"),
    [
        ("alram", "did you mean 'alarm'"),
        ({"open(lba)": True}, "did you mean 'lab'"),
        ({"open": True}, "0 arguments"),
        ({"battery": float("nan")}, "finite"),
        ({"alarm": 3}, "True or False"),
    ],
)
def test_invalid_update_rejects_the_whole_call(house, update, cause):
    robot = house()
    with pytest.raises(habitree.InputError, match=cause):
        robot.facts.tell("lit", update)
    robot.executive.tick()
    assert not robot.facts.holds("lit")


def test_concurrent_updates_are_all_applied(house):
    robot = house()

    def send_updates():
        for _ in range(500):
            robot.facts.tell("bumps += 1")
            robot.facts.query("at(?where)")

    threads = [threading.Thread(target=send_updates) for _ in range(4)]
    for thread in threads:
        thread.start()
    while any(thread.is_alive() for thread in threads):
        robot.executive.tick()
    robot.executive.tick()
    assert robot.facts.value("bumps") == 2000


def test_trigger_starts_its_skill_at_the_next_tick(house):
    robot = house("procedures: {visit: {params: {door: room}, on: open(door), when: not alarm, do: go(door)}}")
    robot.post("drive(yard, 9)", priority=0)
    robot.tick_for(1)
    robot.facts.tell("open(lab)")
    robot.executive.tick()
    assert robot.list_events("start", "stop") == ["start drive yard", "stop drive yard", "start drive lab"]


@pytest.mark.parametrize(
    ("trigger", "updates", "expected_count"),
    [
        ("alarm", ["alarm", "alarm", "not alarm", "alarm"], 2),
        ("not alarm", ["alarm", "not alarm"], 1),
        ("battery < 20", ["battery = 30", "battery = 19", "battery = 10"], 1),
        ("alarm and lit", ["alarm", "lit", "open(lab)"], 1),
        ("bump", ["bump", "bump"], 2),
        ("at(hall)", [], 1),
    ],
)
def test_trigger_fires_on_rising_edge(house, trigger, updates, expected_count):
    robot = house(f"procedures:\n  react: {{on: {trigger}, do: beep(0.1)}}").run_until_idle()
    for update in updates:
        robot.facts.tell(update)
        robot.run_until_idle()
    assert robot.list_started_skills() == ["beep"] * expected_count


def test_events_trigger_once_each_and_are_not_stored(house):
    robot = house("procedures: {count: {on: bump, do: [assert: bumps += 1]}}")
    waiting_goal = robot.post({"wait": "bump"})
    robot.tick_for(0.1)
    robot.facts.tell("bump", "bump", "bump")
    robot.run_until_idle()
    assert (robot.facts.value("bumps"), robot.facts.holds("bump")) == (3, False)
    assert waiting_goal.progress is Progress.SUCCEEDED


def test_context_condition_does_not_trigger_and_repeated_trigger_queues_one_run(house):
    robot = house("procedures: {react: {on: alarm, when: lit, do: beep}}")
    robot.facts.tell("alarm")
    robot.run_until_idle().facts.tell("lit")
    assert robot.run_until_idle().list_started_skills() == []
    robot.facts.tell(*["not alarm", "alarm"] * 10)
    assert robot.run_until_idle().list_started_skills() == ["beep", "beep"]


LIGHT_PROCEDURES = """
procedures:
  by_hand: {achieves: lit, choose: {r: room}, when: open(r), do: grip(r), effect: lit}
  open_up: {achieves: lit, do: [assert: open(yard)]}
  shout: {achieves: lit, priority: 3, do: beep, effect: lit}
"""


def test_achieve_tries_each_procedure_once_and_rechecks_applicability(house):
    robot = house(LIGHT_PROCEDURES)
    robot.facts.tell("open(lab)")
    robot.failure_counts = {"beep": 9, "grip lab": 9}
    goal = robot.post({"achieve": "lit"})
    assert robot.run_until_idle().list_started_skills() == ["beep", "grip lab", "grip yard"]
    assert goal.progress is Progress.SUCCEEDED
    second_goal = robot.post({"achieve": "lit"})
    assert len(robot.run_until_idle().list_started_skills()) == 3
    assert second_goal.progress is Progress.SUCCEEDED


def test_achieve_fails_with_the_last_reason_and_no_effects(house):
    robot = house(LIGHT_PROCEDURES)
    robot.failure_counts = {"beep": 9, "grip yard": 9}
    goal = robot.post({"achieve": "lit"})
    robot.run_until_idle()
    assert (goal.progress, robot.facts.holds("lit")) == (Progress.FAILED, False)
    assert goal.reason == "could not achieve lit: grip(yard) failed: grip yard jammed"


def test_procedure_selection_learns_to_avoid_failing_procedure(house):
    robot = house(LIGHT_PROCEDURES, executive={"choice": "learn"})
    robot.facts.tell("open(lab)")
    robot.failure_counts = {"beep": 99}
    robot.post({"loop": 30, "do": [{"retract": "lit"}, {"achieve": "lit"}]})
    assert len(robot.run_until_idle().list_started_skills()) > 30
    assert robot.list_started_skills().count("beep") <= 2


def test_test_statement_runs_applicable_test_procedure(house):
    robot = house("procedures: {peek: {params: {d: room}, tests: open(d), do: [beep(d), retract: open(d)]}}")
    robot.facts.tell("open(lab), lit")
    lit, door = robot.post({"test": "lit"}), robot.post({"test": "open(lab)"})
    assert robot.run_until_idle().list_started_skills() == ["beep lab"]
    assert (lit.progress, door.progress, door.reason) == (
        Progress.SUCCEEDED,
        Progress.FAILED,
        "open(lab) does not hold",
    )


def test_preserve_fails_its_body_when_condition_is_violated(house):
    robot = house()
    goal = robot.post({"preserve": "not alarm", "do": ["drive(lab, 5)", "beep"]})
    robot.tick_for(2)
    robot.facts.tell("alarm")
    assert robot.run_until_idle().list_event_times("stop drive lab") == [2]
    assert (goal.progress, goal.reason, robot.list_started_skills()) == (Progress.FAILED, "alarm holds", ["drive lab"])


CHARGING = "procedures: {charge: {achieves: battery > 50, do: go(dock), effect: battery = 100}}"


def test_maintain_repairs_condition_and_resumes_its_body(house):
    robot = house(CHARGING)
    goal = robot.post({"maintain": "battery > 20", "do": ["go(lab)", "go(yard)", "beep"]})
    robot.tick_for(1.5)
    robot.facts.tell("battery = 10")
    assert robot.run_until_idle().list_started_skills() == [
        "drive lab",
        "drive yard",
        "drive dock",
        "drive yard",
        "beep",
    ]
    assert goal.progress is Progress.SUCCEEDED


def test_maintain_fails_after_repeated_violations(house):
    robot = house(
        "procedures: {light: {achieves: lit, effect: lit}, gust: {on: lit, uses: [], do: [wait: 0.1, retract: lit]}}"
    )
    goal = robot.post({"maintain": "lit", "do": "drive(lab, 5)"})
    robot.run_until_idle()
    assert goal.progress is Progress.FAILED
    assert "20 times with no successful step" in goal.reason


@pytest.mark.parametrize(
    ("statement", "failures", "expected_starts", "expected_seconds", "expected_progress"),
    [
        ({"parallel": ["drive(lab, 2)", "grip"]}, {}, ["drive lab", "grip"], 2, "succeeded"),
        ({"parallel": "drive(lab), drive(yard)"}, {}, ["drive lab", "drive yard"], 2, "succeeded"),
        ({"parallel": ["drive(lab, 5)", "grip"]}, {"grip": 1}, ["drive lab", "grip"], 1, "failed"),
        ({"choice": ["grip", "beep", "drive"]}, {"grip": 1}, ["grip", "beep"], 2, "succeeded"),
        ({"sequence": ["grip", "beep"]}, {"grip": 1}, ["grip"], 1, "failed"),
        ({"loop": 3, "do": "beep"}, {}, ["beep"] * 3, 3, "succeeded"),
        ({"while": "bumps < 2", "do": ["beep", {"assert": "bumps += 1"}]}, {}, ["beep"] * 2, 2, "succeeded"),
        ({"retry": 2, "do": "grip"}, {"grip": 2}, ["grip"] * 3, 3, "succeeded"),
        ({"retry": 2, "do": "grip"}, {"grip": 3}, ["grip"] * 3, 3, "failed"),
        ({"retry": 1, "do": [{"timeout": 2, "do": "grip(9)"}]}, {}, ["grip"] * 2, 4, "failed"),
        ({"timeout": 2, "do": [{"loop": "forever", "do": [{"test": "at(hall)"}]}]}, {}, [], 2, "failed"),
        ([{"wait": 2}, {"sleep": "battery / 100"}, {"skill": "beep"}], {}, ["beep"], 4, "succeeded"),
        ("go(hall)", {}, [], 0, "failed"),
    ],
)
def test_control_statements_have_expected_steps_duration_and_result(
    house, statement, failures, expected_starts, expected_seconds, expected_progress
):
    robot = house()
    robot.failure_counts = failures
    goal = robot.post(statement)
    assert robot.run_until_idle().list_started_skills() == expected_starts
    assert goal.progress.value == expected_progress
    assert robot.clock.now() == pytest.approx(expected_seconds, abs=0.15)
    assert not robot.active_skills


def test_intentions_are_scheduled_by_resource_and_priority(house):
    robot = house()
    robot.post({"timeout": 4, "do": ["drive(lab)", "drive(yard)", {"wait": 1}, "grip(0.2)"]})
    beep_goal = robot.post("beep(3)")
    robot.tick_for(1.5)
    robot.post("drive(dock, 10)", priority=5)
    robot.post("drive(hall)", priority=5)
    assert robot.run_until_idle().list_started_skills() == [
        "drive lab",
        "beep",
        "drive yard",
        "drive dock",
        "drive hall",
        "drive yard",
        "grip",
    ]
    assert (beep_goal.progress, robot.list_event_times("done beep")) == (Progress.SUCCEEDED, [3])


def test_python_procedure_yields_statements_and_catches_their_failures(house):
    observations = []

    @habitree.procedure(params={"door": "room"}, on="open(door)", priority=3)
    def inspect(door, facts):
        try:
            yield "go(door)"
            yield {"timeout": 0.5, "do": "grip"}
        except habitree.FailureError as failure:
            observations.append((door, str(failure), facts.holds(f"at({door})")))
            yield py_trees.behaviours.Success("fine")
            yield "beep"

    robot = house(procedures=[inspect])
    robot.facts.tell("open(lab)")
    assert robot.run_until_idle().list_started_skills() == ["drive lab", "grip", "beep"]
    assert observations == [("lab", "grip timed out after 0.5 s", True)]


def test_infinite_recursion_fails_the_goal(house):
    robot = house("procedures: {again: {do: again}}")
    goal = robot.post("again")
    robot.run_until_idle()
    assert "nested more than" in goal.reason


class CountdownBehaviour(py_trees.behaviour.Behaviour):
    def __init__(self, name, count, log):
        super().__init__(name)
        self.count, self.log = count, log

    def setup(self, **kwargs):
        self.log.append(f"setup {self.name} {kwargs}")

    def initialise(self):
        self.remaining_count = self.count
        self.log.append(f"begin {self.name}")

    def update(self):
        self.remaining_count -= 1
        return py_trees.common.Status.RUNNING if self.remaining_count else py_trees.common.Status.SUCCESS

    def terminate(self, new_status):
        self.log.append(f"{new_status.value.lower()} {self.name}")


def test_user_subtree_is_set_up_and_resumes_after_suspension(house):
    robot, log = house(), []
    robot.executive.tree.setup(node="ros")
    goal = robot.post(
        py_trees.composites.Sequence("both", True, [CountdownBehaviour("a", 5, log), CountdownBehaviour("b", 100, log)])
    )
    robot.tick_for(0.5)
    robot.post("beep", priority=2)
    robot.run_until_idle()
    assert log[:2] == ["setup a {'node': 'ros'}", "setup b {'node': 'ros'}"]
    assert log[2:] == ["begin a", "success a", "begin b", "invalid b", "begin b", "success b"]
    assert goal.progress is Progress.SUCCEEDED


def test_executive_runs_as_behaviour_in_user_tree(house):
    robot = house("procedures: {tour: {do: [go(lab), go(yard)]}}\nmission: tour")
    robot.braking_seconds = {"drive": 0.3}
    override = py_trees.behaviours.Failure("override")
    tree = py_trees.trees.BehaviourTree(py_trees.composites.Selector("mine", False, [override, robot.executive.root]))
    while robot.clock.now() < 1.6:
        tree.tick()
    tree.root.replace_child(override, running := py_trees.behaviours.Running("override"))
    tree.tick()
    assert not robot.active_skills
    tree.root.remove_child(running)
    tree.tick()
    while tree.root.status is py_trees.common.Status.RUNNING:
        tree.tick()
    assert tree.root.status is py_trees.common.Status.SUCCESS
    assert robot.list_started_skills() == ["drive lab", "drive yard", "drive yard"]


def test_two_executives_share_no_state():
    scenario = habitree.load(ALARM, overrides={"world.script": []})
    unaffected, alarmed = scenario.executive(), scenario.executive()
    alarmed.facts.tell("alarm")
    while unaffected.tick() | alarmed.tick():
        pass
    assert (unaffected.summary.reward, unaffected.facts.holds("alarm")) == (1, False)
    assert alarmed.facts.holds("alarm and at(turtle, dock)")
    assert not py_trees.blackboard.Blackboard.clients


def test_alarm_suspends_mission_which_then_resumes():
    summary, decisions = run_scenario(ALARM)
    steps = [(decision.expert, decision.outcome.value) for decision in decisions]
    assert [
        (expert, action, outcome) for (expert, outcome), action in zip(steps, format_actions(decisions), strict=True)
    ][2:] == [
        ("htn", "go turtle kitchen office", "suspended"),
        ("procedure", "go turtle kitchen dock", "succeeded"),
        ("htn", "go turtle dock office", "succeeded"),
        ("htn", "hand_over turtle customer coffee office", "succeeded"),
    ]
    assert (summary.reward, round(decisions[-2].time)) == (1, 100)


def test_simulation_deadlock_is_reported():
    summary, _ = run_scenario(ALARM, world={"script": [{"at": 1, "tell": "alarm"}]})
    assert "make_way is stuck at `wait not alarm`" in str(summary.failure)


def test_step_succeeds_when_its_effect_triggers_preemption(load_scenario):
    text = "include: fetch-coffee\nprocedures: {rest: {on: 'holds(turtle, coffee)', uses: robot, do: [wait: 10]}}"
    summary, decisions = run_scenario(load_scenario(text))
    assert [decision.outcome.value for decision in decisions] == ["succeeded"] * 4
    assert round(summary.clock_seconds) == 68


def test_mutually_triggering_procedures_raise_limit_error(load_scenario, monkeypatch):
    monkeypatch.setattr("habitree.trees.root.MAX_ZERO_TIME_TICKS", 500)
    text = "facts: {p: }\ninitially: p\nprocedures: {off: {on: p, do: [retract: p]}, on: {on: not p, do: [assert: p]}}"
    with pytest.raises(habitree.LimitError, match="livelock"):
        run_scenario(load_scenario(text))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("procedures: {p: {on: alram, do: go(lab)}}", "did you mean 'alarm'?"),
        ("procedures: {p: {do: [achive: lit]}}", "did you mean 'achieve'?"),
        ("procedures: {p: {do: [achieve: lit]}}", "no procedure `achieves` lit"),
        ("procedures: {p: {do: [timeout: 3]}}", "`timeout` needs `do`"),
        ("procedures: {p: {do: [{wait: lit, test: lit}]}}", "start each with a dash"),
        ("procedures: {p: {do: [{loop: 1.5, do: p}]}}", "a whole number"),
        ("procedures: {p: {do: {wait: lit}}}", "expected a list"),
        ("procedures: {p: {do: p(lab)}}", "takes 0 arguments"),
        ("procedures: {p: {do: [skill: dance]}}", "unknown skill 'dance'"),
        ("procedures: {p: {do: [behaviour: Blink]}}", "package.module:name"),
        ("procedures: {p: {uses: bsae}}", "did you mean 'base'?"),
        ("procedures: {go: {}}", "already in use"),
        ("procedures: {p: {on: lit, achieves: lit}}", "at most one of `on`, `achieves` and `tests`"),
        ("world: {script: [{at: 1, tell: alram}]}", "did you mean 'alarm'?"),
        ("world: {kind: python, skills: {driev: my:drive}}", "needs the skill 'drive'; there is 'driev'"),
    ],
)
def test_procedure_errors_are_reported_on_load(get_diagnostics, text, cause):
    domain = HOUSE.replace("{base: drive, arm: grip, speaker: beep}", "{base: go}").lstrip()
    diagnostics = get_diagnostics(domain + text)
    assert diagnostics[0].startswith(f"{domain.count(chr(10)) + 1}: ")
    assert cause in diagnostics[0]


def test_event_during_suspension_reaches_preserve_and_wait(house):
    robot = house("procedures: {back_off: {on: bump, do: drive(hall)}}")
    guarded_goal, waiting_goal = robot.post({"preserve": "not bump", "do": "go(lab)"}), robot.post({"wait": "bump"})
    robot.tick_for(0.5)
    robot.executive.pause()
    robot.facts.tell("bump")
    robot.tick_for(0.5)
    robot.executive.resume()
    assert robot.run_until_idle().list_started_skills() == ["drive lab", "drive hall"]
    assert (guarded_goal.progress, waiting_goal.progress) == (Progress.FAILED, Progress.SUCCEEDED)


def test_trigger_that_ends_before_its_procedure_starts_runs_no_skill(house):
    robot = house("procedures: {flee: {on: alarm, do: go(dock)}}")
    robot.executive.pause()
    robot.facts.tell("alarm")
    robot.tick_for(1)
    robot.facts.tell("not alarm")
    robot.executive.resume()
    assert robot.run_until_idle().list_started_skills() == []


def test_event_burst_queues_one_extra_run(house):
    robot = house("procedures: {back_off: {on: bump, do: drive(hall)}}")
    robot.facts.tell(*["bump"] * 5000)
    assert robot.run_until_idle().list_started_skills() == ["drive hall"] * 2


def test_wait_only_procedure_with_priority_stops_the_robot(house):
    robot = house("procedures: {freeze: {on: alarm, priority: 100, do: [wait: not alarm]}}")
    robot.post("drive(lab, 9)")
    robot.tick_for(1)
    robot.facts.tell("alarm")
    robot.tick_for(1)
    assert not robot.active_skills


def test_behaviour_and_skill_are_mutually_exclusive(house):
    robot, log = house(), []
    robot.post({"parallel": [CountdownBehaviour("spin", 100, log), "go(lab)"]})
    assert robot.run_until_idle().list_event_times("start drive lab") == [1]


def test_infinite_loop_fails_after_consecutive_step_failures(house):
    robot = house()
    goal = robot.post({"loop": "forever", "do": [{"choice": ["go(hall)", {"wait": 1}]}]})
    robot.run_until_idle()
    assert goal.reason.startswith("20 steps in a row have failed; last, go(hall) was refused")


def test_only_infinite_loops_are_cancelled_at_mission_end(house):
    robot = house("""
        procedures:
          work: {do: go(lab)}
          blink: {on: at(hall), do: [{loop: forever, do: beep}]}
          tidy: {on: at(lab), do: [go(dock), {choice: [{timeout: 2, do: [{loop: forever, do: grip}]}, go(yard)]}]}
        mission: work
    """)
    assert robot.executive.run().failure is None
    assert robot.facts.holds("at(yard)")


def test_python_body_with_wrong_signature_is_refused_before_the_run(house):
    def visit(room):
        yield "go(room)"

    with pytest.raises(habitree.InputError, match=r"visit\(room\) cannot be called"):
        house(procedures=[visit])
