"""World whose skills and perception are the user's Python functions."""

import inspect
from asyncio import AbstractEventLoop
from collections.abc import Callable, Collection

from habitree.common.change_source import attribute_changes
from habitree.common.errors import InputError, describe_unknown, find_closest_name
from habitree.common.plugins import check_call
from habitree.domains.formats.yaml.document import Document
from habitree.domains.formats.yaml.procedure_schema import Names, Reference
from habitree.domains.logic.state import Changes, State
from habitree.domains.logic.unknown import is_marker
from habitree.domains.model.actions import Action, Step
from habitree.domains.model.human_beliefs import is_belief
from habitree.domains.model.location_facts import PositionFacts, list_position_facts
from habitree.domains.model.problem import Problem
from habitree.robots.event_loop import EventLoopHost
from habitree.robots.sense_adapter import SenseAdapter
from habitree.robots.skill_adapters import check_skill, start_skill
from habitree.robots.world import HumanChoice, Percept, Result, Skill, World, WorldSettings, WorldSetup


class PythonSettings(WorldSettings):
    """Settings of the `python` world: references to the user's skills and to `sense` and `reset` functions."""

    skills: dict[str, Reference] = {}
    sense: Reference | None = None
    sensed: Names | None = None
    reset: Reference | None = None

    @property
    def skill_names(self) -> Collection[str]:
        return self.skills.keys()

    @property
    def python_skills(self) -> dict[str, str]:
        """References of the skills that are implemented in Python, by name."""
        return {name: skill for name, skill in self.skills.items() if isinstance(skill, str)}

    @property
    def provides_rewards(self) -> bool:
        return False

    def is_sensed(self, name: str) -> bool:
        """Return whether the fact or value `name` is sensed. Without a `sensed` list, `sense` covers all."""
        return name in self.sensed if self.sensed is not None else self.sense is not None

    def prepare_problem(self, problem: Problem, document: Document) -> Problem:
        for name in self.sensed or ():
            if name not in problem.facts and name not in problem.values:
                document.report_error(
                    ("world", "sensed"), describe_unknown("fact or value", name, [*problem.facts, *problem.values])
                )
        for action in problem.actions.values():
            skill = action.skill_name
            is_missing = skill not in self.skill_names and not self._is_observable_human_action(action, problem)
            if is_missing and not document.has_invalid_path("world"):
                hint = f"; there is {match!r}" if (match := find_closest_name(skill, self.skill_names)) else ""
                document.report_error(
                    ("world", "skills"), f"the action {action.name!r} needs the skill {skill!r}{hint}"
                )
        return problem

    def _is_observable_human_action(self, action: Action, problem: Problem) -> bool:
        """Return whether only humans perform `action`, and at least one of its effects is sensed."""
        names = [name for effect in action.effects for name in effect.get_written_names()]
        return set(action.possible_agents) <= set(problem.humans) and any(map(self.is_sensed, names))


