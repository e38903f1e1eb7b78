"""Dumps of the chip's packets, which go through the decoder that a live stream does."""

import abc
import contextlib
import functools
import logging
from collections.abc import Generator, Iterator
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ads6311.dumps.source import Dump
from ads6311_core.errors import InputError
from ads6311_core.files import open_bytes
from ads6311_drivers.decode import Decoder
from ads6311_drivers.decode.wire_order import WireOrderFramer
from ads6311_drivers.frames import Frame
from ads6311_drivers.links import Chunk
from ads6311_drivers.links.packing import to_raw12
from ads6311_drivers.settings.lines import LaserLines
from ads6311_drivers.settings.model import Settings

SCRIPT_NAME = "settings.txt"
RAW12, INFO, FIRST_LONG_TYPE = 0x2C, 0x30, 0x10  # CSI-2 data types. A short packet marks a frame's start or the like
TYPE_MASK, CHANNEL_SHIFT = 0x3F, 6  # of a packet's data identifier
HEAD_TOKENS, CRC_TOKENS = 4, 2
BLOCK_BYTES = 1 << 20
SEARCHED_ROLLS = 5  # finding the first roll takes three, wherever the dump starts

_log = logging.getLogger(__name__)


class _PacketDump(Dump):
    _lines: LaserLines | None = None

    def follow(self, lines: LaserLines) -> None:
        """Packets do not say where their pixels lie. Without settings, they are taken to be a scan of these lines."""
        self._lines = None if self.settings else lines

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
        decoder = Decoder(self._lines.follow(self.layout) if self._lines else self.layout)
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
            yield Chunk(_payloads(path), aligned=True)


def _payloads(path: Path) -> NDArray[np.uint8]:
    """Those of a grabber's long packets, in wire order."""
    from ads6311.dumps.text import read_numbers  # imports numba, which takes a while

    empty = InputError(f"{path} holds no packet. Copy it again, or take it out of the folder.")
    if not (blocks := list(read_numbers(path, 16))):
        raise empty
    values, lengths, numbers = map(np.concatenate, zip(*blocks, strict=True))
    starts = lengths.cumsum() - lengths
    identifiers, low, high = (values.take(starts + at, mode="clip").astype(int) * (at < lengths) for at in range(3))
    kinds, sizes = identifiers & TYPE_MASK, low + (high << 8)
    counts = np.where(kinds == RAW12, sizes * 2 // 3, sizes)
    lines = np.flatnonzero(kinds >= FIRST_LONG_TYPE)
    if not len(lines):
        raise empty
    foreign = (sizes == 0) | ~((kinds == INFO) | ((kinds == RAW12) & (sizes % 3 == 0)))
    spare = lengths - HEAD_TOKENS - counts
    for at in lines[(foreign | (spare < 0) | (spare > CRC_TOKENS))[lines]]:
        if foreign[at]:
            raise InputError(
                f"{path}, line {numbers[at]}: the chip sends no packet of type {kinds[at]:#x} with {sizes[at]} bytes. "
                "Check that this is a grabber dump."
            )
        raise InputError(
            f"{path}, line {numbers[at]}: it has {lengths[at]} words, and its header announces "
            f"{HEAD_TOKENS + counts[at] + CRC_TOKENS}. The file is damaged or cut short: copy it again."
        )
    if (identifiers[lines] >> CHANNEL_SHIFT).tolist() == [0, 1] * (len(lines) // 2):
        lines = lines.reshape(-1, 2)[:, ::-1].ravel()  # the decoder knows the odd columns by their coming first
    parts = []
    for alike in np.split(lines, np.flatnonzero(np.diff(kinds[lines]) | np.diff(sizes[lines])) + 1):
        words = sliding_window_view(values, counts[alike[0]])[starts[alike] + HEAD_TOKENS].astype("<u2", copy=False)
        parts.append(to_raw12(words.view(np.uint8), "words") if kinds[alike[0]] == RAW12 else words.astype(np.uint8))
    return np.concatenate(parts, axis=None)
