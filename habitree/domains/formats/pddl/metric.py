"""Translates a problem's `:metric` into the costs of its actions."""

from dataclasses import replace
from functools import reduce

from habitree.domains.formats.pddl.regression import flatten_effects
from habitree.domains.formats.pddl_formulas import TOTAL_COST, FormulaReader, is_negated, parse_number
from habitree.domains.formats.s_expressions import Form
from habitree.domains.logic import effects as fx
from habitree.domains.logic import expressions as ex
from habitree.domains.model.actions import Action

TOTAL_TIME = "total-time"
_UNSUPPORTED = "expected (:metric minimize X), where X is a weighted sum of total-time and functions without arguments"


class Metric:
    """A weighted sum of the total time and of counters: functions that actions only increase.

    Args:
        form: The `(:metric ...)` list. Without one, the metric is `(total-cost)` if that is declared.
        formulas: The symbol tables, after the actions and the goal have been read.

    Attributes:
        hidden_names: The counters that nothing reads, which are left out of the state.

    Raises:
        InputError: The metric is unsupported.
    """

    def __init__(self, form: Form | None, formulas: FormulaReader) -> None:
        self._form, self._functions = form, formulas.functions
        total_cost = formulas.functions.get_spelling(TOTAL_COST)
        self._weights: dict[str, float] = {}
        if form is not None:
            if len(form) != 3 or str(form[1]).lower() != "minimize":
                form.raise_error(_UNSUPPORTED)
            self._add_term(form, form[2], 1.0)
        elif total_cost:
            self._weights[total_cost] = 1.0
        self.hidden_names = {*self._weights, *filter(None, [total_cost])} - formulas.read_function_names

    def add_cost(self, action: Action) -> Action:
        """Return `action` with the amount that it adds to the metric as its cost, and without the hidden counters."""
        terms = [self._apply_weight(TOTAL_TIME, action.duration)] if TOTAL_TIME in self._weights else []
        for effect, over, where in flatten_effects(action.effects):
            if (name := effect.pattern[0]) in self._weights and not isinstance(effect, fx.Add | fx.Delete):
                if isinstance(effect, fx.Assign) or is_negated(effect.amount):
                    assert self._form is not None  # the formula reader has checked `total-cost`
                    self._form.raise_error(f"actions may only increase the metric, but {action.name} changes {name}")
                amount = self._apply_weight(name, effect.amount)
                clauses = " ".join(f"for {variable[1:]}" for variable in over)
                terms.append(
                    ex.Aggregate((amount, where), "sum", over, clauses) if over or where is not ex.ALWAYS else amount
                )
        cost = reduce(lambda total, term: ex.Arithmetic((total, term), "+"), terms) if terms else ex.Constant(0.0)
        return replace(
            action,
            cost=None if self._weights in ({}, {TOTAL_TIME: 1}) else cost,
            effects=self._remove_hidden(action.effects),
            start_effects=self._remove_hidden(action.start_effects),
        )

    def _add_term(self, parent: Form, term: Form | str, weight: float) -> None:
        form = term if isinstance(term, Form) else parent.create_list(term)
        if form.head == "+":
            for operand in form[1:]:
                self._add_term(form, operand, weight)
        elif form.head == "*" and len(form) == 3:
            factor, operand = form[1:] if isinstance(form[2], Form) or form[2][0].isalpha() else form[:0:-1]
            if (number := parse_number(form, factor)) < 0:
                form.raise_error(f"a weight of the metric cannot be negative, found {factor}")
            self._add_term(form, operand, weight * number)
        elif form.head == TOTAL_COST and not self._functions.get_spelling(TOTAL_COST):
            return  # no action has a cost
        elif len(form) == 1:
            name = TOTAL_TIME if form.head == TOTAL_TIME else self._functions.resolve_name(form, form[0])
            if self._functions.definitions.get(name):
                form.raise_error(_UNSUPPORTED)
            self._weights[name] = self._weights.get(name, 0.0) + weight
        else:
            form.raise_error(_UNSUPPORTED)

    def _apply_weight(self, name: str, amount: ex.Expression) -> ex.Expression:
        return amount if self._weights[name] == 1 else ex.Arithmetic((ex.Constant(self._weights[name]), amount), "*")

    def _remove_hidden(self, effects: tuple[fx.Effect, ...]) -> tuple[fx.Effect, ...]:
        pruned = (
            replace(effect, effects=self._remove_hidden(effect.effects)) if isinstance(effect, fx.ForAll) else effect
            for effect in effects
            if not (names := effect.get_written_names()) or not names <= self.hidden_names
        )
        return tuple(pruned)
