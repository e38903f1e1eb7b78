"""The pulse and the dead time, from one forward model of every rung of the ladder.

The logarithm of the pulse is a free curve. Dim rungs show its body. Bright ones fire every SPAD on its leading edge,
which they therefore magnify, and show its tail through the SPADs that re-arm.
"""

from dataclasses import dataclass, replace

import numpy as np

from ads6311.calibration.captures import Ladder
from ads6311.calibration.fit.bins import fit_bin_edges
from ads6311.calibration.fit.descent import descend
from ads6311.calibration.fit.rungs import (
    FIRST_GUESS,
    LONGEST_DEAD_NS,
    PULSE_STEP_NS,
    SHORTEST_DEAD_NS,
    Guess,
    Rungs,
    running_total,
)
from ads6311.calibration.gsf import hat_weights
from ads6311.calibration.spad.counting import STEPS_PER_BIN, Array, steady_light, undo_dead_time
from ads6311.calibration.timing import MOST_AFTERPULSE, DeadTime, Pulse
from ads6311_core.errors import CalibrationError

BEND = 0.1  # the usual change of the log pulse's rise from one knot to the next
# The leading edge begins and ends, and the tail begins, at these shares of the light.
FOOT_SHARE, EDGE_SHARE, TAIL_SHARE = 3e-6, 0.02, 0.995
TAIL_RATE = 0.02  # of its top: a long tail begins here, however much of the light it holds
FIRST_LIGHT, LAST_LIGHT = 1e-7, 1e-6  # shares of the light that are cut off: under a count from the brightest sign
PULSES_TOLERANCE = 0.05  # under the ninth that one dead SPAD costs
GOOD_MISFIT, WORST_MISFIT = 1.3, 10.0


@dataclass(frozen=True)
class LadderFit:
    pulse: Pulse
    dead_time: DeadTime
    misfit: float


def fit_ladder(ladder: Ladder, bin_edges: Array | None = None) -> LadderFit:
    """Fit the pulse and the dead time. The ladder's pixel has zero skew by definition.

    Without `bin_edges`, they are read from the ladder's own steady light.
    """
    bin_edges = fit_bin_edges(ladder) if bin_edges is None else bin_edges
    rungs = Rungs(ladder, bin_edges)
    if not rungs.clipped and abs((shots := rungs.count_shots(FIRST_GUESS)) / rungs.shots - 1) > PULSES_TOLERANCE:
        raise CalibrationError(
            f"The ladder states {ladder.pulses} pulses, but its brightest returns show "
            f"{ladder.pulses * shots / rungs.shots:.0f}. Correct its pulses, or take it on another pixel."
        )
    best, misfit = _fine_fit(rungs)
    if misfit > GOOD_MISFIT and bin_edges.any():
        # The edges are the whole array's. If they do not explain this pixel's sharpest returns, trust them less.
        rungs.edge_doubt = float(np.std(bin_edges))
        best, misfit = _fine_fit(rungs)
    if misfit > WORST_MISFIT:
        raise CalibrationError(
            f"No one pulse explains the ladder: it is off by {misfit:.0f} times its noise. "
            "Check its transmission and range_m, and that nothing else was in view."
        )
    arrived = best.arrived()
    first, last = np.searchsorted(arrived / arrived[-1], [FIRST_LIGHT, 1 - LAST_LIGHT])
    kept = arrived[first - 1 : last + 1] - arrived[first - 1]
    pulse = Pulse(start_ns=best.times_ns[first - 1], step_ns=PULSE_STEP_NS, arrived=kept / kept[-1])
    return LadderFit(pulse, best.dead_time, misfit)


def count_pulses(ladder: Ladder) -> int:
    """The pulses in one of the ladder's histograms, whatever `ladder.pulses` says."""
    rungs = Rungs(ladder, fit_bin_edges(ladder))
    shots_a_pulse = rungs.shots / ladder.pulses
    rungs.shots = rungs.count_shots(FIRST_GUESS)
    return max(round(rungs.count_shots(_rough_fit(rungs).dead_time) / shots_a_pulse), 1)


def _fine_fit(rungs: Rungs) -> tuple[Guess, float]:
    """The best guess, and its misfit."""
    rough = _rough_fit(rungs)
    knots_ns = _fine_knots(rough, rungs.bin_ns)
    log_rate = np.interp(knots_ns, rough.knots_ns, rough.log_rate)
    best = _refine(rungs, replace(rough, knots_ns=knots_ns, log_rate=log_rate))
    return best, float(np.sqrt(np.mean(rungs.residuals(best) ** 2)))


def _rough_fit(rungs: Rungs) -> Guess:
    """With a knot every half bin."""
    guesses = (
        _read_off(rungs, DeadTime(dead_ns=dead_ns, rearm_ns=FIRST_GUESS.rearm_ns))
        for dead_ns in np.geomspace(SHORTEST_DEAD_NS, LONGEST_DEAD_NS, 24)
    )
    return _refine(rungs, min(guesses, key=lambda guess: np.abs(rungs.residuals(guess)).sum()))


