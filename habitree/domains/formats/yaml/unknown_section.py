"""Reads the `unknown` key, and adapts the actions to the facts that may be unknown."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from habitree.domains.formats.yaml.document import KeyPath
from habitree.domains.formats.yaml.expression_builder import ExpressionBuilder, SectionReader
from habitree.domains.logic import effects as fx
from habitree.domains.logic import expressions as ex
from habitree.domains.logic.state import AtomPattern, GroundAtom, State, format_atom
from habitree.domains.logic.unknown import OVERWRITTEN_PREFIX, build_known_test, build_marker, list_number_guards
from habitree.domains.model.actions import Action
from habitree.domains.model.problem import Problem
from habitree.domains.model.uncertainty import Uncertainty


class UnknownSectionReader(SectionReader):
    """Adds the unknown facts of a scenario to its problem."""

    def find_uncertain_names(self) -> frozenset[str]:
        """Return the names of the facts in `unknown` and `observes`. Their errors are reported when they are read."""
        entries = [(entry.facts + entry.one_of, dict[str, str]()) for entry in self._section.unknown]
        entries += [(action.observes, action.params) for action in self._section.actions.values()]
        names = set[str]()
        for texts, scope in entries:
            builder = ExpressionBuilder(self._symbols, lambda _: None, scope)
            for text in texts:
                names.update(*(effect.get_written_names() for effect in builder.parse_facts(text)))
        return frozenset(names.intersection(self._section.facts))

    def add_unknown_facts(self, problem: Problem) -> Problem:
        """Return `problem` with its initially unknown facts, and with actions that keep the markers up to date."""
        report, names = self._document.report_error, self._symbols.uncertain_names
        if self._section.unknown and self._section.domain_files:
            report(("unknown",), "this needs a YAML domain, because PDDL and HDDL actions have no `observes`")
            return problem
        unknown_facts, groups = list[GroundAtom](), list[tuple[GroundAtom, ...]]()
        for index, entry in enumerate(self._section.unknown):
            path, diagnostic_count = ("unknown", index), len(self._document.diagnostics)
            facts = self._read_facts(entry.facts, path, problem.initially)
            group = self._read_facts(entry.one_of, path, problem.initially)
            if not entry.facts and len(group) < 2 and len(self._document.diagnostics) == diagnostic_count:
                report(path, f"`one_of` needs at least 2 facts, found {len(group)}")
            for fact in facts + group:
                if problem.initially.get(fact):
                    report(path, f"{format_atom(fact)} is unknown, but `initially` states that it holds")
                elif fact in group and any(fact in other for other in groups):
                    report(path, f"{format_atom(fact)} is in two `one_of` groups, which must be disjoint")
            unknown_facts += facts + group
            groups += [tuple(group)] if group else []
        if not names:
            return problem
        uncertainty, start = Uncertainty(names, tuple(groups)), problem.initially.copy()
        start.apply_changes(uncertainty.forget_facts(unknown_facts))
        actions = {name: _adapt_action(action, uncertainty) for name, action in problem.actions.items()}
        return replace(problem, actions=actions, initially=start, uncertainty=uncertainty)

    def _read_facts(self, texts: list[str], path: KeyPath, state: State) -> list[GroundAtom]:
        builder, diagnostic_count = self._create_builder(path, {}), len(self._document.diagnostics)
        effects = [effect for text in texts for effect in builder.parse_facts(text)]
        is_valid = len(self._document.diagnostics) == diagnostic_count and not self._symbols.invalid_names
        return list(fx.compute_changes(effects, state, {})) if is_valid else []


def _adapt_action(action: Action, uncertainty: Uncertainty) -> Action:
    """Return `action`, such that it makes known what it sets, and needs to know whatever decides its result."""
    names = uncertainty.names
    numbers = [action.duration, *filter(None, [action.cost]), *action.skill_arguments]
    guards = [guard for number in numbers for guard in list_number_guards(number, names)]
    guards += _iterate_effect_guards((*action.effects, *action.observes), names)
    when = ex.build_conjunction([*action.when.get_conjuncts(), *guards]) if guards else action.when
    return replace(action, when=when, effects=tuple(_add_marker_effects(action.effects, uncertainty)))


def _iterate_effect_guards(effects: Sequence[fx.Effect], names: frozenset[str]) -> Iterator[ex.Expression]:
    for effect in effects:
        if isinstance(effect, fx.Assign | fx.Increase):
            yield from list_number_guards(effect.amount, names)
        elif isinstance(effect, fx.ForAll):
            clauses_text = " ".join(f"for {variable.lstrip('?')}" for variable in effect.over)
            if any(pattern[0] in names for pattern in effect.where.list_patterns()):
                yield ex.Aggregate((build_known_test(effect.where, names), ex.ALWAYS), "all", effect.over, clauses_text)
            for guard in _iterate_effect_guards(effect.effects, names):
                yield ex.Aggregate((guard, effect.where), "all", effect.over, clauses_text)


def _add_marker_effects(effects: Sequence[fx.Effect], uncertainty: Uncertainty) -> Iterator[fx.Effect]:
    for effect in effects:
        if isinstance(effect, fx.ForAll):
            effect = replace(effect, effects=tuple(_add_marker_effects(effect.effects, uncertainty)))
        yield effect
        if isinstance(effect, fx.Add | fx.Delete) and effect.pattern[0] in uncertainty.names:
            yield fx.Delete(marker := AtomPattern(build_marker(effect.pattern)))
            if any(fact[0] == effect.pattern[0] for fact in uncertainty.group_by_fact):
                overwritten = AtomPattern(build_marker(effect.pattern, OVERWRITTEN_PREFIX))
                yield fx.ForAll({}, ex.Fact(marker), (fx.Add(overwritten),))
