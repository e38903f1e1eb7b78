"""The flux of a saturated return, from its tail.

Its leading edge hardly tells brighter from earlier, and light that comes after the last shot has fired does not show
in it at all. But the shots that re-arm see the tail of all of it.
"""

from __future__ import annotations

from ads6311.dsp.default.light import chance
from ads6311.dsp.default.state import Counts, Group, Measured
from ads6311.dsp.default.tables import EDGE_STEPS, LOOKUP_STEPS, Timing
from ads6311.dsp.default.window import Window
from ads6311_drivers.kernels import helper, routine
from ads6311_drivers.lanes import (
    Lanes,
    Mask,
    Vectors,
    clip,
    decay,
    load,
    logarithm,
    maximum,
    minimum,
    splat,
    store,
    take,
    vectors,
    where,
)

MAX_FLUX = 1e4
TAIL_ERROR = 0.2  # how well one pulse's fit predicts its light in another window
TAIL_SHAPE_ERROR = 0.1
STRONG_TAIL = 0.04  # of the shots: a fainter window may as well be a surface that glare is in front of
LEAST_COUNTS = 100.0  # fewer do not measure a tail to TAIL_ERROR


@routine
def gauge_tail(
    frame: Counts,
    timing: Timing,
    measured: Measured,
    at: Group,
    window: Window,
    tails: Vectors,
    share: Vectors,
    flux: Lanes,
    wanted: Mask,
) -> Mask:
    """Correct the strongest echoes by these windows, which hold `tails` and perhaps a pulse of that share and flux.

    Tells which of the windows a brighter tail explains.
    """
    weight, gain = vectors(), splat(1.0)
    for i in range(window.bins):
        counts = window.counts[i]
        vague = counts * TAIL_SHAPE_ERROR + window.unsure[i] * (counts / maximum(window.armed[i], 1.0))
        weight[i] = 1.0 / (counts + vague * vague + 1.0)
    for _ in range(3):
        match = power = splat(0.0)
        for i in range(window.bins):
            expected = _expected(window, i, tails[i] * gain)
            slope = (window.armed[i] - expected) * tails[i]
            match, power = match + weight[i] * slope * (window.counts[i] - expected), power + weight[i] * slope * slope
        gain = maximum(gain + match / maximum(power, 1e-6), gain * 0.3)
    as_tail = as_pulse = counted = predicted = splat(0.0)
    for i in range(window.bins):
        off = window.counts[i] - _expected(window, i, tails[i] * gain)
        as_tail += weight[i] * off * off
        off = window.counts[i] - _expected(window, i, tails[i] + share[i] * flux)
        as_pulse += weight[i] * off * off
        counted, predicted = counted + window.counts[i], predicted + window.armed[i] * tails[i]
    strong = counted > max(STRONG_TAIL * frame.shots, LEAST_COUNTS)
    raised: Mask = wanted & strong & (as_tail < as_pulse + window.bins) & (gain > 1 + TAIL_ERROR)
    lowered = wanted & (predicted > LEAST_COUNTS) & (predicted < frame.shots) & (gain < 1 - TAIL_ERROR)

    first = (0, at[1], at[2])
    old, error = load(measured.flux, first), load(measured.error, first)
    trust = where(raised, 1.0, where(lowered, error * error / (error * error + old * old * TAIL_ERROR**2), 0.0))
    new = where(raised, minimum(old * gain, MAX_FLUX), old * decay(maximum((0.0 - logarithm(gain)) * trust, 0.0)))
    changed = raised | lowered
    later = _edge(timing, new) - _edge(timing, old)
    store(measured.flux, first, where(changed, new, old))
    store(measured.time, first, load(measured.time, first) + where(changed, later, 0.0))
    store(measured.error, first, where(raised, new * TAIL_ERROR, where(changed, minimum(error, new * TAIL_ERROR), error)))
    return raised


@helper
def _expected(window: Window, i: int, light: Lanes) -> Lanes:
    return window.armed[i] * chance(light + window.afterglow[i] + window.daylight)


@helper
def _edge(timing: Timing, flux: Lanes) -> Lanes:
    edge: Lanes = take(timing.edge_by_flux, clip(logarithm(maximum(flux, 1.0)) * EDGE_STEPS, 0.0, LOOKUP_STEPS - 1))
    return edge
