"""From counts to light: `reference.light`."""

from __future__ import annotations

from typing import NamedTuple

from ads6311.dsp.fast.planes import PLANE, Counts, Order, pixel_of
from ads6311.dsp.model import Conditions
from ads6311.dsp.parameters import Parameters
from ads6311.dsp.reference.light import (
    ARMED_SHARE,
    CENSORED_SIGMAS,
    GAP_STD,
    NO_WINDOW,
    ONSET_STD_BINS,
    PEAK_BINS,
    PEAK_COUNTS,
    PEAK_FIRST,
    PEAK_SIGMAS,
    REARM_VARIANCE,
)
from ads6311.dsp.tables import MARGIN_BINS, Timing
from ads6311_core.geometry import COLS, MAX_COUNT, WINDOW_LEAD_BINS
from ads6311_core.jit.kernels import helper, macro, routine
from ads6311_core.jit.lanes import (
    Lanes,
    Vectors,
    anywhere,
    clip,
    floor,
    load,
    log,
    maximum,
    minimum,
    ramp,
    splat,
    sqrt,
    store,
    take,
    take_runs,
    vectors,
    where,
)

ORIGIN, BEGIN, END = range(3)


class Light(NamedTuple):
    """Sixteen windows. Each field is a vector for each bin, but the first."""

    bins: int
    span: Vectors
    """At `ORIGIN`, `BEGIN` and `END`."""
    counts: Vectors
    light: Vectors
    steady: Vectors
    usable: Vectors
    """1 or 0, as is `censored`."""
    per_shot: Vectors
    """One over the reference's `shots`."""
    std: Vectors
    censored: Vectors


@macro
def new_light(frame: Counts) -> Light:
    bins = frame.windows.shape[3]
    return Light(bins, vectors(), vectors(), vectors(), vectors(), vectors(), vectors(), vectors(), vectors())


@helper
def put_in_order(frame: Counts, shots: float, timing: Timing, row: int, left: int, order: Order) -> None:
    """Fill `order` for one run of pixels."""
    echoes, bins, first = frame.start.shape[2], frame.windows.shape[3], (0, row, left)
    starts, strengths, raw, pixel = vectors(), vectors(), vectors(), ramp(row * COLS + left)
    ambient = clip(load(frame.ambient, (row, left)), 0.0, 0.999 * shots / (timing.dead_bins + 1))
    level, measured = ambient * PEAK_BINS, load(frame.measured, (row, left)) > 0.0
    least, highest, weakest = level + sqrt(level) * PEAK_SIGMAS + PEAK_COUNTS, splat(0.0), splat(NO_WINDOW * MAX_COUNT)
    for echo in range(echoes):
        start = take(frame.start, pixel * echoes + echo)
        take_runs(frame.windows, (pixel * echoes + echo) * bins, bins, raw)
        peak = total = top = splat(0.0)
        for i in range(bins):
            total, top = total + raw[i], maximum(top, raw[i])
        for i in range(PEAK_FIRST, PEAK_FIRST + PEAK_BINS):
            peak += raw[i]
        present = (start >= 0.0) & measured & (peak > least)
        starts[echo], strengths[echo] = where(present, start, NO_WINDOW), where(present, total - ambient * bins, 0.0)
        highest, weakest = maximum(highest, where(present, top, 0.0)), minimum(weakest, where(start >= 0.0, peak, 0.0))
    store(order.ambient, first, ambient)
    store(order.clipped, first, where(highest >= MAX_COUNT, 1.0, 0.0))
    store(order.weakest, first, weakest)
    for rank in range(echoes):
        start, slot, strength = splat(2 * NO_WINDOW), splat(0.0), splat(0.0)
        for echo in range(echoes):
            sooner = starts[echo] < start
            start, slot = where(sooner, starts[echo], start), where(sooner, echo, slot)
            strength = where(sooner, strengths[echo], strength)
        for echo in range(echoes):
            starts[echo] = where((slot > echo - 0.5) & (slot < echo + 0.5), 2 * NO_WINDOW, starts[echo])
        store(order.start, (rank, row, left), start)
        store(order.slot, (rank, row, left), slot)
        store(order.strength, (rank, row, left), strength)


@helper
def _start(order: Order, echo: int, place: Lanes) -> Lanes:
    if not 0 <= echo < len(order.start):
        return splat(-NO_WINDOW if echo < 0 else 2 * NO_WINDOW)
    start: Lanes = take(order.start, place + echo * PLANE)
    return start


@routine
def _read_fired(
    frame: Counts,
    order: Order,
    p: Parameters,
    echo: int,
    place: Lanes,
    ambient: Lanes,
    free: Lanes,
    raw: Vectors,
    fired: Vectors,
    unseen: Vectors,
) -> Lanes:
    """A window's counts, and the shots that fired from the bin before it to the one after. Gives its start."""
    bins, start = frame.windows.shape[3], _start(order, echo, place)
    present, slot = start < NO_WINDOW, take(order.slot, place + echo * PLANE)
    take_runs(frame.windows, (pixel_of(place) * frame.start.shape[2] + slot) * bins, bins, raw)
    total = clipped = splat(0.0)
    for i in range(bins):
        raw[i], fired[i + 1] = where(present, raw[i], 0.0), where(present, raw[i] - ambient, 0.0)
        total, clipped = total + fired[i + 1], clipped + where(raw[i] >= MAX_COUNT, 1.0, 0.0)
    before, after = start - _start(order, echo - 1, place) - bins, _start(order, echo + 1, place) - start - bins
    fired[0] = unseen[0] = maximum(fired[1], 0.0) * clip(before * 0.5, 0.0, p.gap_bins)
    fired[bins + 1] = unseen[bins + 1] = maximum(fired[bins], 0.0) * clip(after * 0.5, 0.0, p.gap_bins)
    lost = maximum(free - total, 0.0) / maximum(clipped, 1.0)
    for i in range(bins):
        unseen[i + 1] = where(raw[i] >= MAX_COUNT, lost, 0.0)
        fired[i + 1] += unseen[i + 1]
    return start


