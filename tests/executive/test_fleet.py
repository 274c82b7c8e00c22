"""Reservations per robot, isolation of a robot, and concurrency control between the plans of different robots."""

import pytest

import habitree
from habitree import Progress

WAREHOUSE = """
types: [item]
objects: {r1: robot, r2: robot, r3: robot, a: item, b: item, c: item}
facts:
  stocked: {what: item}
  holds: {who: robot, what: item}
  shipped: {what: item}
  low: {who: robot}
  charging: {who: robot}
  lit:
actions:
  drive: {params: {who: robot}, by: who, when: not charging(who), duration: 40}
  pick:
    params: {who: robot, what: item}
    by: who
    when: stocked(what)
    effect: not stocked(what), holds(who, what)
    duration: 10
  ship:
    params: {who: robot, what: item}
    by: who
    when: holds(who, what), not charging(who)
    effect: not holds(who, what), shipped(what)
    duration: 50
  charge: {params: {who: robot}, by: who, effect: not low(who), duration: 30}
  switch_on: {params: {who: robot}, by: who, effect: lit}
  switch_off: {params: {who: robot}, by: who, effect: not lit}
  read: {params: {who: robot}, by: who, when: lit, duration: 20}
  develop: {params: {who: robot}, by: who, when: not lit, duration: 20}
tasks:
  deliver:
    params: {who: robot, what: item}
    methods: {only: {do: [drive(who), "pick(who, what)", "ship(who, what)"]}}
  deliver_any:
    params: {who: robot}
    methods: {only: {choose: {what: item}, when: stocked(what), do: "deliver(who, what)"}}
  order:
    params: {what: item}
    methods: {only: {choose: {who: robot}, do: "deliver(who, what)"}}
  study:
    params: {who: robot}
    methods: {as_is: {do: read(who)}, switch: {do: [switch_on(who), read(who)]}}
  print_photo:
    params: {who: robot}
    methods: {as_is: {do: develop(who)}, switch: {do: [switch_off(who), develop(who)]}}
procedures:
  recharge:
    params: {who: robot}
    on: low(who)
    do: [assert: charging(who), charge(who), retract: charging(who)]
initially: stocked(a), stocked(b), stocked(c)
"""


class Fleet:
    """An executive on the symbolic world that records its steps."""

    def __init__(self, scenario, journal=None):
        self.executive = scenario.executive(seed=0, journal=journal)
        self.post, self.facts, self.records = self.executive.post, self.executive.facts, []
        self.executive.context.step_listeners.append(self.records.append)

    def tick_until(self, end_time):
        clock = self.executive.clock
        while not self.executive.context.episode or not clock.has_reached(end_time):
            self.executive.tick()

    def run(self):
        return self.executive.run()

    def list_steps(self, robot, outcome="succeeded"):
        """Return the name and the rounded end time of each step of `robot` that had `outcome`."""
        records = (record for record in self.records if record.outcome and record.outcome.value == outcome)
        return [(str(record.step), round(record.end_time)) for record in records if robot in record.step.robots]


@pytest.fixture
def create_fleet(load_scenario):
    return lambda text="", **overrides: Fleet(load_scenario(WAREHOUSE + text, **overrides))


def test_goals_of_different_robots_run_concurrently_and_those_of_one_robot_in_turn(create_fleet):
    fleet = create_fleet()
    goals = [fleet.post(goal) for goal in ("deliver(r1, a)", "deliver(r1, b)", "deliver(r2, c)")]
    fleet.tick_until(1)
    assert [goal.progress for goal in goals] == [Progress.RUNNING, Progress.WAITING, Progress.RUNNING]
    assert goals[1].reason == "waits for deliver(r1, a)"
    fleet.run()
    assert [fleet.list_steps(robot)[-1] for robot in ("r1", "r2")] == [("ship(r1, b)", 200), ("ship(r2, c)", 100)]


def test_goals_that_leave_the_robot_open_take_one_robot_each(create_fleet):
    fleet = create_fleet()
    goals = [fleet.post(f"order({item})") for item in "abc"]
    assert fleet.run().clock_seconds == pytest.approx(100, rel=0.02)
    assert {goal.progress for goal in goals} == {Progress.SUCCEEDED}


@pytest.mark.parametrize("is_mission", [False, True])
@pytest.mark.parametrize("trigger_time", [20, 60])
def test_procedure_about_one_robot_suspends_only_that_robot(create_fleet, is_mission, trigger_time):
    calls = ["deliver(r1, a)", "deliver(r2, b)"]
    fleet = create_fleet(f"overlap: true\nmission: {calls}" if is_mission else "")
    for call in () if is_mission else calls:
        fleet.post(call)
    fleet.tick_until(trigger_time)
    fleet.facts.tell("low(r1)")
    assert not fleet.run().failure
    assert fleet.list_steps("r2") == [("drive(r2)", 40), ("pick(r2, b)", 50), ("ship(r2, b)", 100)]
    assert not fleet.list_steps("r2", "suspended")
    assert fleet.list_steps("r1")[-1] == ("ship(r1, a)", 150 if trigger_time == 20 else 140)


def test_timeout_pauses_while_its_robot_is_preempted(create_fleet):
    fleet = create_fleet()
    goal = fleet.post({"parallel": [{"timeout": 65, "do": "drive(r1)"}, "deliver(r2, a)"]})
    fleet.tick_until(20)
    fleet.facts.tell("low(r1)")
    fleet.run()
    assert goal.progress is Progress.SUCCEEDED


