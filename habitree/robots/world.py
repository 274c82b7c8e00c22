"""Interfaces between the executive and a robot: `World` for perception and `Skill` for actuation."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from pydantic import Field

from habitree.common.clock import Clock
from habitree.common.plugins import resolve_reference
from habitree.domains.fact_base import FactBase
from habitree.domains.formats.yaml.document import Document, Section, StringList
from habitree.domains.formats.yaml.symbol_table import SymbolTable
from habitree.domains.learnt import Persistent
from habitree.domains.logic.state import Call, Changes, FactValue, GroundAtom, State
from habitree.domains.model.actions import Step
from habitree.domains.model.location_facts import PositionFacts
from habitree.domains.model.problem import Problem
from habitree.domains.model.tasks import Choice
from habitree.domains.plans.plan import Plan
from habitree.robots.availability import RobotAvailability

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    import numpy as np
    from numpy.typing import NDArray


class Percept(NamedTuple):
    """The result of `World.sense`.

    Attributes:
        changes: New values by ground atom, since the previous percept. None removes a fact.
        reward: Reward from the world itself, in addition to the scenario's `rewards`.
        ended: Whether the world has ended the mission.
        truncated: Whether that end is only a time limit, and not a terminal state.
    """

    changes: dict[Any, FactValue | None]  # a user's world gives plain tuples
    reward: float = 0.0
    ended: bool = False
    truncated: bool = False


class Result(NamedTuple):
    """The outcome of a skill.

    Attributes:
        succeeded: Whether the skill succeeded.
        reason: Human-readable cause of a failure.
    """

    succeeded: bool
    reason: str = ""

    @property
    def code(self) -> str:
        """The machine-readable failure code. It is empty unless a subclass provides one."""
        return ""


class HumanChoice(NamedTuple):
    """A choice that the executive waits for.

    Attributes:
        human: The human who chooses.
        call: The `chosen_by` task and its arguments.
        options: The decompositions that the human may still choose, in the order of the methods.
        steps: For each option, the human's step whose sensed effects would reveal it, or None if there is none.
    """

    human: str
    call: Call
    options: Sequence[Choice]
    steps: Sequence[Step | None]


SKILL_METHODS = ("update", "stop", "is_still")


class Skill(ABC):
    """The execution of one step. Its methods are called within a tick, and must not block."""

    succeeded_despite_stop = False
    """Whether the skill ran to success despite `stop`. If so, the step is not executed again."""

    is_suspended = False
    """Set before `stop` if the step is suspended and will be resumed, instead of cancelled."""

    @property
    def has_ended(self) -> bool:
        """Whether the skill has ended between two ticks, so that `update` would only report its result."""
        return False

    @abstractmethod
    def update(self) -> Result | None:
        """Advance the skill. Called at every tick, including the first, and before a suspension.

        Returns:
            The result, or None while the skill is running.

        Raises:
            FailureError: Equivalent to returning a failed result.
        """

    @abstractmethod
    def stop(self) -> None:
        """Start bringing the robot to a stop. Called exactly once, after success, failure or interruption."""

    def is_still(self) -> bool:
        """Return whether the robot is stationary.

        Polled at every tick after `stop`. The skill keeps its resources until this returns True.
        """
        return True


class SimulatedSkill(Skill):
    """A skill that a simulated world advances itself. `result` is None until the world sets it."""

    result: Result | None = None

    @property
    def has_ended(self) -> bool:
        return self.result is not None

    def update(self) -> Result | None:
        return self.result

    def stop(self) -> None:
        self.result = Result(False, "stopped")


class ScriptedEvent(Section):
    """An entry of `world.script`: the effects in `tell` are applied to the facts `at` seconds into each mission."""

    at: float = Field(ge=0)
    tell: StringList


class WorldSettings(Section):
    """The `world` section of a scenario, as a pydantic model. A world declares its own keys in a subclass.

    Attributes:
        kind: Name of a built-in or installed world, or a `package.module:Class` reference.
        script: Scripted events, which change facts at fixed times of each mission.
    """

    kind: str = "symbolic"
    script: list[ScriptedEvent] = []

    @property
    def skill_names(self) -> Collection[str]:
        """Names of the skills that a procedure can call without a corresponding action."""
        return ()

    @property
    def ends_missions(self) -> bool:
        """Whether the world can end a mission through `Percept.ended`."""
        return False

    @property
    def provides_rewards(self) -> bool:
        """Whether the world reports rewards, which give learners an objective even if the scenario has none."""
        return self.kind != "symbolic"

    @property
    def ground(self) -> tuple[Any, ...]:
        """The environment key: values that identify the world's state space, such as a map.

        A memory stores what was learnt separately for each key.
        """
        return ()

    def check_declarations(self, problem: Problem, symbols: SymbolTable, document: Document) -> None:
        """Validate the settings against declarations that `problem` lacks, such as types and data.

        Args:
            problem: The problem declared by the scenario.
            symbols: All of the scenario's declarations.
            document: The scenario document, to which diagnostics are reported.
        """

    def prepare_problem(self, problem: Problem, document: Document) -> Problem:
        """Validate the settings against the problem, and read the files that they name.

        Args:
            problem: The problem declared by the scenario.
            document: The scenario document, to which diagnostics are reported.

        Returns:
            The problem to run.
        """
        return problem

    def complete_problem(self, problem: Problem) -> Problem:
        """Extend the problem with information that requires the user's code.

        Called when an executive is created, because loading a scenario imports no user code.

        Args:
            problem: The result of `prepare_problem`.

        Returns:
            The problem to run.
        """
        return problem


@dataclass(frozen=True)
class WorldSetup:
    """The constructor argument of a `World`.

    Attributes:
        settings: An instance of the world's `Settings` class.
        problem: The problem to run.
        clock: The executive's clock.
        random: Seeded random number generator for the world.
        predict_human_step: Given a state and a human's name, returns that human's next cooperative step, if any.
        facts: The executive's fact base.
        resolve: Imports a `package.module:name` reference in the context of the scenario.
        availability: The table that `World.set_robot_availability` fills.
    """

    settings: Any
    problem: Problem
    clock: Clock
    random: Random
    predict_human_step: Callable[[State, str], Step | None]
    facts: FactBase | None = None
    resolve: Callable[[str], Any] = resolve_reference
    availability: RobotAvailability = field(default_factory=RobotAvailability)


class World(Persistent, ABC):
    """A robot and its environment: perception and skills. Subclasses implement `reset`, `sense` and `start`.

    The executive starts from the problem's initial facts, and updates them from `sense`.

    Args:
        setup: Settings and services, available afterwards as `self.setup`.
    """

    Settings: ClassVar[type[WorldSettings]] = WorldSettings
    """The class that validates the scenario's `world` section."""

    simulated: ClassVar[bool] = False
    """Whether the world follows the injected clock, so that it can run faster than real time."""

    period: float = 0.1
    """Maximum interval between ticks, in seconds. May be infinite if the world requests its ticks from the clock."""

    def __init__(self, setup: WorldSetup) -> None:
        self.setup = setup

    @abstractmethod
    def reset(self) -> None:
        """Prepare for a mission. Called before every mission, including the first."""

    @abstractmethod
    def sense(self) -> Percept:
        """Read the sensors. Called at every tick, and must not block.

        Returns:
            The changes since the previous call.
        """

    @abstractmethod
    def start(self, step: Step, facts: State) -> Skill:
        """Start executing a step. If only humans perform it, request it from them.

        Args:
            step: The step. `step.skill(facts)` returns its skill name and arguments.
            facts: The current facts.

        Returns:
            A skill that ends when the step is complete.
        """

    @property
    def can_repeat(self) -> bool:
        """Whether `reset` restores the initial state, so that the mission can be run again."""
        return True

    @property
    def is_ready(self) -> bool:
        """Whether the mission can start after `reset`. If not, the executive first runs `start_preparation`."""
        return True

    @property
    def awaits_first_percept(self) -> bool:
        """Whether perception has yet to report for the first time. No intention starts until it has."""
        return False

    def set_robot_availability(self, robot: str, is_available: bool, reason: str = "") -> None:
        """Isolate a robot that has failed or is silent, or end its isolation. Any thread may call this, repeatedly.

        At the next tick its skills are stopped, and its goals go to other robots where the domain allows.

        Args:
            robot: The name of the robot.
            is_available: Whether it may act.
            reason: Why it is unavailable, for the `reason` of the goals that wait for it.

        Raises:
            InputError: `robot` is not a robot of the scenario.
        """
        self.setup.availability.set_availability(robot, is_available, reason)

    def use_event_loop(self, loop: "AbstractEventLoop") -> None:
        """Receive the application's asyncio `loop`, before the first tick. It runs in another thread than the ticks."""

    def start_preparation(self) -> Skill:
        """Start the motion that a reset requires, such as driving to the start pose. It does not count as a decision.

        Returns:
            A skill. If it is interrupted, this method is called again. If it fails, the run ends.
        """
        raise NotImplementedError

    def close(self) -> None:
        """Release resources. Called at the end of the run, after every skill has been stopped."""

    def explain_unsensed(self, effect: str) -> str:
        """Return the failure reason of a step whose skill succeeded although `effect` was not sensed."""
        return f"{effect} was not sensed"

    @property
    def can_resume(self) -> bool:
        """Whether a run can continue from a journal. A simulation that can must override `resume_state`."""
        return not self.simulated

    def resume_state(self, facts: State) -> None:
        """Begin the first mission from the `facts` of a journal. By default, this calls `reset`."""
        self.reset()

    def is_fact_sensed(self, name: str) -> bool:
        """Return whether the fact or value `name` comes only from perception, and so persists across `reset`."""
        return False

    def is_atom_sensed(self, atom: GroundAtom) -> bool:
        """Return whether the ground `atom` is sensed. Perception must confirm an effect on such an atom."""
        return self.is_fact_sensed(atom[0])

    def list_position_facts(self) -> list[PositionFacts]:
        """Return the position facts of each robot that may be sensed at no location while it is between two."""
        return []

    def check_skill(self, name: str, argument_count: int) -> None:
        """Raise InputError if a procedure cannot call the skill `name` with `argument_count` arguments."""

    def notify_fact_changes(self, changes: Changes) -> None:
        """Receive `changes` that were told or asserted. A purely symbolic world applies them to its true state."""

    def notify_plan(self, plan: Plan) -> None:
        """Receive the `plan` that is about to be executed."""

    def notify_choice(self, choice: HumanChoice) -> int | None:
        """Receive a `choice` that is due. By default, the first option is requested.

        Returns:
            The index of the option whose steps the executive is to request through `start`, or None if it is to wait
            for the human to act. In both cases it follows another option once that is sensed.
        """
        return 0

    def picture(self) -> "NDArray[np.uint8] | None":
        """Render the current scene.

        Only one thread calls this method: for a `simulated` world the ticking thread, between ticks; otherwise a
        dedicated thread, concurrently with ticks.

        Returns:
            An RGB image of constant shape (height, width, 3), or None if the world has no rendering.
        """
        return None


WORLD_METHODS = [
    method.__name__ for method in (World.reset, World.sense, World.start, World.start_preparation, World.close)
]
