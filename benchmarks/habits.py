"""CPU time per decision in a learnt arena of 2,500 states: `auto` against `model` alone, replanning from scratch.

    python benchmarks/habits.py [SEEDS]

The planner is first trained on all the experience of `auto`. Both times include the simulation of the world.
"""

import sys
import time
from random import Random

import habitree
from habitree.experiments.design import list_bundled_experiments
from habitree.experiments.optimum import compute_optimal_rate

ARENA = list_bundled_experiments()["habits"].with_name("worlds") / "arena.yaml"
LARGE = {"world.width": 54, "world.height": 55}
TRAINING_DECISIONS, TIMED_DECISIONS, TIMED_PLANS = 60_000, 5_000, 20
PLANNER = {"experts": ["model"], "model": {"keep": False}}


def benchmark_agent(seed):
    """Return the seconds per decision of `auto` and of the planner, the habit's share, and the reward ratio."""
    [phase], rng = habitree.load(ARENA, overrides=LARGE).world.sample_phases(Random(f"{seed} world")), Random(seed)
    rows = {state: [(list(r), list(r.values())) for r in actions.values()] for state, actions in phase.counts.items()}

    def run_agent(agent, decisions, state):
        steps, habits, start_time = [], 0, time.process_time()
        for _ in range(decisions):
            action = agent.act(state)
            [next_state] = rng.choices(*rows[state][action])
            steps.append((state, action, phase.rewards.get(next_state, 0.0), next_state))
            agent.learn(*steps[-1])
            state, habits = next_state, habits + (agent.last_expert == "habit")
        return steps, (time.process_time() - start_time) / decisions, habits / decisions

    auto, planner = habitree.Agent(actions=8, seed=seed), habitree.Agent(actions=8, seed=seed, **PLANNER)
    history, *_ = run_agent(auto, TRAINING_DECISIONS, phase.start[0])
    steps, auto_seconds, habits = run_agent(auto, TIMED_DECISIONS, history[-1][-1])
    for step in history:
        planner.learn(*step)
    planner.act(phase.start[0])  # triggers JIT compilation
    planner_seconds = run_agent(planner, TIMED_PLANS, history[-1][-1])[1]
    return (
        auto_seconds,
        planner_seconds,
        habits,
        sum(step[2] for step in steps) / TIMED_DECISIONS / compute_optimal_rate(phase),
    )


def benchmark_executive(seed):
    def create_executive(decisions, decision):
        executive = habitree.load(ARENA, overrides={**LARGE, "decisions": decisions, "decision": decision}).executive(
            seed
        )
        log = []
        executive.listeners.append(lambda done: log.append((time.process_time(), done.expert == "habit", done.reward)))
        return executive, executive.context.meta, log

    auto, meta, log = create_executive(TRAINING_DECISIONS + TIMED_DECISIONS, {})
    history, learn = [], meta.learn
    meta.learn = lambda experience: (history.append(experience), learn(experience))
    auto.run()
    planner, meta, plans = create_executive(1 + TIMED_PLANS, PLANNER)
    for experience in history[:TRAINING_DECISIONS]:
        meta.learn(experience)
    planner.run()
    _, habits, rewards = zip(*log[TRAINING_DECISIONS:], strict=True)
    best = compute_optimal_rate(auto.context.world.phases[0])
    auto_seconds, planner_seconds = (
        (log[-1][0] - log[TRAINING_DECISIONS - 1][0]) / TIMED_DECISIONS,
        (plans[-1][0] - plans[0][0]) / TIMED_PLANS,
    )
    return auto_seconds, planner_seconds, sum(habits) / TIMED_DECISIONS, sum(rewards) / TIMED_DECISIONS / best


for seed in range(int(sys.argv[1]) if sys.argv[1:] else 3):
    for name, benchmark in {"Agent": benchmark_agent, "the tree": benchmark_executive}.items():
        auto_seconds, planner_seconds, habits, reward = benchmark(seed)
        print(
            f"{seed} {name:8} auto {auto_seconds * 1e6:5.1f} µs, planner {planner_seconds * 1e6:6,.0f} µs:"
            f" 1/{planner_seconds / auto_seconds:<5,.0f}"
            f" the habit's share {habits:.0%}, reward {reward:.0%} of the best"
        )
