"""The glare that all other sources cast on one band: the same sum as for bright ones, at a fraction of the work.

Their halo is smooth, so it is worked out between blocks of columns, and only its sharp core pixel by pixel.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ads6311.dsp.default.bright import beam_top
from ads6311.dsp.default.state import BRIGHT, DELAY, FLUX, SLICES, Counts, Dirt, Group, Pulses, time_slice
from ads6311.dsp.default.tables import BLOCK_COLS, BLOCKS, CORE, DIRT_COLS, TILE_COLS, Optics, Timing
from ads6311.dsp.depth import Floats
from ads6311_core.geometry import BAND_ROWS, ROWS
from ads6311_core.jit.kernels import helper, routine
from ads6311_core.jit.lanes import (
    WIDTH,
    Lanes,
    Mask,
    anywhere,
    first_of,
    lane,
    load,
    magnitude,
    maximum,
    ramp,
    splat,
    store,
    total,
    where,
)

SLICE_BINS = 2
DIM_SLICES = SLICES // SLICE_BINS + 1
POOL_BINS = 3.0  # sources in one block and row go as one if they are this close in time
_SLICE_SIZE = 2 * BAND_ROWS * BLOCKS


class Dim(NamedTuple):
    """Rows count from the top of the band. A place is the index of a slice among those that hold a source."""

    gsf: Floats
    """The band's part of `Optics.coarse`, with the frame's dirt."""
    place: NDArray[np.int64]
    """[DIM_SLICES]: how many earlier slices hold one."""
    halo: Floats
    """[2 DIM_SLICES, (DELAY, FLUX), row, block]: the sum over all earlier places, with DELAY from time 0.

    Slices fill the upper half in the order in which they turn up, and are then summed into the lower.
    """


@routine
def spread_dim(band: int, frame: Counts, optics: Optics, sources: Pulses, dirt: Dirt, dim: Dim) -> None:
    """Fill `dim`."""
    top, free = beam_top(band, optics), DIM_SLICES
    for block in range(BLOCKS):
        for left in range(0, BLOCKS, WIDTH):
            added = splat(0.0)
            for part in range(len(DIRT_COLS)):
                added = added + load(optics.coarse_dirt, (part, left - block + BLOCKS)) * dirt[part + 1]
            for dy in range(dim.gsf.shape[1]):
                store(dim.gsf, (block, dy, left), load(optics.coarse, (band, block, dy, left)) * dirt.gain + added)
    for at in range(DIM_SLICES):
        dim.place[at] = 0
    for echo in range(sources.flux.shape[0]):
        for row in range(max(top, 0), min(top + len(optics.beam), ROWS)):
            for block in range(BLOCKS):
                first = (echo, row, block * BLOCK_COLS)
                flux, time = load(sources.flux, first), load(sources.time, first)
                rest = where((flux < BRIGHT) & (ramp(0.0) < BLOCK_COLS), flux, 0.0)
                while anywhere(rest > 0.0):
                    pooled = where(magnitude(time - lane(time, first_of(rest > 0.0))) > POOL_BINS, 0.0, rest)
                    rest, pooled = rest - pooled, pooled * optics.beam[row - top]
                    amount, delay = total(pooled), total(pooled * time)
                    at = time_slice(delay / amount) // SLICE_BINS
                    if not dim.place[at]:
                        dim.place[at], free = free, free + 1
                        for i in range(0, _SLICE_SIZE, WIDTH):
                            store(dim.halo, (dim.place[at], 0, 0, i), splat(0.0))
                    _spread(frame, dim, dim.place[at], len(optics.beam) - 1 + top - row, block, amount, delay)
    for i in range(0, _SLICE_SIZE, WIDTH):
        store(dim.halo, (0, 0, 0, i), splat(0.0))
    places = 0
    for at in range(DIM_SLICES):
        filled, dim.place[at] = dim.place[at], places
        if filled:
            for i in range(0, _SLICE_SIZE, WIDTH):
                so_far = load(dim.halo, (places, 0, 0, i)) + load(dim.halo, (filled, 0, 0, i))
                store(dim.halo, (places + 1, 0, 0, i), so_far)
            places += 1


@helper
def _spread(frame: Counts, dim: Dim, place: int, dy: int, block: int, flux: float, delay: float) -> None:
    """Add one source, whose GSF has the band's first row at index `dy`."""
    tile = block * BLOCK_COLS // TILE_COLS
    first, last = frame.lit_cols[tile, 0] // BLOCK_COLS, frame.lit_cols[tile, 1] // BLOCK_COLS
    for part in range(0, BLOCKS, WIDTH):
        lit = (ramp(part) >= first) & (ramp(part) < last)
        fluxes, delays = where(lit, flux, 0.0), where(lit, delay, 0.0)
        for target in range(BAND_ROWS):
            share = load(dim.gsf, (block, dy + target, part))
            to_flux, to_delay = (place, FLUX, target, part), (place, DELAY, target, part)
            store(dim.halo, to_flux, load(dim.halo, to_flux) + share * fluxes)
            store(dim.halo, to_delay, load(dim.halo, to_delay) + share * delays)


