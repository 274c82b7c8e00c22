"""Compares goal search with exhaustive search on the model's own evaluator, over random small problems."""

import heapq
import math
import random
from collections import Counter
from dataclasses import replace
from itertools import count, product

import pytest

from habitree.common.errors import NoPlanError
from habitree.decision.budget import Budget
from habitree.decision.goal_search.planner import GoalPlanner
from habitree.decision.search.search_limits import SearchLimits
from habitree.domains.checker import check_calls
from habitree.domains.logic import effects as fx
from habitree.domains.logic import expressions as ex
from habitree.domains.logic.derived import DerivedFact, DerivedRule, Stratum
from habitree.domains.logic.state import State
from habitree.domains.model.actions import Action
from habitree.domains.model.cost_estimates import CostEstimate, CostEstimates
from habitree.domains.model.functional_facts import add_functional_deletions
from habitree.domains.model.problem import Problem, StateAfterAction

OBJECTS = ("a", "b", "c")
TYPES = (OBJECTS, OBJECTS, OBJECTS[:2], OBJECTS[1:])
FLUENTS = {"flag": 0, "lit": 1, "held": 1, "at": 1}
ARITIES = FLUENTS | {"edge": 2}
LEVEL = ex.Value(("level",))


class ProblemGenerator:
    """Draws a problem. Its `kind` is `strips`, `adl` or `numeric`, each of which extends the previous one."""

    def __init__(self, seed, kind):
        self.random, self.kind, self.strata = random.Random(seed), kind, []

    def draw_pattern(self, names, scope):
        name = self.random.choice([*names])
        return (name, *(self.draw_term(scope) for _ in range(names[name])))

    def draw_term(self, scope):
        return self.random.choice(scope if scope and self.random.random() < 0.85 else OBJECTS)

    def draw_variables(self):
        """The name may shadow an outer variable."""
        return {self.random.choice(["?x", "?u", "?v"]): self.random.choice([*TYPES, *TYPES, ()])}

    def draw_condition(self, scope, depth=2):
        options = ["fact"] * 5 + ["negation"] * 2 + ["equality"]
        if self.kind != "strips":
            options += ["type"] + ["derived"] * len(self.strata) + ["and", "or", "not", "all", "any"] * (depth > 0)
        if self.kind == "numeric":
            options += ["level", "sum"]
        match option := self.random.choice(options):
            case "fact":
                return ex.Fact(self.draw_pattern(ARITIES, scope))
            case "negation":
                return ex.Not((ex.Fact(self.draw_pattern(ARITIES, scope)),))
            case "equality":
                terms = ex.Term(self.draw_term(scope)), ex.Term(self.draw_term(scope))
                return ex.Comparison(terms, self.random.choice(["==", "!=", "!="]))
            case "type":
                return ex.TypeTest(ex.Term(self.draw_term(scope)), "pair", frozenset(OBJECTS[:2]))
            case "derived":
                stratum = self.random.choice(self.strata)
                fact = DerivedFact(self.draw_pattern(dict.fromkeys(stratum.rules, 1), scope), stratum)
                return self.random.choice([fact, ex.Not((fact,))])
            case "and" | "or":
                operands = tuple(self.draw_condition(scope, depth - 1) for _ in range(2))
                return (ex.And if option == "and" else ex.Or)(operands)
            case "not":
                return ex.Not((self.draw_condition(scope, depth - 1),))
            case "all" | "any":
                over = self.draw_variables()
                body, where = (self.draw_condition([*scope, *over], depth - 1) for _ in range(2))
                return ex.Aggregate((body, self.random.choice([where, ex.ALWAYS])), option, over, "")
            case "level":
                return ex.Comparison((LEVEL, ex.Constant(self.random.randrange(3))), self.random.choice([">", "<="]))
        total = ex.Aggregate((ex.Constant(1), ex.Fact(("lit", "?w"))), "sum", {"?w": OBJECTS}, "")
        return ex.Comparison((total, ex.Constant(2)), self.random.choice([">=", "<"]))

    def draw_effect(self, scope, depth=2):
        if self.kind != "strips" and depth and self.random.random() < 0.3:
            over = self.random.choice([{}, self.draw_variables()])
            effects = tuple(self.draw_effect([*scope, *over], depth - 1) for _ in range(2))
            return fx.ForAll(over, self.draw_condition([*scope, *over], 1), effects)
        if self.kind == "numeric" and self.random.random() < 0.2:
            amount = ex.Arithmetic((ex.Arithmetic((LEVEL, ex.Constant(1)), "+"), ex.Constant(3)), "min")
            return fx.Assign(LEVEL.pattern, self.random.choice([amount, amount, ex.Constant(0)]))
        return self.random.choice([fx.Add, fx.Add, fx.Delete])(self.draw_pattern(FLUENTS, scope))

    def draw_stratum(self):
        """Draw one predicate that is not recursive, one that is, or two that are mutually recursive."""
        names = [f"derived_{len(self.strata)}_{index}" for index in range(self.random.choice([1, 1, 2]))]
        is_recursive, rules = len(names) > 1 or self.random.random() < 0.6, {}
        for name, other in zip(names, reversed(names), strict=True):
            condition = self.draw_condition(["?x"], 1)
            if is_recursive:
                link = ex.And((ex.Fact(("edge", "?x", "?y")), self.draw_condition(["?x", "?y"], 0)))
                step = ex.Aggregate(
                    (ex.Fact((other, "?y")), link), self.random.choice(["any", "all"]), {"?y": OBJECTS}, ""
                )
                condition = ex.Or((condition, step))
            rules[name] = DerivedRule({"?x": OBJECTS}, condition)
        return Stratum(rules)

    def draw_action(self, name):
        params = {variable: self.random.choice(TYPES) for variable in ["?x", "?y"][: self.random.randrange(3)]}
        scope = [*params]
        costs = [None, ex.Constant(self.random.choice([0, 0.5, 3])), ex.Value(("toll", self.draw_term(scope)))]
        return Action(
            name,
            params,
            when=ex.And(tuple(self.draw_condition(scope) for _ in range(self.random.randint(1, 2)))),
            invariant=self.draw_condition(scope, 0) if self.random.random() < 0.15 else ex.ALWAYS,
            effects=tuple(self.draw_effect(scope) for _ in range(self.random.randint(1, 3))),
            duration=ex.Constant(self.random.choice([1, 2])),
            cost=self.random.choice(costs + [LEVEL] * (self.kind == "numeric")),
        )

    def draw_problem(self):
        for _ in range(self.random.randrange(3) * (self.kind != "strips")):
            self.strata.append(self.draw_stratum())
        atoms = [(name, *terms) for name, arity in ARITIES.items() for terms in product(OBJECTS, repeat=arity)]
        facts = {atom: True for atom in atoms if self.random.random() < (0.5 if atom[0] == "edge" else 0.25)}
        start = State(facts | {("toll", "a"): 2.5, ("toll", "b"): 1.0, ("level",): 0.0})  # toll(c) is undefined
        estimates = CostEstimates(by_group={("action_1", "robot"): CostEstimate(2.0, 0.5)})
        problem = Problem(
            facts={name: {f"?{index}": OBJECTS for index in range(arity)} for name, arity in ARITIES.items()},
            values={"level": {}, "toll": {"?x": OBJECTS}},
            actions={f"action_{index}": self.draw_action(f"action_{index}") for index in range(7)},
            initially=start,
            objects=OBJECTS,
            cost_estimates=self.random.choice([None, estimates]),
        )
        problem = add_functional_deletions(problem, ["at"])
        return replace(problem, done=self.draw_goal(problem))

    def draw_goal(self, problem):
        """Draw conditions that a random walk has made true and, in some goals, one that may be unreachable."""
        state, calls = problem.initially, list_calls(problem)
        for _ in range(60):
            state = (apply_call(problem, state, self.random.choice(calls)) or [state])[0]
        candidates = [self.draw_condition([]) for _ in range(40)]
        candidates = [goal for goal in candidates if not goal.evaluate(problem.initially, {})]
        goals = [goal for goal in candidates if goal.evaluate(state, {})][:5]
        if self.kind == "numeric" and self.random.random() < 0.2:
            goals.append(ex.Fact(("action_0",)))
        return ex.And((*goals, *candidates[: self.random.random() < 0.4]))


