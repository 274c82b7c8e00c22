"""The shapes and types that a memory may hold. All names here are part of the file format."""

from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, NotRequired, TypedDict

from pydantic import Field, TypeAdapter, ValidationError

from habitree.domains.learnt import Table
from habitree.domains.logic.state import Atom

Index = Annotated[int, Field(ge=0, lt=2**63)]
Finite = Annotated[float, Field(allow_inf_nan=False)]
Amount = Annotated[Finite, Field(ge=0)]
Positive = Annotated[Finite, Field(gt=0)]
Unbounded = Annotated[float, Field(ge=0)]
Call = Annotated[Atom, Field(min_length=1)]
FactSet = frozenset[tuple[Call, bool | float]]
TRIPLE = Field(min_length=3, max_length=3)


class _Scenario(TypedDict):
    name: str
    source: str
    purpose: str


class _Spaces(TypedDict):
    states: Annotated[list[int], TRIPLE] | None
    actions: Annotated[list[Annotated[int, Field(gt=-(2**62), lt=2**62)]], TRIPLE]


class _Options(TypedDict):
    seed: int  # the constructor checks the others


class _Agent(TypedDict):
    spaces: _Spaces
    options: _Options


class _About(TypedDict):
    scenario: NotRequired[_Scenario]
    agent: NotRequired[_Agent]


class _Table(TypedDict):
    columns: list[str]
    rows: list[list[Any]]


class _Part(TypedDict):
    name: str
    kind: str
    purpose: str
    domain: dict[str, Any]
    tables: dict[str, _Table]


class Document(TypedDict):
    """The JSON of a memory, before its cells and terms are decoded."""

    about: _About
    parts: list[_Part]
    terms: list[Any]


class FactDomain(TypedDict):
    """The `domain` of a part whose states are facts."""

    changing: list[str]
    words: str
    actions: dict[str, Annotated[list[str], Field(min_length=2, max_length=2)]]


BUILT_IN_KINDS = {
    "ActorCritic", "Auto", "Cache", "Choices", "Chunks", "DynaQ", "EntropyCost", "Explorer", "Gating", "GoalDirected",
    "GoalRules", "Habit", "Htn", "KalmanQ", "LearningCost", "Model", "MonteCarlo", "NavigationWorld", "Network",
    "Novelty", "PolicyRules", "PrioritizedSweeping", "QLearning", "RMax", "RewardTrend", "Sarsa", "TaskRules",
    "TrackRecord", "Vpi",
}  # fmt: skip

_Branches = tuple[tuple[Call, Index | None, str | None, Index | None, Index], ...]
_Texts = tuple[str, ...]

_HABIT_CELLS: dict[str, Any] = {
    **dict.fromkeys(("subproblem", "provenance", "values"), str),
    "agreements": Index,
    "calls": tuple[Call, ...],
    "branches": Annotated[_Branches, Field(min_length=1)],
}

