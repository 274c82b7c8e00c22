"""Compiles a query to nested loops over the index of a state. It yields what `Query.find_bindings` yields.

No user text enters the generated source: names and objects are constants `k0`, `k1`, ..., and variables are `v0`,
`v1`, ... The source therefore does not depend on the objects, and is compiled once for all problems of a domain.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import lru_cache
from types import CodeType
from typing import Any

from habitree.domains.logic.expressions import ALWAYS, Comparison, Expression, Fact, Not, Term
from habitree.domains.logic.objects import ObjectTable, TypedObjects
from habitree.domains.logic.query import Query
from habitree.domains.logic.state import Atom, Binding, State

MAX_LOOPS = 16  # Python cannot nest many more blocks

type Poll = Callable[[], object]
"""Is called during a long match, and may raise to enforce a limit."""

type Matcher = Callable[[State, Binding, Poll], Iterator[Binding]]
"""Given the facts and the arguments of a task, yields their extensions that satisfy a query."""


def compile_matcher(query: Query, parameters: Iterable[str], is_sorted: bool) -> Matcher:
    """Return the matcher of `query`, whose other free variables are `parameters`.

    Unless `is_sorted`, it may bind the variables in another order, and so yield the bindings in another order.
    """
    if len(query.variables) > MAX_LOOPS:
        return query.find_bindings
    return _MatcherBuilder(query, parameters).compile_function(is_sorted)


class _MatcherBuilder:
    def __init__(self, query: Query, parameters: Iterable[str]) -> None:
        self._query = query
        self._constants: dict[str, Any] = {"select": _select_candidates}
        self._names: dict[str, str] = {}
        self._pending = [
            (part, part.get_free_variables()) for part in query.condition.get_conjuncts() if part != ALWAYS
        ]
        self._lines = [
            "def match(state, arguments, poll):",
            " get, find, objects = state.get, state.find_atoms, state.objects",
        ]
        self._lines += [f" {self._bind_variable(name)} = arguments[{self._add_constant(name)}]" for name in parameters]

    def compile_function(self, is_sorted: bool) -> Matcher:
        indent = " "
        self._add_tests(indent, "return")
        unbound = list(self._query.variables)
        while unbound:
            unbound.remove(variable := unbound[0] if is_sorted else max(unbound, key=self._rate_selectivity))
            candidates = self._format_candidates(variable, self._query.variables[variable])
            self._lines += [f"{indent}poll()"] * (len(indent) > 1)
            self._lines.append(f"{indent}for {self._bind_variable(variable)} in {candidates}:")
            self._add_tests(indent := indent + " ", "continue")
        self._lines.append(f"{indent}yield {self._format_binding(self._names)}")
        exec(_compile_source("\n".join(self._lines)), self._constants)
        matcher: Matcher = self._constants["match"]
        return matcher

    def _add_constant(self, value: object) -> str:
        self._constants[name := f"k{len(self._constants)}"] = value
        return name

    def _bind_variable(self, variable: str) -> str:
        return self._names.setdefault(variable, f"v{len(self._names)}")

    def _add_tests(self, indent: str, exit_statement: str) -> None:
        """Emit the pending conjuncts whose variables are bound."""
        ready = [part for part, variables in self._pending if variables <= self._names.keys()]
        self._pending = [entry for entry in self._pending if not entry[1] <= self._names.keys()]
        self._lines += [f"{indent}if not ({self._format_test(part)}): {exit_statement}" for part in ready]

    def _format_term(self, term: str) -> str:
        return self._names.get(term) or self._add_constant(term)

    def _format_binding(self, variables: Iterable[str]) -> str:
        return f"{{{', '.join(f'{self._add_constant(name)}: {self._names[name]}' for name in variables)}}}"

    def _format_test(self, condition: Expression) -> str:
        match condition:
            case Fact(pattern):
                return f"get(({''.join(f'{self._format_term(term)}, ' for term in pattern)})) is not None"
            case Not((operand,)):
                return f"not ({self._format_test(operand)})"
            case Comparison((Term(left), Term(right)), "==" | "!=" as symbol):
                return f"{self._format_term(left)} {symbol} {self._format_term(right)}"
        binding = self._format_binding(sorted(condition.get_free_variables()))
        return f"{self._add_constant(condition.evaluate)}(state, {binding})"

    def _list_sources(self, variable: str) -> list[Atom]:
        """Return the required facts that contain `variable`."""
        return [part.pattern for part, _ in self._pending if isinstance(part, Fact) and variable in part.pattern]

    def _is_known(self, term: str) -> bool:
        return term in self._names or not term.startswith("?")

    def _rate_selectivity(self, variable: str) -> int:
        """Return the most known terms, the name included, of a required fact that contains `variable`."""
        return max((sum(map(self._is_known, pattern)) for pattern in self._list_sources(variable)), default=0)

    def _format_candidates(self, variable: str, domain: tuple[str, ...]) -> str:
        """Return the source of the objects for `variable`: those in a required fact, or else all of `domain`."""
        patterns = self._list_sources(variable)
        keys = [(each, index) for each in patterns for index in range(1, len(each)) if self._is_known(each[index])]
        sources = [
            f"(find({self._add_constant(pattern[0])}, {index}, {self._format_term(pattern[index])}), "
            f"{pattern.index(variable)})"
            for pattern, index in keys or [(pattern, 0) for pattern in patterns]
        ]
        if not sources:
            return f"objects.list_members({self._add_constant(domain)})"
        source = sources[0] if len(sources) == 1 else f"min({', '.join(sources)}, key=lambda source: len(source[0]))"
        typed = domain if isinstance(domain, TypedObjects) else TypedObjects(domain)
        return f"select(*{source}, {self._add_constant(typed)}, objects)"


def _select_candidates(atoms: Collection[Atom], index: int, domain: TypedObjects, objects: ObjectTable) -> list[str]:
    """Return the objects of `domain` at `index` in `atoms`, by their order of declaration and then of arrival."""
    names = [name for name in {atom[index] for atom in atoms} if objects.has_member(domain, name)]
    if len(names) > 1:
        ranks, serials = domain.ranks, objects.serials
        names.sort(key=lambda name: ranks[name] if name in ranks else len(ranks) + serials[name])
    return names


@lru_cache(maxsize=4096)
def _compile_source(source: str) -> CodeType:
    return compile(source, "<rule>", "exec")
