"""Resolves `include` keys, and merges files and overrides into one tree of nodes."""

from pathlib import Path

from habitree.common.errors import Diagnostic, InputError, Location, find_closest_name
from habitree.domains.bundled import find_scenario, list_bundled_scenarios
from habitree.domains.formats.hddl.files import is_hddl, read_definition
from habitree.domains.formats.pddl.reader import get_definition_kind
from habitree.domains.formats.text_files import read_text
from habitree.domains.formats.yaml.nodes import Node, parse_yaml

MAX_INCLUDE_DEPTH = 50


class IncludeResolver:
    """Reads YAML files and the files that they include, each at most once.

    A PDDL or HDDL file counts as a scenario whose `pddl` key names it.

    Args:
        diagnostics: Receives the errors.

    Attributes:
        files: The resolved path of each file that was read.
        is_complete: False once a file could not be read or parsed.
    """

    def __init__(self, diagnostics: list[Diagnostic]) -> None:
        self.files: list[Path] = []
        self.is_complete = True
        self._diagnostics = diagnostics

    def read_file(self, name: str | Path, location: Location | None = None, ancestors: tuple[Path, ...] = ()) -> Node:
        """Read a file and merge it over the files that it includes.

        Args:
            name: A path, or the name of a bundled scenario.
            location: Where the file is named, for error messages.
            ancestors: The files that include this one, outermost first.

        Returns:
            The root of the merged tree.
        """
        path = find_scenario(name, ancestors[-1].parent if ancestors else Path())
        try:
            entries = self._read_entries(path, location, ancestors)
        except InputError as error:
            self.is_complete = False
            self._diagnostics += error.diagnostics
            suggestion = find_closest_name(str(name), list_bundled_scenarios())
            if suggestion and len(error.diagnostics) == 1 and not path.suffix:
                cause = f"there is no scenario {str(name)!r}; did you mean {suggestion!r}?"
                self._diagnostics[-1] = Diagnostic(cause, location)
            entries = {}
        merged = Node({}, Location(path, 1))
        for include in _list_items(entries.pop("include", None)):
            if isinstance(include.value, str):
                included = self.read_file(include.value, include.location, (*ancestors, path))
                merged = merge_nodes(merged, included, self._diagnostics)
            else:
                self.is_complete = False
                self._diagnostics.append(Diagnostic("include: expected the name of a file", include.location))
        if ancestors:  # an included file does not name the scenario
            entries = {key: node for key, node in entries.items() if key not in ("name", "description")}
        return merge_nodes(merged, Node(entries, Location(path, 1)))

    def _read_entries(self, path: Path, location: Location | None, ancestors: tuple[Path, ...]) -> dict[str, Node]:
        text = read_text(path, location)
        if any(path.samefile(other) for other in ancestors):
            cycle = " -> ".join(file.name for file in (*ancestors, path))
            raise InputError(Diagnostic(f"these files include each other in a loop: {cycle}", location))
        if len(ancestors) > MAX_INCLUDE_DEPTH:
            raise InputError(Diagnostic(f"includes go deeper than the limit of {MAX_INCLUDE_DEPTH} files", location))
        if path.resolve() in self.files:
            return {}
        self.files.append(path.resolve())
        if is_hddl(path):
            return {"pddl": _build_files_section(path)}
        root = parse_yaml(text, Location(path, 1), self._diagnostics)
        if not isinstance(root.value, dict):
            raise InputError(Diagnostic("expected keys and values, such as `actions:` or `world:`", root.location))
        types = root.value.get("types")
        if types and isinstance(types.value, list) and all(isinstance(item.value, str) for item in types.value):
            types.value = {str(item.value): Node(None, item.location) for item in types.value}
        return root.value


def _build_files_section(path: Path) -> Node:
    """Return the value of a `pddl` key that names the domain or the problem in the file `path`."""
    location = Location(path, 1)
    return Node({get_definition_kind(read_definition(path)): Node(path.name, location)}, location)


def build_override_tree(key: str, text: str, flag: str, diagnostics: list[Diagnostic]) -> Node:
    """Return a tree that contains only the YAML `text`, at the dotted `key`. Errors cite `flag`."""
    origin = Location(flag)
    node = parse_yaml(text, origin, diagnostics)
    for name in reversed(key.split(".")):
        node = Node({name.strip(): node}, origin)
    return node


def merge_nodes(
    base: Node, override: Node, conflicts: list[Diagnostic] | None = None, path: tuple[str, ...] = ()
) -> Node:
    """Merge two trees: mappings merge recursively, `initially` is concatenated, and any other value is replaced.

    Args:
        base: The tree with lower precedence.
        override: The tree with higher precedence.
        conflicts: If the trees have equal precedence, as two included files do, receives an error for each replacement.
        path: The key path of both nodes.

    Returns:
        The merged tree.
    """
    if override.is_blank and isinstance(base.value, dict):  # a section whose keys are all commented out
        return base
    if path == ("initially",):
        return Node(_list_items(base) + _list_items(override), override.location)
    if isinstance(base.value, dict) and isinstance(override.value, dict) and not _changes_kind(base, override, path):
        entries = dict(base.value)
        for key, node in override.value.items():
            entries[key] = merge_nodes(entries[key], node, conflicts, (*path, key)) if key in entries else node
        return Node(entries, override.location)
    if conflicts is not None and base.to_python() != override.to_python():
        cause = f"{'.'.join(path)} is also set, differently, at {base.location}; keep one of the two"
        conflicts.append(Diagnostic(cause, override.location))
    return override


def _changes_kind(base: Node, override: Node, path: tuple[str, ...]) -> bool:
    """Return whether `override` selects another kind of world, to which the settings of `base` do not apply."""
    old_kind, new_kind = base.get_child("kind"), override.get_child("kind")
    current_kind = old_kind.value if old_kind else "symbolic"
    return path == ("world",) and new_kind is not None and new_kind.value != current_kind


def _list_items(node: Node | None) -> list[Node]:
    if node is None or node.value is None:
        return []
    return node.value if isinstance(node.value, list) else [node]
