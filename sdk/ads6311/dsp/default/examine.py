"""A bin-by-bin look at echoes whose flux and time alone do not tell surface from glare."""

from __future__ import annotations

from typing import NamedTuple

from ads6311.dsp.default.bright import Bright, add_bright_light
from ads6311.dsp.default.evidence import Clutter, find_pulse
from ads6311.dsp.default.light import add_shape, clear, own_light, summed
from ads6311.dsp.default.pileup import LOOSE_PRIOR, LOOSE_TIME, Belief, Fit, fit_saturated
from ads6311.dsp.default.state import BRIGHT, Counts, Group, Measured, Pulses, Verdicts, typical_flux
from ads6311.dsp.default.tables import Timing
from ads6311.dsp.default.tail import TAIL_ERROR
from ads6311.dsp.default.window import NEGLIGIBLE, Window, add_dead, open_window
from ads6311_core.geometry import BAND_ROWS, ROWS
from ads6311_core.jit.kernels import helper
from ads6311_core.jit.lanes import (
    WIDTH,
    Lanes,
    Mask,
    anywhere,
    decay,
    load,
    magnitude,
    maximum,
    minimum,
    root,
    splat,
    store,
    vectors,
    where,
)

DIM_SLACK = 0.12  # the relative error of pooled glare
TIME_SLACK, DIM_TIME_SLACK = 0.03, 0.15  # the error in the time of glare, in standard deviations of the pulse
BIN_SLACK, DIM_BIN_SLACK = 0.02, 0.05  # and in each bin by itself
BROAD_SLACK = 0.4
EDGE_SLACK = 0.04  # the same for each bin of its rising edge, which the earliest few sources make
PEAK_SLACK, DIM_PEAK_SLACK = 0.001, 0.1  # of the glare's peak may turn up in any bin; dim glare is less of one pulse
STEEPEST = 4.0  # e-folds a bin by which the foot of a pulse rises
PLAIN_SHARE, PLAIN_SIGMAS = 0.3, 5.0  # a saturated echo that exceeds its glare by this much needs no search
FLANK = 1.5  # standard deviations of the pulse
FIT_FLUX, FIT_SIGMAS = 1.0, 4.0  # the search is linear in flux, so a pulse brighter than this is then fitted
SHEETING_PRIOR = 0.3  # e-folds of flux between neighbouring pixels of one reflector
SHEETING_TIME = 0.4  # standard deviations of the pulse, between its light and that of its glare
BRIGHTEST_SHARE = 1.3  # no pixel is much brighter than its own echo and than its reflector's, glare included
SHEETING_SHARE = 0.15  # a pixel that sees less than this share of its neighbours' flux is not part of their reflector


class Glare(NamedTuple):
    """What a group's bin-by-bin look needs to know of its glare, besides the bright sources' slices."""

    slack: Lanes
    """The relative error of the bright sources' glare."""
    dim_flux: Lanes
    dim_time: Lanes


@helper
def examine(
    frame: Counts,
    timing: Timing,
    measured: Measured,
    sources: Pulses,
    bright: Bright,
    at: Group,
    wanted: Mask,
    glare: Glare,
    verdicts: Verdicts,
) -> None:
    """Revise the `wanted` verdicts of a group."""
    seen, time = load(measured.flux, at), load(measured.time, at)
    flux, sigmas = load(verdicts.flux, at), load(verdicts.sigmas, at)
    window = open_window(frame, timing, measured, at, wanted)
    _spend_unseen(timing, measured, bright, at, wanted, window)
    clutter = Clutter(vectors(), vectors(), vectors(), vectors())
    _find_clutter(timing, sources, bright, at, wanted, glare, window, clutter)
    unclear = wanted & ~((flux > maximum(seen * PLAIN_SHARE, BRIGHT)) & (sigmas > PLAIN_SIGMAS))
    if anywhere(unclear):
        found = find_pulse(timing, window, clutter, unclear)
        # A pulse at the window's edge is the flank of other light, and does not displace a surface that is plain.
        flank = magnitude(found[1] - window.origin - window.bins / 2) > window.bins / 2 - FLANK * timing.spread
        unclear = unclear & ~(flank & (flux > load(verdicts.glare, at)) & (sigmas > PLAIN_SIGMAS))
        flux, time, sigmas = (
            where(unclear, found[0], flux),
            where(unclear, found[1], time),
            where(unclear, found[2], sigmas),
        )
    strong = wanted & (flux > FIT_FLUX) & (sigmas > FIT_SIGMAS)
    if anywhere(strong):
        warm = strong & (load(sources.flux, at) > flux)
        flux, time = where(warm, load(sources.flux, at), flux), where(warm, load(sources.time, at), time)
        guess, doubt = Fit(flux, time, flux), vectors()
        for i in range(window.bins):
            doubt[i] = clutter.amount_error[i] + magnitude(clutter.time_error[i]) + clutter.bin_error[i]
        belief = _belief(timing, measured, sources, at, guess, load(verdicts.glare, at))
        flux, time, _ = fit_saturated(timing, window, clutter.light, doubt, guess, belief, strong, vectors())
    sigmas, doubt_share = maximum(sigmas, 1e-3), load(measured.doubt, at) / seen
    sigmas = 1.0 / root(1.0 / (sigmas * sigmas) + doubt_share * doubt_share)
    store(verdicts.flux, at, where(wanted, flux, load(verdicts.flux, at)))
    store(verdicts.time, at, where(wanted, time, load(verdicts.time, at)))
    store(verdicts.sigmas, at, where(wanted, sigmas, load(verdicts.sigmas, at)))


