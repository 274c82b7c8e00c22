"""Complete runs in the symbolic world."""

import pytest

import habitree
from habitree.behaviours.runtime.decision_log import Outcome
from tests.scenario_runner import format_actions, run_scenario


def run_clean_table(seed=0, **decision):
    return run_scenario("clean-table", seed, decisions=1000, decision=decision)


def test_planner_gets_reward_every_seven_actions():
    summary, decisions = run_clean_table(experts="htn")
    assert [decision.reward for decision in decisions[:14]] == [0, 0, 0, 0, 0, 0, 1] * 2
    assert summary.reward == 1000 // 7


@pytest.mark.parametrize("seed", range(3))
def test_random_arbiter_reward_is_between_planner_and_habit(seed):
    assert (
        1000 // 7 > run_clean_table(seed, arbiter="random")[0].reward > run_clean_table(seed, experts="habit")[0].reward
    )


def test_habit_takes_over_with_equal_reward_and_less_effort():
    summary, decisions = run_clean_table()
    habit_counts = [
        sum(decision.expert == "habit" for decision in decisions[start : start + 100]) for start in (0, 900)
    ]
    assert habit_counts[0] < 90 < habit_counts[1]
    assert summary.reward == 1000 // 7
    assert summary.effort < run_clean_table(experts="htn")[0].effort / 2


def test_continuing_a_plan_costs_no_effort():
    _, decisions = run_scenario("fetch-coffee", decision={"experts": "htn"})
    assert [decision.effort > 0 for decision in decisions] == [True, False, False, False]


def test_decisions_sum_to_summary_totals():
    summary, decisions = run_scenario(
        "clean-table", decisions=300, decision={"arbiter": "random"}, world={"failures": 0.2}
    )
    assert [decision.number for decision in decisions] == list(range(1, 301))
    assert sum(decision.effort for decision in decisions) == summary.effort
    assert sum(decision.reward for decision in decisions) == summary.reward == summary.missions_done > 20
    assert 30 < summary.failed_actions < 90


def test_parallel_streams_take_the_planned_duration():
    summary, _ = run_scenario("clean-table")
    assert summary.clock_seconds == pytest.approx(habitree.load("clean-table").plan().duration, abs=0.01)


TWO_ROBOTS = """
facts: {ready: {who: robot}, lifted: }
objects: {left: robot, right: robot}
values: {slowness: {who: robot}}
initially: slowness(left) = 2, slowness(right) = 5
actions:
  prepare: {params: {who: robot}, by: who, effect: ready(who), duration: slowness(who)}
  lift: {by: [left, right], when: ready(left) and ready(right), effect: lifted}
mission: prepare(left), prepare(right), lift
overlap: true
done: lifted
"""


def test_two_robots_stay_parallel_after_learning(load_scenario):
    summary, decisions = run_scenario(load_scenario(TWO_ROBOTS, decisions=90))
    assert [round(decision.time) for decision in decisions[:3]] == [0, 0, 5]
    assert (summary.reward, round(summary.clock_seconds)) == (30, 30 * 6)


def test_failed_action_leads_to_alternative_method(load_scenario):
    _, decisions = run_scenario(
        load_scenario("""
            facts: {inside: }
            actions: {use_door: {effect: inside}, use_window: {effect: inside}}
            tasks: {enter: {methods: {door: {do: use_door}, window: {do: use_window}}}}
            mission: enter
            done: inside
            world: {failures: {use_door: 1}}
        """)
    )
    assert format_actions(decisions)[0] == "use_door"
    assert format_actions(decisions)[-1] == "use_window"
    assert {decision.outcome for decision in decisions[:-1]} == {Outcome.FAILED}


def test_repeated_failure_ends_mission_with_correct_facts():
    executive = habitree.load("fetch-coffee", overrides={"world.failures.take": 1}).executive()
    assert "take(turtle, coffee, kitchen) failed 20 times" in str(executive.run().failure)
    assert executive.facts.state == executive.context.world.true_state


def test_unsolvable_mission_fails_with_no_plan_error(load_scenario):
    summary, decisions = run_scenario(
        load_scenario("include: fetch-coffee\ninitially: not lies(coffee, kitchen)", decisions=10)
    )
    assert isinstance(summary.failure, habitree.NoPlanError)
    assert not decisions


def test_unreachable_goal_fails_with_limit_error(load_scenario):
    summary, _ = run_scenario(load_scenario("facts: {p: }\nactions: {idle: }\ndone: p\nexecutive: {max_actions: 40}"))
    assert isinstance(summary.failure, habitree.LimitError)


REPEATED_ACTIONS = """
facts: {greeted: , open: }
actions: {greet: {effect: greeted}, knock: , push: {effect: open}}
mission: greet, knock, knock, knock, knock, knock, push
"""


@pytest.mark.parametrize("extra_section", ["done: open", "decision: {arbiter: random}"])
def test_habit_follows_mission_whose_progress_is_not_in_the_facts(load_scenario, extra_section):
    summary, decisions = run_scenario(load_scenario(REPEATED_ACTIONS + extra_section, decisions=7 * 40))
    assert format_actions(decisions) == ["greet", *["knock"] * 5, "push"] * 40
    assert summary.reward == 40
    assert (summary.decisions_by_expert["habit"] > 0) == extra_section.startswith("done")


def test_mission_succeeds_when_human_performs_final_step(load_scenario):
    summary, decisions = run_scenario(
        load_scenario(
            """
            include: fetch-coffee
            facts: {awake: }
            actions: {drink: {by: customer, when: "holds(customer, coffee)", effect: awake}}
            tasks: {serve: {methods: {drink: {do: drink}, bring: {do: "deliver(coffee, customer), drink"}}}}
            mission: serve
            done: awake
            """,
            decisions=121,
        )
    )
    assert [decision.reward for decision in decisions[:120]] == [0, 0, 0, 1] * 30
    assert summary.decisions_by_expert["habit"] > 60


def test_rewards_are_given_when_condition_becomes_true_or_action_ends():
    rewards = {"go": -0.25, "holds(turtle, coffee)": 2, "at(turtle, dock)": 100}
    _, decisions = run_scenario("fetch-coffee", rewards=rewards)
    assert [decision.reward for decision in decisions] == [-0.25, 2, -0.25, 0]


def test_learner_state_can_be_filtered_and_binned(load_scenario):
    _, decisions = run_scenario(
        load_scenario("""
            facts: {noise: , fixed: }
            values: {charge: }
            initially: charge = 10, fixed
            actions: {work: {effect: charge -= 3, noise}}
            done: charge < 0
            decision: {state: {only: charge, bins: {charge: 4}}}
        """)
    )
    assert [str(decision.state) for decision in decisions] == [f"charge == {charge}" for charge in (8, 4, 4, 0)]
