import gc
import logging
import random
import sys
import textwrap
import threading

import pytest

import habitree
from habitree.common.errors import InputError, LimitError
from habitree.decision.habits import plan_cache
from habitree.decision.htn import compiler
from habitree.decision.search import state_encoding
from habitree.domains import object_registry
from habitree.domains.logic import state
from habitree.trees.intention import Progress
from habitree.trees.telemetry.frames import FramePublisher

SHELF = """
types: {item: , cup: item, place: }
objects: {arm: robot, plate: item, desk: place, sink: place}
facts: {loose: {what: item}, stowed: {what: item}, fragile: {what: item}}
values: {weight: {what: item}}
actions:
  stow: {params: {what: item}, when: loose(what), effect: [not loose(what), stowed(what)], duration: 2}
  wrap: {params: {what: cup}, when: fragile(what)}
  go: {params: {there: place}, duration: 5}
tasks:
  tidy:
    params: {what: item}
    methods: {directly: {do: [go(desk), stow(what), go(sink)]}}
  clear:
    methods:
      next: {choose: {what: item}, when: loose(what), do: [stow(what), clear]}
      finished: {when: not any(loose(what) for what in item)}
procedures:
  idle: {do: [{sleep: 1}]}
"""
SERVICE = SHELF + "executive: {stay: true}\n"


def list_steps(executive):
    return [(str(step.step), step.outcome.value) for step in executive.context.recent_steps if step.outcome]


def tick_until(executive, is_finished):
    for _ in range(2_000):
        executive.tick()
        if is_finished():
            return
    raise AssertionError(executive.text())


def run_goal(executive, statement):
    goal = executive.post(statement)
    tick_until(executive, lambda: goal.is_over)
    return goal


def add_loose(executive, *names, type_name="cup"):
    executive.facts.submit_batch(add=dict.fromkeys(names, type_name), tell=[f"loose({name})" for name in names])


def go(there):
    yield


def wrap(what):
    return True


@pytest.mark.parametrize(
    "overrides",
    [
        {"mission": "clear"},
        {"mission": "clear", "done": "all(stowed(what) for what in item)"},
        {"done": "all(stowed(what) for what in item)", "decision.experts": ["planner"]},
    ],
)
def test_planners_follow_objects_that_come_and_go(start, overrides):
    executive = start(SHELF + "initially: loose(plate)", overrides=overrides)
    add_loose(executive, "b", "a", "c")
    tick_until(executive, lambda: list_steps(executive))
    remaining = next(name for name in "cab" if executive.facts.holds(f"loose({name})"))
    executive.facts.remove_object(remaining)
    add_loose(executive, "late")
    assert executive.run().failure is None
    stowed = {binding["what"] for binding in executive.facts.query("stowed(?what)")}
    assert stowed == {"plate", "a", "b", "c", "late"} - {remaining}


def test_objects_are_ordered_by_declaration_then_arrival(start):
    executive = start(SERVICE + "initially: loose(plate)")
    add_loose(executive, "z", "a")
    add_loose(executive, "m", type_name="item")
    assert run_goal(executive, "clear").progress is Progress.SUCCEEDED
    assert [call for call, _ in list_steps(executive)] == ["stow(plate)", "stow(z)", "stow(a)", "stow(m)"]


def test_quantifiers_range_over_current_objects_of_subtypes(start):
    executive = start(SERVICE)
    facts = executive.facts
    facts.add_object("mug", "cup")
    facts.tell("all(weight(what) == 2 for what in item)")
    assert facts.holds("all(stowed(what) for what in cup)")  # the type is still empty
    executive.tick()
    assert facts.holds("sum(weight(what) for what in item) == 4")
    assert not facts.holds("all(stowed(c) for c in cup)")
    facts.remove_object("plate")
    executive.tick()
    assert facts.query("weight(?what)") == [{"what": "mug"}]
    assert facts.holds("sum(1 for what in item) == 1")
    facts.add_object("plate", "item")
    executive.tick()
    assert facts.holds("sum(1 for what in item) == 2")
    assert facts.value("weight(plate)") is None


