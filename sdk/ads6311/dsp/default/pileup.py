"""The flux and time of the pulse in a window, with pile-up undone."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ads6311.dsp.default.light import chance, pulse, read_shape
from ads6311.dsp.default.tables import LOOKUP_STEPS, WALK_FLUX, Timing
from ads6311.dsp.default.window import Window
from ads6311_core.geometry import MAX_COUNT
from ads6311_core.jit.kernels import helper, routine
from ads6311_core.jit.lanes import (
    Lanes,
    Mask,
    Vectors,
    anywhere,
    clip,
    logarithm,
    magnitude,
    maximum,
    root,
    splat,
    take,
    vectors,
    where,
)

SHAPE_ERROR = 0.01  # how well a calibration knows the pulse in one bin
STRAY = 0.02  # of a return's flux is allowed in every bin, so that a second pulse does not throw the first one's time
LEAST_COUNTS = 0.01  # no bin is expected to be emptier than this
LOOSE_PRIOR = 1.5  # e-folds of flux: only keeps a fit from sliding along the valley where earlier mimics brighter
LOOSE_TIME = 3.0  # standard deviations of the pulse
GUESSED_FLUX = (1.5, 80.0)  # above this the width depends on where the bins' edges fall, and not on flux
MAX_STEPS = 8
SETTLED = 0.5  # the square of a step, in standard deviations, after which no other is needed


class Fit(NamedTuple):
    flux: Lanes
    time: Lanes
    error: Lanes
    """The standard deviation of `flux`."""


class Belief(NamedTuple):
    """What is known of a pulse before its fit."""

    flux: Lanes
    e_folds: Lanes
    """Its standard deviation."""
    ceiling: Lanes
    time: Lanes
    bins: Lanes
    """The standard deviation of that."""


@helper
def _bin_light(counts: Lanes, armed: Lanes) -> tuple[Lanes, Lanes]:
    """-ln(1 - counts / armed), and its variance."""
    if anywhere(counts > armed * 0.5):
        per_shot = 1.0 / maximum(armed - counts, 0.5)
        odds = counts * per_shot
        return logarithm(1.0 + odds), odds * per_shot / (1.0 + odds)
    inverse = 1.0 / (armed * 2.0 - counts)  # the series of 2 artanh, which needs only this one division
    ratio = counts * inverse
    square = ratio * ratio
    return ratio * (2.0 + square * (2 / 3 + square * 0.44)), ratio * inverse * (4.0 + square * 4.4)


@helper
def undo_pileup(timing: Timing, window: Window, tails: Vectors, share: Vectors) -> tuple[Fit, Lanes]:
    """A pulse on top of `tails` and daylight, where shots are left to the end, and its misfit. Fills in its `share`.

    -ln(1 - counts / armed) is the light in a bin. Its sum and its mean add up for any mix of pulses, as those of a fit
    would not. The weights differ from theirs only where clutter or the pulse's edges make a bin worth more or less.
    The misfit is chi-square beyond chance for each count: near 0 for one pulse, and 1 or more for two.
    """
    light, noise, usable, later = vectors(), vectors(), vectors(), vectors()
    flux = squares = moment = splat(0.0)
    for i in range(window.bins):
        usable[i] = where(window.armed[i] > window.unsure[i] * 3.0 + 1.0, 1.0, 0.0)
        everything, noise[i] = _bin_light(window.counts[i], window.armed[i])
        light[i] = (everything - tails[i] - window.afterglow[i] - window.daylight) * usable[i]
        square = maximum(light[i], 0.0) * light[i]  # so that daylight does not drag the first guess
        flux, squares, moment = flux + light[i], squares + square, moment + square * (i + 0.5)
    flux, offset = maximum(flux, 1e-6), (0.0 - moment) / maximum(squares, 1e-20)
    read_shape(timing.later, offset, window.bins, later)
    offset = read_shape(timing.pulse, offset, window.bins, share)

    ff = ft = f = tf = tt = t = misfit = variance = splat(0.0)
    for i in range(window.bins):
        weight = usable[i] / ((share[i] + STRAY) * flux + tails[i] + window.afterglow[i] + window.daylight)
        by_flux, by_time, off = weight * (share[i] + STRAY), weight * later[i], light[i] - share[i] * flux
        misfit, variance = misfit + weight * off * off * window.armed[i], variance + by_flux * by_flux * noise[i]
        ff, ft, f = ff + by_flux * share[i], ft + by_flux * later[i], f + by_flux * light[i]
        tf, tt, t = tf + by_time * share[i], tt + by_time * later[i], t + by_time * light[i]
    moved = clip((ff * t - tf * f) / maximum(tt * f - ft * t, 1e-20), -0.5 * timing.spread, 0.5 * timing.spread)
    per_flux = 1.0 / maximum(maximum(ff + ft * moved, ff * 0.5), 1e-20)
    misfit = (misfit - (window.bins + 4)) / (flux * window.free[window.bins - 1])
    return Fit(f * per_flux, window.origin - offset + moved, root(variance) * per_flux), misfit


@helper
def guess_saturated(timing: Timing, window: Window, highest: Lanes) -> Fit:
    """From how narrow and how early pile-up has made a return, by the calibration's tables."""
    floor = window.daylight * window.free[0] + highest * 0.01
    weights = first = second = splat(0.0)
    for i in range(window.bins):
        weight = maximum(window.counts[i] - floor, 0.0)
        weights, first, second = weights + weight, first + weight * (i + 0.5), second + weight * (i + 0.5) ** 2
    mean, square = first / maximum(weights, 1e-6), second / maximum(weights, 1e-6)
    width = root(maximum(square - mean * mean, 0.0))
    flux = take(timing.flux_by_width, clip(width * (LOOKUP_STEPS / timing.width), 0.0, LOOKUP_STEPS - 1))
    flux = clip(flux, GUESSED_FLUX[0], GUESSED_FLUX[1])
    walk = take(timing.walk_by_flux, flux / (flux + WALK_FLUX) * (LOOKUP_STEPS - 0.01))
    return Fit(flux, window.origin + mean + walk, flux)


