"""A scenario's files and overrides as one tree, validated section by section, with all diagnostics collected."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, NamedTuple, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from habitree.common.errors import Diagnostic, InputError, describe_unknown, find_closest_name
from habitree.common.plugins import find_source_files
from habitree.domains.formats.yaml.includes import IncludeResolver, build_override_tree, merge_nodes
from habitree.domains.formats.yaml.nodes import Key, Node

MAX_DIAGNOSTICS = 100

KeyPath = tuple[Key, ...]

StringList = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
"""A list of strings, which may be written as a single string."""


class Section(BaseModel):
    """The schema of one part of the file format. A key with a null value keeps its default."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_null_values(cls, data: Any) -> Any:
        if isinstance(data, dict):
            keys = {field.alias or name for name, field in cls.model_fields.items()} if None in data.values() else ()
            return {key: value for key, value in data.items() if value is not None or key not in keys}
        return {} if data is None else data


class Override(NamedTuple):
    """A setting from outside the files: a dotted `key`, its value as YAML `text`, and the `flag` that errors cite."""

    key: str
    text: str
    flag: str

    @classmethod
    def from_value(cls, key: str, value: Any) -> "Override":
        """Return the override that sets the dotted `key` to the Python object `value`."""
        return cls(key, json.dumps(value, ensure_ascii=False, default=str), f"override {key}")


class Document:
    """The merged tree of a scenario's files and overrides.

    Args:
        sources: File paths or names of bundled scenarios. Later ones override earlier ones.
        overrides: Settings that override all the files.

    Attributes:
        root: The root node.
        diagnostics: The errors that have been found so far.
        invalid_paths: The key paths that validation removed, which later checks must not report again.
        sources: The YAML files that were read.
        files: The `sources`, and the data files that the sections have read.
        outputs: The key and the path of each file that a run writes.

    Raises:
        InputError: A file cannot be read or parsed.
    """

    def __init__(self, sources: Iterable[str | Path], overrides: Iterable[Override] = ()) -> None:
        self.diagnostics: list[Diagnostic] = []
        self.invalid_paths: set[KeyPath] = set()
        resolver = IncludeResolver(self.diagnostics)
        self.root, *layers = map(resolver.read_file, sources)
        layers += [build_override_tree(*override, self.diagnostics) for override in overrides]
        location = self.root.location
        for layer in layers:
            self.root = merge_nodes(self.root, layer)
        self.root.location = location
        self.sources = tuple(resolver.files)
        self.files = resolver.files
        self.outputs: list[tuple[str, Path]] = []
        if not resolver.is_complete:
            self.raise_diagnostics()

    @property
    def directories(self) -> tuple[str, ...]:
        """The directories of the `sources`, which are searched for the user's modules."""
        return tuple(dict.fromkeys(str(file.parent) for file in self.sources))

    def list_input_paths(self) -> list[Path]:
        """Return the `files`, and the user's Python files that they may run."""
        directories = {file.parent for file in self.files}
        return [*self.files, *find_source_files(json.dumps(self.root.to_python()), directories)]

    def report_error(self, path: KeyPath, cause: str) -> None:
        """Record a diagnostic with the message `cause`, at the line of the key `path`."""
        self._add_diagnostic(Diagnostic(_prefix_with_path(path, cause), self.root.find_location(path)))

    def raise_diagnostics(self) -> None:
        """Raise InputError with all diagnostics, sorted by file and line, if there are any."""
        if self.diagnostics:
            raise create_input_error(sorted(dict.fromkeys(self.diagnostics), key=_get_sort_key))

    def get_base_directory(self, path: KeyPath) -> Path:
        """Return the directory against which a file name at the key `path` is resolved."""
        source = self.root.find_location(path).source
        return source.parent if isinstance(source, Path) else Path()

    def has_invalid_path(self, *prefix: Key) -> bool:
        """Return whether validation removed the key path `prefix`, or a key below it."""
        return any(path[: len(prefix)] == prefix for path in self.invalid_paths)

    def validate_section[S: Section](self, section: type[S], section_path: KeyPath = ()) -> S | None:
        """Validate a subtree. Invalid entries are reported and removed, so that the rest can still be checked.

        Args:
            section: The schema.
            section_path: The key path of the subtree.

        Returns:
            The valid part of the subtree, or None if the subtree as a whole is invalid.
        """
        while section_path not in self.invalid_paths:
            node = self._find_node(section_path)
            try:
                return section.model_validate(node.to_python() if node else None)
            except ValidationError as failure:
                errors = [((*section_path, *error["loc"]), error) for error in failure.errors(include_url=False)]
            unknown_paths = [path for path, error in errors if error["type"] == "extra_forbidden"]
            for path in unknown_paths:
                self._correct_key(path, _list_keys(section, path[len(section_path) : -1]))
            if not unknown_paths:
                for path, error in errors:
                    if not self.has_invalid_path(*path):
                        self.report_error(path, _format_validation_error(error))
                for path in {self._find_entry_path(path, section_path) for path, _ in errors}:
                    self.invalid_paths.add(path)
                    self._remove_node(path)
        return None

    def _add_diagnostic(self, diagnostic: Diagnostic) -> None:
        """Record `diagnostic`. Raise once the limit is exceeded, because each name suggestion costs a search."""
        self.diagnostics.append(diagnostic)
        if len(self.diagnostics) > MAX_DIAGNOSTICS:
            self.raise_diagnostics()

    def _find_node(self, path: Sequence[Key]) -> Node | None:
        node: Node | None = self.root
        for key in path:
            node = node.get_child(key) if node else None
        return node

    def _correct_key(self, path: KeyPath, valid_keys: list[str]) -> None:
        """Report the unknown key at `path`, and rename it to the most similar of `valid_keys`."""
        key = str(path[-1])
        cause = _prefix_with_path(path[:-1], describe_unknown("key", key, valid_keys))
        self._add_diagnostic(Diagnostic(cause, self.root.find_location(path)))
        parent, node = self._find_node(path[:-1]), self._remove_node(path)
        suggestion = find_closest_name(key, valid_keys)
        if parent and isinstance(parent.value, dict) and node and suggestion and suggestion not in parent.value:
            parent.value[suggestion] = node
        else:
            self.invalid_paths.add(path)

    def _find_entry_path(self, path: KeyPath, root_path: KeyPath) -> KeyPath:
        """Return the nearest mapping entry at or above `path`, or `root_path` if there is none below that."""
        while len(path) > len(root_path) and not (isinstance(path[-1], str) and self._find_node(path)):
            path = path[:-1]
        return path

    def _remove_node(self, path: KeyPath) -> Node | None:
        parent = self._find_node(path[:-1])
        return parent.value.pop(str(path[-1]), None) if path and parent and isinstance(parent.value, dict) else None


