"""Evaluates, once for the whole search, the expressions that read nothing that an action can change."""

import math
from collections.abc import Container, Iterator

import numpy as np

from habitree.common.errors import LimitError
from habitree.decision.goal_search.relations import Joiner, Table
from habitree.decision.mdp.kernels import Array
from habitree.domains.logic.expressions import Constant, Expression, UndefinedError
from habitree.domains.logic.state import Binding, FactValue, GroundAtom, State


class StaticEvaluator:
    """A view of `state` that detects reads of `dynamic_names`, also by external functions."""

    def __init__(self, state: State, dynamic_names: Container[str], joiner: Joiner) -> None:
        self._state, self._dynamic_names, self._joiner = state, dynamic_names, joiner
        self._is_dynamic = False
        self.objects = state.objects

    def get(self, atom: GroundAtom, /) -> FactValue | None:
        self._is_dynamic |= atom[0] in self._dynamic_names
        value: FactValue | None = self._state.get(atom)
        return value

    def watch(self, bindings: Iterator[Binding]) -> Iterator[Binding]:
        """Yield the `bindings` of a quantifier, and enforce the limits."""
        return (binding for binding in bindings if self._joiner.limits.tick())

    def evaluate_rows(self, expression: Expression, table: Table) -> Array | None:
        """Return the number of `expression` in each row, with NaN where it is undefined; None if it is not static."""
        if isinstance(expression, Constant):
            return np.full(table.row_count, expression.value, float)
        table, inverse = table.project_distinct(expression.get_free_variables())
        values = np.full(table.row_count, math.nan)
        self._is_dynamic = False
        for row in range(table.row_count):
            self._joiner.limits.tick(is_slow=True)
            try:
                values[row] = expression.evaluate(self, self._joiner.decode_row(table, row))
            except UndefinedError:
                pass
            except LimitError:
                raise
            except Exception:
                return None  # an external function may rely on its precondition, which the search checks first
            if self._is_dynamic:
                return None
        return values[inverse]
