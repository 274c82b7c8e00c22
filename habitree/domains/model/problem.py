"""The planning problem: a domain, its objects, the initial state and the goals."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from habitree.common.errors import LimitError
from habitree.domains.logic.expressions import ALWAYS, Constant, Expression, Variables
from habitree.domains.logic.objects import ObjectTable
from habitree.domains.logic.state import Call, Facts, FactValue, GroundAtom, State
from habitree.domains.model.actions import Action, Step
from habitree.domains.model.cost_estimates import CostEstimates
from habitree.domains.model.human_beliefs import BeliefModel
from habitree.domains.model.social_rules import SocialRules
from habitree.domains.model.tasks import Method, Task
from habitree.domains.model.uncertainty import Uncertainty

MAX_TYPES = 2_000
MAX_STEPS = 100_000  # applicable steps of a learner in one state


class StateAfterAction(NamedTuple):
    """A view of `state` just after the action `call` has ended, in which the call and its bare name are true facts."""

    state: Facts
    call: Call

    @property
    def objects(self) -> ObjectTable:
        return self.state.objects

    def get(self, atom: GroundAtom, /) -> FactValue | None:
        return True if atom in (self.call, self.call[:1]) else self.state.get(atom)


class Reward(NamedTuple):
    """A reward of `amount` that is received each time the condition `when` becomes true."""

    when: Expression
    amount: float


@dataclass(frozen=True)
class Problem:
    """A domain with its objects, initial state and goals. The fields are named after the keys of a scenario."""

    facts: Mapping[str, Variables] = field(default_factory=dict)
    values: Mapping[str, Variables] = field(default_factory=dict)
    actions: Mapping[str, Action] = field(default_factory=dict)
    tasks: Mapping[str, Task] = field(default_factory=dict)
    humans: tuple[str, ...] = ()
    initially: State = field(default_factory=State)
    mission: tuple[Call, ...] = ()
    done: Expression | None = None
    rewards: tuple[Reward, ...] = ()
    social: SocialRules = field(default_factory=SocialRules)
    belief_model: BeliefModel | None = None
    objects: tuple[str, ...] = ()  # in declaration order
    cost_estimates: CostEstimates | None = None  # which a planner estimates from execution statistics
    overlap: bool = False  # for the mission's calls, and for each method without a value of its own
    capacities: Mapping[str, int] = field(default_factory=dict)  # of the shared resources
    uncertainty: Uncertainty = field(default_factory=Uncertainty)

    @property
    def has_costs(self) -> bool:
        """Whether the domain ranks plans: by an explicit cost, a computed duration or a social rule."""
        is_costed = (action.cost or not isinstance(action.duration, Constant) for action in self.actions.values())
        return self.social != SocialRules() or any(is_costed)

    @property
    def has_mixed_ordering(self) -> bool:
        """Whether two decompositions with the same sequence of steps can order those steps differently."""
        methods = [method for task in self.tasks.values() for method in task.methods if len(method.subtasks) > 1]
        overlaps = {self.overlap, *map(self.allows_overlap, methods)}
        return overlaps != {True} and (True in overlaps or any(method.ordering is not None for method in methods))

    def allows_overlap(self, method: Method | None) -> bool:
        """Return whether different agents' steps may leave the written order of `method`, or of the mission if None."""
        return self.overlap if method is None or method.overlap is None else method.overlap

    @cached_property
    def condition_values(self) -> frozenset[str]:
        """The names of the numeric values that `done`, any precondition or any `order_by` reads."""
        methods = [method for task in self.tasks.values() for method in task.methods]
        conditions = [self.done or ALWAYS, *(action.when for action in self.actions.values())]
        conditions += [part for method in methods for part in (method.query.condition, method.order_by or ALWAYS)]
        read_names = {pattern[0] for condition in conditions for pattern in condition.list_patterns()}
        return frozenset(read_names.intersection(self.values))

    def create_step(self, call: Call) -> Step:
        """Return the ground action for `call`."""
        return Step(self.actions[call[0]], call, self.humans)

    def find_absent_object(self, calls: Iterable[Call], state: Facts) -> str | None:
        """Return an argument of the actions and tasks `calls` that is no longer an object of `state`, or None."""
        for name, *arguments in calls:
            if absent := state.objects.find_absent((self.actions.get(name) or self.tasks[name]).params, arguments):
                return absent
        return None

    def find_robot_steps(self, state: State) -> Iterator[Step]:
        """Yield each step of a robot that is applicable in `state`. Raise LimitError after `MAX_STEPS` steps."""
        step_count = 0
        for action in self.actions.values():
            for binding in action.query.find_bindings_bounded(state, {}):
                step = self.create_step(Call((action.name, *binding.values())))
                if step.robots and step.predict_result(state):
                    if (step_count := step_count + 1) > MAX_STEPS:
                        raise LimitError(
                            f"with {action.name}, a learner has more than the limit of {MAX_STEPS:,} actions to choose "
                            "among; narrow its `when`, or leave the mission to the planner with `--experts htn`"
                        )
                    yield step

    def get_fluent_names(self) -> set[str]:
        """Return the names of the fluents: the facts and values that some action can change."""
        effects = (effect for action in self.actions.values() for effect in action.effects)
        return {name for effect in effects for name in effect.get_written_names()}

    def count_facts(self) -> int:
        """Return the number of ground facts."""
        return sum(math.prod(map(len, params.values())) for params in self.facts.values())

    def count_robot_actions(self) -> int:
        """Return the number of ground actions that have a robot among their agents."""
        count = 0
        for action in self.actions.values():
            object_counts = {name: len(objects) for name, objects in action.params.items()}
            count += math.prod(object_counts.values())
            if all(agent in object_counts or agent in self.humans for agent in action.by):
                agent_params = object_counts.keys() & action.by
                human_counts = {name: len({*action.params[name]} & {*self.humans}) for name in agent_params}
                count -= math.prod({**object_counts, **human_counts}.values())
        return count