def list_calls(problem):
    return [(name, *terms) for name, action in problem.actions.items() for terms in product(*action.params.values())]


def apply_call(problem, state, call):
    """Return the successor and the estimated cost, or None if `call` is not applicable."""
    step = problem.create_step(call)
    if (prediction := step.predict_result(state)) is None:
        return None
    successor = state.copy()
    successor.apply_changes(prediction.changes)
    return successor, (
        problem.cost_estimates.adjust_prediction(step, prediction) if problem.cost_estimates else prediction
    ).cost


def compute_least_cost(problem):
    """Run uniform-cost search, and return the cost of the cheapest plan, or infinity."""
    calls, order, closed = list_calls(problem), count(), set()
    queue = [(0.0, next(order), problem.initially, ())]
    while queue:
        cost, _, state, last_call = heapq.heappop(queue)
        if problem.done.evaluate(StateAfterAction(state, last_call), {}):
            return cost
        if state.fingerprint not in closed:
            closed.add(state.fingerprint)
            for call in calls:
                if result := apply_call(problem, state, call):
                    heapq.heappush(queue, (cost + result[1], next(order), result[0], call))
    return math.inf


def compute_plan_cost(problem, calls):
    check_calls(problem, calls)
    state, total = problem.initially, 0.0
    for call in calls:
        state, cost = apply_call(problem, state, call)
        total += cost
    return total


def check_random_problem(seed, kind):
    """Return the length of the optimal plan, or None if there is none."""
    problem = ProblemGenerator(seed, kind).draw_problem()
    expected_cost, planner, limits = compute_least_cost(problem), GoalPlanner(problem), SearchLimits(Budget(math.inf))
    if expected_cost == math.inf:
        with pytest.raises(NoPlanError):
            planner.find_plan(problem.initially, problem.done, limits)
        return None
    first_plan = planner.find_plan(problem.initially, problem.done, limits, improve=False)
    assert compute_plan_cost(problem, first_plan) >= expected_cost, seed
    plan = planner.find_plan(problem.initially, problem.done, limits, optimal=True)
    assert compute_plan_cost(problem, plan) == pytest.approx(expected_cost), seed
    assert planner.is_optimal
    return len(plan)


@pytest.mark.parametrize("kind", ["strips", "adl", "numeric"])
def test_solvability_and_least_cost_match_exhaustive_search(kind):
    lengths = Counter(check_random_problem(seed, kind) for seed in range(20))
    assert lengths[None] >= 2
    assert sum(lengths[length] for length in range(2, 10)) >= 5
