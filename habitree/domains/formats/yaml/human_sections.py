"""Reads the keys for human-aware planning: `social`, `beliefs` and `telling`."""

from dataclasses import replace
from itertools import product, starmap

from habitree.common.errors import describe_unknown
from habitree.domains.formats.yaml.document import Document
from habitree.domains.formats.yaml.expression_builder import SectionReader
from habitree.domains.formats.yaml.expression_parser import split_commas
from habitree.domains.formats.yaml.schema import AgentRuleSection, ProblemSection, SequenceSection, StateSection
from habitree.domains.formats.yaml.symbol_table import SymbolTable
from habitree.domains.logic.effects import Delete, compute_changes
from habitree.domains.logic.expressions import And, Constant, Fact, Not, Term, UndefinedError
from habitree.domains.logic.state import AtomPattern, Changes
from habitree.domains.model.actions import DEFAULT_ROBOT, Action
from habitree.domains.model.human_beliefs import BeliefModel, BeliefUpdate, build_belief_atom, get_telling_action_name
from habitree.domains.model.problem import Problem
from habitree.domains.model.social_rules import AgentRule, SequenceRule, SocialRules, StateRule


class HumanSectionsReader(SectionReader):
    """Adds the social rules and the human beliefs of a scenario to its problem.

    Args:
        section: The scenario's validated keys.
        document: Receives the diagnostics.
        symbols: The domain's symbol table.
        problem: The problem that the other keys declare.
    """

    def __init__(self, section: ProblemSection, document: Document, symbols: SymbolTable, problem: Problem) -> None:
        super().__init__(section, document, symbols)
        self._problem = problem
        action_agents = [name for action in problem.actions.values() for name in action.possible_agents]
        self._agents = tuple(dict.fromkeys([*symbols.list_objects("agent"), *action_agents, *problem.humans]))

    def build_problem(self) -> Problem:
        """Return the problem with its social rules, beliefs and belief-correcting actions."""
        problem = replace(self._problem, social=self._read_social_rules())
        return self._add_beliefs(problem) if self._section.beliefs else problem

    def _read_social_rules(self) -> SocialRules:
        section = self._section.social
        keys = [(task.name, method.name) for task in self._problem.tasks.values() for method in task.methods]
        methods = {".".join(key): key for key in keys}
        for index, rule in enumerate(section.last_resort):
            if rule.method not in methods and not self._document.has_invalid_path("tasks"):
                path = ("social", "last_resort", index, "method")
                self._document.report_error(path, describe_unknown("method", rule.method, methods))
        return SocialRules(
            wasted_time=self._read_agent_rule("wasted_time", section.wasted_time, self._problem.humans, 1),
            effort_balance=self._read_agent_rule("effort_balance", section.effort_balance, self._agents, 2),
            intricacy=section.intricacy.weight if section.intricacy else None,
            duration=section.duration.weight if section.duration else None,
            sequences=tuple(starmap(self._read_sequence_rule, enumerate(section.undesirable_sequences))),
            states=tuple(starmap(self._read_state_rule, enumerate(section.undesirable_states))),
            last_resort={methods[rule.method]: rule.weight for rule in section.last_resort if rule.method in methods},
        )

    def _read_agent_rule(
        self, key: str, section: AgentRuleSection | None, default: tuple[str, ...], min_agent_count: int
    ) -> AgentRule | None:
        if section is None:
            return None
        agents = tuple(dict.fromkeys(name for text in section.of for name in split_commas(text)))
        for name in agents:
            if name not in self._agents:
                self._document.report_error(("social", key, "of"), describe_unknown("agent", name, self._agents))
        if 0 < len(agents) < min_agent_count:
            self._document.report_error(("social", key, "of"), f"name at least {min_agent_count} agents")
        return AgentRule(agents or default, section.weight)

    def _read_state_rule(self, index: int, section: StateSection) -> StateRule:
        path = ("social", "undesirable_states", index, "when")
        return StateRule(self._read_condition(section.when, path, {}), section.weight)

    def _read_sequence_rule(self, index: int, section: SequenceSection) -> SequenceRule:
        path = ("social", "undesirable_sequences", index)
        scope = self._symbols.check_params(section.params, (*path, "params"))
        builder = self._create_builder((*path, "calls"), scope, allows_events=True)
        calls = [call for text in section.calls for call in builder.parse_calls(text)]
        if not calls or any(call[0] in self._problem.tasks for call in calls):
            builder.report_error("expected one or more actions, and no task")
        variables = self._symbols.build_variables(section.params)
        return SequenceRule(tuple(map(AtomPattern, calls)), variables, section.weight)

    def _add_beliefs(self, problem: Problem) -> Problem:
        section, report = self._section, self._document.report_error
        robots = tuple(agent for agent in self._agents if agent not in problem.humans) or (DEFAULT_ROBOT,)
        if section.telling.by not in (None, *robots):
            report(("telling", "by"), describe_unknown("robot", str(section.telling.by), robots))
        entries = section.beliefs.items()
        visibility = {name: self._read_condition(entry.sees, ("beliefs", name, "sees"), {}) for name, entry in entries}
        belief_model, start = BeliefModel(visibility, section.telling.by or robots[0]), problem.initially.copy()
        for human in section.beliefs:
            if human not in problem.humans:
                report(("beliefs", human), describe_unknown("human", human, problem.humans))
            for atom, value in self._read_initial_beliefs(human).items():
                if atom[0] in problem.values:
                    report(("beliefs", human, "initially"), f"a belief must be a fact, and {atom[0]!r} is a value")
                elif value != problem.initially.get(atom):
                    start.apply_changes({build_belief_atom(human, atom, value is not None): True})
        actions = {}
        for name, action in problem.actions.items():
            written_names = (fact for effect in action.effects for fact in effect.get_written_names())
            facts = frozenset(fact for fact in written_names if fact in problem.facts)
            actions[name] = replace(action, effects=(*action.effects, BeliefUpdate(belief_model, action.by, facts)))
        for name, holds in product(problem.facts, (True, False)):
            action = self._build_telling_action(belief_model, name, holds)
            if actions.setdefault(action.name, action) is not action or action.name in problem.tasks:
                report(("beliefs",), f"the name {action.name!r} is reserved for telling; rename that action or task")
        return replace(problem, actions=actions, initially=start, belief_model=belief_model)

    def _read_initial_beliefs(self, human: str) -> Changes:
        changes: Changes = {}
        for index, text in enumerate(self._section.beliefs[human].initially):
            builder = self._create_builder(("beliefs", human, "initially", index), {})
            diagnostic_count = len(self._document.diagnostics)
            effects = list(builder.parse_effects(text))
            try:
                if len(self._document.diagnostics) == diagnostic_count and not self._symbols.invalid_names:
                    changes.update(compute_changes(effects, self._problem.initially, {}))
            except UndefinedError as error:
                builder.report_error(str(error))
        return changes

    def _build_telling_action(self, belief_model: BeliefModel, name: str, holds: bool) -> Action:
        params = {f"{param} told": objects for param, objects in self._problem.facts[name].items()}
        fact = Fact(AtomPattern((name, *params)))
        false_belief = AtomPattern(build_belief_atom("?listener", fact.pattern, not holds))
        return Action(
            name=get_telling_action_name(name, holds),
            params={"?teller": (belief_model.teller,), "?listener": tuple(belief_model.visibility), **params},
            by=("?teller", "?listener"),
            when=And((Fact(false_belief), fact if holds else Not((fact,)))),
            effects=(Delete(false_belief),),
            duration=Constant(self._section.telling.duration),
            skill="tell",
            skill_arguments=(Term("?listener"), Constant(holds), *map(Term, fact.pattern)),
        )
