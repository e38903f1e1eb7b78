"""How near a depth frame is to a simulated scene's ground truth."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ads6311.dsp.depth import DepthFrame, Status
from ads6311_core.geometry import WINDOW_BINS

if TYPE_CHECKING:
    from ads6311_sim import Truth

RIGHT_WITHIN_M = 0.25  # a fifth of an echo window: farther off, it is not that surface's echo
SHEETING_WITHIN_M = 0.05  # a reflector has photons to spare, so only pile-up can put it this far out
VISIBLE_SIGMAS = 10.0  # twice the published gate: no method should miss such a surface

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Score:
    """All but `ghosts` count only the measured pixels that see a single surface. NaN where there are none."""

    ghosts: int
    """Pixels with a range at which they see no surface."""
    lost: int
    """Pixels with no range, blinded or not, whose surface would be plain to see if there were no glare."""
    found: int
    """Pixels with the right range, however dim."""
    rmse_m: float
    """Over the pixels with a range."""
    people: float
    """The share of the pixels on people that have the right range."""
    sheeting: float
    """The share of the pixels on retroreflective sheeting that are within 5 cm."""

    @property
    def wrong(self) -> int:
        return self.ghosts + self.lost


def ghost_pixels(depth: DepthFrame, truth: Truth) -> Mask:
    outside_m = np.maximum(truth.nearest_m - depth.range_m, depth.range_m - truth.farthest_m)
    return np.asarray(np.isfinite(depth.range_m) & ~(outside_m <= RIGHT_WITHIN_M))


def single_surface(depth: DepthFrame, truth: Truth) -> Mask:
    """The measured pixels that are filled by one surface."""
    flat = truth.farthest_m - truth.nearest_m < RIGHT_WITHIN_M
    return np.asarray((truth.coverage == 1) & flat & (depth.status != Status.NOT_MEASURED))


def score(depth: DepthFrame, truth: Truth) -> Score:
    single = single_surface(depth, truth)
    noise = np.sqrt(truth.direct_counts + WINDOW_BINS * truth.ambient_counts)
    visible = single & (truth.direct_counts > VISIBLE_SIGMAS * noise)
    error_m, ranged = np.abs(depth.range_m - truth.range_m), np.isfinite(depth.range_m)
    right = error_m <= RIGHT_WITHIN_M
    return Score(
        ghosts=int(ghost_pixels(depth, truth).sum()),
        lost=int((visible & ~ranged).sum()),
        found=int((single & right).sum()),
        rmse_m=math.sqrt(_mean(error_m**2, single & ranged)),
        people=_mean(right, single & truth.person),
        sheeting=_mean(error_m <= SHEETING_WITHIN_M, single & truth.sheeting),
    )


def _mean(values: NDArray[np.floating] | Mask, where: Mask) -> float:
    return float(values[where].mean()) if where.any() else math.nan
