"""Social rules for human-aware planning: penalties on a plan in addition to the cost of its actions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from habitree.domains.logic.expressions import Expression
from habitree.domains.logic.objects import ObjectTable
from habitree.domains.logic.state import AtomPattern, Binding, Call, Facts, match_pattern


class AgentRule(NamedTuple):
    """A rule that applies to `agents`, with the `weight` of its penalty."""

    agents: tuple[str, ...]
    weight: float


class SequenceRule(NamedTuple):
    """A penalty for consecutive `calls` in one agent's stream. A bare name matches any arguments."""

    calls: tuple[AtomPattern, ...]
    variables: Mapping[str, tuple[str, ...]]
    weight: float

    def count_occurrences(self, stream: Sequence[Call], objects: ObjectTable) -> int:
        """Return the number of occurrences of `calls` in `stream`, whose arguments are among `objects`."""
        length = len(self.calls)
        windows = (stream[start : start + length] for start in range(len(stream) - length + 1))
        return sum(self._is_match(window, objects) for window in windows)

    def _is_match(self, window: Sequence[Call], objects: ObjectTable) -> bool:
        binding: Binding = {}
        pairs = zip(self.calls, window, strict=True)
        is_match = all(pattern == call[:1] or match_pattern(pattern, call, binding) for pattern, call in pairs)
        return is_match and all(
            objects.has_member(self.variables[variable], name) for variable, name in binding.items()
        )


class StateRule(NamedTuple):
    """A penalty of `weight` for each step after which the condition `when` holds."""

    when: Expression
    weight: float


@dataclass(frozen=True)
class SocialRules:
    """The social rules of a problem. Each adds its weight times a metric of the plan to the plan's cost.

    Attributes:
        wasted_time: The seconds for which each agent is idle, from the plan's start to the end of its last step.
        effort_balance: The busy seconds of the busiest agent, minus those of the least busy.
        intricacy: The number of linked pairs of steps that have no agent in common.
        duration: The seconds from the plan's start to its end.
        sequences: The number of occurrences of the calls in a stream.
        states: The number of steps, taken in index order, after which the condition holds.
        last_resort: The number of uses of a method, by task name and method name.
    """

    wasted_time: AgentRule | None = None
    effort_balance: AgentRule | None = None
    intricacy: float | None = None
    duration: float | None = None
    sequences: tuple[SequenceRule, ...] = ()
    states: tuple[StateRule, ...] = ()
    last_resort: Mapping[tuple[str, str], float] = field(default_factory=dict)

    @property
    def needs_history(self) -> bool:
        """Whether some penalty depends on more than the current step and the state after it."""
        return any((self.wasted_time, self.effort_balance, self.intricacy, self.duration, self.sequences))

    def compute_state_penalty(self, state: Facts) -> float:
        """Return the total weight of the `states` rules whose condition holds in `state`."""
        return sum(rule.weight for rule in self.states if rule.when.evaluate(state, {}))
