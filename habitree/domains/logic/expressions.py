"""Conditions and numeric expressions, shared by the planner, the executive's checks and the symbolic world."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

from habitree.domains.logic.objects import Variables as Variables
from habitree.domains.logic.state import AtomPattern, Binding, Facts, format_atom, format_fact, ground_pattern

COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip
OPERATORS: dict[str, Callable[..., Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "min": min, "max": max, "abs": abs,
}  # fmt: skip
AGGREGATES: dict[str, Callable[[Iterable[Any]], Any]] = {"all": all, "any": any, "sum": sum}


class UndefinedError(ArithmeticError):
    """A numeric expression has no result: it reads a value that was never set, or divides by zero."""


def iterate_bindings(variables: Variables, binding: Binding) -> Iterator[Binding]:
    """Yield `binding` extended with each assignment of `variables`. The same dictionary is updated and yielded."""
    extended = dict(binding)
    for objects in product(*variables.values()):
        extended.update(zip(variables, objects, strict=True))
        yield extended


def iterate_quantifier_bindings(state: Facts, variables: Variables, binding: Binding) -> Iterator[Binding]:
    """Return the bindings of a quantifier over the objects that `variables` have in `state`.

    If `state` has a `watch` method, that method wraps the iterator, so that it can enforce a timeout.
    """
    bindings = iterate_bindings(state.objects.resolve_variables(variables), binding)
    return state.watch(bindings) if hasattr(state, "watch") else bindings


class Expression(ABC):
    """An expression that evaluates to a truth value, a number or an object."""

    __slots__ = ()

    @abstractmethod
    def evaluate(self, state: Facts, binding: Binding) -> Any:
        """Evaluate the expression.

        Args:
            state: The facts and values to read.
            binding: The object of each free variable.

        Returns:
            A boolean, a number or the name of an object.

        Raises:
            UndefinedError: A numeric expression has no result.
        """

    @abstractmethod
    def format_text(self, binding: Binding) -> str:
        """Format the expression in scenario syntax, with the variables of `binding` replaced by their objects."""

    def get_free_variables(self) -> set[str]:
        """Return the free variables."""
        return set()

    def get_conjuncts(self) -> tuple["Expression", ...]:
        """Return the conditions whose conjunction is this condition."""
        return (self,)

    def list_patterns(self) -> list[AtomPattern]:
        """Return the patterns of the facts and values that the expression reads."""
        return []

    def explain_failure(self, state: Facts, binding: Binding) -> str:
        """Describe the first false conjunct of a condition that is false in `state` under `binding`."""
        return f"{self.format_text(binding)} does not hold"


@dataclass(frozen=True, slots=True)
class Constant(Expression):
    """A number or a truth value."""

    value: float

    def evaluate(self, state: Facts, binding: Binding) -> float:
        return self.value

    def format_text(self, binding: Binding) -> str:
        return str(self.value) if isinstance(self.value, bool) else f"{self.value:g}"


@dataclass(frozen=True, slots=True)
class Term(Expression):
    """An object or a variable."""

    name: str

    def evaluate(self, state: Facts, binding: Binding) -> str:
        return binding.get(self.name, self.name)

    def format_text(self, binding: Binding) -> str:
        return binding.get(self.name, self.name).lstrip("?")

    def get_free_variables(self) -> set[str]:
        return {self.name} if self.name.startswith("?") else set()


@dataclass(frozen=True, slots=True)
class TypeTest(Expression):
    """A type test: whether `term` is one of `objects`, which are the instances of the type `type_name`."""

    term: Term
    type_name: str
    objects: frozenset[str]

    def evaluate(self, state: Facts, binding: Binding) -> bool:
        return self.term.evaluate(state, binding) in self.objects

    def format_text(self, binding: Binding) -> str:
        return f"{self.term.format_text(binding)} in {self.type_name}"

    def get_free_variables(self) -> set[str]:
        return self.term.get_free_variables()


@dataclass(frozen=True, slots=True)
class _Lookup(Expression, ABC):
    pattern: AtomPattern

    def list_patterns(self) -> list[AtomPattern]:
        return [self.pattern]

    def format_text(self, binding: Binding) -> str:
        return format_atom(ground_pattern(self.pattern, binding))

    def get_free_variables(self) -> set[str]:
        return {term for term in self.pattern if term.startswith("?")}


@dataclass(frozen=True, slots=True)
class Fact(_Lookup):
    """A predicate, which is true if the state contains the grounded `pattern`."""

    def evaluate(self, state: Facts, binding: Binding) -> bool:
        return state.get(ground_pattern(self.pattern, binding)) is not None


@dataclass(frozen=True, slots=True)
class Value(_Lookup):
    """A numeric fluent, which evaluates to the state's number for the grounded `pattern`."""

    def evaluate(self, state: Facts, binding: Binding) -> float:
        value = state.get(ground_pattern(self.pattern, binding))
        if value is None:
            raise UndefinedError(f"{self.format_text(binding)} has no value")
        return value


