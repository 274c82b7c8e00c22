"""Walks the records of an MCAP file without reading their content, and tells a truncation from damage."""

import os
import struct
from collections.abc import Iterator
from io import BytesIO
from typing import BinaryIO, NamedTuple

from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode
from mcap.records import Channel, Metadata
from mcap.writer import MCAP0_MAGIC

RECORD_HEADER = struct.Struct("<BQ")  # the opcode and the length of the content
MESSAGE_HEADER = struct.Struct("<BQH20x")  # those and the channel, then the sequence number and two times
MAX_RECORD_BYTES = 256 * 2**20
FIRST_OFFSET = len(MCAP0_MAGIC)
SEARCH_BYTES = 2**20  # read at a time

_OPCODES = frozenset(Opcode)


class Record(NamedTuple):
    """The bytes of a record are those from `start` to `end`. `channel_id` is None unless it is a message."""

    opcode: int
    start: int
    end: int
    channel_id: int | None


class McapScanner:
    """Reads the header of the MCAP `file`, and then iterates over its messages.

    Attributes:
        size: The length of the file in bytes.
        has_footer: Whether the file ends as a finished MCAP file does.
        damage_offset: Where the last iteration has met an invalid record, or None.
        metadata: The `habitree` metadata record.
        topics: The topic of each channel.

    Raises:
        McapError, ValueError, struct.error: A record of the header is invalid.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.size = file.seek(0, os.SEEK_END)
        magic_size = len(MCAP0_MAGIC)
        self.has_footer = (
            self.size > 2 * magic_size and self.read_bytes(self.size - magic_size, self.size) == MCAP0_MAGIC
        )
        self.damage_offset: int | None = None
        self.metadata: dict[str, str] = {}
        self.topics: dict[int, str] = {}
        for record in self._iterate_records() if self.read_bytes(0, magic_size) == MCAP0_MAGIC else ():
            if record.opcode in (Opcode.MESSAGE, Opcode.CHUNK):
                break
            stream = ReadDataStream(BytesIO(self.read_bytes(record.start + RECORD_HEADER.size, record.end)))
            if record.opcode == Opcode.CHANNEL:
                channel = Channel.read(stream)
                self.topics[channel.id] = channel.topic
            elif record.opcode == Opcode.METADATA and (metadata := Metadata.read(stream)).name == "habitree":
                self.metadata = metadata.metadata

    def iterate_messages(self, start: int = FIRST_OFFSET) -> Iterator[Record]:
        """Yield the messages from the offset `start` to the end of the data, a truncation or an invalid record."""
        return (record for record in self._iterate_records(start) if record.channel_id is not None)

    def find_last_message(self, prefix: bytes, end: int) -> int | None:
        """Return the offset of the last message before the offset `end` whose data starts with `prefix`, or None."""
        for stop in range(end, FIRST_OFFSET + MESSAGE_HEADER.size, -SEARCH_BYTES):
            start = max(stop - SEARCH_BYTES - len(prefix), FIRST_OFFSET + MESSAGE_HEADER.size)
            content, index = self.read_bytes(start, stop), None
            while (index := content.rfind(prefix, 0, index)) >= 0:
                offset = start + index - MESSAGE_HEADER.size
                if self.read_bytes(offset, offset + 1)[0] == Opcode.MESSAGE:  # and not inside a message's JSON
                    return offset
        return None

    def read_message(self, record: Record) -> bytes:
        """Return the data of the message `record`."""
        return self.read_bytes(record.start + MESSAGE_HEADER.size, record.end)

    def _iterate_records(self, start: int = FIRST_OFFSET) -> Iterator[Record]:
        while start + RECORD_HEADER.size <= self.size:
            header = self.read_bytes(start, start + MESSAGE_HEADER.size).ljust(MESSAGE_HEADER.size)
            opcode, length, channel_id = MESSAGE_HEADER.unpack(header)
            end, is_message = start + RECORD_HEADER.size + length, opcode == Opcode.MESSAGE
            if opcode not in _OPCODES or length > MAX_RECORD_BYTES or (is_message and end < start + len(header)):
                self.damage_offset = start
                return
            if opcode == Opcode.DATA_END and length == 4:
                return
            if end > self.size:
                break
            yield Record(opcode, start, end, channel_id if is_message else None)
            start = end
        self.damage_offset = start if self.has_footer else None

    def read_bytes(self, start: int, end: int) -> bytes:
        """Return the bytes from the offset `start` to `end`, or to the end of the file."""
        self._file.seek(start)
        return self._file.read(end - start)
