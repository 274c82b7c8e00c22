"""The procedure interpreter: the statements whose child nodes are created at run time.

Each function is the generator of a GeneratorComposite. It yields the nodes to run, and raises FailureError to fail.
It keeps its position in `scope.frame`, from which it continues after a restart.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from py_trees.behaviour import Behaviour

from habitree.behaviours.nodes.decorators import Timeout
from habitree.behaviours.nodes.generator_composite import (
    GeneratorComposite,
    NodeGenerator,
    Signal,
    await_reported_facts,
)
from habitree.behaviours.nodes.step_tree import ProcedureStep
from habitree.behaviours.nodes.wait import Sleep
from habitree.behaviours.plans.task_executors import GoalExecutor
from habitree.behaviours.procedures.scope import Scope
from habitree.behaviours.runtime.procedure_selection import lift_options
from habitree.common.change_source import attribute_changes
from habitree.common.errors import FailureError, InputError, LimitError
from habitree.domains.logic.data import DataArgument
from habitree.domains.logic.effects import Effect, compute_finite_changes
from habitree.domains.logic.expressions import ALWAYS, Constant, Expression, Term, UndefinedError, build_conjunction
from habitree.domains.logic.objects import describe_removal
from habitree.domains.logic.state import Atom, Call, format_atom, ground_pattern
from habitree.domains.logic.substitution import substitute_variables
from habitree.domains.logic.time_expressions import mentions_time
from habitree.domains.model.actions import Action, Step
from habitree.domains.model.procedures import Invocation, ProcedureInstance
from habitree.domains.model.statements import Achieve, Post, SkillCall

MAX_CALL_DEPTH = 30  # of nested procedure calls


def build_procedure_node(scope: Scope, instance: ProcedureInstance, name: str | None = None) -> Behaviour:
    """Return the node that runs `instance`, called from `scope`. `name` defaults to the text of the call."""
    name = name or format_atom(instance.procedure.ground_call(instance.binding))
    scope = replace(scope, frame={})
    return GeneratorComposite(name, scope.context, partial(_run_procedure, scope, instance), frame=scope.frame)


def _run_procedure(scope: Scope, instance: ProcedureInstance) -> NodeGenerator:
    """Run the body of `instance` and, if it succeeds, apply the procedure's effects."""
    if scope.depth >= MAX_CALL_DEPTH:
        name = instance.procedure.name
        raise FailureError(f"{name} is nested more than {MAX_CALL_DEPTH} procedures deep; use a loop")
    inner_scope = scope.enter_procedure(instance)
    if not scope.frame.get("has_body_ended"):
        yield inner_scope.build_node(instance.procedure.body)
        scope.frame["has_body_ended"] = True
    yield from apply_effects(inner_scope, instance.procedure.effects)


def call_procedure(scope: Scope, call: Atom) -> NodeGenerator:
    """Run the procedure that `call` names, with the first binding that satisfies its `when` condition."""
    name, *arguments = ground_pattern(call, scope.binding)
    procedure, state = scope.context.library.procedures[name], scope.context.state
    argument_binding = dict(zip(procedure.params, arguments, strict=True))
    binding = scope.frame.get("binding")
    if binding is None:
        binding = scope.frame["binding"] = next(procedure.find_bindings(state, argument_binding), None)
    if binding is None:
        reason = procedure.explain_failure(state, argument_binding)
        raise FailureError(f"{format_atom((name, *arguments))} does not apply: {reason}")
    yield from _run_procedure(scope, ProcedureInstance(procedure, binding))


def achieve_condition(scope: Scope, condition: Expression) -> NodeGenerator:
    """Achieve each conjunct of `condition` in order. Fail if a later conjunct has undone an earlier one.

    If the planner is listed, the conjuncts to which no procedure applies get one plan, which keeps the earlier ones.
    """
    context, frame, goals = scope.context, scope.frame, condition.get_conjuncts()

    def lacks_procedure(goal: Expression) -> bool:
        return not context.library.find_applicable(Invocation.ACHIEVES, goal, scope.binding, context.state)

    for index, goal in _iterate_conjuncts(scope, condition):
        is_plannable = context.library.has_planner and not mentions_time(goal)
        if "is_planned" not in frame:
            frame["is_planned"] = bool(is_plannable and scope.check_condition(goal) and lacks_procedure(goal))
        if frame["is_planned"]:
            later_goals = [
                other for other in goals[index:] if not scope.check_condition(other) or lacks_procedure(other)
            ]
            untimed_goals = [other for other in (*goals[:index], *later_goals) if not mentions_time(other)]
            planned = substitute_variables(build_conjunction(untimed_goals), scope.binding)
            yield GoalExecutor(planned, context, scope.rationale)
        else:
            yield from _try_procedures(scope, Invocation.ACHIEVES, goal)
    if violation := scope.check_condition(condition):
        raise FailureError(f"could not {Achieve(condition).format_label(scope.binding)}: {violation} any more")


