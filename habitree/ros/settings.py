"""The bindings in the settings of a `ros` world. They are parsed and validated without ROS."""

import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, WrapValidator, model_validator

from habitree.common.errors import InputError, describe_unknown
from habitree.common.plugins import check_reference
from habitree.domains.formats.yaml.document import Document, Section
from habitree.domains.formats.yaml.expression_builder import ExpressionBuilder
from habitree.domains.formats.yaml.procedure_schema import Names
from habitree.domains.formats.yaml.symbol_table import SymbolTable
from habitree.domains.logic.expressions import Expression as Condition
from habitree.domains.logic.expressions import Term
from habitree.domains.logic.state import parse_atom
from habitree.domains.model.actions import Action
from habitree.domains.model.problem import Problem
from habitree.robots.worlds.python import PythonSettings
from habitree.ros.atom_bindings import DATA_KINDS, FACT_KINDS, AtomBinding, Scope
from habitree.ros.expressions import EvaluationError, Expression, Variables, to_number, to_text
from habitree.ros.templates import Placeholder, fill_template, find_variables, parse_template

VELOCITY_TYPES = ("geometry_msgs/msg/Twist", "geometry_msgs/msg/TwistStamped")
MAX_ENDPOINTS = 200  # the clients, publishers or subscriptions of one name template


def check_name(name: str) -> str:
    """Return `name`, or raise InputError if it is not a valid ROS name."""
    if not re.fullmatch(r"(~/|/)?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", name, re.ASCII):
        raise InputError(f"{name!r} is not a ROS name, such as scan, /robot/scan or ~/scan")
    return name


def parse_name(source: str, variable_names: Collection[str]) -> str | Placeholder:
    """Parse a ROS name that may be a template, such as `/$(who)/scan`, or raise InputError."""
    template: str | Placeholder = parse_template(source, variable_names)
    try:
        check_name(template.substitute_expressions("x") if isinstance(template, Placeholder) else template)
    except InputError:
        raise InputError(f"{source!r} is not a ROS name, such as scan, /robot/scan, ~/scan or /$(who)/scan") from None
    return template


def fill_name(template: str | Placeholder, variables: Variables) -> str:
    """Return the ROS name that `template` gives for `variables`, or raise EvaluationError."""
    try:
        return check_name(to_text(fill_template(template, variables)))
    except InputError as error:
        raise EvaluationError(str(error)[:300]) from None


def qualify_type_name(name: str, category: str) -> str:
    """Return the type `name` as `package/category/Name`, or raise InputError. `name` may omit the `category`."""
    match = re.fullmatch(rf"([a-z]\w*)/(?:{category}/)?([A-Z]\w*)", name, re.ASCII)
    if not match:
        raise InputError(f"expected a type written as package/{category}/Name, found {name!r}")
    return f"{match[1]}/{category}/{match[2]}"


def parse_duration(value: Any) -> float:
    """Convert `value` to seconds, or raise EvaluationError unless it is finite and non-negative."""
    if not 0 <= (seconds := to_number(value)) < math.inf:
        raise EvaluationError(f"`seconds` must be finite and non-negative, found {value}")
    return seconds


RosName = Annotated[str, AfterValidator(check_name)]
Seconds = Annotated[float, Field(gt=0)]
Timeout = Annotated[
    float, Field(ge=0), WrapValidator(lambda value, parse: math.inf if value == "never" else parse(value))
]


def _validate_fields(value: Any, validate: Callable[[Any], Any]) -> Any:
    return value if isinstance(value, str) and "$(" in value else validate(value)


def _validate_payload(value: Any, validate: Callable[[Any], Any]) -> Any:
    return value if isinstance(value, dict) else validate(value)


Fields = Annotated[dict[str, Any], WrapValidator(_validate_fields)]
"""The fields of a message, or a `$(expression)` for the whole of it."""
DataEntries = dict[str, Annotated[str, WrapValidator(_validate_payload)]]
"""For each data atom, an expression or a mapping of fields."""


