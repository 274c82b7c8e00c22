"""The execution of policies: choices, observations, repair, extension, suspension and learning."""

from collections import Counter

import pytest
from py_trees.composites import Selector

import habitree
from habitree import InputError, Progress
from habitree.decision.contingent import covering
from habitree.decision.contingent.planner import ContingentSearch
from habitree.ros.atom_bindings import FACT_KINDS, AtomBinding, evaluate_bindings
from habitree.trees.telemetry.frames import FramePublisher

KITCHEN = """
objects: {chef: robot, ann: human}
facts: {milk: , has_tea: , has_cocoa: , laid: , served: , alarm: , oven_works: }
initially: milk, oven_works
overlap: true
actions:
  greet: {by: chef}
  stir_milk: {by: chef, when: milk, effect: not milk, duration: 2}
  whip_cream: {by: chef, duration: 5}
  take_tea: {by: ann, effect: has_tea, duration: 10}
  take_cocoa: {by: ann, effect: has_cocoa, duration: 10}
  lay_table: {by: chef, effect: laid, duration: 4}
  pour_water: {by: chef, when: has_tea, effect: served}
  pour_milk: {by: chef, when: has_cocoa and milk, effect: "served, not milk"}
  bake: {by: chef, when: oven_works and served}
  fry: {by: chef, when: served, duration: 9}
  beep: {by: chef, duration: 30}
tasks:
  meal:
    methods:
      baked: {do: "greet(), sauce(), drink(), lay_table(), pour(), bake()"}
      fried: {do: "greet(), sauce(), drink(), lay_table(), pour(), fry()"}
  sauce: {methods: {thin: {do: stir_milk()}, thick: {do: whip_cream()}}}
  drink: {chosen_by: ann, methods: {tea: {do: take_tea()}, cocoa: {do: take_cocoa()}}}
  pour: {methods: {water: {do: pour_water()}, milk: {do: pour_milk()}}}
"""
MEAL = KITCHEN + "mission: meal()\n"
COCOA = "{humans: {ann: {prefers: {tea: 0}}}}"
COCOA_STEPS = ["greet", "whip_cream", "lay_table", "take_cocoa", "pour_milk", "bake"]
DOOR = """
facts: {locked: , inside: , signed: }
unknown: [locked]
actions:
  sign: {effect: signed, duration: 5}
  look: {observes: locked, when: signed, duration: 2}
  enter: {when: not locked and signed, effect: inside}
  climb: {when: locked and signed, effect: inside, duration: 20}
tasks:
  visit: {methods: {door: {do: "sign(), enter()"}, window: {do: "sign(), climb()"}}}
  get_in: {methods: {door: {do: enter()}, window: {do: climb()}}}
"""
VISIT = DOOR + "mission: [sign(), get_in()]\n"


def record_steps(executive):
    records = []
    executive.context.step_listeners.append(records.append)
    return records


def list_succeeded(records):
    succeeded = [record for record in records if record.outcome and record.outcome.value == "succeeded"]
    return [record.step.call[0] for record in sorted(succeeded, key=lambda record: record.end_time)]


def run_steps(executive):
    records = record_steps(executive)
    summary = executive.run()
    assert summary.failure is None
    return list_succeeded(records)


@pytest.fixture
def searches(monkeypatch):
    """A list that receives each contingent search."""
    found, run = [], ContingentSearch.run
    monkeypatch.setattr(ContingentSearch, "run", lambda self, *args: found.append(self) or run(self, *args))
    return found


@pytest.mark.parametrize(
    "mission", ["mission: meal()", "mission: shift\nprocedures: {shift: {do: [meal()]}}"], ids=["mission", "procedure"]
)
def test_choice_is_recognised_without_replanning(start, searches, mission):
    assert run_steps(start(f"{KITCHEN}{mission}\nworld: {COCOA}")) == COCOA_STEPS
    assert len(searches) == 1


def test_human_takes_the_first_option_by_default(start):
    assert run_steps(start(MEAL)) == ["greet", "whip_cream", "lay_table", "take_tea", "pour_water", "bake"]


def test_predict_and_repair_reaches_the_dead_end():
    def run_mission(is_contingent, refused_method):
        world = {"humans": {"worker": {"prefers": {refused_method: 0}}}}
        scenario = habitree.load(
            "assembly", overrides={"decision.contingent": is_contingent, "unknown": [], "world": world}
        )
        executive = scenario.executive()
        executive.facts.tell("on(cap, left_tray)")
        return executive.run().failure

    assert run_mission(False, "yellow_body") is None
    assert "no plan" in str(run_mission(False, "red_body"))
    assert run_mission(True, "red_body") is None


