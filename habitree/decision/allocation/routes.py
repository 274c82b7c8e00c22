"""A robot's route, which is an ordered list of jobs, and its objective value."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple, Protocol

TARDINESS_WEIGHT = 50.0  # of a second after a due time, relative to a second of waiting
INFEASIBLE_COST = 1e11  # finite, so that the difference of two costs is defined


class Leg(NamedTuple):
    """The `cost` and the `duration` of a job from one configuration, and the configuration at its `end`."""

    cost: float
    duration: float
    end: int


class Job(Protocol):
    """A goal, as the solver sees it.

    Attributes:
        weight: The cost of each second that it waits.
        due_time: The time after which its end is penalised, or infinity.
    """

    weight: float
    due_time: float

    @property
    def legs(self) -> Mapping[Hashable, Mapping[int, Leg] | None]:
        """For each class of robots, the leg from each configuration; or None if that class cannot execute it."""


class Vehicle(NamedTuple):
    """A robot, as the solver sees it.

    Attributes:
        robot_class: Its key in `Job.legs`.
        configuration: Its configuration at `ready_time`.
        ready_time: When it can start its first job, in seconds from now.
        preemption_cost: Added to the objective if it gets any job.
        cost_weight: The factor of its legs' costs in the objective.
    """

    robot_class: Hashable
    configuration: int
    ready_time: float = 0.0
    preemption_cost: float = 0.0
    cost_weight: float = 1.0


class Route[J: Job]:
    """An immutable schedule of `jobs` for `vehicle`. It omits the jobs that the vehicle's class cannot execute.

    Attributes:
        legs: The leg of each job.
        times: The start time of each job, and then the end time of the last.
        configurations: The configuration at each of `times`.
        objective: The weighted sum of the costs, the start times and the tardiness.
    """

    def __init__(self, vehicle: Vehicle, jobs: Sequence[J] = ()) -> None:
        robot_class, configuration, time, _, cost_weight = self.vehicle = vehicle
        self.jobs: list[J] = []
        self.legs: list[Leg] = []
        self.times, self.configurations = [time], [configuration]
        self._tables: list[Mapping[int, Leg]] = []
        objective = 0.0
        for job in jobs:
            if (table := job.legs[robot_class]) is not None:
                cost, duration, configuration = leg = table[configuration]
                objective += cost_weight * cost + job.weight * time
                if (time := time + duration) > job.due_time:
                    objective += TARDINESS_WEIGHT * (time - job.due_time)
                self.jobs.append(job)
                self._tables.append(table)
                self.legs.append(leg)
                self.times.append(time)
                self.configurations.append(configuration)
        self.objective = objective + vehicle.preemption_cost * bool(self.jobs)

    def with_job(self, job: J, index: int) -> "Route[J]":
        """Return the route with `job` inserted at `index`."""
        return Route(self.vehicle, [*self.jobs[:index], job, *self.jobs[index:]])

    def find_insertion(self, job: J) -> tuple[float, int]:
        """Return the least estimated increase of the objective by inserting `job`, and its index, in linear time."""
        table, cost_weight = job.legs[self.vehicle.robot_class], self.vehicle.cost_weight
        if table is None:
            return math.inf, 0
        times, configurations, weight, due_time = self.times, self.configurations, job.weight, job.due_time
        best_index = index = len(self.jobs)
        cost, duration, _ = table[configurations[index]]
        best = cost_weight * cost + weight * times[index] + (0.0 if index else self.vehicle.preemption_cost)
        best += TARDINESS_WEIGHT * max(0.0, times[index] + duration - due_time)
        delay_weight, slack = 0.0, math.inf  # of the jobs behind the insertion
        while index:
            index -= 1
            successor, (old_cost, old_duration, _), start_time = self.jobs[index], self.legs[index], times[index]
            if (own_slack := successor.due_time - times[index + 1]) < 0:
                delay_weight += TARDINESS_WEIGHT
            elif own_slack < slack:
                slack = own_slack
            cost, duration, end = table[configurations[index]]
            new_cost, new_duration, _ = self._tables[index][end]
            delay = duration + new_duration - old_duration
            increase = cost_weight * (cost + new_cost - old_cost) + weight * start_time
            increase += successor.weight * duration + delay_weight * delay
            if increase < best:
                increase += TARDINESS_WEIGHT * (max(0.0, delay - slack) + max(0.0, start_time + duration - due_time))
                if increase < best:
                    best, best_index = increase, index
            delay_weight += successor.weight
        return best, best_index
