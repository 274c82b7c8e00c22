"""A YAML parser that produces nodes with source locations.

Every scalar stays a string, so `on` and `no` are names and `1e-3` reaches the validator unchanged. In the flow styles
`[...]` and `{...}`, YAML splits `at(a, b)` at its comma; this module joins the fragments again.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

from habitree.common.errors import Diagnostic, InputError, Location

MAX_DEPTH = 40
MAX_NODES = 2_000_000
MAX_ALIAS_CHARACTERS = 1_000_000  # characters, summed over the expansions of all aliases
ENTRY_SIZE = 10  # characters that are counted for each entry, in addition to its text

Key = str | int

# These characters are displayed as whitespace, but YAML treats them as text.
_UNICODE_SPACES = "".join(map(chr, (0xA0, *range(0x2000, 0x200C), 0x202F, 0x205F, 0x2060, 0x3000)))
_UNICODE_SPACE = re.compile(f"[{_UNICODE_SPACES}]")
_TAB_OR_UNICODE_SPACE = re.compile(f"[\t{_UNICODE_SPACES}]")


@dataclass(slots=True)
class Node:
    """A mapping, a list, a string or null, with its source location. A mapping's entries are located at their keys."""

    value: "dict[str, Node] | list[Node] | str | None"
    location: Location
    is_blank: bool = False  # the value is omitted, as opposed to an explicit `null`

    def to_python(self) -> Any:
        """Return the subtree as plain dictionaries, lists, strings and None."""
        if isinstance(self.value, dict):
            return {key: node.to_python() for key, node in self.value.items()}
        if isinstance(self.value, list):
            return [node.to_python() for node in self.value]
        return self.value

    def get_child(self, key: Key) -> "Node | None":
        """Return the child with the mapping key or list index `key`, or None if there is none."""
        if isinstance(self.value, dict):
            return self.value.get(str(key))
        if isinstance(self.value, list) and isinstance(key, int) and key < len(self.value):
            return self.value[key]
        return None

    def find_location(self, path: Sequence[Key]) -> Location:
        """Return the location of the node at `path`, or else of its nearest existing ancestor."""
        child = self.get_child(path[0]) if path else None
        return child.find_location(path[1:]) if child else self.location


_NO_VALUE = Node("", Location(""))  # the value of a fragment that has no colon after it


def parse_yaml(text: str, origin: Location, diagnostics: list[Diagnostic]) -> Node:
    """Parse one YAML document.

    Args:
        text: The YAML source.
        origin: The location of the first line of `text`.
        diagnostics: Receives a diagnostic for each duplicate key.

    Returns:
        The root node.

    Raises:
        InputError: `text` is not valid YAML, uses a tag, or exceeds a size limit.
    """
    try:
        return _Composer(text, origin, diagnostics).parse_document()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        cause = " ".join(filter(None, [error.problem, error.context]))
        lines = text.split("\n")
        for index in (candidate.line for candidate in (error.problem_mark, error.context_mark) if candidate):
            if match := _TAB_OR_UNICODE_SPACE.search("".join(lines[index : index + 1])):
                cause = f"{cause}; {_describe_whitespace(match[0], match.start())}"
                raise InputError(Diagnostic(f"not valid YAML: {cause}", _offset_location(origin, index))) from None
        if mark and "cannot start any token" in cause:
            cause = f"a text cannot start with {text[mark.index : mark.index + 1]!r}; remove it, or quote the text"
        location = _offset_location(origin, mark.line if mark else 0)
        raise InputError(Diagnostic(f"not valid YAML: {cause}", location)) from None
    except (yaml.YAMLError, UnicodeError) as error:
        raise InputError(Diagnostic(f"not valid YAML: {str(error).splitlines()[0]}", origin)) from None


def _describe_whitespace(character: str, column_index: int) -> str:
    if character == "\t":
        return f"column {column_index + 1} holds a tab; indent with spaces, not tabs"
    name = f"{unicodedata.name(character).lower()} (U+{ord(character):04X})"
    return f"column {column_index + 1} holds a {name}; replace it with a plain space"


def _offset_location(origin: Location, offset: int) -> Location:
    return Location(origin.source, origin.line and origin.line + offset)


def _join_split_keys(fragments: Iterable[tuple[Node, Node]]) -> Iterator[tuple[Node, Node]]:
    """Join the keys that YAML split inside parentheses, as in `{at(a, b): 1}`. Such a fragment has no value."""
    pending: list[Node] = []
    depth = 0
    for key, value in fragments:
        if pending and not isinstance(key.value, str):
            yield _join_fragments(pending), _NO_VALUE
            pending, depth = [], 0
        pending.append(key)
        depth += key.value.count("(") - key.value.count(")") if isinstance(key.value, str) else 0
        if depth <= 0 or value.value != "":
            yield _join_fragments(pending), value
            pending, depth = [], 0
    if pending:
        yield _join_fragments(pending), _NO_VALUE


def _join_split_values(pairs: Iterable[tuple[Node, Node]]) -> Iterator[tuple[Node, Node]]:
    """Append each key that has no value to the preceding value, as in `{do: go(a, b)}` and `{by: ann, bob}`."""
    groups: list[list[Node]] = []  # a key, followed by the fragments of its value
    for key, value in pairs:
        if groups and value.value == "" and groups[-1][1].value and isinstance(groups[-1][1].value, str):
            groups[-1].append(key)
        else:
            groups.append([key, value])
    return ((key, _join_fragments(fragments)) for key, *fragments in groups)


def _join_fragments(fragments: list[Node]) -> Node:
    if len(fragments) == 1:
        return fragments[0]
    return Node(", ".join(str(fragment.value) for fragment in fragments), fragments[0].location)


