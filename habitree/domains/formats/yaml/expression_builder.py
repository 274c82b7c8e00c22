"""Translates syntax trees into conditions, numbers, effects and calls, and type-checks them."""

import ast
import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from habitree.common.errors import describe_unknown
from habitree.common.formatting import add_article, format_count
from habitree.domains.formats.yaml.document import Document, KeyPath
from habitree.domains.formats.yaml.expression_parser import (
    ExpressionSyntaxError,
    format_node,
    get_name,
    parse_expression,
    split_commas,
)
from habitree.domains.formats.yaml.schema import Params, ProblemSection
from habitree.domains.formats.yaml.symbol_table import DERIVED_KIND, SHARED_RESOURCE_KIND, SymbolTable
from habitree.domains.logic import effects as fx
from habitree.domains.logic import expressions as ex
from habitree.domains.logic.data import DataArgument
from habitree.domains.logic.derived import DerivedFact
from habitree.domains.logic.query import MAX_BINDINGS
from habitree.domains.logic.state import Atom, AtomPattern, State
from habitree.domains.logic.time_expressions import NOW, Now, TimeComparison, mentions_time
from habitree.domains.logic.unknown import build_marker, rewrite_condition

_SYMBOLS: dict[type, str] = {
    ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=",
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/",
}  # fmt: skip
_ASSIGNMENT = re.compile(r"(\w+(?:-+\w+)* ?(?:\([^()]*\))?) ?([-+]?)=(?!=)(.*)")
_ZERO = ex.Constant(0.0)


