"""The laser's strength: what each pixel gets from a white surface, and how the channels differ."""

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import NDArray
from scipy import ndimage

from ads6311.calibration.fit.wall import ODD_SENSITIVITY, WallLight
from ads6311.calibration.illumination import Illumination
from ads6311.calibration.spad.counting import Array
from ads6311_core.geometry import COLS, RANGE_M_PER_NS, ROWS, SEGMENT_COLS
from ads6311_drivers.settings.roi import BANDS

DEGREE = 6  # of the polynomial that follows the vignetting. What changes faster down the rows is the channels'
POWER_SPREAD = 0.1  # how far channels are expected to differ
READING_ERROR = 0.1  # no pixel is trusted further than this share as a witness for the whole field
HOLE_PIXELS = 2  # a pixel that clipped has no range, but the wall that it sees still lights its neighbours
ODD_SIGMAS = 3.0
LEAST_SHARE = 0.05  # of the field, so that nothing is divided by a white of 0
NEIGHBOURS = ((1, 31), (7, 7))  # over which a mean shows the beam's profile, and a stain on the window


def wall_in_view(wall: WallLight) -> tuple[Array, Array]:
    """[192, 256]: the time of flight, and the wall's light over that of one which faces the pixel at 1 m, or 0.

    The nearest pixel sees a flat wall square on, so the cosine of incidence is its range over this one's.
    """
    distance, nearest = ndimage.distance_transform_edt(np.isnan(wall.flight_ns), return_indices=True)
    flight_ns = wall.flight_ns[*nearest]
    range_m = flight_ns * RANGE_M_PER_NS
    return flight_ns, (distance <= HOLE_PIXELS) * range_m.min() / range_m**3


def fit_field(ratio: Array, variance: Array) -> Array:
    """[192, 256]: the smooth field that is nearest `ratio`.

    `variance` is that of `ratio` as a share of itself, and infinite where there is no reading.
    """
    across, down = (legendre.legvander(np.linspace(-1, 1, n), DEGREE) for n in (COLS, ROWS))
    low = np.add.outer(np.arange(DEGREE + 1), np.arange(DEGREE + 1)) <= DEGREE
    terms = (down[:, None, :, None] * across[:, None])[..., low].reshape(ROWS * COLS, -1)
    prior = np.diag([0, *[1.0] * (terms.shape[1] - 1)])  # keeps it in bounds where there is no wall
    ratio, variance = ratio.ravel(), variance.ravel()
    trusted, target = ratio > 0, np.log(np.maximum(ratio, 1e-30))
    for _ in range(3):  # first to the logarithms, and then to the readings themselves, which noise does not bias
        weighted = terms.T * (trusted / (variance + READING_ERROR**2))
        fitted = terms @ np.linalg.solve(weighted @ terms + prior, weighted @ target)
        excess = ratio * np.exp(-fitted) - 1
        trusted, target = excess**2 < _most_scatter(variance), fitted + excess
    return np.asarray(np.exp(fitted).reshape(ROWS, COLS))


def fit_power(ratio: Array, variance: Array, channel: NDArray[np.int16]) -> Array:
    """[32]: each channel's light over the smooth field. A slow trend over the channels passes for vignetting."""
    read = channel >= 0
    weight, excess = 1 / (variance[read] + READING_ERROR**2), (ratio / fit_field(ratio, variance))[read] - 1
    total, pull = (np.bincount(channel[read], values, BANDS) for values in (weight, weight * excess))
    power = 1 + pull / (total + POWER_SPREAD**-2)
    return np.asarray(power / power.mean())


def fit_white(direct: Array, variance: Array, light: Illumination) -> Array:
    """[192, 256]: the pixels' readings of their direct light, with as much of their scatter as is not noise.

    A pixel with no reading gets what the field and the beam give it.
    """
    beam = light.own_beam.repeat(SEGMENT_COLS, 1)
    white = fit_field(direct / beam, variance) * beam
    known = np.isfinite(variance)
    weight = 1 / (variance + np.median(variance[known]))
    for window in (*NEIGHBOURS, (1, 1)):
        total, excess, noise = (
            ndimage.uniform_filter(image, window, mode="constant")
            for image in (weight, weight * (direct / white - 1), np.where(known, variance, 0) * weight**2)
        )
        total = np.maximum(total, 1e-6 * weight.max())
        excess, noise = excess / total, np.maximum(noise, 0) / total**2 / np.prod(window)
        spread = max(np.average(np.minimum(excess**2, _most_scatter(noise)) - noise, weights=weight), 1e-12)
        white = white * np.maximum(1 + known * excess * spread / (spread + noise), LEAST_SHARE)
    return np.asarray(white)


def _most_scatter(variance: Array) -> Array:
    """Beyond this square of its error, a pixel is broken or sees a mark on the wall."""
    return ODD_SENSITIVITY**2 + ODD_SIGMAS**2 * variance
