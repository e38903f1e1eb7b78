"""From mean light to counts: shot noise, dead time, re-arming and 12-bit bins.

Each bin is a binomial trial of the shots that are still armed. After the last return, faint steady light
hardly uses up any, so there the sampler jumps from one photon to the next. Echo mode and histogram mode both use it.
"""

import math
import threading
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ads6311_core.geometry import MAX_COUNT
from ads6311_core.jit.kernels import helper, kernel
from ads6311_core.jit.lanes import (
    WIDTH,
    Lanes,
    anywhere,
    floor,
    lane,
    load,
    log,
    maximum,
    minimum,
    splat,
    store,
    store_whole,
    uniform,
    where,
)
from ads6311_sim.chip.chance import binomial, chance_of, start_streams
from ads6311_sim.optics.blocks import by_pixel, scratch
from ads6311_sim.optics.light import Light
from ads6311_sim.optics.roll import Roll
from ads6311_sim.optics.unit import BIN_PERIOD, DeadTime, Unit

_FAINT_PHOTONS = 0.2  # in a bin, over all shots: up to here, four terms of a logarithm tell whether one fires
_SPARSE_PHOTONS = 1.0  # above this, a draw for each bin is cheaper than one for each photon
_FORGOTTEN_REARMS = 12  # after this many re-arm times, 6 in a million shots are still waiting
# How many shots re-arm is drawn only while this share of them waits and a bin this bright is still to come. Otherwise
# their mean number does, which leaves out some 2 % of the variance of a later bin at most.
_FEW_WAITING = 0.02
_BRIGHT_FLUX = 0.02
# While under this share of the shots is dead, and one shot is no larger a share, only their mean number is lost.
_HARDLY_DEAD = 2e-3
_NEVER_SUBNORMAL = 1e-12  # added to a number that decays for ever, as some processors are slow on the smallest floats
_SPAD_ROLLS = 1 << 48  # added to a roll's number, for the noise of the SPADs that are drawn one by one

Counts = NDArray[np.uint16]

_kept = threading.local()  # fresh memory for each roll would cost as much as drawing it


class Recovery(NamedTuple):
    """The dead time on the grid of bins."""

    blind_bins: int
    """The first bin, counted from the one in which a shot fired, in which it may be armed again."""
    first_chance: float
    """That it is armed in that first bin."""
    chance: float
    """That it re-arms in each later bin."""
    lost_bins: float
    """The mean time that a count costs."""
    afterpulse: float
    """How often a shot that re-arms fires again at once, with no light."""
    memory_bins: int
    """After which it is surely armed."""

    @classmethod
    def of(cls, dead_time: DeadTime, bin_ns: float) -> "Recovery":
        dead, rearm = dead_time.dead_ns / bin_ns, dead_time.rearm_ns / bin_ns
        chance = 1 - math.exp(-1 / max(rearm, 0.1))
        # This keeps the mean time lost, of which half a bin falls in the bin that fired.
        blind = max(dead + rearm + 0.5 - (1 - chance) / chance, 1.0)
        first, memory = chance * (1 - blind % 1), int(blind + 2 + _FORGOTTEN_REARMS * rearm)
        return cls(int(blind), first, chance, dead + rearm, float(dead_time.afterpulse), memory)


