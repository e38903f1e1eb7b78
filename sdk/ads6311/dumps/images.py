"""SpadisApp's saved frames: a file for each."""

import abc
import re
from collections.abc import Generator
from pathlib import Path
from typing import Any

import numpy as np

from ads6311.dumps.source import Dump
from ads6311_core.errors import InputError
from ads6311_core.files import open_bytes
from ads6311_core.geometry import BAND_ROWS, COLS, MAX_BINS, ROWS, SEGMENT_COLS, SPADS_PER_SIDE
from ads6311_drivers.frames import Frame, GreyFrame, HistogramFrame
from ads6311_drivers.settings.roi import BANDS, SEGMENTS

GREY_SHAPE = (ROWS * SPADS_PER_SIDE, COLS * SPADS_PER_SIDE)
GREY_BYTES = GREY_SHAPE[0] * GREY_SHAPE[1] * 4
_UNIX_MICROSECONDS = re.compile(r"_frame_\d+_([1-4]\d{15})$")  # the years 2001 to 2128


class _FileDump(Dump):
    @property
    def frame_count(self) -> int:  # type: ignore[override]
        return len(self.files)

    def frame(self, index: int) -> Frame:
        """That of one file. A negative index counts from the end."""
        self._require_open()
        if not -len(self.files) <= index < len(self.files):
            raise InputError(f"There is no frame {index}: {self.path} has {len(self.files)}. Count from 0.")
        return self._described(self._frame(index % len(self.files)))

    def _read(self) -> Generator[Frame, None, None]:
        return (self._frame(index) for index in range(len(self.files)))

    def _frame(self, index: int) -> Frame:
        path = self.files[index]
        time_ns = int(stamp[1]) * 1000 if (stamp := _UNIX_MICROSECONDS.search(path.stem)) else 0
        return self._load(path, sampling=None, sequence=index, band_time_ns=np.full(BANDS, time_ns, np.int64))

    @abc.abstractmethod
    def _load(self, path: Path, **stamps: Any) -> Frame: ...


class HistogramDump(_FileDump):
    """A line of decimal counts for each pixel, row by row."""

    kind = "histogram dump"

    def _load(self, path: Path, **stamps: Any) -> Frame:
        from ads6311.dumps.text import read_numbers  # imports numba, which takes a while

        bins = self.settings.bins if self.settings else MAX_BINS
        histograms, pixels = np.empty((ROWS * COLS, bins), np.uint16), 0
        for values, lengths, numbers in read_numbers(path, 10):
            if len(wrong := np.flatnonzero(lengths != bins)):
                advice = "The file is damaged or cut short: copy it again."
                if not pixels + wrong[0]:
                    advice = "If it is one with a narrower bin window, give its settings."
                raise InputError(
                    f"{path}, line {numbers[wrong[0]]}: it has {lengths[wrong[0]]} counts, and a line of a histogram "
                    f"dump has {bins}. {advice}"
                )
            start, pixels = pixels, pixels + len(lengths)
            if pixels > len(histograms):
                raise InputError(f"{path} has more lines than the {ROWS * COLS} pixels. Give each frame its own file.")
            histograms[start:pixels] = values.reshape(-1, bins)
        if pixels < len(histograms):
            raise InputError(f"{path} is cut short: it has {pixels} of {ROWS * COLS} lines. Copy or save it again.")
        # Dark counts alone put something in 96 pixels, so a block with nothing was not read. It is no free space.
        read = histograms.reshape(BANDS, BAND_ROWS, SEGMENTS, -1).max(axis=3).any(axis=1)
        measured = read.repeat(BAND_ROWS, axis=0).repeat(SEGMENT_COLS, axis=1)
        return HistogramFrame(histograms=histograms.reshape(ROWS, COLS, bins), measured=measured, **stamps)


class GreyDump(_FileDump):
    """A 32-bit count for each SPAD, row by row."""

    kind = "grey image"

    def _load(self, path: Path, **stamps: Any) -> Frame:
        with open_bytes(path) as file:
            data = file.read(GREY_BYTES + 1)
        if len(data) != GREY_BYTES:
            fault = "is cut short" if len(data) < GREY_BYTES else "is too long"
            raise InputError(f"{path} {fault}: a grey image takes {GREY_BYTES:,} bytes. Copy or save it again.")
        return GreyFrame(counts=np.frombuffer(data, "<u4").reshape(GREY_SHAPE).astype(np.uint32), **stamps)
