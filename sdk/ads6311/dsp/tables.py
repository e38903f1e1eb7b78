"""A calibration, as the tables that the method reads.

Time is in bins, and names the middle of a pulse's main peak as a pixel without skew would stamp it. Light is in
photons a shot.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ads6311.dsp.depth import Floats
from ads6311_core.geometry import BAND_ROWS, COLS, RANGE_M_PER_NS, ROWS, SEGMENT_COLS, WINDOW_BINS

if TYPE_CHECKING:
    from ads6311.calibration import Calibration

SEGMENTS = COLS // SEGMENT_COLS
TILE_ROWS = 12  # bands this close share one glare spread function, as do the sources of a segment
PHASES = 64  # steps of a curve's table in one bin
MARGIN_BINS = 36  # the most that is read from a curve at once, and so the zeros at each end of its table
EDGE_STEPS, EDGE_E_FOLDS = 16, 20  # of `Timing.edge`: steps in an e-fold, and e-folds in all
MAIN_PART = 0.1  # of its peak: below this a pulse is in its tail
SOFT = 0.07  # a lens is soft if the next pixel gets this share of what the brightest gets
DIRT_COLS = (10.0, 45.0, np.inf)  # each part of what a dirty window scatters fades by e over so many columns

Array = NDArray[Any]  # of floats
Mask = NDArray[np.bool_]


class Curve(NamedTuple):
    """A function of time."""

    table: Floats
    """[phase, n]: its value in the bin that starts at `first + n + phase / PHASES`."""
    first: float

    @classmethod
    def of(cls, function: Callable[[Array], Array], begin: float, end: float) -> Curve:
        """For a function that is 0 before `begin` and after `end`."""
        first = float(np.floor(begin) - MARGIN_BINS - 2)
        times = np.arange(first, end + MARGIN_BINS + 3) + np.arange(PHASES)[:, None] / PHASES
        return cls(floats(function(times)), first)

    def read(self, time: Array, bins: int) -> Floats:
        """[..., bins]: its values in the bins from `time` on."""
        last = self.table.shape[1] - MARGIN_BINS
        step = (np.clip(np.nan_to_num(time) - self.first, 0, last - 1) * PHASES + 0.5).astype(int)
        return np.asarray(np.lib.stride_tricks.sliding_window_view(self.table, bins, 1)[step % PHASES, step // PHASES])


class Timing(NamedTuple):
    """How light becomes counts."""

    pulse: Curve
    """Its share in each bin, with time from its middle."""
    slope: Curve
    """How that changes as the pulse comes later."""
    lead: float
    """All but a thousandth of the pulse comes later than this long before its middle."""
    trail: float
    """Its main part is over this long after its middle."""
    std: float
    """The standard deviation of the main part."""
    peak_share: float
    """The most of the pulse that one bin can hold."""
    tail_share: float
    """Of the pulse, in the window in which the SPADs that its rise fired re-arm."""
    template: Floats
    """The main part in an odd number of bins, of which the middle one holds its own middle."""
    edge: Floats
    """[n]: how long before its middle the share `exp(-n / EDGE_STEPS)` of the pulse has come."""
    still_dead: Floats
    """The share of fired shots that is not armed n bins later, at `MARGIN_BINS + n`."""
    dead_bins: float
    """The sum of `still_dead`."""
    afterpulse: float
    bin_widths: Floats
    """By the bin's index modulo 4, twice over."""
    skew: Floats
    """[192, 256]"""
    zero: float
    """The time of a return from no distance."""
    m_per_bin: float


class Optics(NamedTuple):
    """Where a source's light goes."""

    glare: Floats
    """[row of the band // 12, source segment, rows down + reach, target column - source column + the segment's last]"""
    far: Floats
    """The same without the rows: its mean over a band and half a segment."""
    focus: Floats
    """[3, 3]: the light on the pixels around a source that counts as its own. Zeros for a sharp lens."""
    scatter: float
    """Glare over direct light on an even wall."""
    dirt: Floats
    """[part, target column - source column + 256]: what a dirty window adds in any row, each as much as far glare."""


def floats(values: object) -> Floats:
    return np.array(values, np.float32, order="C")