def test_query_about_removed_object_finds_nothing_but_update_is_refused(start):
    executive = start(SERVICE)
    facts = executive.facts
    facts.submit_batch(add={"mug": "cup"}, tell="loose(mug), weight(mug) = 1")
    executive.tick()
    facts.remove_object("mug")
    assert facts.holds("loose(mug)")
    executive.tick()
    assert (facts.holds("loose(mug)"), facts.value("weight(mug)"), facts.query("loose(mug)")) == (False, None, [])
    with pytest.raises(InputError, match="mug was removed"):
        facts.tell("loose(mug), weight(mug) = 1")


def test_executives_of_one_scenario_have_their_own_objects(load_scenario):
    scenario = load_scenario(SERVICE)
    first, second = scenario.executive(), scenario.executive()
    add_loose(first, "thing")
    with pytest.raises(InputError, match="unknown object 'thing'"):
        second.post("tidy(thing)")
    second.facts.add_object("thing", "place")
    assert run_goal(first, "clear").progress is run_goal(second, ["go(thing)", "clear"]).progress is Progress.SUCCEEDED


@pytest.mark.parametrize(
    ("trigger", "facts", "expected"),
    [
        ("loose(what)", ["loose(mug)"], ["go(desk)"]),
        ("loose(what)", [], []),
        ("not stowed(what)", [], ["go(desk)"]),
        ("not stowed(what)", ["stowed(mug)"], []),
    ],
)
def test_new_object_fires_trigger_once_with_its_facts(start, trigger, facts, expected):
    procedure = {"params": {"what": "cup"}, "on": trigger, "do": "go(desk)"}
    executive = start(SERVICE, overrides={"procedures.inspect": procedure})
    executive.facts.add_object("mug", "cup")
    executive.facts.tell(*facts)
    tick_until(executive, lambda: not executive.list_intentions())
    executive.facts.remove_object("mug")
    tick_until(executive, lambda: not executive.list_intentions())
    assert [call for call, _ in list_steps(executive)] == expected


def test_removal_fires_quantified_trigger(start):
    procedure = {"on": "all(stowed(what) for what in item)", "do": "go(sink)"}
    executive = start(SERVICE, overrides={"procedures.leave": procedure})
    executive.tick()
    executive.facts.remove_object("plate")
    tick_until(executive, lambda: list_steps(executive) == [("go(sink)", "succeeded")])


@pytest.mark.parametrize("name", ["mug", "plate"])
@pytest.mark.parametrize(
    ("statement", "step", "outcome"),
    [
        ("stow({})", "stow({})", "failed"),
        ("tidy({})", "go(desk)", "cancelled"),
        ("go(desk), stow({})", "go(desk)", "cancelled"),
    ],
)
def test_removal_stops_skill_and_fails_goal(start, name, statement, step, outcome):
    running = []

    def move(target):
        running.append(target)
        try:
            while True:
                yield
        finally:
            running.remove(target)

    overrides = {f"actions.{action}.skill": "move(what)" for action in ("stow", "wrap")} | {
        "actions.go.skill": "move(there)"
    }
    executive = start(SERVICE + "initially: loose(plate)", skills=[move], overrides=overrides)
    add_loose(executive, "mug")
    goal, queued = executive.post(statement.format(name)), executive.post({"do": "go(sink)", "while": f"loose({name})"})
    tick_until(executive, lambda: running)
    executive.facts.remove_object(name)
    executive.tick()
    assert not running
    assert list_steps(executive) == [(step.format(name), outcome)]
    assert (goal.progress, goal.reason) == (queued.progress, queued.reason) == (Progress.FAILED, f"{name} was removed")


