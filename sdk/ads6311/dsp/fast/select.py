"""The surface that each pixel reports, and how far its ray is clear: `reference.select`."""

from __future__ import annotations

import numpy as np

from ads6311.dsp.depth import Floats
from ads6311.dsp.fast.planes import BANDS, Chosen, Detected, Glare, Measured, Order, Queue, Run, fetch
from ads6311.dsp.fast.sources import blurred
from ads6311.dsp.method import Estimate
from ads6311.dsp.model import Conditions
from ads6311.dsp.parameters import Parameters
from ads6311.dsp.reference.light import NO_WINDOW, PEAK_BINS, PEAK_COUNTS, PEAK_FIRST, PEAK_SIGMAS
from ads6311.dsp.reference.select import (
    BLINDING_SIGMAS,
    DEAD_M,
    EXPLAINED,
    MOST_RISK,
    MOST_SUPPORT_SIGMAS,
    PEAK_SHARE,
    RISK_FLUX,
)
from ads6311.dsp.tables import Optics, Timing
from ads6311_core.geometry import BAND_ROWS, COLS
from ads6311_core.jit.kernels import claim, helper, kernel
from ads6311_core.jit.lanes import (
    WIDTH,
    Lanes,
    absolute,
    anywhere,
    clip,
    decay,
    load,
    log,
    maximum,
    minimum,
    splat,
    sqrt,
    store,
    vectors,
    where,
)


@helper
def _pooled_sigmas(found: Detected, at: Run, timing: Timing, p: Parameters) -> Lanes:
    """(13)"""
    time, sigmas, noise, support = (
        load(found.time, at),
        load(found.sigmas, at),
        maximum(load(found.noise_sigmas, at), 1e-3),
        splat(0.0),
    )
    for down in range(-1, 2):
        for across in range(-1, 2, 1 + (down == 0)):
            for echo in range(len(found.flux)):
                other = (echo, at[1] + down, at[2] + across)
                evidence = minimum(load(found.sigmas, other), MOST_SUPPORT_SIGMAS)
                support += where(absolute(load(found.time, other) - time) < timing.std, evidence * evidence, 0.0)
    shared = maximum(1.0 / maximum(sigmas * sigmas, 1e-6) - 1.0 / (noise * noise), 0.0)
    pooled = 1.0 / sqrt(1.0 / (noise * noise + support * p.support) + shared)
    return where((load(found.flux, at) > 0.0) & (load(found.layer, at) < 0.5), pooled, 0.0)


@helper
def _confidence(sigmas: Lanes, measured: Measured, at: Run, p: Parameters) -> Lanes:
    """(15)"""
    light = splat(0.0)
    for echo in range(len(measured.flux)):
        light += load(measured.flux, (echo, at[1], at[2]))
    log_odds = log(clip(sigmas, 1.0, 100.0)) * p.risk[1] + log(clip(light, RISK_FLUX[0], RISK_FLUX[1])) * p.risk[2]
    log_odds += log(maximum(load(measured.wider, at), 0.0) + 1.0) * p.risk[3] + p.risk[0]
    confidence: Lanes = 1.0 - minimum(1.0 / (decay(log_odds) + 1.0), MOST_RISK)
    return confidence


@helper
def _target_at(target: Lanes, range_m: Lanes, now: Conditions) -> Lanes:
    range_m = maximum(range_m, 0.01)
    flux: Lanes = target * decay(range_m * (2 * now.extinction_per_m)) / (range_m * range_m)
    return flux


