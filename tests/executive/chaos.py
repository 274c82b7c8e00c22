"""Fault injection: random faults, preemptions and cancellations in random procedures.

    python -m tests.executive.chaos 100000

runs the long form. The mock world tracks the resource holders itself, and asserts the invariants at every call.
"""

import json
import logging
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

import habitree

RESOURCES = {
    "move": {"base"},
    "reach": {"arm"},
    "lunge": {"base", "arm"},
    "free": {"base", "arm", "voice"},
    "say": {"voice"},
}
FLAGS = ["f0", "f1", "f2", "f3"]
MARKERS = [f"m{index}" for index in range(8)]  # each `finally` counts its starts and its cleanups under one of these


class InjectedError(Exception):
    pass


class FaultyWorld(habitree.World):
    simulated = True
    period = 0.1

    def __init__(self, setup):
        super().__init__(setup)
        self.random = setup.random
        self.holders = {}
        self.skills = []
        self.faults = Counter()
        self.is_exception_armed = False

    def reset(self):
        self.truth = self.setup.problem.initially.copy()
        self.unsensed_changes = {}

    def sense(self):
        self.raise_if_armed()
        changes, self.unsensed_changes = self.unsensed_changes, {}
        return habitree.Percept(changes)

    def notify_fact_changes(self, changes):
        self.apply_changes(changes)

    def apply_changes(self, changes):
        self.truth.apply_changes(changes)
        self.unsensed_changes.update(changes)

    def start(self, step, facts):
        self.raise_if_armed()
        self.skills.append(FaultySkill(self, step))
        return self.skills[-1]

    def raise_if_armed(self):
        if self.is_exception_armed and self.random.random() < 0.3:
            self.is_exception_armed = False
            raise InjectedError


class FaultySkill(habitree.Skill):
    def __init__(self, world, step):
        self.world, self.step, self.stop_count, self.is_over = world, step, 0, False
        for resource in RESOURCES[step.call[0]]:
            assert world.holders.setdefault(resource, self) is self, f"{resource} has two holders"
        self.outcome = world.random.choices(["succeed", "fail", "false success", "hang"], [12, 2, 1, 1])[0]
        self.remaining_ticks, self.braking_ticks = world.random.randrange(4), world.random.choice([0, 0, 1, 3])
        world.faults["skill"] += self.outcome != "succeed"

    def update(self):
        assert not self.stop_count, "updated after its stop"
        assert not self.is_over, "updated after its result"
        self.world.raise_if_armed()
        self.remaining_ticks -= 1
        if self.remaining_ticks >= 0 or self.outcome == "hang":
            return None
        self.is_over = True
        if self.outcome == "succeed" and (prediction := self.step.predict_result(self.world.truth)):
            self.world.apply_changes(prediction.changes)
        return habitree.Result(self.outcome != "fail", "injected failure")

    def stop(self):
        self.stop_count += 1
        self.world.raise_if_armed()

    def is_still(self):
        assert self.stop_count == 1
        self.braking_ticks -= 1
        if self.braking_ticks < 0:
            self.world.holders = {key: holder for key, holder in self.world.holders.items() if holder is not self}
        return self.braking_ticks < 0


def generate_literal(rng):
    return rng.choice(["", "not "]) + rng.choice(FLAGS)


def generate_statement(rng, depth, callees):
    if depth == 0 or rng.random() < 0.3:
        action = f"{rng.choice(list(RESOURCES))}({rng.choice('xy')})"
        other_statements = [
            {"wait": 0.2},
            {"assert": generate_literal(rng)},
            {"test": generate_literal(rng)},
            {"achieve": rng.choice(FLAGS)},
            {"fail": "injected failure"},
        ]
        return rng.choice([action] * 6 + other_statements + ["chore(x)", {"wait": generate_literal(rng)}, *callees[:1]])
    body = [generate_statement(rng, depth - 1, callees) for _ in range(rng.randint(1, 3))]
    arguments_by_keyword = {
        "loop": 2,
        "retry": 1,
        "timeout": rng.uniform(0, 1),
        "preserve": generate_literal(rng),
        "maintain": rng.choice(FLAGS),
        "every": 0.3,
    }
    kind = rng.choice(
        ["sequence", "parallel", "parallel", "choice", "race", "if", *["finally"] * 3, *arguments_by_keyword]
    )
    if kind == "if":
        return {"if": generate_literal(rng), "then": body[:1], "else": body[1:]}
    if kind == "finally":
        marker = rng.choice(MARKERS)
        cleanup = [{"assert": f"cleanup_count({marker}) += 1"}, {"timeout": 2, "do": body[1:]}]
        return {"finally": cleanup, "do": [{"assert": f"start_count({marker}) += 1"}, body[0]]}
    return {kind: arguments_by_keyword[kind], "do": body} if kind in arguments_by_keyword else {kind: body}