class SkillBinding(Section):
    """An entry of `world.skills` that binds a skill to an action, a service or a topic."""

    params: Names = []
    action: str | None = None
    service: str | None = None
    topic: str | None = None
    type: str
    fields: Fields = {}
    succeeds: str | None = None
    data: DataEntries = {}
    answer_within: Seconds = 5.0
    accept_within: float = Field(default=20.0, ge=0)
    seconds: str | None = None
    rate: float = Field(default=20.0, gt=0)
    then: Fields | None = None
    max_speed: float = Field(default=0.22, gt=0)
    max_turn: float = Field(default=1.82, gt=0)

    @property
    def name(self) -> str:
        return str(getattr(self, self.name_key))

    @property
    def is_template(self) -> bool:
        """Whether `name` has an expression, so that its clients or publishers are created on demand."""
        return "$(" in self.name

    @property
    def name_key(self) -> str:
        """The key that holds `name`."""
        return "action" if self.action is not None else "service" if self.service is not None else "topic"

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if sum(name is not None for name in (self.action, self.service, self.topic)) != 1:
            raise InputError("expected exactly one of `action`, `service` and `topic`")
        self.type = qualify_type_name(self.type, "action" if self.action else "srv" if self.service else "msg")
        is_velocity = self.type in VELOCITY_TYPES
        for keys, applies, scope in (
            (["succeeds", "data"], not self.topic, "an action or a service"),
            (["accept_within"], self.action, "an action"),
            (["seconds", "rate"], self.topic, "a topic"),
            (["then"], self.topic and not is_velocity, "a topic, and a velocity always ends with zero"),
            (["max_speed", "max_turn"], is_velocity, "a Twist or a TwistStamped"),
        ):
            if not applies and (invalid_keys := self.model_fields_set.intersection(keys)):
                raise InputError(f"`{min(invalid_keys)}` is only for {scope}")
        if self.seconds and "$(" not in self.seconds:
            parse_duration(self.seconds)
        if is_velocity and not self.seconds:
            raise InputError("a velocity binding requires a duration in `seconds`")
        return self


class ObjectBinding(Section):
    """An entry of a topic's `objects`, which adds an object for each detection. Its key is the type of the objects."""

    loop: str = Field(alias="for")
    name: str
    facts: dict[str, str] = {}
    data: DataEntries = {}
    lost_after: Timeout = 0.5
    remove_after: Timeout
    keep_while: str | None = None

    @property
    def variable(self) -> str:
        """The variable of `for`, which holds one detection."""
        return self.loop.split()[0]

    @model_validator(mode="after")
    def _check_loop(self) -> Self:
        if not re.match(r"\s*[A-Za-z_]\w*\s+in\b", self.loop):
            raise InputError(f"expected `for` such as `detection in msg.detections`, found {self.loop!r}")
        return self

    def compile_loop(self, variable_names: Collection[str]) -> Expression:
        """Return the expression for the list of a message's detections, or raise InputError."""
        return Expression(f"[{self.variable} for {self.loop}]", variable_names)

    def compile_keep_condition(self, symbols: SymbolTable, scope: Mapping[str, str]) -> Condition:
        """Return `keep_while`, a condition on the facts whose variables have the types `scope`, or raise InputError."""
        messages: list[str] = []
        condition = ExpressionBuilder(symbols, messages.append, dict(scope)).parse_conjunction(
            self.keep_while or "false"
        )
        if messages:
            raise InputError(*messages)
        return condition


class TopicBinding(Section):
    """An entry of `world.topics`, which derives facts, values, data and objects from a topic's messages."""

    type: Annotated[str, AfterValidator(lambda name: qualify_type_name(name, "msg"))]
    params: dict[str, str] = {}
    facts: dict[str, str] = {}
    data: DataEntries = {}
    objects: dict[str, ObjectBinding] = {}
    stale_after: Seconds | None = None

    @property
    def fact_patterns(self) -> list[str]:
        """The keys of `facts`, and of the `facts` of each entry of `objects`."""
        return [*self.facts, *(text for binding in self.objects.values() for text in binding.facts)]


def compile_entries(
    section: SkillBinding | TopicBinding | ObjectBinding, symbols: SymbolTable, scope: Scope, names: Collection[str]
) -> list[AtomBinding]:
    """Compile the `facts` and `data` of `section`, whose expressions may read `scope` and `names`."""
    entries = _iterate_entries(section)
    return [AtomBinding(text, source, kinds, symbols, scope, names) for _, text, source, kinds in entries]


def _iterate_entries(section: SkillBinding | TopicBinding | ObjectBinding) -> Iterator[tuple[Any, ...]]:
    """Yield the key, the pattern, the source and the kinds of atom of each entry under `facts` and `data`."""
    for key, kinds in (("facts", FACT_KINDS), ("data", DATA_KINDS)):
        yield from ((key, text, source, kinds) for text, source in getattr(section, key, {}).items())


_Check = tuple[Any, ...]
"""A key path, a function that raises InputError, and that function's arguments."""


def _validate_skill(value: Any, validate: Callable[[Any], Any]) -> Any:
    return check_reference(value) if isinstance(value, str) else validate(value)


