"""Matching a reflector's predicted halo to the halo that is seen.

That absorbs the error in the reflector's own flux, and follows a window that has got dirty since calibration.
The fit finds the parts of `Dirt`, and a small delay.
"""

from __future__ import annotations

import numpy as np

from ads6311.dsp.default.bright import Bright, gather_bright, gather_dirt
from ads6311.dsp.default.light import clear
from ads6311.dsp.default.measure import SATURATED_FLUX
from ads6311.dsp.default.state import DELAY, FLUX, SLICES, Counts, Dirt, Measured
from ads6311.dsp.default.tables import Timing
from ads6311.dsp.depth import Floats
from ads6311_core.geometry import BAND_ROWS, COLS
from ads6311_core.jit.kernels import helper, routine
from ads6311_core.jit.lanes import (
    WIDTH,
    anywhere,
    load,
    magnitude,
    maximum,
    splat,
    store,
    total,
    vectors,
    where,
)

CONTRAST = 0.1  # only pixels this much dimmer than the source can be its halo; on a plain wall the fit would erase it
LEAST_HALO_COUNTS = 10.0
PRIOR = Dirt(0.4, 0.2, 0.3, 0.3)  # how far each part may stray from the frame's usual one without evidence
LEAST, MOST = Dirt(0.4, 0.0, 0.0, 0.0), Dirt(4.0, 8.0, 8.0, 8.0)
INDEPENDENT = 100  # errors of the model are shared, so a band's pixels count as no more than this many
OUTLIER_SCALES = (1.0, 0.3, 0.1, 0.03)  # each pass takes pixels that are off by much more than this for surfaces
LEAST_SLACK, UNFITTED_SLACK = 0.03, 0.15
DIRT_SLACK = 0.1  # of what dirt adds to the halo: its parts only come near its shape
SATURATED_ERROR = 0.15  # one pulse fits a mix of them no better
SWEEPS, OVERSHOOT = 40, 1.5  # successive over-relaxation
PARTS = len(Dirt._fields)
_SEEN, _LAG, _NOISE = range(PARTS, PARTS + 3)  # a sample's fields, after the glare of each part
SAMPLE_FIELDS = PARTS + 3


@routine
def rescale(
    band: int,
    frame: Counts,
    timing: Timing,
    measured: Measured,
    usual: Dirt,
    bright: Bright,
    room: Floats,
    fits: Floats,
) -> None:
    """Correct the glare of each run of slices, and set its slack. `room` is [1 + groups, SAMPLE_FIELDS, WIDTH].

    The weighted sums of what was found go to `fits` [band, the parts of `Dirt` and then the weight].
    """
    first, places = 0, bright.place[SLICES]
    for part in range(PARTS + 1):
        fits[band, part] = 0
    while first < places:
        last, brightest = first, bright.brightest[first]
        while last + 1 < places and bright.time[last + 1] - bright.time[last] < timing.reach:
            last, brightest = last + 1, max(brightest, bright.brightest[last + 1])
        begin, end = bright.time[first] - timing.spread, bright.time[last] + timing.spread
        count = _pick(band, frame, timing, measured, bright, begin, end, CONTRAST * brightest, room)
        dirt, delay, slack, weight = _fit(room, count, usual)
        for part in range(PARTS):
            fits[band, part] += weight * dirt[part]
        fits[band, PARTS] += weight
        added = dirt.narrow + dirt.wide + dirt.haze
        for place in range(first, last + 1):
            bright.slack[place] = max(slack, DIRT_SLACK * added / (dirt.gain + added))
            _correct(bright, place, dirt, delay)
        first = last + 1


@helper
def _correct(bright: Bright, place: int, dirt: Dirt, delay: float) -> None:
    for left in range(0, COLS, WIDTH):
        added = splat(0.0)
        for part in range(1, PARTS):
            added = added + load(bright.dirt, (place, part - 1, left)) * dirt[part]
        for row in range(BAND_ROWS):
            old = load(bright.glare, (place, FLUX, row, left))
            new, within = old * dirt.gain + added, load(bright.glare, (place, DELAY, row, left)) / maximum(old, 1e-20)
            store(bright.glare, (place, FLUX, row, left), new)
            store(bright.glare, (place, DELAY, row, left), new * (within + delay))


