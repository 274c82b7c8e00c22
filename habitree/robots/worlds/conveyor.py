"""The block-pushing task of Renaudo's thesis: a conveyor belt that keeps moving while the robot deliberates."""

import math

from pydantic import Field

from habitree.domains.formats.yaml.document import Document, Section
from habitree.domains.logic.state import Changes, GroundAtom
from habitree.domains.model.actions import Action
from habitree.domains.model.problem import Problem
from habitree.robots.world import Percept, WorldSettings, WorldSetup
from habitree.robots.worlds.discrete_time import DiscreteTimeWorld, reject_domain_keys

TIME_STEP = 0.1  # seconds between decisions, and between shifts of the observation history
CAMERA_OFFSET = 2  # cells from the camera to the arm
TIME_TOLERANCE = 1e-6  # seconds of accumulated floating-point error in the clock
OBSERVATION_FACTS = ("seen", "touched")


class ConveyorParameters(Section):
    """Task parameters shared by the discrete and the MuJoCo conveyor worlds."""

    speed: float = Field(default=8.0, gt=0)
    shift_at: int | None = Field(default=None, ge=0)
    shifted_speed: float = Field(default=13.2, gt=0)
    spacing: int = Field(default=4, ge=1)
    memory: int = Field(default=8, ge=1, le=64)
    cost: float = 0.03

    def get_speed(self, decision_count: int) -> float:
        """Return the belt speed in cells per second after `decision_count` decisions."""
        return self.shifted_speed if self.shift_at is not None and decision_count >= self.shift_at else self.speed

    def compute_reward(self, action: str, is_touched: bool) -> float:
        """Return 1 if `is_touched`, minus `cost` for any `action` except `wait`."""
        return is_touched - self.cost * (action != "wait")

    def build_problem(self) -> Problem:
        """Return the problem with the observation facts and the three actions."""
        ages = {"?age": tuple(map(str, range(self.memory)))}
        actions = {name: Action(name) for name in ("wait", "look", "push")}
        return Problem(facts=dict.fromkeys(OBSERVATION_FACTS, ages), actions=actions)


class ConveyorSettings(ConveyorParameters, WorldSettings):
    """Settings of the `conveyor` world."""

    def prepare_problem(self, problem: Problem, document: Document) -> Problem:
        reject_domain_keys(problem, document, "conveyor")
        return self.build_problem()


class ObservationHistory:
    """Shift register of the facts `seen(age)` and `touched(age)`. It shifts at each time step and new observation."""

    def __init__(self, length: int, now: float) -> None:
        self._atoms = [GroundAtom((fact_name, str(age))) for age in range(length) for fact_name in OBSERVATION_FACTS]
        self._bits = 0  # one bit per atom
        self._last_shift_time = now

    def get_facts(self) -> Changes:
        """Return the facts that currently hold."""
        return self._decode_changes(self._bits)

    def add_observation(self, is_seen: bool, is_touched: bool, now: float) -> Changes:
        """Record an observation made at time `now`, and return the facts that changed."""
        percept = is_seen + 2 * is_touched
        shift_count = math.floor((now - self._last_shift_time + TIME_TOLERANCE) / TIME_STEP)
        self._last_shift_time += shift_count * TIME_STEP
        if percept and now - self._last_shift_time > TIME_TOLERANCE:
            shift_count, self._last_shift_time = shift_count + 1, now
        previous_bits, bit_count = self._bits, len(self._atoms)
        self._bits = (previous_bits << min(2 * shift_count, bit_count) | percept) % 2**bit_count
        return self._decode_changes(previous_bits ^ self._bits)

    def _decode_changes(self, changed_bits: int) -> Changes:
        changes: Changes = {}
        while changed_bits:
            bit = changed_bits.bit_length() - 1
            changes[self._atoms[bit]], changed_bits = bool(self._bits >> bit & 1) or None, changed_bits ^ 1 << bit
        return changes


class ConveyorWorld(DiscreteTimeWorld):
    """Blocks pass a camera, then an arm. A push earns 1 if a block reached the arm within the last time step.

    An action takes effect one time step after the previous one, or when deliberation ends if that is later, so slow
    decisions miss blocks. Only `look` observes `seen`, and only `push` observes `touched`.
    """

    Settings = ConveyorSettings

    def __init__(self, setup: WorldSetup) -> None:
        super().__init__(setup)
        self._settings: ConveyorSettings = setup.settings
        self._action_count = 0

    def begin_episode(self) -> Changes:
        # A block is at the arm whenever the position is a multiple of `spacing`.
        self._belt_position = self.setup.random.uniform(0, self._settings.spacing)
        self._last_action_time = self.setup.clock.now()
        self._history = ObservationHistory(self._settings.memory, self._last_action_time)
        return {}

    def compute_end_time(self, now: float) -> float:
        self._action_end_time = max(now, self._last_action_time + TIME_STEP)
        return self._action_end_time

    def apply_action(self, action: str) -> Percept:
        settings, now = self._settings, self._action_end_time
        speed = settings.get_speed(self._action_count)
        self._belt_position += speed * (now - self._last_action_time)
        self._last_action_time, self._action_count = now, self._action_count + 1
        is_seen = action == "look" and (self._belt_position + CAMERA_OFFSET) % settings.spacing < 1
        is_touched = action == "push" and self._belt_position % settings.spacing < speed * TIME_STEP
        return Percept(
            self._history.add_observation(is_seen, is_touched, now), settings.compute_reward(action, is_touched)
        )