@helper
def _belief(timing: Timing, measured: Measured, sources: Pulses, at: Group, guess: Fit, glare: Lanes) -> Belief:
    """Behind the leading edge of its glare, a pixel's counts hardly tell brighter from earlier. Its neighbours do,
    or its tail."""
    _, row, left = at
    sums = squares = splat(0.0)
    for echo in range(len(sources.flux)):
        for near in range(max(row - 1, 0), min(row + 2, ROWS)):
            for col in range(left - 6, left + 7 * anywhere(load(sources.flux, (echo, near, left)) > FIT_FLUX), 2):
                close = magnitude(load(sources.time, (echo, near, col)) - guess.time) < timing.reach
                flux = where(close, load(sources.flux, (echo, near, col)), 0.0)
                sums, squares = sums + flux, squares + flux * flux
    seen, around = load(measured.flux, at), squares / maximum(sums, 1e-6)
    typical = typical_flux(measured, row // BAND_ROWS, guess.time)
    ceiling = maximum(seen, typical) * BRIGHTEST_SHARE
    around = minimum(maximum(around, root(around * typical)), ceiling)
    sheeting = (seen > around * SHEETING_SHARE) & (around > 0.0)
    by_tail = load(measured.by_tail, at)
    own = maximum(by_tail - glare, by_tail * PLAIN_SHARE)
    around, ceiling = where(by_tail > 0.0, own, around), where(by_tail > 0.0, by_tail * BRIGHTEST_SHARE, ceiling)
    # Nor do they tell how far behind it is. With none of its own light in them, it is at least not far.
    time = where(sheeting, load(measured.time, at), guess.time)
    bins = where(sheeting, SHEETING_TIME, LOOSE_TIME) * timing.spread
    return Belief(
        where(sheeting, around, guess.flux), where(sheeting, SHEETING_PRIOR, LOOSE_PRIOR), ceiling, time, bins
    )


@helper
def _find_clutter(
    timing: Timing, sources: Pulses, bright: Bright, at: Group, wanted: Mask, glare: Glare, window: Window, out: Clutter
) -> None:
    """All the light in the windows that is not from the surfaces sought."""
    bins, strong, weak, tails = window.bins, vectors(), vectors(), vectors()
    clear(strong, bins)
    clear(weak, bins)
    add_bright_light(timing, bright, at, window.origin, wanted, bins, strong)
    if anywhere(glare.dim_flux > 0.0):
        add_shape(timing.pulse, window.origin - glare.dim_time, glare.dim_flux, bins, weak)
    own_light(timing, sources, at, window.origin, wanted, bins, tails)
    strong_peak = weak_peak = splat(0.0)
    for i in range(bins):
        strong_peak, weak_peak = maximum(strong_peak, strong[i]), maximum(weak_peak, weak[i])
    anywhere_error, slack = strong_peak * PEAK_SLACK + weak_peak * DIM_PEAK_SLACK, minimum(glare.slack, 0.5)
    # Glare from a deep reflector is many pulses, each with an error of its own.
    broad = maximum(0.9 - strong_peak / (summed(strong, 0, bins) * timing.peak_share + 1e-12), 0.0)
    bin_slack = broad * BROAD_SLACK + BIN_SLACK
    for i in range(bins):
        before, after = max(i - 1, 0), min(i + 1, bins - 1)
        per_spread = timing.spread / (after - before)
        # A difference of neighbours would put an error before the foot of the glare, where it has no light.
        later = maximum((strong[before] - strong[after]) * per_spread, strong[i] * (-STEEPEST * timing.spread))
        tails[i] = tails[i] + window.afterglow[i]
        out.light[i] = strong[i] + weak[i] + tails[i] + window.daylight
        out.amount_error[i] = strong[i] * slack + weak[i] * DIM_SLACK
        out.time_error[i] = later * maximum(slack, TIME_SLACK) + (weak[before] - weak[after]) * (
            per_spread * DIM_TIME_SLACK
        )
        rising = maximum(0.0 - later, 0.0) * EDGE_SLACK
        out.bin_error[i] = (
            strong[i] * bin_slack + rising + weak[i] * DIM_BIN_SLACK + tails[i] * TAIL_ERROR + anywhere_error
        )


@helper
def _spend_unseen(timing: Timing, measured: Measured, bright: Bright, at: Group, wanted: Mask, window: Window) -> None:
    """Take off the shots that glare used up before the window, in bins that no other window shows."""
    _, row, left = at
    unseen, dead = vectors(), vectors()
    clear(unseen, WIDTH)
    if not add_bright_light(timing, bright, at, window.origin - WIDTH, wanted, WIDTH, unseen):
        return
    for other in range(len(measured.start)):
        start = load(measured.start, (other, row, left))
        begin = where(start >= 0.0, start - load(measured.start, at) + WIDTH, WIDTH)
        for i in range(WIDTH * anywhere((begin < WIDTH) & (begin > -window.bins))):
            unseen[i] = where((begin < i + 1) & (begin > i - window.bins), 0.0, unseen[i])
    unseen_matters = wanted & (summed(unseen, 0, WIDTH) > NEGLIGIBLE)
    if anywhere(unseen_matters):
        clear(dead, window.bins + 1)
        add_dead(timing, unseen, WIDTH, splat(WIDTH), window.bins, dead)
        most = splat(0.0)
        for i in range(window.bins):
            most = maximum(most, window.armed[i])
        for i in range(window.bins):
            spent = (1.0 - decay(dead[i])) * most
            window.armed[i] = maximum(window.armed[i] - spent, window.counts[i] + 1e-3)
            window.unsure[i] = window.unsure[i] + spent * BIN_SLACK
