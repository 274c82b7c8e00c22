"""The symbol table of a domain: its types, objects, and the signatures of facts, values, actions and tasks."""

import unicodedata
from collections.abc import Callable, Mapping
from copy import copy
from functools import cache
from typing import NamedTuple

from habitree.common.errors import describe_unknown
from habitree.common.formatting import add_article
from habitree.domains.formats.yaml.document import Document, KeyPath
from habitree.domains.formats.yaml.schema import Params, ProblemSection
from habitree.domains.logic.derived import Stratum
from habitree.domains.logic.expressions import AGGREGATES, OPERATORS
from habitree.domains.logic.objects import TypedObjects, Variables
from habitree.domains.logic.time_expressions import NOW
from habitree.domains.model.problem import MAX_TYPES

BUILT_IN_TYPES = {"object": None, "agent": "object", "robot": "agent", "human": "agent"}
SHARED_RESOURCE_KIND = "shared resource"
DERIVED_KIND = "derived predicate"
RESERVED_WORDS = {"and", "or", "not", "for", "in", "if", "true", "false", "True", "False"}


class Signature(NamedTuple):
    """The declaration of a fact, value, action or task."""

    kind: str  # fact, value, data, action, task, SHARED_RESOURCE_KIND or DERIVED_KIND
    params: Params


def find_name_error(name: str) -> str | None:
    """Return why an expression could not contain `name`, or None if it can."""
    if name in RESERVED_WORDS:
        return f"{name!r} is a keyword of the expression syntax; choose another name"
    if not name.isidentifier() or not unicodedata.is_normalized("NFKC", name):
        return f"{name!r} is not a name: use letters, digits and _, and start with a letter"
    return None


