"""Validators for the points, poses and walls of a YAML file."""

from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field, PlainValidator

from habitree.robots.turtlebot.base import Point, Pose

MAX_COORDINATE = 1e7  # metres from the origin, enough for UTM coordinates

Wall = tuple[float, ...]
"""Two opposite corners: x, y, x, y."""


class Target(NamedTuple):
    """A target position, with an optional final heading."""

    x: float
    y: float
    yaw: float | None = None

    @property
    def point(self) -> Point:
        return self.x, self.y


def _parse_numbers(value: Any, expected_format: str, *allowed_counts: int) -> list[float]:
    try:
        numbers = [float(number) for number in value] if isinstance(value, list | tuple) else []
    except (TypeError, ValueError):
        numbers = []
    if len(numbers) not in allowed_counts or not all(abs(number) <= MAX_COORDINATE for number in numbers):
        source_text = str(value).replace("'", "")  # the YAML reader returns numbers as strings
        raise ValueError(f"expected the numbers {expected_format}, found {source_text[:60]}")
    return numbers


def _parse_goal(value: Any) -> Point | tuple[()]:
    if str(value).lower() == "none":
        return ()
    x, y = _parse_numbers(value, "[x, y], or none", 2)
    return x, y


def _wrap_single_item(value: Any) -> Any:
    return [value] if isinstance(value, list) and value and not isinstance(value[0], list) else value


OriginField = Annotated[Pose, PlainValidator(lambda value: Pose(*_parse_numbers(value, "[x, y, yaw]", 3)))]
TargetField = Annotated[
    Target, PlainValidator(lambda value: Target(*_parse_numbers(value, "[x, y] or [x, y, yaw]", 2, 3)))
]
TargetListField = Annotated[list[TargetField], BeforeValidator(_wrap_single_item), Field(min_length=1, max_length=1000)]
GoalField = Annotated[Point | tuple[()] | None, PlainValidator(_parse_goal)]
"""None if the key is absent, and an empty tuple for `goal: none`."""

_Wall = Annotated[Wall, PlainValidator(lambda value: tuple(_parse_numbers(value, "[x, y, x, y] of two corners", 4)))]
WallListField = Annotated[list[_Wall], BeforeValidator(_wrap_single_item), Field(max_length=1000)]
