"""Infers which resources of which robots, such as a base or an arm, an action or a statement must reserve."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from habitree.domains.logic.expressions import Expression, Term, Variables
from habitree.domains.logic.state import Atom, Binding
from habitree.domains.model import statements as syntax
from habitree.domains.model.actions import DEFAULT_ROBOT, Action
from habitree.domains.model.problem import Problem
from habitree.domains.model.procedures import Invocation, Procedure, ProcedureInstance, ProcedureLibrary

DEFAULT_RESOURCE = "robot"
INFERENCE_CACHE_SIZE = 4096

ResourceLock = tuple[str, str]
"""The name of a robot, and the name of one of its resources."""

type _Robots = frozenset[str]
type _RobotBinding = Mapping[str, _Robots]  # the robots that each variable may denote


class Requirement(NamedTuple):
    """The locks that a statement may use.

    Attributes:
        locks: Those to reserve from the start.
        max_locks: Those and the locks of the other robots, whose help a plan for one robot's goal may need.
    """

    locks: frozenset[ResourceLock]
    max_locks: frozenset[ResourceLock]


class _Call(NamedTuple):
    """A call whose arguments are reduced to robots. `subjects` run the code that names no robot itself."""

    name: str
    arguments: tuple[_Robots | None, ...]  # None is unbound
    subjects: _Robots


class _Planning(NamedTuple):
    """A goal for the planner, which names the robots in `subjects`."""

    subjects: _Robots


type _Need = _Call | _Planning | frozenset[ResourceLock]


class ResourceRequirements:
    """The resource requirements of actions, skills, procedures and statements.

    Args:
        users: For each resource, the actions and skills that need it. One that is not listed needs all resources.
        problem: Defines the actions and tasks.
        library: Defines the procedures.
        robots: The names of the robots, if the scenario declares any.
    """

    def __init__(
        self, users: Mapping[str, Iterable[str]], problem: Problem, library: ProcedureLibrary, robots: Sequence[str]
    ) -> None:
        self.robots = tuple(robots) or (DEFAULT_ROBOT,)
        self.is_fleet = len(self.robots) > 1
        self.all_resources = frozenset([*users, DEFAULT_RESOURCE])
        self._all_robots = frozenset(self.robots)
        self._problem = problem
        self._library = library
        self._declared: dict[str | None, frozenset[str]] = {}
        self._infer_cached = lru_cache(INFERENCE_CACHE_SIZE)(self._infer_requirement)
        for resource, names in users.items():
            for name in names:
                self._declared[name] = self._declared.get(name, frozenset()) | {resource}

    def get_for_action(self, action: Action) -> frozenset[str]:
        """Return the resources listed for `action` or its skill, or all resources if none is."""
        empty: frozenset[str] = frozenset()
        return self._declared.get(action.name, empty) | self._declared.get(action.skill, empty) or self.all_resources

    def select_robots(self, names: Iterable[object]) -> tuple[str, ...]:
        """Return the robots among `names`, without duplicates."""
        return tuple(dict.fromkeys(name for name in names if isinstance(name, str) and name in self._all_robots))

    def find_subjects(self, trigger: ProcedureInstance) -> tuple[str, ...]:
        """Return the robots that a triggered procedure is about: those in its variables, or else in its trigger.

        It is about all robots if some atom of its trigger names none.
        """
        named = [self.select_robots(pattern[1:]) for pattern in trigger.procedure.condition.list_patterns()]
        constants = self.select_robots(robot for robots in named for robot in robots) if all(named) else ()
        return self.select_robots(trigger.binding.values()) or constants or self.robots

    def infer_for_trigger(self, trigger: ProcedureInstance) -> Requirement:
        """Return the locks that a triggered procedure may use."""
        procedure, subjects = trigger.procedure, frozenset(self.find_subjects(trigger))
        arguments = self._reduce_terms((*procedure.params, *procedure.choose), self._reduce_binding(trigger.binding))
        declared = _build_locks(subjects, procedure.uses or ())
        return self._infer_cached(frozenset([_Call(procedure.name, arguments, subjects), declared]))

    def infer_for_mission(self) -> Requirement:
        """Return the locks that the experts may use: those of the mission's calls, or else of every action."""
        calls = self._problem.mission or [(name,) for name in self._problem.actions]
        return self.infer_for_statement(syntax.Sequence(body=tuple(map(syntax.TaskCall, calls))))

    def infer_for_statement(self, statement: syntax.Statement) -> Requirement:
        """Return the locks that `statement` may use, including those of its tasks, procedures and goals."""
        return self._infer_cached(frozenset(self._list_statement_needs(statement, {}, self._all_robots)))

    def _infer_requirement(self, needs: frozenset[_Need]) -> Requirement:
        locks, goals = self._collect_locks(needs)
        if not goals:
            return Requirement(locks, locks)
        action_locks, _ = self._collect_locks(_Call(name, (), self._all_robots) for name in self._problem.actions)
        subjects = {robot for goal in goals for robot in goal.subjects}
        return Requirement(locks | {lock for lock in action_locks if lock[0] in subjects}, locks | action_locks)

    def _collect_locks(self, needs: Iterable[_Need]) -> tuple[frozenset[ResourceLock], list[_Planning]]:
        """Return the locks of `needs` and of all that they call, and the goals that they leave to the planner."""
        pending, visited, locks = list(needs), set[_Need](), set[ResourceLock]()
        while pending:
            if isinstance(need := pending.pop(), frozenset):
                locks |= need
            elif need not in visited:
                visited.add(need)
                pending += self._list_call_needs(need) if isinstance(need, _Call) else ()
        return frozenset(locks), [need for need in visited if isinstance(need, _Planning)]

    def _list_call_needs(self, call: _Call) -> Iterator[_Need]:
        problem = self._problem
        if procedure := self._library.procedures.get(call.name):
            yield from self._list_procedure_needs(procedure, call)
        elif task := problem.tasks.get(call.name):
            for method in task.methods:
                binding = self._bind_robots({**task.params, **method.query.variables}, call.arguments)
                yield from (self._reduce_call(subtask, binding, call.subjects) for subtask in method.subtasks)
        elif action := problem.actions.get(call.name):
            agents = self._reduce_terms(action.by, self._bind_robots(action.params, call.arguments))
            yield _build_locks(_merge_robots(agents), self.get_for_action(action))
        else:
            resources = self._declared.get(call.name, self.all_resources)
            yield _build_locks(_merge_robots(call.arguments) or call.subjects, resources)

    def _list_procedure_needs(self, procedure: Procedure, call: _Call) -> Iterator[_Need]:
        """Yield the needs of the body, or else `uses` on the robots of the variables and of the body."""
        binding = self._bind_robots({**procedure.params, **procedure.choose}, call.arguments)
        own_subjects = _merge_robots(binding.values())
        needs = list(self._list_statement_needs(procedure.body, binding, own_subjects or call.subjects))
        if procedure.uses is None:
            yield from needs
            return
        direct_needs = [
            need for need in needs if not (isinstance(need, _Call) and need.name in self._library.procedures)
        ]
        locks, goals = self._collect_locks(direct_needs)
        robots = own_subjects.union({robot for robot, _ in locks}, *(goal.subjects for goal in goals))
        if len(direct_needs) < len(needs) or not robots:
            robots |= own_subjects or call.subjects
        yield _build_locks(robots, procedure.uses)

    def _list_statement_needs(
        self, body: syntax.Statement, binding: _RobotBinding, subjects: _Robots
    ) -> Iterator[_Need]:
        """Yield what `body` may call or lock. User code is opaque, so it needs all resources of the `subjects`."""
        for statement in body.walk_statements():
            match statement:
                case syntax.BehaviourCall() | syntax.PythonBody():
                    yield _build_locks(subjects, self.all_resources)
                case syntax.CallStatement(call):
                    yield self._reduce_call(call, binding, subjects)
                case syntax.SkillCall(name, arguments):
                    terms = [argument.name for argument in arguments if isinstance(argument, Term)]
                    yield self._reduce_call((name, *terms), binding, subjects)
                case syntax.Achieve(condition) | syntax.Maintain(condition) | syntax.Test(condition):
                    invocation = Invocation.TESTS if isinstance(statement, syntax.Test) else Invocation.ACHIEVES
                    for goal in condition.get_conjuncts():
                        yield from self._list_goal_needs(invocation, goal, binding, subjects)

    def _list_goal_needs(
        self, invocation: Invocation, goal: Expression, binding: _RobotBinding, subjects: _Robots
    ) -> Iterator[_Need]:
        atoms = [self._reduce_call(pattern, binding, subjects) for pattern in goal.list_patterns()]
        if invocation is Invocation.ACHIEVES and self._library.has_planner:
            yield _Planning(_merge_robots(robots for atom in atoms for robots in atom.arguments) or subjects)
        for procedure in self._library.find_relevant(invocation, goal):
            for pattern, atom in product(procedure.condition.list_patterns(), atoms):
                if pattern[0] == atom.name:
                    bound = dict(zip(pattern[1:], atom.arguments, strict=False))
                    yield _Call(procedure.name, tuple(map(bound.get, procedure.params)), subjects)

    def _reduce_binding(self, binding: Binding) -> _RobotBinding:
        return {variable: self._all_robots & {name} for variable, name in binding.items()}

    def _reduce_terms(self, terms: Iterable[str], binding: _RobotBinding) -> tuple[_Robots | None, ...]:
        return tuple(binding.get(term) if term.startswith("?") else self._all_robots & {term} for term in terms)

    def _reduce_call(self, call: Atom, binding: _RobotBinding, subjects: _Robots) -> _Call:
        return _Call(call[0], self._reduce_terms(call[1:], binding), subjects)

    def _bind_robots(self, variables: Variables, arguments: Sequence[_Robots | None]) -> _RobotBinding:
        """Bind the first of `variables` to `arguments`, and the unbound ones to all the robots in their domains."""
        bound = {name: robots for name, robots in zip(variables, arguments, strict=False) if robots is not None}
        return {
            name: bound[name] if name in bound else self._all_robots.intersection(variables[name]) for name in variables
        }


def _merge_robots(groups: Iterable[_Robots | None]) -> _Robots:
    return frozenset(robot for group in groups for robot in group or ())


def _build_locks(robots: Iterable[str], resources: Iterable[str]) -> frozenset[ResourceLock]:
    return frozenset(product(robots, resources))
