"""`habitree learn`, `plan --memory` and `habits`, with goal rules."""

import json

import pytest
from click.testing import CliRunner

import habitree
from habitree.cli import learn_runner, main, plan_runner
from tests.paths import EXAMPLES
from tests.scenario_runner import run_scenario


@pytest.fixture
def invoke_cli(monkeypatch):
    """Return a function that runs the command in this process, so that the kernels are loaded only once."""
    monkeypatch.setattr("gc.disable", lambda: None)
    monkeypatch.setattr("gc.freeze", lambda: None)
    monkeypatch.setattr(plan_runner.time, "process_time", lambda: 0.0)
    monkeypatch.setattr(learn_runner, "stop_on_termination", lambda: None)
    return lambda *arguments: CliRunner().invoke(main, list(map(str, arguments)))


@pytest.fixture
def memory(tmp_path):
    return tmp_path / "rules.json"


def test_plan_with_memory_needs_no_search(invoke_cli, write_problems, memory, monkeypatch):
    domain, *small, large = write_problems("assembly_line", [1, 2, 3, 40])
    result = invoke_cli("learn", domain, *small, "--memory", memory)
    assert (result.exit_code, result.stdout) == (0, f"{memory}: 3 rules; 3 of 3 problems solved\n")
    contents = memory.read_bytes()
    monkeypatch.setattr(plan_runner, "search_goal", None)
    assert len(invoke_cli("plan", domain, large, "--memory", memory, "--format", "ipc").stdout.splitlines()) == 121
    assert invoke_cli("plan", domain, small[0], "--memory", memory).stdout.startswith("4 actions")
    assert memory.read_bytes() == contents


def test_habits_prints_rules_and_orderings(invoke_cli, write_problems, memory):
    invoke_cli("learn", *write_problems("rations", [1, 2]), "--memory", memory)
    lines = invoke_cli("habits", memory).stdout.splitlines()
    assert lines[0] == "rations: 2 rules for goals"
    index = lines.index("  do       fit_heavy(c, d)")
    assert lines[index - 2 : index] == [
        "rule for powered(d): used 3 times, 100% successful",
        "  when     heavy(d) and strong(c) and spare(c)",
    ]
    assert lines[-2:] == ["order of goals", "  powered(a1) before powered(b1), where heavy(a1) and not heavy(b1)"]
    data = json.loads(invoke_cli("habits", memory, "--json").stdout)
    assert [(rule["achieves"], rule["uses"]) for rule in data["goal_rules"]] == [("powered(d)", 3)] * 2


@pytest.mark.parametrize("name", ["stacks", "doors"])
def test_exported_rules_run_as_procedures(name, invoke_cli, write_problems, memory, tmp_path):
    invoke_cli("learn", *write_problems(name, [2, 3, 4]), "--memory", memory)
    result = invoke_cli("habits", memory, "--export", tmp_path / "rules.yaml")
    assert result.exit_code == 0, result.output
    summary, decisions = run_scenario(tmp_path / "rules.yaml")
    assert (summary.missions_done, summary.missions_failed) == (1, 0)
    assert any("rule_" in decision.why for decision in decisions)


def test_interruption_saves_what_is_learnt(invoke_cli, write_problems, memory, monkeypatch):
    search_goal = learn_runner.search_goal

    def search_once(*arguments):
        monkeypatch.setattr(learn_runner.tqdm, "update", interrupt_training)
        return search_goal(*arguments)

    def interrupt_training(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(learn_runner, "search_goal", search_once)
    assert invoke_cli("learn", *write_problems("assembly_line", [1, 2]), "--memory", memory).exit_code == 130
    assert invoke_cli("habits", memory).stdout.startswith("assembly_line: 3 rules")


def test_timeout_saves_what_is_learnt(invoke_cli, write_problems, memory, monkeypatch):
    def expire_budget(*_):
        monkeypatch.setattr(learn_runner.Budget, "is_exhausted", lambda *_: True)

    monkeypatch.setattr(learn_runner.tqdm, "update", expire_budget)
    result = invoke_cli("learn", *write_problems("assembly_line", [1, 2]), "--memory", memory, "--timeout", 100)
    assert (result.exit_code, result.stdout) == (0, f"{memory}: 3 rules; 1 of 2 problems solved; stopped after 100 s\n")


def test_rules_from_pddl_files_lead_in_their_scenario(invoke_cli, memory):
    """The domain has a recursive derived predicate, and the scenario gives its actions other agents."""
    files = EXAMPLES / "pddl/domain.pddl", EXAMPLES / "pddl/problem.pddl"
    assert invoke_cli("learn", *files, "--memory", memory).stdout.endswith("1 of 1 problem solved\n")
    scenario = habitree.load(EXAMPLES / "pddl/scenario.yaml", overrides={"world.failures.pick": 0})
    assert scenario.executive(memory=memory).run().decisions_by_expert == {"planner": 0, "habit": 5}


def test_mission_trains_rules_for_tasks(invoke_cli, memory):
    assert invoke_cli("learn", "fetch-coffee", "--memory", memory).exit_code == 0
    assert "rules for tasks" in invoke_cli("habits", memory).stdout
    arguments = "plan", "fetch-coffee", "--format", "ipc"
    assert invoke_cli(*arguments, "--memory", memory).stdout == invoke_cli(*arguments).stdout


def test_bad_input_leaves_files_unchanged(invoke_cli, write_problems, write_file, memory):
    domain, problem = write_problems("rations", [1])
    other_files = write_problems("doors", [1])
    invoke_cli("learn", domain, problem, "--memory", memory)
    contents = {path: path.read_bytes() for path in (memory, problem)}
    for arguments, message in [
        (["learn", domain, problem, write_file("(define", "bad.pddl"), "--memory", memory], "bad.pddl:1"),
        (["learn", domain, "--memory", memory], "name a problem too"),
        (["learn", domain, problem, "--memory", problem], "--memory"),
        (["learn", domain, problem, "--memory", memory, "--timeout", "nan"], "got nan"),
        (["learn", *other_files, "--memory", memory], "shares no action"),
        (["plan", *other_files, "--memory", memory], "shares no action"),
        (["plan", domain, problem, "--memory", memory.with_name("missing")], "No such file"),
        (["plan", domain, problem, "--memory", memory, "--optimal"], "exclude each other"),
    ]:
        result = invoke_cli(*arguments)
        assert (result.exit_code, message in result.stderr) == (2, True), result.stderr
    assert {path: path.read_bytes() for path in contents} == contents
