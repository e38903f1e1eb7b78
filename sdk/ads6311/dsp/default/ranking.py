"""Putting each pixel's windows in the order of their strength, and telling which are worth measuring."""

from __future__ import annotations

from ads6311.dsp.default.light import near_peak, summed
from ads6311.dsp.default.state import Counts, Measured
from ads6311.dsp.default.tables import Timing
from ads6311.dsp.default.window import read_counts, window_index
from ads6311_drivers.geometry import WINDOW_LEAD_BINS
from ads6311_drivers.kernels import helper
from ads6311_drivers.lanes import (
    Lanes,
    Mask,
    anywhere,
    load,
    magnitude,
    splat,
    store,
    take,
    vectors,
    where,
)

CANDIDATE_SIGMAS = 3.0  # a window with less over daylight and the near-range peak is not worth a look


@helper
def rank_windows(frame: Counts, timing: Timing, measured: Measured, row: int, left: int) -> Lanes:
    """Fill in `slot`, `start` and `counts` for 16 pixels. Gives how many of each one's windows are candidates."""
    echoes, bins, ambient = frame.start.shape[2], frame.windows.shape[3], load(frame.ambient, (row, left))
    half = min(int(1.7 * timing.spread), WINDOW_LEAD_BINS - 1)
    low, high = WINDOW_LEAD_BINS - half, WINDOW_LEAD_BINS + half + 1
    counts, near, strengths, slots, starts, nets = vectors(), vectors(), vectors(), vectors(), vectors(), vectors()
    candidates = splat(0.0)
    for slot in range(echoes):
        start = take(frame.start, window_index(frame, row, left, splat(slot)))
        sent, strength, net = start >= 0.0, splat(0.0), splat(0.0)
        if anywhere(sent):
            read_counts(frame, row, left, splat(slot), counts)
            peak_floor, whole_floor = ambient * (high - low), ambient * bins
            if near_peak(timing, row, left, start - load(timing.skew, (row, left)), sent, bins, near):
                peak_floor = peak_floor + summed(near, low, high) * frame.shots
                whole_floor = whole_floor + summed(near, 0, bins) * frame.shots
            # Counts must stand out about the peak or in the whole window. In the dark that takes three photons.
            peak, whole = summed(counts, low, high), summed(counts, 0, bins)
            candidate = sent & (_stands_out(peak - 1.5, peak_floor) | _stands_out(whole - 2.5, whole_floor))
            strength, candidates = where(candidate, peak + 1.0, 0.0), candidates + where(candidate, 1.0, 0.0)
            net = where(sent, whole - ambient * bins, 0.0)
        strengths[slot], slots[slot], starts[slot], nets[slot] = strength, splat(slot), start, net
        for rank in range(slot, 0, -1):
            stronger = strengths[rank] > strengths[rank - 1]
            for values in (strengths, slots, starts, nets):
                above, below = values[rank - 1], values[rank]
                values[rank - 1], values[rank] = where(stronger, below, above), where(stronger, above, below)
    for echo in range(echoes):
        store(measured.slot, (echo, row, left), slots[echo])
        store(measured.start, (echo, row, left), starts[echo])
        store(measured.unclipped, (echo, row, left), splat(0.0))
        store(measured.counts, (echo, row, left), nets[echo])
    return candidates


@helper
def _stands_out(counts: Lanes, floor: Lanes) -> Mask:
    stands_out: Mask = (counts - floor) * magnitude(counts - floor) > floor * CANDIDATE_SIGMAS**2
    return stands_out
