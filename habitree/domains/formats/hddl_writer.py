"""Exports a problem that was read from YAML as HDDL."""

import math
import re
from collections.abc import Iterable, Iterator

from habitree.common.errors import InputError
from habitree.domains.formats.yaml.schema import ProblemSection
from habitree.domains.formats.yaml.symbol_table import BUILT_IN_TYPES
from habitree.domains.logic import effects as fx
from habitree.domains.logic import expressions as ex
from habitree.domains.logic.external_functions import ExternalFunction
from habitree.domains.logic.objects import TypedObjects
from habitree.domains.logic.query import MAX_BINDINGS
from habitree.domains.logic.state import Atom, AtomPattern, Call, ground_pattern
from habitree.domains.model.actions import Action
from habitree.domains.model.human_beliefs import BeliefUpdate, is_belief, is_telling
from habitree.domains.model.problem import Problem
from habitree.domains.model.social_rules import SocialRules
from habitree.domains.model.tasks import Method, Task

_NAME = re.compile(r"\??[A-Za-z][A-Za-z0-9_-]*")
_RESERVED = {"either", "exists", "forall", "imply", "when", "increase", "define", "domain", "problem", "number"}
_CONNECTIVES = {ex.Not: "not", ex.And: "and", ex.Or: "or"}
_REQUIREMENTS = (
    ":typing :negative-preconditions :equality :disjunctive-preconditions"
    " :universal-preconditions :existential-preconditions :conditional-effects"
)


