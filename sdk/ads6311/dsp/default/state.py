"""The records that the stages of the default method pass on. Unless noted, arrays are planes: [echo, row, column].

A pixel's echoes are in the order of their strength. Kernels work on a *group*: one echo of 16 neighbouring pixels.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ads6311.dsp.depth import Floats
from ads6311_core.geometry import COLS, ROWS
from ads6311_core.jit.kernels import helper
from ads6311_core.jit.lanes import WIDTH, Lanes, clip, floor, take

SLICES = 768  # of time, one bin each: the longest histogram, and a margin
BRIGHT = 1.5  # photons a shot: the error of pooling dimmer sources stays within the slack of their glare
Queue = NDArray[np.int64]  # [1]: the next band that no thread has claimed
Group = tuple[int, int, int]  # the echo, the row and the first column
DELAY, FLUX = 0, 1  # the two moments in which glare is summed: flux times its delay, and flux


class Counts(NamedTuple):
    """The frame, as in `Echoes`."""

    start: NDArray[np.int16]
    windows: NDArray[np.uint16]
    ambient: Floats
    shots: float
    lit_cols: NDArray[np.int64]
    """[segment, 2]: the first column that is lit together with a segment, and the one after the last."""
    read_cols: NDArray[np.int64]
    """[band, 2]: the same for the columns that were read."""


class Pulses(NamedTuple):
    """At most one pulse of light for each echo."""

    flux: Floats
    """0 where there is none."""
    time: Floats


class Measured(NamedTuple):
    """Each echo taken as one pulse, glare and all."""

    flux: Floats
    time: Floats
    error: Floats
    """The standard deviation of `flux` from counting."""
    doubt: Floats
    """And from the tails and dead time of the pixel's other echoes."""
    by_tail: Floats
    """The flux, where its tail has measured it; else 0."""
    misfit: Floats
    """How unlike one pulse it is; see `undo_pileup`."""
    armed: Floats
    """The shots that were armed during the pulse."""
    clutter: Floats
    """The counts of daylight, and of the pixel's other echoes, that it competes with."""
    slot: Floats
    """Its index among the pixel's windows in the frame."""
    start: Floats
    """Its window's first bin; negative for no window."""
    unclipped: Floats
    """The counts that each of its clipped bins would have had beyond 4095."""
    counts: Floats
    """In its window, over the ambient level."""
    energy: Floats
    """[band, 3, time slice + WIDTH]: the sum of flux, of its square, and of bright echoes, from slice -WIDTH / 2 on."""
    typical: Floats
    """[band, time slice]: the flux of the echoes that most of the light near that time and band is in."""


class Verdicts(NamedTuple):
    """What is left of each echo once glare is allowed for."""

    flux: Floats
    time: Floats
    sigmas: Floats
    """The evidence for a surface."""
    glare: Floats
    glare_time: Floats


class Chosen(NamedTuple):
    """The surface that each pixel reports, by its own counts. Each is one plane, with NaN beside the image."""

    range_m: Floats
    variance_m2: Floats
    spare: Floats


class Round(NamedTuple):
    """What one round of separating does."""

    last: bool
    examine: bool = True
    """Whether unclear echoes get a bin-by-bin look."""
    pool: int = 1
    """The fewest neighbouring bright sources that are spread as one."""


class Dirt(NamedTuple):
    """The glare in parts, each over all the calibrated glare of an even wall.

    Dirt scales the halo, and adds light that fades over `DIRT_COLS` on either side of its source.
    """

    gain: float = 1.0
    narrow: float = 0.0
    wide: float = 0.0
    haze: float = 0.0


@helper
def partly_read(frame: Counts, band: int) -> bool:
    """Whether a band's beam lights pixels that were not read."""
    cols = 0
    for near in (max(band - 1, 0), band, min(band + 1, len(frame.read_cols) - 1)):
        cols += frame.read_cols[near, 1] - frame.read_cols[near, 0]
    return cols < 3 * COLS


@helper
def time_slice(time: float) -> int:
    return int(min(time if time > 0 else 0.0, SLICES - 1.0))


@helper
def typical_flux(measured: Measured, band: int, time: Lanes) -> Lanes:
    typical: Lanes = take(measured.typical, floor(clip(time, 0.0, SLICES - 1.0)) + band * SLICES)
    return typical


def planes(count: int, echoes: int, fill: float = 0.0) -> list[Floats]:
    """Arrays in which a vector may be read from a little before a row's first column, or past its last.

    They start on cache lines. The spare row keeps the same pixel of different planes out of one set of the cache.
    """
    shape = (count, echoes, ROWS + 1, COLS + WIDTH)
    room = np.full(math.prod(shape) + 2 * WIDTH, fill, np.float32)
    first = WIDTH + -room.ctypes.data // room.itemsize % WIDTH
    return list(room[first:][: math.prod(shape)].reshape(shape))
