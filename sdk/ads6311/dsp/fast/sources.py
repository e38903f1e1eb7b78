"""Which echoes are spread in each round of glare, and with what flux: from `reference.glare` and `reference.spread`."""

from __future__ import annotations

import numpy as np

from ads6311.dsp.depth import Floats
from ads6311.dsp.fast.halo import add_to_cells, cell_of, clear_sums, pooled
from ads6311.dsp.fast.planes import BANDS, STRIDE, Measured, Queue, Run, Sources, largest_around, neighbour
from ads6311.dsp.model import Bands
from ads6311.dsp.parameters import Parameters
from ads6311.dsp.reference.glare import MOST_STD
from ads6311.dsp.reference.halo import CELLS
from ads6311.dsp.reference.saturation import RISE_FLUX
from ads6311.dsp.reference.spread import RELAXATION
from ads6311.dsp.tables import SEGMENTS, Optics, Timing
from ads6311_core.geometry import BAND_ROWS, COLS, ROWS
from ads6311_core.jit.kernels import claim, helper, kernel
from ads6311_core.jit.lanes import WIDTH, Lanes, anywhere, clip, lane, load, maximum, minimum, splat, store, take, where

SAMPLE = -1.0


@kernel
def find_roles(queue: Queue, bands: Bands, p: Parameters, measured: Measured, sources: Sources) -> None:
    """Tell the echoes that are brightest at their range from those that may be their halo."""
    sums, typical = np.empty((2, CELLS + WIDTH), np.float32), np.empty(CELLS, np.float32)
    while True:
        channel = claim(queue)
        if channel >= len(bands.rows):
            return
        clear_sums(sums)
        for row in range(ROWS):
            beam = load(bands.beam, (channel, row, 0))
            for segment in range(SEGMENTS * anywhere(beam > 0.0)):
                for echo in range(len(measured.flux)):
                    at = (echo, row, segment * WIDTH)
                    seen = load(sources.seen, at)
                    if anywhere(seen > p.bright_flux):
                        lit = seen * lane(beam, segment)
                        add_to_cells(sums, cell_of(load(measured.time, at)), seen > p.bright_flux, lit * lit, lit)
        for first in range(0, CELLS, WIDTH):
            store(typical, (first,), pooled(sums, 0, first) / maximum(pooled(sums, 1, first), 1e-9))
        for slot in range(BAND_ROWS):
            for segment in range(SEGMENTS):
                row = bands.rows[channel, segment, slot]
                for echo in range(len(measured.flux) * (row >= 0)):
                    at = (echo, row, segment * WIDTH)
                    flux, role = load(measured.flux, at), splat(0.0)
                    if anywhere(flux > 0.0):
                        least = take(typical, cell_of(load(measured.time, at))) * p.contrast
                        vague = (flux >= RISE_FLUX) & (load(measured.flux_std, at) > flux * MOST_STD)
                        role = where((flux > 0.0) & (flux < least) & ~vague, SAMPLE, 0.0)
                        peer = clip(
                            (flux / maximum(least, 1e-9) - 1.0) * (p.contrast / (p.peer - p.contrast)), 1e-3, 1.0
                        )
                        role = where(load(sources.seen, at) > maximum(least, p.bright_flux), peer, role)
                    store(sources.role, at, role)


@helper
def blurred(flux: Floats, times: Floats, at: Run, time: Lanes, optics: Optics, focus: float, timing: Timing) -> Lanes:
    if not focus:
        own: Lanes = load(flux, at)
        return own
    light = splat(0.0)
    for down in range(3):
        for across in range(0, 3, 1 + (down == 1)):
            light += (
                neighbour(flux, times, at[1] + down - 1, at[2] + across - 1, time, 2 * timing.std)
                * optics.focus[down, across]
            )
    return light * (1 / focus)


@kernel
def sharpen(
    queue: Queue, timing: Timing, optics: Optics, p: Parameters, measured: Measured, sources: Sources, last: bool
) -> None:
    """(9) The `seeds` of the first round or the `direct` light of the `last`, and each echo's wing."""
    echoes, focus, flux = len(measured.flux), optics.focus.sum(), sources.sure if last else sources.seen
    # The first step is needed one row beyond a band, so each thread has its own.
    first_step, times = np.zeros((2, echoes, BAND_ROWS + 3, STRIDE), np.float32)
    while True:
        band = claim(queue)
        if band >= BANDS:
            return
        top = band * BAND_ROWS - 1
        wanted = last
        for row in range(top + 1, top + 1 + BAND_ROWS * (not last)):
            for echo in range(echoes):
                for left in range(0, COLS, WIDTH):
                    wanted = wanted or anywhere(load(sources.role, (echo, row, left)) > 0.0)
        for row in range(top, top + (BAND_ROWS + 2) * wanted):
            for echo in range(echoes):
                for left in range(0, COLS, WIDTH):
                    at, local = (echo, row, left), (echo, row - top, left + 1)
                    own, time = load(flux, at), load(measured.time, at)
                    if anywhere(own > 0.0):
                        others = (
                            where(load(sources.role, at) > 0.0, 0.0 if last else optics.scatter, optics.scatter) + focus
                        )
                        own = maximum(
                            own
                            - blurred(flux, measured.time, at, time, optics, focus, timing) * others / (others + 1.0),
                            0.0,
                        )
                    store(first_step, local, own)
                    store(times, local, time)
        for row in range(top + 1, top + 1 + BAND_ROWS):
            for echo in range(echoes):
                for left in range(0, COLS, WIDTH):
                    at, local = (echo, row, left), (echo, row - top, left + 1)
                    own, role, direct = load(flux, at), load(sources.role, at), splat(0.0)
                    spread = (own > 0.0) & (role > (-np.inf if last else 0.0))
                    if anywhere(spread):
                        others, direct = (
                            where(role > 0.0, 0.0 if last else optics.scatter, optics.scatter) + focus,
                            load(first_step, local),
                        )
                        off = (
                            own
                            - direct
                            - others * blurred(first_step, times, local, load(times, local), optics, focus, timing)
                        )
                        direct = where(spread, maximum(direct + off * RELAXATION / (others + 1.0), 0.0), 0.0)
                    store(sources.direct if last else sources.seeds, at, direct)
                    seen = load(measured.flux, at)
                    if anywhere(seen > 0.0):
                        brightest = largest_around(sources.seen, measured.time, at, 2 * timing.std)
                        store(sources.wing, at, minimum(maximum(brightest - seen, 0.0) * p.wing_std, seen * MOST_STD))
