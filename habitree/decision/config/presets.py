"""Presets: the published configurations of the two experts, as defaults that a scenario's settings override.

The publications give no stopping threshold for value iteration; the presets use 0.01. `seconds_per_effort` reproduces
the published planning times: on the conveyor, the budget of 0.1 s interrupts planning once about 200 states are known,
and in navigation one sweep over 30 states takes 0.01 s.
"""

from typing import Any

_CONVEYOR = {"masked": False, "budget": 0.1, "seconds_per_effort": 1e-4}
_HABIT = {"relative": False, "initial": 0.0}
_MODEL = {"relative": False, "planning": "passes", "reward": "last", "tolerance": 0.01}
_WINDOW_MODEL = {**_MODEL, "estimate": "window"}
_CONVEYOR_HABIT = {**_HABIT, "network": True, "gamma": 0.9999}
_CONVEYOR_MODEL = {**_MODEL, "estimate": "strength", "backup": "max", "focus": True, "keep": False}

PRESETS: dict[str, dict[str, Any]] = {
    "chapter-6": {
        **_CONVEYOR,
        "arbiter": "random",
        "habit": {**_CONVEYOR_HABIT, "alpha": 0.1, "temperature": 0.05},
        "model": {**_CONVEYOR_MODEL, "alpha": 0.5, "gamma": 0.5, "temperature": 0.1},
    },
    "chapter-7": {
        **_CONVEYOR,
        "arbiter": "random",
        "placement": "after",
        "habit": {**_CONVEYOR_HABIT, "alpha": 0.5, "temperature": 0.1},
        "model": {**_CONVEYOR_MODEL, "alpha": 0.01, "gamma": 0.98, "temperature": 0.01},
    },
    "chapter-8": {
        "masked": False,
        "seconds_per_effort": 4e-5,
        "arbiter": "learning-cost",
        "habit": {**_HABIT, "initial": 0.5, "alpha": 0.6, "gamma": 0.9, "temperature": 0.025},
        "model": {**_WINDOW_MODEL, "window": 6, "initial": 0.01, "gamma": 0.95, "temperature": 0.1},
    },
    "dromnelle-2020": {
        "arbiter": "entropy-cost",
        "gamma": 0.9,
        "habit": {**_HABIT, "initial": 1.0, "alpha": 0.6, "temperature": 0.02},
        "model": {**_WINDOW_MODEL, "reward": "arrival", "window": 10, "initial": 1.0, "temperature": 0.02},
    },
}


def merge_settings(preset: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Return `preset` with `overrides` merged in recursively. A None override keeps the preset's value."""
    merged = dict(preset)
    if overrides.get("gamma") is not None:  # overrides the preset's gamma for every expert
        for key, section in preset.items():
            if isinstance(section, dict):
                merged[key] = {name: value for name, value in section.items() if name != "gamma"}
    for key, value in overrides.items():
        if isinstance(value, dict) and isinstance(preset.get(key), dict):
            merged[key] = merge_settings(merged[key], value)
        elif value is not None or key not in preset:
            merged[key] = value
    if overrides.get("epsilon") is not None and overrides.get("temperature") is None:
        merged.pop("temperature", None)
    return merged
