"""Names the source of fact changes, such as a topic or a script, for the history of a fact."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

change_source: ContextVar[str] = ContextVar("change_source", default="")


@contextmanager
def attribute_changes(source: str) -> Iterator[None]:
    """Attribute to `source` the fact changes that the block or the decorated function makes or queues."""
    token = change_source.set(source)
    try:
        yield
    finally:
        change_source.reset(token)