def test_unavailable_robot_hands_over_an_open_goal_and_keeps_its_own(create_fleet):
    fleet = create_fleet()
    order = fleet.post("order(a)")
    fleet.tick_until(1)
    own, other = fleet.post("deliver(r1, b)"), fleet.post("deliver(r2, c)")
    fleet.tick_until(10)
    fleet.executive.set_robot_availability("r1", False, "no heartbeat")
    fleet.tick_until(200)
    assert (order.progress, other.progress) == (Progress.SUCCEEDED, Progress.SUCCEEDED)
    assert (fleet.list_steps("r2")[-1], fleet.list_steps("r3")[-1]) == (("ship(r2, c)", 101), ("ship(r3, a)", 110))
    assert (own.progress, own.reason) == (Progress.WAITING, "r1 is unavailable: no heartbeat")
    fleet.executive.set_robot_availability("r1", True)
    fleet.run()
    assert fleet.list_steps("r1")[-1] == ("ship(r1, b)", 300)


def test_goal_that_only_the_unavailable_robot_can_finish_blocks_no_other_robot(create_fleet):
    fleet = create_fleet()
    stuck = fleet.post("order(a)")
    fleet.tick_until(60)
    fleet.executive.set_robot_availability("r1", False, "flat tyre")
    later = fleet.post("order(b)")
    summary = fleet.run()
    assert later.progress is Progress.SUCCEEDED
    assert (stuck.progress, fleet.facts.holds("shipped(a)")) == (Progress.WITHDRAWN, False)
    assert "r1 is unavailable: flat tyre" in str(summary.failure)


def test_mission_moves_the_work_of_an_unavailable_robot(create_fleet):
    fleet = create_fleet("mission: order(a)")
    fleet.tick_until(10)
    fleet.executive.set_robot_availability("r1", False)
    assert not fleet.run().failure
    assert fleet.list_steps("r2")[-1] == ("ship(r2, a)", 110)


@pytest.mark.parametrize(("arguments", "message"), [(("r4", False), "r4"), (("r1", "stale"), "True or False")])
def test_invalid_availability_is_refused(create_fleet, arguments, message):
    with pytest.raises(habitree.InputError, match=message):
        create_fleet().executive.set_robot_availability(*arguments)


def test_concurrent_plans_choose_different_items(create_fleet):
    fleet = create_fleet()
    for robot in ("r1", "r2", "r3"):
        fleet.post(f"deliver_any({robot})")
    assert fleet.run().clock_seconds == pytest.approx(100, rel=0.02)
    assert fleet.facts.holds("shipped(a) and shipped(b) and shipped(c)")
    assert {record.outcome.value for record in fleet.records} == {"succeeded"}


@pytest.mark.parametrize("priority", [1, 5])
def test_two_robots_never_take_the_same_item(create_fleet, priority):
    fleet = create_fleet()
    first = fleet.post("pick(r1, a)")
    fleet.tick_until(1)
    second = fleet.post("pick(r2, a)", priority)
    fleet.tick_until(5)
    assert second.reason == "waits for pick(r1, a)"
    fleet.run()
    assert (first.progress, second.progress) == (Progress.SUCCEEDED, Progress.FAILED)


def test_plans_with_opposite_needs_take_turns(create_fleet):
    fleet = create_fleet()
    goals = [fleet.post(goal) for goal in ("study(r1)", "print_photo(r2)", "study(r3)")]
    fleet.run()
    assert {goal.progress for goal in goals} == {Progress.SUCCEEDED}
    assert {record.outcome.value for record in fleet.records} == {"succeeded"}


def test_goal_without_a_plan_waits_for_the_plans_of_other_robots(create_fleet):
    fleet = create_fleet(**{"tasks.study.methods.switch.when": "false"})
    fleet.post({"parallel": ["deliver(r2, a)", {"sequence": ["drive(r3)", "switch_on(r3)"]}]})
    possible, impossible = fleet.post("study(r1)"), fleet.post("deliver(r1, a)")
    fleet.run()
    assert (possible.progress, impossible.progress) == (Progress.SUCCEEDED, Progress.FAILED)


def test_assigned_goal_is_planned_for_its_robot_and_handed_back(create_fleet):
    fleet = create_fleet()
    scheduler, handed_back = fleet.executive.scheduler, []

    def assign_open_goals():
        for intention in scheduler.intentions:
            if intention.reservation.is_open:
                scheduler.assign_robots(intention, ["r2" if handed_back else "r3"])

    scheduler.admission_hooks.insert(0, assign_open_goals)
    scheduler.handback_listeners.append(lambda intention: handed_back.append(intention.goal))
    goal = fleet.post("order(a)")
    fleet.tick_until(10)
    assert [intention.goal for intention in scheduler.list_queue("r3")] == [goal]
    fleet.executive.set_robot_availability("r3", False)
    fleet.run()
    assert (handed_back, fleet.list_steps("r2")[-1]) == ([goal], ("ship(r2, a)", 110))


@pytest.mark.parametrize("is_paused", [False, True])
def test_stop_runs_a_finally_block_unless_paused(create_fleet, caplog, is_paused):
    fleet = create_fleet()
    fleet.post({"finally": "switch_on(r1)", "do": "drive(r1)"})
    fleet.tick_until(1)
    if is_paused:
        fleet.executive.pause()
    fleet.executive.stop()
    assert len(fleet.records) == (1 if is_paused else 2)
    assert ("skipped `finally: switch_on(r1)`, because the executive is paused" in caplog.text) == is_paused
