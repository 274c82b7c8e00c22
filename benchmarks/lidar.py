"""`navigation` for 200 decisions on each real lidar, with a fraction of its rays lost.

Contacts are the simulator's, and include the mapping and each return to a start. Wall coverage is the percentage of
the arena's wall faces that the robot's final map has within one cell.

python benchmarks/lidar.py [SEEDS] [RAY_LOSS]
"""

import sys
from pathlib import Path

import habitree
from habitree.robots.turtlebot.lidar import STOCK_LIDARS

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.robots.turtlebot.fixtures import measure_wall_coverage


def measure_run(scenario, seed):
    executive = scenario.executive(seed)
    summary, world = executive.run(), executive.context.world
    coverage = measure_wall_coverage(world.true_map, world.navigator.map.to_grid())
    return summary.decisions, summary.failed_actions, world.simulator.bump_count, coverage


if __name__ == "__main__":
    seed_count = int(sys.argv[1]) if sys.argv[1:] else 5
    ray_loss = float(sys.argv[2]) if sys.argv[2:] else 0.3
    print(f"{'robot':12}{'lidar':9}{'min decisions':>15}{'failed steps':>14}{'contacts':>10}{'min wall coverage':>19}")
    for robot, lidar in [*STOCK_LIDARS.items(), ("burger", "lds02"), ("burger", "lds03")]:
        overrides = {"decisions": 200, "world.robot": robot, "world.lidar": lidar, "world.ray_loss": ray_loss}
        scenario = habitree.load("navigation", overrides=overrides)
        runs = [measure_run(scenario, seed) for seed in range(seed_count)]
        decisions, failures, contacts, coverages = zip(*runs, strict=True)
        print(f"{robot:12}{lidar:9}{min(decisions):15}{sum(failures):14}{sum(contacts):10}{min(coverages):19.1%}")
