"""The light that comes back from no surface: the echo of the unit's own window, and fog or dust.

Nearly every pixel has it, so a sample of pixels measures it for the whole frame. The window's echo then gives time
zero and the laser's strength, which both drift with temperature.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ads6311.dsp.tables import Array, Curve, Timing, floats
from ads6311_core.geometry import COLS, ROWS, WINDOW_BINS, WINDOW_LEAD_BINS

if TYPE_CHECKING:
    from ads6311.calibration import Calibration
    from ads6311.dsp.depth import Floats
    from ads6311.dsp.method import Echoes

SAMPLE = np.s_[2::7, 5::13]  # 560 pixels, on every row of a band in turn
STEPS = 8  # in a bin, of the mean profile and of the drifts that are tried
MOST_DRIFT_BINS = 2  # 100 K at 3 mm/K is less
# The beam and the view meet by half at one of these distances, gently or abruptly.
OVERLAPS = [(range_m, power) for range_m in np.geomspace(0.1, 1.6, 7) for power in (2, 6)]
NEAR_BINS = 14  # fog's own peak is within so many after the window's
FOG_BINS = 200  # farther off, the densest fog brings under a photon
FOG_SR = 20.0  # extinction over backscatter
STRENGTHS = 0.4, 1.4  # heat and cold change the laser by less; an echo outside these is not the window's alone
STRENGTH_PRIOR = 0.2  # it decides where fog drowns the window's echo
FOG_CHI2 = 25.0  # five sigma for fog
PROFILE_STD, MOST_MISFIT = 0.03, 4.0  # a profile that is farther off is the glare of something near
DENSE_BACKSCATTER, DENSE_MISFIT = 0.01, 2.0  # a wall close by is as bright, so such fog must have fog's very shape
EVEN = 1.5  # fog is alike in most pixels: the median one has at most this much more than the lower quartile


class Air(NamedTuple):
    """What a frame shows of the laser and the air."""

    fog: Curve
    """Its light in each bin, over that of a white surface at 1 m."""
    strength: float = 1.0
    """Of the laser and the SPADs, over that at calibration."""
    drift: float = 0.0
    """How much later time zero is, in bins."""
    backscatter: float = 0.0
    """A metre and steradian."""
    seen: bool = False
    """Whether the window's echo was there. If not, only surfaces can show that the laser fired."""


class Profile(NamedTuple):
    """The mean of the near windows, at each step of time that they cover."""

    steps: Array
    light: Array
    window_flux: Array
    white_flux: Array
    precision: Array
    even: bool


