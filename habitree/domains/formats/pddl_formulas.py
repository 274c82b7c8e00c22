"""Translates the types, conditions and effects of PDDL and HDDL into those of the model."""

import math
import re
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, reduce
from typing import Any

from habitree.common.errors import describe_unknown
from habitree.common.formatting import format_count
from habitree.domains.formats.s_expressions import MAX_DEPTH, Form, NameTable
from habitree.domains.logic import effects as fx
from habitree.domains.logic import expressions as ex
from habitree.domains.logic.derived import DerivedFact, Stratum
from habitree.domains.logic.objects import TypedObjects
from habitree.domains.logic.query import MAX_BINDINGS
from habitree.domains.logic.state import Atom, AtomPattern, GroundAtom
from habitree.domains.model.problem import MAX_TYPES

Scope = dict[str, str]
"""The name of each variable in the model, by its lower-case name in the file."""

TOTAL_COST = "total-cost"
DURATION = "?duration"
UNSUPPORTED = {
    "preference", "oneof", "probabilistic", "always", "sometime", "before", "after", "between", "hold-before",
    "hold-after", "hold-between",
}  # fmt: skip
_ASSIGNMENTS = ("assign", "increase", "decrease", "scale-up", "scale-down")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_ZERO = ex.Constant(0.0)


