"""The scope of a running procedure: its variable binding and its resources."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from py_trees.behaviour import Behaviour

from habitree.behaviours.nodes.step_tree import StepTree
from habitree.behaviours.runtime.context import Context
from habitree.behaviours.runtime.decision_log import PROCEDURE, Outcome
from habitree.common.errors import FailureError
from habitree.domains.logic.expressions import Expression, UndefinedError
from habitree.domains.logic.state import Binding, State
from habitree.domains.model.procedures import ProcedureInstance
from habitree.domains.model.statements import Statement


@dataclass(frozen=True)
class Scope:
    """The environment in which statements run. It is the StepOwner of their steps.

    Attributes:
        rationale: Name of the procedure, or the origin of the goal, as recorded with each decision.
        resources: The resources that a user's behaviour locks in this scope.
        robots: The robots that run a user's behaviour, or a skill whose arguments name none.
        node_builder: `build_node`, injected to avoid an import cycle.
        types: The type of each variable in `binding`.
        depth: The number of enclosing procedure calls.
        frame: The variables of the innermost interpreted statement, as JSON. A journal stores them, so the statement's
            generator must be able to continue from them.
        failures: Messages of the intention's step failures since its last successful step.
    """

    context: Context
    rationale: str
    resources: frozenset[str]
    robots: tuple[str, ...]
    node_builder: Callable[["Scope", Statement], Behaviour]
    binding: Binding = field(default_factory=dict)
    types: Mapping[str, str] = field(default_factory=dict)
    depth: int = 0
    expert: str = PROCEDURE
    is_mission: bool = False
    frame: dict[str, Any] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    def build_node(self, statement: Statement) -> Behaviour:
        """Return the node that executes `statement` in this scope."""
        return self.node_builder(self, statement)

    def enter_procedure(self, instance: ProcedureInstance) -> "Scope":
        """Return the scope for the body of `instance`."""
        procedure, binding = instance
        resources = self.resources if procedure.uses is None else procedure.uses
        name, types, depth = procedure.name, procedure.types, self.depth + 1
        robots = self.context.resources.select_robots(binding.values()) or self.robots
        return replace(
            self, rationale=name, resources=resources, robots=robots, binding=binding, types=types, depth=depth
        )

    def check_condition(self, condition: Expression, facts: State | None = None) -> str | None:
        """Return why `condition` is false in `facts` (default: the current facts), or None if it holds."""
        state = self.context.state if facts is None else facts
        return None if condition.evaluate(state, self.binding) else condition.explain_failure(state, self.binding)

    def evaluate_expression(self, expression: Expression) -> Any:
        """Return the current value of `expression`.

        Raises:
            FailureError: The expression reads an undefined value.
        """
        try:
            return expression.evaluate(self.context.state, self.binding)
        except UndefinedError as error:
            raise FailureError(str(error)) from None

    # StepOwner: a step may begin as soon as its resources are free, unless its mission is done.

    def can_begin_step(self, tree: StepTree) -> bool:
        return not (self.is_mission and self.context.reward_tracker.is_done)

    def on_step_begin(self, tree: StepTree) -> None:
        pass

    def on_step_end(self, tree: StepTree, outcome: Outcome, reason: str) -> None:
        if outcome is Outcome.SUCCEEDED:
            self.failures.clear()
        elif outcome.is_failure:
            self.failures.append(tree.feedback_message)
