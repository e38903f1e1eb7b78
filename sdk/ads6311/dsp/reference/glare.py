"""Stage 3: the glare in every echo.

A measured flux includes glare, so there are two rounds. The first spreads the sources that are brightest at their
range, and tells their halos from surfaces. The second spreads all that is left.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ads6311.dsp.model import Conditions
from ads6311.dsp.parameters import Parameters
from ads6311.dsp.reference.halo import CLEAN, Samples, cell_of, fit_halo, frame_amounts, pooled
from ads6311.dsp.reference.light import Light
from ads6311.dsp.reference.measure import Measured
from ads6311.dsp.reference.saturation import RISE_FLUX
from ads6311.dsp.reference.spread import Slices, in_bins, in_echoes, neighbours, sharpen, spread
from ads6311.dsp.tables import Array, Optics, Timing
from ads6311_core.geometry import SEGMENT_COLS

SAMPLE_COUNTS = 10.0  # a fainter halo is no sample
MOST_STD = 0.3  # nor is a saturated echo that is known less well; and no wing is a larger share of an echo or its glare
PEER_GAIN = 2.0  # where the sources are brighter than they seem by more, their halo cannot be told from them
OWN_SIGMAS = 3.0  # what is left of an echo must have these to be a source


class Glare(NamedTuple):
    """Arrays are [echo, row, column], one with the window's bins last."""

    sources: Array
    """The direct light that was spread."""
    flux: Array
    time: Array
    std: Array
    """Of the flux, in photons a shot."""
    time_std: Array
    gain: Array
    """The flux over what was predicted before halos were fitted."""
    light: Array
    """[..., bin]"""
    ratio: float
    """The glare that was seen over the calibrated glare; NaN with no reflector in view."""


def typical_flux(seen: Array, time: Array, now: Conditions, p: Parameters) -> Array:
    """For each echo, the flux of the bright echoes that hold most of the light in its band and near its time."""
    typical = np.zeros_like(seen)
    for read, beam in zip(now.bands.rows, now.bands.beam, strict=True):
        lit = seen * (seen > p.bright_flux) * beam.repeat(SEGMENT_COLS, 1)
        squares, sums = (pooled(cell_of(time[lit > 0]), lit[lit > 0] ** n) for n in (2, 1))
        cols = SEGMENT_COLS * np.nonzero(read >= 0)[0][:, None] + np.arange(SEGMENT_COLS)
        at = np.s_[:, read[read >= 0][:, None], cols]
        typical[at] = (squares / np.maximum(sums, 1e-9))[cell_of(time[at])]
    return typical


def source_std(sources: Array, measured: Measured, band: Slices) -> Array:
    """[cell]: the relative error of the sources that hold most of the light on a band."""
    lit = sources * band.beam.repeat(SEGMENT_COLS, 1)
    cell, relative = cell_of(measured.time[lit > 0]), measured.flux_std[lit > 0] / measured.flux[lit > 0]
    return pooled(cell, lit[lit > 0] * np.minimum(relative, 1)) / np.maximum(pooled(cell, lit[lit > 0]), 1e-9)


def wing_std(own: Array, measured: Measured, timing: Timing, p: Parameters) -> Array:
    """What an echo may have from a brighter neighbour beyond the prediction."""
    brightest = np.max([theirs for _, theirs in neighbours(own, measured.time, 2 * timing.std)], 0)
    return np.asarray(np.minimum(np.maximum(brightest - measured.flux, 0) * p.wing_std, MOST_STD * measured.flux))


