"""Each pixel's timing skew and direct light: the shift and gain that best lay a model of the wall over its counts."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ads6311.calibration.fit.wall import MOST_SKEW_NS, WallLight
from ads6311.calibration.fit.white import fit_field, fit_power, fit_white, wall_in_view
from ads6311.calibration.gsf import KERNEL_COLS, GlareSpread, hat_weights
from ads6311.calibration.illumination import illuminate
from ads6311.calibration.spad.counting import Array
from ads6311.calibration.timing import Pulse
from ads6311_core.errors import CalibrationError
from ads6311_core.geometry import COLS, ROWS, SEGMENT_COLS
from ads6311_drivers.settings.lines import LaserLines
from ads6311_drivers.settings.roi import BANDS

STEPS_PER_BIN = 8
PASSES = 5
MODEL_ERROR = 0.003  # of a pixel's whole return, in any one bin: keeps the faint ends of the pulse from ruling
FIRST_SPREAD_NS = 1.0  # a loose prior, which only holds a pixel that has next to no light


@dataclass(frozen=True)
class WallFit:
    skew_ns: Array
    """[192, 256]"""
    misfit: float
    direct_flux: Array
    """[192, 256]: photons a shot, without glare, if the wall faced the pixel at 1 m."""
    channel_power: Array


def fit_skew(
    wall: WallLight, pulse: Pulse, gsf: GlareSpread, bad: NDArray[np.bool_], lines: LaserLines | None = None
) -> WallFit:
    """The wall is smooth, so its glare comes from a smooth field and nothing has to be deconvolved."""
    light = illuminate(lines, gsf.beam_profile, np.ones(BANDS))
    channel, own_beam = light.channel.repeat(SEGMENT_COLS, 1), light.own_beam.repeat(SEGMENT_COLS, 1)
    timed = np.isfinite(wall.flight_ns) & ~bad & (channel >= 0)
    flight_ns, geometry = wall_in_view(wall)
    rough = wall.flux / np.where(timed, geometry * own_beam, np.inf)
    field = fit_field(rough, np.where(timed, 0, np.inf))

    results = np.zeros((5, ROWS, COLS))
    for index, beam in enumerate(light.beam):
        if (read := np.nonzero(timed & (channel == index)))[0].size:
            source = field * geometry * beam.repeat(SEGMENT_COLS, 1)
            times_ns, arrived = _arrivals(source, flight_ns, read, pulse, gsf, wall.bin_ns)
            results[:, read[0], read[1]] = _best_shift(wall, read, times_ns, arrived, pulse)
    skew_ns, skew_variance, gain, gain_variance, misfit = results
    if abs(offset_ns := np.median(skew_ns[timed])) > 0.8 * MOST_SKEW_NS:
        raise CalibrationError(
            f"The wall comes back {abs(offset_ns):.1f} ns or more from where the ladder puts it. "
            "Check that both measure range_m from the same point."
        )
    variance = np.where(timed, gain_variance / np.median(gain[timed]) ** 2, np.inf)
    power = fit_power(gain * field, variance, channel)
    return WallFit(
        skew_ns=_steady(skew_ns, np.where(timed, skew_variance, np.inf), channel),
        misfit=float(np.sqrt(misfit[timed].mean())),
        direct_flux=fit_white(gain * field * own_beam, variance, illuminate(lines, gsf.beam_profile, power)),
        channel_power=power,
    )


def _arrivals(
    source: Array, flight_ns: Array, read: tuple[NDArray[np.intp], ...], pulse: Pulse, gsf: GlareSpread, bin_ns: float
) -> tuple[Array, Array]:
    """Times [t], and [pixels read, t]: the light of one channel that has arrived by then, direct and scattered."""
    first_ns, last_ns = flight_ns[source > 0].min(), flight_ns[source > 0].max()
    flights_ns = np.arange(first_ns, last_ns + bin_ns, bin_ns / 2, dtype=float)
    rows = np.arange(read[0].min(), read[0].max() + 1)
    glare = np.zeros((len(rows) * COLS, len(flights_ns)), np.float32)
    for row in np.flatnonzero(source.any(1)):
        cols = np.flatnonzero(source[row])
        # Along a slanted line, rows lie further apart than the GSF reaches. Its outermost row stands in for them.
        offsets = np.clip(rows - row + gsf.reach_rows, 0, 2 * gsf.reach_rows)
        kernels = np.tensordot(gsf.mix(row, cols), gsf.modes[:, offsets], 1)
        spread = sliding_window_view(kernels, COLS, 2)[np.arange(len(cols)), :, KERNEL_COLS - COLS - cols]
        timed = hat_weights(flights_ns, flight_ns[row, cols]) * source[row, cols, None].astype(np.float32)
        glare += spread.reshape(len(cols), -1).T @ timed
    step_ns = bin_ns / STEPS_PER_BIN
    times_ns = np.arange(first_ns + pulse.start_ns - step_ns, last_ns + pulse.end_ns + bin_ns, step_ns, dtype=float)
    arrived = glare[(read[0] - rows[0]) * COLS + read[1]] @ pulse.cdf(times_ns - flights_ns[:, None])
    arrived += source[read][:, None] * pulse.cdf(times_ns - flight_ns[read][:, None])
    return times_ns, arrived


def _best_shift(
    wall: WallLight, read: tuple[NDArray[np.intp], ...], times_ns: Array, arrived: Array, pulse: Pulse
) -> tuple[Array, ...]:
    """For each pixel: the likeliest shift and gain, each with its variance, and the mean squared residual in sigmas."""
    rise_ns, fall_ns = pulse.quantile_ns(1e-3) - MOST_SKEW_NS, pulse.quantile_ns(0.99) + MOST_SKEW_NS
    width = min(math.ceil((fall_ns - rise_ns) / wall.bin_ns) + 1, wall.light.shape[2])
    first = np.clip(np.searchsorted(wall.edges_ns, wall.flight_ns[read] + rise_ns) - 1, 0, wall.light.shape[2] - width)
    index = first[:, None] + np.arange(width + 1)
    light, shots = (np.take_along_axis(a[read], index[:, :-1], 1) for a in (wall.light, wall.shots))
    # The model is to have about the pixels' light before their times are looked for.
    scale = max(np.median(wall.flux[read] / arrived[:, -1]), 1e-3)
    arrived = scale * arrived
    floor = wall.background[read][:, None] + MODEL_ERROR * arrived[:, -1:] + 1e-9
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
    covariance = np.linalg.inv(normal).astype(float)
    return shift_ns, covariance[:, 1, 1], scale * gain, scale**2 * covariance[:, 0, 0], misfit


def _steady(skew_ns: Array, variance: Array, channel: NDArray[np.int16]) -> Array:
    """Draw each pixel towards what its row, column and channel say, by as much as its own reading is noise."""
    known = np.isfinite(variance)
    weight = 1 / (variance + np.median(variance[known]))
    groups = [channel + 1, *np.indices((ROWS, COLS))]
    parts = np.zeros((len(groups), ROWS, COLS))
    mean = np.average(skew_ns, weights=weight)
    for _ in range(4):
        for part, group in zip(parts, groups, strict=True):
            rest = weight * (skew_ns - mean - parts.sum(0) + part)
            total, pull = (np.bincount(group.ravel(), image.ravel()) for image in (weight, rest))
            part[...] = (pull / (total + FIRST_SPREAD_NS**-2))[group]
    usual = mean + parts.sum(0)
    spread = max(np.average(((skew_ns - usual) ** 2 - variance)[known], weights=weight[known] ** 2), 1e-6)
    return np.asarray(usual + (skew_ns - usual) * spread / (spread + variance))
