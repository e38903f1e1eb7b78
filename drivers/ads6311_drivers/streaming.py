"""One stream of frames: reading, stalls, reconnection, and the queue to the consumer."""

import contextlib
import dataclasses
import logging
import threading
import time
from collections import deque
from collections.abc import Callable

from pydantic import Field

from ads6311_core.errors import DeviceError, FaultError, StallError
from ads6311_core.model import SettingsModel
from ads6311_drivers.clock import Clock
from ads6311_drivers.control.bus import Slot
from ads6311_drivers.control.controller import Controller
from ads6311_drivers.decode import Decoder
from ads6311_drivers.frames import Frame
from ads6311_drivers.links import DataLink, EndOfStreamError, UnpluggedError
from ads6311_drivers.settings.model import Settings

# A stream has stalled if no roll comes for this long plus this many images. A link may hold a whole image back.
STALL_S, STALL_IMAGES = 2.0, 3
WAIT_S = 0.1  # of any one wait, so that a stop or a signal is soon seen
JOIN_S = 2.0  # for a link that overstays its own timeout

_log = logging.getLogger(__name__)


class Streaming(SettingsModel):
    """How frames get from the link to the consumer: the rig file's `[stream]`."""

    queue_frames: int = Field(default=8, ge=0, le=1024)
    """0 reads the link only while the consumer waits, with no thread. That suits a file."""
    max_lag_s: float = Field(default=0.05, ge=0)
    """A consumer that leaves a frame waiting for longer than this is slow, and is given the newest instead."""
    timeout_s: float | None = Field(default=None, gt=0)
    """Without a roll. By default, two seconds and three images."""
    reconnect_s: float = Field(default=5.0, ge=0)
    """How long to go on trying after a link has failed or stalled."""


