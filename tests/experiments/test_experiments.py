"""Experiments: result tables, resumption, workers, validation and the direct runner."""

import csv
import subprocess
import sys
import time

import pytest
from scipy import stats

import habitree
from habitree.experiments.design import Design, list_bundled_experiments
from habitree.experiments.experiment import run_experiment
from habitree.experiments.result_store import open_result_store
from habitree.experiments.runner import can_run_directly, run_directly, run_with_tree
from habitree.experiments.suite import Suite, is_suite
from tests.paths import EXAMPLES

SMALL_EXPERIMENT = """
scenario: conveyor
set: {decisions: 200}
conditions:
  "=<b>$habit$</b>": {decision.experts: habit}
  chance: {decision.experts: random}
grid:
  world.speed: [8, 13.2]
seeds: 4
baseline: chance
periods:
  late: {start: -50}
actions: push
"""
# Each run logs its process id and sleeps, so that a test can count the runs and interrupt the experiment.
SLOW_EXPERT = """
import os, pathlib, time
from habitree.decision.learners.q_learning import Habit

class Slow(Habit):
    def __init__(self, setup):
        super().__init__(setup)
        with pathlib.Path(__file__).with_name("started").open("a") as file:
            print(os.getpid(), file=file)
        time.sleep(float(os.environ.get("DELAY_SECONDS", 0)))
"""
RUN_COUNT = 16


def read_csv_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def slow_experiment(write_file, tmp_path, monkeypatch):
    """Return an experiment file, its uninterrupted runs.csv, and a function that lists the pid of each later run."""
    write_file(SLOW_EXPERT, "slow_expert.py")
    file = write_file(
        f"scenario: conveyor\nset: {{decisions: 50, decision.experts: 'slow_expert:Slow'}}\nseeds: {RUN_COUNT}"
    )
    monkeypatch.delitem(sys.modules, "slow_expert", raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    run_experiment(file, tmp_path / "reference", jobs=1)
    pid_log = write_file("", "started")
    monkeypatch.setenv("DELAY_SECONDS", "0.2")
    return (
        file,
        (tmp_path / "reference" / "runs.csv").read_text(),
        lambda: [int(n) for n in pid_log.read_text().split()],
    )


def start_module(*arguments):
    return subprocess.Popen([sys.executable, "-m", *map(str, arguments)], stdout=subprocess.PIPE, text=True)


def test_experiment_writes_tidy_tables_and_reruns_only_changed_cells(write_file, tmp_path):
    output_directory = tmp_path / "out"
    assert run_experiment(write_file(SMALL_EXPERIMENT), output_directory, jobs=1)[:2] == (16, 0)
    row_filter = {"condition": "chance", "world.speed": "13.2", "period": "late", "measure": "rate of push"}
    sample = [
        float(row["value"]) for row in read_csv_rows(output_directory / "runs.csv") if row_filter.items() <= row.items()
    ]
    [summary] = [row for row in read_csv_rows(output_directory / "summary.csv") if row_filter.items() <= row.items()]
    assert len(sample) == 4
    assert (float(summary["low"]), float(summary["high"])) == pytest.approx(
        stats.ttest_1samp(sample, 0).confidence_interval()
    )
    assert read_csv_rows(output_directory / "runs.csv")[0]["condition"].startswith("'=")
    page = (output_directory / "report.html").read_text(encoding="utf-8")
    assert "<b>" not in page
    assert page.count("<img") == 2
    assert run_experiment(
        write_file(SMALL_EXPERIMENT.replace("13.2", "10").replace("seeds: 4", "seeds: 5")), output_directory, jobs=1
    )[:2] == (
        12,
        8,
    )


def test_killed_experiment_resumes_and_leaves_no_worker(slow_experiment, tmp_path):
    file, expected, list_started_pids = slow_experiment
    process = start_module("habitree", "experiment", file, "--out", tmp_path / "out", "--jobs", 2)
    wait_until(lambda: len(list_started_pids()) >= 8)
    process.kill()
    process.communicate(timeout=30)  # returns when the workers have closed their standard output too
    started_count = len(list_started_pids())
    new_count, reused_count, *_ = run_experiment(file, tmp_path / "out", jobs=1)
    # Each of the two workers may have one run in progress, and one whose result is not stored yet.
    assert started_count - 4 <= reused_count <= started_count < RUN_COUNT == new_count + reused_count
    assert len(list_started_pids()) == started_count + new_count
    assert (tmp_path / "out" / "runs.csv").read_text() == expected


def test_cluster_results_are_unchanged_when_worker_is_killed(slow_experiment, tmp_path):
    from distributed import LocalCluster

    file, expected, list_started_pids = slow_experiment
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0", "dashboard": False},
    }
    with LocalCluster(n_workers=0, **options) as cluster:
        flags = [
            "--host",
            "127.0.0.1",
            "--nthreads",
            "1",
            "--no-nanny",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
        ]
        workers = [
            start_module("dask", "worker", cluster.scheduler_address, *flags, "--local-directory", tmp_path)
            for _ in "ab"
        ]
        command = start_module(
            "habitree", "experiment", file, "--out", tmp_path / "out", "--scheduler", cluster.scheduler_address
        )
        try:
            wait_until(lambda: set(list_started_pids()) == {worker.pid for worker in workers})
            workers[0].kill()
            assert len(list_started_pids()) < RUN_COUNT
            assert f"{RUN_COUNT} runs made" in command.communicate(timeout=90)[0]
        finally:
            for process in (*workers, command):
                process.kill()
                process.communicate()
    assert (tmp_path / "out" / "runs.csv").read_text() == expected


