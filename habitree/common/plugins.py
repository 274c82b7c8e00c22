"""Plugin lookup by built-in name, entry point or `package.module:name` reference, and calls to user code."""

import inspect
import re
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from habitree.common.errors import InputError, describe_unknown
from habitree.common.module_finder import MODULE_FINDER

REFERENCE_PATTERN = re.compile(r"\w+(\.\w+)*:\w+")


def check_reference(text: str) -> str:
    """Return `text`, or raise InputError if it does not have the form `package.module:name`."""
    if not REFERENCE_PATTERN.fullmatch(text):
        raise InputError(f"expected Python code named as package.module:name, found {text!r}")
    return text


def resolve_reference(
    reference: str, registered: Mapping[str, Any] | None = None, directories: tuple[str, ...] = ()
) -> Any:
    """Import the object that a reference names.

    Args:
        reference: A string of the form `package.module:name`.
        registered: Objects registered from Python, by reference. They are returned without an import.
        directories: Directories of a scenario's files. By default, those of the most recently activated scenario.

    Returns:
        The object.

    Raises:
        InputError: The import failed.
    """
    if registered and reference in registered:
        return registered[reference]
    if directories:
        MODULE_FINDER.activate_directories(directories)
    package = re.split("[.:]", reference)[0]
    try:
        resolved = resolve_name(reference)
        if directories and MODULE_FINDER.is_foreign(package):
            raise ModuleNotFoundError(f"the only module named {package!r} is another scenario's", name=package)
    except (ImportError, AttributeError, ValueError) as error:
        is_missing = isinstance(error, ModuleNotFoundError) and error.name == package
        hint = "; it is looked for on Python's path and beside the scenario's files" if is_missing else ""
        raise InputError(f"cannot import {reference}: {error}{hint}") from error
    return resolved


def find_source_files(content: str, directories: Collection[Path]) -> list[Path]:
    """Find the user's Python files that a document may execute, without importing them.

    Args:
        content: The document, serialised as JSON.
        directories: Directories of the document's files.

    Returns:
        The files of every package referenced as `package.module:name` and, if there is any reference, the modules in
        `directories`.
    """
    packages = set(re.findall(r'"([A-Za-z_]\w*)[\w.]*:[A-Za-z_]', content))
    files = {file for directory in directories for file in directory.glob("*.py")} if packages else set()
    for package in packages:
        if spec := PathFinder.find_spec(package, [*sys.path, *map(str, directories)]):
            files.update([Path(spec.origin)] if spec.origin else [])
            files.update(file for root in spec.submodule_search_locations or () for file in Path(root).rglob("*.py"))
    return sorted(files)


def call_with_injection[T](function: Callable[..., T], *arguments: Any, **injectable: Any) -> T:
    """Return `function(*arguments)`, also passing each keyword of `injectable` for which it has a parameter."""
    parameters = list(inspect.signature(function).parameters.values())
    positional = parameters[: len(arguments)]
    bound_names = {parameter.name for parameter in positional if parameter.kind is parameter.POSITIONAL_OR_KEYWORD}
    accepted_names = {parameter.name for parameter in parameters} - bound_names
    return function(*arguments, **{name: value for name, value in injectable.items() if name in accepted_names})


def is_coroutine_function(code: Any) -> bool:
    """Return whether calling `code` gives a coroutine."""
    return any(map(inspect.iscoroutinefunction, _list_implementations(code)))


def is_generator_function(code: Any) -> bool:
    """Return whether calling `code` gives a generator."""
    return any(map(inspect.isgeneratorfunction, _list_implementations(code)))


def _list_implementations(code: Any) -> list[Any]:
    return [code, inspect.unwrap(code), type(code).__call__]


def check_synchronous(
    description: str, code: Any, methods: Collection[str] = (), allows_coroutine: bool = False
) -> None:
    """Raise InputError if `code` or one of its `methods` is an `async def` that would never be awaited.

    If `allows_coroutine` is true, `code` itself may be a coroutine function, but not an asynchronous generator.
    """
    method_functions = {f"the method {name} of {description}": getattr(code, name, None) for name in methods}
    for name, function in {description: code, **method_functions}.items():
        targets = function, type(function).__call__
        if allows_coroutine and function is code:
            if any(map(inspect.isasyncgenfunction, targets)):
                raise InputError(f"{name} is an `async def` with `yield`, which is not supported; use `await` instead")
        elif any(inspect.iscoroutinefunction(target) or inspect.isasyncgenfunction(target) for target in targets):
            raise InputError(f"{name} is declared with `async def`, which is not supported; use a plain function")


def check_call(
    description: str, function: Any, argument_count: int, injectable: Collection[str], allows_coroutine: bool = False
) -> None:
    """Check that `call_with_injection` can call a function.

    Args:
        description: Name of the function in error messages.
        function: The object to check.
        argument_count: Number of positional arguments.
        injectable: Names of the keyword arguments that can be injected.
        allows_coroutine: Whether `function` may be a coroutine function.

    Raises:
        InputError: `function` is not callable, is asynchronous, or has an incompatible signature.
    """
    if not callable(function):
        raise InputError(f"{description} must be a function or a class, not {function!r}")
    check_synchronous(description.strip(), function, allows_coroutine=allows_coroutine)
    signature = inspect.signature(function)
    injected = {name: None for name in list(signature.parameters)[argument_count:] if name in injectable}
    try:
        signature.bind(*[None] * argument_count, **injected)
    except TypeError as error:
        cause = f"cannot be called with {argument_count} arguments: {error}"
        raise InputError(f"{description}{signature} {cause}") from None


@dataclass(frozen=True)
class PluginRegistry:
    """Registry of the plugins of one kind. Packages add plugins through the entry point group `habitree.<kind>s`.

    Attributes:
        kind: The plugin kind, such as `world`.
        built_in: References of the built-in plugins, by name.
    """

    kind: str
    built_in: Mapping[str, str]

    def list_references(self) -> dict[str, str]:
        """Return the `package.module:Name` reference of every built-in and installed plugin, by name."""
        from importlib.metadata import entry_points  # slow to import, and rarely needed

        installed = {entry.name: entry.value for entry in entry_points(group=f"habitree.{self.kind}s")}
        return {**installed, **self.built_in}

    def check_name(self, name: str) -> str:
        """Return `name`, or raise InputError if it is neither a plugin nor a reference. No user code is imported."""
        if name in self.built_in or REFERENCE_PATTERN.fullmatch(name) or name in self.list_references():
            return name
        raise InputError(describe_unknown(self.kind, name, self.list_references()))

    def load_class[T](self, name: str, base: type[T]) -> type[T]:
        """Import a plugin class.

        Args:
            name: A plugin name, or a `package.module:Name` reference.
            base: Required base class.

        Returns:
            The class.

        Raises:
            InputError: `name` is unknown, cannot be imported, or is not a subclass of `base`.
        """
        reference = self.built_in.get(name) or self.list_references().get(self.check_name(name), name)
        resolved = resolve_reference(reference)
        if not (isinstance(resolved, type) and issubclass(resolved, base)):
            raise InputError(f"the {self.kind} {name!r} must be a subclass of habitree.{base.__name__}")
        return resolved
