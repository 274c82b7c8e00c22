"""Functional facts: predicates whose last argument is determined by their other arguments."""

from collections.abc import Collection
from dataclasses import replace

from habitree.domains.logic.effects import Add, Delete, ForAll
from habitree.domains.logic.expressions import ALWAYS
from habitree.domains.logic.state import AtomPattern
from habitree.domains.model.problem import Problem

_OLD = "?old value"  # the variable for the previous value; the space prevents a collision with a parameter


def add_functional_deletions(problem: Problem, names: Collection[str]) -> Problem:
    """Return `problem` with delete effects that keep the facts in `names` functional.

    An action that adds such a fact first deletes its previous value, unless the action already deletes that predicate.
    """
    actions = dict(problem.actions)
    for name, action in actions.items() if names else ():
        deleted_names = {effect.pattern[0] for effect in action.effects if isinstance(effect, Delete)}
        added = [effect.pattern for effect in action.effects if isinstance(effect, Add) and len(effect.pattern) > 1]
        deletions = [
            ForAll({_OLD: [*problem.facts[fact].values()][-1]}, ALWAYS, (Delete(AtomPattern((fact, *key, _OLD))),))
            for fact, *key, _ in added
            if fact in names and fact not in deleted_names
        ]
        actions[name] = replace(action, effects=(*deletions, *action.effects))
    return replace(problem, actions=actions) if names else problem
