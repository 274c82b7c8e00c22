"""Settings and factory of the `feeder` world. Loading a scenario imports this module, so it must not import MuJoCo."""

from typing import Any

from pydantic import Field

from habitree.domains.formats.yaml.document import Document
from habitree.domains.model.problem import Problem
from habitree.robots import mujoco_utils
from habitree.robots.world import World, WorldSettings, WorldSetup

FACT_ARITIES = {"feeding": 0, "on_table": 1, "holding": 1}
SKILL_ARITIES = {"close_on": 1, "open_over_bin": 0}


class FeederSettings(WorldSettings):
    """Settings of the `feeder` world: `count` boxes arrive in each mission, one every `interval` seconds."""

    count: int = Field(default=12, ge=0)
    interval: float = Field(default=4.0, gt=0)

    @property
    def provides_rewards(self) -> bool:
        return False

    def prepare_problem(self, problem: Problem, document: Document) -> Problem:
        if any(name not in problem.facts or len(problem.facts[name]) != arity for name, arity in FACT_ARITIES.items()):
            document.report_error(("world", "kind"), "a feeder world needs the facts of `include: arrivals`")
        for action in problem.actions.values():
            if SKILL_ARITIES.get(action.skill_name) != action.skill_arity:
                cause = "a feeder world has only the skills close_on(pose) and open_over_bin"
                document.report_error(("actions", action.name), cause)
        return problem


class FeederWorld(World):
    """Constructing this class returns a `FeederSceneWorld`."""

    Settings = FeederSettings
    simulated = True

    def __new__(cls, setup: WorldSetup) -> Any:
        mujoco_utils.require_mujoco("feeder", "mink")
        from habitree.robots.tabletop.feeder_scene import FeederSceneWorld

        return FeederSceneWorld(setup)
