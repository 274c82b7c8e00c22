"""The semantics of conditions, effects, steps and queries."""

from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

import habitree
from habitree.domains.logic.expressions import And, Comparison, Fact, Not, Term
from habitree.domains.logic.query import Query
from habitree.domains.logic.state import State

DOMAIN = """
types: [box]
facts: {red: {what: box}, open: {}}
values: {mass: {what: box}, load: {}}
objects: {a: box, b: box, c: box}
initially: red(a), red(b), mass(a) == 1, mass(b) = 2.5, load = 1e-3
"""


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("red(a) and not red(c)", True),
        ("red(a), red(c)", False),
        ("open or red(b)", True),
        ("all(red(x) for x in box)", False),
        ("all(red(x) for x in box if x != c)", True),
        ("any(mass(x) > 2 for x in box)", True),
        ("sum(1 for x in box if red(x)) == 2", True),
        ("1 <= mass(a) < mass(b)", True),
        ("max(mass(a), mass(b)) * 2 - abs(-1) == 4", True),
        ("load() == 0.001", True),
        ("mass(c) < 1 or mass(c) >= 1", False),
        ("mass(a) / (mass(a) - 1) > 0", False),
    ],
)
def test_condition_evaluates_to_expected_value(load_scenario, condition, expected):
    problem = load_scenario(f"{DOMAIN}done: {condition}").problem
    assert problem.done.evaluate(problem.initially, {}) is expected


@pytest.mark.parametrize(
    ("effect", "expected_changes"),
    [
        ("not red(a) and open", {("red", "a"): None, ("open",): True}),
        ("red(a), not red(a)", {("red", "a"): True}),
        ("mass(a) = mass(b), mass(b) = mass(a)", {("mass", "a"): 2.5, ("mass", "b"): 1}),
        ("mass(a) += 3, mass(a) -= mass(a)", {("mass", "a"): 3}),
        ("all(not red(x) for x in box if mass(x) > 2)", {("red", "b"): None}),
    ],
)
def test_effects_read_the_state_before_the_action(load_scenario, effect, expected_changes):
    problem = load_scenario(f"{DOMAIN}actions:\n  act:\n    effect: {effect}").problem
    assert problem.create_step(("act",)).predict_result(problem.initially).changes == expected_changes


@pytest.mark.parametrize(
    ("key", "expected_reason"),
    [
        ("duration: mass(c)", "mass(c) has no value"),
        ("cost: 1 - mass(b)", "not negative"),
        ("when: red(a) and mass(b) < 2", "mass(b) < 2 does not hold, as mass(b) == 2.5"),
        ("when: not red(a)", "red(a) holds"),
    ],
)
def test_inapplicable_step_reports_reason(load_scenario, key, expected_reason):
    problem = load_scenario(f"{DOMAIN}actions:\n  act:\n    {key}").problem
    step = problem.create_step(("act",))
    assert step.predict_result(problem.initially) is None
    assert expected_reason in step.explain_failure(problem.initially)


def test_skill_arguments_may_be_objects_and_numbers(load_scenario):
    problem = load_scenario(
        f"{DOMAIN}actions:\n  lift:\n    params: {{x: box}}\n    skill: hoist(x, mass(x) * 2)"
    ).problem
    assert problem.create_step(("lift", "b")).skill(problem.initially) == ("hoist", ["b", 5.0])


terms = st.sampled_from(["?x", "?y", "?given", "a"])
facts = st.builds(Fact, st.tuples(st.sampled_from("pq"), terms, terms))
inequalities = st.builds(lambda left, right: Comparison((Term(left), Term(right)), "!="), terms, terms)


@given(
    st.lists(facts | facts.map(lambda fact: Not((fact,))) | inequalities, max_size=3),
    st.sets(st.tuples(st.sampled_from("pq"), st.sampled_from("abcd"), st.sampled_from("abcd"))),
)
def test_query_matches_brute_force_enumeration_in_order(conjuncts, atoms):
    condition, state = And(tuple(conjuncts)), State(dict.fromkeys(atoms, True))
    all_bindings = [{"?given": "b", "?x": x, "?y": y} for x, y in product("cab", "bd")]
    bindings = Query({"?x": tuple("cab"), "?y": tuple("bd")}, condition).find_bindings(state, {"?given": "b"})
    assert list(bindings) == [binding for binding in all_bindings if condition.evaluate(state, binding)]


def test_clean_table_has_18_facts_and_18_robot_actions():
    problem = habitree.load("clean-table").problem
    assert (problem.count_facts(), problem.count_robot_actions()) == (18, 18)
