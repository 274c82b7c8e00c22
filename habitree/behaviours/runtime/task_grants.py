"""The shared resources that the tasks of one plan executor hold."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from habitree.behaviours.runtime.shared_resources import Grant, PendingCleanup, SharedResources
from habitree.domains.logic.state import Call
from habitree.domains.plans.plan import Plan, ResourceSpan
from habitree.domains.plans.progress import PlanProgress


class TaskGrants:
    """Holds each task's grant from its first step to its last, across the repairs that keep the task."""

    def __init__(self, shared_resources: SharedResources) -> None:
        self._shared_resources = shared_resources
        self._plan = Plan([])
        self._grants: dict[ResourceSpan, Grant] = {}
        self._failed_grants: list[Grant] = []
        self._continuing_tasks: Collection[Call] = ()

    def list_enclosing_spans(self, step_index: int) -> list[ResourceSpan]:
        """Return the spans of the tasks around the step at `step_index`."""
        spans = self._plan.step_spans.get(step_index, ())
        return [span for span in spans if self._plan.decomposition[span.branch_index].step is None]

    def is_granted(self, span: ResourceSpan) -> bool:
        """Return whether the resources of `span` are held."""
        return span in self._grants

    def add_grants(self, spans: Sequence[ResourceSpan], grants: Sequence[Grant]) -> None:
        """Record the grant of each of `spans`."""
        self._grants.update(zip(spans, grants, strict=True))

    def add_failed_grant(self, grant: Grant) -> None:
        """Keep the `grant` of a failed step until it is known whether a repair or a `finally` follows."""
        self._failed_grants.append(grant)

    def follow_plan(self, progress: PlanProgress, continuing_tasks: Collection[Call] = ()) -> None:
        """Keep the grants of the tasks that the plan of `progress` continues, and release the others.

        `continuing_tasks` have steps in later segments of a policy, so their grants outlast the plan.
        """
        self._continuing_tasks = continuing_tasks
        while self._failed_grants:
            self._shared_resources.release_grant(self._failed_grants.pop())
        if (plan := progress.plan) is self._plan:
            return
        previous, self._grants, self._plan = self._grants, {}, plan
        for span in plan.spans if previous else ():
            is_due = span.branch_index in plan.started_tasks or any(map(progress.is_ready, span.steps))
            for old_span, grant in previous.items() if is_due else ():
                is_same_task = (old_span.call, old_span.resources) == (span.call, span.resources)
                if is_same_task and (grant.lease.holder in span.agents or span.branch_index in plan.started_tasks):
                    grant.lease.claims = span.claims
                    self._grants[span] = previous.pop(old_span)
                    break
        for span, grant in previous.items():
            if span.call in continuing_tasks:
                self._grants[replace(span, steps=())] = grant
            else:
                self._shared_resources.release_grant(grant)
        self.release_finished(progress)

    def release_finished(self, progress: PlanProgress) -> None:
        """Release the grants of the tasks whose steps have all finished in `progress`, and update the others."""
        for span, grant in list(self._grants.items()):
            remaining = [index for index in span.steps if not progress.is_finished(index)]
            if not remaining:
                if span.call not in self._continuing_tasks:
                    self._shared_resources.release_grant(self._grants.pop(span))
                continue
            awaited = set(remaining).union(*(self._plan.predecessors[index] for index in remaining))
            steps = (self._plan.steps[index] for index in awaited if not progress.is_finished(index))
            grant.agents = frozenset(agent for step in steps for agent in step.agents)

    def release_all(self, cleanups: Sequence[PendingCleanup]) -> None:
        """Release every grant, because the executor has ended. `cleanups` are the enclosing `finally` blocks."""
        grants, self._grants, self._failed_grants = [*self._grants.values(), *self._failed_grants], {}, []
        for grant in grants:
            self._shared_resources.release_grant(grant, cleanups)
