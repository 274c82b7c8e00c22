"""Allocation of shared resources with deadlock avoidance, for both the planner's schedule and the executive."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass

from habitree.domains.logic.state import GroundAtom


@dataclass(eq=False)
class Lease:
    """One unit of each of `resources` for the agent `holder`, which may acquire `claims` before it releases them."""

    holder: str
    resources: frozenset[GroundAtom]
    claims: frozenset[GroundAtom]


class ResourceAllocator:
    """Tracks the leases, and decides by the banker's algorithm whether another is safe.

    An agent occupies one unit of a resource, however many of its leases name it.

    Args:
        capacities: The number of units of each instance of a resource, by its name.
        leases: The initial leases.

    Attributes:
        holders: For each occupied resource, the number of leases of each agent.
    """

    def __init__(self, capacities: Mapping[str, int], leases: Iterable[Lease] = ()) -> None:
        self.capacities = capacities
        self.holders: dict[GroundAtom, Counter[str]] = {}
        self._leases: dict[Lease, None] = {}
        for lease in leases:
            self.add_lease(lease)

    def add_lease(self, lease: Lease) -> None:
        """Record `lease`."""
        self._leases[lease] = None
        for resource in lease.resources:
            self.holders.setdefault(resource, Counter())[lease.holder] += 1

    def remove_lease(self, lease: Lease) -> None:
        """Release `lease`."""
        del self._leases[lease]
        for resource in lease.resources:
            self.holders[resource] -= Counter([lease.holder])
            if not self.holders[resource]:
                del self.holders[resource]

    def is_full(self, resource: GroundAtom, agent: str, finished: Set[str] = frozenset()) -> bool:
        """Return whether agents other than `agent` and the `finished` ones occupy all units of `resource`."""
        holders = self.holders.get(resource)
        if not holders or agent in holders:
            return False
        return len(holders.keys() - finished if finished else holders) >= self.capacities[resource[0]]

    def can_grant(self, request: Lease) -> bool:
        """Return whether the resources of `request` are free, and its holder could then still obtain all its claims."""
        if any(self.is_full(resource, request.holder) for resource in request.resources):
            return False
        self.add_lease(request)
        try:
            return self._can_finish(request.holder)
        finally:
            self.remove_lease(request)

    def _can_finish(self, agent: str) -> bool:
        """Return whether `agent` can finish, after the holders that can finish first have released their units."""
        claims: defaultdict[str, set[GroundAtom]] = defaultdict(set)
        for lease in self._leases:
            claims[lease.holder] |= lease.claims
        finished: set[str] = set()

        def is_satisfiable(holder: str) -> bool:
            return not any(self.is_full(resource, holder, finished) for resource in claims[holder])

        while not is_satisfiable(agent):
            if not (satisfiable := list(filter(is_satisfiable, claims.keys() - finished))):
                return False
            finished.update(satisfiable)
        return True
