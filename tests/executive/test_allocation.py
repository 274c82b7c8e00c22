"""Allocation of the goals that leave the robot open, finish time estimates, and deadlines."""

import math
import threading
from itertools import permutations
from random import Random

import pytest

import habitree
from habitree import InputError, Progress
from habitree.common.clock import RealClock

# The places lie on a line, 10 s apart.
CORRIDOR = """
types: [place, box]
objects: {ada: robot, bob: robot, p0: place, p1: place, p2: place, p3: place, p4: place, p5: place,
          a: box, b: box, c: box, d: box, e: box}
facts:
  at: {who: robot, where: place}
  lies: {what: box, where: place}
  holds: {who: robot, what: box}
  heavy: {what: box}
  strong: {who: robot}
  inspected: {where: place}
values: {x: {where: place}, pace: {who: robot}, wear: {who: robot}}
actions:
  go:
    params: {who: robot, here: place, there: place}
    by: who
    when: at(who, here), here != there
    effect: not at(who, here), at(who, there)
    duration: abs(x(here) - x(there)) * pace(who)
  pick:
    params: {who: robot, what: box, where: place}
    by: who
    when: at(who, where), lies(what, where), strong(who) or not heavy(what)
    effect: not lies(what, where), holds(who, what)
    duration: 5 * pace(who)
  drop:
    params: {who: robot, what: box, where: place}
    by: who
    when: at(who, where), holds(who, what)
    effect: not holds(who, what), lies(what, where)
    duration: 5 * pace(who)
  look: {params: {who: robot, where: place}, by: who, when: "at(who, where)", effect: inspected(where), duration: 30}
tasks:
  carry:
    params: {what: box, to: place}
    methods:
      bring: {choose: {who: robot}, when: "holds(who, what)", do: "reach(who, to), drop(who, what, to)"}
      fetch:
        choose: {who: robot, shelf: place}
        when: lies(what, shelf)
        do: reach(who, shelf), pick(who, what, shelf), reach(who, to), drop(who, what, to)
  inspect:
    params: {where: place}
    methods: {only: {choose: {who: robot}, do: "reach(who, where), look(who, where)"}}
  inspect_ends:
    methods: {only: {unordered: true, do: "inspect(p0), inspect(p5)"}}
  reach:
    params: {who: robot, to: place}
    methods:
      arrived: {when: "at(who, to)"}
      direct: {choose: {here: place}, when: "at(who, here), here != to", do: "go(who, here, to)"}
initially:
  - x(p0) = 0, x(p1) = 10, x(p2) = 20, x(p3) = 30, x(p4) = 40, x(p5) = 50, all(pace(who) == 1 for who in robot)
  - at(ada, p0), at(bob, p5), lies(a, p0), lies(b, p1), lies(c, p2), lies(d, p4), lies(e, p5)
"""


@pytest.fixture
def create_executive(load_scenario):
    executives = []

    def create_executive(facts="", extra="", **options):
        text = CORRIDOR + (facts and f"  - {facts}\n") + extra
        executives.append(load_scenario(text).executive(seed=0, **options))
        return executives[-1]

    yield create_executive
    for executive in executives:
        executive.stop()


def tick_until(executive, seconds):
    while not executive.clock.has_reached(seconds):
        executive.tick()


def run_goals(executive, *goals):
    """Run to the end, and return the robot and the rounded finish time of each of `goals`."""
    executive.run()
    assert [goal.progress for goal in goals] == [Progress.SUCCEEDED] * len(goals)
    return [(*goal.robots, round(goal.estimated_finish_time)) for goal in goals]


def test_goal_goes_to_the_cheapest_robot(create_executive):
    executive = create_executive()
    assert run_goals(executive, executive.post("carry(d, p3)")) == [("bob", 30)]


def test_sequence_follows_where_each_goal_ends(create_executive):
    executive = create_executive()
    executive.set_robot_availability("bob", False)
    goals = [executive.post(goal) for goal in ("carry(c, p3)", "carry(b, p2)", "carry(a, p1)")]
    assert run_goals(executive, *goals) == [("ada", 60), ("ada", 40), ("ada", 20)]


