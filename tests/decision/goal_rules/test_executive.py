"""Goal rules as the habit of the `planner` expert, learnt while the executive runs."""

from itertools import pairwise
from random import Random

import pytest

import habitree
from habitree.decision.goal_expert import Planner
from habitree.decision.memory.habit_reader import StoredHabits

ROOMS, ITEMS = [f"room_{index}" for index in range(12)], [f"item_{index}" for index in range(8)]
CORRIDORS = [*pairwise(ROOMS), (ROOMS[0], ROOMS[6]), (ROOMS[3], ROOMS[10])]
HOSPITAL = f"""
    types: [room, item]
    objects: {{red: robot, blue: robot, {", ".join(f"{name}: {name[:4]}" for name in ROOMS + ITEMS)}}}
    facts:
      at: {{who: robot, where: room}}
      corridor: {{a: room, b: room}}
      lies: {{what: item, where: room}}
      holds: {{who: robot, what: item}}
    actions:
      drive:
        params: {{who: robot, a: room, b: room}}
        by: who
        when: at(who, a), corridor(a, b)
        effect: not at(who, a), at(who, b)
        duration: 10
      load:
        params: {{who: robot, what: item, where: room}}
        by: who
        when: at(who, where), lies(what, where)
        effect: not lies(what, where), holds(who, what)
      unload:
        params: {{who: robot, what: item, where: room}}
        by: who
        when: at(who, where), holds(who, what)
        effect: not holds(who, what), lies(what, where)
    initially:
      - at(red, room_0), at(blue, room_9), {", ".join(map("lies({}, {})".format, ITEMS, ROOMS))}
      - {", ".join(f"corridor({a}, {b}), corridor({b}, {a})" for a, b in CORRIDORS)}
    decision: {{experts: [planner, habit]}}
"""
TWO_GRASPS = """
    types: [item]
    objects: {cup: item}
    facts: {held: {what: item}, stored: {what: item}}
    actions:
      pinch: {params: {what: item}, when: not held(what), effect: held(what), duration: 2}
      scoop: {params: {what: item}, when: not held(what), effect: held(what), duration: 3}
      store: {params: {what: item}, when: held(what), effect: stored(what)}
    done: stored(cup)
    decision: {experts: [planner, habit]}
"""


@pytest.fixture
def searches(monkeypatch):
    """Return the list of the goals that the planner has searched for."""
    goals, search_calls = [], Planner._search_calls

    def record_search(self, problem, *arguments):
        goals.append(problem.done)
        return search_calls(self, problem, *arguments)

    monkeypatch.setattr(Planner, "_search_calls", record_search)
    return goals


def run_orders(scenario, orders, memory=None):
    """Post each condition of `orders` when the last has been achieved. Return the executive and its decisions."""
    executive, decisions = scenario.executive(memory=memory), []
    executive.listeners.append(decisions.append)
    goals = [executive.post(order) for order in orders]
    executive.run()
    assert all(goal.progress is habitree.Progress.SUCCEEDED for goal in goals)
    return executive, decisions


def draw_orders(count, seed=0):
    random = Random(seed)
    pairs = random.sample([(item, room) for item in ITEMS for room in ROOMS], count)
    return [f"lies({item}, {room})" for item, room in pairs]


def test_orders_that_never_repeat_stop_searching(load_scenario, searches):
    executive, decisions = run_orders(load_scenario(HOSPITAL), draw_orders(40))
    assert len(searches) <= 6
    assert {decision.expert for decision in decisions[-50:]} == {"habit"}
    assert "by the rules" in decisions[-1].why
    baseline, _ = run_orders(load_scenario(HOSPITAL, **{"decision.experts": "planner"}), draw_orders(40))
    assert executive.summary.clock_seconds <= 1.05 * baseline.summary.clock_seconds


def test_memory_serves_other_objects_and_done(load_scenario, searches, tmp_path):
    run_orders(load_scenario(HOSPITAL), draw_orders(6), tmp_path / "memory")
    searches.clear()
    renamed = HOSPITAL.replace("room_", "ward_").replace("red", "green")
    scenario = load_scenario(renamed, done="lies(item_0, ward_11) and lies(item_5, ward_1)")
    summary = scenario.executive(memory=tmp_path / "memory").run()
    assert (summary.missions_done, searches, summary.decisions_by_expert.get("planner", 0)) == (1, [], 0)


def test_rules_serve_object_added_at_run_time(load_scenario, searches, tmp_path):
    run_orders(load_scenario(HOSPITAL), draw_orders(6), tmp_path / "memory")
    searches.clear()
    executive = load_scenario(HOSPITAL).executive(memory=tmp_path / "memory")
    executive.facts.add_object("parcel", "item")
    executive.facts.tell("lies(parcel, room_4)")
    goal = executive.post("lies(parcel, room_8)")
    executive.run()
    assert (goal.progress, searches) == (habitree.Progress.SUCCEEDED, [])


def test_failures_are_counted_and_change_the_rule(load_scenario, tmp_path):
    scenario = load_scenario(TWO_GRASPS, **{"world.failures": {"pinch": 0.8}, "decisions": 200})
    executive = scenario.executive(memory=tmp_path / "memory")
    decisions = []
    executive.listeners.append(decisions.append)
    executive.run()
    assert {(decision.action[0], decision.expert) for decision in decisions[-10:]} >= {("scoop", "habit")}
    assert sum(decision.action[0] == "pinch" for decision in decisions[100:]) <= 10
    statistics = StoredHabits(tmp_path / "memory").goal_statistics
    assert statistics["held(what)", "scoop(what)"].success_rate == 1


def test_success_rate_counts_failed_steps(load_scenario, tmp_path):
    text = TWO_GRASPS.replace("duration: 3", "duration: 300")
    load_scenario(text, **{"world.failures": {"pinch": 0.3}, "decisions": 200}).executive(
        memory=tmp_path / "memory"
    ).run()
    assert 0.4 < StoredHabits(tmp_path / "memory").goal_statistics["held(what)", "pinch(what)"].success_rate < 0.85


def test_numeric_subgoal_is_learnt(load_scenario, searches):
    pump = "pump: {params: {who: robot}, by: who, effect: vacuum(who) += 1}"
    text = HOSPITAL.replace(
        "\n        effect: not lies", ", vacuum(who) >= 2\n        effect: vacuum(who) -= 2, not lies"
    )
    text = text.replace("    actions:", f"    values: {{vacuum: {{who: robot}}}}\n    actions:\n      {pump}")
    text = text.replace("- at(red,", "- vacuum(red) = 0, vacuum(blue) = 0, at(red,")
    _, decisions = run_orders(load_scenario(text), draw_orders(12))
    assert len(searches) <= 5
    assert ("pump", "habit") in {(decision.action[0], decision.expert) for decision in decisions}


def test_rule_that_stays_costlier_is_retired(load_scenario):
    scenario = load_scenario(
        """
        types: [room]
        objects: {a: room, b: room, c: room}
        facts: {clean: {where: room}}
        actions:
          mop: {params: {where: room}, effect: clean(where), duration: 2}
          flood: {effect: "clean(a), clean(b), clean(c)", duration: 3}
        decision: {experts: [planner, habit]}
        procedures:
          shift:
            do:
              - achieve: clean(a)
              - loop: 30
                do:
                  - retract: clean(a), clean(b), clean(c)
                  - achieve: clean(a) and clean(b) and clean(c)
        mission: shift
        """
    )
    executive, decisions = scenario.executive(), []
    executive.listeners.append(decisions.append)
    executive.run()
    assert [decision.action for decision in decisions[1:]] == [("flood",)] * 30
