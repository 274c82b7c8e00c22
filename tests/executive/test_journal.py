"""Restarts from a journal. A kill is simulated by copying the journal's files while its executive is running."""

import logging
import shutil
import sqlite3
import time
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest

import habitree
from habitree import InputError, Progress
from tests.executive.test_policies import COCOA, DOOR, MEAL, VISIT

WARD = """
types: [bed, cup]
objects: {cart: robot, bed1: bed, bed2: bed, bed3: bed}
facts:
  at: {where: bed}
  dosed: {where: bed}
  served: {what: cup}
  closed: {where: bed}
  alarm:
  checked:
values: {dose_count: }
data:
  label_of: {what: cup}
functional: [at]
initially: dose_count = 0
actions:
  drive: {params: {where: bed}, effect: at(where), duration: 5}
  knock: {params: {where: bed}}
  dispense: {params: {where: bed}, when: at(where), effect: "dosed(where), dose_count += 1"}
  hand_over: {params: {what: cup}, effect: served(what)}
  beep: {}
  blink: {}
  check: {effect: checked}
tasks:
  serve:
    params: {where: bed}
    methods:
      usual: {when: not closed(where), do: [drive(where), knock(where), dispense(where)]}
      skip: {when: closed(where), do: blink}
"""
MISSION = "mission: [serve(bed1), serve(bed2), serve(bed3)]\n"
PROCEDURES = """
mission: shift
procedures:
  shift:
    do:
      - beep
      - {loop: 2, do: [{assert: dose_count += 0}]}
      - {loop: 2, do: [knock(bed1), {assert: dose_count += 10}]}
      - {if: not dosed(bed1), then: [serve(bed1), beep], else: [knock(bed3)]}
      - choice: [{sequence: [knock(bed2), {fail: on purpose}]}, {sequence: [blink, beep]}]
      - parallel: [{sleep: 1}, {sequence: [drive(bed3), knock(bed3)]}]
      - race: [{wait: dosed(bed3)}, {every: 1, do: [blink, beep, dispense(bed3)]}]
      - {retry: 1, do: [blink, {test: dose_count > 21}]}
  visit:
    params: {where: bed}
    do:
      - {timeout: 100, do: [{preserve: not alarm, do: [knock(where), blink]}]}
      - {achieve: checked}
      - {finally: [beep, blink], do: [serve(where)]}
  inspect: {achieves: checked, do: [beep, check, blink]}
  on_dose: {on: dosed(bed2), do: [knock(bed1), knock(bed2)]}
"""


def copy_journal(path, new_path):
    for suffix in ("", "-wal"):
        if Path(f"{path}{suffix}").exists():
            shutil.copy(f"{path}{suffix}", f"{new_path}{suffix}")
    return new_path


def record_steps(executive):
    """Return a list that receives the record of each step that starts."""
    records = []
    executive.context.step_listeners.append(records.append)
    return records


def list_succeeded(records):
    return [str(record.step) for record in records if record.outcome and record.outcome.value == "succeeded"]


def tick_until(executive, predicate):
    deadline = time.monotonic() + 20
    while not predicate():
        assert executive.tick()
        assert time.monotonic() < deadline


def kill_and_restart(executive, scenario, path):
    new_path = copy_journal(path, path.with_name(f"new-{path.name}"))
    executive.stop()
    return scenario.executive(journal=new_path)


@pytest.mark.parametrize("step_count", [1, 2], ids=["in the body", "in a finally"])
def test_kill_during_the_finally_of_a_withdrawn_goal_continues_it(load_scenario, tmp_path, step_count):
    scenario, kills = load_scenario(WARD), []
    executive = scenario.executive(journal=tmp_path / "run.db")
    records = record_steps(executive)
    inner = {"finally": ["knock(bed1)", "serve(bed2)"], "do": ["drive(bed1)"]}
    goal = executive.post({"finally": ["beep", "blink"], "do": [inner, "check"]})
    tick_until(executive, lambda: len(records) == step_count and executive.context.supervisor.jobs)
    goal.withdraw()
    while executive.tick() and not goal.is_over:
        kills.append((copy_journal(tmp_path / "run.db", tmp_path / f"{len(kills)}.db"), list_succeeded(records)))
    executive.stop()
    assert list_succeeded(records)[-2:] == ["beep", "blink"]
    for path, finished in kills:
        restarted = scenario.executive(journal=path)
        new_records, (new_goal,) = record_steps(restarted), restarted.list_intentions()
        restarted.run()
        assert finished + list_succeeded(new_records) == list_succeeded(records), path.name
        assert new_goal.progress is Progress.WITHDRAWN


