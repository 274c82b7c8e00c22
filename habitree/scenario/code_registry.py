"""Registration of skills and procedures passed from Python, as overrides of the scenario document."""

from collections.abc import Callable, Sequence
from typing import Any

from habitree.common.errors import InputError
from habitree.common.plugins import check_synchronous
from habitree.domains.formats.yaml.document import Document, Override
from habitree.domains.formats.yaml.nodes import Node
from habitree.robots.world import SKILL_METHODS


def procedure[F: Callable[..., Any]](**keys: Any) -> Callable[[F], F]:
    """Decorate a generator function as the body of a procedure, for `load(procedures=...)`.

    Args:
        **keys: The procedure's keys as in YAML, such as `on`, `when` and `priority`.

    Returns:
        A decorator that records `keys` on the function and returns the same function.
    """

    def decorate(function: F) -> F:
        function.__dict__["procedure_keys"] = keys
        return function

    return decorate


class CodeRegistry:
    """The code passed to `load`. The constructor raises InputError if a function is unnamed or of no supported form.

    Attributes:
        objects: The Python objects, by generated reference.
        overrides: Document overrides that refer to those objects.
    """

    def __init__(
        self, skills: Sequence[Callable[..., Any]], procedures: Sequence[Callable[..., Any]], sense: Any
    ) -> None:
        self.objects: dict[str, Any] = {}
        self.overrides: list[Override] = []
        self._has_world = bool(skills or sense)
        if unnamed := [code for code in (*skills, *procedures) if not hasattr(code, "__name__")]:
            raise InputError(f"{unnamed[0]!r} has no __name__ attribute; wrap it in a function")
        check_synchronous("sense", sense, allows_coroutine=True)
        for body in procedures:
            check_synchronous(f"the procedure {body.__name__}", body)
        for skill in skills:
            check_synchronous(f"the skill {skill.__name__}", skill, SKILL_METHODS, allows_coroutine=True)
            self._add_override(f"world.skills.{skill.__name__}", self._register_code(skill), f"skill {skill.__name__}")
        if sense:
            self._add_override("world.sense", self._register_code(sense), "sense")
        for body in procedures:
            keys = {**getattr(body, "procedure_keys", {}), "python": self._register_code(body)}
            self._add_override(f"procedures.{body.__name__}", keys, f"procedure {body.__name__}")

    def set_default_world_kind(self, document: Document) -> None:
        """Default `world.kind` in `document` to `python` if skills or `sense` were passed."""
        world = document.root.get_child("world")
        if self._has_world and world and isinstance(world.value, dict):
            world.value.setdefault("kind", Node("python", world.location))

    def _register_code(self, code: Any) -> str:
        reference = f"given:code{len(self.objects)}"
        self.objects[reference] = code
        return reference

    def _add_override(self, key: str, value: Any, origin: str) -> None:
        self.overrides.append(Override.from_value(key, value)._replace(flag=origin))
