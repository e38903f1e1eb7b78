"""From scored echoes to one range a pixel."""

import numpy as np

from ads6311.dsp.baselines.moments import for_each_band
from ads6311.dsp.depth import Floats, Returns
from ads6311.dsp.method import Estimate
from ads6311_core.geometry import COLS, RANGE_M_PER_NS, ROWS
from ads6311_core.jit.kernels import kernel

NOISE_SIGMAS = 5.0  # the published gate
LEAST_VARIANCE = 1.0  # in the dark, five sigma of next to nothing would pass a single photon
REJECTED = -np.inf
HALF_CONFIDENT = NOISE_SIGMAS**2 / 2  # the score of an echo right at the gate


def gaussian_score(net: Floats, variance: Floats) -> Floats:
    """Half the squared sigmas of each count, which is about -ln of its chance; `REJECTED` below the gate."""
    score = np.maximum(net, 0) ** 2 / (2 * np.maximum(variance, LEAST_VARIANCE))
    return np.where(score >= HALF_CONFIDENT, score, np.float32(REJECTED))


def choose(score: Floats, flight_ns: Floats, intensity: Floats, glare: Floats, threads: int | None) -> Estimate:
    """Each pixel takes its echo with the highest score. No baseline knows what is blinded, or what is clear."""
    range_m, brightness, confidence = np.zeros((3, ROWS, COLS), np.float32)
    returns = Returns(np.empty_like(score), intensity, glare, np.empty_like(score))
    for_each_band(
        lambda rows: take_best(
            score[rows],
            flight_ns[rows],
            intensity[rows],
            returns.range_m[rows],
            returns.confidence[rows],
            range_m[rows],
            brightness[rows],
            confidence[rows],
        ),
        threads,
    )
    blinded_m, reflectivity = np.full((2, ROWS, COLS), np.nan, np.float32)
    return Estimate(range_m, brightness, confidence, blinded_m, returns, np.zeros_like(range_m), reflectivity)


@kernel
def take_best(
    score: Floats,
    flight_ns: Floats,
    intensity: Floats,
    echo_range_m: Floats,
    echo_confidence: Floats,
    range_m: Floats,
    brightness: Floats,
    confidence: Floats,
) -> None:
    """An echo has a range if its time of flight is positive, and the confidence s / (s + 12.5) if its score s is."""
    for row in range(score.shape[0]):
        for col in range(score.shape[1]):
            best = REJECTED
            range_m[row, col] = np.nan
            for echo in range(score.shape[2]):
                flight = flight_ns[row, col, echo]
                value = score[row, col, echo] if flight > 0 else REJECTED
                echo_range_m[row, col, echo] = flight * RANGE_M_PER_NS if flight > 0 else np.nan
                echo_confidence[row, col, echo] = value / (value + HALF_CONFIDENT) if value > 0 else 0
                if value > best:
                    best = value
                    range_m[row, col] = echo_range_m[row, col, echo]
                    brightness[row, col] = intensity[row, col, echo]
                    confidence[row, col] = echo_confidence[row, col, echo]
