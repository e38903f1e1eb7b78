"""Matching predicted halos to those that are seen: `reference.halo`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ads6311.dsp.depth import Floats
from ads6311.dsp.parameters import Parameters
from ads6311.dsp.reference.halo import (
    ABOVE_WEIGHT,
    CELL_BINS,
    CELLS,
    CLEAN,
    GAUGED_STD,
    INDEPENDENT,
    LEAST_GAIN,
    LOOSENING,
    MOST_SCATTER,
    MOST_SURFACE,
    OUTLIER_SCALES,
    RELAXATION,
    SWEEPS,
    UNFITTED_LAG_BINS,
)
from ads6311_core.geometry import BAND_ROWS, COLS
from ads6311_core.jit.kernels import helper, routine
from ads6311_core.jit.lanes import (
    WIDTH,
    Lanes,
    Mask,
    Vectors,
    absolute,
    anywhere,
    clip,
    first_of,
    floor,
    lane,
    load,
    maximum,
    splat,
    sqrt,
    store,
    total,
    vectors,
    where,
)

PARTS = len(CLEAN)
ABOVE, NOISE, FLUX_STD, LAG, TAKEN = range(PARTS, PARTS + 5)  # a sample's fields, after its parts
STD, DELAY, DELAY_STD, SOURCE_STD = range(PARTS, PARTS + 4)  # a fit's, after its amounts
SQUARE = PARTS * (PARTS + 1)  # the sums of the normal equations, and then these:
WEIGHT, MISFIT, SQUARES, LAGS, LAG_SQUARES = range(SQUARE, SQUARE + 5)
SUMS = LAG_SQUARES + 1


class Halo(NamedTuple):
    """One thread's room for the fit of a band."""

    samples: Floats
    """[vector, field, lane]. All samples of a vector are in one cell."""
    earlier: NDArray[np.int32]
    """[vector]: the one before it in its cell, or -1."""
    last: NDArray[np.int32]
    """[cell]"""
    sums: Floats
    """[sum, cell + 1]"""
    fit: Floats
    """[field, cell]"""


def new_halo(echoes: int) -> Halo:
    most = echoes * BAND_ROWS * COLS
    return Halo(
        np.empty((most, TAKEN + 1, WIDTH), np.float32),
        np.empty(most, np.int32),
        np.empty(CELLS, np.int32),
        np.empty((SUMS, CELLS + WIDTH), np.float32),
        np.empty((SOURCE_STD + 1, CELLS), np.float32),
    )


@helper
def cell_of(time: Lanes) -> Lanes:
    return floor(clip(time * (1 / CELL_BINS), 0.0, CELLS - 1))


@helper
def clear_sums(sums: Floats) -> None:
    for index in range(len(sums)):
        for cell in range(0, sums.shape[1], WIDTH):
            store(sums, (index, cell), splat(0.0))


@helper
def add_to_cells(sums: Floats, cell: Lanes, wanted: Mask, first: Lanes, second: Lanes) -> None:
    """Add two values of each wanted echo to the first two sums."""
    while anywhere(wanted):
        here = lane(cell, first_of(wanted))
        these = wanted & (absolute(cell - here) < 0.5)
        sums[0, int(here) + 1] += total(where(these, first, 0.0))
        sums[1, int(here) + 1] += total(where(these, second, 0.0))
        wanted = wanted & ~these


@helper
def pooled(sums: Floats, index: int, cell: int) -> Lanes:
    both: Lanes = load(sums, (index, cell + 1)) + (load(sums, (index, cell)) + load(sums, (index, cell + 2))) * 0.5
    return both


@routine
def add_samples(
    halo: Halo,
    count: int,
    cell: Lanes,
    wanted: Mask,
    parts: Vectors,
    rest: Lanes,
    flux: Lanes,
    flux_std: Lanes,
    lag: Lanes,
    p: Parameters,
) -> int:
    """Gives the new number of vectors."""
    while anywhere(wanted):
        here = lane(cell, first_of(wanted))
        these = wanted & (absolute(cell - here) < 0.5)
        for part in range(PARTS):
            store(halo.samples, (count, part, 0), where(these, parts[part], 0.0))
        store(halo.samples, (count, ABOVE, 0), where(these, flux - rest, 0.0))
        store(halo.samples, (count, NOISE, 0), where(these, flux_std * flux_std + rest * rest * p.unfitted_std**2, 1.0))
        store(halo.samples, (count, FLUX_STD, 0), where(these, flux_std, 0.0))
        store(halo.samples, (count, LAG, 0), where(these, lag, 0.0))
        store(halo.samples, (count, TAKEN, 0), where(these, 1.0, 0.0))
        halo.earlier[count], halo.last[int(here)] = halo.last[int(here)], count
        count, wanted = count + 1, wanted & ~these
    return count


@helper
def _drop_surfaces(halo: Halo, usual: Floats, p: Parameters) -> None:
    """Keep the samples that can be a halo, in the cells where most can."""
    clear_sums(halo.sums)
    for cell in range(CELLS):
        vector, most = halo.last[cell], p.most_halo * (1 + LOOSENING * max(halo.fit[SOURCE_STD, cell] - GAUGED_STD, 0))
        while vector >= 0:
            light, taken = splat(0.0), load(halo.samples, (vector, TAKEN, 0))
            for part in range(PARTS):
                light += load(halo.samples, (vector, part, 0)) * usual[part]
            possible = (
                load(halo.samples, (vector, ABOVE, 0)) < light * most + load(halo.samples, (vector, FLUX_STD, 0)) * 3.0
            )
            store(halo.samples, (vector, TAKEN, 0), where(possible, taken, 0.0))
            halo.sums[0, cell + 1] += total(where(possible, 0.0, taken) - taken * MOST_SURFACE)
            vector = halo.earlier[vector]
    for cell in range(CELLS):
        if not halo.sums[0, cell + 1] + (halo.sums[0, cell] + halo.sums[0, cell + 2]) / 2 < 0:
            halo.last[cell] = -1


