"""Benchmark of the tabletop scenes through the whole stack: success rate, safety and simulation speed.

python benchmarks/tabletop.py [SEEDS]
"""

import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from random import Random
from statistics import mean
from typing import Any

import habitree
from habitree.robots.tabletop.speed_separation import SeparationMonitor

SEEDS = range(int(sys.argv[1]) if len(sys.argv) > 1 else 20)
EPISODES_PER_SEED = 3


def sample_walk_away(seed: int) -> dict[str, Any]:
    """Return settings in which the human walks beyond the table, at a random time before the handover ends."""
    random = Random(seed)
    return {"walks": [{"at": random.uniform(0, 18), "to": [random.uniform(-2, 2), random.uniform(1.2, 2.2)]}]}


def sample_walk_at_robot(seed: int) -> dict[str, Any]:
    random = Random(seed)
    return {"walks": [{"at": random.uniform(0, 18), "to": [random.uniform(-0.4, 0.4), random.uniform(-1.3, -0.7)]}]}


def measure_table_clearing(label: str, make_world_settings: Callable[[int], dict[str, Any]]) -> None:
    cleared_count, drop_count, seconds, cpu_seconds, min_separation = 0, 0, 0.0, 0.0, float("inf")
    for seed in range(len(SEEDS) * EPISODES_PER_SEED):
        executive = habitree.load("clean-table-physics", overrides={"world": make_world_settings(seed)}).executive(seed)
        table: Any = executive.context.world
        separation, held, previous_grip = SeparationMonitor(table.scene), None, table.robot.grip_pose
        while True:
            start_time = time.process_time()
            is_running = executive.tick()
            cpu_seconds += time.process_time() - start_time
            if table.robot.grip_pose.distance_to(previous_grip) > 0.003:
                min_separation = min(min_separation, separation.get_distance())
            now_held = table.perception.held_boxes["robot"]
            drop_count += bool(held and not now_held and table.robot.gripper_width < 0.1)
            held, previous_grip = now_held, table.robot.grip_pose
            if not is_running:
                break
        cleared_count += executive.summary.missions_done
        seconds += executive.clock.now()
    episode_count = len(SEEDS) * EPISODES_PER_SEED
    score, speed = f"{cleared_count}/{episode_count}", seconds / cpu_seconds
    print(f"{label:<34}{score:>9}{drop_count:>7}{seconds / episode_count:>9.1f}{min_separation:>11.3f}{speed:>13.0f}")


def measure_memory_transfer(name: str, training_decisions: int, test_decisions: int) -> None:
    """Print the reward of the habit expert in MuJoCo, untrained and trained in the symbolic world."""

    def run_scenario(scenario: str, decisions: int, seed: int, memory: Path | None) -> tuple[float, float]:
        loaded = habitree.load(scenario, overrides={"decisions": decisions, "decision.experts": "habit"})
        start_time = time.process_time()
        summary = loaded.executive(seed, memory=memory).run()
        return summary.reward / decisions, summary.clock_seconds / (time.process_time() - start_time)

    rows = []
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as directory:
            memory, copy = Path(directory) / "memory", Path(directory) / "copy"
            run_scenario(name, training_decisions, seed, memory)
            shutil.copy(memory, copy)
            symbolic, _ = run_scenario(name, test_decisions, seed + 1000, copy)
            untrained, _ = run_scenario(f"{name}-physics", test_decisions, seed + 1000, None)
            rows.append((untrained, symbolic, *run_scenario(f"{name}-physics", test_decisions, seed + 1000, memory)))
    untrained, symbolic, transferred, speed = map(mean, zip(*rows, strict=True))
    print(f"{name + '-physics':<34}{untrained:>11.3f}{transferred:>8.3f}{symbolic:>18.3f}{speed:>13.0f}")


def main() -> None:
    habitree.load("clean-table-physics").executive().run()  # imports, and compiles the learners' kernels
    print(f"{'clean-table-physics':<34}{'cleared':>9}{'drops':>7}{'seconds':>9}{'least gap':>11}{'x real time':>13}")
    measure_table_clearing("as bundled", lambda seed: {"slip": 0})
    measure_table_clearing("half of all grips slip", lambda seed: {"slip": 0.5})
    measure_table_clearing("the human walks away", sample_walk_away)
    measure_table_clearing("the human walks at the robot", sample_walk_at_robot)
    measure_table_clearing(
        "a distracted human, and slips", lambda seed: {"slip": 0.3, "humans": {"human": "distracted"}}
    )
    print(f"\n{'reward a decision':<34}{'no memory':>11}{'memory':>8}{'same, no physics':>18}{'x real time':>13}")
    measure_memory_transfer("clean-table", 1500, 35)
    measure_memory_transfer("conveyor", 3000, 100)


if __name__ == "__main__":
    main()
