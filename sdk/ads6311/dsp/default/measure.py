"""The first stage: the flux and time of each echo, corrected for pile-up but not yet for glare."""

from __future__ import annotations

import numpy as np

from ads6311.dsp.default.light import own_light, read_shape, summed
from ads6311.dsp.default.pileup import LOOSE_PRIOR, LOOSE_TIME, Belief, Fit, fit_saturated, guess_saturated, undo_pileup
from ads6311.dsp.default.ranking import may_be_glared, rank_windows
from ads6311.dsp.default.state import BRIGHT, SLICES, Counts, Group, Measured, Pulses, Queue, partly_read, time_slice
from ads6311.dsp.default.tables import BANDS, Timing
from ads6311.dsp.default.tail import MAX_FLUX, TAIL_ERROR, gauge_tail
from ads6311.dsp.default.window import Window, open_window
from ads6311_core.geometry import BAND_ROWS, COLS, MAX_COUNT
from ads6311_core.jit.kernels import claim, helper, kernel
from ads6311_core.jit.lanes import (
    WIDTH,
    Lanes,
    Mask,
    Vectors,
    anywhere,
    load,
    maximum,
    minimum,
    splat,
    store,
    vectors,
    where,
)

FEW_LEFT = 0.02  # of the shots: with fewer armed at its end, a return's count no longer measures it
SATURATED_FLUX = float(-np.log(FEW_LEFT))
NARROW = 1.9  # times the pulse's own peak: only pile-up puts that much of a return into one bin
UNKNOWN_TAIL = 0.003  # of an echo's counts may come later, too faint for a calibration to show
LEAST_CLUTTER = 0.02  # counts
SURE_SIGMAS = 4.0  # a weaker echo may be no more than the tail of another, and is no guide to what is bright
FAINT = BRIGHT / 10  # nor is one with less flux


@kernel
def measure(queue: Queue, frame: Counts, timing: Timing, measured: Measured) -> None:
    """Fill `measured`, but for `typical`, for the bands of the queue."""
    while True:
        band = claim(queue)
        if band >= BANDS:
            return
        for at in range(0, 3 * (SLICES + WIDTH), WIDTH):
            store(measured.energy, (band, 0, at), splat(0.0))
        glared = partly_read(frame, band) or may_be_glared(frame, band)
        for row in range(band * BAND_ROWS, (band + 1) * BAND_ROWS):
            for left in range(0, COLS, WIDTH):
                # Strongest first, so that the tail of one echo is known, and not taken for another.
                candidates = rank_windows(frame, timing, measured, row, left, glared)
                for echo in range(len(measured.flux)):
                    store(measured.flux, (echo, row, left), splat(0.0))
                    store(measured.time, (echo, row, left), splat(0.0))
                for echo in range(len(measured.flux)):
                    if anywhere(candidates > echo):
                        _measure_group(frame, timing, measured, (echo, row, left), candidates > echo)
                for echo in range(len(measured.flux)):
                    _add_energy(measured, (echo, row, left))