@helper
def gather_dim(
    timing: Timing, optics: Optics, sources: Pulses, dim: Dim, gain: float, at: Group, wanted: Mask, time: Lanes
) -> tuple[Lanes, Lanes]:
    """The glare about each echo's time, and that times its delay from then. `gain` scales its core."""
    _, row, left = at
    reach = timing.reach - timing.spread / 2
    flux, delay = _core(row // BAND_ROWS, optics, sources, row, left, time, reach)
    flux, delay = flux * gain, delay * gain
    while anywhere(wanted):  # echoes at about one time share a look at the halo
        first = first_of(wanted)
        when = lane(time, first)
        now = wanted & (magnitude(time - when) < 0.5 * SLICE_BINS)
        halo, moment = _halo(dim, row % BAND_ROWS, left, when - reach, when + reach)
        flux, delay = flux + where(now, halo, 0.0), delay + where(now, moment - halo * time, 0.0)
        wanted = wanted & ~now & (ramp(0.0) > first)
    return maximum(flux, 0.0), delay


@helper
def _core(
    band: int, optics: Optics, sources: Pulses, row: int, left: int, time: Lanes, reach: float
) -> tuple[Lanes, Lanes]:
    top = beam_top(band, optics)
    flux = delay = splat(0.0)
    for near in range(max(row - CORE, top, 0), min(row + CORE + 1, top + len(optics.beam), ROWS)):
        for echo in range(sources.flux.shape[0]):
            around = load(sources.flux, (echo, near, left - CORE)) + load(sources.flux, (echo, near, left + CORE))
            if anywhere(around > 0.0):
                for dx in range(-CORE, CORE + 1):
                    at = (echo, near, left - dx)
                    source, apart = load(sources.flux, at), load(sources.time, at) - time
                    share = optics.core[band, left // TILE_COLS, row - near + CORE, dx + CORE] * optics.beam[near - top]
                    light = where((source < BRIGHT) & (magnitude(apart) < reach), source * share, 0.0)
                    flux, delay = flux + light, delay + light * apart
    return flux, delay


@helper
def _halo(dim: Dim, row: int, left: int, begin: float, end: float) -> tuple[Lanes, Lanes]:
    """The halo's FLUX and DELAY between two times in 16 columns, interpolated between the middles of the blocks."""
    first = dim.place[time_slice(begin + SLICE_BINS / 2) // SLICE_BINS]
    last = dim.place[time_slice(end + SLICE_BINS / 2) // SLICE_BINS]
    flux = delay = splat(0.0)
    for step in range(-1, WIDTH // BLOCK_COLS + 1):
        weight = maximum(1.0 - magnitude(ramp(0.5) * (1 / BLOCK_COLS) - (step + 0.5)), 0.0)
        block = min(max(left // BLOCK_COLS + step, 0), BLOCKS - 1)
        flux = flux + weight * (dim.halo[last, FLUX, row, block] - dim.halo[first, FLUX, row, block])
        delay = delay + weight * (dim.halo[last, DELAY, row, block] - dim.halo[first, DELAY, row, block])
    return flux, delay
