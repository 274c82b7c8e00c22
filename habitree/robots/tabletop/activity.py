"""Adapter that runs a generator routine as a `Skill`."""

from habitree.common.errors import FailureError
from habitree.robots.tabletop.bodies import Robot
from habitree.robots.tabletop.scene import Routine
from habitree.robots.world import Result, SimulatedSkill


class RoutineSkill(SimulatedSkill):
    """A skill backed by a routine, which the world advances once per control period.

    Attributes:
        result: The outcome, or None while the routine is running.
        robot: The robot that the routine commands, if any. It receives no command after the routine has ended.
    """

    def __init__(self, routine: Routine, robot: Robot | None) -> None:
        self.robot = robot
        self._routine = routine

    def advance_routine(self) -> None:
        """Run the routine for one control period, and set `result` if it returns or raises FailureError."""
        try:
            next(self._routine)
        except StopIteration:
            self.end_routine(Result(True))
        except FailureError as failure:
            self.end_routine(Result(False, str(failure)))

    def end_routine(self, result: Result) -> None:
        """Close the routine with `result`, unless it has already ended."""
        if self.result is None:
            self.result = result
            self._routine.close()

    def stop(self) -> None:
        self.end_routine(Result(False, "stopped"))

    def is_still(self) -> bool:
        return self.robot is None or self.robot.is_stationary()
