"""One frame while its rolls come in."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ads6311_core.geometry import BAND_ROWS, COLS, ROWS, SEGMENT_COLS, SPADS_PER_SIDE, WINDOW_BINS
from ads6311_drivers.decode import unpack
from ads6311_drivers.decode.rolls import Bytes, Roll, RollInfo
from ads6311_drivers.decode.scan import plan_scan
from ads6311_drivers.frames import EchoFrame, Frame, GreyFrame, HistogramFrame, untouched_zeros
from ads6311_drivers.settings.model import Settings

SPARSE_SHARE = 0.2  # of the pixels: below it, a page fault for each page that is used costs less than zeroing them all

_MODES: dict[str, tuple[type[Frame], Callable[..., None]]] = {
    "echo": (EchoFrame, unpack.unpack_echoes),
    "histogram": (HistogramFrame, unpack.unpack_histograms),
    "grey": (GreyFrame, unpack.unpack_grey),
}


class ImageBuilder:
    """Builds one frame after another, each in memory of its own."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._sampling, self._wire = settings, settings.sampling, settings.wire
        self._scan = plan_scan(settings)
        self._parts = [self._scan.parts(*divmod(position, self._wire.h_rolls)) for position in range(self._wire.rolls)]
        self._sparse = self._wire.zones * BAND_ROWS * settings.roi.segments * SEGMENT_COLS < SPARSE_SHARE * ROWS * COLS
        self._arrays: dict[str, Any] = {}
        self._arrived = np.zeros((self._wire.zones, self._wire.h_rolls), bool)
        self._time_ns = np.zeros(self._wire.zones, np.int64)
        mode, guesses = settings.mode, settings.guesses
        self._kind, self._kernel = _MODES[mode]
        self._swapped = mode == "echo" and not guesses.echo_odd_column_first
        self._options: tuple[int, ...] = ()
        if mode == "echo":
            first, end = settings.first_bin, settings.first_bin + settings.bins
            origin = first if guesses.positions_from_window else 0
            self._options = first, end, origin, guesses.no_echo_position, guesses.ambient_bins
        # Compile the kernel now: once the chip runs, the pause would lose rolls.
        nothing = np.empty(0, np.uint8)
        place = self._scan.spad_rows[0, 0, 0], self._scan.segments[0, :0]
        self._unpack(Roll(RollInfo(0, 0), nothing, nothing, 0, 0), *place, self._allocate(1, 1))

    @property
    def started(self) -> bool:
        return bool(self._arrays)

    def add(self, roll: Roll, time_ns: int) -> None:
        self._arrays = self._arrays or self._allocate(ROWS, COLS)
        zone, h_roll = divmod(roll.info.position, self._wire.h_rolls)
        for spad_rows, segments in self._parts[roll.info.position]:
            self._unpack(roll, spad_rows, segments, self._arrays)
        self._arrived[zone, h_roll] = True
        self._time_ns[zone] = time_ns

    def finish(self, **stamps: Any) -> Frame:
        """The frame so far. `stamps` are the fields of Frame that the rolls do not give."""
        mode, arrays = self._settings.mode, self._arrays or self._allocate(ROWS, COLS)
        bands_arrived = np.asarray(self._arrived.all(axis=1))
        # A grey pixel needs all nine of its zone's rolls.
        zones, h_rolls = np.nonzero(self._arrived.all(axis=1, keepdims=True) if mode == "grey" else self._arrived)
        rows, segments = self._scan.spad_rows[zones, h_rolls], self._scan.segments[h_rolls, :, None]
        # The spare rows and column take what is off.
        grid = np.zeros((ROWS + 1, SPADS_PER_SIDE, COLS // SEGMENT_COLS + 1), bool)
        if mode == "grey":  # whose SPADs stay where they are, so a slot off the grid covers parts of two pixels
            grid.reshape(-1, grid.shape[2])[rows[..., None] + np.arange(SPADS_PER_SIDE), segments[..., None]] = True
        else:
            grid[rows // SPADS_PER_SIDE, :, segments] = True
        measured = np.asarray(grid.all(axis=1))[:-1, :-1].repeat(SEGMENT_COLS, axis=1)
        if mode == "grey" and not bands_arrived.all():
            arrays["counts"] *= measured.repeat(SPADS_PER_SIDE, axis=0).repeat(SPADS_PER_SIDE, axis=1)
        frame = self._kind(
            sampling=self._sampling,
            settings=self._settings,
            measured=measured,
            bands_arrived=bands_arrived,
            band_time_ns=self._time_ns,
            **arrays,
            **stamps,
        )
        self._arrays, self._arrived, self._time_ns = {}, np.zeros_like(self._arrived), np.zeros_like(self._time_ns)
        return frame

    def _allocate(self, rows: int, cols: int) -> dict[str, Any]:
        settings = self._settings
        zeros: Any = untouched_zeros if self._sparse else np.zeros
        if settings.mode == "histogram":
            return {"histograms": zeros((rows, cols, settings.bins), np.uint16)}
        if settings.mode == "grey":
            return {"counts": zeros((rows * SPADS_PER_SIDE, cols * SPADS_PER_SIDE), np.uint32)}
        return {
            "window_start": np.full((rows, cols, settings.echoes), -1, np.int16),
            "windows": zeros((rows, cols, settings.echoes, WINDOW_BINS), np.uint16),
            "ambient": np.zeros((rows, cols), np.float32),
        }

    def _unpack(self, roll: Roll, spad_rows: unpack.Indices, segments: unpack.Indices, arrays: dict[str, Any]) -> None:
        even, odd = _read_only(roll.even), _read_only(roll.odd)
        if self._swapped:
            even, odd = odd, even
        options = (roll.info.position % self._wire.h_rolls,) if "counts" in arrays else self._options
        self._kernel(even, odd, roll.stride, spad_rows, segments, *options, *arrays.values())


def _read_only(data: Bytes) -> Bytes:
    """numba would compile each kernel twice for a mix of writable and read-only input."""
    view = data.view()
    view.setflags(write=False)
    return view
