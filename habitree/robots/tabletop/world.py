"""Factory of the `tabletop` world. Loading a scenario imports this module, so it must not import MuJoCo."""

from typing import Any

from habitree.robots import mujoco_utils
from habitree.robots.tabletop.settings import TabletopSettings
from habitree.robots.world import World, WorldSetup


class TabletopWorld(World):
    """Constructing this class returns a `ConveyorSceneWorld` if `world.belt` is set, else a `TableSceneWorld`."""

    Settings = TabletopSettings
    simulated = True

    def __new__(cls, setup: WorldSetup) -> Any:
        mujoco_utils.require_mujoco("tabletop", "mink")
        from habitree.robots.tabletop.conveyor_scene import ConveyorSceneWorld
        from habitree.robots.tabletop.table_scene import TableSceneWorld

        return ConveyorSceneWorld(setup) if setup.settings.belt else TableSceneWorld(setup)
