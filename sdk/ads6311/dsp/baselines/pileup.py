"""Reading the calibration's pile-up tables, forwards and backwards."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ads6311.dsp.baselines.moments import Moments
from ads6311.dsp.depth import Floats
from ads6311_core.jit.kernels import helper, kernel, routine

if TYPE_CHECKING:
    from ads6311.calibration import Pileup

Table = NDArray[np.float64]

# Photons a shot. Here 95 % of the shots fire, and the count tells the flux no better than the variance does.
COUNTS_MEASURE_UP_TO = 3.0


class Tables(NamedTuple):
    """Each row rises with the flux, so that it can be read backwards. A column of zero flux comes first."""

    flux: Table
    """[1, flux]"""
    ambient: Table
    """[1, background]"""
    counts: Table
    """[background, flux], as are the rest."""
    narrowness: Table
    """The variance with its sign turned, held level where it has stopped falling."""
    shift_ns: Table

    @classmethod
    def of(cls, pileup: Pileup) -> Tables:
        def from_zero(table: Table) -> Table:
            return np.pad(np.atleast_2d(table), ((0, 0), (1, 0)))

        def from_faintest(table: Table) -> Table:
            return np.pad(table, ((0, 0), (1, 0)), "edge")

        # As a window follows the peak, the variance may rise a little before pile-up brings it down.
        columns = np.maximum(np.arange(len(pileup.flux)), pileup.variance_ns2.argmax(axis=1)[:, None])
        variance = np.take_along_axis(pileup.variance_ns2, columns, 1)
        return cls(
            from_zero(pileup.flux),
            pileup.ambient[None].copy(),
            from_zero(np.maximum.accumulate(pileup.counts, axis=1)),
            from_faintest(np.maximum.accumulate(-variance, axis=1)),
            from_faintest(pileup.shift_ns),
        )


@helper
def _cell(table: Table, row: float, col: int) -> float:
    low = int(row)
    return float(table[low, col] + (row - low) * (table[min(low + 1, len(table) - 1), col] - table[low, col]))


@routine
def value_at(table: Table, row: float, col: float) -> float:
    """Bilinear interpolation."""
    low = int(col)
    left = _cell(table, row, low)
    return left + (col - low) * (_cell(table, row, min(low + 1, table.shape[1] - 1)) - left)


@routine
def column_of(table: Table, row: float, value: float) -> float:
    """The first, fractional, column at which a rising row reaches the value, or else its highest value."""
    low, high = 0, table.shape[1] - 1
    value = min(value, _cell(table, row, high))
    if value <= _cell(table, row, low):
        return 0.0
    while high - low > 1:
        middle = (low + high) // 2
        if _cell(table, row, middle) < value:
            low = middle
        else:
            high = middle
    below = _cell(table, row, low)
    return float(low + (value - below) / (_cell(table, row, high) - below))


@kernel
def undo_pile_up(
    tables: Tables, shots: float, ambient: Floats, moments: Moments, flux: Floats, flight_ns: Floats
) -> None:
    """Each echo's flux, from its count or, where that is saturated or clipped, its variance; and its true time."""
    _, _, net, mean_ns, variance_ns2, clipped = moments
    saturated = column_of(tables.flux, 0.0, COUNTS_MEASURE_UP_TO)
    for row in range(net.shape[0]):
        for col in range(net.shape[1]):
            background = column_of(tables.ambient, 0.0, ambient[row, col] / shots)
            for echo in range(net.shape[2]):
                if net[row, col, echo] > 0:
                    at = column_of(tables.counts, background, net[row, col, echo] / shots)
                    if at > saturated or clipped[row, col, echo]:
                        narrowness = -np.float64(variance_ns2[row, col, echo])
                        at = max(column_of(tables.narrowness, background, narrowness), min(at, saturated))
                    flux[row, col, echo] = value_at(tables.flux, 0.0, at)
                    flight_ns[row, col, echo] = mean_ns[row, col, echo] - value_at(tables.shift_ns, background, at)
