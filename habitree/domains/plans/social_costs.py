"""The penalties that social rules add to the cost of a plan."""

from collections import Counter
from itertools import pairwise

from habitree.domains.model.social_rules import SocialRules
from habitree.domains.plans.plan import Plan


def compute_social_costs(rules: SocialRules, plan: Plan) -> dict[str, float]:
    """Return the weighted penalty of `plan` under each rule that `rules` declares, by the rule's YAML key."""
    costs: dict[str, float] = {}
    if rule := rules.wasted_time:
        costs["wasted_time"] = rule.weight * sum(_compute_idle_time(plan, agent) for agent in rule.agents)
    if rule := rules.effort_balance:
        busy_times = [sum(end - start for start, end in _list_intervals(plan, agent)) for agent in rule.agents]
        costs["effort_balance"] = rule.weight * (max(busy_times, default=0) - min(busy_times, default=0))
    if rules.intricacy is not None:
        pairs = ((before, after) for after, predecessors in enumerate(plan.predecessors) for before in predecessors)
        count = sum(set(plan.steps[before].agents).isdisjoint(plan.steps[after].agents) for before, after in pairs)
        costs["intricacy"] = rules.intricacy * count
    if rules.duration is not None:
        costs["duration"] = rules.duration * plan.duration
    if rules.sequences:
        streams = [[plan.steps[index].call for index in stream] for stream in plan.streams.values()]
        objects = plan.start.objects
        penalties = (
            rule.weight * rule.count_occurrences(calls, objects) for rule in rules.sequences for calls in streams
        )
        costs["undesirable_sequences"] = sum(penalties)
    if rules.states:
        state, costs["undesirable_states"] = plan.start.copy(), 0.0
        for analysis in plan.analyses:
            state.apply_changes(analysis.prediction.changes)
            costs["undesirable_states"] += rules.compute_state_penalty(state)
    if rules.last_resort:
        use_counts = Counter((branch.call[0], branch.method) for branch in plan.decomposition)
        costs["last_resort"] = sum(weight * use_counts[method] for method, weight in rules.last_resort.items())
    return costs


def _list_intervals(plan: Plan, agent: str) -> list[tuple[float, float]]:
    return [plan.times[index] for index in plan.streams.get(agent, ())]


def _compute_idle_time(plan: Plan, agent: str) -> float:
    return sum(start - end for (_, end), (start, _) in pairwise([(0.0, 0.0), *_list_intervals(plan, agent)]))
