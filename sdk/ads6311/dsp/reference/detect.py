"""Stage 4: what is left of each echo once glare is allowed for, and the evidence that it is a surface (12)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ads6311.dsp.parameters import Parameters
from ads6311.dsp.reference.fit import budget, is_placed, refine, search
from ads6311.dsp.reference.glare import Glare
from ads6311.dsp.reference.light import Light
from ads6311.dsp.reference.measure import Measured, earlier_light
from ads6311.dsp.reference.saturation import edge_time, is_saturated
from ads6311.dsp.tables import Array, Timing

MOST_GAUGE_STD = 0.25  # of a saturated flux against its glare: its neighbours, which cast most, share the rest
LITTLE_GLARE = 0.3  # of an echo: less does not change its shape
SHAPE_COUNTS = 12.0
OPEN_SIGMAS = 8.0  # a pixel that sees a surface this clearly has nothing in front of it that fills it
FOOT_STDS, ABOVE_FOOT = 4.0, 3.0  # so long before a pulse's middle, an echo needs so many times that pulse's light
MOST_SHIFT_BINS = 0.7  # if taking glare out moves an echo by more, it holds two pulses


class Detected(NamedTuple):
    """Arrays are [echo, row, column]."""

    flux: Array
    """The surface's light, with that of its soft focus; 0 where there is no hint of one."""
    time: Array
    sigmas: Array
    noise_sigmas: Array
    left: Array
    """The light that is left, even where it is no hint of a surface at any one time, or a halo's fit took it."""


def foot_flux(measured: Measured, timing: Timing) -> Array:
    """The flux that an echo seems to have from later ones, if the laser gives light well before its main pulse."""
    early = measured.time[:, None] - measured.time
    share = timing.pulse.read(early - 2, 4).mean(-1) * (early < -FOOT_STDS * timing.std)
    return np.asarray((share * measured.flux).sum(1) / timing.peak_share)


def detect(light: Light, measured: Measured, glare: Glare, shots: float, timing: Timing, p: Parameters) -> Detected:
    # By flux alone. That settles an echo which is mostly the pixel's own, and is all that a saturated one has.
    seen = np.maximum(measured.flux, 1e-9)
    flux = np.maximum(measured.flux - glare.flux, 0)
    share = np.maximum(flux / seen, 1e-3)
    noise_sigmas = np.maximum(measured.noise_sigmas * share / np.sqrt(1 + (1 - share) / p.own_noise), 1e-3)
    gauge_std = measured.saturated * np.clip(measured.flux_std / seen, p.saturated_std, MOST_GAUGE_STD) * glare.flux
    known = np.maximum(measured.sigmas, 1e-3) ** -2 - np.maximum(measured.noise_sigmas, 1e-3) ** -2
    shared = ((glare.std**2 + gauge_std**2) / seen**2 + np.maximum(known, 0)) / share**2
    sigmas = (noise_sigmas**-2 + shared) ** -0.5
    shift = ~measured.saturated * (measured.time - glare.time) * np.minimum((1 - share) / share, 1)
    time = measured.time + shift
    plain = (np.abs(shift) < MOST_SHIFT_BINS) & (share > np.where(sigmas > p.surface_sigmas, 0.5, 1 - LITTLE_GLARE))

    # The others are searched bin by bin, unless they are too faint to have a shape, or a surface is seen through them.
    open_to = (measured.time * (plain & (sigmas > OPEN_SIGMAS))).max(0)
    in_window = measured.time < timing.zero + 2 * timing.std  # as the unit's own, if its calibration lacks that echo
    seen_through = (measured.time < open_to) & ((sigmas < p.hint_sigmas) | (share < p.through_share) | in_window)
    seen_through |= measured.flux < ABOVE_FOOT * foot_flux(measured, timing)
    sigmas *= ~seen_through
    at = np.nonzero((measured.flux * shots > SHAPE_COUNTS) & ~plain & ~seen_through)
    window, relative = light.pick(at), np.minimum(glare.std[at] / np.maximum(glare.flux[at], 1e-9), 1)
    earlier, bins = np.s_[:, at[1], at[2]], window.light.shape[-1]
    before = np.arange(len(flux))[:, None] < at[0]
    # An earlier echo's light includes its glare, which is also in `glare.light` if it is this near.
    twice = np.minimum(glare.flux, measured.flux)[earlier] * (window.origin - measured.time[earlier] < timing.trail)
    pulses = (measured.flux[earlier] - twice) * before, measured.time[earlier], measured.more[earlier] * before
    tails = earlier_light(window.origin, *pulses, bins, timing, p)
    other = budget(measured.air[at], *tails, glare.light[at], relative[:, None], glare.time_std[at][:, None], p)
    found = search(window, other, timing, p)
    fit = refine(window, found.other, measured.air[at], other.bin_std, found.flux, found.time, timing, p)
    full = is_saturated(window, found.other, fit, timing, p)
    own = np.where(full, np.maximum(fit.flux, flux[at]), fit.flux)
    when = np.where(full, edge_time(window, found.other, own, timing), fit.time)
    evidence = found.sigmas * (full | is_placed(window, when)) / np.sqrt(np.maximum(found.strain / p.most_strain, 1))
    better = (evidence > sigmas[at]) | ~measured.saturated[at]
    for result, value in ((flux, own), (time, when), (sigmas, evidence), (noise_sigmas, found.noise_sigmas)):
        result[at] = np.where(better, value, result[at])
    hint = (sigmas > p.hint_sigmas) & (measured.flux > 0) & (time > timing.zero)
    left = np.maximum(
        flux, np.where(measured.flux > 0, measured.flux, measured.excess) - glare.flux / np.maximum(glare.gain, 1)
    )
    return Detected(
        flux * hint,
        np.where(noise_sigmas > p.hint_sigmas, time, measured.time),
        sigmas * hint,
        noise_sigmas * hint,
        left,
    )