def test_parallel_steps_of_one_robot_take_turns_while_their_start_is_written(load_scenario, tmp_path):
    executive = load_scenario(WARD).executive(journal=tmp_path / "run.db")
    records = record_steps(executive)
    executive.post({"parallel": ["beep", "blink"]})
    executive.run()
    assert list_succeeded(records) == ["beep", "blink"]
    assert records[0].end_time <= records[1].start_time


@pytest.mark.parametrize(
    "text", [MISSION, PROCEDURES, PROCEDURES.replace("mission: shift", "mission: visit(bed2)")], ids=range(3)
)
def test_kill_after_any_tick_neither_repeats_nor_skips_a_step(load_scenario, tmp_path, text):
    scenario, kills = load_scenario(WARD + text), []
    executive = scenario.executive(journal=tmp_path / "run.db")
    records = record_steps(executive)
    for index in count():
        is_running = executive.tick()
        kills.append((copy_journal(tmp_path / "run.db", tmp_path / f"{index}.db"), list_succeeded(records)))
        if not is_running:
            break
    assert len(list_succeeded(records)) >= 9
    for path, finished in kills:
        restarted = scenario.executive(journal=path)
        new_records = record_steps(restarted)
        summary = restarted.run()
        assert finished + list_succeeded(new_records) == list_succeeded(records), path.name
        assert dict(restarted.facts.state) == dict(executive.facts.state)
        assert str(summary.failure) == str(executive.summary.failure)


@pytest.mark.parametrize(
    "text",
    [f"{MEAL}world: {COCOA}", VISIT + "world: {truth: locked}", VISIT + "world: {truth: not locked}"],
    ids=["choice", "true fact", "false fact"],
)
def test_kill_after_any_tick_of_a_policy_neither_repeats_nor_skips_a_step(load_scenario, tmp_path, text):
    scenario, kills = load_scenario(text), []
    executive = scenario.executive(journal=tmp_path / "run.db")
    records = record_steps(executive)
    for index in count():
        is_running = executive.tick()
        kills.append((copy_journal(tmp_path / "run.db", tmp_path / f"{index}.db"), list_succeeded(records)))
        if not is_running:
            break
    assert executive.summary.failure is None
    for path, finished in kills:
        restarted = scenario.executive(journal=path)
        new_records = record_steps(restarted)
        assert restarted.run().failure is None
        assert sorted(finished + list_succeeded(new_records)) == sorted(list_succeeded(records)), path.name
        assert dict(restarted.facts.state) == dict(executive.facts.state)


def test_fact_that_has_become_unknown_stays_so_after_a_restart(load_scenario, tmp_path):
    scenario = load_scenario(DOOR.replace("unknown: [locked]", "initially: locked") + "executive: {stay: true}")
    executive = scenario.executive(journal=tmp_path / "run.db")
    executive.facts.tell("unknown(locked)")
    goal = executive.post("sign")
    tick_until(executive, lambda: goal.is_over)
    restarted = kill_and_restart(executive, scenario, tmp_path / "run.db")
    restarted.tick()
    assert not restarted.facts.holds("locked")
    assert not restarted.facts.holds("not locked")
    restarted.stop()


