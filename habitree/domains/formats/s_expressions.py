"""Parses the S-expressions of PDDL and HDDL into nested lists with source locations."""

import logging
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NoReturn

from habitree.common.errors import Diagnostic, InputError, Location, describe_unknown
from habitree.common.formatting import format_count

MAX_DEPTH = 100
MAX_LISTS = 2_000_000

# An innermost list is one token, for speed: most lists are innermost.
_TOKEN = re.compile(r"\(([^()]*)\)|[()]|[^\s()]+")
_SPACING_FIXES = (  # each pattern starts with a literal, which keeps the search of a large file fast
    (re.compile(r"([?:])(?<![^\s()].)[^\S\n]+(?=[^\W\d])"), r"\1"),  # `? x` and `: effect`
    (re.compile(r"\?(?<=[^\s(].)(?=\w)"), " ?"),  # `(at?x?y)`
)


class Form(list[Any]):
    """A parenthesised list of symbols and nested lists.

    Attributes:
        origin: The path and the text of the file.
        offset: The character index of the list in that text.
    """

    __slots__ = ("offset", "origin")
    offset: int
    origin: tuple[Path | str, str]

    @property
    def head(self) -> str:
        """The first symbol in lower case, or an empty string if the list does not start with a symbol."""
        return self[0].lower() if self and isinstance(self[0], str) else ""

    def raise_error(self, cause: str, symbol: str = "") -> NoReturn:
        """Raise InputError with the message `cause`, at the line of `symbol` or else of this list."""
        raise InputError(self.create_diagnostic(cause, symbol))

    def log_warning(self, cause: str) -> None:
        """Log a warning with the message `cause`, at the line of this list."""
        logging.getLogger("habitree").warning("%s", self.create_diagnostic(f"warning: {cause}"))

    def create_diagnostic(self, cause: str, symbol: str = "") -> Diagnostic:
        """Return a diagnostic with the message `cause`, at the line of `symbol` or else of this list."""
        source, text = self.origin
        match = re.compile(rf"(?<![^\s()]){re.escape(symbol)}(?![^\s()])").search(text, self.offset) if symbol else None
        line = text.count("\n", 0, match.start() if match else self.offset) + 1
        return Diagnostic(cause, Location(source, line))

    def expect_list(self, item: Any) -> "Form":
        """Return `item`, or raise InputError if it is not a list."""
        if not isinstance(item, Form):
            self.raise_error(f"expected a list in brackets, found {item!r}", item)
        return item

    def expect_symbol(self, item: Any) -> str:
        """Return `item`, or raise InputError if it is not a symbol."""
        if not isinstance(item, str):
            prefix = f"`{item.head}` is not supported here; " if item.head else ""
            item.raise_error(f"{prefix}expected a name")
        return str(item)

    def expect_name(self) -> str:
        """Return the symbol after the head, or raise InputError if there is none."""
        if len(self) < 2:
            self.raise_error("expected a name")
        return self.expect_symbol(self[1])

    def create_list(self, *items: Any) -> "Form":
        """Return a list of `items` that has the location of this one."""
        form = Form(items)
        form.origin, form.offset = self.origin, self.offset
        return form

    def expect_operands(self, expected_count: int) -> list[Any]:
        """Return the items after the head, or raise InputError if their number is not `expected_count`."""
        if len(self) != expected_count + 1:
            expected = format_count(expected_count, "part")
            self.raise_error(f"`{self.head}` takes {expected}, but is given {len(self) - 1}")
        return self[1:]

    def list_conjuncts(self) -> list["Form"]:
        """Return the non-empty members of `(and a b)` or `((a) (b))`; for any other list, return only that list."""
        if self.head not in ("and", ""):
            return [self]
        return [member for member in map(self.expect_list, self[1:] if self.head else self) if member]

    def parse_options(self, start: int, valid_keys: Collection[str]) -> dict[str, "Form"]:
        """Parse the `:key (value)` pairs from index `start`. Raise InputError for a key outside `valid_keys`."""
        options: dict[str, Form] = {}
        for index in range(start, len(self), 2):
            key = self.expect_symbol(self[index])
            if key.lower() not in valid_keys:
                self.raise_error(describe_unknown("keyword", key, valid_keys), key)
            if key.lower() in options or index + 1 == len(self):
                self.raise_error(f"{key} must be given once, with a value", key)
            options[key.lower()] = self.expect_list(self[index + 1])
        return options

    def parse_typed_list(self, start: int = 0) -> Iterator[tuple[str, "str | Form"]]:
        """Yield each name and type in `a b - type c`, `a -type` or `a- type`, from index `start`.

        A name without a type has the type `object`. In a list with a separate `-`, an object's name may end in one.
        """
        names: list[str] = []
        items = iter(self[start:])
        has_separator = "-" in self
        for item in items:
            if len(self.expect_symbol(item)) > 1 and item.endswith("-") and (item[0] == "?" or not has_separator):
                names.append(item[:-1])
                item = "-"
            if item.startswith("-"):
                type_name = item[1:] or next(items, None)
                if type_name is None:
                    self.raise_error("expected a type after `-`")
                yield from ((name, type_name) for name in names)
                names = []
            else:
                names.append(item)
        yield from ((name, "object") for name in names)


