"""The shared resources of a plan: the steps over which each is held, and the schedule that counts the waiting."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from habitree.domains.logic.state import GroundAtom, ground_pattern
from habitree.domains.model.problem import Problem
from habitree.domains.plans.plan import Link, LinkKind, Plan, ResourceSpan
from habitree.domains.plans.resource_allocator import Lease, ResourceAllocator


def add_resource_schedule(problem: Problem, plan: Plan, poll: Callable[[], object]) -> Plan:
    """Return `plan` with its spans, the links that keep them from deadlocking, and times that include the waiting.

    Args:
        problem: Defines the shared resources.
        plan: A plan whose `times` disregard them.
        poll: Called at each event of the schedule. It may raise to enforce a timeout.
    """
    spans, borrowers = _find_spans(problem, plan)
    if len(plan.streams) < 2 or not spans:
        return replace(plan, spans=spans)
    plan = replace(plan, spans=spans, links=[*plan.links, *dict.fromkeys(_link_borrowers(plan, borrowers))])
    plan = replace(plan, links=[*plan.links, *dict.fromkeys(_link_dependencies(plan))])
    return replace(plan, times=_simulate_schedule(problem, plan, poll))


def _find_spans(problem: Problem, plan: Plan) -> tuple[list[ResourceSpan], list[list[Sequence[int]]]]:
    """Return the spans, outer ones first, and for each held unit the steps of the nested calls that also acquire it."""
    branches = plan.decomposition
    owners: list[dict[GroundAtom, int]] = []  # by branch: the outermost branch up to it that acquires each resource
    acquired: list[frozenset[GroundAtom]] = []
    for index, branch in enumerate(branches):
        schema = problem.tasks[branch.call[0]] if branch.step is None else plan.steps[branch.step].action
        binding = dict(zip(schema.params, branch.call[1:], strict=True)) if schema.acquires else {}
        acquired.append(frozenset(ground_pattern(pattern, binding) for pattern in schema.acquires))
        inherited = {} if branch.parent is None else owners[branch.parent]
        owners.append(dict.fromkeys(acquired[index], index) | inherited if acquired[index] else inherited)
    steps: list[list[int]] = [[] if branch.step is None else [branch.step] for branch in branches]
    claims: list[set[GroundAtom]] = [set() for _ in branches]
    for index, branch in reversed(list(enumerate(branches))):
        if branch.parent is not None and owners[branch.parent]:
            steps[branch.parent] += steps[index]
            claims[branch.parent] |= claims[index] | acquired[index]
    spans: list[ResourceSpan] = []
    borrowers: dict[tuple[GroundAtom, int], list[Sequence[int]]] = {}
    for index, branch in enumerate(branches):
        if acquired[index] and (indices := tuple(sorted(steps[index]))):
            resources = frozenset(resource for resource in acquired[index] if owners[index][resource] == index)
            for resource in sorted(acquired[index] - resources):
                borrowers.setdefault((resource, owners[index][resource]), []).append(indices)
            if resources:
                agents = frozenset(agent for step_index in indices for agent in plan.steps[step_index].agents)
                nested = frozenset(claims[index] - owners[index].keys())
                spans.append(ResourceSpan(index, branch.call, resources, nested, indices, agents))
    return spans, list(borrowers.values())


def _link_borrowers(plan: Plan, borrowers: Sequence[Sequence[Sequence[int]]]) -> Iterator[Link]:
    """Yield the links with which the nested calls that share the unit of an enclosing task take turns."""
    for calls in borrowers:
        for earlier, later in pairwise(calls):
            last_steps = {plan.steps[index].agents: index for index in earlier}.values()
            yield from _link_steps(plan, list(last_steps), later)


def _link_dependencies(plan: Plan) -> Iterator[Link]:
    """Yield the links with which a task acquires only after the outside steps that it awaits, if they may acquire."""
    may_acquire: list[bool] = []
    for index, predecessors in enumerate(plan.predecessors):
        may_acquire.append(index in plan.step_spans or any(may_acquire[before] for before in predecessors))
    for span in plan.spans:
        outside = {before for index in span.steps for before in plan.predecessors[index]}.difference(span.steps)
        yield from _link_steps(plan, sorted(filter(may_acquire.__getitem__, outside)), span.steps)


def _link_steps(plan: Plan, earlier: Sequence[int], later: Sequence[int]) -> Iterator[Link]:
    """Yield the missing links from each step in `earlier` to those in `later` that follow no other one of `later`."""
    members = set(later)
    for after in (index for index in later if members.isdisjoint(plan.predecessors[index])):
        for before in earlier:
            is_other_stream = set(plan.steps[before].agents).isdisjoint(plan.steps[after].agents)
            if before < after and is_other_stream and before not in plan.predecessors[after]:
                yield Link(before, after, LinkKind.RESOURCE)


def _simulate_schedule(problem: Problem, plan: Plan, poll: Callable[[], object]) -> list[tuple[float, float]]:
    """Return the start and end of each step, with the resources granted in order of request."""
    allocator, leases = ResourceAllocator(problem.capacities), dict[ResourceSpan, Lease]()
    successors: list[list[int]] = [[] for _ in plan.steps]
    for index, predecessors in enumerate(plan.predecessors):
        for before in predecessors:
            successors[before].append(index)
    awaited_counts = [len(predecessors) for predecessors in plan.predecessors]
    remaining_counts = {span: len(span.steps) for span in plan.spans}
    ready = [index for index, count in enumerate(awaited_counts) if not count]
    running: list[tuple[float, int]] = []  # a heap of end times
    times, now = list(plan.times), 0.0

    def try_start_step(index: int, is_forced: bool = False) -> bool:
        holder = plan.steps[index].main_agent
        missing = [span for span in plan.step_spans.get(index, ()) if span not in leases]
        if missing and not (is_forced or allocator.can_grant(merge_spans(holder, missing))):
            return False
        for span in missing:
            leases[span] = Lease(holder, span.resources, span.claims)
            allocator.add_lease(leases[span])
        times[index] = now, now + plan.times[index][1] - plan.times[index][0]
        heapq.heappush(running, (times[index][1], index))
        return True

    while ready or running:
        poll()
        ready = [index for index in ready if not try_start_step(index)]
        if not running:  # interleaved tasks wait for each other, which the executive reports as a deadlock
            try_start_step(ready.pop(0), is_forced=True)
        now = running[0][0]
        while running and running[0][0] == now:
            index = heapq.heappop(running)[1]
            for span in plan.step_spans.get(index, ()):
                remaining_counts[span] -= 1
                if not remaining_counts[span]:
                    allocator.remove_lease(leases[span])
            for after in successors[index]:
                awaited_counts[after] -= 1
                ready += [] if awaited_counts[after] else [after]
    return times


def merge_spans(holder: str, spans: Sequence[ResourceSpan]) -> Lease:
    """Return the one request with which `holder` begins all of `spans` together."""
    resources = frozenset(resource for span in spans for resource in span.resources)
    return Lease(holder, resources, frozenset(claim for span in spans for claim in span.claims))
