"""From light to counts through dead time, and back. Light is in photons a shot, and counts are in counts a shot."""

import math

import numpy as np
from numpy.typing import NDArray

from ads6311.calibration.timing import DeadTime

Array = NDArray[np.float64]

STEPS_PER_BIN = 4  # enough to follow a photon-by-photon count within its noise
QUIET_BINS = 32  # the fewest bins after a return from which to read the room's light
_REARM_SPANS = 8  # after this many mean waits, 1 SPAD in 3000 is still blind


def memory_bins(dead_time: DeadTime, bin_ns: float) -> int:
    """How many bins back a count still matters."""
    return math.ceil((dead_time.dead_ns + _REARM_SPANS * dead_time.rearm_ns) / bin_ns) + 1


def steady_light(counts: Array, dead_time: DeadTime, bin_ns: float) -> Array:
    """The steady light in each bin that gives these counts."""
    return counts / np.maximum(1 - counts * dead_time.blind_ns / bin_ns, 1e-3)


def steady_counts(light: Array, dead_time: DeadTime, bin_ns: float) -> Array:
    """The counts in each bin under this steady light."""
    return light / (1 + light * dead_time.blind_ns / bin_ns)


def expected_counts(
    light: Array, before: Array, dead_time: DeadTime, bin_ns: float, widths: Array | None = None
) -> Array:
    """[bins, ...] counts for light [bins x STEPS_PER_BIN, ...], given the counts in the bins just before, [n, ...].

    A shot is armed, dead or waiting. In each step an armed one fires with chance 1 - exp(-light). `widths` [n + bins]
    are those of uneven bins, over their mean.
    """
    step_ns, start = bin_ns / STEPS_PER_BIN, len(before) * STEPS_PER_BIN
    steps = np.ones(start + len(light)) if widths is None else np.repeat(widths, STEPS_PER_BIN)
    # A shot fires in mid-step and re-arms between steps. This delay keeps its mean blind time exact.
    delay = max(dead_time.blind_ns / step_ns + 1 / math.expm1(-step_ns / dead_time.rearm_ns) + 1.5, steps.max())
    rearm = -np.expm1(-steps * step_ns / dead_time.rearm_ns)
    first, shares = _delayed(steps, delay)
    fired = np.zeros((len(steps) + shares.shape[1], *light.shape[1:]))
    fired[:start] = np.repeat(before, STEPS_PER_BIN, 0) / STEPS_PER_BIN
    fired[start : len(steps)] = -np.expm1(-light)
    flat = fired.reshape(len(fired), -1)
    armed, waiting = np.ones(flat.shape[1]), np.zeros(flat.shape[1])
    for step, (source, share) in enumerate(zip(first, shares, strict=True)):
        waiting += share @ flat[source : source + len(share)]
        back = rearm[step] * waiting
        waiting -= back
        armed += back
        if step >= start:
            flat[step] *= armed
            flat[step] += dead_time.afterpulse * back
        armed -= flat[step]
    counts: Array = fired[start : len(steps)].reshape(-1, STEPS_PER_BIN, *light.shape[1:]).sum(1)
    return counts


def _delayed(steps: Array, delay: float) -> tuple[NDArray[np.int64], Array]:
    """For each of these steps: the first of those that it covers once moved back by `delay`, and its share of each."""
    edges = np.concatenate([[0], np.cumsum(steps)])
    at = np.interp(edges - delay, edges, np.arange(len(edges)))
    first = at[:-1].astype(np.int64)
    covered = first[:, None] + np.arange(math.ceil((at[1:] - first).max()))
    return first, np.clip(at[1:, None] - covered, 0, 1) - np.clip(at[:-1, None] - covered, 0, 1)


def blind_counts(counts: Array, ambient: Array, dead_time: DeadTime, bin_ns: float) -> Array:
    """How many of the earlier counts [n, bins] still blind their shot in each bin.

    `ambient` [n] stands for the counts in the bins before the first.
    """
    lag = np.arange(counts.shape[1]) - np.arange(counts.shape[1])[:, None]
    # Half a bin later than the bin's start, as shots that re-arm within it see about half its light.
    blocked = np.where(lag > 0, dead_time.still_dead(lag + 0.5, bin_ns), 0)
    from_before = np.maximum(dead_time.blind_ns / bin_ns - 0.5 - blocked.sum(0), 0)
    return np.asarray(counts @ blocked + ambient[:, None] * from_before)


def undo_dead_time(counts: Array, ambient: Array, dead_time: DeadTime, bin_ns: float) -> tuple[Array, Array]:
    """The light in each bin of counts [n, bins], and the share of shots that was armed to see it."""
    armed = np.maximum(1 - blind_counts(counts, ambient, dead_time, bin_ns), 1e-6)
    return -np.log1p(-np.minimum(counts / armed, 1 - 1e-6)), armed
