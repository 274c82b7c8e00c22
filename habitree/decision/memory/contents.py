"""The decoded contents of a memory file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from habitree.domains.learnt import Tables


@dataclass(frozen=True)
class Part:
    """The tables of one expert, arbiter or world, with process-independent states and actions.

    A part is loaded only into a component with the same `name`, `kind` and task digest. `domain` holds the digests from
    which later edits of the domain are detected.
    """

    name: str
    kind: str
    task_digest: str
    domain: Mapping[str, Any]
    tables: Tables

    @property
    def key(self) -> tuple[str, str, str]:
        """The name, kind and task digest, which identify the part."""
        return self.name, self.kind, self.task_digest


@dataclass(frozen=True)
class Contents:
    """The contents of a memory file. `metadata` describes its owner, under the key `scenario` or `agent`."""

    metadata: Mapping[str, Any]
    parts: Sequence[Part]
