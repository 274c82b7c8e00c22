"""The true values of the unknown facts in a simulation: given by `world.truth`, or else drawn at random."""

from collections.abc import Sequence
from random import Random

from habitree.common.errors import InputError, describe_unknown
from habitree.domains.formats.yaml.document import Document
from habitree.domains.formats.yaml.expression_parser import split_commas
from habitree.domains.logic.state import GroundAtom, State, format_atom, parse_atom
from habitree.domains.logic.unknown import OVERWRITTEN_PREFIX, build_marker, get_marked_fact, is_marker, is_unknown
from habitree.domains.model.problem import Problem


def parse_truth(texts: Sequence[str] | None) -> dict[GroundAtom, bool]:
    """Return the value of each fact in `texts`, which are comma-separated facts, each with an optional `not`."""
    parts = [part.strip() for text in texts or () for part in split_commas(text)]
    return {GroundAtom(parse_atom(part.removeprefix("not "))): not part.startswith("not ") for part in parts if part}


def check_truth(texts: Sequence[str] | None, problem: Problem, document: Document) -> None:
    """Report to `document` if `texts` has a fact that is not initially unknown, or contradicts a `one_of`."""
    path = "world", "truth"
    try:
        values = parse_truth(texts)
    except InputError as error:
        document.report_error(path, str(error))
        return
    for fact in values:
        if fact[0] not in problem.facts:
            document.report_error(path, describe_unknown("fact", fact[0], problem.facts))
        elif not is_unknown(problem.initially, fact):
            document.report_error(path, f"{format_atom(fact)} is not listed under `unknown`")
    for group in problem.uncertainty.groups:
        if sum(values.get(fact, False) for fact in group) > 1 or not any(values.get(fact, True) for fact in group):
            document.report_error(path, f"exactly one of {', '.join(map(format_atom, group))} must hold")


def draw_true_facts(problem: Problem, facts: State, texts: Sequence[str] | None, random: Random) -> list[GroundAtom]:
    """Return which of the facts that are unknown in `facts` are true.

    Args:
        problem: Gives the `one_of` groups.
        facts: The executive's facts.
        texts: The value of `world.truth`. If it is not None, a fact that it omits is false, unless its group needs it.
        random: Draws the remaining values.
    """
    uncertainty, values = problem.uncertainty, parse_truth(texts)
    marked = sorted({get_marked_fact(atom) for atom in facts if is_marker(atom)}) if uncertainty.names else []
    unknown = [fact for fact in marked if is_unknown(facts, fact)]
    true_facts: list[GroundAtom] = []
    for group in dict.fromkeys(uncertainty.group_by_fact.get(fact, (fact,)) for fact in unknown):
        if group[0] not in uncertainty.group_by_fact:
            true_facts += group if values.get(group[0], texts is None and random.random() < 0.5) else ()
            continue
        possible = [fact for fact in group if fact in unknown or facts.get(build_marker(fact, OVERWRITTEN_PREFIX))]
        stated = [fact for fact in possible if values.get(fact)] or [f for f in possible if f not in values] or possible
        true_facts.append(random.choice(stated))
    return [fact for fact in true_facts if fact in unknown]


def build_true_state(problem: Problem, facts: State, texts: Sequence[str] | None, random: Random) -> State:
    """Return a copy of `facts` in which no fact is unknown. See `draw_true_facts` for the arguments."""
    state = facts.copy()
    if problem.uncertainty.names:
        state.apply_changes(dict.fromkeys(filter(is_marker, facts)))
        state.apply_changes(dict.fromkeys(draw_true_facts(problem, facts, texts, random), True))
    return state
