"""Code generation for one stage of a method: binds variables, tests conditions and applies an action.

No user text enters the generated source. Names, objects and tables are passed as constants `k0`, `k1`, ..., and
variables are named `v0`, `v1`, ... `s` is the encoded state, `M` maps a fact to its bit, and `F` holds the static
facts.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from types import CodeType
from typing import Any

from habitree.decision.htn.static_analysis import EQUALITY, WILDCARD, Literal, VariableDomains, split_literals
from habitree.decision.search.state_encoding import EncodedStateView, IndexKey, StateEncoding, Tick, build_domain
from habitree.domains.logic import expressions as ex
from habitree.domains.logic.effects import Add, Delete
from habitree.domains.logic.objects import get_open_types
from habitree.domains.logic.state import Atom, Binding, ground_pattern
from habitree.domains.model.actions import Action

Test = Literal | tuple[ex.Expression, Binding]
"""A literal, or another condition with the mapping from its variables to the method's terms."""

MAX_UNCOUNTED_CASES = 256  # case count above which the iterations of `all` and `any` count as search work


class StageBuilder:
    """Builds the function `run(s, env, tick)` of one stage.

    If the stage `is_branching`, that function returns an iterator of results, and otherwise one result or None.

    Args:
        encoding: The state encoding.
        domains: The possible objects of each variable.
        bound_variables: The variables whose objects `env` holds.
    """

    def __init__(self, encoding: StateEncoding, domains: VariableDomains, bound_variables: Sequence[str]) -> None:
        self._encoding = encoding
        self._domains = domains
        self._constants: dict[str, Any] = {"M": encoding, "bit": encoding.get, "F": encoding.static_facts}
        self._names = {variable: f"v{index}" for index, variable in enumerate(bound_variables)}
        self._local_count = len(bound_variables)
        self._unpack = f"{_format_tuple(self._names.values())} = env"
        self._guards: list[str] = []
        self._clauses: list[str] = []

    @property
    def is_branching(self) -> bool:
        """Whether the generated function contains a loop."""
        return bool(self._clauses)

    def add_constant(self, value: Any) -> str:
        """Register `value` as a constant, and return its name in the generated source."""
        name = f"k{len(self._constants)}"
        self._constants[name] = value
        return name

    def format_terms(self, terms: Iterable[str], names: Binding | None = None) -> str:
        """Return the source of a tuple of `terms`. `names` maps variables to their generated names."""
        return _format_tuple(self._format_term(term, names or self._names) for term in terms)

    def add_condition(self, code: str) -> None:
        """Add the condition `code` to the innermost loop, or before all loops if there is none."""
        if self._clauses:
            self._clauses.append(f"if {code}")
        else:
            self._guards.append(code)

    def add_loop(self, code: str) -> str:
        """Add a loop over the iterable `code`, and return the name of the loop variable."""
        name = self._create_local()
        self._clauses.append(f"for {name} in {code}")
        return name

    def restrict_variable(self, variable: str) -> None:
        """Require the bound `variable` to be in its domain."""
        self.add_condition(f"{self._names[variable]} in {self._format_domain(self._domains[variable])}")

    def add_join(self, variables: Sequence[str], tests: Sequence[Test], in_order: bool) -> None:
        """Add a loop over the most selective literal of each of `variables`. Emit `tests` as early as possible.

        If `in_order`, bindings are generated in declaration order.
        """
        unbound, pending = list(variables), self._emit_bound_tests(list(tests), None)
        while unbound:
            eligible = unbound[:1] if in_order else unbound
            sources = {variable: self._find_selective_literal(variable, pending) for variable in eligible}
            variable = min(sources, key=lambda variable: sources[variable][0])
            unbound.remove(variable)
            source = sources[variable][1]
            candidates = self._format_candidates(variable, source, in_order)
            if self._clauses:
                self._clauses.append("if tick()")
            self._names[variable] = self.add_loop(candidates)
            if source and source.pattern.count(variable) == 1 and not self._list_unbound(source.pattern):
                pending.remove(source)
            pending = self._emit_bound_tests(pending, variable, source)

    def format_effects(self, action: Action, binding: Binding) -> str:
        """Return the source of the successor state of `action`, which only adds and deletes facts."""
        facts = [effect for effect in action.effects if isinstance(effect, Add | Delete)]
        atoms = [(isinstance(fact, Add), self.format_terms(ground_pattern(fact.pattern, binding))) for fact in facts]
        deleted = " | ".join(f"bit({atom}, 0)" for is_added, atom in atoms if not is_added)
        return " | ".join([f"s ^ (s & ({deleted}))" if deleted else "s", *(f"M[{a}]" for added, a in atoms if added)])

    def compile_function(self, result: str) -> Callable[..., Any]:
        """Compile and return the function whose result is the expression `result`."""
        body = f"({result} {' '.join(self._clauses)})" if self._clauses else result
        if self._guards:
            body += f" if {' and '.join(self._guards)} else {self.add_constant(iter(())) if self._clauses else None}"
        exec(_compile_source(f"def run(s, env, tick):\n {self._unpack}\n return {body}"), self._constants)
        run: Callable[..., Any] = self._constants["run"]
        return run

    def _format_domain(self, domain: frozenset[str]) -> str:
        return self.add_constant(self._encoding.get_members(domain))

    def _count_objects(self, variable: str) -> int:
        return max(len(self._encoding.get_members(self._domains[variable])), 1)

    def _create_local(self) -> str:
        self._local_count += 1
        return f"v{self._local_count}"

    def _format_term(self, term: str, names: Binding) -> str:
        return names.get(term) or self.add_constant(term)

    def _list_unbound(self, terms: Iterable[str]) -> list[str]:
        return [term for term in terms if term.startswith(WILDCARD) and term not in self._names]

    def _emit_bound_tests(self, tests: list[Test], last_bound: str | None, source: Literal | None = None) -> list[Test]:
        """Emit the `tests` whose variables are bound, and return the others.

        A positive literal that is still unbound is required to have at least one matching fact.
        """
        pending: list[Test] = []
        for test in tests:
            if not isinstance(test, Literal):
                condition, binding = test
                terms = {name: binding.get(name, name) for name in sorted(condition.get_free_variables())}
                if self._list_unbound(terms.values()):
                    pending.append(test)
                else:
                    names = {variable: self._format_term(term, self._names) for variable, term in terms.items()}
                    self.add_condition(self._format_condition(condition, names))
            elif not self._list_unbound(test.pattern):
                self.add_condition(self._format_literal(test, self._names))
            else:
                pending.append(test)
                is_affected = last_bound is None or last_bound in test.pattern
                if test.holds and test.pattern[0] != EQUALITY and is_affected and test != source:
                    self.add_condition(self._format_lookup(test.pattern))
        return pending

    def _find_selective_literal(self, variable: str, tests: Sequence[Test]) -> tuple[float, Literal | None]:
        """Return the lowest estimated candidate count for `variable`, and the literal that gives it."""
        count = self._count_objects(variable)
        best: tuple[float, Literal | None] = count + 0.5, None
        for test in tests:
            if isinstance(test, Literal) and test.holds and variable in test.pattern:
                name, *terms = test.pattern
                if name == EQUALITY:
                    size = 0.0 if self._list_unbound(terms) == [variable] else math.inf
                else:
                    # Each bound variable divides the fact count by its domain size; a constant is assumed to halve it.
                    bound_terms = (term for term in terms if not self._list_unbound([term]))
                    known = (self._count_objects(term) if term in self._domains else 2 for term in bound_terms)
                    size = min(max(self._encoding.fact_counts[name], 1) / max(math.prod(known), 1), count)
                best = (size, test) if size < best[0] else best
        return best

    def _format_candidates(self, variable: str, source: Literal | None, in_order: bool) -> str:
        objects, encoding = self._domains[variable], self._encoding
        if source is None:
            return self._format_domain(objects)
        name, *terms = source.pattern
        if name == EQUALITY:
            return f"{self._format_domain(objects)} & {{{self._format_term(terms[terms[0] == variable], self._names)}}}"
        term_index = source.pattern.index(variable)
        code = self._format_lookup(source.pattern, term_index, objects)
        if name not in encoding.fluent_names:
            return code
        code = f"{self.add_constant(encoding.get_terms)}({code}, {term_index})"
        if in_order:
            return f"{self.add_constant(encoding.sort_objects)}({code})"
        return f"dict.fromkeys({code})" if len(self._list_unbound(terms)) > 1 else code

    def _format_lookup(self, pattern: Atom, target_index: int = 0, objects: frozenset[str] | None = None) -> str:
        known = tuple(index for index in range(1, len(pattern)) if not self._list_unbound([pattern[index]]))
        get = self.add_constant(self._encoding.get_index(IndexKey(pattern[0], known, target_index, objects)).get)
        key = self.format_terms(pattern[index] for index in (0, *known)) if known else self.add_constant(pattern[0])
        return f"s & {get}({key}, 0)" if pattern[0] in self._encoding.fluent_names else f"{get}({key}, ())"

    def _format_literal(self, literal: Literal, names: Binding) -> str:
        holds, pattern = literal
        if pattern[0] == EQUALITY:
            code = " == ".join(self._format_term(term, names) for term in pattern[1:])
        else:
            atom = _format_tuple(self._format_term(term, names) for term in pattern)
            code = f"s & bit({atom}, 0)" if pattern[0] in self._encoding.fluent_names else f"{atom} in F"
        return code if holds else f"not {code}"

    def _format_condition(self, condition: ex.Expression, names: Binding, case_count: int = 1) -> str:
        """Return the source of `condition`. Logical operators are inlined; numeric expressions are interpreted."""
        literals, others = split_literals(condition)
        if len(literals) + len(others) != 1 or others != [condition]:
            parts = [self._format_literal(literal, names) for literal in literals]
            parts += [self._format_condition(part, names, case_count) for part in others]
            return f"({' and '.join(parts) or True})"
        match condition:
            case ex.Constant(value):
                return str(bool(value))
            case ex.Not((operand,)):
                return f"(not {self._format_condition(operand, names, case_count)})"
            case ex.Or(operands):
                return f"({' or '.join(self._format_condition(part, names, case_count) for part in operands) or False})"
            case ex.TypeTest(term, _, objects):
                return f"{self._format_term(term.name, names)} in {self.add_constant(objects)}"
            case ex.Aggregate((body, where), symbol, over) if over:
                inner = {**names, **{variable: self._create_local() for variable in over}}
                case_count *= math.prod(map(len, over.values()))
                members = {variable: self._format_domain(build_domain(objects)) for variable, objects in over.items()}
                loops = [f"for {inner[variable]} in {members[variable]}" for variable in over]
                is_nested = len(over) > 1 or case_count > max(map(len, over.values())) ** 1.5
                if is_nested and case_count > MAX_UNCOUNTED_CASES:
                    loops.insert(max(len(loops) - 1, 1), "if tick()")
                elif any(map(get_open_types, over.values())):  # run-time objects may make any loop long
                    grown = " and ".join(f"len({members[name]}) <= {len(over[name]) + 16}" for name in over)
                    loops.insert(max(len(loops) - 1, 1), f"if {grown} or tick()")
                test, case = (self._format_condition(part, inner, case_count) for part in (where, body))
                return f"{'all' if symbol == 'all' else 'any'}({case} {' '.join(loops)} if {test})"
        encoding, variables = self._encoding, sorted(condition.get_free_variables())

        def evaluate(state: int, objects: Atom, tick: Tick) -> Any:
            binding = dict(zip(variables, objects, strict=True))
            return condition.evaluate(EncodedStateView(encoding, state, tick), binding)

        return f"{self.add_constant(evaluate)}(s, {_format_tuple(names[variable] for variable in variables)}, tick)"


def _format_tuple(parts: Iterable[str]) -> str:
    return f"({''.join(f'{part}, ' for part in parts)})"


@lru_cache(maxsize=4096)
def _compile_source(source: str) -> CodeType:
    return compile(source, "<stage>", "exec")
