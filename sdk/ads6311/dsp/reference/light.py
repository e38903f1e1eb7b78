"""Stage 1: from counts to light. Pile-up is undone bin by bin, from the shots that were still armed (2, 3)."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ads6311.dsp.method import Echoes
from ads6311.dsp.model import Conditions
from ads6311.dsp.parameters import Parameters
from ads6311.dsp.tables import MARGIN_BINS, Array, Mask, Timing
from ads6311_core.geometry import MAX_COUNT, WINDOW_LEAD_BINS

PEAK_FIRST, PEAK_BINS = WINDOW_LEAD_BINS - 3, 7  # the bins by which the chip ranks a peak
PEAK_SIGMAS, PEAK_COUNTS = 3.0, 2.0  # noise makes a peak as high in every second histogram
NO_WINDOW = 1e5  # a start after any real one
GAP_STD = (0.1, 0.04, 0.5)  # of unseen counts: the least, that for each bin of the gap, and the most
ONSET_STD_BINS = 0.4  # when the first shots re-arm is known less well than the rest
REARM_VARIANCE = 3.0  # shots wait about three bins to re-arm, and each does so by chance
CENSORED_SIGMAS = 3.0  # fewer shots left may be none
ARMED_SHARE = 0.2  # of a window's most: a pulse that peaks before so many are back is not placed by it


class Light(NamedTuple):
    """A pixel's windows in the order of time. Arrays are [echo, row, column], some with the window's bins last."""

    present: Mask
    slot: NDArray[np.intp]
    """The window's index in the frame."""
    origin: Array
    """The time at which it opens, without skew and drift."""
    begin: Array
    """It can place a pulse that peaks from this many bins after its origin..."""
    end: Array
    """...to this many."""
    counts: Array
    """[..., bin]: over the ambient level."""
    light: Array
    """[..., bin]: photons a shot from the laser."""
    steady: Array
    """[..., bin]: daylight and afterpulses, which were taken off."""
    shots: Array
    """[..., bin]: the variance of a bin's light is that light over these. 0 for a bin that tells nothing."""
    std: Array
    """[..., bin]: its relative error from not knowing how many shots were armed."""
    censored: Mask
    """[..., bin]: no shot was left, or the count clipped, so the light is a lower bound."""

    def pick(self, index: Any) -> Light:
        return Light(*(array[index] for array in self))


def ambient_of(echoes: Echoes, shots: float, timing: Timing) -> Array:
    """Counts a bin, within what SPADs can give."""
    return np.clip(np.nan_to_num(echoes.ambient), 0, 0.999 * shots / (timing.dead_bins + 1))


def least_peak(level: Array) -> Array:
    """The counts over a `level` of daylight that a peak needs to be worth a look."""
    return PEAK_SIGMAS * np.sqrt(level) + PEAK_COUNTS


def find_light(echoes: Echoes, now: Conditions, timing: Timing, p: Parameters) -> Light:
    ambient = ambient_of(echoes, now.shots, timing)[..., None]
    start, raw = np.moveaxis(echoes.start, 2, 0), np.moveaxis(echoes.windows, 2, 0).astype(np.float32)
    bins, level = raw.shape[-1], PEAK_BINS * ambient[..., 0]
    peak = raw[..., PEAK_FIRST : PEAK_FIRST + PEAK_BINS].sum(-1)
    present = (start >= 0) & echoes.measured & (peak > level + least_peak(level))
    start = np.where(present, start, np.float32(NO_WINDOW))
    slot = np.argsort(start, 0, kind="stable")
    present, start = np.take_along_axis(present, slot, 0), np.take_along_axis(start, slot, 0)
    raw = np.take_along_axis(raw, slot[..., None], 0) * present[..., None]
    counts, free = (raw - ambient) * present[..., None], now.shots - ambient * np.float32(timing.dead_bins)
    apart = np.diff(start, axis=0, prepend=np.float32(-NO_WINDOW), append=np.float32(2 * NO_WINDOW))
    clipped = raw >= MAX_COUNT
    armed, rearmed, unseen_std = _count_armed(counts, clipped, start, apart, free, timing, p)

    onset = np.maximum(np.diff(rearmed, append=np.float32(0)), 0)
    armed_std = np.sqrt(
        unseen_std**2
        + (p.rearm_std_bins * rearmed + ONSET_STD_BINS * onset) ** 2
        + (p.armed_std * (free - armed + raw)) ** 2
        + (REARM_VARIANCE * rearmed + ambient * timing.dead_bins + 0.25)
    )
    # (3) The light is the count over the mean of the armed shots, which fall exponentially.
    fall = np.maximum(raw - rearmed, 1e-2)
    left = np.maximum(armed - (raw + fall) / 2, 2 * armed_std)
    exposed = fall / np.log1p(fall / left)
    width = timing.bin_widths[(start.astype(int)[..., None] + np.arange(bins)) % 4]
    steady = -np.log1p(-ambient / free) + timing.afterpulse * rearmed / armed

    # Where a stronger echo follows closely, its foot is left to its own window.
    stronger = np.diff(counts.sum(-1), axis=0, append=-np.inf) > 0
    own_bins = np.where(stronger, np.minimum(apart[1:] + max(WINDOW_LEAD_BINS - timing.lead, 0), bins), bins)
    usable = present[..., None] & (np.arange(bins) < own_bins[..., None])
    usable &= np.maximum(armed, 2 * raw) > CENSORED_SIGMAS * armed_std
    return Light(
        present=present,
        slot=slot,
        origin=start - timing.skew - np.float32(now.drift),
        begin=np.maximum((armed > ARMED_SHARE * armed.max(-1, keepdims=True)).argmax(-1) - 0.5, 1),
        end=own_bins + 0.5,
        counts=counts,
        light=raw / exposed / width - steady,
        steady=steady,
        shots=left * (left + fall) / exposed * width * usable,
        std=armed_std * exposed / (left * (left + fall)),
        censored=clipped | (left < CENSORED_SIGMAS * armed_std),
    )