def create_input_error(diagnostics: Sequence[Diagnostic]) -> InputError:
    """Return an InputError with the first `MAX_DIAGNOSTICS` of `diagnostics`, and a notice if there are more."""
    if len(diagnostics) <= MAX_DIAGNOSTICS:
        return InputError(*diagnostics)
    notice = f"stopped at the limit of {MAX_DIAGNOSTICS} errors; there are more"
    return InputError(*diagnostics[:MAX_DIAGNOSTICS], notice)


def _prefix_with_path(path: KeyPath, cause: str) -> str:
    dotted_path = ".".join(key for key in path if isinstance(key, str))
    return f"{dotted_path}: {cause}" if dotted_path else cause


def _get_sort_key(diagnostic: Diagnostic) -> tuple[bool, str, int]:
    source, line = diagnostic.location or ("", 0)
    return diagnostic.location is None, str(source), line or 0


def _list_keys(section: Any, path: KeyPath) -> list[str]:
    """Return the valid keys of the schema at `path` within `section`."""
    if get_origin(section) is Annotated:
        return _list_keys(get_args(section)[0], path)
    if get_origin(section):
        item_type = [argument for argument in get_args(section) if argument is not NoneType][-1]
        return _list_keys(item_type, path[1:] if get_origin(section) in (dict, list) else path)
    fields = {field.alias or name: field for name, field in section.model_fields.items()}
    return _list_keys(fields[path[0]].annotation, path[1:]) if path else list(fields)


_EXPECTED_TYPES = {
    "string": "a name or an expression",
    "dict": "keys and values",
    "model": "keys and values",
    "list": "a list",
    "int": "a whole number",
    "float": "a number",
    "finite": "a finite number",
    "bool": "true or false",
}


def _format_validation_error(error: Any) -> str:
    """Describe a pydantic validation `error` in terms of YAML."""
    if error["type"] == "missing":
        return "this key is missing"
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    value = error["input"]
    actual = {dict: "keys and values", list: "a list", NoneType: "nothing"}.get(type(value)) or repr(value)[:60]
    if expected := _EXPECTED_TYPES.get(error["type"].split("_")[0]):
        return f"expected {expected}, found {actual}"
    return f"{error['msg'].replace('Input should', 'must').lower()}, found {actual}"
