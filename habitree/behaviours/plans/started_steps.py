"""The started steps of a plan, and their handover to the next plan."""

from habitree.behaviours.nodes.step_tree import StepTree
from habitree.behaviours.runtime.context import Context
from habitree.domains.logic.state import State
from habitree.domains.plans.progress import PlanProgress


class StartedSteps:
    """Tracks the running and suspended steps in `trees`, and the cancelled ones whose skills are still stopping."""

    def __init__(self, context: Context) -> None:
        self.trees: list[StepTree] = []
        self._context = context
        self._cancelled: list[StepTree] = []

    @property
    def has_running_robot(self) -> bool:
        """Whether a robot is executing a step."""
        return any(tree.record and tree.step.robots for tree in self.trees)

    def get_facts_before(self) -> State:
        """Return a copy of the facts, with the partial effects of the started steps rolled back."""
        facts = self._context.state.copy()
        for tree in self.trees:
            facts.apply_changes(tree.previous_values)
        return facts

    def find_adopted(self, progress: PlanProgress) -> dict[int, StepTree]:
        """Return the started steps that are among the next ones of `progress`, by their index in its plan."""
        plan, trees = progress.plan, {tree.step.call: tree for tree in self.trees}
        adopted: dict[int, StepTree] = {}
        for stream in plan.streams.values() if trees else ():
            index = next((index for index in stream if not progress.is_finished(index)), None)
            if index is not None and progress.is_ready(index) and (tree := trees.pop(plan.steps[index].call, None)):
                adopted[index] = tree
        return adopted

    def cancel_step(self, tree: StepTree) -> None:
        """Stop the skill of `tree`. The step still counts as executed if the skill succeeds while it stops."""
        tree.cancel_step()
        self._cancelled.append(tree)
        self.trees = [other for other in self.trees if other is not tree]

    def cancel_unadopted(self, progress: PlanProgress) -> bool:
        """Cancel the steps that `progress` does not continue with, and return whether their skills are stationary.

        A step whose skill has succeeded is not cancelled, but waited for.
        """
        adopted, supervisor = self.find_adopted(progress).values(), self._context.supervisor
        for tree in [tree for tree in self.trees if tree not in adopted]:
            tree.poll_step()
            if tree in self.trees and not (tree.record and tree.has_skill_succeeded):
                self.cancel_step(tree)
        for tree in self._cancelled:
            tree.watch()
        stopping = [(tree, tree.job) for tree in self._cancelled if tree.job in supervisor.jobs]
        self._cancelled = [tree for tree, job in stopping if not supervisor.check_stop_timeout(job)]
        return not self._cancelled and all(tree in adopted for tree in self.trees)
