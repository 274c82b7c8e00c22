"""The `decision` section, and the registries of experts and arbiters. It imports no learner, so checks are fast."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from habitree.common.errors import describe_unknown
from habitree.common.plugins import PluginRegistry
from habitree.decision.config import parameters
from habitree.decision.config.presets import PRESETS, merge_settings
from habitree.domains.formats.yaml.document import Document, Section, StringList
from habitree.domains.model.problem import Problem

_LEARNERS, _ARBITERS = "habitree.decision.learners", "habitree.decision.arbiters"

EXPERTS = PluginRegistry(
    "expert",
    {
        "habit": f"{_LEARNERS}.q_learning:Habit",
        "model": "habitree.decision.model_based.expert:Model",
        "htn": "habitree.decision.task_expert:Htn",
        "planner": "habitree.decision.goal_expert:Planner",
        "explorer": f"{_LEARNERS}.explorer:Explorer",
        "random": f"{_LEARNERS}.random_policy:RandomPolicy",
        "monte-carlo": f"{_LEARNERS}.monte_carlo:MonteCarlo",
        "sarsa": f"{_LEARNERS}.sarsa:Sarsa",
        "q-learning": f"{_LEARNERS}.q_learning:QLearning",
        "actor-critic": f"{_LEARNERS}.actor_critic:ActorCritic",
        "dyna-q": f"{_LEARNERS}.dyna_q:DynaQ",
        "prioritized-sweeping": f"{_LEARNERS}.prioritized_sweeping:PrioritizedSweeping",
        "r-max": f"{_LEARNERS}.r_max:RMax",
        "kalman-q": f"{_LEARNERS}.kalman_q:KalmanQ",
    },
)
ARBITERS = PluginRegistry(
    "arbiter",
    {
        "auto": f"{_ARBITERS}.auto:Auto",
        "random": f"{_ARBITERS}.random_choice:RandomChoice",
        "reward-trend": f"{_ARBITERS}.single_signal:RewardTrend",
        "entropy": f"{_ARBITERS}.single_signal:Entropy",
        "majority": f"{_ARBITERS}.ensemble:Majority",
        "rank": f"{_ARBITERS}.ensemble:Rank",
        "boltzmann-add": f"{_ARBITERS}.ensemble:BoltzmannAdd",
        "boltzmann-multiply": f"{_ARBITERS}.ensemble:BoltzmannMultiply",
        "learning-cost": f"{_ARBITERS}.cost_benefit:LearningCost",
        "entropy-cost": f"{_ARBITERS}.cost_benefit:EntropyCost",
        "vpi": f"{_ARBITERS}.uncertainty:Vpi",
        "uncertainty": f"{_ARBITERS}.uncertainty:Uncertainty",
        "gating": f"{_ARBITERS}.gating:Gating",
        "cache": f"{_ARBITERS}.plan_cache:PlanCache",
    },
)

# What built-in arbiters require and built-in experts lack, so that a file is validated without importing them.
REQUIRED_OUTPUTS = {
    **dict.fromkeys(("entropy", "entropy-cost"), "probabilities"),
    **dict.fromkeys(("majority", "rank", "boltzmann-add", "boltzmann-multiply"), "probabilities"),
    **dict.fromkeys(("vpi", "uncertainty"), "variances"),
}
_EXPERTS_WITHOUT_OUTPUT = {
    "probabilities": {"htn", "planner"},
    "variances": {"htn", "planner", "random", "explorer", "actor-critic"},
}
GOAL_PLANNER = "planner"
_PLANNERS = {"model", "r-max"}

Positive = Annotated[float, Field(gt=0)]
Option = Annotated[int | float | bool | str, Field(union_mode="left_to_right")]  # YAML scalars are read as text


def _split_names(value: Any) -> Any:
    return [name.strip() for name in value.split(",")] if isinstance(value, str) else value


def _check_preset(name: str) -> str:
    if name not in PRESETS:
        raise ValueError(describe_unknown("preset", name, PRESETS))
    return name


def _check_gamma(gamma: float) -> float:
    if gamma > 1:
        raise ValueError(f"must be less than 1, or 1 for an episodic task, found {gamma:g}")
    return gamma


def format_missing_output(arbiter: str, output: str, expert: str) -> str:
    """Return the error message for an `expert` that lacks the `output` that `arbiter` requires."""
    return f"the {arbiter} arbiter needs {output}, and the {expert} expert has none"


class StateSettings(Section):
    """`decision.state`: `only` names the facts and values of a learner's state, and `bins` gives bin widths."""

    only: Annotated[StringList, BeforeValidator(_split_names)] | None = None
    bins: dict[str, Positive] = {}