class _Composer:
    """Builds nodes from the parser's events. Nothing is constructed from tags, so no file can run code."""

    def __init__(self, text: str, origin: Location, diagnostics: list[Diagnostic]) -> None:
        self._events: Iterator[Any] = yaml.parse(text, yaml.CBaseLoader)
        self._lines = text.split("\n")
        self._origin = origin
        self._diagnostics = diagnostics
        self._anchors: dict[str, tuple[Node, int, int]] = {}  # with the size and the height of each
        self._node_count = 0
        self._size = 0  # in characters, with aliases expanded
        self._alias_size = 0
        self._max_depth = 0

    def parse_document(self) -> Node:
        document_starts = (event for event in self._events if isinstance(event, yaml.DocumentStartEvent))
        nodes = [self._parse_node(next(self._events), 0) for _ in document_starts]
        documents = [node for node in nodes if node.value] or [node for node in nodes if node.value in ({}, [])][:1]
        if len(documents) > 1:
            raise InputError(Diagnostic("a second YAML document starts here; remove the `---`", documents[1].location))
        return documents[0] if documents else Node(None, self._origin)

    def _parse_node(self, event: Any, depth: int) -> Node:
        location = _offset_location(self._origin, event.start_mark.line)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise InputError(Diagnostic(f"*{event.anchor} refers to no complete anchor &{event.anchor}", location))
            node, size, height = self._anchors[event.anchor]
            self._alias_size += size
            if self._alias_size > MAX_ALIAS_CHARACTERS:
                cause = f"aliases repeat more than the limit of {MAX_ALIAS_CHARACTERS:,} characters"
                raise InputError(Diagnostic(cause, location))
            self._count_node(size, depth + height, location)
            return node
        if event.tag:
            cause = f"YAML tags are not allowed ({event.tag}); for a negation write `not`"
            raise InputError(Diagnostic(cause, location))
        size, outer_max_depth, self._max_depth = self._size, self._max_depth, 0
        self._count_node(ENTRY_SIZE + len(getattr(event, "value", "")), depth, location)
        if isinstance(event, yaml.ScalarEvent):
            text = None if self._is_null(event) else self._get_text(event)
            node = Node(text, location, not (event.value or event.style))
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Node(self._build_list(self._parse_children(depth), event.flow_style), location)
        else:
            node = Node(self._build_mapping(self._parse_children(depth), event.flow_style), location)
        if event.anchor:
            self._anchors[event.anchor] = node, self._size - size, self._max_depth - depth
        self._max_depth = max(self._max_depth, outer_max_depth)
        return node

    def _get_text(self, event: Any) -> str:
        """Return the text of a scalar `event`. YAML treats a Unicode space as part of an unquoted scalar.

        Such a space is removed at either end, and kept between two words. It is an error where it would determine the
        structure: as indentation, after `-` or a key's `:`, and before `#`.
        """
        text: str = event.value
        if event.style or text.isascii():
            return text
        line, column = self._lines[min(event.start_mark.line, len(self._lines) - 1)], event.start_mark.column
        prefix = line[:column].rstrip()
        for match in _UNICODE_SPACE.finditer(line, column, column + len(text)):
            before = line[column : match.start()]
            is_indentation = before in ("", "-") and not prefix.strip("- ")
            follows_key = before.endswith(":") and not prefix.endswith(":")
            if is_indentation or follows_key or line.startswith("#", match.end()):
                cause = _describe_whitespace(match[0], match.start())
                raise InputError(Diagnostic(cause, _offset_location(self._origin, event.start_mark.line)))
        return text.strip(f" {_UNICODE_SPACES}")

    def _is_null(self, event: Any) -> bool:
        """Return whether a scalar `event` is null, as in `key:`. A flow entry with no colon is an empty string."""
        if event.style or event.value:
            return not event.style and event.value in ("~", "null")
        line = self._lines[min(event.start_mark.line, len(self._lines) - 1)]
        return line[: event.start_mark.column].rstrip().endswith(":")

    def _count_node(self, size: int, depth: int, location: Location) -> None:
        self._node_count, self._size = self._node_count + 1, self._size + size
        self._max_depth = max(self._max_depth, depth)
        if depth > MAX_DEPTH:
            raise InputError(Diagnostic(f"nested deeper than the limit of {MAX_DEPTH} levels", location))
        if self._node_count > MAX_NODES:
            raise InputError(Diagnostic(f"more than the limit of {MAX_NODES:,} entries", location))

    def _parse_children(self, depth: int) -> list[Node]:
        children = []
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            children.append(self._parse_node(event, depth + 1))
        return children

    @staticmethod
    def _build_list(children: list[Node], is_flow_style: bool | None) -> list[Node]:
        fragments = ((child, _NO_VALUE) for child in children)
        return [item for item, _ in _join_split_keys(fragments)] if is_flow_style else children

    def _build_mapping(self, children: list[Node], is_flow_style: bool | None) -> dict[str, Node]:
        if invalid_keys := [key for key in children[::2] if not isinstance(key.value, str)]:
            raise InputError(Diagnostic("a key must be a name", invalid_keys[0].location))
        pairs = zip(children[::2], children[1::2], strict=True)
        entries: dict[str, Node] = {}
        for key, value in _join_split_values(_join_split_keys(pairs)) if is_flow_style else pairs:
            if (name := str(key.value)) in entries:
                cause = f"{name!r} is repeated; it is first defined at {entries[name].location}"
                self._diagnostics.append(Diagnostic(cause, key.location))
            else:
                entries[name] = Node(None if value.value == "" else value.value, key.location, value.is_blank)
        if "<<" in entries and isinstance(defaults := entries["<<"].value, dict):  # YAML's merge key
            del entries["<<"]
            return {**defaults, **entries}
        return entries
