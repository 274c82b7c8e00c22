"""An interpreter for expressions over messages, arguments and tables, in a subset of Python's syntax."""

import ast
import math
import operator
import re
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from habitree.common.errors import InputError, describe_unknown
from habitree.domains.formats.yaml.expression_parser import MAX_LENGTH, is_too_deep

Variables = Mapping[str, Any]
Evaluator = Callable[[Variables], Any]


class EvaluationError(ValueError):
    """An expression cannot be evaluated for the given variables, for example with an index out of range."""


def to_number(value: Any) -> float:
    """Convert `value` to a number, or raise EvaluationError. Tables and arguments hold numbers as strings."""
    try:
        return value if isinstance(value, int) else float(value)
    except (TypeError, ValueError):
        raise EvaluationError(f"expected a number, found {str(value)[:40]!r}") from None


def to_bool(value: Any) -> bool:
    """Convert `value` to a boolean, parsing "true" and "false". NaN raises EvaluationError."""
    if isinstance(value, str) and value.lower() in ("true", "false"):
        return value.lower() == "true"
    if isinstance(value, float) and math.isnan(value):
        raise EvaluationError("expected a boolean, found NaN")
    return bool(value)


def to_text(value: Any) -> str:
    """Format `value`, a float with at most 15 significant digits."""
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def compute_yaw(q: Any) -> float:
    """Return the yaw of the quaternion `q`, in radians."""
    return math.atan2(2 * (q.w * q.z + q.x * q.y), q.w**2 + q.x**2 - q.y**2 - q.z**2)


def create_quaternion(heading: float) -> dict[str, float]:
    """Return the fields of the quaternion for a yaw of `heading` radians."""
    return {"x": 0.0, "y": 0.0, "z": math.sin(heading / 2), "w": math.cos(heading / 2)}


def _list_valid_ranges(scan: Any) -> list[float]:
    """Return the valid ranges of `scan`. By REP 117, -inf is too near to measure, and +inf is clear to `range_max`."""
    low, high = scan.range_min, scan.range_max
    ranges = scan.ranges if hasattr(scan, "ranges") else [scan.range]
    return [r if math.isfinite(r) else high if r > 0 else 0.0 for r in ranges if low <= r <= high or math.isinf(r)]


def _wrap_numeric(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: function(*map(to_number, values))


def _wrap_extremum(function: Callable[..., float]) -> Callable[..., float]:
    """Wrap `min` or `max` to ignore NaN. The built-in's result depends on the index of the NaN."""
    return lambda *values: function(n for n in map(to_number, values[0] if len(values) == 1 else values) if n == n)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{
        name: _wrap_numeric(getattr(math, name))
        for name in ("sin", "cos", "atan2", "hypot", "sqrt", "radians", "degrees")
    },
    "abs": _wrap_numeric(abs),
    "round": _wrap_numeric(round),
    "min": _wrap_extremum(min),
    "max": _wrap_extremum(max),
    "sum": lambda values: sum(map(to_number, values)),
    "any": lambda values: any(map(to_bool, values)),
    "all": lambda values: all(map(to_bool, values)),
    "len": len,
    "index": lambda values, item: list(values).index(item),
    "identifier": lambda value: re.sub(r"\W", "_", to_text(value), flags=re.ASCII),
    "yaw": compute_yaw,
    "quaternion": _wrap_numeric(create_quaternion),
    "nearest": lambda scan: min(_list_valid_ranges(scan)),
}
CONSTANTS = {"true": True, "false": False, "pi": math.pi}


def _wrap_comparison(compare: Callable[[float, float], bool]) -> Callable[[Any, Any], bool]:
    def compare_numbers(a: Any, b: Any) -> bool:
        if math.isnan(a := to_number(a)) or math.isnan(b := to_number(b)):
            raise EvaluationError("NaN cannot be compared")
        return compare(a, b)

    return compare_numbers


def _is_equal(a: Any, b: Any) -> bool:
    if isinstance(a, bool) or isinstance(b, bool):
        return to_bool(a) == to_bool(b)
    return bool(a == b if isinstance(a, str) == isinstance(b, str) else to_number(a) == to_number(b))


def _is_member(item: Any, container: Any) -> bool:
    if isinstance(container, str | dict):
        return to_text(item) in container
    return any(_is_equal(item, element) for element in container)


def _get_item(container: Any, key: Any) -> Any:
    if isinstance(container, dict):
        if to_text(key) not in container:
            raise EvaluationError(describe_unknown("entry", to_text(key), container))
        return container[to_text(key)]
    return _to_builtin(container[key if isinstance(key, slice) else int(to_number(key))])


def _create_slice(*bounds: Any) -> slice:
    return slice(*(bound and int(to_number(bound)) for bound in bounds))


def _get_field(container: Any, name: str) -> Any:
    if isinstance(container, dict):
        return _get_item(container, name)
    if not hasattr(container, "get_fields_and_field_types"):
        raise EvaluationError(f"{str(container)[:40]!r} has no field {name!r}")
    return _to_builtin(getattr(container, name))


