"""External functions: a cost or a duration that the user's Python code computes. It is imported on first use."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from numbers import Real
from typing import Any

from habitree.common.errors import InputError
from habitree.common.plugins import resolve_reference
from habitree.domains.logic.expressions import Expression, UndefinedError
from habitree.domains.logic.state import Binding, Facts, format_atom, ground_pattern


@dataclass(frozen=True, slots=True)
class ExternalFunction(Expression):
    """A number that a user's function returns, given the state and the objects. None means undefined.

    Attributes:
        reference: The function, as `package.module:name`.
        arguments: The variables whose objects are passed after the state.
        module_directories: The directories in which to search for the module.
    """

    reference: str
    arguments: tuple[str, ...]
    module_directories: tuple[str, ...] = ()

    def evaluate(self, state: Facts, binding: Binding) -> float:
        function = _import_function(self.reference, self.module_directories)
        result = function(state, *ground_pattern(self.arguments, binding))
        if result is None:
            raise UndefinedError(f"{self.format_text(binding)} has no value")
        if not isinstance(result, Real):
            raise InputError(f"{self.format_text(binding)} must return a number or None, but returned {result!r}")
        return float(result)

    def format_text(self, binding: Binding) -> str:
        return format_atom((self.reference, *ground_pattern(self.arguments, binding)))

    def get_free_variables(self) -> set[str]:
        return set(self.arguments)


@cache
def _import_function(reference: str, directories: tuple[str, ...]) -> Callable[..., Any]:
    function: Callable[..., Any] = resolve_reference(reference, directories=directories)
    if not callable(function):
        raise InputError(f"{reference!r} is not a function")
    return function
