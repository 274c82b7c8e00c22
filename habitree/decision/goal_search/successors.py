"""The arrays of a ground task, and the kernels that test and apply its operators.

A state is a bit set of propositions: the two constants, the atoms, the negations of atoms that conditions need, and
the derived propositions. A rule has preconditions and adds propositions. The first rules are the operators, then come
the axioms, and last the conditional effects, which only the heuristics read as rules.

An adjacency list is a single array: row `i` is `array[array[i]:array[i + 1]]`.
"""

from functools import partial
from typing import NamedTuple

from habitree.common.jit import compile_cached
from habitree.decision.goal_search.compilation import entry_kernel, inner_kernel
from habitree.decision.mdp.kernels import Array, inline_kernel, signed

FALSE, TRUE = 0, 1  # the constant propositions


class TaskArrays(NamedTuple):
    """A propositional task with conditional effects and stratified axioms.

    Attributes:
        preconditions: The adjacency list from rules to the propositions that they require. No row is empty.
        additions: The adjacency list from rules to the propositions that they add in the delete relaxation.
        consumers: The transpose of `preconditions`.
        achievers: The transpose of `additions`.
        watchers: The adjacency list from propositions to operators, with each operator under one precondition.
        effects: The adjacency list from operators to `2 * atom + is_addition`, with the deletions first.
        effect_conditions: The condition of each entry of `effects`.
        is_triggered: Working memory for each entry of `effects`.
        negations: The negation of each proposition, or `FALSE` if it has none.
        blockers: For each axiom, a proposition of a lower stratum that must be false.
        costs: The cost of each rule.
        weights: The cost of each rule for greedy search, which is about 1 for an operator.
        is_nondestructive: Whether each rule is an operator that deletes nothing that another rule requires.
        stack: Working memory with an entry for each proposition.
        operator_count: The number of operators.
    """

    preconditions: Array
    additions: Array
    consumers: Array
    achievers: Array
    watchers: Array
    effects: Array
    effect_conditions: Array
    is_triggered: Array
    negations: Array
    blockers: Array
    costs: Array
    weights: Array
    is_nondestructive: Array
    stack: Array
    operator_count: int


@partial(compile_cached, inline="always")  # a kernel without reference counting cannot return a slice
def get_row(adjacency: Array, index: int) -> Array:
    """Return row `index` of an adjacency list."""
    return adjacency[adjacency[index] : adjacency[index + 1]]


@inline_kernel
def is_true(state: Array, proposition: int) -> bool:
    """Return whether `proposition` is in `state`."""
    return bool(state[proposition >> 6] >> (proposition & 63) & 1)


@inline_kernel
def set_value(state: Array, proposition: int, value: int) -> None:
    """Set the bit of `proposition` in `state` to `value`, which is 0 or 1."""
    bit = proposition & 63
    state[proposition >> 6] = state[proposition >> 6] & ~(1 << bit) | value << bit


@inline_kernel
def are_true(state: Array, propositions: Array) -> bool:
    """Return whether all `propositions` are in `state`."""
    for proposition in propositions:  # noqa: SIM110 - numba has no generator expressions
        if not is_true(state, proposition):
            return False
    return True


@inline_kernel
def copy_array(source: Array, target: Array) -> None:
    """Copy `source` to the start of `target`. Slice assignment would allocate, and compiles slowly."""
    for index in range(len(source)):
        target[index] = source[index]


@entry_kernel
def evaluate_axioms(task: TaskArrays, state: Array) -> None:
    """Recompute the derived propositions of `state`. Only a recursive axiom enables one that precedes it."""
    first_axiom = task.operator_count
    for axiom in range(first_axiom, first_axiom + len(task.blockers)):
        set_value(state, task.additions[task.additions[axiom]], 0)
    for axiom in range(first_axiom, first_axiom + len(task.blockers)):
        size = _apply_axiom(task, state, axiom, signed(0))
        while size:
            size -= 1
            for rule in get_row(task.consumers, task.stack[size]):
                if first_axiom <= rule <= axiom:
                    size = _apply_axiom(task, state, signed(rule), size)


@inner_kernel
def _apply_axiom(task: TaskArrays, state: Array, axiom: int, size: int) -> int:
    """Derive and push the head of `axiom` if it is new. Return the new `size` of the stack."""
    head = task.additions[task.additions[axiom]]
    if is_true(state, head) or is_true(state, task.blockers[axiom - task.operator_count]):
        return size
    if not are_true(state, get_row(task.preconditions, axiom)):
        return size
    set_value(state, head, 1)
    task.stack[size] = head
    return size + 1


@entry_kernel
def apply_operator(task: TaskArrays, state: Array, operator: int) -> None:
    """Apply the effects of `operator` to `state`, in place."""
    start, end = task.effects[operator], task.effects[operator + 1]
    for index in range(start, end):
        task.is_triggered[index] = is_true(state, task.effect_conditions[index])
    for index in range(start, end):
        if task.is_triggered[index]:
            atom, value = task.effects[index] >> 1, task.effects[index] & 1
            set_value(state, atom, value)
            if task.negations[atom] != FALSE:
                set_value(state, task.negations[atom], 1 - value)
    if len(task.blockers):
        evaluate_axioms(task, state)


@entry_kernel
def list_applicable(task: TaskArrays, state: Array, initial_counts: Array, operators: Array) -> int:
    """Write to `operators` those that apply in `state` and have a positive initial count. Return their number."""
    count = 0
    for word in range(len(state)):
        for proposition in range(64 * word, 64 * word + 64 if state[word] else 0):
            if is_true(state, proposition):
                for operator in get_row(task.watchers, proposition):
                    if initial_counts[operator] > 0 and are_true(state, get_row(task.preconditions, operator)):
                        operators[count] = operator
                        count += 1
    return count
