"""A world that injects failures and events, and logs every attempt with the facts that held."""

import math
from dataclasses import dataclass, field
from random import Random

import habitree
from tests.conformance.domains import EVENT_FACTS, apply_effects, ground_atom

STEP_DURATION = 10


@dataclass
class Attempt:
    """`end_facts` are those just before its effects. `outcome` is succeeded, failed or cancelled."""

    call: tuple
    start_facts: frozenset
    end_facts: frozenset = frozenset()
    outcome: str = "cancelled"


@dataclass
class MissionLog:
    attempts: list = field(default_factory=list)
    final_facts: frozenset = frozenset()


class _TimedSkill(habitree.Skill):
    result = None
    is_stopped = False

    def update(self):
        return self.result

    def stop(self):
        self.is_stopped = True


class DisturbedWorld(habitree.World):
    """Draws depend on the mission and the attempt alone, so two executives that act alike meet the same events."""

    simulated = True
    period = math.inf

    def configure(self, domain, seed, names):
        self.domain, self.seed, self.logs = domain, seed, []
        self._names, self._items = names, {name: item for item, name in names.items()}

    def reset(self):
        random = Random(f"{self.seed} {len(self.logs)}")
        self._random = Random(f"{self.seed} {random.choice(['calm', 'usual', 'usual', len(self.logs)])}")
        self._event_rate, self._failure_rate = self._random.choice([0, 0.15, 0.4]), self._random.choice([0, 0, 0.3])
        self._facts, self._running = frozenset(self.domain.initial_facts), []
        self.logs.append(MissionLog())
        self._inject_event()

    def start(self, step, facts):
        attempt, skill, now = (
            Attempt(ground_atom(step.call, **self._items), self._facts),
            _TimedSkill(),
            self.setup.clock.now(),
        )
        self.logs[-1].attempts.append(attempt)
        self._running.append((attempt, skill, [now + STEP_DURATION / 2, now + STEP_DURATION]))
        self.setup.clock.wake_at(now + STEP_DURATION / 2)
        return skill

    def sense(self):
        self._running = [entry for entry in self._running if not entry[1].is_stopped and entry[2]]
        for attempt, skill, times in self._running:
            if self.setup.clock.has_reached(times[0]):
                times.pop(0)
                if not times:
                    self._finish_attempt(attempt, skill)
                action = self.domain.actions[attempt.call[0]]
                self._inject_event(excluded_names={atom[0] for atom, _ in action.effects})
            if times:
                self.setup.clock.wake_at(times[0])
        self.logs[-1].final_facts = self._facts
        atoms = {*EVENT_FACTS, ("dosed1",), ("dosed2",), ("complete",)} - {("charged",)}
        changes = {ground_atom(atom, **self._names): atom in self._facts or None for atom in sorted(atoms)}
        return habitree.Percept({**changes, ("level",): 2.0 * (("charged",) in self._facts)})

    def _finish_attempt(self, attempt, skill):
        skill.result = habitree.Result(self._random.random() >= self._failure_rate, "injected failure")
        attempt.end_facts, attempt.outcome = self._facts, "succeeded" if skill.result.succeeded else "failed"
        if skill.result.succeeded:
            self._facts = apply_effects(self.domain, attempt.call, self._facts)

    def _inject_event(self, excluded_names=()):
        if self._random.random() < self._event_rate:
            self._facts ^= {self._random.choice([atom for atom in EVENT_FACTS if atom[0] not in excluded_names])}