@helper
def _measure_group(frame: Counts, timing: Timing, measured: Measured, at: Group, wanted: Mask) -> None:
    window, tails, share = open_window(frame, timing, measured, at, wanted), vectors(), vectors()
    own_light(timing, Pulses(measured.flux, measured.time), at, window.origin, wanted, window.bins, tails)
    counted, tail = summed(window.counts, 0, window.bins), summed(tails, 0, window.bins)
    fit, misfit = undo_pileup(timing, window, tails, share)
    behind = wanted & (load(measured.flux, (0, at[1], at[2])) > SATURATED_FLUX - 0.01) & (tail > 0.0)
    behind = behind & (window.origin > load(measured.time, (0, at[1], at[2])))  # not another view of the return itself
    if anywhere(behind):
        wanted = wanted & ~gauge_tail(frame, timing, measured, at, window, tails, share, fit.flux, behind)
    # Where windows overlap, the second may show a saturated return again. A fit could hide anything behind that.
    saturated = wanted & (counted > min(0.1 * frame.shots, MAX_COUNT - 1)) & (tail < 1.0)
    if anywhere(saturated):
        fit, saturated = _refit(frame, timing, measured, at, window, tails, counted, saturated, fit, share)
        misfit = where(saturated, 0.0, misfit)
    overlap = square = unsure = free = armed = splat(0.0)
    for i in range(window.bins):
        overlap, square = overlap + (tails[i] + window.afterglow[i]) * share[i], square + share[i] * share[i]
        unsure, free = unsure + window.counts[i] * window.unsure[i], free + window.counts[i] * window.free[i]
        armed = armed + window.armed[i] * share[i]
    overlap, unsure = overlap / maximum(square, 1e-6), minimum(unsure / maximum(free, 1e-6), 1.0)
    disturbed = (tail > 0.0) | (window.free[0] < window.free[window.bins - 1])
    within = fit.time - window.origin
    wanted = wanted & (fit.flux > 0.0) & (within > -timing.spread) & (within < window.bins + timing.lead)
    store(measured.flux, at, where(wanted, fit.flux, 0.0))
    store(measured.time, at, where(wanted, fit.time, 0.0))
    store(measured.error, at, fit.error)
    store(measured.by_tail, at, splat(0.0))
    store(measured.doubt, at, where(disturbed, overlap * TAIL_ERROR + unsure * (fit.flux + overlap), 0.0))
    store(measured.misfit, at, misfit)
    store(measured.armed, at, armed)
    clutter = load(frame.ambient, at[1:]) * timing.core_bins + overlap * armed + LEAST_CLUTTER
    for other in range(len(measured.start)):
        lag = load(measured.start, at) - load(measured.start, (other, at[1], at[2]))
        earlier = maximum(load(measured.counts, (other, at[1], at[2])), 0.0)
        clutter = clutter + where((lag > 0.0) & (lag < timing.trail + timing.dead_bins), earlier * UNKNOWN_TAIL, 0.0)
    store(measured.clutter, at, clutter)


@helper
def _refit(
    frame: Counts,
    timing: Timing,
    measured: Measured,
    at: Group,
    window: Window,
    tails: Vectors,
    counted: Lanes,
    wanted: Mask,
    plain: Fit,
    share: Vectors,
) -> tuple[Fit, Mask]:
    """Fit those of the `wanted` that are saturated or clipped, and fill in their clipped bins. Tells which they are."""
    highest, spent = splat(0.0), wanted & ~wanted
    for i in range(window.bins):
        counts, highest = window.counts[i], maximum(highest, window.counts[i])
        spent = spent | ((window.armed[i] - counts < window.free[i] * FEW_LEFT) & (counts > frame.shots * FEW_LEFT / 2))
    clipped = wanted & (highest >= MAX_COUNT)
    narrow = highest > counted * (timing.peak_share * NARROW)  # unseen glare may have spent the other shots
    wanted = wanted & (spent | clipped | narrow)
    if not anywhere(wanted):
        return plain, wanted
    clutter, doubt, expected = vectors(), vectors(), vectors()
    for i in range(window.bins):
        clutter[i], doubt[i] = tails[i] + window.afterglow[i] + window.daylight, tails[i] * TAIL_ERROR
    guess = guess_saturated(timing, window, highest)
    belief = Belief(guess.flux, splat(LOOSE_PRIOR), splat(MAX_FLUX), guess.time, splat(LOOSE_TIME * timing.spread))
    fit = fit_saturated(timing, window, clutter, doubt, guess, belief, wanted, expected)
    flux = where(spent, maximum(fit.flux, SATURATED_FLUX), fit.flux)  # one pulse fits a broad mix with less
    time = where(wanted, fit.time, plain.time)
    read_shape(timing.pulse, window.origin - time, window.bins, share)
    beyond = full_bins = splat(0.0)
    for i in range(window.bins * anywhere(clipped)):
        full = clipped & (window.counts[i] >= MAX_COUNT)
        beyond, full_bins = (
            beyond + where(full, maximum(expected[i] - MAX_COUNT, 0.0), 0.0),
            full_bins + where(full, 1.0, 0.0),
        )
    store(measured.unclipped, at, beyond / maximum(full_bins, 1.0))
    return Fit(where(wanted, flux, plain.flux), time, where(wanted, fit.error, plain.error)), wanted


@helper
def _add_energy(measured: Measured, at: Group) -> None:
    echo, row, left = at
    for col in range(left, left + WIDTH * anywhere(load(measured.flux, at) > FAINT)):
        flux, where_to = measured.flux[echo, row, col], time_slice(measured.time[echo, row, col]) + WIDTH // 2
        if flux > max(SURE_SIGMAS * measured.doubt[echo, row, col], FAINT):
            measured.energy[row // BAND_ROWS, 0, where_to] += flux
            measured.energy[row // BAND_ROWS, 1, where_to] += flux * flux
            measured.energy[row // BAND_ROWS, 2, where_to] += flux > BRIGHT
