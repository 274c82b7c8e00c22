from random import Random

import pytest

import habitree
from habitree.experiments.optimum import compute_optimal_rate

RING = "state,action,next_state,count\n" + "".join(
    f"{state},{action},{(state + step) % 6},1\n" for state in range(6) for action, step in (("on", 1), ("back", -1))
)


@pytest.fixture
def load_arena(write_file):
    file = write_file("decisions: 10\nworld: {kind: arena}")
    return lambda **keys: habitree.load(file, overrides={"world": {"kind": "arena", **keys}}).world


@pytest.mark.parametrize("actions", [4, 8])
def test_goal_changes_are_reversible_and_wall_lengthens_path(load_arena, actions):
    changes = [{"at": 1, "goal": 2}, {"at": 2, "goal": 1}, {"at": 3, "wall": 3}, {"at": 4, "wall": 0}]
    world, rate_ratios = load_arena(actions=actions, changes=changes), []
    for seed in range(8):
        initial, moved, restored, walled, reopened = world.sample_phases(Random(seed))
        assert initial == load_arena(actions=actions).sample_phases(Random(seed))[0]
        assert initial[1:] == restored[1:] == reopened[1:]
        assert moved.rewards != initial.rewards
        [goal] = initial.rewards
        assert [list(row) for row in initial.counts[goal].values()] == [initial.start] * actions
        assert list(moved.counts[goal].values()) != list(initial.counts[goal].values())
        rate_ratios.append(compute_optimal_rate(walled) / compute_optimal_rate(initial))
    assert min(rate_ratios) > 0.2
    assert sum(rate_ratios) / len(rate_ratios) < 0.95


def test_seeded_arena_is_identical_across_runs(load_arena):
    assert load_arena(seed=3).sample_phases(Random(0)) == load_arena(seed=3).sample_phases(Random(1))
    assert load_arena().sample_phases(Random(0)) != load_arena().sample_phases(Random(1))


def test_optimal_corridor_rate_is_one_reward_per_lap(load_arena):
    [phase] = load_arena(width=9, height=1, obstacles=0, slip=0, starts=1, reward=50).sample_phases(Random(0))
    [start], [goal] = phase.start, phase.rewards
    assert compute_optimal_rate(phase) == pytest.approx(50 / (abs(int(start[1]) - int(goal[1])) + 1), rel=1e-3)


def test_former_goal_rows_come_from_next_transitions_file(load_arena, write_file):
    table_with_goal = write_file(RING.replace("3,on,4", "3,on,0").replace("3,back,2", "3,back,0"), "first.csv")
    world = load_arena(transitions=[str(table_with_goal), str(write_file(RING, "second.csv"))], starts=1)
    phases = [phase for seed in range(8) for phase in world.sample_phases(Random(seed)) if "3" not in phase.rewards]
    assert len({goal for phase in phases for goal in phase.rewards}) > 1
    assert all(phase.counts["3"] == {"on": {"4": 1}, "back": {"2": 1}} for phase in phases)


@pytest.mark.parametrize(
    ("keys", "table", "cause"),
    [
        ({"actions": 6}, None, "4 or 8"),
        ({"width": 10**6}, None, "the limit is 40,000"),
        ({"width": 1, "height": 2}, None, "has 2 states"),
        (
            {"width": 5, "height": 1, "obstacles": 0, "starts": 3, "changes": [{"at": 1, "wall": 2}]},
            None,
            "unreachable",
        ),
        ({"slip": 0}, RING, "applies to a grid"),
        ({}, RING + "0,on,pit,1", "pit differs"),
        ({}, RING + "0,on,pit,1\npit,on,pit,1\npit,back,pit,1", "and pit are not mutually reachable"),
    ],
)
def test_invalid_arena_is_rejected(load_arena, write_file, keys, table, cause):
    transition_settings = {"transitions": str(write_file(table, "floor.csv"))} if table else {}
    with pytest.raises(habitree.InputError, match=cause):
        load_arena(**keys, **transition_settings).sample_phases(Random(0))
