"""Runs a random domain under the default experts and the planner alone, across edits, missions and object names."""

from collections import Counter
from random import Random

import habitree
from tests.conformance.checker import find_violation
from tests.conformance.domains import ITEMS, edit_domain, format_scenario, generate_domain

RUN_COUNT = 3
DECISION_COUNT = 60


def check_seed(seed, directory):
    """Return the violations, and the counts of the default's missions and of its decisions by expert."""
    random, violations, counts = Random(seed), [], Counter()
    domain = generate_domain(random)
    for run_index in range(RUN_COUNT):
        names = {item: f"{item}{random.randrange(2)}" for item in ITEMS}
        (path := directory / "scenario.yaml").write_text(format_scenario(domain, names))
        logs, summary = run_scenario(path, domain, names, f"{seed} {run_index // 2}", f"{seed}-default", {})
        counts.update(summary.decisions_by_expert, missions=len(logs))
        for index, log in enumerate(logs):
            if violation := find_violation(domain, log, is_cut_short=bool(log.attempts) and log is logs[-1]):
                violations.append(f"seed {seed}, run {run_index}, mission {index}: {violation}")
        planned, _ = run_scenario(
            path, domain, names, f"{seed} {run_index // 2}", f"{seed}-htn", {"decision.experts": "htn"}
        )
        if planned != logs:
            violations.append(f"seed {seed}, run {run_index}: the trace differs from that of the planner alone")
        domain = edit_domain(random, domain)
    return violations, counts


def run_scenario(path, domain, names, seed, memory_name, overrides):
    overrides = {"world.kind": "tests.conformance.world:DisturbedWorld", "decisions": DECISION_COUNT, **overrides}
    executive = habitree.load(path, overrides=overrides).executive(memory=path.parent / memory_name)
    executive.context.world.configure(domain, seed, names)
    summary = executive.run()
    return executive.context.world.logs, summary
