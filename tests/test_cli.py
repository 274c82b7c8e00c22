"""The `habitree` command: output, exit statuses, start-up imports and signals."""

import csv
import fcntl
import json
import os
import pty
import signal
import struct
import subprocess
import sys
import termios

import pytest

from habitree.domains.bundled import list_bundled_scenarios


def test_run_prints_summary(run_cli):
    result = run_cli("run", "clean-table")
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.startswith("clean-table: reward 1 in 7 decisions")
    assert "Thinking took" in result.stdout


def test_run_json_is_only_standard_output(run_cli):
    summary = json.loads(run_cli("run", "clean-table", "--experts", "htn", "--decisions", "70", "--json").stdout)
    assert (summary["decisions"], summary["reward"], summary["decisions_by_expert"]) == (70, 10, {"htn": 70})
    assert summary["effort"] > 0
    assert summary["seconds"] > 0


def test_same_seed_gives_same_trace_across_processes(run_cli, tmp_path):
    flags = ["--decisions", "200", "--experts", "htn,habit,model", "--arbiter", "random", "--set", "world.failures=0.1"]
    for name, seed in (("first", 1), ("same", 1), ("other", 2)):
        run_cli("run", "clean-table", *flags, "--seed", seed, "--trace", name)
    first, same, other = ((tmp_path / name).read_text() for name in ("first", "same", "other"))
    assert first == same != other
    assert first.startswith("decision,state,action,expert,reward,effort")
    assert first.count("\n") == 201


def test_trace_escapes_formulas_and_does_not_overwrite_input(run_cli, write_file, tmp_path):
    table = write_file("state,action,next_state,count\n=1+1,@go,=1+1,1", "table.csv")
    write_file("decisions: 1\nworld: {kind: table, transitions: table.csv, start: =1+1}")
    run_cli("run", "scenario.yaml", "--trace", "trace.csv")
    [row] = csv.DictReader((tmp_path / "trace.csv").read_text().splitlines())
    assert (row["state"], row["action"]) == ("'=1+1", "'@go")
    assert run_cli("run", "scenario.yaml", "--trace", "table.csv").returncode == 2
    assert table.read_text().startswith("state")


def test_plan_accepts_problem_file_and_prints_json(run_cli, write_file):
    write_file("initially: not lies(coffee, kitchen), lies(coffee, dock)", "problem.yaml")
    plan = json.loads(run_cli("plan", "fetch-coffee", "problem.yaml", "--format", "json").stdout)
    assert [step["action"] for step in plan["steps"]] == ["take", "go", "hand_over"]
    assert plan["streams"] == {"turtle": [0, 1, 2], "customer": [2]}


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("run unsolvable.yaml", 1, "no plan"),
        ("plan unsolvable.yaml", 1, "no plan"),
        ("plan unbounded.yaml --timeout 1", 3, "1 s"),
        ("run unbounded.yaml --set decision.budget=0.01", 3, "0.01 s"),
        ("run clean-tabel", 2, "did you mean 'clean-table'?"),
        ("run clean-table --experts htn,habbit", 2, "--experts: decision.experts: unknown expert 'habbit'"),
        ("run clean-table --set decision.gama=0.9", 2, "did you mean 'gamma'?"),
        ("run clean-table --decisions -1", 2, "--decisions"),
        ("run clean-table --experts os:system", 2, "must be a subclass of habitree.Expert"),
        ("run clean-table --trace nowhere/trace.csv", 2, "--trace"),
        ("check clean-table typo.yaml missing.yaml", 2, "typo.yaml:1: unknown key 'mision'"),
        ("chek typo.yaml", 2, "did you mean 'check'?"),
    ],
)
def test_error_sets_exit_status_and_message(run_cli, write_file, arguments, status, message):
    write_file("include: fetch-coffee\ninitially: not lies(coffee, kitchen)", "unsolvable.yaml")
    write_file("mision: x", "typo.yaml")
    counter_domain = "values: {n: }\ninitially: n = 0\nactions: {up: {effect: n += 1}}\n"
    write_file(counter_domain + "tasks: {t: {methods: {m: {do: up, t}}}}\nmission: t", "unbounded.yaml")
    result = run_cli(*arguments.split())
    assert result.returncode == status
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_listed_scenarios_pass_check(run_cli):
    listing = run_cli("list").stdout
    assert all(name in listing for name in [*list_bundled_scenarios(), "htn", "auto", "table"])
    assert run_cli("check", *list_bundled_scenarios()).returncode == 0


@pytest.mark.parametrize("arguments", [["--help"], ["check", "clean-table"]])
def test_help_and_check_import_no_heavy_modules(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "habitree", *arguments]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.split("|")[-1].strip() for line in report.splitlines()}
    assert "click" in imported
    assert not imported & {"numba", "numpy", "scipy", "networkx", "py_trees", "matplotlib"}


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_terminal_shows_progress_and_signal_prints_summary(tmp_path, signal_number):
    controller_fd, terminal_fd = pty.openpty()
    fcntl.ioctl(terminal_fd, termios.TIOCSWINSZ, struct.pack("4H", 24, 120, 0, 0))
    command = [sys.executable, "-m", "habitree", "run", "clean-table", "--decisions", "99999999", "--json"]
    with subprocess.Popen(
        [*command, "--trace", tmp_path / "t.csv"], stdout=subprocess.PIPE, stderr=terminal_fd
    ) as process:
        os.close(terminal_fd)
        terminal_output = b""
        while b"reward" not in terminal_output:
            terminal_output += os.read(controller_fd, 4096)
        process.send_signal(signal_number)
        summary = json.loads(process.stdout.read())
    os.close(controller_fd)
    assert process.returncode == 130
    assert (tmp_path / "t.csv").read_text().count("\n") == summary["decisions"] + 1