def test_posted_goal_runs_a_policy(start):
    executive = start(f"{KITCHEN}world: {COCOA}\nexecutive: {{stay: true}}")
    records, goal = record_steps(executive), executive.post("meal()")
    while not goal.is_over:
        executive.tick()
    assert goal.progress is Progress.SUCCEEDED
    assert list_succeeded(records) == COCOA_STEPS


def test_tree_and_frames_show_the_branches(start):
    executive, frames = start(f"{MEAL}world: {COCOA}"), []
    records = record_steps(executive)
    FramePublisher(executive, frames.append)
    while "lay_table" not in list_succeeded(records):
        executive.tick()
    [selector] = [node for node in executive.root.iterate() if isinstance(node, Selector) and "ann" in node.name]
    assert [child.name for child in selector.children] == [f"ann chooses {name} for drink" for name in ("tea", "cocoa")]
    assert [branch["probability"] for branch in frames[-1]["branch_points"][0]["branches"]] == [0.5, 0.5]


@pytest.mark.parametrize("time", [0.5, 3, 7, 12, 16.5])
def test_repair_never_repeats_a_finished_step(start, time):
    executive = start(f"{MEAL}world: {COCOA}", overrides={"world.script": [{"at": time, "tell": "not oven_works"}]})
    assert run_steps(executive) == [*COCOA_STEPS[:-1], "fry"]


@pytest.mark.parametrize("time", [0.5, 3, 7, 12, 16.5])
def test_suspension_neither_repeats_nor_skips_a_step(start, time):
    text = f"{MEAL}world: {COCOA}\nprocedures: {{react: {{on: alarm, priority: 1, do: [beep()]}}}}"
    steps = run_steps(start(text, overrides={"world.script": [{"at": time, "tell": "alarm"}]}))
    assert sorted(steps) == sorted([*COCOA_STEPS, "beep"])


@pytest.mark.parametrize("seed", range(6))
def test_failed_steps_are_retried(load_scenario, seed):
    scenario = load_scenario(MEAL + "world: {failures: 0.3, humans: {ann: {choice: random}}}")
    steps = run_steps(scenario.executive(seed))
    assert set(Counter(steps).values()) == {1}
    assert {"take_tea", "pour_water"} <= {*steps} or {"take_cocoa", "pour_milk"} <= {*steps}


def test_human_who_acts_early_is_recognised(start, searches):
    steps = run_steps(start(MEAL + "world: {script: [{at: 2, tell: has_cocoa}]}"))
    assert sorted(steps) == sorted(COCOA_STEPS)
    assert len(searches) == 1


def test_task_holds_its_shared_resource_across_branch_points(start):
    text = MEAL.replace("  meal:\n", "  meal:\n    acquires: stove\n")
    executive, is_held = start(f"{text}shared_resources: {{stove: {{}}}}\nworld: {COCOA}"), []
    records = record_steps(executive)
    while executive.tick() and "bake" not in list_succeeded(records):
        is_held += [any(each["holders"] for each in executive.context.shared_resources.describe_usage())] * bool(
            records
        )
    assert is_held
    assert all(is_held)


def test_dead_end_is_announced_and_fails_the_mission(start, caplog):
    text = MEAL.replace(", thick: {do: whip_cream()}", "")
    assert "no plan" in str(start(f"{text}world: {COCOA}").run().failure)
    assert "probability 0.5: no plan if ann chooses cocoa" in caplog.text


@pytest.mark.parametrize("mission", ["mission: [sign(), get_in()]", "done: inside\ndecision: {experts: [planner]}"])
@pytest.mark.parametrize(("truth", "last_step"), [("locked", "climb"), ("not locked", "enter")])
def test_observation_selects_the_branch(start, searches, mission, truth, last_step):
    assert run_steps(start(f"{DOOR}{mission}\nworld: {{truth: {truth}}}")) == ["sign", "look", last_step]
    assert len(searches) == 1


def test_told_fact_needs_no_look(start):
    assert run_steps(start(VISIT + "world: {script: [{at: 1, tell: not locked}]}")) == ["sign", "enter"]


@pytest.mark.parametrize("mission", ["mission: [sign(), get_in()]", "done: inside\ndecision: {experts: [planner]}"])
def test_fact_that_becomes_unknown_is_observed_again(start, mission):
    text = DOOR.replace("unknown: [locked]", "initially: locked")
    assert run_steps(start(f"{text}{mission}\nworld: {{script: [{{at: 1, tell: unknown(locked)}}]}}")) == [
        "sign",
        "look",
        "climb",
    ]


