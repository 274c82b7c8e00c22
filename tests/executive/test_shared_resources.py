"""`shared_resources` and `acquires`: validation, the planner's schedule, and the grants at run time."""

import pytest

from habitree import Progress
from habitree.behaviours.runtime.shared_resources import MAX_OVERTAKE_COUNT
from tests.executive.test_fleet import Fleet
from tests.executive.test_journal import copy_journal

BUILDING = """
types: [lift]
objects: {r1: robot, r2: robot, r3: robot, left: lift, right: lift}
facts: {alarm: {who: robot}, hungry: {who: robot}, fire: , powered: {which: lift}, ready: }
shared_resources:
  cabin: {params: {which: lift}}
  charger: {capacity: 2}
actions:
  drive: {params: {who: robot}, by: who, duration: 10}
  ride: {params: {who: robot, which: lift}, by: who, duration: 100, acquires: cabin(which)}
  call: {params: {who: robot, which: lift}, by: who, when: powered(which), duration: 10}
  charge: {params: {who: robot}, by: who, duration: 50, acquires: charger}
  prepare: {params: {who: robot, which: lift}, by: who, effect: ready, duration: 10, acquires: cabin(which)}
  finish: {params: {who: robot}, by: who, when: ready, duration: 10}
tasks:
  travel:
    params: {who: robot, which: lift}
    acquires: cabin(which)
    methods: {only: {do: [drive(who), "call(who, which)", "ride(who, which)"]}}
  transfer:
    params: {who: robot, first: lift, second: lift}
    acquires: cabin(first)
    methods: {only: {do: [drive(who), "ride(who, second)"]}}
  commute:
    params: {who: robot}
    methods: {by_lift: {do: "travel(who, left)"}, on_foot: {do: [drive(who), drive(who), drive(who)]}}
  load:
    params: {who: robot}
    acquires: cabin(left)
    methods: {only: {do: [drive(who), finish(who)]}}
  convoy:
    acquires: cabin(left)
    methods: {only: {overlap: true, do: ["ride(r1, left)", "ride(r2, left)"]}}
procedures:
  evacuate: {params: {who: robot}, on: alarm(who), do: ["ride(who, left)", retract: alarm(who)]}
  detour: {params: {who: robot}, on: hungry(who), do: ["ride(who, right)", retract: hungry(who)]}
initially: powered(left), powered(right)
"""


@pytest.fixture
def create_fleet(load_scenario):
    return lambda **overrides: Fleet(load_scenario(BUILDING, **{"decision.experts": "htn", **overrides}))


def list_end_times(fleet):
    return [fleet.list_steps(robot)[-1][1] for robot in ("r1", "r2", "r3") if fleet.list_steps(robot)]


def test_capacity_limits_the_holders_and_waiting_is_no_timeout(create_fleet):
    fleet = create_fleet()
    goals = [fleet.post(f"charge({robot})") for robot in ("r1", "r2", "r3")]
    fleet.tick_until(45)
    assert goals[2].reason == "waits for charger, held by r1, r2"
    usage = {"name": "charger", "capacity": 2, "holders": ["r1", "r2"], "waiters": ["r3"]}
    assert fleet.executive.context.shared_resources.describe_usage() == [usage]
    assert not fleet.run().failure
    assert list_end_times(fleet) == [50, 50, 100]


@pytest.mark.parametrize(("priority", "expected"), [(1, [120, 240, 360]), (3, [120, 360, 240])])
def test_task_holds_throughout_and_waiters_follow_by_priority_and_age(create_fleet, priority, expected):
    fleet = create_fleet()
    for index, robot in enumerate(["r1", "r2", "r3"]):
        fleet.post(f"travel({robot}, left)", priority if robot == "r3" else 1)
        fleet.tick_until(index + 1)
    fleet.run()
    assert list_end_times(fleet) == expected


