"""Builds a plan from a decomposition: inserts belief corrections, orders and schedules the steps, and sums costs."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from habitree.domains.logic.effects import compute_changes
from habitree.domains.logic.overlay import Overlay
from habitree.domains.logic.state import (
    AtomPattern,
    Call,
    Changes,
    Facts,
    FactValue,
    GroundAtom,
    State,
    filter_matching_atoms,
    ground_pattern,
)
from habitree.domains.model.actions import Step
from habitree.domains.model.problem import Problem
from habitree.domains.plans.ordering import Indices, find_predecessors
from habitree.domains.plans.plan import Branch, Link, LinkKind, Plan, StepAnalysis
from habitree.domains.plans.resource_schedule import add_resource_schedule
from habitree.domains.plans.social_costs import compute_social_costs

AnalysedSteps = Mapping[int, tuple[Step, StepAnalysis]]
"""By step index, the steps of a decomposition that are already analysed."""


def build_plan(
    problem: Problem,
    start: State,
    branches: Sequence[Branch],
    poll: Callable[[], object] = lambda: None,
    analysed_steps: AnalysedSteps | None = None,
) -> Plan:
    """Build the plan of a decomposition.

    Args:
        problem: The problem that the decomposition solves.
        start: The state from which the plan starts.
        branches: The decomposition, with parents before their children.
        poll: Called at each step. It may raise to enforce a timeout.
        analysed_steps: The analysis of every step, if the caller already has it.

    Returns:
        The plan, with its links, earliest times and cost terms.

    Raises:
        ValueError: A step is not applicable.
    """
    telling_steps: dict[int, Indices] = {}
    if problem.belief_model:
        calls, branches, telling_steps = _insert_corrections(problem, start, branches)
        analysed_steps = None
    else:
        calls = [branch.call for branch in branches if branch.step is not None]
    steps: list[Step] = []
    analyses: list[StepAnalysis] = []
    values = Overlay(start, {})
    for step_index, call in enumerate(calls):
        poll()
        step = analysed_steps[step_index][0] if analysed_steps else problem.create_step(call)
        analysis = analysed_steps[step_index][1] if analysed_steps else analyse_step(step, values)
        if analysis is None:
            raise ValueError(f"{step} cannot be done: {step.explain_failure(values)}")
        values.changes.update(analysis.prediction.changes)
        steps.append(step)
        analyses.append(analysis)
    return schedule_steps(problem, start, branches, steps, analyses, telling_steps, poll)


def schedule_steps(
    problem: Problem,
    start: State,
    branches: Sequence[Branch],
    steps: Sequence[Step],
    analyses: Sequence[StepAnalysis],
    telling_steps: Mapping[int, Indices],
    poll: Callable[[], object] = lambda: None,
) -> Plan:
    """Like `build_plan`, for analysed `steps`. `telling_steps` has those outside the tasks, by the next branch."""
    rule_patterns = [rule.when.list_patterns() for rule in problem.social.states]
    estimated = analyses
    if estimates := problem.cost_estimates:
        pairs = zip(steps, analyses, strict=True)
        estimated = [StepAnalysis(reads, estimates.adjust_prediction(step, result)) for step, (reads, result) in pairs]
    is_one_stream = len({step.agents for step in steps}) < 2
    written_order = {} if is_one_stream else find_predecessors(problem, branches, steps, telling_steps)
    dependencies = _add_choice_reads(problem, branches, estimated, start)
    links, times = _order_steps(steps, dependencies, start, rule_patterns, written_order)
    plan = Plan(steps, links, times, decomposition=branches, start=start.copy(), analyses=analyses)
    if problem.capacities:
        plan = add_resource_schedule(problem, plan, poll)
    terms = {"actions": sum(analysis.prediction.cost for analysis in analyses)}
    terms |= compute_social_costs(problem.social, plan)
    if estimates:
        terms["experience"] = sum(analysis.prediction.cost for analysis in estimated) - terms["actions"]
    return replace(plan, terms=terms)


def analyse_step(step: Step, values: Facts) -> StepAnalysis | None:
    """Return what `step` reads and changes in the state `values`, or None if it is not applicable."""
    recorder = _ReadRecorder(values)
    prediction = step.predict_result(recorder)
    return StepAnalysis(recorder.reads, prediction) if prediction else None


def read_precondition(step: Step, values: Facts) -> Changes:
    """Return the atoms that the precondition of `step` reads in the state `values`, with their values."""
    recorder = _ReadRecorder(values)
    step.action.when.evaluate(recorder, step.binding)
    return recorder.reads


class _ReadRecorder:
    """A view of a state that records each atom that is read."""

    __slots__ = ("_get", "objects", "reads")

    def __init__(self, values: Facts) -> None:
        self._get, self.objects = values.get, values.objects
        self.reads: Changes = {}

    def get(self, atom: GroundAtom, /) -> FactValue | None:
        value = self.reads[atom] = self._get(atom)
        return value


def _order_steps(
    steps: Sequence[Step],
    analyses: Sequence[StepAnalysis],
    start: State,
    rule_patterns: Sequence[Sequence[AtomPattern]],
    written_order: Mapping[int, Indices],
) -> tuple[list[Link], list[tuple[float, float]]]:
    """Return the links that preserve the value of every atom that a step reads, and each step's earliest times.

    A step follows the last writer of each atom that it reads, and every reader of a value that it changes. A threat
    within one stream needs no link. The steps that change the atoms of one undesirable-state rule, given by its
    `rule_patterns`, keep their order; otherwise the streams could pass through that state without a penalty. A step
    also follows its predecessors in `written_order`, with a link unless one of its streams already waits for them.
    """
    values = Overlay(start, {})
    last_writer: dict[GroundAtom, int] = {}  # the step that gave each atom its current value
    readers: dict[GroundAtom, list[int]] = {}  # the steps that depend on that value
    last_step: dict[str, int] = {}
    last_rule_writer: dict[int, int] = {}  # by index in `rule_patterns`
    awaited: defaultdict[str, set[int]] = defaultdict(set)  # by agent: the steps that its stream has waited for
    links: list[Link] = []
    times: list[tuple[float, float]] = []
    for step_index, (step, (reads, (changes, duration, _))) in enumerate(zip(steps, analyses, strict=True)):
        is_other_stream = set(step.agents).isdisjoint
        previous_steps = [last_step[agent] for agent in step.agents if agent in last_step]
        incoming = [Link(before, step_index, LinkKind.AGENT) for before in dict.fromkeys(previous_steps)]
        for agent in step.agents:
            last_step[agent] = step_index
        for atom, value in reads.items():
            if atom in last_writer:
                incoming.append(Link(last_writer[atom], step_index, LinkKind.CAUSAL, atom, value))
            if atom not in changes:
                readers.setdefault(atom, []).append(step_index)
        interim = compute_changes(step.action.start_effects, values, step.binding)  # such as a lock that it takes
        for atom, new_value in changes.items():
            value = values.get(atom)
            threatened = [last_writer[atom]] if atom in last_writer and atom not in reads else []
            if new_value == value == interim.get(atom, value):
                readers.setdefault(atom, []).append(step_index)
            else:
                threatened += readers.pop(atom, ())
                last_writer[atom], values.changes[atom] = step_index, new_value
            for before in threatened:
                if is_other_stream(steps[before].agents):
                    incoming.append(Link(before, step_index, LinkKind.THREAT, atom, value))
        for rule_index, patterns in enumerate(rule_patterns):
            if written := filter_matching_atoms(patterns, changes):
                before = last_rule_writer.get(rule_index, step_index)
                if is_other_stream(steps[before].agents):
                    incoming.append(Link(before, step_index, LinkKind.THREAT, written[0], changes[written[0]]))
                last_rule_writer[rule_index] = step_index
        if predecessors := written_order.get(step_index):
            linked = {link.before for link in incoming}
            for before in predecessors:
                is_implied = before in linked or any(before in awaited[agent] for agent in step.agents)
                if not is_implied and is_other_stream(steps[before].agents):
                    incoming.append(Link(before, step_index, LinkKind.ORDER))
            for agent in step.agents:
                awaited[agent].update(predecessors)
        start_time = max([times[link.before][1] for link in incoming], default=0.0)
        links += incoming
        times.append((start_time, start_time + duration))
    return links, times


def _add_choice_reads(
    problem: Problem, branches: Sequence[Branch], analyses: Sequence[StepAnalysis], start: State
) -> Sequence[StepAnalysis]:
    """Return `analyses`, where the first step of a human's choice also reads the atoms that determine the choice."""
    if not any(task.chooser for task in problem.tasks.values()):
        return analyses
    written_atoms = dict.fromkeys(atom for analysis in analyses for atom in analysis.prediction.changes)
    dependencies: dict[int, list[GroundAtom]] = {}  # by branch, until the first step in its subtree takes them over
    step_dependencies: dict[int, list[GroundAtom]] = {}  # by step
    for index, branch in enumerate(branches):
        inherited = [] if branch.parent is None else dependencies[branch.parent]
        if branch.step is not None:
            step_dependencies[branch.step] = inherited.copy()
            inherited.clear()
        elif (task := problem.tasks[branch.call[0]]).chooser:
            arguments = task.bind_arguments(branch.call)
            considered = task.methods[: [method.name for method in task.methods].index(str(branch.method)) + 1]
            patterns = [pattern for method in considered for pattern in method.query.condition.list_patterns()]
            grounded = [ground_pattern(pattern, arguments) for pattern in patterns]
            dependencies[index] = inherited + filter_matching_atoms(grounded, written_atoms)
        else:
            dependencies[index] = inherited
    values: Changes = dict(start.items())
    extended = []
    for step_index, analysis in enumerate(analyses):
        extra_reads = {atom: values.get(atom) for atom in step_dependencies.get(step_index, ())}
        extended.append(StepAnalysis(analysis.reads | extra_reads, analysis.prediction))
        values.update(analysis.prediction.changes)
    return extended


