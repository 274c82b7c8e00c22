"""The number of learner states stays bounded when a sensed value never repeats."""

import pytest

import habitree
from habitree.decision.value_filter import MAX_DISTINCT_VALUES, MAX_UNREPEATED_MEASUREMENTS, ValueFilter
from tests.executive.test_episodes import CallbackSkill
from tests.scenario_runner import run_scenario

METER = f"""
values: {{distance: , noise: }}
initially: distance = 0, noise = 0
actions:
  left: {{when: distance >= 0, effect: distance += 1}}
  right:
rewards: {{right: 1}}
world: {{kind: '{__name__}:MeterWorld'}}
"""


class MeterWorld(habitree.World):
    simulated = True
    distance = 0.0

    def reset(self):
        self.noise = 0.0

    def sense(self):
        return habitree.Percept({("distance",): self.distance, ("noise",): self.noise})

    def start(self, step, facts):
        self.distance += 1 + self.setup.random.random()
        self.noise = self.setup.random.random()
        return CallbackSkill(lambda: None)


@pytest.mark.parametrize("memory_name", [None, "memory.json"])
def test_state_count_is_bounded_and_learners_still_learn(load_scenario, tmp_path, memory_name):
    executive = load_scenario(METER, decisions=600).executive(memory=memory_name and tmp_path / memory_name)
    decisions = []
    executive.listeners.append(decisions.append)
    executive.run()
    assert len({decision.state.fingerprint for decision in decisions}) <= MAX_UNREPEATED_MEASUREMENTS + 2
    assert len(executive.context.abstraction.views or ()) <= MAX_UNREPEATED_MEASUREMENTS + 2
    assert sum(decision.reward for decision in decisions[-100:]) > 80


def test_predicted_counter_is_not_filtered(load_scenario):
    text = "values: {count: }\ninitially: count = 0\nactions: {add: {effect: count += 1}}\ndone: count == 200"
    assert [decision.state.get(("count",)) for decision in run_scenario(load_scenario(text))[1]] == list(range(200))


def test_hidden_value_is_admitted_when_it_recurs():
    value_filter, values = ValueFilter(), range(MAX_DISTINCT_VALUES + 9)
    assert sum(value_filter.admit_value(("x",), value) for value in values) == MAX_UNREPEATED_MEASUREMENTS
    assert sum(value_filter.admit_value(("x",), value) for value in values) == MAX_DISTINCT_VALUES


def test_recalled_values_are_admitted_at_their_first_occurrence(load_scenario, tmp_path):
    scenario, memory_path = load_scenario(METER, decisions=40), tmp_path / "memory.json"
    scenario.executive(memory=memory_path).run()
    executive, decisions = scenario.executive(memory=memory_path), []
    for value in range(MAX_UNREPEATED_MEASUREMENTS):
        executive.context.value_filter.admit_value(("distance",), -1.0 - value)
    executive.listeners.append(decisions.append)
    executive.run()
    assert all(("distance",) in decision.state for decision in decisions)
