"""Stage 6: neighbours settle the range of a pixel on a step, and steady a faint one. No pixel gains a surface."""

from __future__ import annotations

import numpy as np

from ads6311.dsp.method import Estimate
from ads6311.dsp.model import Conditions
from ads6311.dsp.parameters import Parameters
from ads6311.dsp.reference.select import Chosen
from ads6311.dsp.tables import Array
from ads6311_core.geometry import COLS, ROWS

STEP_REACH = ((0, 1), (0, -1), (1, 0), (-1, 0), (0, 2), (0, -2), (2, 0), (-2, 0))  # soft focus mixes two pixels
LEAST_STEP_M2 = 0.08**2  # a smaller step leaves no pixel far from both its sides
STEP_WIDTHS = 1.5  # the heavier side of a mix is within one standard deviation of its mean, but for noise
PAIRS = ((0, 1), (1, -1), (1, 0), (1, 1))
AGREE_SIGMAS = 4.0  # a range that differs by more is an edge, or a thing of its own


def shifted(image: Array, down: int, across: int) -> Array:
    return np.pad(image, 2, constant_values=np.nan)[2 + down : 2 + down + ROWS, 2 + across : 2 + across + COLS]


def off_steps(chosen: Chosen) -> Array:
    """An echo that is two pulses takes the closest range of the neighbours that have one."""
    apart_m, range_m = STEP_WIDTHS * np.sqrt(chosen.wider_m2 * (chosen.wider_m2 > LEAST_STEP_M2)), chosen.range_m
    for place in STEP_REACH:
        theirs_m = shifted(np.where(chosen.wider_m2 > LEAST_STEP_M2, np.nan, chosen.range_m), *place)
        closer = np.abs(theirs_m - chosen.range_m) < apart_m
        range_m, apart_m = (
            np.where(closer, theirs_m, range_m),
            np.where(closer, np.abs(theirs_m - chosen.range_m), apart_m),
        )
    return range_m


def steadied(range_m: Array, variance_m2: Array, p: Parameters) -> Array:
    """Each range is weighed with the mean of each opposite pair of its neighbours, which leaves a slope as it is.

    A pair counts for less the more its two differ, as there may be an edge between them.
    """
    weights, pull = 1 / variance_m2, np.zeros_like(range_m)
    for down, across in PAIRS:
        one_m, other_m = shifted(range_m, -down, -across), shifted(range_m, down, across)
        half_m, off_m = (other_m - one_m) / 2, (one_m + other_m) / 2 - range_m
        theirs_m2 = (shifted(variance_m2, -down, -across) + shifted(variance_m2, down, across)) / 4
        agree = off_m**2 < (variance_m2 + theirs_m2) * AGREE_SIGMAS**2
        weight = 1 / (theirs_m2 + np.maximum(half_m**2 - 4 * theirs_m2, 0) + p.roughness_m**2)
        weights, pull = weights + np.where(agree, weight, 0), pull + np.where(agree, weight * off_m, 0)
    return range_m + pull / weights


def finish(chosen: Chosen, glare_ratio: float, now: Conditions, p: Parameters) -> Estimate:
    unsteady_m = off_steps(chosen)
    range_m = np.where(unsteady_m == chosen.range_m, steadied(chosen.range_m, chosen.variance_m2, p), unsteady_m)
    white = now.white_flux * now.strength
    images = {
        "range_m": range_m,
        "intensity": chosen.intensity,
        "confidence": chosen.confidence,
        "blinded_range_m": chosen.blinded_range_m,
        "clear_range_m": np.fmin(chosen.clear_range_m, range_m),
        "reflectivity": chosen.intensity * range_m**2 / np.where(white > 0, white, np.nan),
    }
    return Estimate(
        **{name: a.astype(np.float32) for name, a in images.items()}, returns=chosen.returns, glare_ratio=glare_ratio
    )
