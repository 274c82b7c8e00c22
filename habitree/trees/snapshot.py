"""Serializes a behaviour tree to plain data, and formats that as text or Graphviz DOT."""

from collections.abc import Container
from typing import Any

from py_trees import composites, decorators
from py_trees.behaviour import Behaviour

from habitree.behaviours.nodes.step_tree import StepTree
from habitree.common.formatting import make_printable
from habitree.trees.intention import Intention

Node = dict[str, Any]
"""`name`, `kind`, `status`, and where they apply `message`, `visited`, `agents` and `children`."""

_KINDS = {
    composites.Sequence: "sequence",
    composites.Selector: "selector",
    composites.Parallel: "parallel",
    composites.Composite: "decorator",
    decorators.Decorator: "decorator",
}
_KIND_SYMBOLS = {"sequence": "{-}", "selector": "{o}", "parallel": "/_/", "decorator": "-^-", "leaf": "-->"}
_STATUS_MARKS = {"RUNNING": " [*]", "SUCCESS": " [✓]", "FAILURE": " [✕]", "INVALID": ""}
_SHAPES = {"sequence": "box", "selector": "octagon", "parallel": "parallelogram"}
_FILL_COLOURS = {"RUNNING": "lightblue", "SUCCESS": "palegreen", "FAILURE": "lightcoral", "INVALID": "white"}


def serialize_tree(behaviour: Behaviour, visited: Container[Behaviour] = ()) -> Node:
    """Return `behaviour` and its descendants as nested dictionaries, marking the `visited` nodes."""
    kind = next((name for base, name in _KINDS.items() if isinstance(behaviour, base)), "leaf")
    node: Node = {"name": behaviour.name, "kind": kind, "status": behaviour.status.value}
    if behaviour.feedback_message:
        node["message"] = str(behaviour.feedback_message)
    if behaviour in visited:
        node["visited"] = True
    if isinstance(behaviour, StepTree | Intention):
        node["agents"] = behaviour.step.agents if isinstance(behaviour, StepTree) else behaviour.assigned_robots
    # The children of a step are included only while it is running.
    if behaviour.children and not (isinstance(behaviour, StepTree) and behaviour.record is None):
        node["children"] = [serialize_tree(child, visited) for child in behaviour.children]
    return node


def format_text(node: Node, depth: int = 0) -> str:
    """Return one line per node, indented from `depth`, with the symbols of py_trees' display."""
    line = f"{_KIND_SYMBOLS[node['kind']]} {node['name']}{_STATUS_MARKS[node['status']]}"
    line += f" -- {node['message']}" if "message" in node else ""
    children = (format_text(child, depth + 1) for child in node.get("children", ()))
    return "\n".join(["    " * depth + make_printable(line), *children])


def format_dot(root: Node) -> str:
    """Return the tree in DOT format. Node identifiers are indices, so a name occurs only as a quoted label."""
    lines, nodes = ["digraph tree {", "  ordering=out;", "  node [style=filled];"], [root]
    for index, node in enumerate(nodes):
        label = node["name"].replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;").replace("\n", " ")
        shape = _SHAPES.get(node["kind"], "ellipse")
        lines.append(f'  n{index} [label="{label}", shape={shape}, fillcolor={_FILL_COLOURS[node["status"]]}];')
        for child in node.get("children", ()):
            lines.append(f"  n{index} -> n{len(nodes)};")
            nodes.append(child)
    return "\n".join([*lines, "}"])
