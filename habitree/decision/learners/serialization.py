"""Serialization shared by several learners: a transition model, and transitions whose update is pending."""

from collections import deque
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from habitree.decision.expert import Experience
from habitree.decision.mdp import outcome_statistics as stats
from habitree.decision.mdp.q_table import Cell
from habitree.decision.mdp.transition_model import TERMINAL, Estimator, TerminalState, TransitionModel, update_estimates
from habitree.domains.learnt import Rows, Table, Tables


def serialize_pending(experiences: Iterable[Experience | None]) -> Tables:
    """Return the table of the transitions whose update is pending."""
    columns = "state", "action", "reward", "next_state", "terminated"
    rows = [(each.state, each.action, each.reward, each.next_state, each.terminated) for each in experiences if each]
    return {"pending": Table(columns, rows)}


def load_pending(rows: Rows) -> Iterator[Experience]:
    """Yield the transitions that `serialize_pending` stored."""
    for state, action, reward, next_state, terminated in rows["pending"]:
        yield Experience(state=state, action=action, reward=reward, next_state=next_state, terminated=terminated)


def unwrap_terminal(state: Hashable) -> tuple[Hashable, bool]:
    """Return the state without its `TerminalState` wrapper, and whether it had one."""
    return (state.state, True) if isinstance(state, TerminalState) else (state, False)


def wrap_terminal(state: Hashable, is_terminal: bool) -> Hashable:
    """Return `state`, wrapped in `TerminalState` if `is_terminal`."""
    return TerminalState(state) if is_terminal else state


def serialize_model(model: TransitionModel) -> Tables:
    """Return the tables of the outcomes and state values of `model`. In the TERMINAL row, `ends` is None."""
    states = [(None, None), *map(unwrap_terminal, list(model.rows)[1:])]
    shape, statistics, targets = model.graph.rewards.shape, model.statistics.copy(), model.graph.targets.copy()
    spans = model.graph.starts.reshape(shape), model.graph.ends.reshape(shape)
    pairs = model.iterate_cells(*spans, model.graph.rewards)
    windows = {cell: tuple(window) for cell, window in model._windows.items()}

    def generate_outcome_rows() -> Iterator[tuple[Any, ...]]:
        for state, action, start, end, mean_reward in pairs:
            window = windows.get(model.get_cell(state, action), ())
            for outcome, target in enumerate(targets[start:end].tolist(), start):
                ages = tuple(len(window) - index for index, row in enumerate(window) if row == target)
                stored_statistics = statistics[outcome, : stats.ABSENCE_SCORE].tolist()
                yield state, action, *states[target], *stored_statistics, mean_reward, ages

    statistic_columns = "weight", "reward", "seen", "squared reward"
    columns = "state", "action", "next_state", "ends", *statistic_columns, "expected reward", "visits ago"
    values, arrival_rewards = model.state_values.copy(), dict(model._arrival_rewards)
    state_rows = ((*state, values.item(row), arrival_rewards.get(row)) for row, state in enumerate(states))
    outcomes = Table(columns, generate_outcome_rows())
    return {"outcomes": outcomes, "worths": Table(("state", "ends", "value", "paid"), state_rows)}


def load_model(model: TransitionModel, rows: Rows) -> None:
    """Load `rows` into `model`. If some outcomes of an action are missing, the others are renormalised."""

    def get_state_row(state: Hashable, is_terminal: bool | None) -> int:
        return TERMINAL if is_terminal is None else model.get_row(wrap_terminal(state, is_terminal))

    for state, is_terminal, value, arrival_reward in rows["worths"]:
        row = get_state_row(state, is_terminal)
        model.state_values[row] = value
        if arrival_reward is not None:
            model._arrival_rewards[row] = arrival_reward
    outcomes_by_cell: dict[Cell, list[tuple[Any, ...]]] = {}
    estimator, model.estimator = model.estimator, Estimator()
    for state, action, next_state, is_terminal, *fields in rows["outcomes"]:
        cell, target = model.get_cell(state, action), get_state_row(next_state, is_terminal)
        model.add_sample(*cell, 0.0, target)
        outcomes_by_cell.setdefault(cell, []).append((target, *fields))
    model.estimator, graph = estimator, model.graph
    for cell, outcomes in outcomes_by_cell.items():
        start = graph.starts.reshape(graph.rewards.shape).item(cell)
        statistics = model.statistics[start : start + len(outcomes)]
        statistics[:, : stats.ABSENCE_SCORE] = [outcome[1:-2] for outcome in outcomes]
        if estimator.window and not any(outcome[-1] for outcome in outcomes):  # stored by another estimator
            statistics[:, stats.WEIGHT] *= 1 / (statistics[:, stats.WEIGHT].sum() or 1.0)
        model.pair_counts[cell] = update_estimates(graph, model.statistics, *cell)
        if model.pair_counts[cell]:
            graph.rewards[cell] = outcomes[0][-2]
        if visits := sorted((-age, outcome[0]) for outcome in outcomes for age in outcome[-1]):
            model._windows[cell] = deque(target for _, target in visits)