def _read_off(rungs: Rungs, dead_time: DeadTime) -> Guess:
    """A first pulse, straight from the counts."""
    light, armed = undo_dead_time(rungs.counts / rungs.shots, rungs.ambient / rungs.shots, dead_time, rungs.bin_ns)
    light -= steady_light(rungs.ambient / rungs.shots, dead_time, rungs.bin_ns)[:, None]
    left = armed - rungs.counts / rungs.shots
    # Bins that leave few shots armed depend too much on the guessed dead time.
    weight = (left > 0.5) * rungs.gain[:, None] ** 2 / (rungs.counts + 1)
    light, weight = light[:, rungs.first :] / rungs.gain[:, None], weight[:, rungs.first :] + 1e-30
    middles_ns = rungs.edges_ns[STEPS_PER_BIN // 2 :: STEPS_PER_BIN, rungs.range_of].T
    knots_ns = np.arange(rungs.edges_ns.min(), rungs.edges_ns.max() + rungs.bin_ns, rungs.bin_ns / 2, dtype=float)
    near = hat_weights(knots_ns, middles_ns.ravel()) + 1e-12
    rate = (weight * light).ravel() @ near / (weight.ravel() @ near) / rungs.bin_ns
    rate = np.maximum(rate, 1 / rungs.shots)
    late = np.flatnonzero(np.cumsum(rate) > TAIL_SHARE * rate.sum())[0]
    keep = (np.arange(len(rate)) <= late) | ((len(rate) - 1 - np.arange(len(rate))) % 4 == 0)
    return Guess(knots_ns[keep], np.log(rate[keep]), dead_time)


def _refine(rungs: Rungs, start: Guess) -> Guess:
    """The best guess with these knots."""
    knots = len(start.knots_ns)
    gaps = np.diff(start.knots_ns)
    bends = np.diff(np.diff(np.eye(knots), axis=0) / gaps[:, None], axis=0)
    bends *= np.minimum(gaps[1:], gaps[:-1])[:, None] / BEND
    hats = hat_weights(start.knots_ns, start.times_ns)
    # Off their limits, where the fit would see no slope.
    afterpulse, leak = start.dead_time.afterpulse + 1e-4, start.leak + 1e-4
    extras = [np.log(start.dead_time.dead_ns), np.log(start.dead_time.rearm_ns), start.falloff, afterpulse, leak]
    bends = np.pad(bends, ((0, 0), (0, len(extras))))

    def unpack(x: Array) -> Guess:
        dead_ns, rearm_ns = np.clip(np.exp(np.minimum(x[knots : knots + 2], 10)), 0.01, LONGEST_DEAD_NS)
        return Guess(
            start.knots_ns,
            np.minimum(x[:knots], 30),
            DeadTime(dead_ns=dead_ns, rearm_ns=rearm_ns, afterpulse=min(abs(x[knots + 3]), MOST_AFTERPULSE)),
            float(np.clip(x[knots + 2], -10, 10)),
            abs(x[knots + 4]),
        )

    def errors(x: Array) -> Array:
        return np.concatenate([rungs.residuals(unpack(x))[:, 0], bends @ x])

    def jacobian(x: Array, nudge: float = 1e-6) -> Array:
        guess = unpack(x)
        rate = np.exp(np.interp(guess.times_ns, guess.knots_ns, guess.log_rate))
        columns = [rungs.residuals(guess, running_total(rate[:, None] * (1 + nudge * hats.astype(float))))]
        columns += [rungs.residuals(unpack(x + step)) for step in nudge * np.eye(len(x))[knots:]]
        return np.vstack([(np.hstack(columns) - rungs.residuals(guess)) / nudge, bends])

    return unpack(descend(errors, jacobian, np.concatenate([start.log_rate, extras])))


def _fine_knots(rough: Guess, bin_ns: float) -> Array:
    """Close on the leading edge, where the light grows tenfold in a fraction of a bin, and sparse in the tail."""
    arrived = rough.arrived()
    foot_ns, edge_ns, tail_ns = np.interp([FOOT_SHARE, EDGE_SHARE, TAIL_SHARE], arrived / arrived[-1], rough.times_ns)
    tail_ns = min(tail_ns, rough.knots_ns[rough.log_rate > rough.log_rate.max() + np.log(TAIL_RATE)][-1])
    knots = [max(rough.knots_ns[0], foot_ns - bin_ns)]
    while knots[-1] < rough.knots_ns[-1]:
        gap_ns = bin_ns / 16 if knots[-1] < edge_ns else bin_ns / 3 + max(knots[-1] - tail_ns, 0) / 4
        knots.append(knots[-1] + min(gap_ns, 1.5 * bin_ns))
    return np.array(knots)
