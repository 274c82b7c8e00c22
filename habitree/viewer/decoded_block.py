"""Decodes the messages of one block on demand."""

import json
from collections.abc import Container, Iterator, Sequence
from functools import cached_property
from typing import Any

from habitree.trees.telemetry.blocks import BlockInfo, Message, apply_fact_changes, is_failure

Json = dict[str, Any]


class DecodedBlock:
    """The frames, facts and events in the `messages` of the block `info`. Frames are numbered within the run."""

    def __init__(self, info: BlockInfo, messages: Sequence[Message]) -> None:
        self.info = info
        self._messages = messages

    @cached_property
    def frames(self) -> list[Json]:
        """The frames, each with its `number`."""
        decoded = (json.loads(data) for kind, data in self._messages if kind == "frame")
        return [{**frame, "number": number} for number, frame in enumerate(decoded, self.info.first_frame)]

    def get_facts(self, frame_number: int) -> Json:
        """Return all facts at the frame `frame_number`."""
        facts: Json = json.loads(self._messages[0].data)["facts"]
        for frame in self.frames[: frame_number - self.info.first_frame + 1]:
            apply_fact_changes(facts, frame)
        return facts

    def iterate_events(self, kinds: Container[str], needles: Sequence[bytes] = ()) -> Iterator[Json]:
        """Yield the messages of `kinds`, latest first, with their `kind`, `frame`, `index` and `is_failure`.

        Only those are decoded whose JSON, in lower case, contains all of `needles`.
        """
        frame_number = self.info.first_frame + sum(message.kind == "frame" for message in self._messages)
        for index in reversed(range(len(self._messages))):
            kind, data = self._messages[index]
            frame_number -= kind == "frame"
            if kind in kinds and (not needles or all(map(data.lower().__contains__, needles))):
                event = json.loads(data)
                yield {**event, "kind": kind, "frame": frame_number, "index": index, "is_failure": is_failure(event)}
