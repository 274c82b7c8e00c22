"""Benchmarks of policies in execution: dead ends with humans who choose at random, and learning a preference.

python benchmarks/policy_execution.py [dead-ends] [preference] [MISSION_COUNT]
"""

import logging
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple
from unittest.mock import patch

import habitree
from habitree.decision.choice_statistics import ChoiceStatistics
from habitree.domains.plans.policy import BranchPoint

DOMAINS = Path(__file__).with_name("domains")
TRAINING_COUNT, PREFERENCE = 30, 9


class Case(NamedTuple):
    """A scenario, its `human`, the method that they prefer, and the facts that predict-and-repair is told."""

    scenario: str | Path
    human: str
    preferred_method: str
    truth: str


CASES = {
    "assembly": Case("assembly", "worker", "yellow_body", "on(cap, left_tray)"),
    "breakfast": Case(DOMAINS / "breakfast.yaml", "guest", "tea", "has_cups(upper)"),
    "maintenance": Case(DOMAINS / "maintenance.yaml", "technician", "adjustment", "not is_locked"),
}


def run_missions(case: Case, mission_count: int, overrides: dict[str, Any]) -> list[tuple[float, object]]:
    """Return the duration and the failure, if any, of each of the first `mission_count` missions of one run."""
    executive = habitree.load(case.scenario, overrides={"decisions": 10**9, **overrides}).executive()
    results: list[tuple[float, object]] = []
    end_times = [0.0]

    def record_result(_: object, failure: object) -> None:
        end_times.append(executive.clock.now())
        results.append((end_times[-1] - end_times[-2], failure))

    executive.mission_loop.result_listeners.append(record_result)
    while len(results) < mission_count and executive.tick():
        pass
    executive.stop()
    assert len(results) == mission_count, executive.summary.failure
    return results


def measure_dead_ends(case: Case, mission_count: int) -> str:
    """Count the failed missions with policies, and under predict-and-repair with no fact unknown."""
    overrides: dict[str, Any] = {"world.humans": {case.human: {"choice": "random"}}}
    baseline = {"decision.contingent": False, "unknown": [], "world.script": [{"at": 0, "tell": case.truth}]}
    failures = [
        [str(failure) for _, failure in run_missions(case, mission_count, overrides | extra) if failure]
        for extra in ({}, baseline)
    ]
    assert all("no plan" in failure for each in failures for failure in each), {*failures[0], *failures[1]}
    return f"of {mission_count} missions, {len(failures[0])} with policies and {len(failures[1])} with repair"


def measure_preference(case: Case, mission_count: int) -> str:
    """Compare the mean mission times after the training missions. All three runs meet the same choices."""

    def get_true_weights(_: object, point: BranchPoint, state: object = None) -> Sequence[float]:
        methods = [getattr(option, "method", None) for option in point.options]
        return [PREFERENCE if name == case.preferred_method else 1 for name in methods] if point.human else point.priors

    overrides = {"world.humans": {case.human: {"prefers": {case.preferred_method: PREFERENCE}}}}
    means = []
    for model in (None, get_true_weights, lambda _, point, state=None: point.priors):
        with patch.object(ChoiceStatistics, "estimate_probabilities", model) if model else nullcontext():
            results = run_missions(case, TRAINING_COUNT + mission_count, overrides)
        assert not any(failure for _, failure in results)
        means.append(fmean(seconds for seconds, _ in results[TRAINING_COUNT:]))
    learnt, told, uniform = means
    return f"learnt {learnt:.2f} s ({learnt / told - 1:+.1%}), told {told:.2f} s, uniform {uniform:.2f} s"


def run_benchmarks(arguments: Sequence[str]) -> None:
    """Run the benchmarks that `arguments` names, or all."""
    logging.disable(logging.WARNING)
    benchmarks = {"dead-ends": (measure_dead_ends, 1_000), "preference": (measure_preference, 100)}
    counts = [int(argument) for argument in arguments if argument.isdigit()]
    for name in [argument for argument in arguments if not argument.isdigit()] or benchmarks:
        measure, default_count = benchmarks[name]
        for case_name, case in CASES.items():
            print(f"{name}, {case_name}: {measure(case, next(iter(counts), default_count))}", flush=True)


if __name__ == "__main__":
    run_benchmarks(sys.argv[1:])