def generate_scenario(rng):
    names = [f"p{index}" for index in range(5)]
    procedures = {
        name: {
            "on": generate_literal(rng),
            "priority": rng.randint(-1, 3),
            "do": [generate_statement(rng, 3, names[index + 1 :])],
        }
        for index, name in enumerate(names)
    }
    for flag in FLAGS:
        procedures[f"make_{flag}"] = {"achieves": flag, "do": [f"{rng.choice(list(RESOURCES))}(x)"], "effect": flag}
    return {
        "types": ["spot", "marker"],
        "objects": {"x": "spot", "y": "spot", **dict.fromkeys(MARKERS, "marker")},
        "values": {"start_count": {"m": "marker"}, "cleanup_count": {"m": "marker"}},
        "initially": "all((start_count(m) == 0, cleanup_count(m) == 0) for m in marker), safe",
        "facts": {**{flag: {} for flag in FLAGS}, "safe": {}, "at": {"where": "spot"}, "held": {"what": "spot"}},
        "functional": "at",
        "resources": {"base": "move, lunge", "arm": "reach, lunge", "voice": "say"},
        "actions": {
            name: {"params": {"s": "spot"}, "effect": effect, "duration": 0.2, "while": rng.choice(["true", "safe"])}
            for name, effect in zip(RESOURCES, ["at(s)", "held(s)", "at(s), held(s)", "not held(s)", []], strict=True)
        },
        "tasks": {"chore": {"params": {"s": "spot"}, "methods": {"m": {"do": "move(s), reach(s), free(s)"}}}},
        "mission": "chore(x), chore(y), chore(x)",
        "decision": {"experts": "htn"},
        "procedures": procedures,
        "executive": {"patience": 0.5, "confirm_within": 0.2, "period": 0.1, "stay": True},
        "world": {"kind": f"{__name__}:FaultyWorld"},
    }


def run_random_scenario(seed, directory, tick_count=300):
    """Run one random scenario, and return the number of injected faults of each kind."""
    rng, path = random.Random(seed), directory / "chaos.yaml"
    path.write_text(json.dumps(generate_scenario(rng)))
    executive = habitree.load(path).executive(seed)
    world, goals = executive.context.world, []
    try:
        for _ in range(tick_count):
            executive.tick()
            assert {**executive.facts.state, **world.unsensed_changes}.items() >= world.truth.items(), (
                "a fact was missed"
            )
            assert executive.facts.state.keys() <= world.truth.keys() | world.unsensed_changes.keys(), (
                "a fact is believed but false"
            )
            if rng.random() < 0.3:
                kind = rng.choices(["fact", "post", "withdraw", "pause", "raise"], [10, 8, 8, 2, 0.2])[0]
                world.faults[kind] += 1
                inject_fault(kind, rng, executive, goals, world)
        executive.stop()
    except InjectedError:
        pass
    assert [skill.stop_count for skill in world.skills] == [1] * len(world.skills), "not stopped exactly once"
    assert not world.holders, "left moving"
    check_final_state(executive, goals)
    return world.faults


def check_final_state(executive, goals):
    assert all(goal.is_over for goal in goals)
    assert executive.list_intentions() == []
    assert executive.summary.decisions == executive.context.decision_log.decision_count, "a decision went unrecorded"
    for marker in MARKERS:
        counts = [executive.facts.value((name, marker)) for name in ("start_count", "cleanup_count")]
        assert counts[0] == counts[1], "a `finally` did not run exactly once"


def generate_change(rng):
    return rng.choice([{(rng.choice([*FLAGS, "safe"]),): rng.choice([True, None])}] * 3 + [{("safe",): True}])


def inject_fault(kind, rng, executive, goals, world):
    if kind == "fact":
        world.apply_changes(generate_change(rng))
    elif kind == "post":
        goals.append(executive.post(generate_statement(rng, 2, ["p3"]), priority=rng.randint(-1, 4)))
    elif kind == "withdraw":
        for goal in rng.sample(open_goals := executive.list_intentions(), min(1, len(open_goals))):
            executive.cancel_intention(goal.id)
    elif kind == "pause":
        executive.pause()
        assert not world.holders, "moving while paused"
        executive.resume()
    else:
        world.is_exception_armed = True


if __name__ == "__main__":
    logging.disable()  # the injected exceptions are each reported
    faults, seed = Counter(), 0
    with tempfile.TemporaryDirectory() as directory:
        while faults.total() < int(sys.argv[1]):
            faults += run_random_scenario(seed, Path(directory))
            seed += 1
    print(f"{faults.total():,} faults in {seed:,} scenarios, no violation: {dict(faults)}")