def _to_builtin(value: Any) -> Any:
    """Convert NumPy arrays, NumPy scalars and octets to built-in types."""
    return value[0] if isinstance(value, bytes) else value.tolist() if hasattr(value, "dtype") else value


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: _wrap_numeric(operator.add),
    ast.Sub: _wrap_numeric(operator.sub),
    ast.Mult: _wrap_numeric(operator.mul),
    ast.Div: _wrap_numeric(operator.truediv),
    ast.FloorDiv: _wrap_numeric(operator.floordiv),
    ast.Mod: _wrap_numeric(operator.mod),
    ast.Pow: _wrap_numeric(math.pow),
    ast.BitAnd: _wrap_numeric(lambda a, b: int(a) & int(b)),
    ast.USub: _wrap_numeric(operator.neg),
    ast.UAdd: to_number,
    ast.Not: lambda value: not to_bool(value),
    ast.Lt: _wrap_comparison(operator.lt),
    ast.LtE: _wrap_comparison(operator.le),
    ast.Gt: _wrap_comparison(operator.gt),
    ast.GtE: _wrap_comparison(operator.ge),
    ast.Eq: _is_equal,
    ast.NotEq: lambda a, b: not _is_equal(a, b),
    ast.In: _is_member,
    ast.NotIn: lambda a, b: not _is_member(a, b),
}


class Expression:
    """A validated expression. Calling it with a mapping of variables returns its value or raises EvaluationError.

    Args:
        source: The expression's text.
        variable_names: The variables that it may use.

    Raises:
        InputError: If `source` is malformed, exceeds a limit, or uses an unknown name or unsupported syntax.
    """

    def __init__(self, source: str, variable_names: Collection[str]) -> None:
        self.source = " ".join(source.splitlines()).strip()
        if len(source) > MAX_LENGTH:
            raise InputError(f"the expression has {len(source):,} characters, over the limit of {MAX_LENGTH:,}")
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self.tree = ast.parse(self.source, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise InputError(f"cannot parse {self.source[:80]!r}: {getattr(error, 'msg', error)}") from None
        if is_too_deep(self.tree):
            raise InputError("the expression is nested too deeply")
        self._evaluate = _compile_node(self.tree, set(variable_names))

    def __call__(self, variables: Variables) -> Any:
        try:
            return self._evaluate(variables)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise EvaluationError(f"{self.source}: {error}") from None


def _compile_node(node: ast.expr | None, variable_names: set[str]) -> Evaluator:
    def compile_call(function: Callable[..., Any], *operands: ast.expr | None) -> Evaluator:
        parts = [_compile_node(operand, variable_names) for operand in operands]
        return lambda variables: function(*[part(variables) for part in parts])

    match node:
        case None:
            return lambda _: None
        case ast.Constant(value) if isinstance(value, str | int | float):
            return lambda _: value
        case ast.Name(name) if name in variable_names:
            return lambda variables: variables[name]
        case ast.Name(name) if name in CONSTANTS:
            return lambda _: CONSTANTS[name]
        case ast.Name(name):
            raise InputError(describe_unknown("name", name, sorted(variable_names)))
        case ast.Attribute(container, name) if not name.startswith("_"):
            return compile_call(lambda value: _get_field(value, name), container)
        case ast.Subscript(container, key):
            return compile_call(_get_item, container, key)
        case ast.Slice(lower, upper, step):
            return compile_call(_create_slice, lower, upper, step)
        case ast.List(items) | ast.Tuple(items):
            return compile_call(lambda *values: list(values), *items)
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return compile_call(_OPERATORS[type(op)], left, right)
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            return compile_call(_OPERATORS[type(sign)], operand)
        case ast.Compare(left, ops, comparators) if all(type(child) in _OPERATORS for child in ops):
            functions = [_OPERATORS[type(op)] for op in ops]
            return compile_call(lambda *terms: all(map(operator.call, functions, terms, terms[1:])), left, *comparators)
        case ast.BoolOp(boolean_operator, operands):
            combine = all if isinstance(boolean_operator, ast.And) else any
            parts = [_compile_node(child, variable_names) for child in operands]
            return lambda variables: combine(to_bool(part(variables)) for part in parts)
        case ast.IfExp(test, body, orelse):
            condition, if_true, if_false = (_compile_node(child, variable_names) for child in (test, body, orelse))
            return lambda variables: (if_true if to_bool(condition(variables)) else if_false)(variables)
        case ast.Call(ast.Name(name), arguments, []):
            if name not in FUNCTIONS:
                raise InputError(describe_unknown("function", name, FUNCTIONS))
            return compile_call(FUNCTIONS[name], *arguments)
        case ast.GeneratorExp(item, [loop]) | ast.ListComp(item, [loop]) if isinstance(loop.target, ast.Name):
            return _compile_loop(item, loop.target.id, loop, variable_names)
    raise InputError(f"{ast.unparse(node)!r} is not supported in a binding's expression")


def _compile_loop(item: ast.expr, variable: str, loop: ast.comprehension, variable_names: set[str]) -> Evaluator:
    evaluate_iterable = _compile_node(loop.iter, variable_names)
    evaluate_item, *conditions = (_compile_node(each, variable_names | {variable}) for each in (item, *loop.ifs))

    def iterate_values(variables: Variables) -> Iterator[Any]:
        scope = dict(variables)
        for scope[variable] in map(_to_builtin, evaluate_iterable(variables)):
            if all(to_bool(condition(scope)) for condition in conditions):
                yield evaluate_item(scope)

    return lambda variables: list(iterate_values(variables))
