"""The ladder's counts about its return, and the forward model of them."""

from dataclasses import dataclass

import numpy as np
from scipy import integrate, ndimage

from ads6311.calibration.captures import Ladder
from ads6311.calibration.fit.bins import edges_in_bins
from ads6311.calibration.spad.counting import (
    QUIET_BINS,
    STEPS_PER_BIN,
    Array,
    blind_counts,
    expected_counts,
    memory_bins,
    steady_light,
)
from ads6311.calibration.timing import DeadTime
from ads6311_core.errors import CalibrationError
from ads6311_core.geometry import RANGE_M_PER_NS

PULSE_STEP_NS = 0.02
LONGEST_RETURN_NS = 100.0  # tail and re-arming included
SHORTEST_CUT_NS = 60.0  # a bin window may cut the tail off, but no sooner than this
SHORTEST_DEAD_NS, LONGEST_DEAD_NS = 3.0, 40.0  # the chip's is about 9 ns
RETURN_SIGMAS = 6.0  # never reached by chance in 672 bins
SATURATED = 0.99  # of the most SPADs that any rung blinds
MODEL_ERROR = 0.003  # no count is trusted further than this share of itself
REARM_ERROR = 0.03  # nor further than this once most shots have fired, as no SPAD re-arms quite as modelled
REARM_BINS = 0.2  # and a sharp echo of re-armed SPADs may come this much early or late
SOONEST_REARM_NS = 6.0  # two thirds of the usual dead time
FIRST_GUESS = DeadTime(dead_ns=9, rearm_ns=2)


@dataclass(frozen=True)
class Guess:
    """Every unknown of the forward model."""

    knots_ns: Array
    log_rate: Array
    """Log photons a shot and ns at each knot, on the brightest rung."""
    dead_time: DeadTime
    falloff: float = 0.0
    """The reflector dims as its range to this power."""
    leak: float = 0.0
    """Photons a shot from the unit's own window. Its tail lies under the return of every rung alike."""

    @property
    def times_ns(self) -> Array:
        return np.arange(self.knots_ns[0], self.knots_ns[-1], PULSE_STEP_NS, dtype=float)

    def arrived(self) -> Array:
        """Photons a shot that have arrived by each of `times_ns`."""
        return running_total(np.exp(np.interp(self.times_ns, self.knots_ns, self.log_rate)))