class PythonWorld(World):
    """Effects on `sensed` facts must be confirmed by perception. Others are assumed when the skill succeeds."""

    Settings = PythonSettings
    period = 0.01

    def __init__(self, setup: WorldSetup) -> None:
        super().__init__(setup)
        assert setup.facts is not None
        settings, self._facts = setup.settings, setup.facts
        self._skills = {name: setup.resolve(reference) for name, reference in settings.python_skills.items()}
        sense, self._reset = (setup.resolve(name) if name else None for name in (settings.sense, settings.reset))
        for key, function, argument_count in (("sense", sense, 1), ("reset", self._reset, 0)):
            if function:
                check_call(f"world.{key} ", function, argument_count, (), allows_coroutine=key == "sense")
                if inspect.isgeneratorfunction(function):
                    raise InputError(f"world.{key} is a generator, whose body would never run; use a plain function")
        self._event_loop = EventLoopHost(setup.clock)
        self._sense = SenseAdapter(sense, self._facts, setup.clock, self._event_loop) if sense else None
        for action in setup.problem.actions.values():
            if action.skill_name in settings.skill_names:
                self.check_skill(action.skill_name, action.skill_arity)

    @property
    def can_repeat(self) -> bool:
        return self._reset is not None

    @property
    def awaits_first_percept(self) -> bool:
        return self._sense is not None and self._sense.awaits_first_report

    def use_event_loop(self, loop: AbstractEventLoop) -> None:
        self._event_loop.loop = loop

    def is_fact_sensed(self, name: str) -> bool:
        return bool(self.setup.settings.is_sensed(name))

    def list_position_facts(self) -> list[PositionFacts]:
        return [
            position
            for position in list_position_facts(self.setup.problem)
            if self.is_fact_sensed(position.prefix[0]) or any(map(self.is_atom_sensed, position.list_atoms()))
        ]

    def explain_unsensed(self, effect: str) -> str:
        is_everything_sensed = self._sense and self.setup.settings.sensed is None
        hint = " (with no `sensed` list, `sense` must report every effect)" if is_everything_sensed else ""
        return super().explain_unsensed(effect) + hint

    def check_skill(self, name: str, argument_count: int) -> None:
        check_skill(name, self._skills[name], argument_count)

    def reset(self) -> None:
        if self._reset and (inspect.iscoroutine(result := self._reset()) or inspect.isasyncgen(result)):
            raise InputError(f"world.reset returned {result!r}; async code is not supported, so use a plain function")

    def resume_state(self, facts: State) -> None:
        """Skip the user's `reset`, which would undo the finished steps."""
        reset, self._reset = self._reset, None
        self.reset()
        self._reset = reset

    def sense(self) -> Percept:
        self._event_loop.pace_simulation(self.period)
        self._event_loop.run_ready_tasks()
        if self._sense:
            self._sense.poll_sensors()
        return Percept({})

    def close(self) -> None:
        self._event_loop.close()

    def notify_choice(self, choice: HumanChoice) -> int | None:
        """Wait for the human, unless no option can be sensed, or a skill requests the first one."""
        first_step = choice.steps[0]
        has_skill = first_step is not None and first_step.action.skill_name in self.setup.settings.skill_names
        return 0 if has_skill or not any(choice.steps) else None

    def start(self, step: Step, facts: State) -> Skill:
        prediction = step.predict_result(facts)
        changes = prediction.changes if prediction else {}
        effects = {atom: value for atom, value in changes.items() if not is_belief(atom)}
        sensed = {atom: value for atom, value in effects.items() if not is_marker(atom) and self.is_atom_sensed(atom)}
        assumed = {atom: value for atom, value in effects.items() if atom not in sensed}
        skill = self.start_step_skill(step, facts) or _WaitForEffects(lambda: self._facts.state, sensed)
        return _SuccessCallbackSkill(skill, lambda: self._assume_effects(assumed))

    def start_step_skill(self, step: Step, facts: State) -> Skill | None:
        """Start and return the skill of `step`, or return None if it has no skill."""
        name, arguments = step.skill(facts)
        code = self._skills.get(name)
        if code is None:
            return None
        return start_skill(code, arguments, self._facts, self.setup.clock, self.period, self._event_loop)

    @attribute_changes("assumed effect")
    def _assume_effects(self, changes: Changes) -> None:
        self._facts.enqueue_changes(changes)
        self.setup.clock.wake_at(self.setup.clock.now())


class _WaitForEffects(Skill):
    """Succeeds once the effects of a human's step appear in the facts."""

    def __init__(self, get_facts: Callable[[], State], changes: Changes) -> None:
        self._get_facts = get_facts
        self._changes = changes

    def update(self) -> Result | None:
        facts = self._get_facts()
        return Result(True) if all(facts.get(atom) == value for atom, value in self._changes.items()) else None

    def stop(self) -> None:
        pass


class _SuccessCallbackSkill(Skill):
    """Wraps a skill, and calls `on_success` when it succeeds."""

    def __init__(self, skill: Skill, on_success: Callable[[], None]) -> None:
        self._skill = skill
        self._on_success = on_success

    @property
    def has_ended(self) -> bool:
        return self._skill.has_ended

    def update(self) -> Result | None:
        result = self._skill.update()
        if result and result.succeeded:
            self._on_success()
        return result

    def stop(self) -> None:
        self._skill.is_suspended = self.is_suspended
        self._skill.stop()

    def is_still(self) -> bool:
        is_still = self._skill.is_still()
        if self._skill.succeeded_despite_stop and not self.succeeded_despite_stop:
            self.succeeded_despite_stop = True
            self._on_success()
        return is_still
