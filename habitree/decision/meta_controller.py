"""The meta-controller: creates the experts and the arbiter, runs each decision, and counts effort."""

from collections.abc import Hashable, Iterable, Sequence
from random import Random

from habitree.common.errors import HabitreeError, InputError, LimitError, NoPlanError, describe_unknown
from habitree.decision.action_statistics import ActionStatistics
from habitree.decision.arbiters.auto_htn import HtnAuto
from habitree.decision.arbiters.base import Arbiter, Ask
from habitree.decision.choice_statistics import ChoiceStatistics
from habitree.decision.config.settings import ARBITERS, EXPERTS, DecisionSettings
from habitree.decision.expert import Experience, Expert, Proposal, Setup, Situation
from habitree.decision.habits.chunking import HABIT, Chunker
from habitree.decision.habits.store import HabitStore
from habitree.decision.mdp.intrinsic_reward import NoveltyBonus
from habitree.decision.state_abstraction import list_robot_actions
from habitree.domains.learnt import Persistent
from habitree.domains.model.problem import Problem
from habitree.domains.plans.progress import StepResult


def has_symbolic_planner(names: Iterable[str]) -> bool:
    """Return whether an expert in `names` is symbolic. `habit` is skipped, because loading it imports numba."""
    return any(EXPERTS.load_class(name, Expert).is_symbolic for name in names if name != HABIT)


class _ByExpert[T](dict[str, T]):
    def __missing__(self, name: str) -> T:
        raise InputError(f"the arbiter asked for an {describe_unknown('expert', str(name), self)}")