class DecisionSettings(Section):
    """The `decision` section: the experts, the arbiter and their parameters."""

    experts: Annotated[list[Annotated[str, AfterValidator(EXPERTS.check_name)]], BeforeValidator(_split_names)] = []
    arbiter: Annotated[str, AfterValidator(ARBITERS.check_name)] = "auto"
    placement: Literal["before", "after"] | None = None
    preset: Annotated[str, AfterValidator(_check_preset)] | None = None
    gamma: Annotated[float, Field(ge=0), AfterValidator(_check_gamma)] = 0.95
    budget: Positive = 10.0
    seconds_per_effort: Positive = 1e-5
    masked: bool = True
    explore: bool | None = None
    contingent: bool = True
    novelty: float = Field(default=0.0, ge=0)
    state: StateSettings = Field(default_factory=StateSettings)
    habit: parameters.HabitSettings = Field(default_factory=parameters.HabitSettings)
    model: parameters.ModelSettings = Field(default_factory=parameters.ModelSettings)
    explorer: parameters.ChoiceSettings = Field(default_factory=parameters.ChoiceSettings)
    monte_carlo: parameters.MonteCarloSettings = Field(default_factory=parameters.MonteCarloSettings)
    sarsa: parameters.TableSettings = Field(default_factory=parameters.TableSettings)
    q_learning: parameters.QSettings = Field(default_factory=parameters.QSettings)
    actor_critic: parameters.ActorCriticSettings = Field(default_factory=parameters.ActorCriticSettings)
    dyna_q: parameters.DynaSettings = Field(default_factory=parameters.DynaSettings)
    prioritized_sweeping: parameters.SweepingSettings = Field(default_factory=parameters.SweepingSettings)
    r_max: parameters.RMaxSettings = Field(default_factory=parameters.RMaxSettings)
    kalman_q: parameters.KalmanSettings = Field(default_factory=parameters.KalmanSettings)
    gating: parameters.TableSettings = Field(default_factory=parameters.TableSettings)
    arbitration: parameters.ArbitrationSettings = Field(default_factory=parameters.ArbitrationSettings)
    options: dict[str, Option] = {}  # for a user's own experts and arbiter

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, data: Any) -> Any:
        name = data.get("preset") if isinstance(data, dict) else None
        return merge_settings(PRESETS[name], data) if isinstance(name, str) and name in PRESETS else data

    @field_validator("experts")
    @classmethod
    def _reject_duplicates(cls, names: list[str]) -> list[str]:
        if duplicates := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"{duplicates[0]!r} is listed twice")
        return names

    @field_validator("state", mode="before")
    @classmethod
    def _expand_state_shorthand(cls, value: Any) -> Any:
        return {"only": value} if isinstance(value, str | list) else value

    def list_experts(self, problem: Problem) -> list[str]:
        """Return the experts that decide the mission of `problem`: the configured ones, or else the default ones.

        `planner` needs `done`. It ignores the methods, so it stands in for `htn` only if `explore` is true.
        """
        names = self.experts or (["htn", "habit"] if problem.mission else ["habit", "model"])
        can_plan_goal = problem.done is not None and ("htn" not in names or self.explore)
        return [name for name in names if name != GOAL_PLANNER or can_plan_goal]

    @property
    def is_built_in(self) -> bool:
        """Whether the arbiter and all experts are built in."""
        return self.arbiter in ARBITERS.built_in and set(self.experts) <= EXPERTS.built_in.keys()

    def resolve_expert(self, name: str) -> str:
        """Return the `EXPERTS` name or import path that implements the expert `name` under these settings."""
        if name == "habit" and REQUIRED_OUTPUTS.get(self.arbiter) == "variances":
            return "kalman-q"
        if (name == "habit" and self.habit.network) or (name == "q-learning" and self.q_learning.network):
            return f"{_LEARNERS}.linear_q:LinearQ"
        if name == "model" and self.model.uses_value_iteration:
            return f"{_LEARNERS}.value_iteration:ValueIteration"
        return name

    def find_conflicts(self, experts: Sequence[str]) -> Iterator[tuple[str, str]]:
        """Yield the key and the error message of each setting that is incompatible with `experts`."""
        output = REQUIRED_OUTPUTS.get(self.arbiter, "")
        for name in experts:
            if name in _EXPERTS_WITHOUT_OUTPUT.get(output, ()):
                yield "arbiter", format_missing_output(self.arbiter, output, name)
            if name in _PLANNERS:
                expert_gamma = getattr(self, name.replace("-", "_")).gamma
                if (self.gamma if expert_gamma is None else expert_gamma) == 1:
                    yield "gamma", f"the {name} expert needs a gamma below 1, or its values may diverge"
        is_built_in = set(experts) <= EXPERTS.built_in.keys()
        if self.arbiter == "vpi" and is_built_in and not 0 < len(_PLANNERS.intersection(experts)) < len(experts):
            yield "arbiter", "the vpi arbiter needs a model to search (model or r-max), and a learner such as habit"

    def report_conflicts(self, problem: Problem, document: Document, is_runnable: bool) -> None:
        """Report the conflicts with `problem` to `document`. `htn` needs a mission only if `is_runnable`."""
        if any(document.has_invalid_path(key) for key in ("facts", "values", "mission", "done")):
            return
        for key, names, kind, valid_names in (
            ("only", self.state.only or [], "fact or value", [*problem.facts, *problem.values]),
            ("bins", self.state.bins, "value", problem.values),
        ):
            for name in names:
                if name not in valid_names:
                    document.report_error(("decision", "state", key), describe_unknown(kind, name, valid_names))
        experts = self.list_experts(problem)
        for key, cause in () if document.has_invalid_path("decision") else self.find_conflicts(experts):
            document.report_error(("decision", key), cause)
        if is_runnable and "htn" in self.experts and not problem.mission:
            document.report_error(("decision", "experts"), "the htn expert needs a `mission`")
        if is_runnable and GOAL_PLANNER in self.experts and not (problem.mission or problem.done or experts):
            document.report_error(("decision", "experts"), "the planner expert needs `done`")
        if problem.mission and not problem.done and set(experts) <= EXPERTS.built_in.keys() - {"htn"}:
            document.report_error(
                ("decision", "experts"), "without `done` only the htn expert can run; add `done`, or htn"
            )
