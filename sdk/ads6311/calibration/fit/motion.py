"""Parts of the halo that move with the source.

A reflection between two surfaces of a lens makes a ring or a disc whose centre drifts off the source in step with the
source's distance from the axis. Its edge is smeared in the mean of the spots, and sharp once they are lined up on it.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from ads6311.calibration.fit.spots import Halos
from ads6311.calibration.spad.counting import Array
from ads6311_core.geometry import COLS, ROWS

SPARE_ROWS = 2  # read beyond the kernel's own, for an edge to move in from
RATE_STEP = 0.003  # pixels of drift for each pixel off the axis
RATES = RATE_STEP * np.delete(np.arange(-14, 15), 14)
WINDOW = (7, 9)  # offsets that choose their rate together
CLEAR_GAIN = 0.75  # moving must leave at most this share of the squared residuals that standing still leaves
NOISE_SIGMAS = 5.0
SHIFT_ERROR = 0.02  # of a sharp edge moved by a fraction of a pixel
LAYER_ROUNDS = 3  # more would start to fit the noise
_LOBES = 3  # of the Lanczos filter


def moving_shape(halos: Halos, gain: Array, shape: Array, sources: Array) -> Array:
    """[sources, dy, dx]: `shape`, except where a moving one explains the spots clearly better."""
    seen = halos.events > 0
    readings = np.where(seen, halos.glare / gain, shape).astype(np.float32)
    precision = halos.precision(shape * gain)
    weight = (precision / (1 + precision * SHIFT_ERROR**2)).astype(np.float32)
    off_axis = sources - ((ROWS - 1) / 2, (COLS - 1) / 2)
    spots = off_axis[: len(readings)]

    def summed(image: Array) -> Array:
        return np.asarray(ndimage.uniform_filter(image.astype(float), WINDOW, mode="constant") * np.prod(WINDOW))

    def cost(moving: Array | float) -> Array:
        """The squared residuals that neither this nor anything that stands still explains."""
        rest = readings - moving
        rest -= (rest * weight).sum(0) / np.maximum(weight.sum(0), 1e-30)
        return summed((rest**2 * weight).sum(0) / shape**2)

    unmoved = cost(0.0)
    best = np.minimum(CLEAR_GAIN * unmoved, unmoved - NOISE_SIGMAS * np.sqrt(2 * summed(seen.sum(0)).clip(1)))
    chosen = np.zeros(shape.shape)
    means: dict[float, Array] = {}

    def try_rate(rate: float) -> None:
        shares = np.array([_moved(mask, spot * rate) for mask, spot in zip(seen, spots, strict=True)]).clip(1e-3, 1)
        lined_up = [_moved(image, spot * rate) for image, spot in zip(readings, spots, strict=True)]
        means[rate] = np.average(lined_up, 0, shares)
        moving = cost(np.array([_moved(means[rate], -spot * rate) for spot in spots]))
        chosen[moving < best] = rate
        np.minimum(best, moving, out=best)

    for rate in RATES:
        try_rate(rate)
    rates, offsets = np.unique(chosen[chosen != 0], return_counts=True)
    for rate in rates[np.argsort(offsets)[-2:]]:  # closer in, about those that most offsets chose
        for nudge in (-0.4, -0.2, 0.2, 0.4):
            try_rate(rate + nudge * RATE_STEP)

    shapes = np.tile(shape, (len(sources), 1, 1))
    for rate in np.unique(chosen[chosen != 0]):
        here = chosen == rate
        cols = np.flatnonzero(ndimage.maximum_filter1d(here.any(0), 2 * (WINDOW[1] + _LOBES) + 1))
        still, moving = _layers(readings[..., cols], seen[..., cols], means[rate][:, cols], spots * rate)
        moved = [(still + _moved(moving, -source * rate))[here[:, cols]] for source in off_axis]
        shapes[:, here] = np.maximum(moved, SHIFT_ERROR * shape[here])
    return shapes


def _layers(readings: NDArray[Any], seen: NDArray[Any], moving: Array, drifts: Array) -> tuple[Array, Array]:
    """Split the readings into a still layer and a moving one, since a ring may cross a streak that stays put."""
    still = np.zeros(moving.shape)
    readers = np.sum([_moved(mask, drift) for mask, drift in zip(seen, drifts, strict=True)], 0).clip(1)
    for _ in range(LAYER_ROUNDS):
        rest = (readings - [_moved(moving, -drift) for drift in drifts]) * seen
        still = rest.sum(0) / seen.sum(0).clip(1)
        lined_up = [_moved(image, drift) for image, drift in zip((rest - still) * seen, drifts, strict=True)]
        moving = moving + np.sum(lined_up, 0) / readers
    return still, moving


def _moved(image: NDArray[Any], by: Array) -> NDArray[np.float32]:
    """The image shifted by (rows, columns), with its edges carried on outwards."""
    moved = image.astype(np.float32)
    for axis, distance in enumerate(by):
        reach = int(abs(distance)) + _LOBES
        x = np.arange(-reach, reach + 1) + distance
        taps = np.sinc(x) * np.sinc(x / _LOBES) * (np.abs(x) < _LOBES)
        moved = ndimage.correlate1d(moved, taps / taps.sum(), axis, mode="nearest")
    return moved
