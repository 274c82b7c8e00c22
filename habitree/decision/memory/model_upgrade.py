"""Converts the transition models of format 1. The `model` expert's pooled statistics are derived from its outcomes."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from habitree.decision.memory.contents import Part
from habitree.domains.learnt import Table, Tables

type Record = dict[str, Any]

_MODEL_KINDS = {"DynaQ", "Explorer", "GoalDirected", "Model", "PrioritizedSweeping", "RMax"}
_REPLACED_TABLES = {"worths", "actions", "unchecked", "stakes", "noise", "mood", "contexts", "first tries", "returns"}


def convert_models(parts: Sequence[Part]) -> Sequence[Part]:
    """Return `parts` with their transition models in the layout of format 2.

    Raises:
        ValueError: A table of a model lacks a column.
    """
    return [_convert_part(part) if part.kind in _MODEL_KINDS and "outcomes" in part.tables else part for part in parts]


def _convert_part(part: Part) -> Part:
    tables, outcomes = dict(part.tables), part.tables["outcomes"]
    if part.kind == "Model" and "contexts" in tables:
        try:
            tables = {name: tables[name] for name in tables.keys() - _REPLACED_TABLES} | _derive_tables(part.tables)
        except KeyError as error:
            raise ValueError(f"part {part.name!r} lacks the column {error}") from None
    indices = [index for index, column in enumerate(outcomes.columns) if column != "shortfalls"]
    rows = [tuple(row[index] for index in indices) for row in outcomes.rows]
    return replace(part, tables=tables | {"outcomes": Table(tuple(outcomes.columns[i] for i in indices), rows)})


def _derive_tables(tables: Tables) -> dict[str, Table]:
    outcomes, pairs = _list_records(tables, "outcomes"), _list_records(tables, "actions")
    unverified = {(row["context"], row["state"], row["ends"]) for row in _list_records(tables, "unchecked")}
    counts: Counter[tuple[Any, ...]] = Counter()
    sums: Counter[tuple[Any, ...]] = Counter()
    for outcome in outcomes:
        arrival = outcome["context"], outcome["next_state"], bool(outcome["ends"])
        counts[arrival] += outcome["weight"]
        sums[arrival] += outcome["weight"] * outcome["reward"]
    pair_counts = Counter(row["context"] for row in pairs)  # as step counts, these restart the growth of optimism
    first_results = _list_records(tables, "first tries")
    return {
        "states": Table(
            ("context", "state", "ends", "arrival_count", "arrival_reward", "is_unverified"),
            [(*key, count, sums[key] / count if count else 0.0, key in unverified) for key, count in counts.items()],
        ),
        "pairs": Table(
            ("context", "state", "action", "execution_count", "absence_count"),
            [(row["context"], row["state"], row["action"], row["done"], row["missed"]) for row in pairs],
        ),
        "progress": Table(
            ("context", "step_count", "stagnation_count"),
            [(row["context"], pair_counts[row["context"]], len(outcomes)) for row in _list_records(tables, "contexts")],
        ),
        "action rewards": Table(
            ("action", "first_count", "first_reward_sum"),
            [(row["action"], row["count"], row["costs"] + row["rewards"]) for row in first_results],
        ),
        "action relations": Table(
            ("action", "next_action", "similarity_count", "similarity_sum", "reversal_count", "reversal_sum"),
            [
                (row["action"], row["next_action"], 0, 0, row["count"], row["chances"])
                for row in _list_records(tables, "returns")
            ],
        ),
        "totals": _derive_totals([outcome for outcome in outcomes if outcome["weight"]], first_results, tables),
    }


def _derive_totals(outcomes: Sequence[Record], first_results: Sequence[Record], tables: Tables) -> Table:
    count = sum(row["weight"] for row in outcomes)
    mean = sum(row["weight"] * row["reward"] for row in outcomes) / (count or 1)
    noise = sum(row["weight"] * max(0.0, row["squared reward"] - row["reward"] * row["reward"]) for row in outcomes)
    square_sum = noise + sum(row["weight"] * (row["reward"] - mean) * (row["reward"] - mean) for row in outcomes)
    idle_rewards = [row["reward"] for row in outcomes if row["reward"] <= 0 and not row["ends"]]
    weights: Counter[tuple[Any, ...]] = Counter()
    for row in outcomes:
        weights[row["context"], row["state"], row["action"]] += row["weight"]
    discoveries, exposure = len(outcomes) - len(weights), sum(math.log(max(each, 1)) for each in weights.values())
    totals = {
        "step_count": count,
        "terminal_count": sum(row["weight"] for row in outcomes if row["ends"]),
        "reward_mean": mean,
        "reward_square_sum": square_sum,
        "reward_deviation": math.sqrt(square_sum / (count or 1)),
        "idle_reward": max(idle_rewards, default=-math.inf),
        "noise_count": count,
        "noise_square_sum": noise,
        "first_count": sum(row["count"] for row in first_results),
        "first_reward_sum": sum(row["costs"] + row["rewards"] for row in first_results),
        "outcome_discoveries": discoveries,
        "outcome_exposure": exposure,
        "concentration": (discoveries + 1) / (exposure + 1),
        "successor_discoveries": 0,
        "successor_exposure": 0,
        "successor_concentration": 1,
        "longest_absence": max((row["patience"] / 3 for row in _list_records(tables, "noise")), default=1),
    }
    return Table(tuple(totals), [tuple(totals.values())])


def _list_records(tables: Tables, name: str) -> list[Record]:
    table = tables.get(name, Table((), []))
    return [dict(zip(table.columns, row, strict=True)) for row in table.rows]
