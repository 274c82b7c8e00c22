"""Plan repair: keep what still holds of a plan, and decompose again only the smallest tasks that have broken."""

from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from habitree.common.errors import LimitError
from habitree.decision.htn.history import ExecutionHistory, find_enclosing_tasks
from habitree.decision.htn.matching import Candidate, Match, StepMatcher, iterate_start_states
from habitree.decision.htn.portfolio import HtnSearch
from habitree.decision.htn.splicing import Node, NodeKey, Owner, assemble_repaired_plan
from habitree.decision.search.search_limits import SearchLimits
from habitree.domains.checker import check_plan
from habitree.domains.logic.state import Atom, Changes, GroundAtom, State, filter_matching_atoms
from habitree.domains.model.problem import Problem, StateAfterAction
from habitree.domains.plans.method_guards import MethodGuards
from habitree.domains.plans.plan import Branch, ExecutedStep, Plan, StepAnalysis
from habitree.domains.plans.plan_builder import analyse_step
from habitree.domains.plans.progress import PlanProgress

MAX_FILTERED_SUSPECTS = 16  # with more suspect atoms, evaluating a guard is faster than matching its patterns
MAX_ROLLBACK_NODES = 50_000  # for one search from a rolled-back state, which may not terminate
MAX_REPLANNED_BRANCHES = 5_000  # beyond the plan's size; after that, a recursion is replanned as a whole

type Decompose = Callable[[Problem, State, SearchLimits], Plan | None]
"""Plans a problem's mission from a state, and returns None if no plan exists."""


class _Replacement(NamedTuple):
    """A task's new decomposition: whether it was recalled, and the new `owners` of executed steps by their indices."""

    is_habit: bool
    owners: Mapping[int, Owner | None]


