"""A problem grounded from one state. It also serves other goals, and the states that have the same static facts."""

from collections.abc import Iterable

import numpy as np

from habitree.decision.goal_search.assembly import assemble_task
from habitree.decision.goal_search.conditions import ConditionGrounder
from habitree.decision.goal_search.goal_ordering import order_goals
from habitree.decision.goal_search.heuristics import Relaxation, create_relaxation, mark_relevant_rules
from habitree.decision.goal_search.numeric_analysis import Refill, list_refills
from habitree.decision.goal_search.operators import OperatorGroup
from habitree.decision.goal_search.relations import BYTES_PER_ROW, UNIT_TABLE, Joiner
from habitree.decision.goal_search.successors import FALSE, TRUE, TaskArrays, evaluate_axioms
from habitree.decision.mdp.kernels import Array
from habitree.decision.search.search_limits import SearchLimits
from habitree.domains.logic.expressions import Expression
from habitree.domains.logic.state import Call, FactValue, GroundAtom, State
from habitree.domains.model.problem import Problem


class GroundTask:
    """The operators of `problem` that are reachable from `start`. Call `prepare_goal` before reading `arrays`.

    Attributes:
        problem: The problem.
        fluent_names: The names of the facts and values that an action can change.
        static_state: The other atoms of `start`.
        refills: The ways to replenish each numeric resource.
        arrays: The task, as the kernels read it.

    Raises:
        LimitError: Time or memory ran out.
    """

    arrays: TaskArrays

    def __init__(self, problem: Problem, start: State, limits: SearchLimits) -> None:
        self.problem = problem
        self._joiner = Joiner(limits, start.objects)
        self._grounder = ConditionGrounder(problem, start.copy(), self._joiner)
        self.fluent_names = self._grounder.atoms.fluent_names
        self.static_state = State(self._select_static(start))
        self._groups: list[OperatorGroup] = []
        self._group_ends = [0]
        self.refills: list[Refill] = []
        for action in problem.actions.values():
            self._groups.append(group := OperatorGroup(problem, action, self._grounder, self._joiner))
            self.refills += list_refills(group, self._group_ends[-1], self._grounder, self._joiner)
            self._group_ends.append(self._group_ends[-1] + len(group.costs))
            limits.check_memory(self._group_ends[-1] * BYTES_PER_ROW)
        self._propositions: dict[GroundAtom, int] = {}
        self._assembled_version: tuple[int, bool] | None = None

    @property
    def is_exact(self) -> bool:
        """Whether `arrays` is equivalent to the model. Otherwise it is a relaxation that ignores changing numbers."""
        return self._grounder.is_exact and all(group.is_exact for group in self._groups)

    def covers_state(self, state: State) -> bool:
        """Return whether every state that is reachable from `state` can be represented."""
        has_same_statics = self._select_static(state).items() == self.static_state.items()
        return has_same_statics and FALSE not in self._list_propositions(state)

    def prepare_goal(self, goal: Expression, avoid: Iterable[Call], limits: SearchLimits) -> Relaxation:
        """Ground `goal`, update `arrays`, and return the working memory of a search without the calls in `avoid`."""
        self._joiner.limits = limits
        conjuncts = np.unique(self._grounder.ground_conjuncts(goal, UNIT_TABLE).propositions)
        if self._assembled_version != (version := (self._grounder.proposition_count, self.is_exact)):
            self.arrays, self._assembled_version = assemble_task(self._groups, self._grounder, self.is_exact), version
        task = self.arrays
        goals, predecessors = order_goals(task, conjuncts.tolist())
        # Otherwise an operator that achieves nothing may still be needed, to disable an effect or an axiom.
        is_monotone = self.is_exact and not task.blockers.any() and (task.effect_conditions == TRUE).all()
        is_usable = np.full(len(task.costs), not is_monotone)
        if is_monotone:
            mark_relevant_rules(task, goals, np.zeros(len(task.negations), bool), is_usable)
        for call in avoid:
            for group, start in zip(self._groups, self._group_ends, strict=False):
                is_usable[start + np.flatnonzero(group.match_call(call))] = False
        return create_relaxation(task, goals, predecessors, is_usable)

    def encode_state(self, atoms: Iterable[GroundAtom]) -> Array:
        """Return the bit set of the state in which `atoms` are true."""
        negations = self.arrays.negations
        bits = np.zeros(-(-len(negations) // 64) * 64, bool)
        true_propositions = [TRUE, *self._list_propositions(atoms)]
        bits[negations] = True
        bits[negations[true_propositions]] = False
        bits[true_propositions] = True
        state = np.packbits(bits, bitorder="little").view("<i8")
        if len(self.arrays.blockers):
            evaluate_axioms(self.arrays, state)
        return state

    def get_call(self, operator: int) -> Call:
        """Return the call of `operator`."""
        index = int(np.searchsorted(self._group_ends, operator, side="right")) - 1
        return self._groups[index].get_call(operator - self._group_ends[index])

    def _select_static(self, state: State) -> dict[GroundAtom, FactValue]:
        return {atom: value for atom, value in state.items() if atom[0] not in self.fluent_names}

    def _list_propositions(self, atoms: Iterable[GroundAtom]) -> list[int]:
        """Return the proposition of each fluent fact among `atoms`, which is `FALSE` if it was not reached."""
        facts = [atom for atom in atoms if atom[0] in self.fluent_names and atom[0] not in self.problem.values]
        for atom in facts:
            if atom not in self._propositions:
                self._propositions[atom] = int(self._grounder.ground_atom(atom, UNIT_TABLE)[0])
        return [self._propositions[atom] for atom in facts]
