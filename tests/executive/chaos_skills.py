"""Fault injection with the random procedures of `chaos`, on skills and a `sense` that are written in Python."""

import asyncio
import json
import random
from contextlib import contextmanager

import habitree
from tests.executive.chaos import RESOURCES, InjectedError, check_final_state, generate_scenario, inject_fault


class FaultyDriver:
    """Skills that raise declared and undeclared exceptions, hang, and take time to brake."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.clock = habitree.SimulatedClock()
        self.holders, self.log, self.unsensed_changes = set(), [], {}
        self.is_exception_armed = self.is_sensing = False

    def apply_changes(self, changes):
        self.unsensed_changes.update(changes)

    async def sense(self, facts):
        assert not self.is_sensing
        self.is_sensing = True
        try:
            await asyncio.sleep(self.random.choice([0, 0.05]))
            self.raise_if_armed()
            facts.tell(self.unsensed_changes)
            self.unsensed_changes = {}
        finally:
            self.is_sensing = False

    def raise_if_armed(self):
        if self.is_exception_armed and self.random.random() < 0.3:
            self.is_exception_armed = False
            raise InjectedError

    def raise_random_fault(self):
        self.raise_if_armed()
        if self.random.random() < 0.15:
            raise TimeoutError

    @contextmanager
    def hold_resources(self, name):
        assert self.holders.isdisjoint(RESOURCES[name]), f"{name} shares a resource"
        self.holders |= RESOURCES[name]
        self.log.append((self.clock.now(), name))
        try:
            yield
        finally:
            self.holders -= RESOURCES[name]

    def create_skill(self, name):
        async def await_motion(_):
            with self.hold_resources(name):
                try:
                    await asyncio.sleep(self.random.choice([0, 0.05, 0.1, 0.1, 100]))
                    self.raise_random_fault()
                finally:
                    await asyncio.sleep(self.random.choice([0, 0.05]))

        def iterate_motion(_):
            with self.hold_resources(name):
                try:
                    yield from [None] * self.random.randrange(8)
                    self.raise_random_fault()
                finally:
                    yield

        skill = self.random.choice([await_motion, await_motion, iterate_motion])
        skill.__name__ = name
        return habitree.fails_on(TimeoutError)(skill)


def run_random_python_skills(seed, directory, tick_count=300):
    """Run one random scenario, and return the time and the name of each skill's start."""
    rng, path, driver, goals = random.Random(seed), directory / "chaos.yaml", FaultyDriver(seed), []
    path.write_text(json.dumps({**generate_scenario(rng), "world": {"sensed": "safe"}}))
    scenario = habitree.load(path, skills=list(map(driver.create_skill, RESOURCES)), sense=driver.sense)
    try:
        with scenario.executive(seed, driver.clock) as executive:
            for _ in range(tick_count):
                executive.tick()
                if rng.random() < 0.1:
                    kind = rng.choices(["fact", "post", "withdraw", "pause", "raise"], [10, 8, 8, 2, 0.5])[0]
                    inject_fault(kind, rng, executive, goals, driver)
    except InjectedError:
        pass
    assert not driver.holders, "left moving"
    assert not driver.is_sensing, "`sense` is still running"
    check_final_state(executive, goals)
    return driver.log
