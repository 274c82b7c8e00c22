import pytest

from tests.executive.chaos import run_random_scenario
from tests.executive.chaos_skills import run_random_python_skills


@pytest.mark.parametrize("seed", range(40))
def test_executive_invariants_hold_under_random_faults(seed, tmp_path):
    assert run_random_scenario(seed, tmp_path).total() > 0


@pytest.mark.parametrize("seed", range(10))
def test_python_skills_of_every_form_end_under_random_faults(seed, tmp_path):
    assert run_random_python_skills(seed, tmp_path)


def test_simulated_run_with_async_skills_is_repeatable(tmp_path):
    assert run_random_python_skills(3, tmp_path) == run_random_python_skills(3, tmp_path)
