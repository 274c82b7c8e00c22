from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from habitree.behaviours.runtime.reward_tracker import RewardTracker
from habitree.domains.logic.state import State

SCENARIO = """
types: [box]
objects: {a: box, b: box, c: box}
facts: {packed: {it: box}, fragile: {it: box}, shut: }
done: all(packed(it) for it in box if not fragile(it)) and shut
"""
ATOMS = [("shut",), *((name, box) for name in ("packed", "fragile") for box in "abc")]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sets(st.sampled_from(ATOMS)), min_size=4))
def test_mission_is_done_at_first_state_that_satisfies_its_goal(load_scenario, states):
    problem = load_scenario(SCENARIO).problem
    tracker, is_done = RewardTracker(problem), False
    for atoms in states:
        tracker.observe_facts(state := State(dict.fromkeys(atoms, True)))
        is_done = is_done or problem.done.evaluate(state, {})
        assert tracker.is_done == is_done
