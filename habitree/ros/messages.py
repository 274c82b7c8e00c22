"""Looks up interface types by name, and creates messages from built-in data.

Every value is validated here, because rclpy aborts the process on a field of the wrong type.
"""

import ast
import math
import re
from array import array
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from rclpy.exceptions import NameValidationException
from rosidl_parser.definition import AbstractGenericString, AbstractNestedType, NamespacedType

from habitree.common.errors import InputError, describe_unknown
from habitree.ros.expressions import EvaluationError, to_bool, to_number, to_text
from habitree.ros.templates import Placeholder, list_expressions

TIME_TYPE_NAMES = ("Time", "Duration")


def is_installed(package: str) -> bool:
    """Return whether the Python `package` can be imported."""
    return find_spec(package) is not None


def is_message(value: Any) -> bool:
    """Return whether `value` is a ROS message."""
    return hasattr(type(value), "SLOT_TYPES")


def get_type_name(message_type: Any) -> str:
    """Return the full name of the class `message_type`, such as `std_msgs/msg/String`."""
    return "/".join([*message_type.__module__.split(".")[:2], message_type.__name__])


@contextmanager
def report_rclpy_errors() -> Iterator[None]:
    """Raise InputError if rclpy refuses an endpoint, whose name may be too long or in use with another type."""
    try:
        yield
    except (NameValidationException, RuntimeError, ValueError) as error:
        raise InputError(" ".join(str(error).split())[:300]) from None


def find_type(name: str) -> Any:
    """Import an interface type.

    Args:
        name: Its full name, such as `std_msgs/msg/String`.

    Returns:
        The type's class.

    Raises:
        InputError: If the package is not installed or lacks the type.
    """
    package, category, type_name = name.split("/")
    try:
        module = import_module(f"{package}.{category}")
    except ImportError:
        raise InputError(f"{name} is not installed: install {package}, and source its workspace") from None
    if not hasattr(module, type_name):
        type_names = [attribute for attribute in vars(module) if attribute[0].isupper()]
        raise InputError(describe_unknown(f"type in {package}/{category}", type_name, type_names))
    return getattr(module, type_name)


def create_message(message_type: Any, data: Any, path: str = "") -> Any:
    """Create a message. A field whose value is a `Placeholder` keeps its default.

    Args:
        message_type: The message's class.
        data: A mapping of field values, a message to copy, or seconds for a Time or a Duration.
        path: The field path of a nested message, for error messages.

    Returns:
        The message.

    Raises:
        EvaluationError: If a field is unknown or a value does not fit its field.
    """
    message, slots, prefix = message_type(), _get_slots(message_type), f"{path}: " if path else ""
    if isinstance(data, Placeholder):
        return message
    if is_copy := isinstance(data, message_type):
        data = {name: getattr(data, name) for name in slots}
    elif is_message(data):
        raise EvaluationError(f"{prefix}expected a {get_type_name(message_type)}, found a {get_type_name(type(data))}")
    elif message_type.__name__ in TIME_TYPE_NAMES and not isinstance(data, dict):
        seconds, nanoseconds = divmod(round(_convert_primitive("double", data, path) * 1e9), 10**9)
        data = {"sec": seconds, "nanosec": nanoseconds}
    if not isinstance(data, dict):
        expected = f"the fields of a {message_type.__name__} ({', '.join(slots)})"
        raise EvaluationError(f"{prefix}expected {expected}, found {data!r:.200}")
    for name, value in data.items():
        if name not in slots:
            raise EvaluationError(prefix + describe_unknown("field", str(name), slots))
        field_path = f"{path}.{name}".lstrip(".")
        if is_copy and _is_valid_as_is(slots[name], value, getattr(message, name)):
            setattr(message, name, value)
        elif value is not None and (field_value := _convert_field(slots[name], value, field_path)) is not None:
            setattr(message, name, field_value)
    return message


