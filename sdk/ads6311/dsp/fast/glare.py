"""The two rounds of glare: `reference.glare`. The second goes on to detect surfaces, while it has a band's slices."""

from __future__ import annotations

import numpy as np

from ads6311.dsp.depth import Floats
from ads6311.dsp.fast.detect import detect
from ads6311.dsp.fast.halo import (
    DELAY,
    DELAY_STD,
    PARTS,
    SOURCE_STD,
    STD,
    Halo,
    add_samples,
    add_to_cells,
    cell_of,
    clear_sums,
    fit_halo,
    pooled,
)
from ads6311.dsp.fast.layers import find_layers
from ads6311.dsp.fast.planes import LIST, Counts, Detected, Glare, Measured, Order, Queue, Run, Sources, fetch
from ads6311.dsp.fast.sources import SAMPLE
from ads6311.dsp.fast.spread import Slices, in_echoes, spread
from ads6311.dsp.model import Bands, Conditions
from ads6311.dsp.parameters import Parameters
from ads6311.dsp.reference.glare import MOST_STD, OWN_SIGMAS, PEER_GAIN, SAMPLE_COUNTS
from ads6311.dsp.reference.halo import CELLS
from ads6311.dsp.reference.layers import LAYER_BINS
from ads6311.dsp.tables import SEGMENTS, Optics, Timing
from ads6311_core.geometry import BAND_ROWS, ROWS
from ads6311_core.jit.kernels import claim, helper, kernel, routine
from ads6311_core.jit.lanes import (
    WIDTH,
    Lanes,
    Vectors,
    absolute,
    anywhere,
    lane,
    load,
    maximum,
    minimum,
    splat,
    sqrt,
    store,
    take,
    vectors,
    where,
)


@routine
def _start_fit(channel: int, bands: Bands, measured: Measured, seeds: Floats, halo: Halo) -> bool:
    """Forget the samples, and find the error of the bright sources on a band. Tells whether there are any."""
    lit_at_all = False
    clear_sums(halo.sums)
    for row in range(ROWS):
        beam = load(bands.beam, (channel, row, 0))
        for segment in range(SEGMENTS * anywhere(beam > 0.0)):
            for echo in range(len(seeds)):
                at = (echo, row, segment * WIDTH)
                lit = load(seeds, at) * lane(beam, segment)
                if anywhere(lit > 0.0):
                    relative, lit_at_all = minimum(load(measured.flux_std, at) / load(measured.flux, at), 1.0), True
                    add_to_cells(halo.sums, cell_of(load(measured.time, at)), lit > 0.0, lit * relative, lit)
    for first in range(0, CELLS, WIDTH):
        store(halo.fit, (SOURCE_STD, first), pooled(halo.sums, 0, first) / maximum(pooled(halo.sums, 1, first), 1e-9))
    for cell in range(CELLS):
        halo.last[cell] = -1
    return lit_at_all


@helper
def _sample_std(measured: Measured, sources: Sources, at: Run) -> Lanes:
    std, wing = load(measured.flux_std, at), load(sources.wing, at)
    std = where(load(measured.saturated, at) > 0.0, minimum(std, load(measured.flux, at) * MOST_STD), std)
    return sqrt(std * std + wing * wing * 4.0)


@helper
def _fitted(halo: Halo, cell: Lanes, parts: Vectors) -> Lanes:
    light = splat(0.0)
    for part in range(PARTS):
        light += parts[part] * take(halo.fit, cell + part * CELLS)
    return light


@kernel
def first_round(
    queue: Queue,
    now: Conditions,
    timing: Timing,
    optics: Optics,
    p: Parameters,
    measured: Measured,
    sources: Sources,
    clean: Floats,
    found: Floats,
    room: Slices,
    halo: Halo,
) -> None:
    """Take the bright sources' glare out of `sources.seen`. Each channel's sums of amounts go to `found`."""
    bands, echoes, parts = now.bands, len(measured.flux), vectors()
    first, totals = np.empty(SEGMENTS + 1, np.int32), np.empty((SEGMENTS, 4), np.float32)
    while True:
        channel = claim(queue)
        if channel >= len(bands.rows):
            return
        count, glared = 0, _start_fit(channel, bands, measured, sources.seeds, halo)
        if glared:
            spread(sources.seeds, measured.time, channel, bands, now.shots, optics, clean, True, room, first, totals)
        for slot in range(BAND_ROWS):
            for segment in range(SEGMENTS * glared):
                for echo in range(echoes * (bands.rows[channel, segment, slot] >= 0)):
                    at = (echo, bands.rows[channel, segment, slot], segment * WIDTH)
                    flux = load(measured.flux, at)
                    if anywhere(flux > 0.0):
                        time, role = load(measured.time, at), load(sources.role, at)
                        when = in_echoes(room, slot, at[2], time, flux > 0.0, timing, PARTS, parts)
                        sample = (
                            (role < 0.0)
                            & (absolute(time - when) < p.halo_lag_bins)
                            & (parts[0] > SAMPLE_COUNTS / now.shots)
                        )
                        store(sources.role, at, where(sample, SAMPLE, maximum(role, 0.0)))
                        store(sources.cell, at, cell_of(when))
                        for part in range(PARTS):
                            store(sources.halos, (part, echo, at[1], at[2]), parts[part])
                        if anywhere(sample):
                            std = _sample_std(measured, sources, at)
                            count = add_samples(
                                halo, count, cell_of(when), sample, parts, splat(0.0), flux, std, time - when, p
                            )
        if glared:
            fit_halo(halo, clean, p, found[channel])
        for slot in range(BAND_ROWS):
            for segment in range(SEGMENTS):
                row = bands.rows[channel, segment, slot]
                for echo in range(echoes * (row >= 0)):
                    at = (echo, row, segment * WIDTH)
                    own, glare, std = load(sources.seen, at), splat(0.0), splat(0.0)
                    if anywhere(own > 0.0):
                        if glared:
                            for part in range(PARTS):
                                parts[part] = load(sources.halos, (part, echo, row, at[2]))
                            cell = load(sources.cell, at)
                            glare = _fitted(halo, cell, parts)
                            glare = glare - maximum(glare - parts[0], 0.0) * maximum(load(sources.role, at), 0.0)
                            std = glare * maximum(take(halo.fit, cell + STD * CELLS), p.unfitted_std)
                        own, wing = maximum(own - glare, 0.0), load(sources.wing, at)
                        noise = minimum(load(measured.flux_std, at), glare * MOST_STD)
                        std = sqrt(std * std + noise * noise + wing * wing)
                        store(sources.seen, at, own)
                    store(sources.sure, at, where(own > std * OWN_SIGMAS, own, 0.0))


