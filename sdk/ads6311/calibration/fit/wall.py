"""What the wall shows before its glare is known: each pixel's light, the dead pixels, and the near-range peak."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import interpolate, ndimage

from ads6311.calibration.captures import Wall
from ads6311.calibration.fit.bins import edges_in_bins
from ads6311.calibration.fit.counting import QUIET_BINS, Array, steady_light, undo_dead_time
from ads6311.calibration.model import NearPeak
from ads6311.calibration.timing import BIN_PERIOD, DeadTime, Pulse
from ads6311_core.errors import CalibrationError
from ads6311_core.geometry import COLS, RANGE_M_PER_NS, ROWS, SEGMENT_COLS
from ads6311_drivers.decode.scan import plan_readout
from ads6311_drivers.settings.model import Settings

MOST_SKEW_NS = 3.0  # real units show about one bin
FAINTEST_COUNTS = 50  # time a pixel to about 0.2 ns
MOST_FLUX = 3.0  # photons a shot. More leaves too few shots armed to time the whole pulse
MOST_CLIPPED = 0.01  # of the pixels
DEAD_SHARE = 0.1  # of its neighbours' light: less than one SPAD of the nine
DEAD_SIGMAS = 4.0
HOT_RATIO = 10.0  # times the background of its neighbours
SENSITIVITY_COLS = 41  # a parabola still follows the wall's light over this many
ODD_SENSITIVITY = 0.3  # further from its neighbours, a pixel is broken or sees a mark on the wall
MEDIAN_CHI2 = 0.455  # of one degree of freedom
SKEW_STEP_NS = 0.02  # pixels whose skew rounds to the same step are summed before they are moved
NEAR_PEAK_SIGMAS = 8.0  # in one bin, summed over all pixels
LEAST_NEAR_PEAK = 1e-5  # photons a shot and bin; less is under a count in any frame
WALL_FOOT = 1e-3  # of the wall's light: so little may be its own leading edge, and does no harm
NEAR_PEAK_OVERLAP = 0.1  # of its top: a peak still this high where the wall begins runs into it


@dataclass(frozen=True)
class WallLight:
    """Photons a shot, with dead time undone, in the bins up to the wall's far end."""

    light: Array
    """[192, 256, bins], less the background."""
    shots: Array
    """[192, 256, bins]: how many were armed; 0 in a bin that overflowed."""
    background: Array
    """[192, 256], in a bin of the mean width."""
    flux: Array
    """[192, 256]: the light about the wall's own time, glare included."""
    flight_ns: Array
    """[192, 256]; NaN where there is no wall."""
    edges_ns: Array
    """[bins + 1], as uneven as they are."""
    dead: NDArray[np.bool_]
    unread: NDArray[np.bool_]
    """The gaps between the laser lines."""
    bin_ns: float
    """The mean width of a bin."""


def flux_window_ns(pulse: Pulse) -> tuple[float, float]:
    """The times after its time of flight between which a pixel's light counts as the wall's."""
    return pulse.quantile_ns(1e-3) - MOST_SKEW_NS / 2, pulse.quantile_ns(0.995) + MOST_SKEW_NS / 2


def read_wall(wall: Wall, pulse: Pulse, dead_time: DeadTime, bin_edges: Array | None = None) -> WallLight:
    """Undo dead time, and check that the wall is there and well exposed."""
    flight_ns = np.where(np.isfinite(wall.range_m) & (wall.range_m > 0), wall.range_m / RANGE_M_PER_NS, np.nan)
    lines = wall.lines
    unread = np.zeros((ROWS, COLS), bool)
    if lines:
        unread = plan_readout(Settings(roi=lines.roi())).channel.repeat(SEGMENT_COLS, 1) < 0
    flight_ns[unread] = np.nan
    rise_ns, fall_ns = flux_window_ns(pulse)
    # The grazing corners of a very wide lens may see the wall beyond the last bin.
    latest_ns = (wall.first_bin + wall.histograms.shape[2] - QUIET_BINS) * wall.bin_ns - pulse.end_ns - MOST_SKEW_NS
    flight_ns[(flight_ns > latest_ns) | (flight_ns + rise_ns < wall.first_bin * wall.bin_ns)] = np.nan
    if np.isnan(flight_ns).mean() > 0.5:
        raise CalibrationError("The wall's range_m lies outside its bins for most pixels. Give it in metres.")
    bins = math.floor((np.nanmax(flight_ns) + pulse.end_ns + MOST_SKEW_NS) / wall.bin_ns) - wall.first_bin
    bin_edges = np.zeros(BIN_PERIOD) if bin_edges is None else bin_edges
    edges = edges_in_bins(wall.first_bin, wall.histograms.shape[2], bin_edges)
    edges_ns = edges[: bins + 1] * wall.bin_ns

    ambient = wall.histograms[..., bins:].sum(2, dtype=float) / (edges[-1] - edges[bins]) / wall.shots
    counts = wall.histograms[..., :bins].reshape(-1, bins) / wall.shots
    light, armed = (
        a.reshape(ROWS, COLS, bins) for a in undo_dead_time(counts, ambient.ravel(), dead_time, wall.bin_ns)
    )
    background = steady_light(ambient, dead_time, wall.bin_ns)
    light -= background[..., None] * np.diff(edges[: bins + 1])
    about_wall = (edges_ns[1:] > flight_ns[..., None] + rise_ns) & (edges_ns[:-1] < flight_ns[..., None] + fall_ns)
    flux = light.sum(2, where=about_wall)

    typical = np.median(flux[np.isfinite(flight_ns)])
    if typical * wall.shots < FAINTEST_COUNTS:
        raise CalibrationError(
            "The wall capture shows no return at its range_m. Check the laser and the range, or expose for longer."
        )
    clipped = wall.clipped
    if typical > MOST_FLUX or (clipped is not None and clipped.any(2).mean() > MOST_CLIPPED):
        raise CalibrationError("The wall saturates the sensor. Move it further off, or sum several shorter exposures.")
    if clipped is not None:
        armed[clipped[..., :bins]] = 0

    around = ndimage.median_filter(flux, 5, mode="mirror")
    noise = np.sqrt((np.abs(around) + background * about_wall.sum(2)) / wall.shots)
    dead = np.isfinite(flight_ns) & (flux < DEAD_SHARE * around) & (around - flux > DEAD_SIGMAS * noise)
    # Its neighbours cannot show up a pixel amid a dead patch, but it counts nothing at all.
    dead |= np.isfinite(flight_ns) & ~wall.histograms.any(2)
    return WallLight(light, armed * wall.shots, background, flux, flight_ns, edges_ns, dead, unread, wall.bin_ns)