@helper
def _sum_cell(halo: Halo, cell: int, scale: float, p: Parameters) -> None:
    vector, sums = halo.last[cell], vectors()
    for index in range(SUMS):
        sums[index] = splat(0.0)
    while vector >= 0:
        light, noise, lag = splat(0.0), load(halo.samples, (vector, NOISE, 0)), load(halo.samples, (vector, LAG, 0))
        for part in range(PARTS):
            light += load(halo.samples, (vector, part, 0)) * halo.fit[part, cell]
        off, square = load(halo.samples, (vector, ABOVE, 0)) - light, light * light
        precision, robust = (
            1.0 / (noise + square * p.halo_std**2),
            1.0 + off * off / ((noise + square * scale**2) * 4.0),
        )
        robust = 1.0 / (robust * robust) if scale else splat(ABOVE_WEIGHT)
        w = precision * where(off > 0.0, robust, 1.0) * load(halo.samples, (vector, TAKEN, 0))
        for part in range(PARTS):
            weighted = w * load(halo.samples, (vector, part, 0))
            for other in range(part, PARTS + 1):
                sums[part * (PARTS + 1) + other] += weighted * load(halo.samples, (vector, other, 0))
        sums[WEIGHT] += w * square
        sums[MISFIT] += w * precision * (off * off - noise)
        sums[SQUARES] += w * precision * square
        sums[LAGS] += w * square * lag
        sums[LAG_SQUARES] += w * square * lag * lag
        vector = halo.earlier[vector]
    for index in range(SUMS):
        halo.sums[index, cell + 1] = total(sums[index])


@helper
def _solve(halo: Halo, first: int, usual: Floats, p: Parameters) -> None:
    """For sixteen cells."""
    normal, amounts, steps = vectors(), vectors(), vectors()
    loose = maximum(load(halo.fit, (SOURCE_STD, first)) - GAUGED_STD, 0.0) * LOOSENING + 1.0
    stiffness = (pooled(halo.sums, WEIGHT, first) * (p.halo_std**2 / INDEPENDENT) + 1.0) / (loose * loose)
    for part in range(PARTS):
        row, pull = part * (PARTS + 1), stiffness * (1 / (p.dirt_prior if part else p.gain_prior) ** 2)
        for other in range(PARTS + 1):
            normal[row + other] = pooled(halo.sums, min(part, other) * (PARTS + 1) + max(part, other), first)
        normal[row + part] += pull
        normal[row + PARTS] += pull * usual[part]
        amounts[part], steps[part] = load(halo.fit, (part, first)), RELAXATION / normal[row + part]
    for _ in range(SWEEPS):
        for part in range(PARTS):
            off = normal[part * (PARTS + 1) + PARTS]
            for other in range(PARTS):
                off = off - normal[part * (PARTS + 1) + other] * amounts[other]
            amounts[part] = maximum(amounts[part] + off * steps[part], 0.0 if part else LEAST_GAIN)
    for part in range(PARTS):
        store(halo.fit, (part, first), amounts[part])


@routine
def fit_halo(halo: Halo, usual: Floats, p: Parameters, found: Floats) -> None:
    """(11) `fit` must hold its `SOURCE_STD`. The weighted amounts, and then the weight, go to `found`."""
    _drop_surfaces(halo, usual, p)
    clear_sums(halo.sums)
    for part in range(PARTS):
        for first in range(0, CELLS, WIDTH):
            store(halo.fit, (part, first), splat(usual[part]))
    for scale in OUTLIER_SCALES:
        for cell in range(CELLS):
            if halo.last[cell] >= 0:
                _sum_cell(halo, cell, scale, p)
        for first in range(0, CELLS, WIDTH):
            if anywhere(pooled(halo.sums, WEIGHT, first) > 0.0):
                _solve(halo, first, usual, p)
    for first in range(0, CELLS, WIDTH):
        weight = pooled(halo.sums, WEIGHT, first)
        scatter = pooled(halo.sums, MISFIT, first) * 2.0 / (pooled(halo.sums, SQUARES, first) + 1e-9)
        unfitted = 1.0 / (weight * p.unfitted_std**2 + 1.0)
        variance = clip(scatter, 0.0, MOST_SCATTER**2) + unfitted * p.unfitted_std**2 + p.halo_std**2
        delay = pooled(halo.sums, LAGS, first) * unfitted * p.unfitted_std**2
        square = pooled(halo.sums, LAG_SQUARES, first) * unfitted * p.unfitted_std**2
        store(halo.fit, (STD, first), sqrt(variance))
        store(halo.fit, (DELAY, first), delay)
        store(
            halo.fit,
            (DELAY_STD, first),
            sqrt((maximum(square - delay * delay * 0.75, 0.0) + unfitted * UNFITTED_LAG_BINS**2) * 0.5),
        )
        source_std = load(halo.fit, (SOURCE_STD, first))
        store(
            halo.fit,
            (SOURCE_STD, first),
            source_std * unfitted + maximum(source_std - p.common_source_std, 0.0) * p.source_share,
        )
        weight = where(source_std < GAUGED_STD, weight, 0.0)
        for part in range(PARTS + 1):
            found[part] += total(weight * load(halo.fit, (part, first)) if part < PARTS else weight)
