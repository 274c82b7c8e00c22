"""The undo changes, fingerprint and index of a State."""

from hypothesis import given
from hypothesis import strategies as st

from habitree.domains.logic.state import State

atoms = st.tuples(st.sampled_from("pq"), st.sampled_from("abc"), st.sampled_from("abc"))
changes = st.dictionaries(atoms, st.sampled_from([None, True, 0.0, -0.0, -1.0, -2.0, 2.5]))


@given(changes, changes)
def test_inverse_changes_restore_contents_and_fingerprint(first, second):
    state = State(first)
    before = state.copy()
    state.apply_changes(state.apply_changes(second))
    assert state == before
    assert state.fingerprint == before.fingerprint


@given(changes, changes)
def test_fingerprints_are_equal_if_and_only_if_states_are_equal(first, second):
    assert (State(first).fingerprint == State(second).fingerprint) == (State(first) == State(second))


@given(changes, changes)
def test_index_is_updated_by_changes(first, second):
    state = State(first)
    state.find_atoms("p", 0, "p")
    state.apply_changes(second)
    assert set(state.find_atoms("p", 2, "b")) == {atom for atom in state if atom[0] == "p" and atom[2] == "b"}