class FormulaReader:
    """The symbol tables of a domain, and the translation of the formulas that use them.

    Each method takes the `form` that it reads, and raises InputError at that form's line if it is invalid.
    """

    def __init__(self) -> None:
        self.types: NameTable[set[str]] = NameTable("type")  # with the parents of each
        self.objects: NameTable[set[str]] = NameTable("object")  # with the types of each
        self.predicates: NameTable[ex.Variables] = NameTable("predicate")
        self.functions: NameTable[ex.Variables] = NameTable("function")
        self.calls: NameTable[ex.Variables] = NameTable("task or action")
        self.strata: dict[str, Stratum] = {}  # by the name of each derived predicate
        self.read_function_names: set[str] = set()  # the functions that some expression reads
        self.tested_types: set[str] = set()  # the types whose declared objects a TypeTest lists
        self.list_members = cache(self._list_members)
        self._object_sets: dict[int, frozenset[str]] = {}  # by id() of each tuple that `list_members` caches
        self._binding_count = 1  # the number of bindings of the enclosing quantifiers
        self._durative_variables: list[str] | None = None  # the variables quantified in this durative action

    def declare_types(self, form: Form) -> None:
        """Declare the types of a `(:types ...)` form, and their parents."""
        for name, parent in form.parse_typed_list(1):
            symbols = name, form.expect_symbol(parent)
            child, base = (
                self.types.get_spelling(text) or self.types.declare_symbol(form, text, set()) for text in symbols
            )
            self.types.definitions[child].add(base)
            if len(self.types.definitions) > MAX_TYPES:
                form.raise_error(f"there are more than the limit of {MAX_TYPES:,} types")

    def declare_objects(self, form: Form) -> None:
        """Declare the objects of an `(:objects ...)` or `(:constants ...)` form."""
        for token, type_name in form.parse_typed_list(1):
            name = self.objects.get_spelling(token) or self.objects.declare_symbol(form, token, set())
            self.objects.definitions[name].add(self._resolve_type(form, type_name))

    def declare_signature(self, form: Form, names: NameTable[ex.Variables]) -> None:
        """Declare a predicate or a function, whose variable names carry no meaning and may repeat.

        One that is declared again with the same arity accepts the objects of every declaration at each index.
        """
        if not form:
            form.raise_error("expected a name")
        params: dict[str, tuple[str, ...]] = {}
        for variable, type_name in form.parse_typed_list(1):
            if not variable.startswith("?"):
                form.raise_error(f"expected a variable that starts with `?`, found {variable!r}", variable)
            params[make_unique_name(variable, params)] = self.list_objects(form, type_name)
        if (name := names.get_spelling(form.expect_symbol(form[0]))) is None:
            names.declare_symbol(form, form[0], params)
            return
        earlier = names.definitions[name]
        if len(earlier) != len(params):
            arities = f"{format_count(len(earlier), 'argument')} and with {len(params)}"
            form.raise_error(f"the {names.kind} {name!r} is declared with {arities}; rename one of the two")
        merged = (tuple(dict.fromkeys(old + new)) for old, new in zip(earlier.values(), params.values(), strict=True))
        names.definitions[name] = dict(zip(earlier, merged, strict=True))

    def list_objects(self, form: Form, type_name: Any) -> TypedObjects:
        """Return the objects of `type_name`, which is a type or an `(either ...)` list."""
        type_names = type_name[1:] if isinstance(type_name, Form) and type_name.head == "either" else [type_name]
        return self.list_members(frozenset(self._resolve_type(form, token) for token in type_names))

    def read_variables(self, form: Form | None, start: int = 0) -> dict[str, tuple[str, ...]]:
        """Return the candidate objects of each variable that `form` declares from index `start`."""
        variables: dict[str, tuple[str, ...]] = {}
        lower_case_names = set()
        for name, type_name in form.parse_typed_list(start) if form else ():
            assert form is not None
            if not name.startswith("?") or name.lower() in lower_case_names:
                form.raise_error(f"expected a new variable that starts with `?`, found {name!r}", name)
            variables[name] = self.list_objects(form, type_name)
            lower_case_names.add(name.lower())
        return variables

    def read_pattern(self, form: Form, names: NameTable[ex.Variables], scope: Scope) -> AtomPattern:
        """Translate `form` into a pattern whose name is declared in `names`, and whose variables are in `scope`."""
        if not form:
            form.raise_error(f"expected a {names.kind}")
        if form.head in UNSUPPORTED and not names.get_spelling(form[0]):
            form.raise_error(f"`{form[0]}` is not supported")
        name = names.resolve_name(form, form[0])
        if len(form) - 1 != (expected_count := len(names.definitions[name])):
            form.raise_error(f"{name} takes {format_count(expected_count, 'argument')}, but is given {len(form) - 1}")
        return AtomPattern((name, *[self.read_term(form, token, scope) for token in form[1:]]))

    def read_ground_atom(self, form: Form, names: NameTable[ex.Variables]) -> GroundAtom:
        """Translate `form` into a ground atom whose name is declared in `names`, and check its argument types."""
        atom = self.read_pattern(form, names, {})
        self.check_types(form, atom, names)
        return GroundAtom(atom)

    def check_types(self, form: Form, atom: Atom, names: NameTable[ex.Variables]) -> None:
        """Check that each object in `atom` has the type that `names` declares for its parameter."""
        for term, (param, objects) in zip(atom[1:], names.definitions[atom[0]].items(), strict=True):
            if id(objects) not in self._object_sets:
                self._object_sets[id(objects)] = frozenset(objects)
            if term not in self._object_sets[id(objects)] and not term.startswith("?"):
                type_names = ", ".join(sorted(self.objects.definitions[term]))
                form.raise_error(f"{term!r} ({type_names}) is not of the type of {param} in {atom[0]}", term)

    def read_term(self, form: Form, token: Any, scope: Scope) -> str:
        """Return the model's name for `token`, which is an object or a variable of `scope`."""
        if not form.expect_symbol(token).startswith("?"):
            return self.objects.resolve_name(form, token)
        if token.lower() not in scope:
            for variable in scope:
                type_name = self.types.get_spelling(variable[len(token) + 1 :])
                if type_name and variable.startswith(f"{token.lower()}-"):
                    hint = f"{variable} is one name, so write {token} - {type_name}"
                    form.raise_error(f"unknown variable {token!r}; {hint}", token)
            form.raise_error(describe_unknown("variable", token, scope), token)
        return scope[token.lower()]

    def read_condition(self, form: Form, scope: Scope) -> ex.Expression:
        """Translate the condition `form`, whose free variables are in `scope`."""
        match form.head or "and":
            case "and":
                return ex.build_conjunction([self.read_condition(part, scope) for part in form.list_conjuncts()])
            case "or":
                return ex.Or(tuple(self.read_condition(form.expect_list(part), scope) for part in form[1:]))
            case "not":
                return ex.Not((self.read_condition(form.expect_list(form.expect_operands(1)[0]), scope),))
            case "imply":
                parts = map(form.expect_list, form.expect_operands(2))
                premise, conclusion = (self.read_condition(part, scope) for part in parts)
                return ex.Or((ex.Not((premise,)), conclusion))
            case "<" | "<=" | ">" | ">=" | "=" if form.head != "=" or any(map(self._is_numeric, form[1:])):
                numbers = tuple(self.read_number(form, token, scope) for token in form.expect_operands(2))
                return ex.Comparison(numbers, "==" if form.head == "=" else form.head)
            case "=":
                terms = tuple(ex.Term(self.read_term(form, token, scope)) for token in form.expect_operands(2))
                return ex.Comparison(terms, "==")
            case "forall" | "exists":
                with self._enter_quantifier(form, scope) as (over, inner_scope, body):
                    condition = self.read_condition(body, inner_scope)
                clauses = (f"for {name[1:]} in {type_name}" for name, type_name in form[1].parse_typed_list())
                symbol = "all" if form.head == "forall" else "any"
                return ex.Aggregate((condition, ex.ALWAYS), symbol, over, " ".join(clauses))
            case "sortof" | "typeof" if len(form) == 4:
                return self.read_type_test(form, self.read_term(form, form[1], scope), form[3])
        pattern = self.read_pattern(form, self.predicates, scope)
        return DerivedFact(pattern, self.strata[pattern[0]]) if pattern[0] in self.strata else ex.Fact(pattern)

    def read_type_test(self, form: Form, term: str, type_name: Any) -> ex.Expression:
        """Return the condition that `term` is of `type_name`, which is a type or an `(either ...)` list."""
        objects = self.list_objects(form, type_name)
        self.tested_types |= objects.open_types
        return ex.TypeTest(ex.Term(term), str(type_name), frozenset(objects))

    def read_number(self, parent: Form, token: Any, scope: Scope) -> ex.Expression:
        """Translate the numeric expression `token` of the list `parent`, whose free variables are in `scope`."""
        if not isinstance(token, Form):
            if token.lower() == DURATION and self._durative_variables is not None:
                return ex.Value(AtomPattern((DURATION,)))
            if not self.functions.get_spelling(token):
                return ex.Constant(parse_number(parent, token))
            token = parent.create_list(token)
        if token.head not in ("+", "-", "*", "/"):
            pattern = self.read_pattern(token, self.functions, scope)
            self.read_function_names.add(pattern[0])
            return ex.Value(pattern)
        operands = [self.read_number(token, operand, scope) for operand in token[1:]]
        if token.head == "-" and len(operands) == 1:
            return _negate_number(operands[0])
        if token.head in ("-", "/") or not 2 <= len(operands) <= MAX_DEPTH:
            token.expect_operands(2)
        return reduce(lambda left, right: ex.Arithmetic((left, right), token.head), operands)

    def check_writable(self, form: Form, predicate: str) -> None:
        """Check that `predicate` is not derived."""
        if predicate in self.strata:
            form.raise_error(f"{predicate!r} is a derived predicate, so only its `:derived` rules can set it")

    @contextmanager
    def enter_durative_action(self) -> Iterator[None]:
        """Within the block, `?duration` is a value, and no two quantifiers share a variable name."""
        self._durative_variables = []
        yield
        self._durative_variables = None

    def read_effects(self, form: Form, scope: Scope) -> Iterator[fx.Effect]:
        """Translate the effect `form`, whose free variables are in `scope`."""
        match form.head or "and":
            case "and":
                for part in form.list_conjuncts():
                    yield from self.read_effects(part, scope)
            case "not":
                yield fx.Delete(self._read_written_fact(form.expect_list(form.expect_operands(1)[0]), scope))
            case "forall":
                with self._enter_quantifier(form, scope) as (over, inner_scope, body):
                    effects = tuple(self.read_effects(body, inner_scope))
                yield fx.ForAll(over, ex.ALWAYS, effects)
            case "when":
                condition, body = map(form.expect_list, form.expect_operands(2))
                yield fx.ForAll({}, self.read_condition(condition, scope), tuple(self.read_effects(body, scope)))
            case head if head in _ASSIGNMENTS and not self.predicates.get_spelling(head):
                yield self._read_assignment(form, scope)
            case _:
                yield fx.Add(self._read_written_fact(form, scope))

    def _read_written_fact(self, form: Form, scope: Scope) -> AtomPattern:
        pattern = self.read_pattern(form, self.predicates, scope)
        self.check_writable(form, pattern[0])
        return pattern

    def _read_assignment(self, form: Form, scope: Scope) -> fx.Effect:
        target, operand = form.expect_operands(2)
        target = target if isinstance(target, Form) else form.create_list(target)
        amount = self.read_number(form, operand, scope)
        if target.head == TOTAL_COST:
            if form.head != "increase" or is_negated(amount):
                form.raise_error("(total-cost) can only be increased, by a number that is not negative")
            self.declare_signature(target, self.functions)  # some domains omit its declaration
        pattern = self.read_pattern(target, self.functions, scope)
        if form.head in ("increase", "decrease"):
            return fx.Increase(pattern, amount if form.head == "increase" else _negate_number(amount))
        if form.head != "assign":
            amount = ex.Arithmetic(
                (self.read_number(form, target, scope), amount), "*" if form.head == "scale-up" else "/"
            )
        return fx.Assign(pattern, amount)

    def _is_numeric(self, token: Any) -> bool:
        if isinstance(token, Form):
            return True
        return not self.objects.get_spelling(token) and (is_number(token) or bool(self.functions.get_spelling(token)))

    @contextmanager
    def _enter_quantifier(self, form: Form, scope: Scope) -> Iterator[tuple[ex.Variables, Scope, Form]]:
        declared, body = map(form.expect_list, form.expect_operands(2))
        over, inner_scope = {}, dict(scope)
        used_names = [] if self._durative_variables is None else self._durative_variables
        for name, objects in self.read_variables(declared).items():
            inner_scope[name.lower()] = make_unique_name(name, [*scope.values(), *inner_scope.values(), *used_names])
            used_names.append(inner_scope[name.lower()])
            over[inner_scope[name.lower()]] = objects
        outer_count, self._binding_count = self._binding_count, self._binding_count * math.prod(map(len, over.values()))
        if self._binding_count > MAX_BINDINGS:
            form.raise_error(f"this `{form.head}` has more than the limit of {MAX_BINDINGS:,} cases")
        yield over, inner_scope, body
        self._binding_count = outer_count

    def _resolve_type(self, form: Form, token: Any) -> str:
        is_root = form.expect_symbol(token).lower() == "object" and not self.types.get_spelling(token)
        return self.types.declare_symbol(form, token, set()) if is_root else self.types.resolve_name(form, token)

    def _list_members(self, type_names: frozenset[str]) -> TypedObjects:
        subtypes = set(type_names)
        if (root := self.types.get_spelling("object")) in type_names and not self.types.definitions[root] - {root}:
            subtypes |= self.types.definitions.keys()
        while added := {name for name, parents in self.types.definitions.items() if parents & subtypes} - subtypes:
            subtypes |= added
        members = TypedObjects(
            name for name, object_types in self.objects.definitions.items() if object_types & subtypes
        )
        members.type_name, members.open_types = " or ".join(sorted(type_names)), frozenset(subtypes)
        return members