def find_glare(
    light: Light, measured: Measured, now: Conditions, timing: Timing, optics: Optics, p: Parameters
) -> Glare:
    seen, time, there = measured.flux * (measured.sigmas > p.source_sigmas), measured.time, measured.flux > 0
    typical, scatter = typical_flux(seen, time, now, p), np.full_like(seen, optics.scatter)
    bright = seen > np.maximum(p.bright_flux, p.contrast * typical)
    peer = bright * np.clip((seen / np.maximum(typical, 1e-9) - p.contrast) / (p.peer - p.contrast), 1e-3, 1)
    may_be_halo = there & ~bright & (measured.flux < p.contrast * typical)
    may_be_halo &= (measured.flux < RISE_FLUX) | (measured.flux_std <= MOST_STD * measured.flux)
    sample_std = np.where(
        measured.saturated, np.minimum(measured.flux_std, MOST_STD * measured.flux), measured.flux_std
    )

    halos, cell = np.zeros((*seen.shape, len(CLEAN)), np.float32), np.zeros(seen.shape, np.int64)
    sample, first, first_std = np.zeros(seen.shape, bool), np.zeros_like(seen), np.zeros_like(seen)
    wing, found = wing_std(seen, measured, timing, p), np.zeros(len(CLEAN) + 1)
    seeds = sharpen(seen, time, scatter, optics, timing) * bright
    for band in spread(seeds, time, now.bands, optics):
        at = np.s_[:, band.rows, band.cols]
        parts, when = in_echoes(band, time[at], timing)
        halos[at], cell[at], lag = parts * there[at][..., None], cell_of(when), time[at] - when
        sample[at] = may_be_halo[at] & (np.abs(lag) < p.halo_lag_bins) & (parts[..., 0] * now.shots > SAMPLE_COUNTS)
        fields = cell[at], parts, 0 * lag, measured.flux[at], np.hypot(sample_std[at], 2 * wing[at]), lag
        samples = Samples._make(field[sample[at]] for field in fields)
        halo = fit_halo(samples, np.array(CLEAN), source_std(seeds, measured, band), p)
        first[at] = (halos[at] * halo.amounts[cell[at]]).sum(-1)
        # Where the sources are brighter than they seem, a bright echo is one of them.
        first[at] -= np.maximum(first[at] - halos[at][..., 0], 0) * peer[at]
        first_std[at] = first[at] * np.maximum(halo.std[cell[at]], p.unfitted_std)
        found += np.append(halo.weight @ halo.amounts, halo.weight.sum())

    own, noise = np.maximum(seen - first, 0), np.minimum(measured.flux_std, MOST_STD * first)
    sure = own > OWN_SIGMAS * np.sqrt(first_std**2 + noise**2 + wing**2)
    # A dim echo still holds the glare of the dim sources around it.
    sources = sharpen(own * sure, time, scatter * ~bright, optics, timing)
    usual, wing, found = frame_amounts(found)[0], wing_std(own, measured, timing, p), 0 * found
    flux, glare_time, std, gain = np.zeros_like(seen), time.copy(), np.zeros_like(seen), np.ones_like(seen)
    time_std, in_windows = np.full_like(seen, p.time_std_bins), np.zeros_like(light.light)
    for band in spread(sources, time, now.bands, optics):
        at, band = np.s_[:, band.rows, band.cols], band._replace(parts=np.tensordot(usual, band.parts, 1)[None])
        total, when = in_echoes(band, time[at], timing)
        total = total[..., 0] * there[at]
        parts = halos[at] * np.minimum(total / np.maximum(halos[at] @ usual, 1e-20), 1)[..., None]
        rest = np.maximum(total - parts @ usual, 0)
        fields = cell[at], parts, rest, measured.flux[at], np.hypot(sample_std[at], 2 * wing[at]), time[at] - when
        samples = Samples._make(field[sample[at]] for field in fields)
        halo = fit_halo(samples, usual, source_std(seeds, measured, band), p)
        fitted = (parts * halo.amounts[cell[at]]).sum(-1)
        fitted -= np.maximum(fitted - np.maximum(parts @ usual, fitted / PEER_GAIN), 0) * peer[at]
        flux[at], share = fitted + rest, fitted / np.maximum(fitted + rest, 1e-20)
        delay = halo.delay[cell[at]] * share
        by_source = halo.source_std[cell[at]] * (1 - peer[at])
        relative = np.hypot(halo.std[cell[at]], by_source)
        std[at] = np.sqrt(
            (fitted * relative) ** 2 + (rest * p.unfitted_std) ** 2 + np.minimum(wing[at], MOST_STD * flux[at]) ** 2
        )
        delay_std = np.hypot(halo.delay_std[cell[at]], by_source * p.source_std_bins) * share
        glare_time[at], time_std[at] = when + delay, np.hypot(p.time_std_bins, delay_std)
        gain[at] = np.where(total > 0, flux[at] / np.maximum(total, 1e-20), 1)
        in_windows[at] = gain[at][..., None] * in_bins(band, light.origin[at] - delay, in_windows.shape[-1], timing)
        found += np.append(halo.weight @ halo.amounts, halo.weight.sum())
    return Glare(sources, flux, glare_time, std, time_std, gain, in_windows, frame_amounts(found)[1])