@pytest.mark.parametrize(
    "overrides",
    [
        {"decision": {"preset": "chapter-7", "arbiter": "entropy", "seconds_per_effort": 0.002}},
        {"world": {"kind": "gymnasium", "env": "FrozenLake-v1", "options": {"max_episode_steps": 7}}},
        {"world": {"kind": "arena", "changes": [{"at": 150, "goal": 2}]}},
    ],
)
def test_direct_runner_matches_behaviour_tree(overrides):
    scenario = habitree.load("conveyor", overrides={"decisions": 300, **overrides})
    assert can_run_directly(scenario)
    direct_rows, tree_rows = list(run_directly(scenario, 1)), run_with_tree(scenario, 1)[0]
    assert [row[:3] for row in direct_rows] == [row[:3] for row in tree_rows]
    assert sum(row.effort for row in direct_rows) == sum(row.effort for row in tree_rows)


@pytest.mark.parametrize("name", list_bundled_experiments())
def test_bundled_study_loads(name):
    designs = Suite(name).designs.values() if is_suite(name) else [Design(name)]
    assert min(len(design.cells) for design in designs) > 1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds: 4", "sedes: 4", "did you mean 'seeds'"),
        ("seeds: 4", "seeds: [[1]]", "list of integers"),
        ("seeds: 4", "seeds: [1, 1]", "distinct seeds"),
        ("seeds: 4", "seeds: 99999999999", "the limits are"),
        ("baseline: chance", "baseline: chanse", "did you mean 'chance'"),
        ("experts: random", "experts: randum", "yaml:5: in condition chance: .*did you mean 'random'"),
        ("[8, 13.2]", "[8, -1]", "yaml:7: .*world.speed: must be greater than 0"),
        ("[8, 13.2]", "[]", "expected a list"),
        ("start: -50", "start: 500", "none of the 200 decisions"),
        ("actions: push", "actions: shove", "unknown action"),
        ("scenario: conveyor", "scenario: conveyer", "did you mean 'conveyor'"),
    ],
)
def test_invalid_experiment_is_rejected_before_any_run(write_file, tmp_path, old, new, message):
    with pytest.raises(habitree.InputError, match=message):
        run_experiment(write_file(SMALL_EXPERIMENT.replace(old, new)), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_locked_or_foreign_output_directory_is_rejected(write_file, tmp_path):
    with open_result_store(tmp_path / "locked"), pytest.raises(habitree.InputError, match="another experiment"):
        run_experiment(write_file(SMALL_EXPERIMENT), tmp_path / "locked")
    write_file("mine", "foreign/summary.csv")
    with pytest.raises(habitree.InputError, match="overwritten"):
        run_experiment(write_file(SMALL_EXPERIMENT), tmp_path / "foreign")


@pytest.mark.parametrize(
    ("example", "expected_text"),
    [
        ("student", "revise for 20"),
        ("mini_golf", "on the field it takes 3."),
        ("lever_press", "100 trials of training, 4"),
    ],
)
def test_learning_example_runs(example, expected_text):
    path = EXAMPLES / "learning" / f"{example}.py"
    assert expected_text in subprocess.run([sys.executable, path], capture_output=True, text=True, check=True).stdout


def test_environment_truncates_at_world_time_limit():
    env, end_flags = habitree.Environment("conveyor-physics"), (False, False)
    env.reset(seed=0)
    while not any(end_flags):
        end_flags = env.step(0)[2:4]
    assert end_flags == (False, True)
