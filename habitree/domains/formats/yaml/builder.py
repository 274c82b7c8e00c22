"""Builds a Problem from the validated sections of a scenario."""

from dataclasses import replace

from habitree.common.errors import Location
from habitree.common.plugins import REFERENCE_PATTERN
from habitree.domains.formats.yaml import schema
from habitree.domains.formats.yaml.document import Document, KeyPath
from habitree.domains.formats.yaml.expression_builder import ExpressionBuilder, SectionReader
from habitree.domains.formats.yaml.hddl_section import read_hddl_section
from habitree.domains.formats.yaml.human_sections import HumanSectionsReader
from habitree.domains.formats.yaml.schema import ActionSection, MethodSection, Params, ProblemSection, TaskSection
from habitree.domains.formats.yaml.symbol_table import SymbolTable
from habitree.domains.formats.yaml.unknown_section import UnknownSectionReader
from habitree.domains.logic.effects import Effect, ForAll, compute_changes
from habitree.domains.logic.expressions import Constant, Expression, UndefinedError, build_conjunction
from habitree.domains.logic.external_functions import ExternalFunction
from habitree.domains.logic.query import Query
from habitree.domains.logic.state import AtomPattern, Call, GroundAtom, State, format_atom, format_fact
from habitree.domains.model.actions import DEFAULT_ROBOT, Action
from habitree.domains.model.problem import Problem, Reward
from habitree.domains.model.tasks import Method, Task

MAX_INITIAL_BINDINGS = 2_000_000


def build_problem(section: ProblemSection, document: Document) -> tuple[Problem, SymbolTable | None]:
    """Build the problem, and check every name, type and arity.

    Args:
        section: The scenario's validated keys.
        document: Receives the diagnostics.

    Returns:
        The problem, which is valid only if `document` gained no diagnostic, and the symbol table with which to check
        other sections. The table is None if a whole section of declarations is invalid.
    """
    if any(
        (key,) in document.invalid_paths
        for key in (*schema.DECLARATION_KEYS, "data", "shared_resources", "hddl", "pddl")
    ):
        return Problem(), None  # otherwise every use of the missing names would be reported
    symbols = SymbolTable(section, document)
    base = read_hddl_section(section, document, symbols) if section.domain_files else None
    if section.domain_files and base is None:
        return Problem(), None
    symbols.declare_data(section.data)
    unknown_reader = UnknownSectionReader(section, document, symbols)
    symbols.uncertain_names = unknown_reader.find_uncertain_names()
    builder = _ProblemBuilder(section, document, symbols)
    domain = base or builder.build_domain()
    symbols.constants |= frozenset(builder.named_objects)
    problem = unknown_reader.add_unknown_facts(builder.add_goals(domain))
    return HumanSectionsReader(section, document, symbols, problem).build_problem(), symbols


def _read_event_conditions(builder: ExpressionBuilder, text: str) -> list[Expression]:
    return replace(builder, allows_events=True).parse_conditions(text)


