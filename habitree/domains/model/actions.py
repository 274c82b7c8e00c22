"""Action schemas (operators), and steps: actions with ground arguments."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from habitree.domains.logic.data import DataArgument
from habitree.domains.logic.effects import Effect, compute_changes
from habitree.domains.logic.expressions import (
    ALWAYS,
    Constant,
    Expression,
    UndefinedError,
    Variables,
    build_conjunction,
)
from habitree.domains.logic.objects import DECLARED_OBJECTS, describe_removal
from habitree.domains.logic.query import Query
from habitree.domains.logic.state import (
    AtomPattern,
    Binding,
    Call,
    Changes,
    Facts,
    GroundAtom,
    format_atom,
    ground_pattern,
)

DEFAULT_ROBOT = "robot"
"""The agent of every action in a domain that declares no robot."""


@dataclass(frozen=True)
class Action:
    """An action schema. The fields are named after the keys of a scenario's `actions` section.

    Attributes:
        name: The name of the action.
        params: The candidate objects of each parameter.
        by: The agents that execute it, as objects or parameters.
        when: The precondition. The conjuncts of `invariant` are added to it, so a planner needs to read only this.
        effects: The effects, all of which read the state from before the action.
        duration: The expected duration in seconds.
        cost: The cost, or None to use the duration.
        skill: The name of the skill that executes it, or None to use the action's own name and arguments.
        skill_arguments: The arguments of `skill`.
        invariant: The `while` condition, which must hold from the start until the skill has ended.
        is_repeatable: Whether it may start again after an interruption whose outcome is not sensed.
        start_effects: What a durative action changes at its start. `effects` holds its net result, so these only keep
            other agents' steps that read the same facts from overlapping it.
        observes: Additions of the facts whose values are known once the action has ended.
        acquires: The shared resources that it holds while it runs.
    """

    name: str
    params: Variables = field(default_factory=dict)
    by: tuple[str, ...] = (DEFAULT_ROBOT,)
    when: Expression = ALWAYS
    effects: tuple[Effect, ...] = ()
    duration: Expression = field(default=Constant(1.0))
    cost: Expression | None = None
    skill: str | None = None
    skill_arguments: tuple[Expression, ...] = ()
    invariant: Expression = ALWAYS
    start_effects: tuple[Effect, ...] = ()
    observes: tuple[Effect, ...] = ()
    is_repeatable: bool = True
    acquires: tuple[AtomPattern, ...] = ()

    def __post_init__(self) -> None:
        if self.invariant != ALWAYS:
            conjuncts = [part for part in self.when.get_conjuncts() if part != ALWAYS]
            if missing := [part for part in self.invariant.get_conjuncts() if part not in conjuncts]:
                object.__setattr__(self, "when", build_conjunction(conjuncts + missing))

    @cached_property
    def query(self) -> Query:
        """The query that binds the parameters so that the precondition holds."""
        return Query(self.params, self.when)

    @property
    def skill_name(self) -> str:
        """The name of the skill that executes the action."""
        return self.skill or self.name

    @property
    def skill_arity(self) -> int:
        """The number of arguments that the skill receives."""
        return len(self.skill_arguments if self.skill else self.params)

    @property
    def possible_agents(self) -> list[str]:
        """The agents of all groundings of the action: `by`, with each parameter replaced by its objects."""
        return [agent for term in self.by for agent in self.params.get(term, (term,))]


class Prediction(NamedTuple):
    """The changes, duration in seconds and cost that the domain predicts for a step."""

    changes: Changes
    duration: float
    cost: float


class Step:
    """A ground action.

    Args:
        action: The action schema.
        call: The action's name and arguments.
        humans: The agents of the problem that are human.

    Attributes:
        binding: The object of each parameter.
        agents: The agents that execute the step.
        robots: The `agents` that are not human.
    """

    __slots__ = ("action", "agents", "binding", "call", "robots")

    def __init__(self, action: Action, call: Call, humans: tuple[str, ...]) -> None:
        self.action = action
        self.call = call
        self.binding: Binding = dict(zip(action.params, call[1:], strict=True))
        self.agents = tuple(dict.fromkeys(ground_pattern(action.by, self.binding)))
        self.robots = tuple(agent for agent in self.agents if agent not in humans)

    def __str__(self) -> str:
        return format_atom(self.call)

    def __repr__(self) -> str:
        return f"<Step {self}>"

    @property
    def main_agent(self) -> str:
        """The first robot, or else the first human. A joint step runs in its stream, and acquires in its name."""
        return (self.robots or self.agents)[0]

    def predict_result(self, state: Facts) -> Prediction | None:
        """Return the result of the step in `state`, or None if it is not applicable there."""
        if state.objects is not DECLARED_OBJECTS and self.find_absent_object(state):
            return None
        try:
            return self.compute_outcome(state) if self.action.when.evaluate(state, self.binding) else None
        except UndefinedError:
            return None

    def explain_failure(self, state: Facts) -> str:
        """Describe why `predict` returns None for `state`."""
        if absent := self.find_absent_object(state):
            return describe_removal(absent)
        try:
            self.compute_outcome(state)
        except UndefinedError as error:
            if self.action.when.evaluate(state, self.binding):
                return str(error)
        return self.action.when.explain_failure(state, self.binding)

    def find_absent_object(self, state: Facts) -> str | None:
        """Return an argument that is no longer an object of `state`, or None."""
        return state.objects.find_absent(self.action.params, self.call[1:])

    def list_observed_facts(self, state: Facts) -> list[GroundAtom]:
        """Return the facts that the step observes if it starts in `state`, whether or not they are unknown."""
        return list(compute_changes(self.action.observes, state, self.binding))

    def is_already_done(self, state: Facts) -> bool:
        """Return whether the step's effects hold in `state`, and the step is no longer applicable."""
        try:
            changes = compute_changes(self.action.effects, state, self.binding)
        except UndefinedError:
            return False
        effects_hold = all(state.get(atom) == value for atom, value in changes.items())
        return effects_hold and any(changes.values()) and self.predict_result(state) is None

    def skill(self, state: Facts) -> tuple[str, list[Any]]:
        """Return the name of the skill that executes the step, and its arguments evaluated in `state`.

        Raises:
            FailureError: An argument is `data` that has no payload.
        """
        if self.action.skill is None:
            return self.call[0], list(self.call[1:])
        return self.action.skill, [argument.evaluate(state, self.binding) for argument in self.action.skill_arguments]

    def compute_outcome(self, state: Facts) -> Prediction:
        """Compute the result of the step in `state`, without checking the precondition.

        Raises:
            UndefinedError: A number is undefined, or the duration or the cost is negative or not finite.
        """
        action = self.action
        duration = action.duration.evaluate(state, self.binding)
        cost = action.cost.evaluate(state, self.binding) if action.cost else duration
        if not (0 <= duration < math.inf and 0 <= cost < math.inf):
            raise UndefinedError(f"its duration ({duration:g}) and cost ({cost:g}) must be finite and not negative")
        for argument in action.skill_arguments:
            if not isinstance(argument, DataArgument):
                argument.evaluate(state, self.binding)
        return Prediction(compute_changes(action.effects, state, self.binding), duration, cost)
