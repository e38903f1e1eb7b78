"""What the wall shows before its glare is known: each pixel's light, the dead pixels, and the near-range peak."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import ndimage

from ads6311.calibration.captures import Wall
from ads6311.calibration.fit.bins import edges_in_bins
from ads6311.calibration.spad.counting import QUIET_BINS, Array, steady_light, undo_dead_time
from ads6311.calibration.timing import BIN_PERIOD, DeadTime, Pulse
from ads6311_core.errors import CalibrationError
from ads6311_core.geometry import COLS, RANGE_M_PER_NS, ROWS, SEGMENT_COLS, SPADS_PER_SIDE
from ads6311_drivers.decode.scan import plan_readout
from ads6311_drivers.settings.lines import LaserLines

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
    off_grid: NDArray[np.bool_]
    """The pixels that are read with some SPADs of the row below."""
    bin_ns: float
    """The mean width of a bin."""


def flux_window_ns(pulse: Pulse) -> tuple[float, float]:
    """The times after its time of flight between which a pixel's light counts as the wall's."""
    return pulse.quantile_ns(1e-3) - MOST_SKEW_NS / 2, pulse.quantile_ns(0.995) + MOST_SKEW_NS / 2


def read_wall(wall: Wall, pulse: Pulse, dead_time: DeadTime, bin_edges: Array | None = None) -> WallLight:
    """Undo dead time, and check that the wall is there and well exposed."""
    flight_ns = np.where(np.isfinite(wall.range_m) & (wall.range_m > 0), wall.range_m / RANGE_M_PER_NS, np.nan)
    readout = plan_readout((wall.lines or LaserLines.level()).whole_scan)
    unread, off_grid = np.repeat([readout.channel < 0, readout.spad_rows % SPADS_PER_SIDE > 0], SEGMENT_COLS, 2)
    rise_ns, fall_ns = flux_window_ns(pulse)
    # The grazing corners of a very wide lens may see the wall beyond the last bin.
    most_bins = wall.histograms.shape[2] - QUIET_BINS
    latest_ns = (wall.first_bin + most_bins) * wall.bin_ns - pulse.quantile_ns(0.999) - MOST_SKEW_NS
    flight_ns[(flight_ns > latest_ns) | (flight_ns + rise_ns < wall.first_bin * wall.bin_ns)] = np.nan
    if np.isnan(flight_ns[~unread]).mean() > 0.5:
        raise CalibrationError("The wall's range_m lies outside its bins for most pixels. Give it in metres.")
    bins = math.floor((np.nanmax(flight_ns) + pulse.end_ns + MOST_SKEW_NS) / wall.bin_ns) - wall.first_bin
    bins = min(bins, most_bins)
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

    seen = np.isfinite(flight_ns) & ~unread
    typical = np.median(flux[seen])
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
    dead = seen & (flux < DEAD_SHARE * around) & (around - flux > DEAD_SIGMAS * noise)
    # Its neighbours cannot show up a pixel amid a dead patch, but it counts nothing at all.
    dead |= seen & ~wall.histograms.any(2)
    return WallLight(
        light, armed * wall.shots, background, flux, flight_ns, edges_ns, dead, unread, off_grid, wall.bin_ns
    )


def dark_as_read(wall: WallLight, grey_hz: Array) -> Array:
    """[192, 256]: dark events a second, from those that grey frames show on the pixel grid.

    The wall tells whether a slot off the grid holds a hot SPAD of either row, and shows pixels so hot that they clip.
    """
    room = ndimage.median_filter(wall.background, 5, mode="mirror")
    hot = wall.background > HOT_RATIO * room + 1 / np.median(wall.shots[..., 0])
    wall_hz = (wall.background - room) / wall.bin_ns * 1e9
    below_hz = np.where(wall.off_grid, np.vstack([grey_hz[1:], grey_hz[-1:]]), grey_hz)
    dark_hz = np.clip(wall_hz, np.minimum(grey_hz, below_hz), np.maximum(grey_hz, below_hz))
    return np.asarray(np.maximum(dark_hz, hot * wall_hz))


def sensitivity(wall: WallLight, level_lines: bool = True) -> Array:
    """[192, 256]: each pixel's over that of its neighbours in the row, as far as the wall's noise lets one tell."""
    around = ndimage.median_filter(wall.flux, (1, 7), mode="nearest").clip(1e-9)
    plain = np.isfinite(wall.flight_ns) & ~wall.unread & (np.abs(wall.flux / around - 1) < ODD_SENSITIVITY)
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
