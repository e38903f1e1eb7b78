"""The packets' payloads in wire order, from a file, a FIFO or a Unix socket: what a frame grabber's program gives."""

import io
import math
import os
import socket
import stat
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from ads6311_core.errors import DeviceError
from ads6311_drivers.clock import Clock
from ads6311_drivers.links import Chunk, EndOfStreamError, UnpluggedError
from ads6311_drivers.links.os_errors import closed, translated
from ads6311_drivers.spec.wire import WireFormat

FIFO_BYTES = 1 << 20  # the most that Linux lets any user give one
READ_BYTES = 1_500_000  # a quarter of an echo image: half a millisecond to decode once its last byte is in
CONNECT_TIMEOUT_S = 1.0
QUIET_S = 0.02  # an earlier stream has ended when nothing has come for this long
MAX_DRAIN_S = 0.25  # a source that never pauses has no old bytes left by then


class ByteStream:
    """A `DataLink`. A file is played from its start for each stream, and ends with EndOfStreamError."""

    def __init__(self, path: str, clock: Clock) -> None:
        self._path, self._clock = path, clock
        self._buffer, self._read_bytes = np.empty(READ_BYTES, np.uint8), 0
        self._stale = False
        with translated(path, "open"):
            mode = Path(path).stat().st_mode
            self._is_file = stat.S_ISREG(mode)
            if not (self._is_file or stat.S_ISSOCK(mode) or stat.S_ISFIFO(mode) or stat.S_ISCHR(mode)):
                raise DeviceError(f"{path} is no file, FIFO or Unix socket. Name the one that the grabber writes to.")
            self._source = io.FileIO(path if self._is_file else _connect(path) if stat.S_ISSOCK(mode) else _open(path))

    def start(self, wire: WireFormat) -> None:
        """What waits in a FIFO or socket is kept unless `stop` came before, as its writer may have started first."""
        if self._source.closed:
            raise closed(self._path)
        if self._is_file:
            self._source.seek(0)
        else:
            from ads6311_drivers.links.gather import gather

            gather(-1, self._buffer, 0)  # loads the kernel: once the chip runs, the pause would lose rolls
            deadline_s = time.monotonic() + MAX_DRAIN_S
            while self._stale and self.read(QUIET_S) and time.monotonic() < deadline_s:
                pass
        # Unless bytes are lost, a read then ends where an image does, and that image waits for no later byte.
        rolls = max((n for n in range(1, READ_BYTES // wire.roll_bytes + 1) if wire.rolls % n == 0), default=1)
        self._buffer, self._read_bytes, self._stale = np.empty(rolls * wire.roll_bytes, np.uint8), 0, False

    def read(self, timeout_s: float) -> Chunk | None:
        if self._source.closed:
            raise closed(self._path)
        buffer, count, late_ns = self._buffer[self._read_bytes % len(self._buffer) :], 0, 0
        if not self._is_file:
            from ads6311_drivers.links.gather import PAUSE_MS, gather

            count, paused = gather(self._source.fileno(), buffer, math.ceil(1000 * timeout_s))
            if paused and not count:
                return None
            late_ns = paused * PAUSE_MS * 10**6
        if not count:
            with translated(self._path, "read from"):
                count = self._source.readinto(buffer.data)
        if count == 0 and self._is_file:
            raise EndOfStreamError(f"{self._path} has been read to its end. Start another stream to play it again.")
        if count == 0:
            raise UnpluggedError(f"The program that wrote to {self._path} has closed it. Start that program again.")
        self._read_bytes += count or 0
        return Chunk(buffer[:count].data, self._clock.monotonic_ns() - late_ns) if count else None

    def stop(self) -> None:
        self._stale = True

    def close(self) -> None:
        self._source.close()


def _connect(path: str) -> int:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(CONNECT_TIMEOUT_S)  # which also leaves the descriptor non-blocking
        connection.connect(path)
        return connection.detach()


def _open(path: str) -> int:
    """Without waiting for a writer."""
    fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):  # the usual 64 KiB hold 0.2 ms of the top rate
            fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, FIFO_BYTES)
    return fd
