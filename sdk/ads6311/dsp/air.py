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
OVERLAPS_M = (0.1, 0.17, 0.3, 0.5, 0.9)  # the beam and the view meet from about one of these distances on
FOG_BINS = 200  # farther off, the densest fog brings under a photon
FOG_SR = 20.0  # extinction over backscatter
STRENGTH_PRIOR, DRIFT_PRIOR_BINS = 0.3, 0.3  # they decide only where fog drowns the window's echo
FOG_CHI2 = 25.0  # five sigma for fog
PROFILE_STD, MOST_MISFIT = 0.03, 4.0  # a profile that is farther off is the glare of something near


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


class AirModel:
    """Fits the mean near-range echo with the calibrated one, and with fog if that is needed."""

    def __init__(self, calibration: Calibration, timing: Timing, spread: float) -> None:
        """`spread` is all the light that a pixel gets from an even wall, over its direct light."""
        near, self._timing = calibration.near_peak, timing
        shape = np.pad(near.shape if near else np.zeros(1), 1)
        self.window = Curve.of(lambda t: np.interp(t, np.arange(len(shape)) - 1, shape), -1, len(shape))
        self.window_flux = floats(near.flux if near else np.zeros((ROWS, COLS)))
        self._peak = float(np.argmax(shape) - 0.5) if near else timing.zero + 2
        self._times = np.arange(-MOST_DRIFT_BINS - 1, timing.zero + FOG_BINS, 1 / STEPS)
        self._range_m = np.maximum(self._times - timing.zero, 0) * timing.m_per_bin
        white = spread * np.pi * timing.m_per_bin / STEPS * np.clip((self._times - timing.zero) * STEPS + 0.5, 0, 1)
        pulse = timing.pulse.read(np.arange(-16, 48, 1 / STEPS), 1)[:, 0]
        fogs = (np.convolve(white / (self._range_m**2 + overlap_m**2), pulse) for overlap_m in OVERLAPS_M)
        self._fogs = np.array([fog[16 * STEPS :][: len(white)] for fog in fogs])
        self._window = self.window.read(self._times, 1)[:, 0]
        self._shifts = np.arange(-MOST_DRIFT_BINS * STEPS, MOST_DRIFT_BINS * STEPS + 1) if near else np.zeros(3, int)
        self._clear = Air(Curve.of(np.zeros_like, 0, 0))

    def __call__(self, echoes: Echoes, white_flux: Floats) -> Air:
        """`white_flux` [192, 256] is what each pixel gets from a white surface at 1 m."""
        if (profile := self._profile(echoes, white_flux)) is None:
            return self._clear
        steps, light, window_flux, white, precision = profile
        at = np.clip(steps - self._shifts[:, None], 0, len(self._times) - 1)
        window, fog, prior = self._window[at] * window_flux, self._fogs[:, at] * white, STRENGTH_PRIOR**-2
        ww, wl, ll = window**2 @ precision + prior, window @ (precision * light) + prior, light**2 @ precision + prior
        ff, fw, fl = fog**2 @ precision, (fog * window) @ precision, fog @ (precision * light)
        backscatter = np.maximum((ww * fl - fw * wl) / (ww * ff - fw**2 + 1e-30), 0)
        backscatter[0] = 0  # the first overlap stands for clear air
        strength = (wl - fw * backscatter) / ww
        cost = ll - strength * wl - backscatter * fl
        cost[1:] += FOG_CHI2 + (self._shifts / STEPS / DRIFT_PRIOR_BINS) ** 2
        overlap, shift = np.unravel_index(cost[:, 1:-1].argmin(), cost[:, 1:-1].shape)
        before, least, after = cost[overlap, shift : shift + 3]
        if not least < MOST_MISFIT * len(steps) + FOG_CHI2:
            return self._clear
        drift = self._shifts[shift + 1] + np.clip((before - after) / max(before + after - 2 * least, 1e-9) / 2, -1, 1)
        amount, fog_curve = float(backscatter[overlap, shift + 1]), self._clear.fog
        if amount:
            # The amount was measured at about half a metre, dimmed as it is there.
            dimmed = amount * self._fogs[overlap] * np.exp(-2 * FOG_SR * amount * np.maximum(self._range_m - 0.5, 0))
            fog_curve = Curve.of(lambda t: np.interp(t, self._times, dimmed, 0, 0), 0, self._times[-1])
        found = float(strength[overlap, shift + 1])
        return Air(fog_curve, max(found, 0), float(drift) / STEPS, amount, found > 0.3 and bool(window_flux.any()))

    def _profile(self, echoes: Echoes, white_flux: Floats) -> tuple[Array, ...] | None:
        """By index into `_times`: the mean light of the near windows, the two fluxes that scale it, and its weight."""
        timing, start, shots = self._timing, echoes.start[SAMPLE], echoes.shots or 1
        apart = np.where(start >= 0, np.abs(start + (WINDOW_LEAD_BINS - self._peak)), np.inf)
        measured = echoes.measured[SAMPLE]
        pixels = np.nonzero((apart.min(2) < WINDOW_LEAD_BINS) & measured)
        if len(pixels[0]) <= measured.sum() / 2:
            return None
        windows = (*pixels, apart.argmin(2)[pixels])
        bins = start[windows][:, None] + np.arange(WINDOW_BINS)
        counts, ambient = echoes.windows[SAMPLE][windows][:, :WINDOW_BINS], echoes.ambient[SAMPLE][pixels][:, None]
        free, excess = np.maximum(shots - ambient * timing.dead_bins, 1), counts - ambient
        armed = np.maximum(free - excess.cumsum(1) + excess, 1)
        light = np.log(armed / np.maximum(armed - counts, 0.5)) / timing.bin_widths[bins % 4] - ambient / free
        # A pixel with a surface or glare this near has more than most.
        total, daylight = light.sum(1, keepdims=True), ambient / free
        usual = max(np.sort(total, None)[len(total) // 4], 0)
        plain = total < 2 * usual + 3 * np.sqrt((usual + WINDOW_BINS * daylight) / free)
        weight = np.where(plain, armed / (daylight + usual / WINDOW_BINS + 1e-5), 0)
        steps = np.rint((bins - timing.skew[SAMPLE][pixels][:, None] - self._times[0]) * STEPS).astype(int).clip(0)
        terms = 1, light, self.window_flux[SAMPLE][pixels][:, None], white_flux[SAMPLE][pixels][:, None]
        weights, *sums = (np.bincount(steps.ravel(), (weight * term).ravel()) for term in terms)
        if not len(used := np.flatnonzero(weights > 0.2 * weights.max())) or not np.isfinite(sums[0]).all():
            return None
        means = [each[used] / weights[used] for each in sums]
        return used, *means, 1 / (1 / weights[used] + (PROFILE_STD * means[0].max()) ** 2)
