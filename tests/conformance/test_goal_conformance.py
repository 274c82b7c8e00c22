"""Where a domain has only a goal, what `planner` and `habit` execute is a prefix of a plan that reaches it."""

from collections import Counter

import pytest

from tests.conformance.domains import Action, Domain
from tests.conformance.goal_harness import check_goal_seed, create_solvability_test, find_goal_violation
from tests.conformance.world import Attempt, MissionLog


def test_planner_and_habit_conform_to_random_goal_domains(tmp_path):
    total_counts = Counter()
    for seed in range(8):
        violations, counts = check_goal_seed(seed, tmp_path)
        assert not violations
        total_counts += counts
    assert total_counts["done"] > 100
    assert total_counts["failed"] > 0


@pytest.mark.parametrize(
    ("name", "expected"), [("enter", "was not applicable"), ("jam", "begins no plan"), ("unlock", "was given up")]
)
def test_checker_detects_each_kind_of_violation(name, expected):
    actions = {
        "unlock": Action(False, [(("jammed",), False)], [(("open",), True)]),
        "jam": Action(False, [], [(("jammed",), True)]),
        "enter": Action(False, [(("open",), True)], [(("inside",), True)]),
    }
    domain = Domain(actions, {}, [], [(("inside",), True)], set())
    log = MissionLog([Attempt((name,), frozenset())])
    assert expected in find_goal_violation(domain, log, create_solvability_test(domain), is_cut_short=False)