def test_goal_waits_for_a_busy_robot_that_will_be_near(create_executive):
    executive = create_executive("pace(bob) = 3")
    assert run_goals(executive, executive.post("carry(a, p1)"), executive.post("carry(b, p0)")) == [
        ("ada", 20),
        ("ada", 40),
    ]


def test_only_a_capable_robot_gets_a_goal(create_executive):
    executive = create_executive("heavy(a), strong(bob)")
    assert run_goals(executive, executive.post("carry(a, p1)")) == [("bob", 70)]


def test_declared_cost_outranks_duration(create_executive, load_scenario):
    text = CORRIDOR.replace("duration: 30}", "duration: 30, cost: wear(who)}") + "  - wear(ada) = 500, wear(bob) = 1\n"
    executive = load_scenario(text).executive(seed=0)
    assert run_goals(executive, executive.post("inspect(p0)")) == [("bob", 80)]


def test_learnt_durations_change_the_allocation(create_executive):
    executive = create_executive()
    context = executive.context
    for _ in range(10):
        step = context.problem.create_step(("look", "ada", "p2"))
        context.action_statistics.record_attempt(step, True, 300, 30)
        step = context.problem.create_step(("look", "bob", "p2"))
        for _ in range(3):
            context.action_statistics.record_attempt(step, True, 30, 30)
        context.action_statistics.begin_mission()
    assert run_goals(executive, executive.post("inspect(p2)")) == [("bob", 60)]


def test_deadline_reorders_the_queue(create_executive):
    executive = create_executive()
    executive.set_robot_availability("bob", False)
    near, far = executive.post("inspect(p0)"), executive.post("inspect(p5)", deadline=90)
    assert run_goals(executive, near, far) == [("ada", 160), ("ada", 80)]
    assert (executive.summary.goals_done, executive.summary.goals_late) == (2, 0)


def test_higher_priority_prefers_a_free_robot_and_otherwise_preempts(create_executive):
    executive = create_executive()
    slow = executive.post("inspect(p0)")
    tick_until(executive, 5)
    first = executive.post("inspect(p2)", priority=2)
    tick_until(executive, 10)
    assert (first.robots, slow.progress) == (("bob",), Progress.RUNNING)
    second = executive.post("inspect(p1)", priority=2)
    assert run_goals(executive, first, second, slow) == [("bob", 65), ("ada", 50), ("ada", 90)]


def test_waiting_goal_is_reallocated(create_executive):
    executive = create_executive()
    goals = [executive.post(f"inspect({place})") for place in ("p0", "p5", "p1")]
    tick_until(executive, 10)
    assert (goals[2].robots, goals[2].reason) == (("ada",), "waits for a robot")
    executive.facts.tell("pace(ada) = 20")
    assert run_goals(executive, *goals)[2] == ("bob", 100)


def test_goals_of_an_isolated_robot_go_to_the_others_or_wait(create_executive):
    executive = create_executive("heavy(c), strong(ada)")
    started, queued = executive.post("inspect(p0)"), executive.post("inspect(p1)")
    exclusive = executive.post("carry(c, p3)")
    tick_until(executive, 10)
    executive.set_robot_availability("ada", False, "no heartbeat")
    tick_until(executive, 500)
    assert [(goal.progress, goal.robots) for goal in (started, queued)] == [(Progress.SUCCEEDED, ("bob",))] * 2
    assert (exclusive.reason, exclusive.estimated_finish_time) == ("ada is unavailable: no heartbeat", None)
    executive.set_robot_availability("ada", True)
    assert run_goals(executive, exclusive) == [("ada", 540)]


def test_goals_for_one_object_keep_their_order(create_executive):
    executive = create_executive()
    run_goals(executive, executive.post("carry(a, p5)"), executive.post("carry(a, p1)"))
    assert executive.facts.holds("lies(a, p1)")


def test_goal_without_a_plan_fails_with_the_cause(create_executive):
    executive = create_executive("heavy(a)")
    impossible, possible = executive.post("carry(a, p1)"), executive.post("carry(b, p2)")
    executive.run()
    assert (impossible.progress, possible.progress) == (Progress.FAILED, Progress.SUCCEEDED)
    assert "no plan" in impossible.reason


