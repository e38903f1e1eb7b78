"""Matching a reflector's predicted halo to the halo that is seen.

That absorbs the error in the reflector's own flux, and follows a window that has got dirty since calibration.
The fit finds the three terms of `Dirt`, and a small delay.
"""

from __future__ import annotations

import numpy as np

from ads6311.dsp.default.bright import Bright, gather_bright
from ads6311.dsp.default.measure import SATURATED_FLUX
from ads6311.dsp.default.state import DELAY, FLUX, SLICES, Counts, Dirt, Measured, dirty
from ads6311.dsp.default.tables import Optics, Timing
from ads6311.dsp.depth import Floats
from ads6311_drivers.geometry import BAND_ROWS, COLS
from ads6311_drivers.kernels import helper, routine
from ads6311_drivers.lanes import WIDTH, anywhere, load, magnitude, maximum, root, splat, store, total, where

CONTRAST = 0.1  # only pixels this much dimmer than the source can be its halo; on a plain wall the fit would erase it
LEAST_HALO_COUNTS = 10.0
PRIOR = Dirt(0.4, 0.5, 1.0)  # how far each term may stray from the frame's usual one without evidence
LEAST, MOST = Dirt(0.4, -1.0, -1.0), Dirt(4.0, 8.0, 8.0)
LEAST_VEIL = 0.9
INDEPENDENT = 100  # errors of the model are shared, so a band's pixels count as no more than this many
OUTLIER_SCALES = (1.0, 0.3, 0.1, 0.03)  # each pass takes pixels that are off by much more than this for surfaces
LEAST_SLACK, UNFITTED_SLACK = 0.03, 0.15
SATURATED_ERROR = 0.15  # one pulse fits a mix of them no better
_SEEN, _HALO, _VEIL, _LAG, _NOISE = range(5)
SAMPLE_FIELDS = 5
Triple = tuple[float, float, float]


@routine
def rescale(
    band: int,
    frame: Counts,
    timing: Timing,
    optics: Optics,
    measured: Measured,
    usual: Dirt,
    bright: Bright,
    samples: Floats,
    fits: Floats,
) -> None:
    """Correct the glare of each run of slices, and set its slack. `samples` is room for [SAMPLE_FIELDS, echoes].

    The weighted sums of what was found go to `fits` [band, (gain, smear, haze, weight)].
    """
    first, places = 0, bright.place[SLICES]
    while first < places:
        last, brightest = first, bright.brightest[first]
        while last + 1 < places and bright.time[last + 1] - bright.time[last] < timing.reach:
            last, brightest = last + 1, max(brightest, bright.brightest[last + 1])
        begin, end = bright.time[first] - timing.spread, bright.time[last] + timing.spread
        count = _pick(band, frame, timing, optics, measured, bright, begin, end, CONTRAST * brightest, samples)
        dirt, delay, slack, weight = _fit(samples, count, usual)
        for term, value in enumerate((dirt.gain, dirt.smear, dirt.haze, 1.0)):
            fits[band, term] += weight * value
        for place in range(first, last + 1):
            bright.slack[place] = slack
            for i in range(0, BAND_ROWS * COLS, WIDTH):
                old = load(bright.glare, (place, FLUX, 0, i))
                new = where(old > 0.0, dirty(old, optics.veil * bright.lit[place], dirt), 0.0)
                within = load(bright.glare, (place, DELAY, 0, i)) / maximum(old, 1e-20)
                store(bright.glare, (place, FLUX, 0, i), new)
                store(bright.glare, (place, DELAY, 0, i), new * (within + delay))
        first = last + 1


@helper
def _pick(
    band: int,
    frame: Counts,
    timing: Timing,
    optics: Optics,
    measured: Measured,
    bright: Bright,
    begin: float,
    end: float,
    ceiling: float,
    samples: Floats,
) -> int:
    """Copy the echoes between two times that may be halo alone to `samples`. Gaps have a halo of 0."""
    count = 0
    for echo in range(measured.flux.shape[0]):
        for row in range(BAND_ROWS):
            for left in range(0, COLS, WIDTH):
                at = (echo, band * BAND_ROWS + row, left)
                flux, time = load(measured.flux, at), load(measured.time, at)
                usable = (flux > 0.0) & (flux < ceiling) & (time > begin) & (time < end)
                if not anywhere(usable):
                    continue
                halo, delay, lit, _, misplaced = gather_bright(timing, bright, at, usable, time)
                usable = usable & (halo > LEAST_HALO_COUNTS / frame.shots)
                if anywhere(usable):
                    lag = (0.0 - delay) / halo
                    usable = usable & (magnitude(lag) < 0.5 * timing.spread)
                    error = load(measured.error, at) + where(flux >= SATURATED_FLUX - 0.01, flux * SATURATED_ERROR, 0.0)
                    store(samples, (_SEEN, count), where(usable, flux, 0.0))
                    store(samples, (_HALO, count), where(usable, halo, 0.0))
                    store(samples, (_VEIL, count), where(usable, lit * optics.veil, 0.0))
                    store(samples, (_LAG, count), where(usable, lag, 0.0))
                    store(samples, (_NOISE, count), where(usable, error * error + misplaced * misplaced + 1e-12, 1.0))
                    count += WIDTH
    return count


