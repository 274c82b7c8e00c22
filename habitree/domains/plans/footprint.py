"""The footprint of a plan: the atoms that it reads and writes."""

from collections.abc import Iterable
from typing import NamedTuple

from habitree.domains.logic.objects import OBJECT_ATOM_NAMES
from habitree.domains.logic.state import Atom, FactValue, GroundAtom, filter_matching_atoms
from habitree.domains.model.problem import Problem
from habitree.domains.plans.method_guards import MethodGuards
from habitree.domains.plans.plan import Plan
from habitree.domains.plans.progress import PlanProgress


class _Access(NamedTuple):
    """The step at `step_index` uses an atom. If `is_read`, it relies on its having `value`."""

    step_index: int
    is_read: bool
    value: FactValue | None


class PlanFootprint:
    """Indexes the facts that a plan uses, so that it is not checked again when any other fact changes.

    Args:
        problem: The problem that `plan` solves.
        plan: The plan.

    Attributes:
        robots: The robots of its steps.
        required_atoms: The facts that a step reads, or changes after a method's condition has selected them.
    """

    def __init__(self, problem: Problem, plan: Plan) -> None:
        self.plan = plan
        self.robots = frozenset(robot for step in plan.steps for robot in step.robots)
        self._accesses: dict[GroundAtom, list[_Access]] = {}
        self._patterns: dict[str, dict[Atom, None]] = {}  # of the guards and the goal, by name
        self._ground_patterns: set[Atom] = set()
        guards = MethodGuards(problem, plan)
        tasks = [index for index, branch in enumerate(plan.decomposition) if branch.method]
        selected = {pattern for index in tasks for pattern in guards.list_bound_patterns(index)}
        for pattern in (*selected, *(problem.done.list_patterns() if problem.done else ())):
            if any(term.startswith("?") for term in pattern):
                self._patterns.setdefault(pattern[0], {})[pattern] = None
            else:
                self._ground_patterns.add(pattern)
        for index, (reads, prediction) in enumerate(plan.analyses):
            for atom in reads | prediction.changes:
                if atom[0] not in problem.values:
                    value = reads[atom] if atom in reads else plan.start.get(atom)
                    self._accesses.setdefault(atom, []).append(_Access(index, atom in reads or atom in selected, value))
        self.required_atoms = [atom for atom, uses in self._accesses.items() if any(use.is_read for use in uses)]

    def is_affected_by(self, atoms: Iterable[GroundAtom]) -> bool:
        """Return whether a change of one of the facts `atoms` may invalidate the plan."""
        for atom in atoms:
            if atom in self._accesses or atom in self._ground_patterns or atom[0] in OBJECT_ATOM_NAMES:
                return True
            if atom[0] in self._patterns and filter_matching_atoms([*self._patterns[atom[0]]], [atom]):
                return True
        return False

    def relies_on_value(self, atom: GroundAtom, value: FactValue | None, progress: PlanProgress) -> bool:
        """Return whether the first step that uses `atom` and is unfinished in `progress` needs it to have `value`."""
        access = next((use for use in self._accesses[atom] if not progress.is_finished(use.step_index)), None)
        return access is not None and access.is_read and access.value == value
