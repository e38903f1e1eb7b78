"""Grey frames with the laser off, and the dark frames among them."""

import numpy as np
from numpy.typing import NDArray

from ads6311.calibration.capture.bench import SPADS, Bench, Spoilt
from ads6311.calibration.capture.recipe import LONGEST_EXPOSURE
from ads6311.calibration.captures import Dark
from ads6311_core.geometry import COLS, ROWS, SPADS_PER_SIDE
from ads6311_drivers.frames import GreyFrame
from ads6311_drivers.settings.model import Roi

Counts = NDArray[np.uint32]


def take_dark(bench: Bench) -> Dark:
    """The whole array in the dark. It shows stray light, and which pixels the other steps must not aim at."""
    bench.progress("Taking dark frames", 0.0)
    bench.fixture.set_target("none", 0.0)
    bench.fixture.set_shutter(False)

    def take(attempt: int) -> Dark:
        counts = read_summed(bench, Roi())[0]
        require_dark(bench, counts)
        return Dark(counts=counts)

    return bench.retaking("the dark frames", take)


def read_grey(bench: Bench, count: int, roi: Roi) -> Counts:
    """[rows of the ROI, 256, 9], summed over frames with the laser off."""
    rows = slice(roi.rows.start * SPADS_PER_SIDE, roi.rows.stop * SPADS_PER_SIDE)
    total = np.zeros((rows.stop - rows.start, COLS * SPADS_PER_SIDE), np.uint32)
    for frame in bench.frames(count, GreyFrame, mode="grey", laser_outputs=0, roi=roi, exposure=LONGEST_EXPOSURE):
        total += frame.counts[rows]
    return total.reshape(-1, SPADS_PER_SIDE, COLS, SPADS_PER_SIDE).swapaxes(1, 2).reshape(-1, COLS, SPADS)


def read_summed(bench: Bench, roi: Roi) -> tuple[Counts, Counts]:
    """[192, 256]: each pixel's counts over the recipe's frames, and those of its fullest SPAD in one frame."""
    counts = read_grey(bench, bench.recipe.spot_frames, roi)
    image, fullest = np.zeros((2, ROWS, COLS), np.uint32)
    image[roi.rows], fullest[roi.rows] = counts.sum(2), counts.max(2) // bench.recipe.spot_frames
    return image, fullest


def require_dark(bench: Bench, counts: Counts) -> None:
    # The driver's guess at the exposure unit will do for a limit that is ten times the usual rate.
    spad_seconds = SPADS * bench.recipe.spot_frames * LONGEST_EXPOSURE * bench.settings.guesses.exposure_unit_us * 1e-6
    if (rate_hz := np.median(counts) / spad_seconds) > bench.recipe.most_dark_hz:
        raise Spoilt(
            f"Stray light: the typical SPAD counts {rate_hz:.0f} times a second in the dark, and the recipe allows "
            f"{bench.recipe.most_dark_hz:g}. Close the enclosure, and check the shutter."
        )
