"""The flux and time of a pulse that fires every SPAD that it falls on (7, 8).

Its rise gives its time for any flux, but hardly tells brighter from earlier. The SPADs that re-arm see its tail,
which is in proportion to all of it, even where only some of a pixel's SPADs were lit.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ads6311.dsp.parameters import Parameters
from ads6311.dsp.reference.fit import Fit, residual
from ads6311.dsp.reference.light import Light
from ads6311.dsp.tables import EDGE_STEPS, Array, Mask, Timing
from ads6311_core.geometry import MAX_COUNT, WINDOW_LEAD_BINS

MOST_FLUX = 1e5  # prismatic sheeting at a metre, under the strongest laser
MANY_COUNTS = 50  # fewer do not show a bin's light to be high or narrow
CLIPPED_COUNTS = 0.97 * MAX_COUNT  # over daylight; a clipped rise cannot speak against a tail
FOOT_FLUX = 0.03  # photons a shot that may come early, from glare or a nearer part of the surface
POOR_STD = 0.2  # a fit that knows the flux better needs no gauging
RISE_DOUBLINGS = 8  # the rise is tried from 1 to 128 photons a shot, above which it looks the same
RISE_FLUX = 8.0  # it measures a flux well up to here, and five times this only to a factor of e
TAIL_STEPS = 3
TAIL_BINS = 6  # fewer do not tell a tail from a pulse
TAIL_LIGHT = 0.8  # with more in a bin, SPADs fire as they re-arm, and the light is a lower bound


class Gauged(NamedTuple):
    flux: Array
    time: Array
    flux_std: Array
    more: Array
    """The further flux that it has if the next window is all tail."""


def is_saturated(w: Light, other: Array, fit: Fit, timing: Timing, p: Parameters) -> Mask:
    own = np.maximum(w.light - other, 0) * (w.shots > 0) * (w.counts > MANY_COUNTS)
    narrow = (own * (w.std < p.shape_std)).max(-1) > np.maximum(p.narrow * timing.peak_share * fit.flux, FOOT_FLUX)
    spent = w.censored & (own > 10 * FOOT_FLUX)
    poor = (fit.misfit > p.tail_misfit) | (fit.variance > (POOR_STD * fit.flux) ** 2)
    surely = (fit.flux > 2 * p.saturated_flux) | (
        (spent & (w.counts > 4 * MANY_COUNTS)).any(-1) & (fit.misfit > p.tail_misfit / 2)
    )
    return np.asarray(narrow | surely | (((fit.flux > p.saturated_flux) | spent.any(-1)) & poor))


def edge_time(w: Light, other: Array, flux: Array, timing: Timing) -> Array:
    """(7) The time at which a pulse of that flux has brought the light that was seen by the steepest bin."""
    own = (w.light - other) * (w.shots > 0)
    so_far = own.cumsum(-1)
    edge = np.minimum((w.counts * np.maximum(own, 0) ** 2).argmax(-1), (so_far < 0.4 * flux[:, None]).sum(-1))
    at = np.arange(len(edge)), edge
    by_end, by_start = so_far[at], np.maximum(so_far[at] - own[at], 0)

    def time_for(light: Array) -> Array:
        steps = np.log(flux / np.minimum(np.maximum(light, 1e-3), 0.9 * flux)) * EDGE_STEPS
        return np.asarray(np.interp(steps, np.arange(len(timing.edge)), timing.edge))

    # Where the bin has spent its SPADs, its end is only a bound; and its start is one where little had come by then.
    early, late = time_for(by_start), time_for(by_end) + 1
    spent = w.censored[at] | (np.pad(own[:, 1:], ((0, 0), (0, 1)))[at] < own[at] / 2)
    return np.asarray(
        w.origin + edge + np.where(spent, early + (late - early) / (2 + 2 * (by_start / FOOT_FLUX) ** 2), late)
    )


def rise_cost(w: Light, other: Array, flux: Array, timing: Timing, p: Parameters) -> Array:
    """Chi-square of a pulse of that flux in its own window."""
    model = other + flux[:, None] * timing.pulse.read(w.origin - edge_time(w, other, flux, timing), w.light.shape[-1])
    mean, shots = (model + np.maximum(w.light, 0)) / 2 + w.steady, np.maximum(w.shots, 1e-6)
    variance = (mean + 2 / shots) / shots + (w.std**2 + p.shape_std**2) * mean**2 + FOOT_FLUX**2
    return np.asarray((residual(w, model) ** 2 / variance * (w.shots > 0)).sum(-1))


def tail_flux(
    later: list[tuple[Light, Array]], flux: Array, time: Array, timing: Timing, p: Parameters
) -> tuple[Array, Array, Array]:
    """(8) One step of reweighted least squares. Gives the flux, its relative variance, and chi-square a bin.

    A bin with more light than the tail's counts for little, as a surface may be there.
    """
    ss, sr, rr, used, shared, at_least = np.zeros((6, len(flux)))
    for w, air in later:
        bins, shots, own = w.light.shape[-1], np.maximum(w.shots, 1e-6), w.light - air
        share = timing.pulse.read(w.origin - time, bins)
        usable = (w.shots > 0) & (share > 1e-6) & ((w.origin - time)[:, None] + np.arange(bins) > timing.trail)
        bound, light = w.censored | (w.light > TAIL_LIGHT), np.maximum(own, flux[:, None] * share) + air + w.steady
        weight = usable * ~bound / ((light + 2 / shots) / shots + (w.std**2 + p.shape_std**2) * light**2 + air**2)
        ss, sr, rr = (
            ss + (weight * share**2).sum(-1),
            sr + (weight * share * own).sum(-1),
            rr + (weight * own**2).sum(-1),
        )
        used += ((weight * (flux[:, None] * share) ** 2 > 1) | (usable & bound)).sum(-1)
        shared += (weight * share**2 * w.std).sum(-1)
        at_least = np.maximum(at_least, (usable * bound * own / np.maximum(share, 1e-6)).max(-1))
    ss = np.maximum(ss, 1e-20)
    tail = np.clip(sr / ss, 0.5, MOST_FLUX)
    misfit, precision = (rr - tail * sr) / np.maximum(used - 1, 1), ss * tail**2
    variance = np.minimum(np.maximum(misfit, 1) / precision + (shared / ss) ** 2, 1) + p.saturated_std**2
    return (
        np.where(precision > 1, tail, np.clip(at_least * p.beyond_bound, flux, MOST_FLUX)),
        variance,
        np.where(used < TAIL_BINS, np.inf, misfit),
    )


def gauge(
    w: Light, other: Array, later: list[tuple[Light, Array]], white: Array, timing: Timing, p: Parameters
) -> Gauged:
    """`later` holds the pixel's later windows, each with the air's light in it; `white`, a white wall's at 1 m."""
    each = np.arange(len(other))
    costs = np.array(
        [rise_cost(w, other, np.full(len(each), 2.0**n), timing, p) + n / 2 for n in range(RISE_DOUBLINGS)]
    )
    best = costs[1:-1].argmin(0) + 1
    before, least, after = (costs[best + n, each] for n in (-1, 0, 1))
    bend = np.maximum(before + after - 2 * least, 0.1)
    rise = 2 ** (best + np.clip(0.5 * (before - after) / bend, -1, 1))
    least = np.minimum(least, rise_cost(w, other, rise, timing, p))
    scale = np.maximum(least / 4, 1)  # a mix of pulses fits no flux well, and then speaks less against any

    tail = rise
    for _ in range(TAIL_STEPS):
        tail, tail_variance, misfit = tail_flux(later, tail, edge_time(w, other, tail, timing), timing, p)
    # A tail that matters is sent. Any other window holds a surface.
    sent = (
        later[0][0].origin < w.origin + timing.dead_bins + p.tail_follows_bins if later else np.zeros(len(each), bool)
    )
    tail, tail_variance = np.where(sent, tail, rise), np.where(sent, tail_variance, 1e4)

    worse, apart = np.maximum(rise_cost(w, other, tail, timing, p) - least, 0) / scale, np.log(tail / rise)
    rise_variance = np.maximum(
        2 * np.log(2) ** 2 / bend * scale + (rise / (5 * RISE_FLUX)) ** 2, apart**2 / (worse + 1e-3)
    )
    behind_m = (w.origin + WINDOW_LEAD_BINS + timing.dead_bins - timing.zero) * timing.m_per_bin
    too_bright = tail * timing.tail_share > p.diffuse_albedo * white / np.maximum(behind_m, 1) ** 2
    agrees, shaped = worse < p.second_surface, misfit < p.tail_misfit
    blind = (rise > p.blind_rise) | (w.counts.max(-1) > CLIPPED_COUNTS)
    is_tail = (rise > 2 * p.blind_rise) | (blind & (agrees | shaped)) | (shaped & (agrees | too_bright))
    weight = np.where(apart > np.log(2), is_tail, rise_variance / (rise_variance + tail_variance))
    flux = rise * np.exp(weight * apart)
    more, variance = np.maximum(tail - flux, 0), np.where(weight > 0.5, tail_variance, rise_variance)
    time = edge_time(w, other, flux, timing)
    return Gauged(flux, time, np.maximum(flux * np.sqrt(np.minimum(variance, 1)), more / 2), more)
