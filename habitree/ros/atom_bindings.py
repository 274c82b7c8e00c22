"""The entries of a binding's `facts` and `data`, which give atoms their values from a message. ROS is not needed."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from habitree.common.errors import InputError, describe_unknown
from habitree.common.formatting import add_article
from habitree.domains.fact_base import FactBase
from habitree.domains.formats.yaml.symbol_table import SymbolTable
from habitree.domains.logic.state import GroundAtom, format_atom, ground_pattern, match_pattern, parse_atom
from habitree.domains.logic.unknown import UNKNOWN_VALUE
from habitree.ros.expressions import EvaluationError, Expression, Variables, to_bool, to_number
from habitree.ros.templates import Placeholder, fill_template, parse_template

MAX_ATOMS = 1_000  # per entry
FACT_KINDS, DATA_KINDS = ("fact", "value"), ("data",)

Scope = Mapping[str, str | None]
"""The type of each variable that stands for one object, or None if it is unknown."""


class AtomBinding:
    """An atom pattern, and the expression for its value.

    Args:
        text: The pattern, such as `at(who, ?place)`. A `?` variable that is not in `scope` ranges over all objects.
        source: An expression or, for data, a mapping of fields.
        kinds: `FACT_KINDS` or `DATA_KINDS`.
        symbols: The scenario's declarations.
        scope: The variables that the enclosing binding gives.
        variable_names: The other variables that `source` may read.

    Attributes:
        pattern: The atom, with `?` before each variable.
        kind: "fact", "value" or "data".
        may_be_unknown: Whether the expression may make the fact unknown.
        template: The parsed `source`.

    Raises:
        InputError: If the pattern or the expression is invalid, or there are over `MAX_ATOMS` atoms.
    """

    def __init__(
        self,
        text: str,
        source: str | dict[str, Any],
        kinds: Collection[str],
        symbols: SymbolTable,
        scope: Scope,
        variable_names: Collection[str],
    ) -> None:
        name, *terms = parse_atom(text)
        signature = symbols.signatures.get(name)
        if signature is None or signature.kind not in kinds:
            raise InputError(describe_unknown(" or ".join(kinds), name, symbols.list_names(*kinds)))
        if len(terms) != len(signature.params):
            raise InputError(f"{format_atom((name, *signature.params))} cannot take {len(terms)} arguments")
        self.pattern = (name, *(f"?{term}" if term in scope else term for term in terms))
        self.kind = signature.kind
        self.may_be_unknown = name in symbols.uncertain_names
        self._domains: dict[str, tuple[str, ...]] = {}
        for term, expected_type in zip(self.pattern[1:], signature.params.values(), strict=True):
            members = symbols.list_objects(expected_type)
            if not term.startswith("?"):
                if term not in members:
                    raise InputError(describe_unknown("object", term, [*members, *scope]))
            elif term[1:] not in scope:
                self._domains[term] = members
            elif (type_name := scope[term[1:]]) and not symbols.is_assignable(type_name, expected_type):
                raise InputError(
                    f"{name} expects {add_article(expected_type)}, but {term[1:]} is {add_article(type_name)}"
                )
        if error := self._get_size_error(self._domains.values()):
            raise InputError(error)
        names = [*variable_names, *scope, *(term[1:] for term in self._domains)]
        is_expression = isinstance(source, str)
        if is_expression and str(source).lstrip().startswith("$("):
            raise InputError(f"write the expression {source!r} without $(...), which is for the values of fields")
        self.template = (
            Placeholder([Expression(str(source), names)]) if is_expression else parse_template(source, names)
        )

    def covers_atom(self, atom: GroundAtom, objects: Mapping[str, str]) -> bool:
        """Return whether `atom` is an instance of the pattern, given the `objects` of the scope's variables."""
        return match_pattern(self.pattern, atom, {f"?{name}": value for name, value in objects.items()})

    def iterate_atoms(self, facts: FactBase, variables: Variables) -> Iterator[tuple[GroundAtom, Variables]]:
        """Yield each instance over the current objects, with `variables` extended by the pattern's own.

        Raises:
            EvaluationError: If there are over `MAX_ATOMS` instances.
        """
        domains = facts.state.objects.resolve_variables(self._domains)
        if error := self._get_size_error(domains.values()):
            raise EvaluationError(error)
        bound = {term: variables[term[1:]] for term in self.pattern if term.startswith("?") and term not in domains}
        for objects in product(*domains.values()):
            binding = dict(zip(domains, objects, strict=True))
            own_variables = {term[1:]: value for term, value in binding.items()}
            yield ground_pattern(self.pattern, bound | binding), {**variables, **own_variables}

    def _get_size_error(self, domains: Iterable[Collection[str]]) -> str | None:
        if math.prod(map(len, domains)) <= MAX_ATOMS:
            return None
        return f"{format_atom(self.pattern)} expands to more than the limit of {MAX_ATOMS:,} facts"


@dataclass
class Readings:
    """What one message says.

    Attributes:
        changes: The new facts and values. A value whose expression is undefined is None, and such a fact is left out.
            A fact that has become unknown has `UNKNOWN_VALUE`.
        data: The new payloads.
        error: The last evaluation error, as a phrase that follows the name of the message's source.
    """

    changes: dict[GroundAtom, Any] = field(default_factory=dict)
    data: dict[GroundAtom, Any] = field(default_factory=dict)
    error: str | None = None


def evaluate_bindings(
    bindings: Iterable[AtomBinding], facts: FactBase, variables: Variables, new_object: str | None = None
) -> Readings:
    """Evaluate `bindings` for `variables`. Skip each atom that names an absent object other than `new_object`."""
    readings = Readings()
    for binding in bindings:
        try:
            for atom, atom_variables in binding.iterate_atoms(facts, variables):
                if all(name == new_object or name in facts.objects for name in atom[1:]):
                    _evaluate_atom(binding, atom, atom_variables, readings)
        except EvaluationError as error:
            readings.error = f"has no value for {binding.pattern[0]}: {error}"
    # Drop false events, which would otherwise retract a true one from the same tick.
    readings.changes = {atom: value for atom, value in readings.changes.items() if value or atom[0] not in facts.events}
    return readings


def _evaluate_atom(binding: AtomBinding, atom: GroundAtom, variables: Variables, readings: Readings) -> None:
    try:
        reading = fill_template(binding.template, variables)
        if binding.kind == "data":
            readings.data[atom] = reading
        elif binding.may_be_unknown and isinstance(reading, str) and reading == UNKNOWN_VALUE:
            readings.changes[atom] = UNKNOWN_VALUE
        elif binding.kind == "fact":
            readings.changes[atom] = to_bool(reading) or None
        else:
            readings.changes[atom] = amount if math.isfinite(amount := float(to_number(reading))) else None
    except (EvaluationError, OverflowError) as error:
        readings.error = f"has no value for {atom[0]}: {error}"
        if binding.kind == "value":
            readings.changes[atom] = None
