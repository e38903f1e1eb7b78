"""Compressing and writing messages, on a thread of their own."""

import contextlib
import json
import os
import secrets
import tempfile
import threading
import time
import zlib
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import ads6311
from ads6311.recording import layout
from ads6311.recording.chunks import CHUNK_BYTES, ChunkWriter
from ads6311_core.atomic import check_target
from ads6311_core.errors import InputError

# A killed process loses what is queued and what is not yet flushed. Together these stay under a second.
MAX_WAIT_S, FLUSH_S = 0.6, 0.25
LIVE_QUEUE_BYTES = 150_000_000  # MAX_WAIT_S of echo frames at the chip's top rate, or two histogram frames
PATIENT_QUEUE_BYTES = 5_000_000  # for a source that loses nothing by waiting: enough to keep both threads busy


class Message(NamedTuple):
    topic: str
    time_ns: int
    data: bytes | memoryview
    sequence: int = 0


def check_path(path: str | os.PathLike[str], overwrite: bool) -> None:
    check_target(path)
    if Path(path).suffix.lower() != ".mcap":
        raise InputError(f"A recording is an .mcap file, which {path} does not end in. Change the name.")
    if os.path.lexists(path) and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or ask to replace it (--overwrite).")


class FileWriter:
    """A file that gets no frame is removed, and one that is overwritten stays until the first frame is on disk."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        description: layout.Description,
        calibration: bytes | None,
        overwrite: bool,
        live: bool,
    ) -> None:
        self._name, self._most_bytes = path, LIVE_QUEUE_BYTES if live else PATIENT_QUEUE_BYTES
        self._path = self._target = Path(os.path.realpath(path))
        if overwrite:
            self._path = self._target.with_name(f".{secrets.token_hex(8)}.part")
        self._queue: deque[tuple[float, Message]] = deque()
        self._queued_bytes = 0
        self._samples: list[Message] = []
        self._changed = threading.Condition()
        self._closing = self._has_frame = self._reported = False
        self._error: Exception | None = None
        try:
            self._file = self._path.open("xb")
        except OSError as error:
            raise self._explain(error) from error
        self._spool = tempfile.SpooledTemporaryFile(CHUNK_BYTES, dir=str(self._path.parent))  # noqa: SIM115
        try:
            self._start(description, calibration)
        except BaseException as error:
            self._release()
            if isinstance(error, OSError):
                raise self._explain(error) from error
            raise
        self._thread = threading.Thread(target=self._run, name="ads6311-recorder", daemon=True)
        self._thread.start()

    def put(self, message: Message) -> None:
        """Waits while the disk is behind, so that a live sensor drops and counts frames, and memory stays level."""
        with self._changed:
            if self._closing:
                raise InputError(f"The recording {self._name} is closed. Write to it inside its `with` block.")
            self._changed.wait_for(lambda: self._error or not self._behind())
            if self._error:
                self._reported = True
                raise self._explain(self._error) from self._error
            self._queue.append((time.monotonic(), message))
            self._queued_bytes += len(message.data)
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self._thread.join()
        if self._error and not self._reported:
            self._reported = True
            raise self._explain(self._error) from self._error

    def _behind(self) -> bool:
        late = bool(self._queue) and time.monotonic() - self._queue[0][0] > MAX_WAIT_S
        return late or self._queued_bytes > self._most_bytes

    def _start(self, description: layout.Description, calibration: bytes | None) -> None:
        """All that a frame needs goes first, so that a file that is cut short has it."""
        self._mcap = mcap = ChunkWriter(self._file, self._spool, f"ads6311 {ads6311.__version__}")
        text = description.model_dump_json()
        facts = {"format_version": layout.FORMAT_VERSION, "description": text, "crc32": zlib.crc32(text.encode())}
        mcap.add_metadata(layout.METADATA_NAME, {name: str(value) for name, value in facts.items()})
        if calibration:
            mcap.add_attachment(layout.CALIBRATION_NAME, "application/zip", calibration)
        self._channels = {layout.FRAMES: mcap.add_channel(layout.FRAMES, layout.FRAME_ENCODING)}
        for topic, form in ((layout.TELEMETRY, layout.TELEMETRY_JSON), (layout.IMU, layout.IMU_JSON)):
            schema = form.json_schema()
            named = f"ads6311.{schema['title']}", json.dumps(schema).encode()
            self._channels[topic] = mcap.add_channel(topic, "json", named)
        mcap.flush()

    def _run(self) -> None:
        try:
            # A sync can take seconds on a memory card, so writing never waits for one.
            with ThreadPoolExecutor(1, "ads6311-sync") as disk:
                due_s, synced = time.monotonic() + FLUSH_S, disk.submit(os.fsync, self._file.fileno())
                while self._step(due_s - time.monotonic()):
                    if time.monotonic() >= due_s:
                        self._flush()
                        due_s = time.monotonic() + FLUSH_S
                        if synced.done():
                            synced.result()
                            synced = disk.submit(os.fsync, self._file.fileno())
                synced.result()  # the system tells of a failed write only once
            self._flush()
            self._mcap.finish()
            os.fsync(self._file.fileno())
        except Exception as error:
            with self._changed:
                self._error = error
                self._changed.notify_all()
        finally:
            self._release()

    def _step(self, timeout_s: float) -> bool:
        """Write a message, if one comes in time. False once there will be no more."""
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._closing, timeout_s)
            if not self._queue:
                return not self._closing
            _, message = self._queue[0]
        if message.topic == layout.FRAMES:
            self._add(message)
            if not self._has_frame:
                self._take_name()
        else:
            self._samples.append(message)
        with self._changed:
            self._queue.popleft()
            self._queued_bytes -= len(message.data)
            self._changed.notify_all()
        return True

    def _take_name(self) -> None:
        """Content before name, or a power cut could leave an empty file in the place of an old one."""
        self._mcap.flush()
        os.fsync(self._file.fileno())
        self._path.replace(self._target)
        self._has_frame = True
        with contextlib.suppress(OSError), contextlib.ExitStack() as opened:  # not every system can sync a folder
            opened.callback(os.close, folder := os.open(self._target.parent, os.O_RDONLY))
            os.fsync(folder)

    def _flush(self) -> None:
        """Samples get chunks of their own, so that they can be read without unpacking any frame."""
        self._mcap.flush()
        for message in self._samples:
            self._add(message)
        self._samples.clear()
        self._mcap.flush()

    def _add(self, message: Message) -> None:
        time_ns = max(message.time_ns, 0)
        self._mcap.add_message(self._channels[message.topic], time_ns, message.sequence % 2**32, message.data)

    def _release(self) -> None:
        for file in (self._file, self._spool):
            with contextlib.suppress(OSError):  # a full disk fails once more, on what is left in the buffer
                file.close()
        if not self._has_frame:
            self._path.unlink(missing_ok=True)

    def _explain(self, error: Exception) -> InputError:
        kept = "What was recorded until then can be replayed. " if self._has_frame else ""
        return InputError(
            f"Cannot write {self._name}: {getattr(error, 'strerror', None) or repr(error)}. "
            f"{kept}Check that its folder is writable and has room."
        )
