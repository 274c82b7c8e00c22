"""The memory file format: JSON with a version header and a trailing SHA-256 checksum."""

import base64
import hashlib
import json
import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from habitree.common.errors import InputError
from habitree.decision.memory import schema
from habitree.decision.memory.contents import Contents, Part
from habitree.decision.memory.upgrade import UPGRADE_STEPS, upgrade_parts
from habitree.domains.learnt import Table

FORMAT, VERSION = "habitree-memory", 2
CHOICE_PREFIX = "procedures: "  # of the names of the parts that learn to choose among procedures
_CHECKSUM_KEY = b'"sha256": '
_dumps = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


def find_column_indices(columns: Sequence[str], term_kind: str) -> list[int]:
    """Return the indices of the `columns` that hold a term of `term_kind`, which is "state" or "action"."""
    return [column_index for column_index, column in enumerate(columns) if column.rpartition("_")[2] == term_kind]


def encode_memory(contents: Contents) -> Iterator[bytes]:
    """Yield the bytes of the file for `contents`, one row at a time."""
    checksum = hashlib.sha256()
    for text in _generate_body(contents):
        checksum.update(piece := text.encode())
        yield piece
    yield _CHECKSUM_KEY + f'"{checksum.hexdigest()}"}}\n'.encode()


def decode_memory(data: bytes) -> Contents:
    """Parse and validate a memory file.

    Args:
        data: The file's bytes.

    Returns:
        The decoded contents, converted to the current format version.

    Raises:
        InputError: `data` is not a valid memory. The message is meant to follow the file's name.
    """
    data = data.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n")  # an editor or git may add a BOM or CRLF
    try:
        document = json.loads(data)
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        if FORMAT.encode() in data[:100]:
            raise InputError("the file is damaged")
        raise InputError("the file is not a habitree memory" if data else "the file is empty")
    if type(version := document.get("version")) is int and version > VERSION:
        raise InputError(f"the file has format version {version}, expected version {VERSION}; upgrade habitree")
    checksum = hashlib.sha256(data.rpartition(_CHECKSUM_KEY)[0]).hexdigest()
    if type(version) is not int or version not in (VERSION, *UPGRADE_STEPS) or document.get("sha256") != checksum:
        raise InputError("the file is damaged or was edited: checksum mismatch")
    try:
        schema.check_type(document, schema.Document, "document")
        terms: list[Hashable] = []
        for term in document["terms"]:
            terms.append(_decode_value(term, terms))
        contents = Contents(document["about"], [_decode_part(part, terms) for part in document["parts"]])
        _check_contents(contents)
        return Contents(contents.metadata, upgrade_parts(contents.parts, version))
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise InputError(f"the file is damaged: {error}") from None


def _check_contents(contents: Contents) -> None:
    """Raise ValueError for a cell, a state, an action or a domain that violates the schema."""
    if len(contents.metadata.keys() & {"scenario", "agent"}) != 1:
        raise ValueError("`about` must have exactly one of the keys `scenario` and `agent`")
    if len({part.key for part in contents.parts}) < len(contents.parts):
        raise ValueError("two parts have the same name, kind and purpose")
    spaces = contents.metadata["agent"]["spaces"] if "agent" in contents.metadata else {}
    ranges = {kind: range(*spaces[f"{kind}s"]) for kind in ("state", "action") if spaces.get(f"{kind}s")}
    for part in contents.parts:
        has_facts = not spaces and not part.name.startswith(CHOICE_PREFIX)
        if has_facts:
            schema.check_type(part.domain, schema.FactDomain, f"part {part.name!r}, domain")
        for name, table in part.tables.items():
            location = f"part {part.name!r}, table {name!r}"
            if is_built_in := part.kind in schema.BUILT_IN_KINDS:
                schema.check_cells(name, table, location)
            for term_kind, term_type in {"state": schema.FactSet, "action": schema.Call}.items():
                terms = {row[index] for index in find_column_indices(table.columns, term_kind) for row in table.rows}
                if not is_built_in or (term_kind == "state" and name in ("outcomes", "worths")):
                    terms.discard(None)  # in these two tables, None is the terminal state
                if has_facts:
                    schema.check_type(list(terms), list[term_type], f"{location}, {term_kind}s")  # type: ignore[valid-type]
                elif is_built_in and term_kind in ranges:
                    for term in terms:
                        if type(term) is not int or term not in ranges[term_kind]:
                            raise ValueError(f"{location}: the {term_kind} {term!r} is not in {ranges[term_kind]}")


