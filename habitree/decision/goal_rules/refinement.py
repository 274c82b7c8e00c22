"""Refines a rule set by hill climbing: a small edit is kept if it solves more examples, or solves them more cheaply."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from habitree.decision.goal_rules.examples import Example
from habitree.decision.goal_rules.rules import GoalOrdering, GoalRule, RuleKey, RuleSet
from habitree.decision.search.search_limits import SearchLimits

MIN_GAIN = 0.01  # of the mean score: about 1% of the cost
MIN_RESTRICTION_GAIN = 0.03  # for a new ordering or a retired rule
EFFORT_WEIGHT = 0.05  # a rule set that needs twice the effort must save about 3.5% of the cost
MAX_LOSS = 0.3  # of the total score so far, at which an edit is rejected
TRIAL_COUNT = 3  # unsolved examples, and as many solved ones, on which an edit must gain to be evaluated further
UNLINKED_PENALTY = 0.25  # in the share of conflicts: an ordering of linked goals generalises better
MAX_ORDERINGS = 16
MAX_PROPOSED_ORDERINGS = 24

type Edit = Callable[[RuleSet], RuleSet]


def refine_rules(rules: RuleSet, examples: Sequence[Example], limits: SearchLimits) -> Iterator[RuleSet]:
    """Yield better and better rule sets, until no edit improves on the last one.

    Args:
        rules: The rule set to start from.
        examples: The examples that score a rule set.
        limits: The timeout.

    Raises:
        LimitError: The timeout has expired.
    """
    has_improved = True
    while has_improved:
        has_improved = False
        for edit in _propose_edits(rules, examples, limits):
            if (candidate := edit(rules)) != rules and _is_better(candidate, rules, examples, limits):
                rules, has_improved = candidate, True
                yield rules


def _is_better(candidate: RuleSet, rules: RuleSet, examples: Sequence[Example], limits: SearchLimits) -> bool:
    """Compare the two rule sets on the unsolved and the latest examples first, and stop at an early loss."""
    outcomes = {example: example.evaluate_rules(rules, limits) for example in reversed(examples)}
    unsolved = [example for example in outcomes if not outcomes[example].is_solved]
    solved = [example for example in outcomes if outcomes[example].is_solved]
    trials = unsolved[:TRIAL_COUNT] + solved[:TRIAL_COUNT]
    min_gain = _get_min_gain(candidate, rules)
    # An ordering saves effort only by leaving fewer goals to compare, which is no gain.
    gain, effort_weight = 0.0, EFFORT_WEIGHT if candidate.orderings == rules.orderings else 0.0
    for count, example in enumerate(dict.fromkeys(trials + solved + unsolved), 1):
        old, new = outcomes[example], example.evaluate_rules(candidate, limits)
        gain += old.score - new.score
        if old.is_solved and new.is_solved:
            gain += effort_weight * math.log((old.effort + 100) / (new.effort + 100))
        if gain < -MAX_LOSS or (count == len(trials) and gain <= min_gain * count / 2):
            return False
    return gain > min_gain * len(examples)


def _get_min_gain(candidate: RuleSet, rules: RuleSet) -> float:
    """Return the mean gain that `candidate` must have. A restriction may fit the examples by chance, and fail later."""
    retired_counts = [sum(rule.is_retired for rule in each.rules) for each in (candidate, rules)]
    if len(candidate.orderings) > len(rules.orderings) or retired_counts[0] > retired_counts[1]:
        return MIN_RESTRICTION_GAIN
    removed = [ordering for ordering in rules.orderings if ordering not in candidate.orderings]
    return -2 * MIN_GAIN if any(ordering.present for ordering in removed) else MIN_GAIN


def _propose_edits(rules: RuleSet, examples: Sequence[Example], limits: SearchLimits) -> Iterator[Edit]:
    """Yield the edits, the most promising kinds first. Those that can only repair need an unsolved example."""
    outcomes = [example.evaluate_rules(rules, limits) for example in examples]
    has_failure = not all(outcome.is_solved for outcome in outcomes)
    used_keys = {key for outcome in outcomes for key in outcome.use_counts}
    used = [rule for rule in rules.rules if rule.key in used_keys or has_failure]
    for example in reversed(examples):
        yield partial(RuleSet.merge_rules, rules=example.rules)
    if has_failure:
        liberal = RuleSet().merge_rules(rule for example in examples for rule in example.liberal_rules)
        yield partial(RuleSet.merge_rules, rules=liberal.rules)
        yield lambda rules: replace(rules, rules=liberal.rules)
    consistent, others = _rank_orderings(examples)
    yield partial(_add_orderings, orderings=consistent)
    for ordering in (consistent + others)[:MAX_PROPOSED_ORDERINGS]:
        yield partial(_add_orderings, orderings=[ordering])
    for rule in used:
        if not rule.source:
            yield partial(_edit_rule, rule.key, lambda rule: rule._replace(is_batched=not rule.is_batched))
    for rule in rules.rules:
        if rule in used or rule.is_retired:
            yield partial(_edit_rule, rule.key, lambda rule: rule._replace(is_retired=not rule.is_retired))
    operators = examples[-1].operators
    for rule in used:
        conditions = operators[rule.key].conditions if rule.key in operators and not rule.is_retired else {}
        for text in (text for text, condition in conditions.items() if condition.is_fluent and text != rule.source):
            if text in rule.subgoals or has_failure:
                roles = ("first", "last", "guard", "check") if has_failure else ("first", "last", "guard")
                yield from (partial(_edit_rule, rule.key, partial(_move_condition, text, role)) for role in roles)
    for rule in used if has_failure else ():
        yield partial(_edit_rule, rule.key, GoalRule.demote_source)
    for ordering in rules.orderings:
        yield partial(_remove_ordering, ordering)


def _rank_orderings(examples: Sequence[Example]) -> tuple[list[GoalOrdering], list[GoalOrdering]]:
    """Return the orderings of linked goals that all the planner's plans follow, and the others by their agreement."""
    consistent, ranks = [], {}
    for ordering in dict.fromkeys(ordering for example in examples for ordering in example.orderings):
        agreements, conflicts = map(
            sum, zip(*(example.count_agreements(ordering) for example in examples), strict=True)
        )
        is_linked = not set(ordering.second[1:]).isdisjoint(ordering.first + ordering.present)
        if agreements and not conflicts and is_linked:
            consistent.append(ordering)
        else:
            ranks[ordering] = conflicts / (agreements + conflicts or 1) + (0 if is_linked else UNLINKED_PENALTY)
    return consistent, sorted(ranks, key=ranks.__getitem__)