_CELL_TYPES: dict[str, dict[str, Any]] = {  # by table and column, for the built-in kinds
    "action relations": {
        **dict.fromkeys(("similarity_count", "reversal_count", "reversal_sum"), Amount),
        "similarity_sum": Finite,
    },
    "action rewards": {"first_count": Amount, "first_reward_sum": Finite},
    "actions": {"context": Index, "offered": bool, "done": Amount, "done lately": Amount, "missed": Unbounded},
    "arrivals": {"count": Index},
    "attempts": {
        "duration": str,
        "results": Annotated[tuple[bool, ...], Field(min_length=1)],
        "times": tuple[Finite, ...],
        "tries": Positive,
        "time": Finite,
        "idle": Index,
        "rest": Index,
        "on_trial": bool,
    },
    "best": {"reward": float},
    "choices": {**dict.fromkeys(("human", "call", "options", "option"), str), "count": Amount},
    "context": {"context": Index, "methods": str, "explored": bool},
    "contexts": {"context": Index, "pays": Index},
    "critic": {"value": float},
    "decompositions": _HABIT_CELLS,
    "drift": {"variance": Amount},
    "errors": {"count": Annotated[Index, Field(gt=0)], "squares": Unbounded},
    "examples": {"calls": tuple[Call, ...], "branches": _Branches, "agreements": Index},
    "experts": {"expert": str, "change": float, "seconds": Finite},
    "first tries": {"count": Amount, "costs": Finite, "rewards": Finite},
    "gate": {"expert": str, "value": float},
    "goal orderings": {"first": Call, "second": Call, "present": Atom, "absent": Atom},
    "goal rules": {
        **dict.fromkeys(("head", "call", "source"), str),
        **dict.fromkeys(("guards", "subgoals", "checks"), _Texts),
        **dict.fromkeys(("is_batched", "is_retired"), bool),
        **dict.fromkeys(("uses", "failures", "agreements", "interval"), Index),
        **dict.fromkeys(("regret", "cost_ratio"), Finite),
        "countdown": int,
    },
    "habits": {"ends": bool, "reliability": int, "leads": bool},
    "map": {"arena": Index, "is_whole": bool, "x": Finite, "y": Finite, "width": Index, "cells": bytes},
    "mood": {"impatience": Positive, "sought": Index, "searches_until": Index, "acts_on_hope": bool},
    "noise": {
        **dict.fromkeys(("second_tries", "differences"), Index),
        **dict.fromkeys(("least", "odds", "fickleness", "patience"), Amount),
    },
    "outcomes": {
        "context": Index,
        "ends": bool | None,
        **dict.fromkeys(("weight", "seen"), Amount),
        **dict.fromkeys(("reward", "shortfalls"), Finite),
        "expected reward": Annotated[float, Field(lt=float("inf"))],  # -inf once a change has cleared all outcomes
        "squared reward": float,
        "visits ago": tuple[Index, ...],
    },
    "pairs": {"context": Index, "execution_count": Amount, "absence_count": Unbounded},
    "pending": {"reward": Finite, "terminated": bool},
    "places": {"x": Finite, "y": Finite},
    "plans": {"grounds": str, "calls": tuple[Call, ...]},
    "progress": {"context": Index, "step_count": Amount, "stagnation_count": Amount},
    "policies": {
        **dict.fromkeys(("mission", "situation"), str),
        "decisions": tuple[tuple[str, tuple[Index, ...], tuple[Amount, ...]], ...],
    },
    "records": {"expert": str, "chances": tuple[Amount, ...], "seconds": Finite},
    "reductions": {"reduction": float, "number": Index | None, "against all": bytes | None},
    "repairs": _HABIT_CELLS,
    "responses": {"context": Index, "practice": Index, "turns": float | None},
    "returns": {"count": Index, "chances": Amount},
    "reward": {"mean": Finite},
    "rule domain": {"digest": str},
    "stakes": {
        **dict.fromkeys(("top", "prize", "most_cost", "gap"), Amount),
        **dict.fromkeys(("steps", "tried", "cheapest", "unpaid"), Index),
        "least_cost": Unbounded,
        "ends": bool,
    },
    "task rules": {
        **dict.fromkeys(("task", "method"), str),
        **dict.fromkeys(("number", "uses", "failures", "agreements", "interval"), Index),
        **dict.fromkeys(("regret", "cost_ratio"), Finite),
        "order": tuple[Index, ...],
        "guard": tuple[tuple[bool, Call], ...],
        "text": tuple[_Texts, _Texts, _Texts, tuple[Call, ...]],
        "move": tuple[Call, Call] | None,
        "outranked": tuple[tuple[str, tuple[_Texts, ...]], ...],
        **dict.fromkeys(("compares_costs", "looks_ahead"), bool),
        "countdown": int,
    },
    "states": {
        "context": Index,
        "ends": bool,
        "arrival_count": Amount,
        "arrival_reward": Finite,
        "is_unverified": bool,
    },
    "totals": {
        **dict.fromkeys(("step_count", "terminal_count", "noise_count", "first_count"), Amount),
        **dict.fromkeys(("reward_square_sum", "reward_deviation", "noise_square_sum"), Amount),
        **dict.fromkeys(
            ("outcome_discoveries", "outcome_exposure", "successor_discoveries", "successor_exposure"), Amount
        ),
        **dict.fromkeys(("concentration", "successor_concentration", "longest_absence"), Positive),
        **dict.fromkeys(("reward_mean", "first_reward_sum"), Finite),
        "idle_reward": Annotated[float, Field(le=0)],
    },
    "trend": {"mean": Finite, "rising": bool},
    "unchecked": {"context": Index, "ends": bool},
    "usual": {"failures": Annotated[Amount, Field(le=1)], "pace": Positive},
    "values": {"value": float},
    "visits": {"count": Amount},
    "waiting": {"priority": float},
    "weights": {"weight": float},
    "widths": {"allowed": Index},
    "worths": {"context": Index, "ends": bool | None, "value": float, "paid": Finite | None},
}

_get_adapter = cache(TypeAdapter)


def check_type(value: Any, expected_type: Any, location: str) -> None:
    """Check `value` against `expected_type`, with no conversion but from int to float.

    Raises:
        ValueError: It does not conform. The message starts with `location`.
    """
    try:
        _get_adapter(expected_type).validate_python(value, strict=True)
    except ValidationError as failure:
        error = failure.errors()[0]
        keys = "".join(f"[{key!r}]" for key in error["loc"])
        raise ValueError(f"{location}{keys}: {error['msg']}") from None


def check_cells(name: str, table: Table, location: str) -> None:
    """Check the cells of a built-in kind's table `name`, apart from its states and actions.

    Raises:
        ValueError: A cell has the wrong type or is out of range. The message starts with `location`.
    """
    cell_types: Mapping[str, Any] = _CELL_TYPES.get(name, {})
    for index, column in enumerate(table.columns):
        if (cell_type := cell_types.get(column)) is not None:
            cells = [row[index] for row in table.rows]
            check_type(cells, list[cell_type], f"{location}, column {column!r}, rows")  # type: ignore[valid-type]
