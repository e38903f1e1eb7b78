"""The GSF, from the spots' halos. It assumes no formula, and smooths only as far as the noise calls for.

    glare(source, offset) = shape(offset, moved with the source) x gains(source, zone) x (1 + detail(source, offset))

Each factor pools what the noise would otherwise swamp: the shape pools the spots, and the gains pool the offsets, in
zones of three sizes. The detail is what a single offset still shows beyond its noise.
Every step fits counts as they are, never their logarithms, so faint glare comes out unbiased.
"""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from ads6311.calibration.fit.field import ANY, SMOOTH, across_field, excess_variance
from ads6311.calibration.fit.motion import moving_shape
from ads6311.calibration.fit.shape import LEAST_GLARE, fit_shape, mean_shape
from ads6311.calibration.fit.spots import Halos
from ads6311.calibration.gsf import SPILL_ROWS, GlareSpread, hat_weights
from ads6311.calibration.spad.counting import Array
from ads6311_core.geometry import COLS, ROWS

GRID = (17, 22)  # sources 12 pixels apart, between which a ring's edge moves a fraction of a pixel
# The centres of the zones, in dy and in dx, and their mirror images: the whole halo, wide zones, and narrow ones.
ZONES = (
    ((0,), (0,)),
    ((0,), (0, 10, 25, 55, 120, 255)),
    ((0, 7), (0, 3, 7, 12, 17, 23, 30, 39, 50, 65, 90, 130, 190, 255)),
)
PASSES = 2
MODEL_ERROR = 0.003  # no reading is trusted further than this share of itself
ZONE_ERROR = 0.03  # nor, as a witness for its zone, further than this: else the bright core would speak for all
EXCESS_SIGMAS = 4.5  # scatter must pass the noise by this much to count as real, as there are 10,000 offsets to try
ZONE_SIGMAS = 2.0
MOST_MODES = 48
MODE_ERROR = 0.002  # modes are added until the RMS error of the worst offset is under this share


def fit_gsf(halos: Halos, beam_profile: Array) -> tuple[GlareSpread, float]:
    """The GSF, and its misfit to the halos."""
    spots = len(halos.places)
    grid = np.meshgrid(np.linspace(0, ROWS - 1, GRID[0]), np.linspace(0, COLS - 1, GRID[1]), indexing="ij")
    sources = np.vstack([halos.places, np.reshape(grid, (2, -1)).T])  # every factor is worked out for both
    zones = [_Zones(centres, halos.glare.shape[1:], sources) for centres in ZONES]

    gain = _first_gain(halos)
    shape = fit_shape(halos, gain, mean_shape(halos, gain))
    for _ in range(PASSES):
        gain = _fit_gains(halos, shape, gain, zones)
    chi2 = max(_typical_chi2(halos, shape * gain), 1)
    halos = replace(halos, events=halos.events / chi2)
    shape = fit_shape(halos, gain, mean_shape(halos, gain))
    shapes = moving_shape(halos, gain, shape, sources)
    for _ in range(PASSES):
        gain = _fit_gains(halos, shapes[:spots], gain, zones)

    expected = shapes[:spots] * gain
    precision, residual = _capped(halos.precision(expected), MODEL_ERROR**2), halos.glare / expected - 1
    real = _real_scatter(residual, precision) > 0
    detail = np.zeros(shapes.shape)
    detail[:, real] = across_field(residual[:, real], precision[:, real], sources, ANY)
    misfit = np.sqrt((precision * (residual - detail[:spots]) ** 2).sum() / np.count_nonzero(precision) * chi2)

    kernels = shapes[spots:] * np.maximum(1 + detail[spots:], 0)
    for level in zones:
        kernels *= level.gain(slice(spots, None))
    spare = len(shape) // 2 - (len(beam_profile) - SPILL_ROWS - 1)
    return _compress(kernels[:, spare : len(shape) - spare], beam_profile), float(misfit)


