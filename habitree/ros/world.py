"""The `ros` world. This module imports no ROS package, so that a scenario can be validated without ROS."""

import math
from collections.abc import Collection, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from habitree.common.errors import FailureError, InputError
from habitree.domains.formats.yaml.document import Document
from habitree.domains.logic.objects import ADDED, OBJECT_ATOM_NAMES
from habitree.domains.logic.state import Changes, GroundAtom, State
from habitree.domains.model.actions import Step
from habitree.domains.model.problem import Problem
from habitree.robots.turtlebot.base import PROFILES
from habitree.robots.turtlebot.navigation import NavigationWorld
from habitree.robots.world import Percept, Skill, WorldSetup
from habitree.robots.worlds.python import PythonSettings, PythonWorld
from habitree.ros.failure_codes import InvalidArgumentsError
from habitree.ros.object_monitor import MonitoredSkill
from habitree.ros.robot_settings import RobotSettings
from habitree.ros.settings import BindingSettings

if TYPE_CHECKING:
    from habitree.ros.clock import RosClock
    from habitree.ros.topic_bindings import BoundTopic


class RosSettings(BindingSettings, RobotSettings):
    """The settings of a `ros` world: bindings and, if `robot` is set, TurtleBot navigation."""

    @property
    def ground(self) -> tuple[Any, ...]:
        return super().ground if self.robot else ()

    @property
    def skill_names(self) -> Collection[str]:
        return super().skill_names if self.robot else self.skills.keys()

    def prepare_problem(self, problem: Problem, document: Document) -> Problem:
        if not self.robot:
            for key in (
                self.model_fields_set - BindingSettings.model_fields.keys() if not document.invalid_paths else ()
            ):
                document.report_error(
                    ("world", key), f"this key requires a TurtleBot: set `robot` to {', '.join(PROFILES)}"
                )
            return PythonSettings.prepare_problem(self, problem, document)
        problem = super().prepare_problem(problem, document)
        if self.has_task and self.goal is None and not document.has_invalid_path("world"):
            document.report_error(("world", "goal"), "expected a goal in the robot's map, such as `goal: [3.75, 1.75]`")
        return problem


class RosWorld(PythonWorld):
    """A `python` world whose skills and facts may also be bound to actions, services and topics."""

    Settings: ClassVar[Any] = RosSettings

    def __new__(cls, setup: WorldSetup) -> "RosWorld":
        return super().__new__(RosTurtlebot if setup.settings.robot else cls)

    def __init__(self, setup: WorldSetup) -> None:
        clock = _get_ros_clock(setup)
        from habitree.ros.bindings import BoundSkill, create_goal_tracker
        from habitree.ros.detections import ReportIndex
        from habitree.ros.topic_bindings import TopicGroup

        settings: RosSettings = setup.settings
        assert setup.facts is not None
        self._bound_skills: dict[str, BoundSkill] = {}
        self._topic_groups: list[TopicGroup] = []
        self._has_new_objects = self._has_started = False
        if not settings.sense:
            self.period = math.inf  # nothing is polled, and the node's clock sets the tick rate
        goal_tracker, reports = create_goal_tracker(settings, clock), ReportIndex()
        robots = {*setup.facts.symbols.list_objects("agent")}.difference(setup.problem.humans)
        try:
            for name, binding in settings.bindings.items():
                key_path = f"skills.{name}"
                self._bound_skills[name] = BoundSkill(binding, settings, setup.facts, clock, robots, goal_tracker)
            for name in settings.topics:
                key_path = f"topics.{name}"
                self._topic_groups.append(TopicGroup(name, settings, setup.facts, clock, robots, reports))
        except InputError as error:
            raise InputError(f"world.{key_path}: {error}") from None
        super().__init__(setup)

    def check_skill(self, name: str, arguments: int) -> None:
        (self.setup.settings.check_arguments if name in self._bound_skills else super().check_skill)(name, arguments)

    def reset(self) -> None:
        super().reset()
        if not self._has_started:  # any run-time object comes from a journal
            self._has_started = True
            for group in self._topic_groups:
                group.update_subscriptions(is_startup=True)
            for topic in self._iterate_topics():
                topic.adopt_objects()
        for topic in self._iterate_topics():
            topic.restore_facts(self.is_atom_sensed)

    def sense(self) -> Percept:
        self._subscribe_for_new_objects()
        return super().sense()

    def notify_fact_changes(self, changes: Changes) -> None:
        super().notify_fact_changes(changes)
        for atom in (atom for atom in changes if atom[0] in OBJECT_ATOM_NAMES):
            self._has_new_objects = True  # a removal may free a subscription for another object
            self._facts.on_pending_change()
            if (atom[0] == ADDED) == (changes[atom] is None):
                for group in self._topic_groups:
                    group.close_subscriptions(atom[1])

    def start(self, step: Step, facts: State) -> Skill:
        self._subscribe_for_new_objects()
        try:
            names = dict.fromkeys([*step.call[1:], *step.agents])
            topics = [topic for group in self._topic_groups for topic in group.find_topics(names)]
        except InputError as error:
            raise InvalidArgumentsError(str(error)) from None
        if monitored_topics := [topic for topic in topics if not topic.is_blocking]:
            return MonitoredSkill(step, partial(super().start, step, facts), monitored_topics, self._facts)
        return super().start(step, facts)

    def is_atom_sensed(self, atom: GroundAtom) -> bool:
        """Return whether `atom` is sensed. A topic covers only its own ground atoms, not their whole predicate."""
        settings: RosSettings = self.setup.settings
        if settings.sensed is not None or settings.sense:
            return super().is_atom_sensed(atom)
        return any(topic.covers_atom(atom) for topic in self._iterate_topics())

    def start_step_skill(self, step: Step, facts: State) -> Skill | None:
        name, arguments = step.skill(facts)
        if name not in self._bound_skills:
            return super().start_step_skill(step, facts)
        if step.robots or set(self.setup.problem.humans).issuperset(step.action.possible_agents):
            return self._bound_skills[name].start(arguments)
        if not any(
            map(self.is_atom_sensed, step.compute_outcome(facts).changes)
        ):  # a robot's skill is not run for a human
            raise FailureError(f"{name} is the robot's skill, and nothing senses when a human has done it")
        return None

    def _iterate_topics(self) -> Iterator["BoundTopic"]:
        return (topic for group in self._topic_groups for topic in group.topics.values())

    def _subscribe_for_new_objects(self) -> None:
        if self._has_new_objects:
            self._has_new_objects = False
            for group in self._topic_groups:
                group.update_subscriptions()


class RosTurtlebot(NavigationWorld, RosWorld):
    """A `ros` world with TurtleBot navigation."""

    Settings: ClassVar[Any] = RosSettings

    def __init__(self, setup: WorldSetup) -> None:
        clock = _get_ros_clock(setup)
        from habitree.ros.base import RosBase
        from habitree.ros.velocity_publisher import get_velocity_publisher

        settings: RosSettings = setup.settings
        velocity_publisher = get_velocity_publisher(clock, "cmd_vel", settings.stamped, settings.base_frame)
        super().__init__(setup, RosBase(clock, settings, velocity_publisher))


def _get_ros_clock(setup: WorldSetup) -> "RosClock":
    clock: Any = setup.clock
    if not hasattr(clock, "node"):
        raise InputError("a `ros` world needs a node: run this scenario with `habitree ros`")
    return clock  # type: ignore[no-any-return]
