"""Common errors in a user's first scenario, arbiter or environment get a message that says how to fix them."""

import subprocess
import sys

import gymnasium
import pytest

import habitree

ARENA_SCENARIO = "decisions: 5\nworld: {kind: arena}"


class ReturnsName(habitree.Arbiter):
    def decide(self, situation, ask):
        return "habit"


class ReturnsNone(habitree.Arbiter):
    def decide(self, situation, ask):
        ask("habit", situation)


class AsksUnknownExpert(habitree.Arbiter):
    def decide(self, situation, ask):
        return ask("habits", situation)


class ReturnsOwnProposal(habitree.Arbiter):
    def decide(self, situation, ask):
        return habitree.Proposal("fused", situation.actions()[0], "it is the first")


@pytest.mark.parametrize("placement", ["before", "after"])
@pytest.mark.parametrize(
    ("arbiter", "cause"),
    [
        ("ReturnsName", "returned 'habit'; expected a result"),
        ("ReturnsNone", "returned None"),
        ("AsksUnknownExpert", "mean 'habit'"),
    ],
)
def test_invalid_arbiter_result_is_reported(arbiter, cause, placement):
    with pytest.raises(habitree.HabitreeError, match=cause):
        habitree.Agent(2, 2, arbiter=f"{__name__}:{arbiter}", placement=placement).act(0)


def test_arbiter_may_return_its_own_proposal(load_scenario):
    summary = load_scenario(ARENA_SCENARIO, **{"decision.arbiter": f"{__name__}:ReturnsOwnProposal"}).executive().run()
    assert summary.decisions_by_expert["fused"] == 5
    assert "decisions=5" in repr(summary)


def test_options_are_parsed_as_numbers_booleans_and_strings(load_scenario):
    options = load_scenario(
        ARENA_SCENARIO + "\ndecision: {options: {a: 1, b: 1e-3, c: true, d: soft}}"
    ).settings.decision.options
    assert repr(options) == repr({"a": 1, "b": 0.001, "c": True, "d": "soft"})


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("facts: {a: {}, b: {}}\ndone: a && b", "write and, or and not as words"),
        ("facts: {a: {}}\ndone: '!a'", "write and, or and not as words"),
        ("values: {heat: 20}", "under `initially`, as NAME = 20"),
        ("procedures: {warn: {do: [skill: beep]}}", "needs it under `actions`"),
        ("world: {kind: gymnasium, env: Mine-v0}", "write MODULE:Mine-v0"),
        ("world: {kind: gymnasium, env: MountainCar-v0}", "DiscretizeObservation"),
    ],
)
def test_scenario_error_includes_hint(get_diagnostics, text, hint):
    [diagnostic] = get_diagnostics(text)
    assert hint in diagnostic


def test_environment_module_is_imported_at_run_time_only(load_scenario):
    scenario = load_scenario("world: {kind: gymnasium, env: not_there:Mine-v0}")
    with pytest.raises(habitree.InputError, match="No module named 'not_there'"):
        scenario.executive()


def test_missing_module_error_names_search_path(load_scenario):
    with pytest.raises(habitree.InputError, match="beside the scenario"):
        load_scenario(ARENA_SCENARIO, **{"decision.arbiter": "not_there:Mine"}).executive()


@pytest.mark.parametrize(
    ("misuse", "hint"),
    [
        (lambda env: habitree.Agent(env), "Agent.for_env"),
        (lambda env: habitree.Agent(env.observation_space, env.action_space), "Agent.for_env"),
        (lambda env: habitree.Agent.for_env(env, alpha=0.5), "habit={'alpha': 0.5}"),
        (lambda env: habitree.Agent.for_env(env, gama=0.5), "did you mean 'gamma'"),
        (lambda env: habitree.Agent.for_env(env).act(env.reset()), "state, info = env.reset"),
    ],
)
def test_agent_misuse_error_includes_hint(misuse, hint):
    with pytest.raises(habitree.InputError, match=hint):
        misuse(gymnasium.make("FrozenLake-v1"))


def test_check_recognises_experiment_file(run_cli, write_file):
    study = "scenario: conveyor\nset: {decisions: 9}\nconditions: {a: {}, b: {decision.arbiter: %s}}"
    result = run_cli("check", write_file(study % "random", "good.yaml"), write_file(study % "randon", "bad.yaml"))
    assert "good.yaml: ok, an experiment of 2 cells" in result.stdout
    [diagnostic] = result.stderr.splitlines()
    assert "did you mean 'random'" in diagnostic


def test_run_imports_module_from_working_directory_and_warns_of_ineffective_options(write_file, tmp_path):
    write_file("def rest(): pass", "mine.py")
    task = write_file("objects: {r: robot}\nactions: {rest: {}}\nmission: rest\nworld: {kind: python}", "far/task.yaml")
    flags = ["--set", "world.skills.rest=mine:rest", "--decisions", "3", "--experts", "htn,habit,random"]
    script = "import sys; del sys.path[0]; from habitree.cli import main; main()"  # like the installed entry point
    command = [sys.executable, "-c", script, "run", task, *flags]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert result.stderr.startswith("random cannot be selected")
    assert "will not be repeated" in result.stderr