def test_stream_of_urgent_goals_does_not_starve_another(create_fleet):
    fleet = create_fleet()
    for robot in ["r1", "r2"] * 20:
        fleet.post(f"ride({robot}, left)", priority=5)
    fleet.post("ride(r3, left)")
    fleet.run()
    assert list_end_times(fleet)[2] <= 100 * (MAX_OVERTAKE_COUNT + 3)


def test_opposite_nested_acquisitions_do_not_deadlock(create_fleet):
    fleet = create_fleet()
    fleet.post("transfer(r1, left, right)")
    fleet.post("transfer(r2, right, left)")
    assert not fleet.run().failure
    assert list_end_times(fleet) == [110, 220]


def test_preempted_robot_keeps_its_resource_and_its_procedure_may_use_it(create_fleet):
    fleet = create_fleet()
    fleet.post("travel(r1, left)")
    fleet.post("ride(r2, left)", priority=0)
    fleet.tick_until(0.5)
    fleet.tick_until(150)
    fleet.post("ride(r3, left)", priority=9)
    fleet.facts.tell("alarm(r1)")
    assert not fleet.run().failure
    assert list_end_times(fleet) == [350, 100, 450]


def test_unforeseen_deadlock_fails_one_goal_with_its_cause(create_fleet):
    fleet = create_fleet()
    first, second = fleet.post("travel(r1, left)"), fleet.post("transfer(r2, right, left)")
    fleet.tick_until(15)
    fleet.facts.tell("hungry(r1)")
    fleet.run()
    assert (first.progress, second.progress) == (Progress.SUCCEEDED, Progress.FAILED)
    assert "deadlock: it waits for cabin(left), held by r1" in second.reason


@pytest.mark.parametrize("ending", ["withdrawal", "failure", "repair"])
def test_resource_is_released_when_its_task_ends_early(create_fleet, ending):
    fleet = create_fleet()
    goal = fleet.post("commute(r1)" if ending == "repair" else "travel(r1, left)")
    fleet.tick_until(1)
    fleet.post("ride(r2, left)")
    fleet.tick_until(5)
    if ending == "withdrawal":
        goal.withdraw()
    else:
        fleet.facts.tell("not powered(left)")
    fleet.run()
    assert fleet.list_steps("r2")[0][1] <= 110
    assert (goal.progress is Progress.SUCCEEDED) == (ending == "repair")


@pytest.mark.parametrize("body", ["travel(r1, left)", "ride(r1, left)", "ascend(r1)"])
@pytest.mark.parametrize("ending", ["withdrawal", "timeout", "failure", "restart"])
def test_resource_is_held_until_the_finally_has_ended(load_scenario, tmp_path, body, ending):
    overrides = {"actions.ride.while": "powered(left)", "actions.prepare.duration": 1}
    ascend = {"params": {"who": "robot"}, "methods": {"only": {"do": "ride(who, left)"}}}
    scenario = load_scenario(BUILDING, **overrides, **{"tasks.ascend": ascend})
    fleet = Fleet(scenario, journal=tmp_path / "run.db")
    statement = {"finally": ["drive(r1)", "drive(r1)"], "do": [body]}
    goal = fleet.post({"timeout": 50, "do": [statement]} if ending == "timeout" else statement)
    fleet.post({"sequence": [{"wait": 5}, "prepare(r2, left)"]})
    if ending != "timeout":
        fleet.post({"sequence": [{"wait": 30}, {"assert": "fire"}]})
        while not fleet.facts.holds("fire"):
            fleet.executive.tick()
        goal.withdraw() if ending == "withdrawal" else fleet.facts.tell("not powered(left)")
    if ending == "restart":
        while "drive" not in str(fleet.records[-1].step):
            fleet.executive.tick()
        fleet.executive.tick()
        path = copy_journal(tmp_path / "run.db", tmp_path / "copy.db")
        fleet.executive.stop()
        fleet = Fleet(scenario, journal=path)
    fleet.run()
    assert fleet.list_steps("r1")[-1][0] == "drive(r1)"
    assert list_end_times(fleet)[1] == list_end_times(fleet)[0] + 1


