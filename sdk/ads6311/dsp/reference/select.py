"""Stage 5: the surface that each pixel reports, and how far its ray is known to be clear (13 to 15)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ads6311.dsp.depth import Returns
from ads6311.dsp.method import Echoes
from ads6311.dsp.model import Conditions
from ads6311.dsp.parameters import Parameters
from ads6311.dsp.reference.detect import Detected
from ads6311.dsp.reference.glare import Glare
from ads6311.dsp.reference.light import PEAK_BINS, PEAK_FIRST, Light, ambient_of, least_peak
from ads6311.dsp.reference.measure import Measured
from ads6311.dsp.reference.spread import blurred, neighbours
from ads6311.dsp.tables import Array, Mask, Optics, Timing

MOST_SUPPORT_SIGMAS = 4.0  # of one neighbour: a strong one shows its own surface, and no more of this one
PEAK_SHARE = 0.8  # of a pulse, at least, falls in the bins by which a peak is ranked
DEAD_M = 1.3  # how far behind an echo its dead SPADs are missed
EXPLAINED = 0.3  # a surface with this share of the glare on it is not hidden by that glare
BLINDING_SIGMAS = 2.0  # glare within the noise of daylight hides nothing more
MOST_RISK, RISK_FLUX = 0.5, (0.01, 1000.0)


class Chosen(NamedTuple):
    """What each pixel reports by its own counts. Arrays are [row, column]."""

    range_m: Array
    variance_m2: Array
    wider_m2: Array
    """As in `Fit`."""
    intensity: Array
    confidence: Array
    blinded_range_m: Array
    clear_range_m: Array
    returns: Returns


def pooled_sigmas(found: Detected, layer: Mask, timing: Timing, p: Parameters) -> Array:
    """(13) Like echoes around a pixel lessen its counting noise. They share its other errors."""
    noise = np.maximum(found.noise_sigmas, 1e-3) ** 2
    shared = np.maximum(np.maximum(found.sigmas, 1e-3) ** -2 - 1 / noise, 0)
    evidence = np.minimum(found.sigmas, MOST_SUPPORT_SIGMAS) ** 2
    support = np.sum([theirs for _, theirs in neighbours(evidence, found.time, timing.std)], 0)
    return np.asarray((1 / (noise + p.support * support) + shared) ** -0.5 * (found.flux > 0) * ~layer)


def risk_terms(sigmas: Array, flux: Array, wider: Array) -> tuple[Array, Array, Array]:
    """(15) Weak evidence, much light in the pixel, and an echo wider than a pulse each make a range less sure."""
    light = np.broadcast_to(flux.sum(0), flux.shape)
    return np.log(np.clip(sigmas, 1, 100)), np.log(np.clip(light, *RISK_FLUX)), np.log1p(np.maximum(wider, 0))


def clear_range(
    echoes: Echoes,
    light: Light,
    measured: Measured,
    glare: Glare,
    found: Detected,
    now: Conditions,
    timing: Timing,
    p: Parameters,
) -> Array:
    """(14) How far the counts rule out the dimmest surface, where the pixel sees no other."""
    ambient = ambient_of(echoes, now.shots, timing)
    free, level = now.shots - ambient * timing.dead_bins, PEAK_BINS * ambient
    target = p.clear_reflectivity * now.white_flux * min(now.strength, 1)

    def target_at(range_m: Array) -> Array:
        return np.asarray(target * np.exp(-2 * now.extinction_per_m * range_m) / np.maximum(range_m, 0.01) ** 2)

    # Between the windows, it would have been sent if it had outranked the weakest.
    peaks = echoes.windows[..., PEAK_FIRST : PEAK_FIRST + PEAK_BINS].sum(-1) * (echoes.start >= 0)
    unsent = np.maximum(peaks.min(-1) - level, least_peak(level))
    least = (unsent + p.clear_sigmas * np.sqrt(unsent + level)) / (free * PEAK_SHARE)
    reach_m = in_clear_air_m = np.sqrt(target / least)
    for _ in range(4):  # Newton's method
        dimmed_m = in_clear_air_m * np.exp(-now.extinction_per_m * reach_m)
        reach_m = reach_m - (reach_m - dimmed_m) / (1 + now.extinction_per_m * dimmed_m)

    # Within a window, it would have shown unless it could be what is left there, or the SPADs were dead.
    air = measured.air.sum(-1)
    variance = (
        glare.std**2
        + measured.known_std**2
        + (measured.flux_std * (measured.flux > 0)) ** 2
        + (air + level / free) / free
    )
    most = found.left + p.clear_sigmas * np.sqrt(variance)
    there = measured.flux > 0
    middle = np.where(there, measured.time, light.origin + PEAK_FIRST + PEAK_BINS / 2)
    middle_m = np.maximum(middle - timing.zero, 0) * timing.m_per_bin
    dead = (target_at(middle_m + DEAD_M) * np.exp(-(measured.flux + air)) < least) & (measured.flux + air > 0.1)
    # On the shoulder of a stronger echo it is no peak, and shows only at an end of that echo's window.
    shoulder = target_at(middle_m + timing.std * timing.m_per_bin) * timing.peak_share
    front, back = there & (measured.front > shoulder), there & (measured.back > shoulder / 2)
    doubt = light.present & ((most * timing.peak_share > shoulder) | dead | front | back)
    earliest = np.where(there, np.minimum(middle, np.minimum(found.time, glare.time)), light.origin + timing.std)
    earliest = np.where(front, np.minimum(earliest, light.origin - timing.std), earliest)
    doubt_m = np.where(doubt, (earliest - timing.std - timing.zero) * timing.m_per_bin, np.inf).min(0)
    return np.asarray(np.clip(np.minimum(reach_m, doubt_m), 0, now.farthest_m))


def select(
    echoes: Echoes,
    light: Light,
    measured: Measured,
    glare: Glare,
    found: Detected,
    layer: Mask,
    now: Conditions,
    timing: Timing,
    optics: Optics,
    p: Parameters,
) -> Chosen:
    def metres(time: Array) -> Array:
        return (time - timing.zero) * timing.m_per_bin

    sigmas, focus, level = (
        pooled_sigmas(found, layer, timing, p),
        optics.focus.sum(),
        PEAK_BINS * ambient_of(echoes, now.shots, timing),
    )
    surface = sigmas > p.surface_sigmas
    # The nearest surface in the pixel's own direction, or else the nearest that soft focus brings it.
    own = surface & (found.flux * (1 + focus - p.own_share) > focus * blurred(found.flux, found.time, optics, timing))
    best, seen = np.where(surface, found.time + 1e4 * ~own, np.inf).argmin(0)[None], surface.any(0)
    # A surface that is plain, and is not behind light that fires most shots, vouches for the way to it.
    spent = np.cumsum(measured.flux, 0) - measured.flux + glare.flux * (glare.flux > 2 * EXPLAINED * found.flux)
    vouches = own & (found.flux > glare.flux) & (spent < p.vouching_flux)
    terms = risk_terms(sigmas, measured.flux, measured.wider)
    odds = np.exp(p.risk[0] + sum(weight * term for weight, term in zip(p.risk[1:], terms, strict=True)))
    confidence, intensity = (1 - np.minimum(odds / (1 + odds), MOST_RISK)) * surface, found.flux / (1 + focus) * surface
    counts, glare_counts = np.maximum(np.minimum(found.flux, 1) * now.shots, 1), np.minimum(glare.flux, 1) * now.shots
    variance = (counts + glare_counts + 2 * level) / counts**2 * timing.std**2 + (
        glare.time_std * glare_counts / counts
    ) ** 2
    variance_m2, wider_m2 = (
        a * timing.m_per_bin**2
        for a in (np.minimum(variance, timing.std**2), measured.wider * (found.flux > glare.flux))
    )
    range_m, variance_m2, wider_m2, vouches, chosen_intensity, chosen_confidence = (
        np.take_along_axis(a, best, 0)[0]
        for a in (metres(found.time), variance_m2, wider_m2, vouches, intensity, confidence)
    )
    range_m = np.where(seen, range_m, np.nan)

    # Glare, a layer and a saturated echo can each hide a surface.
    hidden = np.maximum(glare.flux + layer * found.flux, measured.flux * (measured.flux > p.bright_flux))
    hidden_m = metres(np.where(glare.flux > hidden / 2, glare.time, measured.time))
    hides = hidden * now.shots > np.maximum(p.blinding_counts, BLINDING_SIGMAS * np.sqrt(level))
    hides &= ~(surface & (found.flux > EXPLAINED * glare.flux)) & ~(
        hidden_m > range_m + 2 * timing.std * timing.m_per_bin
    )
    blinded_m = np.where(hides.any(0), np.take_along_axis(hidden_m, (hidden * hides).argmax(0)[None], 0)[0], np.nan)

    # What fills a pixel hides what is behind it, so the way to a surface that it sees is clear.
    up_to_m = np.maximum(range_m - p.clear_sigmas * np.sqrt(variance_m2), 0)
    clear_m = np.where(
        vouches, up_to_m, np.fmin(up_to_m, clear_range(echoes, light, measured, glare, found, now, timing, p))
    )

    echo_m = np.where(measured.flux > 0, np.where(surface, metres(found.time), hidden_m), np.nan)
    in_frame = np.argsort(light.slot, 0)
    returns = Returns(
        *(
            np.moveaxis(np.take_along_axis(a, in_frame, 0), 0, 2).astype(np.float32)
            for a in (echo_m, intensity, glare.flux + layer * found.flux, confidence)
        )
    )
    return Chosen(
        range_m, variance_m2, wider_m2, chosen_intensity, chosen_confidence, np.maximum(blinded_m, 0), clear_m, returns
    )
