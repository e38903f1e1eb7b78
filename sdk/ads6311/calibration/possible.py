"""What no sensor can be. The limits are far wide of any unit, and keep the tables of de-glaring within memory."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from ads6311.calibration.gsf import SPILL_ROWS, GlareSpread
from ads6311.calibration.spad.counting import memory_bins
from ads6311.calibration.timing import DeadTime, Pulse, bin_widths
from ads6311_core.errors import CalibrationError
from ads6311_core.geometry import MAX_BINS

BIN_NS = 0.01, 100.0  # as for a frame
MOST_MEMORY_BINS = 1024  # half as long again as a histogram
MOST_SKEW_NS = 50.0  # the fit looks no further than 3 ns and a few bins
MOST_GLARE = 100.0  # times the direct light. The softest focus that has been published gives about 4
MOST_UNEVENNESS = 0.5  # bins
POWER = 0.01, 10.0  # of a channel, over the mean
MOST_FLUX = 1e6  # photons a shot: a hundred times the brightest sheeting


def refuse(*faults: Iterable[str]) -> None:
    """Raise CalibrationError if there is any fault."""
    if found := [fault for part in faults for fault in part]:
        raise CalibrationError(
            f"No sensor can have this calibration: {'; '.join(found)}. Check the units, or calibrate the unit again."
        )


def timing_faults(pulse: Pulse, dead_time: DeadTime, bin_ns: float) -> Iterator[str]:
    if not BIN_NS[0] <= bin_ns <= BIN_NS[1]:
        yield f"its bins are {bin_ns:g} ns wide, and must be {BIN_NS[0]:g} to {BIN_NS[1]:g} ns"
        return
    span_ns = MAX_BINS * bin_ns
    if max(pulse.end_ns - pulse.start_ns, abs(pulse.start_ns)) > span_ns:
        yield f"its pulse runs from {pulse.start_ns:g} to {pulse.end_ns:g} ns, but a histogram spans {span_ns:.0f} ns"
    if (bins := memory_bins(dead_time, bin_ns)) > MOST_MEMORY_BINS:
        yield (
            f"its dead time ({dead_time.dead_ns:g} ns, and {dead_time.rearm_ns:g} ns to re-arm) reaches over {bins} "
            f"bins, and the limit is {MOST_MEMORY_BINS}"
        )


def optical_faults(
    gsf: GlareSpread, channel_power: NDArray[np.float32], white_flux: NDArray[np.float32] | None
) -> Iterator[str]:
    if not gsf.beam_profile[SPILL_ROWS:-SPILL_ROWS].all():
        yield "its beam_profile has no light on a row of the band"
    if (total := np.abs(gsf.weights @ gsf.modes.sum((1, 2), float)).max()) > MOST_GLARE:
        yield f"its glare is {total:.3g} times the direct light, and the limit is {MOST_GLARE:g}"
    if not POWER[0] <= channel_power.min() <= channel_power.max() <= POWER[1]:
        yield f"its channel_power does not keep within {POWER[0]:g} to {POWER[1]:g}"
    if white_flux is not None and not 0 < white_flux.max() <= MOST_FLUX:
        yield f"its white_flux reaches {white_flux.max():g} photons a shot, and must be above 0 and up to {MOST_FLUX:g}"


def pixel_faults(skew_ns: NDArray[np.float32], bad: NDArray[np.bool_], bin_edges: NDArray[np.float64]) -> Iterator[str]:
    if (most_ns := np.abs(skew_ns).max()) > MOST_SKEW_NS:
        yield f"its skew_ns reaches {most_ns:g} ns, and the limit is {MOST_SKEW_NS:g} ns"
    if bad.all():
        yield "all its pixels are bad_pixels"
    if max(np.abs(bin_widths(bin_edges) - 1).max(), np.abs(bin_edges).max()) > MOST_UNEVENNESS:
        yield f"its bin_edges move or widen a bin by over {MOST_UNEVENNESS:g} bins"


def near_peak_faults(flux: NDArray[np.float32], shape: NDArray[np.float32]) -> Iterator[str]:
    if len(shape) > MAX_BINS or not shape.any():
        yield f"the shape of its near_peak is empty, or longer than the chip's {MAX_BINS} bins"
    elif (most := float(flux.max()) * shape.sum(dtype=float)) > MOST_FLUX:
        yield f"its near_peak reaches {most:g} photons a shot, and the limit is {MOST_FLUX:g}"
