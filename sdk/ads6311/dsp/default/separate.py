"""The second stage: splitting each echo into the pixel's own light and glare.

    own = measured - glare(the own light of all other echoes)

The equation is iterated from the locally brightest echoes. The first round settles the bright sources, on which
nearly everything depends. The second adds the glare of the dim ones, and weighs the evidence for every surface.
"""

from __future__ import annotations

import numpy as np

from ads6311.dsp.default.bright import CROWD, Bright, add_veil, mark_bright, spread_bright
from ads6311.dsp.default.dim import DIM_SLICES, Dim, spread_dim
from ads6311.dsp.default.judge import judge_row
from ads6311.dsp.default.rescale import SAMPLE_FIELDS, rescale
from ads6311.dsp.default.sources import next_sources
from ads6311.dsp.default.state import SLICES, Counts, Dirt, Measured, Pulses, Queue, Round, Verdicts
from ads6311.dsp.default.tables import BANDS, BLOCKS, DIRT_COLS, Optics, Timing
from ads6311.dsp.default.veil import MOST_VEILS, VEIL_SLACK, find_veil
from ads6311.dsp.depth import Floats
from ads6311_core.geometry import BAND_ROWS, COLS
from ads6311_core.jit.kernels import claim, kernel
from ads6311_core.jit.lanes import WIDTH


@kernel
def separate(
    queue: Queue,
    frame: Counts,
    timing: Timing,
    optics: Optics,
    measured: Measured,
    sources: Pulses,
    usual: Dirt,
    turn: Round,
    verdicts: Verdicts,
    fits: Floats,
) -> None:
    """One round, with the frame's `usual` dirt so far. Before the last, `verdicts` takes the next sources."""
    echoes, single = frame.start.shape[2], np.float32
    bright = Bright(
        np.empty(SLICES + 1, np.int64),
        np.empty(SLICES + 1, single),
        np.empty((SLICES, len(DIRT_COLS), COLS), single),
        np.empty(SLICES, single),
        np.zeros(SLICES, single),
        np.empty((SLICES + 1, 2, BAND_ROWS, COLS + WIDTH), single),
    )
    dim = Dim(
        np.empty(optics.coarse.shape[1:], single),
        np.zeros(DIM_SLICES, np.int64),
        np.empty((2 * DIM_SLICES, 2, BAND_ROWS, BLOCKS), single),
    )
    samples = np.empty((1 + echoes * BAND_ROWS * COLS // WIDTH, SAMPLE_FIELDS, WIDTH), single)
    # Dirt takes no glare away, so a gain under 1 is an error in the flux of reflectors, which dim sources do not share.
    gain = max(usual.gain, 1.0)
    # The first round found them as if the window were clean, and so too bright.
    own = (1 + optics.scatter) / (1 + optics.scatter * (gain + usual.narrow + usual.wide + usual.haze))
    window = Dirt(gain * own, usual.narrow * own, usual.wide * own, usual.haze * own)
    veil_times, veils = np.empty(MOST_VEILS, single), np.empty((MOST_VEILS, COLS), single)
    room = np.empty((4, WIDTH), single)
    while True:
        band = claim(queue)
        if band >= BANDS:
            return
        if turn.last:
            spread_dim(band, frame, optics, sources, window, dim)
        for index in range(MOST_VEILS):
            veil_times[index] = np.nan
        for found in range(MOST_VEILS + 1):  # a band is done again for each veil that turns up in it
            count = mark_bright(band, optics, sources, veil_times, bright)
            spread_bright(band, frame, optics, sources, max(turn.pool, 1 << min(count // CROWD, 2)), bright)
            rescale(band, frame, timing, measured, usual, bright, samples, fits)
            for index in range(found):
                add_veil(bright, veil_times[index], veils, index, VEIL_SLACK)
            for row in range(band * BAND_ROWS, (band + 1) * BAND_ROWS):
                judge_row(row, frame, timing, optics, measured, sources, bright, dim, window.gain, turn, verdicts)
                if not turn.last:
                    next_sources(row, frame, measured, sources, optics.scatter, verdicts)
            if found == MOST_VEILS or not turn.last:
                break
            veil_times[found] = find_veil(band, frame, timing, verdicts, room, veils, found)
            if np.isnan(veil_times[found]):
                break
