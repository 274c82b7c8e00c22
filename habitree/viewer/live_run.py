"""Keeps the most recent blocks of a running executive in memory, for the viewer."""

import math
import secrets
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from habitree.trees.executive import Executive
from habitree.trees.telemetry.blocks import BlockInfo, BlockWriter, Message, UnreadableBlockError
from habitree.trees.telemetry.run_state import OPEN_STATES, RunState, create_state

MAX_BYTES = 128 * 2**20
STALL_TIMEOUT = 3.0  # seconds for which one tick may run before the run counts as stalled


class LiveRun(BlockWriter):
    """A BlockSource that a FramePublisher fills. The oldest blocks are discarded beyond `max_bytes`.

    Args:
        executive: The executive that is observed.
        max_bytes: The memory for frames, events and images.
    """

    is_live = True

    def __init__(self, executive: Executive, max_bytes: int = MAX_BYTES) -> None:
        super().__init__()
        self.run_id = secrets.token_hex(4)
        self.scenario = executive.summary.name
        self.note = ""
        self._executive = executive
        self._state = create_state("live", "waits for the first tick")
        self._messages: dict[int, list[Message]] = {}  # by the first frame of the block
        self._free_bytes = max_bytes
        self._observed_tick = -1, math.inf  # the tick that `get_state` has last seen in progress, and since when

    def add_frame(self, frame: dict[str, Any]) -> None:
        super().add_frame(frame)
        self._state = frame["state"]

    def set_state(self, state: RunState) -> None:
        """Set the `state` of a run that an exception outside the executive has ended."""
        self._state = state

    def get_state(self) -> RunState:
        """Return the latest state. It is `stalled` if successive calls find the same tick in progress for too long."""
        tick_number, now = self._executive.tree.count, time.monotonic()
        if self._state["name"] in OPEN_STATES and self._executive.root.is_ticking:
            if tick_number != self._observed_tick[0]:
                self._observed_tick = tick_number, now
            elif (seconds := now - self._observed_tick[1]) > STALL_TIMEOUT:
                return create_state("stalled", f"one tick has been running for {seconds:.0f} s")
        return self._state

    def get_current_time(self) -> float | None:
        """Return the time on a real clock while the run is not over, and otherwise None."""
        clock = self._executive.clock
        return None if clock.simulated or self._state["name"] not in OPEN_STATES else clock.now()

    def list_blocks(self) -> Sequence[BlockInfo]:
        """Return the blocks in memory that have a frame."""
        with self._lock:
            return self._blocks[:-1] + [replace(info) for info in self._blocks[-1:] if info.frame_count]

    def read_block(self, info: BlockInfo) -> Sequence[Message]:
        """Return the messages of the block `info`, or raise UnreadableBlockError if it has been discarded."""
        with self._lock:
            messages = list(self._messages.get(info.first_frame, ()))
        frame_indices = [index for index, message in enumerate(messages) if message.kind == "frame"]
        if not frame_indices:
            raise UnreadableBlockError("this moment is no longer in memory; use --record to keep a whole run")
        return messages[: frame_indices[info.frame_count - 1] + 1]

    def _write_message(self, info: BlockInfo, time: float, message: Message) -> None:
        size = len(message.data) + 100  # with its Python objects
        self._messages.setdefault(info.first_frame, []).append(message)
        info.size += size
        self._free_bytes -= size
        while self._free_bytes < 0 and len(self._blocks) > 2:
            oldest = self._blocks.pop(0)
            del self._messages[oldest.first_frame]
            self._free_bytes += oldest.size
            self.note = f"moments before {self._blocks[0].start_time:,.0f} s are no longer in memory"