@helper
def _fit(samples: Floats, count: int, usual: Dirt) -> tuple[Dirt, float, float, float]:
    """The dirt, the delay, the relative error that is left, and the weight of the fit, by reweighted least squares."""
    dirt, delay, slack, weight = usual, 0.0, UNFITTED_SLACK, 0.0
    for scale in OUTLIER_SCALES:
        gg = gs = gh = sh = hh = gr = sr = hr = weights = lags = misfit = squares = splat(0.0)
        for i in range(0, count, WIDTH):
            halo, veil, noise = load(samples, (_HALO, i)), load(samples, (_VEIL, i)), load(samples, (_NOISE, i))
            seen, wide = load(samples, (_SEEN, i)), root(halo * veil)
            model = halo * dirt.gain + wide * dirt.smear + veil * dirt.haze
            residual, square = seen - model, model * model
            expected = (noise + square * scale**2) * 4.0
            trust = expected / (expected + residual * residual)
            precision = 1.0 / (noise + square * LEAST_SLACK**2)
            w = trust * trust * precision
            gg, gs, gh = gg + w * halo * halo, gs + w * halo * wide, gh + w * halo * veil
            sh, hh = sh + w * wide * veil, hh + w * veil * veil
            gr, sr, hr = gr + w * halo * seen, sr + w * wide * seen, hr + w * veil * seen
            w = w * square
            weights, lags = weights + w, lags + w * load(samples, (_LAG, i))
            misfit, squares = misfit + w * precision * (residual * residual - noise), squares + w * precision * square
        weight = total(weights)
        if not weight > 0:
            return usual, 0.0, UNFITTED_SLACK, 0.0
        diagonal, across = (total(gg), total(gh), total(hh)), (total(gs), total(gh), total(sh))
        dirt = _solve(
            diagonal, across, (total(gr), total(sr), total(hr)), usual, 1 + weight * LEAST_SLACK**2 / INDEPENDENT
        )
        delay = total(lags) / (weight + UNFITTED_SLACK**-2)
        # Down-weighting the outliers also hides about half of the true scatter.
        scatter = 2 * max(total(misfit) / max(total(squares), 1e-6), 0.0)
        slack = min(np.sqrt(LEAST_SLACK**2 + scatter + 1 / weight), UNFITTED_SLACK)
    return dirt, delay, slack, weight


@helper
def _solve(diagonal: Triple, across: Triple, right: Triple, usual: Dirt, stiffness: float) -> Dirt:
    """The normal equations of gain, smear and haze with their priors, by elimination, each kept within its limits."""
    pull = stiffness / PRIOR.gain**2, stiffness / PRIOR.smear**2, stiffness / PRIOR.haze**2
    gg, ss, hh = diagonal[0] + pull[0], diagonal[1] + pull[1], diagonal[2] + pull[2]
    g, s, h = right[0] + pull[0] * usual.gain, right[1] + pull[1] * usual.smear, right[2] + pull[2] * usual.haze
    gs, gh, sh = across
    ss, sh, hh, s, h = ss - gs * gs / gg, sh - gs * gh / gg, hh - gh * gh / gg, s - gs * g / gg, h - gh * g / gg
    ss = max(ss, pull[1])
    haze = min(max((h - sh * s / ss) / max(hh - sh * sh / ss, pull[2]), LEAST.haze), MOST.haze)
    smear = min(max((s - sh * haze) / ss, LEAST.smear), MOST.smear)
    gain = min(max((g - gs * smear - gh * haze) / gg, LEAST.gain), MOST.gain)
    # A faint halo is sampled only near its source, and the fit must not bend the veil away to suit that part.
    return Dirt(gain, smear, max(haze, LEAST_VEIL * min(gain, usual.gain + usual.smear + usual.haze) - gain - smear))
