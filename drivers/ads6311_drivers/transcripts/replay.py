"""Plays a transcript back in the module's place, so that what one user's module did becomes a test.

Writes must come exactly as they were logged. Reads need not, as the driver polls on a timer: each gets the next value
that its register gave between the same two writes, or else the last that it gave.
"""

import base64
import json
import threading
import zlib
from collections import defaultdict, deque
from dataclasses import dataclass, field
from typing import Any

from ads6311_core.errors import DeviceError, Error, InputError
from ads6311_core.files import FilePath, open_text
from ads6311_drivers import links
from ads6311_drivers.links import Chunk, Stream
from ads6311_drivers.spec.wire import WireFormat
from ads6311_drivers.transcripts.transcript import FORMAT

MAX_FILE_BYTES = 1_000_000_000  # the most data that is logged, and a day of polling
MAX_CHUNK_BYTES = 1 << 27  # two whole histogram frames
READ_NS = 10_000  # less than any bus takes, yet enough to end a loop that polls until a deadline

_OPS = "read_chip", "read_chip_block", "write_chip", "read_mcu", "write_mcu", "start", "chunk"


class ReplayError(Error):
    """The code under test did not do what the transcript shows."""


@dataclass(frozen=True)
class _Entry:
    line: int
    time_ns: int
    op: str
    address: int
    value: bytes
    chunk: Chunk | None
    error: tuple[str, str] | None

    def __str__(self) -> str:
        return _describe(self.op, self.address, self.value)

    def fail_as_logged(self) -> None:
        if self.error:
            kind = getattr(links, self.error[0], None)
            raise (kind if isinstance(kind, type) and issubclass(kind, DeviceError) else DeviceError)(self.error[1])


@dataclass
class _Turn:
    """The reads up to a write, and that write."""

    reads: defaultdict[tuple[str, int], deque[_Entry]] = field(default_factory=lambda: defaultdict(deque))
    write: _Entry | None = None


class Replay:
    """A `ControlLink` and a `Clock`, with a `DataLink` as `data`. `header` is the transcript's first line."""

    feeds_heartbeat = True

    def __init__(self, path: FilePath) -> None:
        self._path = path
        self.header, entries = _load(path)
        self._turns, streams = deque([_Turn()]), deque[deque[_Entry]]()
        self._latest: dict[tuple[str, int], _Entry] = {}
        for entry in entries:
            if entry.op.startswith("read"):
                self._turns[-1].reads[entry.op, entry.address].append(entry)
                self._latest.setdefault((entry.op, entry.address), entry)
            elif entry.op.startswith("write"):
                self._turns[-1].write = entry
                self._turns.append(_Turn())
            elif entry.op == "start":
                streams.append(deque())
            elif streams:
                streams[-1].append(entry)
        self.data, self.uart = _ReplayedData(streams, self), _SilentUart()
        self._now_ns = entries[0].time_ns if entries else 0
        self._lock = threading.RLock()
        self._mismatch: str | None = None

    def finish(self) -> None:
        """Raise ReplayError unless every write came, and no other."""
        if self._mismatch:
            raise ReplayError(self._mismatch)
        if write := self._turns[0].write:
            raise ReplayError(f"{self._path}, line {write.line}: {write} never came. Run what was logged, in full.")

    def read_chip(self, address: int) -> int:
        return int.from_bytes(self._read("read_chip", address))

    def read_chip_block(self, address: int, size: int) -> bytes:
        if len(data := self._read("read_chip_block", address)) != size:
            raise self.differ(f"{self._path} has no read of {size} bytes at {address:#06x}. Log it again.")
        return data

    def write_chip(self, address: int, value: int) -> None:
        self._write("write_chip", address, bytes([value]))

    def write_chip_block(self, address: int, data: bytes) -> None:
        self._write("write_chip", address, data)

    def read_mcu(self, address: int) -> int:
        return int.from_bytes(self._read("read_mcu", address))

    def write_mcu(self, address: int, value: int) -> None:
        self._write("write_mcu", address, value.to_bytes(2))

    def close(self) -> None:
        pass

    def monotonic_ns(self) -> int:
        return self._now_ns

    def utc_offset_ns(self) -> int:
        return 0

    def sleep(self, duration_s: float) -> None:
        self.advance(round(duration_s * 1e9))

    def advance(self, duration_ns: int) -> None:
        """Having this tells the driver that time passes only as it works, so it starts no threads."""
        self.reach(self._now_ns + duration_ns)

    def reach(self, time_ns: int) -> None:
        with self._lock:
            self._now_ns = max(self._now_ns, time_ns)

    def differ(self, problem: str) -> ReplayError:
        """The first difference is kept, since the driver may swallow the error as it shuts down."""
        self._mismatch = self._mismatch or problem
        return ReplayError(self._mismatch)

    def _read(self, op: str, address: int) -> bytes:
        with self._lock:
            if waiting := self._turns[0].reads.get((op, address)):
                while len(waiting) > 1 and waiting[1].time_ns < self._now_ns:  # polls that this run did not make
                    waiting.popleft()
                self._latest[op, address] = waiting.popleft()
            if not (entry := self._latest.get((op, address))):
                raise self.differ(f"{self._path} has no {op} of {address:#06x}. Log it again with this code.")
            self.advance(READ_NS)
        entry.fail_as_logged()
        return entry.value

    def _write(self, op: str, address: int, value: bytes) -> None:
        with self._lock:
            came, due = _describe(op, address, value), self._turns[0].write
            if due is None:
                raise self.differ(f"{self._path} has ended, but {came} came. Run only what was logged.")
            if (due.op, due.address, due.value) != (op, address, value):
                raise self.differ(f"{self._path}, line {due.line}: {due} was due, but {came} came.")
            self._latest |= {key: waiting[-1] for key, waiting in self._turns.popleft().reads.items() if waiting}
            self.reach(due.time_ns)
        due.fail_as_logged()


