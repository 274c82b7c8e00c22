"""Reads the `:derived` sections of a domain, and stratifies them."""

from collections.abc import Iterator, Sequence

from habitree.domains.formats.pddl_formulas import FormulaReader
from habitree.domains.formats.s_expressions import Form
from habitree.domains.logic import expressions as ex
from habitree.domains.logic.derived import DerivedRule, Stratum


def read_derived_predicates(sections: Sequence[Form], formulas: FormulaReader) -> None:
    """Read the `(:derived (NAME VARIABLES) CONDITION)` lists in `sections` into `formulas.strata`.

    Raises:
        InputError: A rule is invalid, or a predicate depends on its own negation.
    """
    axioms: dict[str, list[Form]] = {}
    for form in sections:
        head = form.expect_list(form.expect_operands(2)[0])
        if not head:
            head.raise_error("expected a predicate")
        axioms.setdefault(formulas.predicates.resolve_name(head, head[0]), []).append(form)
    uses = {name: set(find_uses(_read_rule(name, forms, formulas).condition)) for name, forms in axioms.items()}
    closures = {name: _find_dependencies(name, uses) for name in axioms}
    for name in sorted(axioms, key=lambda name: len(closures[name])):  # so each stratum follows those that it reads
        members = [other for other in axioms if closures[other] == closures[name]]
        if negated := [other for other in members if (other, False) in uses[name]]:
            axioms[name][0].raise_error(
                f"the derived predicates are not stratified: {name!r} depends on itself through (not {negated[0]})"
            )
        if name not in formulas.strata:
            stratum = Stratum({member: _read_rule(member, axioms[member], formulas) for member in members})
            formulas.strata.update(dict.fromkeys(members, stratum))


def _read_rule(name: str, axioms: Sequence[Form], formulas: FormulaReader) -> DerivedRule:
    """Return the disjunction of `axioms`, with their variables renamed to the parameters of the predicate `name`."""
    params, disjuncts = formulas.predicates.definitions[name], []
    for form in axioms:
        variables = formulas.read_variables(form[1], 1)
        if len(variables) != len(params):
            form.raise_error(f"{name} has the arity {len(params)}, but this rule gives it {len(variables)}")
        scope = {variable.lower(): param for variable, param in zip(variables, params, strict=True)}
        type_tests = [
            formulas.read_type_test(form, scope[variable.lower()], type_name)
            for variable, type_name in form[1].parse_typed_list(1)
            if type_name != "object" and variables[variable] is not params[scope[variable.lower()]]
        ]
        disjuncts.append(ex.build_conjunction([*type_tests, formulas.read_condition(form.expect_list(form[2]), scope)]))
    return DerivedRule(params, ex.Or(tuple(disjuncts)) if len(disjuncts) > 1 else disjuncts[0])


def find_uses(condition: ex.Expression, is_positive: bool = True) -> Iterator[tuple[str, bool]]:
    """Yield the name and the polarity of each predicate in `condition`."""
    match condition:
        case ex.Fact(pattern):
            yield pattern[0], is_positive
        case ex.Not((operand,)):
            yield from find_uses(operand, not is_positive)
        case ex.And(operands) | ex.Or(operands) | ex.Aggregate(operands):
            for operand in operands:
                yield from find_uses(operand, is_positive)


def _find_dependencies(name: str, uses: dict[str, set[tuple[str, bool]]]) -> set[str]:
    """Return `name` and the derived predicates on which it depends, directly or not."""
    closure, frontier = {name}, {name}
    while frontier := {used for user in frontier for used, _ in uses[user] if used in uses} - closure:
        closure |= frontier
    return closure