def test_goal_survives_removal_of_object_that_it_has_finished_with(start):
    executive = start(SERVICE)
    add_loose(executive, "mug")
    goal = executive.post(["stow(mug)", "go(desk)", "go(sink)"])
    tick_until(executive, lambda: len(list_steps(executive)) == 2)
    executive.facts.remove_object("mug")
    tick_until(executive, lambda: goal.is_over)
    assert goal.progress is Progress.SUCCEEDED


@pytest.mark.parametrize("statement", ["stow(mug)", "tidy(mug)", "clear"])
def test_skill_may_remove_its_own_argument_as_it_ends(start, statement):
    def stow(what, facts):
        yield
        facts.remove_object(what)

    executive = start(SERVICE, skills=[stow, go, wrap])
    add_loose(executive, "mug")
    assert run_goal(executive, statement).progress is Progress.SUCCEEDED
    assert {outcome for _, outcome in list_steps(executive)} == {"succeeded"}
    assert list(executive.facts.state) == []


@pytest.mark.parametrize(("finished_count", "is_done"), [(0, False), (3, True)])
def test_mission_fails_only_if_it_still_needs_removed_object(start, finished_count, is_done):
    executive = start(SHELF + "initially: loose(plate)\nmission: tidy(plate), go(desk), go(sink)")
    tick_until(executive, lambda: len(list_steps(executive)) == finished_count)
    executive.facts.remove_object("plate")
    failure = executive.run().failure
    assert failure is None if is_done else "plate was removed" in str(failure)


def test_python_procedure_uses_object_that_it_has_just_added(start):
    def fetch(facts):
        facts.submit_batch(add={"mug": "cup"}, tell="loose(mug)")
        yield "tidy(mug)"

    executive = start(SHELF + "mission: fetch", procedures=[fetch])
    assert executive.run().failure is None
    assert executive.facts.holds("stowed(mug)")


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("add_object", ("mug", "cups"), "unknown type 'cups'; did you mean 'cup'"),
        ("add_object", ("cup 7", "cup"), "'cup 7' is not a name"),
        ("add_object", ("not", "cup"), "is a keyword"),
        ("add_object", (7, "cup"), "as a string"),
        ("add_object", ("x" * 101, "cup"), "the limit is 100"),
        ("add_object", ("plate", "place"), "'plate' is an item, and cannot be a place"),
        ("add_object", ("weight", "cup"), "already the name of a value"),
        ("add_object", ("ann", "human"), "agents cannot be added"),
        ("remove_object", ("plates",), "did you mean 'plate'"),
        ("remove_object", ("arm",), "agents cannot be added or removed"),
        ("remove_object", ("desk",), "an action or a method names it"),
    ],
)
def test_invalid_call_is_refused_and_changes_nothing(start, method, arguments, message):
    executive = start(SERVICE)
    with pytest.raises(InputError, match=message):
        getattr(executive.facts, method)(*arguments)
    assert executive.facts.pending_count == 0
    assert list(executive.facts.objects) == ["arm", "plate", "desk", "sink"]


def test_object_limit_counts_pending_additions_and_removals(start, monkeypatch):
    monkeypatch.setattr(object_registry, "MAX_OBJECTS", 2)
    executive = start(SERVICE)
    add_loose(executive, "a")
    executive.tick()
    add_loose(executive, "b", "a")
    with pytest.raises(LimitError, match="the limit is 2 run-time objects"):
        add_loose(executive, "c")
    executive.facts.submit_batch(remove=["a"], add={"c": "cup"})
    executive.tick()
    assert list(executive.facts.state.objects.types) == ["b", "c"]


def test_uncaught_refusal_fails_step_or_is_logged_and_run_continues(start, caplog):
    names = ["mug", "not a name"]

    def sense(facts):
        if names:
            facts.add_object(names.pop(), "cup")

    def go(there, facts):
        facts.remove_object("plate")
        facts.tell("loose(plate)")

    executive = start(SERVICE, skills=[go, wrap], sense=sense, overrides={"actions.stow.skill": "wrap(what)"})
    with caplog.at_level(logging.ERROR):
        assert run_goal(executive, "go(desk)").reason == "go(desk) failed: plate was removed"
    assert "'not a name' is not a name" in caplog.text
    assert executive.tick()
    assert "mug" in executive.facts.objects


