"""The glare that bright sources cast on one band.

    glare(u, t) = sum over the sources s that the band's beam lights of  GSF(s -> u) beam(s) flux(s) pulse(t - time(s))

Each is spread over the band at full resolution. Its light goes into a slice of time one bin wide, as flux and as flux
times the delay within the slice. Only slices that hold a source are kept.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ads6311.dsp.default.light import add_shape, clear
from ads6311.dsp.default.state import BRIGHT, DELAY, FLUX, SLICES, Counts, Group, Pulses, time_slice
from ads6311.dsp.default.tables import DIRT_COLS, TILE_COLS, Optics, Timing
from ads6311.dsp.depth import Floats
from ads6311_core.geometry import BAND_ROWS, COLS, ROWS
from ads6311_core.jit.kernels import helper, routine
from ads6311_core.jit.lanes import (
    WIDTH,
    Lanes,
    Mask,
    Vectors,
    anywhere,
    clip,
    first_of,
    floor,
    lane,
    largest,
    load,
    magnitude,
    maximum,
    ramp,
    splat,
    store,
    total,
    where,
)

NEAR_COLS = 2 * TILE_COLS  # beyond this from their tile, FAR_POOL neighbouring sources are spread as one
FAR_POOL = 4
CROWD = 640  # sources in a band's beam. With each as many again, twice as many neighbours go as one
PLACE_SLACK = 0.3  # pixels: the error in where an edge of the halo lies
LEAST_LIGHT = 1e-5  # photons a shot: a few hundredths of a count


class Bright(NamedTuple):
    """Rows count from the top of the band. A place is the index of a slice among those that are kept."""

    place: NDArray[np.int64]
    """[time slice + 1]: how many earlier slices are kept."""
    time: Floats
    """[place]: the middle of the slice."""
    dirt: Floats
    """[place, part, column]: each part of `Optics.dirt`, summed over its sources."""
    brightest: Floats
    """[place]: the flux of its brightest source."""
    slack: Floats
    """[place]: the relative error of its glare."""
    glare: Floats
    """[place + 1, (DELAY, FLUX), row, column]"""


class Gathered(NamedTuple):
    """Sums over the slices about each echo's time, in photons a shot."""

    flux: Lanes
    delay: Lanes
    """Flux times its delay from that time."""
    slack: Lanes
    """The error of `flux` from that of the sources."""
    misplaced: Lanes
    """And from its change from pixel to pixel."""


@helper
def beam_top(band: int, optics: Optics) -> int:
    """The first row that a band's beam lights, which may be above the image."""
    return band * BAND_ROWS - (len(optics.beam) - BAND_ROWS) // 2


@routine
def mark_bright(band: int, optics: Optics, sources: Pulses, also: Floats, bright: Bright) -> int:
    """Choose the slices to keep: those of the sources, and of the times in `also`. Gives how many there are."""
    top, count = beam_top(band, optics), 0
    for at in range(SLICES + 1):
        bright.place[at] = 0
    for time in also:
        if time > 0:
            bright.place[time_slice(time)], count = 1, count + 1
    for echo in range(len(sources.flux)):
        for row in range(max(top, 0), min(top + len(optics.beam), ROWS)):
            for left in range(0, COLS, WIDTH):
                for col in range(left, left + WIDTH * anywhere(load(sources.flux, (echo, row, left)) >= BRIGHT)):
                    if sources.flux[echo, row, col] >= BRIGHT:
                        bright.place[time_slice(sources.time[echo, row, col])], count = 1, count + 1
    places = 0
    for at in range(SLICES + 1 if count else 0):
        marked, bright.place[at] = bright.place[at], places
        bright.time[places], places = at + 0.5, places + marked
    return count


@routine
def spread_bright(band: int, frame: Counts, optics: Optics, sources: Pulses, pool: int, bright: Bright) -> None:
    """Fill the slices that are kept, but for their `slack`."""
    top = beam_top(band, optics)
    for place in range(bright.place[SLICES]):
        bright.brightest[place] = 0
        for i in range(0, len(DIRT_COLS) * COLS, WIDTH):
            store(bright.dirt, (place, 0, i), splat(0.0))
        for i in range(0, 2 * BAND_ROWS * bright.glare.shape[3], WIDTH):
            store(bright.glare, (place, 0, 0, i), splat(0.0))
    for echo in range(len(sources.flux) if bright.place[SLICES] else 0):
        for row in range(max(top, 0), min(top + len(optics.beam), ROWS)):
            for left in range(0, COLS, WIDTH):
                if anywhere(load(sources.flux, (echo, row, left)) >= BRIGHT):
                    _spread_group(band, frame, optics, sources, (echo, row, left), pool, bright)