@dataclass(frozen=True, slots=True)
class _Compound(Expression, ABC):
    operands: tuple[Expression, ...]

    def get_free_variables(self) -> set[str]:
        return {variable for operand in self.operands for variable in operand.get_free_variables()}

    def list_patterns(self) -> list[AtomPattern]:
        return [pattern for operand in self.operands for pattern in operand.list_patterns()]

    def _format_operands(self, binding: Binding, bracketed_types: tuple[type, ...]) -> list[str]:
        """Format each operand, in parentheses if it is an instance of `bracketed_types`."""
        texts = [(operand.format_text(binding), isinstance(operand, bracketed_types)) for operand in self.operands]
        return [f"({text})" if is_bracketed else text for text, is_bracketed in texts]


@dataclass(frozen=True, slots=True)
class Not(_Compound):
    """The negation of the only operand."""

    def evaluate(self, state: Facts, binding: Binding) -> bool:
        return not self.operands[0].evaluate(state, binding)

    def format_text(self, binding: Binding) -> str:
        return f"not {self._format_operands(binding, (And, Or))[0]}"

    def explain_failure(self, state: Facts, binding: Binding) -> str:
        return f"{self.operands[0].format_text(binding)} holds"


@dataclass(frozen=True, slots=True)
class And(_Compound):
    """The conjunction of the operands."""

    def evaluate(self, state: Facts, binding: Binding) -> bool:
        for operand in self.operands:  # noqa: SIM110 - twice as fast as all()
            if not operand.evaluate(state, binding):
                return False
        return True

    def format_text(self, binding: Binding) -> str:
        return " and ".join(self._format_operands(binding, (Or,)))

    def get_conjuncts(self) -> tuple[Expression, ...]:
        return tuple(conjunct for operand in self.operands for conjunct in operand.get_conjuncts())

    def explain_failure(self, state: Facts, binding: Binding) -> str:
        return next(part for part in self.operands if not part.evaluate(state, binding)).explain_failure(state, binding)


@dataclass(frozen=True, slots=True)
class Or(_Compound):
    """The disjunction of the operands."""

    def evaluate(self, state: Facts, binding: Binding) -> bool:
        return any(operand.evaluate(state, binding) for operand in self.operands)

    def format_text(self, binding: Binding) -> str:
        return " or ".join(self._format_operands(binding, ()))


@dataclass(frozen=True, slots=True)
class Comparison(_Compound):
    """A comparison of two numbers or two objects by `symbol`. It is false if either number is undefined."""

    symbol: str

    def evaluate(self, state: Facts, binding: Binding) -> bool:
        left, right = self.operands
        try:
            return COMPARISONS[self.symbol](left.evaluate(state, binding), right.evaluate(state, binding))
        except UndefinedError:
            return False

    def format_text(self, binding: Binding) -> str:
        return f" {self.symbol} ".join(self._format_operands(binding, ()))

    def explain_failure(self, state: Facts, binding: Binding) -> str:
        try:
            values = [(operand, operand.evaluate(state, binding)) for operand in self.operands]
        except UndefinedError as error:
            return str(error)
        reason = Expression.explain_failure(self, state, binding)
        for operand, value in values:
            if isinstance(operand, Value):
                return f"{reason}, as {format_fact(ground_pattern(operand.pattern, binding), value)}"
        return reason


@dataclass(frozen=True, slots=True)
class Arithmetic(_Compound):
    """The function `OPERATORS[symbol]`, applied to the operands."""

    symbol: str

    def evaluate(self, state: Facts, binding: Binding) -> Any:
        try:
            return OPERATORS[self.symbol](*(operand.evaluate(state, binding) for operand in self.operands))
        except ZeroDivisionError:
            raise UndefinedError(f"{self.format_text(binding)} divides by zero") from None

    def format_text(self, binding: Binding) -> str:
        if self.symbol.isalpha():
            return f"{self.symbol}({', '.join(self._format_operands(binding, ()))})"
        return f" {self.symbol} ".join(self._format_operands(binding, (Arithmetic,)))


@dataclass(frozen=True, slots=True)
class Aggregate(_Compound):
    """`all`, `any` or `sum` of the first operand, over the bindings of `over` that satisfy the second."""

    symbol: str
    over: Variables
    clauses_text: str  # the `for` clauses as written

    def evaluate(self, state: Facts, binding: Binding) -> Any:
        body, where = self.operands
        bindings = iterate_quantifier_bindings(state, self.over, binding)
        values = (body.evaluate(state, inner) for inner in bindings if where.evaluate(state, inner))
        return AGGREGATES[self.symbol](values)

    def format_text(self, binding: Binding) -> str:
        outer_binding = {name: value for name, value in binding.items() if name not in self.over}
        body, where = self._format_operands(outer_binding, ())
        return f"{self.symbol}({body} {self.clauses_text}{'' if self.operands[1] is ALWAYS else f' if {where}'})"

    def get_free_variables(self) -> set[str]:
        return _Compound.get_free_variables(self) - set(self.over)


ALWAYS = Constant(True)


def build_conjunction(conditions: list[Expression]) -> Expression:
    """Return the conjunction of `conditions`, which is `ALWAYS` if there are none."""
    if len(conditions) == 1:
        return conditions[0]
    return And(tuple(conditions)) if conditions else ALWAYS