def test_batch_is_applied_whole_or_not_at_all(start):
    executive = start(SERVICE + "initially: weight(plate) = 1")
    facts = executive.facts
    with pytest.raises(InputError, match="unknown fact 'lose'"):
        facts.submit_batch(remove=["plate"], add={"mug": "cup"}, tell=["loose(mug)", "lose(mug)"])
    with pytest.raises(InputError, match="unknown object 'mug'"):
        facts.tell("loose(mug)")
    for arguments in ({"tell": 3}, {"remove": 3}):
        with pytest.raises(InputError, match="expected"):
            facts.submit_batch(**arguments)
    applied = facts.submit_batch(add={"mug": "cup"}, tell=["loose(mug)"])
    assert not applied.done()
    executive.tick()
    assert applied.result(0) is None
    assert facts.holds("loose(mug) and weight(plate) == 1")

    skipped = facts.submit_batch(add={"jug": "cup"}, tell=["weight(jug) = weight(plate)"])
    executive.context.fact_updater.apply_changes({("weight", "plate"): None})
    executive.tick()
    assert "weight(plate) has no value" in str(skipped.exception(0))
    assert "jug" not in facts.objects

    unapplied = facts.submit_batch(add={"jug": "cup"})
    executive.stop()
    assert str(unapplied.exception(0)) == "the executive has stopped"


def test_goal_does_not_see_part_of_batch(start):
    executive = start(SHELF + "initially: loose(plate)\nmission: clear\ndone: not any(loose(what) for what in item)")
    executive.tick()
    executive.facts.submit_batch(remove=["plate"], add={"mug": "cup"}, tell="loose(mug)")
    assert executive.run().failure is None
    assert executive.facts.holds("stowed(mug)")


def test_batch_keeps_last_value_of_functional_fact(start):
    executive = start(SERVICE + "functional: [loose]\ninitially: loose(plate)")
    executive.facts.submit_batch(add={"a": "cup", "b": "cup"}, tell=["loose(a)", "loose(b)"])
    executive.tick()
    assert executive.facts.query("loose(?what)") == [{"what": "b"}]


def test_learners_view_is_a_renaming_of_the_facts_under_churn(start):
    executive, rng = start(SERVICE), random.Random(0)
    facts, abstraction = executive.facts, executive.context.abstraction
    for _ in range(100):
        removed = [name for name in facts.state.objects.types if rng.random() < 0.2]
        added = [
            name for name in (f"n{rng.randrange(20)}" for _ in range(5)) if name in removed or name not in facts.objects
        ]
        facts.submit_batch(
            remove=removed, add=dict.fromkeys(added, "cup"), tell=[f"loose({name})" for name in added[::2]]
        )
        executive.tick()
        slots = abstraction.slots
        assert len(set(slots.values())) == min(8, len(facts.state.objects.types))
        expected = {("loose", slot) for name, slot in slots.items() if facts.holds(f"loose({name})")}
        assert set(abstraction.view) == expected | {(":object", slot, "cup") for slot in slots.values()}


@pytest.mark.parametrize("is_simulated", [True, False])
def test_only_real_world_keeps_objects_over_reset(start, is_simulated):
    overrides = {"mission": "go(desk)", "decisions": 2, "initially": "fragile(plate), loose(plate)"}
    real_world = {"actions.stow.skill": "wrap(what)", "world.reset": f"{__name__}:ignore_reset"}
    skills = [] if is_simulated else [go, wrap]
    executive = start(SHELF, skills=skills, overrides=overrides | ({} if is_simulated else real_world))
    executive.facts.submit_batch(remove=["plate"], add={"mug": "cup"}, tell=["fragile(mug)"])
    assert executive.run().missions_done == 2
    assert executive.facts.query("fragile(?what)") == [{"what": "plate" if is_simulated else "mug"}]
    assert executive.facts.holds("any(loose(what) for what in item)") == is_simulated


