"""The published method, step by step.

Gump, Henley, Cheong, Prabhakara and Gupta, "Ghosts in the Point Clouds: De-glaring LiDAR in the Transient Domain",
CVPR 2026. The authors released no code, so this is our reading of it.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ads6311.dsp.baselines.choice import LEAST_VARIANCE, NOISE_SIGMAS, REJECTED, choose
from ads6311.dsp.baselines.halo import ChannelSum, Halo
from ads6311.dsp.baselines.moments import for_each_band, measure
from ads6311.dsp.baselines.pileup import Tables, column_of, undo_pile_up, value_at
from ads6311.dsp.depth import Floats
from ads6311.dsp.method import Echoes, Estimate
from ads6311_core.geometry import WINDOW_BINS
from ads6311_core.jit.kernels import kernel

if TYPE_CHECKING:
    from ads6311.calibration import Calibration

SIGMOID_COUNTS = 90.0  # the published width of the fall-back
STEP_NS = 0.02  # of the overlap table: a hundredth of a pulse's width
_LEAST_CHANCE = 1e-9  # keeps the binomial's logarithms finite
# Photons a shot. Every shot has fired, so the count cannot exceed any prediction, and the re-arm echo behind would win.
# The authors' pictures keep their signs, so an echo this bright is judged by its corrected flux instead.
REFLECTOR_FLUX = 25.0
OVER_GLARE = 2.0  # a flux from the variance is good to about this factor


class Paper:
    """Echoes, pile-up, glare spread function, prediction, confidence."""

    echoes, window_bins, predicts_glare = 3, WINDOW_BINS, True

    def __init__(self, calibration: Calibration) -> None:
        self._calibration, self._halo, self._tables = calibration, Halo(calibration), Tables.of(calibration.pileup)
        pulse, window_ns = calibration.pulse, WINDOW_BINS * calibration.holds_for.bin_width_s * 1e9
        # o: the share of a pulse in a window that opens this long after its time of flight.
        opens_ns = np.arange(pulse.start_ns - window_ns, pulse.end_ns, STEP_NS)
        self._overlap = (pulse.cdf(opens_ns + window_ns) - pulse.cdf(opens_ns)).astype(np.float32)[None]
        self._earliest_ns = float(opens_ns[0])

    def __call__(self, echoes: Echoes, threads: int | None) -> Estimate:
        assert echoes.shots, "a calibration always tells the shots"
        shots, tables, ambient = float(echoes.shots), self._tables, echoes.ambient
        moments = measure(echoes, self._calibration, threads)
        floor, net = moments.floor, moments.net
        flux, flight_ns, glare, score = np.zeros((4, *net.shape), np.float32)

        def correct(rows: slice) -> None:
            undo_pile_up(tables, shots, ambient[rows], moments.of(rows), flux[rows], flight_ns[rows])

        for_each_band(correct, threads)
        present = net > 0
        opens = _steps(echoes.start * (echoes.sampling.bin_width_s * 1e9) - self._calibration.skew_ns[..., None])

        def predict(total: ChannelSum) -> None:
            earliest = _steps(flight_ns.take(total.sources) + self._earliest_ns)
            glare.put(total.targets, total(flux.take(total.sources), earliest, self._overlap))

        self._halo.for_each_channel(predict, present, opens, echoes, threads)

        def judge(rows: slice) -> None:
            score_echoes(tables, shots, ambient[rows], floor[rows], net[rows], flux[rows], glare[rows], score[rows])

        for_each_band(judge, threads)
        return choose(score, flight_ns, np.maximum(flux - glare, 0), glare, threads)


def _steps(time_ns: NDArray[np.floating]) -> NDArray[np.int64]:
    return np.rint(time_ns / STEP_NS).astype(np.int64)


@kernel
def score_echoes(
    tables: Tables,
    shots: float,
    ambient: Floats,
    floor: Floats,
    net: Floats,
    flux: Floats,
    glare: Floats,
    score: Floats,
) -> None:
    """C = -ln Binomial(Y; N, P) if Y >= N P, where P is a shot's chance of a glare or ambient count.

    Below that the score is ln sigmoid((Y - N P) / 90), which is negative, so that the highest score is the most
    confident echo, or the fall-back where none has any confidence. An echo under five sigma of ambient is rejected.
    A reflector's own scores its corrected count, which is above any C.
    """
    all_orders = math.lgamma(shots + 1)
    for row in range(net.shape[0]):
        for col in range(net.shape[1]):
            background = column_of(tables.ambient, 0.0, ambient[row, col] / shots)
            for echo in range(net.shape[2]):
                level = np.float64(floor[row, col, echo])
                if net[row, col, echo] < NOISE_SIGMAS * math.sqrt(max(level, LEAST_VARIANCE)):
                    score[row, col, echo] = REJECTED
                    continue
                if flux[row, col, echo] > max(REFLECTOR_FLUX, OVER_GLARE * glare[row, col, echo]):
                    score[row, col, echo] = shots * flux[row, col, echo]
                    continue
                at = column_of(tables.flux, 0.0, np.float64(glare[row, col, echo]))
                chance: float = level / shots + value_at(tables.counts, background, at)
                chance = min(max(chance, _LEAST_CHANCE), 1 - _LEAST_CHANCE)
                count = min(net[row, col, echo] + level, shots)  # a SPAD can re-arm and fire twice in one window
                if count >= shots * chance:
                    orders = all_orders - math.lgamma(count + 1) - math.lgamma(shots - count + 1)
                    score[row, col, echo] = -orders - count * math.log(chance) - (shots - count) * math.log(1 - chance)
                else:
                    excess = (count - shots * chance) / SIGMOID_COUNTS
                    score[row, col, echo] = excess - math.log1p(math.exp(excess))
