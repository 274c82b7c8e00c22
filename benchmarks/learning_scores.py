"""Scores the default `Agent` on generated tasks of many kinds: 0 is a random policy, and 1 the optimal one.

python benchmarks/learning_scores.py [SEEDS] [KEY]...

Each KEY of `decision.model`, such as `hope`, is set to false.
"""

import sys

import numpy as np
from generated_tasks import GENERATORS, Task, compute_reference_rewards

import habitree


def measure_score(task: Task, seed: int, model_settings: dict[str, bool]) -> float:
    rng, total_reward = np.random.default_rng(seed), 0.0
    agent = habitree.Agent(*task.phases[0].transitions.shape[:2], seed=seed, model=model_settings)
    state = rng.choice(task.starts)
    for transitions, rewards in task.phases:
        cumulative = transitions.cumsum(2)
        for quantile, noise in zip(
            rng.random(task.step_count), rng.normal(0, task.noise, task.step_count), strict=True
        ):
            action = agent.act(state)
            next_state = int(cumulative[state, action].searchsorted(quantile * (1 - 1e-9), side="right"))
            mean_reward, terminated = rewards.item(state, action, next_state), next_state in task.terminals
            reward = float(rng.random() < mean_reward) if task.is_bernoulli else mean_reward + noise
            agent.learn(state, action, reward, next_state, terminated)
            state, total_reward = rng.choice(task.starts) if terminated else next_state, total_reward + mean_reward
    uniform_reward, optimal_reward = compute_reference_rewards(task)
    return (total_reward - uniform_reward) / (optimal_reward - uniform_reward)


def print_scores(seed_count: int, model_settings: dict[str, bool]) -> None:
    means = []
    print(f"{f'{seed_count} seeds':26}{'mean':>6}{'min':>6}")
    for name, generate_task in GENERATORS.items():
        tasks = (generate_task(np.random.default_rng(seed)) for seed in range(seed_count))
        scores = [measure_score(task, seed, model_settings) for seed, task in enumerate(tasks)]
        means.append(np.mean(scores))
        print(f"{name:26}{means[-1]:6.2f}{min(scores):6.2f}")
    print(f"{'mean':26}{np.mean(means):6.2f}")


if __name__ == "__main__":
    print_scores(int(sys.argv[1]) if sys.argv[1:] else 5, dict.fromkeys(sys.argv[2:], False))
