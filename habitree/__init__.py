"""A robot executive that plans when it must and acts from habit when it can."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from habitree.common.clock import RealClock as RealClock
    from habitree.common.clock import SimulatedClock as SimulatedClock
    from habitree.common.errors import FailureError as FailureError
    from habitree.common.errors import HabitreeError as HabitreeError
    from habitree.common.errors import InputError as InputError
    from habitree.common.errors import LimitError as LimitError
    from habitree.common.errors import NoPlanError as NoPlanError
    from habitree.decision.agent import Agent as Agent
    from habitree.decision.arbiters.base import Arbiter as Arbiter
    from habitree.decision.expert import Experience as Experience
    from habitree.decision.expert import Expert as Expert
    from habitree.decision.expert import Proposal as Proposal
    from habitree.decision.expert import Setup as Setup
    from habitree.decision.expert import Situation as Situation
    from habitree.decision.learners.actor_critic import TdZero as TdZero
    from habitree.decision.solvers import Solution as Solution
    from habitree.decision.solvers import evaluate_policy as evaluate_policy
    from habitree.decision.solvers import policy_iteration as policy_iteration
    from habitree.decision.solvers import solve as solve
    from habitree.decision.solvers import value_iteration as value_iteration
    from habitree.decision.value_expert import Valuer as Valuer
    from habitree.experiments.environment import Environment as Environment
    from habitree.experiments.experiment import run_experiment as run_experiment
    from habitree.robots.skill_adapters import Stopped as Stopped
    from habitree.robots.skill_failures import fails_on as fails_on
    from habitree.robots.world import HumanChoice as HumanChoice
    from habitree.robots.world import Percept as Percept
    from habitree.robots.world import Result as Result
    from habitree.robots.world import Skill as Skill
    from habitree.robots.world import World as World
    from habitree.robots.world import WorldSettings as WorldSettings
    from habitree.scenario.code_registry import procedure as procedure
    from habitree.scenario.loader import Scenario as Scenario
    from habitree.scenario.loader import load as load
    from habitree.trees.intention import Goal as Goal
    from habitree.trees.intention import Progress as Progress

_EXPORTS = {
    "common.clock": ("RealClock", "SimulatedClock"),
    "decision.agent": ("Agent",),
    "decision.arbiters.base": ("Arbiter",),
    "decision.expert": ("Experience", "Expert", "Proposal", "Setup", "Situation"),
    "decision.solvers": ("Solution", "evaluate_policy", "policy_iteration", "solve", "value_iteration"),
    "decision.value_expert": ("Valuer",),
    "decision.learners.actor_critic": ("TdZero",),
    "experiments.environment": ("Environment",),
    "experiments.experiment": ("run_experiment",),
    "scenario.code_registry": ("procedure",),
    "robots.skill_adapters": ("Stopped",),
    "robots.skill_failures": ("fails_on",),
    "common.errors": ("FailureError", "HabitreeError", "InputError", "LimitError", "NoPlanError"),
    "robots.world": ("HumanChoice", "Percept", "Result", "Skill", "World", "WorldSettings"),
    "scenario.loader": ("Scenario", "load"),
    "trees.intention": ("Goal", "Progress"),
}


def __getattr__(name: str) -> Any:
    """Import the module that exports `name` on first access, so that `import habitree` is fast."""
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f"habitree.{module}"), name)
    raise AttributeError(f"module 'habitree' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(name for names in _EXPORTS.values() for name in names)
