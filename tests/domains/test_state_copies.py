import random

import pytest

from habitree.common import layered_dict
from habitree.domains.logic import state as state_module
from habitree.domains.logic.state import State


@pytest.mark.parametrize("min_layered_size", [4, 2_000])
def test_copies_stay_independent_with_correct_indexes_and_differences(monkeypatch, min_layered_size):
    monkeypatch.setattr(layered_dict, "MIN_LAYERED_SIZE", min_layered_size)
    monkeypatch.setattr(layered_dict, "CHANGE_RATIO", 2)
    monkeypatch.setattr(state_module, "MAX_HISTORY_LENGTH", 20)
    monkeypatch.setattr(state_module, "MAX_UNINDEXED_ATOMS", 4)
    rng, pairs = random.Random(0), [(State(), {})]
    atoms = [(name, first, second) for name in "pq" for first in "abcd" for second in "abcd"]
    for _ in range(3_000):
        (state, model), (other, other_model) = rng.choice(pairs), rng.choice(pairs)
        changes = {atom: rng.choice([None, 1.0, 2.0]) for atom in rng.sample(atoms, 2)}
        state.apply_changes(changes)
        for atom, value in changes.items():
            model.pop(atom, None) if value is None else model.update({atom: value})
        assert (dict(other.items()), len(other)) == (other_model, len(other_model))
        assert state.find_differences(other) == {atom for atom in atoms if state.get(atom) != other_model.get(atom)}
        if rng.random() < 0.3:
            index = rng.randrange(3)
            term = rng.choice(atoms)[index]
            expected = {atom for atom in other_model if atom[0] == "p" and atom[index] == term}
            assert set(other.find_atoms("p", index, term)) == expected
        if rng.random() < 0.2:
            pairs = [*pairs[-4:], (state.copy(), dict(model))]
