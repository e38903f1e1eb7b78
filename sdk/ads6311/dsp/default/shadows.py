"""Finding what is drowned in glare by what it hides.

A person at a reflector's own range adds little to its glare, but the pixel then sees nothing else either. Open sky or
a doorway looks the same, so there must also be a sign of something at the glare's range: a surface there goes on above
and below, as a body does about a vest's stripes; or the wall behind has a hole that touches such a surface, or is a
little brighter than the glare on either side.
"""

from __future__ import annotations

import numpy as np

from ads6311.dsp.default.decide import BLINDING_COUNTS
from ads6311.dsp.default.state import BRIGHT, Chosen, Counts, Measured, Verdicts
from ads6311.dsp.default.tables import Timing
from ads6311.dsp.method import Estimate
from ads6311_core.geometry import COLS, ROWS
from ads6311_core.jit.kernels import helper, routine
from ads6311_core.jit.lanes import (
    WIDTH,
    anywhere,
    first_of,
    lane,
    largest,
    load,
    magnitude,
    maximum,
    minimum,
    ramp,
    splat,
    store,
    take,
    where,
)

TALLEST_ROWS = 24  # the ends of a taller gap, and the sides of a wider hole, say little about what is between them
WIDEST_COLS = 48
SIDE_COLS = 5
CLEAR_SIGMAS = 6.0  # the wall must be this clear at the sides for its absence to mean something
SIDES_AGREE = 0.2  # relative difference in range that one wall can have across a hole
GLARE_BUMPS = 0.01  # how much the relative error of the glare changes across a hole
EXCESS_SIGMAS = 2.5
VOTING_ROWS = 2  # above and below
LOUDEST_SIGMAS = 3.5  # so that one pixel cannot carry a vote
CHANCE_VOTE, VOTE_SPREAD = 0.2, 2.0  # what a pixel of noise gives any one time, and the margin over that, for each
RUNNER_UP = 0.6  # of the winner's votes: a closer result says nothing
# The shares that are right on the simulator. A guess, which rests on brightness alone, is not passed on to other rows.
BRIDGE_CONFIDENCE, HOLE_CONFIDENCE, GUESS_CONFIDENCE = 0.987, 0.93, 0.96


@routine
def bridge_columns(
    frame: Counts, timing: Timing, measured: Measured, verdicts: Verdicts, chosen: Chosen, out: Estimate
) -> None:
    """Give a range to the runs of blinded pixels in a column whose two ends are at about the range of their glare."""
    reach_m, above_m, rows_down = timing.reach * timing.m_per_bin, chosen.range_m, chosen.spare
    for left in range(0, COLS, WIDTH):
        end_m, rows = splat(np.nan), splat(0.0)
        for row in range(ROWS):
            range_m = load(out.range_m, (row, left))
            blinded = ~(range_m > 0.0) & (load(out.blinded_range_m, (row, left)) > 0.0)
            end_m, rows = where(blinded, end_m, range_m), where(blinded, rows + 1.0, 0.0)
            store(above_m, (0, row, left), end_m)
            store(rows_down, (0, row, left), rows)
        end_m = splat(np.nan)
        for row in range(ROWS - 1, -1, -1):
            top_m, down = load(above_m, (0, row, left)), load(rows_down, (0, row, left))
            end_m, rows = where(down > 0.0, end_m, top_m), where(down > 0.0, rows + 1.0, 0.0)
            bridged = (down > 0.0) & (down + rows < TALLEST_ROWS + 2) & (magnitude(end_m - top_m) < reach_m)
            between_m = top_m + (end_m - top_m) * down / (down + rows)
            if not anywhere(bridged):
                continue
            drowning, time = splat(0.0), between_m * (1 / timing.m_per_bin) + timing.zero
            for echo in range(len(verdicts.glare)):
                near = magnitude(load(verdicts.glare_time, (echo, row, left)) - time) < timing.reach
                drowning = drowning + where(near, load(verdicts.glare, (echo, row, left)), 0.0)
            # A surface like its dimmer end must have been too faint to see. Else it is not there, and may be hidden.
            pixel = ramp(row * COLS + left)
            top, end = (pixel - down * COLS, pixel + rows * COLS)
            dimmer = minimum(
                take(out.intensity, where(bridged, top, 0.0)), take(out.intensity, where(bridged, end, 0.0))
            )
            bridged = bridged & (drowning > maximum(where(dimmer < BRIGHT, dimmer, 0.0), BLINDING_COUNTS / frame.shots))
            while anywhere(bridged):
                i = first_of(bridged)
                _report(timing, measured, verdicts, row, left + i, lane(between_m, i), BRIDGE_CONFIDENCE, out)
                bridged = bridged & (ramp(0.0) > i)


