"""A run's learnt state persists across process crashes, disk failures and edits of the domain."""

import json
import resource
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import habitree
from habitree.decision.memory.file import MemoryFile, read_memory
from habitree.domains.bundled import find_scenario
from tests.planning.test_learnt_costs import SLIPPERY_CUP

SAMPLE = Path(__file__).parents[1] / "samples" / "memory-format-1.json"


def run_with_memory(memory, scenario="clean-table", decisions=7, **overrides):
    executive = habitree.load(scenario, overrides={"decisions": decisions, **overrides}).executive(0, memory=memory)
    return executive.run()


@pytest.fixture
def trained_path(tmp_path):
    return Path(shutil.copy(SAMPLE, tmp_path / "memory.json"))


def write_edited_scenario(write_file, old, new, scenario="clean-table"):
    text = find_scenario(scenario).read_text()
    assert old in text
    return write_file(text.replace(old, new))


def count_rows(path, name):
    return sum(
        len(table.rows) for part in read_memory(path).parts if part.name == name for table in part.tables.values()
    )


def test_habit_saved_by_another_process_is_selected_from_first_episode(run_cli, tmp_path):
    run_with_memory(tmp_path / "memory", decisions=150)
    summary = json.loads(run_cli("run", "clean-table", "--memory", "memory", "--json").stdout)
    assert summary["decisions_by_expert"] == {"htn": 0, "habit": 7}
    assert (summary["reward"], summary["effort_by_expert"]["htn"]) == (1, 0)


def test_habit_in_stored_sample_is_selected(trained_path, caplog):
    assert run_with_memory(trained_path).decisions_by_expert["habit"] == 7
    assert not caplog.text


def test_learnt_costs_persist(tmp_path):
    run_with_memory(tmp_path / "memory", SLIPPERY_CUP, 25, **{"decision.experts": "htn", "world.failures.grasp": 1})
    summary = run_with_memory(
        tmp_path / "memory", SLIPPERY_CUP, 12, **{"decision.experts": "htn", "world.failures.grasp": 1}
    )
    assert (summary.missions_done, summary.failed_actions) == (2, 0)


def test_learners_persist_in_world_without_domain(tmp_path):
    options = {"decision.experts": "q-learning", "decision.q_learning.temperature": 0.01}
    run_with_memory(tmp_path / "memory", "conveyor", 1500, **options)
    assert (
        run_with_memory(tmp_path / "memory", "conveyor", 60, **options).reward
        > run_with_memory(None, "conveyor", 60, **options).reward
    )


def test_unused_parts_are_preserved(trained_path, caplog):
    run_with_memory(trained_path, **{"decision.experts": "htn"})
    run_with_memory(trained_path, mission="wait(robot)", done="wait")
    assert "another mission" in caplog.text
    assert run_with_memory(trained_path).decisions_by_expert["habit"] == 7


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("  box3: box\n", "  box3: box\n  shelf: container\n"),
        ("duration: 3", "duration: 2.5"),
        ("actions:\n", "  lit: {}\nactions:\n  switch_on: {effect: lit, when: not lit}\n"),
    ],
    ids=["object", "duration", "action"],
)
def test_compatible_edit_drops_no_rows(trained_path, write_file, caplog, old, new):
    assert run_with_memory(trained_path, write_edited_scenario(write_file, old, new)).decisions_by_expert["habit"] == 7
    assert not caplog.text


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("box2", "crate", "box2 was removed"),
        ("throw", "toss", "throw is no longer declared"),
        ("in_bin(what)\n    duration: 2", "in_bin(what), reaches(who, bin)\n    duration: 2", "effects or the agents"),
        ("when: reaches(who, what) and", "when: (what != box1 or in_bin(box2)) and reaches(who, what) and", "of pick"),
    ],
    ids=["object", "action", "effect", "condition"],
)
def test_incompatible_edit_reports_dropped_rows_and_preserves_others(trained_path, write_file, caplog, old, new, cause):
    before = trained_path.read_bytes()
    scenario = habitree.load(write_edited_scenario(write_file, old, new), overrides={"decisions": 7})
    executive = scenario.executive(memory=trained_path)
    executive.stop()
    assert cause in caplog.text
    assert count_rows(trained_path, "chunks") < count_rows(SAMPLE, "chunks")
    assert count_rows(trained_path, "costs" if old == "box2" else "chunks") > 3
    assert Path(f"{trained_path}.1").read_bytes() == before
    summary = scenario.executive(memory=trained_path).run()
    assert (summary.missions_done, summary.failed_actions) == (1, 0)


