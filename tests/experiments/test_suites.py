"""Suites, the metrics relative to the optimal policy, and the minimum results of the habits study."""

import csv
from pathlib import Path
from statistics import mean

import pytest

import habitree
from habitree.experiments.design import Design
from habitree.experiments.metrics import compute_recovery_time
from habitree.experiments.runner import run_cell
from habitree.experiments.suite import Suite

ARENA_DIRECTORY = Path(__file__).parents[3] / "shared" / "data" / "arena"
PART_EXPERIMENT = """
scenario: conveyor
set: {decisions: 60}
conditions:
  habit: {decision.experts: habit}
  chance: {decision.experts: random, seeds: 2}
grid: {world.speed: [8, 13.2]}
seeds: 3
periods:
  late: {start: -20, best: 0.5}
"""
SUITE = """
parts: {belt: part.yaml, outside: outside.yaml}
rows:
  <b>late: {part: belt, at: "8", period: late, measure: reward against the best}
  ratio: {part: belt, at: "13.2", measure: reward, over: habit}
  outside: {part: outside}
figures:
  fast: {part: belt, at: "13.2", conditions: [habit, chance]}
"""
LAKE_EXPERIMENT = """
scenario: conveyor
set: {decisions: 5000, decision.experts: random, world: {kind: gymnasium, env: FrozenLake-v1}}
episodes: 20
window: 8
optimum: true
"""


@pytest.fixture
def write_suite(write_file):
    write_file(PART_EXPERIMENT, "part.yaml")
    write_file("scenario: $DATA/mine.yaml\nseeds: 1", "outside.yaml")
    write_file("include: conveyor\ndecisions: 10\ndecision: {experts: random}", "my data/mine.yaml")
    return lambda old="", new="": write_file(SUITE.replace(old, new), "suite.yaml")


def read_means(path, *keys):
    with path.open(newline="", encoding="utf-8") as file:
        return {tuple(row[key] for key in keys): float(row["mean"]) for row in csv.DictReader(file)}


def test_suite_combines_parts_and_skips_those_without_data(write_suite, tmp_path):
    output_directory = tmp_path / "out"
    first = habitree.run_experiment(write_suite(), output_directory, jobs=1)
    assert (first.new_run_count, first.skipped_parts) == (10, ("outside",))
    page = (output_directory / "report.html").read_text(encoding="utf-8")
    assert ("<b>" in page, "Only 2 for chance" in page, "without --data: outside" in page) == (False, True, True)
    suite_means = read_means(output_directory / "summary.csv", "row", "condition")
    part_means = read_means(output_directory / "belt" / "summary.csv", "condition", "world.speed", "period", "measure")
    assert suite_means["<b>late", "habit"] == pytest.approx(part_means["habit", "8", "late", "reward"] / 10)
    habit, chance = (part_means[name, "13.2", "all", "reward"] for name in ("habit", "chance"))
    assert suite_means["ratio", "chance"] == pytest.approx(chance / habit)
    second = habitree.run_experiment(write_suite(), output_directory, jobs=1, data=tmp_path / "my data", seeds=1)
    assert (second.new_run_count, second.reused_run_count, second.table[-1][0]) == (1, 4, "outside")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("belt: part", "belt: nowhere", "suite.yaml:.*nowhere"),
        ("{belt:", "{../belt:", "only letters"),
        ("period: late", "period: lat", "did you mean 'late'"),
        ('at: "8", ', "", "a level of each axis"),
        ("over: habit", "over: habbit", "did you mean 'habit'"),
        ("measure: reward,", "measure: regret,", "unknown measure"),
        ("part: outside", "part: inside", "unknown part"),
    ],
)
def test_invalid_suite_is_rejected_before_any_run(write_suite, tmp_path, old, new, message):
    with pytest.raises(habitree.InputError, match=message):
        habitree.run_experiment(write_suite(old, new), tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("env", "optimal_return"), [("FrozenLake-v1", 0.744), ("Taxi-v4", 7.93)])
def test_regret_is_relative_to_optimal_return(write_file, env, optimal_return):
    design = Design(write_file(LAKE_EXPERIMENT.replace("FrozenLake-v1", env)))
    results = run_cell(design, design.cells[0], 0)
    metrics = results["periods"]["all"]
    assert metrics["regret"] + metrics["reward"] == pytest.approx(20 * optimal_return, rel=1e-3)
    assert [last for last, _ in results["windows"]] == [8, 16, 20]


def test_run_with_too_few_episodes_fails(write_file, tmp_path):
    with pytest.raises(habitree.HabitreeError, match="before completing 20 episodes"):
        habitree.run_experiment(write_file(LAKE_EXPERIMENT.replace("5000", "30")), tmp_path / "out", jobs=1, seeds=1)


def test_recovery_time_ignores_isolated_reward():
    lap, optimal_rewards = [0] * 9 + [1], [0.1] * 500
    assert compute_recovery_time(lap + [0] * 190 + lap * 30, optimal_rewards) == 210
    assert compute_recovery_time((lap + [0] * 10) * 25, optimal_rewards) == 500


@pytest.mark.parametrize(
    ("part", "minimums"),
    [
        ("generated", {"at first": 0.72, "after the goal moves": 0.82, "1,201 to 1,600": 0.9, "2,801 to 3,200": 0.9}),
        ("conveyor", {"before the shift": 0.95, "at the end": 0.84}),
        ("other-goals", {"at first": 0.7, "after the goal moves": 0.82}),
    ],
)
def test_default_arbiter_reaches_minimum_results(part, minimums):
    if part == "other-goals" and not ARENA_DIRECTORY.is_dir():
        pytest.skip("the measured arena is not in ../shared/data")
    study = Suite("habits", ARENA_DIRECTORY if part == "other-goals" else None)
    design = study.designs[part]
    cell = next(cell for cell in design.cells if cell.condition == "auto")
    runs = [run_cell(design, cell, seed)["periods"] for seed in range(20)]
    for row_suffix, minimum in minimums.items():
        [row] = [v for k, v in study.rows.items() if v.part == part and "share" in k and k.endswith(row_suffix)]
        assert mean(periods[row.period][row.measure or design.settings.measure] for periods in runs) >= minimum, (
            row_suffix
        )
