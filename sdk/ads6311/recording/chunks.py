"""Laying the library's MCAP records out as an indexed, compressed file.

The library's own writer copies each message three times, which doubles the cost of a frame, and keeps its index in
memory, which grows for as long as it records.
"""

import dataclasses
import struct
import zlib
from collections import Counter
from typing import IO

import lz4.frame
from mcap import records
from mcap.data_stream import RecordBuilder
from mcap.opcode import Opcode
from mcap.writer import MCAP0_MAGIC

CHUNK_BYTES = 1 << 20  # unpacked: a seek unpacks one chunk
LZ4_LEVEL = -4  # a third faster than level 0, for a few per cent in size
_MESSAGE_HEAD = struct.Struct("<BQHIQQ")  # opcode, length, channel, sequence, log time, publish time
_RECORD_HEAD_BYTES = 9


@dataclasses.dataclass
class _Chunk:
    """The one being filled."""

    packed: list[bytes] = dataclasses.field(default_factory=list)
    size: int = 0
    crc: int = 0
    entries: dict[int, list[tuple[int, int]]] = dataclasses.field(default_factory=dict)
    """Each channel's messages: their time and offset."""


class ChunkWriter:
    """`spool` is scratch space, which holds the chunks' index until the end."""

    def __init__(self, file: IO[bytes], spool: IO[bytes], library: str) -> None:
        self._file, self._spool = file, spool
        self._compressor = lz4.frame.LZ4FrameCompressor(compression_level=LZ4_LEVEL, auto_flush=True)
        self._chunk, self._chunks = _Chunk(), 0
        self._counts: Counter[int] = Counter()
        self._span_ns: tuple[int, ...] = ()
        self._summary: dict[Opcode, list[records.McapRecord]] = {
            opcode: [] for opcode in (Opcode.SCHEMA, Opcode.CHANNEL, Opcode.ATTACHMENT_INDEX, Opcode.METADATA_INDEX)
        }
        file.write(MCAP0_MAGIC)
        self._write(records.Header("", library))

    def add_metadata(self, name: str, values: dict[str, str]) -> None:
        place = self._write(records.Metadata(name, values))
        self._summary[Opcode.METADATA_INDEX].append(records.MetadataIndex(*place, name))

    def add_attachment(self, name: str, media_type: str, data: bytes) -> None:
        place = self._write(records.Attachment(0, 0, name, media_type, data))
        self._summary[Opcode.ATTACHMENT_INDEX].append(
            records.AttachmentIndex(*place, 0, 0, len(data), name, media_type)
        )

    def add_channel(self, topic: str, encoding: str, json_schema: tuple[str, bytes] | None = None) -> int:
        """Returns its number. `json_schema` is a name and a text."""
        number = len(self._summary[Opcode.CHANNEL]) + 1
        if json_schema:
            name, text = json_schema
            self._declare(Opcode.SCHEMA, records.Schema(number, text, "jsonschema", name))
        self._declare(Opcode.CHANNEL, records.Channel(number, topic, encoding, {}, number if json_schema else 0))
        return number

    def add_message(self, channel: int, time_ns: int, sequence: int, data: bytes | memoryview) -> None:
        self._chunk.entries.setdefault(channel, []).append((time_ns, self._chunk.size))
        self._counts[channel] += 1
        length = _MESSAGE_HEAD.size - _RECORD_HEAD_BYTES + len(data)
        self._pack(_MESSAGE_HEAD.pack(Opcode.MESSAGE, length, channel, sequence, time_ns, time_ns))
        self._pack(data)
        if self._chunk.size >= CHUNK_BYTES:
            self.flush()

    def flush(self) -> None:
        """End the chunk, and hand all that was added to the operating system."""
        if (chunk := self._chunk).entries:
            self._chunk, self._chunks = _Chunk(), self._chunks + 1
            times_ns = [time_ns for entries in chunk.entries.values() for time_ns, _ in entries]
            first_ns, last_ns = min(times_ns), max(times_ns)
            self._span_ns = min(first_ns, *self._span_ns, last_ns), max(first_ns, *self._span_ns, last_ns)
            data = b"".join([*chunk.packed, self._compressor.flush()])
            offset, length = self._write(records.Chunk("lz4", data, last_ns, first_ns, chunk.crc, chunk.size))
            indexes = {key: self._write(records.MessageIndex(key, each))[0] for key, each in chunk.entries.items()}
            index = records.ChunkIndex(
                chunk_start_offset=offset,
                chunk_length=length,
                compression="lz4",
                compressed_size=len(data),
                uncompressed_size=chunk.size,
                message_start_time=first_ns,
                message_end_time=last_ns,
                message_index_offsets=indexes,
                message_index_length=self._file.tell() - offset - length,
            )
            self._spool.write(_bytes(index))
        self._file.flush()

    def finish(self) -> None:
        self.flush()
        self._write(records.DataEnd(0))
        self._spool.seek(0)
        groups = {opcode: map(_bytes, group) for opcode, group in self._summary.items()}
        statistics, indexes = [_bytes(self._statistics())], iter(lambda: self._spool.read(CHUNK_BYTES), b"")
        start, crc, offsets = self._file.tell(), 0, []
        for opcode, blocks in [*groups.items(), (Opcode.STATISTICS, statistics), (Opcode.CHUNK_INDEX, indexes)]:
            at = self._file.tell()
            for block in blocks:
                self._file.write(block)
                crc = zlib.crc32(block, crc)
            if length := self._file.tell() - at:
                offsets.append(records.SummaryOffset(opcode, at, length))
        # The CRC covers all from the summary's start up to its own four bytes, the last of the footer.
        tail = b"".join(map(_bytes, [*offsets, records.Footer(start, self._file.tell(), 0)]))[:-4]
        self._file.write(tail + zlib.crc32(tail, crc).to_bytes(4, "little") + MCAP0_MAGIC)
        self._file.flush()

    def _statistics(self) -> records.Statistics:
        return records.Statistics(
            schema_count=len(self._summary[Opcode.SCHEMA]),
            channel_count=len(self._summary[Opcode.CHANNEL]),
            attachment_count=len(self._summary[Opcode.ATTACHMENT_INDEX]),
            metadata_count=len(self._summary[Opcode.METADATA_INDEX]),
            chunk_count=self._chunks,
            message_count=self._counts.total(),
            channel_message_counts=self._counts,
            message_start_time=min(self._span_ns, default=0),
            message_end_time=max(self._span_ns, default=0),
        )

    def _declare(self, opcode: Opcode, record: records.McapRecord) -> None:
        self._summary[opcode].append(record)
        self._pack(_bytes(record))

    def _pack(self, data: bytes | memoryview) -> None:
        chunk = self._chunk
        if not chunk.packed:
            chunk.packed.append(self._compressor.begin())
        chunk.packed.append(self._compressor.compress(data))
        chunk.size, chunk.crc = chunk.size + len(data), zlib.crc32(data, chunk.crc)

    def _write(self, record: records.McapRecord) -> tuple[int, int]:
        """Returns its offset and length."""
        return self._file.tell(), self._file.write(_bytes(record))


def _bytes(record: records.McapRecord) -> bytes:
    record.write(builder := RecordBuilder())
    return bytes(builder.end())