def test_stop_keeps_the_open_goals_with_their_ids_objects_and_data(load_scenario, tmp_path):
    scenario = load_scenario(WARD + "executive: {stay: true}")
    executive = scenario.executive(journal=tmp_path / "run.db")
    records = record_steps(executive)
    executive.facts.add_object("cup_7", "cup")
    executive.facts.set_data("label_of(cup_7)", {"name": "tea"})
    goals = [executive.post("serve(bed1)", deadline=100), executive.post(["hand_over(cup_7)"], priority=0.5)]
    tick_until(executive, lambda: len(records) == 2)
    executive.stop()
    restarted = scenario.executive(journal=tmp_path / "run.db")
    new_records, new_goals = record_steps(restarted), restarted.list_intentions()
    assert [(g.id, g.name, g.priority, g.deadline) for g in new_goals] == [
        (g.id, g.name, g.priority, g.deadline) for g in goals
    ]
    assert restarted.facts.get_data("label_of(cup_7)") == {"name": "tea"}
    assert restarted.post("beep", priority=0).id == 3
    tick_until(restarted, lambda: not restarted.list_intentions())
    restarted.stop()
    assert list_succeeded(new_records) == ["knock(bed1)", "dispense(bed1)", "hand_over(cup_7)", "beep"]


def test_goal_and_withdrawal_are_durable_without_a_tick(load_scenario, tmp_path):
    scenario = load_scenario(WARD + "executive: {stay: true}")
    executive = scenario.executive(journal=tmp_path / "run.db")
    executive.facts.submit_batch(add={"cup_7": "cup"}, tell="alarm", data={"label_of(cup_7)": "tea"})
    executive.post("hand_over(cup_7)")
    executive.cancel_intention(executive.post("beep").id)
    with kill_and_restart(executive, scenario, tmp_path / "run.db") as restarted:
        records = record_steps(restarted)
        tick_until(restarted, lambda: not restarted.list_intentions())
        assert list_succeeded(records) == ["hand_over(cup_7)"]
        assert restarted.facts.holds("alarm")
        assert restarted.facts.get_data("label_of(cup_7)") == "tea"


def test_restored_plan_is_repaired_for_facts_that_changed(load_scenario, tmp_path):
    scenario = load_scenario(WARD + MISSION)
    executive = scenario.executive(journal=tmp_path / "run.db")
    tick_until(executive, lambda: executive.facts.holds("dosed(bed1)"))
    executive.pause()
    executive.facts.tell("closed(bed3)")
    executive.tick()
    restarted = kill_and_restart(executive, scenario, tmp_path / "run.db")
    records = record_steps(restarted)
    assert restarted.run().failure is None
    assert list_succeeded(records) == ["drive(bed2)", "knock(bed2)", "dispense(bed2)", "blink"]


class Cart:
    """Skills that never end while `is_blocked`, and a sensor that reports `readings`."""

    def __init__(self, write_file, actions, sensed=(), extra=""):
        self.calls, self.readings, self.is_blocked, self.reset_count = [], {}, True, 0

        def pour():
            self.calls.append("pour")
            while self.is_blocked:
                yield

        def beep():
            self.calls.append("beep")

        text = f"""
            facts: {{full: , noted: , alarm: }}
            actions: {{pour: {actions}, beep: {{}}}}
            executive: {{stay: true, confirm_within: 1}}
            world: {{sensed: {list(sensed)}}}
            {extra}
        """
        self.scenario = habitree.load(write_file(text), skills=[pour, beep], sense=self.sense)

    def sense(self, facts):
        facts.tell(self.readings)

    def create_executive(self, journal=None):
        return self.scenario.executive(clock=habitree.SimulatedClock(), journal=journal)


