"""Whether a window holds a pulse besides its glare.

The counts are compared with those that glare alone would give. The glare's amount and time are allowed to be a little
off, so the residual has the covariance  C = diag(noise) + u u' + v v',  with u and v the effect of those two errors.
A pulse p then has the flux  p' C^-1 r / p' C^-1 p,  and the root of  p' C^-1 p  makes that a number of sigmas.
"""

from __future__ import annotations

from typing import NamedTuple

from ads6311.dsp.default.light import chance, pulse
from ads6311.dsp.default.pileup import LEAST_COUNTS
from ads6311.dsp.default.tables import Timing
from ads6311.dsp.default.window import Window
from ads6311_core.geometry import MAX_COUNT
from ads6311_core.jit.kernels import helper, routine
from ads6311_core.jit.lanes import Lanes, Mask, Vectors, anywhere, clip, magnitude, maximum, root, splat, vectors, where

WORTH_A_FIT, WORTH_ANOTHER = 2.3, 3.5  # sigmas
Pair = tuple[Lanes, Lanes]  # a vector's products with u and v, weighted by 1 / noise


class Clutter(NamedTuple):
    """The light that is not the pixel's own return, and three of its errors, each of one standard deviation."""

    light: Vectors
    amount_error: Vectors
    time_error: Vectors
    bin_error: Vectors
    """Independent from bin to bin."""


class _Metric(NamedTuple):
    """C^-1, by the Woodbury identity, for vectors in photons a shot."""

    weight: Vectors
    """1 / noise. The next three are u, v and the residual, times that."""
    u: Vectors
    v: Vectors
    r: Vectors
    inverse: Vectors
    """uu, uv and vv of the inverse of the 2 x 2 core."""


@helper
def _weigh(clutter: Clutter, residual: Vectors, bins: int, metric: _Metric) -> Pair:
    """Fill in `metric` from its weights. Gives the residual's pair."""
    a = c = splat(1.0)
    b = along_u = along_v = splat(0.0)
    for i in range(bins):
        u, v = clutter.amount_error[i] * metric.weight[i], clutter.time_error[i] * metric.weight[i]
        a, b, c = a + u * clutter.amount_error[i], b + u * clutter.time_error[i], c + v * clutter.time_error[i]
        along_u, along_v = along_u + u * residual[i], along_v + v * residual[i]
        metric.u[i], metric.v[i], metric.r[i] = u, v, residual[i] * metric.weight[i]
    inverse = 1.0 / maximum(a * c - b * b, 1.0)
    metric.inverse[0], metric.inverse[1], metric.inverse[2] = c * inverse, (0.0 - b) * inverse, a * inverse
    return along_u, along_v


@helper
def _shared(metric: _Metric, x: Pair, y: Pair) -> Lanes:
    """What the glare's two errors take off the product x' diag(1 / noise) y."""
    uu, uv, vv = metric.inverse[0], metric.inverse[1], metric.inverse[2]
    shared: Lanes = x[0] * (uu * y[0] + uv * y[1]) + x[1] * (uv * y[0] + vv * y[1])
    return shared


@helper
def _project(metric: _Metric, vector: Vectors, bins: int) -> tuple[Lanes, Lanes, Pair]:
    """A vector's weighted products with the residual and with itself, and its pair."""
    match = power = along_u = along_v = splat(0.0)
    for i in range(bins):
        match, power = match + vector[i] * metric.r[i], power + vector[i] * vector[i] * metric.weight[i]
        along_u, along_v = along_u + vector[i] * metric.u[i], along_v + vector[i] * metric.v[i]
    return match, power, (along_u, along_v)


