"""A module, driven through its links."""

import dataclasses
import os
import threading
from collections.abc import Callable, Generator, Mapping
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple, Self

from ads6311_core.errors import DeviceError, InputError, SettingsError
from ads6311_drivers.clock import Clock, SystemClock
from ads6311_drivers.control import shutdown
from ads6311_drivers.control.bus import CLOSED, Bus, Slot
from ads6311_drivers.control.chip import ReadBack
from ads6311_drivers.control.controller import Controller
from ads6311_drivers.control.patience import Patience
from ads6311_drivers.control.reports import Reports
from ads6311_drivers.control.status import Identity, Statistics, Telemetry
from ads6311_drivers.frames import Frame
from ads6311_drivers.links import ControlLink, DataLink, ImuLine, UartLink
from ads6311_drivers.settings.limits import Limits
from ads6311_drivers.settings.lines import LaserLines
from ads6311_drivers.settings.model import Settings
from ads6311_drivers.spec import mcu_registers
from ads6311_drivers.streaming import JOIN_S, WAIT_S, Capture, FrameQueue, Stream, Streaming


class Openers(NamedTuple):
    """How to open each link again after it has failed."""

    control: Callable[[], ControlLink] | None = None
    data: Callable[[], DataLink] | None = None
    uart: Callable[[], UartLink] | None = None