@helper
def _clear_range(
    order: Order,
    measured: Measured,
    glare: Glare,
    found: Detected,
    now: Conditions,
    timing: Timing,
    p: Parameters,
    row: int,
    left: int,
) -> Lanes:
    """(14)"""
    ambient = load(order.ambient, (0, row, left))
    per_free, level = 1.0 / (now.shots - ambient * timing.dead_bins), ambient * PEAK_BINS
    target = load(now.white_flux, (row, left)) * (p.clear_reflectivity * min(now.strength, 1))
    unsent = maximum(load(order.weakest, (0, row, left)) - level, sqrt(level) * PEAK_SIGMAS + PEAK_COUNTS)
    least = (unsent + sqrt(unsent + level) * p.clear_sigmas) * per_free * (1 / PEAK_SHARE)
    clear_m = in_clear_air_m = sqrt(target / least)
    for _ in range(4 * (now.extinction_per_m > 0)):
        dimmed_m = in_clear_air_m * decay(clear_m * now.extinction_per_m)
        clear_m = clear_m - (clear_m - dimmed_m) / (dimmed_m * now.extinction_per_m + 1.0)
    for echo in range(len(measured.flux)):
        at = (echo, row, left)
        present = load(order.start, at) < NO_WINDOW
        if not anywhere(present):
            break
        fetch((order.start, measured.air, measured.known_std, measured.excess, measured.flux_std), echo, row + 1, left)
        fetch((glare.std, found.left, measured.front, measured.back), echo, row + 1, left)
        flux, air, known_std = load(measured.flux, at), load(measured.air, at), load(measured.known_std, at)
        glare_std, flux_std, time = load(glare.std, at), load(measured.flux_std, at), load(measured.time, at)
        variance = where(flux > 0.0, glare_std * glare_std + flux_std * flux_std, 0.0) + known_std * known_std
        most = where(flux > 0.0, load(found.left, at), maximum(load(measured.excess, at), 0.0))
        most += sqrt(variance + (air + level * per_free) * per_free) * p.clear_sigmas
        origin = load(order.start, at) - load(timing.skew, (row, left)) - now.drift
        middle_m = (
            maximum(where(flux > 0.0, time, origin + (PEAK_FIRST + PEAK_BINS / 2)) - timing.zero, 0.0)
            * timing.m_per_bin
        )
        dead = (_target_at(target, middle_m + DEAD_M, now) * decay(flux + air) < least) & (flux + air > 0.1)
        shoulder = _target_at(target, middle_m + timing.std * timing.m_per_bin, now) * timing.peak_share
        front = (flux > 0.0) & (load(measured.front, at) > shoulder)
        back = (flux > 0.0) & (load(measured.back, at) > shoulder * 0.5)
        doubt = present & ((most * timing.peak_share > shoulder) | dead | front | back)
        earliest = where(
            flux > 0.0, minimum(time, minimum(load(found.time, at), load(glare.time, at))), origin + timing.std
        )
        earliest = where(front, minimum(earliest, origin - timing.std), earliest)
        clear_m = where(doubt, minimum(clear_m, (earliest - (timing.std + timing.zero)) * timing.m_per_bin), clear_m)
    return clip(clear_m, 0.0, now.farthest_m)


@helper
def _in_frame_order(planes: Floats, slot: Lanes, row: int, left: int, value: Lanes) -> None:
    for echo in range(len(planes)):
        at = (echo, row, left)
        store(planes, at, where(absolute(slot - echo) < 0.5, value, load(planes, at)))


