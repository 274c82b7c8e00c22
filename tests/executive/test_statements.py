import json

import jsonschema
import pytest

import habitree
from habitree import InputError, Progress
from habitree.cli.json_schema import build_scenario_schema
from tests.executive.mock_robot import HOUSE

GUARDED_DRIVE = {"finally": "grip", "do": "drive(lab, 5)"}


@pytest.fixture
def robot(bench):
    return bench(HOUSE, **{"executive.stay": True})


def run_goal(robot, statement):
    goal = robot.post(statement)
    robot.run_until_idle()
    return goal


@pytest.mark.parametrize(
    ("statement", "started"),
    [
        ({"if": "at(hall)", "then": ["go(lab)", "beep"], "else": "grip"}, ["drive lab", "beep"]),
        ({"if": "at(lab)", "then": "beep", "else": "grip"}, ["grip"]),
        ({"if": "at(lab)", "then": "beep"}, []),
        ({"loop": 2, "do": [{"if": "at(hall)", "then": "go(lab)", "else": "beep"}]}, ["drive lab", "beep"]),
    ],
)
def test_if_runs_branch_selected_at_its_start(robot, statement, started):
    assert run_goal(robot, statement).progress is Progress.SUCCEEDED
    assert robot.list_started_skills() == started


def test_failure_of_then_does_not_run_else(robot):
    goal = run_goal(robot, {"if": "at(hall)", "then": [{"fail": "door shut, again"}], "else": "beep"})
    assert (goal.progress, goal.reason, robot.log) == (Progress.FAILED, "door shut, again", [])


@pytest.mark.parametrize(("failure_count", "progress"), [(0, Progress.SUCCEEDED), (1, Progress.FAILED)])
def test_first_branch_to_end_decides_race(robot, failure_count, progress):
    robot.failure_counts["beep"] = failure_count
    assert run_goal(robot, {"race": ["drive(lab, 5)", "beep"]}).progress is progress
    assert robot.list_event_times("stop drive lab") == [1]


@pytest.mark.parametrize(("seconds", "start_times"), [(1, [0, 2, 4, 6]), (3, [0, 3, 6])])
def test_every_keeps_its_rate_and_never_overlaps(robot, seconds, start_times):
    run_goal(robot, {"race": [{"every": 2, "do": f"beep({seconds})"}, {"wait": 6.5}]})
    assert robot.list_event_times("start beep") == start_times


def test_every_does_not_catch_up_after_suspension(robot):
    robot.post({"every": 1, "do": "beep(0.1)"})
    robot.tick_for(0.5)
    robot.post({"sequence": ["beep(0)", {"wait": 4}]}, priority=2)
    robot.tick_for(5.5)
    assert robot.list_event_times("start beep") == [0, 0.5, 4.5, 5.5]


@pytest.mark.parametrize(
    ("statement", "progress"),
    [
        ({"finally": "grip", "do": "drive(lab)"}, Progress.SUCCEEDED),
        ({"choice": [{"finally": "grip", "do": ["drive(lab)", {"fail": "stuck"}]}, {"wait": 0}]}, Progress.SUCCEEDED),
        ({"race": [GUARDED_DRIVE, {"wait": 1}]}, Progress.SUCCEEDED),
        ({"timeout": 1, "do": [GUARDED_DRIVE]}, Progress.FAILED),
        ({"parallel": [GUARDED_DRIVE, {"sequence": [{"wait": 1}, {"fail": "stuck"}]}]}, Progress.FAILED),
        ({"preserve": "not alarm", "do": [GUARDED_DRIVE]}, Progress.FAILED),
        ({"race": ["guarded", {"wait": 1}]}, Progress.SUCCEEDED),
        ({"race": ["guarded_in_python", {"wait": 1}]}, Progress.SUCCEEDED),
    ],
)
def test_cleanup_runs_once_after_braking_and_before_next_statement(bench, statement, progress):
    @habitree.procedure()
    def guarded_in_python():
        yield GUARDED_DRIVE

    overrides = {"procedures.guarded.do": [GUARDED_DRIVE], "world.script": [{"at": 1, "tell": "alarm"}]}
    robot = bench(HOUSE, [guarded_in_python], **overrides)
    robot.braking_seconds["drive"] = 0.5
    goal = run_goal(robot, {"finally": "beep", "do": [statement]})
    assert goal.progress is progress
    assert robot.list_started_skills() == ["drive lab", "grip", "beep"]
    assert (robot.list_event_times("start grip"), robot.list_event_times("start beep")) == ([1.5], [2.5])


