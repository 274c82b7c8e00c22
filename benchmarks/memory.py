"""CPU time to snapshot, save and load a large memory. Run: python benchmarks/memory.py"""

import tempfile
import time
from pathlib import Path
from random import Random

import habitree

STATE_COUNT, ACTION_COUNT, STEP_COUNT = 20_000, 8, 150_000


def print_cpu_time(label, function):
    start_time = time.process_time()
    function()
    print(f"{label}: {1000 * (time.process_time() - start_time):,.0f} ms of CPU")


def main():
    agent, random = habitree.Agent(STATE_COUNT, ACTION_COUNT), Random(0)
    for _ in range(STEP_COUNT):
        agent.learn(
            random.randrange(STATE_COUNT),
            random.randrange(ACTION_COUNT),
            random.random(),
            random.randrange(STATE_COUNT),
        )
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "memory.json"
        print_cpu_time("snapshot within a tick", lambda: agent._memory.create_snapshot({}))
        print_cpu_time("saving", lambda: agent.save(path))
        print_cpu_time("loading", lambda: habitree.Agent.load(path))
        print(f"{path.stat().st_size / 1e6:.0f} MB, after {STEP_COUNT:,} transitions among {STATE_COUNT:,} states")


if __name__ == "__main__":
    main()
