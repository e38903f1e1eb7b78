"""Pulses of light, bin by bin, for a group of echoes. Index i of `Vectors` is bin i of each echo's window."""

from __future__ import annotations

from ads6311.dsp.default.state import Group, Pulses
from ads6311.dsp.default.tables import PHASES, SHAPE_BINS, Shape, Timing
from ads6311_core.jit.kernels import helper, routine
from ads6311_core.jit.lanes import (
    Lanes,
    Mask,
    Vectors,
    anywhere,
    clip,
    decay,
    floor,
    load,
    maximum,
    splat,
    take_runs,
    vectors,
    where,
)


@helper
def chance(light: Lanes) -> Lanes:
    """1 - exp(-light), which must keep its precision in the dark."""
    faint = light * (1.0 - light * (0.5 - light * (1 / 6)))
    return where(light < 0.1, faint, 1.0 - decay(light)) if anywhere(light >= 0.1) else faint


@routine
def read_shape(shape: Shape, offset: Lanes, bins: int, out: Vectors) -> Lanes:
    """A shape in the bins from `offset` on. Gives the nearest offset in its table, which is the one that was read."""
    steps = floor(clip((offset - shape.first) * PHASES + 0.5, 0.0, (shape.table.shape[1] - SHAPE_BINS) * PHASES))
    whole = floor(steps * (1 / PHASES))
    take_runs(shape.table, (steps - whole * PHASES) * shape.table.shape[1] + whole, bins, out)
    return steps * (1 / PHASES) + shape.first


@helper
def add_shape(shape: Shape, offset: Lanes, flux: Lanes, bins: int, light: Vectors) -> None:
    share = vectors()
    read_shape(shape, offset, bins, share)
    for i in range(bins):
        light[i] = light[i] + share[i] * flux


@helper
def pulse(timing: Timing, offset: Lanes, bins: int, share: Vectors, later: Vectors) -> None:
    """A pulse's share in bins that start `offset` after its middle, and how that changes as it comes later."""
    rest = clip(read_shape(timing.pulse, offset, bins, share) - offset, -1 / PHASES, 1 / PHASES)
    read_shape(timing.later, offset, bins, later)
    for i in range(bins):
        share[i] = maximum(share[i] + later[i] * rest, 0.0)


@helper
def clear(light: Vectors, bins: int) -> None:
    for i in range(bins):
        light[i] = splat(0.0)


@helper
def summed(values: Vectors, first: int, last: int) -> Lanes:
    amount = splat(0.0)
    for i in range(first, last):
        amount = amount + values[i]
    return amount


@helper
def near_peak(timing: Timing, row: int, left: int, origin: Lanes, wanted: Mask, bins: int, light: Vectors) -> bool:
    """Set `light` to that of the false near-range peak. Tells whether there is any."""
    clear(light, bins)
    near: bool = anywhere(wanted & (origin < timing.near_end))
    if near:
        add_shape(timing.near, origin, load(timing.near_flux, (row, left)), bins, light)
    return near


@helper
def own_light(
    timing: Timing, pulses: Pulses, at: Group, origin: Lanes, wanted: Mask, bins: int, light: Vectors
) -> None:
    """Set `light` to what the pixels' other pulses and the near-range peak put into these windows."""
    echo, row, left = at
    near_peak(timing, row, left, origin, wanted, bins, light)
    for other in range(pulses.flux.shape[0]):
        flux, offset = load(pulses.flux, (other, row, left)), origin - load(pulses.time, (other, row, left))
        if other != echo and anywhere(wanted & (flux > 0.0) & (offset > -bins - timing.lead) & (offset < timing.trail)):
            add_shape(timing.pulse, offset, flux, bins, light)
