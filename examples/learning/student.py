"""A student has two evenings before an exam, and may drink or revise on each. Solve it, and then learn it.

From G. Passault's reinforcement learning course.
"""

import numpy as np

import habitree
from habitree.decision.solvers import evaluate_policy, solve

STATES = ["start", "drank", "revised", "drank twice", "one of each", "revised twice", "end"]
ACTIONS = ["drink", "revise"]
NEXT_STATES = np.array([[1, 2], [3, 4], [4, 5], [6, 6], [6, 6], [6, 6], [6, 6]])
# The reward is 1 for a drink, and the mark for the exam.
REWARDS = np.array([[1, 0], [1, 0], [1, 0], [0, 0], [10, 10], [20, 20], [0, 0]])
TRANSITIONS = np.eye(len(STATES))[NEXT_STATES]
END = STATES.index("end")


def learn_values(expert, episode_count=5000):
    """Train `expert`, and return its values for the two actions of the first evening."""
    agent = habitree.Agent(len(STATES), len(ACTIONS), experts=[expert], gamma=1, seed=0)
    for _ in range(episode_count):
        state = 0
        while state != END:
            action = agent.act(state)
            next_state = NEXT_STATES[state, action]
            agent.learn(state, action, REWARDS[state, action], next_state, next_state == END)
            state = next_state
    return agent.values(0)


if __name__ == "__main__":
    solution = solve(TRANSITIONS, REWARDS, gamma=1)
    random_values = evaluate_policy(TRANSITIONS, REWARDS, np.full(REWARDS.shape, 0.5), gamma=1)
    for state in range(3):
        action, value = ACTIONS[solution.policy[state]], solution.values[state]
        print(f"{STATES[state]:<8} {action} for {value:g}; the random policy has the value {random_values[state]:g}")
    for expert in ("monte-carlo", "sarsa", "q-learning", "dyna-q"):
        drink, revise = learn_values(expert)
        print(f"{expert:<12} values drinking at {drink:.1f} and revising at {revise:.1f}")