class HddlWriter:
    """Formats a problem as an HDDL domain and problem.

    Static numeric values may be used in costs, and are written as one table for each action. Any other use of numbers
    is an error.

    Args:
        name: The name of the domain.
        problem: The problem to export.
        section: The keys from which the problem was built, which give the types.

    Raises:
        InputError: The scenario's domain is already HDDL.
    """

    def __init__(self, name: str, problem: Problem, section: ProblemSection) -> None:
        if section.domain_files:
            raise InputError("this scenario's domain is PDDL or HDDL already")
        if names := problem.uncertainty.names:
            raise InputError(f"HDDL cannot express a fact that may be unknown, such as {min(names)!r}")
        self._name = re.sub(r"^(?![A-Za-z])|[^A-Za-z0-9_-]", "x", name)
        self._problem = problem
        self._section = section
        actions = problem.actions.values()
        self._actions = [
            action for action in actions if not (problem.belief_model and is_telling(Call((action.name,))))
        ]
        goal_patterns = problem.done.list_patterns() if problem.done else ()
        self._events = {(event[0], len(event) > 1): None for event in goal_patterns if event[0] in problem.actions}
        self._key_path = ""
        self._used_symbols: set[str] = set()  # the symbols that have been written
        self._cost_entries: list[str] = []

    def format_files(self) -> dict[str, str]:
        """Format the files.

        Returns:
            The text of the `domain` and, if there is a mission or a goal, of the `problem`.

        Raises:
            InputError: The problem uses a construct or a name that HDDL cannot express.
        """
        problem = self._problem
        for names in (problem.objects, problem.facts, [*problem.actions, *problem.tasks], self._section.types):
            self._check_distinct(names)
        domain, constants = self._format_domain()
        return {
            "domain": domain,
            **({"problem": self._format_problem(constants)} if problem.mission or problem.done else {}),
        }

    def list_omitted_keys(self) -> list[str]:
        """Return the keys that the problem uses and the export omits."""
        tasks = self._problem.tasks.values()
        uses = {
            "social": self._problem.social != SocialRules(),
            "beliefs": self._problem.belief_model,
            "chosen_by": any(task.chooser for task in tasks),
            "once": any(method.once for task in tasks for method in task.methods),
            "overlap": self._problem.overlap or any(method.overlap for task in tasks for method in task.methods),
            "shared_resources": self._problem.capacities,
            "order_by": any(method.order_by for task in tasks for method in task.methods),
        }
        return [key for key, is_used in uses.items() if is_used]

    def _format_domain(self) -> tuple[str, list[str]]:
        problem, has_costs = self._problem, self._problem.has_costs
        types = dict(BUILT_IN_TYPES)
        types |= {name: parent or types.get(name, "object") for name, parent in self._section.types.items()}
        del types["object"]
        predicates = [self._format_signature(name, params) for name, params in problem.facts.items()]
        for name, has_arguments in self._events:
            params = problem.actions[name].params if has_arguments else {}
            predicates.append(self._format_signature(_get_event_predicate(name, has_arguments), params))
        functions = ["(total-cost) - number"]
        tasks = problem.tasks.values()
        body = list(map(self._format_task, tasks))
        body += [self._format_method(task, method) for task in tasks for method in task.methods]
        body += [self._format_action(action, functions) for action in self._actions]
        constants = [name for name in problem.objects if name in self._used_symbols]
        hierarchy = " :hierarchy :method-preconditions" if problem.tasks or problem.mission else ""
        head = [
            f"(:requirements {_REQUIREMENTS}{hierarchy}{' :action-costs' if has_costs else ''})",
            _format_block(":types", (f"{self._format_symbols([name])} - {parent}" for name, parent in types.items())),
            _format_block(":constants", (f"{name} - {self._section.objects[name]}" for name in constants)),
            _format_block(":predicates", predicates),
            _format_block(":functions", functions if has_costs else ()),
        ]
        return _format_definition(f"domain {self._name}", head + body), constants

    def _format_problem(self, constants: list[str]) -> str:
        problem, self._key_path = self._problem, "done"
        atoms = [atom for atom in problem.initially if atom[0] in problem.facts and not is_belief(atom)]
        costs = ["(= (total-cost) 0)", *self._cost_entries] if problem.has_costs else []
        facts = [*map(self._format_atom, atoms), *costs]
        types, mission = self._section.objects, _format_conjunction(map(self._format_atom, problem.mission))
        objects = (f"{self._format_symbols([name])} - {types[name]}" for name in types if name not in constants)
        parts = [
            f"(:domain {self._name})",
            _format_block(":objects", objects),
            f"(:htn :parameters () :ordered-subtasks {mission})" if problem.mission else "",
            _format_block(":init", facts) or "(:init)",
            f"(:goal {self._format_condition(problem.done)})" if problem.done else "",
            "(:metric minimize (total-cost))" if problem.has_costs else "",
        ]
        return _format_definition(f"problem {self._name}-problem", parts)

    def _format_task(self, task: Task) -> str:
        return f"(:task {self._format_symbols([task.name])} :parameters ({self._format_typed_list(task.params)}))"

    def _format_method(self, task: Task, method: Method) -> str:
        self._key_path = f"tasks.{task.name}.methods.{method.name}"
        self._check_distinct([other.name for other in task.methods])
        subtasks_key = ":ordered-subtasks" if method.ordering is None else ":subtasks"
        parts = [
            f":parameters ({self._format_typed_list({**task.params, **method.query.variables})})",
            f":task {self._format_atom((task.name, *task.params))}",
            f":precondition {self._format_condition(method.query.condition)}",
            f"{subtasks_key} {_format_conjunction(map(self._format_atom, method.subtasks))}",
        ]
        return _format_block(f":method {self._format_symbols([f'{task.name}-{method.name}'])}", parts)

    def _format_action(self, action: Action, functions: list[str]) -> str:
        self._key_path = f"actions.{action.name}"
        effects = list(self._format_effects(action.effects))
        for name, has_arguments in self._events:
            params = self._problem.actions[name].params if has_arguments else {}
            over = {f"{param}-before": objects for param, objects in params.items()}
            predicate = _get_event_predicate(name, has_arguments)
            effects += self._format_effects([fx.ForAll(over, ex.ALWAYS, (fx.Delete(AtomPattern((predicate, *over))),))])
            if name == action.name:
                effects.append(self._format_atom((predicate, *params)))
        if self._problem.has_costs:
            effects.append(f"(increase (total-cost) {self._format_cost(action, functions)})")
        parts = [
            f":parameters ({self._format_typed_list(action.params)})",
            f":precondition {self._format_condition(action.when)}",
            f":effect {_format_conjunction(effects)}",
        ]
        return _format_block(f":action {self._format_symbols([action.name])}", parts)

    def _format_cost(self, action: Action, functions: list[str]) -> str:
        cost = action.cost or action.duration
        if isinstance(cost, ex.Constant):
            return _format_number(cost.value)
        read_names = {pattern[0] for pattern in cost.list_patterns()}
        if isinstance(cost, ExternalFunction) or read_names & self._problem.get_fluent_names():
            raise self._create_error(f"a cost that may change with the state, {cost.format_text({})}")
        name = f"{action.name}-cost"
        params = {param: objects for param, objects in action.params.items() if param in cost.get_free_variables()}
        if (row_count := math.prod(map(len, params.values()))) > MAX_BINDINGS:
            raise self._create_error(f"a cost whose table has {row_count:,} rows, over the limit of {MAX_BINDINGS:,}")
        functions.append(f"{self._format_signature(name, params)} - number")
        for binding in ex.iterate_bindings(params, {}):
            try:
                amount = cost.evaluate(self._problem.initially, binding)
            except ex.UndefinedError:
                continue
            if amount >= 0:  # an action whose cost is negative or undefined is not applicable
                term = " ".join(ground_pattern((name, *params), binding))
                self._cost_entries.append(f"(= ({term}) {_format_number(amount)})")
        return self._format_atom((name, *params))

    def _format_condition(self, condition: ex.Expression) -> str:
        match condition:
            case ex.Constant(value):
                return "(and)" if value else "(or)"
            case ex.Fact((name, *terms)):
                predicate = _get_event_predicate(name, bool(terms)) if name in self._problem.actions else name
                return self._format_atom((predicate, *terms))
            case ex.Not(parts) | ex.And(parts) | ex.Or(parts):
                return f"({_CONNECTIVES[type(condition)]} {' '.join(map(self._format_condition, parts))})"
            case ex.Comparison((ex.Term(left), ex.Term(right)), symbol):
                equality = f"(= {self._format_symbols([left, right])})"
                return equality if symbol == "==" else f"(not {equality})"
            case ex.Aggregate((body, where), "all" | "any" as symbol, over):
                quantifier, connective = ("forall", "imply") if symbol == "all" else ("exists", "and")
                test = self._format_condition(body)
                test = test if where is ex.ALWAYS else f"({connective} {self._format_condition(where)} {test})"
                return f"({quantifier} ({self._format_typed_list(over)}) {test})"
            case _:
                raise self._create_error(f"a condition on numbers, {condition.format_text({})}")

    def _format_effects(self, effects: Iterable[fx.Effect]) -> Iterator[str]:
        for effect in effects:
            match effect:
                case fx.Add(pattern):
                    yield self._format_atom(pattern)
                case fx.Delete(pattern):
                    yield f"(not {self._format_atom(pattern)})"
                case fx.ForAll(over, where, inner):
                    text = _format_conjunction(self._format_effects(inner))
                    text = text if where is ex.ALWAYS else f"(when {self._format_condition(where)} {text})"
                    yield f"(forall ({self._format_typed_list(over)}) {text})" if over else text
                case _ if not isinstance(effect, BeliefUpdate):
                    raise self._create_error(f"a change of the value {min(effect.get_written_names())}")

    def _format_signature(self, name: str, params: ex.Variables) -> str:
        return f"({self._format_symbols([name])} {self._format_typed_list(params)}".rstrip() + ")"

    def _format_typed_list(self, variables: ex.Variables) -> str:
        self._check_distinct(variables)
        types = {name: objects.type_name for name, objects in variables.items() if isinstance(objects, TypedObjects)}
        return " ".join(f"{self._format_symbols([name])} - {type_name}" for name, type_name in types.items())

    def _format_atom(self, atom: Atom) -> str:
        return f"({self._format_symbols(atom)})"

    def _format_symbols(self, symbols: Iterable[str]) -> str:
        for token in (symbols := list(symbols)):
            if not _NAME.fullmatch(token) or token.lower() in _RESERVED:
                raise self._create_error(f"the name {token.lstrip('?')!r}")
        self._used_symbols.update(symbols)
        return " ".join(symbols)

    def _check_distinct(self, names: Iterable[str]) -> None:
        folded: dict[str, str] = {}
        for name in names:
            if (other := folded.setdefault(name.lower(), name)) != name:
                raise self._create_error(f"names that differ only in letter case, {other!r} and {name!r}")

    def _create_error(self, feature: str) -> InputError:
        message = f"HDDL cannot express {feature}"
        return InputError(f"{self._key_path}: {message}" if self._key_path else message)


def _get_event_predicate(action: str, has_arguments: bool) -> str:
    """Return the predicate that represents the end of `action` in the goal."""
    return f"{action}-ended-with" if has_arguments else f"{action}-ended"


def _format_number(value: float) -> str:
    return f"{value:.9f}".rstrip("0").rstrip(".")


def _format_conjunction(parts: Iterable[str]) -> str:
    return f"({' '.join(['and', *parts])})"


def _format_block(title: str, lines: Iterable[str]) -> str:
    body = "".join(f"\n    {line}" for line in lines)
    return f"({title}{body})" if body else ""


def _format_definition(title: str, parts: Iterable[str]) -> str:
    return f"(define ({title})" + "".join(f"\n  {part}" for part in parts if part) + ")\n"
