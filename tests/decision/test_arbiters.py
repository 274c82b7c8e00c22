"""Each built-in arbiter follows its equation."""

import math
from collections import Counter

import numpy as np
import pytest
from scipy.stats import norm

import habitree
from habitree.decision.arbiters.uncertainty import compute_information_values
from habitree.decision.budget import Budget
from habitree.decision.config.settings import ARBITERS, DecisionSettings
from habitree.decision.expert import Experience, Situation
from habitree.decision.meta_controller import MetaController
from habitree.domains.model.problem import Problem
from tests.decision.test_learners import run_grid_task

ACTIONS = range(3)
SITUATION = Situation("s", lambda: ACTIONS, Budget(10, 0.01))


def create_disagreeing_experts(arbiter, **settings):
    """Return a meta-controller whose habit has action probabilities 1:2:4, and whose model has 9:1:3."""
    rule = {"temperature": 1, "relative": False}
    settings = {"habit": {"alpha": 1, **rule}, "model": {"planning": "passes", **rule}, **settings}
    meta = MetaController(DecisionSettings(arbiter=arbiter, **settings), Problem(), 0, ACTIONS)
    for name, odds in (("habit", (1, 2, 4)), ("model", (9, 1, 3))):
        for action in ACTIONS:
            meta.experts[name].learn(Experience("s", action, math.log(odds[action]), "z", True))
    return meta


@pytest.mark.parametrize(
    ("arbiter", "weights"),
    [
        ("majority", np.exp([1, 0, 1])),
        ("rank", np.exp([1 + 3, 2 + 1, 3 + 2])),
        ("boltzmann-add", np.array([1, 2, 4]) / 7 + np.array([9, 1, 3]) / 13),
        ("boltzmann-multiply", np.array([9, 2, 12])),
    ],
)
def test_ensemble_samples_actions_by_its_equation(arbiter, weights):
    meta = create_disagreeing_experts(arbiter)
    proposals = [meta.decide(SITUATION) for _ in range(3000)]
    actual = meta.arbiter.compute_weights("s", ACTIONS)
    assert actual / actual.sum() == pytest.approx(weights / weights.sum())
    assert np.bincount([p.choice for p in proposals]) / 3000 == pytest.approx(weights / weights.sum(), abs=0.03)
    assert {proposal.expert for proposal in proposals} == {"fused"}


def test_ensemble_uses_cached_values_of_unqueried_planner():
    meta = create_disagreeing_experts("boltzmann-multiply", placement="before")
    meta.decide(SITUATION)
    effort_before = meta.effort
    for _ in range(9):
        meta.decide(SITUATION)
    actual = meta.arbiter.compute_weights("s", ACTIONS)
    assert actual / actual.sum() == pytest.approx(np.array([9, 2, 12]) / 23)
    assert meta.effort == effort_before


def test_entropy_selects_expert_with_lowest_entropy():
    assert create_disagreeing_experts("entropy").decide(SITUATION).expert == "model"
    # the model has not planned yet
    assert create_disagreeing_experts("entropy", placement="before").decide(SITUATION).expert == "habit"


def test_reward_trend_selects_habit_while_mean_reward_rises():
    meta, selected_experts = create_disagreeing_experts("reward-trend"), []
    for reward in (0, 1, 0.11, 0.1, -1):
        meta.learn(Experience("t", 0, reward, "t", False))
        selected_experts.append(meta.decide(SITUATION).expert)
    assert selected_experts == ["model", "habit", "habit", "model", "model"]


def test_learning_cost_weighs_change_and_time():
    meta = create_disagreeing_experts("learning-cost", arbitration={"cost_temperature": 0})
    meta.learn(Experience("t", 0, 0.5, "z", True))
    assert meta.arbiter.compute_score("habit") == pytest.approx(-12 * 0.2 * 0.5)
    assert meta.decide(SITUATION).expert == "model"
    seconds = meta.experts["model"].effort * 0.01
    assert meta.arbiter.compute_score("model") == pytest.approx(-(0.2 * 1 + 5 * 0.02 * seconds))


