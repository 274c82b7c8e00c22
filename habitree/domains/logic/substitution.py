"""Replaces the free variables of a condition with objects."""

from dataclasses import replace

from habitree.domains.logic import expressions as ex
from habitree.domains.logic.derived import DerivedFact
from habitree.domains.logic.state import AtomPattern, Binding, ground_pattern


def substitute_variables(expression: ex.Expression, binding: Binding) -> ex.Expression:
    """Return `expression` with each free variable of `binding` replaced by its object."""
    if expression.get_free_variables().isdisjoint(binding):
        return expression
    match expression:
        case ex.Term(name):
            return ex.Term(binding[name])
        case ex.TypeTest(term):
            return replace(expression, term=ex.Term(binding[term.name]))
        case ex.Fact(pattern) | ex.Value(pattern) | DerivedFact(pattern):
            return replace(expression, pattern=AtomPattern(ground_pattern(pattern, binding)))
        case ex.Aggregate(over=over):
            binding = {variable: name for variable, name in binding.items() if variable not in over}
    assert isinstance(expression, ex.Not | ex.And | ex.Or | ex.Comparison | ex.Arithmetic | ex.Aggregate)
    return replace(expression, operands=tuple(substitute_variables(part, binding) for part in expression.operands))