class _TermTable:
    """The intern table of states, actions and set members. Each is written once and referenced by its index."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._indices: dict[tuple[type, Hashable], int] = {}

    def intern_term(self, value: Hashable) -> int:
        key = type(value), value
        if (index := self._indices.get(key)) is None:
            self.lines.append(_dumps(self.to_json(value)))
            index = self._indices[key] = len(self.lines) - 1
        return index

    def to_json(self, value: Any) -> Any:
        if isinstance(value, float):
            return value if math.isfinite(value) else {"float": str(float(value))}
        if value is None or isinstance(value, int | str):
            return value
        if isinstance(value, tuple | list):
            return [self.to_json(item) for item in value]
        if isinstance(value, frozenset):
            new = sorted((item for item in value if (type(item), item) not in self._indices), key=repr)
            for item in new:  # in a process-independent order
                self.intern_term(item)
            return {"set": sorted(map(self.intern_term, value))}
        if isinstance(value, bytes):
            return {"bytes": base64.b64encode(value).decode()}
        if hasattr(value, "tolist"):
            return self.to_json(value.tolist())
        raise InputError(f"a memory holds numbers, text, bytes, tuples and sets, but not a {type(value).__name__}")


def _generate_body(contents: Contents) -> Iterator[str]:
    terms = _TermTable()
    yield f'{{"format": "{FORMAT}", "version": {VERSION},\n"about": {_dumps(contents.metadata)},\n"parts": ['
    for part_index, part in enumerate(contents.parts):
        header = {"name": part.name, "kind": part.kind, "purpose": part.task_digest, "domain": part.domain}
        yield f'{"," if part_index else ""}\n{_dumps(header)[:-1]},"tables":{{'
        for index, (name, (columns, rows)) in enumerate(part.tables.items()):
            yield f'{"," if index else ""}\n{_dumps(name)}:{{"columns":{_dumps(list(columns))},"rows":['
            term_columns, separator = _find_term_columns(columns), "\n"
            writers = [terms.intern_term if column in term_columns else terms.to_json for column in range(len(columns))]
            for row in rows:
                yield separator + _dumps([write(cell) for write, cell in zip(writers, row, strict=True)])
                separator = ",\n"
            yield "]}"
        yield "}}"
    yield '],\n"terms": ['
    yield from (f"{',' if index else ''}\n{line}" for index, line in enumerate(terms.lines))
    yield "],\n"


def _find_term_columns(columns: Sequence[str]) -> set[int]:
    return {*find_column_indices(columns, "state"), *find_column_indices(columns, "action")}


def _decode_part(stored: Any, terms: Sequence[Hashable]) -> Part:
    tables = {}
    for name, table in stored["tables"].items():
        term_columns = _find_term_columns(columns := tuple(table["columns"]))
        readers = [_get_term if column in term_columns else _decode_value for column in range(len(columns))]
        if any(len(row) != len(columns) for row in table["rows"]):
            raise ValueError(f"part {stored['name']!r}, table {name!r}: expected {len(columns)} cells in each row")
        rows = [tuple([read(cell, terms) for read, cell in zip(readers, row, strict=True)]) for row in table["rows"]]
        tables[name] = Table(columns, rows)
    return Part(stored["name"], stored["kind"], stored["purpose"], stored["domain"], tables)


def _decode_value(json_value: Any, terms: Sequence[Hashable]) -> Hashable:
    if type(json_value) is list:
        return tuple([_decode_value(item, terms) for item in json_value])
    if type(json_value) is not dict:
        return json_value  # type: ignore[no-any-return]
    match json_value:
        case {"set": list(indices)}:
            return frozenset([_get_term(index, terms) for index in indices])
        case {"bytes": str(text)}:
            return base64.b64decode(text, validate=True)
        case {"float": str(text)}:
            return float(text)
    raise ValueError(f"expected a set, bytes or a float, found {json_value!r:.80}")


def _get_term(index: Any, terms: Sequence[Hashable]) -> Hashable:
    if type(index) is not int or not 0 <= index < len(terms):
        raise ValueError(f"expected the index of one of {len(terms):,} terms, found {index!r:.80}")
    return terms[index]
