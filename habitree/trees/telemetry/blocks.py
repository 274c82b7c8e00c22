"""Divides the messages of a run into blocks, each of which can be read alone. Live views and recordings share this.

A block starts with a checkpoint of all facts, and ends with a frame. Events and images precede the frame of their
moment. The BlockInfos are the run's index.
"""

import base64
import json
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from threading import RLock
from typing import Any, NamedTuple, Protocol

from habitree.common.errors import InputError
from habitree.trees.telemetry.run_state import RunState

BLOCK_BYTES = 256 * 2**10
CHECKPOINT_RATIO = 4  # a block is at least this many times as large as its checkpoint
CHECKPOINT_PREFIX = b'{"previous":'  # no other message starts with it
ERROR_LEVEL = 4  # of foxglove.Log
FAILURE_OUTCOMES = "failed", "refused", "unconfirmed"

_encode_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class UnreadableBlockError(InputError):
    """A block is damaged, or a live view has discarded it."""


class Message(NamedTuple):
    """The JSON `data` of a message, whose `kind` is a key of TOPICS."""

    kind: str
    data: bytes


@dataclass(slots=True)
class BlockInfo:
    """The index entry of a block. `offset`, `size` and `checksum` describe its bytes.

    `end_time`, `episode`, `reward` and `effort` are those of its last frame.
    """

    first_frame: int
    frame_count: int = 0
    start_time: float = 0.0
    end_time: float = 0.0
    episode: int = 0
    reward: float = 0.0
    effort: int = 0
    failure_count: int = 0
    scene_count: int = 0
    offset: int = 0
    size: int = 0
    checksum: int = 0

    def add_message(self, kind: str, message: dict[str, Any]) -> None:
        """Count the decoded `message` of `kind`."""
        if kind == "frame":
            self.start_time = self.start_time if self.frame_count else message["time"]
            self.end_time, self.episode = message["time"], message["episode"]
            self.reward, self.effort = message["reward"], message["effort"]
            self.frame_count += 1
        elif kind == "scene":
            self.scene_count += 1
        else:
            self.failure_count += is_failure(message)

    def list_fields(self) -> list[float]:
        """Return the arguments from which this entry can be constructed."""
        return [getattr(self, name) for name in self.__slots__]


class BlockSource(Protocol):
    """A live run or a recording, as the viewer reads it."""

    run_id: str
    scenario: str
    is_live: bool

    @property
    def note(self) -> str:
        """What is missing from the run, or an empty string."""

    def get_state(self) -> RunState:
        """Return the latest state of the run."""

    def get_current_time(self) -> float | None:
        """Return the time up to which the last frame is known to hold, if a real clock is still running."""

    def list_blocks(self) -> Sequence[BlockInfo]:
        """Return the blocks that have a frame, in order. The result does not change afterwards."""

    def read_block(self, info: BlockInfo) -> Sequence[Message]:
        """Return the messages of a block, up to the last frame that `info` counts, or raise UnreadableBlockError."""


class BlockWriter(ABC):
    """Encodes frames and images as the messages of blocks. Any thread may add them."""

    def __init__(self) -> None:
        self._blocks: list[BlockInfo] = []
        self._lock = RLock()
        self._facts: dict[str, Any] = {}
        self._size_limit = 0
        self._is_block_full = True

    def add_frame(self, frame: dict[str, Any]) -> None:
        """Append the `events` of `frame`, and then the frame."""
        with self._lock:
            for event in frame["events"]:
                fields = {key: value for key, value in event.items() if key != "kind"}
                if event["kind"] == "log":
                    fields |= {"timestamp": _create_timestamp(event["time"]), "file": "", "line": 0}
                self._add_message(event["kind"], event["time"], fields)
            self._add_message("frame", frame["time"], {key: frame[key] for key in frame if key != "events"})
            apply_fact_changes(self._facts, frame)
            self._is_block_full = self._blocks[-1].size >= self._size_limit

    def add_scene(self, time: float, jpeg: bytes) -> None:
        """Append the image `jpeg`, captured at `time` on the executive's clock."""
        image = {"frame_id": "scene", "format": "jpeg", "data": base64.b64encode(jpeg).decode()}
        with self._lock:
            self._add_message("scene", time, {"time": time, "timestamp": _create_timestamp(time), **image})

    @abstractmethod
    def _write_message(self, info: BlockInfo, time: float, message: Message) -> None:
        """Store `message` in the block of `info`, and update its `size`."""

    def _add_message(self, kind: str, time: float, message: dict[str, Any]) -> None:
        if self._is_block_full:
            self._begin_block(time)
        self._write_message(self._blocks[-1], time, Message(kind, encode_json(message)))
        self._blocks[-1].add_message(kind, message)

    def _begin_block(self, time: float) -> None:
        previous = self._blocks[-1] if self._blocks else None
        checkpoint = encode_json({"previous": previous and previous.list_fields(), "facts": self._facts})
        self._blocks.append(BlockInfo(previous.first_frame + previous.frame_count if previous else 0))
        self._is_block_full, self._size_limit = False, max(BLOCK_BYTES, CHECKPOINT_RATIO * len(checkpoint))
        self._write_message(self._blocks[-1], time, Message("checkpoint", checkpoint))


def is_failure(event: dict[str, Any]) -> bool:
    """Return whether `event` is a failed step or an error in the log."""
    return event.get("outcome") in FAILURE_OUTCOMES or event.get("level", 0) >= ERROR_LEVEL


def apply_fact_changes(facts: dict[str, Any], frame: dict[str, Any]) -> None:
    """Update `facts`, which are those before `frame`."""
    if frame["reset"]:
        facts.clear()
    for name, value in frame["facts"].items():
        facts[name] = value
        if value is None:
            del facts[name]


def encode_json(content: Any) -> bytes:
    """Return `content` as strict JSON, in which a number that is not finite is a string."""
    try:
        return _encode_json(content).encode()
    except ValueError:
        return _encode_json(json.loads(json.dumps(content), parse_constant=str)).encode()


def convert_to_nanoseconds(time: float) -> int:
    """Return `time`, in seconds, as an MCAP timestamp."""
    return round(min(time * 1e9, 2**63)) if math.isfinite(time) else 2**63


def _create_timestamp(time: float) -> dict[str, int]:
    seconds, nanoseconds = divmod(convert_to_nanoseconds(time), 10**9)
    return {"sec": seconds, "nsec": nanoseconds}
