"""The glare of reflectors that the laser lit and the chip did not read: outside the ROI, the image or a lost band.

It cannot be predicted, but it can be told from a surface. It has one range all along its band, which no flat thing
has, and what is behind it is still seen.
"""

from __future__ import annotations

import numpy as np

from ads6311.dsp.default.state import BRIGHT, Counts, Verdicts, partly_read
from ads6311.dsp.default.tables import Timing
from ads6311.dsp.depth import Floats
from ads6311_core.geometry import BAND_ROWS, COLS
from ads6311_core.jit.kernels import helper, routine
from ads6311_core.jit.lanes import (
    WIDTH,
    Lanes,
    anywhere,
    clip,
    floor,
    lane,
    load,
    magnitude,
    maximum,
    ramp,
    splat,
    store,
    take,
    total,
    vectors,
    where,
)

MOST_VEILS = 2  # in one band
VEIL_SLACK = 0.2  # the relative error of a veil's flux
SEEN_SIGMAS = 4.0
LEAST_COVER = 0.6  # of the band's pixels must have it
LEAST_BEHIND = 0.3  # and of those, this share must see something behind it; or else it must be rounder than any plane
LEAST_COLS = 48
LEAST_COL_RAD = 0.005  # the angle of one column, for a narrower lens than this chip is sold with
LEAST_SAG_BINS, FLATNESS = 0.6, 0.5
LEAST_FADE = 1.2  # from one side to the middle: glare fades away from its source, and a round wall does not
GROUPS = COLS // WIDTH
TIME, COVER, BEHIND, LEVEL = range(4)


@routine
def find_veil(
    band: int, frame: Counts, timing: Timing, verdicts: Verdicts, room: Floats, veils: Floats, index: int
) -> float:
    """The time of a layer among a band's surfaces that must be glare, or NaN.

    Its flux goes into `veils` [index, column]. `room` is [4, GROUPS].
    """
    first, last = frame.read_cols[band, 0] // WIDTH, frame.read_cols[band, 1] // WIDTH
    if (last - first) * WIDTH < LEAST_COLS:
        return np.nan
    for probe in range(3 * len(verdicts.flux)):
        at = (
            probe // 3,
            band * BAND_ROWS + BAND_ROWS // 2,
            (first + (last - first) * (1 + 2 * (probe % 3)) // 6) * WIDTH,
        )
        dim = where((load(verdicts.sigmas, at) > SEEN_SIGMAS) & (load(verdicts.flux, at) < BRIGHT), 1.0, 0.0)
        if total(dim) < 0.5 * WIDTH:
            continue
        time = total(dim * load(verdicts.time, at)) / total(dim)
        if not _is_layer(band, first, last, time, timing, verdicts, room):
            continue
        cover, read = load(room, (COVER, 0)), (ramp(0.0) >= first) & (ramp(0.0) < last)
        time, times = total(load(room, (TIME, 0))) / total(cover), load(room, (TIME, 0)) / maximum(cover, 1.0)
        sag = (time - timing.zero) * (1 / np.cos((last - first) * WIDTH * LEAST_COL_RAD / 2) - 1)
        off = where(cover > WIDTH, magnitude(times - time), 0.0)
        everywhere = total(where(read & (cover > WIDTH), 1.0, 0.0)) >= 0.85 * (last - first)
        behind = total(load(room, (BEHIND, 0))) > LEAST_BEHIND * total(cover)
        round_ = everywhere and sag > LEAST_SAG_BINS and not anywhere(off > 0.5 * FLATNESS * sag)
        if behind or (round_ and partly_read(frame, band)):
            _level(band, first, last, time, timing, verdicts, room, veils, index)
            side = max(room[LEVEL, first], room[LEVEL, last - 1])
            if behind or side > LEAST_FADE * room[LEVEL, (first + last) // 2]:
                return float(time)
    return np.nan


@helper
def _member(timing: Timing, verdicts: Verdicts, at: tuple[int, int, int], time: float) -> Lanes:
    close = magnitude(load(verdicts.time, at) - time) < 0.7 * timing.spread
    return where(close & (load(verdicts.sigmas, at) > SEEN_SIGMAS) & (load(verdicts.flux, at) < BRIGHT), 1.0, 0.0)


@helper
def _is_layer(band: int, first: int, last: int, time: float, timing: Timing, verdicts: Verdicts, room: Floats) -> bool:
    """Fill in each group's sum of times, its pixels in the layer, and those that see behind it."""
    for field in (TIME, COVER, BEHIND):
        store(room, (field, 0), splat(0.0))
    for step in range(BAND_ROWS):
        row = band * BAND_ROWS + (step + BAND_ROWS // 2) % BAND_ROWS
        for group in range(first, last):
            member = times = behind = splat(0.0)
            for echo in range(len(verdicts.flux)):
                at = (echo, row, group * WIDTH)
                here, when = _member(timing, verdicts, at, time), load(verdicts.time, at)
                member, times = maximum(member, here), maximum(times, here * when)
                behind = where((when > time + timing.reach) & (load(verdicts.sigmas, at) > SEEN_SIGMAS), 1.0, behind)
            room[TIME, group] += total(times)
            room[COVER, group] += total(member)
            room[BEHIND, group] += total(member * behind)
        if total(load(room, (COVER, 0))) < LEAST_COVER * (last - first) * WIDTH * (step + 1):
            return False
    return True


@helper
def _level(
    band: int,
    first: int,
    last: int,
    time: float,
    timing: Timing,
    verdicts: Verdicts,
    room: Floats,
    veils: Floats,
    index: int,
) -> None:
    """The layer's flux in each column, less what stands above it: that is a surface at the same range."""
    means = vectors()
    for group in range(first, last):
        ceiling = np.inf
        for _ in range(3):
            flux = count = splat(0.0)
            for row in range(band * BAND_ROWS, (band + 1) * BAND_ROWS):
                for echo in range(len(verdicts.flux)):
                    at = (echo, row, group * WIDTH)
                    member = where(load(verdicts.flux, at) < ceiling, _member(timing, verdicts, at, time), 0.0)
                    flux, count = flux + member * load(verdicts.flux, at), count + member
            mean = total(flux) / max(total(count), 1.0)
            ceiling = 1.5 * mean + 1e-9
        means[group] = splat(mean)
    for group in range(first, last):
        # Glare fades from the sides, so a rise between them is something else.
        before = max(lane(means[max(group - 2, first)], 0), lane(means[min(group + 2, last - 1)], 0))
        room[LEVEL, group] = min(lane(means[group], 0), 1.1 * before) if before > 0 else lane(means[group], 0)
    for left in range(0, COLS, WIDTH):
        place = clip((ramp(left) + 0.5) * (1 / WIDTH) - 0.5, first, last - 1.001)
        low, high = take(room, place + LEVEL * GROUPS), take(room, place + (LEVEL * GROUPS + 1))
        store(veils, (index, left), low + (high - low) * (place - floor(place)))
