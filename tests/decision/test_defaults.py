"""Behaviour under the default settings, and the effect of overriding them."""

import numpy as np
import pytest
from scipy import sparse

import habitree
from tests.scenario_runner import run_scenario


@pytest.mark.parametrize("seed", range(6))
def test_default_experts_do_not_converge_to_no_op(seed):
    assert run_scenario("conveyor", seed, decisions=1000)[0].reward > 2 * 0.046 * 1000  # twice the random baseline


def test_explicit_gamma_overrides_preset():
    agent = habitree.Agent(4, 2, preset="chapter-8", gamma=0.5, model={"gamma": 0.7})
    assert (agent.experts["habit"].gamma, agent.experts["model"].gamma) == (0.5, 0.7)


def test_reading_values_preserves_action_mask():
    agent = habitree.Agent(2, 2, experts=["q-learning"], gamma=1, q_learning={"alpha": 1})
    agent.learn(1, agent.act(1, allowed=[0]), -5, 0, terminated=True)
    assert agent.values(1) == [-5, -np.inf]
    agent.learn(0, 0, 0, 1)
    assert agent.values(0)[0] == -5


def test_undiscounted_solver_stays_precise_with_one_large_value():
    terminating_transitions = sparse.csr_matrix(np.tile([0, 1, 0], (6, 1)))
    solution = habitree.solve(terminating_transitions, [[-1, -0.99], [0, 0], [-1e11, -1e11]], gamma=1)
    assert solution.values[0] == pytest.approx(-0.99)


def test_policy_iteration_meets_tolerance_with_gamma_near_one():
    solution = habitree.policy_iteration(sparse.csr_matrix([[0, 1], [1, 0]]), [[1], [0]], gamma=0.9999)
    assert solution.values[0] == pytest.approx(1 / (1 - 0.9999**2), abs=1e-3)


def test_experiment_reruns_when_user_package_changes(run_cli, write_file):
    write_file("scenario: conveyor\nseeds: 1\nset: {decisions: 5, decision.experts: lib.mine:Mine}", "study.yaml")
    for index in (0, 1):
        expert = f"class Mine(habitree.Expert):\n    def propose(self, s):\n        return s.actions()[{index}]"
        write_file(f"import habitree\n{expert}", "lib/mine.py")
        result = run_cli("experiment", "study.yaml", "--out", "out", "--jobs", "1")
        assert "1 run made" in result.stdout + result.stderr
