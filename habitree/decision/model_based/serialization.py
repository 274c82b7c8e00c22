"""Serialization of the `model` expert to the tables of a memory. Values are not loaded, but planned again."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from habitree.decision.learners.serialization import load_model, serialize_model, unwrap_terminal, wrap_terminal
from habitree.decision.mdp.transition_model import TerminalState
from habitree.decision.model_based.context_model import ContextModel
from habitree.decision.model_based.pooled_statistics import ACTION, RELATION, TOTAL_FIELDS, PooledStatistics
from habitree.domains.learnt import Rows, Table, Tables

_PAIR_FIELDS = ["execution_count", "absence_count"]
_STATE_FIELDS = ["arrival_count", "arrival_reward", "is_unverified"]


def serialize_expert(contexts: Sequence[ContextModel], pooled: PooledStatistics) -> Tables:
    """Return the tables. `contexts` ends with the current one."""
    parts = [(context.context_id, _serialize_context(context)) for context in contexts]
    tables = {
        key: Table(("context", *table.columns), chain(*(_prefix_rows(label, part[key].rows) for label, part in parts)))
        for key, table in parts[0][1].items()
    }
    actions = [None, *pooled.action_ids]
    related_ids = np.argwhere(pooled.relations != np.zeros((), RELATION)).tolist()
    relations = [
        (actions[first], actions[second], *pooled.relations.item(first, second)) for first, second in related_ids
    ]
    rewards = [(action, *pooled.actions.item(action_id)) for action, action_id in pooled.action_ids.items()]
    progress = [(each.context_id, *each.progress[["step_count", "stagnation_count"]].item()) for each in contexts]
    return tables | {
        "progress": Table(("context", "step_count", "stagnation_count"), progress),
        "totals": Table(TOTAL_FIELDS, pooled.totals.tolist()),
        "action rewards": Table(("action", *(ACTION.names or ())), rewards),
        "action relations": Table(("action", "next_action", *(RELATION.names or ())), relations),
    }


def load_expert(rows: Rows, memory: float, pooled: PooledStatistics) -> list[ContextModel]:
    """Load `rows` into `pooled`, and return the contexts. `memory` is `decision.model.memory`."""
    for totals in rows["totals"]:
        pooled.totals[0] = tuple(totals)
    for action, *sums in rows["action rewards"]:
        action_id = pooled.get_action_id(action)
        pooled.actions[action_id] = tuple(sums)
    for first, second, *sums in rows["action relations"]:
        if (action_ids := sorted(map(pooled.get_action_id, (first, second))))[1] < len(pooled.relations):
            pooled.relations[*action_ids] = tuple(sums)
    rows_by_id: defaultdict[int, defaultdict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for key in _serialize_context(ContextModel(memory)):
        for context_id, *row in rows[key]:
            rows_by_id[context_id][key].append(row)
    contexts = []
    for context_id, step_count, stagnation_count in rows["progress"]:
        contexts.append(context := _load_context(ContextModel(memory, context_id), rows_by_id[context_id], pooled))
        context.progress[0] = step_count, np.count_nonzero(context.pairs["action_id"]), stagnation_count
    return contexts or [ContextModel(memory)]


def _prefix_rows(context_id: int, rows: Iterable[Sequence[Any]]) -> Iterator[tuple[Any, ...]]:
    return ((context_id, *row) for row in rows)


def _serialize_context(context: ContextModel) -> Tables:
    pairs = context.iterate_cells(*(context.pairs[field] for field in _PAIR_FIELDS))
    states = zip(list(context.rows)[1:], context.states[_STATE_FIELDS][1:].tolist(), strict=False)
    state_rows = ((*unwrap_terminal(state), *fields) for state, fields in states)
    return {
        "outcomes": serialize_model(context)["outcomes"],
        "pairs": Table(("state", "action", *_PAIR_FIELDS), pairs),
        "states": Table(("state", "ends", *_STATE_FIELDS), state_rows),
    }


def _load_context(context: ContextModel, rows: Rows, pooled: PooledStatistics) -> ContextModel:
    for state, is_terminal, *fields in rows["states"]:
        row = context.get_row(wrap_terminal(state, is_terminal))
        context.states[_STATE_FIELDS][row] = tuple(fields)
    for state, action, *fields in rows["pairs"]:
        cell = context.get_cell(state, action)
        context.pairs[_PAIR_FIELDS][cell] = tuple(fields)
    load_model(context, {"outcomes": rows["outcomes"], "worths": []})
    for state, row in context.rows.items():
        context.states["is_terminal"][row] |= type(state) is TerminalState
        for action, column in context.get_columns(row).items():
            context.pairs["action_id"][row, column] = pooled.get_action_id(action)
    context.pairs["execution_count"][context.pair_counts == 0] = 0
    return context
