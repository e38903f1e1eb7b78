"""Matching the halos that bright sources should cast to those that are seen (11).

That absorbs the error in a reflector's flux and time, and follows a window that has got dirty.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ads6311.dsp.model import Ints
from ads6311.dsp.parameters import Parameters
from ads6311.dsp.tables import Array

CELL_BINS, CELLS = 4, 192  # halos this close in time share a fit, as do those of the cells on either side by half
CLEAN = (1.0, 0.0, 0.0, 0.0)  # the calibrated glare, and no dirt
CLEAN_WEIGHT = 1e4  # a window is taken to be clean until halos show otherwise to 1 %
GAUGED_STD, LOOSENING = 0.3, 10.0  # a source that is known less well may be many times brighter than it seems
LEAST_DIRT = 1.1  # times the clean glare: less is within the error of the fit
LEAST_GAIN = 0.3
# Surfaces only add light. So the first passes follow the lower edge of the samples, and the later ones take what
# stands more than this share above the fit for a surface.
OUTLIER_SCALES = (0.0, 0.0, 0.0, 0.2, 0.1, 0.05)
ABOVE_WEIGHT = 0.03
MOST_SURFACE = 0.4  # of a cell's samples may be too bright for a halo; with more, none is trusted
INDEPENDENT = 100  # errors of the model are shared, so a band's pixels count as no more than this many
SWEEPS, RELAXATION = 12, 1.4  # of successive over-relaxation, which keeps the amounts positive
MOST_SCATTER = 0.3
UNFITTED_LAG_BINS = 0.45  # the error in the time of a halo that has no samples


class Samples(NamedTuple):
    """Echoes of one band that may be nothing but glare."""

    cell: Ints
    parts: Array
    """[sample, part]: the bright sources' glare."""
    rest: Array
    """The other sources' glare."""
    flux: Array
    flux_std: Array
    lag: Array
    """Behind the predicted glare."""


class Halo(NamedTuple):
    """By cell of time."""

    amounts: Array
    """[cell, part]"""
    std: Array
    source_std: Array
    """The further error from that of the sources' flux."""
    delay: Array
    delay_std: Array
    weight: Array
    """The precision of the whole amount, where the sources' flux is known; else 0."""


def cell_of(time: Array) -> Ints:
    return np.asarray(np.clip(time // CELL_BINS, 0, CELLS - 1).astype(np.int64))


def pooled(cell: Ints, values: Array) -> Array:
    """[cell, ...]: the sum in each cell, and half that in the two beside it."""
    sums = np.zeros((CELLS + 2, *values.shape[1:]))
    np.add.at(sums, cell + 1, values)
    return np.asarray(sums[1:-1] + (sums[:-2] + sums[2:]) / 2)


def fit_halo(samples: Samples, usual: Array, source_std: Array, p: Parameters) -> Halo:
    """Reweighted least squares, with a prior about the `usual` amounts. `source_std` [cell] widens it."""
    cell, parts, rest, flux, flux_std, lag = samples
    amounts, prior = np.tile(usual, (CELLS, 1)), np.array([p.gain_prior, *[p.dirt_prior] * (len(CLEAN) - 1)]) ** -2
    loose = 1 + LOOSENING * np.maximum(source_std - GAUGED_STD, 0)
    prior = prior / loose[:, None] ** 2
    possible = flux - rest < p.most_halo * loose[cell] * (parts @ usual) + 3 * flux_std
    possible &= (pooled(cell, ~possible * 1.0) < MOST_SURFACE * pooled(cell, np.ones(len(cell))))[cell]
    noise = flux_std**2 + (p.unfitted_std * rest) ** 2
    for scale in OUTLIER_SCALES:
        halo = (parts * amounts[cell]).sum(-1)
        off, precision = flux - rest - halo, 1 / (noise + (p.halo_std * halo) ** 2)
        robust = 1 / (1 + off**2 / (4 * (noise + (scale * halo) ** 2))) ** 2 if scale else ABOVE_WEIGHT
        w = precision * np.where(off > 0, robust, 1) * possible
        weight = pooled(cell, w * halo**2)
        stiffness = (1 + weight * p.halo_std**2 / INDEPENDENT)[:, None] * prior
        normal = pooled(cell, w[:, None, None] * parts[:, :, None] * parts[:, None])
        normal += stiffness[..., None] * np.eye(len(CLEAN))
        right = pooled(cell, (w * (flux - rest))[:, None] * parts) + stiffness * usual
        for _, part in np.ndindex(SWEEPS, len(CLEAN)):
            step = (right[:, part] - (normal[:, part] * amounts).sum(-1)) / normal[:, part, part]
            amounts[:, part] = np.maximum(amounts[:, part] + RELAXATION * step, 0 if part else LEAST_GAIN)
    # Down-weighting the outliers hides about half of the true scatter.
    scatter = 2 * pooled(cell, w * precision * (off**2 - noise)) / (pooled(cell, w * precision * halo**2) + 1e-9)
    unfitted = 1 / (1 + weight * p.unfitted_std**2)
    std = np.sqrt(p.halo_std**2 + np.clip(scatter, 0, MOST_SCATTER**2) + unfitted * p.unfitted_std**2)
    delay, square = (pooled(cell, w * halo**2 * lag**n) * unfitted * p.unfitted_std**2 for n in (1, 2))
    delay_variance = np.maximum(square - 0.75 * delay**2, 0) + unfitted * UNFITTED_LAG_BINS**2
    return Halo(
        amounts,
        std,
        source_std * unfitted + np.maximum(source_std - p.common_source_std, 0) * p.source_share,
        delay,
        np.sqrt(delay_variance / 2),
        weight * (source_std < GAUGED_STD),
    )


def frame_amounts(weighted: Array) -> tuple[Array, float]:
    """From the sums of the weighted amounts and the weight: the dirt to expect, and the seen over the clean glare.

    The gain is not passed on, as it may be an error in a reflector's flux, which other sources do not share.
    """
    amounts = (weighted[:-1] + CLEAN_WEIGHT * np.array(CLEAN)) / (weighted[-1] + CLEAN_WEIGHT)
    ratio, dirt = float(amounts.sum()), amounts[1:]
    usual = np.append(1, dirt * min((ratio - 1) / max(dirt.sum(), 1e-9), 1) * (ratio > LEAST_DIRT))
    return usual.astype(np.float32), ratio if weighted[-1] > 10 * CLEAN_WEIGHT else np.nan