def evaluate_test(scope: Scope, condition: Expression) -> NodeGenerator:
    """For each conjunct of `condition`, run a procedure that `tests` it, if any, and fail unless it holds."""
    context = scope.context
    for _, goal in _iterate_conjuncts(scope, condition):
        if "tried" in scope.frame or context.library.find_applicable(
            Invocation.TESTS, goal, scope.binding, context.state
        ):
            yield from _try_procedures(scope, Invocation.TESTS, goal)
        if violation := scope.check_condition(goal):
            raise FailureError(violation)


def _iterate_conjuncts(scope: Scope, condition: Expression) -> Iterator[tuple[int, Expression]]:
    """Yield the remaining conjuncts with their indices. Each begins with a frame that has only its index."""
    for index, goal in list(enumerate(condition.get_conjuncts()))[scope.frame.get("index", 0) :]:
        scope.frame["index"] = index
        yield index, goal
        scope.frame.clear()


def _try_procedures(scope: Scope, invocation: Invocation, goal: Expression) -> NodeGenerator:
    """Try the applicable procedures until `goal` holds or, for a test, until one succeeds.

    Applicability is recomputed after each failure. No procedure is tried twice with the same binding.
    """
    context, must_hold = scope.context, invocation is Invocation.ACHIEVES
    goal_label = f"{'achieve' if must_hold else 'test'} {goal.format_text(scope.binding)}"
    tried_keys, failure_reason = scope.frame.setdefault("tried", []), "no procedure applies"
    if selected := scope.frame.get("selected"):  # before a restart
        name, binding = selected
        with suppress(FailureError, KeyError):
            node = build_procedure_node(scope, ProcedureInstance(context.library.procedures[name], binding))
            yield from _run_option(scope, node, goal if must_hold else ALWAYS)
            return
    while not must_hold or scope.check_condition(goal):
        instances = context.library.find_applicable(invocation, goal, scope.binding, context.state)
        options = {key: instance for instance in instances if list(key := instance.key) not in tried_keys}
        if not options:
            raise FailureError(f"could not {goal_label}: {failure_reason}")
        lifted_goal, lifted_keys = lift_options(goal_label, list(options), context.facts.objects.is_declared)
        lifted_key, expert = context.procedure_selector.select_option(lifted_goal, lifted_keys)
        selected_key = list(options)[lifted_keys.index(lifted_key)]
        tried_keys.append(list(selected_key))
        scope.frame.update(selected=[selected_key[0], options[selected_key].binding], has_option_ended=False)
        start_time, seconds = context.clock.now(), None
        node = build_procedure_node(scope, options[selected_key])
        try:
            yield from _run_option(scope, node, goal if must_hold else ALWAYS)
            seconds = context.clock.now() - start_time
        except FailureError as error:
            failure_reason, scope.frame["selected"] = str(error), None
            yield from await_reported_facts(node, context)
        context.procedure_selector.learn_outcome(lifted_goal, lifted_keys, lifted_key, expert, seconds)
        if seconds is not None:
            return


def _run_option(scope: Scope, node: Behaviour, goal: Expression) -> NodeGenerator:
    """Run the `node` of the selected procedure, and fail unless `goal` then holds."""
    if not scope.frame["has_option_ended"]:
        yield node
        scope.frame["has_option_ended"] = True
    yield Signal.AWAIT_FACTS
    if violation := scope.check_condition(goal):
        raise FailureError(f"{scope.frame['selected'][0]} has ended, but {violation}")


def apply_effects(scope: Scope, effects: Sequence[Effect]) -> NodeGenerator:
    """Apply `effects` atomically with the previous statement, then wait one tick for triggered procedures to start."""
    if effects and not scope.frame.get("are_effects_applied"):
        try:
            changes = compute_finite_changes(effects, scope.context.state, scope.binding)
        except UndefinedError as error:
            raise FailureError(str(error)) from None
        with attribute_changes(f"assert in {scope.rationale}"):
            scope.context.fact_updater.assert_changes(changes)
        scope.frame["are_effects_applied"] = True
        yield Signal.AWAIT_FACTS


def run_loop(scope: Scope, iteration_limit: Expression | None, condition: Expression, body: Behaviour) -> NodeGenerator:
    """Repeat `body` while `condition` holds, at most `iteration_limit` times.

    Without a limit, the loop fails after `executive.max_failures` consecutive step failures.
    """
    frame, next_start_time = scope.frame, -math.inf
    if not frame:
        frame["remaining_count"] = scope.evaluate_expression(iteration_limit) if iteration_limit else math.inf
    while frame["remaining_count"] > 0:
        if not frame.get("is_in_body"):
            yield from _wait_until(scope, next_start_time)
            if scope.check_condition(condition):
                return
            if frame["remaining_count"] == math.inf:
                _check_failure_count(scope)
        next_start_time, frame["is_in_body"] = scope.context.clock.now() + scope.context.settings.period, True
        yield body
        frame.update(remaining_count=frame["remaining_count"] - 1, is_in_body=False)


