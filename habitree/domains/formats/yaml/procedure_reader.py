"""Parses and validates procedures, and the statements that are posted or yielded at run time."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from copy import copy
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from pydantic import ValidationError

from habitree.common.errors import InputError, describe_unknown, find_closest_name
from habitree.common.plugins import check_reference
from habitree.domains.formats.yaml import procedure_schema as schema
from habitree.domains.formats.yaml.document import Document, KeyPath
from habitree.domains.formats.yaml.expression_builder import ExpressionBuilder
from habitree.domains.formats.yaml.expression_parser import split_commas
from habitree.domains.formats.yaml.symbol_table import DERIVED_KIND, Signature, SymbolTable
from habitree.domains.logic.expressions import Constant, Expression, build_conjunction
from habitree.domains.logic.state import Atom
from habitree.domains.logic.time_expressions import mentions_time
from habitree.domains.model import statements as syntax
from habitree.domains.model.problem import Problem
from habitree.domains.model.procedures import Invocation, Procedure, ProcedureLibrary
from habitree.domains.model.statements import Statement

ErrorReporter = Callable[[KeyPath, str], None]
VariableTypes = Mapping[str, str]
GoalList = list[tuple[KeyPath, Expression]]


class _Scope(NamedTuple):
    """The error callback, the types of the visible variables, and the goals to check once all procedures are read."""

    report: ErrorReporter
    types: VariableTypes
    goals: GoalList


def calls_procedure(calls: list[str], section: schema.ProceduresSection) -> bool:
    """Return whether any of `calls` names a procedure of `section`."""
    return any(get_called_name(call) in section.procedures for text in calls for call in split_commas(text))


def get_called_name(text: str) -> str:
    """Return the name in a call such as `go(dock)`."""
    return text.partition("(")[0].strip()


class ProcedureReader:
    """Converts procedure sections to a ProcedureLibrary, and single statements to syntax trees.

    Args:
        problem: Defines the actions, tasks and facts.
        symbols: The declared names. The procedures are added to it.
        skills: The skills that the world offers besides the domain's actions, or None if they are unknown.
        has_planner: Whether the `planner` expert is listed, so that a goal needs no procedure.
    """

    def __init__(
        self, problem: Problem, symbols: SymbolTable, skills: Collection[str] | None, has_planner: bool
    ) -> None:
        self.library = ProcedureLibrary(has_planner=has_planner)
        self._problem = problem
        self.symbols = symbols
        self._skills = skills or ()
        self._are_skills_known = skills is not None
        self._procedure_names: Collection[str] = ()

    def with_symbols(self, symbols: SymbolTable) -> "ProcedureReader":
        """Return a reader with the same library that parses statements against `symbols`, such as one executive's."""
        reader = copy(self)
        reader.symbols = symbols
        return reader

    def read_procedures(
        self, section: schema.ProceduresSection, mission: list[str], document: Document
    ) -> Statement | None:
        """Fill `library`, and validate the `resources`, `functional` and `events` keys.

        Args:
            section: The keys to read.
            mission: The calls of a mission that runs as a procedure; may be empty.
            document: Collects the diagnostics.

        Returns:
            `mission` as one statement, or None if it is empty.
        """
        symbols, report = self.symbols, document.report_error
        self._procedure_names = section.procedures.keys()
        for name, procedure in section.procedures.items():
            if name in symbols.signatures or not name.isidentifier():
                cause = "is already in use" if name.isidentifier() else "must be made of letters, digits and _"
                report(("procedures", name), f"the name {name!r} {cause}")
            else:  # a procedure call has the same syntax as a task call
                symbols.signatures[name] = Signature("task", procedure.params)
        goals: GoalList = []
        procedures = (
            self._parse_procedure(name, procedure, [*section.resources, "robot"], _Scope(report, {}, goals))
            for name, procedure in section.procedures.items()
            if not any(path[:2] == ("procedures", name) for path in document.invalid_paths)
        )
        self.library = ProcedureLibrary(procedures, self.library.has_planner)
        if not document.has_invalid_path("procedures"):
            self._check_goals(goals, report)
        actions = self._problem.actions
        users = [*actions, *(action.skill for action in actions.values() if action.skill), *self._skills]
        for resource, names in section.resources.items():
            if self._are_skills_known:
                self._check_names(names, "action or skill", users, partial(report, ("resources", resource)))
        for key in ("functional", "events"):
            self._check_names(getattr(section, key), "fact", self._problem.facts, partial(report, (key,)))
        for name in section.functional:
            if self._problem.facts.get(name) == {}:
                report(("functional",), f"{name!r} has no argument that could be replaced")
        calls = list(map(schema.StatementSection.model_validate, mission))
        return self._parse_body(calls, ("mission",), _Scope(report, {}, [])) if calls else None

    def check_effects(self, texts: list[str], path: KeyPath, document: Document) -> None:
        """Report the errors in the effect `texts` to `document`, at `path`."""
        for text in texts:
            list(self._create_builder(path, _Scope(document.report_error, {}, [])).parse_effects(text))

    def _parse_body(self, items: list[Any], path: KeyPath, scope: _Scope) -> Statement:
        """Return the validated statement sections `items` as one statement."""
        return _join_statements([self._parse_item(item, (*path, index), scope) for index, item in enumerate(items)])

    def parse_goal(self, source: Any) -> Statement:
        """Parse a posted goal like `parse_statement`. The text of a condition stands for its `achieve`."""
        return self.parse_statement(self._expand_condition(source), {})

    def _expand_condition(self, source: Any) -> Any:
        match = re.match(r"[\s(]*([\w-]+)", source) if isinstance(source, str) else None
        condition_heads = ("not", "all", "any", *self.symbols.list_names("fact", "value", DERIVED_KIND))
        return {"achieve": source} if match and match[1] in condition_heads else source

    def parse_statement(self, source: Any, types: VariableTypes) -> Statement:
        """Parse a statement at run time.

        Args:
            source: A statement with the same structure as in YAML, or a list of them.
            types: The type of each visible variable.

        Returns:
            The statement; a Sequence for a list of several.

        Raises:
            InputError: `source` is invalid.
        """
        messages: list[str] = []
        try:
            items = list(map(schema.StatementSection.model_validate, source if isinstance(source, list) else [source]))
        except ValidationError as validation_error:
            keys = schema.StatementSection.model_fields
            for error in validation_error.errors():
                if error["type"] == "extra_forbidden":
                    messages.append(describe_unknown("key", str(error["loc"][-1]), keys))
                else:
                    messages.append(f"{source!r}: {error['msg']}")
            raise InputError(*messages) from None
        scope = _Scope(lambda _, cause: messages.append(cause), types, [])
        statement = self._parse_body(items, (), scope)
        self._check_goals(scope.goals, scope.report)
        if messages:
            raise InputError(*messages)
        return statement

    def _parse_procedure(
        self, name: str, section: schema.ProcedureSection, resources: list[str], scope: _Scope
    ) -> Procedure:
        path, symbols, report = ("procedures", name), self.symbols, scope.report
        params = symbols.check_params(section.params, (*path, "params"))
        types = {**params, **symbols.check_params(section.choose, (*path, "choose"))}
        invocations = [key for key in Invocation if getattr(section, key)]
        if len(invocations) > 1:
            report(path, f"expected at most one of `on`, `achieves` and `tests`, found {' and '.join(invocations)}")
        if section.do and section.python:
            report(path, "expected either `do` or `python` as the body, found both")
        invocation = invocations[0] if invocations else None
        key = invocation or Invocation.ON
        condition = self._parse_condition(getattr(section, key), (*path, key), scope._replace(types=params))
        scope = scope._replace(types=types)
        is_timed_trigger = invocation is Invocation.ON and mentions_time(condition)
        if invocation and not (condition.list_patterns() or is_timed_trigger):
            report((*path, invocation), "the condition refers to no fact or value")
        self._check_names(section.uses or [], "resource", resources, partial(report, (*path, "uses")))
        uses = resources if section.uses and "robot" in section.uses else section.uses
        body = self._parse_body(section.do, (*path, "do"), scope)
        has_priority = invocation is Invocation.ON and "priority" in section.model_fields_set
        if uses is None and has_priority and _is_wait_only(body):
            uses = resources  # the only purpose of its priority is to stop the robot
        builder = self._create_builder((*path, "effect"), scope)
        return Procedure(
            name=name,
            body=syntax.PythonBody(name, section.python) if section.python else body,
            params=symbols.build_variables(params),
            choose=symbols.build_variables(section.choose),
            types=types,
            invocation=invocation,
            condition=condition,
            when=self._parse_condition(section.when, (*path, "when"), scope),
            effects=tuple(effect for text in section.effect for effect in builder.parse_effects(text)),
            priority=section.priority,
            uses=None if uses is None else frozenset(uses),
        )

    def _parse_item(self, item: Any, path: KeyPath, scope: _Scope) -> Statement:
        keys = [key for key in schema.StatementSection.model_fields if key in item.model_fields_set]
        values_by_key = {key: getattr(item, key) for key in keys}
        bodies, report = {key: values_by_key.pop(key) for key in schema.BODY_KEYS if key in keys}, scope.report
        options = {key: values_by_key.pop(key) for key in schema.POST_KEYS if key in keys}
        if options and "post" not in keys:
            report(path, f"only `post` takes `{next(iter(options))}`")
        if len(values_by_key) != 1:
            found = " and ".join(values_by_key) or "none"
            report(path, f"expected one goal or keyword, found {found}; start each with a dash")
            return _join_statements([])
        [(keyword, value)] = values_by_key.items()
        body_keys = schema.BODY_KEYS_BY_KEYWORD.get(keyword, ())
        if body_keys and body_keys[0] not in bodies:
            report(path, f"`{keyword}` needs `{body_keys[0]}`")
        elif unexpected_keys := [key for key in bodies if key not in body_keys]:
            report(path, f"`{keyword}` takes no `{unexpected_keys[0]}`")
        value_path = (*path, keyword)
        builder = self._create_builder(value_path, scope)
        body = tuple(self._parse_body(items, (*path, key), scope) for key, items in bodies.items())
        if keyword == "finally":
            return syntax.Finally(body=(*body, self._parse_body(value, value_path, scope)))
        if keyword == "post":
            return self._parse_post(value, options, path, scope)
        if keyword == "fail":
            return syntax.Fail(value)
        if keyword == "wait" and re.fullmatch(r"[\d.e+-]*\d", "".join(value)):
            keyword, value = "sleep", value[0]
        if keyword in schema.CONDITIONS:
            condition = self._parse_condition(value, value_path, scope)
            if keyword in ("achieve", "maintain") and all(map(self._is_valid_pattern, condition.list_patterns())):
                scope.goals.extend((value_path, goal) for goal in condition.get_conjuncts())
            return schema.CONDITIONS[keyword](condition, body=body)
        if keyword in schema.EFFECTS:
            parts = [part for text in value for part in split_commas(text)]
            prefix = "not " if keyword == "retract" else ""
            effects = (effect for part in parts for effect in builder.parse_effects(prefix + part))
            return syntax.Assert(f"{keyword} {', '.join(parts)}", tuple(effects))
        if (keyword, value) == ("loop", "forever"):
            return syntax.InfiniteLoop(body=body)
        if keyword in schema.AMOUNTS:
            amount, is_count = builder.parse_number(value), keyword in ("loop", "retry")
            if isinstance(amount, Constant) and (amount.value < 0 or (is_count and amount.value % 1)):
                report(value_path, f"expected {'a whole number' if is_count else 'seconds'}, zero or more")
            elif keyword == "every" and amount == Constant(0):
                report(value_path, "expected seconds, more than zero")
            return schema.AMOUNTS[keyword](amount, body=body)
        if keyword in schema.BLOCKS:
            statements: list[Statement] = []
            for index, section in enumerate(value):
                member = self._parse_item(section, (*value_path, index), scope)
                # Outside a sequence, the item `a, b` counts as two members.
                statements += member.body if keyword != "sequence" and section.call and member.body else [member]
            if keyword == "race" and not statements:
                report(value_path, "expected at least one statement")
            return schema.BLOCKS[keyword](body=tuple(statements))
        if keyword == "behaviour":
            return self._parse_behaviour(value, builder)
        calls = (self._parse_call(part, builder, keyword == "skill") for part in split_commas(value))
        return _join_statements(list(chain.from_iterable(calls)))

    def _parse_post(self, text: str, options: Mapping[str, str], path: KeyPath, scope: _Scope) -> Statement:
        messages: list[str] = []
        section = schema.StatementSection.model_validate(self._expand_condition(text))
        own_scope = scope._replace(report=lambda _, cause: messages.append(cause))
        goal = self._parse_item(section, (*path, "post"), own_scope)
        if not (messages or isinstance(goal, syntax.CallStatement | syntax.Achieve)):
            messages.append(f"expected a condition, or one call of a task, an action or a procedure, found {text!r}")
        for message in messages:
            scope.report((*path, "post"), message)
        numbers = {key: self._create_builder((*path, key), scope).parse_number(options[key]) for key in options}
        return syntax.Post(goal, numbers.get("priority", Constant(1.0)), numbers.get("deadline"))

    def _parse_call(self, text: str, builder: ExpressionBuilder, is_skill: bool) -> Iterator[Statement]:
        name, signatures = get_called_name(text), self.symbols.signatures
        if name not in signatures and name not in self._skills and find_closest_name(name, self._skills):
            builder.report_error(
                describe_unknown("name", name, [*self._skills, *self.symbols.list_names("action", "task")])
            )
        elif name not in signatures and (name in self._skills or (is_skill and not self._are_skills_known)):
            yield syntax.SkillCall(name, builder.parse_skill(text)[1])
        elif is_skill and name not in self._problem.actions:
            hint = "" if self._skills else "; a simulation needs it under `actions`"
            builder.report_error(describe_unknown("skill", name, self._skills) + hint)
        elif name in self._procedure_names:
            yield from map(syntax.ProcedureCall, builder.parse_calls(text))
        else:
            call_class = syntax.TaskCall if name in self._problem.tasks else syntax.ActionCall
            yield from map(call_class, builder.parse_calls(text))

    @staticmethod
    def _parse_behaviour(value: Any, builder: ExpressionBuilder) -> Statement:
        if hasattr(value, "tick") or callable(value):
            return syntax.BehaviourCall(getattr(value, "name", None) or value.__name__, value)
        try:
            reference = check_reference(get_called_name(str(value)))
        except InputError as error:
            builder.report_error(str(error))
            return _join_statements([])
        name, arguments = builder.parse_skill(value.partition(":")[2])
        return syntax.BehaviourCall(str(name), reference, arguments)

    def _check_goals(self, goals: GoalList, report: ErrorReporter) -> None:
        for path, goal in goals:
            is_plannable = self.library.has_planner and not mentions_time(goal)
            if not is_plannable and not self.library.find_relevant(Invocation.ACHIEVES, goal):
                hint = "" if mentions_time(goal) else "to plan for it, list `planner` in `decision.experts`; "
                cause = f"no procedure `achieves` {goal.format_text({})}"
                report(path, f"{cause}; {hint}to check it, use `test` or `preserve`")

    def _is_valid_pattern(self, pattern: Atom) -> bool:
        """Return whether `pattern` is valid, as opposed to the placeholder for an error that has been reported."""
        signature = self.symbols.signatures.get(pattern[0])
        return signature is not None and len(pattern) == len(signature.params) + 1 and "" not in pattern

    def _create_builder(self, path: KeyPath, scope: _Scope) -> ExpressionBuilder:
        return ExpressionBuilder(self.symbols, partial(scope.report, path), dict(scope.types), allows_time=True)

    def _parse_condition(self, texts: list[str], path: KeyPath, scope: _Scope) -> Expression:
        parts = (self._create_builder((*path, index), scope).parse_conditions(text) for index, text in enumerate(texts))
        return build_conjunction([condition for part in parts for condition in part])

    def _check_names(self, names: list[str], kind: str, valid: Collection[str], report: Callable[[str], None]) -> None:
        for name in names:
            if name not in valid and name not in self.symbols.invalid_names:
                report(describe_unknown(kind, name, valid))


def _is_wait_only(body: Statement) -> bool:
    classes, waits = {type(statement) for statement in body.walk_statements()}, {syntax.Wait, syntax.Sleep}
    controls = {syntax.Sequence, syntax.Timeout, syntax.If, syntax.Race, syntax.Finally, syntax.Fail}
    return bool(classes & waits) and classes <= {*waits, *controls, syntax.Assert}


def _join_statements(statements: list[Statement]) -> Statement:
    return statements[0] if len(statements) == 1 else syntax.Sequence(body=tuple(statements))
