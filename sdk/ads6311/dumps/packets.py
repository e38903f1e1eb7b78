"""Dumps of the chip's packets, which go through the decoder that a live stream does."""

import abc
import contextlib
import functools
import logging
from collections.abc import Generator, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ads6311.dumps.source import Dump
from ads6311_drivers.decode import Decoder
from ads6311_drivers.decode.wire_order import WireOrderFramer
from ads6311_drivers.errors import InputError
from ads6311_drivers.files import open_bytes
from ads6311_drivers.frames import Frame
from ads6311_drivers.links import Chunk
from ads6311_drivers.settings import Settings

SCRIPT_NAME = "settings.txt"
RAW12, INFO = 0x2C, 0x30  # CSI-2 data types
TYPE_MASK, CHANNEL_SHIFT = 0x3F, 6  # of a packet's data identifier
HEAD_TOKENS, CRC_TOKENS = 4, 2
BLOCK_BYTES = 1 << 20
SEARCHED_ROLLS = 5  # finding the first roll takes three, wherever the dump starts

_log = logging.getLogger(__name__)


class _PacketDump(Dump):
    @functools.cached_property
    def frame_count(self) -> int:  # type: ignore[override]
        """Packets do not state it, so the first use decodes them all."""
        return sum(1 for _ in self._read())

    @abc.abstractmethod
    def _chunks(self) -> Generator[Chunk, None, None]:
        """The payloads in wire order."""

    @functools.cached_property
    def layout(self) -> Settings:
        """The settings that it is decoded by. Without any, it must prove to be a scan of the whole sensor."""
        if self.settings:
            if not self._fits(self.settings, whole_scan=False):
                raise InputError(
                    f"No roll in {self.path} has the sizes that its settings give. "
                    "Check that they are the ones it was captured with, and that it is not cut short."
                )
            return self.settings
        for info in ("line", "short"):
            for options in ({}, {"echoes": 5}, {"mode": "histogram"}, {"mode": "grey"}):
                if self._fits(settings := Settings().replace(info_packet=info, **options), whole_scan=True):
                    _log.info("Reading %s as the plain full frame in %s mode, from bin 0.", self.path, settings.mode)
                    return settings
        raise InputError(
            f"{self.path} holds no scan of the whole sensor: it is cut short, is no {self.kind}, or has an ROI or bin "
            f"window of its own. Packets do not say where their pixels lie, so give its settings, or put its register "
            f"script beside it as {SCRIPT_NAME}."
        )

    def _fits(self, settings: Settings, whole_scan: bool) -> bool:
        wire, seen_bytes, found = settings.wire, 0, False
        framer = WireOrderFramer(wire, settings.guesses.info_twin_bytes)

        def rolls() -> Iterator[int]:
            nonlocal seen_bytes
            with contextlib.closing(self._chunks()) as chunks:
                for chunk in chunks:
                    yield from (roll.info.position for roll in (framer.flush() if chunk.aligned else ()))
                    data = np.frombuffer(chunk.data, np.uint8)
                    yield from (roll.info.position for roll in framer.feed(data, chunk.aligned))
                    seen_bytes += len(data)
                    if seen_bytes > (SEARCHED_ROLLS + found * 3 * wire.rolls) * wire.roll_bytes:
                        return
            yield from (roll.info.position for roll in framer.flush())

        for position in rolls():
            found = True
            if position == wire.rolls - 1 or not whole_scan:
                return True
        return False

    def _read(self) -> Generator[Frame, None, None]:
        decoder = Decoder(self.layout)
        with contextlib.closing(self._chunks()) as chunks:
            for chunk in chunks:
                yield from decoder.feed(chunk)
        yield from decoder.flush()


class PayloadDump(_PacketDump):
    """Packed payloads in wire order, with no headers."""

    kind = "raw payload dump"

    def _chunks(self) -> Generator[Chunk, None, None]:
        for path in self.files:
            with open_bytes(path) as file:
                while data := file.read(BLOCK_BYTES):
                    yield Chunk(data)


class GrabberDump(_PacketDump):
    """A file for each CSI-2 frame, and in it a line of hexadecimal words for each packet."""

    kind = "grabber dump"

    def _chunks(self) -> Generator[Chunk, None, None]:
        for path in self.files:
            packets = list(_packets(path))
            if not packets:
                raise InputError(f"{path} holds no packet. Copy it again, or take it out of the folder.")
            channels = [channel for channel, _ in packets]
            if channels == [0, 1] * (len(packets) // 2):  # the decoder knows the odd columns by their coming first
                packets[::2], packets[1::2] = packets[1::2], packets[::2]
            yield Chunk(np.concatenate([payload for _, payload in packets]), aligned=True)


def _packets(path: Path) -> Iterator[tuple[int, NDArray[np.uint8]]]:
    """Each long packet's virtual channel and payload."""
    from ads6311.dumps.text import read_numbers  # imports numba, which takes a while

    for values, lengths, numbers in read_numbers(path, 16):
        for line, number in zip(np.split(values, lengths.cumsum()[:-1]), numbers, strict=True):
            identifier, low, high = [*line[:3].tolist(), 0, 0][:3]
            if (kind := identifier & TYPE_MASK) < 0x10:  # a short packet, such as a frame's start
                continue
            size = low + (high << 8)
            count = size * 2 // 3 if kind == RAW12 else size
            if kind not in (RAW12, INFO) or not size or (kind == RAW12 and size % 3):
                raise InputError(
                    f"{path}, line {number}: the chip sends no packet of type {kind:#x} with {size} bytes. "
                    "Check that this is a grabber dump."
                )
            if not 0 <= len(line) - HEAD_TOKENS - count <= CRC_TOKENS:
                raise InputError(
                    f"{path}, line {number}: it has {len(line)} words, and its header announces "
                    f"{HEAD_TOKENS + count + CRC_TOKENS}. The file is damaged or cut short: copy it again."
                )
            payload = line[HEAD_TOKENS : HEAD_TOKENS + count]
            if kind == RAW12:
                first, second = payload[::2], payload[1::2]
                payload = np.stack([first >> 4, second >> 4, first & 15 | (second & 15) << 4], axis=1).ravel()
            yield identifier >> CHANNEL_SHIFT, payload.astype(np.uint8)