@pytest.mark.parametrize(
    ("action", "readings", "expected_calls", "has_failed"),
    [
        ("{effect: [full, noted]}", {}, ["pour", "beep"], False),
        ("{effect: [full, noted]}", {"full": True}, ["beep"], False),
        ("{effect: [full, noted], repeatable: false}", {"full": True}, ["beep"], False),
        ("{effect: [full, noted], repeatable: false}", {"full": False}, ["pour", "beep"], False),
        ("{effect: [full, noted], repeatable: false}", {}, [], True),
        ("{effect: noted, repeatable: false}", {"full": False}, [], True),
    ],
)
def test_running_step_is_settled_by_perception(write_file, tmp_path, action, readings, expected_calls, has_failed):
    cart = Cart(write_file, action, sensed=["full"])
    executive = cart.create_executive(tmp_path / "run.db")
    executive.post({"retry": 3, "do": ["pour", "beep"]})
    tick_until(executive, lambda: cart.calls)
    copy_journal(tmp_path / "run.db", tmp_path / "new.db")
    executive.stop()
    cart.calls, cart.is_blocked = [], False
    with cart.create_executive(tmp_path / "new.db") as restarted:
        (goal,) = restarted.list_intentions()
        tick_until(restarted, lambda: restarted.clock.now() > 0.5)
        cart.readings = readings  # the sensor starts late
        tick_until(restarted, lambda: cart.calls or goal.is_over)
        cart.readings = {"full": True}
        tick_until(restarted, lambda: goal.is_over)
        assert cart.calls == expected_calls
        assert (goal.progress is Progress.FAILED) == has_failed == ("perception cannot tell" in goal.reason)
        assert restarted.facts.holds("noted") != has_failed


def test_unrepeatable_step_is_not_restarted_after_a_pause(write_file):
    cart = Cart(write_file, "{repeatable: false}")
    with cart.create_executive() as executive:
        goal = executive.post({"retry": 3, "do": "pour"})
        tick_until(executive, lambda: cart.calls)
        executive.pause()
        executive.resume()
        tick_until(executive, lambda: goal.is_over)
    assert cart.calls == ["pour"]
    assert goal.reason.startswith("pour was interrupted and has `repeatable: false`")


def test_sensed_fact_replaces_the_stored_one_and_triggers_only_on_a_change(write_file, tmp_path):
    cart = Cart(write_file, "{}", ["alarm", "full"], "procedures: {warn: {on: alarm, do: beep}}")
    for readings, call_count in [({"alarm": True, "full": True}, 1), ({"alarm": True, "full": False}, 1)]:
        cart.readings = readings
        with cart.create_executive(tmp_path / "run.db") as executive:
            end_time = executive.clock.now() + 1
            tick_until(executive, lambda: executive.clock.now() > end_time)  # noqa: B023
        assert executive.facts.holds("full") == readings["full"]
        assert len(cart.calls) == call_count


def test_python_procedure_says_that_it_cannot_be_resumed(write_file, tmp_path, caplog):
    def tour():
        yield "beep"
        yield "drive(bed1)"

    scenario = habitree.load(write_file(WARD + "executive: {stay: true}"), procedures=[tour])
    executive = scenario.executive(journal=tmp_path / "run.db")
    records = record_steps(executive)
    executive.post({"finally": "blink", "do": "tour"})
    tick_until(executive, lambda: len(records) == 2)
    with kill_and_restart(executive, scenario, tmp_path / "run.db") as restarted, caplog.at_level(logging.ERROR):
        (goal,), records = restarted.list_intentions(), record_steps(restarted)
        tick_until(restarted, lambda: goal.is_over)
    assert "cannot be resumed after the restart: tour is Python code" in goal.reason
    assert goal.reason in caplog.text
    assert list_succeeded(records) == ["blink"]


def test_edited_procedure_is_not_resumed_at_a_wrong_statement(load_scenario, tmp_path):
    text = WARD + "mission: shift\nprocedures: {shift: {do: [beep, drive(bed1), blink]}}"
    executive = load_scenario(text).executive(journal=tmp_path / "run.db")
    records = record_steps(executive)
    tick_until(executive, lambda: len(records) == 2)
    restarted = kill_and_restart(executive, load_scenario(text.replace("[beep,", "[check, beep,")), tmp_path / "run.db")
    summary = restarted.run()
    assert "its statements have changed" in str(summary.failure)
    assert summary.decisions == 0


