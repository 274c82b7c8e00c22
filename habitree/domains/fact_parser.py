"""Parses and validates the effects, conditions and atoms that callers pass to the fact base."""

import re
import sys
from collections.abc import Callable, Mapping
from functools import lru_cache
from numbers import Real
from typing import Any

from habitree.common.errors import InputError, RefusedInputError, describe_unknown
from habitree.domains.formats.yaml.expression_builder import ExpressionBuilder
from habitree.domains.formats.yaml.symbol_table import SymbolTable
from habitree.domains.logic.effects import compute_finite_changes
from habitree.domains.logic.expressions import Expression
from habitree.domains.logic.objects import describe_removal
from habitree.domains.logic.state import Atom, Changes, Facts, GroundAtom, format_atom, parse_atom
from habitree.domains.logic.time_expressions import call_at_time
from habitree.domains.logic.unknown import UNKNOWN_VALUE, build_marker

FactUpdate = str | Mapping[Any, float | str | None]

CACHE_SIZE = 4_096


class FactParser:
    """Every method raises InputError for invalid input.

    Args:
        symbols: The declarations.
        objects: The type of each object that input may name.
        find_removed: Returns one of the given names that is refused because its object was removed, if any.

    Attributes:
        symbols: A view of the declarations that has `objects`.
        get_time: Returns the value of `now`.
    """

    def __init__(
        self, symbols: SymbolTable, objects: Mapping[str, str], find_removed: Callable[[list[str]], str | None]
    ) -> None:
        self.symbols = symbols.with_objects(objects)
        self.get_time: Callable[[], float] = lambda: 0.0
        self._objects = objects
        self._find_removed = find_removed
        self._parse_cached = lru_cache(CACHE_SIZE)(self._parse_text)

    def clear_cache(self) -> None:
        """Forget the parsed texts, which may name an object that has been removed."""
        self._parse_cached.cache_clear()

    def evaluate_condition(self, text: str, state: Facts) -> bool:
        """Return whether the conditions in `text` hold in `state`."""
        condition: Expression = self._parse_cached(ExpressionBuilder.parse_conjunction, text)
        return bool(call_at_time(self.get_time(), condition.evaluate, state, {}))

    def compile_update(self, update: FactUpdate) -> Callable[[Facts], Changes]:
        """Return the function that computes the changes of `update` in a state. `now` is the time of this call."""
        if isinstance(update, str):
            effects = self._parse_cached(_list_effects, update)
            time = self.get_time()
            return lambda state: call_at_time(time, compute_finite_changes, effects, state, {})
        if not isinstance(update, Mapping):
            raise InputError(f"expected effects as a string, or a mapping of atoms to values, found {update!r}")
        changes = self._validate_mapping(update)
        return lambda _: changes

    def parse_atom(self, source: str | Atom, *kinds: str, allows_variables: bool = False) -> GroundAtom:
        """Return the atom that `source` denotes, whose signature must have one of `kinds`."""
        symbols = self.symbols
        is_name_tuple = isinstance(source, tuple | list) and all(isinstance(term, str) for term in source)
        if not (is_name_tuple or isinstance(source, str)):
            raise InputError(f"expected an atom, as a string or a tuple of names, found {source!r}")
        name, *terms = parse_atom(source) if isinstance(source, str) else source or ("",)
        signature = symbols.signatures.get(name)
        if signature is None or signature.kind not in kinds:
            raise InputError(describe_unknown(" or ".join(kinds), name, symbols.list_names(*kinds)))
        if len(terms) != len(signature.params):
            raise InputError(f"{format_atom((name, *signature.params))} cannot take {len(terms)} arguments")
        for term, kind in zip(terms, signature.params.values(), strict=True):
            type_name = self._objects.get(term)
            if not (type_name and symbols.is_assignable(type_name, kind)) and not (
                allows_variables and term[:1] == "?"
            ):
                self._check_removed([term])
                members = (other for other in self._objects if symbols.is_subtype(self._objects[other], kind))
                raise InputError(describe_unknown(kind, str(term), members))
        return GroundAtom((name, *terms))

    def _parse_text(self, parse: Callable[[ExpressionBuilder, str], Any], text: str) -> Any:
        messages: list[str] = []
        result = parse(ExpressionBuilder(self.symbols, messages.append, allows_time=True), text)
        if messages:
            self._check_removed(re.findall(r"[\w-]+", text))
            raise InputError(*messages)
        return result

    def _check_removed(self, names: list[str]) -> None:
        """Refuse a removed object among `names`. Its caller may have lost a race, so that does not end the run."""
        if removed := self._find_removed(names):
            raise RefusedInputError(describe_removal(removed))

    def _validate_mapping(self, update: Mapping[Any, float | str | None]) -> Changes:
        changes: Changes = {}
        for key, value in update.items():
            atom = self.parse_atom(key, "fact", "value")
            if isinstance(value, str) and value == UNKNOWN_VALUE and atom[0] in self.symbols.uncertain_names:
                changes[build_marker(atom)] = True
            elif self.symbols.signatures[atom[0]].kind == "fact":
                if value not in (True, False, None):
                    raise InputError(f"{format_atom(atom)} is a fact: expected True or False, found {value!r}")
                changes[atom] = True if value else None
            elif value is None or (isinstance(value, Real) and abs(value) <= sys.float_info.max):
                changes[atom] = None if value is None else float(value)
            else:
                raise InputError(f"{format_atom(atom)} is a value: expected a finite number or None, found {value!r}")
        return changes


def _list_effects(builder: ExpressionBuilder, text: str) -> list[Any]:
    return list(builder.parse_effects(text))