@dataclass(frozen=True)
class ExpressionBuilder:
    """Translates the expressions at one key of a file.

    It reports each error and continues with a placeholder, so that one pass finds all errors.

    Attributes:
        symbols: The domain's symbol table.
        report_error: Receives the message of each error.
        scope: The type of each variable in scope.
        allows_events: Whether an action is valid as a condition, meaning that it has just ended.
        allows_time: Whether `now` is valid, because only the executive evaluates the expressions.
        iteration_count: The total number of iterations of the enclosing loops.
        loop_sizes: The total number of iterations of each loop that has been translated.
        named_objects: The objects that the translated expressions name.
    """

    symbols: SymbolTable
    report_error: Callable[[str], None]
    scope: Params = field(default_factory=dict)
    allows_events: bool = False
    allows_time: bool = False
    iteration_count: int = 1
    loop_sizes: list[int] = field(default_factory=list)
    named_objects: set[str] = field(default_factory=set)

    def parse_conditions(self, text: str) -> list[ex.Expression]:
        """Translate the comma-separated conditions in `text`. One that depends on an unknown fact does not hold."""
        conditions, names = (
            [self._build_condition(node) for node in self._parse_list(text)],
            self.symbols.uncertain_names,
        )
        return [rewrite_condition(condition, names) for condition in conditions] if names else conditions

    def parse_conjunction(self, text: str) -> ex.Expression:
        """Translate the comma-separated conditions in `text` into their conjunction."""
        return ex.build_conjunction(self.parse_conditions(text))

    def parse_number(self, text: str) -> ex.Expression:
        """Translate the single numeric expression in `text`."""
        node = self._parse_single(text, "one number; write decimals with a point")
        return self._build_number(node) if node else _ZERO

    def parse_effects(self, text: str) -> Iterator[fx.Effect]:
        """Translate the comma-separated effects in `text`."""
        for part in split_commas(text):
            if match := _ASSIGNMENT.fullmatch(part):
                target, sign, amount = match.groups()
                for node in self._parse_list(target):
                    pattern, number = self._build_pattern(node, "value"), self.parse_number(amount)
                    self._record_timestamp(pattern, number)
                    signed = ex.Arithmetic((_ZERO, number), "-") if sign == "-" else number
                    yield fx.Increase(pattern, signed) if sign else fx.Assign(pattern, number)
            else:
                for node in self._parse_list(part):
                    yield from self._build_effects(node)

    def parse_facts(self, text: str) -> list[fx.Effect]:
        """Translate the comma-separated facts in `text`, or `all(...)` of facts, into the effects that add them."""
        effects = list(self.parse_effects(text))
        if all(map(_is_addition, effects)):
            return effects
        self.report_error(f"expected facts, with no `not` and no value, found {text.strip()!r}")
        return []

    def parse_calls(self, text: str) -> list[Atom]:
        """Translate the comma-separated calls of actions and tasks in `text`."""
        return [self._build_pattern(node, "action", "task") for node in self._parse_list(text)]

    def parse_shared_resources(self, text: str) -> list[AtomPattern]:
        """Translate the comma-separated shared resources in `text`."""
        return [self._build_pattern(node, SHARED_RESOURCE_KIND) for node in self._parse_list(text)]

    def parse_agents(self, text: str) -> list[str]:
        """Translate the comma-separated agents in `text` into objects and variables."""
        return [self._resolve_argument(node, "agent", "the agent of an action") for node in self._parse_list(text)]

    def parse_skill(self, text: str) -> tuple[str | None, tuple[ex.Expression, ...]]:
        """Translate a skill call into its name, which the world validates, and its objects, numbers and data."""
        node = self._parse_single(text, "one skill")
        name, arguments = _split_call(node) if node else (None, [])
        if node and name is None:
            self._report_unexpected(node, "a skill, such as drive_to(there)")
        return name, tuple(self._build_operand(argument) for argument in arguments)

    def _parse_list(self, text: str) -> Iterator[ast.expr]:
        for part in split_commas(text):
            try:
                yield parse_expression(part, self.symbols.split_operands, self.symbols.is_run_time_object)
            except ExpressionSyntaxError as error:
                self.report_error(str(error))

    def _parse_single(self, text: str, expected: str) -> ast.expr | None:
        if len(list(split_commas(text))) != 1:
            self.report_error(f"expected {expected}, found {text.strip()!r}")
            return None
        return next(self._parse_list(text), None)

    def _report_unexpected(self, node: ast.AST, expected: str) -> None:
        self.report_error(f"expected {expected}, found {format_node(node)!r}")

    def _build_condition(self, node: ast.expr) -> ex.Expression:
        match node:
            case ast.BoolOp(op, values):
                return (ex.And if isinstance(op, ast.And) else ex.Or)(tuple(map(self._build_condition, values)))
            case ast.UnaryOp(ast.Not(), operand):
                return ex.Not((self._build_condition(operand),))
            case ast.Compare(left, ops, comparators) if all(type(op) in _SYMBOLS for op in ops):
                sides = zip(ops, [left, *comparators], comparators, strict=False)
                comparisons = [self._build_comparison(_SYMBOLS[type(op)], lhs, rhs) for op, lhs, rhs in sides]
                return ex.build_conjunction(comparisons)
            case ast.Call(ast.Name("all" | "any" as symbol), [ast.GeneratorExp() as loop], []):
                inner, over, where, clauses_text = self._build_loop(loop)
                return ex.Aggregate((inner._build_condition(loop.elt), where), symbol, over, clauses_text)
            case ast.Name() if (word := str(get_name(node)).lower()) in ("true", "false"):
                return ex.Constant(word == "true")
        if stratum := self.symbols.strata.get(_split_call(node)[0] or ""):
            return DerivedFact(self._build_pattern(node, DERIVED_KIND), stratum)
        kinds = ("fact", "action") if self.allows_events else ("fact",)
        return ex.Fact(self._build_pattern(node, *kinds))

    def _build_comparison(self, symbol: str, left: ast.expr, right: ast.expr) -> ex.Expression:
        if not (self._is_object(left) or self._is_object(right)):
            numbers = self._build_number(left), self._build_number(right)
            return (TimeComparison if any(map(mentions_time, numbers)) else ex.Comparison)(numbers, symbol)
        if symbol not in ("==", "!="):
            self.report_error(f"objects can be compared with == and != only, not with {symbol}")
        (first, first_type), (second, second_type) = self._resolve_term(left), self._resolve_term(right)
        is_assignable = self.symbols.is_assignable
        if not (is_assignable(first_type, second_type) or is_assignable(second_type, first_type)):
            operands = f"{format_node(left)} ({first_type}) and {format_node(right)} ({second_type})"
            self.report_error(f"{operands} can never be the same")
        return ex.Comparison((ex.Term(first), ex.Term(second)), symbol)

    def _build_operand(self, node: ast.expr) -> ex.Expression:
        signature = self.symbols.signatures.get(_split_call(node)[0] or "")
        is_misspelt = (
            not signature and isinstance(node, ast.Call) and _split_call(node)[0] not in (*ex.OPERATORS, *ex.AGGREGATES)
        )
        if is_misspelt and self.symbols.list_names("data"):
            return ex.Value(self._build_pattern(node, "value", "data"))
        if signature and signature.kind == "data" and not self._is_object(node):
            return DataArgument(self._build_pattern(node, "data"))
        is_name = isinstance(node, ast.Name) and signature is None and not self._is_now(node)
        return ex.Term(self._resolve_term(node)[0]) if is_name or self._is_object(node) else self._build_number(node)

    def _build_number(self, node: ast.expr) -> ex.Expression:
        match node:
            case ast.Constant(int() | float() as value):
                if abs(value) > 1e300:
                    self.report_error("this number is too large")
                    return _ZERO
                return ex.Constant(float(value))
            case ast.UnaryOp(ast.USub(), operand):
                number = self._build_number(operand)
                is_constant = isinstance(number, ex.Constant)
                return (
                    ex.Constant(-number.evaluate(State(), {})) if is_constant else ex.Arithmetic((_ZERO, number), "-")
                )
            case ast.BinOp(left, op, right) if type(op) in _SYMBOLS:
                return ex.Arithmetic((self._build_number(left), self._build_number(right)), _SYMBOLS[type(op)])
            case ast.Call(ast.Name("min" | "max" as symbol), [_, _, *_] as operands, []):
                return ex.Arithmetic(tuple(map(self._build_number, operands)), symbol)
            case ast.Call(ast.Name("abs"), [operand], []):
                return ex.Arithmetic((self._build_number(operand),), "abs")
            case ast.Call(ast.Name("sum"), [ast.GeneratorExp() as loop], []):
                inner, over, where, clauses_text = self._build_loop(loop)
                return ex.Aggregate((inner._build_number(loop.elt), where), "sum", over, clauses_text)
        if not self._is_now(node):
            return ex.Value(self._build_pattern(node, "value"))
        if not self.allows_time:
            self.report_error(f"planners have no clock, so `{NOW}` is valid only in procedures; let one assert a fact")
        return Now()

    def _is_now(self, node: ast.expr) -> bool:
        """Return whether `node` is the built-in `now`, which any declaration of that name hides."""
        is_declared = NOW in self.symbols.signatures or NOW in self.symbols.invalid_names
        return _split_call(node) == (NOW, []) and not (is_declared or self._is_object(node))

    def _record_timestamp(self, pattern: AtomPattern, amount: ex.Expression) -> None:
        if mentions_time(amount):
            self.symbols.timestamp_names.add(pattern[0])

    def _build_effects(self, node: ast.expr) -> Iterator[fx.Effect]:
        match node:
            case ast.BoolOp(ast.And(), parts) | ast.Tuple(parts):
                for part in parts:
                    yield from self._build_effects(part)
            case ast.UnaryOp(ast.Not(), operand):
                yield fx.Delete(self._build_pattern(operand, "fact"))
            case ast.Compare(target, [ast.Eq()], [amount]):
                pattern, number = self._build_pattern(target, "value"), self._build_number(amount)
                self._record_timestamp(pattern, number)
                yield fx.Assign(pattern, number)
            case ast.Call(ast.Name("all"), [ast.GeneratorExp() as loop], []):
                inner, over, where, _ = self._build_loop(loop)
                effects = tuple(inner._build_effects(loop.elt))
                if len(effects) > 1:
                    inner._record_loop(inner.iteration_count * len(effects))
                yield fx.ForAll(over, where, effects)
            case ast.Call(ast.Name("unknown"), [operand], []) if "unknown" not in self.symbols.signatures:
                pattern = self._build_pattern(operand, "fact")
                if not self.allows_time:
                    self.report_error("unknown(...) is valid only in `tell`, `assert` and `world.script`")
                elif pattern[0] in self.symbols.signatures and pattern[0] not in self.symbols.uncertain_names:
                    self.report_error(f"{pattern[0]} cannot become unknown, because no action `observes` it")
                yield fx.Add(AtomPattern(build_marker(pattern)))
            case _:
                yield fx.Add(self._build_pattern(node, "fact"))

    def _build_loop(self, loop: ast.GeneratorExp) -> tuple["ExpressionBuilder", ex.Variables, ex.Expression, str]:
        """Translate `... for x in type if condition` into its body's builder, its variables, filter and text."""
        params: Params = {}
        for clause in loop.generators:
            name, kind = get_name(clause.target), get_name(clause.iter)
            if name is None or kind is None:
                self._report_unexpected(clause, "`for name in type`")
                continue
            if kind not in self.symbols.parents and kind not in self.symbols.invalid_names:
                self.report_error(describe_unknown("type", kind, self.symbols.parents))
            params[name] = kind
        over = self.symbols.build_variables(params)
        iteration_count = self.iteration_count * math.prod(map(len, over.values()))
        self._record_loop(iteration_count)
        inner = replace(self, scope={**self.scope, **params}, iteration_count=iteration_count)
        filters = [inner._build_condition(test) for clause in loop.generators for test in clause.ifs]
        clauses_text = " ".join(f"for {name} in {kind}" for name, kind in params.items())
        return inner, over, ex.build_conjunction(filters), clauses_text

    def _record_loop(self, iteration_count: int) -> None:
        self.loop_sizes.append(iteration_count)
        if iteration_count > MAX_BINDINGS >= self.iteration_count:
            self.report_error(f"this loops over {iteration_count:,} cases; the limit is {MAX_BINDINGS:,}")

    def _build_pattern(self, node: ast.expr, *kinds: str) -> AtomPattern:
        name, arguments = _split_call(node)
        expected = " or ".join(kinds)
        signature = self.symbols.signatures.get(name or "")
        if name is None or name in ex.AGGREGATES or name in ex.OPERATORS:
            self._report_unexpected(node, f"{add_article(expected)}{', or a number' if kinds == ('value',) else ''}")
        elif name in self.symbols.invalid_names:
            pass
        elif signature is None:
            self.report_error(describe_unknown(expected, name, self.symbols.list_names(*kinds)))
        elif signature.kind not in kinds:
            self.report_error(f"{name!r} is {add_article(signature.kind)}, but {add_article(expected)} is needed here")
        elif self.allows_events and signature.kind == "action" and isinstance(node, ast.Name):
            pass  # a bare action name matches any arguments
        elif len(arguments) != len(signature.params):
            declaration = f"{name}({', '.join(f'{param}: {kind}' for param, kind in signature.params.items())})"
            arity = format_count(len(signature.params), "argument")
            self.report_error(f"{declaration} takes {arity}, but is given {len(arguments)}")
        else:
            pairs = zip(arguments, signature.params.items(), strict=True)
            terms = (self._resolve_argument(node, kind, f"{param!r} of {name}") for node, (param, kind) in pairs)
            return AtomPattern((name, *terms))
        return AtomPattern((name or "",))

    def _resolve_argument(self, node: ast.expr, expected: str, role: str) -> str:
        term, kind = self._resolve_term(node)
        if not self.symbols.is_assignable(kind, expected):
            self.report_error(
                f"{format_node(node)!r} is {add_article(kind)}, but {role} must be {add_article(expected)}"
            )
        return term

    def _is_object(self, node: ast.expr) -> bool:
        return (name := get_name(node)) in self.scope or name in self.symbols.objects

    def _resolve_term(self, node: ast.expr) -> tuple[str, str]:
        """Return the variable or object that `node` names, and its type. A variable shadows an object."""
        name = get_name(node)
        if name is None:
            self._report_unexpected(node, "the name of an object or a parameter")
        elif name in self.scope:
            return f"?{name}", self.scope[name]
        elif type_name := self.symbols.objects.get(name):
            self.named_objects.add(name)
            return name, type_name
        elif name not in self.symbols.invalid_names:
            role = "parameter or object" if self.scope else "object"
            self.report_error(describe_unknown(role, name, [*self.scope, *self.symbols.objects]))
        return "", ""


