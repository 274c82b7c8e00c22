"""Writes the recording of a run as an MCAP file."""

import zlib
from typing import Any, BinaryIO, cast

from mcap.writer import Writer

from habitree.trees.telemetry.blocks import BlockInfo, BlockWriter, Message, convert_to_nanoseconds, encode_json
from habitree.trees.telemetry.schemas import TOPICS

FORMAT_VERSION = 2
INDEX_NAME = "habitree.index"


class _ChecksumStream:
    """Counts the bytes that are written to `file`, and adds them to `checksum`."""

    def __init__(self, file: BinaryIO) -> None:
        self.checksum = 0
        self._file = file
        self._offset = 0

    def write(self, data: bytes) -> None:
        self._file.write(data)
        self._offset += len(data)
        self.checksum = zlib.crc32(data, self.checksum)

    def tell(self) -> int:
        return self._offset


class Recorder(BlockWriter):
    """Writes without MCAP chunks, and flushes each frame, so a killed process loses none.

    Args:
        file: The output, open for binary writing.
        scenario: The scenario's name, for the header.
    """

    def __init__(self, file: BinaryIO, scenario: str) -> None:
        super().__init__()
        self._file, self._stream = file, _ChecksumStream(file)
        self._writer = Writer(cast(BinaryIO, self._stream), use_chunking=False)
        self._writer.start(library="habitree")
        self._channels: dict[str, int] = {}
        for kind, topic in TOPICS.items():
            schema = encode_json({"title": topic.schema_name, **topic.schema})
            schema_id = self._writer.register_schema(topic.schema_name, "jsonschema", schema)
            self._channels[kind] = self._writer.register_channel(topic.name, "json", schema_id)
        self._writer.add_metadata("habitree", {"format": str(FORMAT_VERSION), "scenario": scenario})
        self._message_count = 0
        file.flush()

    def add_frame(self, frame: dict[str, Any]) -> None:
        with self._lock:
            super().add_frame(frame)
            self._file.flush()

    def close(self) -> None:
        """Write the index and the MCAP footer. The file stays open."""
        index = zlib.compress(encode_json([info.list_fields() for info in self._blocks]))
        self._writer.add_attachment(0, 0, INDEX_NAME, "application/zlib", index)
        self._writer.finish()  # type: ignore[no-untyped-call]
        self._file.flush()

    def _write_message(self, info: BlockInfo, time: float, message: Message) -> None:
        if message.kind == "checkpoint":
            info.offset, self._stream.checksum = self._stream.tell(), 0
        nanoseconds, sequence = convert_to_nanoseconds(time), self._message_count % 2**32
        self._writer.add_message(self._channels[message.kind], nanoseconds, message.data, nanoseconds, sequence)
        self._message_count += 1
        info.size, info.checksum = self._stream.tell() - info.offset, self._stream.checksum
