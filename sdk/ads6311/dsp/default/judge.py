"""What is left of each echo when its predicted glare is taken off, and the evidence that this is a surface."""

from __future__ import annotations

import numpy as np

from ads6311.dsp.default.bright import Bright, Gathered, gather_bright
from ads6311.dsp.default.dim import Dim, gather_dim
from ads6311.dsp.default.examine import DIM_SLACK, PLAIN_SHARE, Glare, examine
from ads6311.dsp.default.rescale import SATURATED_ERROR
from ads6311.dsp.default.state import BRIGHT, Counts, Group, Measured, Pulses, Round, Verdicts, typical_flux
from ads6311.dsp.default.tables import Optics, Timing
from ads6311_core.geometry import BAND_ROWS, COLS
from ads6311_core.jit.kernels import helper, routine
from ads6311_core.jit.lanes import (
    WIDTH,
    Lanes,
    anywhere,
    load,
    logarithm,
    magnitude,
    maximum,
    minimum,
    root,
    splat,
    store,
    vectors,
    where,
)

LIKELY_SIGMAS = 2.5
OPEN_SIGMAS = 8.0  # a pixel that sees a surface this clearly has nothing large in front of it
HIDING_FLUX = 2.5  # a reflector can hide behind the leading edge of an echo this bright
REFLECTOR_SHARE, REFLECTOR_SIGMAS = 0.7, 7.0  # glare is never this near to the flux of its own sources
LEAST_GLARE_COUNTS = 12.0  # less glare than this has no shape to speak of
MIXED, MIXED_SQUARES = 0.6, 70.0  # a window with more misfit for each count, and in all, holds two pulses


@routine
def judge_row(
    row: int,
    frame: Counts,
    timing: Timing,
    optics: Optics,
    measured: Measured,
    sources: Pulses,
    bright: Bright,
    dim: Dim,
    gain: float,
    turn: Round,
    verdicts: Verdicts,
) -> None:
    """Judge each echo by its flux and time, and then bin by bin where glare could hide something that matters."""
    last_round = turn.last
    strong_flux, slack, dim_flux, dim_time = vectors(), vectors(), vectors(), vectors()
    for left in range(0, COLS, WIDTH):
        clearest = nothing = splat(0.0)
        for echo in range(len(measured.flux)):
            at = (echo, row, left)
            present, time = load(measured.flux, at) > 0.0, load(measured.time, at)
            if not anywhere(present):
                for plane in verdicts:
                    store(plane, at, nothing)
                continue
            strong, weak, delay = gather_bright(timing, bright, at, present, time), nothing, nothing
            if last_round:
                weak, delay = gather_dim(timing, optics, sources, dim, gain, at, present, time)
            error = root(strong.slack * strong.slack + strong.misplaced * strong.misplaced)
            strong_flux[echo], slack[echo] = strong.flux, error / maximum(strong.flux, 1e-12)
            dim_flux[echo], dim_time[echo] = weak, time + delay / maximum(weak, 1e-12)
            _judge(timing, measured, at, strong, error, weak, delay, last_round, verdicts)
            clearest = maximum(clearest, load(verdicts.sigmas, at))
        for echo in range(len(measured.flux) if turn.examine else 0):
            at = (echo, row, left)
            seen, glare, sigmas = load(measured.flux, at), load(verdicts.glare, at), load(verdicts.sigmas, at)
            worth = seen > HIDING_FLUX
            if not anywhere((seen > 0.0) if last_round else worth):
                continue
            if last_round:
                open_view = (clearest > OPEN_SIGMAS) & (sigmas < LIKELY_SIGMAS)
                worth = where(open_view, 0.0, glare) > LEAST_GLARE_COUNTS / frame.shots
            unclear = (strong_flux[echo] > seen * 0.05) | ((glare > seen * 0.5) & (sigmas < LIKELY_SIGMAS))
            least = maximum(MIXED_SQUARES / (seen * load(measured.armed, at)), MIXED if last_round else np.inf)
            mixed = load(measured.misfit, at) > least
            wanted = ((worth & unclear) | mixed) & (seen > 0.0)
            if anywhere(wanted):
                known = Glare(slack[echo], dim_flux[echo], dim_time[echo])
                examine(frame, timing, measured, sources, bright, at, wanted, known, verdicts)


@helper
def _judge(
    timing: Timing,
    measured: Measured,
    at: Group,
    strong: Gathered,
    strong_error: Lanes,
    weak: Lanes,
    weak_delay: Lanes,
    last_round: bool,
    verdicts: Verdicts,
) -> None:
    """Fill in the verdicts on a group, by flux and time."""
    seen, time, doubt = load(measured.flux, at), load(measured.time, at), load(measured.doubt, at)
    glare = where(seen > 0.0, strong.flux + weak, 0.0)
    flux, weak_error = maximum(seen - glare, 0.0), weak * DIM_SLACK
    fit = where(seen > BRIGHT, minimum(load(measured.error, at), seen * SATURATED_ERROR), 0.0)
    variance = strong_error * strong_error + weak_error * weak_error + doubt * doubt + fit * fit
    per_sigma = variance / maximum(flux * flux, 1e-20)
    if last_round:
        # Counting noise, by the Poisson likelihood ratio. A saturated echo has had its own above.
        armed = maximum(load(measured.armed, at), 1.0)
        others = glare * armed + load(measured.clutter, at)
        both = others + flux * armed
        ratio = (both * logarithm(both / others) - flux * armed) * 2.0
        per_sigma = per_sigma + where(seen > BRIGHT, 0.0, 1.0 / maximum(ratio, 1e-6))
        lag = (strong.delay + weak_delay) / maximum(glare, 1e-9)
        lag = where(magnitude(lag) < timing.reach, lag, 0.0)
        store(verdicts.glare_time, at, time + lag)
        # Most glare is the surface's own. To take out a lag that is within chance would only add noise.
        beyond = lag * lag * seen * armed
        beyond = beyond / (beyond + 2 * timing.spread**2)
        time = time - where(seen > 0.0, lag * minimum(glare / maximum(flux, 1e-9), 1.0) * beyond, 0.0)
    store(verdicts.flux, at, flux)
    store(verdicts.time, at, time)
    sigmas, plain = where(flux > 0.0, 1.0 / root(per_sigma + 1e-6), 0.0), flux > maximum(seen * PLAIN_SHARE, BRIGHT)
    if anywhere(plain):
        typical = typical_flux(measured, at[1] // BAND_ROWS, load(measured.time, at))
        sigmas = where(plain & (seen > typical * REFLECTOR_SHARE), maximum(sigmas, REFLECTOR_SIGMAS), sigmas)
    store(verdicts.sigmas, at, sigmas)
    store(verdicts.glare, at, glare)
