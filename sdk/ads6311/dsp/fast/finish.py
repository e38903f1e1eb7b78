"""Neighbours settle the range of a pixel on a step, and steady a faint one: `reference.finish`."""

from __future__ import annotations

import numpy as np

from ads6311.dsp.fast.planes import BANDS, Chosen, Queue
from ads6311.dsp.method import Estimate
from ads6311.dsp.model import Conditions
from ads6311.dsp.parameters import Parameters
from ads6311.dsp.reference.finish import AGREE_SIGMAS, LEAST_STEP_M2, PAIRS, STEP_REACH, STEP_WIDTHS
from ads6311_core.geometry import BAND_ROWS, COLS
from ads6311_core.jit.kernels import claim, helper, kernel
from ads6311_core.jit.lanes import WIDTH, Lanes, absolute, anywhere, load, maximum, minimum, splat, sqrt, store, where


@helper
def _off_step(chosen: Chosen, row: int, left: int, steady_m: Lanes) -> Lanes:
    own_m, wider_m2 = load(chosen.range_m, (0, row, left)), load(chosen.wider_m2, (0, row, left))
    if anywhere(wider_m2 > LEAST_STEP_M2):
        apart_m = where(wider_m2 > LEAST_STEP_M2, sqrt(wider_m2) * STEP_WIDTHS, 0.0)
        for down, across in STEP_REACH:
            at = (0, row + down, left + across)
            off_m = absolute(load(chosen.range_m, at) - own_m)
            closer = (off_m < apart_m) & ~(load(chosen.wider_m2, at) > LEAST_STEP_M2)
            steady_m, apart_m = where(closer, load(chosen.range_m, at), steady_m), where(closer, off_m, apart_m)
    return steady_m


@helper
def _steadied(chosen: Chosen, row: int, left: int, p: Parameters) -> Lanes:
    range_m, variance_m2 = load(chosen.range_m, (0, row, left)), load(chosen.variance_m2, (0, row, left))
    weights, pull = 1.0 / variance_m2, splat(0.0)
    for down, across in PAIRS:
        one, other = (0, row - down, left - across), (0, row + down, left + across)
        half_m = (load(chosen.range_m, other) - load(chosen.range_m, one)) * 0.5
        off_m = load(chosen.range_m, one) + half_m - range_m
        theirs_m2 = (load(chosen.variance_m2, one) + load(chosen.variance_m2, other)) * 0.25
        agree = off_m * off_m < (variance_m2 + theirs_m2) * AGREE_SIGMAS**2
        weight = 1.0 / (theirs_m2 + maximum(half_m * half_m - theirs_m2 * 4.0, 0.0) + p.roughness_m**2)
        weights, pull = weights + where(agree, weight, 0.0), pull + where(agree, weight * off_m, 0.0)
    steady_m: Lanes = range_m + pull / weights
    return steady_m


@kernel
def finish(queue: Queue, now: Conditions, p: Parameters, chosen: Chosen, out: Estimate) -> None:
    while True:
        band = claim(queue)
        if band >= BANDS:
            return
        for row in range(band * BAND_ROWS, (band + 1) * BAND_ROWS):
            for left in range(0, COLS, WIDTH):
                at, range_m = (row, left), _off_step(chosen, row, left, _steadied(chosen, row, left, p))
                white = load(now.white_flux, at) * now.strength
                store(out.range_m, at, range_m)
                store(out.clear_range_m, at, minimum(range_m, load(out.clear_range_m, at)))
                store(
                    out.reflectivity,
                    at,
                    where(white > 0.0, load(out.intensity, at) * range_m * range_m / white, np.nan),
                )