@routine
def open_windows(
    frame: Counts, order: Order, now: Conditions, timing: Timing, p: Parameters, echo: int, place: Lanes, w: Light
) -> None:
    """(2, 3) Fill `w` with that echo of the pixels at `place`."""
    bins, ambient, clipped = w.bins, take(order.ambient, place), take(order.clipped, place) > 0.0
    raw, fired, unseen, armed, unsure, still_dead = vectors(), vectors(), vectors(), vectors(), vectors(), vectors()
    free, start, every = now.shots - ambient * timing.dead_bins, _start(order, echo, place), anywhere(clipped)
    memory, gap = len(timing.still_dead) - 3 * MARGIN_BINS + bins, splat(NO_WINDOW)
    for i in range(bins + 1):
        armed[i], unsure[i] = free, splat(0.0)
    for earlier in range(echo):
        gap = start - _start(order, earlier, place)
        if anywhere((gap < memory) & (start < NO_WINDOW)):
            shown = _start(order, earlier + 1, place) - _read_fired(
                frame, order, p, earlier, place, ambient, free, raw, fired, unseen
            )
            take_runs(timing.still_dead, clip(gap, 0.0, memory) + (MARGIN_BINS - bins - 1), 2 * bins + 4, still_dead)
            for j in range(bins):
                fired[j + 1] = where(shown > j, fired[j + 1], 0.0)
            for i in range(bins + 1):
                dead = vague = splat(0.0)
                for j in range(bins + 2):
                    dead += fired[j] * still_dead[i - j + bins + 1]
                for j in range(0, bins + 2, 1 if every else bins + 1):
                    vague += unseen[j] * still_dead[i - j + bins + 1]
                armed[i], unsure[i] = armed[i] - dead, unsure[i] + vague
    _read_fired(frame, order, p, echo, place, ambient, free, raw, fired, unseen)
    for i in range(1, bins + 1):
        dead = vague = splat(0.0)
        for j in range(i):
            dead += fired[j] * timing.still_dead[MARGIN_BINS + i - j]
        for j in range(i if every else 1):
            vague += unseen[j] * timing.still_dead[MARGIN_BINS + i - j]
        armed[i], unsure[i] = armed[i] - dead, unsure[i] + vague

    rearmed, most, widths = still_dead, splat(1.0), vectors()
    for i in range(bins):
        rearmed[i], most = maximum(armed[i + 1] - armed[i] + fired[i], 0.0), maximum(most, armed[i + 1])
    rearmed[bins], own_bins = splat(0.0), splat(bins)
    if echo + 1 < len(order.start):
        stronger = take(order.strength, place + (echo + 1) * PLANE) > take(order.strength, place + echo * PLANE)
        foot = _start(order, echo + 1, place) - start + max(WINDOW_LEAD_BINS - timing.lead, 0)
        own_bins = where(stronger, minimum(foot, bins), bins)
    take_runs(timing.bin_widths, start - floor(start * 0.25) * 4.0, 4, widths)
    relative = where(clipped, GAP_STD[2], clip((gap - bins) * GAP_STD[1] + GAP_STD[0], GAP_STD[0], GAP_STD[2]))
    daylight, begin = ambient / _log_mean(free - ambient, ambient), splat(bins)
    for i in range(bins):
        count, ready, back = raw[i], maximum(armed[i + 1], 1.0), rearmed[i]
        vague, spent = unsure[i + 1] * relative, (free - ready + count) * p.armed_std
        timed = back * p.rearm_std_bins + maximum(rearmed[i + 1] - back, 0.0) * ONSET_STD_BINS
        ready_std = sqrt(
            vague * vague + timed * timed + spent * spent + back * REARM_VARIANCE + (now.shots - free + 0.25)
        )
        fall = maximum(count - back, 1e-2)
        left = maximum(ready - (count + fall) * 0.5, ready_std * 2.0)
        exposed, usable = _log_mean(left, fall), (start < NO_WINDOW) & (own_bins > i)
        per_shot, per_width = exposed / (left * (left + fall)), 1.0 / (exposed * widths[i & 3])
        w.steady[i] = daylight + (back * timing.afterpulse / ready if timing.afterpulse > 0 else splat(0.0))
        w.counts[i], w.light[i] = where(start < NO_WINDOW, count - ambient, 0.0), count * per_width - w.steady[i]
        w.usable[i] = where(usable & (maximum(ready, count * 2.0) > ready_std * CENSORED_SIGMAS), 1.0, 0.0)
        w.per_shot[i], w.std[i] = per_shot * per_width * exposed, ready_std * per_shot
        w.censored[i] = where((count >= MAX_COUNT) | (left < ready_std * CENSORED_SIGMAS), 1.0, 0.0)
        begin = where(ready > most * ARMED_SHARE, minimum(begin, i), begin)
    w.span[ORIGIN] = start - take(timing.skew, pixel_of(place)) - now.drift
    w.span[BEGIN], w.span[END] = maximum(begin - 0.5, 1.0), own_bins + 0.5


@helper
def _log_mean(low: Lanes, rise: Lanes) -> Lanes:
    """rise / ln(1 + rise / low)"""
    mean = low + rise * 0.5
    square = rise * 0.5 / mean
    square = square * square
    near: Lanes = mean * (1.0 - square * (1 / 3 + square * (4 / 45 + square * 0.056)))
    if anywhere(square > 0.2):
        return where(square > 0.2, rise / log(1.0 + rise / low), near)
    return near
