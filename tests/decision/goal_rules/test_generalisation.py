"""Rules that are learnt on small problems solve large ones without search, and fall back on it where they fail."""

import math
from dataclasses import replace

import pytest

from habitree.common.errors import LimitError, NoPlanError
from habitree.decision.budget import Budget
from habitree.decision.goal_planning import search_goal
from habitree.decision.goal_rules.goal_habits import GoalHabits
from habitree.decision.goal_rules.rules import GoalOrdering, GoalRule, RuleSet
from habitree.decision.search.search_limits import SearchLimits
from habitree.domains.checker import check_calls
from habitree.domains.formats.hddl.files import load_hddl
from tests.decision.goal_rules.domains import DOMAINS


def create_limits():
    return SearchLimits(Budget(math.inf))


@pytest.fixture
def load_problem(write_problems):
    return lambda name, size: load_hddl(*write_problems(name, [size]))


@pytest.fixture
def train_habits(load_problem):
    def train_habits(name, sizes=range(1, 7)):
        habits = GoalHabits()
        results = dict(habits.train_rules([load_problem(name, size) for size in sizes], create_limits(), search_goal))
        assert all(results.values())
        return habits

    return train_habits


def solve_problem(habits, problem):
    """Return the checked calls, and the goal of each search that they needed."""
    goals = []

    def search(subproblem, start, limits):
        goals.append(subproblem.done)
        return search_goal(subproblem, start, limits)

    calls = habits.find_solution(problem, problem.initially, create_limits(), search, audits=False).calls
    check_calls(problem, calls)
    return calls, goals


@pytest.mark.parametrize("name", DOMAINS)
def test_rules_solve_ten_times_larger_problem_without_search(name, train_habits, load_problem):
    habits = train_habits(name)
    calls, searched_goals = solve_problem(habits, load_problem(name, 60))
    assert not searched_goals
    max_lengths = {"stacks": 4 * 60, "assembly_line": 3 * 60 + 1, "rations": 2 * 60, "shuttle": 3 * 60}
    assert len(calls) <= max_lengths.get(name, 2_000)
    assert len(habits.learner.rules.rules) <= 9


def test_scarce_resource_gives_ordering(train_habits):
    (ordering,) = train_habits("rations").learner.rules.orderings
    assert ordering == GoalOrdering(("powered", "?a1"), ("powered", "?b1"), ("heavy", "?a1"), ("heavy", "?b1"))


def test_one_way_route_gives_batched_rule(train_habits):
    rules = {rule.head: rule for rule in train_habits("assembly_line").learner.rules.rules}
    assert rules == {
        "fixed(f)": GoalRule("fixed(f)", "fix(f, b, s)", ("waits(f, s)", "loose(b)"), ("carried(b)", "at(s)")),
        "carried(b)": GoalRule("carried(b)", "collect(b, s)", ("stocked(b, s)",), ("at(s)",), is_batched=True),
        "at(b)": GoalRule("at(b)", "advance(a, b)", ("belt(a, b)",), source="at(a)"),
    }


def test_dead_end_falls_back_on_search_from_the_start(train_habits, load_problem, monkeypatch):
    monkeypatch.setattr("habitree.decision.goal_rules.rollout.SAMPLING_EFFORT", 0)
    habits, problem = train_habits("rations"), load_problem("rations", 15)
    habits.learner.rules = replace(habits.learner.rules, orderings=())
    calls, searched_goals = solve_problem(habits, problem)
    assert (len(calls), searched_goals[-1]) == (30, problem.done)


def test_planner_goes_first_where_rules_are_slow(train_habits, load_problem, monkeypatch):
    habits, problem = train_habits("assembly_line"), load_problem("assembly_line", 8)
    expected_calls, _ = solve_problem(habits, problem)
    monkeypatch.setattr("habitree.decision.goal_rules.goal_habits.MAX_EXPECTED_EFFORT", 100)
    assert solve_problem(habits, problem)[1] == [problem.done]

    def exceed_limit(*_):
        raise LimitError("too large")

    calls = habits.find_solution(problem, problem.initially, create_limits(), exceed_limit, audits=False).calls
    assert len(calls) == len(expected_calls)


def test_missing_rule_is_completed_from_the_domain(train_habits, load_problem):
    habits = train_habits("doors")
    rules = tuple(rule for rule in habits.learner.rules.rules if not rule.call.startswith("unlock"))
    habits.learner.rules = RuleSet(rules)
    calls, searched_goals = solve_problem(habits, load_problem("doors", 14))
    assert not searched_goals
    assert "unlock" in {call[0] for call in calls}


def test_rule_that_cannot_be_completed_is_learnt_from_one_goal(train_habits, load_problem):
    habits, problem = train_habits("doors"), load_problem("doors", 14)
    rules = [rule._replace(is_retired=rule.call.startswith("unlock")) for rule in habits.learner.rules.rules]
    habits.learner.rules = RuleSet(tuple(rules))
    _, (searched_goal,) = solve_problem(habits, problem)
    assert len(searched_goal.get_conjuncts()) < len(problem.done.get_conjuncts())


def test_only_the_planner_reports_that_no_plan_exists(train_habits, load_problem):
    problem = load_problem("rations", 2)
    start = problem.initially.copy()
    start.apply_changes({("strong", "big0"): None, ("strong", "big1"): None})
    with pytest.raises(NoPlanError, match="no plan exists"):
        solve_problem(train_habits("rations"), replace(problem, initially=start))


def test_timeout_is_a_limit(train_habits, load_problem):
    problem, limits = load_problem("stacks", 60), SearchLimits(Budget(1, seconds_per_effort=0.05))
    with pytest.raises(LimitError, match="no plan was found within 1 s"):
        train_habits("stacks", [4]).find_solution(problem, problem.initially, limits, search_goal)


def test_rules_of_another_domain_are_ignored(train_habits, load_problem):
    calls, searched_goals = solve_problem(train_habits("assembly_line"), load_problem("doors", 2))
    assert calls
    assert len(searched_goals) == 1


def test_merged_rule_subsumes_both():
    first = GoalRule("p(x)", "a(x)", guards=("q(x)", "s(x)", "t(x)"), subgoals=("r(x)",))
    second = GoalRule("p(x)", "a(x)", guards=("t(x)",), subgoals=("q(x)", "r(x)"), checks=("s(x)",))
    assert RuleSet().merge_rules([first, second, first]).rules == (second,)