@pytest.mark.parametrize("is_cancelled_before", [False, True])
def test_withdrawal_frees_the_resource_of_an_unavailable_robot_before_its_finally(create_fleet, is_cancelled_before):
    fleet = create_fleet()
    goal = fleet.post({"finally": ["drive(r1)"], "do": ["ride(r1, left)"]})
    waiter = fleet.post("ride(r2, left)")
    while not fleet.records:
        fleet.executive.tick()
    if is_cancelled_before:
        goal.withdraw()
        fleet.executive.tick()
    fleet.executive.set_robot_availability("r1", False)
    fleet.executive.tick()
    assert waiter.reason == "waits for cabin(left), held by r1"
    fleet.executive.cancel_intention(goal.id)
    fleet.run()
    assert waiter.progress is Progress.SUCCEEDED


def test_finally_may_use_the_resource_for_another_robot(create_fleet):
    fleet = create_fleet()
    body = {"timeout": 5, "do": ["ride(r1, left)"]}
    fleet.post({"finally": ["drive(r1)", "ride(r2, left)"], "do": [body]})
    fleet.run()
    assert list_end_times(fleet) == [15, 115]


def test_failure_that_is_handled_inside_a_finally_statement_releases_at_once(create_fleet):
    fleet = create_fleet()
    attempt = {"choice": [{"timeout": 5, "do": ["ride(r1, left)"]}, {"wait": 500}]}
    fleet.post({"finally": ["drive(r1)"], "do": [attempt]})
    fleet.post("ride(r2, left)")
    fleet.run()
    assert list_end_times(fleet) == [515, 105]


def test_repair_that_keeps_a_task_keeps_its_resource(create_fleet):
    fleet = create_fleet(**{"world.failures": {"call": 0.9}})
    fleet.post("travel(r1, left)")
    fleet.tick_until(1)
    fleet.post("ride(r2, left)", priority=9)
    fleet.run()
    assert fleet.list_steps("r1", "failed")
    assert list_end_times(fleet)[1] == list_end_times(fleet)[0] + 100


def test_object_added_at_run_time_is_its_own_resource(create_fleet):
    fleet = create_fleet()
    fleet.facts.add_object("spare", "lift")
    for call in ("ride(r1, spare)", "ride(r2, spare)", "ride(r3, left)"):
        fleet.post(call)
    fleet.run()
    assert list_end_times(fleet) == [100, 200, 100]


@pytest.mark.parametrize(
    ("mission", "duration"),
    [
        ("charge(r1), charge(r2), charge(r3)", 100),
        ("drive(r1), ride(r1, left), ride(r2, left), ride(r3, right)", 200),
        ("transfer(r1, left, right), transfer(r2, right, left)", 220),
        ("drive(r2), prepare(r2, left), load(r1)", 40),
        ("convoy", 200),
    ],
)
def test_schedule_counts_the_waiting_and_agrees_with_the_execution(load_scenario, mission, duration):
    scenario = load_scenario(BUILDING, mission=mission, overlap=True)
    assert scenario.plan().duration == duration
    summary = Fleet(scenario).run()
    assert not summary.failure
    assert summary.clock_seconds == pytest.approx(duration, abs=0.5)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("acquires: charger", "acquires: chargr", "unknown shared resource 'chargr'"),
        ("acquires: charger", "acquires: fire", "'fire' is a fact, but a shared resource is needed here"),
        ("acquires: cabin(first)", "acquires: cabin", "takes 1 argument"),
        ("acquires: cabin(first)", "acquires: cabin(who)", "must be a lift"),
        ("capacity: 2", "capacity: 0", "capacity"),
        ("cabin: {params: {which: lift}}", "cabin: {params: {which: lft}}", "unknown type 'lft'"),
    ],
)
def test_invalid_declaration_is_reported_once(get_diagnostics, old, new, message):
    (diagnostic,) = get_diagnostics(BUILDING.replace(old, new))
    assert message in diagnostic