def parse_definition(text: str, source: Path | str) -> Form:
    """Parse a PDDL or HDDL file.

    Args:
        text: The contents of the file.
        source: The path that errors cite.

    Returns:
        The file's only `(define ...)` list.

    Raises:
        InputError: The text is malformed, or exceeds `MAX_DEPTH` or `MAX_LISTS`.
    """
    text = re.sub(r";.*", "", text)
    for pattern, replacement in _SPACING_FIXES:
        text = pattern.sub(replacement, text)
    origin = source, text
    current = root = Form()
    root.origin, root.offset = origin, 0
    if text.count("(") > MAX_LISTS:
        root.raise_error(f"there are more than the limit of {MAX_LISTS:,} brackets")
    stack: list[Form] = []
    for token in _TOKEN.finditer(text):
        if token[1] is not None or token[0] == "(":
            form = Form(token[1].split()) if token[1] else Form()
            form.origin, form.offset = origin, token.start()
            current.append(form)
            if token[1] is None:
                stack.append(current)
                current = form
                if len(stack) > MAX_DEPTH:
                    form.raise_error(f"brackets are nested deeper than the limit of {MAX_DEPTH} levels")
        elif token[0] != ")":
            if not stack:
                root.offset = token.start()
                root.raise_error(f"{token[0][:60]!r} is outside (define ...); remove it, or start the line with `;`")
            current.append(token[0])
        elif stack:
            current = stack.pop()
        else:
            root.offset = token.start()
            root.raise_error("this `)` has no matching `(`")
    if stack:
        current.raise_error("this `(` is never closed")
    if len(root) > 1:
        root.offset = getattr(root[1], "offset", 0)
    if len(root) != 1 or not isinstance(root[0], Form) or root[0].head != "define" or len(root[0]) < 2:
        root.raise_error("expected one (define (domain NAME) ...) or (define (problem NAME) ...)")
    return root[0]


class NameTable[T]:
    """A case-insensitive symbol table for one `kind` of name. `definitions` is keyed by the declared spelling."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.definitions: dict[str, T] = {}
        self._spellings: dict[str, str] = {}

    def get_spelling(self, symbol: str) -> str | None:
        """Return the declared spelling of `symbol`, or None if it is not declared."""
        return self._spellings.get(symbol.lower())

    def declare_symbol(self, form: Form, symbol: str, definition: T) -> str:
        """Declare `symbol` as `definition` and return it. Raise InputError at `form` if it is invalid or repeated."""
        if self.get_spelling(symbol):
            form.raise_error(f"the {self.kind} {symbol!r} is declared twice")
        if symbol.startswith(("?", ":")):
            form.raise_error(f"{symbol!r} cannot be the name of a {self.kind}", symbol)
        self._spellings[symbol.lower()], self.definitions[symbol] = symbol, definition
        return symbol

    def resolve_name(self, form: Form, symbol: Any) -> str:
        """Return the declared spelling of `symbol`, or raise InputError at `form` if it is not declared."""
        name = self._spellings.get(form.expect_symbol(symbol).lower())
        if name is None:
            form.raise_error(describe_unknown(self.kind, symbol, self.definitions), symbol)
        return name