@routine
def fit_saturated(
    timing: Timing,
    window: Window,
    clutter: Vectors,
    doubt: Vectors,
    guess: Fit,
    belief: Belief,
    wanted: Mask,
    expected: Vectors,
) -> Fit:
    """The likeliest pulse on top of `clutter`, where it leaves no shot armed or clips a bin.

    Fisher scoring in (ln flux, time). `doubt` is the error of the clutter. A clipped bin says only "at least 4095".
    The armed shots follow from the fitted light, whatever was counted; only their re-arming is as counted.
    Fills in the counts that the fit expects, and leaves the `guess` where it is not `wanted`.
    """
    flux, time, error = guess
    share, later = vectors(), vectors()
    drift, stiffness = logarithm(maximum(flux / belief.flux, 1e-6)), 1.0 / (belief.e_folds * belief.e_folds)
    anchor = 1.0 / (belief.bins * belief.bins)
    least, grow, delay = splat(np.inf), splat(0.0), splat(0.0)
    for _ in range(MAX_STEPS):
        pulse(timing, window.origin - time, window.bins, share, later)
        armed = throughout = window.armed[0]  # the second have been armed since the window opened
        ff, tt, f, t = stiffness, anchor, (0.0 - drift) * stiffness, (belief.time - time) * anchor
        cost = t * (belief.time - time) - f * drift
        ft = before = later_before = splat(0.0)
        for i in range(window.bins):
            counts, fire = window.counts[i], chance(share[i] * flux + clutter[i])
            mean, clipped = armed * fire, counts >= MAX_COUNT
            gain = armed - mean
            by_flux = (gain * share[i] - throughout * fire * before) * flux
            by_time = (gain * later[i] - throughout * fire * later_before) * flux
            variance = (mean * 2.0 + counts) * (1 / 3)  # close to the Poisson deviance when far off
            vague = mean * SHAPE_ERROR + gain * doubt[i] + fire * window.unsure[i]
            weight = where(clipped & (mean >= MAX_COUNT), 0.0, 1.0 / (variance + vague * vague + LEAST_COUNTS))
            off = where(clipped, MAX_COUNT, counts) - mean
            residual = weight * off
            cost = cost + residual * off
            ff, ft, tt = (
                ff + weight * by_flux * by_flux,
                ft + weight * by_flux * by_time,
                tt + weight * by_time * by_time,
            )
            f, t, expected[i] = f + by_flux * residual, t + by_time * residual, mean
            # The floors keep clear of slow subnormal numbers.
            armed, throughout = maximum(gain, 1e-6) + window.rearmed[i], maximum(throughout * (1.0 - fire), 1e-6)
            before, later_before = before + share[i], later_before + later[i]
        # A step too late leaves the pulse behind the last armed shot, where no slope leads back. So halve that step.
        worse, back_grow, back_delay = cost > least * 2.0 + 10.0, grow * 0.5, delay * 0.5
        inverse = 1.0 / maximum(ff * tt - ft * ft, ff * tt * 1e-6)
        grow, delay = (tt * f - ft * t) * inverse, (ff * t - ft * f) * inverse
        capped = flux * (1.0 + grow) > belief.ceiling
        grow = where(capped, belief.ceiling / flux - 1.0, grow)
        delay = where(capped, (t - ft * grow) / tt, delay)
        step = where(capped, grow * grow * ff + delay * delay * tt, grow * f + delay * t)
        damping = 1.0 / maximum(maximum(magnitude(grow) * 1.5, magnitude(delay) * (2 / timing.spread)), 1.0)
        grow, delay = where(worse, back_grow, grow * damping), where(worse, back_delay, delay * damping)
        sign, least = where(wanted, where(worse, -1.0, 1.0), 0.0), where(worse, least, cost)
        flux, time, drift = flux * (2.0 + grow * sign) / (2.0 - grow * sign), time + delay * sign, drift + grow * sign
        error = where(wanted, flux * root(tt * inverse), error)
        wanted = wanted & ((step > SETTLED) | worse)
        if not anywhere(wanted):
            break
    return Fit(flux, time, error)
