"""The planner as an engine of unified-planning, which must be installed. Importing this module registers it.

import habitree.decision.htn.engine
with OneshotPlanner(name="habitree") as planner:
    result = planner.solve(problem, timeout=5)
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from unified_planning.engines import Engine, LogLevel, LogMessage, OptimalityGuarantee, PlanGenerationResult
from unified_planning.engines import PlanGenerationResultStatus as Status
from unified_planning.engines.mixins import OneshotPlannerMixin
from unified_planning.environment import get_environment
from unified_planning.io import PDDLWriter
from unified_planning.model import ProblemKind
from unified_planning.model.problem_kind_versioning import LATEST_PROBLEM_KIND_VERSION
from unified_planning.plans import ActionInstance, HierarchicalPlan, SequentialPlan
from unified_planning.plans.hierarchical_plan import Decomposition, MethodInstance

from habitree.common.errors import InputError, LimitedResource, LimitError, NoPlanError
from habitree.decision.goal_planning import plan_goal
from habitree.decision.htn.portfolio import plan_mission
from habitree.domains.formats.hddl.reader import HddlReader
from habitree.domains.formats.s_expressions import parse_definition
from habitree.domains.logic.query import Query
from habitree.domains.logic.state import State, match_pattern
from habitree.domains.model.problem import Problem
from habitree.domains.model.tasks import ROOT_TASK
from habitree.domains.plans.plan import Branch, Plan

NAME = "habitree"
FEATURES = (
    "HIERARCHICAL", "METHOD_PRECONDITIONS", "TASK_NETWORK_CONSTRAINTS", "INITIAL_TASK_NETWORK_VARIABLES",
    "TASK_ORDER_TOTAL", "TASK_ORDER_PARTIAL", "FLAT_TYPING", "HIERARCHICAL_TYPING", "NEGATIVE_CONDITIONS",
    "DISJUNCTIVE_CONDITIONS", "EQUALITIES", "EXISTENTIAL_CONDITIONS", "UNIVERSAL_CONDITIONS", "CONDITIONAL_EFFECTS",
    "FORALL_EFFECTS", "ACTIONS_COST", "PLAN_LENGTH", "STATIC_FLUENTS_IN_ACTIONS_COST", "INT_NUMBERS_IN_ACTIONS_COST",
    "REAL_NUMBERS_IN_ACTIONS_COST", "UNDEFINED_INITIAL_NUMERIC", "ACTION_BASED", "SIMPLE_NUMERIC_PLANNING",
    "GENERAL_NUMERIC_PLANNING", "INT_FLUENTS", "REAL_FLUENTS", "INCREASE_EFFECTS", "DECREASE_EFFECTS",
    "STATIC_FLUENTS_IN_NUMERIC_ASSIGNMENTS", "FLUENTS_IN_NUMERIC_ASSIGNMENTS", "FLUENTS_IN_ACTIONS_COST",
)  # fmt: skip


class HabitreeEngine(Engine, OneshotPlannerMixin):  # type: ignore[misc]
    """Solves classical, numeric and hierarchical problems. With `optimal`, it searches until no plan is cheaper."""

    def __init__(self, optimal: bool = False) -> None:
        Engine.__init__(self)
        OneshotPlannerMixin.__init__(self)
        self._optimal = optimal

    @property
    def name(self) -> str:
        return NAME

    @staticmethod
    def supported_kind() -> Any:
        return ProblemKind(FEATURES, version=LATEST_PROBLEM_KIND_VERSION)

    @staticmethod
    def supports(problem_kind: Any) -> bool:
        return bool(problem_kind <= HabitreeEngine.supported_kind())

    @staticmethod
    def satisfies(optimality_guarantee: Any) -> bool:
        return bool(optimality_guarantee == OptimalityGuarantee.SATISFICING)

    def _solve(
        self, problem: Any, heuristic: Any = None, timeout: float | None = None, output_stream: Any = None
    ) -> Any:
        writer = PDDLWriter(problem)
        try:
            domain = parse_definition(writer.get_domain(), "the domain")
            reader = HddlReader([domain, parse_definition(writer.get_problem(), "the problem")])
            native_problem = reader.build_problem()
            find_plan = plan_mission if native_problem.mission else plan_goal
            plan = find_plan(native_problem, math.inf if timeout is None else timeout, self._optimal)
        except (NoPlanError, LimitError, InputError) as error:
            is_out_of_memory = isinstance(error, LimitError) and error.resource is LimitedResource.MEMORY
            status = {
                NoPlanError: Status.UNSOLVABLE_PROVEN,
                LimitError: Status.MEMOUT if is_out_of_memory else Status.TIMEOUT,
                InputError: Status.UNSUPPORTED_PROBLEM,
            }[type(error)]
            return PlanGenerationResult(status, None, NAME, log_messages=[LogMessage(LogLevel.INFO, str(error))])
        status = Status.SOLVED_OPTIMALLY if plan.is_optimal and problem.quality_metrics else Status.SOLVED_SATISFICING
        return PlanGenerationResult(status, _convert_plan(plan, native_problem, problem, reader, writer), NAME)


def _convert_plan(plan: Plan, native_problem: Problem, problem: Any, reader: HddlReader, writer: Any) -> Any:
    """Convert `plan` of `native_problem` to a plan of the equivalent unified-planning `problem`."""
    get_item, create_expression = writer.get_item_named, problem.environment.expression_manager.ObjectExp

    def convert_objects(names: Iterable[str]) -> tuple[Any, ...]:
        return tuple(create_expression(get_item(name)) for name in names)

    if not native_problem.mission:
        steps = [ActionInstance(get_item(step.call[0]), convert_objects(step.call[1:])) for step in plan.steps]
        return SequentialPlan(steps, problem.environment)
    branches, state, root = plan.decomposition, native_problem.initially.copy(), Decomposition()
    children: dict[int | None, list[Branch]] = {}
    for branch in branches:
        children.setdefault(branch.parent, []).append(branch)
    root_order = reader.method_sources[ROOT_TASK].order
    networks: dict[int | None, Any] = {None: (root, _list_subtask_ids(problem.task_network), root_order)}
    steps = []
    for index, branch in enumerate(branches):
        if branch.call[0] == ROOT_TASK:
            networks[index] = networks[None]
            continue
        if branch.step is not None:
            instance = ActionInstance(get_item(branch.call[0]), convert_objects(branch.call[1:]))
            steps.append(instance)
            state.apply_changes(plan.analyses[branch.step].prediction.changes)
        else:
            method, (order, variables) = get_item(branch.method), reader.method_sources[str(branch.method)]
            binding = _find_binding(native_problem, branch, children.get(index, ()), state)
            instance = MethodInstance(method, convert_objects(binding[name] for name in variables), Decomposition())
            networks[index] = instance.decomposition, _list_subtask_ids(method), order
        decomposition, subtasks, order = networks[branch.parent]
        decomposition.subtasks[subtasks[order[branch.subtask_index]]] = instance
    return HierarchicalPlan(SequentialPlan(steps, problem.environment), root)


def _list_subtask_ids(network: Any) -> list[str]:
    """Return the subtask identifiers of `network`, in the order in which unified-planning writes them."""
    return list(network.total_order() or (subtask.identifier for subtask in network.subtasks))


def _find_binding(problem: Problem, branch: Branch, children: Sequence[Branch], state: State) -> dict[str, str]:
    method = branch.get_method(problem)
    binding = dict(zip(problem.tasks[branch.call[0]].params, branch.call[1:], strict=True))
    for child in children:
        match_pattern(method.subtasks[child.subtask_index], child.call, binding)
    unbound = {name: objects for name, objects in method.query.variables.items() if name not in binding}
    return next(Query(unbound, method.query.condition).find_bindings(state, binding))


def register(environment: Any = None) -> None:
    """Add the engine to the factory of `environment`, by default the global environment."""
    factory = get_environment(environment).factory
    if NAME not in factory.engines:
        factory.add_engine(NAME, __name__, HabitreeEngine.__name__)


register()
