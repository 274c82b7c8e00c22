"""The services that the nodes of one executive share. They replace py_trees' blackboard, which is global."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Final
from weakref import WeakSet

from habitree.behaviours.runtime.decision_log import DecisionLog, StepRecord
from habitree.behaviours.runtime.deliberation import DecisionMaker, Deliberation
from habitree.behaviours.runtime.effort import EffortCounter
from habitree.behaviours.runtime.episodes import EpisodeManager
from habitree.behaviours.runtime.fact_claims import FactClaims
from habitree.behaviours.runtime.fact_updater import FactUpdater
from habitree.behaviours.runtime.procedure_selection import ProcedureSelector
from habitree.behaviours.runtime.reward_tracker import RewardTracker
from habitree.behaviours.runtime.settings import ExecutiveSettings
from habitree.behaviours.runtime.shared_resources import SharedResources
from habitree.behaviours.runtime.skill_supervisor import SkillSupervisor
from habitree.behaviours.runtime.transit import TransitTracker
from habitree.decision.action_statistics import ActionStatistics
from habitree.decision.choice_statistics import ChoiceStatistics
from habitree.decision.config.settings import DecisionSettings
from habitree.decision.contingent.habits import PolicyHabits
from habitree.decision.expert import Experience
from habitree.decision.goal_rules.goal_habits import create_goal_habits
from habitree.decision.habits.task_habits import create_task_habits
from habitree.decision.state_abstraction import StateAbstraction
from habitree.decision.value_filter import ValueFilter
from habitree.domains.fact_base import FactBase
from habitree.domains.formats.yaml.procedure_reader import ProcedureReader
from habitree.domains.logic.state import State
from habitree.domains.model.actions import Step
from habitree.domains.model.procedures import ProcedureLibrary
from habitree.domains.model.resources import ResourceRequirements
from habitree.domains.plans.resource_allocator import ResourceAllocator
from habitree.robots.world import World, WorldSetup

if TYPE_CHECKING:
    from habitree.decision.meta_controller import MetaController

RECENT_STEP_COUNT = 40


@dataclass
class SubtreeHooks:
    """Hooks through which the host of an executive, such as a ROS node, supports users' behaviours."""

    setup_arguments: dict[str, Any] = field(default_factory=dict)
    # Given a leaf that is being stopped, returns a predicate that is true once its motion has ended.
    create_stop_check: Callable[[Any], Callable[[], bool]] = field(default=lambda _: lambda: True)
    post_goal: Callable[[str, float, float | None], object] = field(default=lambda *_: None)  # `Executive.post`
    hold_step: Callable[[Step], bool] = field(default=lambda _: False)  # returns whether a breakpoint delays its start


@dataclass
class JournalHooks:
    """Hooks through which a journal follows the tree."""

    record_progress: Callable[[Any], None] = field(default=lambda _: None)  # given a node whose position has changed
    # Given a StepTree, returns whether its skill may start now. If not, `is_start_recorded` is set when it may.
    request_start: Callable[[Any], bool] = field(default=lambda _: True)


