"""The memories in tests/samples/0.1.0, and the script that generated them.

Only version 0.1.0 may write them: `PYTHONPATH=<a checkout of 0.1.0> python tests/memory/samples.py`.
"""

import json
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from random import Random

import habitree

DIRECTORY = Path(__file__).parents[1] / "samples" / "0.1.0"
EXPECTED_PATH = DIRECTORY / "expected-decisions.json"

EXPERTS = [
    "habit", "model", "explorer", "monte-carlo", "sarsa", "q-learning", "actor-critic", "dyna-q",
    "prioritized-sweeping", "r-max", "kalman-q",
]  # fmt: skip
ARBITERS = ["auto", "reward-trend", "learning-cost", "entropy-cost", "vpi", "gating", "cache"]
AGENTS = {  # the options of each Agent
    **{f"expert-{name}": {"experts": [name]} for name in EXPERTS},
    **{f"arbiter-{name}": {"arbiter": name} for name in ARBITERS},
    "expert-network": {"experts": ["habit"], "habit": {"network": True}},
    "expert-model-passes": {"experts": ["model"], "model": {"planning": "passes"}},
    "expert-kalman-q-full": {"experts": ["kalman-q"], "kalman_q": {"covariance": "full"}},
    "expert-prioritized-sweeping-queue": {"experts": ["prioritized-sweeping"], "prioritized_sweeping": {"steps": 1}},
    "arbiter-uncertainty": {"experts": ["q-learning", "model"], "arbiter": "uncertainty"},
    "novelty": {"experts": ["q-learning"], "novelty": 0.5},
}
SCENARIOS = {  # the numbers of decisions before and after saving
    "clean-table": (70, 21),
    "unreliable-grasp": (90, 24),
    "every-expression": (24, 12),
    "procedure-choice": (None, None),
    "table-world": (60, 20),
    "gymnasium-world": (60, 20),
    "turtlebot-world": (12, 3),
}


def run_agent(agent, decision_count, seed):
    """Act on a stochastic chain of four states with a terminal reward. Return each decision as text."""
    rng, state, decisions = Random(seed), 0, []
    for _ in range(decision_count):
        action = agent.act(state)
        next_state = state if rng.random() < 0.2 else max(0, state + (1 if action == state % 2 else -1))
        decisions.append(f"{state}: {action} by {agent.last_expert}")
        agent.learn(state, action, float(next_state == 3), next_state, terminated=next_state == 3)
        state = next_state % 3
    return decisions


def run_scenario(name, memory_path, decision_count, seed):
    """Run a scenario with a memory. Return each decision as text."""
    source = name if name == "clean-table" else DIRECTORY / f"{name}.yaml"
    scenario = replace(habitree.load(source, overrides={"decisions": decision_count}), source=name)
    executive, decisions = scenario.executive(seed, memory=memory_path), []
    executive.listeners.append(lambda decision: decisions.append(f"{' '.join(decision.action)} by {decision.expert}"))
    executive.run()
    return decisions


def resume_sample(name, directory):
    """Return the decisions that are made from a copy, in `directory`, of the sample `name`."""
    memory_path = shutil.copy(DIRECTORY / f"{name}.json", directory)
    if name in AGENTS:
        return run_agent(habitree.Agent.load(memory_path), 30, seed=1)
    return run_scenario(name, memory_path, SCENARIOS[name][1], seed=1)


def write_samples():
    expected = {}
    for name in [*AGENTS, *SCENARIOS]:
        with tempfile.TemporaryDirectory() as directory:
            memory_path = Path(directory, "trained.json")
            if name in AGENTS:
                run_agent(agent := habitree.Agent(4, 2, **AGENTS[name]), 150, seed=0)
                agent.save(memory_path)
            else:
                run_scenario(name, memory_path, SCENARIOS[name][0], seed=0)
            shutil.copy(memory_path, DIRECTORY / f"{name}.json")
            expected[name] = resume_sample(name, directory)
    lines = (f"{json.dumps(name)}: {json.dumps(decisions)}" for name, decisions in expected.items())
    EXPECTED_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    write_samples()
