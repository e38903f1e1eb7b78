"""Grey mode: each SPAD counts photons for a whole exposure."""

import functools

import numpy as np
from numpy.typing import NDArray

from ads6311_core.geometry import MAX_COUNT, SPADS_PER_SIDE
from ads6311_core.jit.kernels import kernel
from ads6311_core.jit.lanes import WIDTH, anywhere, floor, lane, load, maximum, splat, uniform
from ads6311_drivers.spec.wire import GREY_ROLLS, GREY_WORDS
from ads6311_sim.chip.chance import binomial, chance_of, start_streams
from ads6311_sim.optics.light import Light
from ads6311_sim.optics.roll import Aim, Roll
from ads6311_sim.optics.unit import Unit
from ads6311_sim.scene.lens import SPAD_COLS, SPAD_ROWS
from ads6311_sim.scene.world import View

_LEAST_CHANCE = 1e-5  # a binomial of rarer successes cannot be told from a Poisson count


def steady_rates(view: View, unit: Unit, lamps: NDArray[np.float32]) -> NDArray[np.float32]:
    """[577 * 768]: photons and dark counts a ns on each SPAD, and then a row of zeros for what is off the array."""
    rates = np.zeros((SPAD_ROWS + 1, SPAD_COLS), np.float32)
    by_pixel_row = rates[view.top : view.top + len(view.flux)].reshape(-1, SPADS_PER_SIDE, SPAD_COLS)
    rows = slice(view.top // SPADS_PER_SIDE, view.top // SPADS_PER_SIDE + len(by_pixel_row))
    gain, rest = (
        image[rows].repeat(SPADS_PER_SIDE, axis=1)[:, None]
        for image in (unit.efficiency, lamps * unit.efficiency + unit.dark_hz * 1e-9)
    )
    np.multiply(view.steady_per_ns.reshape(by_pixel_row.shape), gain, out=by_pixel_row)
    by_pixel_row += rest
    return rates.ravel()


def draw_grey(
    rates: NDArray[np.float32], light: Light | None, roll: Roll, unit: Unit, number: int
) -> NDArray[np.uint16]:
    """[9, pixels, 8]: the words of a zone's nine rolls, the first of which has that number."""
    spads = _spads_read(roll.aim)
    flux = np.zeros(spads.shape, np.float32)
    if light and roll.aim.flash:
        rows, cols = np.divmod(spads, SPAD_COLS)
        tops = roll.aim.places[0]
        ray = np.clip(SPADS_PER_SIDE * (rows - tops) + cols % SPADS_PER_SIDE, 0, GREY_ROLLS - 1)
        flux += (light.direct[np.arange(len(tops)), ray] + light.glare + light.leak) * (rows < SPAD_ROWS)
    words = np.empty((*spads.shape, GREY_WORDS), np.uint16)
    dead_ns, rearm_ns = float(unit.dead_time.dead_ns), float(unit.dead_time.rearm_ns)
    keys, steady = np.empty(2 * WIDTH, np.uint32), rates.take(spads).ravel()
    _count(
        steady, flux.ravel(), roll.exposure_ns, roll.pulses, dead_ns, rearm_ns, unit.seed, number, keys, words.ravel()
    )
    return words


@functools.lru_cache(maxsize=64)
def _spads_read(aim: Aim) -> NDArray[np.intp]:
    """[9, pixels]: the SPAD that each roll reads in each pixel, as an index into the steady rates."""
    tops, cols = aim.places
    down, across = np.divmod(np.arange(GREY_ROLLS)[:, None], SPADS_PER_SIDE)
    down = (down - tops) % SPADS_PER_SIDE
    on = (tops + down < SPAD_ROWS) & np.isin(SPADS_PER_SIDE * down + across, aim.spads)
    return np.asarray(np.where(on, tops + down, SPAD_ROWS) * SPAD_COLS + SPADS_PER_SIDE * cols + across, np.intp)


@kernel
def _count(
    rates: NDArray[np.float32],
    flux: NDArray[np.float32],
    exposure_ns: int,
    pulses: int,
    dead_ns: float,
    rearm_ns: float,
    seed: int,
    number: int,
    keys: NDArray[np.uint32],
    words: NDArray[np.uint16],
) -> None:
    """Count steady light, `rates` a ns, and laser light, `flux` a pulse; one of each for a SPAD.

    The SPAD is armed for a share `live` = 1 / (1 + rate * (dead + rearm)) of the time. Its count of steady light has
    mean rate * exposure * live, and variance mean * (1 + (rate * rearm)^2) * live^2, which a binomial draw is given.
    A laser pulse fires it at most once. The count is split evenly over eight words, each of which clips.
    """
    for block in range(len(rates) // WIDTH):
        start_streams(seed, number, block, keys)
        rate, pulsed = load(rates, (WIDTH * block,)), load(flux, (WIDTH * block,))
        live = 1.0 / (1.0 + rate * (dead_ns + rearm_ns))
        mean, spread = rate * exposure_ns * live, (1.0 + rate * rate * (rearm_ns * rearm_ns)) * live * live
        trials = floor(mean / maximum(1.0 - spread, _LEAST_CHANCE)) + 1.0
        counts = binomial(trials, mean / trials, uniform(keys, 0))
        if anywhere(pulsed > 0.0):
            counts = counts + binomial(splat(pulses), live * chance_of(pulsed), uniform(keys, 1))
        for side in range(WIDTH):
            count, first = int(lane(counts, side)), GREY_WORDS * (WIDTH * block + side)
            for word in range(GREY_WORDS):
                words[np.uint64(first + word)] = min((count + GREY_WORDS - 1 - word) // GREY_WORDS, MAX_COUNT)
