"""Putting each pixel's windows in the order of their strength, and telling which are worth measuring."""

from __future__ import annotations

import numpy as np

from ads6311.calibration.gsf import SPILL_ROWS
from ads6311.dsp.default.light import near_peak, summed
from ads6311.dsp.default.state import Counts, Measured
from ads6311.dsp.default.tables import Timing
from ads6311.dsp.default.window import read_counts, window_index
from ads6311_core.geometry import BAND_ROWS, MAX_COUNT, WINDOW_LEAD_BINS
from ads6311_core.jit.kernels import helper
from ads6311_core.jit.lanes import (
    Lanes,
    Mask,
    anywhere,
    load,
    magnitude,
    maximum,
    splat,
    store,
    take,
    vectors,
    where,
)

BRIGHT_BIN = 0.08  # of the shots
CLEAR_SIGMAS, FAINT_SIGMAS = 12.0, 5.0
CANDIDATE_SIGMAS = 3.0  # a window with less over daylight and the near-range peak is not worth a look


@helper
def may_be_glared(frame: Counts, band: int) -> bool:
    """Whether any bin in the rows that a band's beam lights is as full as that of a bright source."""
    rows = frame.windows[max(band * BAND_ROWS - SPILL_ROWS, 0) : (band + 1) * BAND_ROWS + SPILL_ROWS]
    highest = np.uint16(0)
    for counts in rows.flat:
        highest = max(highest, counts)
    return bool(highest >= min(BRIGHT_BIN * frame.shots, MAX_COUNT))


@helper
def rank_windows(frame: Counts, timing: Timing, measured: Measured, row: int, left: int, glared: bool) -> Lanes:
    """Fill in `slot`, `start` and `counts` for 16 pixels. Gives how many of each one's windows are candidates."""
    echoes, bins, ambient = frame.start.shape[2], frame.windows.shape[3], load(frame.ambient, (row, left))
    half = min(int(1.7 * timing.spread), WINDOW_LEAD_BINS - 1)
    low, high = WINDOW_LEAD_BINS - half, WINDOW_LEAD_BINS + half + 1
    counts, near, strengths, slots, starts, nets = vectors(), vectors(), vectors(), vectors(), vectors(), vectors()
    squares = vectors()
    for slot in range(echoes):
        start = take(frame.start, window_index(frame, row, left, splat(slot)))
        sent, strength = start >= 0.0, splat(0.0)
        net = square = strength
        if anywhere(sent):
            read_counts(frame, row, left, splat(slot), counts)
            peak_floor, whole_floor = ambient * (high - low), ambient * bins
            if near_peak(timing, row, left, start - load(timing.skew, (row, left)), sent, bins, near):
                peak_floor = peak_floor + summed(near, low, high) * frame.shots
                whole_floor = whole_floor + summed(near, 0, bins) * frame.shots
            # Counts must stand out about the peak or in the whole window. In the dark that takes three photons.
            peak, whole = summed(counts, low, high), summed(counts, 0, bins)
            candidate = sent & (_stands_out(peak - 1.5, peak_floor) | _stands_out(whole - 2.5, whole_floor))
            strength = where(candidate, peak + 1.0, 0.0)
            square = maximum(peak - peak_floor, 0.0) * (peak - peak_floor) / (peak_floor + 1.0)
            net = where(sent, whole - ambient * bins, 0.0)
        strengths[slot], slots[slot], starts[slot], nets[slot] = strength, splat(slot), start, net
        squares[slot] = square
        for rank in range(slot, 0, -1):
            stronger = strengths[rank] > strengths[rank - 1]
            for values in (strengths, slots, starts, nets, squares):
                above, below = values[rank - 1], values[rank]
                values[rank - 1], values[rank] = where(stronger, below, above), where(stronger, above, below)
    # Where the strongest is no reflector's glare, a faint window beside a clear one decides nothing.
    candidates, least = splat(0.0), where(squares[0] > (np.inf if glared else CLEAR_SIGMAS**2), FAINT_SIGMAS**2, 0.0)
    for echo in range(echoes):
        candidates = where((strengths[echo] > 0.0) & (squares[echo] >= least), echo + 1, candidates)
        store(measured.slot, (echo, row, left), slots[echo])
        store(measured.start, (echo, row, left), starts[echo])
        store(measured.unclipped, (echo, row, left), splat(0.0))
        store(measured.counts, (echo, row, left), nets[echo])
    return candidates


@helper
def _stands_out(counts: Lanes, floor: Lanes) -> Mask:
    stands_out: Mask = (counts - floor) * magnitude(counts - floor) > floor * CANDIDATE_SIGMAS**2
    return stands_out
