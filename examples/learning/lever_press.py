"""Outcome devaluation, the standard test for a habit.

A rat learns to press a lever for food, and the food then makes it ill. After long training it keeps pressing.
`habitree experiment devaluation` is the whole study, with its controls.
"""

import habitree

PRESS, WAIT = 0, 1
EAT = 0


def run_trial(rat):
    action = rat.act("box")
    if action == WAIT:
        rat.learn("box", WAIT, 0.0, "end", terminated=True)
    else:
        rat.learn("box", PRESS, -0.1, "pellet")
        rat.learn("pellet", rat.act("pellet", allowed=[EAT]), 1.0, "end", terminated=True)


def is_pressing_after_devaluation(trial_count, seed):
    """Train, devalue the food, and test. The `vpi` arbiter queries the model only while the habit is uncertain."""
    rat = habitree.Agent(actions=2, arbiter="vpi", habit={"temperature": 0.2, "relative": False}, seed=seed)
    for _ in range(trial_count):
        run_trial(rat)
    for _ in range(10):  # devaluation, without the lever
        rat.learn("pellet", EAT, -1.0, "end", terminated=True)
    return rat.act("box") == PRESS


if __name__ == "__main__":
    for trial_count in (3, 100):
        press_count = sum(is_pressing_after_devaluation(trial_count, seed) for seed in range(50))
        print(f"after {trial_count} trials of training, {press_count} rats of 50 still press")
