"""Generate docs/api.md from the docstrings of the public API.

python scripts/generate_api.py
"""

import inspect
import re
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import habitree
from habitree.domains.fact_base import FactBase
from habitree.trees.executive import Executive

PAGE_PATH = Path(__file__).parents[1] / "docs" / "api.md"
INTRODUCTION = """\
# Python API

Names are attributes of `habitree`, except `executive`, which `Scenario.executive` returns. For types, arguments and
exceptions, call `help()`, as in `help(habitree.Agent)`. `scripts/generate_api.py` generates this page.
"""

# Each section maps the names that it documents to their documented methods and properties.
SECTIONS = {
    "Scenarios and execution": {
        "load": "",
        "Scenario": "executive plan",
        "executive": "run run_async use_event_loop tick post list_intentions cancel_intention set_robot_availability "
        "pause resume stop text dot",
        "executive.facts": "tell holds value query add_object remove_object set_data get_data submit_batch",
        "procedure": "",
        "Goal": "wait withdraw",
        "Progress": "",
        "RealClock": "",
        "SimulatedClock": "",
        "domains.checker:check_plan": "",
    },
    "Worlds and skills": {
        "World": "reset sense start picture can_repeat set_robot_availability",
        "WorldSettings": "ground",
        "Skill": "update stop is_still",
        "Percept": "",
        "HumanChoice": "",
        "Result": "",
        "Stopped": "",
        "fails_on": "",
    },
    "Experts and arbiters": {
        "Expert": "propose learn restart remember recall",
        "Valuer": "think values probabilities variances",
        "Arbiter": "decide learn restart thought valuers",
        "Setup": "",
        "Situation": "",
        "Experience": "",
        "Proposal": "",
        "domains.learnt:Table": "",
    },
    "Learning": {
        "Agent": "for_env load save act learn values effort last_expert last_reason",
        "TdZero": "learn",
        "Environment": "",
        "run_experiment": "",
    },
    "MDP solvers": {
        "solve": "",
        "value_iteration": "",
        "policy_iteration": "",
        "evaluate_policy": "",
        "Solution": "repair",
    },
    "Exceptions": dict.fromkeys(("HabitreeError", "InputError", "FailureError", "LimitError", "NoPlanError"), ""),
}
UNEXPORTED_CLASSES = {"executive": Executive, "executive.facts": FactBase}
NOT_USER_CONSTRUCTED = {
    *UNEXPORTED_CLASSES,
    *("Scenario", "Goal", "Progress", "WorldSettings", "Solution", "Stopped", "Setup", "Situation"),
    *SECTIONS["Exceptions"],
}


def format_parameter(parameter: inspect.Parameter) -> str:
    """Return `parameter` with its default value and without its annotation."""
    return str(parameter.replace(annotation=parameter.empty))


def format_entry(name: str, target: Any, shows_parameters: bool = True) -> str:
    """Return the list item for `target`: `name`, its parameters, and the first sentence of its docstring."""
    summary = re.split(r"(?<=[.?]) (?=[A-Z`])|\n", inspect.getdoc(target) or "")[0]
    if shows_parameters and callable(target):
        parameters = inspect.signature(target).parameters
        name += f"({', '.join(format_parameter(parameters[key]) for key in parameters if key != 'self')})"
    return f"- `{name}`: {summary}" if summary else f"- `{name}`"


def resolve_entry(name: str) -> tuple[str, Any]:
    """Return the displayed name and the object for a `name` in `SECTIONS`."""
    if ":" in name:
        return f"habitree.{name.replace(':', '.')}", resolve_name(f"habitree.{name}")
    return name, UNEXPORTED_CLASSES.get(name) or getattr(habitree, name)


def generate_page() -> str:
    """Return the text of docs/api.md.

    Raises:
        ValueError: An export of `habitree` is missing from `SECTIONS`.
    """
    if missing_names := set(dir(habitree)).difference(*SECTIONS.values()):
        raise ValueError(f"add the exports {sorted(missing_names)} to SECTIONS in {__file__}")
    lines = [INTRODUCTION]
    for heading, members_by_name in SECTIONS.items():
        lines += [f"## {heading}", ""]
        for name, members in members_by_name.items():
            displayed_name, target = resolve_entry(name)
            lines.append(format_entry(displayed_name, target, name not in NOT_USER_CONSTRUCTED))
            lines += [f"  {format_entry(member, getattr(target, member))}" for member in members.split()]
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE_PATH.write_text(generate_page(), encoding="utf-8")
