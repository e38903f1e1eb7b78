"""The last stage, on the whole image: steadier ranges, and those of surfaces that are drowned in glare."""

from __future__ import annotations

from ads6311.dsp.default.shadows import bridge_columns, fill_holes
from ads6311.dsp.default.state import Chosen, Counts, Measured, Verdicts
from ads6311.dsp.default.tables import Timing
from ads6311.dsp.method import Estimate
from ads6311_core.geometry import COLS, ROWS
from ads6311_core.jit.kernels import kernel, routine
from ads6311_core.jit.lanes import WIDTH, anywhere, load, maximum, splat, store, where

ROUGHNESS_M = 0.02  # how far a surface may stand off the middle between two of its neighbours
AGREE_SIGMAS = 4.0  # a range that differs by more is an edge, or a thing of its own


@kernel
def finish(
    frame: Counts, timing: Timing, measured: Measured, verdicts: Verdicts, chosen: Chosen, out: Estimate
) -> None:
    """Fill the range of `out`, and the rest for surfaces that only this stage finds."""
    _steady(chosen, out)
    bridge_columns(frame, timing, measured, verdicts, chosen, out)
    fill_holes(frame, timing, measured, verdicts, out)


@routine
def _steady(chosen: Chosen, out: Estimate) -> None:
    """Weigh each range with the mean of each opposite pair of its neighbours, which leaves a slope as it is.

    A pair counts for less the more its two differ, as there may be an edge between them.
    A range that rests on many photons hardly moves, since its noise is far below `ROUGHNESS_M`.
    """
    for row in range(ROWS):
        for left in range(0, COLS, WIDTH):
            range_m, variance = load(chosen.range_m, (0, row, left)), load(chosen.variance_m2, (0, row, left))
            if anywhere(range_m > 0.0):
                weights, pull = 1.0 / variance, splat(0.0)
                for down, across in ((0, 1), (1, -1), (1, 0), (1, 1)):
                    if down <= row < ROWS - down:
                        one, other = (0, row - down, left - across), (0, row + down, left + across)
                        half_m = (load(chosen.range_m, other) - load(chosen.range_m, one)) * 0.5
                        off = load(chosen.range_m, one) + half_m - range_m
                        doubt = (load(chosen.variance_m2, one) + load(chosen.variance_m2, other)) * 0.25
                        agree = off * off < (variance + doubt) * AGREE_SIGMAS**2
                        weight = 1.0 / (doubt + maximum(half_m * half_m - doubt * 4.0, 0.0) + ROUGHNESS_M**2)
                        weights, pull = weights + where(agree, weight, 0.0), pull + where(agree, weight * off, 0.0)
                range_m = range_m + pull / weights
            store(out.range_m, (row, left), range_m)
