"""Loading and validation of scenarios, and construction of executives from them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator, ConfigDict, Field

from habitree.behaviours.runtime.settings import ExecutiveSettings
from habitree.common.clock import Clock, RealClock, SimulatedClock
from habitree.common.errors import Diagnostic, InputError, Location
from habitree.common.module_finder import MODULE_FINDER
from habitree.common.plugins import check_synchronous, resolve_reference
from habitree.decision.config.settings import GOAL_PLANNER, DecisionSettings
from habitree.domains.bundled import list_bundled_scenarios
from habitree.domains.fact_base import FactBase
from habitree.domains.formats.yaml.builder import build_problem
from habitree.domains.formats.yaml.document import Document, Override, Section
from habitree.domains.formats.yaml.procedure_reader import ProcedureReader, calls_procedure
from habitree.domains.formats.yaml.procedure_schema import ProceduresSection
from habitree.domains.formats.yaml.schema import ProblemSection
from habitree.domains.formats.yaml.symbol_table import SymbolTable
from habitree.domains.model.functional_facts import add_functional_deletions
from habitree.domains.model.human_choices import may_branch
from habitree.domains.model.problem import Problem
from habitree.domains.model.resources import ResourceRequirements
from habitree.domains.model.statements import Statement
from habitree.domains.plans.plan import Plan
from habitree.robots.availability import RobotAvailability
from habitree.robots.registry import WORLDS
from habitree.robots.world import WORLD_METHODS, World, WorldSettings, WorldSetup
from habitree.scenario.code_registry import CodeRegistry

if TYPE_CHECKING:
    from habitree.trees.executive import Executive


class _WorldKind(Section):
    model_config = ConfigDict(extra="allow")  # the other keys are validated once the kind is known

    kind: Annotated[str, AfterValidator(WORLDS.check_name)] = "symbolic"


class ScenarioFile(ProceduresSection, ProblemSection):
    """Schema of a scenario file. Each layer defines its own section."""

    include: None = None  # already merged; declared so that a misspelling gets a suggestion
    name: str | None = None
    description: str = ""
    decisions: int | None = Field(default=None, ge=1)
    decision: DecisionSettings = Field(default_factory=DecisionSettings)
    executive: ExecutiveSettings = Field(default_factory=ExecutiveSettings)
    world: _WorldKind = Field(default_factory=_WorldKind)


@dataclass(frozen=True)
class Scenario:
    """A validated scenario, as returned by `load`.

    Attributes:
        name: The `name` key, or the stem of the last file.
        problem: The domain, initial facts and mission.
        settings: All keys, after includes and overrides.
        world: The world's settings, or None for a user's world, whose code is imported only by `executive`.
        document: The parsed files, with source locations.
        reader: The parser of statements, which holds the procedure library.
        procedure: The mission, if it consists of procedures instead of tasks.
        registered_code: Objects passed to `load` from Python, by reference.
        source: The bundled name or the absolute path of the last file.
    """

    name: str
    problem: Problem
    settings: ScenarioFile
    world: WorldSettings | None
    document: Document
    reader: ProcedureReader
    procedure: Statement | None
    registered_code: Mapping[str, Any]
    source: str

    @property
    def has_experts(self) -> bool:
        """Whether there is an objective for planners or learners."""
        problem, world_provides_rewards = self.problem, self.world is None or self.world.provides_rewards
        return not self.procedure and bool(problem.mission or problem.done or problem.rewards or world_provides_rewards)

    @property
    def is_runnable(self) -> bool:
        """Whether there is anything to execute. False for a domain that is only meant to be included."""
        return self.has_experts or bool(self.settings.procedures) or self.settings.executive.stay

    @property
    def task_digest(self) -> str:
        """Digest of the task. A memory stores habits separately for each digest."""
        from habitree.decision.memory.migration import compute_task_digest

        environment_key = self.world.ground if self.world else ()
        settings = self.settings
        return compute_task_digest(self.problem, settings.decision.state, settings.world.kind, environment_key)

    def plan(self, **options: Any) -> Plan:
        """Plan the mission from the initial facts. Without a mission, plan for `done` with the actions alone.

        Args:
            **options: Options of `habitree plan`, such as `timeout` in seconds and `optimal`.

        Returns:
            The plan. If a human has a choice or an unknown fact matters, it is a `Policy`.

        Raises:
            InputError: The scenario has neither a mission of tasks or actions, nor `done`.
            NoPlanError: No plan exists.
            LimitError: A time or memory limit was reached before a plan was found.
        """
        from habitree.decision.contingent.planner import plan_policy
        from habitree.decision.goal_planning import plan_goal
        from habitree.decision.htn.portfolio import plan_mission

        if not (self.problem.mission or self.problem.done):
            raise self.make_error("there is no `mission` of tasks or actions to plan, and no `done`")
        find_plan: Callable[..., Plan] = plan_mission if self.problem.mission else plan_goal
        if may_branch(self.problem, self.problem.initially):
            find_plan = plan_policy
        return find_plan(self.problem, **{"timeout": self.settings.decision.budget, **options})

    def executive(
        self,
        seed: int = 0,
        clock: Clock | None = None,
        memory: str | Path | None = None,
        journal: str | Path | None = None,
    ) -> "Executive":
        """Create an executive with a new world, facts and experts.

        Args:
            seed: Seed of all random number generators.
            clock: The clock. By default it is simulated if the world is, and real otherwise.
            memory: File of learnt state. It is loaded if it exists, and updated until the executive ends.
            journal: File of goals, facts and progress. If it exists, the executive continues the work that is left.

        Returns:
            The executive, which has not been ticked.

        Raises:
            InputError: The world, the user's code, the memory or the journal is invalid, or nothing ends the run.
        """
        from habitree.behaviours.procedures.python_statements import check_statement
        from habitree.behaviours.runtime.context import Context
        from habitree.decision.human_intent import HumanIntentModel
        from habitree.decision.meta_controller import MetaController
        from habitree.trees.executive import Executive

        settings, problem, world_settings, reader = self.settings, self.problem, self.world, self.reader
        MODULE_FINDER.activate_directories(self.document.directories)
        world_class = WORLDS.load_class(settings.world.kind, World)
        if world_settings is None:
            problem, world_settings = _read_world(world_class, problem, self.reader.symbols, self.document)
            self.document.raise_diagnostics()
        assert world_settings is not None
        problem = world_settings.complete_problem(problem)
        check_synchronous(f"the world {settings.world.kind}", world_class, WORLD_METHODS)
        has_experts = replace(self, world=world_settings).has_experts
        if has_experts and not (settings.decisions or problem.mission or problem.done or world_settings.ends_missions):
            if self.world or problem.rewards or not (settings.procedures or settings.executive.stay):
                raise self.make_error("nothing ends this scenario: give --decisions, `decisions` or `done`")
            has_experts = False  # a user's world that runs only reactive procedures
        resolver = partial(resolve_reference, registered=self.registered_code, directories=self.document.directories)
        clock = clock or (SimulatedClock() if world_class.simulated else RealClock(settings.executive.period))
        if reader.library.has_planner and not clock.simulated:
            from habitree.decision.goal_search.planner import compile_kernels

            compile_kernels()  # now, so that it delays no tick
        facts = FactBase(reader.symbols, settings.functional, settings.events)
        reader = reader.with_symbols(facts.symbols)
        intent = HumanIntentModel(problem, settings.decision).predict_step
        robots = [name for name in reader.symbols.list_objects("agent") if name not in problem.humans]
        resources = ResourceRequirements(settings.resources, problem, reader.library, robots)
        availability = RobotAvailability(resources.robots)
        setup = WorldSetup(
            world_settings, problem, clock, Random(f"{seed} world"), intent, facts, resolver, availability
        )
        world = world_class(setup)
        is_real = not world_class.simulated
        meta = MetaController(settings.decision, problem, seed, is_real=is_real) if has_experts else None
        context = Context(setup, facts, world, reader, resources, meta, settings.decision, settings.executive, seed)
        for procedure in reader.library.procedures.values():  # report invalid calls before anything runs
            check_statement(procedure.body, procedure.types, context)
        if meta:  # chunking applies only to the `auto` arbiter, so published arbiters are unchanged
            meta.set_up_chunking(is_enabled=settings.executive.chunks and settings.decision.arbiter == "auto")
        executive = Executive(self.name, context, self.procedure, settings.decisions)
        with ExitStack() as on_error:
            if journal is not None:
                from habitree.trees.persistence.journal import Journal

                on_error.callback(Journal(journal, executive).abandon_file)
            if memory is not None:
                from habitree.trees.persistence.checkpointer import Checkpointer

                digest = replace(self, world=world_settings).task_digest  # a user's world has settings only now
                Checkpointer(memory, executive, {"name": self.name, "source": self.source, "purpose": digest})
            on_error.pop_all()
        return executive

    def make_error(self, cause: str) -> InputError:
        """Return an InputError with the message `cause`, located at the scenario as a whole."""
        return InputError(Diagnostic(cause, Location(self.document.root.location.source)))


def load(
    source: str | Path,
    *overlays: str | Path,
    overrides: Mapping[str, Any] | Iterable[Override] = (),
    skills: Sequence[Callable[..., Any]] = (),
    procedures: Sequence[Callable[..., Any]] = (),
    sense: Callable[[FactBase], None] | None = None,
) -> Scenario:
    """Load and validate a scenario.

    Modules that the files refer to may be in the same directories, and are imported on first use.

    Args:
        source: Name of a bundled scenario, or path of a file.
        *overlays: Further scenarios, merged over `source` in order.
        overrides: Values by dotted key, applied last.
        skills: Skill implementations, named by their `__name__`. They make `world.kind` default to `python`.
        procedures: Procedure bodies, named by their `__name__`. See `procedure`.
        sense: Function that updates the facts at every tick. It makes `world.kind` default to `python`.

    Returns:
        The scenario.

    Raises:
        InputError: The scenario is invalid. The error lists every problem that was found.
    """
    if isinstance(overrides, Mapping):
        overrides = [Override.from_value(key, value) for key, value in overrides.items()]
    registry = CodeRegistry(skills, procedures, sense)
    document = Document([source, *overlays], [*registry.overrides, *overrides])
    MODULE_FINDER.register_directories(document.directories)
    registry.set_default_world_kind(document)
    settings = document.validate_section(ScenarioFile)
    if settings is None:
        raise InputError(*document.diagnostics)
    is_procedural = calls_procedure(settings.mission, settings)
    problem, symbols = build_problem(settings.model_copy(update={"mission": []} if is_procedural else {}), document)
    if symbols is None:
        document.raise_diagnostics()
    assert symbols is not None
    problem, world = add_functional_deletions(problem, settings.functional), None
    if settings.world.kind in WORLDS.built_in and not document.has_invalid_path("world"):
        problem, world = _read_world(WORLDS.load_class(settings.world.kind, World), problem, symbols, document)
    if _defaults_to_planner(settings, problem, world):
        settings.decision.experts = [GOAL_PLANNER, "habit"]
    has_planner = GOAL_PLANNER in settings.decision.experts
    reader = ProcedureReader(problem, symbols, world.skill_names if world else None, has_planner)
    procedure = reader.read_procedures(settings, settings.mission if is_procedural else [], document)
    for index, event in enumerate(world.script if world else ()):
        reader.check_effects(event.tell, ("world", "script", index, "tell"), document)
    last_source = str((source, *overlays)[-1])
    name = settings.name or Path(last_source).stem
    resolved_source = last_source if last_source in list_bundled_scenarios() else str(Path(last_source).resolve())
    scenario = Scenario(name, problem, settings, world, document, reader, procedure, registry.objects, resolved_source)
    settings.decision.report_conflicts(problem, document, scenario.has_experts)
    document.raise_diagnostics()
    return scenario


def _defaults_to_planner(settings: ScenarioFile, problem: Problem, world: WorldSettings | None) -> bool:
    """Return whether the scenario has only a goal that its actions can reach, and does not ask for learners."""
    if problem.mission or problem.rewards or settings.decision.experts:
        return False
    if settings.domain_files:
        return True
    if settings.mission or world is None or world.provides_rewards or settings.decision.model_fields_set - {"budget"}:
        return False
    changed_names = {*problem.get_fluent_names(), *problem.actions}
    return problem.done is not None and any(pattern[0] in changed_names for pattern in problem.done.list_patterns())


def _read_world(
    world_class: type[World], problem: Problem, symbols: SymbolTable, document: Document
) -> tuple[Problem, WorldSettings | None]:
    settings = document.validate_section(world_class.Settings, ("world",))
    if settings:
        settings.check_declarations(problem, symbols, document)
    return settings.prepare_problem(problem, document) if settings else problem, settings