def _insert_corrections(
    problem: Problem, start: State, branches: Sequence[Branch]
) -> tuple[list[Call], list[Branch], dict[int, Indices]]:
    """Insert a correction wherever a false belief would change a human's choice or prevent their step.

    Returns:
        The calls, the reindexed branches, and the indices of the corrections by the index of the branch they precede.
    """
    assert problem.belief_model is not None
    state = start.copy()
    calls: list[Call] = []
    reindexed: list[Branch] = []
    telling_steps: dict[int, Indices] = {}

    def append_call(call: Call) -> None:
        state.apply_changes(problem.create_step(call).compute_outcome(state).changes)
        calls.append(call)

    for index, branch in enumerate(branches):
        predict_behaviour: Callable[[State], object]
        if branch.step is None:
            task = problem.tasks[branch.call[0]]
            humans, predict_behaviour = [task.get_chooser(branch.call)], partial(task.choose_subtasks, branch.call)
        else:
            step = problem.create_step(branch.call)
            humans, predict_behaviour = list(step.agents), partial(_is_applicable, step)
        for human in humans:
            if human and human in problem.belief_model.visibility:
                for call in problem.belief_model.find_corrections(state, human, predict_behaviour):
                    telling_steps[index] = (*telling_steps.get(index, ()), len(calls))
                    append_call(call)
        reindexed.append(branch if branch.step is None else branch._replace(step=len(calls)))
        if branch.step is not None:
            append_call(branch.call)
    return calls, reindexed, telling_steps


def _is_applicable(step: Step, state: State) -> bool:
    return step.predict_result(state) is not None