class Capture:
    """Runs the module and decodes its data, one short step at a time."""

    def __init__(
        self,
        controller: Controller | None,
        data: Slot[DataLink],
        clock: Clock,
        settings: Settings,
        options: Streaming,
        serial: str | None,
        on_reconnection: Callable[[], None],
    ) -> None:
        self._controller, self._data, self._clock, self._settings = controller, data, clock, settings
        self._options, self._serial, self._on_reconnection = options, serial, on_reconnection
        self._timeout_s = options.timeout_s or STALL_S + STALL_IMAGES / settings.expected_frame_rate_hz
        self._first_sequence = self._next_sequence = 0
        self._last_frame_ns = clock.monotonic_ns()
        self._give_up_ns: float | None = None
        self._started = self._has_run = False
        self.ending = False
        """Set by anyone, a signal handler included. The laser does not come on again afterwards."""

    def start(self) -> None:
        try:
            self._start()
        except UnpluggedError as error:  # perhaps some time ago, and it is back
            if not self._recover(error):
                raise

    def step(self) -> list[Frame]:
        """The frames that one read completes. It waits for no more than WAIT_S, unless it has to reconnect."""
        if self.ending:
            return []
        try:
            self._require_running()
            frames = self._read()
            if self._controller:
                if not self._controller.has_supervisor:  # a slow bus must not hold up the data
                    self._controller.supervise()
                self._controller.raise_fault()
        except EndOfStreamError:
            frames, self.ending = self._decoder.flush(), True
        except DeviceError as error:
            if not self.ending and not self._recover(error):
                raise
            return []
        if frames:
            self._last_frame_ns, self._give_up_ns = self._clock.monotonic_ns(), None
            if self._first_sequence:
                frames = [dataclasses.replace(each, sequence=each.sequence + self._first_sequence) for each in frames]
            self._next_sequence = frames[-1].sequence + 1
        return frames

    def halt(self) -> None:
        """An error is raised only if it is news: a link that had failed already has been reported."""
        if controller := self._controller:
            known = controller.bus.failure
            try:
                controller.halt()
            except DeviceError:
                if not known:
                    raise

    def stop_data(self) -> None:
        if self._started:
            self._started = False
            del self._decoder  # with its image, which an error's traceback could otherwise keep for long
            with contextlib.suppress(DeviceError):  # the slot remembers it
                self._data.use(lambda link: link.stop())

    def _start(self) -> None:
        settings, controller = self._settings, self._controller
        if controller:
            controller.prepare(settings, lambda: self.ending)
        if not self._data.ready:
            self._data.mend()
        self._decoder = Decoder(settings, serial=self._serial, utc_offset_ns=self._clock.utc_offset_ns())
        self._started = True
        self._data.use(lambda link: link.start(settings.wire))
        if controller:
            controller.fire(settings, lambda: self.ending)
        self._silent_s, self._undecoded_bytes = 0.0, 0

    def _require_running(self) -> None:
        if (controller := self._controller) and not controller.running:
            with controller.bus:  # whoever stopped it has said why once the bus is free
                controller.raise_fault()
                raise UnpluggedError(str(controller.bus.failure or "The control link failed. Check its cable."))

    def _read(self) -> list[Frame]:
        decoder, clock = self._decoder, self._clock
        wait_s, before_ns, rolls = min(WAIT_S, self._timeout_s), clock.monotonic_ns(), decoder.rolls_decoded
        chunk = self._data.use(lambda link: link.read(wait_s))
        if chunk is None and clock.monotonic_ns() == before_ns:
            clock.sleep(wait_s)
        frames = [] if chunk is None else decoder.feed(chunk)
        if decoder.rolls_decoded > rolls:
            self._silent_s, self._undecoded_bytes, self._has_run = 0.0, 0, True
            return frames
        # A read that overstays its wait tells of a paused process, not of a silent sensor.
        self._silent_s += min(
            (clock.monotonic_ns() - before_ns) / 1e9, 2 * wait_s if chunk is None else self._timeout_s
        )
        self._undecoded_bytes += 0 if chunk is None else len(chunk.data)
        if self._silent_s >= self._timeout_s:
            raise StallError(self._explain_stall())
        return frames

    def _explain_stall(self) -> str:
        wire = self._settings.wire
        if self._undecoded_bytes > wire.roll_bytes * wire.csi_frame_rolls:
            return (
                f"{self._undecoded_bytes} bytes came, but no roll could be decoded from them. "
                "Check that the link passes on every packet of both virtual channels, info packets included, "
                "then try Guesses(info_twin_bytes=4)."
            )
        hint = "its sync signal, or use sync='master'" if self._settings.sync == "slave" else "its power and data link"
        if not self._controller:
            hint = "that the software that owns it is streaming"
        return f"The sensor sent no roll for {self._timeout_s:.1f} s. Check {hint}."

    def _recover(self, error: DeviceError) -> bool:
        """Laser off, links reopened, chip configured again. False if that cannot help; raises if it has not in time."""
        clock, controller = self._clock, self._controller
        with contextlib.suppress(DeviceError):
            self.halt()
        if controller:
            controller.supervise(now=True)
            controller.raise_fault()
        if isinstance(error, StallError) and self._has_run:
            self._data.failure = DeviceError(str(error))
        broken = [slot for slot in (self._data, controller and controller.bus) if slot and slot.failure]
        mended_meanwhile = isinstance(error, UnpluggedError) and controller is not None and controller.bus.reopens
        if not (all(slot.reopens for slot in broken) if broken else mended_meanwhile) or not self._options.reconnect_s:
            return False
        _log.warning("Reconnecting. %s", reason := str(error))
        self._give_up_ns = self._give_up_ns or clock.monotonic_ns() + self._options.reconnect_s * 1e9
        while not self.ending:
            if clock.monotonic_ns() >= self._give_up_ns:
                raise DeviceError(f"The stream did not come back within {self._options.reconnect_s:g} s. {reason}")
            self.stop_data()
            try:
                if controller:
                    controller.reload()
                self._start()
            except FaultError:
                raise
            except DeviceError as again:
                reason = str(again)
                with contextlib.suppress(DeviceError):
                    self.halt()
                clock.sleep(WAIT_S)
            else:
                # The chip was stopped, so what is counted as dropped is what it would have sent meanwhile.
                missed = (clock.monotonic_ns() - self._last_frame_ns) / 1e9 * self._settings.expected_frame_rate_hz
                self._first_sequence = self._next_sequence + (max(round(missed), 1) if self._has_run else 0)
                self._on_reconnection()
                break
        return True


