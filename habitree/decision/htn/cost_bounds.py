"""Lower bounds on action costs, by interval analysis of the cost expressions."""

import math
from collections.abc import Mapping

from habitree.domains.logic.expressions import Arithmetic, Constant, Expression, Value
from habitree.domains.logic.state import GroundAtom
from habitree.domains.model.problem import Problem


def compute_min_action_costs(problem: Problem, static_values: Mapping[GroundAtom, float]) -> dict[str, float]:
    """Return a lower bound on the cost of each action, from the `static_values`. The default bound is 0."""
    minima: dict[str, float] = {}
    for atom, value in static_values.items() if problem.values else ():
        minima[atom[0]] = min(value, minima.get(atom[0], math.inf))
    costs = {name: action.cost or action.duration for name, action in problem.actions.items()}
    return {name: max(0.0, _compute_min(cost, minima)) for name, cost in costs.items()}


def _compute_min(expression: Expression, minima: Mapping[str, float]) -> float:
    match expression:
        case Constant(value):
            return value
        case Value(pattern):
            return minima.get(pattern[0], -math.inf)
        case Arithmetic((left, Constant(value)), "/" | "-" as symbol) if value > 0:
            return _compute_min(left, minima) / value if symbol == "/" else _compute_min(left, minima) - value
        case Arithmetic(operands, symbol):
            bounds = [_compute_min(operand, minima) for operand in operands]
            if symbol == "*":
                return math.prod(bounds) if min(bounds) >= 0 else -math.inf
            return {"+": sum(bounds), "min": min(bounds), "max": max(bounds), "abs": 0.0}.get(symbol, -math.inf)
    return -math.inf
