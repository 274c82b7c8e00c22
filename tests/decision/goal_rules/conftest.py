"""Fixtures for the tests of the goal rules."""

import pytest

from tests.decision.goal_rules.domains import DOMAINS


@pytest.fixture
def write_problems(write_file):
    """Return a function that writes a domain of `DOMAINS` and its problems of some sizes, and returns their paths."""

    def write_problems(name, sizes):
        domain, generate_problem = DOMAINS[name]
        problems = [write_file(generate_problem(size), f"{name}/p{size}.pddl") for size in sizes]
        return write_file(domain, f"{name}/domain.pddl"), *problems

    return write_problems