@pytest.mark.parametrize("seconds", [0.5, 5.5, 6.5])
@pytest.mark.parametrize("ending", ["withdraw", "stop", "exception"])
def test_nested_cleanups_run_to_their_end_once_and_innermost_first(robot, ending, seconds):
    goal = robot.post({"finally": "beep", "do": [GUARDED_DRIVE]})
    robot.tick_for(seconds)
    if ending == "withdraw":
        goal.withdraw()
        robot.run_until_idle()
    elif ending == "exception":
        robot.executive.context.world.sense = lambda: 1 / 0
        with pytest.raises(ZeroDivisionError):
            robot.executive.tick()
    else:
        robot.executive.stop()
    assert [event for event in robot.list_events("done") if "drive" not in event] == ["done grip", "done beep"]
    assert len(robot.list_started_skills()) == 3
    assert (goal.progress, robot.active_skills) == (Progress.WITHDRAWN, [])


def test_suspension_does_not_run_cleanup_and_preempted_cleanup_waits(robot):
    goal = robot.post(GUARDED_DRIVE)
    robot.tick_for(1)
    robot.post("drive(dock, 3)", priority=2)
    robot.tick_for(1)
    goal.withdraw()
    robot.tick_for(1)
    assert goal.progress is Progress.SUSPENDED
    robot.run_until_idle()
    assert (goal.progress, robot.list_event_times("start grip")) == (Progress.WITHDRAWN, [4])


def test_cleanup_of_statement_that_never_started_does_not_run(robot):
    run_goal(robot, {"race": [{"test": "at(hall)"}, GUARDED_DRIVE]})
    assert robot.log == []


def test_failed_cleanup_is_reported_and_outer_one_still_runs(robot):
    goal = run_goal(robot, {"finally": "beep", "do": [{"finally": [{"fail": "leak"}], "do": [{"fail": "stuck"}]}]})
    assert (goal.reason, robot.list_started_skills()) == ("stuck; `finally` failed: leak", ["beep"])


def test_cleanup_that_never_ends_does_not_block_shutdown(bench):
    robot = bench(HOUSE, **{"executive.cleanup_within": 2, "executive.stay": True})
    goal = robot.post({"finally": "beep", "do": [{"finally": "grip(100)", "do": "drive(lab)"}]})
    robot.tick_for(0.5)
    robot.executive.stop()
    assert goal.reason.endswith("`finally` failed: it exceeded executive.cleanup_within (2 s)")
    assert (robot.list_event_times("stop grip"), robot.list_event_times("done beep")) == ([2.5], [3.5])


@pytest.mark.parametrize("overrides", [{"done": "at(lab)"}, {"decisions": 1}])
def test_cleanup_runs_when_mission_ends_early(bench, overrides):
    body = [{"finally": "grip", "do": ["go(lab)", "go(dock)"]}]
    robot = bench(HOUSE, mission="trip", **{"procedures.trip.do": body}, **overrides)
    robot.executive.run()
    assert robot.list_events("done") == ["done drive lab", "done grip"]


def test_run_ends_although_infinite_loop_has_preempted_cleanup_of_mission(bench):
    roam = {"on": "lit", "do": [{"every": 2, "do": "drive(yard)"}]}
    script = [{"at": 1, "tell": "lit"}, {"at": 2, "tell": "alarm"}]
    overrides = {"procedures.trip.do": [GUARDED_DRIVE], "procedures.roam": roam, "world.script": script}
    robot = bench(HOUSE, mission="trip", done="alarm", **overrides)
    robot.tick_for(10)
    assert (robot.executive.root.final_status.name, robot.list_event_times("done grip")) == ("SUCCESS", [3])


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ({"if": "lit", "do": "beep"}, "`if` needs `then`"),
        ({"if": "lit", "then": "beep", "do": "beep"}, "`if` takes no `do`"),
        ({"while": "lit", "do": "beep", "else": "beep"}, "`while` takes no `else`"),
        ({"else": "beep"}, "expected one goal or keyword"),
        ({"if": "lit", "then": "beep", "else": "bep"}, "did you mean 'beep'"),
        ({"finally": "beep"}, "`finally` needs `do`"),
        ({"finally": "go(attic)", "do": "beep"}, "unknown object 'attic'"),
        ({"every": 0, "do": "beep"}, "more than zero"),
        ({"race": []}, "at least one statement"),
    ],
)
def test_invalid_statement_is_refused_in_file_and_in_post(bench, robot, statement, cause):
    with pytest.raises(InputError, match=cause):
        robot.post(statement)
    with pytest.raises(InputError, match=cause):
        bench(HOUSE, **{"procedures.invalid.do": [statement]})


def test_statements_are_in_json_schema_and_tree(robot):
    branch = {"if": "at(hall)", "then": [GUARDED_DRIVE], "else": [{"fail": "lost"}]}
    statement = {"race": [{"every": 2, "do": "beep"}, branch]}
    scenario = {"procedures": {"all": {"do": [statement]}}, "actions": {"weld": {"while": "lit"}}}
    jsonschema.validate(json.loads(json.dumps(scenario)), build_scenario_schema())
    robot.post(statement)
    robot.tick_for(0.1)
    assert all(name in robot.executive.text() for name in ["/_/ race", "every 2", "if at(hall)", "finally", "cleanup"])
