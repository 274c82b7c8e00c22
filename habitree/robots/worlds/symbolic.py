"""Symbolic simulator: executes the domain's own action models, with their durations and effects."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Annotated

from pydantic import BeforeValidator, Field

from habitree.common.errors import describe_unknown
from habitree.domains.formats.yaml.document import Document, StringList
from habitree.domains.logic.state import Atom, Call, Changes, State, format_atom
from habitree.domains.logic.unknown import build_marker, is_marker
from habitree.domains.model.actions import Step
from habitree.domains.model.human_beliefs import compute_believed_state, is_telling
from habitree.domains.model.human_choices import list_believed_choices
from habitree.domains.model.problem import Problem
from habitree.domains.model.tasks import Choice
from habitree.domains.plans.plan import Plan
from habitree.domains.plans.segment import Segment
from habitree.robots.ground_truth import build_true_state, check_truth
from habitree.robots.simulated_human import HumanSettings, SimulatedHuman
from habitree.robots.world import HumanChoice, Percept, Result, SimulatedSkill, Skill, World, WorldSettings, WorldSetup

ANY_ACTION = "*"
MIN_DURATION = 0.1  # seconds for a human's autonomous step, so that time advances even if its duration is 0

Probability = Annotated[float, Field(ge=0, le=1)]


class SymbolicSettings(WorldSettings):
    """Settings of the `symbolic` world: failure probabilities by call or action, humans, and unknown facts."""

    failures: Annotated[
        dict[str, Probability], BeforeValidator(lambda value: {ANY_ACTION: value} if isinstance(value, str) else value)
    ] = {}
    humans: dict[str, HumanSettings] = {}
    truth: StringList | None = None

    def prepare_problem(self, problem: Problem, document: Document) -> Problem:
        for human, settings in self.humans.items() if not document.invalid_paths else ():
            settings.check_names(human, problem, document)
        if not document.diagnostics:
            check_truth(self.truth, problem, document)
        for text in self.failures:
            report, (name, *arguments) = partial(document.report_error, ("world", "failures", text)), _parse_call(text)
            if name == ANY_ACTION or document.has_invalid_path("actions"):
                continue
            if name not in problem.actions:
                report(describe_unknown("action", name, problem.actions))
            elif arguments and len(arguments) != len(params := problem.actions[name].params):
                report(f"{format_atom((name, *params))} needs all its arguments, or none")
            else:
                for argument, objects in zip(arguments, problem.actions[name].params.values(), strict=False):
                    if argument not in objects:
                        report(describe_unknown("argument", argument, objects))
        return problem


def _parse_call(text: str) -> Atom:
    name, _, arguments = text.partition("(")
    return name.strip(), *arguments.removesuffix(")").replace(",", " ").split()


def _find_predicted_choices(problem: Problem, plan: Plan) -> dict[Call, tuple[Call, Choice]]:
    """Return the call and the option of each `chosen_by` task that `plan` has yet to begin, by its first subtask."""
    choices = {}
    for index, branch in reversed(list(enumerate(plan.decomposition))):
        subtasks = tuple(plan.decomposition[child].call for child in plan.children[index])
        if branch.method and subtasks and problem.tasks[branch.call[0]].chooser and index not in plan.started_tasks:
            choices[subtasks[0]] = branch.call, Choice(branch.method, subtasks)
    return choices


@dataclass(eq=False)
class _Activity(SimulatedSkill):
    """A step that starts once its agents are free, and ends after its duration."""

    step: Step
    min_duration: float = 0.0
    end_time: float | None = None
    is_choice: bool = False  # whether a human has begun an option with it
    failure_reason: str = ""  # set if a human will not complete the step

    def stop(self) -> None:
        if self.step.robots or self.end_time is None:  # a human completes a step that has started
            super().stop()


class SymbolicWorld(World):
    """Applies an action's effects at its end, if its precondition still holds. A failed action has no effect.

    Humans follow the planner's plan and take part in joint actions, subject to their manner and beliefs. While the
    robot acts without such a plan, they perform their steps of the mission autonomously.

    Attributes:
        true_state: The ground-truth state of the simulation.
    """

    Settings = SymbolicSettings
    simulated = True
    period = math.inf

    def __init__(self, setup: WorldSetup) -> None:
        super().__init__(setup)
        self._failures = {_parse_call(text): probability for text, probability in setup.settings.failures.items()}
        self._humans = {
            name: SimulatedHuman(name, setup.settings.humans.get(name) or HumanSettings(), setup.random)
            for name in setup.problem.humans
        }
        self.reset()

    def reset(self) -> None:
        self.resume_state(self.setup.problem.initially)
        self._predicted_choices: dict[Call, tuple[Call, Choice]] = {}
        self._activities: list[_Activity] = []
        self._are_humans_autonomous = False

    @property
    def can_resume(self) -> bool:
        return True

    def resume_state(self, facts: State) -> None:
        self.true_state = build_true_state(self.setup.problem, facts, self.setup.settings.truth, self.setup.random)

    def notify_fact_changes(self, changes: Changes) -> None:
        if self.setup.problem.uncertainty.names:  # a fact that becomes unknown keeps its true value
            changes = {a: new for a, new in changes.items() if not (is_marker(a) or changes.get(build_marker(a)))}
        self.true_state.apply_changes(changes)

    def notify_plan(self, plan: Plan) -> None:
        self._are_humans_autonomous = not plan.decomposition
        if not all(human.is_predictable for human in self._humans.values()):
            self._predicted_choices = (
                {} if isinstance(plan, Segment) else _find_predicted_choices(self.setup.problem, plan)
            )
        self._start_ready_activities()

    def notify_choice(self, choice: HumanChoice) -> int | None:
        """Let the human begin an option. One that cannot be sensed is announced instead."""
        if any(activity.is_choice and choice.human in activity.step.agents for activity in self._list_unfinished()):
            return None
        index = self._humans[choice.human].make_choice(choice, self._get_beliefs(choice.human))
        if (step := choice.steps[index]) is None:
            return index
        self._activities.append(_Activity(step, is_choice=True))
        self._start_ready_activities()
        return None

    def start(self, step: Step, facts: State) -> Skill:
        activity = next((other for other in self._list_unfinished() if other.step.call == step.call), None)
        if activity is None:
            activity = _Activity(step, failure_reason=self._override_prediction(step))
            self._activities.append(activity)
            self._start_ready_activities()
        return activity

    def sense(self) -> Percept:
        changes: Changes = {}
        for activity in self._list_unfinished():
            if activity.end_time is not None and self.setup.clock.has_reached(activity.end_time):
                changes.update(self._finish_activity(activity))
        self._activities = self._list_unfinished()
        if self._activities:  # with no activity, the robot is deliberating and the humans wait
            self._start_ready_activities()
        return Percept(changes)

    def _override_prediction(self, step: Step) -> str:
        """Let a human choose where a plain plan predicts `step`. If they act otherwise, return why `step` fails."""
        if step.call not in self._predicted_choices:
            return ""
        problem, (call, predicted) = self.setup.problem, self._predicted_choices.pop(step.call)
        human, options = problem.tasks[call[0]].get_chooser(call), list_believed_choices(problem, call, self.true_state)
        if not (human and options) or (option := options[self._humans[human].sample_option(options)]) == predicted:
            return ""
        steps = map(problem.create_step, takewhile(lambda subtask: subtask[0] in problem.actions, option.subtasks))
        self._activities += map(_Activity, takewhile(lambda each: not each.robots, steps))
        return f"{human} chose {option.method}"

    def _list_unfinished(self) -> list[_Activity]:
        return [activity for activity in self._activities if activity.result is None]

    def _start_ready_activities(self) -> None:
        for activity in self._list_unfinished():
            if activity.end_time is None and self._are_free(activity.step.agents):
                self._start_activity(activity)
        for human in self.setup.problem.humans if self._are_humans_autonomous else ():
            if self._are_free([human]) and (step := self.setup.predict_human_step(self._get_beliefs(human), human)):
                self._activities.append(_Activity(step, MIN_DURATION))
                self._start_activity(self._activities[-1])

    def _are_free(self, agents: Iterable[str]) -> bool:
        running = (activity for activity in self._list_unfinished() if activity.end_time is not None)
        return {agent for activity in running for agent in activity.step.agents}.isdisjoint(agents)

    def _start_activity(self, activity: _Activity) -> None:
        step, now = activity.step, self.setup.clock.now()
        prediction = step.predict_result(self.true_state)
        duration = prediction.duration if prediction and not activity.failure_reason else 0.0
        for agent in step.agents:
            beliefs = self._get_beliefs(agent)
            if (
                beliefs is not self.true_state
                and prediction
                and not is_telling(step.call)
                and not step.predict_result(beliefs)
            ):
                duration, activity.failure_reason = (
                    MIN_DURATION,
                    f"{agent} believes that {step.explain_failure(beliefs)}",
                )
            elif agent in self._humans and not activity.failure_reason:
                duration, activity.failure_reason = self._humans[agent].attempt_step(step, duration, now)
        activity.end_time = now + max(duration, activity.min_duration)
        self.setup.clock.wake_at(activity.end_time)

    def _get_beliefs(self, agent: str) -> State:
        belief_model = self.setup.problem.belief_model
        return (
            compute_believed_state(self.true_state, agent)
            if belief_model and agent in belief_model.visibility
            else self.true_state
        )

    def _finish_activity(self, activity: _Activity) -> Changes:
        step = activity.step
        prediction = step.predict_result(self.true_state)
        if activity.failure_reason or prediction is None:
            activity.result = Result(False, activity.failure_reason or step.explain_failure(self.true_state))
        elif self._sample_failure(step.call):
            activity.result = Result(False, "simulated random failure")
        else:
            activity.result = Result(True)
            observed = step.list_observed_facts(self.true_state) if step.action.observes else ()
            self.true_state.apply_changes(prediction.changes)
            return {fact: self.true_state.get(fact) for fact in observed} | prediction.changes
        return {}

    def _sample_failure(self, call: Atom) -> bool:
        """Sample a failure with the most specific probability: that of `call`, its action, or all actions."""
        probabilities = [self._failures[key] for key in (call, call[:1], (ANY_ACTION,)) if key in self._failures]
        return bool(probabilities) and self.setup.random.random() < probabilities[0]