def test_message_makes_a_fact_known_and_unknown_again(start):
    executive = start(DOOR + "executive: {stay: true}")
    facts, source = executive.facts, "msg > 0 if msg >= 0 else 'unknown'"
    binding = AtomBinding("locked", source, FACT_KINDS, facts.symbols, {}, ["msg"])
    for message, expected in [(0, (False, True)), (-1, (False, False)), (1, (True, False)), (-1, (False, False))]:
        facts.tell(evaluate_bindings([binding], facts, {"msg": message}).changes)
        executive.tick()
        assert (facts.holds("locked"), facts.holds("not locked")) == expected
    executive.stop()


def test_only_an_observable_fact_can_become_unknown(start):
    with pytest.raises(InputError, match="inside cannot become unknown"):
        start(VISIT).facts.tell("unknown(inside)")


@pytest.mark.parametrize(
    ("world", "message"),
    [
        ({"truth": "on(cap, site)"}, "not listed under `unknown`"),
        ({"truth": "on(cap, left_tray), on(cap, right_tray)"}, "exactly one of"),
        ({"truth": "onn(cap, left_tray)"}, "onn"),
        ({"humans": {"worker": {"prefers": {"red_bod": 9}}}}, "red_body"),
    ],
)
def test_invalid_world_settings_are_reported(world, message):
    with pytest.raises(InputError, match=message):
        habitree.load("assembly", overrides={f"world.{key}": value for key, value in world.items()})


SKILLS = """
def act():
    pass

def look(facts):
    facts.tell("not locked")

def lay_table(facts):
    facts.tell("has_cocoa")
"""


def test_skill_reports_the_observation(start, write_file):
    write_file(SKILLS, "policy_skills.py")
    skills = ", ".join(f"{name}: policy_skills:act" for name in ("sign", "enter", "climb"))
    world = f"world: {{kind: python, skills: {{{skills}, look: policy_skills:look}}}}\nexecutive: {{max_failures: 2}}"
    assert run_steps(start(VISIT + world)) == ["sign", "look", "enter"]
    summary = start(VISIT + world.replace("policy_skills:look", "policy_skills:act")).run()
    assert "the value of locked was not sensed" in str(summary.failure)


def test_choice_of_a_real_human_is_sensed(start, write_file):
    write_file(SKILLS, "policy_skills.py")
    names = "greet", "stir_milk", "whip_cream", "pour_water", "pour_milk", "bake", "fry", "beep"
    skills = ", ".join(f"{name}: policy_skills:act" for name in names) + ", lay_table: policy_skills:lay_table"
    world = f"world: {{kind: python, sensed: [has_tea, has_cocoa], skills: {{{skills}}}}}"
    assert sorted(run_steps(start(MEAL + world))) == sorted(COCOA_STEPS)


def test_truncated_policy_is_extended_during_execution(start, searches, monkeypatch):
    monkeypatch.setattr(covering, "MAX_BRANCH_POINTS", 0)
    text = f"""
objects: {{chef: robot, ann: human}}
values: {{total: }}
initially: total = 1
actions:
  add_zero: {{by: ann, effect: total = 2 * total}}
  add_one: {{by: ann, effect: total = 2 * total + 1}}
  note: {{by: chef, when: total > 0}}
tasks:
  digit: {{chosen_by: ann, methods: {{zero: {{do: "add_zero(), note()"}}, one: {{do: "add_one(), note()"}}}}}}
mission: [{", ".join(["digit()"] * 12)}]
world: {{humans: {{ann: {{prefers: {{zero: 0}}}}}}}}
"""
    assert run_steps(start(text)) == ["add_one", "note"] * 12
    assert len(searches) > 1


def test_preference_is_learnt_and_remembered(tmp_path):
    scenario = habitree.load("assembly", overrides={"world.humans.worker.prefers": {"red_body": 0}})
    stations = []
    for seed in range(2):
        executive = scenario.executive(seed, memory=tmp_path / "memory.json")
        records = record_steps(executive)
        assert executive.run().failure is None
        stations.append(records[4].step.call[2])
    assert (stations[0], stations[-1]) == ("left_stock", "right_stock")


def test_habit_covers_a_policy(load_scenario, tmp_path):
    scenario, experts = load_scenario(MEAL), set()
    for seed in range(4):
        executive = scenario.executive(seed, memory=tmp_path / "memory.json")
        records = record_steps(executive)
        assert executive.run().failure is None
        experts.add(records[0].expert)
    assert experts == {"htn", "habit"}
