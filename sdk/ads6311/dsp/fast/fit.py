"""One pulse in the bins of a window: `reference.fit`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ads6311.dsp.fast.light import BEGIN, END, ORIGIN, Light
from ads6311.dsp.fast.planes import pixel_of, read
from ads6311.dsp.model import Conditions
from ads6311.dsp.parameters import Parameters
from ads6311.dsp.reference.fit import JITTER_BINS, LEAST_COUNTS, MEAN_OF_PEAK, STEEPEST, STRAY, Fit
from ads6311.dsp.tables import Timing
from ads6311_core.jit.kernels import helper, macro, routine
from ads6311_core.jit.lanes import (
    Lanes,
    Mask,
    Vectors,
    absolute,
    anywhere,
    clip,
    maximum,
    minimum,
    splat,
    sqrt,
    take,
    vectors,
    where,
)


class Background(NamedTuple):
    """Each field is a vector for each bin. `budget` works out the last four from the first four."""

    air: Vectors
    tails: Vectors
    tails_std: Vectors
    glare: Vectors
    light: Vectors
    gain_std: Vectors
    time_std: Vectors
    bin_variance: Vectors


class Found(NamedTuple):
    flux: Lanes
    time: Lanes
    sigmas: Lanes
    noise_sigmas: Lanes
    strain: Lanes


@macro
def new_background() -> Background:
    return Background(vectors(), vectors(), vectors(), vectors(), vectors(), vectors(), vectors(), vectors())


@routine
def air_alone(now: Conditions, place: Lanes, w: Light, other: Background) -> None:
    """Start a background with the light of the unit's window and of fog."""
    fog, pixel = other.glare, pixel_of(place)
    read(now.window, w.span[ORIGIN], w.bins, other.air)
    window_flux = take(now.window_flux, pixel)
    for i in range(w.bins):
        other.air[i] *= window_flux
    if now.extinction_per_m > 0:
        read(now.fog, w.span[ORIGIN], w.bins, fog)
        white_flux = take(now.white_flux, pixel)
        for i in range(w.bins):
            other.air[i] += fog[i] * white_flux
    for i in range(w.bins):
        other.tails[i] = other.tails_std[i] = other.glare[i] = splat(0.0)


@helper
def add_earlier(
    w: Light, flux: Lanes, time: Lanes, more: Lanes, timing: Timing, p: Parameters, other: Background
) -> None:
    share, std = vectors(), flux * p.tail_std + more
    if anywhere(std > 0.0):
        read(timing.pulse, w.span[ORIGIN] - time, w.bins, share)
        for i in range(w.bins):
            other.tails[i] += share[i] * flux
            other.tails_std[i] += share[i] * std


@routine
def budget(bins: int, glare_std: Lanes, time_std: Lanes, p: Parameters, other: Background) -> None:
    """(4)"""
    peak = splat(0.0)
    for i in range(bins):
        other.light[i], peak = other.air[i] + other.tails[i] + other.glare[i], maximum(peak, other.glare[i])
    stray = peak * (glare_std * glare_std * p.misplaced + p.stray_glare)
    for i in range(bins):
        before, after, light = max(i - 1, 0), min(i + 1, bins - 1), other.light[i]
        slope = (other.light[after] - other.light[before]) * (0.5 if after - before == 2 else 1.0)
        slope = clip(slope, light * -STEEPEST, light * STEEPEST)
        level = (other.air[i] + other.glare[i]) * p.bin_std + other.tails_std[i] * 0.4 + stray
        edge = maximum(other.light[after] - light, absolute(slope) * 0.5) * p.foot_std_bins
        other.gain_std[i] = other.air[i] * p.air_std + other.tails_std[i] + other.glare[i] * glare_std
        other.time_std[i], other.bin_variance[i] = slope * time_std, level * level + edge * edge


@helper
def residual(w: Light, i: int, model: Lanes) -> Lanes:
    return where(w.censored[i] > 0.0, maximum(w.light[i] - model, 0.0), w.light[i] - model)


