"""Randomly generated navigation MDPs: a grid or a measured transition graph, with start states and a goal."""

from collections import deque
from collections.abc import Iterable, Mapping
from random import Random
from typing import Annotated

from pydantic import BeforeValidator, Field, PrivateAttr, field_validator

from habitree.common.errors import InputError
from habitree.domains.formats.yaml.document import Document, Section, StringList
from habitree.domains.model.actions import Action
from habitree.domains.model.problem import Problem
from habitree.robots.world import WorldSettings
from habitree.robots.worlds.discrete_time import reject_domain_keys
from habitree.robots.worlds.transition_counts import TransitionCounts, read_counts
from habitree.robots.worlds.transition_table import Phase, TableWorld

MAX_CELLS = 40_000
HEADINGS = {"e": (1, 0), "ne": (1, 1), "n": (0, 1), "nw": (-1, 1),
            "w": (-1, 0), "sw": (-1, -1), "s": (0, -1), "se": (1, -1)}  # fmt: skip
GRID_KEYS = ("width", "height", "obstacles", "actions", "slip")

RewardAmounts = Annotated[
    list[Annotated[float, Field(gt=0)]], BeforeValidator(lambda value: value if isinstance(value, list) else [value])
]
Graph = Mapping[str, Iterable[str]]


class ArenaChange(Section):
    """From action number `at`, use the goal numbered `goal` and a wall of `wall` states."""

    at: int = Field(ge=0)
    goal: int | None = Field(default=None, ge=1, le=100)
    wall: int | None = Field(default=None, ge=0, le=100)