@helper
def _split(sources: Sources, at: Run, glare: Lanes, usual: Floats, parts: Vectors) -> Lanes:
    """Fill in the bright sources' `parts` of the whole `glare`, and give the rest."""
    light = splat(0.0)
    for part in range(PARTS):
        parts[part] = load(sources.halos, (part, at[0], at[1], at[2]))
        light += parts[part] * usual[part]
    share = minimum(glare / maximum(light, 1e-20), 1.0)
    for part in range(PARTS):
        parts[part] *= share
    return maximum(glare - light * share, 0.0)


@kernel
def second_round(
    queue: Queue,
    frame: Counts,
    order: Order,
    now: Conditions,
    timing: Timing,
    optics: Optics,
    p: Parameters,
    measured: Measured,
    sources: Sources,
    usual: Floats,
    found: Floats,
    glare: Glare,
    detected: Detected,
    room: Slices,
    halo: Halo,
) -> None:
    """Fill `glare` and `detected`."""
    bands, echoes, parts = now.bands, len(measured.flux), vectors()
    first, totals = np.empty(SEGMENTS + 1, np.int32), np.empty((SEGMENTS, 4), np.float32)
    places, layers = np.empty((2, LIST), np.float32), np.zeros((3, LAYER_BINS + 4, SEGMENTS), np.float32)
    while True:
        channel = claim(queue)
        if channel >= len(bands.rows):
            return
        count, glared = 0, _start_fit(channel, bands, measured, sources.seeds, halo)
        spread(sources.direct, measured.time, channel, bands, now.shots, optics, usual, False, room, first, totals)
        for slot in range(BAND_ROWS):
            for segment in range(SEGMENTS):
                for echo in range(echoes * (bands.rows[channel, segment, slot] >= 0)):
                    at = (echo, bands.rows[channel, segment, slot], segment * WIDTH)
                    flux = load(measured.flux, at)
                    if anywhere(flux > 0.0):
                        fetch((measured.flux, measured.time, sources.wing, sources.role), echo, at[1] + 1, at[2])
                        fetch(glare, echo, at[1] + 1, at[2])
                        time = load(measured.time, at)
                        when = in_echoes(room, slot, at[2], time, flux > 0.0, timing, 1, parts)
                        store(glare.flux, at, parts[0])
                        store(glare.time, at, when)
                        sample = load(sources.role, at) < 0.0
                        if glared and anywhere(sample):
                            rest, std = _split(sources, at, parts[0], usual, parts), _sample_std(measured, sources, at)
                            count = add_samples(
                                halo, count, load(sources.cell, at), sample, parts, rest, flux, std, time - when, p
                            )
        if glared:
            fit_halo(halo, usual, p, found[channel])
        for slot in range(BAND_ROWS):
            for segment in range(SEGMENTS):
                row = bands.rows[channel, segment, slot]
                for echo in range(echoes * (row >= 0)):
                    at = (echo, row, segment * WIDTH)
                    if not anywhere(load(measured.flux, at) > 0.0):
                        continue
                    rest = whole = load(glare.flux, at)
                    fitted = std = delay = delay_std = splat(0.0)
                    if glared:
                        rest, cell = _split(sources, at, whole, usual, parts), load(sources.cell, at)
                        fitted, peer = _fitted(halo, cell, parts), maximum(load(sources.role, at), 0.0)
                        fitted = fitted - maximum(fitted - maximum(whole - rest, fitted * (1 / PEER_GAIN)), 0.0) * peer
                        std = take(halo.fit, cell + STD * CELLS)
                        source_std = take(halo.fit, cell + SOURCE_STD * CELLS) * (1.0 - peer)
                        share, std = (
                            fitted / maximum(fitted + rest, 1e-20),
                            fitted * sqrt(std * std + source_std * source_std),
                        )
                        delay, delay_std = (
                            take(halo.fit, cell + DELAY * CELLS) * share,
                            take(halo.fit, cell + DELAY_STD * CELLS) * share,
                        )
                        early = source_std * share * p.source_std_bins
                        delay_std = sqrt(delay_std * delay_std + early * early)
                    wing = minimum(load(sources.wing, at), (fitted + rest) * MOST_STD)
                    store(glare.flux, at, fitted + rest)
                    store(glare.time, at, load(glare.time, at) + delay)
                    store(glare.std, at, sqrt(std * std + rest * rest * p.unfitted_std**2 + wing * wing))
                    store(glare.time_std, at, sqrt(delay_std * delay_std + p.time_std_bins**2))
                    store(glare.gain, at, where(whole > 0.0, (fitted + rest) / maximum(whole, 1e-20), 1.0))
                    store(glare.delay, at, delay)
        detect(channel, frame, order, now, timing, p, measured, glare, room, places[0], places[1], detected)
        find_layers(channel, frame, bands, timing, p, glare, layers, detected)
