"""The three forms of a skill (function, generator and class), and their failure handling."""

import os
import signal
import threading

import py_trees
import pytest
from py_trees.common import Status

import habitree
from habitree import Progress
from habitree.behaviours.runtime.decision_log import Outcome
from tests.executive.mock_robot import HOUSE

LIFT = "facts: {up: }\nactions: {lift: {effect: up}}\n"


def tick_until_over(executive, goal):
    while not goal.is_over:
        executive.tick()
        executive.clock.simulated or executive.clock.sleep()
    return goal


def create_function_skill(get_result):
    def lift():
        return get_result()

    return lift


def create_generator_skill(get_result):
    def lift():
        yield
        return get_result()

    return lift


def create_class_skill(get_result):
    return type("lift", (), {"update": lambda self: True if (value := get_result()) is None else value})


def raise_failure():
    raise habitree.FailureError("too heavy")


@pytest.mark.parametrize("form", [create_function_skill, create_generator_skill, create_class_skill])
@pytest.mark.parametrize(
    ("get_result", "reason"),
    [
        (lambda: None, ""),
        (lambda: False, "lift failed: the skill gave False"),
        (lambda: habitree.Result(False, "too heavy"), "lift failed: too heavy"),
        (lambda: Status.SUCCESS, ""),
        (lambda: Status.FAILURE, "lift failed: the skill gave Status.FAILURE"),
        (raise_failure, "lift failed: too heavy"),
    ],
)
def test_each_skill_form_succeeds_or_fails_with_a_reason(start, form, get_result, reason):
    executive = start(LIFT, skills=[form(get_result)])
    assert tick_until_over(executive, executive.post("lift")).reason == reason
    assert executive.facts.holds("up") == (not reason)


def test_blocking_skill_runs_in_a_thread_and_receives_stop_event(start):
    started, threads = threading.Event(), []

    def lift(stop):
        threads.append(threading.current_thread())
        started.set()
        assert stop.wait(30)

    executive = start(LIFT, habitree.RealClock(), skills=[lift])
    goal = executive.post("lift")
    for _ in range(5):
        executive.tick()
    assert started.wait(30)
    assert goal.progress is Progress.RUNNING
    executive.stop()
    threads[0].join(30)
    assert (executive.summary.hazard, executive.summary.fault, threads[0].is_alive()) == (None, None, False)


def test_generator_brakes_over_several_ticks_before_next_skill_starts(start):
    speeds = []

    def lift():
        speed = 3
        try:
            while True:
                speeds.append(speed)
                yield
        finally:
            while speed:
                speeds.append(speed := speed - 1)
                yield

    def lower():
        speeds.append("lower")
        yield

    executive = start(LIFT, skills=[lift, lower])
    tick_until_over(executive, executive.post({"choice": [{"timeout": 0.025, "do": "lift"}, "lower"]}))
    assert speeds[-5:] == [3, 2, 1, 0, "lower"]


def test_sensed_effect_is_never_assumed(start):
    executive = start(LIFT, skills=[create_generator_skill(lambda: True)], sense=lambda facts: facts.tell("not up"))
    reason = tick_until_over(executive, executive.post("lift")).reason
    assert reason.startswith("lift was unconfirmed: up was not sensed (with no `sensed` list")


def test_hanging_skill_times_out(start):
    def lift():
        while True:
            yield

    executive = start(LIFT + "executive: {patience: 2}", skills=[lift])
    assert (
        "exceeded its expected duration (1 s) by executive.patience (2 s)"
        in tick_until_over(executive, executive.post("lift")).reason
    )


def test_skill_with_wrong_signature_is_refused_before_the_run(start):
    def lift(height):
        yield

    with pytest.raises(habitree.InputError, match=r"lift\(height\) cannot be called with 0 arguments"):
        start(LIFT, skills=[lift])


def test_stop_timeout_keeps_resource_locked_and_fails_the_run(bench):
    robot = bench(HOUSE)
    robot.braking_seconds = {"drive": 1000}
    robot.post("drive(lab)")
    second = robot.post("drive(yard)")
    assert robot.run_until_idle().list_started_skills() == ["drive lab"]
    assert "drive(lab) has not stopped within 5 s" in second.reason
    robot.executive.stop()
    assert "the robot may be moving" in str(robot.executive.summary.failure)


def raise_error(*_):
    raise ZeroDivisionError("the real cause")


@pytest.mark.parametrize("source", ["update", "stop", "is_still", "sense", "listener", "procedure"])
def test_any_exception_stops_every_skill_and_is_reported(bench, source):
    def faulty():
        yield from raise_error()

    robot = bench(HOUSE, procedures=[faulty])
    robot.braking_seconds = {"drive": 0.5}
    robot.post({"parallel": ["drive(lab, 9)", "grip(9)"]})
    robot.post(["beep", "beep"])
    robot.tick_for(0.5)
    if source == "sense":
        robot.executive.context.world.sense = raise_error
    elif source == "listener":
        robot.executive.scheduler.listeners.append(raise_error)
    elif source == "procedure":
        robot.post("faulty", priority=2)
    else:
        setattr(robot.active_skills.pop() if source != "update" else robot.active_skills[-1], source, raise_error)
    with pytest.raises(ZeroDivisionError, match="the real cause"):
        robot.executive.run()
    assert not robot.active_skills
    assert robot.list_events("stop").count("stop drive lab") == robot.list_events("stop").count("stop grip") == 1
    assert robot.executive.summary.as_dict()["may_be_moving"] == (source in ("stop", "is_still"))
    assert not robot.executive.tick()
    assert "the real cause" in robot.executive.summary.as_dict()["failure"]


