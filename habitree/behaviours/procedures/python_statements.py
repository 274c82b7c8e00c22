"""Runs and validates user code in procedures: py_trees behaviours, and bodies written as Python generators."""

import inspect
from collections.abc import Collection, Generator
from contextlib import suppress
from itertools import product
from typing import Any

from py_trees.behaviour import Behaviour

from habitree.behaviours.nodes.generator_composite import NodeGenerator, Signal, await_reported_facts
from habitree.behaviours.nodes.subtree_adapter import SubtreeAdapter
from habitree.behaviours.procedures.object_use import collect_objects
from habitree.behaviours.procedures.scope import Scope
from habitree.behaviours.runtime.context import Context
from habitree.common.errors import FailureError, InputError
from habitree.common.plugins import call_with_injection, check_call
from habitree.domains.model.statements import BehaviourCall, PythonBody, SkillCall, Statement


def run_behaviour(scope: Scope, statement: BehaviourCall) -> NodeGenerator:
    """Run the py_trees subtree of `statement`, first calling its factory if it has one."""
    context, subtree = scope.context, statement.source
    if not isinstance(subtree, Behaviour):
        factory: Any = context.resolve_reference(subtree) if isinstance(subtree, str) else subtree
        arguments = [scope.evaluate_expression(argument) for argument in statement.arguments]
        if _has_name_parameter(factory):
            arguments.insert(0, statement.name)
        subtree = call_with_injection(factory, *arguments, facts=context.facts, clock=context.clock)
        if not isinstance(subtree, Behaviour):
            raise FailureError(f"{statement.name} returned {subtree!r}; expected a py_trees behaviour")
    if subtree.parent is not None:
        raise FailureError(f"the behaviour {subtree.name} is already running, or is part of another tree")
    adapter = SubtreeAdapter(subtree, context, tuple(product(scope.robots, scope.resources)))
    try:
        yield adapter
        yield from await_reported_facts(adapter, context)
    finally:
        subtree.parent = None  # so that the subtree can be reused


def run_python_body(scope: Scope, statement: PythonBody) -> NodeGenerator:
    """Run a Python generator that yields statements in their YAML form. Their failures are raised inside it."""
    context = scope.context
    variables = {name[1:]: value for name, value in scope.binding.items()}
    keyword_arguments = {"facts": context.facts, "clock": context.clock, **variables}
    body: Any = call_with_injection(context.resolve_reference(statement.reference), **keyword_arguments)
    failure: FailureError | None = None
    try:
        while inspect.isgenerator(body):
            yielded, failure = body.throw(failure) if failure else next(body), None
            if yielded is None:
                context.request_poll()
                yield None
                continue
            parsed = context.reader.parse_statement(yielded, scope.types)
            if context.facts.is_arriving(collect_objects(parsed, scope.binding)):
                yield Signal.AWAIT_FACTS
            node = scope.build_node(parsed)
            try:
                yield node
            except FailureError as error:
                failure = error
                yield from await_reported_facts(node, context)
    except StopIteration as stop_iteration:
        body = stop_iteration.value
    finally:
        if inspect.isgenerator(body):
            _close_generator(body, statement.name)
    if body is False:
        raise FailureError(f"{statement.name} returned False")


def _close_generator(body: Generator[Any, Any, Any], name: str) -> None:
    with suppress(GeneratorExit, StopIteration):
        yielded = body.throw(GeneratorExit())
        raise InputError(f"{name} yielded {yielded!r} during cancellation, when no statement can run")


def check_statement(body: Statement, variables: Collection[str], context: Context) -> None:
    """Check that the user code and the skills in a statement accept the arguments that they will receive.

    Args:
        body: The statement to check, with its nested statements.
        variables: Names of the procedure variables, which a Python body may take as keyword arguments.
        context: Resolves references and checks skills.

    Raises:
        InputError: A reference cannot be imported, or a signature does not match.
    """
    for statement in body.walk_statements():
        match statement:
            case PythonBody(name, reference):
                function = context.resolve_reference(reference)
                check_call(f"the procedure {name}", function, 0, ["facts", "clock", *variables])
            case BehaviourCall(name, source, arguments):
                factory: Any = context.resolve_reference(source) if isinstance(source, str) else source
                if not isinstance(factory, Behaviour):
                    check_call(name, factory, len(arguments) + _has_name_parameter(factory), ["facts", "clock"])
            case SkillCall(name, arguments):
                context.world.check_skill(name, len(arguments))


def _has_name_parameter(factory: Any) -> bool:
    return callable(factory) and list(inspect.signature(factory).parameters)[:1] == ["name"]
