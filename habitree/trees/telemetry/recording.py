"""Reads a recording with random access, through its index."""

import json
import struct
import tempfile
import weakref
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from threading import Lock
from typing import Any, BinaryIO

from mcap.exceptions import McapError
from mcap.reader import SeekingReader

from habitree.common.errors import Diagnostic, InputError, Location
from habitree.trees.telemetry.blocks import CHECKPOINT_PREFIX, BlockInfo, Message, UnreadableBlockError, encode_json
from habitree.trees.telemetry.format_1 import CONTENT_ERRORS, convert_recording
from habitree.trees.telemetry.mcap_scanner import (
    MAX_RECORD_BYTES,
    MESSAGE_HEADER,
    RECORD_HEADER,
    McapScanner,
)
from habitree.trees.telemetry.recorder import FORMAT_VERSION, INDEX_NAME, Recorder
from habitree.trees.telemetry.run_state import OPEN_STATES, RunState, create_state
from habitree.trees.telemetry.schemas import TOPICS

MAX_VERIFIED_BYTES = 256 * 2**20  # the checksums of a larger file are verified only as its blocks are read
BUFFER_BYTES = 4096  # small, since a rebuild of the index reads a few bytes of every block
MAX_ENTRY_BYTES = 512  # of an index entry in a checkpoint, with the message's header

_FORMAT_ERRORS = (*CONTENT_ERRORS, McapError, struct.error, zlib.error)