def test_goal_that_two_robots_execute_better_gets_both(create_executive):
    executive = create_executive()
    assert run_goals(executive, executive.post("inspect_ends")) == [("ada", "bob", 30)]


def test_goal_that_names_a_robot_does_not_starve_an_older_one(create_executive):
    executive = create_executive()
    executive.set_robot_availability("bob", False)
    first = executive.post("look(ada, p0)")
    tick_until(executive, 1)
    held, newer = executive.post("inspect(p0)"), executive.post("look(ada, p0)")
    assert [time for _, time in run_goals(executive, first, held, newer)] == [30, 60, 90]


@pytest.mark.parametrize(
    "extra",
    [
        "decision: {experts: [planner]}\ndone: at(ada, p0)\n",
        "procedures: {check: {params: {where: place}, achieves: inspected(where), do: inspect(where)}}\n",
    ],
)
def test_conditions_are_allocated(create_executive, extra):
    executive = create_executive(extra=extra + "executive: {stay: true}")
    goals = [executive.post("inspected(p4)"), executive.post("inspected(p1)")]
    tick_until(executive, 45)
    assert [(*goal.robots, round(goal.estimated_finish_time)) for goal in goals] == [("bob", 40), ("ada", 40)]
    assert all(goal.progress is Progress.SUCCEEDED for goal in goals)


@pytest.mark.parametrize("seed", range(4))
def test_small_batch_is_near_the_optimum_and_repeatable(create_executive, seed):
    sources = {"a": 0, "b": 1, "c": 2, "d": 4, "e": 5}
    targets = {box: Random(f"{seed}{box}").choice([*{*range(6)} - {source}]) for box, source in sources.items()}

    def sum_finish_times(position, boxes):
        time = total = 0
        for box in boxes:
            time += 10 * (abs(position - sources[box]) + abs(sources[box] - targets[box])) + 10
            position, total = targets[box], total + time
        return total

    def run_batch():
        executive = create_executive()
        return run_goals(executive, *[executive.post(f"carry({box}, p{target})") for box, target in targets.items()])

    orders = permutations(sources)
    best = min(sum_finish_times(0, o[:k]) + sum_finish_times(5, o[k:]) for o in orders for k in range(6))
    results = run_batch()
    assert sum(time for _, time in results) <= 1.2 * best
    assert run_batch() == results


def test_planner_calls_grow_linearly(create_executive):
    executive = create_executive()
    goals = [executive.post(f"inspect(p{index % 6})") for index in range(40)]
    run_goals(executive, *goals)
    assert executive.dispatcher.allocator.quotes.call_count <= 4 * len(goals)


def test_allocation_on_a_real_clock_does_not_block_ticks(create_executive, monkeypatch):
    executive, gate = create_executive(clock=RealClock(0.001)), threading.Event()
    quotes = executive.dispatcher.allocator.quotes
    compute_quote = quotes.compute_quote
    monkeypatch.setattr(quotes, "compute_quote", lambda *arguments: gate.wait(60) and compute_quote(*arguments))
    goal = executive.post("inspect(p4)")
    for _ in range(5):
        executive.tick()
    assert (goal.progress, goal.robots) == (Progress.WAITING, ())
    gate.set()
    while goal.progress is Progress.WAITING:
        executive.tick()
        executive.clock.sleep()
    assert goal.robots == ("bob",)


def test_lateness_is_reported_before_the_deadline(create_executive, caplog):
    executive = create_executive()
    first, second = executive.post("reach(ada, p5)"), executive.post(["reach(ada, p3)", "look(ada, p3)"], deadline=80)
    tick_until(executive, 1)
    assert [round(goal.estimated_finish_time) for goal in (first, second)] == [50, 100]
    assert (second.is_late, round(second.lateness), executive.summary.goals_late) == (True, 20, 1)
    assert "will be late by 20.0 s" in caplog.text
    first.withdraw()
    tick_until(executive, 2)
    assert (second.is_late, executive.summary.goals_late) == (False, 0)


