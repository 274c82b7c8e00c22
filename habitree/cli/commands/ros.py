"""The `habitree ros` command, which runs a scenario or its simulated robot as a ROS 2 node."""

import signal
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import Any

import click

from habitree.cli.commands import run
from habitree.common.errors import InputError

MISSING_ROS_MESSAGE = """rclpy is missing, so habitree cannot reach ROS 2 ({}).
Install ROS 2 Jazzy (https://docs.ros.org/en/jazzy/Installation.html), run `source /opt/ros/jazzy/setup.bash`,
and install habitree with that Python, in a venv made with --system-site-packages. docs/ros.md has the steps."""
FLAG_DEFAULTS = {
    "seed": 0,
    "memory": "",
    "journal": "",
    "trace": "",
    "record": "",
    "view": False,
    "control": False,
    "host": "127.0.0.1",
    "port": 0,
}
"""The flags that are also parameters of the node."""
NODE_PARAMETERS = {"autostart": True, "paused": False, "give_up_after": 30.0}


class _RosCommand(click.Command):
    """A command that stores the arguments from `--ros-args` to `--`, or to the end, in `ctx.meta["ros"]`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        own_arguments: list[str] = []
        ctx.meta["ros"], is_ros = [], False
        for argument in args:
            is_ros |= argument == "--ros-args"
            (ctx.meta["ros"] if is_ros else own_arguments).append(argument)
            is_ros &= argument != "--"
        return super().parse_args(ctx, own_arguments)


@click.command(cls=_RosCommand, params=[flag for flag in run.command.params[1:] if flag.name != "speed"])
@click.argument("scenario", required=False, metavar="SCENARIO [--ros-args ...]")
@click.option("--simulator", is_flag=True, help="Simulate the scenario's TurtleBot in MuJoCo, and publish /clock.")
@click.option("--speed", type=click.FloatRange(0, min_open=True), metavar="TIMES", help="Maximum real-time factor.")
@click.pass_context
def command(ctx: click.Context, /, scenario: str | None, simulator: bool, speed: float | None, **flags: Any) -> None:
    """Run SCENARIO as a ROS 2 node."""
    try:
        import_module("rclpy.node")  # also fails if ROS was built for another Python version
    except ImportError as error:
        raise InputError(MISSING_ROS_MESSAGE.format(str(error).splitlines()[0])) from None
    from habitree.ros.startup import read_parameters, start_node
    from habitree.scenario.loader import ScenarioFile

    if speed and not simulator:
        raise InputError("--speed is for the --simulator; the executive follows it with -p use_sim_time:=true")
    explicit_flags = {
        name for name in flags if ctx.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE
    }
    if simulator and explicit_flags - {"seed", "settings", "as_json"}:
        raise InputError("the --simulator takes only --seed, --set and --speed; give the other flags to the executive")
    defaults = {"seed": 0, "speed": 1.0} if simulator else {**FLAG_DEFAULTS, **NODE_PARAMETERS}
    with start_node("simulator" if simulator else "habitree", ctx.meta["ros"], is_managed=not simulator) as node:
        flag_values = {name: flags[name] for name in explicit_flags.intersection(defaults)}
        flag_values |= {name: value for name, value in (("scenario", scenario), ("speed", speed)) if value}
        values, overrides = read_parameters(node, {**defaults, "scenario": ""}, flag_values, ScenarioFile.model_fields)
        if not values["scenario"]:
            raise InputError("name a SCENARIO, or set the parameter `scenario`")
        loaded_scenario = run.load_with_flags(values["scenario"], flags, overrides)
        if simulator:
            from habitree.ros.simulator import SimulatorNode

            signal.signal(signal.SIGTERM, signal.default_int_handler)
            SimulatorNode(node, loaded_scenario, values["seed"], values["speed"]).run()
        else:
            from habitree.ros.clock import RosClock
            from habitree.ros.default_journal import create_journal_path, delete_finished_journal
            from habitree.ros.node import ExecutiveNode

            for name, default in FLAG_DEFAULTS.items():
                flags[name] = (Path(values[name]) if values[name] else None) if default == "" else values[name]
            if is_default_journal := values["journal"] == "auto":
                flags["journal"] = create_journal_path(node.get_fully_qualified_name(), loaded_scenario.source)
            elif values["journal"] == "none":  # `ros2 launch` refuses an empty argument
                flags["journal"] = None
            clock = RosClock(node, loaded_scenario.settings.executive.period)
            flags["other_input_paths"] = [
                Path(value) for option, value in pairwise(ctx.meta["ros"]) if option == "--params-file"
            ]
            parameters = {name: values[name] for name in NODE_PARAMETERS}

            @contextmanager
            def serve_executive(executive: Any) -> Iterator[None]:
                with (
                    delete_finished_journal(executive, flags["journal"]) if is_default_journal else nullcontext(),
                    closing(ExecutiveNode(executive, clock, **parameters)),
                ):
                    yield

            run.run_scenario(loaded_scenario, clock=clock, node_context=serve_executive, **flags)
