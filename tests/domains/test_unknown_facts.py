"""Tests the `unknown` and `observes` keys, and three-valued conditions."""

import json
from itertools import product

import pytest

from habitree.domains.logic.unknown import list_unknown_facts

DOMAIN = """
    types: [door]
    facts: {locked: {which: door}, seen: {which: door}}
    objects: {a: door, b: door}
"""
KLEENE_TABLE = {  # with false 0, unknown 0.5 and true 1
    "not locked(a)": lambda a, b: 1 - a,
    "not (locked(a) and not locked(b))": lambda a, b: 1 - min(a, 1 - b),
    "not (not locked(a) or locked(b))": lambda a, b: 1 - max(1 - a, b),
    "all(x == a for x in door if locked(x))": lambda a, b: 1 - b,
    "not any(locked(x) for x in door)": lambda a, b: 1 - max(a, b),
    "sum(1 for x in door if locked(x)) < 1": lambda a, b: a == b == 0,
    "not sum(1 for x in door if locked(x)) > 0": lambda a, b: a == b == 0,
}


@pytest.mark.parametrize("condition", KLEENE_TABLE)
def test_condition_holds_only_if_it_is_true_in_kleene_logic(load_scenario, condition):
    problem = load_scenario(DOMAIN, unknown="locked(a), locked(b)", done=condition).problem
    for values in product((0, 0.5, 1), repeat=2):
        state = problem.initially.copy()
        known = [(("locked", door), bool(value)) for door, value in zip("ab", values, strict=True) if value != 0.5]
        state.apply_changes(problem.uncertainty.resolve_facts(state, known))
        assert problem.done.evaluate(state, {}) == (KLEENE_TABLE[condition](*values) == 1), values


def test_conditional_effect_needs_its_condition_to_be_known(load_scenario):
    actions = {"note": {"effect": "all(seen(x) for x in door if locked(x))"}, "lock": {"effect": "locked(a)"}}
    problem = load_scenario(DOMAIN, unknown="locked(a)", actions=actions).problem
    state, note = problem.initially.copy(), problem.create_step(("note",))
    assert note.predict_result(state) is None
    state.apply_changes(problem.create_step(("lock",)).predict_result(state).changes)
    assert (list_unknown_facts(state), note.predict_result(state).changes) == ([], {("seen", "a"): True})


@pytest.mark.parametrize(
    ("key", "value", "expected_message"),
    [
        ("unknown", "lockd(a)", "'locked'"),
        ("unknown", "not locked(a)", "expected facts"),
        ("unknown", "seen(a)", "`initially` states that it holds"),
        ("unknown", [{"one_of": "locked(a)"}], "at least 2 facts, found 1"),
        ("unknown", [{"oneof": "locked(a), locked(b)"}], "'one_of'"),
        ("unknown", [{"one_of": "locked(a), locked(b)"}, {"one_of": "locked(a), seen(b)"}], "must be disjoint"),
        ("actions", {"look": {"observes": "locked(c)"}}, "'c'"),
    ],
)
def test_invalid_entry_is_reported(get_diagnostics, key, value, expected_message):
    (diagnostic,) = get_diagnostics(f"{DOMAIN}    initially: seen(a)\n    {key}: {json.dumps(value)}")
    assert diagnostic.startswith("5: ")
    assert expected_message in diagnostic
