"""Random counts inside kernels, for sixteen pixels at once.

Every pixel of every roll has its own stream of numbers, so results depend on neither the order of the work nor the
number of threads.
"""

import statistics

import numpy as np
from numpy.typing import NDArray

from ads6311_core.jit.kernels import helper, routine
from ads6311_core.jit.lanes import (
    WIDTH,
    Lanes,
    anywhere,
    decay,
    floor,
    log,
    maximum,
    minimum,
    splat,
    sqrt,
    where,
)

_MOST_SUMMED = 14.0  # above this mean, the normal expansion is within 3e-4 of the distribution function
_LEAST_TERM = 3e-8  # float32 cannot resolve a rarer count
_SERIES_HAZARD = 0.1  # below this, four terms give 1 - exp(-x) to 1e-6 of itself
_SURE_HAZARD = 16.0


def _normal_terms() -> tuple[float, ...]:
    """A normal quantile over s = sqrt(-ln(4 u (1 - u))) is a smooth function of s, which six terms follow to 1e-4."""
    s = np.linspace(0.02, 4, 100)
    quantiles = [statistics.NormalDist().inv_cdf(u) for u in (1 + np.sqrt(-np.expm1(-s * s))) / 2]
    return tuple(np.polyfit(s, quantiles / s, 5).tolist())


_N5, _N4, _N3, _N2, _N1, _N0 = _normal_terms()


@helper
def _mix(word: np.uint64) -> np.uint64:
    """One step of SplitMix64."""
    word += np.uint64(0x9E3779B97F4A7C15)
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@routine
def start_streams(seed: int, roll: int, block: int, keys: NDArray[np.uint32]) -> None:
    """Fill the `keys` [32] that `uniform` takes, for sixteen pixels of the unit's roll with that number."""
    base = _mix(_mix(np.uint64(seed)) + np.uint64(roll)) + np.uint64(WIDTH * block)
    for side in range(WIDTH):
        word = _mix(base + np.uint64(side))
        keys[side], keys[WIDTH + side] = word >> np.uint64(32), word | np.uint64(1)


@helper
def chance_of(hazard: Lanes) -> Lanes:
    """1 - exp(-hazard)"""
    chance: Lanes = hazard * (1.0 - hazard * (1 / 2 - hazard * (1 / 6 - hazard * (1 / 24))))
    if anywhere(hazard > _SERIES_HAZARD):
        chance = where(hazard > _SERIES_HAZARD, where(hazard > _SURE_HAZARD, 1.0, 1.0 - decay(hazard)), chance)
    return chance


@routine
def binomial(trials: Lanes, chance: Lanes, draw: Lanes) -> Lanes:
    """How many of the trials succeed, by inverting the distribution: the smaller the uniform `draw`, the more.

    The rarer outcome is counted. Where few are expected its terms are summed, which is exact. Elsewhere the count is
    the Cornish-Fisher expansion about the normal quantile w.
    """
    rare = minimum(chance, 1.0 - chance)
    draw = where(chance > 0.5, 1.0 - draw, draw)
    half = rare / (2.0 - rare)  # -ln(1 - rare) = 2 artanh(half)
    x = half * half
    hazard = trials * half * (2.0 + x * (2 / 3 + x * (2 / 5 + x * (2 / 7 + x * (2 / 9 + x * (2 / 11 + x * 0.17))))))
    count = splat(0.0)
    if anywhere(hazard < _MOST_SUMMED):
        odds, term = rare / (1.0 - rare), where(hazard < _MOST_SUMMED, decay(hazard), 0.0)
        left, rising, summed = 1.0 - draw - term, (trials + 1.0) * odds, np.float32(0)
        going = (left > 0.0) & (term > _LEAST_TERM)
        while anywhere(going):
            summed += np.float32(1)
            count = where(going, summed, count)
            term = where(going, term * (rising * (np.float32(1) / summed) - odds), 0.0)
            left = left - term
            going = (left > 0.0) & (term > _LEAST_TERM)
    if anywhere(hazard >= _MOST_SUMMED):
        s = sqrt(maximum(0.0 - log(4.0 * draw * (1.0 - draw)), 0.0))
        w = where(draw < 0.5, s, 0.0 - s) * (_N0 + s * (_N1 + s * (_N2 + s * (_N3 + s * (_N4 + s * _N5)))))
        both = rare * (1.0 - rare)
        sigma = sqrt(maximum(trials * both, 1.0))
        skew = (2.0 + 2.0 * rare + (1.0 - 2.0 * rare) * w * w) * (1 / 6)
        bend = w * (14.0 * both - 2.0 - (1.0 + 2.0 * both) * w * w) / (72.0 * sigma)
        count = where(hazard < _MOST_SUMMED, count, maximum(floor(trials * rare + sigma * w + skew + bend), 0.0))
    count = minimum(count, trials)
    return where(chance > 0.5, trials - count, count)
