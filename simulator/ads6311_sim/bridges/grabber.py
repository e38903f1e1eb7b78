"""A frame grabber's program: it serves the chip's payloads on a Unix socket."""

import logging
import socket
from contextlib import suppress
from pathlib import Path

import numpy as np

from ads6311_core.errors import DeviceError
from ads6311_drivers.links import UnpluggedError
from ads6311_sim.bridges.worker import POLL_S, Bridge
from ads6311_sim.module import VirtualModule

_REFUSED_PAUSE_S = 0.5

_log = logging.getLogger(__name__)


class Grabber(Bridge):
    """It serves one host at a time, the latest to connect. The chip waits for that host, so nothing is lost."""

    def __init__(self, module: VirtualModule, path: Path) -> None:
        super().__init__(module, "data", path)
        self._host: socket.socket | None = None
        self._unsent, self._stops = memoryview(b""), 0

    def _plug(self) -> None:
        self._listener = socket.create_server(str(self.path), family=socket.AF_UNIX)
        self._listener.setblocking(False)

    def _unplug(self) -> None:
        self._listener.close()
        self._hang_up()

    def _serve(self) -> None:
        with suppress(BlockingIOError):
            host = self._listener.accept()[0]
            self._hang_up()
            self._host = host
            host.settimeout(POLL_S)
        if self._host and (not self._unsent or self._stops != self.module.chip.stops):
            self._stops = self.module.chip.stops
            self._unsent = self._next_zone()
        if not (self._host and self._unsent):
            self._closing.wait(POLL_S)
            return
        try:
            if self._stops == self.module.chip.stops:
                self._unsent = self._unsent[self._host.send(self._unsent) :]
        except TimeoutError:
            pass
        except OSError:
            self._hang_up()

    def _next_zone(self) -> memoryview:
        try:
            if chunk := self.module.data.read(0):
                return np.frombuffer(chunk.data, np.uint8).data
        except UnpluggedError:
            pass
        except DeviceError as error:  # a real chip would send nothing, or nonsense
            _log.warning("%s", error)
            self._closing.wait(_REFUSED_PAUSE_S)
        return memoryview(b"")

    def _hang_up(self) -> None:
        if self._host:
            self._host.close()
        self._host, self._unsent = None, memoryview(b"")
