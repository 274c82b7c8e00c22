"""Resets between missions, a user's own world, and a procedure that fails while its trigger holds."""

import pytest

import habitree
from habitree import Progress
from tests.scenario_runner import format_actions, run_scenario

LAMP = """
facts: {lit: }
values: {heat: }
actions: {switch_on: {when: not lit, effect: lit}}
tasks: {light: {methods: {noop: {when: lit}, switch: {do: switch_on}}}}
mission: light
decisions: 3
decision: {experts: htn}
"""

lamp = {}


def reset_lamp():
    lamp.update(is_lit=False, tick_count=0)


@pytest.mark.parametrize("done", ["done: lit", ""])
@pytest.mark.parametrize("period", [1, 7])
def test_mission_after_a_reset_waits_for_fresh_facts(start, done, period):
    calls = []

    def sense(facts):
        lamp["tick_count"] += 1
        facts.tell({"heat": lamp["tick_count"]})
        if lamp["tick_count"] % period == 0:
            facts.tell({"lit": lamp["is_lit"]})

    def switch_on():
        calls.append("switch_on")
        lamp["is_lit"] = True
        yield

    text = f"{LAMP}{done}\nworld: {{reset: '{__name__}:reset_lamp'}}"
    summary = start(text, skills=[switch_on], sense=sense).run()
    assert (len(calls), summary.missions_done, summary.reward) == (3, 3, 3)


def test_fact_that_is_never_sensed_again_completes_no_mission(start):
    def switch_on(facts):
        facts.tell("lit")
        yield

    text = f"{LAMP}done: lit\nworld: {{sensed: lit, reset: '{__name__}:reset_lamp'}}"
    summary = start(text, skills=[switch_on]).run()
    assert (summary.decisions, summary.missions_done) == (3, 3)


class CallbackSkill(habitree.Skill):
    def __init__(self, function):
        self.function = function

    def update(self):
        self.function()
        return habitree.Result(True)

    def stop(self):
        pass


class LampWorld(habitree.World):
    """After a reset, the lamp stays lit until `get_ready` switches it off."""

    simulated = True
    is_lit = None

    def reset(self):
        pass

    def sense(self):
        return habitree.Percept({("lit",): self.is_lit})

    @property
    def is_ready(self):
        return not self.is_lit

    def start_preparation(self):
        return CallbackSkill(lambda: setattr(self, "is_lit", None))

    def start(self, step, facts):
        return CallbackSkill(lambda: setattr(self, "is_lit", True))


class AsyncWorld(LampWorld):
    async def sense(self):
        pass


def test_mission_is_not_done_before_the_world_is_ready(load_scenario):
    summary, decisions = run_scenario(load_scenario(f"{LAMP}done: lit\nworld: {{kind: '{__name__}:LampWorld'}}"))
    assert (format_actions(decisions), summary.missions_done) == (["switch_on"] * 3, 3)


def test_world_with_an_async_method_is_refused(load_scenario):
    with pytest.raises(habitree.InputError, match=r"the method sense of .* `async def`"):
        load_scenario(f"{LAMP}world: {{kind: '{__name__}:AsyncWorld'}}").executive()


@pytest.mark.parametrize("section", ["procedures: {greet: {on: dusk, do: switch_on}}", "executive: {stay: true}"])
def test_users_world_runs_without_experts(start, section):
    text = "facts: {lit: , dusk: }\nactions: {switch_on: {effect: lit}, explode: }\n"
    with start(f"{text}{section}\nworld: {{kind: '{__name__}:LampWorld'}}") as executive:
        executive.facts.tell("dusk") if "dusk" in section else executive.post("switch_on")
        for _ in range(50):
            executive.tick()
    assert (executive.summary.decisions_by_expert, executive.facts.holds("lit")) == ({"procedure": 1}, True)


FIRE = """
facts: {fire: , delivered: , spark: }
events: spark
actions:
  deliver: {effect: delivered, duration: 10}
  evacuate:
  extinguish: {effect: not fire}
mission: deliver
done: delivered
procedures:
  errand: {do: deliver}
  flee: {on: fire, priority: 9, do: evacuate}
  flinch: {on: spark, do: evacuate}
"""


def load_fire(load_scenario, script, text="", **overrides):
    events = [{"at": time, "tell": effects} for time, effects in script.items()]
    return load_scenario(FIRE + text, world={"failures": {"evacuate": 1}, "script": events}, **overrides)


@pytest.mark.parametrize("mission", ["deliver", "errand"])
def test_mission_fails_when_preempting_procedure_fails_while_trigger_holds(load_scenario, mission):
    summary, decisions = run_scenario(load_fire(load_scenario, {2: "fire"}, mission=mission))
    assert (format_actions(decisions), summary.missions_failed) == (["deliver", "evacuate"], 1)
    assert str(summary.failure) == (
        "flee failed while its trigger `fire` holds: evacuate failed: simulated random failure"
    )


@pytest.mark.parametrize(
    ("script", "text"),
    [
        ({2: "fire", 2.5: "not fire"}, ""),
        ({2: "spark"}, ""),
        ({2: "fire"}, "  fight: {on: fire, priority: 1, do: extinguish}"),
    ],
)
def test_mission_resumes_when_the_trigger_has_ended(load_scenario, script, text):
    summary, _ = run_scenario(load_fire(load_scenario, script, text))
    assert (summary.missions_done, summary.failure) == (1, None)


@pytest.mark.parametrize("script", [{2: "fire", 50: "not fire"}, {2: "fire"}])
def test_posted_goal_stays_suspended_while_the_trigger_holds(load_scenario, script):
    executive, decisions = load_fire(load_scenario, script).executive(), []
    executive.listeners.append(decisions.append)
    goal = executive.post("deliver")
    assert "flee failed" in str(executive.run().failure)
    assert [decision.time for decision in decisions] == [0, 2, 50][: len(script) + 1]
    assert (goal.progress is Progress.SUCCEEDED) == (50 in script)


def test_real_world_is_not_reset_after_an_abort(start):
    calls = []

    def deliver(facts):
        calls.append("deliver")
        if len(calls) == 2:
            facts.tell("fire")
        yield from [None] * 3

    def evacuate():
        return False

    def extinguish():
        yield

    text = f"{FIRE}decisions: 9\nworld: {{reset: '{__name__}:reset_lamp'}}"
    executive = start(text, skills=[deliver, evacuate, extinguish])
    summary = executive.run()
    assert (summary.missions_done, summary.missions_failed, executive.context.episode) == (1, 1, 2)
    assert "flee failed" in str(summary.failure)
