"""Where the lens takes the light of a frame's sources (9, 10)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ads6311.dsp.model import Bands, Ints
from ads6311.dsp.tables import SEGMENTS, Array, Optics, Timing
from ads6311_core.geometry import COLS, ROWS, SEGMENT_COLS, WINDOW_BINS

SLICES_A_BIN = 2  # a source is shared between two slices of time, which widens its pulse by under 2 %
RELAXATION = 1.6  # of the second step of sharpening; with much more, it would diverge on an even wall


class Slices(NamedTuple):
    """The glare on the pixels of one band."""

    rows: Ints
    cols: Ints
    beam: Array
    times: Array
    parts: Array
    """[part, pixel, slice]: by the calibrated glare spread function, and then by each part of the dirt."""


def neighbours(values: Array, time: Array, reach: float) -> Iterator[tuple[tuple[int, int], Array]]:
    """For each of the eight pixels around: its place in 3 x 3, and its value at about the time of each echo."""
    values, times = (np.pad(a, ((0, 0), (1, 1), (1, 1))) for a in (values, time))
    for down, across in np.ndindex(3, 3):
        if (down, across) != (1, 1):
            there = np.s_[:, None, down : down + ROWS, across : across + COLS]
            yield (down, across), (values[there] * (np.abs(times[there] - time) < reach)).sum(0)


def blurred(flux: Array, time: Array, optics: Optics, timing: Timing) -> Array:
    """The mean of the light around each echo, weighted as soft focus weighs it."""
    if not (focus := optics.focus.sum()):
        return flux
    return np.asarray(
        np.sum([optics.focus[at] / focus * theirs for at, theirs in neighbours(flux, time, 2 * timing.std)], 0)
    )


def sharpen(flux: Array, time: Array, scatter: Array, optics: Optics, timing: Timing) -> Array:
    """(9) The direct light, from light that includes soft focus and `scatter` times the direct light around it."""
    others = optics.focus.sum() + scatter
    direct = np.maximum(flux - blurred(flux, time, optics, timing) * others / (1 + others), 0)
    off = flux - direct - others * blurred(direct, time, optics, timing)
    return np.asarray(np.maximum(direct + off * RELAXATION / (1 + others), 0) * (flux > 0))


def spread(sources: Array, time: Array, bands: Bands, optics: Optics) -> Iterator[Slices]:
    """(10) For each band that has any."""
    reach, runs = optics.glare.shape[2] // 2, sliding_window_view(optics.glare, SEGMENT_COLS, 3)
    for read, beam, tile_row in zip(bands.rows, bands.beam, bands.tile, strict=True):
        lit = sources * beam.repeat(SEGMENT_COLS, 1)
        (segments, _), rows = np.nonzero(read >= 0), read[read >= 0]
        if not len(rows) or not lit.any():
            continue
        cols = (SEGMENT_COLS * segments[:, None] + np.arange(SEGMENT_COLS)).ravel()
        source = np.nonzero(lit)
        exact, top = time[source] * SLICES_A_BIN, source[1].min()
        both = np.floor(exact) + np.array([[0], [1]])
        times, index = np.unique(both, return_inverse=True)
        light = np.zeros((source[1].max() + 1 - top, COLS, len(times)), np.float32)
        np.add.at(light, (source[1] - top, source[2], index.reshape(2, -1)), lit[source] * (1 - np.abs(both - exact)))

        parts = np.zeros((1 + len(optics.dirt), len(cols), len(times)), np.float32)
        dirt = np.zeros((len(optics.dirt), COLS, len(times)), np.float32)
        for segment in range(SEGMENTS):
            own_cols = SEGMENT_COLS * segment + np.arange(SEGMENT_COLS)
            tile, (first, last) = light[:, own_cols], bands.lit_cols[segment]
            used, together = np.flatnonzero(tile.any((0, 1))), (np.arange(COLS) >= first) & (np.arange(COLS) < last)
            from_rows = top + np.arange(len(tile))[:, None, None]
            down = np.clip(rows - from_rows, -reach, reach) + reach
            across = SEGMENT_COLS * segments + np.arange(SEGMENT_COLS)[::-1, None]
            gsf = runs[tile_row, segment, down, across].reshape(-1, len(cols))
            parts[0][:, used] += gsf.T @ tile[..., used].reshape(len(gsf), len(used)) * together[cols, None]
            by_col = optics.dirt[:, COLS + np.arange(COLS)[:, None] - own_cols]
            dirt[..., used] += by_col @ tile.sum(0)[:, used] * together[:, None]
        parts[1:] = dirt[:, cols]
        yield Slices(rows.repeat(SEGMENT_COLS), cols, beam, (times / SLICES_A_BIN).astype(np.float32), parts)


def in_echoes(band: Slices, time: Array, timing: Timing) -> tuple[Array, Array]:
    """The glare that is measured with echoes at these times [echo, pixel]: [echo, pixel, part], and its mean time."""
    lag = band.times - time[..., None]
    gate = np.clip(0.5 + (WINDOW_BINS / 2 - np.abs(lag)) / np.float32(3 * timing.std), 0, 1)
    flux = np.einsum("eps,kps->epk", gate, band.parts, optimize=True)
    return flux, time + (gate * lag * band.parts[0]).sum(-1) / np.maximum(flux[..., 0], 1e-20)


def in_bins(band: Slices, origin: Array, bins: int, timing: Timing) -> Array:
    """[echo, pixel, bin]: the first part's light in windows. Tails are left out, as each echo's own are measured."""
    light = np.zeros((*origin.shape, bins), np.float32)
    for time, glare in zip(band.times, band.parts[0].T, strict=True):
        near = np.nonzero((origin - time < timing.trail) & (time - origin < bins + timing.lead + 1) & (glare > 0))
        light[near] += glare[near[1], None] * timing.pulse.read(origin[near] - time, bins)
    return light
