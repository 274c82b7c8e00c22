"""CPU time of the default experts against that of the planner alone, through Python and through the command.

python benchmarks/default_overhead.py
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import habitree

REPEAT_COUNT = 5
PACKING = """
types: [item]
facts: {{held: {{x: item}}, packed: {{x: item}}}}
actions:
  take: {{params: {{x: item}}, when: not packed(x), effect: held(x)}}
  pack: {{params: {{x: item}}, when: held(x), effect: "not held(x), packed(x)"}}
tasks:
  pack_all:
    methods:
      next: {{choose: {{x: item}}, when: not packed(x), do: "take(x), pack(x), pack_all"}}
      stop: {{when: all(packed(x) for x in item)}}
objects: {{{objects}}}
mission: pack_all
done: all(packed(x) for x in item)
"""


def time_python(path, overrides):
    scenario, start_time = habitree.load(path, overrides=overrides), time.process_time()
    scenario.executive().run()
    return time.process_time() - start_time


def time_command(path, overrides):
    options = [f"--set={key}={value}" for key, value in overrides.items()]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", "habitree", "run", path, *options], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def print_ratios(label, path, overrides):
    """Print the ratio of the least CPU times of `REPEAT_COUNT` alternating runs."""
    ratios = []
    for measure in time_python, time_command:
        variants = overrides, {**overrides, "decision.experts": "htn"}
        pairs = [[measure(path, variant) for variant in variants] for _ in range(REPEAT_COUNT)]
        default_time, planner_time = map(min, zip(*pairs, strict=True))
        ratios.append(default_time / planner_time)
    print(f"{label:<44}{ratios[0]:>8.2f}{ratios[1]:>9.2f}")


if __name__ == "__main__":
    print(f"{'default / htn alone':<44}{'Python':>8}{'command':>9}")
    print_ratios("clean-table, one mission", "clean-table", {})
    print_ratios("clean-table, 1,000 decisions", "clean-table", {"decisions": 1000})
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "packing.yaml"
        path.write_text(PACKING.format(objects=", ".join(f"item{index}: item" for index in range(200))))
        print_ratios("400 steps, one mission", path, {})
        print_ratios("400 steps, six missions", path, {"decisions": 2400})
        print_ratios("400 steps, six missions, one failure in ten", path, {"decisions": 2400, "world.failures": 0.1})