def make_unique_name(name: str, used_names: Container[str]) -> str:
    """Return `name`, with as many primes appended as are needed to differ from all `used_names`."""
    while name in used_names:
        name += "'"
    return name


def build_scope(variables: Iterable[str]) -> Scope:
    """Return the scope in which each of `variables` keeps its name."""
    return {name.lower(): name for name in variables}


def is_number(token: Any) -> bool:
    """Return whether `token` is a numeric literal."""
    return isinstance(token, str) and _NUMBER.fullmatch(token) is not None


def parse_number(form: Form, token: Any) -> float:
    """Parse `token` as a finite number, or raise InputError at `form`."""
    if not is_number(form.expect_symbol(token)) or math.isinf(float(token)):
        hint = "; continuous effects are not supported" if token.lower() == "#t" else ""
        form.raise_error(f"expected a number, found {token!r}{hint}")
    return float(token)


def is_negated(amount: ex.Expression) -> bool:
    """Return whether `amount` is a negative number, or the negation of an expression."""
    if isinstance(amount, ex.Arithmetic):
        return amount.symbol == "-" and amount.operands[0] is _ZERO
    return isinstance(amount, ex.Constant) and amount.value < 0


def _negate_number(amount: ex.Expression) -> ex.Expression:
    return ex.Constant(-amount.value) if isinstance(amount, ex.Constant) else ex.Arithmetic((_ZERO, amount), "-")
