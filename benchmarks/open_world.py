"""Benchmarks of run-time objects: the time to act on a new one among many, and growth under turnover.

python benchmarks/open_world.py [latency] [turnover]
"""

import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median, quantiles

import habitree
from habitree.decision.htn import compiler
from habitree.trees.executive import Executive

POPULATION = 10_000
SAMPLE_COUNT = 200
TURNOVER = 1_000_000
BATCH_SIZE = 100  # objects per tick of the turnover, of which one is acted on

DOMAIN = """
types: [item]
objects: {arm: robot}
facts: {loose: {what: item}, stowed: {what: item}, urgent: {what: item}}
values: {weight: {what: item}}
data: {pose_of: {what: item}}
actions:
  stow:
    params: {what: item}
    when: loose(what)
    effect: [not loose(what), stowed(what)]
    skill: grasp(pose_of(what))
tasks:
  tidy: {params: {what: item}, methods: {directly: {do: stow(what)}}}
  tidy_any: {methods: {first: {choose: {what: item}, when: loose(what), do: stow(what)}}}
procedures:
  react: {params: {what: item}, on: urgent(what), do: stow(what)}
executive: {stay: true}
"""
REQUESTS: dict[str, Callable[[Executive, str], object]] = {
    "a trigger": lambda executive, name: executive.facts.tell({("urgent", name): True}),
    "a posted action": lambda executive, name: executive.post(f"stow({name})"),
    "a posted task": lambda executive, name: executive.post(f"tidy({name})"),
    "a task that chooses it": lambda executive, _: executive.post("tidy_any"),
}


class Cell:
    """An executive on a simulated clock, with a skill that records the CPU time at which it starts."""

    def __init__(self) -> None:
        def grasp(pose: object) -> Iterator[None]:
            self.start_time = time.process_time()
            yield

        self.start_time = 0.0
        with tempfile.TemporaryDirectory() as directory:
            (path := Path(directory) / "cell.yaml").write_text(DOMAIN)
            self.executive = habitree.load(path, skills=[grasp]).executive(clock=habitree.SimulatedClock())

    def add_items(self, names: list[str], fact: str) -> None:
        self.executive.facts.submit_batch(
            add=dict.fromkeys(names, "item"),
            tell=[{(fact, name): True for name in names}],
            data={("pose_of", name): (0.1, 0.2, 0.3) for name in names},
        )

    def act_on_new_item(self, name: str, request: Callable[[Executive, str], object]) -> tuple[float, float]:
        """Return the CPU milliseconds from the addition of `name` to the start of its skill, and to the goal's end."""
        executive, begin_time = self.executive, time.process_time()
        self.add_items([name], "loose")
        request(executive, name)
        executive.tick()
        while executive.list_intentions():
            executive.tick()
        end_time = time.process_time()
        assert executive.facts.holds(f"stowed({name})")
        return (self.start_time - begin_time) * 1e3, (end_time - begin_time) * 1e3


def benchmark_latency() -> None:
    cell, compilations, compile_domain = Cell(), [], compiler.CompiledDomain.__init__
    compiler.CompiledDomain.__init__ = lambda *arguments: compilations.append(compile_domain(*arguments))  # type: ignore[assignment]
    cell.add_items([f"item_{index}" for index in range(POPULATION)], "stowed")
    cell.executive.tick()
    print(f"CPU ms from adding an object among {POPULATION:,} to the start of its skill, and to the end of the goal")
    for request_index, (label, request) in enumerate(REQUESTS.items()):
        samples = [cell.act_on_new_item(f"new_{request_index}_{index}", request) for index in range(SAMPLE_COUNT)]
        starts, ends = zip(*samples, strict=True)
        percentile = quantiles(starts, n=100)[94]
        print(f"  {label:24} start: median {median(starts):.2f}, p95 {percentile:.2f}; end: median {median(ends):.2f}")
    print(f"  compilations of the domain: {len(compilations)}")


def benchmark_turnover() -> None:
    cell, tick_times = Cell(), []
    executive, names = cell.executive, list[str]()
    for batch_index in range(TURNOVER // BATCH_SIZE):
        executive.facts.submit_batch(remove=names)
        names = [f"item_{batch_index}_{index}" for index in range(BATCH_SIZE)]
        cell.add_items(names[1:], "stowed")
        executive.facts.tell({("weight", name): batch_index for name in names[1:]})
        start_time = time.process_time()
        cell.act_on_new_item(names[0], list(REQUESTS.values())[batch_index % len(REQUESTS)])
        tick_times.append(time.process_time() - start_time)
        if (object_count := (batch_index + 1) * BATCH_SIZE) % (TURNOVER // 10) == 0:
            megabytes, milliseconds = (
                resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10,
                median(tick_times) * 1e3,
            )
            print(
                f"after {object_count:>9,} objects: peak {megabytes:.1f} MiB, {milliseconds:.2f} CPU ms a batch",
                flush=True,
            )
            tick_times.clear()


if __name__ == "__main__":
    for benchmark_name, run_benchmark in {"latency": benchmark_latency, "turnover": benchmark_turnover}.items():
        if benchmark_name in sys.argv[1:] or not sys.argv[1:]:
            run_benchmark()
