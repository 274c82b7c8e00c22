"""The thesis's habitual expert: Q-learning with linear function approximation over binary features."""

from collections.abc import Hashable, Iterable, Sequence, Set
from itertools import groupby

import numpy as np

from habitree.common.errors import LimitError
from habitree.decision.expert import Experience, Setup, Situation
from habitree.decision.learners.model_free_base import ModelFree
from habitree.decision.mdp.kernels import Array, compile_kernel, grow_array, kernel
from habitree.decision.state_abstraction import StateAbstraction
from habitree.domains.learnt import Rows, Table, Tables

DIVERGENCE_THRESHOLD = 1e200
_BIAS = "the bias"  # the name of the bias input in stored memories


class LinearQ(ModelFree):
    """Q(S,a) = W_a · (S, 1), where S is a binary vector and W starts at zero. `initial` is added to every value.

    With δ = r + γ max Q(S',·) - Q(S,a), each weight from an active input to a increases by α δ / (active input count).
    The inputs are the facts of the learner's state. For an Agent they are the members of a set, or the non-zero
    entries of a tuple; any other state is a single input.
    """

    storage_kind = "Network"
    observes_situations = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.weights = np.zeros((16, 1))
        self._initial = self.parameters.initial or 0.0
        self._abstraction = StateAbstraction(setup.problem, setup.settings.state) if setup.problem.actions else None
        self._input_indices: dict[Hashable, int] = {}
        self._output_indices: dict[Hashable, int] = {}
        self._inputs: dict[Hashable, Array] = {}
        self._allowed: dict[Hashable, tuple[Sequence[Hashable], Array]] = {}
        self._pending: Experience | None = None  # deferred until the facts of its next state are observed
        self._all_outputs = indices = self._assign_indices(setup.actions, self._output_indices)
        compile_kernel(_compute_q_values, self.weights, indices, indices, 0.0)
        compile_kernel(_update_weights, self.weights, indices, 0, 0.0, indices, indices, 0.0, 0.0, 0.0)

    def observe_situation(self, situation: Situation) -> None:
        state = situation.state
        if self._abstraction and situation.facts is not None and state not in self._inputs:
            self._register_features(state, self._abstraction.compute_view(situation.facts).items())
        self._get_outputs(state, situation.actions())
        pending, self._pending = self._pending, None
        if pending and pending.next_state == state:
            self.learn(pending)

    def values(self, state: Hashable, actions: Sequence[Hashable]) -> Array:
        inputs, outputs = self._get_inputs(state), self._get_outputs(state, actions)
        return _compute_q_values(self.weights, inputs, outputs, self._initial)

    def is_best(self, state: Hashable, action: Hashable) -> bool:
        actions = self._allowed[state][0] if state in self._allowed else ()
        return action in actions and (values := self.values(state, actions))[actions.index(action)] == values.max()

    def learn(self, experience: Experience) -> None:
        state, action, reward, next_state, terminated = experience[:5]
        next_state = state if terminated else next_state
        if self._abstraction and not (state in self._inputs and next_state in self._inputs):
            self._pending = experience if state in self._inputs else None
            return
        if action not in self._output_indices:
            self._assign_indices([action], self._output_indices)
        inputs, next_inputs = self._get_inputs(state), self._get_inputs(next_state)
        next_outputs = self._allowed[next_state][1] if next_state in self._allowed else self._all_outputs
        alpha, gamma, output = self.parameters.alpha, 0.0 if terminated else self.gamma, self._output_indices[action]
        weights, initial = self.weights, self._initial
        change = _update_weights(weights, inputs, output, reward, next_inputs, next_outputs, alpha, gamma, initial)
        if not change < DIVERGENCE_THRESHOLD:
            raise LimitError(f"the network's weights have diverged; lower its alpha ({alpha}) or gamma ({self.gamma})")
        self._record_change(state, action, change, alpha)
        self.effort += 1

    def remember(self) -> Tables:
        inputs, outputs, weights = list(self._input_indices), list(self._output_indices), self.weights.copy()
        rows = ((inputs[i], outputs[o], weights.item(i, o)) for i, o in np.argwhere(weights))
        entries = dict(self._allowed).items()
        allowed = ((state, a) for state, (actions, _) in entries if actions is not self.setup.actions for a in actions)
        tables = {"weights": Table(("input", "action", "weight"), rows), "allowed": Table(("state", "action"), allowed)}
        return {**super().remember(), **tables}

    def recall(self, rows: Rows) -> None:
        super().recall(rows)
        for feature, action, weight in rows["weights"]:
            input_index = self._assign_indices([feature], self._input_indices)
            output_index = self._assign_indices([action], self._output_indices)
            self.weights[input_index, output_index] = weight
        for state, pairs in groupby(rows["allowed"], key=lambda pair: pair[0]):
            self._get_outputs(state, [action for _, action in pairs])

    def _get_inputs(self, state: Hashable) -> Array:
        if state not in self._inputs:
            if isinstance(state, tuple):
                self._register_features(state, [entry for entry in enumerate(state) if entry[1]])
            else:
                self._register_features(state, state if isinstance(state, Set) else [state])
        return self._inputs[state]

    def _register_features(self, state: Hashable, features: Iterable[Hashable]) -> None:
        ordered = sorted(features, key=repr)  # the iteration order of a set differs between processes
        inputs = [*ordered, _BIAS] if self.parameters.bias else ordered
        self._inputs[state] = self._assign_indices(inputs, self._input_indices)

    def _get_outputs(self, state: Hashable, actions: Sequence[Hashable]) -> Array:
        cached = self._allowed.get(state)
        if cached is None or cached[0] is not actions:
            cached = self._allowed[state] = actions, self._assign_indices(actions, self._output_indices)
        return cached[1]

    def _assign_indices(self, names: Iterable[Hashable], index_by_name: dict[Hashable, int]) -> Array:
        indices = np.array([index_by_name.setdefault(name, len(index_by_name)) for name in names], np.int64)
        if len(self._input_indices) > len(self.weights) or len(self._output_indices) > self.weights.shape[1]:
            self.weights = grow_array(self.weights, len(self._input_indices), len(self._output_indices))
        return indices


@kernel
def _compute_q_value(weights: Array, inputs: Array, output: int, value: float) -> float:
    """Return the initial `value` plus the weights from the active `inputs` to `output`."""
    for input_index in inputs:
        value += weights[input_index, output]
    return value


@kernel
def _compute_q_values(weights: Array, inputs: Array, outputs: Array, initial: float) -> Array:
    return np.array([_compute_q_value(weights, inputs, output, initial) for output in outputs])


@kernel
def _update_weights(
    weights: Array, inputs: Array, output: int, reward: float, next_inputs: Array, next_outputs: Array,
    alpha: float, gamma: float, initial: float,
) -> float:  # fmt: skip
    best_value = -np.inf if len(next_outputs) else initial
    for next_output in next_outputs:
        best_value = max(best_value, _compute_q_value(weights, next_inputs, next_output, initial))
    change = alpha * (reward + gamma * best_value - _compute_q_value(weights, inputs, output, initial))
    for input_index in inputs:
        weights[input_index, output] += change / len(inputs)
    return abs(change)
