"""Reward and speed of complete runs on the executive, and start-up times.

    python benchmarks/runs.py [SCENARIO ...]

Each extra scenario, such as an arena measured on a robot, is run with its own settings.
"""

import subprocess
import sys
import time
from statistics import mean, median
from typing import Any

import habitree

SEEDS = range(10)


def print_results(label: str, source: str, **overrides: Any) -> None:
    scenario = habitree.load(source, overrides=overrides)
    runs = [scenario.executive(seed).run() for seed in SEEDS]
    habit_share = mean(run.last_quarter["habit"] / run.last_quarter.total() for run in runs)
    print(
        f"{label:<34}{mean(run.reward for run in runs):>8.1f}{mean(run.effort for run in runs):>10,.0f}"
        f"{habit_share:>13.0%}{median(run.decisions / run.seconds for run in runs):>13,.0f}"
    )


def measure_startup(*arguments: str) -> float:
    start_time = time.perf_counter()
    subprocess.run([sys.executable, "-m", "habitree", *arguments], check=True, capture_output=True)
    return time.perf_counter() - start_time


def main() -> None:
    print(f"{f'mean of {len(SEEDS)} seeds':<34}{'reward':>8}{'effort':>10}{'habit, late':>13}{'decisions/s':>13}")
    for label, decision in {
        "default": {},
        "--experts htn": {"experts": "htn"},
        "--arbiter random": {"arbiter": "random"},
        "--experts habit": {"experts": "habit"},
        "--experts random": {"experts": "random"},
    }.items():
        print_results(f"clean-table {label}", "clean-table", decisions=1000, decision=decision)
    for path in sys.argv[1:]:
        print_results(habitree.load(path).name, path)
    print()
    for arguments in (["--help"], ["check", "clean-table"], ["run", "clean-table"]):
        print(f"habitree {' '.join(arguments):<25}{median(measure_startup(*arguments) for _ in range(7)):>6.2f} s")


if __name__ == "__main__":
    main()
