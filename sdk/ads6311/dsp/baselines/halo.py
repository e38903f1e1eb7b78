"""The direct double sum of glare over each band: every echo that the laser lit, onto every echo that was read."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ads6311.dsp.depth import Floats
from ads6311_core.geometry import BAND_ROWS, COLS, ROWS, SEGMENT_COLS
from ads6311_core.jit.kernels import kernel
from ads6311_drivers.frames import Sampling

if TYPE_CHECKING:
    from ads6311.calibration import Calibration

Ints = NDArray[np.int64]


class Halo:
    """a(u, u'): the glare spread function, taken for each source at the centre of its band and segment."""

    def __init__(self, calibration: Calibration) -> None:
        rows = np.arange(0, ROWS, BAND_ROWS) + (BAND_ROWS - 1) / 2
        cols = np.arange(0, COLS, SEGMENT_COLS) + (SEGMENT_COLS - 1) / 2
        places = np.meshgrid(rows, cols, indexing="ij")
        self.kernels = np.ascontiguousarray(calibration.gsf.kernels(*(axis.ravel() for axis in places)), np.float32)
        self.beam = calibration.gsf.relative_beam
        self.spill_rows = (len(self.beam) - BAND_ROWS) // 2


class BandSum:
    """The echoes that exchange glare while one band is lit.

    `present` [192, 256, echoes] says which echoes exist, and `window_step` when each window opens, in whole time steps.
    The sources are those of the band and of the rows that its beam spills onto. In a 2D scan, only the
    columns that are lit together exchange glare.
    """

    def __init__(
        self, halo: Halo, rows: slice, present: NDArray[np.bool_], window_step: Ints, sampling: Sampling
    ) -> None:
        _, height, width = halo.kernels.shape
        self._kernels, row_echoes = halo.kernels.ravel(), present[0].size
        top = max(rows.start - halo.spill_rows, 0)
        self.sources = top * row_echoes + np.flatnonzero(present[top : rows.stop + halo.spill_rows])
        """Flat indices of the echoes that give glare."""
        row, col = np.divmod(self.sources // present.shape[2], COLS)
        place = row // BAND_ROWS * (COLS // SEGMENT_COLS) + col // SEGMENT_COLS
        self._origin = (place * height + height // 2 - row) * width + width // 2 - col
        # A source was measured while its own band was lit.
        self._light = halo.beam[row - rows.start + halo.spill_rows]

        # Steps of rolls that are not lit together are set so far apart that they never overlap.
        self._roll = (col - sampling.band_first_col) // sampling.band_cols << 32
        read = np.flatnonzero((row >= rows.start) & (row < rows.stop))
        steps = (window_step.ravel()[self.sources] + self._roll)[read]
        order = np.argsort(steps)
        self._steps, self._pixel = steps[order], (row * width + col)[read[order]]
        self.targets = self.sources[read[order]]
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
