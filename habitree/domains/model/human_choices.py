"""What a human may choose for a task, given their beliefs and what the robot knows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from habitree.domains.logic.query import Query
from habitree.domains.logic.state import Call, State
from habitree.domains.logic.unknown import list_unknown_facts, rewrite_condition
from habitree.domains.model.actions import Step
from habitree.domains.model.human_beliefs import compute_believed_state
from habitree.domains.model.problem import Problem
from habitree.domains.model.tasks import Choice


def may_branch(problem: Problem, state: State) -> bool:
    """Return False if it is evident that no plan of `problem` from `state` meets a choice or an unknown fact."""
    tasks = [task for task in problem.tasks.values() if task.chooser] if problem.mission else []
    has_choice = any(len(task.methods) > 1 or task.methods[0].query.variables for task in tasks)
    return has_choice or bool(problem.uncertainty.names and list_unknown_facts(state))


def list_believed_choices(
    problem: Problem, call: Call, state: State, on_miss: Callable[[], object] = lambda: None
) -> list[Choice]:
    """Return the decompositions of the `chosen_by` task `call` that its human believes to be applicable in `state`."""
    task = problem.tasks[call[0]]
    beliefs = compute_believed_state(state, str(task.get_chooser(call))) if problem.belief_model else state
    return task.list_choices(call, beliefs, on_miss)


def has_unknown_choice(problem: Problem, call: Call, state: State) -> bool:
    """Return whether a fact that is unknown in `state` decides if a decomposition of the task `call` applies."""
    if not (names := problem.uncertainty.names):
        return False
    task = problem.tasks[call[0]]
    queries = (
        Query(each.query.variables, rewrite_condition(each.query.condition, names, True)) for each in task.methods
    )
    methods = tuple(replace(method, query=query) for method, query in zip(task.methods, queries, strict=True))
    return replace(task, methods=methods).list_choices(call, state) != task.list_choices(call, state)


def find_choice_corrections(problem: Problem, call: Call, state: State) -> list[Call]:
    """Return the telling actions after which the human who decomposes `call` is not misled.

    They then know their first applicable choice, and consider none that is not applicable.
    """
    task = problem.tasks[call[0]]
    if not problem.belief_model or (human := str(task.get_chooser(call))) not in problem.belief_model.visibility:
        return []
    applicable = set(task.list_choices(call, state))

    def predict_choices(beliefs: State) -> object:
        choices = task.list_choices(call, beliefs)
        return choices[:1], set(choices) - applicable

    return problem.belief_model.find_corrections(state, human, predict_choices)


def find_step_corrections(problem: Problem, step: Step, human: str, state: State) -> list[Call]:
    """Return the telling actions after which `human` believes that `step` is applicable, if it is in `state`."""
    if not problem.belief_model or human not in problem.belief_model.visibility:
        return []
    return problem.belief_model.find_corrections(state, human, partial(_is_applicable, step))


def _is_applicable(step: Step, state: State) -> bool:
    return step.predict_result(state) is not None