@routine
def find_pulse(timing: Timing, window: Window, clutter: Clutter, wanted: Mask) -> tuple[Lanes, Lanes, Lanes]:
    """The flux, time and sigmas of the likeliest pulse besides the clutter. The sigmas may be 0 or less."""
    bins, gain, residual, variance = window.bins, vectors(), vectors(), vectors()
    metric = _Metric(vectors(), vectors(), vectors(), vectors(), vectors())
    # The armed shots are uncertain by those that daylight fired unseen, and by what clipped bins were filled with.
    unsure = window.daylight * window.armed[0] * timing.dead_bins + 1.0
    for i in range(bins):
        unsure = unsure + where(window.counts[i] < MAX_COUNT, 0.0, window.counts[i])
    for i in range(bins):
        fire = chance(clutter.light[i])
        expected = window.armed[i] * fire
        gain[i] = where(window.counts[i] < MAX_COUNT, window.armed[i] - expected, 0.0)
        residual[i] = (window.counts[i] - expected) / maximum(gain[i], 1e-3)
        vague = gain[i] * clutter.bin_error[i] + fire * window.unsure[i]
        variance[i] = expected * (1.0 - fire) + fire * fire * unsure + vague * vague + LEAST_COUNTS
        metric.weight[i] = gain[i] * gain[i] / (variance[i] + 1.0)  # a lone photon in a dark bin is not many sigmas
    flux, time, sigmas = _search(timing, bins, metric, _weigh(clutter, residual, bins, metric))

    # With a third of the pulse's own counts in the variance, the score is close to the Poisson likelihood ratio.
    share, later = vectors(), vectors()
    for least in (WORTH_A_FIT, WORTH_ANOTHER):
        wanted = wanted & (sigmas > least)
        if not anywhere(wanted):
            break
        pulse(timing, 0.0 - time, bins, share, later)
        ft = splat(0.0)
        for i in range(bins):
            metric.weight[i] = gain[i] * gain[i] / (variance[i] + gain[i] * share[i] * (maximum(flux, 0.0) * (1 / 3)))
            ft = ft + metric.weight[i] * share[i] * later[i]
        rest = _weigh(clutter, residual, bins, metric)
        f, ff, by_flux = _project(metric, share, bins)
        t, tt, by_time = _project(metric, later, bins)
        f, t = f - _shared(metric, by_flux, rest), t - _shared(metric, by_time, rest)
        ff, ft = maximum(ff - _shared(metric, by_flux, by_flux), 1e-6), ft - _shared(metric, by_flux, by_time)
        tt = tt - _shared(metric, by_time, by_time)
        delay = (ff * t - ft * f) / maximum(maximum(tt * f - ft * t, tt * magnitude(f) * 1e-3), 1e-12)
        delay = clip(delay, -0.3 * timing.spread, 0.3 * timing.spread)
        f, ff = f + delay * t, maximum(ff + delay * (ft * 2.0 + delay * tt), 1e-6)
        flux, time = where(wanted, maximum(f / ff, 0.0), flux), where(wanted, time + delay, time)
        sigmas = where(wanted, f / root(ff), sigmas)
    return flux, window.origin + time, sigmas


@helper
def _search(timing: Timing, bins: int, metric: _Metric, rest: Pair) -> tuple[Lanes, Lanes, Lanes]:
    """Try a pulse in the middle of each bin. The time is from the window's origin."""
    half = len(timing.template) // 2
    best, flux, time = splat(-1.0), splat(0.0), splat(0.0)
    for middle in range(int(timing.spread + 0.5), int(bins + 0.5 * timing.spread) + 1):
        match = power = along_u = along_v = splat(0.0)
        for i in range(max(middle - half, 0), min(middle + half + 1, bins)):
            share = timing.template[i - middle + half]
            match, power = match + metric.r[i] * share, power + metric.weight[i] * (share * share)
            along_u, along_v = along_u + metric.u[i] * share, along_v + metric.v[i] * share
        match = match - _shared(metric, (along_u, along_v), rest)
        amount = match / maximum(power - _shared(metric, (along_u, along_v), (along_u, along_v)), 1e-3)
        score = amount * magnitude(match)
        flux, time = where(score > best, amount, flux), where(score > best, middle + 0.5, time)
        best = maximum(score, best)
    return flux, time, root(maximum(best, 0.0))
