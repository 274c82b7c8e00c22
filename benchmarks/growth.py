"""How each feature scales, through each interface, from an input of typical size to one ten times as large.

    python benchmarks/growth.py [KEYWORD ...]

With keywords, only the cases whose names contain one are run. Times are CPU milliseconds: the best of three runs in
Python, or one run from the command line, including start-up. A growth near 10 is linear.
"""

import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from random import Random
from urllib.request import urlopen

import habitree
from habitree.domains.formats.hddl.files import load_hddl
from habitree.trees.telemetry.frames import FramePublisher
from habitree.trees.telemetry.recorder import Recorder
from habitree.trees.telemetry.recording import Recording
from habitree.viewer.server import ViewerServer

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"

DOMAIN = """(define (domain shelves) (:types crate shelf)
  (:predicates (on ?c - crate ?s - shelf) (belongs ?c - crate ?s - shelf))
  (:task tidy :parameters (?c - crate))
  (:method carry :parameters (?c - crate ?from ?to - shelf) :task (tidy ?c)
    :precondition (and (on ?c ?from) (belongs ?c ?to)) :subtasks (move ?c ?from ?to))
  (:action move :parameters (?c - crate ?from ?to - shelf) :precondition (on ?c ?from)
    :effect (and (not (on ?c ?from)) (on ?c ?to))))"""


def write_file(name, text):
    Path(name).write_text(text)
    return name


def write_orders(count):
    """Write a scenario with `count` items to fetch from 12 locations, at four actions each."""
    random, items = Random(count), [f"item{n}" for n in range(count)]
    scenario = {
        "include": "fetch-coffee",
        "objects": dict.fromkeys(items, "item") | {f"place{n}": "place" for n in range(12)},
        "actions": {"go": {"duration": 20}},
        "initially": [f"lies({item}, place{random.randrange(12)})" for item in items],
        "mission": [f"deliver({item}, customer)" for item in items],
        "done": "all(holds(customer, what) for what in item if what != coffee)",
    }
    return write_file(f"orders{count}.yaml", json.dumps(scenario, indent=1))


