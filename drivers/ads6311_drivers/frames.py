"""What the sensor measured in one pass over its field of view."""

from __future__ import annotations

import math
import mmap
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ads6311_core.geometry import BAND_ROWS, COLS, ROWS, SPADS_PER_SIDE

if TYPE_CHECKING:
    from ads6311_drivers.settings.model import Settings


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """What is needed to read a frame's counts as light, whether it came from a chip or from a file."""

    bin_width_s: float
    pulses: int | None = None
    """Laser pulses per band. The chip's exposure unit is not public, so a live frame leaves this to the calibration."""
    exposure: int | None = None
    """In the chip's own unit."""
    laser_period_ns: float | None = None
    pulse_width_ns: float | None = None
    first_bin: int = 0
    """The bin, counted from the start of the laser period, at which the bin window opens."""
    spads_per_pixel: int = SPADS_PER_SIDE**2
    band_rows: int = BAND_ROWS
    """Rows that are lit and read together. 0 where the ROI reads rows away from the band that is lit."""
    band_cols: int = COLS
    """Columns that are lit together: fewer than all in a 2D scan."""
    band_first_col: int = 0
    """Where the first such group of columns starts."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Frame:
    """What every kind of frame carries. A frame owns its memory."""

    sampling: Sampling
    settings: Settings | None = None
    """None for a file that does not hold them."""
    serial: str | None = None
    sequence: int = 0
    """Counts images from the start of the stream, dropped ones included, and never wraps."""
    dropped_before: int = 0
    measured: NDArray[np.bool_] = field(default_factory=lambda: np.ones((ROWS, COLS), bool))
    """[192, 256]: False outside the ROI and where a roll was lost. The counts there are zero."""
    bands_arrived: NDArray[np.bool_] = field(default_factory=lambda: np.ones(ROWS // BAND_ROWS, bool))
    """[zones of the ROI]: whether every roll of the zone arrived."""
    band_time_ns: NDArray[np.int64] = field(default_factory=lambda: np.zeros(ROWS // BAND_ROWS, np.int64))
    """[zones of the ROI], on the host's monotonic clock; 0 where unknown."""
    utc_offset_ns: int = 0
    """Add this to a band's time for nanoseconds since the Unix epoch."""


@dataclass(frozen=True, kw_only=True, eq=False)
class EchoFrame(Frame):
    """Raw counts about each pixel's strongest peaks."""

    window_start: NDArray[np.int16]
    """[192, 256, echoes]: each window's first bin, counted from the start of the laser period; -1 for no echo."""
    windows: NDArray[np.uint16]
    """[192, 256, echoes, 12]"""
    ambient: NDArray[np.float32]
    """[192, 256], counts per bin."""


@dataclass(frozen=True, kw_only=True, eq=False)
class HistogramFrame(Frame):
    """Every bin of every pixel."""

    histograms: NDArray[np.uint16]
    """[192, 256, bins], from `sampling.first_bin` on."""


@dataclass(frozen=True, kw_only=True, eq=False)
class GreyFrame(Frame):
    """A photon count for each SPAD."""

    counts: NDArray[np.uint32]
    """[576, 768]"""


def untouched_zeros(shape: tuple[int, ...], dtype: type[np.generic]) -> NDArray[Any]:
    """Memory that the system zeroes a page at a time, on first use. numpy zeroes up to 32 MB of it at once."""
    memory = mmap.mmap(-1, math.prod(shape) * np.dtype(dtype).itemsize, access=mmap.ACCESS_COPY)
    return np.frombuffer(memory, dtype).reshape(shape)
