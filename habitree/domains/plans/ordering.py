"""The order between steps that follows from the order of subtasks in a decomposition."""

from collections.abc import Iterable, Mapping, Sequence

from habitree.domains.model.actions import Step
from habitree.domains.model.problem import Problem
from habitree.domains.model.tasks import Method
from habitree.domains.plans.plan import Branch

Indices = tuple[int, ...]


def find_predecessors(
    problem: Problem, branches: Sequence[Branch], steps: Sequence[Step], telling_steps: Mapping[int, Indices]
) -> dict[int, Indices]:
    """Find the steps that each step directly follows in the written order.

    A subtask without steps passes its own predecessors on. So does one that a repaired plan lacks because it has
    finished. A step has at most one predecessor for each agent, and the rest of the order follows by transitivity.

    Args:
        problem: The problem whose methods and `overlap` apply.
        branches: The decomposition, with each branch after its parent and after the siblings that must precede it.
        steps: The steps of the plan.
        telling_steps: By branch index, the indices of the steps that correct a belief before that branch.

    Returns:
        The indices of the predecessors, by step index.
    """

    def merge_steps(groups: Iterable[Indices]) -> Indices:
        """Return the union, without the steps that have a later one in the same stream."""
        last_steps, later_agents = [], set[str]()
        for index in sorted({index for group in groups for index in group}, reverse=True):
            if later_agents.isdisjoint(steps[index].agents):
                last_steps.append(index)
            later_agents.update(steps[index].agents)
        return tuple(last_steps)

    methods = {(task.name, method.name): method for task in problem.tasks.values() for method in task.methods}
    children: dict[int | None, list[int]] = {}
    for index, branch in enumerate(branches):
        children.setdefault(branch.parent, []).append(index)
    final_steps: dict[int, Indices] = {}  # by branch: the steps that no other step in its subtree follows
    preceding: dict[int | None, Indices] = {}  # by branch: the final steps of the siblings that it follows

    def order_children(parent: int | None, method: Method | None) -> Indices:
        """Fill in `preceding` for the children of `parent`, and return their final steps."""
        siblings = children.get(parent, [])
        if problem.allows_overlap(method):
            return merge_steps(final_steps[child] for child in siblings)
        previous = () if parent is None else telling_steps.get(parent, ())[-1:]
        if method is None or method.ordering is None:
            for child in siblings:
                preceding[child], previous = previous, final_steps[child] or previous
            return previous
        child_by_subtask = {branches[child].subtask_index: child for child in siblings}
        subtask_final_steps: list[Indices] = []
        for subtask, earlier in enumerate(method.subtask_predecessors):
            subtask_final_steps.append(merge_steps(subtask_final_steps[other] for other in earlier) or previous)
            if subtask in child_by_subtask:
                preceding[child_by_subtask[subtask]] = subtask_final_steps[-1]
                subtask_final_steps[-1] = final_steps[child_by_subtask[subtask]] or subtask_final_steps[-1]
        return merge_steps(subtask_final_steps)

    for index in reversed(range(len(branches))):
        branch = branches[index]
        if branch.step is not None:
            final_steps[index] = (branch.step,)
        else:
            final_steps[index] = order_children(index, methods[branch.call[0], str(branch.method)])
            if index in telling_steps:
                final_steps[index] = merge_steps([final_steps[index], telling_steps[index]])
    order_children(None, None)

    predecessors: dict[int, Indices] = {}
    for index, branch in enumerate(branches):
        preceding[index] = preceding.get(index) or preceding.get(branch.parent, ())
        predecessors.update(dict.fromkeys(telling_steps.get(index, ()), preceding[index]))
        if branch.step is not None:
            predecessors[branch.step] = preceding[index]
    return predecessors
