"""The viewer's public face."""

from __future__ import annotations

import contextlib
import os
import threading
from typing import TYPE_CHECKING, Self

from ads6311.calibration import Calibration, Lens
from ads6311.dsp import Deglarer, DepthFrame
from ads6311.dumps import Dump
from ads6311.field import UnitWatch
from ads6311.sources.base import Progress, Source
from ads6311.sources.sensor import Sensor
from ads6311.viewer.board import Board, Tally
from ads6311.viewer.player import Player
from ads6311.viewer.snapshot import Snapshot, Vitals
from ads6311_core.errors import InputError
from ads6311_core.extras import require
from ads6311_drivers.frames import EchoFrame, Frame, GreyFrame, HistogramFrame

if TYPE_CHECKING:
    import viser

_JOIN_S = 2.0
_WAKE_S = 1.0  # on Windows, Ctrl-C does not end a wait


class Viewer:
    """A web server that shows depth frames. `run` plays the source; with no source, `show` takes your own frames.

    The options for the source are those of its `depth`. Only this computer can connect, unless `host` says otherwise.
    If `port` is taken, the next free one is used.
    """

    def __init__(
        self,
        source: Source | None = None,
        calibration: Calibration | str | os.PathLike[str] | None = None,
        *,
        method: str = "default",
        lens: Lens | str | os.PathLike[str] | None = None,
        threads: int | None = None,
        progress: Progress | None = None,
        host: str = "127.0.0.1",
        port: int = 8080,
    ) -> None:
        require("viser", "view")
        from ads6311.viewer.page import decorate
        from ads6311.viewer.server import Server, own_address

        address = own_address(host, port)
        if method == "reference" and isinstance(source, Sensor):
            raise InputError(
                "The method 'reference' takes seconds a frame, which is too slow to watch a sensor. "
                "Use 'default', which is its fast form, or view a recording."
            )
        if isinstance(calibration, str | os.PathLike):
            calibration = Calibration.load(calibration)
        self._source, first = source, _peek(source)
        self._deglare = self._leave_raw = self._watch = None
        if source is None:
            self._leave_raw = Deglarer(calibration, "none", threads=threads) if calibration else None
        elif not (source.settings.mode == "grey" if isinstance(source, Sensor) else isinstance(first, GreyFrame)):
            self._deglare = source.deglarer(calibration, method=method, lens=lens, threads=threads, progress=progress)
            calibration = self._deglare.calibration
            self._leave_raw = None if method == "none" else Deglarer(calibration, "none", threads=threads)
            if isinstance(source, Sensor) and calibration:
                source.watch = self._watch = UnitWatch(calibration)
            if first:  # whatever a file lacks is asked for before any page opens
                self._snap(first).depth()
        self._board = Board()
        self._tally = Tally(self._board)
        self._player = None if source is None else Player(source, self._board, self._snap)
        self._threads: list[threading.Thread] = []
        self._closed = False
        self._server = Server(address, port)
        decorate(self._server)
        self._server.on_client_connect(self._welcome)
        self._server.on_client_disconnect(lambda _: self._board.post())

    @property
    def url(self) -> str:
        host = self._server.get_host()
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        return f"http://{f'[{host}]' if ':' in host else host}:{self._server.get_port()}"

    @property
    def paused(self) -> bool:
        return self._board.state.paused

    @property
    def vitals(self) -> Vitals:
        """The counts, rate and telemetry that the page shows."""
        return self._board.state.vitals

    def run(self) -> None:
        """Play the source in real time, until `close` or Ctrl-C. A file loops. With no source, it only waits."""
        self._require_open()
        if self._player:
            self._player.run()
        while not (state := self._board.state).stopped:
            self._board.wait(state, _WAKE_S)
        self._raise_error()

    def show(self, depth: DepthFrame) -> None:
        """Returns at once. Given the calibration that made `depth`, the viewer also offers raw depth and the ghosts."""
        self._require_open()
        if self._player:
            raise InputError("This viewer plays its own source. Call run(), or make one with no source.")
        if not self.paused:
            self._tally.post(self._snap(depth.frame, depth))

    def pause(self) -> None:
        """Hold the picture. A sensor that `run` plays is stopped, laser first."""
        self._board.post(paused=True)

    def resume(self) -> None:
        self._board.post(paused=False)

    def seek(self, index: int) -> None:
        """Pause on this frame of the file."""
        count = self._board.state.frame_count
        if count is None:
            raise InputError("This source has no frames to go back to. Record it, and view the recording.")
        if not 0 <= index < count:
            raise InputError(f"There is no frame {index}. Give 0 to {count - 1}.")
        self._board.post(paused=True, wanted=index)

    def close(self) -> None:
        """Stop the server, and let `run` return. Any thread may call it."""
        if not self._closed:
            self._closed = True
            self._board.post(stopped=True)
            self._server.stop()
            for thread in self._threads:
                thread.join(_JOIN_S)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _snap(self, frame: Frame, depth: DepthFrame | None = None) -> Snapshot:
        if self._deglare and isinstance(self._source, Dump):
            frame = self._source.complete(frame, self._deglare.calibration)
        snapshot = Snapshot(frame, self._deglare, self._leave_raw, depth, self._watch)
        if snapshot.calibration and isinstance(frame, EchoFrame | HistogramFrame):
            snapshot.calibration.check(frame)  # another unit's is refused at once, browser or none
        return snapshot

    async def _welcome(self, client: viser.ClientHandle) -> None:
        thread = threading.Thread(target=self._serve, args=[client], name="ads6311-viewer", daemon=True)
        thread.start()
        self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]

    def _serve(self, client: viser.ClientHandle) -> None:
        from ads6311.viewer.page import Page

        try:
            Page(self._server, client, self._board).run()
        except Exception as error:
            if client.client_id in self._server.get_clients():
                self._board.post(stopped=True, error=error)

    def _raise_error(self) -> None:
        if error := self._board.state.error:
            raise error

    def _require_open(self) -> None:
        self._raise_error()
        if self._closed:
            raise InputError("This viewer is closed. Use it inside its `with` block, or make another.")


def _peek(source: Source | None) -> Frame | None:
    """A file's first frame. A sensor would have to fire for one."""
    if source is None or isinstance(source, Sensor):
        return None
    with contextlib.closing(iter(source)) as frames:
        return next(frames, None)
