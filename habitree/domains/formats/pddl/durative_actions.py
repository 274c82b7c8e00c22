"""Reads a durative action as one action: what it requires and does if nothing else happens while it runs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from habitree.domains.formats.pddl.derived_predicates import find_uses
from habitree.domains.formats.pddl.regression import (
    NEVER,
    Write,
    build_match_condition,
    conjoin_conditions,
    flatten_effects,
    negate_condition,
    regress_expression,
)
from habitree.domains.formats.pddl_formulas import DURATION, FormulaReader, Scope, build_scope
from habitree.domains.formats.s_expressions import Form
from habitree.domains.logic import effects as fx
from habitree.domains.logic import expressions as ex
from habitree.domains.logic.state import AtomPattern
from habitree.domains.model.actions import Action

DURATIVE_KEYS = (":parameters", ":duration", ":condition", ":effect")
AT_START, OVER_ALL, AT_END = "at start", "over all", "at end"
AT_END_IF_AT_START = "at end, if a condition holds at start"


def read_durative_action(form: Form, formulas: FormulaReader) -> Action:
    """Translate the `(:durative-action ...)` in `form`, whose signature `formulas` already holds.

    Its later conditions and effects are regressed through its effects at start. The action's `effects` are the net
    result, and its `invariant` is the part of `over all` that the effects at start do not establish.

    Raises:
        InputError: The action is invalid or unsupported.
    """
    options, params = form.parse_options(2, DURATIVE_KEYS), formulas.calls.definitions[form[1]]
    scope = build_scope(params)
    duration = _read_duration(form, options.get(":duration"), formulas, scope)
    condition_forms = _split_by_time(options.get(":condition", Form()), (AT_START, OVER_ALL, AT_END))
    effect_forms = _split_by_time(options.get(":effect", Form()), (AT_START, AT_END))

    def read_condition(time: str) -> ex.Expression:
        return conjoin_conditions(formulas.read_condition(part, scope) for part in condition_forms.get(time, ()))

    def read_writes(time: str, guard_writes: list[Write], amount_writes: list[Write]) -> Iterator[Write]:
        for part in effect_forms.get(time, ()):
            for effect, over, where in flatten_effects(formulas.read_effects(part, scope)):
                if isinstance(effect, fx.Assign | fx.Increase):
                    effect = replace(effect, amount=regress_expression(effect.amount, amount_writes))
                yield Write(effect, over, regress_expression(where, guard_writes))

    duration_write = [Write(fx.Assign(AtomPattern((DURATION,)), duration), {}, ex.ALWAYS)]
    try:
        with formulas.enter_durative_action():
            conditions = {time: read_condition(time) for time in (AT_START, OVER_ALL, AT_END)}
            start_writes = list(read_writes(AT_START, duration_write, duration_write))
            earlier_writes = [*duration_write, *start_writes]
            end_writes = [
                *read_writes(AT_END, earlier_writes, earlier_writes),
                *read_writes(AT_END_IF_AT_START, duration_write, earlier_writes),
            ]
        invariant, at_end = (regress_expression(conditions[time], earlier_writes) for time in (OVER_ALL, AT_END))
    except ValueError as error:
        form.raise_error(f"{form[1]} cannot be read as one action, because it later reads {error}")
    when = conjoin_conditions([regress_expression(conditions[AT_START], duration_write), invariant, at_end])
    if when is NEVER:
        form.log_warning(f"{form[1]} is never applicable: its effects at start falsify one of its later conditions")
    return Action(
        form[1],
        params,
        when=when,
        effects=tuple(write.build_effect() for write in _merge_writes(start_writes, end_writes)),
        duration=duration,
        invariant=invariant,
        start_effects=tuple(write.build_effect() for write in start_writes),
    )


def warn_of_required_overlap(form: Form, action: Action, actions: Sequence[Action]) -> None:
    """Log a warning at `form` if one of `actions` needs a fact that holds only while the durative `action` runs."""
    added_names = {name for other in actions for name in _list_added_names(other.effects)}
    for name in sorted(_list_added_names(action.start_effects) - added_names):
        if readers := [other.name for other in actions if (name, True) in find_uses(other.when)]:
            form.log_warning(
                f"{readers[0]} needs {name}, which {action.name} provides only while it runs; "
                "plans that depend on such an overlap are not supported, and will not be found"
            )


def _list_added_names(effects: Sequence[fx.Effect]) -> set[str]:
    return {write.effect.pattern[0] for write in flatten_effects(effects) if isinstance(write.effect, fx.Add)}


def _read_duration(action: Form, form: Form | None, formulas: FormulaReader, scope: Scope) -> ex.Expression:
    constraints = form.list_conjuncts() if form else []
    if (
        len(constraints) != 1
        or constraints[0].head != "="
        or str(constraints[0].expect_operands(2)[0]).lower() != DURATION
    ):
        (form or action).raise_error("expected :duration (= ?duration NUMBER); duration inequalities are not supported")
    duration = formulas.read_number(constraints[0], constraints[0][2], scope)
    if isinstance(duration, ex.Constant) and duration.value < 0:
        constraints[0].raise_error(f"a duration cannot be negative, found {duration.value:g}")
    return duration


def _split_by_time(form: Form, times: tuple[str, ...]) -> dict[str, list[Form]]:
    """Return the parts of `form` that apply at each of `times`, without their time specifiers."""
    if form.head in ("and", ""):
        parts: dict[str, list[Form]] = {}
        for conjunct in form.list_conjuncts():
            for time, forms in _split_by_time(conjunct, times).items():
                parts.setdefault(time, []).extend(forms)
        return parts
    if form.head == "forall":
        variables, body = map(form.expect_list, form.expect_operands(2))
        bodies = _split_by_time(body, times).items()
        return {time: [form.create_list("forall", variables, part) for part in forms] for time, forms in bodies}
    if form.head == "when":
        return _split_conditional_effect(form, times)
    time = " ".join(map(str, form[:2])).lower()
    if time not in times or len(form) != 3:
        hint = "; continuous effects are not supported" if form.head in ("increase", "decrease") else ""
        form.raise_error(f"expected {' or '.join(f'({time} ...)' for time in times)}{hint}")
    return {time: [form.expect_list(form[2])]}


def _split_conditional_effect(form: Form, times: tuple[str, ...]) -> dict[str, list[Form]]:
    condition, body = map(form.expect_list, form.expect_operands(2))
    guards, effects = _split_by_time(condition, times), _split_by_time(body, times)
    if len(guards) > 1 or (AT_END in guards and effects.keys() - {AT_END}):
        form.raise_error("the condition of a `when` must be all at start, or else all at end like its effects")
    guard = form.create_list("and", *next(iter(guards.values()), []))
    parts: dict[str, list[Form]] = {}
    for time, forms in effects.items():
        key = AT_END_IF_AT_START if time == AT_END and AT_START in guards else time
        parts.setdefault(key, []).extend(form.create_list("when", guard, part) for part in forms)
    return parts


def _merge_writes(start_writes: list[Write], end_writes: list[Write]) -> Iterator[Write]:
    """Yield the net effects. Additions take precedence in an action, so those that the end undoes are left out."""
    for write in start_writes:
        if isinstance(write.effect, fx.Add):
            is_kept = negate_condition(build_match_condition(end_writes, fx.Delete, write.effect.pattern))
            write = write._replace(where=conjoin_conditions([write.where, is_kept]))
        if write.where is not NEVER:
            yield write
    yield from (write for write in end_writes if write.where is not NEVER)
