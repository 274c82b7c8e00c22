"""A suspension never executes a finished action again."""

import threading

import pytest

import habitree
from habitree import Progress
from tests.scenario_runner import format_actions, run_scenario

WARD = """
facts: {alarm: , treated: , lit: }
initially: lit
actions:
  treat: {duration: 2%s}
  leave:
  silence: {effect: not alarm}
tasks: {visit: {methods: {only: {do: "treat, leave"}}}}
procedures:
  handle_alarm: {on: alarm, priority: 5, do: silence}
  relight: {achieves: lit, do: silence, effect: lit}
  round: {do: "treat, leave"}
"""
EFFECTS = ["", ", effect: treated"]


def leave():
    yield


def silence():
    yield


def tick_until(executive, predicate):
    for _ in range(5000):
        if predicate():
            return
        executive.tick()
        executive.clock.simulated or executive.clock.sleep()
    raise AssertionError("predicate is still false after 5000 ticks")


class Device:
    """Finishes its work between two ticks, when `finished` is set. `calls` holds the thread of each start."""

    def __init__(self):
        self.finished = threading.Event()
        self.calls = []

    def create_skill(device, form):  # noqa: N805
        def run_function():
            device.calls.append(threading.current_thread())
            assert device.finished.wait(30)

        def run_stoppable_function(stop):
            run_function()

        def run_generator():
            device.calls.append(None)
            while not device.finished.is_set():
                yield

        class PolledSkill:
            def __init__(self):
                device.calls.append(None)

            def update(self):
                return device.finished.is_set() or None

        skills = {"function": run_function, "stoppable": run_stoppable_function, "generator": run_generator}
        skill = skills.get(form, PolledSkill)
        skill.__name__ = "treat"
        return skill

    def finish(self):
        self.finished.set()
        if self.calls[0]:
            self.calls[0].join(30)


@pytest.mark.parametrize("clock_class", [habitree.SimulatedClock, habitree.RealClock])
@pytest.mark.parametrize("form", ["function", "stoppable", "generator", "class"])
@pytest.mark.parametrize("cause", ["trigger", "pause", "maintain"])
@pytest.mark.parametrize(("body", "effect"), [("round", EFFECTS[0]), ("visit", EFFECTS[1])])
def test_skill_that_finished_before_suspension_runs_once(start, clock_class, form, cause, body, effect):
    device = Device()
    executive = start(WARD % effect, clock_class(), skills=[device.create_skill(form), leave, silence])
    goal = executive.post({"maintain": "lit", "do": body})
    tick_until(executive, lambda: device.calls)
    device.finish()
    if cause == "pause":
        executive.pause()
        executive.resume()
    else:
        executive.facts.tell("alarm" if cause == "trigger" else "not lit")
    tick_until(executive, lambda: goal.is_over)
    assert (goal.progress, len(device.calls)) == (Progress.SUCCEEDED, 1)


@pytest.mark.parametrize("form", ["function", "stoppable"])
@pytest.mark.parametrize("body", ["round", "visit"])
@pytest.mark.parametrize("effect", EFFECTS)
def test_function_that_finishes_after_its_stop_runs_once(start, form, body, effect):
    device = Device()
    executive = start(WARD % effect, skills=[device.create_skill(form), leave, silence])
    goal = executive.post(body)
    tick_until(executive, lambda: device.calls)
    executive.facts.tell("alarm")
    tick_until(executive, lambda: goal.progress is Progress.SUSPENDED)
    device.finish()
    tick_until(executive, lambda: goal.is_over)
    assert (goal.progress, len(device.calls)) == (Progress.SUCCEEDED, 1)


def test_function_that_observes_its_stop_event_is_restarted(start):
    calls = []

    def treat(stop):
        calls.append("treat")
        if len(calls) == 1:
            assert stop.wait(30)

    executive = start(WARD % "", skills=[treat, leave, silence])
    goal = executive.post("round")
    tick_until(executive, lambda: calls)
    executive.facts.tell("alarm")
    tick_until(executive, lambda: goal.is_over)
    assert (goal.progress, calls) == (Progress.SUCCEEDED, ["treat", "treat"])


@pytest.mark.parametrize("mission", ["round", "visit"])
@pytest.mark.parametrize("effect", EFFECTS)
def test_symbolic_action_that_ends_in_the_tick_of_a_trigger_runs_once(load_scenario, mission, effect):
    text = WARD.replace("on: alarm", "on: alarm, uses: robot") % effect + f"mission: {mission}\n"
    end_time = run_scenario(load_scenario(text))[1][1].time
    summary, decisions = run_scenario(load_scenario(text, world={"script": [{"at": end_time, "tell": "alarm"}]}))
    assert (format_actions(decisions), summary.missions_done) == (["treat", "silence", "leave"], 1)


@pytest.mark.parametrize("body", ["round", "visit"])
def test_confirmation_does_not_time_out_during_a_suspension(start, body):
    device = Device()
    executive = start(
        WARD % EFFECTS[1] + "world: {sensed: treated}", skills=[device.create_skill("class"), leave, silence]
    )
    goal = executive.post(body)
    tick_until(executive, lambda: device.calls)
    device.finish()
    executive.pause()
    tick_until(executive, lambda: executive.clock.now() > 5)
    executive.resume()
    tick_until(executive, lambda: executive.clock.now() > 5.5)
    executive.facts.tell("treated")
    tick_until(executive, lambda: goal.is_over)
    assert (goal.progress, len(device.calls), executive.summary.failed_actions) == (Progress.SUCCEEDED, 1, 0)


def test_skill_may_stop_the_executive_in_its_update_before_a_pause(start):
    def treat():
        yield
        executive.stop()
        yield

    executive = start(WARD % "", skills=[treat, leave, silence])
    goal = executive.post("treat")
    executive.tick()
    executive.pause()
    assert (goal.progress, executive.summary.fault) == (Progress.WITHDRAWN, None)