def run_periodically(scope: Scope, interval: Expression, body: Behaviour) -> NodeGenerator:
    """Start `body` now, and then every `interval` seconds without drift. A start that is missed is not made up for."""
    clock, period = scope.context.clock, scope.context.settings.period
    start_time = clock.now()
    while True:
        if not scope.frame.get("is_waiting"):
            _check_failure_count(scope)
            yield body
        scope.frame["is_waiting"] = True
        seconds = max(scope.evaluate_expression(interval), period)
        start_time = max(start_time + seconds, clock.now())
        yield from _wait_until(scope, start_time)
        if clock.now() >= start_time + seconds:  # it was suspended
            start_time = clock.now()
        scope.frame["is_waiting"] = False


def _check_failure_count(scope: Scope) -> None:
    if len(scope.failures) >= scope.context.settings.max_failures:
        raise FailureError(f"{len(scope.failures)} steps in a row have failed; last, {scope.failures[-1]}")


def run_branch(
    scope: Scope, condition: Expression, then: Behaviour, otherwise: Behaviour | None = None
) -> NodeGenerator:
    """Run `then` if `condition` holds now, and else `otherwise`."""
    if not scope.frame:
        scope.frame["is_true"] = not scope.check_condition(condition)
    if branch := then if scope.frame["is_true"] else otherwise:
        yield branch


def raise_failure(scope: Scope, reason: str) -> NodeGenerator:
    """Fail with `reason`."""
    yield from ()
    raise FailureError(reason)


def post_goal(scope: Scope, statement: Post) -> NodeGenerator:
    """Post the goal of `statement` as a caller would. Fail if it is refused."""
    yield from ()
    goal, binding = statement.goal, scope.binding
    text = goal.condition.format_text(binding) if isinstance(goal, Achieve) else goal.format_label(binding)
    priority = scope.evaluate_expression(statement.priority)
    deadline = scope.evaluate_expression(statement.deadline) if statement.deadline else None
    try:
        scope.context.subtree_hooks.post_goal(text, priority, deadline)
    except (InputError, LimitError) as error:
        raise FailureError(str(error)) from None
    scope.context.request_tick()


def run_with_retries(scope: Scope, retry_limit: Expression, body: Behaviour) -> NodeGenerator:
    """Run `body`, and run it again after each failure, at most `retry_limit` more times."""
    if not (frame := scope.frame):
        frame["remaining_count"] = scope.evaluate_expression(retry_limit)
    while True:
        next_start_time = scope.context.clock.now() + scope.context.settings.period
        try:
            yield body
        except FailureError:
            frame["remaining_count"] -= 1
            if frame["remaining_count"] < 0:
                raise
            yield from await_reported_facts(body, scope.context)
            yield from _wait_until(scope, next_start_time)
        else:
            return


def _wait_until(scope: Scope, start_time: float) -> NodeGenerator:
    """Wait until `start_time`, so that an instantaneous body neither spins nor stalls a simulated clock."""
    while not scope.context.clock.has_reached(start_time):
        yield None


def run_with_timeout(scope: Scope, duration: Expression, body: Behaviour) -> NodeGenerator:
    """Run `body`, and fail if it takes more than `duration` seconds."""
    seconds, body.parent = scope.evaluate_expression(duration), None
    yield Timeout(f"{seconds:g} s", body, scope.context, seconds)


def sleep_for(scope: Scope, duration: Expression) -> NodeGenerator:
    """Wait for `duration` seconds."""
    yield Sleep(scope.context, scope.evaluate_expression(duration))


def call_skill(scope: Scope, statement: SkillCall) -> NodeGenerator:
    """Run a skill that has no action, as a step without precondition or effects."""
    name, context = statement.name, scope.context
    values = [scope.evaluate_expression(argument) for argument in statement.arguments]
    params = {f"?{index}": () for index in range(len(values))}
    objects = (value for argument, value in zip(statement.arguments, values, strict=True) if isinstance(argument, Term))
    robots = context.resources.select_robots(objects) or scope.robots
    action = Action(name, params, robots, skill=name, skill_arguments=tuple(map(Constant, values)))
    argument_texts = []
    for argument, value in zip(statement.arguments, values, strict=True):
        if isinstance(argument, Term) and not context.facts.objects.is_present(value):
            raise FailureError(describe_removal(value))
        is_number = not isinstance(argument, Term | DataArgument)
        argument_texts.append(f"{value:g}" if is_number else argument.format_text(scope.binding))
    yield ProcedureStep(Step(action, Call((name, *argument_texts)), ()), scope, context)
