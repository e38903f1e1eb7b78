"""The windows of a group of echoes, and which shots were armed in them.

A SPAD that fires is dead for a while, so bin i is a binomial trial: of the `armed[i]` shots that can still fire,
each does with chance 1 - exp(-light[i]).
"""

from __future__ import annotations

from typing import NamedTuple

from ads6311.dsp.default.light import add_shape, clear
from ads6311.dsp.default.state import Counts, Group, Measured
from ads6311.dsp.default.tables import DEAD_ZERO, Timing
from ads6311_core.geometry import COLS, MAX_COUNT, WINDOW_LEAD_BINS
from ads6311_core.jit.kernels import helper, macro, routine
from ads6311_core.jit.lanes import (
    WIDTH,
    Lanes,
    Mask,
    Vectors,
    anywhere,
    clip,
    decay,
    load,
    maximum,
    minimum,
    ramp,
    splat,
    take_runs,
    vectors,
    where,
)

REARM_ERROR = 0.5  # bins: the counts do not tell when in its bin a shot fired, and so when it is back
DEAD_ERROR, CLIPPED_DEAD_ERROR = 0.005, 0.03  # of the shots that an earlier echo has left dead
FEW = 0.04  # of the shots: an earlier echo with fewer counts may be taken to have the pulse's shape
NEGLIGIBLE = 0.002  # of the shots: so few dead ones change no later window


class Window(NamedTuple):
    counts: Vectors
    armed: Vectors
    """Shots that can fire in each bin."""
    rearmed: Vectors
    """Shots that come back from one bin to the next."""
    free: Vectors
    """Shots that would be armed but for this window's own counts."""
    unsure: Vectors
    """The standard deviation of `armed`."""
    afterglow: Vectors
    """The afterpulses of earlier returns, as photons a shot."""
    bins: int
    origin: Lanes
    """The time at which the first bin starts."""
    daylight: Lanes
    """Ambient photons a shot and bin."""


@helper
def window_index(frame: Counts, row: int, left: int, slot: Lanes) -> Lanes:
    """The flat index of each pixel's window in `frame.start`."""
    index: Lanes = ramp(row * COLS + left) * frame.start.shape[2] + slot
    return index


@routine
def read_counts(frame: Counts, row: int, left: int, slot: Lanes, counts: Vectors) -> None:
    bins = frame.windows.shape[3]
    take_runs(frame.windows, window_index(frame, row, left, slot) * bins, bins, counts)


@helper
def _read_unclipped(frame: Counts, measured: Measured, at: Group, counts: Vectors) -> None:
    read_counts(frame, at[1], at[2], load(measured.slot, at), counts)
    beyond = load(measured.unclipped, at)
    for i in range(frame.windows.shape[3] * anywhere(beyond > 0.0)):
        counts[i] = where(counts[i] < MAX_COUNT, counts[i], counts[i] + beyond)


@routine
def add_dead(timing: Timing, fired: Vectors, fired_bins: int, lag: Lanes, bins: int, dead: Vectors) -> None:
    """dead[i] += sum over j of fired[j] still_dead[lag + i - j], for i from 0 to `bins` inclusive."""
    kept = vectors()
    first = clip(lag + (DEAD_ZERO + 1 - fired_bins), 0.0, len(timing.still_dead) - 2 * WIDTH)
    take_runs(timing.still_dead, first, fired_bins + bins, kept)
    for j in range(0, fired_bins, 4):
        a, b, c, d = fired[j], fired[j + 1], fired[j + 2], fired[j + 3]
        for i in range(bins + 1):
            n = fired_bins - 1 - j + i
            dead[i] += (a * kept[n] + b * kept[n - 1]) + (c * kept[n - 2] + d * kept[n - 3])