class MetaController:
    """Lets the arbiter query experts at each decision, and passes each experience to all of them.

    Args:
        settings: The `decision` section.
        problem: The domain and the mission.
        seed: The seed from which each component's random number generator is derived.
        actions: All actions, if they are known and `problem` does not declare them.
        is_real: Whether the robot is real, as opposed to simulated.

    Raises:
        InputError: The experts, the arbiter and the problem are incompatible.
    """

    def __init__(
        self,
        settings: DecisionSettings,
        problem: Problem,
        seed: int,
        actions: Sequence[Hashable] = (),
        is_real: bool = False,
    ) -> None:
        self._unmasked_actions = () if settings.masked else list_robot_actions(problem)
        self.action_statistics, all_actions = ActionStatistics(problem), actions or self._unmasked_actions
        self.choice_statistics = ChoiceStatistics()
        names, may_explore = settings.list_experts(problem), settings.explore
        is_htn_auto = settings.arbiter == "auto" and has_symbolic_planner(names)
        follows_methods = is_htn_auto and not may_explore
        if may_explore is None:  # a single expert keeps its own exploration strategy
            may_explore = len(names) == 1 or not (is_real or problem.humans or follows_methods)

        def create_setup(name: str) -> Setup:
            rng = Random(f"{seed} {name}")  # independent streams of random numbers
            return Setup(
                name, settings, problem, rng, all_actions, self.action_statistics, may_explore, self.choice_statistics
            )

        if conflicts := [cause for _, cause in settings.find_conflicts(names)]:
            raise InputError(*conflicts)
        self.expert_names = names
        # Where the methods are followed, `htn` holds the habits, and the Q-learner could never act.
        active_names = [name for name in names if not (follows_methods and name == HABIT)]
        classes = {name: EXPERTS.load_class(settings.resolve_expert(name), Expert) for name in active_names}
        self.experts = {name: expert_class(create_setup(name)) for name, expert_class in classes.items()}
        lacks_goal = bool(problem.mission) and problem.done is None
        candidates = {name: expert for name, expert in self.experts.items() if not (lacks_goal and expert.needs_done)}
        if not candidates:
            raise InputError("no expert can be selected: a mission without `done` needs the htn expert")
        arbiter_class = HtnAuto if is_htn_auto else ARBITERS.load_class(settings.arbiter, Arbiter)
        self.arbiter: Arbiter = arbiter_class(create_setup("arbiter"), candidates)
        candidate_count = len(candidates) + (HABIT in names and is_htn_auto) if lacks_goal else len(names)
        is_sole = (
            candidate_count == 1 and settings.arbiter == "auto" and (may_explore or has_symbolic_planner(candidates))
        )
        self.task_habits = self.arbiter.task_habits if isinstance(self.arbiter, HtnAuto) else None
        self.goal_habits = self.arbiter.goal_habits if isinstance(self.arbiter, HtnAuto) else None
        self.policy_habits = self.arbiter.policy_habits if isinstance(self.arbiter, HtnAuto) else None
        self._candidates = _ByExpert(candidates)
        self._sole_expert = next(iter(candidates)) if is_sole else None
        self._observing_experts = [expert for expert in self.experts.values() if expert.observes_situations]
        self._learn_callbacks = [expert.learn for expert in self.experts.values()]
        if not self._sole_expert:
            self._learn_callbacks.append(self.arbiter.learn)
        self._ask: Ask = self._query_expert_timed if self.arbiter.is_timed else self._query_expert
        self._novelty = NoveltyBonus(settings.novelty) if settings.novelty else None
        self._chunker: Chunker | None = None
        self._last_error: HabitreeError | None = None

    @property
    def effort(self) -> int:
        """The number of state-action backups and search nodes so far, including those of learning."""
        return sum([expert.effort for expert in self.experts.values()])

    def set_up_chunking(self, is_enabled: bool) -> None:
        """Record the habit's steps and, if `is_enabled`, propose them as chunks, which only an executive can run."""
        problem = self.arbiter.setup.problem
        if HABIT in self.expert_names and (problem.done or not problem.mission):
            store = self.arbiter.habit_store or HabitStore()
            self._chunker = Chunker(problem, self.experts.values(), store, is_enabled)
            self._learn_callbacks.append(self._chunker.learn)

    def get_persistent_components(self) -> dict[str, Persistent]:
        """Return the components that may store learnt state, by name, in loading order."""
        arbiter = None if self._sole_expert or isinstance(self.arbiter, HtnAuto) else self.arbiter
        components = {"arbiter": arbiter, "novelty": self._novelty, "chunks": self._chunker}
        return {**self.experts, **{name: component for name, component in components.items() if component}}

    def decide(self, situation: Situation) -> Proposal:
        """Make one decision.

        Args:
            situation: The input of the decision.

        Returns:
            The proposal to execute.

        Raises:
            NoPlanError: No expert has a proposal.
            LimitError: The budget ran out.
            InputError: A user's arbiter returned something other than a proposal.
        """
        self._last_error = None
        if self._unmasked_actions:
            situation = Situation(situation.state, self._get_all_actions, *situation[2:])
        for expert in self._observing_experts:
            expert.observe_situation(situation)
        if self._sole_expert:
            choice = self.experts[self._sole_expert].propose(situation)
            proposal = None if choice is None else Proposal(self._sole_expert, choice, "only one expert is available")
        else:
            ask = self._query_all_experts(situation) if self.arbiter.runs_after_experts else self._ask
            proposal = self.arbiter.decide(situation, ask)
        if not isinstance(proposal, Proposal):
            raise self._create_error(proposal, situation)
        return self._chunker.extend_proposal(situation, proposal) if self._chunker else proposal

    def observe_step(self, result: StepResult) -> None:
        """Pass the result of a step of the mission to every expert."""
        for expert in self.experts.values():
            expert.observe_step(result)

    def learn(self, experience: Experience) -> None:
        """Pass `experience`, with any novelty bonus, to the experts, the arbiter and chunking."""
        if self._novelty:
            experience = self._novelty.add_bonus(experience)
        for learn in self._learn_callbacks:
            learn(experience)

    def restart(self) -> None:
        """Begin a new mission or episode in every component."""
        for expert in self.experts.values():
            expert.restart()
        self.arbiter.restart()
        if self._chunker:
            self._chunker.restart()

    def _create_error(self, result: object, situation: Situation) -> HabitreeError:
        """Return the error to raise when the arbiter has returned `result` and not a proposal."""
        name = self.arbiter.setup.settings.arbiter
        message = f"the arbiter {name} returned {result!r}; expected a result of ask(name, situation, reason)"
        if result is not None:
            return InputError(message)
        is_arbiter_fault = not self._sole_expert and name not in ARBITERS.built_in and situation.actions()
        return self._last_error or NoPlanError(message if is_arbiter_fault else "no action is possible in this state")

    def _get_all_actions(self) -> Sequence[Hashable]:
        return self._unmasked_actions

    def _query_expert(self, name: str, situation: Situation, reason: str = "") -> Proposal | None:
        try:
            choice = self._candidates[name].propose(situation)
        except (NoPlanError, LimitError) as error:
            self._last_error = error
            return None
        return None if choice is None else Proposal(name, choice, reason)

    def _query_expert_timed(self, name: str, situation: Situation, reason: str = "") -> Proposal | None:
        expert, elapsed = self._candidates[name], situation.budget.get_elapsed_seconds
        start_seconds = elapsed(expert.effort)
        proposal = self._query_expert(name, situation, reason)
        self.arbiter.thought(name, situation, elapsed(expert.effort) - start_seconds)
        return proposal

    def _query_all_experts(self, situation: Situation) -> Ask:
        """Query every expert now, and return an `Ask` function that gives the cached proposals."""
        results = _ByExpert({name: self._ask(name, situation) for name in self.arbiter.experts})

        def get_cached_proposal(name: str, situation: Situation, reason: str = "") -> Proposal | None:
            result = results[name]
            return result and Proposal(name, result.choice, reason)

        return get_cached_proposal