class FrameQueue:
    """Rides out a short delay without loss. After a longer one, the consumer gets the newest frame."""

    def __init__(self, size: int, max_lag_s: float) -> None:
        self._size, self._max_lag_s = size, max_lag_s
        self._waiting: deque[tuple[float, Frame]] = deque()
        self._behind = False
        self._changed = threading.Condition()

    def put(self, *frames: Frame) -> None:
        with self._changed:
            for frame in frames:
                if self._behind or len(self._waiting) >= self._size or self._stale():
                    self._waiting.clear()
                    self._behind = True
                self._waiting.append((time.monotonic(), frame))
                self._changed.notify()

    def get(self, timeout_s: float) -> Frame | None:
        with self._changed:
            if not self._waiting:
                self._changed.wait(timeout_s)
            if not self._waiting:
                return None
            if self._stale():
                self._waiting = deque([self._waiting[-1]])
            self._behind = False
            return self._waiting.popleft()[1]

    def wake(self) -> None:
        with self._changed:
            self._changed.notify()

    def _stale(self) -> bool:
        return bool(self._waiting) and time.monotonic() - self._waiting[0][0] > self._max_lag_s


class Stream:
    """A capture and whatever drives it: a thread of its own, or else the consumer."""

    def __init__(self, capture: Capture, queue: FrameQueue | None) -> None:
        self.capture, self._queue = capture, queue
        self._ready: deque[Frame] = deque()
        self._stepping = threading.RLock()
        self._thread: threading.Thread | None = None
        self._error: Exception | None = None
        self._finished = self.stopped = False
        self._next_sequence = 0

    def start(self) -> None:
        with self._stepping:
            self.capture.start()
            if self._queue:
                self._thread = threading.Thread(
                    target=self._run, args=[self._queue], name="ads6311-capture", daemon=True
                )
                self._thread.start()

    def next(self) -> Frame | None:
        """None once the stream has ended without an error."""
        frame = self._take(self._queue) if self._queue else self._pull()
        if frame is None:
            return None
        dropped, self._next_sequence = frame.sequence - self._next_sequence, frame.sequence + 1
        return frame if dropped == frame.dropped_before else dataclasses.replace(frame, dropped_before=dropped)

    def stop(self) -> None:
        """Laser first. Only then does it wait for the step in hand."""
        self.stopped = self.capture.ending = True
        try:
            self.capture.halt()
        finally:
            if self._thread and self._thread is not threading.current_thread():
                self._thread.join(JOIN_S)
            # The consumer may keep the iterator or a traceback, which need not keep frames.
            self._ready.clear()
            while self._queue and self._queue.get(0):
                pass
            if self._stepping.acquire(timeout=JOIN_S):
                try:
                    self.capture.stop_data()
                finally:
                    self._stepping.release()

    def _pull(self) -> Frame | None:
        while not self._ready and not self.capture.ending:
            with self._stepping:
                self._ready.extend(self.capture.step())
        return self._ready.popleft() if self._ready else None

    def _take(self, queue: FrameQueue) -> Frame | None:
        while True:
            finished = self._finished
            if isinstance(self._error, FaultError):  # worth more than the frames from before it
                raise self._take_error()
            if frame := queue.get(0 if finished else WAIT_S):
                return frame
            if finished and self._error:
                raise self._take_error()
            if finished:
                return None

    def _take_error(self) -> Exception:
        """Kept here, it would form a cycle through its traceback, and hold buffers until a full garbage collection."""
        error, self._error = self._error, None
        assert error
        return error

    def _run(self, queue: FrameQueue) -> None:
        try:
            while not self.capture.ending:
                queue.put(*self.capture.step())
        except Exception as error:
            self._error = error
        finally:
            # The consumer may be stuck, and so cannot be relied on to stop the laser.
            with contextlib.suppress(DeviceError):
                if not self.stopped:
                    self.capture.halt()
            self._finished = True
            queue.wake()
