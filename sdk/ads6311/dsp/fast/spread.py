"""Where the lens takes the light of a band's sources: `reference.spread`.

One thing differs. A source's glare is exact in its own segment and the two beside it. Farther off, where the halo is
smooth, neighbouring sources are pooled: four of a row if they are bright, and else all of a segment.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ads6311.dsp.depth import Floats
from ads6311.dsp.fast.light import Light
from ads6311.dsp.fast.planes import read
from ads6311.dsp.model import Bands
from ads6311.dsp.reference.spread import SLICES_A_BIN
from ads6311.dsp.tables import DIRT_COLS, SEGMENTS, Optics, Timing
from ads6311_core.geometry import BAND_ROWS, COLS, ROWS, WINDOW_BINS
from ads6311_core.jit.kernels import helper, routine
from ads6311_core.jit.lanes import (
    WIDTH,
    Lanes,
    Mask,
    Vectors,
    absolute,
    anywhere,
    clip,
    compress,
    first_of,
    floor,
    lane,
    largest,
    load,
    maximum,
    ramp,
    splat,
    store,
    vectors,
    where,
)

SLICES = 768 * SLICES_A_BIN
DIRT_PARTS = len(DIRT_COLS)
POOL_COLS, POOL_COUNTS = 4, 1e4  # a segment with fewer photons in a slice casts under three counts on any far pixel
FAR_COUNTS = 5.0  # and with fewer than this, nothing that a thousand such would add up to
NEAR_SLICES = 2 * (WIDTH + 32)  # the most that reach into one window
CLUSTER_BINS = 8.0  # echoes this close in time read their slices together
Index = NDArray[np.int32]


class Slices(NamedTuple):
    """One thread's room for the glare of a band."""

    glare: Floats
    """[used slice, slot of the band and then each part of the dirt, column]"""
    before: Index
    """[slice + 1]: how many used slices come before it."""
    time: Floats
    """[used slice]"""
    head: Index
    """[slice, segment]: the last source that was added to it, or -1."""
    links: Index
    """[source, 2]: the source before it, and its pixel."""
    flux: Floats
    """[source]"""
    pools: Index
    """[pool, 2]: its row and column."""
    pooled: Floats
    """[pool]"""
    downs: Index
    """[target segment, source row, slot]: where that row of the glare spread function begins."""
    near: Floats
    """[slice, lane], for `in_bins`."""