class Rungs:
    """Each rung's counts, summed over its repeats."""

    def __init__(self, ladder: Ladder, bin_edges: Array) -> None:
        self.bin_ns, self._bin_edges = ladder.bin_ns, bin_edges
        self.shots = float(ladder.shots * ladder.histograms.shape[1])
        self.gain = ladder.transmission / ladder.transmission.max()
        self.ranges_m, self.range_of = np.unique(ladder.range_m, return_inverse=True)
        counts = ladder.histograms.sum(1, dtype=float)
        edges = edges_in_bins(ladder.first_bin, counts.shape[1], bin_edges)
        first, end = _find_return(counts / np.diff(edges), self.gain, self.bin_ns)
        quiet = min((end + counts.shape[1]) // 2, counts.shape[1] - QUIET_BINS)  # well clear of the pulse's tail
        self.ambient = counts[:, quiet:].sum(1) / (edges[-1] - edges[quiet])
        self._first_bin = ladder.first_bin + first
        self.counts = counts[:, :end]
        self.first = first
        self.edge_doubt = 0.0
        """The share of a bin's counts that may have been filed under the bin beside it."""
        clipped = ladder.clipped
        self.clipped = clipped is not None
        self.usable = True if clipped is None else ~clipped[..., first:end].any(1)
        even = np.arange(first * STEPS_PER_BIN, end * STEPS_PER_BIN + 1) / STEPS_PER_BIN
        steps = np.interp(even, np.arange(len(edges)), edges)
        # [steps + 1, ranges]: each step's edge, in time since the light would have come back from that range.
        self.edges_ns = steps[:, None] * self.bin_ns - self.ranges_m / RANGE_M_PER_NS

    def count_shots(self, dead_time: DeadTime) -> float:
        """Just after a saturating return every SPAD is blind: it has fired once, on that or on the room's light."""
        blind = blind_counts(self.counts, self.ambient, dead_time, self.bin_ns)
        # Only until the first SPADs can re-arm, after which the count would rest on the guessed dead time.
        rise = np.argmax(blind.max(0) > blind.max() / 3)
        blind = blind[:, : rise + round(SHORTEST_DEAD_NS / self.bin_ns) + 1].max(1)
        saturated = blind >= SATURATED * blind.max()
        if self.gain[saturated].min() > 0.7 * self.gain[saturated].max():
            raise CalibrationError(
                "The ladder's brightest returns do not saturate, so they cannot show the dead time. "
                "Bring the reflector nearer, or use clearer filters."
            )
        return float(np.median(blind[saturated]))

    def residuals(self, guess: Guess, arrived: Array | None = None) -> Array:
        """[bins x rungs, pulses] in sigmas, for the guess's own pulse or for each column of `arrived`."""
        arrived = guess.arrived()[:, None] if arrived is None else arrived

        def light_between(edges_ns: Array) -> Array:
            at = np.clip((edges_ns - guess.knots_ns[0]) / PULSE_STEP_NS, 0, len(arrived) - 1.001)
            below, share = at.astype(int), (at % 1)[..., None]
            return np.asarray(np.diff(arrived[below] * (1 - share) + arrived[below + 1] * share, axis=0))

        light = light_between(self.edges_ns)[:, self.range_of]
        light *= (self.gain * (self.ranges_m[self.range_of] / self.ranges_m[0]) ** -guess.falloff)[:, None]
        light += guess.leak * light_between(self.edges_ns[:, :1] + self.ranges_m[0] / RANGE_M_PER_NS) / arrived[-1]
        steps = np.diff(self.edges_ns[:, :1, None], axis=0) / self.bin_ns
        light += steady_light(self.ambient / self.shots, guess.dead_time, self.bin_ns)[:, None] * steps
        # The counts that really came before, so that a near-range peak blinds the shots that it did blind.
        memory = memory_bins(guess.dead_time, self.bin_ns)
        before = np.hstack([np.tile(self.ambient[:, None], memory), self.counts[:, : self.first]])[:, -memory:]
        seen = self.counts[:, self.first :]
        widths = np.diff(edges_in_bins(self._first_bin - memory, memory + seen.shape[1], self._bin_edges))
        before = before.T[..., None] / self.shots
        model = self.shots * expected_counts(light, before, guess.dead_time, self.bin_ns, widths)
        # The root of a Poisson count has variance 1/4, and these offsets keep its mean true at a few counts.
        errors = np.sqrt(np.maximum(model, 0) + 1 / 8) - np.sqrt(seen.T + 3 / 8)[..., None]
        return np.asarray(2 * errors * self._trust().T[..., None]).reshape(-1, arrived.shape[1])

    def _trust(self) -> Array:
        """[rungs, bins]: each count's own noise over all its error, the model's included."""
        seen = self.counts[:, self.first :]
        fired = np.minimum((np.cumsum(seen, 1) - seen) / self.shots, 1)
        lag = max(round(SOONEST_REARM_NS / self.bin_ns) - 1, 1)
        rearming = np.pad(fired, ((0, 0), (lag, 0)))[:, :-lag]
        # Counts that may belong in the next bin.
        moved = np.hypot(
            self.edge_doubt * ndimage.maximum_filter1d(np.maximum(seen - self.ambient[:, None], 0), 3),
            REARM_BINS * rearming * ndimage.morphological_gradient(seen, (1, 3)),
        )
        doubt = np.where(fired > 0.9, REARM_ERROR, MODEL_ERROR) ** 2 * seen + moved**2 / (seen + moved / 2 + 1)
        return np.asarray(self.usable / np.sqrt(1 + doubt))


def _find_return(counts: Array, gain: Array, bin_ns: float) -> tuple[int, int]:
    """The bins over which bright rungs differ from dim ones. A near-range peak is in both, and so is left out."""
    bright, dim = gain > 0.1, gain < 10 * gain.min()
    if (bright & dim).any():
        raise CalibrationError("The ladder's filters span less than 100 to 1. Take it from clear to about 1 in 30,000.")
    high, low = counts[bright].mean(0), counts[dim].mean(0)
    # A filter may dim some of the room's light too.
    excess = high - low - np.median(high - low)
    sigmas = excess / np.sqrt((high + 1) / bright.sum() + (low + 1) / dim.sum())
    peak = int(sigmas.argmax())
    if sigmas[peak] < 2 * RETURN_SIGMAS:
        raise CalibrationError("The ladder shows no return. Check the laser, and that the reflector is on its pixel.")
    longest = round(LONGEST_RETURN_NS / bin_ns)
    lit = np.flatnonzero(sigmas > RETURN_SIGMAS)
    lit = lit[np.abs(lit - peak) < longest]
    first = lit[0] - 2
    end = min(max(lit[-1] + 8, first + memory_bins(FIRST_GUESS, bin_ns)), first + longest)
    end = min(end, max(counts.shape[1] - QUIET_BINS, first + round(SHORTEST_CUT_NS / bin_ns)))
    if first < 0 or end + QUIET_BINS > counts.shape[1]:
        raise CalibrationError("The ladder's return is too near an end of its bins. Widen the bin window.")
    return int(first), int(end)


def running_total(rate: Array) -> Array:
    total: Array = integrate.cumulative_trapezoid(rate, dx=PULSE_STEP_NS, axis=0, initial=0)
    return total
