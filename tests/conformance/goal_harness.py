"""Runs random domains that have a goal and no tasks, and checks each step by exhaustive search without habitree."""

import json
from collections import Counter
from functools import cache
from random import Random

from tests.conformance.domains import (
    ITEMS,
    OWN_FACTS,
    apply_effects,
    edit_domain,
    format_scenario,
    generate_domain,
    ground_literals,
)
from tests.conformance.harness import RUN_COUNT, run_scenario

GOAL_FACTS = [*OWN_FACTS, *((name, item) for name in ("p", "dirty") for item in ITEMS)]


def check_goal_seed(seed, directory):
    """Return the violations, and the counts of the missions by result and of the decisions by expert."""
    random, violations, counts = Random(seed), [], Counter()
    domain = generate_domain(random)
    for run_index in range(RUN_COUNT):
        goal = {atom: atom[0] != "dirty" and random.random() < 0.5 for atom in random.sample(GOAL_FACTS, 3)}
        domain.goal = [(("complete",), True), *goal.items()]
        names = {item: f"{item}{run_index % 2}" for item in ITEMS}
        scenario = {**json.loads(format_scenario(domain, names)), "tasks": {}, "mission": []}
        (path := directory / "scenario.yaml").write_text(json.dumps(scenario))
        overrides = {"decision.experts": "planner, habit"}
        logs, summary = run_scenario(path, domain, names, f"{seed} {run_index // 2}", f"{seed}-goal", overrides)
        counts.update(summary.decisions_by_expert, done=summary.missions_done, failed=summary.missions_failed)
        is_solvable = create_solvability_test(domain)
        for index, log in enumerate(logs):
            if violation := find_goal_violation(domain, log, is_solvable, is_cut_short=log is logs[-1]):
                violations.append(f"seed {seed}, run {run_index}, mission {index}: {violation}")
        domain = edit_domain(random, domain)
    return violations, counts


def find_goal_violation(domain, log, is_solvable, is_cut_short):
    """Describe the first step that begins no plan, or a mission that was given up although a plan exists."""
    for attempt in log.attempts:
        if not is_applicable(domain, attempt.call, attempt.start_facts):
            return f"{attempt.call} was not applicable"
        if not is_solvable(apply_effects(domain, attempt.call, attempt.start_facts)):
            return f"{attempt.call} begins no plan that reaches the goal"
    if not (is_cut_short or are_satisfied(domain.goal, log.final_facts)) and is_solvable(log.final_facts):
        return "the mission was given up, although a plan exists"
    return None


def create_solvability_test(domain):
    """Return a function that tells whether some sequence of actions leads from a set of facts to the goal."""
    calls = [
        call
        for name, action in domain.actions.items()
        for call in ([(name, item) for item in ITEMS] if action.has_parameter else [(name,)])
    ]

    @cache
    def list_successors(facts):
        return {apply_effects(domain, call, facts) for call in calls if is_applicable(domain, call, facts)}

    @cache
    def is_solvable(start):
        visited, frontier = set(), {start}
        while frontier and not any(are_satisfied(domain.goal, facts) for facts in frontier):
            visited |= frontier
            frontier = {successor for facts in frontier for successor in list_successors(facts)} - visited
        return bool(frontier)

    return is_solvable


def is_applicable(domain, call, facts):
    return are_satisfied(ground_literals(domain.actions[call[0]].conditions, x=call[-1]), facts)


def are_satisfied(literals, facts):
    return all((atom in facts) == value for atom, value in literals)