class _Zones:
    """A gain for each source and zone, blended between the zones' centres."""

    def __init__(self, centres: tuple[tuple[int, ...], ...], size: tuple[int, ...], sources: Array) -> None:
        self._down, self._across = (
            hat_weights(np.union1d(half, np.negative(half)), np.arange(n) - n // 2).astype(float)
            for half, n in zip(centres, size, strict=True)
        )
        self._sources = sources
        self._gains = np.ones((len(sources), self._down.shape[1], self._across.shape[1]))

    def gain(self, sources: slice) -> Array:
        return np.asarray(self._down @ self._gains[sources] @ self._across.T)

    def fit(self, ratio: Array, weight: Array) -> Array:
        """Fit readings [spots, dy, dx] of the gain. Gives each spot's mean in each zone."""
        total, excess = (
            (self._down.T @ image @ self._across).reshape(len(ratio), -1) for image in (weight, weight * (ratio - 1))
        )
        residual = excess / np.maximum(total, 1e-30)
        real = excess_variance((total * residual**2).sum(0), (total > 0).sum(0), total.sum(0), ZONE_SIGMAS) > 0
        gains = np.ones((len(self._sources), len(real)))
        gains[:, real] += across_field(residual[:, real], total[:, real], self._sources, SMOOTH)
        self._gains = _positive(gains).reshape(self._gains.shape)
        return _positive(1 + residual)


def _first_gain(halos: Halos) -> Array:
    """[spots, 1, 1]: how bright each halo is. Only spots at the edge show far offsets, so both are found in turn."""
    shape = mean_shape(halos, np.ones(1))
    weight = _capped(halos.precision(shape), ZONE_ERROR**2)
    total, light = weight.sum(1), (weight * halos.glare / shape).sum(1)
    by_spot = np.ones(len(total))
    for _ in range(30):
        by_column = light.sum(0) / np.maximum(by_spot @ total, 1e-30)
        by_spot = _positive(light.sum(1) / (total @ by_column))
    return np.asarray(by_spot / by_spot.mean())[:, None, None]


def _fit_gains(halos: Halos, shape: Array, gain: Array, zones: list[_Zones]) -> Array:
    """Refit each size of zone against the others. Gives each spot's whole gain, [spots, dy, dx]."""
    spots = slice(len(halos.places))
    ratio, precision = halos.glare / shape, halos.precision(shape * gain)
    scatter = _real_scatter(ratio / gain - 1, _capped(precision, MODEL_ERROR**2))
    weight = _capped(precision, scatter + ZONE_ERROR**2)
    whole, wide, narrow = zones
    # The lamp's pixel may be more or less sensitive than most. That scales its whole halo, and is no part of the GSF.
    own = whole.fit(ratio / (wide.gain(spots) * narrow.gain(spots)), weight)[..., None]
    wide.fit(ratio / (own * narrow.gain(spots)), weight)
    narrow.fit(ratio / (own * wide.gain(spots)), weight)
    return own * wide.gain(spots) * narrow.gain(spots)


def _typical_chi2(halos: Halos, expected: Array) -> float:
    """By how much the readings' variance passes that of counting alone, at the typical offset."""
    precision = _capped(halos.precision(expected), MODEL_ERROR**2)
    chi2, readings = (precision * (halos.glare / expected - 1) ** 2).sum((0, 1)), (precision > 0).sum((0, 1))
    return float(np.median(chi2[readings > 0] / readings[readings > 0]))


def _positive(gain: Array) -> Array:
    return np.maximum(gain, 0.05)


def _capped(precision: Array, variance: Array | float) -> Array:
    """The precision once that much variance is added."""
    return precision / (1 + precision * variance)


def _real_scatter(residual: Array, precision: Array) -> Array:
    """By offset: the variance between spots that noise does not explain, judged alone and with its neighbours."""
    sums = np.stack([(precision * residual**2).sum(0), (precision > 0).sum(0), precision.sum(0)])
    alone = excess_variance(sums[0], sums[1], sums[2], EXCESS_SIGMAS)
    near = 9 * ndimage.uniform_filter(sums, (1, 3, 3), mode="constant")
    together = excess_variance(near[0], near[1], near[2], EXCESS_SIGMAS)
    return np.where((alone > 0) | (together > 0), excess_variance(sums[0], sums[1], sums[2], 0), 0)


def _compress(kernels: Array, beam_profile: Array) -> GlareSpread:
    """The few modes that give the grid's kernels, each offset to the same share of its own size."""
    size = kernels.shape[1:]
    usual = np.maximum(kernels.mean(0), LEAST_GLARE)
    relative = (kernels / usual).reshape(len(kernels), -1)
    weights = np.linalg.eigh(relative @ relative.T)[1][:, ::-1][:, :MOST_MODES]
    weights *= np.where(weights.sum(0) < 0, -1, 1)
    modes = weights.T @ relative
    left = ((relative**2).sum(0) - np.cumsum(modes**2, 0)).max(1) / len(kernels)
    count = min(int((left > MODE_ERROR**2).sum()) + 1, MOST_MODES)
    root = np.sqrt(len(kernels))  # so that the first mode is about the mean kernel, with weights about 1
    kept = modes[:count].reshape(count, *size) * usual / root
    kept[:, size[0] // 2, COLS - 1] = 0
    return GlareSpread(
        modes=kept,
        weights=weights[:, :count].reshape(*GRID, count) * root,
        beam_profile=beam_profile.astype(np.float32),
    )