class Context:
    """Creates and connects the services of one executive. No attribute is reassigned afterwards.

    Args:
        setup: The world's setup, whose problem, clock and reference resolver are shared.
        facts: The fact base, which is reset to the initial facts.
        world: Senses facts and starts skills.
        reader: Holds the procedure library, and parses statements at run time.
        resources: The resource requirements of actions and procedures.
        meta: The meta-controller, or None if the scenario has only procedures.
        decision_settings: The `decision` section.
        settings: The `executive` section.
        seed: Seeds procedure selection and task planning.

    Attributes:
        resolve_reference: Returns the user code that a `module:name` reference denotes.
        deliberation: The Deliberation of `meta`.
        task_habits: The rules that the mission and the tasks in procedures share, or None if there is no habit.
        goal_habits: Likewise, the rules for goals.
        policy_habits: Likewise, the habits for plans that branch.
        recent_steps: The records of the last RECENT_STEP_COUNT steps.
        step_listeners: Called when a step begins.
    """

    def __init__(
        self,
        setup: WorldSetup,
        facts: FactBase,
        world: World,
        reader: ProcedureReader,
        resources: ResourceRequirements,
        meta: "MetaController | None",
        decision_settings: DecisionSettings,
        settings: ExecutiveSettings,
        seed: int,
    ) -> None:
        problem, clock = setup.problem, setup.clock
        self.problem: Final = problem
        self.facts: Final = facts
        self.clock: Final = clock
        self.resolve_reference: Final = setup.resolve
        self.world: Final = world
        self.reader: Final = reader
        self.resources: Final = resources
        self.meta: Final = meta
        self.decision_settings: Final = decision_settings
        self.settings: Final = settings
        self.seed: Final = seed
        self.supervisor: Final = SkillSupervisor(clock, settings)
        self.availability: Final = setup.availability
        self.fact_claims: Final = FactClaims()
        self.procedure_selector: Final = ProcedureSelector(decision_settings, seed, settings.choice == "learn")
        self.effort: Final = EffortCounter(meta, self.procedure_selector)
        self.value_filter: Final = ValueFilter()
        self.abstraction: Final = StateAbstraction(problem, decision_settings.state, self.value_filter)
        self.deliberations: Final = WeakSet[Deliberation]()
        self.deliberation: Final = self.create_deliberation(meta) if meta else None
        self.decision_log: Final = DecisionLog(self.abstraction, self._learn_experience, self.effort.get_total)
        updater = FactUpdater(problem, facts, reader.library, world, clock, self.abstraction, self.supervisor)
        self.fact_updater: Final = updater
        allocator = ResourceAllocator(problem.capacities)
        self.shared_resources: Final = SharedResources(allocator, self.supervisor, updater, clock)
        self.transit: Final = TransitTracker(world.list_position_facts())
        updater.listeners.append(self.transit.record_changes)
        self.action_statistics: Final = meta.action_statistics if meta else ActionStatistics(problem)
        self.choice_statistics: Final = meta.choice_statistics if meta else ChoiceStatistics()
        self.task_habits: Final = (meta and meta.task_habits) or create_task_habits(decision_settings, problem)
        self.goal_habits: Final = (meta and meta.goal_habits) or create_goal_habits(decision_settings)
        has_habits = self.task_habits is not None or self.goal_habits is not None
        self.policy_habits: Final = meta.policy_habits if meta else PolicyHabits() if has_habits else None
        self.episodes: Final = EpisodeManager(problem, facts, world, clock, meta, settings, updater, self.decision_log)
        self.subtree_hooks: Final = SubtreeHooks()
        self.journal_hooks: Final = JournalHooks()
        self.recent_steps: Final = deque[StepRecord](maxlen=RECENT_STEP_COUNT)
        self.step_listeners: Final[list[Callable[[StepRecord], None]]] = []

    @property
    def state(self) -> State:
        """The current facts."""
        return self.facts.state

    @property
    def library(self) -> ProcedureLibrary:
        """The scenario's procedures."""
        return self.reader.library

    @property
    def episode(self) -> int:
        """The number of the current episode, from 1."""
        return self.episodes.episode_count

    @property
    def reward_tracker(self) -> RewardTracker:
        """The reward tracker of the current episode."""
        return self.episodes.reward_tracker

    @property
    def has_current_facts(self) -> bool:
        """Whether the world has been sensed since a step last ended."""
        return self.fact_updater.is_current

    @property
    def can_start_step(self) -> bool:
        """Whether a step may begin."""
        is_within_limit = self.decision_log.decision_count < self.episodes.max_decisions
        return is_within_limit and self.has_current_facts and not self.supervisor.is_draining

    def request_poll(self) -> None:
        """Request a tick within one `executive.period`, for a node that must poll."""
        self.clock.wake_at(self.clock.now() + self.settings.period)

    def request_tick(self) -> None:
        """Request the next tick without delay."""
        self.clock.wake_at(self.clock.now())

    def create_deliberation(self, decision_maker: DecisionMaker) -> Deliberation:
        """Return a new Deliberation for `decision_maker`, and add it to `deliberations`."""
        settings, add_time = self.decision_settings, self.effort.add_deliberation_time
        deliberation = Deliberation(decision_maker, self.abstraction, self.problem, settings, self.clock, add_time)
        self.deliberations.add(deliberation)
        return deliberation

    def _learn_experience(self, experience: Experience) -> None:
        action: Any = experience.action
        if self.deliberation and action[0] in self.problem.actions:  # no expert can propose a skill without an action
            self.deliberation.learn(experience)
