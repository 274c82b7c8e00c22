"""The `auto` arbiter: habit selection, exploration and the recovery search."""

import pytest

import habitree
from habitree.common.errors import NoPlanError
from tests.scenario_runner import run_scenario

SHELF = """
facts: {on_shelf: {}, on_floor: {}, held: {}, stowed: {}}
actions:
  grasp: {when: on_shelf(), effect: "not on_shelf(), held()"}
  stow: {when: held(), effect: "not held(), stowed()"}
  scoop: {when: on_floor(), effect: "not on_floor(), held()"}
  hum: {}
tasks:
  tidy:
    methods:
      fetch: {when: on_shelf(), do: [grasp(), stow()]}
      finish: {when: held(), do: stow()}
initially: on_shelf()
mission: tidy()
done: stowed()
world:
  script: [{at: 0.5, tell: "not on_shelf(), on_floor()"}]
"""
EXPLORING = SHELF + "decision: {explore: true}\n"
WITH_A_HUMAN = SHELF + "objects: {ann: human}\n"
MULTI_STEP_RECOVERY = {
    "facts.low": {},
    "facts.gloved": {},
    "actions.kneel": {"when": "not low()", "effect": "low()"},
    "actions.stand": {"when": "low()", "effect": "not low()"},
    "actions.glove": {"when": "not gloved()", "effect": "gloved()"},
    "actions.unglove": {"when": "gloved()", "effect": "not gloved()"},
    "actions.scoop.when": "on_floor(), low(), gloved()",
}
NO_TASKS = """
facts: {lit: {}}
actions: {press: {effect: lit()}, hum: {}}
objects: {ann: human}
done: lit()
decisions: 20
"""


def test_planner_is_not_queried_after_clean_table_habit_forms():
    summary, decisions = run_scenario("clean-table", decisions=2100)
    assert summary.reward == 300
    assert {(decision.expert, decision.effort) for decision in decisions if decision.episode > 5} == {("habit", 0)}
    assert all(decision.why for decision in decisions)


def test_habit_stays_selected_under_baseline_failure_rate():
    _, decisions = run_scenario("clean-table", decisions=1000, **{"world.failures": 0.05})
    assert sum(decision.expert == "habit" for decision in decisions[200:]) > 0.95 * 800


@pytest.mark.parametrize(("experts", "searcher"), [("htn,habit", "habit"), ("htn,habit,explorer", "explorer")])
def test_recovery_search_succeeds_when_planner_has_no_plan(load_scenario, experts, searcher):
    summary, decisions = run_scenario(load_scenario(EXPLORING, **{"decision.experts": experts}))
    assert summary.failure is None
    assert [(decision.action[0], decision.expert) for decision in decisions[-2:]] == [
        ("scoop", searcher),
        ("stow", "htn"),
    ]


@pytest.mark.parametrize("experts", ["htn,habit", "htn,habit,explorer"])
def test_recovery_search_finds_and_learns_multi_step_path(load_scenario, experts):
    scenario = load_scenario(EXPLORING, **MULTI_STEP_RECOVERY, **{"decision.experts": experts})
    assert not any(run_scenario(scenario, seed)[0].failure for seed in range(8))
    _, decisions = run_scenario(
        load_scenario(EXPLORING, **MULTI_STEP_RECOVERY, **{"decision.experts": experts, "decisions": 120})
    )
    assert sum(decision.episode == decisions[-1].episode - 1 for decision in decisions) == 5


def test_recovery_search_terminates_when_experts_placed_first_repeat_proposals(load_scenario):
    changes = {"decision.placement": "after", "decision.habit.epsilon": 0, "actions.scoop.effect": "on_floor()"}
    summary, decisions = run_scenario(
        load_scenario(EXPLORING, **changes, **{"decision.habit.initial": -1, "rewards": {"on_floor()": 1}})
    )
    assert isinstance(summary.failure, NoPlanError)
    assert len(decisions) <= 51


def test_habit_forms_across_single_mission_runs(tmp_path):
    runs = [habitree.load("clean-table").executive(memory=tmp_path / "memory").run() for _ in range(4)]
    assert [summary.decisions_by_expert["habit"] for summary in runs] == [0, 0, 0, 7]


def test_edited_method_replaces_habit_when_initial_plan_is_unchanged(load_scenario, tmp_path):
    def run_mission(**changes):
        executive, decisions = load_scenario(SHELF, **changes).executive(memory=tmp_path / "memory"), []
        executive.listeners.append(decisions.append)
        executive.run()
        return [(decision.action[0], decision.expert) for decision in decisions[1:]]

    common = {"actions.sweep": {"when": "on_floor()", "effect": "not on_floor(), held()"}}
    old, new = ({"tasks.tidy.methods.rescue": {"do": [f"{action}()", "stow()"]}} for action in ("scoop", "sweep"))
    assert [run_mission(**common, **old) for _ in range(3)][-1] == [("scoop", "habit"), ("stow", "habit")]
    first, *later = (run_mission(**common, **new) for _ in range(4))
    assert first == [("sweep", "htn"), ("stow", "htn")]
    assert {mission[0] for mission in later} == {
        ("sweep", "htn"),
        ("sweep", "habit"),
    }  # the failing grasp causes audits