def write_shelves(count):
    """Write an HDDL domain, and a problem with `count` crates."""
    random, crates, shelves = Random(count), [f"c{n}" for n in range(count)], [f"s{n}" for n in range(count // 10)]
    facts = "\n".join(f"({name} {crate} {random.choice(shelves)})" for crate in crates for name in ("on", "belongs"))
    problem = f"""(define (problem p) (:domain shelves)
      (:objects {" ".join(crates)} - crate {" ".join(shelves)} - shelf)
      (:htn :ordered-subtasks (and {" ".join(f"(tidy {crate})" for crate in crates)})) (:init {facts}))"""
    return write_file("domain.hddl", DOMAIN), write_file(f"shelves{count}.hddl", problem)


def write_table_world(state_count):
    """Write a table world with 8 actions, each of which may lead to three nearby states."""
    random = Random(state_count)
    moves = [
        (s, a, (s + random.randint(-9, 9)) % state_count)
        for s in range(state_count)
        for a in range(8)
        for _ in range(3)
    ]
    write_file(
        f"table{state_count}.csv",
        "state,action,next_state,count\n" + "".join(f"{s},{a},{to},1\n" for s, a, to in moves),
    )
    world = {"kind": "table", "transitions": f"table{state_count}.csv", "start": [0], "rewards": {state_count // 2: 1}}
    return write_file(f"table{state_count}.yaml", json.dumps({"decisions": 20 * state_count, "world": world}))


def prepare_command(*arguments):
    command = [sys.executable, "-m", "habitree", *map(str, arguments)]
    return partial(subprocess.run, command, check=True, capture_output=True)


def prepare_run(scenario, frame_sink=None, **overrides):
    loaded_scenario = habitree.load(scenario, overrides=overrides)

    def run():
        executive = loaded_scenario.executive()
        if frame_sink:
            FramePublisher(executive, frame_sink)
        executive.run()

    return run


def record_run(scenario, **overrides):
    with Path("run.mcap").open("wb") as file:
        prepare_run(scenario, (recorder := Recorder(file, "run")).add_frame, **overrides)()
        recorder.close()
    return Path("run.mcap")


def prepare_seeks(recording):
    """Return a workload of a browser's requests at 20 positions of the slider."""
    viewer = ViewerServer(recording).__enter__()
    last_index = viewer.history.get_status()["last"]
    paths = [path for n in range(20) for path in ("status", f"moment?frame={last_index * n // 20}")]
    return lambda: [urlopen(viewer.url + path).read() for path in paths]


def prepare_tree_drawing(scenario):
    executive = habitree.load(scenario).executive()
    for _ in range(10):
        executive.tick()
    return lambda: (executive.text(), executive.dot())


def prepare_memory_run(scenario):
    """Return a short run that loads and saves the memory of a long one."""
    prepare_command("run", scenario, "--memory", f"{scenario}.memory")()
    return prepare_command("run", scenario, "--memory", f"{scenario}.memory", "--decisions", 1)


def prepare_video(suffix, decisions):
    return prepare_command("run", EXAMPLES / "robot/trolley.yaml", "--decisions", decisions, "--film", f"run.{suffix}")


def prepare_experiment(seeds):
    shutil.rmtree("results", ignore_errors=True)
    study = write_file("study.yaml", f"scenario: clean-table\nset: {{decisions: 200}}\nseeds: {seeds}")
    return prepare_command("experiment", study, "--out", "results", "--jobs", 1)


# The feature, the interface, the base size and its unit, and a function from a size to the timed workload.
CASES = [
    ("load YAML", "Python", 200, "items", lambda n: partial(habitree.load, write_orders(n))),
    ("check YAML", "command", 200, "items", lambda n: prepare_command("check", write_orders(n))),
    ("load HDDL", "Python", 2000, "crates", lambda n: partial(load_hddl, *write_shelves(n))),
    ("check HDDL", "command", 2000, "crates", lambda n: prepare_command("check", *write_shelves(n))),
    ("load CSV", "Python", 200, "states", lambda n: partial(habitree.load, write_table_world(n))),
    (
        "export HDDL",
        "command",
        200,
        "items",
        lambda n: prepare_command("export", write_orders(n), "--out", "hddl", "--force"),
    ),
    ("plan YAML", "Python", 100, "items", lambda n: habitree.load(write_orders(n)).plan),
    ("plan YAML", "command", 100, "items", lambda n: prepare_command("plan", write_orders(n))),
    ("plan HDDL", "command", 500, "crates", lambda n: prepare_command("plan", *write_shelves(n), "--format", "ipc")),
    ("draw a plan", "command", 10, "items", lambda n: prepare_command("plan", write_orders(n), "--plot", "plan.png")),
    ("tick, long run", "Python", 500, "decisions", lambda n: prepare_run("clean-table", decisions=n)),
    ("tick, long run", "command", 500, "decisions", lambda n: prepare_command("run", "clean-table", "--decisions", n)),
    ("tick, long plan", "Python", 30, "items", lambda n: prepare_run(write_orders(n))),
    ("tick, with failures", "Python", 30, "items", lambda n: prepare_run(write_orders(n), **{"world.failures": 0.05})),
    (
        "trace, long plan",
        "command",
        30,
        "items",
        lambda n: prepare_command("run", write_orders(n), "--trace", "trace.csv"),
    ),
    ("learn", "Python", 40, "states", lambda n: prepare_run(write_table_world(n))),
    ("keep a memory", "command", 40, "states", lambda n: prepare_memory_run(write_table_world(n))),
    ("record, long run", "Python", 200, "decisions", lambda n: partial(record_run, "clean-table", decisions=n)),
    (
        "record, long plan",
        "command",
        30,
        "items",
        lambda n: prepare_command("run", write_orders(n), "--record", "run.mcap"),
    ),
    ("replay", "Python", 200, "decisions", lambda n: partial(Recording, record_run("clean-table", decisions=n))),
    (
        "replay",
        "command",
        30,
        "items",
        lambda n: prepare_command("view", record_run(write_orders(n)), "--format", "text"),
    ),
    (
        "seek, long run",
        "viewer",
        200,
        "decisions",
        lambda n: prepare_seeks(Recording(record_run("clean-table", decisions=n))),
    ),
    ("seek, long plan", "viewer", 30, "items", lambda n: prepare_seeks(Recording(record_run(write_orders(n))))),
    ("draw the tree", "Python", 30, "items", lambda n: prepare_tree_drawing(write_orders(n))),
    ("film as GIF", "command", 10, "decisions", partial(prepare_video, "gif")),
    ("film as MP4", "command", 10, "decisions", partial(prepare_video, "mp4")),
    ("experiment", "command", 4, "seeds", prepare_experiment),
]


def measure_cpu_ms(workload):
    def get_cpu_seconds():
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start = get_cpu_seconds()
    workload()
    return 1000 * (get_cpu_seconds() - start)


def main(keywords):
    print(f"{'':<21}{'interface':<10}{'base size':<15}{'base':>8}{'ten times':>11}{'growth':>8}")
    for name, interface, size, unit, prepare in CASES:
        if not keywords or any(keyword in name for keyword in keywords):
            repeat_count = 1 if interface == "command" else 3
            base_ms, large_ms = (min(map(measure_cpu_ms, [prepare(n)] * repeat_count)) for n in (size, 10 * size))
            print(
                f"{name:<21}{interface:<10}{f'{size:,} {unit}':<15}"
                f"{base_ms:>8,.1f}{large_ms:>11,.1f}{large_ms / base_ms:>8.1f}"
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        main(sys.argv[1:])
