"""How near a depth frame is to a simulated scene's ground truth."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ads6311.dsp.depth import DepthFrame, Status
from ads6311_core.geometry import WINDOW_BINS

if TYPE_CHECKING:
    from ads6311_sim import Truth

RIGHT_WITHIN_M = 0.25  # a fifth of an echo window: farther off, it is not that surface's echo
SHEETING_WITHIN_M = 0.05  # a reflector has photons to spare, so only pile-up can put it this far out
VISIBLE_SIGMAS = 10.0  # twice the published gate: no method should miss such a surface
NEAR_M = 10.0  # within which a planner acts on what it is told
SOLID_REFLECTIVITY = 0.1  # the dimmest surface that `clear_range_m` answers for
PATCH_PIXELS = 5  # a planner can filter out fewer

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


@dataclass(frozen=True)
class SpaceScore:
    """What a planner would make of a frame. A patch is pixels that touch, at a side or a corner."""

    phantom: int
    """The pixels in the largest patch of points in empty space within 10 m."""
    overlooked: int
    """The pixels in the largest patch of solid surface inside the clear range, however far off."""
    empty_m: float
    """The length of all rays up to their first surface, or to 10 m."""
    clear_m: float
    """The part of that which is inside the clear range."""


def ghost_pixels(depth: DepthFrame, truth: Truth) -> Mask:
    """The pixels with a range at which neither they nor, with soft focus, the pixels around them see a surface."""
    outside_m = np.maximum(
        _around(truth.nearest_m, truth.focus_px) - depth.range_m,
        depth.range_m - _around(truth.farthest_m, truth.focus_px),
    )
    return np.asarray(np.isfinite(depth.range_m) & ~(outside_m <= RIGHT_WITHIN_M).any(axis=0))


def phantom_pixels(depth: DepthFrame, truth: Truth) -> Mask:
    """The ghosts within 10 m that are not behind a surface."""
    return np.asarray(ghost_pixels(depth, truth) & (depth.range_m <= NEAR_M) & ~(depth.range_m > truth.farthest_m))


def overlooked_pixels(depth: DepthFrame, truth: Truth) -> Mask:
    """The pixels that are filled by one surface of 10 % or more, and are said to be clear beyond it."""
    solid = _filled(truth) & (truth.reflectivity >= SOLID_REFLECTIVITY)
    return np.asarray(solid & (depth.clear_range_m > truth.farthest_m + RIGHT_WITHIN_M))


def single_surface(depth: DepthFrame, truth: Truth) -> Mask:
    """The measured pixels that are filled by one surface."""
    return np.asarray(_filled(truth) & (depth.status != Status.NOT_MEASURED))


def score_space(depth: DepthFrame, truth: Truth) -> SpaceScore:
    empty_m = np.fmin(truth.nearest_m, NEAR_M)
    return SpaceScore(
        phantom=_largest_patch(phantom_pixels(depth, truth)),
        overlooked=_largest_patch(overlooked_pixels(depth, truth)),
        empty_m=float(empty_m.sum(dtype=float)),
        clear_m=float(np.minimum(depth.clear_range_m, empty_m).sum(dtype=float)),
    )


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


def _filled(truth: Truth) -> Mask:
    return np.asarray((truth.coverage == 1) & (truth.farthest_m - truth.nearest_m < RIGHT_WITHIN_M))


def _around(range_m: NDArray[np.float32], reach_px: int) -> NDArray[np.float32]:
    """The image, shifted by each offset within that reach."""
    padded = np.pad(range_m, reach_px, constant_values=np.nan)
    return sliding_window_view(padded, range_m.shape).reshape(-1, *range_m.shape)


def _largest_patch(pixels: Mask) -> int:
    from scipy import ndimage

    return int(np.bincount(ndimage.label(pixels, np.ones((3, 3)))[0][pixels]).max(initial=0))


def _mean(values: NDArray[np.floating] | Mask, where: Mask) -> float:
    return float(values[where].mean()) if where.any() else math.nan