def draw_histograms(light: Light, roll: Roll, unit: Unit, number: int, first_bin: int, bins: int) -> NDArray[np.uint16]:
    """[blocks, bins, 16]: the counts of the unit's roll with that number, good until this thread's next call."""
    recovery, blocks = Recovery.of(unit.dead_time, roll.aim.bin_ns), len(light.pulsed)
    if len(getattr(_kept, "counts", ())) < (size := blocks * bins * WIDTH):
        _kept.counts = np.empty(size, np.uint16)
    out: NDArray[np.uint16] = _kept.counts[:size].reshape(blocks, bins, WIDTH)
    end = max(min(first_bin + bins, math.ceil(roll.aim.period_ns / roll.aim.bin_ns - 1e-6)), first_bin)
    counts, key = scratch(recovery.blind_bins + recovery.memory_bins + end), np.empty(2 * WIDTH, np.uint32)
    widths = np.roll(np.array(unit.bin_widths, np.float32), -first_bin)

    def draw(pulsed: NDArray[np.float32], steady: NDArray[np.float32], shots: int, number: int, into: Counts) -> None:
        _draw(pulsed, light.first_bin, steady, widths, shots, recovery, unit.seed, number, first_bin, key, counts, into)

    draw(light.pulsed, light.background, roll.shots, number, out)
    if light.apart:
        (pixels, pulsed), spads = light.apart, len(roll.aim.spads)
        each = np.empty((len(pulsed), bins, WIDTH), np.uint16)
        steady = np.resize(light.background[pixels].repeat(spads), len(pulsed) * WIDTH)
        draw(pulsed, steady, roll.pulses, number + _SPAD_ROLLS, each)
        summed = by_pixel(each)[: len(pixels) * spads].reshape(len(pixels), spads, bins).sum(axis=1, dtype=np.uint16)
        out[pixels // WIDTH, :, pixels % WIDTH] = np.minimum(summed, MAX_COUNT)
    return out


@helper
def _photon_by_photon(
    rate: Lanes, widths: NDArray[np.float32], start: int, end: int, key: NDArray[np.uint32], out: Counts
) -> None:
    """Add Poisson counts, `rate` a mean bin, to `out` [bins, 16] from `start` up to `end`."""
    time, gap, draws = splat(start), 1.0 / maximum(rate, 1e-12), 0
    while anywhere(time < end):
        draws -= 1  # the bins use the numbers from 0 up
        time = minimum(time + gap * maximum(0.0 - log(uniform(key, draws)), 0.0), end)
        place = floor(time * (1 / BIN_PERIOD)) * BIN_PERIOD
        left = time - place
        for phase in range(BIN_PERIOD - 1):
            left = left - widths[phase]
            place = place + where(left < 0.0, 0.0, 1.0)
        place, counted = minimum(maximum(place, start), end - 1), where(time < end, 1.0, 0.0)
        for side in range(WIDTH):
            out[np.uint64(np.int32(lane(place, side))), side] += np.int32(lane(counted, side))


@kernel
def _draw(
    pulsed: NDArray[np.float32],
    lit_from: int,
    background: NDArray[np.float32],
    widths: NDArray[np.float32],
    shots: int,
    recovery: Recovery,
    seed: int,
    number: int,
    first_bin: int,
    key: NDArray[np.uint32],
    counts: NDArray[np.float32],
    out: NDArray[np.uint16],
) -> None:
    """out[b] ~ Binomial(armed shots, 1 - exp(-light[first_bin + b] * widths[b % 4])), clipped.

    `key` and `counts` are scratch.
    """
    # SPADs run freely, so steady light has used up some shots before bin 0.
    zero = recovery.blind_bins + recovery.memory_bins
    lit_from += zero
    for block in range(len(out)):
        start_streams(seed, number, block, key)
        steady = load(background, (WIDTH * block,))
        dead = steady * recovery.lost_bins
        faint = not anywhere(maximum(dead, steady * shots * (_HARDLY_DEAD / _SPARSE_PHOTONS)) > _HARDLY_DEAD)
        faint = faint and shots * _HARDLY_DEAD >= 1 and recovery.afterpulse == 0
        start, drawn = zero - int(recovery.lost_bins) - 1 if faint else recovery.blind_bins, len(counts)
        for now in range(start):
            store(counts, (now, 0), splat(0.0))
        bright_to = lit_to = lit_from + pulsed.shape[1]
        while bright_to > lit_from and not anywhere(load(pulsed, (block, bright_to - 1 - lit_from, 0)) > _BRIGHT_FLUX):
            bright_to -= 1
        if anywhere(steady > _BRIGHT_FLUX):
            bright_to = len(counts)
        ceiling = uniform(key, 0) * 0.99 + shots  # rounds a mean number of waiting shots at random
        blind = waiting = rearmed = splat(0.0)
        for now in range(start, len(counts)):
            flux = steady
            if lit_from <= now < lit_to:
                flux = flux + load(pulsed, (block, now - lit_from, 0))
            elif faint and now >= lit_to and not anywhere(blind + waiting > _HARDLY_DEAD * shots):
                drawn = now
                break
            flux = flux * widths[(now - zero - first_bin) % BIN_PERIOD]
            armed = maximum(floor(ceiling - waiting) - blind, 0.0)
            mean, draw = armed * flux + rearmed * recovery.afterpulse, uniform(key, 3 * now)
            # Nearly every bin gets one photon or none. Two or more have a chance below mean^2 / 2.
            if anywhere((mean * mean > draw + draw) | (mean > _FAINT_PHOTONS)):
                count = binomial(armed, chance_of(mean / maximum(armed, 1.0)), draw)
            else:
                count = where(mean > draw * (1.0 + draw * (1 / 2 + draw * (1 / 3 + draw * 0.29))), 1.0, 0.0)
            store(counts, (now, 0), count)
            woken = load(counts, (now + 1 - recovery.blind_bins, 0))
            blind, rearmed = blind - woken + count, waiting + woken
            waiting = waiting * (1 - recovery.chance) + (woken * (1 - recovery.first_chance) + _NEVER_SUBNORMAL)
            if now < bright_to and anywhere(rearmed > _FEW_WAITING * shots):
                whole = floor(rearmed - woken)
                waiting = (rearmed - woken - whole) * (1 - recovery.chance)
                waiting = waiting + binomial(whole, splat(1 - recovery.chance), uniform(key, 3 * now + 1))
                waiting = waiting + binomial(woken, splat(1 - recovery.first_chance), uniform(key, 3 * now + 2))
            rearmed = rearmed - waiting
        drawn = max(drawn - zero - first_bin, 0)
        for index in range(drawn):
            store_whole(out, (block, index, 0), minimum(load(counts, (zero + first_bin + index, 0)), MAX_COUNT))
        for index in range(drawn, out.shape[1]):
            store_whole(out, (block, index, 0), splat(0.0))
        rate = steady * shots / (1.0 + dead)
        _photon_by_photon(rate, widths, drawn, len(counts) - zero - first_bin, key, out[block])
