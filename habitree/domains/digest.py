"""Short hashes of parts of a domain, identical in every process, that detect which parts an edit has changed.

Memories store these digests, so the text that is hashed is part of the file format. It contains no Python name.
"""

import hashlib
from collections.abc import Callable, Mapping, Set
from dataclasses import fields, is_dataclass
from typing import Any

from habitree.domains.logic import effects as fx
from habitree.domains.logic import expressions as ex
from habitree.domains.logic.data import DataArgument
from habitree.domains.logic.derived import DerivedFact, DerivedRule
from habitree.domains.logic.external_functions import ExternalFunction
from habitree.domains.logic.query import Query
from habitree.domains.model.actions import Action
from habitree.domains.model.cost_estimates import CostEstimate, CostEstimates
from habitree.domains.model.human_beliefs import BeliefUpdate
from habitree.domains.model.social_rules import AgentRule, SequenceRule, SocialRules, StateRule
from habitree.domains.model.tasks import Method, Task

_ENCODINGS: dict[type, tuple[str, Callable[[Any], tuple[Any, ...]]]] = {}
_UNHASHED_USER_FIELDS = {"objects", "loops", "minds", "facts"}  # format 1 omits these from a user's dataclass


def compute_digest(*parts: Any) -> str:
    """Hash parts of a domain. A variable counts by its name alone, so that adding an object changes no action.

    Args:
        parts: Model objects, plain values, and collections of them.

    Returns:
        Twelve hexadecimal digits.

    Raises:
        TypeError: A part is an instance of a habitree class for which no encoding is registered.
    """
    return hashlib.sha256(_encode_part(parts).encode()).hexdigest()[:12]


def _encode_part(part: Any) -> str:
    if isinstance(part, str | float):
        return str(part)
    if encoding := _ENCODINGS.get(type(part)):
        tag, get_values = encoding
        return tag + _encode_part(get_values(part))
    has_fields = is_dataclass(part) or hasattr(part, "_fields")
    if type(part).__module__.startswith("habitree.") and (has_fields or not isinstance(part, tuple | Mapping)):
        raise TypeError(f"no digest encoding is registered for {type(part).__qualname__}")
    if is_dataclass(part):  # a user-defined dataclass, in the `ground` of a world's settings
        values = [getattr(part, field.name) for field in fields(part) if field.name not in _UNHASHED_USER_FIELDS]
        return type(part).__name__ + _encode_part(values)
    if isinstance(part, Mapping):
        return _encode_part(
            {_encode_part(key if str(key).startswith("?") else (key, value)) for key, value in part.items()}
        )
    if isinstance(part, Set):
        return _encode_part(sorted(map(_encode_part, part)))
    return f"({','.join(map(_encode_part, part))})" if isinstance(part, list | tuple) else str(part)


def register_encoding[T](model_class: type[T], tag: str, get_values: Callable[[T], tuple[Any, ...]]) -> None:
    """Declare how instances of `model_class` are hashed: as `tag`, and then the values that `get_values` returns."""
    _ENCODINGS[model_class] = tag, get_values


# Never change a tag or the order of values. Append a new field only where it differs from its default.
# Omitted: fields that follow from the objects or from the spelling, and those that only order steps
# (`overlap`, `start_effects`, `acquires`) or govern a restart (`is_repeatable`).
# An action's `invariant` counts through its `when`.
register_encoding(ex.Constant, "Constant", lambda part: (part.value,))
register_encoding(ex.Term, "Term", lambda part: (part.name,))
register_encoding(ex.TypeTest, "Among", lambda part: (part.term, part.type_name))
register_encoding(ex.Fact, "Fact", lambda part: (part.pattern,))
register_encoding(DerivedFact, "Derived", lambda part: (part.pattern, part.stratum.rules))
register_encoding(DerivedRule, "", lambda part: (part.params, part.condition))
register_encoding(ex.Value, "Value", lambda part: (part.pattern,))
register_encoding(ex.Not, "Not", lambda part: (part.operands,))
register_encoding(ex.And, "And", lambda part: (part.operands,))
register_encoding(ex.Or, "Or", lambda part: (part.operands,))
register_encoding(ex.Comparison, "Comparison", lambda part: (part.operands, part.symbol))
register_encoding(ex.Arithmetic, "Arithmetic", lambda part: (part.operands, part.symbol))
register_encoding(ex.Aggregate, "Aggregate", lambda part: (part.operands, part.symbol, part.over))
register_encoding(ExternalFunction, "Function", lambda part: (part.reference, part.arguments))
register_encoding(DataArgument, "Data", lambda part: (part.pattern,))
register_encoding(fx.Add, "Add", lambda part: (part.pattern,))
register_encoding(fx.Delete, "Delete", lambda part: (part.pattern,))
register_encoding(fx.Assign, "Assign", lambda part: (part.pattern, part.amount))
register_encoding(fx.Increase, "Increase", lambda part: (part.pattern, part.amount))
register_encoding(fx.ForAll, "ForAll", lambda part: (part.over, part.where, part.effects))
register_encoding(BeliefUpdate, "Witness", lambda part: (part.agents,))
register_encoding(Query, "", lambda part: (part.variables, part.condition))
register_encoding(
    Action,
    "Action",
    lambda a: (
        *(a.name, a.params, a.by, a.when, a.effects, a.duration, a.cost, a.skill, a.skill_arguments),
        *filter(None, [a.observes]),
    ),
)
register_encoding(
    Method, "Method", lambda m: (m.name, m.query, m.subtasks, m.ordering, m.order_by, m.once, m.has_hddl_semantics)
)
register_encoding(Task, "Task", lambda part: (part.name, part.params, part.methods, part.chooser))
register_encoding(AgentRule, "", lambda part: (part.agents, part.weight))
register_encoding(SequenceRule, "", lambda part: (part.calls, part.variables, part.weight))
register_encoding(StateRule, "", lambda part: (part.when, part.weight))
register_encoding(
    SocialRules,
    "Social",
    lambda s: (s.wasted_time, s.effort_balance, s.intricacy, s.duration, s.sequences, s.states, s.last_resort),
)
register_encoding(CostEstimate, "", lambda part: (part.attempt_count, part.time_factor))
register_encoding(CostEstimates, "Prices", lambda part: (part.by_call, part.by_group))
