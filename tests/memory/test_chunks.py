"""Chunks, and `habitree habits`."""

import json
import re
from collections import Counter

import pytest
from click.testing import CliRunner

import habitree
from habitree.cli import main
from habitree.decision.budget import Budget
from habitree.decision.expert import Experience, Proposal, Situation
from habitree.decision.habits.chunking import Chunker
from habitree.decision.habits.store import HabitStore
from habitree.decision.memory.habit_reader import StoredHabits
from habitree.domains.plans.progress import PlanProgress
from tests.planning.test_learnt_costs import SLIPPERY_CUP, TIRED_HELPER
from tests.scenario_runner import format_actions, run_scenario

GO, GRASP, SERVE = ("go", "shelf"), ("grasp",), ("serve",)
TABULAR = {"decisions": 3000, "decision.experts": "habit,model", "decision.explore": True}


def invoke_cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def train_memory(scenario, memory, **overrides):
    habitree.load(scenario, overrides={"decisions": 200, **overrides}).executive(memory=memory).run()
    return memory


@pytest.fixture
def chunks():
    """Return chunking after six traversals of the states a, b and c."""
    chunks = Chunker(habitree.load(SLIPPERY_CUP).problem, [], HabitStore(), is_enabled=True)
    for state, action, next_state in [("a", GO, "b"), ("b", GRASP, "c"), ("c", SERVE, "d")] * 6:
        chunks.learn(Experience(state, action, 0.0, next_state, next_state == "d", "habit"))
    return chunks


def extend_proposal(chunks, state, action, expert="habit", progress=None):
    return chunks.extend_proposal(
        Situation(state, list, Budget(1), None, progress, is_undisturbed=True), Proposal(expert, action)
    ).choice


def test_chunk_continues_only_in_expected_state_while_habit_is_selected(chunks):
    plan = extend_proposal(chunks, "a", GO)
    assert [step.call for step in plan.steps] == [GO, GRASP, SERVE]
    progress = PlanProgress(plan, 1)
    assert extend_proposal(chunks, "b", GRASP, progress=progress) is plan
    assert extend_proposal(chunks, "elsewhere", GRASP, progress=progress) == GRASP
    assert extend_proposal(chunks, "c", SERVE, progress=progress) == SERVE
    assert extend_proposal(chunks, "b", SERVE, progress=progress) == SERVE
    assert extend_proposal(chunks, "b", GRASP, "htn", progress=progress) == GRASP


def test_chunk_survives_one_mismatch_and_splits_at_second(chunks):
    for length in 3, 2:
        chunks.learn(Experience("b", GRASP, 0.0, "b", False, "habit", failed=True))
        assert len(extend_proposal(chunks, "a", GO).steps) == length
    chunks.learn(Experience("b", SERVE, 0.0, "c", False, "htn"))
    assert extend_proposal(chunks, "a", GO) == GO


@pytest.mark.parametrize(
    ("scenario", "options"),
    [("clean-table", TABULAR), ("clean-table", {**TABULAR, "world.failures": 0.1}), ("conveyor", {"decisions": 1500})],
)
def test_chunks_change_no_decision_and_no_reward(scenario, options):
    (summary, chunked), (plain, single) = (
        run_scenario(scenario, **options, **{"executive.chunks": is_enabled}) for is_enabled in (True, False)
    )
    assert any("of a chunk" in decision.why for decision in chunked)
    assert not any("of a chunk" in decision.why for decision in single)
    assert format_actions(chunked) == format_actions(single)
    assert (summary.reward, summary.effort) == (plain.reward, plain.effort)
    assert summary.decisions_by_expert == plain.decisions_by_expert


def test_chunk_runs_as_one_subtree():
    executive = habitree.load("conveyor", overrides={"decisions": 1500}).executive()
    while not re.search(r"chunk of \d+ steps", executive.text()):
        assert executive.tick()


def test_state_visited_twice_in_mission_is_not_exported(write_file, tmp_path):
    text = """
        facts: {arrived: , docked: }
        actions: {drive: {effect: arrived}, give_pill: {}, dock: {effect: docked}}
        mission: drive, give_pill, dock
        done: docked
    """
    memory = train_memory(write_file(text), tmp_path / "memory", decisions=30)
    assert [habit.action for habit in StoredHabits(memory).steps.values()] == [("drive",)]


def test_habits_command_shows_clean_table_chunk(tmp_path):
    memory = train_memory("clean-table", tmp_path / "memory")
    assert "a chunk of 7 steps" in invoke_cli("habits", memory).stdout
    report = json.loads(invoke_cli("habits", memory, "--json").stdout)
    [chunk] = report["chunks"]
    assert chunk["steps"] == report["habits"]
    assert chunk["steps"][-1]["action"] == "wait(robot)"
    assert "in_bin(box3)" in chunk["steps"][-1]["state"]


@pytest.mark.parametrize(
    ("scenario", "overrides", "steps"),
    [("clean-table", {}, 7), ("fetch-coffee", {}, 4), (TIRED_HELPER, {"world.humans.ann": "cooperative"}, 4)],
    ids=["clean-table", "fetch-coffee", "helper"],
)
def test_export_completes_mission_with_procedures_only(scenario, overrides, steps, tmp_path):
    memory, export = train_memory(scenario, tmp_path / "memory", **overrides), tmp_path / "habits.yaml"
    assert invoke_cli("habits", memory, "--export", export).exit_code == 0
    summary, _ = run_scenario(export, decisions=3 * steps, **overrides)
    assert (summary.missions_done, summary.effort) == (3, 0)
    assert summary.decisions_by_expert == Counter(procedure=3 * steps)
    summary, _ = run_scenario(export, decisions=60, **overrides, **{"world.failures": 0.2})
    assert summary.missions_done > 3
    assert not summary.missions_failed
    assert "File exists" in invoke_cli("habits", memory, "--export", export).stderr


def test_export_distinguishes_states_by_values_and_absent_facts(write_file, tmp_path):
    text = """
        facts: {lit: {}, seen: {}}
        values: {level: {}}
        actions:
          fill: {when: level < 0.25, effect: level += 0.1}
          light: {effect: lit}
          look: {effect: seen}
        initially: level == 0
        mission: fill, fill, fill, light, look
        done: seen and lit and level > 0.25
    """
    memory = train_memory(write_file(text, "tank/tank.yaml"), tmp_path / "memory")
    assert invoke_cli("habits", memory, "--export", tmp_path / "habits.yaml").exit_code == 0
    assert "not lit" in (tmp_path / "habits.yaml").read_text()
    assert format_actions(run_scenario(tmp_path / "habits.yaml")[1]) == ["fill", "fill", "fill", "light", "look"]
    write_file(text.replace("effect: lit}", "effect: 'lit, seen'}"), "tank/tank.yaml")
    result = invoke_cli("habits", memory, "--export", tmp_path / "other.yaml")
    assert (result.exit_code, "the domain has changed" in result.stderr) == (2, True)


def test_export_fails_for_memory_without_habits(tmp_path):
    memory = train_memory("clean-table", tmp_path / "memory", decisions=2)
    assert not StoredHabits(memory).steps
    result = invoke_cli("habits", memory, "--export", tmp_path / "habits.yaml")
    assert (result.exit_code, "nothing to export" in result.stderr) == (2, True)


def test_habits_command_rejects_scenario_that_never_used_memory(run_cli, tmp_path):
    habitree.load("clean-table").executive(memory=tmp_path / "memory").run()
    result = run_cli("habits", "memory", "--scenario", "fetch-coffee")
    assert (result.returncode, result.stderr) == (2, "memory holds no habits for the mission of fetch-coffee\n")