class SymbolTable:
    """Validates and stores the declarations of a domain.

    Args:
        section: The scenario's validated keys.
        document: Receives the diagnostics.

    Attributes:
        invalid_names: The names whose declaration has an error. Their uses are not reported again.
        parents: The parent of each type.
        list_objects: Returns the objects of a type and of its subtypes. The result is cached.
        objects: The type of each object.
        closed_types: The types whose objects are fixed, such as those of agents.
        constants: The objects that an action or a method names, which cannot be removed at run time.
        signatures: The signature of each fact, value, action and task.
        strata: The rules of each derived predicate.
    """

    def __init__(self, section: ProblemSection, document: Document) -> None:
        self._document = document
        self.invalid_names = {str(path[1]) for path in document.invalid_paths if len(path) > 1}
        self.parents: dict[str, str | None] = dict(BUILT_IN_TYPES)
        self.list_objects = cache(self._list_objects)
        self._declare_types(section.types)
        self.objects: Mapping[str, str] = self.check_params(section.objects, ("objects",))
        self.timestamp_names: set[str] = set()  # the values that a parsed effect computes from `now`
        self.closed_types = {name for name in self.parents if self.is_subtype(name, "agent")}
        self.is_run_time_object: Callable[[str], bool] | None = None  # None unless this is a view
        self.constants: frozenset[str] = frozenset()
        self.uncertain_names: frozenset[str] = frozenset()  # of the facts that may be unknown
        self.signatures: dict[str, Signature] = {}
        self.strata: dict[str, Stratum] = {}
        for kind, declared in (
            ("fact", section.facts),
            ("value", section.values),
            ("action", {name: action.params for name, action in section.actions.items()}),
            ("task", {name: task.params for name, task in section.tasks.items()}),
            (SHARED_RESOURCE_KIND, {name: each.params for name, each in section.shared_resources.items()}),
        ):
            for name, params in declared.items():
                self._declare_signature(kind, name, params or {})

    def declare_data(self, data: Mapping[str, Params | None]) -> None:
        """Declare the `data` section, whose types may come from PDDL or HDDL files."""
        for name, params in data.items():
            self._declare_signature("data", name, params or {})

    def with_objects(self, objects: Mapping[str, str]) -> "SymbolTable":
        """Return a view in which expressions may name `objects`. `list_objects` still gives the declared ones."""
        view = copy(self)
        view.objects, view.timestamp_names = objects, set(self.timestamp_names)
        view.is_run_time_object = lambda name: name not in self.objects and name in objects
        return view

    def is_subtype(self, type_name: str, ancestor: str) -> bool:
        """Return whether `type_name` is `ancestor` or one of its descendants."""
        current: str | None = type_name
        while current is not None and current != ancestor:
            current = self.parents.get(current)
        return current is not None

    def is_open(self, type_name: str) -> bool:
        """Return whether objects of the type `type_name` may be added and removed at run time. Agents may not."""
        return type_name not in self.closed_types

    def is_assignable(self, type_name: str, expected_type: str) -> bool:
        """Return whether `type_name` is accepted as `expected_type`. An unknown type, already reported, always is."""
        is_unknown = type_name not in self.parents or expected_type not in self.parents
        return is_unknown or self.is_subtype(type_name, expected_type)

    def build_variables(self, params: Params) -> Variables:
        """Return the candidate objects of each of `params`, by its name with `?` prepended."""
        return {f"?{name}": self.list_objects(type_name) for name, type_name in params.items()}

    def list_names(self, *kinds: str) -> list[str]:
        """Return the declared names whose signature has one of `kinds`."""
        return [name for name, signature in self.signatures.items() if signature.kind in kinds]

    def split_operands(self, text: str) -> list[str]:
        """Split `text` at each hyphen that follows a value or a number, unless it is within a declared name."""
        operands = []
        while text not in self.signatures and text not in self.objects and text not in self.parents:
            numbers = NOW, *self.list_names("value"), *self.invalid_names
            values = [name for name in numbers if text.startswith(f"{name}-")]
            operand = max(values, key=len, default=text.partition("-")[0])
            if operand == text or not (values or not operand or operand[0].isdigit()):
                break
            operands.append(operand)
            text = text[len(operand) + 1 :]
        return [*operands, text]

    def check_params(self, params: Params, path: KeyPath) -> Params:
        """Report each invalid name and unknown type in `params`, which is at the key `path`, and return `params`."""
        for name, type_name in params.items():
            self._check_name(name, (*path, name))
            self._check_type(type_name, (*path, name))
        return params

    def _list_objects(self, type_name: str) -> tuple[str, ...]:
        members = TypedObjects(name for name in self.objects if self.is_subtype(self.objects[name], type_name))
        members.type_name = type_name
        members.open_types = frozenset(
            kind for kind in self.parents if self.is_subtype(kind, type_name) and self.is_open(kind)
        )
        return members

    def _declare_types(self, types: dict[str, str | None]) -> None:
        if len(types) > MAX_TYPES:
            self._document.report_error(("types",), f"there are more than the limit of {MAX_TYPES:,} types")
            self._document.raise_diagnostics()
        for name, parent in types.items():
            if name not in BUILT_IN_TYPES:
                self._check_name(name, ("types", name))
                self.parents[name] = "object"
            elif parent not in (None, BUILT_IN_TYPES[name]):
                self._document.report_error(("types", name), f"{name!r} is built in, and keeps its parent")
        for name, parent in types.items():
            if parent and name not in BUILT_IN_TYPES and self._check_type(parent, ("types", name)):
                if self.is_subtype(parent, name):
                    self._document.report_error(
                        ("types", name), f"{name!r} would be its own ancestor, through {parent!r}"
                    )
                else:
                    self.parents[name] = parent

    def _declare_signature(self, kind: str, name: str, params: Params) -> None:
        path = (kind if kind == "data" else f"{kind}s".replace(" ", "_"), name)
        self._check_name(name, path)
        self.check_params(params, (*path, "params") if kind in ("action", "task", SHARED_RESOURCE_KIND) else path)
        if name in self.signatures or name in AGGREGATES or name in OPERATORS:
            owner = self.signatures[name].kind if name in self.signatures else "built-in function"
            self._document.report_error(path, f"{name!r} is already the name of {add_article(owner)}")
            self.invalid_names.add(name)
        else:
            self.signatures[name] = Signature(kind, params)

    def _check_name(self, name: str, path: KeyPath) -> None:
        if message := find_name_error(name):
            self._document.report_error(path, message)

    def _check_type(self, type_name: str, path: KeyPath) -> bool:
        if type_name not in self.parents and type_name not in self.invalid_names:
            self._document.report_error(path, describe_unknown("type", type_name, self.parents))
        return type_name in self.parents
