"""Stage 2: each echo as one pulse, glare and all. The earliest goes first, so that its tail is known in the next."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ads6311.dsp.model import Conditions
from ads6311.dsp.parameters import Parameters
from ads6311.dsp.reference.fit import Fit, budget, is_placed, refine, search
from ads6311.dsp.reference.light import Light
from ads6311.dsp.reference.saturation import gauge, is_saturated
from ads6311.dsp.tables import Array, Mask, Timing

AIR_SIGMAS = 2.5  # a window that is mostly the air's light must have so much more to be searched
PILED_FLUX = 1.0  # above this the matched filter is a poor start, and the fit takes a second step
TAIL_WINDOWS = 2  # a tail ends within so many


class Measured(NamedTuple):
    """Arrays are [echo, row, column], some with the window's bins last."""

    flux: Array
    """0 where the window holds no more than what is known."""
    time: Array
    flux_std: Array
    sigmas: Array
    noise_sigmas: Array
    saturated: Mask
    wider: Array
    """As in `Fit`, like the next two."""
    front: Array
    back: Array
    more: Array
    """As in `Gauged`."""
    excess: Array
    """All the light in the window beyond the air's and the earlier echoes', whatever its shape."""
    known_std: Array
    """The error of that from those two."""
    air: Array
    """[..., bin]: the light of the unit's window and of fog."""


def earlier_light(
    origin: Array, flux: Array, time: Array, more: Array, bins: int, timing: Timing, p: Parameters
) -> tuple[Array, Array]:
    """The light of pulses [earlier echo, window] in windows, and its standard deviation."""
    share = timing.pulse.read(origin - time, bins)
    return (flux[..., None] * share).sum(0), ((p.tail_std * flux + more)[..., None] * share).sum(0)


def measure(light: Light, now: Conditions, timing: Timing, p: Parameters) -> Measured:
    bins, nothing = light.light.shape[-1], np.zeros(1, np.float32)
    flux, time, flux_std, sigmas, noise_sigmas, wider, front, back = np.zeros((8, *light.present.shape), np.float32)
    more, excess, known_std, air_flux = np.zeros((4, *light.present.shape), np.float32)
    saturated = np.zeros(flux.shape, bool)
    air = now.window.read(light.origin, bins) * now.window_flux[..., None]
    air += now.fog.read(light.origin, bins) * now.white_flux[..., None]
    for echo in range(len(flux)):
        rows, cols = np.nonzero(light.present[echo])
        at = echo, rows, cols
        earlier = np.s_[:echo, rows, cols]
        tails = earlier_light(light.origin[at], flux[earlier], time[earlier], more[earlier], bins, timing, p)
        other = budget(air[at], *tails, nothing, nothing, nothing + p.time_std_bins, p)
        excess[at] = ((light.light[at] - other.light) * (light.shots[at] > 0)).sum(-1)
        known_std[at] = (other.gain_std * (light.shots[at] > 0)).sum(-1)
        air_flux[at] = air[at].sum(-1)
        variance = (p.air_std * air_flux[at]) ** 2 + (air_flux[at] + light.steady[at].sum(-1)) / now.shots
        worth = (
            excess[at] > np.minimum(air_flux[at], AIR_SIGMAS * np.sqrt(variance)) - other.light.sum(-1) + air_flux[at]
        )
        found = search(light.pick(at), other, timing, p)

        hint = worth & (found.sigmas > p.hint_sigmas)
        at = echo, (rows := rows[hint]), (cols := cols[hint])
        window, known, bin_std = light.pick(at), found.other[hint], other.bin_std[hint]
        fit = refine(window, known, air[at], bin_std, found.flux[hint], found.time[hint], timing, p)
        again = refine(window, known, air[at], bin_std, fit.flux, fit.time, timing, p)
        fit = Fit(*np.where(fit.flux > PILED_FLUX, again, fit))
        saturated[at] = full = is_saturated(window, known, fit, timing, p)
        flux[at], time[at], flux_std[at] = fit.flux * is_placed(window, fit.time), fit.time, np.sqrt(fit.variance)
        sigmas[at], noise_sigmas[at], wider[at] = found.sigmas[hint], found.noise_sigmas[hint], fit.wider * ~full
        front[at], back[at] = fit.front, fit.back

        at = echo, (rows := rows[full]), (cols := cols[full])
        later = [(light.pick((e, rows, cols)), air[e, rows, cols]) for e in range(echo + 1, len(flux))[:TAIL_WINDOWS]]
        flux[at], time[at], flux_std[at], more[at] = gauge(
            light.pick(at), other.light[hint][full], later, now.spread * now.white_flux[rows, cols], timing, p
        )
    return Measured(
        flux, time, flux_std, sigmas, noise_sigmas, saturated, wider, front, back, more, excess, known_std, air
    )
