"""Capacity, freedom from deadlock and isolation in random fleets under random faults."""

import json
import random

import pytest

import habitree
from habitree import Progress

ROBOTS = ["r1", "r2", "r3", "r4"]
ZONES = ["a", "b", "c"]
FAULT_END_TIME = 40
MAX_TICK_COUNT = 3_000


def generate_scenario(rng):
    """Return a scenario whose tasks nest the zones in any order. `enter` and `leave` mark a task's occupancy."""
    params = {"who": "robot", "where": "zone"}
    pair = {"outer": "zone", "inner": "zone"}
    nested = ["enter(who, outer)", "visit(who, inner)", "cross(who, inner)", "leave(who, outer)"]
    return {
        "types": ["zone"],
        "objects": dict.fromkeys(ROBOTS, "robot") | dict.fromkeys(ZONES, "zone"),
        "facts": {"alarm": {"who": "robot"}},
        "shared_resources": {"room": {"params": {"where": "zone"}, "capacity": rng.choice([1, 1, 2])}},
        "actions": {
            "enter": {"params": params, "by": "who"},
            "leave": {"params": params, "by": "who"},
            "cross": {"params": params, "by": "who", "acquires": "room(where)"},
            "rest": {"params": {"who": "robot"}, "by": "who"},
        },
        "tasks": {
            "visit": {
                "params": params,
                "acquires": "room(where)",
                "methods": {"only": {"do": ["enter(who, where)", "leave(who, where)"]}},
            },
            "nest": {
                "params": {"who": "robot", **pair},
                "acquires": "room(outer)",
                "methods": {"only": {"do": nested}},
            },
            "order": {
                "params": pair,
                "methods": {"only": {"choose": {"who": "robot"}, "do": "nest(who, outer, inner)"}},
            },
        },
        "procedures": {
            "react": {
                "params": {"who": "robot"},
                "on": "alarm(who)",
                "do": [{"retry": 50, "do": "rest(who)"}, {"retract": "alarm(who)"}],
            }
        },
        "executive": {"period": 0.5},
    }


class Building:
    """The physical state. A robot occupies a zone until it has left it, or its goal has ended and it is stationary."""

    def __init__(self, rng, capacity):
        self.rng, self.capacity = rng, capacity
        self.clock = habitree.SimulatedClock()
        self.moving_skills = []
        self.entered = {robot: [] for robot in ROBOTS}
        self.unavailable = set()
        self.disturbed = set()  # the robots that have had a fault of their own

    def check_capacity(self):
        for zone in ZONES:
            occupants = {robot for robot, zones in self.entered.items() if zone in zones}
            occupants |= {skill.robot for skill in self.moving_skills if skill.zone == zone}
            assert len(occupants) <= self.capacity, f"{zone} is over capacity"

    def create_skill_class(building, name):  # noqa: N805
        class RandomSkill:
            def __init__(self, robot, zone=None):
                assert robot not in building.unavailable, "an unavailable robot has started a skill"
                assert robot not in (skill.robot for skill in building.moving_skills), "a robot runs two skills"
                self.robot, self.zone, self.has_ended = robot, zone, False
                self.end_time = building.clock.now() + building.rng.uniform(0, 2)
                building.moving_skills.append(self)
                building.check_capacity()

            def update(self):
                if not building.clock.has_reached(self.end_time):
                    return None
                self.has_ended = True
                if building.rng.random() < 0.15:
                    return False
                if name == "enter":
                    building.entered[self.robot].append(self.zone)
                elif name == "leave":
                    building.entered[self.robot].remove(self.zone)
                return True

            def stop(self):
                assert self.has_ended or self.robot in building.disturbed, "another robot's fault has stopped a skill"
                self.stationary_time = building.clock.now() + building.rng.choice([0, 1])

            def is_still(self):
                if is_stationary := building.clock.has_reached(self.stationary_time):
                    building.moving_skills.remove(self)
                return is_stationary

        RandomSkill.__name__ = name
        return RandomSkill


def inject_fault(rng, executive, building, robot, goals):
    building.disturbed.add(robot)
    kind = rng.choice(["alarm", "availability", "withdrawal"])
    if kind == "alarm":
        executive.facts.tell(f"alarm({robot})")
    elif kind == "availability":
        executive.set_robot_availability(robot, robot in building.unavailable, "silent")
        building.unavailable ^= {robot}
    elif started := [goal for goal in goals if goal.progress is Progress.RUNNING and robot in goal.name]:
        started[0].withdraw()
        building.entered[robot].clear()


@pytest.mark.parametrize(("seed", "has_mission"), [(seed, seed % 4 == 3) for seed in range(16)])
def test_random_fleet_keeps_capacity_isolates_faults_and_finishes(tmp_path, seed, has_mission):
    rng, path = random.Random(seed), tmp_path / "fleet.yaml"
    scenario = generate_scenario(rng)
    if has_mission:  # one plan for all robots, which the posted goals would preempt
        calls = [f"nest({robot}, {', '.join(rng.choices(ZONES, k=2))})" for robot in ROBOTS * 2]
        scenario |= {"mission": calls, "overlap": True}
    path.write_text(json.dumps(scenario))
    building = Building(rng, scenario["shared_resources"]["room"]["capacity"])
    skills = list(map(building.create_skill_class, scenario["actions"]))
    executive = habitree.load(path, skills=skills).executive(seed, clock=building.clock)
    executive.context.world.period, goals = 0.5, []
    for _ in range(0 if has_mission else 12):
        zones = ", ".join(rng.choices(ZONES, k=2))
        goals.append(executive.post(rng.choice([f"nest({rng.choice(ROBOTS)}, {zones})"] * 2 + [f"order({zones})"])))
    executive.tick()
    goals = goals or executive.list_intentions()
    while not all(goal.is_over for goal in goals):
        assert executive.tree.count < MAX_TICK_COUNT, f"deadlock:\n{executive.text()}"
        executive.tick()
        building.check_capacity()
        if building.clock.now() < FAULT_END_TIME:
            if rng.random() < 0.08:
                inject_fault(rng, executive, building, rng.choice(ROBOTS[:2]), goals)
        elif building.unavailable:
            executive.set_robot_availability(building.unavailable.pop(), True)
    assert all(goal.progress is Progress.SUCCEEDED or goal.is_withdrawal_requested for goal in goals)
    executive.stop()
    assert executive.context.shared_resources.describe_usage() == []