@helper
def _pick(
    band: int,
    frame: Counts,
    timing: Timing,
    measured: Measured,
    bright: Bright,
    begin: float,
    end: float,
    ceiling: float,
    room: Floats,
) -> int:
    """Copy the groups of echoes between two times that may be halo alone to `room`, from index 1 on. Counts them."""
    count, parts = 0, vectors()
    for echo in range(len(measured.flux)):
        for row in range(band * BAND_ROWS, (band + 1) * BAND_ROWS):
            for left in range(0, COLS, WIDTH):
                at = (echo, row, left)
                flux, time = load(measured.flux, at), load(measured.time, at)
                usable = (flux > 0.0) & (flux < ceiling) & (time > begin) & (time < end)
                if not anywhere(usable):
                    continue
                halo, delay, _, misplaced = gather_bright(timing, bright, at, usable, time)
                lag = (0.0 - delay) / halo
                usable = usable & (halo > LEAST_HALO_COUNTS / frame.shots) & (magnitude(lag) < 0.5 * timing.spread)
                if anywhere(usable):
                    count += 1
                    error = load(measured.error, at) + where(flux >= SATURATED_FLUX - 0.01, flux * SATURATED_ERROR, 0.0)
                    gather_dirt(timing, bright, left, usable, time, parts)
                    for part in range(PARTS):
                        store(room, (count, part, 0), where(usable, parts[part - 1] if part else halo, 0.0))
                    store(room, (count, _SEEN, 0), where(usable, flux, 0.0))
                    store(room, (count, _LAG, 0), where(usable, lag, 0.0))
                    store(room, (count, _NOISE, 0), where(usable, error * error + misplaced * misplaced + 1e-12, 1.0))
    return count


@helper
def _fit(room: Floats, count: int, usual: Dirt) -> tuple[Dirt, float, float, float]:
    """The dirt, the delay, the relative error that is left, and the weight of the fit, by reweighted least squares."""
    dirt, delay, slack, weight, sums = usual, 0.0, UNFITTED_SLACK, 0.0, vectors()
    for scale in OUTLIER_SCALES:
        clear(sums, PARTS * (PARTS + 1))
        weights = saturated = lags = misfit = squares = splat(0.0)
        for group in range(1, count + 1):
            model, noise = splat(0.0), load(room, (group, _NOISE, 0))
            for part in range(PARTS):
                model = model + load(room, (group, part, 0)) * dirt[part]
            residual, square = load(room, (group, _SEEN, 0)) - model, model * model
            expected = (noise + square * scale**2) * 4.0
            trust = expected / (expected + residual * residual)
            precision = 1.0 / (noise + square * LEAST_SLACK**2)
            w = trust * trust * precision
            for part in range(PARTS):
                weighted = w * load(room, (group, part, 0))
                for other in range(part, PARTS + 1):
                    sums[part * (PARTS + 1) + other] += weighted * load(room, (group, other, 0))
            w = w * square
            saturated += where(load(room, (group, _SEEN, 0)) >= SATURATED_FLUX - 0.01, w, 0.0)
            weights, lags = weights + w, lags + w * load(room, (group, _LAG, 0))
            misfit, squares = misfit + w * precision * (residual * residual - noise), squares + w * precision * square
        weight = total(weights)
        if not weight > 0:
            return usual, 0.0, UNFITTED_SLACK, 0.0
        for part in range(PARTS):
            for other in range(part, PARTS + 1):
                room[0, part, other] = room[0, other, part] = total(sums[part * (PARTS + 1) + other])
        dirt = _solve(room, dirt, usual, 1 + weight * LEAST_SLACK**2 / INDEPENDENT)
        delay = total(lags) / (weight + UNFITTED_SLACK**-2)
        # Down-weighting the outliers also hides about half of the true scatter.
        scatter = 2 * max(total(misfit) / max(total(squares), 1e-6), 0.0)
        slack = min(np.sqrt(LEAST_SLACK**2 + scatter + 1 / weight), UNFITTED_SLACK)
        slack = max(slack, 2 * SATURATED_ERROR * total(saturated) / weight)  # their errors have one sign
    return dirt, delay, slack, weight


@helper
def _solve(room: Floats, start: Dirt, usual: Dirt, stiffness: float) -> Dirt:
    """The normal equations in `room[0]` with their priors, one part at a time, each kept within its limits."""
    for part in range(PARTS):
        pull = stiffness / PRIOR[part] ** 2
        room[0, part, part], room[0, PARTS, part] = (
            room[0, part, part] + pull,
            room[0, PARTS, part] + pull * usual[part],
        )
        room[0, _LAG, part] = start[part]
    for _ in range(SWEEPS):
        moved = 0.0
        for part in range(PARTS):
            rest = room[0, PARTS, part]
            for other in range(PARTS):
                rest -= room[0, part, other] * room[0, _LAG, other]
            old = room[0, _LAG, part]
            room[0, _LAG, part] = min(max(old + OVERSHOOT * rest / room[0, part, part], LEAST[part]), MOST[part])
            moved += abs(room[0, _LAG, part] - old)
        if moved < 1e-3:
            break
    return Dirt(float(room[0, _LAG, 0]) + 0.0, room[0, _LAG, 1] + 0.0, room[0, _LAG, 2] + 0.0, room[0, _LAG, 3] + 0.0)
