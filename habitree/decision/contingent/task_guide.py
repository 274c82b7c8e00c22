"""Finds weak plans for tasks with the HTN planner, in a determinisation where it selects each human's choice."""

from collections import defaultdict
from dataclasses import replace

from habitree.common.errors import NoPlanError
from habitree.decision.contingent.evaluation import Strategy, extend_path
from habitree.decision.contingent.graph import AndOrGraph, Node
from habitree.decision.htn.portfolio import HtnSearch
from habitree.domains.logic.state import Call
from habitree.domains.model.tasks import Choice
from habitree.domains.plans.plan import Branch


class TaskGuide:
    """Plans from the nodes of `graph` whose calls are totally ordered, and at which no fact is unknown."""

    def __init__(self, graph: AndOrGraph) -> None:
        self._graph = graph
        self._tasks = {name: replace(task, chooser=None) for name, task in graph.problem.tasks.items()}

    def find_path(self, node: Node) -> Strategy | None:
        """Return the edges of a path from `node` to a goal, or None if the planner gives none that the graph allows.

        Raises:
            NoPlanError: No choices lead to a goal.
            LimitError: The graph's limits were reached.
        """
        graph, path = self._graph, Strategy()
        if node.network.predecessors or node.last_call or graph.list_open_facts(node) or not node.network.calls:
            return None
        problem = replace(graph.problem, tasks=self._tasks, mission=node.network.calls)
        branches = HtnSearch(problem, graph.load_state(node).copy(), graph.limits, graph.avoid).try_find_decomposition()
        if branches is None:
            raise NoPlanError
        children = defaultdict[int | None, list[Branch]](list)
        for branch in sorted(branches, key=lambda branch: branch.subtask_index):
            children[branch.parent].append(branch)
        for index, branch in enumerate(branches):
            choice = Choice(branch.method, tuple(child.call for child in children[index])) if branch.method else None
            if (successor := self._follow_move(path, node, branch.call, choice)) is None:
                return None
            node = successor
        return path if node.is_goal else None

    def _follow_move(self, path: Strategy, node: Node, call: Call, choice: Choice | None) -> Node | None:
        for edge in self._graph.list_edges(node):
            if (point := edge.branch_point) is None:
                if (edge.moves[-1].call, edge.moves[-1].choice) == (call, choice):
                    return extend_path(path, node, edge, edge.successors[0])
            elif choice and point.call == call and choice in point.options:
                return extend_path(path, node, edge, edge.successors[point.options.index(choice)])
        return None
