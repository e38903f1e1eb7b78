"""The glare spread function (GSF): where the lens scatters a pixel's light."""

from typing import Annotated, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import model_validator

from ads6311.calibration.record import Record, array_field
from ads6311_core.geometry import BAND_ROWS, COLS, ROWS

SPILL_ROWS = 3  # rows on either side of a band that its laser channel also lights
KERNEL_COLS = 2 * COLS - 1


class GlareSpread(Record):
    """A source's kernel is a mix of a few modes, whose weights vary smoothly over the field."""

    modes: Annotated[NDArray[np.float32], array_field(np.float32, None, None, KERNEL_COLS)]
    """[modes, 2 R + 1, 511], most important first."""
    weights: Annotated[NDArray[np.float32], array_field(np.float32, None, None, None)]
    """[grid rows, grid columns, modes], on an even grid of sources from the first pixel to the last."""
    beam_profile: Annotated[NDArray[np.float32], array_field(np.float32, None, least=0)]
    """The laser light on each row, from 3 above a band to 3 below it."""

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        if self.weights.shape[2] != len(self.modes) or min(self.weights.shape[:2]) < 2:
            raise ValueError("weights must hold one value for each mode, on a grid of at least 2 x 2")
        if self.modes.shape[1] != 2 * self.reach_rows + 1:
            raise ValueError("modes must reach from any lit row to any row of the band")
        return self

    @classmethod
    def none(cls) -> Self:
        """Of a lens that scatters nothing, under a beam that lights just its band."""
        return cls(
            modes=np.zeros((1, 2 * (BAND_ROWS + SPILL_ROWS) - 1, KERNEL_COLS), np.float32),
            weights=np.ones((2, 2, 1), np.float32),
            beam_profile=np.pad(np.ones(BAND_ROWS, np.float32), SPILL_ROWS),
        )

    @property
    def reach_rows(self) -> int:
        """R: the most rows between a lit pixel and one that is read with it."""
        return len(self.beam_profile) - SPILL_ROWS - 1

    @property
    def relative_beam(self) -> NDArray[np.float32]:
        """The light on each of those rows over what it gets in its own band, where its flux is measured."""
        band = self.beam_profile[SPILL_ROWS:-SPILL_ROWS]
        return np.asarray(self.beam_profile / np.pad(band, SPILL_ROWS, "wrap").clip(1e-3), np.float32)

    def mix(self, rows: ArrayLike, cols: ArrayLike) -> NDArray[np.float32]:
        """[n, modes]: the weight of each mode for sources at these pixels, which may be fractional."""
        rows, cols = np.broadcast_arrays(rows, cols)
        down = hat_weights(np.linspace(0, ROWS - 1, self.weights.shape[0]), rows.ravel())
        across = hat_weights(np.linspace(0, COLS - 1, self.weights.shape[1]), cols.ravel())
        mixed: NDArray[np.float32] = np.einsum("nc,nck->nk", across, np.tensordot(down, self.weights, 1))
        return mixed

    def kernels(self, rows: ArrayLike, cols: ArrayLike) -> NDArray[np.float32]:
        """[n, 2 R + 1, 511]: the light at offset (dy, dx) = index - (R, 255) for each photon that lands on a source."""
        kernels: NDArray[np.float32] = np.tensordot(self.mix(rows, cols), self.modes, 1)
        np.maximum(kernels, 0, out=kernels)
        return kernels


def hat_weights(knots: NDArray[np.floating], at: ArrayLike) -> NDArray[np.float32]:
    """[points, knots]: the weights of linear interpolation, held level beyond the ends."""
    index = np.interp(np.asarray(at, float), knots, np.arange(len(knots)))
    return np.asarray(np.maximum(1 - np.abs(index[:, None] - np.arange(len(knots))), 0), np.float32)
