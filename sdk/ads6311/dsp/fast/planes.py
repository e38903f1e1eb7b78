"""The stages' results, laid out for the kernels. Their fields are those of the reference's records.

A *plane* is [echo, row, column], with zeros beside the image. Kernels work on sixteen echoes at once: either a *run*,
which is one echo of neighbouring pixels, or any sixteen from a list of *places*, which are flat indices into a plane.
A field means something only where the record's first field says that there is an echo.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ads6311.dsp.depth import Floats
from ads6311.dsp.tables import MARGIN_BINS, PHASES, Curve
from ads6311_core.geometry import BAND_ROWS, COLS, ROWS
from ads6311_core.jit.kernels import helper
from ads6311_core.jit.lanes import (
    WIDTH,
    Lanes,
    Vectors,
    absolute,
    clip,
    floor,
    load,
    maximum,
    prefetch,
    splat,
    store,
    take_runs,
    where,
)

STRIDE = COLS + WIDTH
PLANE = (ROWS + 3) * STRIDE  # the spare rows also keep one pixel of different planes out of one set of the cache
BANDS = ROWS // BAND_ROWS
LIST = BAND_ROWS * COLS + WIDTH  # room for the places of a band

Queue = NDArray[np.int64]  # [1]: the next band that no thread has claimed
Run = tuple[int, int, int]  # the echo, the row and the first column


class Counts(NamedTuple):
    """The frame, as in `Echoes`."""

    start: NDArray[np.int16]
    windows: NDArray[np.uint16]
    ambient: Floats
    measured: NDArray[np.uint8]


class Order(NamedTuple):
    """A pixel's windows in the order of time."""

    start: Floats
    """`NO_WINDOW` for none."""
    slot: Floats
    strength: Floats
    """Its counts over the ambient level."""
    ambient: Floats
    """One plane, as are the next two."""
    clipped: Floats
    weakest: Floats
    """The counts of the lowest peak that was sent; 0 if the chip had room for more."""


class Measured(NamedTuple):
    flux: Floats
    time: Floats
    flux_std: Floats
    sigmas: Floats
    noise_sigmas: Floats
    saturated: Floats
    wider: Floats
    front: Floats
    back: Floats
    more: Floats
    excess: Floats
    known_std: Floats
    air: Floats
    """Summed over the window."""


class Sources(NamedTuple):
    """What passes between the two rounds of glare."""

    seen: Floats
    """The flux of the echoes that may be sources. The first round turns it into what is their own."""
    sure: Floats
    """That, where it stands out."""
    role: Floats
    """The reference's `peer` for a bright echo, `SAMPLE` for one that may be a halo, or 0."""
    seeds: Floats
    direct: Floats
    wing: Floats
    cell: Floats
    halos: Floats
    """[part, echo, row, column]"""


class Glare(NamedTuple):
    flux: Floats
    time: Floats
    std: Floats
    time_std: Floats
    gain: Floats
    """Of its slices, by the fit of the halo."""
    delay: Floats


class Detected(NamedTuple):
    flux: Floats
    time: Floats
    sigmas: Floats
    noise_sigmas: Floats
    left: Floats
    layer: Floats


class Chosen(NamedTuple):
    """One plane each. The range is NaN beside the image."""

    range_m: Floats
    variance_m2: Floats
    wider_m2: Floats


def planes(*shape: int, fill: float = 0.0) -> Floats:
    """[..., row, column], from which a vector may be read two pixels beyond any edge. Rows start on cache lines."""
    size = math.prod(shape) * PLANE
    room = np.full(size + 4 * STRIDE, fill, np.float32)
    first = 3 * STRIDE + -room.ctypes.data // room.itemsize % WIDTH
    return room[first:][:size].reshape(*shape, -1, STRIDE)


@helper
def fetch(record: tuple[Floats, ...], echo: int, row: int, left: int) -> None:
    """Ask for a run of all these planes. The processor cannot foresee so many streams by itself."""
    for plane in record:
        prefetch(plane, (echo, row, left))


@helper
def filled(places: Floats, count: int) -> int:
    """Repeat a list's last place to the end of its vector, and give its length back."""
    store(places, (count,), splat(places[max(count - 1, 0)]))
    return count


@helper
def pixel_of(place: Lanes) -> Lanes:
    """The flat index in an image of a place in the first plane."""
    pixel: Lanes = place - floor((place + 0.5) * (1 / STRIDE)) * (STRIDE - COLS)
    return pixel


@helper
def read(curve: Curve, time: Lanes, bins: int, out: Vectors) -> None:
    """`Curve.read`"""
    length = curve.table.shape[1]
    step = floor(clip(time - curve.first, 0.0, length - MARGIN_BINS - 1) * PHASES + 0.5)
    whole = floor(step * (1 / PHASES))
    take_runs(curve.table, (step - whole * PHASES) * length + whole, bins, out)


@helper
def neighbour(values: Floats, times: Floats, row: int, left: int, time: Lanes, reach: float) -> Lanes:
    """The values of the run from that pixel on, in the echoes that are at about `time`."""
    theirs = splat(0.0)
    for echo in range(len(values)):
        at = (echo, row, left)
        theirs += where(absolute(load(times, at) - time) < reach, load(values, at), 0.0)
    return theirs


@helper
def largest_around(values: Floats, times: Floats, at: Run, reach: float) -> Lanes:
    largest, time = splat(0.0), load(times, at)
    for down in range(3):
        for across in range(0, 3, 1 + (down == 1)):
            largest = maximum(largest, neighbour(values, times, at[1] + down - 1, at[2] + across - 1, time, reach))
    return largest
