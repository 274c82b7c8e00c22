"""Throughput of `act` plus `learn` in steps per CPU second, and the start-up time with a warm JIT cache.

    python benchmarks/learning.py [TABLE_SCENARIO]

The task is a generated grid of 49 states and 8 actions, or else the first phase of a scenario with a `table` world,
such as an arena measured on a robot. The time includes the sampling of next states.
"""

import random
import subprocess
import sys
import time
from statistics import median

import mdps
import numpy as np

import habitree
from habitree.decision.config.settings import ARBITERS, EXPERTS

START_UP_SCRIPT = "import habitree; a = habitree.Agent(38, 8); a.learn(0, a.act(0), 1.0, 1); a.act(1)"


class PlainNumpy:
    """A typical NumPy implementation of Q-learning, with the habit's softmax or with epsilon-greedy."""

    def __init__(self, states, actions, epsilon=None):
        self.q, self.rng, self.epsilon = np.zeros((states, actions)), np.random.default_rng(0), epsilon

    def act(self, state):
        q = self.q[state]
        if self.epsilon:
            return int(self.rng.integers(len(q)) if self.rng.random() < self.epsilon else q.argmax())
        weights = np.exp((q - q.max()) / 0.02)
        return int(self.rng.choice(len(q), p=weights / weights.sum()))

    def learn(self, state, action, reward, next_state):
        self.q[state, action] += 0.3 * (reward + 0.95 * self.q[next_state].max() - self.q[state, action])


def generate_task():
    """Return 64 next-state samples for each state and action, and the reward for entering each state."""
    blocked, goal = np.zeros((7, 7), bool), 40
    probabilities, rng = mdps.build_grid(blocked, goal)[0].toarray().reshape(49, 8, 49), np.random.default_rng(0)
    samples = [[rng.choice(49, 64, p=row).tolist() for row in rows] for rows in probabilities]
    samples[goal] = [[0] * 64] * 8
    return samples, [float(state == goal) for state in range(49)]


def load_task(path):
    phase, rng = habitree.load(path).world.phases[0], random.Random(0)
    state_indices = {state: index for index, state in enumerate(phase.counts)}
    samples = [
        [rng.choices([state_indices[state] for state in row], list(row.values()), k=64) for row in rows.values()]
        for rows in phase.counts.values()
    ]
    return samples, [phase.rewards.get(state, 0.0) for state in state_indices]


def measure_throughput(create_agent, task, step_count=3200, run_count=5):
    """Return the median steps per CPU second over new agents, so that the expensive early steps are included."""
    (samples, rewards), bits, rates = task, random.Random(0).getrandbits, []
    for seed in range(run_count):
        agent, state = create_agent(seed), 0
        start_time = time.process_time()
        for _ in range(step_count):
            action = agent.act(state)
            next_state = samples[state][action][bits(6)]
            agent.learn(state, action, rewards[next_state], next_state)
            state = next_state
        rates.append(step_count / (time.process_time() - start_time))
    return median(rates)


def measure_start_up():
    start_time = time.perf_counter()
    subprocess.run([sys.executable, "-c", START_UP_SCRIPT], check=True)
    return time.perf_counter() - start_time


def main():
    task = load_task(sys.argv[1]) if sys.argv[1:] else generate_task()
    shape = len(task[0]), len(task[0][0])
    baseline = measure_throughput(lambda seed: PlainNumpy(*shape), task)
    print(f"{'plain NumPy, softmax':<36}{baseline:>10,.0f}")
    print(
        f"{'plain NumPy, epsilon-greedy':<36}{measure_throughput(lambda seed: PlainNumpy(*shape, 0.1), task):>10,.0f}"
    )
    cases = {name: {"experts": [name]} for name in EXPERTS.built_in if name != "htn"}
    cases |= {f"habit and model, {name}": {"arbiter": name} for name in ARBITERS.built_in}
    cases |= {f"preset {name}": {"preset": name} for name in ("chapter-7", "chapter-8", "dromnelle-2020")}
    for label, options in cases.items():
        throughput = measure_throughput(
            lambda seed, options=options: habitree.Agent(*shape, seed=seed, **options), task
        )
        speedup = f"  {throughput / baseline:.1f} times plain NumPy" if label == "habit" else ""
        print(f"{label:<36}{throughput:>10,.0f}{speedup}")
    print(f"{'second start-up':<36}{median(measure_start_up() for _ in range(5)):>10.2f} s")


if __name__ == "__main__":
    main()