@helper
def _report(
    timing: Timing,
    measured: Measured,
    verdicts: Verdicts,
    row: int,
    col: int,
    range_m: float,
    confidence: float,
    out: Estimate,
) -> None:
    at, time = (0, row, col), range_m / timing.m_per_bin + timing.zero
    for echo in range(1, len(verdicts.glare)):
        if (
            abs(measured.time[echo, row, col] - time) < abs(measured.time[at] - time)
            and measured.flux[echo, row, col] > 0
        ):
            at = (echo, row, col)
    sent = (int(measured.slot[at]), row, col)
    out.range_m[row, col] = out.returns.range_m[sent] = range_m
    out.intensity[row, col] = out.returns.intensity[sent] = max(verdicts.flux[at], 0.0)
    out.confidence[row, col] = out.returns.confidence[sent] = confidence


@routine
def fill_holes(frame: Counts, timing: Timing, measured: Measured, verdicts: Verdicts, out: Estimate) -> None:
    """Give a range to the blinded pixels of each hole in a wall that is a shadow: from the top down, then back."""
    for step in range(2 * ROWS):
        row, done = min(step, 2 * ROWS - 1 - step), 0
        for left in range(0, COLS, WIDTH):
            blinded = ~(load(out.range_m, (row, left)) > 0.0) & (load(out.blinded_range_m, (row, left)) > 0.0)
            while anywhere(blinded & (ramp(left) >= done)):
                col = left + first_of(blinded & (ramp(left) >= done))
                before, after = _hole_end(timing, out, row, col, -1), _hole_end(timing, out, row, col, 1)
                done = after + 1
                if before >= 0 and after < COLS and after - before <= WIDEST_COLS + 1:
                    _fill(frame, timing, measured, verdicts, row, before, after, col, out)


@helper
def _in_front(timing: Timing, range_m: float, glare_m: float) -> bool:
    """Whether glare would drown a dim surface there: in its own light, or in the dead time that follows."""
    return -timing.reach < (range_m - glare_m) / timing.m_per_bin < 2 * timing.reach


@helper
def _hole_end(timing: Timing, out: Estimate, row: int, col: int, step: int) -> int:
    """The first column that is neither blinded nor a dim surface at about the range of this pixel's glare."""
    glare_m = out.blinded_range_m[row, col]
    while 0 <= col < COLS:
        blinded = np.isnan(out.range_m[row, col]) and out.blinded_range_m[row, col] > 0
        if not (blinded or (_in_front(timing, out.range_m[row, col], glare_m) and out.intensity[row, col] < BRIGHT)):
            break
        col += step
    return col


@helper
def _is_ground(timing: Timing, out: Estimate, row: int, left: int, right: int, glare_m: float) -> bool:
    """Whether a row is in front of the wall well past both sides of a hole, and so is not what makes the hole."""
    before, after = out.range_m[row, max(left - SIDE_COLS, 0)], out.range_m[row, min(right + SIDE_COLS, COLS - 1)]
    return _in_front(timing, before, glare_m) and _in_front(timing, after, glare_m)


@helper
def _vote(timing: Timing, verdicts: Verdicts, out: Estimate, row: int, left: int, right: int, glare_m: float) -> float:
    """The time near the glare's at which a hole's pixels have more in common than chance would give; NaN for none."""
    time = glare_m / timing.m_per_bin + timing.zero
    step = 3 * timing.reach / WIDTH
    times, votes, moments, voters = ramp(0.0) * step + (time - timing.reach), splat(0.0), splat(0.0), 0
    for near in range(max(row - VOTING_ROWS, 0), min(row + VOTING_ROWS + 1, ROWS)):
        for col in range(left + 1, left if _is_ground(timing, out, near, left, right, glare_m) else right):
            voters += 1
            for echo in range(len(verdicts.flux)):
                at = (echo, near, col)
                if verdicts.sigmas[at] > 1 and verdicts.flux[at] < BRIGHT:
                    nearness = maximum(1.0 - magnitude(times - verdicts.time[at]) * (1 / timing.spread), 0.0)
                    vote = nearness * (min(verdicts.sigmas[at], LOUDEST_SIGMAS) ** 2 - 1)
                    votes, moments = votes + vote, moments + vote * verdicts.time[at]
    if not largest(votes) > CHANCE_VOTE * voters + VOTE_SPREAD * np.sqrt(voters):
        return np.nan
    winner = float(lane(moments, first_of(votes >= largest(votes))) / largest(votes))
    if largest(where(magnitude(times - winner) > 1.5 * timing.spread, votes, 0.0)) > RUNNER_UP * largest(votes):
        return np.nan
    return winner if abs(winner - time) > timing.spread else np.nan  # at the glare's own time they share its error


@helper
def _most_glared(verdicts: Verdicts, row: int, col: int) -> tuple[int, int, int]:
    echo = 0
    for other in range(1, verdicts.glare.shape[0]):
        echo = other if verdicts.glare[other, row, col] > verdicts.glare[echo, row, col] else echo
    return echo, row, col


