"""Finds the objects that a goal has yet to use, so that it fails as soon as one of them is removed."""

from collections.abc import Iterator, Set
from dataclasses import fields, is_dataclass

from py_trees.behaviour import Behaviour

from habitree.behaviours.nodes.base import INVALID, RUNNING
from habitree.behaviours.nodes.step_tree import StepTree
from habitree.domains.logic.expressions import Term
from habitree.domains.logic.state import Binding
from habitree.domains.model.statements import Statement

_SOURCE_ATTRIBUTE = "habitree_source"


def record_source(node: Behaviour, statement: Statement, binding: Binding) -> None:
    """Record that `node` executes `statement` under `binding`."""
    setattr(node, _SOURCE_ATTRIBUTE, (statement, binding))


def collect_objects(statement: Statement, binding: Binding) -> set[str]:
    """Return the objects that `statement` and its nested statements name under `binding`."""
    return {binding.get(term, term) for each in statement.walk_statements() for term in _iterate_terms(each)}


def find_needed_object(root: Behaviour, removed: Set[str]) -> str | None:
    """Return one of the objects `removed` in this tick that an unfinished statement below `root` names, or None.

    The running steps that use one fail first. If instead such a step's skill has just ended, the removal counts as the
    result of that step, and the object is not returned.
    """
    steps = [node for node in root.iterate() if isinstance(node, StepTree) and node.find_removed_argument()]
    consumed = {name for step in steps if step.has_just_completed for name in step.step.call[1:]}
    needed = min(_iterate_unfinished_objects(root, removed - consumed), default=None)
    for step in steps if needed else ():
        step.poll_step()
    return needed


def _iterate_unfinished_objects(node: Behaviour, candidates: Set[str]) -> Iterator[str]:
    statement, binding = getattr(node, _SOURCE_ATTRIBUTE, (None, Binding()))
    if statement and node.status is INVALID:
        yield from collect_objects(statement, binding) & candidates
    elif node.status in (INVALID, RUNNING):
        yield from {binding.get(term, term) for term in _iterate_terms(statement)} & candidates
        for child in node.children:
            yield from _iterate_unfinished_objects(child, candidates)


def _iterate_terms(part: object) -> Iterator[str]:
    """Yield the objects and variables in a statement, an effect or an expression, without nested statements."""
    if isinstance(part, Term):
        yield part.name
    elif is_dataclass(part):
        for name, value in ((field.name, getattr(part, field.name)) for field in fields(part)):
            if name in ("call", "pattern"):
                yield from value[1:]
            elif name not in ("body", "source"):
                for item in value if isinstance(value, tuple) else [value]:
                    yield from _iterate_terms(item)
