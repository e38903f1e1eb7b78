"""Glare that lies at one range all along its band: `reference.layers`."""

from __future__ import annotations

import math

import numpy as np

from ads6311.dsp.depth import Floats
from ads6311.dsp.fast.planes import Counts, Detected, Glare, Run
from ads6311.dsp.model import Bands
from ads6311.dsp.parameters import Parameters
from ads6311.dsp.reference.layers import (
    ABOVE_LAYER,
    COVER,
    FEWEST_SEGMENTS,
    LAYER_BINS,
    LEAST_COL_RAD,
    LEAST_SAG_BINS,
    ROUND_COVER,
    ROUND_PIXELS,
    ROUNDNESS,
    SURE_SIGMAS,
    UNREAD_RUNS,
)
from ads6311.dsp.tables import SEGMENTS, Timing
from ads6311_core.geometry import BAND_ROWS, ROWS
from ads6311_core.jit.kernels import helper, routine
from ads6311_core.jit.lanes import (
    WIDTH,
    Lanes,
    Mask,
    absolute,
    anywhere,
    clip,
    first_of,
    floor,
    lane,
    largest,
    load,
    maximum,
    splat,
    store,
    total,
    where,
)

DIM, BEHIND, ROUND = range(3)
COUNT, FLUX, TIME = range(3)


@helper
def _place(found: Detected, at: Run) -> Lanes:
    return floor(clip(load(found.time, at) + 0.5, 0.0, LAYER_BINS - 1))


@helper
def _is_kind(kind: int, partly: bool, timing: Timing, glare: Glare, found: Detected, at: Run) -> Mask:
    """For `ROUND`, whether an echo may belong to any layer that is not dim."""
    there: Mask = load(found.flux, at) > 0.0
    if not anywhere(there) or (kind == ROUND and partly):
        return there
    if kind == DIM:
        dim: Mask = there & (load(found.flux, at) < load(glare.flux, at))
        return dim
    last = splat(0.0)
    for echo in range(len(found.flux)):
        other = (echo, at[1], at[2])
        last = maximum(last, where(load(found.sigmas, other) > SURE_SIGMAS, load(found.time, other), 0.0))
    seen_through: Mask = there & (last > load(found.time, at) + 3 * timing.std)
    return seen_through


@helper
def _near(sums: Floats, field: int, place: int) -> Lanes:
    """By segment: the sum in a bin and the two beside it."""
    near: Lanes = load(sums, (field, place, 0)) + load(sums, (field, place + 1, 0)) + load(sums, (field, place + 2, 0))
    return near


@helper
def _is_layer(kind: int, sums: Floats, place: int, read: int, timing: Timing, p: Parameters) -> bool:
    count = _near(sums, COUNT, place)
    covered = count >= p.layer_pixels
    if total(where(covered, 1.0, 0.0)) < (ROUND_COVER if kind == ROUND else COVER) * read:
        return False
    times = _near(sums, TIME, place)
    mean = total(times) / total(count)
    sag = (mean - timing.zero) * (1 / math.cos(read * WIDTH * LEAST_COL_RAD / 2) - 1)
    strays = largest(where(covered, absolute(times / count - mean), 0.0))
    fills = total(where(covered, count - ROUND_PIXELS, 0.0)) > 0
    return bool(kind != ROUND or (sag > LEAST_SAG_BINS and strays < ROUNDNESS * sag and fills))


@routine
def find_layers(
    channel: int,
    frame: Counts,
    bands: Bands,
    timing: Timing,
    p: Parameters,
    glare: Glare,
    sums: Floats,
    found: Detected,
) -> None:
    """Mark one band's layers. `sums` [3, bin + 1, segment] is room, which is zero before and after."""
    read = unread = first_col = 0
    last_col = -1
    for segment in range(SEGMENTS):
        arrived = False
        for row in bands.rows[channel, segment]:
            arrived = arrived or (row >= 0 and frame.measured[row, segment * WIDTH] > 0)
        if arrived:
            first_col, last_col = first_col if read else bands.lit_cols[segment, 0], bands.lit_cols[segment, 1]
        read += arrived
    for row in range(ROWS):
        for segment in range(SEGMENTS * anywhere(load(bands.beam, (channel, row, 0)) > 0.1)):
            lit = bands.beam[channel, row, segment] > 0.1 and first_col <= segment * WIDTH < last_col
            unread += lit and not frame.measured[row, segment * WIDTH]
    partly = unread > UNREAD_RUNS
    for kind in range((ROUND + partly) * (read >= FEWEST_SEGMENTS)):
        first, last = LAYER_BINS, -1
        for run in range(SEGMENTS * BAND_ROWS):
            segment, row = run // BAND_ROWS, bands.rows[channel, run // BAND_ROWS, run % BAND_ROWS]
            for echo in range(len(found.flux) * (row >= 0)):
                at = (echo, row, segment * WIDTH)
                member = _is_kind(kind, partly, timing, glare, found, at) & (load(found.sigmas, at) > SURE_SIGMAS)
                while anywhere(member):
                    place = int(lane(_place(found, at), first_of(member)))
                    these = member & (absolute(_place(found, at) - place) < 0.5)
                    sums[COUNT, place + 1, segment] += total(where(these, 1.0, 0.0))
                    sums[FLUX, place + 1, segment] += total(where(these, load(found.flux, at), 0.0))
                    sums[TIME, place + 1, segment] += total(where(these, load(found.time, at), 0.0))
                    member, first, last = member & ~these, min(first, place), max(last, place)
        for place in range(max(first - 1, 0), min(last + 2, LAYER_BINS)):
            if _is_layer(kind, sums, place, read, timing, p):
                for near in range(max(place - 1, 0), min(place + 2, LAYER_BINS)):
                    most = _near(sums, FLUX, near) / maximum(_near(sums, COUNT, near), 1e-9) * ABOVE_LAYER
                    most = splat(np.inf) if kind == DIM else most
                    _mark(channel, bands, min(2 * kind, ROUND), partly, near, most, timing, glare, found)
        for field in range(3):
            for place in range(first + 1, last + 2):
                store(sums, (field, place, 0), splat(0.0))


@helper
def _mark(
    channel: int,
    bands: Bands,
    kind: int,
    partly: bool,
    place: int,
    most: Lanes,
    timing: Timing,
    glare: Glare,
    found: Detected,
) -> None:
    for slot in range(BAND_ROWS):
        for segment in range(SEGMENTS):
            row = bands.rows[channel, segment, slot]
            for echo in range(len(found.flux) * (row >= 0)):
                at = (echo, row, segment * WIDTH)
                member = _is_kind(kind, partly, timing, glare, found, at) & (load(found.flux, at) < lane(most, segment))
                if anywhere(member):
                    member = member & (absolute(_place(found, at) - place) < 0.5)
                    store(found.layer, at, where(member, 1.0, load(found.layer, at)))
