"""Compares search time with GTPyhop's on the two IPC domains that it bundles. Parsing is excluded from both.

pip install gtpyhop
python benchmarks/versus_gtpyhop.py path/to/ipc2020-domains
"""

import sys
from importlib import import_module
from pathlib import Path

import gtpyhop
from planning import measure_cpu_time

from habitree.decision.budget import Budget
from habitree.decision.htn.portfolio import HtnSearch
from habitree.domains.formats.hddl.files import load_hddl

CASES = [("Blocksworld-GTOHP", "p10", "BW_rand_23", "on", 21), ("Childsnack", "p30", "childsnack_p30", "served", 1)]


def compare_planners(directory, domain, stem, name, fact, repeat_count):
    examples = import_module(f"{domain}.problems")
    state, goal = (
        getattr(examples, f"state_{name}"),
        gtpyhop.Multigoal(name, **{fact: getattr(examples, f"goal_{name}")}),
    )
    gtpyhop_ms, plan = measure_cpu_time(lambda: gtpyhop.find_plan(state, [goal]), repeat_count)
    problem = load_hddl(directory / "total-order" / domain / f"{stem}.hddl")
    (cold_ms, _), (warm_ms, branches) = (
        measure_cpu_time(lambda: HtnSearch(problem, problem.initially, Budget(60)).find_decomposition(), count)
        for count in (1, 21)
    )
    print(
        f"{name}: GTPyhop {len(plan)} actions in {gtpyhop_ms:.1f} ms;"
        f" habitree {sum(b.step is not None for b in branches)}"
        f" in {warm_ms:.1f} ms, {gtpyhop_ms / warm_ms:.1f} times as fast"
        f" ({cold_ms:.1f} ms the first time, with compilation)"
    )


if __name__ == "__main__":
    sys.path.append(str(Path(gtpyhop.__file__).parent / "examples" / "ipc-2020-total-order"))
    gtpyhop.set_verbose_level(0)
    for case in CASES:
        compare_planners(Path(sys.argv[1]), *case)