def test_goal_without_an_estimate_becomes_late_at_its_deadline(create_executive):
    executive = create_executive()
    goal = executive.post({"wait": "inspected(p0)"}, deadline=30)
    tick_until(executive, 29)
    assert (goal.estimated_finish_time, goal.is_late) == (None, False)
    executive.tick()
    assert (executive.clock.now(), goal.is_late) == (30, True)
    tick_until(executive, 42)
    executive.facts.tell("inspected(p0)")
    executive.run()
    assert (goal.progress, goal.lateness, executive.summary.max_lateness) == (Progress.SUCCEEDED, 12, 12)


@pytest.mark.parametrize("deadline", ["soon", math.nan, -math.inf, True, 10**400, [5]])
def test_invalid_deadline_is_refused(create_executive, deadline):
    executive = create_executive()
    with pytest.raises(InputError, match="deadline must be a number of seconds"):
        executive.post("inspect(p0)", deadline=deadline)
    assert executive.list_intentions() == []


def test_procedure_posts_goals(create_executive):
    executive = create_executive(
        extra="""procedures:
  order:
    params: {where: place}
    do: [{post: "inspect(where)", deadline: "x(where) + 1", priority: 3}]
"""
    )
    executive.post("order(p4)")
    tick_until(executive, 1)
    [goal] = executive.list_intentions()
    assert (goal.name, goal.priority, goal.deadline, goal.robots) == ("inspect(p4)", 3, 41, ("bob",))


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("{post: inspect(p9)}", "p9"),
        ("{post: 'inspect(p0), inspect(p1)'}", "one call"),
        ("{sleep: 1, deadline: 5}", "only `post` takes `deadline`"),
        ("{post: inspect(p0), deadline: soon}", "soon"),
        ("{post: inspected(p0)}", "no procedure `achieves`"),
    ],
)
def test_invalid_post_statement_is_reported(load_scenario, statement, message):
    with pytest.raises(InputError, match=message):
        load_scenario(CORRIDOR + f"procedures: {{order: {{do: [{statement}]}}}}")


def test_hospital_serves_every_order():
    executive = habitree.load("hospital").executive(seed=0)
    actions = []
    executive.listeners.append(lambda decision: actions.append(decision.action))
    summary = executive.run()
    assert (summary.goals_done, summary.failure, dict(summary.failed_intentions)) == (48, None, {})
    assert summary.decisions_by_expert["habit"] > 0.7 * summary.decisions
    assert {"ride", "charge"} <= {action[0] for action in actions}
    assert ("ward_3", "station") in {action[3:] for action in actions if action[0] == "unload"}


def test_large_fleet_gives_each_goal_its_own_robot(load_scenario):
    robots = "".join(f"r{index}: robot, " for index in range(10))
    positions = ", ".join(f"at(r{index}, p{index % 5})" for index in range(10))
    executive = load_scenario(CORRIDOR.replace("bob: robot,", f"bob: robot, {robots}") + f"  - {positions}").executive()
    results = run_goals(executive, *[executive.post(f"inspect(p{index % 5})") for index in range(10)])
    assert (len({robot for robot, _ in results}), {time for _, time in results}) == (10, {30})


def test_robots_that_cannot_reach_a_place_do_not_get_its_goals(load_scenario):
    text = CORRIDOR.replace("here != there\n", "here != there, (x(here) - 25) * (x(there) - 25) > 0\n")
    executive = load_scenario(text).executive(seed=0)
    goals = [executive.post(goal) for goal in ("inspect(p3)", "inspect(p4)", "inspect(p5)", "inspect(p2)")]
    assert [robot for robot, _ in run_goals(executive, *goals)] == ["bob", "bob", "bob", "ada"]


def test_estimates_for_many_goals_do_not_hold_up_a_simulation(load_scenario):
    with load_scenario("actions: {beep: {}}\nexecutive: {stay: true}").executive() as executive:
        goals = [executive.post("beep") for _ in range(300)]
        for _ in range(30):
            executive.tick()
        assert goals[0].progress is Progress.SUCCEEDED
