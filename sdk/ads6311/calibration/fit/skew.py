"""Each pixel's timing skew: the shift that best lays the wall's light, glare included, over its counts."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ads6311.calibration.fit.counting import Array
from ads6311.calibration.fit.wall import MOST_SKEW_NS, WallLight, flux_window_ns
from ads6311.calibration.gsf import KERNEL_COLS, SPILL_ROWS, GlareSpread, hat_weights
from ads6311.calibration.timing import Pulse
from ads6311_core.errors import CalibrationError
from ads6311_core.geometry import COLS, ROWS

STEPS_PER_BIN = 8
PASSES = 5
MODEL_ERROR = 0.003  # of a pixel's whole return, in any one bin: keeps the faint ends of the pulse from ruling
FIRST_SPREAD_NS = 1.0  # a loose prior, which only holds a pixel that has next to no light


def fit_skew(wall: WallLight, pulse: Pulse, gsf: GlareSpread, bad: NDArray[np.bool_]) -> tuple[Array, float]:
    """[192, 256] in ns, and the misfit."""
    band_rows = len(gsf.beam_profile) - 2 * SPILL_ROWS
    timed = np.isfinite(wall.flight_ns) & ~bad
    flight_ns = np.nan_to_num(wall.flight_ns, nan=np.nanmax(wall.flight_ns))
    skew_ns, variance, misfit = np.zeros((3, ROWS, COLS))
    for top in range(0, ROWS, band_rows):
        band = slice(top, min(top + band_rows, ROWS))
        times_ns, arrived = _arrivals(np.maximum(wall.flux, 0) * timed, flight_ns, band, pulse, gsf, wall.bin_ns)
        results = _best_shift(wall, band, flight_ns[band].ravel(), times_ns, arrived, pulse)
        skew_ns[band], variance[band], misfit[band] = (result.reshape(-1, COLS) for result in results)
    if abs(offset_ns := np.median(skew_ns[timed])) > 0.8 * MOST_SKEW_NS:
        raise CalibrationError(
            f"The wall comes back {abs(offset_ns):.1f} ns or more from where the ladder puts it. "
            "Check that both measure range_m from the same point."
        )
    return _steady(skew_ns, np.where(timed, variance, np.inf)), float(np.sqrt(misfit[timed].mean()))


def _arrivals(
    flux: Array, flight_ns: Array, band: slice, pulse: Pulse, gsf: GlareSpread, bin_ns: float
) -> tuple[Array, Array]:
    """Times [t], and [pixels of the band, t]: the light that has arrived by then, direct and scattered."""
    band_rows, reach = len(gsf.beam_profile) - 2 * SPILL_ROWS, gsf.reach_rows
    lit = np.arange(max(band.start - SPILL_ROWS, 0), min(band.stop + SPILL_ROWS, ROWS))
    read = np.arange(band.start, band.stop)
    # A row's flux was measured under its own band's laser.
    beam = gsf.beam_profile[lit - band.start + SPILL_ROWS] / gsf.beam_profile[lit % band_rows + SPILL_ROWS]
    spread = np.empty((len(lit), COLS, len(read), COLS), np.float32)  # from each lit pixel to each read pixel
    mixes = gsf.mix(lit[:, None], np.arange(COLS)).reshape(len(lit), COLS, -1)
    for row, mix, out in zip(lit, mixes, spread, strict=True):
        kernels = np.tensordot(mix, gsf.modes[:, read - row + reach], 1)
        out[...] = sliding_window_view(kernels, COLS, 2)[np.arange(COLS), :, KERNEL_COLS - COLS - np.arange(COLS)]
    scatter = spread.reshape(len(lit) * COLS, -1)

    # Measured flux includes the glare that comes at about the same time. The wall is smooth, so one share for each
    # column takes it out.
    direct, own = (flux[lit] * beam[:, None]).astype(np.float32), np.isin(lit, read)
    by_column = np.einsum("sc,scrd->cd", direct, spread)
    lag_ns = flight_ns[band].mean(0) - flight_ns[lit].mean(0)[:, None]
    rise_ns, fall_ns = flux_window_ns(pulse)
    by_column *= pulse.cdf(lag_ns + fall_ns) - pulse.cdf(lag_ns + rise_ns)
    measured, share = np.maximum(flux[band].sum(0), 1e-30), np.ones(COLS)
    for _ in range(10):
        share /= share + share @ by_column / measured
    direct *= share

    first_ns, last_ns = flight_ns[lit].min(), flight_ns[lit].max()
    flights_ns = np.arange(first_ns, last_ns + bin_ns, bin_ns / 2, dtype=float)
    glare = scatter.T @ (hat_weights(flights_ns, flight_ns[lit].ravel()) * direct.reshape(-1, 1))
    step_ns = bin_ns / STEPS_PER_BIN
    times_ns = np.arange(first_ns + pulse.start_ns - step_ns, last_ns + pulse.end_ns + bin_ns, step_ns, dtype=float)
    arrived = glare @ pulse.cdf(times_ns - flights_ns[:, None])
    arrived += direct[own].reshape(-1, 1) * pulse.cdf(times_ns - flight_ns[band].reshape(-1, 1))
    return times_ns, arrived


def _best_shift(
    wall: WallLight, band: slice, flight_ns: Array, times_ns: Array, arrived: Array, pulse: Pulse
) -> tuple[Array, Array, Array]:
    """For each pixel of a band: the likeliest shift, its variance, and the mean squared residual in sigmas."""
    rise_ns, fall_ns = pulse.quantile_ns(1e-3) - MOST_SKEW_NS, pulse.quantile_ns(0.99) + MOST_SKEW_NS
    width = min(math.ceil((fall_ns - rise_ns) / wall.bin_ns) + 1, wall.light.shape[2])
    first = np.clip(np.searchsorted(wall.edges_ns, flight_ns + rise_ns) - 1, 0, wall.light.shape[2] - width)
    index = first[:, None] + np.arange(width + 1)
    light, shots = (
        np.take_along_axis(a[band].reshape(len(first), -1), index[:, :-1], 1) for a in (wall.light, wall.shots)
    )
    floor = wall.background[band].reshape(-1, 1) + MODEL_ERROR * arrived[:, -1:] + 1e-9
    step_ns, edges_ns = times_ns[1] - times_ns[0], wall.edges_ns[index] - times_ns[0]
    row_starts = len(times_ns) * np.arange(len(first))[:, None]

    def model(shift_ns: Array) -> Array:
        at = np.clip((edges_ns - shift_ns[:, None]) / step_ns, 0, len(times_ns) - 1.001)
        whole = at.astype(int)
        below, above = (arrived.take(whole + (row_starts + n)) for n in (0, 1))
        return np.asarray(np.diff(below + (above - below) * (at - whole)))

    def likelihood(shift_ns: float) -> Array:
        expected = model(np.full(len(first), shift_ns)) + floor
        return np.asarray(((light + floor) * np.log(expected) - expected).sum(1))

    # A pulse with two peaks fits nearly as well one peak off, so look everywhere before going downhill.
    tries_ns = np.arange(-MOST_SKEW_NS, MOST_SKEW_NS + 0.01, wall.bin_ns / 2)
    shift_ns, gain = tries_ns[np.argmax([likelihood(t) for t in tries_ns], 0)], np.ones(len(first))
    for _ in range(PASSES):
        shape = model(shift_ns)
        slope = (model(shift_ns + step_ns / 2) - model(shift_ns - step_ns / 2)) / step_ns
        weight = shots / (np.maximum(gain[:, None] * shape, 0) + floor)
        terms = np.stack([shape, gain[:, None] * slope], 1)
        normal = (terms * weight[:, None]) @ terms.transpose(0, 2, 1) + np.diag([1e-6, FIRST_SPREAD_NS**-2])
        residual = light - gain[:, None] * shape
        step = np.linalg.solve(normal, (terms * weight[:, None]) @ residual[..., None])[..., 0]
        gain, shift_ns = gain + step[:, 0], shift_ns + np.clip(step[:, 1], -wall.bin_ns / 2, wall.bin_ns / 2)
    lit = shape > 0.01 * arrived[:, -1:]
    misfit = (weight * residual**2).sum(1, where=lit) / np.maximum(lit.sum(1) - 2, 1)
    return shift_ns, np.linalg.inv(normal)[:, 1, 1].astype(float), misfit


def _steady(skew_ns: Array, variance: Array) -> Array:
    """Draw each pixel towards what its row and column say, by as much as its own reading is noise."""
    known = np.isfinite(variance)
    weight = 1 / (variance + np.median(variance[known]))
    by_row, by_col = np.zeros((ROWS, 1)), np.zeros(COLS)
    mean = np.average(skew_ns, weights=weight)
    for _ in range(4):
        by_col = (weight * (skew_ns - mean - by_row)).sum(0) / (weight.sum(0) + FIRST_SPREAD_NS**-2)
        by_row = ((weight * (skew_ns - mean - by_col)).sum(1) / (weight.sum(1) + FIRST_SPREAD_NS**-2))[:, None]
    usual = mean + by_row + by_col
    spread = max(np.average(((skew_ns - usual) ** 2 - variance)[known], weights=weight[known] ** 2), 1e-6)
    return np.asarray(usual + (skew_ns - usual) * spread / (spread + variance))