def _add_orderings(rules: RuleSet, orderings: Sequence[GoalOrdering]) -> RuleSet:
    return replace(rules, orderings=tuple(dict.fromkeys((*rules.orderings, *orderings)))[:MAX_ORDERINGS])


def _remove_ordering(ordering: GoalOrdering, rules: RuleSet) -> RuleSet:
    return replace(rules, orderings=tuple(other for other in rules.orderings if other != ordering))


def _edit_rule(key: RuleKey, edit: Callable[[GoalRule], GoalRule], rules: RuleSet) -> RuleSet:
    return replace(rules, rules=tuple(edit(rule) if rule.key == key else rule for rule in rules.rules))


def _move_condition(text: str, role: str, rule: GoalRule) -> GoalRule:
    """Return `rule` with the condition `text` as its "first" or "last" subgoal, as a "guard" or as a "check"."""
    if text in {"guard": rule.guards, "check": rule.checks}.get(role, ()):
        return rule
    guards, subgoals, checks = (
        [other for other in group if other != text] for group in (rule.guards, rule.subgoals, rule.checks)
    )
    group = {"guard": guards, "check": checks}.get(role, subgoals)
    group.insert(0 if role == "first" else len(group), text)
    return rule._replace(guards=tuple(guards), subgoals=tuple(subgoals), checks=tuple(checks))
