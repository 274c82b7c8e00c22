"""Helpers that run a scenario to completion."""

import habitree


def run_scenario(scenario, seed=0, **overrides):
    """Run `scenario`, which is a Scenario, a name or a path. Return its summary and its decisions."""
    if not isinstance(scenario, habitree.Scenario):
        scenario = habitree.load(scenario, overrides=overrides)
    executive = scenario.executive(seed)
    decisions = []
    executive.listeners.append(decisions.append)
    return executive.run(), decisions


def format_actions(decisions):
    """Format the action of each of `decisions` as space-separated words."""
    return [" ".join(decision.action) for decision in decisions]
