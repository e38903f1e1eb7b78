"""The third stage: which echoes are surfaces, which of them a pixel reports, and where glare has blinded it."""

from __future__ import annotations

import numpy as np

from ads6311.dsp.default.confidence import confidence_in, range_variance
from ads6311.dsp.default.state import Chosen, Counts, Group, Measured, Queue, Verdicts
from ads6311.dsp.default.tables import BANDS, Timing
from ads6311.dsp.depth import Returns
from ads6311.dsp.method import Estimate
from ads6311_core.geometry import BAND_ROWS, COLS, ROWS
from ads6311_core.jit.kernels import claim, helper, kernel, routine
from ads6311_core.jit.lanes import (
    WIDTH,
    Lanes,
    Mask,
    Vectors,
    anywhere,
    clip,
    load,
    magnitude,
    maximum,
    root,
    splat,
    store,
    vectors,
    where,
)

SURFACE_SIGMAS = 5.5  # daylight alone gets there in about one pixel of a frame
HINT_SIGMAS = 2.0  # less is no evidence, for the echo itself or for its neighbours
MOST_SUPPORT = 1.5  # sigmas that one neighbour can bring
NEAR_WEIGHT, FAR_WEIGHT = 0.6, 0.25  # of that: from the eight around, and from up to three columns away
SUPPORT_CONTRAST = 4.0  # an echo is more likely the glare of a neighbour that is so much brighter
ONE_SIDED = 0.5  # of the support from one side alone is not counted: the sky beside a wall has as much
SHARED_ERROR, BEYOND_ERROR = 0.05, 0.25  # of the glare: its usual error, and more than that ever is
FAR_CLEARER = 2.0
BURIED_RANK = 0.5  # a surface would hide what is behind it, so a clear echo outranks what is left of a glared one
BLINDING_COUNTS = 12.0  # less glare hides nothing that could be seen in the dark
BLINDING_SIGMAS = 2.0  # nor does glare that is within the noise of daylight


@kernel
def decide(
    queue: Queue,
    frame: Counts,
    timing: Timing,
    measured: Measured,
    verdicts: Verdicts,
    chosen: Chosen,
    out: Estimate,
) -> None:
    """Fill `chosen`, and `out` but for its range. Its returns are planes, in the frame's order."""
    while True:
        band = claim(queue)
        if band >= BANDS:
            return
        for row in range(band * BAND_ROWS, (band + 1) * BAND_ROWS):
            _decide_row(frame, timing, measured, verdicts, row, chosen, out)


@routine
def _decide_row(
    frame: Counts, timing: Timing, measured: Measured, verdicts: Verdicts, row: int, chosen: Chosen, out: Estimate
) -> None:
    echoes, nothing, hiding = len(verdicts.flux), splat(np.nan), vectors()
    for left in range(0, COLS, WIDTH):
        clearest = held = most_glare = best = intensity = confidence = zero = splat(0.0)
        for echo in range(echoes):
            clearest = maximum(clearest, load(verdicts.sigmas, (echo, row, left)))
            most_glare = maximum(most_glare, load(verdicts.glare, (echo, row, left)) * frame.shots)
            _report(out.returns, (echo, row, left), nothing, zero, zero, zero)
        range_m = variance_m2 = nothing
        for echo in range(echoes):
            at = (echo, row, left)
            flux, time, alone = load(verdicts.flux, at), load(verdicts.time, at), load(verdicts.sigmas, at)
            glare, glare_time = load(verdicts.glare, at), load(verdicts.glare_time, at)
            hiding[echo] = glare
            if not anywhere((flux > 0.0) | (glare > 0.0)):
                continue
            # Beside a clear echo, a weak one matters only if it is in front, as a fence is.
            in_front = (flux > glare) & ((time - timing.zero) * timing.m_per_bin < range_m)
            sigmas, weak = (
                alone,
                ((clearest < SURFACE_SIGMAS) | in_front) & (alone > HINT_SIGMAS) & (alone < SURFACE_SIGMAS),
            )
            if anywhere(weak):
                # Neighbours share the error of their glare, so they help only as far as the doubt is counting noise.
                doubtful = (magnitude(glare_time - time) < timing.reach) & (flux < glare * BEYOND_ERROR)
                shared = where(doubtful, glare * (frame.shots * SHARED_ERROR**2), 0.0)
                sigmas = alone + where(weak, _support(timing, verdicts, at, weak) / (1.0 + shared), 0.0)
            surface, sure = (sigmas >= SURFACE_SIGMAS) & (time > timing.zero), zero
            here_m = (where(surface | ~(glare > 0.0), time, glare_time) - timing.zero) * timing.m_per_bin
            if anywhere(surface):
                sure = where(surface, confidence_in(timing, alone, most_glare, time - load(measured.time, at)), 0.0)
                variance = range_variance(timing, flux, glare, load(measured.clutter, at), load(measured.armed, at))
                # Nothing is seen behind a surface that fires every shot, however clear its echo seems.
                rank = alone * (1.0 + maximum(flux - glare, 0.0)) * where(glare > flux, BURIED_RANK, 1.0)
                # But a far clearer echo stands in front of it, and the bright one is then glare.
                nearer = (here_m < range_m) & (flux > glare) & (alone > held * FAR_CLEARER)
                better = surface & (nearer | ((rank > best) & ~((range_m < here_m) & (held > alone * FAR_CLEARER))))
                held = where(better, alone, held)
                range_m, variance_m2 = where(better, here_m, range_m), where(better, variance, variance_m2)
                intensity, confidence = where(better, flux, intensity), where(better, sure, confidence)
                explained = surface & ((magnitude(glare_time - time) < timing.spread) | (glare < flux))
                best, hiding[echo] = where(better, rank, best), where(explained, 0.0, glare)
            here_m = where((flux > 0.0) | (glare > 0.0), here_m, nothing)
            _report_in_order(out.returns, at, load(measured.slot, at), here_m, where(surface, flux, 0.0), glare, sure)
        store(chosen.range_m, (0, row, left), range_m)
        store(chosen.variance_m2, (0, row, left), variance_m2)
        store(out.confidence, (row, left), confidence)
        store(out.intensity, (row, left), intensity)
        store(out.blinded_range_m, (row, left), _blinded_m(frame, timing, verdicts, row, left, hiding, range_m))