class _ProblemBuilder(SectionReader):
    def __init__(self, section: ProblemSection, document: Document, symbols: SymbolTable) -> None:
        super().__init__(section, document, symbols)
        self._humans = self._symbols.list_objects("human")
        self._robots = [name for name in self._symbols.list_objects("agent") if name not in self._humans]

    def build_domain(self) -> Problem:
        section, variables, is_invalid = self._section, self._symbols.build_variables, self._document.has_invalid_path
        actions = {name: body for name, body in section.actions.items() if not is_invalid("actions", name)}
        tasks = {name: body for name, body in section.tasks.items() if not is_invalid("tasks", name)}
        return Problem(
            facts={name: variables(params or {}) for name, params in section.facts.items()},
            values={name: variables(params or {}) for name, params in section.values.items()},
            actions={name: self._build_action(name, body) for name, body in actions.items()},
            tasks={name: self._build_task(name, body) for name, body in tasks.items()},
            humans=self._humans,
            objects=tuple(self._symbols.objects),
            capacities={name: resource.capacity for name, resource in section.shared_resources.items()},
        )

    def add_goals(self, base: Problem) -> Problem:
        """Return `base` with the scenario's initial state, mission, goal and rewards merged over its own."""
        section = self._section
        done = list(self._parse_all(_read_event_conditions, section.done, ("done",), {}))
        initially = self._build_initial_state(base.initially.copy())
        mission = tuple(map(Call, self._parse_all(ExpressionBuilder.parse_calls, section.mission, ("mission",), {})))
        rewards = tuple(self._build_reward(text, amount) for text, amount in section.rewards.items())
        problem = replace(base, initially=initially, mission=mission or base.mission, rewards=rewards)
        return replace(problem, overlap=section.overlap, done=build_conjunction(done) if done else base.done)

    def _build_reward(self, text: str, amount: float) -> Reward:
        return Reward(self._create_builder(("rewards", text), {}, allows_events=True).parse_conjunction(text), amount)

    def _build_action(self, name: str, section: ActionSection) -> Action:
        path, scope = ("actions", name), section.params
        agents = list(self._parse_all(ExpressionBuilder.parse_agents, section.by, (*path, "by"), scope))
        if not agents and (len(self._robots) > 1 or (not self._robots and DEFAULT_ROBOT in self._humans)):
            self._document.report_error(path, "`by` is required, because the scenario does not have exactly one robot")
        skill_builder = self._create_builder((*path, "skill"), scope)
        skill, arguments = skill_builder.parse_skill(section.skill) if section.skill else (None, ())
        return Action(
            name=name,
            params=self._symbols.build_variables(scope),
            by=tuple(agents or self._robots or [DEFAULT_ROBOT]),
            when=self._read_condition(section.when, (*path, "when"), scope),
            effects=tuple(self._parse_all(ExpressionBuilder.parse_effects, section.effect, (*path, "effect"), scope)),
            duration=self._build_amount(section.duration, (*path, "duration"), scope),
            cost=self._build_amount(section.cost, (*path, "cost"), scope) if section.cost else None,
            skill=skill,
            skill_arguments=arguments,
            is_repeatable=section.repeatable,
            invariant=self._read_condition(section.invariant, (*path, "while"), scope),
            observes=tuple(
                self._parse_all(ExpressionBuilder.parse_facts, section.observes, (*path, "observes"), scope)
            ),
            acquires=self._read_acquires(section.acquires, path, scope),
        )

    def _read_acquires(self, texts: list[str], path: KeyPath, scope: Params) -> tuple[AtomPattern, ...]:
        return tuple(self._parse_all(ExpressionBuilder.parse_shared_resources, texts, (*path, "acquires"), scope))

    def _build_amount(self, text: str, path: KeyPath, scope: Params) -> Expression:
        if REFERENCE_PATTERN.fullmatch(text):
            return ExternalFunction(text, tuple(self._symbols.build_variables(scope)), self._document.directories)
        amount = self._create_builder(path, scope).parse_number(text)
        if isinstance(amount, Constant) and amount.value < 0:
            self._document.report_error(path, f"cannot be negative, found {text}")
        return amount

    def _build_task(self, name: str, section: TaskSection) -> Task:
        path = ("tasks", name, "methods")
        if not section.methods:
            self._document.report_error(path, "a task needs at least one method")
        methods = (self._build_method(key, body, (*path, key), section.params) for key, body in section.methods.items())
        params, chooser = self._symbols.build_variables(section.params), None
        if section.chosen_by:
            builder = self._create_builder(("tasks", name, "chosen_by"), section.params)
            chooser, *others = builder.parse_agents(section.chosen_by) or [""]
            if others or not set(params.get(chooser, filter(None, [chooser]))) <= set(self._humans):
                builder.report_error(f"expected one human, found {section.chosen_by!r}")
        acquires = self._read_acquires(section.acquires, ("tasks", name), section.params)
        return Task(name, params, tuple(methods), chooser, acquires)

    def _build_method(self, name: str, section: MethodSection, path: KeyPath, params: Params) -> Method:
        for variable in section.choose.keys() & params.keys():
            self._document.report_error((*path, "choose", variable), f"{variable!r} is already a parameter of the task")
        scope = {**params, **self._symbols.check_params(section.choose, (*path, "choose"))}
        condition = self._read_condition(section.when, (*path, "when"), scope)
        calls = self._parse_all(ExpressionBuilder.parse_calls, section.do, (*path, "do"), scope)
        subtasks = tuple(map(AtomPattern, calls))
        order_builder = self._create_builder((*path, "order_by"), scope)
        query = Query(self._symbols.build_variables(section.choose), condition)
        ordering = frozenset[tuple[int, int]]() if section.unordered and len(subtasks) > 1 else None
        order_by = order_builder.parse_number(section.order_by) if section.order_by else None
        return Method(name, query, subtasks, ordering, order_by, once=section.once, overlap=section.overlap)

    def _build_initial_state(self, state: State) -> State:
        """Apply `initially` to `state` in order. A file may override an included file, but not itself."""
        locations: dict[GroundAtom, Location] = {}
        for path, effects in self._list_initial_effects():
            location = self._document.root.find_location(path)
            for effect in effects:
                try:
                    changes = compute_changes([effect], state, {})
                except UndefinedError as error:
                    self._document.report_error(path, str(error))
                    continue
                for atom, value in changes.items() if not isinstance(effect, ForAll) else ():  # ForAll sets defaults
                    earlier = locations.get(atom)
                    if earlier and earlier.source == location.source and state.get(atom) != value:
                        stated = format_fact(atom, state.get(atom))
                        self._document.report_error(
                            path, f"{format_atom(atom)} is given twice; {earlier} states {stated}"
                        )
                    locations[atom] = location
                state.apply_changes(changes)
        return state

    def _list_initial_effects(self) -> list[tuple[KeyPath, list[Effect]]]:
        """Return the effects of each valid entry, or an empty list if their loops exceed their limit."""
        entries, iteration_count, diagnostics = list[tuple[KeyPath, list[Effect]]](), 0, self._document.diagnostics
        for index, text in enumerate(self._section.initially):
            builder, diagnostic_count = self._create_builder(path := ("initially", index), {}), len(diagnostics)
            effects = list(builder.parse_effects(text))
            if len(diagnostics) == diagnostic_count and not self._symbols.invalid_names:
                entries.append((path, effects))
                if (iteration_count := iteration_count + sum(builder.loop_sizes)) > MAX_INITIAL_BINDINGS:
                    builder.report_error(f"the loops so far have more than the limit of {MAX_INITIAL_BINDINGS:,} cases")
                    return []
        return entries
