"""Finds rolls in a stream of bare payloads.

Nothing in such a stream marks a packet, so a roll is known only by its two info packets lying where they should.
Counts can look like those, and a loss can join the head of one roll to the tail of another. So a roll is passed on
only if its start is certain, and it either continues the counter or is borne out by what follows.
"""

from collections.abc import Iterator

import numpy as np

from ads6311_drivers.decode.rolls import HEAD_BYTES, Bytes, Roll, RollInfo, read_info
from ads6311_drivers.spec.wire import CHANNELS, SHORT_INFO_BYTES, WireFormat

BLANK = RollInfo(0, 0)  # also what a run of empty bins reads as, so it proves nothing


class WireOrderFramer:
    def __init__(self, wire: WireFormat, twin_bytes: int | None) -> None:
        self._wire = wire
        self._twin_bytes = min(twin_bytes or wire.info_bytes, wire.info_bytes)
        self._buffer: Bytes = np.empty(0, np.uint8)
        self._held_bytes = 0
        self._wanted_bytes = wire.roll_bytes
        self._searching = False
        self._previous: RollInfo | None = None
        """The roll that ended where the held bytes start. None at the start of a stream or of an aligned chunk."""

    def feed(self, data: Bytes, aligned: bool) -> Iterator[Roll]:
        """The rolls that these bytes complete. Call `flush` before an aligned chunk."""
        while self._held_bytes and len(data):  # only what completes the held roll is copied
            count = len(data) if self._searching else self._wanted_bytes - self._held_bytes
            self._hold(data[:count])
            data = data[count:]
            if self._held_bytes >= self._wanted_bytes:
                yield from self._cut(self._buffer[: self._held_bytes], False, later_bytes=len(data))
        if len(data):
            yield from self._cut(data, ends_a_roll=aligned)

    def flush(self) -> Iterator[Roll]:
        """Give up what is held, as the next byte starts a roll or there is none."""
        if self._held_bytes:
            yield from self._cut(self._buffer[: self._held_bytes], ends_a_roll=True)
        self._held_bytes = 0
        self._searching, self._previous = False, None

    def _hold(self, data: Bytes) -> None:
        end = self._held_bytes + len(data)
        if end > len(self._buffer):
            self._buffer = np.concatenate([self._buffer[: self._held_bytes], np.empty(end, np.uint8)])
        self._buffer[self._held_bytes : end], self._held_bytes = data, end

    def _cut(self, data: Bytes, ends_a_roll: bool, later_bytes: int = 0) -> Iterator[Roll]:
        wire, size = self._wire, self._wire.roll_bytes
        while True:
            if self._searching:
                data = self._search(data)
                if self._searching:
                    self._wanted_bytes = len(data) + size // 4  # so that small chunks do not each cost a search
                    break
            if len(data) < size:
                self._wanted_bytes = size
                break
            info = self._info_at(data, wire.payload_bytes)
            if info is None or (self._previous and info != self._previous.successor(wire)):
                self._searching = True
                continue
            proven = (self._previous and info != BLANK) or (ends_a_roll and len(data) % size == 0)
            if not proven and len(data) < 2 * size:
                self._wanted_bytes = 2 * size
                break
            if not proven and self._info_at(data, size + wire.payload_bytes) != info.successor(wire):
                self._searching = True
                continue
            rolls_late = (len(data) + later_bytes) / size - 1
            yield Roll(info, data[wire.packet_bytes :], data, CHANNELS * wire.packet_bytes, rolls_late)
            self._previous, data = info, data[size:]
        self._held_bytes = 0
        if len(data):
            self._hold(data)

    def _info_at(self, data: Bytes, offset: int) -> RollInfo | None:
        """The roll that a pair of info packets at this offset names, if there is such a pair."""
        first, second = data[offset:], data[offset + self._wire.info_bytes :]
        if first[: self._twin_bytes].tobytes() != second[: self._twin_bytes].tobytes():
            return None
        info = read_info(first, self._wire)
        return info if self._twin_bytes >= HEAD_BYTES or info == read_info(second, self._wire) else None

    def _search(self, data: Bytes) -> Bytes:
        """Skip past the first info pair that has its successor a roll later, or else all that cannot start one."""
        wire, size = self._wire, self._wire.roll_bytes
        pair_bytes = CHANNELS * wire.info_bytes
        while (count := min(len(data) - size - pair_bytes + 1, size)) > 0:
            for offset in self._candidates(data, count):
                info = self._info_at(data, offset)
                if info and info != BLANK and self._info_at(data, offset + size) == info.successor(wire):
                    self._searching, self._previous = False, info
                    return data[offset + pair_bytes :]
            data = data[count:]
        return data

    def _candidates(self, data: Bytes, count: int) -> list[int]:
        """A quick sieve of the first `count` offsets: the counter's lowest bits rise, and the twin packets agree."""
        wire, size = self._wire, self._wire.roll_bytes
        counter = data[2 if wire.info_is_line else 0 :]  # RAW12 keeps a word's lowest bits in its third byte
        offsets = np.flatnonzero((counter[size : size + count] - counter[:count]) & 15 == 1)
        for byte in range(min(self._twin_bytes, SHORT_INFO_BYTES)):
            for start in (byte, byte + size):
                offsets = offsets[data[offsets + start] == data[offsets + start + wire.info_bytes]]
        return list(offsets.tolist())