class BindingSettings(PythonSettings):
    """The settings of a `python` world, extended with skill bindings, topic bindings and lookup tables."""

    skills: dict[str, Annotated[SkillBinding, WrapValidator(_validate_skill)]] = {}  # type: ignore[assignment]
    topics: dict[str, TopicBinding] = {}
    tables: dict[str, Any] = {}

    @property
    def bindings(self) -> dict[str, SkillBinding]:
        return {name: skill for name, skill in self.skills.items() if isinstance(skill, SkillBinding)}

    def is_sensed(self, name: str) -> bool:
        bound_names = (parse_atom(text)[0] for topic in self.topics.values() for text in topic.fact_patterns)
        return super().is_sensed(name) or (self.sensed is None and name in bound_names)

    def list_variable_names(self, skill: SkillBinding) -> list[str]:
        """Return the names of the variables that the expressions of `skill` may use."""
        return [*self.tables, *skill.params, "now"]

    def check_arguments(self, name: str, argument_count: int) -> None:
        """Raise InputError unless the bound skill `name` takes `argument_count` arguments."""
        if argument_count != len(params := self.bindings[name].params):
            raise InputError(f"skill {name} is called with {argument_count} arguments, but its `params` are {params}")

    def check_declarations(self, problem: Problem, symbols: SymbolTable, document: Document) -> None:
        checks = [*self._iterate_skill_checks(problem, symbols), *self._iterate_topic_checks(symbols)]
        for path, check, *arguments in checks:
            try:
                check(*arguments)
            except InputError as error:
                document.report_error(("world", *path), str(error))

    def _iterate_skill_checks(self, problem: Problem, symbols: SymbolTable) -> Iterator[_Check]:
        for name, skill in self.bindings.items():
            path, variable_names = ("skills", name), self.list_variable_names(skill)
            yield (*path, skill.name_key), parse_name, skill.name, [*self.tables, *skill.params]
            yield (*path, "fields"), parse_template, skill.fields, variable_names
            yield (*path, "then"), parse_template, skill.then, variable_names
            yield (*path, "seconds"), parse_template, skill.seconds, variable_names
            yield (*path, "succeeds"), Expression, skill.succeeds or "true", [*variable_names, "result"]
            actions = [action for action in problem.actions.values() if action.skill_name == name]
            yield from ((path, self.check_arguments, name, action.skill_arity) for action in actions)
            scopes = {tuple(_infer_types(skill.params, action, symbols).items()) for action in actions}
            for scope in sorted(scopes, key=str) or [tuple(dict.fromkeys(skill.params).items())]:
                yield from _iterate_entry_checks(path, skill, symbols, dict(scope), [*variable_names, "result"])

    def _iterate_topic_checks(self, symbols: SymbolTable) -> Iterator[_Check]:
        for name, topic in self.topics.items():
            path, variable_names = ("topics", name), [*self.tables, *topic.params, "msg"]
            yield path, self._check_topic_name, name, symbols
            yield from _iterate_entry_checks(path, topic, symbols, topic.params, variable_names)
            for type_name, binding in topic.objects.items():
                object_path, scope = (*path, "objects", type_name), {**topic.params, type_name: type_name}
                detection_names = [*variable_names, binding.variable]
                yield object_path, _check_object_type, type_name, symbols, detection_names
                yield (*object_path, "for"), binding.compile_loop, variable_names
                yield (*object_path, "name"), parse_template, binding.name, detection_names
                yield (*object_path, "keep_while"), binding.compile_keep_condition, symbols, scope
                yield from _iterate_entry_checks(object_path, binding, symbols, scope, detection_names)

    def _check_topic_name(self, name: str, symbols: SymbolTable) -> None:
        params = self.topics[name].params
        used_names = find_variables(parse_name(name, [*self.tables, *params]))
        for param, type_name in params.items():
            if type_name not in symbols.parents:
                raise InputError(describe_unknown("type", type_name, symbols.parents))
            if param not in used_names:
                raise InputError(f"the parameter {param} does not occur in the topic's name")
        if math.prod(len(symbols.list_objects(type_name)) for type_name in params.values()) > MAX_ENDPOINTS:
            raise InputError(f"{name} expands to more than the limit of {MAX_ENDPOINTS} topics")


def _iterate_entry_checks(
    path: tuple[str, ...], section: Any, symbols: SymbolTable, scope: Scope, variable_names: Collection[str]
) -> Iterator[_Check]:
    for key, text, source, kinds in _iterate_entries(section):
        yield (*path, key, text), AtomBinding, text, source, kinds, symbols, scope, variable_names


def _infer_types(params: Collection[str], action: Action, symbols: SymbolTable) -> Scope:
    """Return the type of each of a skill's `params` that `action` gives an object, and None for the others."""
    terms = action.skill_arguments if action.skill else [Term(name) for name in action.params]
    param_types = {name: getattr(domain, "type_name", None) for name, domain in action.params.items()}
    types = [
        param_types.get(term.name) or symbols.objects.get(term.name) if isinstance(term, Term) else None
        for term in terms
    ]
    return {**dict.fromkeys(params), **dict(zip(params, types, strict=False))}


def _check_object_type(type_name: str, symbols: SymbolTable, variable_names: Collection[str]) -> None:
    if type_name not in symbols.parents:
        raise InputError(describe_unknown("type", type_name, symbols.parents))
    if not symbols.is_open(type_name):
        raise InputError(f"objects of the type {type_name} cannot be added at run time")
    if type_name in variable_names:
        raise InputError(f"{type_name} stands for the detected object, so it cannot name a table or a variable too")
