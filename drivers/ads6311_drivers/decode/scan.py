"""Where the decoder puts each roll. Of two readings of a pixel it keeps the better lit, so they never mix."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ads6311_core.geometry import COLS, ROWS, SEGMENT_COLS, SPADS_PER_SIDE
from ads6311_drivers.frames import Frame
from ads6311_drivers.settings.lines import LaserLines
from ads6311_drivers.settings.model import Settings
from ads6311_drivers.settings.roi import SEGMENTS
from ads6311_drivers.spec.registers import ROW_OFF, SLOTS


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
    # A line is brightest in its middle. A roll that comes back to a segment only fills in.
    off_middle = np.abs(2 * np.arange(SLOTS) - (SLOTS - 1))
    rank = off_middle + SLOTS * ~_is_best(segments, np.zeros_like(segments))[..., None]
    pixels = rows // SPADS_PER_SIDE * COLS + segments[..., None] % COLS
    rows[~_is_best(pixels, np.broadcast_to(rank, pixels.shape))] = ROW_OFF
    return Scan(rows, segments)


class Readout(NamedTuple):
    """Which reading each pixel holds. Each array is [192 pixel rows, 16 segments], and read-only."""

    channel: NDArray[np.int16]
    """The laser channel that fired; -1 where nothing is read."""
    spad_rows: NDArray[np.int16]
    """The first of its three SPAD rows, which may lie one or two below the pixel grid's."""


@functools.lru_cache(maxsize=16)
def plan_readout(settings: Settings) -> Readout:
    """Of an echo or histogram frame. The zone that read a pixel is its channel less the ROI's `first_band`."""
    scan = plan_scan(settings)
    segments = np.broadcast_to(scan.segments[..., None], scan.spad_rows.shape)
    read = (scan.spad_rows < ROW_OFF) & (segments >= 0)
    place = scan.spad_rows[read] // SPADS_PER_SIDE, segments[read]
    channel = np.full((ROWS, SEGMENTS), -1, np.int16)
    spad_rows = np.repeat(SPADS_PER_SIDE * np.arange(ROWS, dtype=np.int16)[:, None], SEGMENTS, 1)
    channel[place], spad_rows[place] = settings.roi.first_band + np.nonzero(read)[0], scan.spad_rows[read]
    channel.flags.writeable = spad_rows.flags.writeable = False
    return Readout(channel, spad_rows)


def pixel_times_ns(frame: Frame, lines: LaserLines | None = None) -> NDArray[np.int64]:
    """[192, 256]: the time of the band that read each pixel, or 0. A frame with no settings follows `lines`."""
    settings = frame.settings or (lines or LaserLines.level()).whole_scan
    zone = plan_readout(settings).channel.repeat(SEGMENT_COLS, 1) - settings.roi.first_band
    known = frame.measured & (zone >= 0) & (zone < len(frame.band_time_ns))
    return np.where(known, frame.band_time_ns[zone * known], 0)


def _is_best(values: NDArray[np.int64], rank: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Of equal values, the first of those with the lowest rank."""
    order = np.argsort(rank, axis=None, kind="stable")
    best = np.zeros(values.shape, bool)
    best.flat[order[np.unique(values.flat[order], return_index=True)[1]]] = True
    return best
