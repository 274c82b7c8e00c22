"""Compiles a conjunctive query to one generator expression, which joins the indexes of a `FactIndex`."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from types import CodeType

from habitree.decision.goal_rules.conditions import is_satisfied
from habitree.decision.goal_rules.fact_index import FactIndex
from habitree.decision.goal_rules.operators import Condition, Operator
from habitree.domains.logic.state import Atom

type Join = Callable[[Atom], Iterator[Atom]]
"""Maps the values of the input terms to the values of the output terms, once for each match."""


def compile_join(
    facts: FactIndex,
    operator: Operator,
    inputs: Atom,
    conditions: Sequence[Condition],
    outputs: Atom = (),
    reachable: Sequence[Atom] = (),
) -> Join:
    """Compile a query. A protected fact does not match a condition that the operator consumes.

    Args:
        facts: The state to match.
        operator: The operator whose variables occur in the query.
        inputs: The terms whose values the caller gives. Their types, constants and repetitions are checked.
        conditions: The conditions to satisfy.
        outputs: The terms to yield.
        reachable: Patterns over `inputs` and `outputs` that must be in `facts.reachable`.
    """
    builder = _JoinBuilder(facts, operator, conditions)
    builder.add_loop(inputs, "(row,)", known_positions=())
    while builder.pending or any(map(builder.is_unbound, outputs)):
        builder.add_next_loop(outputs)
    tests = [
        f"if reachable[{builder.format_tuple(pattern)}]" for pattern in reachable if pattern[0] in facts.routed_names
    ]
    source = f"lambda row: ({builder.format_tuple(outputs)} {' '.join(builder.clauses + tests)})"
    join: Join = eval(_compile_source(source), builder.namespace)
    return join


@lru_cache(maxsize=4096)
def _compile_source(source: str) -> CodeType:
    return compile(source, "<goal rule>", "eval")


class _JoinBuilder:
    """The clauses of the generator expression. Names from the domain are in `namespace`, and never in the source."""

    def __init__(self, facts: FactIndex, operator: Operator, conditions: Sequence[Condition]) -> None:
        self.namespace: dict[str, object] = {
            "get": facts.state.get,
            "protected": facts.protected[True],
            "reachable": facts.reachable,
        }
        self.clauses: list[str] = []
        self.pending = [(condition, condition.expression.get_free_variables()) for condition in conditions]
        self._facts = facts
        self._domains = operator.variables
        self._consumed = operator.consumed
        self._locals: dict[str, str] = {}

    def is_unbound(self, term: str) -> bool:
        return term in self._domains and term not in self._locals

    def format_tuple(self, terms: Atom) -> str:
        return f"({''.join(f'{self._format_term(term)}, ' for term in terms)})"

    def add_loop(self, terms: Atom, iterable: str, known_positions: Sequence[int]) -> None:
        """Unpack each item of `iterable` into `terms`, and test every condition that this makes ground."""
        targets, tests = [], []
        for position, term in enumerate(terms):
            targets.append(target := f"v{len(self.clauses)}_{position}")
            if self.is_unbound(term):
                self._locals[term] = target
                tests.append(f"{target} in {self._add_global(self._facts.get_members(self._domains[term]))}")
            elif position not in known_positions:
                tests.append(f"{target} == {self._format_term(term)}")
        for entry in [entry for entry in self.pending if not any(map(self.is_unbound, entry[1]))]:
            self.pending.remove(entry)
            tests += self._format_tests(*entry, matched_pattern=terms if known_positions else ())
        self.clauses.append(f"for [{', '.join(targets)}] in {iterable}{''.join(f' if {test}' for test in tests)}")

    def add_next_loop(self, outputs: Atom) -> None:
        """Loop over the required fact with the fewest expected matches, or else over the objects of a variable."""
        literals = (condition.literal for condition, _ in self.pending)
        if patterns := [literal[0] for literal in literals if literal and literal[1]]:
            pattern = min(patterns, key=self._estimate_match_count)
            positions = tuple(index for index, term in enumerate(pattern) if index and not self.is_unbound(term))
            index = self._add_global(self._facts.get_index(pattern[0], positions))
            key = self.format_tuple(tuple(pattern[position] for position in positions))
            self.add_loop(pattern, f"{index}.get({key}, ())", (0, *positions))
        else:
            needed = {*outputs}.union(*(variables for _, variables in self.pending))
            variable = next(name for name in self._domains if name in needed and self.is_unbound(name))
            self.add_loop((variable,), f"zip({self._add_global(self._facts.get_members(self._domains[variable]))})", ())

    def _estimate_match_count(self, pattern: Atom) -> float:
        sizes = (len(self._domains[term]) or 1 for term in pattern if term in self._locals)
        return len(self._facts.atoms_by_name[pattern[0]]) / math.prod(sizes)

    def _format_tests(self, condition: Condition, variables: set[str], matched_pattern: Atom) -> list[str]:
        if condition.literal is None:
            items = (f"{self._add_global(name)}: {self._format_term(name)}" for name in sorted(variables))
            test = self._add_global(partial(is_satisfied, condition.expression, state=self._facts.state))
            return [f"{test}({{{', '.join(items)}}})"]
        pattern, value = condition.literal
        atom = self.format_tuple(pattern)
        tests = [] if value and pattern == matched_pattern else [f"get({atom}) is{' not' * value} None"]
        return [*tests, f"{atom} not in protected"] if pattern in self._consumed else tests

    def _format_term(self, term: str) -> str:
        return self._locals.get(term) or self._add_global(term)

    def _add_global(self, value: object) -> str:
        self.namespace[name := f"g{len(self.namespace)}"] = value
        return name
