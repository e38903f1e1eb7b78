"""One exposure and read-out, in physical units."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ads6311_core.geometry import SEGMENT_COLS


class Strip(NamedTuple):
    """Neighbouring pixels that start on one SPAD row. A slot that is off has a row beyond the array."""

    spad_row: int
    first_col: int
    cols: int


class Flash(NamedTuple):
    """Where and how the laser fires."""

    channel: int
    first_col: int
    cols: int
    width_ns: float


@dataclass(frozen=True, kw_only=True)
class Aim:
    """Everything that decides the light on a roll's pixels in one shot."""

    strips: tuple[Strip, ...]
    """Slot after slot, each from left to right."""
    spads: tuple[int, ...]
    """Those that are enabled, as 3 * row + column within the pixel."""
    flash: Flash | None
    period_ns: float
    bin_ns: float

    @property
    def pixels(self) -> int:
        return sum(strip.cols for strip in self.strips)

    @property
    def places(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Each pixel's first SPAD row, and its column."""
        tops = np.concatenate([np.full(strip.cols, strip.spad_row) for strip in self.strips])
        return tops, np.concatenate([strip.first_col + np.arange(strip.cols) for strip in self.strips])


@dataclass(frozen=True, kw_only=True)
class Roll:
    """What the chip does for one roll."""

    aim: Aim
    exposure_ns: int
    duration_ns: int
    """From the end of the roll before to this one's last byte."""
    taps: tuple[int, ...]
    """The matched filter."""

    @property
    def pulses(self) -> int:
        return round(self.exposure_ns / self.aim.period_ns)

    @property
    def shots(self) -> int:
        """For each pixel. A shot is one SPAD in one laser period."""
        return self.pulses * len(self.aim.spads)


def join_segments(spad_rows: list[int], segments: list[int]) -> list[Strip]:
    """One slot as few strips, since the kernels are fastest on long ones."""
    strips: list[Strip] = []
    for row, segment in zip(spad_rows, segments, strict=True):
        col = segment * SEGMENT_COLS
        if strips and strips[-1].spad_row == row and strips[-1].first_col + strips[-1].cols == col:
            strips[-1] = strips[-1]._replace(cols=strips[-1].cols + SEGMENT_COLS)
        else:
            strips.append(Strip(row, col, SEGMENT_COLS))
    return strips