@helper
def _excess(
    measured: Measured, verdicts: Verdicts, row: int, first: int, last: int, time: float
) -> tuple[float, float, float]:
    """Over the columns whose glare is near a time: the mean share of light beyond it, its variance, and its delay."""
    weights = excess = delay = 0.0
    for col in range(max(first, 0), min(last + 1, COLS)):
        at = _most_glared(verdicts, row, col)
        glare = verdicts.glare[at]
        if glare > 0 and abs(verdicts.glare_time[at] - time) < 2:
            weight = (glare / max(measured.error[at], 1e-3 * glare)) ** 2
            weights, excess = weights + weight, excess + weight * (measured.flux[at] / glare - 1)
            delay += weight * measured.flux[at] / glare * (measured.time[at] - verdicts.glare_time[at])
    variance = 1 / max(weights, 1e-6)
    return excess * variance, variance, delay * variance


@helper
def _wall(timing: Timing, verdicts: Verdicts, row: int, first: int, time: float) -> tuple[float, float]:
    """The time and flux of the clearest surface well behind a time, in the columns of one side; 0 if there is none."""
    wall_time, flux, most = 0.0, 0.0, CLEAR_SIGMAS
    for col in range(max(first, 0), min(first + SIDE_COLS, COLS)):
        for echo in range(verdicts.flux.shape[0]):
            at = (echo, row, col)
            if (
                verdicts.sigmas[at] > most
                and verdicts.flux[at] < BRIGHT
                and verdicts.time[at] > time + 2 * timing.reach
            ):
                wall_time, flux, most = verdicts.time[at], verdicts.flux[at], verdicts.sigmas[at]
    return wall_time, flux


@helper
def _wall_is_absent(
    frame: Counts, timing: Timing, measured: Measured, verdicts: Verdicts, row: int, col: int, time: float, flux: float
) -> bool:
    """It must have had a window to show in, and not merely be too faint there to be sure of."""
    faintest = np.inf
    for echo in range(verdicts.flux.shape[0]):
        at = (echo, row, col)
        faintest = min(faintest, measured.counts[at])
        if abs(verdicts.time[at] - time) < timing.reach and verdicts.flux[at] > 0.4 * flux:
            return False
    return faintest < flux * frame.shots


@helper
def _fill(
    frame: Counts,
    timing: Timing,
    measured: Measured,
    verdicts: Verdicts,
    row: int,
    left: int,
    right: int,
    blinded: int,
    out: Estimate,
) -> None:
    """The hole is between two columns, and has a blinded one."""
    glare_m = out.blinded_range_m[row, blinded]
    time = glare_m / timing.m_per_bin + timing.zero
    left_time, left_flux = _wall(timing, verdicts, row, left + 1 - SIDE_COLS, time)
    right_time, right_flux = _wall(timing, verdicts, row, right, time)
    if not abs(left_time - right_time) < SIDES_AGREE * (min(left_time, right_time) - timing.zero):
        return
    wall_time, wall_flux, touching, touching_m = 0.5 * (left_time + right_time), min(left_flux, right_flux), 0, 0.0
    for col in range(left + 1, right):
        if np.isnan(out.range_m[row, col]) and not _wall_is_absent(
            frame, timing, measured, verdicts, row, col, wall_time, wall_flux
        ):
            return
        for near in range(max(row - 1, 0), min(row + 2, ROWS)):
            if (
                out.confidence[near, col] != np.float32(GUESS_CONFIDENCE)
                and _in_front(timing, out.range_m[near, col], glare_m)
                and not _is_ground(timing, out, near, left, right, glare_m)
            ):
                touching, touching_m = touching + 1, touching_m + out.range_m[near, col]
    range_m = (_vote(timing, verdicts, out, row, left, right, glare_m) - timing.zero) * timing.m_per_bin
    confidence = HOLE_CONFIDENCE
    if np.isnan(range_m) and 3 * touching >= right - left - 1:
        range_m = touching_m / touching
    elif np.isnan(range_m):
        inside, variance, delay = _excess(measured, verdicts, row, left + 1, right - 1, time)
        before, before_variance, early = _excess(measured, verdicts, row, left - SIDE_COLS, left - 1, time)
        after, after_variance, late = _excess(measured, verdicts, row, right + 1, right + SIDE_COLS, time)
        excess = inside - 0.5 * (before + after)
        if not excess > EXCESS_SIGMAS * np.sqrt(variance + 0.25 * (before_variance + after_variance) + GLARE_BUMPS**2):
            return
        delay = min(max((delay - 0.5 * (early + late)) / excess, -timing.reach), timing.reach)
        range_m, confidence = glare_m + delay * timing.m_per_bin, GUESS_CONFIDENCE
    for col in range(left + 1, right):
        if (
            np.isnan(out.range_m[row, col])
            and abs(out.blinded_range_m[row, col] - glare_m) < timing.spread * timing.m_per_bin
        ):
            _report(timing, measured, verdicts, row, col, range_m, confidence, out)