@routine
def search(w: Light, other: Background, timing: Timing, p: Parameters, fitted: Vectors) -> Found:
    """(5) Fills in the background as `fitted`."""
    bins, half, own = w.bins, len(timing.template) // 2, splat(0.0)
    weight, counting, wu, wv, wr, scores = vectors(), vectors(), vectors(), vectors(), vectors(), vectors()
    for i in range(bins):
        own += maximum(w.light[i] - other.light[i], 0.0) * w.usable[i]
    own *= MEAN_OF_PEAK * timing.peak_share * p.own_noise
    uu = vv = splat(1.0)
    uv = ur = vr = splat(0.0)
    for i in range(bins):
        light, off, u, v = (
            other.light[i] + w.steady[i],
            residual(w, i, other.light[i]),
            other.gain_std[i],
            other.time_std[i],
        )
        noise, vague = (light + own + w.per_shot[i] * LEAST_COUNTS) * w.per_shot[i], w.std[i] * light
        weight[i], counting[i] = w.usable[i] / (noise + vague * vague + other.bin_variance[i]), w.usable[i] / noise
        wu[i], wv[i], wr[i] = weight[i] * u, weight[i] * v, weight[i] * off
        uu, uv, vv, ur, vr = uu + wu[i] * u, uv + wu[i] * v, vv + wv[i] * v, ur + wr[i] * u, vr + wr[i] * v
    per_det = 1.0 / maximum(uu * vv - uv * uv, uu + vv - 1.0)
    uu, uv, vv = uu * per_det, uv * per_det, vv * per_det

    top = splat(-np.inf)
    best = flux = best_u = best_v = best_counting = splat(0.0)
    for peak in range(bins + 2):
        su = sv = sr = ss = sc = splat(0.0)
        for i in range(max(peak - half, 0), min(peak + half + 1, bins)):
            shape = splat(timing.template[np.uint64(half + i - peak)])
            su, sv, sr, square = su + wu[i] * shape, sv + wv[i] * shape, sr + wr[i] * shape, shape * shape
            ss, sc = ss + weight[i] * square, sc + counting[i] * square
        by_u, by_v = vv * su - uv * sv, uu * sv - uv * su
        std = 1.0 / sqrt(maximum(ss - by_u * su - by_v * sv, ss * 1e-4) + 1e-9)
        scores[peak] = score = (sr - by_u * ur - by_v * vr) * std
        if 0 < peak <= bins:
            better = (score > top) & ((w.span[END] > peak) | (best < 1.0))
            top, best, flux = where(better, score, top), where(better, peak, best), where(better, score * std, flux)
            best_u, best_v, best_counting = (
                where(better, su, best_u),
                where(better, sv, best_v),
                where(better, sc, best_counting),
            )
    before = after = top
    for peak in range(1, bins + 1):
        before, after = where(best >= peak, scores[peak - 1], before), where(best >= peak, scores[peak + 1], after)
    shift = clip((after - before) * 0.5 / maximum(top * 2.0 - before - after, 1e-6), -1.0, 1.0)
    ur, vr = ur - flux * best_u, vr - flux * best_v
    gain, delay = vv * ur - uv * vr, uu * vr - uv * ur
    for i in range(bins):
        fitted[i] = maximum(other.light[i] + other.gain_std[i] * gain + other.time_std[i] * delay, 0.0)
    return Found(
        flux, w.span[ORIGIN] + best + 0.5 + shift, top, flux * sqrt(best_counting), gain * gain + delay * delay
    )


@routine
def refine(
    w: Light, fitted: Vectors, other: Background, flux: Lanes, time: Lanes, timing: Timing, p: Parameters
) -> Fit:
    """(6)"""
    share, slope, flux, offset, air = vectors(), vectors(), maximum(flux, 1e-6), w.span[ORIGIN] - time, splat(0.0)
    read(timing.pulse, offset, w.bins, share)
    read(timing.slope, offset, w.bins, slope)
    for i in range(w.bins):
        air += other.air[i]
    solid, stray, per_flux = flux / (flux + air), minimum(flux, 1.0) * STRAY, 1.0 / flux
    square, fade = splat(timing.std**2), splat(1 / (3.5 * timing.std))
    ff = ft = f = tf = tt = t = misfit = used = wider = wider_variance = front = back = splat(0.0)
    for i in range(w.bins):
        after = offset + (i + 0.5)
        model = (
            fitted[i] - minimum(other.air[i], fitted[i]) * solid * clip(after * fade + 0.5, 0.0, 1.0) + share[i] * flux
        )
        off, light = w.light[i] - model, model + w.steady[i]
        usable = where((w.censored[i] > 0.0) & (off < 0.0), 0.0, w.usable[i])
        vague, jitter = w.std[i] * light, slope[i] * flux * JITTER_BINS
        variance = (
            (light + stray + w.per_shot[i] * LEAST_COUNTS) * w.per_shot[i]
            + vague * vague
            + other.bin_variance[i]
            + jitter * jitter
        )
        weight = usable / variance
        by_flux, by_time = weight * (share[i] + stray * per_flux), weight * slope[i]
        ff, ft, f = ff + by_flux * share[i], ft + by_flux * slope[i], f + by_flux * off
        tf, tt, t = tf + by_time * share[i], tt + by_time * slope[i], t + by_time * off
        outer = usable * (minimum(after * after, square * 5.0) - square)
        misfit, used = misfit + weight * off * off, used + usable
        wider, wider_variance = wider + outer * off, wider_variance + outer * outer * variance
        if i < 2:
            front += usable * off
        elif i >= w.bins - 2:
            back += usable * off
    per_det = 1.0 / (maximum(ff * tt - ft * tf, ff * tt * 1e-4) + 1e-20)
    grow, delay = (tt * f - ft * t) * per_det, (ff * t - tf * f) * per_det * per_flux
    return Fit(
        clip(flux + grow, flux * (1 / 3), flux * 3.0),
        time + clip(delay, -0.5 * timing.std, 0.5 * timing.std),
        (tt + 1e-10) * per_det,
        misfit / maximum(used - 2.0, 1.0),
        where(wider > sqrt(wider_variance) * p.step_sigmas, wider * per_flux, 0.0),
        front,
        back,
    )


@helper
def is_placed(w: Light, time: Lanes) -> Mask:
    return (time > w.span[ORIGIN] + w.span[BEGIN]) & (time < w.span[ORIGIN] + w.span[END])
