"""Message templates: YAML field values in which `$(expression)` marks a computed value."""

import ast
import re
from collections.abc import Collection, Iterator
from typing import Any

from habitree.common.errors import InputError
from habitree.ros.expressions import Expression, Variables, to_text


class Placeholder:
    """A string with embedded expressions. If it is a single expression, the value keeps its type."""

    def __init__(self, parts: list[str | Expression]) -> None:
        self._parts = parts
        self.expressions = [part for part in parts if isinstance(part, Expression)]

    def __call__(self, variables: Variables) -> Any:
        values = [part if isinstance(part, str) else part(variables) for part in self._parts]
        return values[0] if len(values) == 1 else "".join(map(to_text, values))

    def substitute_expressions(self, text: str) -> str:
        """Return the string with `text` in place of each expression."""
        return "".join(part if isinstance(part, str) else text for part in self._parts)


def parse_template(source: Any, variable_names: Collection[str]) -> Any:
    """Parse a template.

    Args:
        source: The YAML value.
        variable_names: The variables that its expressions may use.

    Returns:
        The same structure, with dotted keys expanded and a `Placeholder` for each string that has an expression.

    Raises:
        InputError: If an expression is invalid or a field is given twice.
    """
    if isinstance(source, list):
        return [parse_template(item, variable_names) for item in source]
    if isinstance(source, dict):
        nested: dict[str, Any] = {}
        for key, value in source.items():
            _set_nested(nested, key.split("."), parse_template(value, variable_names))
        return nested
    if isinstance(source, str) and "$(" in source:
        return Placeholder([part for part in _split_expressions(source, variable_names) if part])
    return source


def fill_template(template: Any, variables: Variables) -> Any:
    """Return `template` with each `Placeholder` evaluated for `variables`, or raise EvaluationError."""
    if isinstance(template, list):
        return [fill_template(item, variables) for item in template]
    if isinstance(template, dict):
        return {key: fill_template(value, variables) for key, value in template.items()}
    return template(variables) if isinstance(template, Placeholder) else template


def list_expressions(template: Any) -> list[Expression]:
    """Return the expressions of every `Placeholder` in `template`."""
    if isinstance(template, list | dict):
        parts = template.values() if isinstance(template, dict) else template
        return [expression for part in parts for expression in list_expressions(part)]
    return template.expressions if isinstance(template, Placeholder) else []


def find_variables(template: Any) -> set[str]:
    """Return the names that the expressions of `template` read."""
    nodes = (node for expression in list_expressions(template) for node in ast.walk(expression.tree))
    return {node.id for node in nodes if isinstance(node, ast.Name)}


def _set_nested(nested: dict[str, Any], path: list[str], value: Any) -> None:
    key, value = path[0], {".".join(path[1:]): value} if path[1:] else value
    if not isinstance(nested.get(key, {}), dict) or (key in nested and not isinstance(value, dict)):
        raise InputError(f"the field {key!r} is given twice")
    if isinstance(value, dict):
        inner = nested.setdefault(key, {})
        for name, part in value.items():
            _set_nested(inner, name.split("."), part)
    else:
        nested[key] = value


def _split_expressions(source: str, variable_names: Collection[str]) -> Iterator[str | Expression]:
    while "$(" in source:
        prefix, _, rest = source.partition("$(")
        depth = 1
        for token in re.finditer(r"""[()]|'[^']*'|"[^"]*\"""", rest):
            depth += {"(": 1, ")": -1}.get(token[0], 0)
            if not depth:
                break
        else:
            raise InputError(f"the parenthesis of $({rest[:40]} is never closed")
        yield from (prefix, Expression(rest[: token.start()], variable_names))
        source = rest[token.end() :]
    yield source
