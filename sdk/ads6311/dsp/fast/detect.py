"""What is left of each echo, and the evidence that it is a surface: `reference.detect`."""

from __future__ import annotations

from ads6311.dsp.depth import Floats
from ads6311.dsp.fast.fit import add_earlier, air_alone, budget, is_placed, new_background, refine, search
from ads6311.dsp.fast.light import ORIGIN, new_light, open_windows
from ads6311.dsp.fast.planes import PLANE, STRIDE, Counts, Detected, Glare, Measured, Order, Run, fetch, filled, read
from ads6311.dsp.fast.saturation import edge_time, is_saturated
from ads6311.dsp.fast.spread import Slices, in_bins
from ads6311.dsp.model import Conditions
from ads6311.dsp.parameters import Parameters
from ads6311.dsp.reference.detect import (
    ABOVE_FOOT,
    FOOT_STDS,
    LITTLE_GLARE,
    MOST_GAUGE_STD,
    MOST_SHIFT_BINS,
    OPEN_SIGMAS,
    SHAPE_COUNTS,
)
from ads6311.dsp.tables import SEGMENTS, Timing
from ads6311_core.geometry import BAND_ROWS, COLS
from ads6311_core.jit.kernels import helper, routine
from ads6311_core.jit.lanes import (
    WIDTH,
    Lanes,
    Mask,
    absolute,
    anywhere,
    clip,
    compress,
    load,
    maximum,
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


@routine
def detect(
    channel: int,
    frame: Counts,
    order: Order,
    now: Conditions,
    timing: Timing,
    p: Parameters,
    measured: Measured,
    glare: Glare,
    room: Slices,
    places: Floats,
    pixels: Floats,
    out: Detected,
) -> None:
    """(12) For one band. `places` and `pixels` are room for two lists."""
    rows, echoes = now.bands.rows, len(measured.flux)
    for slot in range(BAND_ROWS):
        for segment in range(SEGMENTS):
            row, left, open_to = rows[channel, segment, slot], segment * WIDTH, splat(0.0)
            for echo in range(echoes * (row >= 0) - 1, -1, -1):
                at = (echo, row, left)
                flux, time = load(measured.flux, at), load(measured.time, at)
                if anywhere(flux > 0.0):
                    fetch(
                        (measured.sigmas, measured.noise_sigmas, measured.flux_std, measured.saturated),
                        echo,
                        row + 1,
                        left,
                    )
                    fetch(out, echo, row + 1, left)
                    plain = _by_flux(p, measured, glare, at, out)
                    open_to = maximum(open_to, where(plain & (load(out.sigmas, at) > OPEN_SIGMAS), time, 0.0))
                    glared = (load(out.sigmas, at) < p.hint_sigmas) | (load(out.flux, at) < flux * p.through_share)
                    seen_through = (time < open_to) & (glared | (time < timing.zero + 2 * timing.std))
                    if timing.lead > FOOT_STDS * timing.std:
                        seen_through = seen_through | (flux < _foot_flux(measured, timing, at) * ABOVE_FOOT)
                    store(out.sigmas, at, where(seen_through, 0.0, load(out.sigmas, at)))
                    # `layer` is not needed yet, and meanwhile marks those that are to be searched.
                    store(out.layer, at, where((flux > SHAPE_COUNTS / now.shots) & ~plain & ~seen_through, 1.0, 0.0))
    for echo in range(echoes):
        count = 0
        for slot in range(BAND_ROWS):
            for segment in range(SEGMENTS):
                at = (echo, rows[channel, segment, slot], segment * WIDTH)
                if at[1] >= 0 and anywhere(load(measured.flux, at) > 0.0):
                    unclear = load(out.layer, at) > 0.0
                    compress(pixels, (count,), unclear, ramp(slot * COLS + at[2]))
                    count += compress(places, (count,), unclear, ramp(at[1] * STRIDE + at[2]))
        for first in range(0, filled(places, filled(pixels, count)), WIDTH):
            _by_bins(
                frame,
                order,
                now,
                timing,
                p,
                measured,
                glare,
                room,
                echo,
                load(places, (first,)),
                load(pixels, (first,)),
                out,
            )
        for slot in range(BAND_ROWS):
            for segment in range(SEGMENTS):
                at = (echo, rows[channel, segment, slot], segment * WIDTH)
                if at[1] < 0:
                    continue
                flux = sigmas = splat(0.0)
                seen = load(measured.flux, at)
                if anywhere(seen > 0.0):
                    flux, time, sigmas = load(out.flux, at), load(out.time, at), load(out.sigmas, at)
                    hint = (sigmas > p.hint_sigmas) & (seen > 0.0) & (time > timing.zero)
                    store(out.left, at, maximum(flux, seen - load(glare.flux, at) / maximum(load(glare.gain, at), 1.0)))
                    store(
                        out.time, at, where(load(out.noise_sigmas, at) > p.hint_sigmas, time, load(measured.time, at))
                    )
                    store(out.layer, at, splat(0.0))
                    flux, sigmas = where(hint, flux, 0.0), where(hint, sigmas, 0.0)
                store(out.flux, at, flux)
                store(out.sigmas, at, sigmas)


@helper
def _foot_flux(measured: Measured, timing: Timing, at: Run) -> Lanes:
    foot, share = splat(0.0), vectors()
    for echo in range(at[0] + 1, len(measured.flux)):
        flux = load(measured.flux, (echo, at[1], at[2]))
        early = where(flux > 0.0, load(measured.time, at) - load(measured.time, (echo, at[1], at[2])), 0.0)
        read(timing.pulse, early - 2.0, 4, share)
        foot += where(early < -FOOT_STDS * timing.std, (share[0] + share[1] + share[2] + share[3]) * flux, 0.0)
    return foot * (1 / (4 * timing.peak_share))


@helper
def _by_flux(p: Parameters, measured: Measured, glare: Glare, at: Run, out: Detected) -> Mask:
    """Tells which echoes that settles."""
    there, saturated = load(measured.flux, at) > 0.0, load(measured.saturated, at) > 0.0
    per_flux, other = 1.0 / maximum(load(measured.flux, at), 1e-9), load(glare.flux, at)
    flux = maximum(load(measured.flux, at) - other, 0.0)
    share, alone, in_noise = (
        maximum(flux * per_flux, 1e-3),
        maximum(load(measured.sigmas, at), 1e-3),
        maximum(load(measured.noise_sigmas, at), 1e-3),
    )
    noise_sigmas = maximum(in_noise * share / sqrt((1.0 - share) * (1 / p.own_noise) + 1.0), 1e-3)
    gauge_std = where(
        saturated, clip(load(measured.flux_std, at) * per_flux, p.saturated_std, MOST_GAUGE_STD) * other * per_flux, 0.0
    )
    std, known = load(glare.std, at) * per_flux, maximum(1.0 / (alone * alone) - 1.0 / (in_noise * in_noise), 0.0)
    sigmas = 1.0 / sqrt(
        1.0 / (noise_sigmas * noise_sigmas) + (std * std + gauge_std * gauge_std + known) / (share * share)
    )
    shift = where(
        saturated, 0.0, (load(measured.time, at) - load(glare.time, at)) * minimum((1.0 - share) / share, 1.0)
    )
    store(out.flux, at, flux)
    store(out.time, at, load(measured.time, at) + shift)
    store(out.sigmas, at, sigmas)
    store(out.noise_sigmas, at, noise_sigmas)
    picked: Mask = there & (
        (absolute(shift) < MOST_SHIFT_BINS) & (share > where(sigmas > p.surface_sigmas, 0.5, 1 - LITTLE_GLARE))
    )
    return picked


@helper
def _by_bins(
    frame: Counts,
    order: Order,
    now: Conditions,
    timing: Timing,
    p: Parameters,
    measured: Measured,
    glare: Glare,
    room: Slices,
    echo: int,
    place: Lanes,
    pixel: Lanes,
    out: Detected,
) -> None:
    w, other, fitted, at = new_light(frame), new_background(), vectors(), place + echo * PLANE
    open_windows(frame, order, now, timing, p, echo, place, w)
    air_alone(now, place, w, other)
    for earlier in range(echo):
        before = place + earlier * PLANE
        flux = take(measured.flux, before)
        if anywhere(flux > 0.0):
            time, more = take(measured.time, before), where(flux > 0.0, take(measured.more, before), 0.0)
            twice = where(
                (flux > 0.0) & (w.span[ORIGIN] - time < timing.trail), minimum(take(glare.flux, before), flux), 0.0
            )
            add_earlier(w, flux - twice, time, more, timing, p, other)
    in_bins(room, pixel, w.span[ORIGIN] - take(glare.delay, at), take(glare.gain, at), w, timing, other.glare)
    relative = minimum(take(glare.std, at) / maximum(take(glare.flux, at), 1e-9), 1.0)
    budget(w.bins, relative, take(glare.time_std, at), p, other)
    found = search(w, other, timing, p, fitted)
    fit = refine(w, fitted, other, found.flux, found.time, timing, p)
    own, when, full, flux = fit.flux, fit.time, is_saturated(w, fitted, fit, timing, p), take(out.flux, at)
    if anywhere(full):
        own = where(full, maximum(own, flux), own)
        when = where(full, edge_time(w, fitted, own, timing), when)
    evidence = where(full | is_placed(w, when), found.sigmas, 0.0) / sqrt(
        maximum(found.strain * (1 / p.most_strain), 1.0)
    )
    better = (evidence > take(out.sigmas, at)) | ~(take(measured.saturated, at) > 0.0)
    put(out.flux, at, where(better, own, flux))
    put(out.time, at, where(better, when, take(out.time, at)))
    put(out.sigmas, at, where(better, evidence, take(out.sigmas, at)))
    put(out.noise_sigmas, at, where(better, found.noise_sigmas, take(out.noise_sigmas, at)))
