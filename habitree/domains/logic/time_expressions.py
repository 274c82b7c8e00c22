"""The expression `now`. Time is part of no state: the executive supplies it through a context variable."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import NamedTuple

from habitree.domains.logic.expressions import Arithmetic, Comparison, Expression, UndefinedError
from habitree.domains.logic.state import Binding, Facts

NOW = "now"
POLL_INTERVAL = 0.01  # seconds between two evaluations of a comparison that is not linear in `now`
CROSSING_DELAY = 1e-6  # seconds after equality, at which a comparison is evaluated again


class Instant(NamedTuple):
    """The time at which expressions are evaluated.

    Attributes:
        time: The value of `now`, in seconds.
        wake_at: Receives the next time at which a comparison may change.
    """

    time: float
    wake_at: Callable[[float], None] = lambda _: None


current_instant: ContextVar[Instant | None] = ContextVar("current_instant", default=None)


def call_at_time[T](time: float, function: Callable[..., T], *arguments: object) -> T:
    """Return `function(*arguments)`, during which `now` is `time`."""
    token = current_instant.set(Instant(time))
    try:
        return function(*arguments)
    finally:
        current_instant.reset(token)


@dataclass(frozen=True, slots=True)
class Now(Expression):
    """The seconds on the executive's clock. It is undefined outside an executive."""

    def evaluate(self, state: Facts, binding: Binding) -> float:
        if (instant := current_instant.get()) is None:
            raise UndefinedError(f"{NOW} has no value outside the executive")
        return instant.time

    def format_text(self, binding: Binding) -> str:
        return NOW


@dataclass(frozen=True, slots=True)
class TimeComparison(Comparison):
    """A comparison that reads `now`. Each evaluation reports when the result may change."""

    def evaluate(self, state: Facts, binding: Binding) -> bool:
        if instant := current_instant.get():
            try:
                self._request_evaluation(instant, state, binding)
            except UndefinedError:
                return False
        return Comparison.evaluate(self, state, binding)

    def _request_evaluation(self, instant: Instant, state: Facts, binding: Binding) -> None:
        difference = _compute_linear_form(Arithmetic(self.operands, "-"), state, binding)
        if difference is None:
            instant.wake_at(instant.time + POLL_INTERVAL)
        elif difference.slope:
            crossing_time = -difference.intercept / difference.slope
            if instant.time < crossing_time + CROSSING_DELAY:
                instant.wake_at(crossing_time if instant.time < crossing_time else crossing_time + CROSSING_DELAY)


def mentions_time(expression: Expression) -> bool:
    """Return whether `expression` contains `now`."""
    return isinstance(expression, Now) or any(map(mentions_time, getattr(expression, "operands", ())))


class _LinearForm(NamedTuple):
    """The function `slope * now + intercept`."""

    slope: float
    intercept: float


def _compute_linear_form(expression: Expression, state: Facts, binding: Binding) -> _LinearForm | None:
    """Return `expression` as a function of `now`, or None if that is not linear."""
    if isinstance(expression, Now):
        return _LinearForm(1.0, 0.0)
    if not mentions_time(expression):
        return _LinearForm(0.0, expression.evaluate(state, binding))
    if not isinstance(expression, Arithmetic):
        return None
    match expression.symbol, [_compute_linear_form(operand, state, binding) for operand in expression.operands]:
        case "+", [_LinearForm() as left, _LinearForm() as right]:
            return _LinearForm(left.slope + right.slope, left.intercept + right.intercept)
        case "-", [_LinearForm() as left, _LinearForm() as right]:
            return _LinearForm(left.slope - right.slope, left.intercept - right.intercept)
        case "*", [_LinearForm(0, factor), _LinearForm() as form] | [_LinearForm() as form, _LinearForm(0, factor)]:
            return _LinearForm(form.slope * factor, form.intercept * factor)
        case "/", [_LinearForm() as form, _LinearForm(0, divisor)] if divisor:
            return _LinearForm(form.slope / divisor, form.intercept / divisor)
    return None