class Recording:
    """A recording as a BlockSource. Iterating over it yields the frames of its undamaged blocks.

    The index of a truncated file is rebuilt from its checkpoints. Format 1 is converted to a temporary file.

    Args:
        path: The MCAP file.

    Attributes:
        is_truncated: Whether the file ends before its footer.
        damage_offset: The offset of the first block or record that was found invalid, or None.

    Raises:
        InputError: The file is unreadable, has a newer format, or has no undamaged frame.
    """

    is_live = False

    def __init__(self, path: Path) -> None:
        self.path = path
        self.damage_offset: int | None = None
        self._lock = Lock()
        try:
            self._open_file()
        except OSError as error:
            raise self._create_error(error.strerror or "a recording must be a regular file") from None
        last_frame = self._find_last_frame()
        if last_frame is None:
            raise self._create_error(f"{self.note or 'the recording is empty'}, and has no complete frame")
        self._state: RunState = last_frame["state"]
        self.run_id = f"{zlib.crc32(encode_json([info.checksum for info in self._blocks])):08x}"

    @property
    def is_complete(self) -> bool:
        """Whether the file is neither truncated nor known to be damaged."""
        return not self.note

    @property
    def note(self) -> str:
        """What is wrong with the file, or an empty string."""
        if self.damage_offset is not None:
            return f"the recording is damaged at or after byte {self.damage_offset:,}"
        return "the recording is truncated" if self.is_truncated else ""

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for info in self._blocks:
            yield from self._read_frames(info)

    def get_state(self) -> RunState:
        """Return how the run has ended."""
        if self._state["name"] not in OPEN_STATES:
            return self._state
        if self.damage_offset is not None:
            return create_state("damaged", "the end of the run is unreadable")
        return create_state("cut short", "the process was killed or is still running, or the file is a partial copy")

    def get_current_time(self) -> None:
        """Return None, since a recording ends with its last frame."""

    def list_blocks(self) -> Sequence[BlockInfo]:
        """Return the index."""
        return self._blocks

    def read_block(self, info: BlockInfo) -> list[Message]:
        """Return the messages of the block `info`, or raise UnreadableBlockError if its checksum is wrong."""
        content, messages, start = self._read_verified(info), [], 0
        while start < len(content):
            _, length, channel_id = MESSAGE_HEADER.unpack_from(content, start)
            end = start + RECORD_HEADER.size + length
            messages.append(Message(self._kinds[channel_id], content[start + MESSAGE_HEADER.size : end]))
            start = end
        return messages

    def _open_file(self) -> None:
        scanner = self._scan_header(self.path.open("rb", buffering=BUFFER_BYTES))
        self.scenario, self.is_truncated = scanner.metadata.get("scenario", ""), not scanner.has_footer
        if scanner.metadata["format"] == "1":
            converted = tempfile.TemporaryFile()  # noqa: SIM115
            with closing(Recorder(converted, self.scenario)) as recorder:
                convert_recording(scanner, recorder)
            self.damage_offset, scanner = scanner.damage_offset, self._scan_header(converted)
        kinds = {topic.name: kind for kind, topic in TOPICS.items()}
        self._kinds = {channel_id: kinds[topic] for channel_id, topic in scanner.topics.items() if topic in kinds}
        if len(self._kinds) < len(TOPICS):
            raise self._create_error("the header of the recording is damaged")
        blocks = self._read_index() if scanner.has_footer else None
        self._blocks = [
            info for info in (self._rebuild_index(scanner) if blocks is None else blocks) if info.frame_count
        ]
        for info in self._blocks if scanner.size <= MAX_VERIFIED_BYTES else ():
            with suppress(UnreadableBlockError):
                self._read_verified(info)

    def _scan_header(self, file: BinaryIO) -> McapScanner:
        self._file = file
        weakref.finalize(self, file.close)
        try:
            scanner = McapScanner(file)
        except _FORMAT_ERRORS:
            raise self._create_error("the header of the recording is damaged") from None
        if "format" not in scanner.metadata:
            raise self._create_error("not a recording of `habitree run --record`, or it has no complete header")
        if (version := scanner.metadata["format"]) not in ("1", str(FORMAT_VERSION)):
            raise self._create_error(f"this recording has format {version}, which needs a newer habitree")
        return scanner

    def _read_index(self) -> list[BlockInfo] | None:
        """Return the index that the recorder has written at the end, or None if it is damaged."""
        self._file.seek(0)
        with suppress(*_FORMAT_ERRORS, OSError, MemoryError):
            for attachment in SeekingReader(self._file, record_size_limit=MAX_RECORD_BYTES).iter_attachments():
                if attachment.name == INDEX_NAME:
                    return [BlockInfo(*fields) for fields in json.loads(zlib.decompress(attachment.data))]
        return None

    def _rebuild_index(self, scanner: McapScanner) -> list[BlockInfo]:
        """Decode the last block, and follow the checkpoints backwards: each has the entry of the previous block."""
        start = scanner.find_last_message(CHECKPOINT_PREFIX, scanner.size)
        if start and next(scanner.iterate_messages(start), None) is None:  # that checkpoint is incomplete
            start = scanner.find_last_message(CHECKPOINT_PREFIX, start)
        blocks = [self._scan_block(scanner, start)] if start else []
        while start:
            try:
                entry = _parse_entry(scanner.read_bytes(start + MESSAGE_HEADER.size, start + MAX_ENTRY_BYTES), start)
            except _FORMAT_ERRORS:
                self.damage_offset, start = start, scanner.find_last_message(CHECKPOINT_PREFIX, start)
            else:
                blocks += [entry] if entry else []
                start = entry.offset if entry else None
        if blocks[1:]:
            blocks[0].first_frame = blocks[1].first_frame + blocks[1].frame_count
        return blocks[::-1]

    def _scan_block(self, scanner: McapScanner, start: int) -> BlockInfo:
        """Return the entry of the last block, which begins at the offset `start`, up to its last valid frame."""
        info = BlockInfo(0, offset=start)
        with suppress(*_FORMAT_ERRORS):
            for record in scanner.iterate_messages(start):
                self.damage_offset = record.start
                kind = self._kinds[record.channel_id or 0]
                info.add_message(kind, json.loads(scanner.read_message(record)))
                info.size = record.end - start if kind == "frame" else info.size
            # A file with a footer gets here only if its index is damaged.
            self.damage_offset = scanner.damage_offset or (start + info.size if scanner.has_footer else None)
        info.checksum = zlib.crc32(self._read_content(info))
        return info

    def _find_last_frame(self) -> dict[str, Any] | None:
        try:
            frame = next((frames[-1] for info in reversed(self._blocks) if (frames := self._read_frames(info))), None)
            return frame and {"state": create_state(**frame["state"])}
        except _FORMAT_ERRORS:  # the last block of a truncated file has no checksum
            self.damage_offset = self._blocks.pop().offset
            return self._find_last_frame()

    def _read_frames(self, info: BlockInfo) -> list[dict[str, Any]]:
        try:
            return [json.loads(data) for kind, data in self.read_block(info) if kind == "frame"]
        except UnreadableBlockError:
            return []

    def _read_content(self, info: BlockInfo) -> bytes:
        with self._lock:
            self._file.seek(info.offset)
            return self._file.read(info.size)

    def _read_verified(self, info: BlockInfo) -> bytes:
        content = self._read_content(info)
        if zlib.crc32(content) != info.checksum:
            self.damage_offset = info.offset if self.damage_offset is None else min(self.damage_offset, info.offset)
            cause = f"the recording is damaged from {info.start_time:g} s to {info.end_time:g} s"
            raise UnreadableBlockError(Diagnostic(cause, Location(self.path)))
        return content

    def _create_error(self, cause: str) -> InputError:
        return InputError(Diagnostic(cause, Location(self.path)))


def _parse_entry(checkpoint: bytes, end: int) -> BlockInfo | None:
    """Return the entry at the start of `checkpoint`, if any. Raise ValueError unless its block ends at `end`."""
    fields, _ = json.JSONDecoder().raw_decode(checkpoint.decode("latin-1"), len(CHECKPOINT_PREFIX))
    info = None if fields is None else BlockInfo(*fields)
    if info and not (0 < info.offset < end == info.offset + info.size):
        raise ValueError(f"expected a block that ends at byte {end}, found {info}")
    return info
