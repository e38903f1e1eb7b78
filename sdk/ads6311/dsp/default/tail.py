"""The flux of a saturated return, from its tail.

Its leading edge hardly tells brighter from earlier, and light that comes after the last shot has fired does not show
in it at all. But the shots that re-arm see the tail of all of it.
"""

from __future__ import annotations

from ads6311.dsp.default.light import chance, pulse
from ads6311.dsp.default.state import Counts, Group, Measured
from ads6311.dsp.default.tables import EDGE_STEPS, LOOKUP_STEPS, Timing
from ads6311.dsp.default.window import Window
from ads6311_core.jit.kernels import helper, routine
from ads6311_core.jit.lanes import (
    Lanes,
    Mask,
    Vectors,
    anywhere,
    clip,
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
LAG_BINS = 0.5  # the usual lag of a return behind what its leading edge says
STEPS = 4
STRONG_TAIL = 0.04  # of the shots: a fainter window may as well be a surface that glare is in front of
SURELY_SATURATED = 8.0  # behind less flux, a surface gets the benefit of the doubt; behind more, the tail does
MOST_TAIL, SURELY_SHEETING = 0.72, 60.0  # of the shots; photons a shot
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
    first, weight, rest, own, later = (0, at[1], at[2]), vectors(), vectors(), vectors(), vectors()
    old, error, offset = (
        load(measured.flux, first),
        load(measured.error, first),
        window.origin - load(measured.time, first),
    )
    pulse(timing, offset, window.bins, own, later)
    as_pulse = counted = predicted = splat(0.0)
    for i in range(window.bins):
        counts, rest[i] = window.counts[i], maximum(tails[i] - own[i] * old, 0.0)
        vague = counts * TAIL_SHAPE_ERROR + window.unsure[i] * (counts / maximum(window.armed[i], 1.0))
        weight[i], off = 1.0 / (counts + vague * vague + 1.0), counts - _expected(window, i, tails[i] + share[i] * flux)
        as_pulse += weight[i] * off * off
        counted, predicted = (
            counted + counts - _expected(window, i, rest[i]),
            predicted + window.armed[i] * own[i] * old,
        )
    strong: Mask = wanted & (counted > max(STRONG_TAIL * frame.shots, LEAST_COUNTS))
    # What fires nearly every shot again is a second reflector, unless the first is surely bright enough to do so.
    strong = strong & ((counted < MOST_TAIL * frame.shots) | (old > SURELY_SHEETING))
    foreseen = wanted & (predicted > LEAST_COUNTS) & (predicted < frame.shots)
    if not anywhere(strong | foreseen):
        return strong

    # Gauss-Newton in ln flux, and in the return's lag behind its leading edge, which may be that of glare.
    new, lag, as_tail = clip(old * counted / maximum(predicted, 1.0), old * 0.3, MAX_FLUX), splat(0.0), splat(0.0)
    for _ in range(STEPS):
        pulse(timing, offset - (_edge(timing, new) - _edge(timing, old) + lag), window.bins, own, later)
        ff, ft, tt, f, t = splat(1e-3), splat(0.0), splat(LAG_BINS**-2), splat(0.0), lag * -(LAG_BINS**-2)
        as_tail = lag * lag * LAG_BINS**-2
        for i in range(window.bins):
            expected = _expected(window, i, rest[i] + own[i] * new)
            gain, off = (window.armed[i] - expected) * new, window.counts[i] - expected
            by_flux, by_time = gain * own[i], gain * later[i]
            ff, ft = ff + weight[i] * by_flux * by_flux, ft + weight[i] * by_flux * by_time
            f, t = f + weight[i] * by_flux * off, t + weight[i] * by_time * off
            tt, as_tail = tt + weight[i] * by_time * by_time, as_tail + weight[i] * off * off
        delay = clip((ff * t - ft * f) / (ff * tt - ft * ft), maximum(0.0 - lag, -1.0), 1.0)
        grow = clip((f - ft * delay) / ff, -1.0, 1.0)
        new, lag = minimum(new * (2.0 + grow) / (2.0 - grow), MAX_FLUX), lag + delay

    explained = strong & (as_tail < as_pulse + maximum(old - SURELY_SATURATED, 0.0))
    raised: Mask = explained & ((new > old * (1 + TAIL_ERROR)) | (lag > LAG_BINS))
    gauged = explained | (foreseen & (new < old * (1 + TAIL_ERROR)) & (lag < LAG_BINS))
    trust = where(raised, 1.0, error * error / (error * error + old * old * TAIL_ERROR**2))
    new = where(gauged, old + (new - old) * trust, old)
    store(measured.by_tail, first, where(gauged, new, load(measured.by_tail, first)))
    delay = where(gauged, _edge(timing, new) - _edge(timing, old) + where(raised, lag, 0.0), 0.0)
    store(measured.flux, first, new)
    store(measured.time, first, load(measured.time, first) + delay)
    store(
        measured.error, first, where(raised, new * TAIL_ERROR, where(gauged, minimum(error, new * TAIL_ERROR), error))
    )
    return raised


@helper
def _expected(window: Window, i: int, light: Lanes) -> Lanes:
    return window.armed[i] * chance(light + window.afterglow[i] + window.daylight)


@helper
def _edge(timing: Timing, flux: Lanes) -> Lanes:
    edge: Lanes = take(timing.edge_by_flux, clip(logarithm(maximum(flux, 1.0)) * EDGE_STEPS, 0.0, LOOKUP_STEPS - 1))
    return edge