@helper
def _blinded_m(
    frame: Counts, timing: Timing, verdicts: Verdicts, row: int, left: int, hiding: Vectors, range_m: Lanes
) -> Lanes:
    """The range of the most glare in `hiding`, if it is enough to hide something and not behind the surface seen."""
    daylight, blinded_m = root(load(frame.ambient, (row, left)) * timing.core_bins), splat(np.nan)
    most = maximum(daylight * BLINDING_SIGMAS, BLINDING_COUNTS) * (1 / frame.shots)
    for echo in range(len(verdicts.glare)):
        glare_m = (load(verdicts.glare_time, (echo, row, left)) - timing.zero) * timing.m_per_bin
        more = (hiding[echo] > most) & ~(glare_m > range_m + timing.reach * timing.m_per_bin)
        blinded_m, most = where(more, glare_m, blinded_m), where(more, hiding[echo], most)
    return blinded_m


@helper
def _report(returns: Returns, at: Group, range_m: Lanes, intensity: Lanes, glare: Lanes, confidence: Lanes) -> None:
    store(returns.range_m, at, range_m)
    store(returns.intensity, at, intensity)
    store(returns.glare, at, glare)
    store(returns.confidence, at, confidence)


@helper
def _report_in_order(
    returns: Returns, at: Group, slot: Lanes, range_m: Lanes, intensity: Lanes, glare: Lanes, confidence: Lanes
) -> None:
    for echo in range(len(returns.range_m)):
        to, here = (echo, at[1], at[2]), magnitude(slot - echo) < 0.5
        if anywhere(here):
            _report(
                returns,
                to,
                where(here, range_m, load(returns.range_m, to)),
                where(here, intensity, load(returns.intensity, to)),
                where(here, glare, load(returns.glare, to)),
                where(here, confidence, load(returns.confidence, to)),
            )


@helper
def _support(timing: Timing, verdicts: Verdicts, at: Group, wanted: Mask) -> Lanes:
    """The sigmas that each echo gains from like echoes at like times in the pixels around it."""
    _, row, left = at
    time, brightest = load(verdicts.time, at), load(verdicts.flux, at) * SUPPORT_CONTRAST
    support = across = down = splat(0.0)
    for apart in (0, -1, 1, -2, 2, -3, 3):
        if apart == -2 and not anywhere(wanted & (support > 0.0)):
            break  # daylight's noise: the far ones alone are too little
        for near in range(max(row - 1, 0), min(row + 2, ROWS)):
            weight = FAR_WEIGHT if abs(apart) > 1 else NEAR_WEIGHT * (apart != 0 or near != row)
            for echo in range(len(verdicts.flux) if weight else 0):
                other = (echo, near, left + apart)
                alike = wanted & (magnitude(load(verdicts.time, other) - time) < timing.spread)
                if anywhere(alike):
                    evidence = clip(load(verdicts.sigmas, other) - HINT_SIGMAS, 0.0, MOST_SUPPORT) * weight
                    evidence = where(alike & (load(verdicts.flux, other) < brightest), evidence, 0.0)
                    support += evidence
                    across, down = across + evidence * np.sign(apart), down + evidence * (near - row)
    return support - maximum(magnitude(across), magnitude(down)) * ONE_SIDED