@kernel
def select(
    queue: Queue,
    order: Order,
    now: Conditions,
    timing: Timing,
    optics: Optics,
    p: Parameters,
    measured: Measured,
    glare: Glare,
    found: Detected,
    chosen: Chosen,
    out: Estimate,
) -> None:
    """Fill `chosen`, and `out` but for its range and reflectivity. Its returns are planes."""
    echoes, focus, hides, hidden_m, returns = len(measured.flux), optics.focus.sum(), vectors(), vectors(), out.returns
    while True:
        band = claim(queue)
        if band >= BANDS:
            return
        for run in range(BAND_ROWS * COLS // WIDTH):
            row, left = band * BAND_ROWS + run * WIDTH // COLS, run * WIDTH % COLS
            level, best, range_m = load(order.ambient, (0, row, left)) * PEAK_BINS, splat(np.inf), splat(np.nan)
            variance = wider = vouches = before = intensity = confidence = zero = splat(0.0)
            for echo in range(echoes):
                at, hides[echo], hidden_m[echo] = (echo, row, left), zero, zero
                fetch((measured.flux, returns[0], returns[1], returns[2], returns[3]), echo, row + 1, left)
                store(returns.range_m, at, range_m)
                store(returns.intensity, at, zero)
                store(returns.glare, at, zero)
                store(returns.confidence, at, zero)
            for echo in range(echoes):
                at = (echo, row, left)
                seen = load(measured.flux, at)
                there = seen > 0.0
                if not anywhere(there):
                    continue
                fetch((measured.flux, measured.time, measured.wider, order.slot), echo, row + 1, left)
                fetch((glare.flux, glare.time, glare.time_std, found.noise_sigmas, found.layer), echo, row + 1, left)
                fetch((found.flux, found.time, found.sigmas), echo, row + 2, left)
                flux, time, other = load(found.flux, at), load(found.time, at), load(glare.flux, at)
                sigmas = _pooled_sigmas(found, at, timing, p) if anywhere(flux > 0.0) else zero
                surface, own_m, sure, slot = (
                    sigmas > p.surface_sigmas,
                    (time - timing.zero) * timing.m_per_bin,
                    zero,
                    load(order.slot, at),
                )
                if anywhere(surface):
                    own = (
                        flux * (1 + focus - p.own_share)
                        > blurred(found.flux, found.time, at, time, optics, focus, timing) * focus
                    )
                    rank = where(surface, where(own, time, time + 1e4), np.inf)
                    sure = where(surface, _confidence(sigmas, measured, at, p), 0.0)
                    per_count, glare_counts = (
                        1.0 / maximum(minimum(flux, 1.0) * now.shots, 1.0),
                        minimum(other, 1.0) * now.shots,
                    )
                    lever = load(glare.time_std, at) * glare_counts * per_count
                    spread = (
                        (glare_counts + level * 2.0) * per_count + 1.0
                    ) * per_count * timing.std**2 + lever * lever
                    better, best = rank < best, minimum(rank, best)
                    range_m, variance = (
                        where(better, own_m, range_m),
                        where(better, minimum(spread, timing.std**2), variance),
                    )
                    spent = before + where(other > flux * (2 * EXPLAINED), other, 0.0)
                    vouches = where(better, where(own & (flux > other) & (spent < p.vouching_flux), 1.0, 0.0), vouches)
                    wider = where(better, where(flux > other, load(measured.wider, at), 0.0), wider)
                    intensity, confidence = (
                        where(better, flux * (1 / (1 + focus)), intensity),
                        where(better, sure, confidence),
                    )
                    _in_frame_order(returns.intensity, slot, row, left, where(surface, flux * (1 / (1 + focus)), 0.0))
                    _in_frame_order(returns.confidence, slot, row, left, sure)
                with_layer, before = other + load(found.layer, at) * flux, before + seen
                hidden = maximum(with_layer, where(seen > p.bright_flux, seen, 0.0))
                hidden_m[echo] = (
                    where(other > hidden * 0.5, load(glare.time, at), load(measured.time, at)) - timing.zero
                ) * timing.m_per_bin
                blinds = there & (hidden * now.shots > maximum(sqrt(level) * BLINDING_SIGMAS, p.blinding_counts))
                hides[echo] = where(blinds & ~(surface & (flux > other * EXPLAINED)), hidden, 0.0)
                _in_frame_order(
                    returns.range_m, slot, row, left, where(there, where(surface, own_m, hidden_m[echo]), np.nan)
                )
                _in_frame_order(returns.glare, slot, row, left, with_layer)
            blinded_m, most = splat(np.nan), zero
            for echo in range(echoes):
                more = (hides[echo] > most) & ~(hidden_m[echo] > range_m + 2 * timing.std * timing.m_per_bin)
                blinded_m, most = where(more, maximum(hidden_m[echo], 0.0), blinded_m), where(more, hides[echo], most)
            variance_m2 = variance * timing.m_per_bin**2
            clear_m = where(best < np.inf, maximum(range_m - sqrt(variance_m2) * p.clear_sigmas, 0.0), np.inf)
            if anywhere(vouches < 0.5):
                clear_m = where(
                    vouches < 0.5,
                    minimum(clear_m, _clear_range(order, measured, glare, found, now, timing, p, row, left)),
                    clear_m,
                )
            store(chosen.range_m, (0, row, left), range_m)
            store(chosen.variance_m2, (0, row, left), variance_m2)
            store(chosen.wider_m2, (0, row, left), wider * timing.m_per_bin**2)
            store(out.intensity, (row, left), intensity)
            store(out.confidence, (row, left), confidence)
            store(out.blinded_range_m, (row, left), blinded_m)
            store(out.clear_range_m, (row, left), clear_m)