def _count_armed(
    counts: Array, clipped: Mask, start: Array, apart: Array, free: Array, timing: Timing, p: Parameters
) -> tuple[Array, Array, Array]:
    """(2) In each bin: the armed shots, those that have just re-armed, and the error from counts that were not sent."""
    bins = counts.shape[-1]
    lags = MARGIN_BINS + np.arange(bins + 1)[:, None] - np.arange(bins + 2)

    def still_dead(fired: Array, bins_ago: Array) -> Array:
        """From the bin before a window on, of shots that fired from the bin before an earlier window on."""
        dead = np.zeros((*bins_ago.shape, bins + 1), np.float32)
        for ago in np.unique(bins_ago[bins_ago < len(timing.still_dead) - 2 * MARGIN_BINS]).astype(int):
            dead[bins_ago == ago] = fired[bins_ago == ago] @ timing.still_dead.take(ago + lags, mode="clip").T
        return dead

    armed, unseen_std = np.zeros((2, *counts.shape[:-1], bins + 1), np.float32)
    fired, unseen = np.zeros((2, *counts.shape[:-1], bins + 2), np.float32)
    rearmed = np.zeros_like(counts)
    for echo in range(len(counts)):
        # The bins between windows are not sent. Their counts are taken to fade from those at the windows' ends.
        for end, gap in ((0, apart[echo] - bins), (-1, apart[echo + 1] - bins)):
            unseen[echo, ..., end] = np.maximum(counts[echo, ..., end], 0) * np.clip(gap / 2, 0, p.gap_bins)
        armed[echo] = free - sum(still_dead(fired[e], start[echo] - start[e]) for e in range(echo))
        # A window with clipped bins is taken to have fired every shot.
        lost = np.maximum(free[..., 0] - counts[echo].sum(-1), 0) / np.maximum(clipped[echo].sum(-1), 1)
        unseen[echo, ..., 1:-1] = clipped[echo] * lost[..., None]
        fired[echo] = unseen[echo] + np.pad(counts[echo], ((0, 0), (0, 0), (1, 1)))
        armed[echo] -= still_dead(fired[echo], 0 * start[echo])
        rearmed[echo] = np.maximum(np.diff(armed[echo]) + fired[echo, ..., :-2], 0)
        relative = np.clip(GAP_STD[0] + GAP_STD[1] * (apart[echo] - bins), GAP_STD[0], GAP_STD[2])
        unseen_std[echo] = sum(still_dead(unseen[e], start[echo] - start[e]) for e in range(echo + 1))
        unseen_std[echo] *= np.where(clipped.any((0, 3)), GAP_STD[2], relative)[..., None]
        fired[echo, ..., 1:-1] *= np.arange(bins) < apart[echo + 1][..., None]  # the next window shows the rest again
    return np.maximum(armed[..., 1:], 1), rearmed, unseen_std[..., 1:]
