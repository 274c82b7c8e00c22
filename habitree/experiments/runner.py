"""Executes one run of an experiment, with or without the behaviour tree, and computes its metrics."""

import math
from collections.abc import Iterable, Iterator
from itertools import groupby, takewhile
from typing import TypedDict

from habitree.behaviours.runtime.decision_log import Decision
from habitree.common.errors import HabitreeError
from habitree.decision.budget import Budget
from habitree.decision.decision_loop import DecisionLoop
from habitree.decision.expert import Experience, Situation
from habitree.decision.meta_controller import MetaController
from habitree.domains.logic.state import Call
from habitree.experiments.design import Cell, Design, Period
from habitree.experiments.metrics import DecisionRow, MetricValues, compute_metrics
from habitree.experiments.policy_map import PolicyMap, build_policy_map
from habitree.experiments.stepper import Stepper
from habitree.robots.registry import WORLDS
from habitree.robots.turtlebot.navigation import NavigationWorld
from habitree.robots.world import World
from habitree.robots.worlds.discrete_time import DiscreteTimeWorld
from habitree.scenario.loader import Scenario

DEFAULT_WINDOW_COUNT = 40  # points of a learning curve, if the experiment sets no `window`


class RunResults(TypedDict):
    """The metrics of each named period, those of each window by its last decision or episode, and the policy map."""

    periods: dict[str, MetricValues]
    windows: list[tuple[int, MetricValues]]
    atlas: PolicyMap | None


def run_cell(design: Design, cell: Cell, seed: int) -> RunResults:
    """Run one `cell` of `design` with `seed`, and return its metrics.

    Raises:
        HabitreeError: The run failed before its first decision, or ended before the experiment's `episodes`.
    """
    scenario, settings = cell.scenario, design.settings
    is_direct = can_run_directly(scenario)
    stream, policy_map = (run_directly(scenario, seed), None) if is_direct else run_with_tree(scenario, seed)
    rows = _take_episodes(stream, settings.episodes, scenario) if settings.episodes else list(stream)
    if settings.optimum and rows:
        from habitree.experiments.optimum import compute_optimal_rewards

        optimal_rewards = compute_optimal_rewards(scenario, seed, [row.episode for row in rows])
        rows = [DecisionRow(*row[:5], optimal) for row, optimal in zip(rows, optimal_rewards, strict=True)]
    experts = sorted({*scenario.settings.decision.list_experts(scenario.problem), *(row.expert for row in rows)})
    size = settings.window or math.ceil((settings.episodes or scenario.settings.decisions or 0) / DEFAULT_WINDOW_COUNT)
    numbers = [row.episode for row in rows] if settings.episodes else range(1, len(rows) + 1)
    windows = groupby(zip(numbers, rows, strict=True), lambda pair: min(math.ceil(pair[0] / size) * size, numbers[-1]))
    return {
        "periods": {
            name: compute_metrics(period_rows, experts, settings.actions, period.best)
            for name, period in design.periods.items()
            if (period_rows := _select_period(period, rows))
        },
        "windows": [
            (end, compute_metrics([row for _, row in window], experts, settings.actions)) for end, window in windows
        ],
        "atlas": policy_map,
    }


def _take_episodes(stream: Iterable[DecisionRow], count: int, scenario: Scenario) -> list[DecisionRow]:
    rows = list(takewhile(lambda row: row.episode <= count, stream))
    if not rows or rows[-1].episode < count or len(rows) == scenario.settings.decisions:
        raise HabitreeError(f"the run ended after {len(rows):,} decisions, before completing {count:,} episodes")
    return rows


def _select_period(period: Period, rows: list[DecisionRow]) -> list[DecisionRow]:
    if period.unit == "decisions" or not rows:
        return rows[period.start : period.stop]
    episodes = range(1, rows[-1].episode + 1)[period.start : period.stop]
    return [row for row in rows if row.episode in episodes]


def can_run_directly(scenario: Scenario) -> bool:
    """Return whether `scenario` has only built-in learners in a discrete-time world, where the tree changes nothing."""
    sections = scenario.document.root.to_python()
    return (
        scenario.world is not None
        and issubclass(WORLDS.load_class(scenario.settings.world.kind, World), DiscreteTimeWorld)
        and sections.keys() <= {"name", "description", "decisions", "decision", "world"}
        and "script" not in sections["world"]
        and scenario.settings.decision.is_built_in
    )


def run_with_tree(scenario: Scenario, seed: int) -> tuple[list[DecisionRow], PolicyMap | None]:
    """Run `scenario` with `seed` on the executive.

    Returns:
        The decisions, and the policy map if the world is a navigation task.

    Raises:
        HabitreeError: The run failed before its first decision.
    """
    rows, decisions, executive = list[DecisionRow](), list[Decision](), scenario.executive(seed)
    executive.listeners.append(lambda d: rows.append(DecisionRow(d.action, d.expert, d.reward, d.effort, d.episode)))
    world = executive.context.world
    if isinstance(world, NavigationWorld) and world.settings.has_task:
        executive.listeners.append(decisions.append)
    summary = executive.run()
    if summary.failure and not rows:
        raise summary.failure
    return rows, build_policy_map(world, decisions) if isinstance(world, NavigationWorld) and decisions else None


def run_directly(scenario: Scenario, seed: int) -> Iterator[DecisionRow]:
    """Run `scenario` with `seed` and no behaviour tree, and yield the same decisions as the executive makes."""
    settings, remaining_count = scenario.settings.decision, scenario.settings.decisions or 0
    stepper = Stepper(scenario, seed)
    controller = MetaController(settings, stepper.problem, seed)
    observer, budget = stepper.observer, Budget(settings.budget, settings.seconds_per_effort)
    loop = DecisionLoop[Experience](lambda experience, _: controller.learn(experience), lambda: controller.effort)
    episode = 0
    while remaining_count:
        episode += 1
        controller.restart()
        stepper.reset()
        list_actions, state, is_over = (
            observer.create_action_getter(stepper.facts),
            observer.view.fingerprint,
            stepper.is_over,
        )
        while remaining_count and not is_over:
            remaining_count -= 1
            proposal = controller.decide(Situation(state, list_actions, budget, stepper.facts))
            deliberation_seconds = budget.get_elapsed_seconds(controller.effort - loop.attributed_effort)
            loop.begin_action(state)
            action: Call = proposal.choice  # type: ignore[assignment]  # a call of `cast` is measurable here
            reward, failed = stepper.step(action, deliberation_seconds)
            next_state, is_over = observer.view.fingerprint, stepper.is_over
            terminated = is_over and stepper.has_terminated
            loop.pending.append(Experience(state, action, reward, next_state, terminated, proposal.expert, failed))
            if is_over or not remaining_count:
                loop.learn_pending(terminated)
            else:
                loop.observe_state(next_state)
            state = next_state
            yield DecisionRow(action, proposal.expert, reward, loop.take_effort(), episode)