@macro
def open_window(frame: Counts, timing: Timing, measured: Measured, at: Group, wanted: Mask) -> Window:
    """armed[i] = shots - sum over j < i of counts[j] still_dead[i - j]; bins that were not sent hold ambient counts."""
    ambient = load(frame.ambient, at[1:])
    idle = maximum(frame.shots - ambient * timing.dead_bins, 1.0)
    origin, bins = load(measured.start, at) - load(timing.skew, at[1:]), frame.windows.shape[3]
    window = Window(vectors(), vectors(), vectors(), vectors(), vectors(), vectors(), bins, origin, ambient / idle)
    _count_armed(frame, timing, measured, at, wanted, idle, window)
    return window


@helper
def _count_armed(
    frame: Counts, timing: Timing, measured: Measured, at: Group, wanted: Mask, idle: Lanes, window: Window
) -> None:
    ambient, counts, dead = load(frame.ambient, at[1:]), window.counts, vectors()
    error = _dead_from_earlier(frame, timing, measured, at, wanted, dead)
    _read_unclipped(frame, measured, at, counts)
    armed, fired = idle - dead[0], splat(0.0)
    for i in range(window.bins):
        fired = fired + counts[i] - ambient
        after = idle - dead[i + 1] - fired
        for lag in range(timing.blind_bins + 1, i + 2):
            after = after + (counts[i + 1 - lag] - ambient) * (1 - timing.still_dead[DEAD_ZERO + lag])
        window.free[i], window.armed[i] = idle - dead[i], maximum(armed, counts[i] + 1e-3)
        window.rearmed[i] = maximum(after - armed + counts[i], 0.0)
        window.unsure[i] = window.rearmed[i] * REARM_ERROR + maximum(dead[i], 0.0) * error
        armed = after
    for i in range(window.bins):
        back = maximum((window.rearmed[max(i - 1, 0)] + window.rearmed[i]) * 0.5 - ambient, 0.0)
        window.afterglow[i] = back * timing.afterpulse / maximum(window.armed[i], back + 1.0)


@helper
def _dead_from_earlier(
    frame: Counts, timing: Timing, measured: Measured, at: Group, wanted: Mask, dead: Vectors
) -> Lanes:
    """Set `dead` to the shots that the pixels' earlier windows have left dead. Gives their relative error."""
    _, row, left = at
    start, bins, error, fired = load(measured.start, at), frame.windows.shape[3], splat(DEAD_ERROR), vectors()
    longest = len(timing.still_dead) - DEAD_ZERO - WIDTH
    clear(dead, bins + 4)
    for other in range(len(measured.start)):
        first = load(measured.start, (other, row, left))
        earlier = wanted & (first >= 0.0) & (first < start) & (start - first < longest)
        if not anywhere(earlier):
            continue
        waited = maximum(start - first - (WINDOW_LEAD_BINS + timing.spread + timing.blind_bins), 0.0) * (
            1 / timing.rearm_bins
        )
        earlier = earlier & (load(measured.counts, (other, row, left)) * decay(waited) > NEGLIGIBLE * frame.shots)
        counts = where(earlier, load(measured.counts, (other, row, left)), 0.0)
        if anywhere(earlier & ((counts > FEW * frame.shots) | (start - first < bins))):
            end = start  # where windows overlap, a bin counts in the last of them
            for another in range(len(measured.start)):
                later = load(measured.start, (another, row, left))
                end = where(later > first, minimum(end, later), end)
            _read_unclipped(frame, measured, (other, row, left), fired)
            for j in range(bins):
                error = where(earlier & (fired[j] >= MAX_COUNT), CLIPPED_DEAD_ERROR, error)
                fired[j] = where(earlier & (end - first > j), fired[j] - load(frame.ambient, (row, left)), 0.0)
            add_dead(timing, fired, bins, start - first, bins, dead)
        elif anywhere(earlier):
            add_shape(timing.dead_after_pulse, start - first - (WINDOW_LEAD_BINS + 0.5), counts, bins + 4, dead)
    return error
