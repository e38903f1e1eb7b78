"""How a quantity read at the spots varies over the field, as far as its noise lets one tell."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ads6311.calibration.spad.counting import Array
from ads6311_core.geometry import COLS


class Covariance(NamedTuple):
    """How the variance between spots divides. What is neither `ripple` nor `own` is a tilt and a bow of the field."""

    ripple: float
    own: float
    """Each spot's alone, such as the sensitivity of one pixel. It is no part of the field."""
    down_px: float = 120
    across_px: float = 120
    """How far a ripple stays alike."""


SMOOTH = [Covariance(ripple * (1 - own), own) for ripple in (1e-3, 0.03, 1) for own in (1e-5, 3e-3, 0.03, 0.25, 0.9)]
ANY = [
    *(Covariance(0.003, own) for own in (1e-4, 0.05, 0.3, 0.9)),
    *(Covariance(0.9, 1e-3, *lengths) for lengths in ((60, 60), (120, 120), (240, 60), (60, 240))),
    Covariance(0.05, 1e-3),
]


def excess_variance(chi2: Array, readings: Array, total: Array, sigmas: float) -> Array:
    """The variance beyond the noise, where it stands that many sigmas clear; else 0."""
    # Wilson and Hilferty's cube root, as the tail of a chi-square of few readings is far from normal.
    spread = 2 / (9 * np.maximum(readings, 1))
    real = chi2 > np.maximum(readings, 1) * (1 - spread + sigmas * np.sqrt(spread)) ** 3
    return np.where(real, np.maximum(chi2 - readings, 0) / np.maximum(total, 1e-30), 0)


def across_field(residual: Array, precision: Array, sources: Array, covariances: Sequence[Covariance]) -> Array:
    """[sources, n] from readings [spots, n] at the first sources: a Gaussian process for each column.

    Each column takes the likeliest of the covariances on offer, scaled to its variance beyond the noise.
    """
    spots = len(residual)
    variance = excess_variance((precision * residual**2).sum(0), (precision > 0).sum(0), precision.sum(0), 0)
    # In units of each reading's noise, where a missing one is simply a row of zeros.
    scale, whitened = np.sqrt(precision * variance).T, (residual * np.sqrt(precision)).T
    best, field = np.full(len(variance), np.inf), np.zeros((len(sources), len(variance)))
    y, x = ((sources - sources[:spots].mean(0)) / (COLS / 2)).T
    terms = np.stack([np.ones_like(x), x, y, x * x, x * y / 2, y * y], 1)
    bowed = _unit_scatter(terms @ terms[:spots].T)
    for ripple, own, *lengths in covariances:
        rippled = _unit_scatter(np.exp(-(((sources[:, None] - sources[:spots]) / lengths) ** 2).sum(-1) / 2))
        shared = (1 - ripple - own) * bowed + ripple * rippled
        among = shared[:spots] + own * np.eye(spots)
        system = scale[:, :, None] * among * scale[:, None] + np.eye(spots)
        solved = np.linalg.solve(system, whitened[..., None])[..., 0]
        cost = (solved * whitened).sum(1) + np.linalg.slogdet(system)[1]
        better = cost < best
        best[better] = cost[better]
        field[:, better] = shared @ (solved * scale)[better].T * np.sqrt(variance[better])
    return field


def _unit_scatter(covariance: Array) -> Array:
    """Scale [sources, spots] so that the spots scatter about their mean with variance 1."""
    among = covariance[: covariance.shape[1]]
    return covariance / max(float(among.diagonal().mean() - among.mean()), 1e-3)
