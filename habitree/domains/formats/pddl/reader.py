"""Builds a Problem from a PDDL domain and problem."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from typing import ClassVar

from habitree.common.errors import Diagnostic
from habitree.domains.formats.pddl.derived_predicates import read_derived_predicates
from habitree.domains.formats.pddl.durative_actions import DURATIVE_KEYS, read_durative_action, warn_of_required_overlap
from habitree.domains.formats.pddl.metric import Metric
from habitree.domains.formats.pddl_formulas import TOTAL_COST, FormulaReader, build_scope, is_number, parse_number
from habitree.domains.formats.s_expressions import Form
from habitree.domains.logic import expressions as ex
from habitree.domains.logic.state import FactValue, GroundAtom, State
from habitree.domains.model.actions import Action
from habitree.domains.model.problem import Problem

OPERATOR_KEYS = (":parameters", ":precondition", ":effect")
_DECLARATIONS = (":requirements", ":types", ":constants", ":predicates", ":functions")


def get_definition_kind(definition: Form) -> str:
    """Return whether `definition` is a `domain` or a `problem`, or raise InputError if it is neither."""
    title = definition.expect_list(definition[1])
    if title.head not in PddlReader.section_heads:
        title.raise_error("expected (domain NAME) or (problem NAME)")
    return title.head


class PddlReader:
    """Translates a PDDL domain, and optionally a problem, into a Problem.

    Args:
        definitions: The parsed `(define ...)` lists, in any order. Several domains are merged.

    Attributes:
        formulas: The symbol tables, which `build_problem` fills.
        constants: The objects that the domain declares.

    Raises:
        InputError: The domain is missing, the problem is repeated, or a section is unsupported.
    """

    section_heads: ClassVar[dict[str, tuple[str, ...]]] = {
        "domain": (*_DECLARATIONS, ":derived", ":action", ":durative-action"),
        "problem": (":domain", ":requirements", ":objects", ":init", ":goal", ":metric"),
    }
    """The valid sections of each kind of definition."""

    def __init__(self, definitions: Iterable[Form]) -> None:
        self._sections: defaultdict[str, list[Form]] = defaultdict(list)
        self._definitions: dict[str, list[Form]] = {"domain": [], "problem": []}
        for definition in definitions:
            self._definitions[kind := get_definition_kind(definition)].append(definition)
            for section in map(definition.expect_list, definition[2:]):
                self._add_section(section, kind)
        domains, problems = self._definitions.values()
        if len(problems) > 1:
            problems[1].raise_error("expected a domain and a problem, but both files hold a problem")
        if not domains:
            problems[0].raise_error("this is a problem; name its domain's file before it")
        self.formulas = FormulaReader()
        self.constants: frozenset[str] = frozenset()

    def find_domain_mismatch(self) -> Diagnostic | None:
        """Return a diagnostic if the problem's `:domain` is not the domain's name, as in some IPC problems."""
        domain, *merged_domains = self._definitions["domain"]
        for form in () if merged_domains else self._sections[":domain"]:
            if (expected := form.expect_name()).lower() != (actual := domain[1].expect_name()).lower():
                cause = f"this problem is for the domain {expected!r}, but {domain.origin[0]} holds {actual!r}"
                return form.create_diagnostic(cause)
        return None

    def build_problem(self) -> Problem:
        """Return the problem, or raise InputError at the first invalid or unsupported construct."""
        formulas, sections = self.formulas, self._sections
        if mismatch := self.find_domain_mismatch():
            logging.getLogger("habitree").warning("%s", mismatch._replace(cause=f"warning: {mismatch.cause}"))
        self._read_declarations()
        read_derived_predicates(sections[":derived"], formulas)
        actions = [self._read_action(form) for form in sections[":action"]]
        durative_actions = [read_durative_action(form, formulas) for form in sections[":durative-action"]]
        actions += durative_actions
        for form, action in zip(sections[":durative-action"], durative_actions, strict=True):
            warn_of_required_overlap(form, action, actions)
        done = self._read_goal()
        self._read_extensions({action.name for action in actions})
        metric = Metric(next(iter(sections[":metric"]), None), formulas)
        actions = [metric.add_cost(action) for action in actions]
        cost_names = {action.cost.pattern[0] for action in actions if isinstance(action.cost, ex.Value)}
        return Problem(
            facts={
                name: params for name, params in formulas.predicates.definitions.items() if name not in formulas.strata
            },
            values={
                name: params
                for name, params in formulas.functions.definitions.items()
                if name not in metric.hidden_names
            },
            actions={action.name: action for action in actions},
            initially=self._read_initial_state(metric.hidden_names, cost_names),
            done=done,
            objects=tuple(formulas.objects.definitions),
        )

    def _read_extensions(self, action_names: set[str]) -> None:
        """Read the sections that a subclass adds to `section_heads`."""

    def _add_section(self, section: Form, kind: str) -> None:
        if section.head not in self.section_heads[kind]:
            valid_heads = ", ".join(self.section_heads[kind])
            section.raise_error(f"`{section.head}` is not supported in a {kind}; use {valid_heads}")
        if section.head in (":htn", ":goal", ":metric") and self._sections[section.head]:
            section.raise_error(f"{section.head} is given twice")
        if len(section) > 1 or section.head != ":goal":
            self._sections[section.head].append(section)

    def _read_declarations(self) -> None:
        formulas, sections = self.formulas, self._sections
        for form in sections[":types"]:
            formulas.declare_types(form)
        for form in sections[":constants"]:
            formulas.declare_objects(form)
        self.constants = frozenset(formulas.objects.definitions)
        for form in sections[":objects"]:
            formulas.declare_objects(form)
        for section in sections[":predicates"]:
            for item in section[1:]:
                formulas.declare_signature(section.expect_list(item), formulas.predicates)
        for section in sections[":functions"]:
            for item in section[1:]:
                self._declare_function(section, item)
        for form in sections[":task"] + sections[":action"] + sections[":durative-action"]:
            keys = DURATIVE_KEYS if form.head == ":durative-action" else OPERATOR_KEYS
            name, options = form.expect_name(), form.parse_options(2, keys)
            formulas.calls.declare_symbol(form, name, formulas.read_variables(options.get(":parameters")))

    def _declare_function(self, section: Form, item: Form | str) -> None:
        if isinstance(item, Form):
            self.formulas.declare_signature(item, self.formulas.functions)
            if self.formulas.predicates.get_spelling(item[0]):
                item.raise_error(f"{item[0]!r} is both a predicate and a function, which is not supported")
        elif item.lower() not in ("-", "number", "-number"):
            section.raise_error(
                f"expected a function or `- number`, found {item!r}; object fluents are not supported", item
            )

    def _read_action(self, form: Form) -> Action:
        options, params = form.parse_options(2, OPERATOR_KEYS), self.formulas.calls.definitions[form[1]]
        scope = build_scope(params)
        effects = tuple(self.formulas.read_effects(options.get(":effect", Form()), scope))
        condition = self.formulas.read_condition(options.get(":precondition", Form()), scope)
        return Action(form[1], params, when=condition, effects=effects)

    def _read_goal(self) -> ex.Expression | None:
        for section in self._sections[":goal"]:
            form, predicates = section.expect_list(section.expect_operands(1)[0]), self.formulas.predicates
            goal = self.formulas.read_condition(form, {})
            for part in form.list_conjuncts():
                if predicates.get_spelling(part.head) and not any(isinstance(item, Form) for item in part):
                    self.formulas.read_ground_atom(part, predicates)
            return goal
        return None

    def _read_initial_state(self, hidden_names: set[str], cost_names: set[str]) -> State:
        contents: dict[GroundAtom, FactValue] = {}
        formulas = self.formulas
        for section in self._sections[":init"]:
            for form in (part for item in section[1:] for part in section.expect_list(item).list_conjuncts()):
                head = form.head
                if head == "=":
                    target, amount = form.expect_operands(2)
                    if form.expect_list(target).head == TOTAL_COST and not formulas.functions.get_spelling(TOTAL_COST):
                        continue
                    atom, value = formulas.read_ground_atom(target, formulas.functions), parse_number(form, amount)
                    if value < 0 and atom[0] in cost_names:
                        form.raise_error(
                            f"expected a number that is not negative, found {amount!r}: {atom[0]} is a cost"
                        )
                    if atom[0] not in hidden_names and contents.setdefault(atom, value) != value:
                        form.raise_error(f"({' '.join(atom)}) already has the value {contents[atom]:g}")
                elif head == "not":  # only validated, because an absent fact is false
                    formulas.read_condition(form, {})
                elif head == "at" and len(form) == 3 and isinstance(form[2], Form) and is_number(form[1]):
                    form.raise_error("timed initial literals are not supported; use `world.script` in a scenario")
                else:
                    contents[atom := formulas.read_ground_atom(form, formulas.predicates)] = True
                    formulas.check_writable(form, atom[0])
        return State(contents)
