"""Import hook for the modules in a scenario's directories, which isolates same-named modules of different scenarios."""

import os
import sys
from collections.abc import Sequence
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from threading import RLock
from types import ModuleType


class ScenarioModuleFinder:
    """A `sys.meta_path` finder that searches the directories of the most recently activated scenario.

    A module elsewhere on `sys.path` takes precedence, unless it is in another scenario's directory. A scenario's
    `queue.py` therefore does not shadow the standard library, and each scenario imports its own `skills.py`.
    """

    def __init__(self) -> None:
        self._lock = RLock()
        self._known_directories: set[str] = set()
        self._active_directories: tuple[str, ...] = ()
        self._appended_directories: set[str] = set()  # entries that this finder added to `sys.path`
        self._unloaded_modules: dict[tuple[str, str], dict[str, ModuleType]] = {}  # by directory and top-level name

    def register_directories(self, directories: Sequence[str]) -> None:
        """Record that the resolved paths `directories` contain a scenario's files."""
        self._known_directories.update(directories)

    def activate_directories(self, directories: tuple[str, ...]) -> None:
        """Make imports resolve to the modules in `directories`, instead of same-named ones of other scenarios."""
        with self._lock:
            if directories == self._active_directories:
                return
            if self not in sys.meta_path:
                sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
            self.register_directories(directories)
            self._active_directories = directories
            for name in [name for name in sys.modules.copy() if "." not in name and name != "__main__"]:
                if (directory := _get_directory(name)) in self._known_directories:
                    self._unload_package(directory, name)
            for directory, name in list(self._unloaded_modules):
                if name not in sys.modules and self._find_directory(name) == directory:
                    sys.modules.update(self._unloaded_modules.pop((directory, name)))

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        """Return the spec of the module `name` if it belongs to the active scenario, else None."""
        if path is not None or (directory := self._find_directory(name)) is None:
            return None
        if directory not in sys.path:  # for subprocesses, and for imports in functions after another activation
            sys.path.append(directory)
            self._appended_directories.add(directory)
        spec = PathFinder.find_spec(name, [directory])
        if spec and spec.loader is None:  # a namespace package would merge portions from all of `sys.path`
            spec.submodule_search_locations = [str(Path(directory, name))]
        return spec

    def is_foreign(self, name: str) -> bool:
        """Return whether the imported top-level module `name` is importable only because another scenario ran."""
        directory = _get_directory(name)
        return directory in self._appended_directories and directory not in self._active_directories

    def _find_directory(self, name: str) -> str | None:
        """Return the active directory from which to import the top-level module `name`, if any."""
        specs = {entry: spec for entry in self._active_directories if (spec := PathFinder.find_spec(name, [entry]))}
        if not specs:
            return None
        directory = min(specs, key=lambda candidate: specs[candidate].loader is None)  # namespace packages come last
        entries = [entry for entry in sys.path if os.path.realpath(entry) not in self._known_directories]
        if PathFinder.find_spec(name, entries):
            return None
        is_shadowed = specs[directory].loader is None and getattr(PathFinder.find_spec(name), "loader", None)
        return None if is_shadowed else directory

    def _unload_package(self, directory: str, name: str) -> None:
        """Remove `name` and its submodules from `sys.modules` if the active scenario has a same-named module."""
        if self._find_directory(name) not in (None, directory) and name != __package__:
            package = [module_name for module_name in sys.modules.copy() if module_name.partition(".")[0] == name]
            self._unloaded_modules[directory, name] = dict(zip(package, map(sys.modules.pop, package), strict=True))


def _get_directory(name: str) -> str:
    """Return the directory from which the top-level module `name` was imported, or an empty string."""
    spec = getattr(sys.modules.get(name), "__spec__", None)
    if not isinstance(spec, ModuleSpec):
        return ""
    location = next(iter(spec.submodule_search_locations or ()), spec.origin if spec.has_location else None)
    return _resolve_parent(location) if location else ""


@cache
def _resolve_parent(location: str) -> str:
    return str(Path(location).parent.resolve())


MODULE_FINDER = ScenarioModuleFinder()
