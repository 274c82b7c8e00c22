"""What the default executes is a prefix of a valid decomposition, and what the planner alone would execute."""

from collections import Counter

import pytest

from tests.conformance.checker import find_violation
from tests.conformance.domains import Action, Domain, Method, Task
from tests.conformance.harness import check_seed
from tests.conformance.world import Attempt, MissionLog

CLOSED = frozenset({("g0",)})
OPEN = frozenset()


def test_default_conforms_to_random_domains(tmp_path):
    total_counts = Counter()
    for seed in [*range(30), 3914]:  # in the last, two plans tie at the learnt costs
        violations, counts = check_seed(seed, tmp_path)
        assert not violations
        total_counts += counts
    assert total_counts["missions"] > 400
    assert total_counts["habit"] > total_counts["htn"] / 2


@pytest.mark.parametrize(
    ("attempts", "expected"),
    [
        ([("dose0", OPEN, OPEN), ("enter", OPEN, OPEN)], None),
        ([("dose0", OPEN, OPEN), ("bypass", CLOSED, CLOSED)], None),
        ([("enter", OPEN, OPEN)], "belongs to no decomposition"),
        ([("dose0", OPEN, OPEN), ("enter", CLOSED, CLOSED)], "belongs to no decomposition"),
        ([("dose0", OPEN, OPEN), ("enter", OPEN, CLOSED)], "no longer applied"),
        ([("dose0", OPEN, OPEN), ("dose0", CLOSED, CLOSED)], "repeated an irreversible action"),
    ],
)
def test_checker_detects_each_kind_of_violation(attempts, expected):
    methods = [
        Method(False, [(("g0",), is_closed)], [(name,)]) for name, is_closed in (("enter", False), ("bypass", True))
    ]
    actions = {name: Action(False, [], []) for name in ("dose0", "enter", "bypass")}
    domain = Domain(actions, {"cross": Task(False, methods)}, [("dose0",), ("cross",)], [], set())
    log = MissionLog([Attempt((name,), start, end, "succeeded") for name, start, end in attempts])
    violation = find_violation(domain, log, is_cut_short=True)
    assert violation is None if expected is None else expected in violation
