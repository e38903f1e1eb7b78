"""Finding one pulse in the bins of a window, on top of light that is known only roughly (4 to 6).

Every function takes windows as flat arrays: [window], or [window, bin].
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ads6311.dsp.parameters import Parameters
from ads6311.dsp.reference.light import Light
from ads6311.dsp.tables import Array, Mask, Timing

LEAST_COUNTS = 0.02  # no bin is expected to be emptier
STEEPEST = 3.0  # e-folds a bin by which a pulse's foot rises
MEAN_OF_PEAK = 0.7  # a pulse's light where its own photons fall, over its peak
STRAY = 0.02  # of a pulse is allowed in every bin, so that a second one does not throw its time
JITTER_BINS = 0.05  # where a bin's edges are


class Background(NamedTuple):
    """The other light in windows, and its error budget."""

    light: Array
    gain_std: Array
    """One standard deviation of its amount, which all bins share."""
    time_std: Array
    """The same for its time."""
    bin_std: Array
    """The error of each bin by itself."""


class Found(NamedTuple):
    """The pulse with the most evidence."""

    flux: Array
    time: Array
    sigmas: Array
    """The evidence for it, against the whole budget."""
    noise_sigmas: Array
    """And against counting noise alone."""
    strain: Array
    """The chi-square of the two shared errors that it takes."""
    other: Array
    """The background, with those errors."""


class Fit(NamedTuple):
    flux: Array
    time: Array
    variance: Array
    """Of the flux."""
    misfit: Array
    """Chi-square a bin."""
    wider: Array
    """By how much the light's variance in time exceeds a pulse's, where that is beyond chance; else 0."""
    front: Array
    """The light that is left over in the window's first two bins."""
    back: Array
    """And in its last two."""


def budget(
    air: Array, tails: Array, tails_std: Array, glare: Array, glare_std: Array, time_std: Array, p: Parameters
) -> Background:
    """(4)"""
    light = air + tails + glare
    slope = np.clip(np.gradient(light, axis=-1), -STEEPEST * light, STEEPEST * light)
    level = (
        p.bin_std * (air + glare)
        + 0.4 * tails_std
        + (p.stray_glare + p.misplaced * glare_std**2) * glare.max(-1, keepdims=True)
    )
    edge = p.foot_std_bins * np.maximum(np.diff(light, append=light[:, -1:]), np.abs(slope) / 2)
    return Background(light, p.air_std * air + tails_std + glare_std * glare, time_std * slope, np.hypot(level, edge))


def residual(w: Light, model: Array) -> Array:
    """A lower bound says nothing against more light."""
    return np.where(w.censored, np.maximum(w.light - model, 0), w.light - model)


