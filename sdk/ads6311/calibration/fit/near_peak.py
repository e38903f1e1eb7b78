"""The near-range peak: light from the unit's own window and laser, which comes before the wall's."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import interpolate, ndimage

from ads6311.calibration.fit.wall import WallLight
from ads6311.calibration.model import NearPeak
from ads6311.calibration.spad.counting import Array
from ads6311.calibration.timing import Pulse
from ads6311_core.errors import CalibrationError
from ads6311_core.geometry import COLS, MAX_BINS, ROWS

SKEW_STEP_NS = 0.02  # pixels whose skew rounds to the same step are summed before they are moved
NEAR_PEAK_SIGMAS = 8.0  # in one bin, summed over all pixels
LEAST_NEAR_PEAK = 1e-5  # photons a shot and bin; less is under a count in any frame
WALL_FOOT = 1e-3  # of the wall's light: so little may be its own leading edge, and does no harm
NEAR_PEAK_OVERLAP = 0.1  # of its top: a peak still this high where the wall begins runs into it


def find_near_peak(wall: WallLight, pulse: Pulse, skew_ns: Array, bad: NDArray[np.bool_]) -> NearPeak | None:
    """The light that comes before any of the wall's can, if there is some."""
    clear_ns = _clear_ns(wall, pulse)
    first_bin = round(wall.edges_ns[0] / wall.bin_ns)
    even_ns = np.arange(first_bin, math.floor(clear_ns / wall.bin_ns) + 1) * wall.bin_ns
    if len(even_ns) < 2:
        return None
    sound = ~bad & ~wall.unread
    weight = sound / (wall.background + np.median(wall.background) + 1e-9)
    weight /= weight.sum()
    held = np.searchsorted(wall.edges_ns, clear_ns + skew_ns.max()) + 2
    arrived = np.cumsum(np.pad(wall.light[..., :held], ((0, 0), (0, 0), (1, 0))), 2)
    shape = np.diff(_at_zero_skew(arrived, wall, weight, skew_ns, even_ns))
    shots = np.median(wall.shots[..., 0])
    noise = np.sqrt((weight**2 * (wall.background + 1 / shots)).sum() / shots)
    real = np.flatnonzero(shape > max(NEAR_PEAK_SIGMAS * noise, LEAST_NEAR_PEAK))
    if not real.size:
        return None
    if shape[-1] > max(NEAR_PEAK_OVERLAP * shape.max(), WALL_FOOT * np.median(wall.flux)):
        raise CalibrationError(
            "The wall's return runs into light that comes before it, such as the near-range peak. "
            "Check its range_m, and move the wall back: to 3 m, and 15 cm more for each ns of pulse over 3."
        )
    span = slice(real[0], real[-1] + 1)
    shape = np.maximum(shape[span], 0)
    edges = np.arange(arrived.shape[2])
    at = np.interp(even_ns[[span.start, span.stop]] + skew_ns[..., None], wall.edges_ns[edges], edges)
    early, late = (np.take_along_axis(arrived, np.minimum(at.astype(int) + n, edges[-1]), 2) for n in (0, 1))
    flux = np.diff(early + at % 1 * (late - early))[..., 0]
    variance = (np.maximum(flux, shape.sum()) + wall.background * len(shape)) / shots
    # A pixel keeps only as much of its difference from its neighbours as is not noise.
    around = ndimage.uniform_filter(np.where(sound, flux, shape.sum()), 5)
    spread = max(np.mean(((flux - around) ** 2 - variance)[sound]), 0)
    flux = around + sound * (flux - around) * spread / (spread + variance)
    whole = _with_tail(np.pad(shape / shape.sum(), (first_bin + span.start, 0)), pulse, wall.bin_ns)
    return NearPeak(flux=np.maximum(flux, 0) * ~bad * whole.sum(), shape=whole / whole.sum())


def _at_zero_skew(arrived: Array, wall: WallLight, weight: Array, skew_ns: Array, times_ns: Array) -> Array:
    """The pixels' weighted light [192, 256, edges] by those times. Straight lines between the edges would widen it."""
    edges_ns, total = wall.edges_ns[: arrived.shape[2]], np.zeros(len(times_ns))
    steps = np.rint(skew_ns / SKEW_STEP_NS)
    for step in np.unique(steps):
        alike = steps == step
        curve = interpolate.CubicSpline(edges_ns, weight[alike] @ arrived[alike])
        total += curve(np.clip(times_ns + step * SKEW_STEP_NS, edges_ns[0], edges_ns[-1]))
    return total


def _with_tail(shape: Array, pulse: Pulse, bin_ns: float) -> Array:
    """The shape from bin 0, carried on as the pulse goes on where the wall or the noise hides it."""
    edges_ns = np.arange(MAX_BINS + 1) * bin_ns
    middle_ns = np.interp(0.5, np.append(0, np.cumsum(shape)) / shape.sum(), edges_ns[: len(shape) + 1])
    seen = 1.0
    for _ in range(3):  # the middle of the part that is seen comes before that of the whole
        arrived = pulse.cdf(edges_ns - middle_ns + pulse.quantile_ns(seen / 2))
        seen = max(float(arrived[len(shape)]), 0.5)
    return np.append(shape, np.trim_zeros(np.diff(arrived[len(shape) :]), "b") * shape.sum() / seen)


def without_near_peak(wall: WallLight, pulse: Pulse, bad: NDArray[np.bool_]) -> WallLight:
    """Less the near-range peak's tail, which lies under the wall's return. It is smooth, so skew hardly matters."""
    near = find_near_peak(wall, pulse, np.zeros((ROWS, COLS)), bad)
    if near is None:
        return wall
    arrived = np.append(0, np.cumsum(near.shape))
    shares = np.diff(np.interp(wall.edges_ns / wall.bin_ns, np.arange(len(arrived)), arrived))
    shares[wall.edges_ns[1:] < _clear_ns(wall, pulse)] = 0
    return replace(wall, light=wall.light - near.flux[..., None] * shares)


def _clear_ns(wall: WallLight, pulse: Pulse) -> float:
    """Until then, none of the wall's light has come."""
    return float(np.nanmin(wall.flight_ns) + pulse.start_ns - wall.bin_ns)
