"""Where the decoder puts each roll. Of two readings of a pixel it keeps the first, so that they never mix."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ads6311_core.geometry import COLS, SEGMENT_COLS, SPADS_PER_SIDE
from ads6311_drivers.settings.model import Settings
from ads6311_drivers.spec.registers import ROW_OFF


@dataclass(frozen=True)
class Scan:
    spad_rows: NDArray[np.int64]
    """[zones, rolls of a zone, segments of a roll, slots]: the top SPAD row of each slot, or ROW_OFF."""
    segments: NDArray[np.int64]
    """[rolls of a zone, segments of a roll], with -1 for one past the ROI, as a roll of a 2D scan may run there."""

    def parts(self, zone: int, h_roll: int) -> list[tuple[NDArray[np.int64], NDArray[np.int64]]]:
        """The roll in level parts: the slots' rows, and `segments` with -1 for those on other rows."""
        rows, segments = self.spad_rows[zone, h_roll], self.segments[h_roll]
        levels = {tuple(slots) for slots in rows[segments >= 0].tolist() if min(slots) < ROW_OFF}
        return [(np.array(slots, np.int64), np.where((rows == slots).all(1), segments, -1)) for slots in levels]


def plan_scan(settings: Settings) -> Scan:
    wire = settings.wire
    segments = np.array(settings.roll_starts)[:, None] + np.arange(wire.segments)
    segments[segments * SEGMENT_COLS >= settings.roi.cols.stop] = -1
    rows = np.array(settings.row_table, np.int64)
    rows = rows[:, :, None].repeat(wire.segments, axis=2) if settings.scan == "2d" else rows[:, None]
    if settings.mode == "grey":  # which keeps SPADs, not pixels. The nine rolls of a zone share their place
        return Scan(rows.repeat(wire.h_rolls, axis=1), segments.repeat(wire.h_rolls, axis=0))
    rows[~_is_first(rows // SPADS_PER_SIDE * COLS + segments[..., None] % COLS)] = ROW_OFF
    return Scan(rows, segments)


def _is_first(values: NDArray[np.int64]) -> NDArray[np.bool_]:
    first = np.zeros(values.shape, bool)
    first.flat[np.unique(values, return_index=True)[1]] = True
    return first
