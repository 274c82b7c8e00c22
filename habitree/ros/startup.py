"""Creates a node from ROS command-line arguments, and reads its parameters."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import rclpy
from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.lifecycle import LifecycleNode

from habitree.common.errors import InputError, describe_unknown
from habitree.domains.formats.yaml.document import Override
from habitree.ros.transport import init_without_shared_memory, uses_shared_memory

LIBRARY_PREFIXES = (
    "use_sim_time",
    "start_type_description_service",
    "qos_overrides",
    "setup_timeout",
    "default_snapshot_",
)
"""The name prefixes of the parameters of rclpy and py_trees_ros."""


@contextmanager
def start_node(name: str, arguments: Sequence[str], is_managed: bool) -> Iterator[Any]:
    """Create the process's node, and shut rclpy down after the block.

    Args:
        name: The node's default name.
        arguments: The ROS command-line arguments.
        is_managed: Whether to create a lifecycle node.

    Yields:
        The node.

    Raises:
        InputError: If rclpy cannot create the node.
    """
    try:
        with init_without_shared_memory(arguments):
            node = LifecycleNode(name) if is_managed else rclpy.create_node(name)
    except Exception as error:  # rclpy's exceptions have no common base class
        raise InputError(f"cannot start a ROS node with {' '.join(arguments)!r}: {error}") from None
    if uses_shared_memory(os.getpid()):
        node.get_logger().warning(
            "the Fast DDS configuration enables shared memory, whose locks can delay the command watchdog by "
            "seconds: use a profile with UDP only, and ROS_AUTOMATIC_DISCOVERY_RANGE other than LOCALHOST"
        )
    node.add_on_set_parameters_callback(_reject_clock_change)
    try:
        yield node
    finally:
        rclpy.try_shutdown()


def read_parameters(
    node: Any, defaults: dict[str, Any], flags: dict[str, Any], scenario_keys: Collection[str]
) -> tuple[dict[str, Any], list[Override]]:
    """Validate and declare the node's parameters.

    Args:
        node: The node.
        defaults: The default value of each of the node's own parameters.
        flags: The command-line values, which take precedence.
        scenario_keys: The top-level scenario keys. A dotted parameter name under one of them overrides the scenario.

    Returns:
        The values of the node's own parameters, and the scenario overrides.

    Raises:
        InputError: If a parameter has the wrong type or is out of range.
    """
    # rclpy has no public way to list the overrides without declaring them all, including py_trees_ros's.
    supplied = {name: parameter.value for name, parameter in node._parameter_overrides.items()}
    supplied |= {name: str(value) if isinstance(value, Path) else value for name, value in flags.items()}
    values, overrides = dict(defaults), []
    for name, value in supplied.items():
        if name in defaults:
            expected_type = type(defaults[name])
            if type(value) is not expected_type and (expected_type, type(value)) != (float, int):
                raise InputError(f"the parameter {name} must be of type {expected_type.__name__}, found {value!r}")
            if expected_type is float and not value > 0:
                raise InputError(f"the parameter {name} must be greater than 0, found {value!r}")
            values[name] = expected_type(value)
        elif name.partition(".")[0] in scenario_keys:
            builtin_value = value if isinstance(value, str | int | float) else list(value)
            overrides.append(Override.from_value(name, builtin_value)._replace(flag=f"the parameter {name}"))
        elif not name.startswith(LIBRARY_PREFIXES):  # not an error: `/**` in a file also matches other nodes
            node.get_logger().warning(describe_unknown("parameter", name, [*defaults, *scenario_keys]))
    for name, value in {**{override.key: supplied[override.key] for override in overrides}, **values}.items():
        node.declare_parameter(name, value, ParameterDescriptor(read_only=True), ignore_override=True)
    return values, overrides


def _reject_clock_change(parameters: list[Any]) -> Any:
    if any(parameter.name == "use_sim_time" for parameter in parameters):
        return SetParametersResult(successful=False, reason="use_sim_time can only be set at start-up")
    return SetParametersResult(successful=True)
