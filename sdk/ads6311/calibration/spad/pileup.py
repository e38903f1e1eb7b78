"""The pile-up tables, from the forward model."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ads6311.calibration.spad.counting import STEPS_PER_BIN, Array, expected_counts, memory_bins, steady_counts
from ads6311.calibration.timing import DeadTime, Pileup, Pulse
from ads6311_core.geometry import WINDOW_BINS, WINDOW_LEAD_BINS

FLUX = np.geomspace(1e-3, 3e3, 131)
BACKGROUND = np.array([0, 0.001, 0.002, 0.003, 0.004, 0.006, 0.009, 0.014, 0.02, 0.03, 0.05, 0.08])
BINS_AT_ONCE = 200  # take 80 MB for all backgrounds. A longer pulse or dead time goes a few at a time
PHASES = 8  # a return falls anywhere within a bin, so the tables are a mean over this many places


def tabulate_pileup(pulse: Pulse, dead_time: DeadTime, bin_ns: float) -> Pileup:
    """What the window about the matched filter's peak holds, for each background and flux."""
    bins = math.ceil((pulse.quantile_ns(0.999) - pulse.start_ns) / bin_ns) + 2 * WINDOW_BINS
    start_ns = pulse.start_ns - (WINDOW_LEAD_BINS + np.arange(PHASES) / PHASES) * bin_ns
    edges_ns = start_ns + np.arange(bins * STEPS_PER_BIN + 1)[:, None] * bin_ns / STEPS_PER_BIN
    shape = np.diff(pulse.cdf(edges_ns), axis=0)
    ambient = steady_counts(BACKGROUND, dead_time, bin_ns)
    memory = memory_bins(dead_time, bin_ns)

    def net_counts(levels: NDArray[np.intp]) -> Array:
        light = shape[:, None, None] * FLUX[:, None] + BACKGROUND[levels, None, None] / STEPS_PER_BIN
        steady = ambient[levels, None, None]
        return expected_counts(light, np.tile(steady, (memory, 1, 1, 1)), dead_time, bin_ns) - steady

    parts = min(math.ceil((memory + bins) / BINS_AT_ONCE), len(BACKGROUND))
    # [bins, background, flux, phase]
    net = np.concatenate([net_counts(levels) for levels in np.array_split(np.arange(len(BACKGROUND)), parts)], 1)

    taps = np.diff(pulse.cdf(pulse.quantile_ns(0.5) + (np.arange(WINDOW_BINS) - (WINDOW_BINS - 1) / 2) * bin_ns))
    peak = ndimage.correlate1d(net, taps, axis=0, mode="constant").argmax(0)
    first = np.clip(peak - WINDOW_LEAD_BINS, 0, bins - WINDOW_BINS)
    window = first + np.arange(WINDOW_BINS)[:, None, None, None]
    net, t_ns = np.take_along_axis(net, window, 0), start_ns + (window + 0.5) * bin_ns
    # Behind a return, dead time takes bins below the ambient level. They would make a variance negative.
    above = np.maximum(net, 0)
    mean_ns = np.average(t_ns, 0, above)
    return Pileup(
        flux=FLUX,
        background=BACKGROUND,
        ambient=ambient,
        counts=net.sum(0).mean(-1),
        shift_ns=mean_ns.mean(-1),
        variance_ns2=np.average((t_ns - mean_ns) ** 2, 0, above).mean(-1),
    )
