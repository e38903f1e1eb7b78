"""Logs what passes over a module's links, one JSON object a line. `replay.py` plays it back."""

import base64
import json
import logging
import os
import threading
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

from ads6311_core.errors import DeviceError, InputError
from ads6311_drivers.clock import Clock
from ads6311_drivers.links import Chunk, ControlLink, DataLink, Tap
from ads6311_drivers.spec.wire import WireFormat

FORMAT = 1
MAX_DATA_BYTES = 200_000_000  # 33 whole echo frames. A transcript is for a bug or a test, and no recording

Answer = TypeVar("Answer", bound=int | bytes | None)

logger = logging.getLogger(__name__)


class Transcript:
    """Each line is written as it happens, so a crash loses nothing. A failure to write never stops the module."""

    def __init__(self, path: str | os.PathLike[str], header: Mapping[str, Any], *, with_data: bool = False) -> None:
        try:
            self._file = Path(path).open("x", encoding="utf-8", buffering=1)  # noqa: SIM115
        except OSError as error:
            raise InputError(f"Cannot start the transcript {path}: {error.strerror}. Choose another name.") from error
        self._lock = threading.RLock()  # a signal handler may log while its thread is logging
        self._data_bytes_left = MAX_DATA_BYTES if with_data else 0
        self.log({"transcript": FORMAT, **header})

    def log(self, entry: Mapping[str, Any]) -> None:
        line = json.dumps(entry) + "\n"
        with self._lock:
            try:
                if not self._file.closed:
                    self._file.write(line)
            except (OSError, RuntimeError) as error:
                logger.warning("The transcript %s ends here: %s", self._file.name, error)
                self.close()

    def log_chunk(self, chunk: Chunk, time_ns: int) -> None:
        entry = {"t": time_ns, "op": "chunk", "bytes": len(chunk.data)}
        if self._data_bytes_left > 0:
            self._data_bytes_left -= len(chunk.data)
            entry |= {name: getattr(chunk, name) for name in ("time_ns", "aligned", "stride", "sequence")}
            entry |= {
                "stream": chunk.stream.name,
                "data": base64.b64encode(zlib.compress(bytes(chunk.data), 1)).decode(),
            }
        self.log(entry)

    def close(self) -> None:
        with self._lock:
            try:
                self._file.close()
            except (OSError, RuntimeError) as error:
                logger.warning("The end of the transcript %s is lost: %s", self._file.name, error)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class LoggingTap(Tap):
    def __init__(self, transcript: Transcript, clock: Clock) -> None:
        self._transcript, self._clock = transcript, clock

    def control(self, link: ControlLink) -> ControlLink:
        return LoggedControl(link, self._transcript, self._clock)

    def data(self, link: DataLink) -> DataLink:
        return LoggedData(link, self._transcript, self._clock)


class LoggedControl:
    """A `ControlLink` that logs each call to another."""

    def __init__(self, link: ControlLink, transcript: Transcript, clock: Clock) -> None:
        self._link, self._transcript, self._clock = link, transcript, clock

    @property
    def feeds_heartbeat(self) -> bool:
        return self._link.feeds_heartbeat

    def read_chip(self, address: int) -> int:
        return self._logged("read_chip", address, "", lambda: self._link.read_chip(address))

    def read_chip_block(self, address: int, size: int) -> bytes:
        return self._logged("read_chip_block", address, "", lambda: self._link.read_chip_block(address, size))

    def write_chip(self, address: int, value: int) -> None:
        self._logged("write_chip", address, f"{value:02x}", lambda: self._link.write_chip(address, value))

    def write_chip_block(self, address: int, data: bytes) -> None:
        self._logged("write_chip", address, data.hex(), lambda: self._link.write_chip_block(address, data))

    def read_mcu(self, address: int) -> int:
        return self._logged("read_mcu", address, "", lambda: self._link.read_mcu(address))

    def write_mcu(self, address: int, value: int) -> None:
        self._logged("write_mcu", address, f"{value:04x}", lambda: self._link.write_mcu(address, value))

    def close(self) -> None:
        self._link.close()

    def _logged(self, op: str, address: int, written: str, call: Callable[[], Answer]) -> Answer:
        entry = {"t": self._clock.monotonic_ns(), "op": op, "address": f"{address:04x}", "value": written}
        try:
            value = call()
        except DeviceError as error:
            self._transcript.log(entry | _failure(error))
            raise
        if value is not None:
            entry["value"] = value.hex() if isinstance(value, bytes) else f"{value:0{4 if 'mcu' in op else 2}x}"
        self._transcript.log(entry)
        return value


class LoggedData:
    """A `DataLink` that logs the chunks of another."""

    def __init__(self, link: DataLink, transcript: Transcript, clock: Clock) -> None:
        self._link, self._transcript, self._clock = link, transcript, clock

    def start(self, wire: WireFormat) -> None:
        self._transcript.log({"t": self._clock.monotonic_ns(), "op": "start"})
        self._link.start(wire)

    def read(self, timeout_s: float) -> Chunk | None:
        try:
            chunk = self._link.read(timeout_s)
        except DeviceError as error:
            self._transcript.log({"t": self._clock.monotonic_ns(), "op": "chunk"} | _failure(error))
            raise
        if chunk:
            self._transcript.log_chunk(chunk, self._clock.monotonic_ns())
        return chunk

    def stop(self) -> None:
        self._link.stop()

    def close(self) -> None:
        self._link.close()


def _failure(error: DeviceError) -> dict[str, Any]:
    return {"error": type(error).__name__, "message": str(error)}