def test_edit_that_changes_plan_returns_control_to_planner(trained_path, write_file):
    scenario = habitree.load(
        write_edited_scenario(write_file, "  box1: box\n  box2: box\n", "  box2: box\n  box1: box\n")
    )
    executive, decisions = scenario.executive(memory=trained_path), []
    executive.listeners.append(decisions.append)
    assert executive.run().missions_done == 1
    assert "htn" in [decision.expert for decision in decisions[:2]]


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda data: data[: len(data) // 2], "damaged"),
        (lambda data: data.replace(b"box1", b"box2", 1), "checksum"),
        (lambda data: data.replace(b'"version": 1', b'"version": 3'), "version 3"),
        (lambda data: b"", "empty"),
        (lambda data: b"\x80\x04\x95 pickle", "not a habitree memory"),
        (lambda data: b"[" * 100_000, "not a habitree memory"),
    ],
)
def test_invalid_file_is_rejected_and_not_modified(trained_path, corrupt, cause):
    trained_path.write_bytes(corrupted := corrupt(trained_path.read_bytes()))
    with pytest.raises(habitree.InputError, match=cause):
        run_with_memory(trained_path)
    assert trained_path.read_bytes() == corrupted
    trained_path.write_bytes(b"\xef\xbb\xbf" + SAMPLE.read_bytes().replace(b"\n", b"\r\n"))
    assert run_with_memory(trained_path).decisions_by_expert["habit"] == 7


def test_memory_of_another_scenario_is_rejected(trained_path):
    with pytest.raises(habitree.InputError, match="shares no action"):
        run_with_memory(trained_path, "fetch-coffee")
    assert trained_path.read_bytes() == SAMPLE.read_bytes()


def test_second_writer_is_rejected_through_symlink(trained_path, run_cli, tmp_path):
    (tmp_path / "link").symlink_to(trained_path)
    first = habitree.load("clean-table").executive(memory=trained_path)
    second = run_cli("run", "clean-table", "--memory", "link")
    assert (second.returncode, "another run" in second.stderr) == (2, True)
    assert trained_path.read_bytes() == SAMPLE.read_bytes()
    first.run()
    run_with_memory(tmp_path / "link")
    assert (tmp_path / "link").is_symlink()


def test_full_disk_preserves_previous_file_and_run_continues(trained_path, caplog):
    executive = habitree.load("clean-table", overrides={"decisions": 70, "executive.save_every": 1e-9}).executive(
        memory=trained_path
    )
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
    try:
        with pytest.raises(habitree.LimitError, match="was not saved"):
            executive.run()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert executive.summary.missions_done == 10
    assert caplog.text.count("was not saved") == 1
    assert trained_path.read_bytes() == SAMPLE.read_bytes()
    assert not list(trained_path.parent.glob("*.part"))


def test_ticks_continue_during_slow_write(trained_path, monkeypatch):
    write, is_writing, may_finish = MemoryFile.write, threading.Event(), threading.Event()
    monkeypatch.setattr(MemoryFile, "write", lambda *args: (is_writing.set(), may_finish.wait(60), write(*args)))
    executive = habitree.load("clean-table", overrides={"decisions": 99, "executive.save_every": 1e-9}).executive(
        memory=trained_path
    )
    while executive.summary.decisions < 50:
        executive.tick()
    assert is_writing.wait(60)
    assert trained_path.read_bytes() == SAMPLE.read_bytes()
    may_finish.set()
    assert executive.run().decisions == 99


def test_kill_during_save_leaves_valid_file(tmp_path):
    path, temporary_path = tmp_path / "memory", tmp_path / ".memory.part"
    options = ["--decisions", "100000000", "--memory", path, "--set", "executive.save_every=0.001"]
    with subprocess.Popen([sys.executable, "-m", "habitree", "run", "clean-table", *options]) as process:
        try:
            while process.poll() is None and not (path.exists() and count_rows(path, "chunks") >= 7):
                time.sleep(0.05)
            while process.poll() is None and not temporary_path.exists():
                time.sleep(0.0002)
        finally:
            process.kill()
    assert process.returncode == -9
    assert run_with_memory(path).missions_done == 1
    assert not temporary_path.exists()


def test_habit_detects_edit_after_run_without_habit(trained_path, write_file):
    scenario = write_edited_scenario(write_file, "  box1: box\n  box2: box\n", "  box2: box\n  box1: box\n")
    run_with_memory(trained_path, scenario, **{"decision.experts": "htn"})
    assert run_with_memory(trained_path, scenario).decisions_by_expert["htn"] == 7


def test_habit_from_symbolic_world_is_selected_in_physics_world(trained_path, caplog):
    summary = run_with_memory(trained_path, "clean-table-physics")
    assert (summary.missions_done, summary.decisions_by_expert["habit"]) == (1, 7)
    assert not caplog.text


def test_default_learners_persist_together(tmp_path, caplog):
    run_with_memory(path := tmp_path / "memory", "conveyor", 1500)
    summary = run_with_memory(path, "conveyor", 100)
    assert summary.decisions_by_expert["habit"] > 70
    assert summary.reward > 16
    assert not caplog.text


def test_environment_variants_have_separate_parts(tmp_path, write_file):
    lake, memory = (
        write_file("world: {kind: gymnasium, env: FrozenLake-v1, options: {is_slippery: false}}"),
        tmp_path / "m",
    )
    large = {"world.options.map_name": "8x8"}
    run_with_memory(memory, lake, 600)
    backup_path = shutil.copy(memory, tmp_path / "copy")
    assert run_with_memory(memory, lake, 1000, **large).reward == run_with_memory(None, lake, 1000, **large).reward > 0
    assert run_with_memory(memory, lake, 60).reward == run_with_memory(backup_path, lake, 60).reward > 0
