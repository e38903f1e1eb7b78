"""Reading a source onto the board: pacing, pausing and seeking."""

import bisect
import contextlib
import dataclasses
import itertools
import logging
import time
from collections.abc import Callable, Generator

from ads6311.sources.base import Source
from ads6311.sources.sensor import Sensor
from ads6311.viewer.board import Board, Tally
from ads6311.viewer.snapshot import Snapshot
from ads6311_core.errors import DeviceError, InputError
from ads6311_drivers.control.status import Telemetry
from ads6311_drivers.frames import Frame

TELEMETRY_S = 1.0  # temperatures move slowly, and the control bus has a laser to supervise
UNTIMED_S = 0.1  # between the frames of a file that holds no times
LONGEST_GAP_S = 1.0  # a longer gap in a recording is cut short, and no more than this is ever caught up

_log = logging.getLogger(__name__)


class Player:
    """Takes every frame and does no work on it, so that no browser can cause a drop."""

    def __init__(self, source: Source, board: Board, snap: Callable[[Frame], Snapshot]) -> None:
        self._source, self._board, self._snap, self._tally = source, board, snap, Tally(board)
        self._telemetry_due_s, self._next = 0.0, 0
        self._recorded: list[Telemetry] = []
        if not isinstance(source, Sensor) and hasattr(source, "telemetry"):
            self._recorded = source.telemetry()
        if source.frame_count == 0:
            raise InputError("This source holds no frame to show. Give one that does.")
        board.post(frame_count=source.frame_count, owns_laser=isinstance(source, Sensor) and bool(source.identity))

    def run(self) -> None:
        board = self._board
        while not (state := board.state).stopped:
            if (wanted := board.take_wanted()) is not None:
                self._next = wanted
                self._play(1)
            elif not state.paused:
                self._play(None)
            else:
                self._poll_telemetry()
                board.wait(state, TELEMETRY_S)

    def _play(self, most: int | None) -> None:
        """Until a pause, a seek or the end. A sensor's stream is closed on the way out, which turns its laser off."""
        # Counted from before the stream starts, a real sensor's frames are never early, and so are never held up.
        due_s, last_ns = time.monotonic(), None
        self._tally.rate.reset()
        with contextlib.closing(self._frames()) as frames:
            for frame in itertools.islice(frames, most):
                time_ns = int(frame.band_time_ns.max(initial=0))
                if last_ns is not None:
                    gap_s = min((time_ns - last_ns) / 1e9, LONGEST_GAP_S) if time_ns > last_ns else UNTIMED_S
                    due_s = max(due_s + gap_s, time.monotonic() - LONGEST_GAP_S)
                if not most and not self._wait_until(due_s):
                    break
                self._poll_telemetry(time_ns)
                self._tally.post(self._snap(frame), index=self._next)
                last_ns, self._next = time_ns, self._next + 1
            else:
                if not most:
                    if isinstance(self._source, Sensor) or self._next <= 1:
                        self._board.post(paused=True)
                    self._next = 0
        self._telemetry_due_s = 0.0
        self._post_vitals(rate_hz=None)

    def _frames(self) -> Generator[Frame, None, None]:
        source = self._source
        if source.frame_count and hasattr(source, "frame"):
            yield from map(source.frame, range(self._next, source.frame_count))
        else:
            with contextlib.closing(iter(source)) as frames:
                yield from itertools.islice(frames, 0 if isinstance(source, Sensor) else self._next, None)

    def _wait_until(self, due_s: float) -> bool:
        """False if playing is to stop."""
        while not ((state := self._board.state).paused or state.stopped or state.wanted is not None):
            if (left_s := due_s - time.monotonic()) <= 0:
                return True
            self._board.wait(state, left_s)
        return False

    def _poll_telemetry(self, frame_ns: int | None = None) -> None:
        source = self._source
        if self._recorded and frame_ns is not None:
            after = bisect.bisect(self._recorded, frame_ns, key=lambda reading: reading.time_ns)
            self._post_vitals(telemetry=self._recorded[max(after - 1, 0)])
        elif isinstance(source, Sensor) and source.identity and time.monotonic() >= self._telemetry_due_s:
            self._telemetry_due_s = time.monotonic() + TELEMETRY_S
            try:
                self._post_vitals(telemetry=source.telemetry())
            except DeviceError as error:  # the stream mends the link, or reports it
                _log.debug("No telemetry. %s", error)
                self._post_vitals(telemetry=None)

    def _post_vitals(self, **changes: Telemetry | None) -> None:
        self._board.post(vitals=dataclasses.replace(self._board.state.vitals, **changes))  # type: ignore[arg-type]