def ignore_reset():
    pass


def test_frames_show_objects(start):
    executive, frames = start(SERVICE), []
    FramePublisher(executive, frames.append)
    add_loose(executive, "mug")
    executive.tick()
    assert frames[-1]["facts"] == {"mug: cup": True, "loose(mug)": True}
    executive.facts.submit_batch(remove=["mug", "plate"])
    executive.tick()
    assert frames[-1]["facts"] == {"mug: cup": None, "loose(mug)": None, "plate: removed": True}


@pytest.mark.parametrize("arbiter", ["auto", "random"])  # with and without habits
def test_cached_planner_matches_model_under_churn(start, monkeypatch, arbiter):
    monkeypatch.setattr(state_encoding, "MIN_GARBAGE_COUNT", 4)
    choose = {"choose": {"what": "cup"}, "when": "fragile(what) and loose(what)", "do": "wrap(what), stow(what), clear"}
    text = SERVICE.replace("    methods:\n      next:", f"    methods:\n      careful: {choose}\n      next:")
    executive, rng, model = start(text, overrides={"decision.arbiter": arbiter}), random.Random(0), {}
    facts = executive.facts
    for round_index in range(50):
        for name in rng.sample(sorted(model), len(model) // 2):
            facts.remove_object(name)
            del model[name]
        loose = []
        for name in {f"n{rng.randrange(round_index + 1) * (index > 0)}_{index}": None for index in range(3)}:
            if name not in model:
                model[name] = rng.choice(["cup", "item", "place"])
                facts.add_object(name, model[name])
                if model[name] != "place":
                    loose.append((name, rng.random() < 0.5))
                    facts.tell({("loose", name): True, ("fragile", name): loose[-1][1]})
        careful = [name for name, is_fragile in loose if is_fragile and model[name] == "cup"]
        expected = [call for name in careful for call in (f"wrap({name})", f"stow({name})")]
        expected += [f"stow({name})" for name, _ in loose if name not in careful]
        executive.context.recent_steps.clear()
        assert run_goal(executive, "clear").progress is Progress.SUCCEEDED
        assert [call for call, _ in list_steps(executive)] == expected


def test_no_table_grows_with_removed_objects(start, monkeypatch):
    monkeypatch.setattr(object_registry, "REMOVAL_HISTORY_SIZE", 4)
    monkeypatch.setattr(plan_cache, "MAX_PLANS", 4)
    monkeypatch.setattr(state, "MAX_HISTORY_LENGTH", 8)
    monkeypatch.setattr(state_encoding, "MIN_GARBAGE_COUNT", 4)
    executive = start(SERVICE)

    def count_names_after(first_index, count):
        for name in (f"churn_{index}" for index in range(first_index, first_index + count)):
            executive.facts.submit_batch(add={name: "cup"}, tell=[f"loose({name}), weight({name}) = 1"])
            assert run_goal(executive, f"tidy({name})").progress is Progress.SUCCEEDED
            executive.facts.remove_object(name)
        gc.collect()
        names, pending, seen = set(), [executive, compiler._thread_cache.lease], set()
        while pending:
            for item in gc.get_referents(pending.pop()):
                if isinstance(item, str) and item.startswith("churn_"):
                    names.add(item)
                elif id(item) not in seen and not isinstance(item, type | type(gc) | logging.Logger):
                    seen.add(id(item))
                    pending += [] if isinstance(item, dict) and "__builtins__" in item else [item]
        return len(names)

    assert count_names_after(0, 80) < 30


def test_names_in_expressions_are_not_interned(start):
    executive = start(SERVICE)
    name = "".join(["never", "_interned"])
    executive.facts.submit_batch(add={name: "cup"}, tell=f"loose({name})")
    assert run_goal(executive, f"stow({name})").progress is Progress.SUCCEEDED
    assert sys.intern(duplicate := name[:1] + name[1:]) is duplicate


def test_threads_change_objects_while_searches_run(write_file, monkeypatch):
    compilations, compile_domain = [], compiler.CompiledDomain.__init__
    monkeypatch.setattr(
        compiler.CompiledDomain, "__init__", lambda *arguments: compilations.append(compile_domain(*arguments))
    )

    def stow(what):
        return True

    executive = habitree.load(write_file(SERVICE), skills=[stow, go, wrap]).executive()
    runner = threading.Thread(target=executive.run)
    runner.start()
    try:
        for index in range(12):
            add_loose(executive, f"kept_{index}", f"taken_{index}")
            goal = executive.post("clear")
            executive.facts.submit_batch(remove=[f"taken_{index}"]).result(30)
            assert goal.wait(30)
            assert executive.facts.holds(f"stowed(kept_{index})")
    finally:
        executive.stop()
        runner.join()
    assert len(compilations) <= 4  # one for each thread that overlaps, not one for each decision


BELT = """
types: [item]
objects: {arm: robot}
facts: {loose: {what: item}, closed: }
actions:
  lift: {params: {what: item}, when: loose(what), effect: not loose(what)}
  shove: {params: {what: item}, when: loose(what), effect: not loose(what)}
  pause: {}
tasks:
  work: {methods: {by_hand: {choose: {what: item}, do: "lift(what), work"}, idle: {do: pause}}}
rewards: {lift: 1}
done: closed
"""


def run_belt(scenario, memory=None):
    """Replace each item once it has been handled, and return the actions."""
    executive, actions = scenario.executive(memory=memory), []

    executive.listeners.append(lambda decision: actions.append(decision.action))
    index = 0
    add_loose(executive, "n0", type_name="item")
    while executive.tick():
        if not executive.facts.pending_count and not executive.facts.holds(f"loose(n{index})"):
            executive.facts.remove_object(f"n{index}")
            add_loose(executive, f"n{(index := index + 1)}", type_name="item")
    executive.stop()
    assert executive.summary.as_dict()["failure"] is None
    return actions


def test_tabular_learner_generalises_over_objects_with_bounded_memory(load_scenario, tmp_path):
    sizes = []
    for decision_count in (150, 450):
        scenario = load_scenario(BELT, decisions=decision_count, **{"decision.experts": ["q-learning"]})
        actions = run_belt(scenario, memory := tmp_path / f"{decision_count}.json")
        sizes.append(memory.stat().st_size)
    assert [action[0] for action in actions[-100:]].count("lift") > 60
    assert sizes[1] < 1.2 * sizes[0]
    assert "item#0" in memory.read_text()


def test_interrupted_move_between_run_time_places_resumes(start):
    text = """
    types: [place]
    objects: {rover: robot}
    facts: {at: {where: place}}
    actions:
      drive: {params: {here: place, there: place}, when: at(here), effect: "not at(here), at(there)"}
      honk: {}
    tasks:
      reach: {params: {there: place}, methods: {driving: {choose: {here: place}, do: "drive(here, there)"}}}
    executive: {stay: true}
    world: {sensed: [at]}
    """

    def drive(here, there, facts):
        facts.tell(f"not at({here})")
        for _ in range(5):
            yield
        facts.tell(f"at({there})")

    def honk():
        return True

    executive = start(textwrap.dedent(text), skills=[drive, honk])
    executive.facts.submit_batch(add={"ward": "place", "lab": "place"}, tell="at(ward)")
    goal = executive.post("reach(lab)")
    tick_until(executive, lambda: executive.facts.query("at(?where)") == [] and list(executive.context.recent_steps))
    executive.post("honk", priority=2)
    tick_until(executive, lambda: goal.is_over)
    assert goal.progress is Progress.SUCCEEDED
    assert executive.facts.holds("at(lab)")