def timing_of(calibration: Calibration) -> Timing:
    pulse, dead_time, bin_ns = calibration.pulse, calibration.dead_time, calibration.holds_for.bin_width_s * 1e9
    middle_ns, std_ns = pulse.main_peak_ns(bin_ns)
    std = max(std_ns / bin_ns, 0.5)

    def share(t: Array) -> Array:
        return pulse.cdf(middle_ns + (t + 1) * bin_ns) - pulse.cdf(middle_ns + t * bin_ns)

    def before_middle(part: float) -> float:
        return (middle_ns - pulse.quantile_ns(part)) / bin_ns

    span = -before_middle(1e-9) - 1, -before_middle(1 - 1e-9)
    lags = np.arange(1, (dead_time.dead_ns + 8 * dead_time.rearm_ns) / bin_ns + 2)
    still_dead = dead_time.still_dead(lags + 0.5, bin_ns)  # a shot may re-arm and fire in the same bin
    taps, shares = min(np.ceil(2.2 * std), 7), Curve.of(share, *span)
    return Timing(
        pulse=shares,
        slope=Curve.of(lambda t: (share(t - 0.1) - share(t + 0.1)) / 0.2, *span),
        lead=before_middle(1e-3),
        trail=float(
            np.arange(MARGIN_BINS)[share(np.arange(MARGIN_BINS)) > MAIN_PART * shares.table.max()].max(initial=0) + 1
        ),
        std=std,
        peak_share=float(shares.table.max()),
        tail_share=float(share(np.arange(WINDOW_BINS) + dead_time.dead_ns / bin_ns - before_middle(0.02)).sum() + 1e-6),
        template=floats(share(np.arange(-taps, taps + 1) - 0.5)),
        edge=floats([before_middle(part) for part in np.exp(-np.arange(EDGE_STEPS * EDGE_E_FOLDS) / EDGE_STEPS)]),
        still_dead=floats(np.pad(still_dead, (MARGIN_BINS + 1, 2 * MARGIN_BINS))),
        dead_bins=float(still_dead.sum()),
        afterpulse=float(dead_time.afterpulse),
        bin_widths=floats(np.tile(calibration.bin_widths, 2)),
        skew=floats(calibration.skew_ns / bin_ns),
        zero=float(middle_ns / bin_ns),
        m_per_bin=bin_ns * RANGE_M_PER_NS,
    )


def optics_of(calibration: Calibration) -> Optics:
    gsf, reach = calibration.gsf, calibration.gsf.reach_rows
    around = np.s_[..., reach - 1 : reach + 2, COLS - 2 : COLS + 1]
    middle = gsf.kernels(ROWS / 2, COLS / 2)[0]
    soft = middle[around].max() > SOFT
    focus, glare = middle[around] * soft, np.zeros((ROWS // TILE_ROWS, SEGMENTS, 2 * reach + 1, COLS + SEGMENT_COLS))
    for band, tiles in enumerate(glare):
        kernels = gsf.kernels((band + 0.5) * TILE_ROWS - 0.5, (np.arange(SEGMENTS) + 0.5) * SEGMENT_COLS - 0.5)
        kernels[around] *= not soft
        for segment, kernel in enumerate(kernels):
            tiles[segment, :, :-1] = kernel[:, COLS - (segment + 1) * SEGMENT_COLS :][:, : COLS + SEGMENT_COLS - 1]
    lit = np.convolve(gsf.relative_beam, np.full(BAND_ROWS, 1 / BAND_ROWS))[::-1]
    scatter = float(lit @ glare[len(glare) // 2, SEGMENTS // 2].sum(1))
    smooth = ndimage.uniform_filter1d(lit @ glare / lit.sum(), SEGMENT_COLS // 2, mode="nearest")
    far = float(lit @ np.delete(middle, np.s_[COLS - 5 : COLS + 4], 1)[:, COLS // 2 : -COLS // 2].sum(1))
    dirt = np.exp(-np.abs(np.arange(-COLS, COLS)) / np.array(DIRT_COLS)[:, None])
    dirt *= far / lit.sum() / dirt[:, COLS // 2 : -COLS // 2].sum(1, keepdims=True)
    return Optics(floats(glare), floats(smooth), floats(focus), scatter, floats(dirt))
