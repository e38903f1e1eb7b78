"""One pixel's counts, beside the glare that was predicted in them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ads6311.dsp.baselines.none import time_zero_ns
from ads6311.dsp.depth import Status
from ads6311.dsp.echoes import TAP_SUM, TAPS, matched_filter
from ads6311.viewer.snapshot import Snapshot
from ads6311_core.geometry import RANGE_M_PER_NS, WINDOW_BINS
from ads6311_drivers.frames import EchoFrame, HistogramFrame


@dataclass(frozen=True, kw_only=True, eq=False)
class Echo:
    range_m: float
    intensity: float
    glare: float
    confidence: float
    counts: NDArray[np.float64]
    """The bins about `range_m`; NaN where the chip sent none."""
    glare_counts: NDArray[np.float64]
    """What the ambient light and the predicted glare would put in those bins, with no surface there."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Pixel:
    status: Status
    range_m: float
    blinded_range_m: float
    clear_range_m: float
    ambient: float
    """Counts a bin."""
    echoes: list[Echo]
    """From near to far."""


def inspect(snapshot: Snapshot, row: int, col: int) -> Pixel:
    depth, bin_m = snapshot.depth(), snapshot.bin_m
    bins, counts, ambient = _counts(snapshot, row, col)
    zero_m = time_zero_ns(snapshot.calibration) * RANGE_M_PER_NS
    taps = matched_filter(snapshot.calibration, bin_m / RANGE_M_PER_NS)
    arrived = np.concatenate([[0], np.cumsum(taps)]) / TAP_SUM
    by_bin, echoes = dict(zip(bins.tolist(), counts.tolist(), strict=True)), []
    for range_m, intensity, glare, confidence in zip(
        *(layer[row, col].tolist() for layer in depth.returns), strict=True
    ):
        if np.isnan(range_m):
            continue
        centre = (range_m + zero_m) / bin_m
        edges = np.arange(-WINDOW_BINS // 2, WINDOW_BINS // 2 + 1) + round(centre)
        # A SPAD counts only the first photon of a shot, so bright glare piles up as a surface would.
        unfired = np.exp(-glare * np.interp(edges - centre, np.arange(TAPS + 1) - TAPS / 2, arrived))
        echoes.append(
            Echo(
                range_m=range_m,
                intensity=intensity,
                glare=glare,
                confidence=confidence,
                counts=np.array([by_bin.get(each, np.nan) for each in edges[:-1].tolist()]),
                glare_counts=ambient * unfired[:-1] - np.diff(unfired) * (snapshot.shots or 0),
            )
        )
    return Pixel(
        status=Status(depth.status[row, col]),
        range_m=float(depth.range_m[row, col]),
        blinded_range_m=float(depth.blinded_range_m[row, col]),
        clear_range_m=float(depth.clear_range_m[row, col]),
        ambient=ambient,
        echoes=sorted(echoes, key=lambda echo: echo.range_m),
    )


def _counts(snapshot: Snapshot, row: int, col: int) -> tuple[NDArray[np.int64], NDArray[np.uint16], float]:
    """The bins that were sent, their counts, and the ambient counts a bin."""
    frame = snapshot.frame
    if isinstance(frame, EchoFrame):
        sent = frame.window_start[row, col] >= 0
        bins = frame.window_start[row, col, sent, None] + np.arange(WINDOW_BINS)
        return bins.ravel(), frame.windows[row, col, sent].ravel(), float(frame.ambient[row, col])
    assert isinstance(frame, HistogramFrame)
    counts = frame.histograms[row, col]
    return np.arange(counts.size) + frame.sampling.first_bin, counts, float(np.median(counts))
