"""The decorator with which a skill declares the exceptions that are ordinary failures."""

import inspect
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import wraps
from types import new_class
from typing import Any, cast

from habitree.common.errors import FailureError, InputError
from habitree.common.plugins import is_coroutine_function, is_generator_function


def fails_on[F: Callable[..., Any]](*exception_types: type[Exception]) -> Callable[[F], F]:
    """Decorate a skill, so that some exceptions fail its step instead of ending the run.

    The skill is a function, a generator, an `async def` or a class. For a class, its constructor and `update` count.

    Args:
        *exception_types: The exception classes, such as `TimeoutError`. Their subclasses count too.

    Returns:
        A decorator. The skill that it returns raises FailureError, with the original's type and message as the reason.

    Raises:
        InputError: There is no argument, or one is not a subclass of Exception.
    """
    if not exception_types or not all(
        inspect.isclass(item) and issubclass(item, Exception) for item in exception_types
    ):
        raise InputError(f"expected exception classes, as in `@fails_on(TimeoutError)`, found {exception_types!r}")

    @contextmanager
    def convert_exceptions() -> Iterator[None]:
        try:
            yield
        except FailureError:
            raise
        except exception_types as error:
            raise FailureError(": ".join(filter(None, [type(error).__name__, str(error)]))) from error

    def decorate_skill(skill: Any) -> Any:
        if inspect.isclass(skill):
            names = [name for name in ("__init__", "update") if inspect.isfunction(getattr(skill, name, None))]
            methods = {name: decorate_skill(getattr(skill, name)) for name in names}
            return wraps(skill, updated=())(new_class(skill.__name__, (skill,), {}, lambda body: body.update(methods)))

        async def await_skill(*arguments: Any, **keywords: Any) -> Any:
            with convert_exceptions():
                return await skill(*arguments, **keywords)

        def iterate_skill(*arguments: Any, **keywords: Any) -> Generator[Any, None, Any]:
            with convert_exceptions():
                return (yield from skill(*arguments, **keywords))

        if is_coroutine_function(skill):
            return wraps(skill)(await_skill)
        return wraps(skill)(iterate_skill) if is_generator_function(skill) else convert_exceptions()(skill)

    return cast(Callable[[F], F], decorate_skill)
