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


def expected_counts(light: Array, before: Array, dead_time: DeadTime, bin_ns: float) -> Array:
    """[bins, ...] counts for light [bins x STEPS_PER_BIN, ...], given the counts in the bins just before, [n, ...].

    A shot is armed, dead or waiting. In each step an armed one fires with chance 1 - exp(-light).
    """
    step_ns = bin_ns / STEPS_PER_BIN
    rearm = -math.expm1(-step_ns / dead_time.rearm_ns)
    # A shot fires in mid-step and re-arms between steps. This delay keeps its mean blind time exact.
    delay, late = divmod(max(dead_time.blind_ns / step_ns - 1 / rearm + 1.5, 1), 1)
    lag, start = int(delay), len(before) * STEPS_PER_BIN
    fired = np.concatenate([np.zeros((lag + 1, *light.shape[1:])), np.empty((start, *light.shape[1:])), -light])
    fired[lag + 1 : lag + 1 + start] = np.repeat(before, STEPS_PER_BIN, 0) / STEPS_PER_BIN
    now = fired[lag + 1 :]
    now[start:] = -np.expm1(now[start:])
    armed, waiting = np.ones(light.shape[1:]), np.zeros(light.shape[1:])
    for step in range(len(now)):
        waiting += late * fired[step] + (1 - late) * fired[step + 1]
        back = rearm * waiting
        waiting -= back
        armed += back
        if step >= start:
            now[step] *= armed
            now[step] += dead_time.afterpulse * back
        armed -= now[step]
    counts: Array = now[start:].reshape(-1, STEPS_PER_BIN, *light.shape[1:]).sum(1)
    return counts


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
