"""The navigation world over any mobile base: place facts, rewards and phase changes."""

import math
from typing import TYPE_CHECKING

from habitree.common.clock import CountdownTimer
from habitree.common.errors import FailureError, InputError
from habitree.domains.learnt import Rows, Tables
from habitree.domains.logic.state import Changes, GroundAtom, State
from habitree.domains.model.actions import Step
from habitree.domains.model.location_facts import PositionFacts
from habitree.robots.turtlebot.base import Base, format_point
from habitree.robots.turtlebot.settings import SKILLS, NavigationSettings
from habitree.robots.world import Percept, Result, Skill, WorldSetup
from habitree.robots.worlds.python import PythonWorld

if TYPE_CHECKING:
    from habitree.robots.turtlebot.motion import Motion
    from habitree.robots.turtlebot.occupancy_grid import Array, OccupancyGrid

NAMED_PLACE_RADIUS = 0.3  # metres from a named place


class _TimedSkill(Skill):
    """A skill listed under `pretend`, which succeeds after its action's duration."""

    def __init__(self, countdown: CountdownTimer) -> None:
        self._countdown = countdown

    def update(self) -> Result | None:
        return Result(True) if self._countdown.is_expired() else None

    def stop(self) -> None:
        pass


class NavigationWorld(PythonWorld):
    """A world in which one robot navigates.

    For learners, the state is the place in which the last action ended, and the goal's place has reward 1. With a
    domain, the robot's place fact holds while it is at a named place. User skills and perception work as in a `python`
    world. Mapping and the return to a start are excluded from a mission and from `mission_seconds`.

    Args:
        setup: The world's settings and services.
        base: The simulated or real robot.
    """

    storage_kind = "NavigationWorld"
    Settings = NavigationSettings
    period = 0.1

    def __init__(self, setup: WorldSetup, base: Base) -> None:
        from habitree.robots.turtlebot.navigator import Navigator

        self.settings: NavigationSettings = setup.settings
        super().__init__(setup)
        self.navigator = Navigator(base, setup.clock, self.settings, setup.random)
        self.phase, *self._pending_phases = self.settings.phases
        self.navigator.starts = self.phase.starts
        self.mission_seconds = 0.0
        self.action_count = 0
        self._has_task, self._place_facts = self.settings.has_task, self.settings.place_facts
        self._should_map_first = self._has_task if self.settings.map_first is None else self.settings.map_first
        self._is_ready = self._has_moved = self._has_started = self._must_return = False
        self._last_sense_time = setup.clock.now()
        self._reported_fact: GroundAtom | None = None  # the place fact last reported; empty between places

    @property
    def can_repeat(self) -> bool:
        return self._has_task or self.simulated or super().can_repeat

    @property
    def is_ready(self) -> bool:
        return self._is_ready

    def reset(self) -> None:
        super().reset()
        self._is_ready = not (self._has_started or self._has_task or self._should_map_first)
        self._has_started, self._has_moved, self._must_return, self._reported_fact = True, False, False, None
        self._apply_due_phases()

    def start_preparation(self) -> Skill:
        return self.navigator.run(self._prepare_mission())

    def sense(self) -> Percept:
        navigator, now = self.navigator, self.setup.clock.now()
        if self._is_ready:
            self.mission_seconds += now - self._last_sense_time
        self._last_sense_time = now
        navigator.update()
        super().sense()
        if self._pending_phases and self._pending_phases[0].seconds:
            self._apply_due_phases()
        if not self._is_ready or navigator.first_pose is None:
            return Percept({})
        if not self._has_task:
            return Percept(self._sense_named_place())
        if navigator.is_driving or not (self._has_moved or self._reported_fact is None):
            return Percept({})
        place = navigator.places.find_nearest_place(navigator.pose.point)
        is_goal = (
            self._has_moved
            and self.phase.goal is not None
            and place == navigator.places.find_visible_place(self.phase.goal)
        )
        self._has_moved, self._reported_fact = False, GroundAtom(("at", navigator.places.format_name(place)))
        stale_facts = dict.fromkeys(atom for atom in self._facts.state if atom[0] == "at")  # may survive a reset
        self._must_return = is_goal and self.settings.continuing
        return Percept({**stale_facts, self._reported_fact: True}, float(is_goal), is_goal and not self._must_return)

    def check_skill(self, name: str, arguments: int) -> None:
        if name in self.settings.skills:
            super().check_skill(name, arguments)
        elif name not in self.settings.pretend and arguments not in SKILLS[name]:
            raise InputError(f"the skill {name} takes {' or '.join(map(str, SKILLS[name]))} arguments, not {arguments}")

    def list_position_facts(self) -> list[PositionFacts]:
        atoms = list(self._place_facts.values())
        return (
            [PositionFacts(atoms[0][:-1], tuple(atom[-1] for atom in atoms))]
            if atoms
            else super().list_position_facts()
        )

    def is_atom_sensed(self, atom: GroundAtom) -> bool:
        return self._place_facts.get(atom[-1]) == atom or super().is_atom_sensed(atom)

    def start_step_skill(self, step: Step, facts: State) -> Skill | None:
        self._apply_due_phases()
        self.action_count += bool(step.robots)
        name, arguments = step.skill(facts)
        if name in self.settings.pretend:
            return _TimedSkill(CountdownTimer(self.setup.clock, step.compute_outcome(facts).duration))
        if name not in SKILLS:
            return super().start_step_skill(step, facts)
        if not step.robots:
            raise FailureError(f"{name} is the robot's skill, and this world cannot move a human")
        self._has_moved = self._is_ready
        navigator = self.navigator
        return navigator.run(
            navigator.return_to_start() if self._must_return else navigator.create_motion(name, arguments)
        )

    def remember(self) -> Tables:
        return self.navigator.remember()

    def recall(self, rows: Rows) -> None:
        self.navigator.recall(rows)

    def close(self) -> None:
        from habitree.robots.turtlebot.map_io import write_map

        super().close()
        if self.settings.map_output_path and len(self.navigator.places):
            write_map(self.navigator.map.to_grid(), self.settings.map_output_path)

    @property
    def true_map(self) -> "OccupancyGrid | None":
        """The ground-truth map, or None if it is unknown."""
        return None

    def picture(self) -> "Array":
        from habitree.robots.turtlebot.rendering import render_scene

        return render_scene(self.navigator, self.true_map, self.phase.goal, self.settings.named)

    def _prepare_mission(self) -> "Motion":
        navigator = self.navigator
        if self._is_ready:  # the preparation was interrupted during its final braking
            return
        if self._should_map_first:
            yield from navigator.build_map()
            if (
                (goal := self.phase.goal)
                and not self.action_count
                and navigator.places.find_visible_place(goal) is None
            ):
                raise FailureError(f"exploring did not reach the goal at {format_point(goal)}")
        yield from navigator.return_to_start()
        self._is_ready = True

    def _apply_due_phases(self) -> None:
        phases = self._pending_phases
        while phases and phases[0].at <= self.action_count and phases[0].seconds <= self.mission_seconds:
            self.phase = phases.pop(0)
            self.navigator.starts = self.phase.starts

    def _sense_named_place(self) -> Changes:
        position, named = self.navigator.pose.point, self.settings.named
        distances = [
            (math.dist(position, named[name].point), atom) for name, atom in self._place_facts.items() if name in named
        ]
        _, atom = min([(NAMED_PLACE_RADIUS, self._place_facts.get(self.settings.between or "", ())), *distances])
        if atom == self._reported_fact:
            return {}
        self._reported_fact = atom
        return {other: other == atom or None for other in self._place_facts.values()}