class SectionReader:
    """The base class of readers that translate the expressions in a scenario's sections.

    Args:
        section: The scenario's validated keys.
        document: Receives the diagnostics.
        symbols: The domain's symbol table.
    """

    def __init__(self, section: ProblemSection, document: Document, symbols: SymbolTable) -> None:
        self._section = section
        self._document = document
        self._symbols = symbols
        self.named_objects: set[str] = set()  # by the expressions translated so far

    def _create_builder(self, path: KeyPath, scope: Params, allows_events: bool = False) -> ExpressionBuilder:
        report_error = partial(self._document.report_error, path)
        return ExpressionBuilder(self._symbols, report_error, scope, allows_events, named_objects=self.named_objects)

    def _parse_all[T](
        self, parse: Callable[[ExpressionBuilder, str], Iterable[T]], texts: list[str], path: KeyPath, scope: Params
    ) -> Iterator[T]:
        """Translate each of `texts`, so that an error cites the line of its own list item."""
        for index, text in enumerate(texts):
            yield from parse(self._create_builder((*path, index), scope), text)

    def _read_condition(self, texts: list[str], path: KeyPath, scope: Params) -> ex.Expression:
        return ex.build_conjunction(list(self._parse_all(ExpressionBuilder.parse_conditions, texts, path, scope)))


def _is_addition(effect: fx.Effect) -> bool:
    return all(map(_is_addition, effect.effects)) if isinstance(effect, fx.ForAll) else isinstance(effect, fx.Add)


def _split_call(node: ast.expr) -> tuple[str | None, list[ast.expr]]:
    """Return the name and the arguments of `name(a, b)` or of a bare `name`."""
    if isinstance(node, ast.Call) and not node.keywords:
        return get_name(node.func), node.args
    return get_name(node), []