class AirModel:
    """Fits the mean near-range echo with the calibrated one, and with fog if that is needed."""

    def __init__(self, calibration: Calibration, timing: Timing, spread: float) -> None:
        """`spread` is all the light that a pixel gets from an even wall, over its direct light."""
        near, self._timing = calibration.near_peak, timing
        shape = floats(np.pad(near.shape, 1) if near else np.zeros(3))
        self.window = Curve.of(lambda t: np.interp(t, np.arange(len(shape)) - 1, shape), -1, len(shape))
        self.window_flux = floats(near.flux if near else np.zeros((ROWS, COLS)))
        self._peak = float(np.argmax(shape) - 0.5) if near else timing.zero + 2
        self._times = np.arange(-MOST_DRIFT_BINS - 1, timing.zero + FOG_BINS, 1 / STEPS)
        self._range_m = np.maximum(self._times - timing.zero, 0) * timing.m_per_bin
        white = spread * np.pi * timing.m_per_bin / STEPS * np.clip((self._times - timing.zero) * STEPS + 0.5, 0, 1)
        pulse = timing.pulse.read(np.arange(-16, 48, 1 / STEPS), 1)[:, 0]
        overlaps = (self._range_m ** (power - 2) / (self._range_m**power + half_m**power) for half_m, power in OVERLAPS)
        fogs = [np.convolve(white * overlap, pulse)[16 * STEPS :][: len(white)] for overlap in overlaps]
        self._fogs = floats(fogs)
        self._window = self.window.read(self._times, 1)[:, 0]
        self._shifts = np.arange(-MOST_DRIFT_BINS * STEPS, MOST_DRIFT_BINS * STEPS + 1)
        self._rise_steps = int(np.searchsorted(self._window.cumsum(), 0.7 * self._window.sum()))
        self._clear = Air(Curve.of(np.zeros_like, 0, 0))

    def __call__(self, echoes: Echoes, white_flux: Floats) -> Air:
        """`white_flux` [192, 256] is what each pixel gets from a white surface at 1 m."""
        if (profile := self._profile(echoes, white_flux)) is None:
            return self._clear
        air = self._fit_window(profile)
        return self._fit_fog(profile, air) if profile.even else air

    def _fit_window(self, profile: Profile) -> Air:
        """By its echo up to the end of the peak, which comes before nearly all other light."""
        rise = profile.steps < self._rise_steps
        light, precision = profile.light[rise], profile.precision[rise]
        window = self._window.take(profile.steps[rise] - self._shifts[:, None], mode="clip") * profile.window_flux[rise]
        overlap = window @ (precision * light)
        strength = overlap / (window**2 @ precision + 1e-30)
        cost = light**2 @ precision - strength * overlap
        best = int(cost[1:-1].argmin()) + 1
        before, least, after = cost[best - 1 : best + 2]
        if not (STRENGTHS[0] < strength[best] < STRENGTHS[1] and least < MOST_MISFIT * rise.sum()):
            return self._clear
        if window[best, 0] > window[best].max() / 3:  # the windows that were sent miss its edge
            return self._clear._replace(seen=True)
        shift = self._shifts[best] + np.clip((before - after) / max(before + after - 2 * least, 1e-9) / 2, -1, 1)
        return self._clear._replace(strength=float(strength[best]), drift=float(shift) / STEPS, seen=True)

    def _fit_fog(self, profile: Profile, air: Air) -> Air:
        at = np.clip(profile.steps - round(air.drift * STEPS), 0, len(self._times) - 1)
        window, fog = self._window[at] * profile.window_flux, self._fogs[:, at] * profile.white_flux
        light, precision, prior = profile.light, profile.precision, STRENGTH_PRIOR**-2
        ww, wl, ll = ((a * b) @ precision + prior for a, b in ((window, window), (window, light), (light, light)))
        ff, fw, fl = fog**2 @ precision, fog @ (precision * window), fog @ (precision * light)
        backscatter = np.maximum((ww * fl - fw * wl) / (ww * ff - fw**2 + 1e-30), 0)
        strength = (wl - fw * backscatter) / ww
        cost = ll - strength * wl - backscatter * fl
        best = int(cost.argmin())
        misfit = MOST_MISFIT**2 if backscatter[best] < DENSE_BACKSCATTER else DENSE_MISFIT
        if not cost[best] < min(misfit * len(at), ll - wl**2 / ww - FOG_CHI2):
            return air
        # The amount was measured about its peak, dimmed as it is there.
        amount, beyond_m = float(backscatter[best]), self._range_m - self._range_m[self._fogs[best].argmax()]
        dimmed = amount * self._fogs[best] * np.exp(-2 * FOG_SR * amount * np.maximum(beyond_m, 0))
        curve = Curve.of(lambda t: np.interp(t, self._times, dimmed, 0, 0), 0, self._times[-1])
        # Fog that comes as early as the window's echo throws its time.
        early = [each @ (at < self._rise_steps) for each in (window, amount * fog[best])]
        drift = air.drift * (early[0] / (early[0] + early[1] + 1e-30)) ** 4
        return Air(curve, float(np.clip(strength[best], *STRENGTHS)), float(drift), amount, True)

    def _profile(self, echoes: Echoes, white_flux: Floats) -> Profile | None:
        timing, start, shots = self._timing, echoes.start[SAMPLE], echoes.shots or 1
        apart = start + (WINDOW_LEAD_BINS - self._peak)
        apart = np.where((start >= 0) & (apart > -WINDOW_LEAD_BINS), np.abs(apart), np.inf)
        measured = echoes.measured[SAMPLE]
        pixels = np.nonzero((apart.min(2) < NEAR_BINS) & measured)
        if len(pixels[0]) <= measured.sum() / 4:
            return None
        windows = (*pixels, apart.argmin(2)[pixels])
        bins = start[windows][:, None] + np.arange(WINDOW_BINS)
        counts, ambient = echoes.windows[SAMPLE][windows][:, :WINDOW_BINS], echoes.ambient[SAMPLE][pixels][:, None]
        free, excess = np.maximum(shots - ambient * timing.dead_bins, 1), counts - ambient
        armed = np.maximum(free - excess.cumsum(1) + excess, 1)
        light = np.log(armed / np.maximum(armed - counts, 0.5)) / timing.bin_widths[bins % 4] - ambient / free
        # A pixel with a surface or glare this near has more than most.
        total, daylight, white = light.sum(1, keepdims=True), ambient / free, white_flux[SAMPLE][pixels][:, None]
        ranked = np.sort(total, None)
        usual = max(ranked[len(total) // 4], 0)
        noise = np.sqrt((usual + WINDOW_BINS * daylight) / free)
        plain = total < 1.5 * usual + 3 * noise
        by_white = np.sort(total * (white.mean() / np.maximum(white, 1e-9)), None)
        even = min(each[len(each) // 2] - EVEN * each[len(each) // 4] for each in (ranked, by_white)) < noise.mean()
        weight = np.where(plain, armed / (daylight + usual / WINDOW_BINS + 1e-5), 0)
        steps = np.rint((bins - timing.skew[SAMPLE][pixels][:, None] - self._times[0]) * STEPS).astype(int).clip(0)
        terms = 1, light, self.window_flux[SAMPLE][pixels][:, None], white
        weights, *sums = (np.bincount(steps.ravel(), (weight * term).ravel()) for term in terms)
        if not len(used := np.flatnonzero(weights > 0.1 * weights.max())) or not np.isfinite(sums[0]).all():
            return None
        mean, window, whites = (each[used] / weights[used] for each in sums)
        return Profile(used, mean, window, whites, 1 / (1 / weights[used] + (PROFILE_STD * mean.max()) ** 2), even)
