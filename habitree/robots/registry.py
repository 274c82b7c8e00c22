"""Registry of the world kinds."""

from habitree.common.plugins import PluginRegistry

WORLDS = PluginRegistry(
    "world",
    {
        "symbolic": "habitree.robots.worlds.symbolic:SymbolicWorld",
        "table": "habitree.robots.worlds.transition_table:TableWorld",
        "arena": "habitree.robots.worlds.arena:ArenaWorld",
        "conveyor": "habitree.robots.worlds.conveyor:ConveyorWorld",
        "tabletop": "habitree.robots.tabletop.world:TabletopWorld",
        "feeder": "habitree.robots.tabletop.feeder:FeederWorld",
        "python": "habitree.robots.worlds.python:PythonWorld",
        "gymnasium": "habitree.robots.worlds.gymnasium_env:GymnasiumWorld",
        "turtlebot": "habitree.robots.turtlebot.world:TurtlebotWorld",
        "ros": "habitree.ros.world:RosWorld",
    },
)