def search(w: Light, other: Background, timing: Timing, p: Parameters) -> Found:
    """(5) A matched filter for each bin in turn, by generalised least squares."""
    bins, half = w.light.shape[-1], len(timing.template) // 2
    off, usable, shots = residual(w, other.light), w.shots > 0, np.maximum(w.shots, 1e-6)
    own = MEAN_OF_PEAK * timing.peak_share * (np.maximum(off, 0) * usable).sum(-1, keepdims=True)
    noise = (other.light + w.steady + p.own_noise * own + LEAST_COUNTS / shots) / shots
    weight = usable / (noise + (w.std * (other.light + w.steady)) ** 2 + other.bin_std**2)
    peaks = np.arange(bins + 2)
    shapes = np.pad(timing.template, bins + 2)[bins + 2 + half + np.arange(bins)[:, None] - peaks]

    # The shared errors are two more unknowns, each with a prior of one standard deviation.
    u, v = other.gain_std, other.time_std
    uu, uv, vv, ur, vr = (
        (weight * a * b).sum(-1, keepdims=True) for a, b in ((u, u), (u, v), (v, v), (u, off), (v, off))
    )
    uu, vv = uu + 1, vv + 1
    det = np.maximum(uu * vv - uv**2, uu + vv - 1)
    su, sv, sr, ss = (weight * u) @ shapes, (weight * v) @ shapes, (weight * off) @ shapes, weight @ shapes**2
    by_u, by_v = (vv * su - uv * sv) / det, (uu * sv - uv * su) / det
    precision = np.maximum(ss - by_u * su - by_v * sv, 1e-4 * ss) + 1e-9
    flux = (sr - by_u * ur - by_v * vr) / precision
    sigmas = flux * np.sqrt(precision)

    best = np.where(peaks < w.end[:, None], sigmas, -np.inf)[:, 1:-1].argmax(-1)[:, None] + 1
    before, top, after = (np.take_along_axis(sigmas, best + n, -1) for n in (-1, 0, 1))
    shift = np.clip(0.5 * (after - before) / np.maximum(2 * top - before - after, 1e-6), -1, 1)
    flux, su, sv, counting = (np.take_along_axis(a, best, -1) for a in (flux, su, sv, (usable / noise) @ shapes**2))
    ur, vr = ur - flux * su, vr - flux * sv
    gain, delay = (vv * ur - uv * vr) / det, (uu * vr - uv * ur) / det
    pulse = flux, w.origin[:, None] + best + 0.5 + shift, top, flux * np.sqrt(counting), gain**2 + delay**2
    return Found._make([*(each[:, 0] for each in pulse), np.maximum(other.light + u * gain + v * delay, 0)])


def refine(
    w: Light, other: Array, air: Array, bin_std: Array, flux: Array, time: Array, timing: Timing, p: Parameters
) -> Fit:
    """(6) One step of Fisher scoring in flux and time. `air` is the part of `other` that ends at a surface."""
    bins, flux = w.light.shape[-1], np.maximum(flux, 1e-6)
    share, slope = timing.pulse.read(w.origin - time, bins), timing.slope.read(w.origin - time, bins)
    after = (w.origin - time)[:, None] + np.arange(bins) + 0.5
    solid = (flux / (flux + air.sum(-1)))[:, None]
    other = other - np.minimum(air, other) * solid * np.clip(0.5 + after / (3.5 * timing.std), 0, 1)
    model, stray = flux[:, None] * share + other, STRAY * np.minimum(flux, 1)[:, None]
    off, shots = w.light - model, np.maximum(w.shots, 1e-6)
    usable = (w.shots > 0) & ~(w.censored & (off < 0))
    variance = (model + w.steady + stray + LEAST_COUNTS / shots) / shots + (w.std * (model + w.steady)) ** 2
    variance += bin_std**2 + (JITTER_BINS * flux[:, None] * slope) ** 2
    weight = usable / variance
    # These weights make the flux that of all the light in the window, which adds up for any mix of pulses.
    by_flux = weight * (share + stray / flux[:, None])
    ff, ft, f = ((by_flux * a).sum(-1) for a in (share, slope, off))
    tf, tt, t = ((weight * slope * a).sum(-1) for a in (share, slope, off))
    det = np.maximum(ff * tt - ft * tf, 1e-4 * ff * tt) + 1e-20
    grow, delay = (tt * f - ft * t) / det, (ff * t - tf * f) / det / flux
    outer = usable * (np.minimum(after**2, 5 * timing.std**2) - timing.std**2)
    wider = (outer * off).sum(-1)
    return Fit(
        flux=np.clip(flux + grow, flux / 3, flux * 3),
        time=time + np.clip(delay, -0.5 * timing.std, 0.5 * timing.std),
        variance=(tt + 1e-10) / det,
        misfit=(weight * off**2).sum(-1) / np.maximum(usable.sum(-1) - 2, 1),
        wider=wider / flux * (wider > p.step_sigmas * np.sqrt((outer**2 * variance).sum(-1))),
        front=(usable * off)[:, :2].sum(-1),
        back=(usable * off)[:, -2:].sum(-1),
    )


def is_placed(w: Light, time: Array) -> Mask:
    """A pulse that peaks outside what a window sees is the flank of other light."""
    return (time > w.origin + w.begin) & (time < w.origin + w.end)