@helper
def _spread_group(
    band: int, frame: Counts, optics: Optics, sources: Pulses, at: Group, near_pool: int, bright: Bright
) -> None:
    """Up to `near_pool` neighbours in one slice are spread as one, and more of them for far columns."""
    left, inner = at[2], at[1] - beam_top(band, optics)
    first, last = frame.lit_cols[left // TILE_COLS, 0], frame.lit_cols[left // TILE_COLS, 1]
    begin, end = max(first, left - NEAR_COLS), min(last, left + TILE_COLS + NEAR_COLS)
    flux, time = load(sources.flux, at), load(sources.time, at)
    slices = floor(clip(time, 0.0, SLICES - 1.0))
    for far in range(2):
        rest, pool = where(flux >= BRIGHT, flux, 0.0), near_pool * (FAR_POOL if far else 1)
        while anywhere(rest > 0.0):
            i = first_of(rest > 0.0)
            place = bright.place[int(lane(slices, i))]
            pooled = where(
                (magnitude(slices - lane(slices, i)) < 0.5) & (ramp(0.0) < (i // pool + 1) * pool), rest, 0.0
            )
            rest, amount = rest - pooled, total(pooled)
            col = left + min(int(total(pooled * ramp(0.5)) / amount), WIDTH - 1)
            delay = total(pooled * clip(time - bright.time[place], -0.5, 0.5)) * optics.beam[inner]
            amount *= optics.beam[inner]
            if not far:
                _spread(band, optics, bright, place, inner, col, amount, delay, begin, end)
                continue
            bright.brightest[place] = max(bright.brightest[place], largest(pooled))
            for side in ((first, begin), (end, last)):
                _spread(band, optics, bright, place, inner, col, amount, delay, side[0], side[1])
            for part in range(len(DIRT_COLS)):
                for to in range(first, last, WIDTH):
                    added = load(optics.dirt, (part, to - col + COLS)) * amount
                    store(bright.dirt, (place, part, to), load(bright.dirt, (place, part, to)) + added)


@helper
def _spread(
    band: int,
    optics: Optics,
    bright: Bright,
    place: int,
    row: int,
    col: int,
    flux: float,
    delay: float,
    first: int,
    last: int,
) -> None:
    """Add a source in a row of the beam to the columns from `first` to before `last`."""
    tile, skip, glare = col // TILE_COLS, TILE_COLS - 1 - col % TILE_COLS, bright.glare
    for left in range(first, last, WIDTH):
        for target in range(BAND_ROWS):
            share = load(optics.fine, (band, tile, target + len(optics.beam) - 1 - row, left + skip))
            to_flux, to_delay = (place, FLUX, target, left), (place, DELAY, target, left)
            store(glare, to_flux, load(glare, to_flux) + share * flux)
            store(glare, to_delay, load(glare, to_delay) + share * delay)


@helper
def add_veil(bright: Bright, time: float, veils: Floats, index: int, slack: float) -> None:
    """Add glare that is alike in every row to a slice that is kept."""
    place = bright.place[time_slice(time)]
    bright.slack[place] = max(bright.slack[place], slack)
    for row in range(BAND_ROWS):
        for left in range(0, COLS, WIDTH):
            to_flux, to_delay, flux = (place, FLUX, row, left), (place, DELAY, row, left), load(veils, (index, left))
            store(bright.glare, to_flux, load(bright.glare, to_flux) + flux)
            store(bright.glare, to_delay, load(bright.glare, to_delay) + flux * (time - bright.time[place]))


@helper
def _places_within(bright: Bright, wanted: Mask, begin: Lanes, end: Lanes) -> range:
    if not bright.place[SLICES]:
        return range(0, 0)
    earliest, latest = -largest(where(wanted, 0.0 - begin, -np.inf)), largest(where(wanted, end, -np.inf))
    return range(bright.place[time_slice(earliest)], bright.place[time_slice(latest) + 1])


@helper
def _gate(timing: Timing, apart: Lanes) -> Lanes:
    """How much of a pulse counts as part of an echo that is so far from it."""
    return clip((timing.reach - magnitude(apart)) * (1 / timing.spread), 0.0, 1.0)


@helper
def gather_dirt(timing: Timing, bright: Bright, left: int, wanted: Mask, time: Lanes, parts: Vectors) -> None:
    clear(parts, len(DIRT_COLS))
    for place in _places_within(bright, wanted, time - timing.reach, time + timing.reach):
        gate = _gate(timing, bright.time[place] - time)
        for part in range(len(DIRT_COLS)):
            parts[part] = parts[part] + load(bright.dirt, (place, part, left)) * gate


@helper
def gather_bright(timing: Timing, bright: Bright, at: Group, wanted: Mask, time: Lanes) -> Gathered:
    row, left, glare = at[1] % BAND_ROWS, at[2], bright.glare
    above, below = max(row - 1, 0), min(row + 1, BAND_ROWS - 1)
    flux = delay = across = down = slack = splat(0.0)
    for place in _places_within(bright, wanted, time - timing.reach, time + timing.reach):
        apart = bright.time[place] - time
        gate = _gate(timing, apart)
        here = load(glare, (place, FLUX, row, left)) * gate
        flux, slack = flux + here, slack + here * bright.slack[place]
        delay = delay + load(glare, (place, DELAY, row, left)) * gate + here * apart
        step = load(glare, (place, FLUX, row, left + 1)) - load(glare, (place, FLUX, row, left - 1))
        rise = load(glare, (place, FLUX, below, left)) - load(glare, (place, FLUX, above, left))
        across, down = across + gate * step, down + gate * rise
    across = where((ramp(left) > 0.5) & (ramp(left) < COLS - 1.5), across * 0.5, 0.0)
    steep = maximum(magnitude(across), magnitude(down) * (1 / (below - above)))
    return Gathered(flux, delay, slack, steep * PLACE_SLACK)


@routine
def add_bright_light(
    timing: Timing, bright: Bright, at: Group, origin: Lanes, wanted: Mask, bins: int, light: Vectors
) -> bool:
    """Add a group's glare in the bins from `origin` on. Tells whether there is any."""
    row, left, found = at[1] % BAND_ROWS, at[2], False
    for place in _places_within(bright, wanted, origin - timing.trail, origin + (bins + timing.lead)):
        flux = load(bright.glare, (place, FLUX, row, left))
        offset = origin - bright.time[place] - load(bright.glare, (place, DELAY, row, left)) / maximum(flux, 1e-20)
        if anywhere(wanted & (flux > LEAST_LIGHT) & (offset < timing.trail) & (offset > -bins - timing.lead)):
            add_shape(timing.pulse, offset, flux, bins, light)
            found = True
    return found