def new_slices(echoes: int) -> Slices:
    """Most of this is never touched, and so costs no memory."""
    most = 2 * echoes * ROWS * COLS
    glare = np.empty(SLICES * (BAND_ROWS + DIRT_PARTS) * COLS + WIDTH, np.float32)
    return Slices(
        glare[-glare.ctypes.data // glare.itemsize % WIDTH :][: len(glare) - WIDTH].reshape(SLICES, -1, COLS),
        np.zeros(SLICES + 1, np.int32),
        np.empty(SLICES, np.float32),
        np.full((SLICES, SEGMENTS), -1, np.int32),
        np.empty((most, 2), np.int32),
        np.empty(most, np.float32),
        np.empty((most, 2), np.int32),
        np.empty(most, np.float32),
        np.empty((SEGMENTS, ROWS, BAND_ROWS), np.int32),
        np.zeros((NEAR_SLICES, WIDTH), np.float32),
    )


@helper
def _sort_sources(
    sources: Floats, times: Floats, channel: int, bands: Bands, reach: int, length: int, room: Slices
) -> int:
    """Link each lit source into its two slices, and count the slices that are used."""
    count, used = 0, room.before
    for index in range(SLICES + 1):
        used[index] = 0
    for row in range(ROWS):
        beam = load(bands.beam, (channel, row, 0))
        if not anywhere(beam > 0.0):
            continue
        for segment in range(SEGMENTS):
            for slot in range(BAND_ROWS):
                down = min(max(bands.rows[channel, segment, slot] - row, -reach), reach)
                room.downs[segment, row, slot] = (down + reach) * length
            for echo in range(len(sources)):
                at = (echo, row, segment * WIDTH)
                flux = load(sources, at) * lane(beam, segment)
                if not anywhere(flux > 0.0):
                    continue
                exact = clip(load(times, at) * SLICES_A_BIN, 0.0, SLICES - 1.01)
                lit = compress(room.near, (0, 0), flux > 0.0, flux * (floor(exact) + 1.0 - exact))
                compress(room.near, (1, 0), flux > 0.0, flux * (exact - floor(exact)))
                compress(room.near, (2, 0), flux > 0.0, floor(exact))
                compress(room.near, (3, 0), flux > 0.0, ramp(row * COLS + segment * WIDTH))
                for i in range(lit):
                    for later in range(2):
                        index, new = np.uint64(np.int32(room.near[2, i]) + later), np.uint64(count)
                        room.links[new, 0], room.links[new, 1] = room.head[index, segment], np.int32(room.near[3, i])
                        room.flux[new], room.head[index, segment], used[index] = room.near[later, i], count, 1
                        count += 1
    count = 0
    for index in range(SLICES + 1):
        room.time[min(count, SLICES - 1)] = index / SLICES_A_BIN
        count, used[index] = count + used[index], count
    return count


@helper
def _pool(index: int, shots: float, room: Slices, first: Index, totals: Floats) -> None:
    """One slice's pools, from `first[segment]` on; and `totals` [2, segment]: its light, and that light's column."""
    count = 0
    for segment in range(SEGMENTS):
        first[segment], source = count, room.head[index, segment]
        total = rows = cols = np.float32(0)
        while source >= 0:
            key, flux, across = room.links[np.uint64(source), 1] // POOL_COLS, np.float32(0), np.float32(0)
            while source >= 0 and room.links[np.uint64(source), 1] // POOL_COLS == key:
                at = np.uint64(source)
                flux, across = flux + room.flux[at], across + room.flux[at] * np.float32(room.links[at, 1] % COLS)
                source = room.links[at, 0]
            row = key * POOL_COLS // COLS
            room.pools[count, 0], room.pools[count, 1], room.pooled[count] = row, across / (flux + 1e-30) + 0.5, flux
            count, total, rows, cols = count + (flux > 1e-20), total + flux, rows + flux * row, cols + across
        totals[0, segment], totals[1, segment] = total, cols / (total + 1e-30)
        if total * shots < POOL_COUNTS and count > first[segment]:
            count = first[segment]
            room.pools[count, 0], room.pools[count, 1] = rows / total + 0.5, cols / total + 0.5
            room.pooled[count], count = total, count + (total * shots > FAR_COUNTS)
    first[SEGMENTS] = count


@helper
def _add(
    optics: Optics, room: Slices, target: int, row: int, col: int, flux: float, sums: tuple[Lanes, ...]
) -> tuple[Lanes, ...]:
    gsf, downs, row = optics.glare, room.downs, np.uint64(row)
    band, segment, across = row // np.uint64(BAND_ROWS), col // WIDTH, target * WIDTH + WIDTH - 1 - col % WIDTH
    return (
        sums[0] + load(gsf, (band, segment, 0, across + downs[target, row, 0])) * flux,
        sums[1] + load(gsf, (band, segment, 0, across + downs[target, row, 1])) * flux,
        sums[2] + load(gsf, (band, segment, 0, across + downs[target, row, 2])) * flux,
        sums[3] + load(gsf, (band, segment, 0, across + downs[target, row, 3])) * flux,
        sums[4] + load(gsf, (band, segment, 0, across + downs[target, row, 4])) * flux,
        sums[5] + load(gsf, (band, segment, 0, across + downs[target, row, 5])) * flux,
    )


@routine
def spread(
    sources: Floats,
    times: Floats,
    channel: int,
    bands: Bands,
    shots: float,
    optics: Optics,
    dirt: Floats,
    apart: bool,
    room: Slices,
    first: Index,
    totals: Floats,
) -> int:
    """(10) Gives the number of slices. Each part of the dirt is kept `apart`, or added in the amount `dirt`."""
    count = _sort_sources(sources, times, channel, bands, optics.glare.shape[2] // 2, optics.glare.shape[3], room)
    dirty = apart or dirt[1] + dirt[2] + dirt[3] > 0
    for used in range(count):
        index = np.uint64(room.time[used] * SLICES_A_BIN)
        _pool(index, shots, room, first, totals)
        for target in range(SEGMENTS):
            low, high = bands.lit_cols[target, 0] // WIDTH, bands.lit_cols[target, 1] // WIDTH
            near_low, near_high, added = max(target - 1, low), min(target + 2, high), splat(0.0)
            for part in range(DIRT_PARTS * dirty):
                light = splat(0.0)
                for segment in range(low, high):
                    if totals[0, segment] > 0:
                        light += (
                            load(optics.dirt, (part, COLS + target * WIDTH - int(totals[1, segment] + 0.5)))
                            * totals[0, segment]
                        )
                added += light * dirt[part + 1]
                if apart:
                    store(room.glare, (used, BAND_ROWS + part, target * WIDTH), light)
            sums = (added, added, added, added, added, added)
            for segment in range(near_low, near_high):
                source = room.head[index, segment]
                while source >= 0:
                    at = np.uint64(source)
                    pixel = room.links[at, 1]
                    sums, source = (
                        _add(optics, room, target, pixel // COLS, pixel % COLS, room.flux[at], sums),
                        room.links[at, 0],
                    )
            for begin, end in ((first[low], first[near_low]), (first[near_high], first[high])):
                for pool in range(np.uint64(begin), np.uint64(end)):
                    sums = _add(optics, room, target, room.pools[pool, 0], room.pools[pool, 1], room.pooled[pool], sums)
            for slot in range(BAND_ROWS):
                store(room.glare, (used, slot, target * WIDTH), sums[slot])
        for segment in range(SEGMENTS):
            room.head[index, segment] = -1
    return count


@helper
def _between(room: Slices, begin: float, end: float) -> range:
    """The used slices from one time to another."""
    first, last = min(max(int(begin * SLICES_A_BIN) + 1, 0), SLICES), min(max(int(end * SLICES_A_BIN) + 1, 0), SLICES)
    return range(room.before[first], room.before[last])


@helper
def in_echoes(
    room: Slices, slot: int, left: int, time: Lanes, wanted: Mask, timing: Timing, parts: int, out: Vectors
) -> Lanes:
    """Fill `out` with the glare of each part in a run of echoes, and give its mean time."""
    ramp_bins = 3 * timing.std
    reach, slope = WINDOW_BINS / 2 + ramp_bins / 2, splat(1 / ramp_bins)
    flux = lags = splat(0.0)
    for part in range(1, parts):
        out[part] = flux
    while anywhere(wanted):
        these = wanted & ~(absolute(time - lane(time, first_of(wanted))) > CLUSTER_BINS)
        begin, end = -largest(where(these, 0.0 - time, -np.inf)), largest(where(these, time, -np.inf))
        wanted, height = wanted & ~these, where(these, reach / ramp_bins, 0.0)
        for used in _between(room, begin - reach, end + reach):
            lag = room.time[used] - time
            gate = clip(height - absolute(lag) * slope, 0.0, 1.0)
            light = gate * load(room.glare, (used, slot, left))
            flux, lags = flux + light, lags + light * lag
            for part in range(1, parts):
                out[part] += gate * load(room.glare, (used, BAND_ROWS + part - 1, left))
    out[0] = flux
    return time + lags / maximum(flux, 1e-20)


@helper
def in_bins(room: Slices, pixel: Lanes, origin: Lanes, gain: Lanes, w: Light, timing: Timing, out: Vectors) -> None:
    """Add the glare on windows that open at `origin`. `pixel` is each one's slot times 256, plus its column."""
    share, first, least, most = vectors(), floor((origin - timing.trail) * SLICES_A_BIN) + 1.0, NEAR_SLICES, 0
    for index in range(NEAR_SLICES):
        store(room.near, (index, 0), splat(0.0))
    for side in range(WIDTH):
        opens, place, offset = lane(origin, side), np.uint64(lane(pixel, side)), int(lane(first, side))
        for used in _between(room, opens - timing.trail, opens + w.bins + timing.lead + 1):
            index = min(max(int(room.time[used] * SLICES_A_BIN) - offset, 0), NEAR_SLICES - 1)
            room.near[index, side], least, most = room.glare[used, 0, place], min(least, index), max(most, index)
    for index in range(least, most + 1):
        flux = load(room.near, (index, 0)) * gain
        if anywhere(flux > 0.0):
            read(timing.pulse, origin - (first + index) * (1 / SLICES_A_BIN), w.bins, share)
            for i in range(w.bins):
                out[i] += share[i] * flux