def hot_rates(wall: WallLight) -> Array:
    """[192, 256]: dark events a second where they far outshine the room, else 0. Such a pixel can clip a grey frame."""
    room = ndimage.median_filter(wall.background, 5, mode="mirror")
    hot = wall.background > HOT_RATIO * room + 1 / np.median(wall.shots[..., 0])
    return np.where(hot, (wall.background - room) / wall.bin_ns * 1e9, 0)


def sensitivity(wall: WallLight, level_lines: bool = True) -> Array:
    """[192, 256]: each pixel's over that of its neighbours in the row, as far as the wall's noise lets one tell."""
    around = ndimage.median_filter(wall.flux, (1, 7), mode="nearest").clip(1e-9)
    plain = np.isfinite(wall.flight_ns) & (np.abs(wall.flux / around - 1) < ODD_SENSITIVITY)
    level = np.log(np.where(plain, wall.flux, around))
    # The light falls off smoothly along a row, while the beam makes it jump from one row to the next.
    # A slanted line makes it jump from one segment to the next too.
    cols, width = np.arange(COLS), SENSITIVITY_COLS if level_lines else SEGMENT_COLS
    first = np.clip(cols - width // 2, 0, COLS - width) if level_lines else cols - cols % width
    terms = np.vander(np.arange(width) - width // 2, 3)
    parabola = (terms @ np.linalg.pinv(terms))[cols - first]
    excess = level - (sliding_window_view(level, width, 1)[:, first] * parabola).sum(2)
    plain &= ndimage.minimum_filter1d(np.isfinite(wall.flight_ns), 2 * width) & (np.abs(excess) < 1)
    if not plain.any():
        return np.ones((ROWS, COLS))
    variance = 1 / (around * np.median(wall.shots[..., 0]))
    chi2 = np.median((excess**2 / variance)[plain]) / MEDIAN_CHI2
    spread = max(chi2 - 1, 0) * np.median(variance[plain])
    return np.asarray(np.exp(excess * plain * spread / (spread + variance)))


def find_near_peak(wall: WallLight, pulse: Pulse, skew_ns: Array, bad: NDArray[np.bool_]) -> NearPeak | None:
    """The light that comes before any of the wall's can, if there is some."""
    clear_ns = np.nanmin(wall.flight_ns) + pulse.start_ns - wall.bin_ns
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
    return NearPeak(flux=np.maximum(flux, 0) * ~bad, shape=np.pad(shape / shape.sum(), (first_bin + span.start, 0)))


def _at_zero_skew(arrived: Array, wall: WallLight, weight: Array, skew_ns: Array, times_ns: Array) -> Array:
    """The pixels' weighted light [192, 256, edges] by those times. Straight lines between the edges would widen it."""
    edges_ns, total = wall.edges_ns[: arrived.shape[2]], np.zeros(len(times_ns))
    steps = np.rint(skew_ns / SKEW_STEP_NS)
    for step in np.unique(steps):
        alike = steps == step
        curve = interpolate.CubicSpline(edges_ns, weight[alike] @ arrived[alike])
        total += curve(np.clip(times_ns + step * SKEW_STEP_NS, edges_ns[0], edges_ns[-1]))
    return total
