"""The allocator's view of an intention, and of the fleet at one moment."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from habitree.decision.allocation.quotes import Quote
from habitree.domains.logic.state import Atom, Changes, State
from habitree.domains.model.cost_estimates import CostEstimates
from habitree.domains.model.resources import ResourceLock
from habitree.domains.model.statements import Statement
from habitree.domains.plans.progress import PlanProgress

UNKNOWN_DELAY = 1e7  # seconds that stand for a wait without a known end


class RunningPlan(NamedTuple):
    """The `progress` of a plan, and the `elapsed` seconds of its running steps by index."""

    progress: PlanProgress
    elapsed: Mapping[int, float]

    def compute_remaining_seconds(self) -> float:
        """Return the length of the critical path through the unfinished steps."""
        plan, end_times = self.progress.plan, dict[int, float]()
        for index in self.progress.list_remaining():
            start_time = max((end_times.get(other, 0.0) for other in plan.predecessors[index]), default=0.0)
            duration = plan.times[index][1] - plan.times[index][0]
            end_times[index] = start_time + max(0.0, duration - self.elapsed.get(index, 0.0))
        return max(end_times.values(), default=0.0)

    def collect_changes(self) -> Changes:
        """Return the net effect of the unfinished steps."""
        analyses, changes = self.progress.plan.analyses, Changes()
        for index in self.progress.list_remaining():
            changes |= analyses[index].prediction.changes
        return changes


@dataclass(eq=False, slots=True)
class Request:
    """An intention. The executive writes the fields up to `plans` between two rounds, and a round writes the others.

    Attributes:
        statement: What it executes, or None if the experts do.
        arguments: The objects that `statement` names.
        candidates: The robots that it may use.
        priority: Its priority.
        post_time: When it was posted.
        deadline: When it is due.
        rank: Its position among the intentions of its priority.
        locks: The locks that it reserves, or would reserve on each candidate.
        is_held: Whether it awaits allocation.
        is_assigned: Whether it has been allocated.
        running_seconds: How long it has run, or None if it has not started.
        is_one_plan: Whether it ends with the plan that it is running.
        plans: The plans that it is running.
        is_quoted: Whether a quote for its settled robots has been attempted.
        quote: The last prediction of its execution.
        claims: The facts about its arguments that it consumes, reduced to their names and those arguments.
        finish_delay: The seconds until it is expected to end; at least `UNKNOWN_DELAY` if that is unknown.
        robots: The robots that are expected to execute it.
    """

    statement: Statement | None
    arguments: frozenset[str]
    candidates: frozenset[str]
    priority: float
    post_time: float = 0.0
    deadline: float = math.inf
    rank: float = 0.0
    locks: frozenset[ResourceLock] = frozenset()
    is_held: bool = False
    is_assigned: bool = False
    running_seconds: float | None = None
    is_one_plan: bool = False
    plans: Sequence[RunningPlan] = ()
    is_quoted: bool = False
    quote: Quote | None = None
    claims: Collection[Atom] = ()
    finish_delay: float = UNKNOWN_DELAY
    robots: tuple[str, ...] = ()

    def set_quote(self, quote: Quote) -> None:
        """Store `quote`, and derive `claims` from it."""
        deleted = (atom for atom, value in quote.changes.items() if value is None and quote.reads.get(atom))
        consumed = (atom for atom in deleted if quote.robots.keys().isdisjoint(atom))
        keys = ((atom[0], *(term for term in atom[1:] if term in self.arguments)) for atom in consumed)
        self.quote, self.claims = quote, [key for key in keys if len(key) > 1]


class FleetSnapshot(NamedTuple):
    """The input of a round.

    Attributes:
        time: The time on the executive's clock.
        state: A copy of the facts.
        estimates: The learnt cost estimates.
        requests: All intentions, by descending priority and then by rank.
        isolated_robots: The robots that are unavailable, or reserved by a failed procedure.
    """

    time: float
    state: State
    estimates: CostEstimates | None
    requests: Sequence[Request]
    isolated_robots: Collection[str]


type Releases = dict[Request, str | None]
"""The held requests that may start, each with its robot, or with None for the robots of its own plan."""