class PlanRepair:
    """Checks the rest of a plan against `facts`, and repairs it where a step's or a method's condition fails.

    The task around the failure is decomposed again; failing that, the task above it, then the mission's unfinished
    calls together, and last the whole mission. Only conditions that read an unexpected atom are evaluated again.

    Args:
        problem: The problem that the plan solves.
        progress: The plan, and its finished steps.
        facts: The current facts.
        limits: Counts the evaluated conditions and the search nodes, and enforces the budget.
        avoid: The calls that the repaired plan must not contain.
        decompose: Replaces the search for a task's new decomposition.
    """

    def __init__(
        self,
        problem: Problem,
        progress: PlanProgress,
        facts: State,
        limits: SearchLimits,
        avoid: Container[Hashable] = (),
        decompose: Decompose | None = None,
    ) -> None:
        self._problem, self._plan, self._facts = problem, progress.plan, facts
        self._limits, self._avoid = limits, avoid
        self._decompose = decompose or (lambda part, state, limits: HtnSearch(part, state, limits, avoid).find_plan())
        inferred = _infer_finished_steps(progress, facts)
        self._history = ExecutionHistory(inferred)
        self._guards = MethodGuards(problem, self._plan)
        self._is_changed = inferred is not progress or bool(problem.belief_model)  # no guard covers human beliefs
        self._is_changed |= self._plan.is_restored
        self._unexpected_atoms, self._early_atoms = _find_unexpected_atoms(inferred, facts)
        self._suspects = set(self._unexpected_atoms)  # the unexpected atoms that may still differ in `_state`
        self._state = facts.copy()
        self._nodes: list[Node] = []
        self._node_counts: dict[int, int] = {}  # by task: the number of nodes before it
        self._undo_log: list[tuple[int, Changes]] = []  # a node's index, and the values before its step
        self._replacements: dict[int | None, _Replacement] = {}  # in ascending order
        self._claimed_steps: set[int] = set()  # the indices of the executed steps that a replacement owns
        self._replaced_branches: set[int] = set()
        self._replanned_branch_count = 0
        self._unsolvable: set[tuple[tuple[Atom, ...], bool, int]] = set()

    def run(self, must_rebuild: bool = False) -> Plan | None:
        """Return the plan itself if it holds, a plan of the remaining steps if it does not, or None if there is none.

        Args:
            must_rebuild: Whether to return a plan of the remaining steps even if the plan holds.

        Raises:
            LimitError: The budget ran out.
        """
        if not (self._repair_tasks() or self._replan_mission()):
            return None
        if not (must_rebuild or self._is_changed):
            return self._plan
        check_plan(self._problem, plan := self._assemble_plan(), self._facts, is_complete=False)
        return plan

    def _repair_tasks(self) -> bool:
        branches, index = self._plan.decomposition, 0
        while index < len(branches):
            is_pending = self._history.is_remaining[index] and index not in self._replaced_branches
            if is_pending and not self._keep_branch(index):
                task = index if branches[index].step is None else branches[index].parent
                if task is not None and self._replanned_branch_count > len(branches) + MAX_REPLANNED_BRANCHES:
                    task = self._find_outermost_call(task)
                while task is not None and not self._replan_task(task):
                    task = branches[task].parent
                if task is None:
                    return False
                index = task
            index += 1
        last_call = next((node.branch.call for node in reversed(self._nodes) if node.analysis), None)
        goal = self._problem.done
        final_state = StateAfterAction(self._state, last_call) if last_call else self._state
        return goal is None or bool(goal.evaluate(final_state, {}))

    def _find_outermost_call(self, task: int) -> int:
        """Return the outermost task with the name of `task` among it and its ancestors.

        Where each level of a recursion breaks after its recursive call, replanning level by level takes quadratic time.
        """
        branches, ancestor = self._plan.decomposition, task
        while (parent := branches[ancestor].parent) is not None:
            ancestor = parent
            if branches[ancestor].call[0] == branches[task].call[0]:
                task = ancestor
        return task

    def _keep_branch(self, index: int) -> bool:
        """Append the branch at `index` to the repaired plan, and return whether its condition holds."""
        branch = self._plan.decomposition[index]
        if branch.step is None:
            self._node_counts[index] = len(self._nodes)
            is_empty = not self._plan.children[index]
            self._nodes.append(Node(index, branch.parent, branch, self._history.is_started[index], is_empty))
            return self._history.is_started[index] or self._is_guard_satisfied(index)
        if branch.call in self._avoid:
            return False
        step, expected = self._plan.steps[branch.step], self._plan.analyses[branch.step]
        analysis: StepAnalysis | None = expected
        if self._plan.is_restored or not self._suspects.isdisjoint(expected.reads):
            self._limits.tick()
            analysis = analyse_step(step, self._state)
        if analysis and analysis.prediction.changes == expected.prediction.changes:
            if self._early_atoms.isdisjoint(expected.prediction.changes):
                self._suspects.difference_update(expected.prediction.changes)
        else:
            self._is_changed = True
            self._add_suspects(expected.prediction.changes)
            if analysis is None:
                return step.is_already_done(self._facts) and step.is_already_done(self._state)
            self._add_suspects(analysis.prediction.changes)
        self._nodes.append(Node(index, branch.parent, branch, False, True, step, analysis))
        self._apply_last_node(analysis.prediction.changes)
        return True

    def _is_guard_satisfied(self, index: int) -> bool:
        can_filter = len(self._suspects) <= MAX_FILTERED_SUSPECTS and not self._plan.is_restored
        if can_filter and not (
            self._suspects and filter_matching_atoms(self._guards.get_patterns(index), self._suspects)
        ):
            return True
        self._limits.tick()
        return self._guards.is_satisfied(index, self._state, self._limits.tick)

    def _add_suspects(self, atoms: Iterable[GroundAtom]) -> None:
        self._unexpected_atoms.update(atoms)
        self._suspects.update(atoms)

    def _replan_task(self, task: int) -> bool:
        """Backtrack to the start of `task`, and decompose it from there. The last task must also reach the goal."""
        self._discard_from(task)
        replaced = self._list_subtrees([task])
        for step in (self._plan.decomposition[index].step for index in replaced):
            self._unexpected_atoms.update(self._plan.analyses[step].prediction.changes if step is not None else ())
        self._suspects = set(self._unexpected_atoms)
        self._replaced_branches.update(replaced)
        self._replanned_branch_count += len(replaced)
        later = range(task, len(self._plan.decomposition))
        is_last = all(index in self._replaced_branches or not self._history.is_remaining[index] for index in later)
        return self._replace_tasks(task, [self._plan.decomposition[task]], replaced, is_last)

    def _discard_from(self, task: int) -> None:
        """Discard the nodes and replacements from `task` on, and roll back their changes of the state."""
        node_count = self._node_counts[task]
        del self._nodes[node_count:]
        while self._undo_log and self._undo_log[-1][0] >= node_count:
            self._state.apply_changes(self._undo_log.pop()[1])
        while (last := next(reversed(self._replacements), None)) is not None and last >= task:
            self._claimed_steps.difference_update(self._replacements.pop(last).owners)
            self._replaced_branches.difference_update(self._list_subtrees([last]))

    def _apply_last_node(self, changes: Changes) -> None:
        self._undo_log.append((len(self._nodes) - 1, {atom: self._state.get(atom) for atom in changes}))
        self._state.apply_changes(changes)

    def _replan_mission(self) -> bool:
        """Plan the mission's unfinished calls together, and failing that the whole mission."""
        self._nodes, self._replacements, self._claimed_steps, self._state = [], {}, set(), self._facts.copy()
        branches, is_remaining = self._plan.decomposition, self._history.is_remaining
        roots = [branch for index, branch in enumerate(branches) if branch.parent is None and is_remaining[index]]
        mission = [Branch(call, None, subtask_index=index) for index, call in enumerate(self._problem.mission)]
        if 0 < len(roots) < len(mission) and self._replace_tasks(None, roots, range(len(branches))):
            return True
        return self._replace_tasks(None, mission, [None, *range(len(branches))])

    def _list_subtrees(self, roots: list[int]) -> list[int]:
        for index in roots:
            roots += self._plan.children[index]
        return roots

    def _replace_tasks(
        self, task: int | None, roots: Sequence[Branch], owners: Iterable[int | None], has_goal: bool = True
    ) -> bool:
        """Append a new decomposition of `roots`, without the steps that were executed for `owners` or abandoned."""
        indices = self._select_executed_steps(task, set(owners))
        candidates = [self._create_candidate(self._history.steps[index]) for index in indices]
        calls = tuple(root.call for root in roots)
        problem = replace(self._problem, mission=calls, done=self._problem.done if has_goal else None)
        for start, rolled_back in iterate_start_states(self._state, candidates):
            plan = self._find_plan(problem, start, is_optional=bool(rolled_back))
            if plan and (match := StepMatcher(problem, plan, self._state, candidates).match_steps(rolled_back)):
                self._append_match(task, roots, match, indices)
                return True
        return False

    def _select_executed_steps(self, task: int | None, owners: set[int | None]) -> list[int]:
        """Return the indices of the steps executed for `owners`, or abandoned by a task around `task`."""
        ancestors = [task]
        while ancestors[-1] is not None:
            ancestors.append(self._plan.decomposition[ancestors[-1]].parent)
        steps, by_owner = self._history.steps, self._steps_by_owner
        indices = {index for owner in owners for index in by_owner.get(owner, ())}
        indices.update(index for owner in ancestors for index in by_owner.get(owner, ()) if steps[index].is_abandoned)
        return sorted(indices - self._claimed_steps)

    @cached_property
    def _steps_by_owner(self) -> Mapping[int | None, Sequence[int]]:
        indices: dict[int | None, list[int]] = {}
        for index, step in enumerate(self._history.steps):
            indices.setdefault(step.owner, []).append(index)
        return indices

    def _create_candidate(self, step: ExecutedStep) -> Candidate:
        tasks = self._enclosing_tasks[step.owner]
        return Candidate(step, {name: self._plan.decomposition[index].call for name, index in tasks.items()})

    @cached_property
    def _enclosing_tasks(self) -> Mapping[int | None, Mapping[str, int]]:
        return find_enclosing_tasks(self._plan.decomposition)

    def _find_plan(self, problem: Problem, start: State, is_optional: bool) -> Plan | None:
        key, plan = (problem.mission, problem.done is None, start.fingerprint), None
        if key in self._unsolvable:
            return None
        if is_optional:
            with suppress(LimitError), self._limits.limit_nodes(MAX_ROLLBACK_NODES):
                plan = self._decompose(problem, start, self._limits)
        elif (plan := self._decompose(problem, start, self._limits)) is None:
            self._unsolvable.add(key)
        return plan

    def _append_match(self, task: int | None, roots: Sequence[Branch], match: Match, indices: Sequence[int]) -> None:
        """Append the new decomposition, and give a new owner to each executed step at `indices`."""
        plan = match.plan
        for index, branch in enumerate(plan.decomposition):
            parent_key: NodeKey | None = (task, branch.parent or 0)
            if branch.parent is None:
                root = roots[branch.subtask_index]
                parent_key, branch = root.parent, branch._replace(subtask_index=root.subtask_index)
            is_started, analysis = index in match.started_tasks, match.analyses.get(index)
            step = None if branch.step is None else plan.steps[branch.step]
            is_pending = bool(analysis) or not (step or plan.children[index] or is_started)
            self._nodes.append(Node((task, index), parent_key, branch, is_started, is_pending, step, analysis))
            if analysis:
                self._apply_last_node(analysis.prediction.changes)
                self._add_suspects(analysis.prediction.changes)
        owners: dict[int, Owner | None] = dict.fromkeys(indices, Owner(None if task is None else (task, 0), True))
        for index, candidate in match.candidate_indices.items():
            owners[indices[candidate]] = None if index in match.analyses else Owner((task, index), False)
        self._claimed_steps.update(owners)
        self._replacements[task], self._is_changed = _Replacement(plan.is_habit, owners), True

    def _assemble_plan(self) -> Plan:
        replacements = self._replacements.values()
        owners = {index: owner for replacement in replacements for index, owner in replacement.owners.items()}
        steps = self._history.steps
        step_owners = (owners.get(index, Owner(step.owner, step.is_abandoned)) for index, step in enumerate(steps))
        executed = [(step, owner) for step, owner in zip(steps, step_owners, strict=True) if owner]
        is_habit = self._plan.is_habit and all(replacement.is_habit for replacement in replacements)
        return replace(assemble_repaired_plan(self._problem, self._facts, self._nodes, executed), is_habit=is_habit)


def _infer_finished_steps(progress: PlanProgress, facts: State) -> PlanProgress:
    """Mark as finished each ready step whose effects already hold and make it inapplicable."""
    for index in progress.list_remaining():
        if progress.is_ready(index) and progress.plan.steps[index].is_already_done(facts):
            progress = progress.with_finished(index)
    return progress


def _find_unexpected_atoms(progress: PlanProgress, facts: State) -> tuple[set[GroundAtom], set[GroundAtom]]:
    """Return the atoms that differ from what the finished steps predict or changed early, and the latter alone."""
    expected: Changes = dict(progress.plan.start.items())
    early: set[GroundAtom] = set()
    for index in progress.list_finished():
        expected.update(changes := progress.plan.analyses[index].prediction.changes)
        early.update(changes if index in progress.out_of_order else ())
    differing = {atom for atom, _ in expected.items() ^ facts.items() if expected.get(atom) != facts.get(atom)}
    return early | differing, early