def convert_to_builtin(value: Any) -> Any:
    """Return `value` with each message as a mapping of its fields, and each array as a list."""
    if is_message(value):
        value = {name: getattr(value, name) for name in value.get_fields_and_field_types()}
    if isinstance(value, dict):
        return {str(key): convert_to_builtin(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [convert_to_builtin(item) for item in value]
    if isinstance(value, bytes):
        return value[0] if len(value) == 1 else list(value)
    return value.tolist() if hasattr(value, "tolist") else value


def check_fields(template: Any, message_types: Mapping[str, Any]) -> Any:
    """Check the field names that the expressions of a template read from messages.

    Args:
        template: A parsed template.
        message_types: The class of each variable that holds a message.

    Returns:
        The message class of the last expression's value or items, or None if it is unknown.

    Raises:
        InputError: If a message type lacks a field.
    """
    value_type = None
    for expression in list_expressions(template):
        try:
            value_type = _infer_type(expression.tree, message_types)
        except InputError as error:
            raise InputError(f"{expression.source}: {error}") from None
    return value_type


def _infer_type(node: ast.AST, types: Mapping[str, Any]) -> Any:
    match node:
        case ast.Name(name):
            return types.get(name)
        case ast.GeneratorExp(item, [loop]) | ast.ListComp(item, [loop]) if isinstance(loop.target, ast.Name):
            loop_types = {**types, loop.target.id: _infer_type(loop.iter, types)}
            return [_infer_type(part, loop_types) for part in (*loop.ifs, item)][-1]
        case ast.Attribute(container, name) if parent_type := _infer_type(container, types):
            if not hasattr(parent_type, name):
                raise InputError(describe_unknown(f"field of {parent_type.__name__}", name, _get_slots(parent_type)))
            slot = _get_slots(parent_type).get(name)
            return _get_message_type(getattr(slot, "value_type", slot))
        case ast.Attribute():
            return None
    part_types = [_infer_type(part, types) for part in ast.iter_child_nodes(node)]
    return part_types[0] if isinstance(node, ast.Subscript) else None


def _is_valid_as_is(slot: Any, value: Any, default: Any) -> bool:
    """Return whether a copied field needs no conversion: a numeric array, which may be large, or a NaN or infinity."""
    if type(value) is not type(default):
        return False
    if isinstance(value, array):
        return bool(value.typecode == default.typecode and len(value) <= getattr(slot, "maximum_size", math.inf))
    if hasattr(value, "dtype"):
        return bool((value.dtype, value.shape) == (default.dtype, default.shape) and value.flags.c_contiguous)
    return isinstance(value, float) and not math.isfinite(value)


def _get_slots(message_type: Any) -> dict[str, Any]:
    return dict(zip(message_type.get_fields_and_field_types(), message_type.SLOT_TYPES, strict=True))


def _get_message_type(slot: Any) -> Any:
    return find_type("/".join([*slot.namespaces, slot.name])) if isinstance(slot, NamespacedType) else None


def _convert_field(slot: Any, value: Any, path: str) -> Any:
    if isinstance(value, Placeholder):
        return None
    if isinstance(slot, AbstractNestedType):
        value = value.tolist() if hasattr(value, "tolist") else value
        if not isinstance(value, list | tuple | bytes):
            raise EvaluationError(f"{path}: expected a list, found {value!r:.200}")
        if len(value) != getattr(slot, "size", len(value)):
            raise EvaluationError(f"{path}: expected {slot.size} items, found {len(value)}")
        if len(value) > getattr(slot, "maximum_size", math.inf):
            raise EvaluationError(f"{path}: expected at most {slot.maximum_size} items, found {len(value)}")
        items = [_convert_field(slot.value_type, item, f"{path}[{index}]") for index, item in enumerate(value)]
        return None if any(item is None for item in items) else items
    if message_type := _get_message_type(slot):
        return create_message(message_type, value, path)
    value = convert_to_builtin(value) if isinstance(value, bytes) or hasattr(value, "dtype") else value
    if not isinstance(value, str | int | float):
        raise EvaluationError(f"{path}: expected a single value, found {value!r:.200}")
    if not isinstance(slot, AbstractGenericString):
        return _convert_primitive(slot.typename, value, path)
    if re.search("[\ud800-\udfff]", to_text(value)):
        raise EvaluationError(f"{path}: expected valid Unicode, found {value!r:.200}")
    if (byte_count := len(to_text(value).encode())) > getattr(slot, "maximum_size", math.inf):
        raise EvaluationError(f"{path}: expected at most {slot.maximum_size} bytes, found {byte_count}")
    return to_text(value)


def _convert_primitive(typename: str, value: Any, path: str) -> Any:
    if typename == "boolean":
        if isinstance(value, str) and value.lower() not in ("true", "false"):
            raise EvaluationError(f"{path}: expected true or false, found {value!r}")
        return to_bool(value)
    try:
        amount = int(value) if isinstance(value, str) and re.fullmatch(r"[-+]?[0-9]{1,20}", value) else to_number(value)
    except EvaluationError as error:
        raise EvaluationError(f"{path}: {error}") from None
    if typename in ("float", "double"):
        if not abs(amount) <= (3.4e38 if typename == "float" else 1e290):
            raise EvaluationError(f"{path}: expected a finite number that fits a {typename}, found {amount}")
        return float(amount)
    width = int(typename.partition("int")[2] or 8)
    minimum = -(2 ** (width - 1)) if typename.startswith("int") else 0
    if not minimum <= amount < minimum + 2**width or amount != int(amount):
        raise EvaluationError(f"{path}: expected an integer from {minimum} to {minimum + 2**width - 1}, found {value}")
    return bytes([int(amount)]) if typename == "octet" else int(amount)
