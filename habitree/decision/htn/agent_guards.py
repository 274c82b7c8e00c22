"""Makes the search for a few robots of a large fleet fast: a method then binds its robot from a fact."""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from habitree.domains.logic.effects import Add
from habitree.domains.logic.expressions import ALWAYS, Fact, build_conjunction
from habitree.domains.logic.query import Query
from habitree.domains.logic.state import AtomPattern, GroundAtom, State
from habitree.domains.model.actions import Action
from habitree.domains.model.problem import Problem
from habitree.domains.model.tasks import Method

ALLOWED = ":allowed"  # no name in a scenario has a colon
MAX_CACHED_DOMAINS = 8


class _GuardedDomain(NamedTuple):
    """The `guarded` version of the `original` domain, and the `agents` that its guards test."""

    original: Problem
    guarded: Problem
    agents: tuple[str, ...]


_cache: dict[tuple[int, int], _GuardedDomain] = {}  # the planner compiles each domain once, by identity


def guard_agents(problem: Problem, facts: State, excluded: Collection[str]) -> tuple[Problem, State]:
    """Return a version of `problem` and of `facts` in which no method chooses one of the `excluded` agents.

    Each of its decompositions is one of `problem`. The reverse fails if a method chooses an agent that does not act.
    """
    if (domain := _cache.get(key := (id(problem.actions), id(problem.tasks)))) is None:
        if len(_cache) >= MAX_CACHED_DOMAINS:
            _cache.clear()
        domain = _cache[key] = _build_domain(problem)
    guarded, state = domain.guarded, facts.copy()
    state.apply_changes({GroundAtom((ALLOWED, agent)): True for agent in domain.agents if agent not in excluded})
    return replace(problem, facts=guarded.facts, actions=guarded.actions, tasks=guarded.tasks), state


def _build_domain(problem: Problem) -> _GuardedDomain:
    agents = dict.fromkeys(agent for action in problem.actions.values() for agent in action.possible_agents)

    def guard_method(method: Method) -> Method:
        variables = method.query.variables
        names = (name for name, objects in variables.items() if objects and agents.keys() >= {*objects})
        guards = [Fact(AtomPattern((ALLOWED, name))) for name in names]
        conjuncts = [part for part in method.query.condition.get_conjuncts() if part != ALWAYS]
        return replace(method, query=Query(variables, build_conjunction([*guards, *conjuncts]))) if guards else method

    tasks = {name: replace(task, methods=(*map(guard_method, task.methods),)) for name, task in problem.tasks.items()}
    params = {"?agent": tuple(agents)}
    # No method calls this action. It makes the guard a fluent, since a change of a static fact is expensive.
    action = Action(ALLOWED, params, ("?agent",), effects=(Add(AtomPattern((ALLOWED, "?agent"))),))
    facts, actions = {**problem.facts, ALLOWED: params}, {**problem.actions, ALLOWED: action}
    return _GuardedDomain(problem, replace(problem, facts=facts, actions=actions, tasks=tasks), tuple(agents))
