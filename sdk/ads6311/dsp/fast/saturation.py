"""The flux and time of saturated pulses: `reference.saturation`."""

from __future__ import annotations

import math

import numpy as np

from ads6311.dsp.fast.fit import residual
from ads6311.dsp.fast.light import ORIGIN, Light
from ads6311.dsp.fast.planes import read
from ads6311.dsp.parameters import Parameters
from ads6311.dsp.reference.fit import Fit
from ads6311.dsp.reference.saturation import (
    CLIPPED_COUNTS,
    FOOT_FLUX,
    MANY_COUNTS,
    MOST_FLUX,
    POOR_STD,
    RISE_DOUBLINGS,
    RISE_FLUX,
    TAIL_BINS,
    TAIL_LIGHT,
    TAIL_STEPS,
    Gauged,
)
from ads6311.dsp.tables import EDGE_STEPS, Timing
from ads6311_core.geometry import WINDOW_LEAD_BINS
from ads6311_core.jit.kernels import helper, routine
from ads6311_core.jit.lanes import (
    Lanes,
    Mask,
    Vectors,
    clip,
    decay,
    floor,
    log,
    maximum,
    minimum,
    splat,
    sqrt,
    take_runs,
    vectors,
    where,
)

LN2 = math.log(2)
Later = tuple[tuple[Light, Vectors], tuple[Light, Vectors]]  # the next windows, each with the air's light


@helper
def is_saturated(w: Light, other: Vectors, fit: Fit, timing: Timing, p: Parameters) -> Mask:
    highest = spent = splat(0.0)
    for i in range(w.bins):
        own = where(w.counts[i] > MANY_COUNTS, (w.light[i] - other[i]) * w.usable[i], 0.0)
        highest = maximum(highest, where(w.std[i] < p.shape_std, own, 0.0))
        spent = maximum(spent, where(own > 10 * FOOT_FLUX, w.counts[i] * w.censored[i], 0.0))
    narrow = highest > maximum(fit.flux * (p.narrow * timing.peak_share), FOOT_FLUX)
    poor = (fit.misfit > p.tail_misfit) | (fit.variance > fit.flux * fit.flux * POOR_STD**2)
    surely = (fit.flux > 2 * p.saturated_flux) | ((spent > 4 * MANY_COUNTS) & (fit.misfit > p.tail_misfit / 2))
    saturated: Mask = narrow | surely | (((fit.flux > p.saturated_flux) | (spent > 0.0)) & poor)
    return saturated


@helper
def _time_for(light: Lanes, flux: Lanes, timing: Timing) -> Lanes:
    steps = clip(log(flux / minimum(maximum(light, 1e-3), flux * 0.9)) * EDGE_STEPS, 0.0, len(timing.edge) - 4)
    pair = vectors()
    take_runs(timing.edge, floor(steps), 4, pair)
    time: Lanes = pair[0] + (pair[1] - pair[0]) * (steps - floor(steps))
    return time


@routine
def edge_time(w: Light, other: Vectors, flux: Lanes, timing: Timing) -> Lanes:
    """(7)"""
    own, steepest = vectors(), splat(-np.inf)
    edge = so_far = early_bins = splat(0.0)
    for i in range(w.bins):
        own[i] = (w.light[i] - other[i]) * w.usable[i]
        steep, so_far = w.counts[i] * maximum(own[i], 0.0) * own[i], so_far + own[i]
        edge, steepest = where(steep > steepest, i, edge), maximum(steep, steepest)
        early_bins += where(so_far < flux * 0.4, 1.0, 0.0)
    edge, own[w.bins] = minimum(edge, early_bins), splat(0.0)
    by_end = in_bin = after = censored = splat(0.0)
    for i in range(w.bins):
        upto = edge >= i
        by_end, in_bin = by_end + where(upto, own[i], 0.0), where(upto, own[i], in_bin)
        after, censored = where(upto, own[i + 1], after), where(upto, w.censored[i], censored)
    by_start = maximum(by_end - in_bin, 0.0)
    early, late, foot = (
        _time_for(by_start, flux, timing),
        _time_for(by_end, flux, timing) + 1.0,
        by_start * (1 / FOOT_FLUX),
    )
    spent = (censored > 0.0) | (after < in_bin * 0.5)
    time: Lanes = w.span[ORIGIN] + edge + where(spent, early + (late - early) / (foot * foot * 2.0 + 2.0), late)
    return time


@routine
def _rise_cost(w: Light, other: Vectors, flux: Lanes, timing: Timing, p: Parameters) -> Lanes:
    share, cost = vectors(), splat(0.0)
    read(timing.pulse, w.span[ORIGIN] - edge_time(w, other, flux, timing), w.bins, share)
    for i in range(w.bins):
        model = other[i] + share[i] * flux
        mean, off = (model + maximum(w.light[i], 0.0)) * 0.5 + w.steady[i], residual(w, i, model)
        variance = (mean + w.per_shot[i] * 2.0) * w.per_shot[i] + (w.std[i] * w.std[i] + p.shape_std**2) * mean * mean
        cost += off * off * w.usable[i] / (variance + FOOT_FLUX**2)
    return cost


