"""Where the lens takes the light of a band's sources: `reference.spread`.

It is exact for bright sources near by, and takes three short cuts where less is at stake. A dim source goes to the
nearest slice. Four sources of a row are pooled for pixels a little way off. And a segment that is faint, or is in the
midst of a dim surface, casts one smooth glare, alike in every row, on those that are more than a segment away.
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
BRIGHT_FLUX = 2.0  # the halo of a dimmer source is too faint to show a quarter of a bin
POOL_COLS = 4
EXACT_COLS = (5, 24)  # how far dim and bright pools are not pooled: beyond the core, and beyond the disc about it
SMOOTH_COUNTS = 1e4  # a segment with fewer photons in a slice casts under three counts on any far pixel
NEAR_SLICES = 2 * (WIDTH + 32)  # the most that reach into one window
CLUSTER_BINS = 8.0  # echoes this close in time read their slices together
Index = NDArray[np.int32]
Sums = tuple[Lanes, Lanes, Lanes, Lanes, Lanes, Lanes]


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
    members: Floats
    """[source of one slice, 3]: its flux, row and column."""
    pools: Floats
    """[pool of one slice, 5]: the same; how far it is not pooled; and its first member."""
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
        np.empty((most, 3), np.float32),
        np.empty((most, 5), np.float32),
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
                later = where(flux > BRIGHT_FLUX, exact - floor(exact), floor(exact - floor(exact) + 0.5))
                for step in range(2):
                    share = flux * (later if step else 1.0 - later)
                    lit = compress(room.flux, (count,), share > 0.0, share)
                    compress(room.near, (0, 0), share > 0.0, floor(exact) + step)
                    compress(room.near, (1, 0), share > 0.0, ramp(row * COLS + segment * WIDTH))
                    for i in range(lit):
                        when, new = np.uint64(np.int32(room.near[0, i])), np.uint64(count + i)
                        room.links[new, 0], room.links[new, 1] = room.head[when, segment], np.int32(room.near[1, i])
                        room.head[when, segment], used[when] = count + i, 1
                    count += lit
    count = 0
    for index in range(SLICES + 1):
        room.time[min(count, SLICES - 1)] = index / SLICES_A_BIN
        count, used[index] = count + used[index], count
    return count


@helper
def _pool(index: np.uint64, shots: float, room: Slices, first: Index, totals: Floats) -> int:
    """Fill in one slice's pools, each segment's from `first[segment]` on. Counts the segments that have any.

    `totals` has a row for each of those: its light, that light's column, the segment, and whether its glare is smooth.
    """
    pool = member = np.uint64(0)
    lit, one = 0, np.uint64(1)
    for segment in range(SEGMENTS):
        first[segment], source = pool, room.head[index, segment]
        total = cols = brightest = np.float32(0)
        while source >= 0:
            key, flux, across = room.links[np.uint64(source), 1] // POOL_COLS, np.float32(0), np.float32(0)
            row, room.pools[pool, 4] = np.float32(key * POOL_COLS // COLS), member
            while source >= 0 and room.links[np.uint64(source), 1] // POOL_COLS == key:
                own, col = room.flux[np.uint64(source)], np.float32(room.links[np.uint64(source), 1] % COLS)
                room.members[member, 0], room.members[member, 1], room.members[member, 2] = own, row, col
                flux, across, source, member = (
                    flux + own,
                    across + own * col,
                    room.links[np.uint64(source), 0],
                    member + one,
                )
            room.pools[pool, 0], room.pools[pool, 1], room.pools[pool, 2] = flux, row, across / flux + np.float32(0.5)
            room.pools[pool, 3] = EXACT_COLS[1] if flux > BRIGHT_FLUX else EXACT_COLS[0]
            pool, total, cols, brightest = pool + one, total + flux, cols + across, max(brightest, flux)
        if total > 0:
            totals[lit, 0], totals[lit, 1], totals[lit, 2] = total, cols / total + 0.5, segment
            totals[lit, 3], lit = brightest < BRIGHT_FLUX * POOL_COLS, lit + 1
        room.head[index, segment] = -1
    first[SEGMENTS], room.pools[pool, 4] = pool, member
    for n in range(lit):
        beside = np.float32(np.inf)
        for side in (-1, 1):
            if 0 <= totals[n, 2] + side < SEGMENTS:
                there = 0 <= n + side < lit and totals[n + side, 2] == totals[n, 2] + side
                beside = min(beside, totals[n + side, 0] if there else np.float32(0))
        totals[n, 3] = totals[n, 0] * shots < SMOOTH_COUNTS or (totals[n, 3] and beside > totals[n, 0] / 4)
    return lit


@helper
def _add(
    optics: Optics, tile: int, room: Slices, target: int, table: Floats, index: int | np.uint64, sums: Sums
) -> Sums:
    """Add the glare of one row of `members` or `pools` to the six rows of a segment."""
    gsf, downs, flux = optics.glare, room.downs, splat(table[index, 0])
    row, col = np.uint64(np.int32(table[index, 1])), np.int32(table[index, 2])
    segment, across = col // WIDTH, target * WIDTH + WIDTH - 1 - col % WIDTH
    return (
        sums[0] + load(gsf, (tile, segment, 0, across + downs[target, row, 0])) * flux,
        sums[1] + load(gsf, (tile, segment, 0, across + downs[target, row, 1])) * flux,
        sums[2] + load(gsf, (tile, segment, 0, across + downs[target, row, 2])) * flux,
        sums[3] + load(gsf, (tile, segment, 0, across + downs[target, row, 3])) * flux,
        sums[4] + load(gsf, (tile, segment, 0, across + downs[target, row, 4])) * flux,
        sums[5] + load(gsf, (tile, segment, 0, across + downs[target, row, 5])) * flux,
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
) -> None:
    """(10) Each part of the dirt is kept `apart`, or added in the amount `dirt`."""
    count = _sort_sources(sources, times, channel, bands, optics.glare.shape[2] // 2, optics.glare.shape[3], room)
    dirty, tile = apart or dirt[1] + dirt[2] + dirt[3] > 0, bands.tile[channel]
    for used in range(count):
        lit = _pool(np.uint64(room.time[used] * SLICES_A_BIN), shots, room, first, totals)
        for target in range(SEGMENTS):
            low, high, left = bands.lit_cols[target, 0] // WIDTH, bands.lit_cols[target, 1] // WIDTH, target * WIDTH
            level = splat(0.0)
            for part in range(DIRT_PARTS * dirty):
                light = splat(0.0)
                for n in range(lit):
                    if low <= totals[n, 2] < high:
                        light += load(optics.dirt, (part, COLS + left - np.int32(totals[n, 1]))) * totals[n, 0]
                level += light * dirt[part + 1]
                if apart:
                    store(room.glare, (used, BAND_ROWS + part, left), light)
            zero = splat(0.0)
            sums, middle = (zero, zero, zero, zero, zero, zero), np.float32(left + WIDTH / 2)
            for n in range(lit):
                segment = np.int32(totals[n, 2])
                if not low <= segment < high:
                    continue
                if abs(segment - target) > 1 and totals[n, 3]:
                    across = left + WIDTH - 1 - np.int32(totals[n, 1]) % WIDTH
                    level += load(optics.far, (tile, segment, across)) * totals[n, 0]
                    continue
                for pool in range(np.uint64(first[segment]), np.uint64(first[segment + 1])):
                    if abs(room.pools[pool, 2] - middle) - np.float32(WIDTH / 2) > room.pools[pool, 3]:
                        sums = _add(optics, tile, room, target, room.pools, pool, sums)
                        continue
                    for member in range(np.uint32(room.pools[pool, 4]), np.uint32(room.pools[pool + np.uint64(1), 4])):
                        sums = _add(optics, tile, room, target, room.members, np.uint64(member), sums)
            for slot in range(BAND_ROWS):
                store(room.glare, (used, slot, left), sums[slot] + level)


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
