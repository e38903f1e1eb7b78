"""Each echo as one pulse: `reference.measure`."""

from __future__ import annotations

import numpy as np

from ads6311.dsp.depth import Floats
from ads6311.dsp.fast.fit import Background, add_earlier, air_alone, budget, is_placed, new_background, refine, search
from ads6311.dsp.fast.light import Light, new_light, open_windows, put_in_order
from ads6311.dsp.fast.planes import BANDS, LIST, PLANE, STRIDE, Counts, Measured, Order, Queue, filled, pixel_of
from ads6311.dsp.fast.saturation import gauge, is_saturated
from ads6311.dsp.model import Conditions
from ads6311.dsp.parameters import Parameters
from ads6311.dsp.reference.fit import Fit
from ads6311.dsp.reference.light import NO_WINDOW
from ads6311.dsp.reference.measure import AIR_SIGMAS, PILED_FLUX, TAIL_WINDOWS
from ads6311.dsp.tables import Timing
from ads6311_core.geometry import BAND_ROWS, COLS
from ads6311_core.jit.kernels import claim, helper, kernel, routine
from ads6311_core.jit.lanes import (
    WIDTH,
    Lanes,
    Mask,
    anywhere,
    compress,
    load,
    minimum,
    put,
    ramp,
    splat,
    sqrt,
    store,
    take,
    vectors,
    where,
)


@kernel
def measure(
    queue: Queue,
    frame: Counts,
    now: Conditions,
    timing: Timing,
    p: Parameters,
    order: Order,
    out: Measured,
    seen: Floats,
) -> None:
    """Fill `order`, `out` and the flux of the echoes that may be sources."""
    places, saturated = np.empty(LIST, np.float32), np.empty(LIST, np.float32)
    while True:
        band = claim(queue)
        if band >= BANDS:
            return
        rows = range(band * BAND_ROWS, (band + 1) * BAND_ROWS)
        for row in rows:
            for left in range(0, COLS, WIDTH):
                put_in_order(frame, now.shots, timing, row, left, order)
        for echo in range(len(out.flux)):
            count = full = 0
            for row in rows:
                for left in range(0, COLS, WIDTH):
                    at = (echo, row, left)
                    store(out.flux, at, splat(0.0))
                    store(out.time, at, splat(0.0))
                    count += compress(places, (count,), load(order.start, at) < NO_WINDOW, ramp(row * STRIDE + left))
            for first in range(0, filled(places, count), WIDTH):
                place = load(places, (first,))
                to_gauge = _fit(frame, order, now, timing, p, echo, place, out) & (ramp(first) < count)
                full += compress(saturated, (full,), to_gauge, place)
            for first in range(0, filled(saturated, full), WIDTH):
                _gauge(frame, order, now, timing, p, echo, load(saturated, (first,)), out)
            for row in rows:
                for left in range(0, COLS, WIDTH):
                    at = (echo, row, left)
                    flux = load(out.flux, at)
                    store(
                        seen,
                        at,
                        where(load(out.sigmas, at) > p.source_sigmas, flux, 0.0) if anywhere(flux > 0.0) else flux,
                    )


@routine
def _open(
    frame: Counts,
    order: Order,
    now: Conditions,
    timing: Timing,
    p: Parameters,
    echo: int,
    place: Lanes,
    measured: Measured,
    w: Light,
    other: Background,
) -> None:
    """The windows, and the light of the air and of earlier echoes in them."""
    open_windows(frame, order, now, timing, p, echo, place, w)
    air_alone(now, place, w, other)
    for earlier in range(echo):
        at = place + earlier * PLANE
        flux = take(measured.flux, at)
        if anywhere(flux > 0.0):
            add_earlier(
                w, flux, take(measured.time, at), where(flux > 0.0, take(measured.more, at), 0.0), timing, p, other
            )
    budget(w.bins, splat(0.0), splat(p.time_std_bins), p, other)


@helper
def _fit(
    frame: Counts, order: Order, now: Conditions, timing: Timing, p: Parameters, echo: int, place: Lanes, out: Measured
) -> Mask:
    """Tells which are saturated."""
    w, other, fitted, at = new_light(frame), new_background(), vectors(), place + echo * PLANE
    _open(frame, order, now, timing, p, echo, place, out, w, other)
    excess = known_std = air = tails = steady = splat(0.0)
    for i in range(w.bins):
        excess += (w.light[i] - other.light[i]) * w.usable[i]
        known_std += other.gain_std[i] * w.usable[i]
        air, tails, steady = air + other.air[i], tails + other.tails[i], steady + w.steady[i]
    put(out.excess, at, excess)
    put(out.known_std, at, known_std)
    put(out.air, at, air)
    hint = excess > minimum(air, sqrt(air * air * p.air_std**2 + (air + steady) * (1 / now.shots)) * AIR_SIGMAS) - tails
    if not anywhere(hint):
        return hint
    found = search(w, other, timing, p, fitted)
    hint = hint & (found.sigmas > p.hint_sigmas)
    if not anywhere(hint):
        return hint
    fit = refine(w, fitted, other, found.flux, found.time, timing, p)
    piled = fit.flux > PILED_FLUX
    if anywhere(piled):
        again = refine(w, fitted, other, fit.flux, fit.time, timing, p)
        fit = Fit(
            where(piled, again.flux, fit.flux),
            where(piled, again.time, fit.time),
            where(piled, again.variance, fit.variance),
            where(piled, again.misfit, fit.misfit),
            where(piled, again.wider, fit.wider),
            where(piled, again.front, fit.front),
            where(piled, again.back, fit.back),
        )
    full = hint & is_saturated(w, fitted, fit, timing, p)
    put(out.flux, at, where(hint & is_placed(w, fit.time), fit.flux, 0.0))
    put(out.time, at, where(hint, fit.time, 0.0))
    put(out.flux_std, at, sqrt(fit.variance))
    put(out.sigmas, at, found.sigmas)
    put(out.noise_sigmas, at, found.noise_sigmas)
    put(out.saturated, at, where(full, 1.0, 0.0))
    put(out.wider, at, where(full, 0.0, fit.wider))
    put(out.front, at, fit.front)
    put(out.back, at, fit.back)
    put(out.more, at, splat(0.0))
    return full


@helper
def _gauge(
    frame: Counts, order: Order, now: Conditions, timing: Timing, p: Parameters, echo: int, place: Lanes, out: Measured
) -> None:
    w, other, at, count = (
        new_light(frame),
        new_background(),
        place + echo * PLANE,
        min(len(out.flux) - echo - 1, TAIL_WINDOWS),
    )
    later = (new_light(frame), vectors()), (new_light(frame), vectors())
    for index in range(count):
        open_windows(frame, order, now, timing, p, echo + 1 + index, place, later[index][0])
        air_alone(now, place, later[index][0], other)
        for i in range(w.bins):
            later[index][1][i] = other.air[i]
    _open(frame, order, now, timing, p, echo, place, out, w, other)
    gauged = gauge(w, other.light, later, count, take(now.white_flux, pixel_of(place)) * now.spread, timing, p)
    put(out.flux, at, gauged.flux)
    put(out.time, at, gauged.time)
    put(out.flux_std, at, gauged.flux_std)
    put(out.more, at, gauged.more)