class Device:
    """Owns the links. The laser is on only while `frames()` runs with `laser_outputs` other than 0.

    Opening it closes the laser gate and sets the MCU's safeguards. Nothing is powered or fired without `limits`.
    With no `control` link it only listens, to a chip that other software runs with `settings`.
    With no `data` link, `reopen` opens one when it is needed. `held` is closed last.
    docs/rig.md describes the other options.
    """

    def __init__(
        self,
        control: ControlLink | None,
        data: DataLink | None,
        clock: Clock,
        serial: str | None = None,
        *,
        limits: Limits | Mapping[str, float] | None = None,
        settings: Settings | None = None,
        uart: UartLink | None = None,
        reopen: Openers | None = None,
        streaming: Streaming | None = None,
        hardware_version: str | None = None,
        chip_read_back: ReadBack = "all",
        held: ExitStack | None = None,
    ) -> None:
        reopen = reopen or Openers()
        self.serial = serial
        self._clock, self._settings, self._streaming = clock, settings or Settings(), streaming or Streaming()
        self._board = self._placed = self._settings
        self._lines: LaserLines | None = None
        # A clock that moves only as the driver works needs no threads: nothing can happen while the driver rests.
        self._threaded = isinstance(clock, SystemClock) or not hasattr(clock, "advance")
        self._owner, self._lock, self._closing = os.getpid(), threading.RLock(), threading.Event()
        self._statistics, self._counting = Statistics(), threading.Lock()
        self._stream: Stream | None = None
        self._controller: Controller | None = None
        self._threads: list[threading.Thread] = []
        self._data = Slot(data, reopen.data)
        self._reports = None if uart is None else Reports(Slot(uart, reopen.uart), self._on_fault_line)
        bus = None if control is None else Bus(control, reopen.control)
        self._patience = Patience(bus if self._threaded else None)
        with ExitStack() as links:
            links.enter_context(held or ExitStack())
            for slot in (bus, self._reports and self._reports.uart, self._data):
                if slot:
                    links.callback(slot.close)
            self.limits = None if limits is None else Limits.model_validate(limits)
            if bus:
                self._controller = Controller(bus, clock, self.limits, hardware_version, chip_read_back)
                shutdown.guard(self)
            self._links = links.pop_all()
        if self._threaded and self._controller:
            self._spawn("ads6311-supervisor", self._supervise)
        if self._threaded and self._reports:
            self._spawn("ads6311-uart", self._listen)

    @property
    def settings(self) -> Settings:
        """What `configure` last wrote; before that, those that `frames` writes if need be."""
        return self._settings

    @property
    def lines(self) -> LaserLines | None:
        """What `follow` was given."""
        return self._lines

    @property
    def placed_settings(self) -> Settings:
        """`settings` with their ROI placed on the lines: those that the chip gets, and that the frames carry."""
        return self._placed

    @property
    def listen_only(self) -> bool:
        return self._controller is None

    @property
    def real_time(self) -> bool:
        """False on a virtual clock, which moves only as the driver works."""
        return self._threaded

    @property
    def identity(self) -> Identity | None:
        """None if listen-only."""
        return self._controller.identity if self._controller else None

    @property
    def fault(self) -> str | None:
        """Why the module was stopped, until `restart`."""
        return self._controller.fault if self._controller else None

    @property
    def statistics(self) -> Statistics:
        return self._statistics

    def telemetry(self) -> Telemetry:
        return self._control().telemetry()

    def open_data(self) -> None:
        """Open the data link now, if it is not open. A stream does this if need be."""
        with self._lock:
            self._require_open()
            if not self._data.ready and not self._stream:
                self._data.mend()

    def power_up(self) -> None:
        """Switch the supplies on, with the laser off. `configure` does this if need be, and `close` undoes it."""
        with self._lock:
            self._control().power_up()

    def configure(self, settings: Settings) -> None:
        """Write these settings. A stream that is still running is stopped first, unless they break a limit.

        Facts of the board that they do not state, such as its clock, stay as the device was opened with.
        """
        self._require_open()
        settings = self._board.carry_into(settings)
        if self.listen_only:
            if settings != self._settings:
                raise SettingsError("A listen-only rig writes nothing. Change the settings where the chip is set up.")
            return
        with self._lock:
            controller = self._control()
            placed = self._lines.follow(settings) if self._lines else settings
            controller.check(placed)
            self._stop()
            controller.plan(placed)
            controller.prepare(placed)
            self._settings, self._placed = settings, placed

    def follow(self, lines: LaserLines | None) -> None:
        """Read these laser lines, within the rectangle of whatever ROI is set. None goes back to level bands.

        If that changes the ROI, a stream that is still running is stopped first. A listen-only device decodes by its
        settings alone.
        """
        self._require_open()
        if self.listen_only:
            return
        with self._lock:
            placed = lines.follow(self._settings) if lines else self._settings
            if placed != self._placed:
                if self.limits:
                    self.limits.check(placed)
                self._stop()
                self._placed = placed
            self._lines = lines

    def frames(self, timeout_s: float | None = None) -> Generator[Frame, None, None]:
        """Start the chip and yield its frames. Closing or dropping the iterator stops it, laser first.

        Raises FaultError after a fault, and DeviceError if a link stays lost or nothing can be decoded for
        `timeout_s`: by default, two seconds and three images. The iterator ends after a signal that the application
        handles, and at the end of a file.
        """
        self._require_open()
        options = self._streaming if timeout_s is None else self._streaming.replace(timeout_s=timeout_s)
        queued = self._threaded and options.queue_frames
        stream = None
        try:
            with self._lock:
                self._require_open()
                self._patience.restore()
                self._stop()
                capture = Capture(
                    self._controller, self._data, self._clock, self._placed, options, self.serial, self._reconnected
                )
                self._stream = stream = Stream(
                    capture, FrameQueue(options.queue_frames, options.max_lag_s) if queued else None
                )
                if self._controller:
                    shutdown.guard(self)
                stream.start()
            while frame := stream.next():
                self._count(frames=1, dropped=frame.dropped_before, incomplete=not frame.bands_arrived.all())
                yield frame
                self._require_owner()
                if stream.stopped:
                    break
            if stream.stopped:
                raise DeviceError("This stream was ended by close(), configure() or a newer frames(). Start another.")
        finally:
            if stream and self._stream is stream and os.getpid() == self._owner:
                self._patience.run(partial(self._stop, stream))

    def restart(self) -> None:
        """Clear a fault and power the module again, so that a new stream may fire. Raises FaultError if it persists."""
        with self._lock:
            controller = self._control()
            self._stop()
            controller.restart()

    def start_imu(self, period_ms: int = 50) -> None:
        """Have the MCU print IMU samples on its UART, until the device is closed. Only some boards have an IMU."""
        self._require_reports()
        self._control().set_imu(period_ms)

    def read_imu(self) -> list[ImuLine]:
        """The samples that came since the last call, on the clock of the frames' bands. The last 4096 are kept."""
        reports = self._require_reports()
        while not self._threaded and reports.listen(0):
            pass
        return reports.take_samples()

    def read_chip(self, address: int) -> int:
        """The chip answers only while it has power."""
        return self._control().read_chip(address)

    def write_chip(self, address: int, value: int | bytes) -> None:
        """Write on top of the settings, until the next `configure`. A stream that is still running is stopped first.

        Raises LimitError if the chip would then break a limit. Frames are still decoded by the settings.
        """
        if isinstance(value, int) and not 0 <= value <= 0xFF:
            raise InputError(f"{value} does not fit in a register of the chip. Use 0 to 255.")
        with self._lock:
            controller = self._control()
            self._stop()
            controller.write_chip(self._placed, address, bytes([value]) if isinstance(value, int) else value)

    def read_mcu(self, address: int) -> int:
        if not 0 <= address < mcu_registers.COUNT or address == mcu_registers.Register.FLASH_DATA:
            raise InputError(f"MCU register {address:#04x} cannot be read. Use 0x00 to 0xff, but for the flash's 0x93.")
        return self._control().read_mcu(address)

    def write_mcu(self, address: int, value: int) -> None:
        """Raises LimitError for a register outside the allow-list, or a value outside the limits."""
        self._control().write_mcu(address, value)

    def interrupt(self) -> None:
        """Turn the laser off now, and let the stream end. A signal handler or any thread may call it."""
        self._require_owner()
        if stream := self._stream:
            stream.capture.ending = True
        if self._controller:
            self._patience.shorten()
            self._patience.run(self._controller.halt)

    def power_down(self) -> None:
        """Like `interrupt`, and then the supplies go off. The next stream brings them up again."""
        self.interrupt()
        if self._controller:
            self._patience.run(self._controller.power_down)

    def close(self) -> None:
        """Laser, chip, supplies, links. Each step is tried even if one before it fails."""
        if self._closing.is_set() or os.getpid() != self._owner:
            return
        self._closing.set()
        try:
            self._patience.run(self._close)
        finally:
            shutdown.release(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _close(self) -> None:
        with ExitStack() as steps:
            steps.callback(self._links.close)
            for thread in self._threads:
                if thread is not threading.current_thread():
                    steps.callback(thread.join, JOIN_S)
            if self._controller:
                steps.callback(self._controller.close)
            self._stop()

    def _stop(self, only: Stream | None = None) -> None:
        """The stream stays on record until it has stopped, so that Ctrl-C on the way leaves it to `close`."""
        if (stream := self._stream) and only in (None, stream):
            try:
                stream.stop()
            except DeviceError:
                self._stream = None
                raise
            if self._stream is stream:
                self._stream = None

    def _spawn(self, name: str, work: Callable[[], None]) -> None:
        self._threads.append(thread := threading.Thread(target=work, name=name, daemon=True))
        thread.start()

    def _supervise(self) -> None:
        """Its thread keeps the device alive, so one that is dropped unclosed keeps its lock and is closed at exit."""
        if self._controller:
            self._controller.supervise_until(self._closing)

    def _listen(self) -> None:
        while self._reports and not self._closing.is_set():
            if not self._reports.listen(WAIT_S) and self._reports.uart.failure:
                self._closing.wait(WAIT_S)

    def _on_fault_line(self) -> None:
        if self._controller:
            self._controller.supervise(now=True)

    def _reconnected(self) -> None:
        self._count(reconnections=1)

    def _count(self, **more: int) -> None:
        with self._counting:
            totals = {name: getattr(self._statistics, name) + count for name, count in more.items()}
            self._statistics = dataclasses.replace(self._statistics, **totals)

    def _control(self) -> Controller:
        self._require_open()
        if self._controller is None:
            raise InputError("A listen-only rig has no control link. Ask the software that owns the module instead.")
        return self._controller

    def _require_reports(self) -> Reports:
        self._require_open()
        if self._reports is None:
            raise InputError("IMU samples come over the MCU's UART. Add [uart] with its port to the rig file.")
        return self._reports

    def _require_owner(self) -> None:
        if os.getpid() != self._owner:
            raise DeviceError(f"The module is owned by process {self._owner}, which forked this one. Use it there.")

    def _require_open(self) -> None:
        self._require_owner()
        if self._closing.is_set():
            raise DeviceError(CLOSED)
