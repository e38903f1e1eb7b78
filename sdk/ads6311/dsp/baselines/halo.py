"""The direct double sum of glare under each channel: every echo that it lit, onto every echo that was read."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ads6311.dsp.depth import Floats
from ads6311.dsp.method import Echoes
from ads6311_core.geometry import BAND_ROWS, COLS, ROWS, SEGMENT_COLS
from ads6311_core.jit.kernels import kernel, run_tasks
from ads6311_drivers.frames import Sampling

if TYPE_CHECKING:
    from ads6311.calibration import Calibration

Ints = NDArray[np.int64]

# A pixel that gets this share of a source's light is within its soft focus. The brightest glare is half of it.
FOCUS_SHARE = 0.01
_FOCUS_PX = 2  # the published lamp spot has fallen to about that share beyond this


class Halo:
    """a(u, u'): the glare spread function, taken for each source at the centre of its band and segment.

    Soft focus is a surface's own light. It is left out, and the rest is taken for each photon of the whole spot.
    """

    def __init__(self, calibration: Calibration) -> None:
        rows = np.arange(0, ROWS, BAND_ROWS) + (BAND_ROWS - 1) / 2
        cols = np.arange(0, COLS, SEGMENT_COLS) + (SEGMENT_COLS - 1) / 2
        places, reach = np.meshgrid(rows, cols, indexing="ij"), calibration.gsf.reach_rows
        kernels = np.ascontiguousarray(calibration.gsf.kernels(*(axis.ravel() for axis in places)), np.float32)
        core = kernels[:, *(slice(at - _FOCUS_PX, at + _FOCUS_PX + 1) for at in (reach, COLS - 1))]
        focus = core * (core.mean(axis=0) > FOCUS_SHARE)
        core -= focus
        kernels /= 1 + focus.sum(axis=(1, 2), keepdims=True)
        self.kernels = self._tallest = kernels

    def for_each_channel(
        self,
        task: Callable[[ChannelSum], object],
        present: NDArray[np.bool_],
        window_step: Ints,
        echoes: Echoes,
        threads: int | None,
    ) -> None:
        """`present` [192, 256, echoes] says which echoes exist, and `window_step` when each window opens, in steps."""
        light, sampling = echoes.illumination, echoes.sampling
        assert light is not None
        channels, own_beam = np.unique(light.channel[light.channel >= 0]), light.own_beam

        def one(index: int) -> None:
            # A source was measured under the channel that read it.
            relative_beam, read = light.beam[channels[index]] / own_beam, light.channel == channels[index]
            task(ChannelSum(self, relative_beam, read, present, window_step, sampling))

        run_tasks(one, len(channels), threads)

    def reaching(self, rows: int) -> Floats:
        """The kernels, with at least that many rows on either side. A slanted line needs more than were measured."""
        tallest = self._tallest
        if (more := rows - tallest.shape[1] // 2) > 0:
            self._tallest = tallest = np.pad(tallest, ((0, 0), (more, more), (0, 0)), "edge")
        return tallest


class ChannelSum:
    """The echoes that exchange glare while one channel fires.

    `relative_beam` and `read` are [192, 16]: its light over that under which each pixel was read, and the pixels that
    it reads. In a 2D scan, only the columns that are lit together exchange glare.
    """

    def __init__(
        self,
        halo: Halo,
        relative_beam: Floats,
        read: NDArray[np.bool_],
        present: NDArray[np.bool_],
        window_step: Ints,
        sampling: Sampling,
    ) -> None:
        top, bottom = np.flatnonzero(relative_beam.any(axis=1))[[0, -1]]
        highest, lowest = np.flatnonzero(read.any(axis=1))[[0, -1]]
        kernels = halo.reaching(max(lowest - top, bottom - highest))
        self._kernels, (_, height, width) = kernels.ravel(), kernels.shape
        lit = (relative_beam[top : bottom + 1] > 0).repeat(SEGMENT_COLS, axis=1)[..., None]
        self.sources = top * present[0].size + np.flatnonzero(present[top : bottom + 1] & lit)
        """Flat indices of the echoes that give glare."""
        row, col = np.divmod(self.sources // present.shape[2], COLS)
        segment = col // SEGMENT_COLS
        place = row // BAND_ROWS * (COLS // SEGMENT_COLS) + segment
        self._origin = (place * height + height // 2 - row) * width + width // 2 - col
        self._light = relative_beam[row, segment]

        # Steps of rolls that are not lit together are set so far apart that they never overlap.
        self._roll = (col - sampling.band_first_col) // sampling.band_cols << 32
        taking = np.flatnonzero(read[row, segment])
        steps = (window_step.ravel()[self.sources] + self._roll)[taking]
        order = np.argsort(steps)
        self._steps, self._pixel = steps[order], (row * width + col)[taking[order]]
        self.targets = self.sources[taking[order]]
        """Flat indices of the echoes that receive it."""

    def __call__(self, amount: Floats, first_step: Ints, overlap: Floats) -> Floats:
        """For each target j, sum over sources i: a(j, i) * amount[i] * overlap[i, window_step[j] - first_step[i]].

        `overlap` may have one row for all sources. It is zero beyond its ends.
        """
        glare, first_step = np.zeros(len(self.targets), np.float32), first_step + self._roll
        begin, end = np.searchsorted(self._steps, [first_step, first_step + overlap.shape[1]])
        spread(
            self._kernels,
            self._origin,
            amount * self._light,
            first_step,
            overlap,
            begin,
            end,
            self._steps,
            self._pixel,
            glare,
        )
        return glare


@kernel
def spread(
    kernels: Floats,
    origin: Ints,
    amount: Floats,
    first_step: Ints,
    overlap: Floats,
    begin: Ints,
    end: Ints,
    steps: Ints,
    pixel: Ints,
    glare: Floats,
) -> None:
    """glare[j] += amount[i] * kernels[origin[i] + pixel[j]] * overlap[i, steps[j] - first_step[i]]

    The targets are in order of time, so only those from begin[i] to end[i] overlap source i. Unsigned indices spare
    numba's test for negative ones.
    """
    for i in range(len(origin)):
        shares, base, first, light = overlap[min(i, len(overlap) - 1)], origin[i], first_step[i], amount[i]
        for j in range(np.uint64(begin[i]), np.uint64(end[i])):
            glare[j] += light * kernels[np.uint64(base + pixel[j])] * shares[np.uint64(steps[j] - first)]