def test_habit_checks_continue_when_transition_is_learnt_repeatedly():
    agent, reasons = habitree.Agent(1, 1, model={"hope": False}), set()
    for step in range(1000):
        agent.act(0)
        reasons.add(agent.last_reason if step > 50 else "")
        for _ in range(7):
            agent.learn(0, 0, 1.0, 0, True)
    assert "the habit is due for a check in this state" in reasons


def test_recovery_search_terminates_without_solution(load_scenario):
    summary, decisions = run_scenario(load_scenario(EXPLORING, **{"actions.scoop.effect": "on_floor()"}))
    assert isinstance(summary.failure, NoPlanError)
    assert len(decisions) <= 3


@pytest.mark.parametrize("experts", ["htn,habit", "htn,habit,explorer", "model,htn,sarsa", "random,htn"])
@pytest.mark.parametrize("text", [SHELF, WITH_A_HUMAN], ids=["robot", "human"])
def test_learners_deviate_from_methods_only_with_explore(load_scenario, text, experts):
    summary, decisions = run_scenario(load_scenario(text, **{"decision.experts": experts}))
    assert isinstance(summary.failure, NoPlanError)
    assert {decision.expert for decision in decisions} == {"htn"}
    assert (
        run_scenario(load_scenario(text, **{"decision.experts": experts, "decision.explore": True}))[0].failure is None
    )


@pytest.mark.parametrize("experts", ["habit,model", "habit,r-max,random", "sarsa,explorer"])
def test_untrained_learners_report_disabled_exploration(load_scenario, experts):
    summary, decisions = run_scenario(load_scenario(NO_TASKS, **{"decision.experts": experts}))
    assert "decision.explore" in str(summary.failure)
    assert not decisions


def test_untrained_learners_with_mission_report_disabled_exploration():
    assert "decision.explore" in str(run_scenario("clean-table", **{"decision.experts": "habit,model"})[0].failure)


def test_agent_without_exploration_selects_only_rewarded_actions():
    agent = habitree.Agent(3, 3, explore=False)
    for transition in (0, 1, 0, 1), (0, 2, 0, 0), (1, 0, 1, 2, True):
        agent.learn(*transition)
    for _ in range(300):
        assert (agent.act(0), agent.act(1)) == (1, 0)
        agent.learn(1, 0, 1, 2, True)
    with pytest.raises(NoPlanError, match="explore"):
        agent.act(2)


def test_habit_without_exploration_stops_after_reward_disappears():
    agent = habitree.Agent(1, 1, explore=False)
    agent.learn(0, 0, 1.0, 0, True)
    for _ in range(200):
        agent.learn(0, agent.act(0), 1.0, 0, True)
    while not agent.experts["model"].context and agent.effort < 1000:
        agent.learn(0, agent.act(0), 0.0, 0, True)
    with pytest.raises(NoPlanError, match="explore"):
        agent.act(0)


def test_habit_learnt_with_exploration_is_checked_when_exploration_is_disabled(tmp_path):
    agent = habitree.Agent(1, 2)
    for _ in range(200):
        agent.learn(0, action := agent.act(0), float(action), 0, True)
    agent.save(tmp_path / "memory")
    for explore, experts in (True, ["habit", "habit"]), (False, ["model", "habit"]):
        agent = habitree.Agent.load(tmp_path / "memory", explore=explore)
        for expert in experts:
            agent.learn(0, agent.act(0), 1.0, 0, True)
            assert agent.last_expert == expert


def test_habit_does_not_select_disallowed_action():
    agent = habitree.Agent(1, 3)
    for _ in range(200):
        agent.learn(0, action := agent.act(0), float(action == 2), 0, True)
    assert any(agent.act(0) == 2 and agent.last_expert == "habit" for _ in range(3))
    assert agent.act(0, allowed=[0, 1]) != 2
    assert "not allowed" in agent.last_reason


def test_real_robot_does_not_explore_by_default(write_file):
    executed = []

    def press():
        executed.append("press")

    path = write_file(NO_TASKS.replace("objects: {ann: human}\n", "").replace(", hum: {}", ""), "real.yaml")
    summary = habitree.load(path, overrides={"rewards.lit": 1}, skills=[press]).executive().run()
    assert "decision.explore" in str(summary.failure)
    assert not executed


@pytest.mark.parametrize(
    ("middle_state", "reward", "expected"), [(2, 1.0, [False, True, True]), (1, -1.0, [False, False, False])]
)
def test_habit_returns_after_one_check_only_if_change_is_local(middle_state, reward, expected):
    agent = habitree.Agent(4, 1)

    def run_cycle(middle_state, reward):
        """Visit 0, `middle_state` and 3. Return whether the habit decided in state 3."""
        agent.learn(0, agent.act(0), 0.0, middle_state)
        agent.learn(middle_state, agent.act(middle_state), reward, 3)
        agent.learn(3, agent.act(3), 0.0, 0)
        return agent.last_reason.startswith("the habit is reliable")

    for _ in range(200):
        run_cycle(1, 1.0)
    cycles = [(run_cycle(middle_state, reward), agent.experts["model"].context) for _ in range(30)]
    assert [is_habitual for is_habitual, context in cycles if context][:3] == expected
