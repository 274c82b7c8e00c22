"""A mock robot for executive tests: skills of fixed duration that log their lifecycle events."""

import habitree


class MockRobot:
    """An executive with the skills `drive`, `grip` and `beep`, on a simulated clock.

    A skill takes 1 s, or as many seconds as its last argument if that is a number. `braking_seconds` maps a skill to
    the time that it takes to stop, and `failure_counts` maps a call to the number of attempts that fail.
    """

    def __init__(self, path, procedures=(), overrides=()):
        self.log = []
        self.braking_seconds = {}
        self.failure_counts = {}
        self.active_skills = []
        self.clock = habitree.SimulatedClock()
        skills = [self._create_skill_class(name) for name in ("drive", "grip", "beep")]
        scenario = habitree.load(path, skills=skills, procedures=procedures, overrides=overrides)
        self.executive = scenario.executive(clock=self.clock)
        self.facts = self.executive.facts
        self.post = self.executive.post

    def run_until_idle(self):
        """Tick until no intention is left, for at most 60 simulated seconds."""
        self.tick_for(0.05)
        while self.executive.scheduler.list_open_intentions() and self.clock.now() < 60 and self.executive.tick():
            pass
        self.executive.tick()
        return self

    def tick_for(self, seconds):
        deadline = self.clock.now() + seconds
        while self.clock.now() < deadline - 1e-9 and self.executive.tick():
            pass

    def list_events(self, *kinds):
        """Return the logged events of the given `kinds`, such as "start drive hall"."""
        return [event for _, event in self.log if event.split()[0] in kinds]

    def list_started_skills(self):
        return [event.removeprefix("start ") for event in self.list_events("start")]

    def list_event_times(self, event):
        return [round(time, 1) for time, logged in self.log if logged == event]

    def _create_skill_class(bench, name):  # noqa: N805
        class TimedSkill:
            def __init__(self, *arguments):
                seconds = arguments[-1] if arguments and isinstance(arguments[-1], float) else 1
                self.name = " ".join([name, *(argument for argument in arguments if isinstance(argument, str))])
                self.end_time = bench.clock.now() + seconds
                bench.active_skills.append(self)
                self.log_event("start")

            def log_event(self, kind):
                bench.log.append((bench.clock.now(), f"{kind} {self.name}"))

            def update(self):
                if bench.clock.now() < self.end_time - 1e-9:
                    return None
                if bench.failure_counts.get(self.name):
                    bench.failure_counts[self.name] -= 1
                    return habitree.Result(False, f"{self.name} jammed")
                self.log_event("done")
                return True

            def stop(self):
                self.log_event("stop")
                self.stationary_time = bench.clock.now() + bench.braking_seconds.get(name, 0)

            def is_still(self):
                if bench.clock.now() >= self.stationary_time - 1e-9:
                    self.log_event("still")
                    bench.active_skills.remove(self)
                return self not in bench.active_skills

        TimedSkill.__name__ = name
        return TimedSkill


HOUSE = """
types: [room]
objects: {hall: room, lab: room, dock: room, yard: room}
facts: {at: {where: room}, alarm: , bump: , lit: , open: {door: room}}
values: {battery: , bumps: }
functional: at
events: bump
resources: {base: drive, arm: grip, speaker: beep}
actions:
  go: {params: {there: room}, when: not at(there), effect: at(there), skill: drive(there)}
initially: at(hall), battery = 100, bumps = 0
"""
