"""The plan formats of the International Planning Competition."""

from collections.abc import Iterable, Sequence

from habitree.domains.logic.state import Call
from habitree.domains.model.tasks import ROOT_TASK
from habitree.domains.plans.plan import Branch


def format_ipc_calls(calls: Iterable[Call]) -> str:
    """Format a plan without a decomposition: one `(action arguments)` in each line."""
    return "".join(f"({' '.join(call)})\n" for call in calls)


def format_ipc_plan(branches: Sequence[Branch]) -> str:
    """Format a decomposition: the actions in order, the root calls, then each task's method and subtasks."""
    step_count = sum(branch.step is not None for branch in branches)
    actions: list[str] = []
    tasks: list[tuple[str, list[str]]] = []  # each task's line, and its subtasks' labels by subtask index
    child_labels: dict[int | None, list[str]] = {None: []}
    for index, (call, parent, method, step, subtask_index) in enumerate(branches):
        if call[0] == ROOT_TASK:
            child_labels[index] = child_labels[None]
            continue
        if step is None:
            label, child_labels[index] = str(step_count + len(tasks)), []
            tasks.append((f"{label} {' '.join(call)} -> {method}", child_labels[index]))
        else:
            label = str(len(actions))
            actions.append(f"{label} {' '.join(call)}")
        siblings = child_labels[parent]
        siblings += [""] * (subtask_index + 1 - len(siblings))
        siblings[subtask_index] = label
    lines = (" ".join([line, *labels]) for line, labels in [("root", child_labels[None]), *tasks])
    return "\n".join(["==>", *actions, *lines, "<=="])