@helper
def _tail_flux(
    later: Later, count: int, flux: Lanes, time: Lanes, timing: Timing, p: Parameters
) -> tuple[Lanes, Lanes, Lanes]:
    """(8)"""
    share = vectors()
    ss = sr = rr = used = shared = at_least = splat(0.0)
    for index in range(count):
        w, air = later[index]
        read(timing.pulse, w.span[ORIGIN] - time, w.bins, share)
        for i in range(w.bins):
            own, per_shot, expected = w.light[i] - air[i], w.per_shot[i], share[i] * flux
            usable = (w.usable[i] > 0.0) & (share[i] > 1e-6) & (w.span[ORIGIN] - time > timing.trail - i)
            bound, light = (
                (w.censored[i] > 0.0) | (w.light[i] > TAIL_LIGHT),
                maximum(own, expected) + air[i] + w.steady[i],
            )
            variance = (light + per_shot * 2.0) * per_shot + (w.std[i] * w.std[i] + p.shape_std**2) * light * light
            weight = where(usable & ~bound, 1.0 / (variance + air[i] * air[i]), 0.0)
            by_flux = weight * share[i]
            ss, sr, rr = ss + by_flux * share[i], sr + by_flux * own, rr + weight * own * own
            used += where((weight * expected * expected > 1.0) | (usable & bound), 1.0, 0.0)
            shared += by_flux * share[i] * w.std[i]
            at_least = maximum(at_least, where(usable & bound, own / maximum(share[i], 1e-6), 0.0))
    ss = maximum(ss, 1e-20)
    tail, shared = clip(sr / ss, 0.5, MOST_FLUX), shared / ss
    misfit, precision = (rr - tail * sr) / maximum(used - 1.0, 1.0), ss * tail * tail
    variance = minimum(maximum(misfit, 1.0) / precision + shared * shared, 1.0) + p.saturated_std**2
    return (
        where(precision > 1.0, tail, clip(at_least * p.beyond_bound, flux, MOST_FLUX)),
        variance,
        where(used < TAIL_BINS, np.inf, misfit),
    )


@helper
def gauge(w: Light, other: Vectors, later: Later, count: int, white: Lanes, timing: Timing, p: Parameters) -> Gauged:
    """From the first `count` of the `later` windows."""
    costs, least = vectors(), splat(np.inf)
    best = before = after = splat(0.0)
    for n in range(RISE_DOUBLINGS):
        costs[n] = _rise_cost(w, other, splat(1 << n), timing, p) + n / 2
    for n in range(1, RISE_DOUBLINGS - 1):
        better = costs[n] < least
        best, least = where(better, n, best), where(better, costs[n], least)
        before, after = where(better, costs[n - 1], before), where(better, costs[n + 1], after)
    bend = maximum(before + after - least * 2.0, 0.1)
    tail = rise = decay((best + clip((before - after) * 0.5 / bend, -1.0, 1.0)) * -LN2)
    least = minimum(least, _rise_cost(w, other, rise, timing, p))
    scale = tail_variance = misfit = maximum(least * 0.25, 1.0)

    for _ in range(TAIL_STEPS):
        tail, tail_variance, misfit = _tail_flux(later, count, tail, edge_time(w, other, tail, timing), timing, p)
    follows = later[0][0].span[ORIGIN] if count else splat(np.inf)
    sent = follows < w.span[ORIGIN] + (timing.dead_bins + p.tail_follows_bins)
    tail, tail_variance = where(sent, tail, rise), where(sent, tail_variance, 1e4)

    worse, apart, above = (
        maximum(_rise_cost(w, other, tail, timing, p) - least, 0.0) / scale,
        log(tail / rise),
        rise * (1 / RISE_FLUX),
    )
    rise_variance = maximum(scale * (2 * LN2**2) / bend + above * above * (1 / 25), apart * apart / (worse + 1e-3))
    behind_m = maximum((w.span[ORIGIN] + (WINDOW_LEAD_BINS + timing.dead_bins - timing.zero)) * timing.m_per_bin, 1.0)
    too_bright = tail * timing.tail_share * behind_m * behind_m > white * p.diffuse_albedo
    agrees, shaped = worse < p.second_surface, misfit < p.tail_misfit
    blind = rise > p.blind_rise
    for i in range(w.bins):
        blind = blind | (w.counts[i] > CLIPPED_COUNTS)
    is_tail = (rise > 2 * p.blind_rise) | (blind & (agrees | shaped)) | (shaped & (agrees | too_bright))
    weight = where(apart > LN2, where(is_tail, 1.0, 0.0), rise_variance / (rise_variance + tail_variance))
    flux = rise * decay(0.0 - weight * apart)
    more, variance = maximum(tail - flux, 0.0), where(weight > 0.5, tail_variance, rise_variance)
    time = edge_time(w, other, flux, timing)
    return Gauged(flux, time, maximum(flux * sqrt(minimum(variance, 1.0)), more * 0.5), more)
