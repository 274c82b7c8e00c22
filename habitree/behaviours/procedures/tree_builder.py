"""Builds the py_trees subtree of a procedure statement."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from py_trees.behaviour import Behaviour
from py_trees.common import ParallelPolicy
from py_trees.composites import Parallel, Sequence

from habitree.behaviours.nodes.choice import Choice
from habitree.behaviours.nodes.cleanup import CleanupScope
from habitree.behaviours.nodes.decorators import Maintain, Preserve
from habitree.behaviours.nodes.generator_composite import GeneratorComposite, NodeGenerator
from habitree.behaviours.nodes.race import Race
from habitree.behaviours.nodes.step_tree import ProcedureStep
from habitree.behaviours.nodes.wait import Wait
from habitree.behaviours.plans.task_executors import TaskExecutor
from habitree.behaviours.procedures import interpreter
from habitree.behaviours.procedures.object_use import record_source
from habitree.behaviours.procedures.python_statements import run_behaviour, run_python_body
from habitree.behaviours.procedures.scope import Scope
from habitree.domains.logic.expressions import ALWAYS
from habitree.domains.logic.state import ground_call
from habitree.domains.model import statements as syntax

_CANCELLING_STATEMENTS = syntax.Parallel, syntax.Race, syntax.Timeout, syntax.Preserve, syntax.Maintain


def build_node(scope: Scope, statement: syntax.Statement) -> Behaviour:
    """Return the node that executes `statement` in `scope`, with the nodes of its body as descendants."""
    if isinstance(statement, syntax.Finally):
        body, cleanup = statement.body
        cleanup_scope = replace(scope, is_mission=False, failures=[])  # it also runs after the mission is done
        build_cleanup = partial(build_node, cleanup_scope, cleanup)
        return CleanupScope(statement.keyword, build_node(scope, body), scope.context, build_cleanup)
    node = _build_statement_node(scope, statement)
    record_source(node, statement, scope.binding)
    if isinstance(statement, _CANCELLING_STATEMENTS) and scope.context.library.may_run_finally(statement):
        return CleanupScope(node.name, node, scope.context)
    return node


def _build_statement_node(scope: Scope, statement: syntax.Statement) -> Behaviour:
    name, context = statement.format_label(scope.binding), scope.context
    children = [build_node(scope, child) for child in statement.body]

    def build_composite(generator: Callable[..., NodeGenerator], *arguments: object) -> GeneratorComposite:
        is_infinite = isinstance(statement, syntax.InfiniteLoop | syntax.Every)
        inner_scope, is_python = (
            replace(scope, frame={}),
            isinstance(statement, syntax.PythonBody | syntax.BehaviourCall),
        )
        create_generator = partial(generator, inner_scope, *arguments, *children)
        return GeneratorComposite(
            name, context, create_generator, is_infinite, None if is_python else inner_scope.frame
        )

    match statement:
        case syntax.Sequence():
            return Sequence(name, memory=True, children=children)
        case syntax.Parallel():
            return Parallel(name, ParallelPolicy.SuccessOnAll(synchronise=True), children)
        case syntax.Choice():
            return Choice(name, context, children)
        case syntax.Race():
            return Race(name, children)
        case syntax.If(condition):
            return build_composite(interpreter.run_branch, condition)
        case syntax.Fail(reason):
            return build_composite(interpreter.raise_failure, reason)
        case syntax.Post():
            return build_composite(interpreter.post_goal, statement)
        case syntax.Every(interval):
            return build_composite(interpreter.run_periodically, interval)
        case syntax.ActionCall(call):
            return ProcedureStep(context.problem.create_step(ground_call(call, scope.binding)), scope, context)
        case syntax.TaskCall(call):
            return TaskExecutor(ground_call(call, scope.binding), context, scope.rationale)
        case syntax.ProcedureCall(call):
            return build_composite(interpreter.call_procedure, call)
        case syntax.SkillCall():
            return build_composite(interpreter.call_skill, statement)
        case syntax.BehaviourCall():
            return build_composite(run_behaviour, statement)
        case syntax.PythonBody():
            return build_composite(run_python_body, statement)
        case syntax.Assert(effects=effects):
            return build_composite(interpreter.apply_effects, effects)
        case syntax.Achieve(condition):
            return build_composite(interpreter.achieve_condition, condition)
        case syntax.Test(condition):
            return build_composite(interpreter.evaluate_test, condition)
        case syntax.Wait(condition):
            is_event = context.fact_updater.mentions_event(condition)
            return Wait(name, context, partial(scope.check_condition, condition), is_event)
        case syntax.Preserve(condition):
            return Preserve(name, children[0], partial(scope.check_condition, condition), context)
        case syntax.Maintain(condition):
            repair = build_node(scope, syntax.Achieve(condition))
            return Maintain(name, children[0], repair, partial(scope.check_condition, condition), context)
        case syntax.While(condition):
            return build_composite(interpreter.run_loop, None, condition)
        case syntax.Loop(iteration_limit):
            return build_composite(interpreter.run_loop, iteration_limit, ALWAYS)
        case syntax.InfiniteLoop():
            return build_composite(interpreter.run_loop, None, ALWAYS)
        case syntax.Retry(retry_limit):
            return build_composite(interpreter.run_with_retries, retry_limit)
        case syntax.Timeout(duration):
            return build_composite(interpreter.run_with_timeout, duration)
        case syntax.Sleep(duration):
            return build_composite(interpreter.sleep_for, duration)
    raise TypeError(f"build_node has no case for {type(statement).__name__}")