@pytest.mark.parametrize("signum", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signal_stops_every_skill(bench, signum):
    if signal.getsignal(signum) is signal.SIG_IGN and signum == signal.SIGHUP:
        pytest.skip("the tests run under nohup")

    def kill():
        yield {"wait": 1}
        os.kill(os.getpid(), signum)

    robot, decisions, handler = (
        bench(HOUSE, procedures=[habitree.procedure(uses=[])(kill)]),
        [],
        signal.getsignal(signum),
    )
    robot.braking_seconds = {"drive": 0.5}
    robot.executive.listeners.append(decisions.append)
    robot.post("drive(lab, 9)")
    robot.post("kill")
    with pytest.raises(KeyboardInterrupt):
        robot.executive.run()
    assert robot.list_event_times("still drive lab") == [1.5]
    assert [decision.outcome for decision in decisions] == [Outcome.CANCELLED]
    assert signal.getsignal(signum) is handler


def test_another_thread_posts_pauses_and_stops_a_running_executive(start):
    moving = threading.Event()

    def lift():
        moving.set()
        try:
            while True:
                yield
        finally:
            moving.clear()

    executive = start(LIFT, habitree.RealClock(), skills=[lift])
    runner = threading.Thread(target=executive.run)
    runner.start()
    try:
        assert executive.post({"assert": "up"}).wait(30)
        goal = executive.post("lift")
        assert moving.wait(30)
        executive.pause()
        assert not moving.is_set()
        executive.resume()
        assert moving.wait(30)
    finally:
        executive.stop()
        runner.join(30)
    assert (moving.is_set(), runner.is_alive(), goal.progress) == (False, False, Progress.WITHDRAWN)


@pytest.mark.parametrize("value", [0, "failed", (False, "jam"), Status.RUNNING])
def test_ambiguous_skill_result_raises_type_error(start, value):
    executive = start(LIFT, skills=[create_function_skill(lambda: value)])
    with pytest.raises(TypeError, match="a skill gave"):
        tick_until_over(executive, executive.post("lift"))
    assert not executive.facts.holds("up")


def test_uninterruptible_function_runs_once(start):
    calls, release = [], threading.Event()

    def lift():
        calls.append("lift")
        assert release.wait(30)

    executive = start(LIFT, skills=[lift])
    goal = executive.post("lift")
    executive.tick()
    threading.Timer(0.05, release.set).start()
    executive.pause()
    executive.resume()
    assert (tick_until_over(executive, goal).progress, calls) == (Progress.SUCCEEDED, ["lift"])


def test_step_suspended_during_confirmation_does_not_rerun_its_skill(bench):
    robot = bench(HOUSE + "world: {sensed: at}")
    goal = robot.post("go(lab)")
    robot.tick_for(1.5)
    robot.executive.pause()
    robot.executive.resume()
    robot.tick_for(0.2)
    robot.facts.tell("at(lab)")
    assert (robot.run_until_idle().list_started_skills(), goal.progress) == (["drive lab"], Progress.SUCCEEDED)


def test_function_skill_can_stop_its_executive(start):
    def lift():
        executive.stop()

    executive = start(LIFT + "mission: lift, lift", skills=[lift])
    assert (executive.run().hazard, executive.summary.decisions) == (None, 1)


def test_stopped_executive_stays_stopped_in_user_tree(bench):
    robot = bench(HOUSE + "procedures: {tour: {do: go(lab), go(yard)}}\nmission: tour")
    tree = py_trees.trees.BehaviourTree(py_trees.composites.Sequence("mine", True, [robot.executive.root]))
    robot.tick_for(1.5)
    robot.executive.stop()
    tree.tick()
    tree.tick()
    assert (tree.root.status, robot.active_skills, robot.facts.holds("at(lab)")) == (Status.FAILURE, [], True)


def test_exception_in_behaviour_stop_still_stops_its_siblings(bench):
    robot, (bad, good) = bench(HOUSE), map(py_trees.behaviours.Running, ("bad", "good"))
    robot.post(py_trees.composites.Parallel("both", py_trees.common.ParallelPolicy.SuccessOnAll(), [bad, good]))
    robot.tick_for(0.1)
    bad.terminate = raise_error
    with pytest.raises(ZeroDivisionError):
        robot.executive.stop()
    assert good.status is Status.INVALID


def test_real_world_without_reset_runs_its_mission_once(bench):
    robot = bench(HOUSE + "procedures: {tour: {do: go(lab)}}\nmission: tour\ndecisions: 3")
    assert (robot.executive.run().missions_done, robot.list_started_skills()) == (1, ["drive lab"])


def test_human_belief_is_inferred_from_tell_without_sensing(start):
    messages = []

    def tell(human, holds, *fact):
        messages.append((human, holds, fact))
        yield

    def eat():
        yield

    text = """
        objects: {r: robot, ann: human}
        facts: {ready: , fed: }
        actions: {eat: {by: ann, when: ready, effect: fed}}
        initially: ready
        beliefs: {ann: {initially: not ready}}
        mission: eat
        world: {sensed: ready}
    """
    summary = start(text, skills=[tell, eat], sense=lambda facts: None).run()
    assert (messages, summary.failed_actions, summary.reward) == ([("ann", True, ("ready",))], 0, 1)