def test_entropy_cost_queries_all_experts_on_first_visit_then_scores_them():
    meta = create_disagreeing_experts("entropy-cost")
    meta.decide(SITUATION)
    assert meta.experts["model"].effort > 0
    probabilities = 0.4 / 3 + 0.6 * np.array([0, 0, 1])
    entropy = -(probabilities @ np.log2(probabilities)) / math.log2(3)
    assert meta.arbiter.compute_scores(SITUATION) == pytest.approx(
        {"habit": -entropy, "model": -entropy - math.exp(-7 * entropy)}
    )
    assert meta.decide(SITUATION).expert == "habit"


def test_value_of_perfect_information_matches_closed_form():
    expected = [d * norm.cdf(d / s) + s * norm.pdf(d / s) for d, s in ((-1, 2), (-1, 1), (-3, 0.5))]
    assert compute_information_values([3, 2, 0], [4, 1, 0.25]) == pytest.approx(expected)
    assert compute_information_values([1, 0], [0, 0]) == [0, 0]


def test_vpi_searches_to_depth_three_until_habit_variance_is_low():
    agent = habitree.Agent(actions=1, arbiter="vpi", gamma=0.5)
    for state in range(5):
        agent.learn(state, 0, 1, state + 1)
    assert agent.experts["model"].search_action_value(0, 0, 3) == 1 + 0.5 + 0.25
    agent, selected_experts = habitree.Agent(1, 2, arbiter="vpi", habit={"epsilon": 0.2}), []
    for _ in range(200):
        action = agent.act(0)
        agent.learn(0, action, 0.9 + 0.1 * action, 0, terminated=True)
        selected_experts.append(agent.last_expert)
    assert "model" in selected_experts[:20]
    assert set(selected_experts[-50:]) == {"habit"}


def test_uncertainty_takes_each_value_from_lowest_variance_expert():
    meta = create_disagreeing_experts("uncertainty", habit={"temperature": 0})
    assert (meta.decide(SITUATION).expert, meta.decide(SITUATION).choice) == ("habit", 2)
    for _ in range(30):
        meta.experts["model"].learn(Experience("s", 0, math.log(9), "z", True))
    assert (meta.decide(SITUATION).expert, meta.decide(SITUATION).choice) == ("model", 0)


def test_gating_learns_to_select_best_expert():
    agent = habitree.Agent(36, 4, experts=("random", "explorer", "model"), arbiter="gating")
    _, selected_experts = run_grid_task(agent, goal=14, steps=6000)
    assert Counter(selected_experts[-1000:]).most_common(1)[0][0] == "model"


@pytest.mark.parametrize("placement", ["before", "after"])
@pytest.mark.parametrize("arbiter", ARBITERS.built_in)
def test_every_arbiter_accepts_three_experts_with_either_placement(arbiter, placement):
    def run_agent():
        agent = habitree.Agent(36, 4, ("habit", "sarsa", "model"), arbiter, placement=placement)
        return *run_grid_task(agent, goal=7, steps=400), agent.effort, agent.last_reason

    first = run_agent()
    assert first == run_agent()
    assert sum(first[0]) > 0
    assert first[3]


def test_placement_before_spends_less_effort():
    before, after = (habitree.Agent(36, 4, arbiter="random", placement=placement) for placement in ("before", "after"))
    run_grid_task(before, 35, 500), run_grid_task(after, 35, 500)
    assert before.effort < after.effort


@pytest.mark.parametrize(
    ("decision", "cause"),
    [
        ({"arbiter": "rank"}, "the rank arbiter needs probabilities, and the htn expert has none"),
        ({"arbiter": "uncertainty", "experts": "habit,random"}, "needs variances, and the random expert"),
        ({"arbiter": "vpi", "experts": "habit,sarsa"}, "needs a model to search"),
        ({"experts": "model", "gamma": 1}, "needs a gamma below 1"),
        ({"preset": "chapter7"}, "did you mean 'chapter-7'"),
        ({"preset": "chapter-7", "model": {"planning": "repair"}}, "need `planning: passes`"),
    ],
)
def test_incompatible_settings_are_rejected_at_load_time(decision, cause):
    with pytest.raises(habitree.InputError, match=cause):
        habitree.load("clean-table", overrides={"decision": decision})


class FirstAction(habitree.Expert):
    def propose(self, situation):
        return situation.actions()[0]


def test_user_expert_without_probabilities_is_rejected():
    with pytest.raises(habitree.InputError, match="FirstAction expert has none"):
        habitree.Agent(4, 2, ("habit", f"{__name__}:FirstAction"), "entropy")