class ArenaSettings(WorldSettings):
    """Settings of the `arena` world: a generated grid, or the graph in the `transitions` files."""

    width: int = Field(default=8, ge=1)
    height: int = Field(default=6, ge=1)
    obstacles: float = Field(default=0.15, ge=0, le=0.4)
    actions: int = 8
    slip: float = Field(default=0.2, ge=0, lt=1)
    transitions: StringList = []
    starts: int = Field(default=2, ge=1)
    reward: RewardAmounts = Field(default=[1.0], min_length=1)
    seed: int | None = None
    changes: list[ArenaChange] = []
    _measured_counts: TransitionCounts = PrivateAttr(default_factory=dict)

    @field_validator("actions")
    @classmethod
    def _validate_action_count(cls, count: int) -> int:
        if count not in (4, 8):
            raise ValueError(f"expected 4 or 8, found {count}")
        return count

    @property
    def goal_count(self) -> int:
        return max([1, *(change.goal or 1 for change in self.changes)])

    @property
    def headings(self) -> list[str]:
        return list(HEADINGS)[:: 8 // self.actions]

    def prepare_problem(self, problem: Problem, document: Document) -> Problem:
        reject_domain_keys(problem, document, "arena")
        if self.transitions:
            self._read_transitions(document)
        elif self.width * self.height > MAX_CELLS:
            document.report_error(("world", "width"), f"{self.width * self.height:,} cells; the limit is {MAX_CELLS:,}")
        free_cell_count = self.width * self.height - self._obstacle_count
        state_count = len(self._measured_counts) if self.transitions else free_cell_count
        if 0 < state_count < self.starts + self.goal_count:
            document.report_error(("world", "starts"), self._describe_too_few_states(state_count))
        names = next(iter(self._measured_counts.values()), ()) if self.transitions else self.headings
        return Problem(actions={name: Action(name) for name in names})

    def sample_phases(self, random: Random) -> list[Phase]:
        """Sample an arena.

        Args:
            random: Source of the seed, unless `seed` is set.

        Returns:
            The initial phase, which does not depend on `changes`, and one phase per change.

        Raises:
            InputError: The arena has too few states, or a wall would make a goal unreachable.
        """
        random = Random(random.getrandbits(64) if self.seed is None else self.seed)
        counts = self._measured_counts or self._generate_grid(random)
        if len(counts) < self.starts + self.goal_count:
            raise InputError(f"world.starts: {self._describe_too_few_states(len(counts))}")
        starts, reward = random.sample(list(counts), self.starts), random.choice(self.reward)
        goals, goal_number, wall_length, phases = _rank_goals(counts, starts, random), 1, 0, []
        walled_counts = counts
        for change in [ArenaChange(at=0), *sorted(self.changes, key=lambda change: change.at)]:
            goal_number = change.goal or goal_number
            goal = goals[goal_number - 1]
            if change.wall is not None and change.wall != wall_length:
                wall_length = change.wall
                walled_counts = _add_wall(counts, starts, goal, goals[: self.goal_count], wall_length)
            restart_rows = {action: dict.fromkeys(starts, 1.0) for action in counts[goal]}
            phases.append(Phase(change.at, {**walled_counts, goal: restart_rows}, starts, [], {goal: reward}))
        return phases

    @property
    def _obstacle_count(self) -> int:
        return int(self.obstacles * self.width * self.height)

    def _describe_too_few_states(self, state_count: int) -> str:
        return f"the arena has {state_count} states, and its starts and goals need {self.starts + self.goal_count}"

    def _generate_grid(self, random: Random) -> TransitionCounts:
        """Return the largest connected component of a random grid. A slip rotates a move by one heading."""
        cells = [(x, y) for x in range(self.width) for y in range(self.height)]
        names = {(x, y): f"x{x}y{y}" for x, y in sorted(random.sample(cells, len(cells) - self._obstacle_count))}
        headings, counts = self.headings, TransitionCounts()
        slips = {0: 1 - self.slip, -1: self.slip / 2, 1: self.slip / 2} if self.slip else {0: 1.0}
        for (x, y), name in names.items():
            successors = [names.get((x + dx, y + dy), name) for dx, dy in map(HEADINGS.__getitem__, headings)]
            counts[name] = {
                heading: _sum_outcomes((successors[(index + slip) % len(headings)], slips[slip]) for slip in slips)
                for index, heading in enumerate(headings)
            }
        graph, unvisited, largest_component = _build_graph(counts), list(counts), dict[str, int]()
        while len(unvisited) > len(largest_component):
            component = _compute_distances(graph, unvisited[:1])
            unvisited = [name for name in unvisited if name not in component]
            largest_component = max(largest_component, component, key=len)
        return {name: counts[name] for name in counts if name in largest_component}

    def _read_transitions(self, document: Document) -> None:
        """Merge the `transitions` files. A later file replaces a former goal, whose actions all share one row."""
        key_path, counts = ("world", "transitions"), TransitionCounts()
        for key in self.model_fields_set.intersection(GRID_KEYS):
            document.report_error(
                ("world", key), "this key applies to a grid, and cannot be combined with `transitions`"
            )
        for name in self.transitions:
            document.files.append((file := document.get_base_directory(key_path) / name).resolve())
            try:
                file_counts = read_counts(file, document.root.find_location(key_path))
            except InputError as error:
                document.diagnostics += error.diagnostics
                return
            counts |= {state: file_counts[state] for state in file_counts if _has_uniform_rows(counts, state)}
        graph, (first, rows) = _build_graph(counts), next(iter(counts.items()))
        successors = (state for neighbours in graph.values() for state in neighbours)
        if mismatch := next((state for state in successors if counts.get(state, {}).keys() != rows.keys()), None):
            document.report_error(key_path, f"every state needs the same actions, but {mismatch} differs from {first}")
            return
        forward, backward = _compute_distances(graph, [first]), _compute_distances(_reverse_graph(graph), [first])
        if disconnected := counts.keys() - (forward.keys() & backward.keys()):
            document.report_error(key_path, f"states {first} and {min(disconnected)} are not mutually reachable")
        else:
            self._measured_counts = counts


def _has_uniform_rows(counts: TransitionCounts, state: str) -> bool:
    rows = list(counts.get(state, {}).values())
    return all(row == rows[0] for row in rows)


def _sum_outcomes(outcomes: Iterable[tuple[str, float]]) -> dict[str, float]:
    row: dict[str, float] = {}
    for state, count in outcomes:
        row[state] = row.get(state, 0.0) + count
    return row


def _redirect_outcomes(row: dict[str, float], old_state: str, new_state: str) -> dict[str, float]:
    return _sum_outcomes((new_state if state == old_state else state, count) for state, count in row.items())


def _build_graph(counts: TransitionCounts) -> Graph:
    return {state: {successor: None for row in rows.values() for successor in row} for state, rows in counts.items()}


def _reverse_graph(graph: Graph) -> Graph:
    reversed_graph: dict[str, list[str]] = {state: [] for state in graph}
    for state, successors in graph.items():
        for successor in successors:
            reversed_graph[successor].append(state)
    return reversed_graph


def _compute_distances(graph: Graph, sources: list[str]) -> dict[str, int]:
    """Return the breadth-first distance from the nearest of `sources` to each reachable state."""
    distances, frontier = dict.fromkeys(sources, 0), deque(sources)
    while frontier:
        for successor in graph[state := frontier.popleft()]:
            if successor not in distances:
                distances[successor] = distances[state] + 1
                frontier.append(successor)
    return distances


def _rank_goals(counts: TransitionCounts, starts: list[str], random: Random) -> list[str]:
    """Return the candidate goals in random order, with those at half the maximum distance or more first."""
    distances = _compute_distances(_build_graph(counts), starts)
    states, max_distance = [state for state in counts if distances[state]], max(distances.values())
    random.shuffle(states)
    return sorted(states, key=lambda state: 2 * distances[state] < max_distance)


def _add_wall(
    counts: TransitionCounts, starts: list[str], goal: str, goals: list[str], length: int
) -> TransitionCounts:
    """Block `length` states, each midway on a shortest path to `goal`, keeping all `goals` reachable."""
    for _ in range(length):
        graph = _build_graph(counts)
        forward, backward = _compute_distances(graph, starts), _compute_distances(_reverse_graph(graph), [goal])
        open_states = [state for state in forward if state not in starts and state not in goals]
        open_states.sort(key=lambda state: (forward[state] + backward[state], abs(forward[state] - backward[state])))
        for blocked in open_states:
            candidate_counts = counts | {
                state: {action: _redirect_outcomes(row, blocked, state) for action, row in rows.items()}
                for state, rows in counts.items()
                if blocked in graph[state]
            }
            reversed_graph = _reverse_graph(_build_graph(candidate_counts))
            if all(len(_compute_distances(reversed_graph, [goal_state])) == len(counts) for goal_state in goals):
                counts = candidate_counts
                break
        else:
            raise InputError(f"world.changes.wall: a wall of {length} would make a goal unreachable")
    return counts


class ArenaWorld(TableWorld):
    """A continuing task: arriving at the goal is rewarded, and any action there leads to a start state."""

    Settings = ArenaSettings  # type: ignore[assignment]

    def _create_phases(self) -> list[Phase]:
        settings: ArenaSettings = self.setup.settings
        return settings.sample_phases(self.setup.random)