class _ReplayedData:
    def __init__(self, streams: deque[deque[_Entry]], replay: Replay) -> None:
        self._streams, self._replay = streams, replay
        self._chunks: deque[_Entry] = deque()

    def start(self, wire: WireFormat) -> None:
        if not self._streams:
            raise self._replay.differ("A stream was started that the transcript lacks. Run only what was logged.")
        self._chunks = self._streams.popleft()

    def read(self, timeout_s: float) -> Chunk | None:
        if not self._chunks or self._chunks[0].time_ns > self._replay.monotonic_ns() + timeout_s * 1e9:
            self._replay.sleep(timeout_s)
            return None
        entry = self._chunks.popleft()
        self._replay.reach(entry.time_ns)
        entry.fail_as_logged()
        if entry.chunk is None:
            raise self._replay.differ(f"Line {entry.line} of the transcript has no data. Log it with data=True.")
        return entry.chunk

    def stop(self) -> None:
        pass

    def close(self) -> None:
        pass


class _SilentUart:
    """The UART's text is not logged. The faults that it announces are in the registers too."""

    def read(self, timeout_s: float) -> None:
        return None

    def close(self) -> None:
        pass


def _describe(op: str, address: int, value: bytes) -> str:
    return f"{op} {address:#06x} = {value[:16].hex()}{'...' * (len(value) > 16)}"


def _load(path: FilePath) -> tuple[dict[str, Any], list[_Entry]]:
    header, entries, number = None, [], 0
    try:
        with open_text(path, MAX_FILE_BYTES, "transcript") as file:
            for number, line in enumerate(file, 1):
                if header is None:
                    if (header := json.loads(line))["transcript"] != FORMAT:
                        raise InputError(f"{path} is a transcript of another format than {FORMAT}. Upgrade ads6311.")
                elif line.strip():
                    entries.append(_parse(number, json.loads(line)))
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError, zlib.error) as error:
        raise InputError(
            f"{path}, line {number}: this is no line of a transcript ({error!r}). If it was cut short, remove it."
        ) from error
    if header is None:
        raise InputError(f"{path} is empty. Check its name.")
    return header, entries


def _parse(line: int, fields: dict[str, Any]) -> _Entry:
    if fields["op"] not in _OPS:
        raise ValueError(f"unknown op {fields['op']}")
    chunk = None
    if "data" in fields:
        data = zlib.decompressobj().decompress(base64.b64decode(fields["data"], validate=True), MAX_CHUNK_BYTES)
        if len(data) != fields["bytes"]:
            raise ValueError("the data is not of the stated length")
        time_ns, stride, sequence = (int(fields[name]) for name in ("time_ns", "stride", "sequence"))
        chunk = Chunk(data, time_ns, Stream[fields["stream"]], bool(fields["aligned"]), stride, sequence)
    error = (str(fields["error"]), str(fields["message"])) if "error" in fields else None
    address, value = int(fields.get("address", "0"), 16), bytes.fromhex(fields.get("value", ""))
    return _Entry(line, int(fields["t"]), fields["op"], address, value, chunk, error)