def test_shared_resource_stays_with_its_holder_across_a_restart(load_scenario, tmp_path):
    scenario = load_scenario("""
        objects: {r1: robot, r2: robot}
        shared_resources: {lift: {capacity: 1}}
        actions:
          enter: {params: {who: robot}, by: who}
          leave: {params: {who: robot}, by: who}
        tasks:
          ride: {params: {who: robot}, acquires: lift, methods: {only: {do: [enter(who), leave(who)]}}}
        executive: {stay: true}
    """)
    executive = scenario.executive(journal=tmp_path / "run.db")
    records = record_steps(executive)
    executive.post("ride(r1)")
    tick_until(executive, lambda: len(records) == 2)
    executive.post("ride(r2)", priority=5)
    with kill_and_restart(executive, scenario, tmp_path / "run.db") as restarted:
        records = record_steps(restarted)
        tick_until(restarted, lambda: not restarted.list_intentions())
    assert list_succeeded(records) == ["leave(r1)", "enter(r2)", "leave(r2)"]


def test_rows_do_not_accumulate(load_scenario, tmp_path):
    with load_scenario(WARD + "executive: {stay: true}").executive(journal=tmp_path / "run.db") as executive:
        for index in range(20):
            executive.facts.submit_batch(add={f"cup_{index}": "cup"}, data={f"label_of(cup_{index})": "tea"})
            executive.post([f"hand_over(cup_{index})", "serve(bed1)"])
            tick_until(executive, lambda: not executive.list_intentions())
            executive.facts.remove_object(f"cup_{index}")
        executive.tick()
    with closing(sqlite3.connect(tmp_path / "run.db")) as connection:
        kinds = [kind for (kind,) in connection.execute("SELECT kind FROM entries")]
    assert sorted(kinds) == ["fact", "fact", "fact", "run", "run"]


def flip_stored_byte(path):
    path.write_bytes(path.read_bytes().replace(b'"dosed"', b'"dozed"'))


def raise_version(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 2")


@pytest.mark.parametrize(
    ("damage_file", "message"),
    [
        (flip_stored_byte, "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "damaged"),
        (lambda path: path.write_text("notes\n" * 100), "not a habitree journal"),
        (raise_version, "has format 2"),
    ],
)
def test_damaged_journal_is_refused_and_untouched(load_scenario, tmp_path, damage_file, message):
    scenario, path = load_scenario(WARD + MISSION), tmp_path / "run.db"
    scenario.executive(journal=path).run()
    damage_file(path)
    contents = {file.name: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(InputError, match=message):
        scenario.executive(journal=path)
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == contents


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("dosed", "treated", "unknown fact or value 'dosed'"),
        ("knock", "ring", "unknown action 'knock'"),
        ("usual", "normal", "the method usual of serve has changed"),
        ("serve(bed3)]", "]", "another mission"),
    ],
)
def test_incompatible_domain_is_refused_and_untouched(load_scenario, tmp_path, old, new, message):
    with load_scenario(WARD + MISSION).executive(journal=tmp_path / "run.db") as executive:
        tick_until(executive, lambda: executive.facts.holds("at(bed2)"))
        path = copy_journal(tmp_path / "run.db", tmp_path / "killed.db")
    scenario = load_scenario((WARD + MISSION).replace(old, new))
    contents = {file.name: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(InputError, match=message):
        scenario.executive(journal=path)
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == contents


def test_command_refuses_a_second_writer_and_does_not_repeat_an_ended_mission(write_file, tmp_path, run_cli):
    path = write_file(WARD + MISSION)
    executive = habitree.load(path).executive(journal=tmp_path / "run.db")
    refused = run_cli("run", path, "--journal", "run.db")
    assert (refused.returncode, "in use" in refused.stderr) == (2, True)
    assert executive.run().decisions == 9
    repeated = run_cli("run", path, "--journal", "run.db", "--json")
    assert (repeated.returncode, '"decisions": 0' in repeated.stdout) == (0, True)
    assert "the mission has already ended" in repeated.stderr


def test_physical_simulation_refuses_a_journal(tmp_path):
    with pytest.raises(InputError, match="cannot restore this simulation"):
        habitree.load("conveyor").executive(journal=tmp_path / "run.db")
    assert not list(tmp_path.iterdir())
