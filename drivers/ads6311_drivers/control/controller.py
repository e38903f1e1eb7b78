"""Brings a module up, fires it, watches it, and turns the laser off first whenever anything goes wrong."""

import contextlib
import logging
import threading
from collections.abc import Callable, Iterator

from ads6311_core.errors import DeviceError, FaultError, LimitError
from ads6311_drivers.clock import Clock
from ads6311_drivers.control.bus import Bus
from ads6311_drivers.control.chip import Chip, ReadBack
from ads6311_drivers.control.mcu import Alarm, Mcu
from ads6311_drivers.control.status import Telemetry
from ads6311_drivers.settings.limits import Limits
from ads6311_drivers.settings.model import Settings
from ads6311_drivers.spec.mcu_registers import HEARTBEAT_S, Register

POLL_S = 0.05  # leaves time to retry a spoilt exchange, and still answer a fault within 250 ms

_log = logging.getLogger(__name__)


class Controller:
    """Any thread may call it.

    Once the control link has failed, it says nothing until it is asked to, so that the MCU's heartbeat turns off a
    laser that we could not.
    """

    def __init__(
        self, bus: Bus, clock: Clock, limits: Limits | None, hardware_version: str | None, read_back: ReadBack
    ) -> None:
        self.bus, self._clock, self._limits = bus, clock, limits
        self._mcu, self._chip = Mcu(bus, clock, limits), Chip(bus, read_back)
        self._settings: Settings | None = None
        self._due_ns = 0
        self._stop_owed = self._closed = False
        self.running = self.has_supervisor = False
        self.fault: str | None = None
        """The cause, until `restart`."""
        self.imu_period_ms: int | None = None
        self.identity = identity = self._mcu.greet()
        if hardware_version not in (None, identity.hardware_version):
            raise DeviceError(
                f"The rig is for hardware {hardware_version}, but this module is {identity.hardware_version} "
                f"({identity.board}), whose limits may differ. Connect the right module, or correct the rig file."
            )
        self.feeds_heartbeat = bus.use(lambda link: link.feeds_heartbeat)
        with self._guarded():
            self._mcu.take_control()

    def check(self, settings: Settings) -> None:
        self._require_limits().check(settings)

    def plan(self, settings: Settings) -> None:
        """The next `prepare` writes these."""
        self.check(settings)
        self._chip.plan(settings)
        self._settings = settings

    def power_up(self) -> None:
        limits = self._require_limits()
        with self._operation():
            self.raise_fault()
            if not self._mcu.powered:
                self._chip.loaded = False
                self._mcu.power_up(limits, self.raise_fault)

    def prepare(self, settings: Settings, cancelled: Callable[[], bool] = bool) -> None:
        """Power and configure whatever is not yet. The laser stays off."""
        if settings is not self._settings:
            self.plan(settings)
        self.power_up()
        if not self._chip.loaded:
            with self._guarded():
                self._mcu.write(Register.CHANNEL_COUNT, settings.roi.bands, hold=True)
                self._mcu.write(Register.CHANNEL_OFFSET, settings.roi.first_band, hold=True)
                self._chip.load(cancelled)

    def fire(self, settings: Settings, cancelled: Callable[[], bool]) -> None:
        """Open the gate and start the chip. `cancelled` is asked last with the bus held, so a stop cannot be missed."""
        with self._guarded(), self.bus:
            self.raise_fault()
            self._mcu.inspect(everything=True)
            if cancelled():
                return
            self._stop_owed = True
            self._mcu.write(Register.STREAM_RUNNING, 1)
            if settings.laser_outputs:
                self._mcu.laser_on()
            self._chip.run(on=True)
            self.running = True

    def halt(self) -> None:
        """Laser off, then the chip. A fault that comes to light is kept for the next call that would fire."""
        with self.bus, contextlib.suppress(FaultError):
            if self._stop_owed and not self._closed:
                with self._guarded():
                    self._halt()

    def power_down(self) -> None:
        with self.bus, contextlib.suppress(FaultError):
            if self._mcu.supplied and not self._closed and not self.bus.failure:
                with self._guarded():
                    self._mcu.power_down()

    def supervise(self, *, now: bool = False) -> None:
        """Look for faults, if that is due. It also feeds the heartbeat."""
        if now or self._clock.monotonic_ns() >= self._due_ns:
            with self.bus, contextlib.suppress(DeviceError):
                if self.feeds_heartbeat and not self._closed and not self.bus.failure:
                    self._due_ns = self._clock.monotonic_ns() + round(POLL_S * 1e9)
                    with self._guarded():
                        self._mcu.inspect()

    def supervise_until(self, closing: threading.Event) -> None:
        """The work of a thread that does nothing else, so that no consumer can hold it up."""
        self.has_supervisor = True
        try:
            while not closing.wait(POLL_S):
                self.supervise(now=True)
        except Exception as error:  # such as a plugin's own kind
            self.has_supervisor = False
            with contextlib.suppress(FaultError):
                self._trip(f"its supervision failed ({error!r})")

    def raise_fault(self) -> None:
        if self.fault:
            raise FaultError(
                f"The module was stopped, as {self.fault}. Its laser stays off. "
                "Remove the cause, then call restart() or open it again."
            )

    def restart(self) -> None:
        with contextlib.suppress(FaultError), self._operation():
            self._mcu.inspect()  # so that an old reset is not taken for a new one
        self.fault = None
        self.power_up()
        self.set_imu(self.imu_period_ms)

    def reload(self) -> None:
        """After a reconnection, nothing that the chip was told is taken for granted."""
        self._chip.loaded = False

    def telemetry(self) -> Telemetry:
        with self._operation():
            return self._mcu.gauges.telemetry(self.identity, self._clock.monotonic_ns())

    def set_imu(self, period_ms: int | None) -> None:
        if period_ms is not None:
            self.write_mcu(Register.IMU_PERIOD, period_ms)
        if period_ms is not None or self.imu_period_ms is not None:
            self.write_mcu(Register.IMU_ENABLE, period_ms is not None)
        self.imu_period_ms = period_ms

    def read_mcu(self, address: int) -> int:
        with self._operation():
            return self._mcu.read(address)

    def write_mcu(self, address: int, value: int) -> None:
        with self._operation(), self.bus:
            self._mcu.write_raw(address, value)

    def read_chip(self, address: int) -> int:
        with self._operation():
            return self._chip.read(address)

    def write_chip(self, settings: Settings, address: int, data: bytes) -> None:
        if settings is not self._settings:
            self.plan(settings)
        self._chip.check_raw(address, data, self._require_limits())
        self.prepare(settings)
        with self._guarded():
            self._chip.write_raw(address, data)

    def close(self) -> None:
        """Laser, chip, supplies. The link is left to the caller."""
        with self.bus:
            try:
                if not self.bus.failure:
                    with contextlib.suppress(FaultError), self._guarded():
                        self._halt()
                        self.set_imu(None)
                elif self._stop_owed or self._mcu.supplied:  # it may have come back
                    with contextlib.suppress(DeviceError), self._operation():
                        self._halt()
                self.power_down()
            finally:
                self._closed = True

    def _require_limits(self) -> Limits:
        if self._limits is None:
            raise LimitError(
                "Nothing is powered or fired until the module maker's laser limits are stated, and no safe values "
                f"are public. Add [limits] to the rig file (or pass limits=) with: {', '.join(Limits.model_fields)}."
            )
        if not self.feeds_heartbeat:
            raise DeviceError(
                "The UART cannot feed the MCU's heartbeat, so streaming needs a control link on SPI or I2C."
            )
        return self._limits

    @contextlib.contextmanager
    def _operation(self) -> Iterator[None]:
        """Mends the link first. Supervising here as well means that no caller, however busy, can crowd that out."""
        with self.bus:
            if self.bus.failure and not self._closed:
                self._reconnect()
        self.supervise()
        with self._guarded():
            yield

    def _reconnect(self) -> None:
        failure = self.bus.failure
        self.bus.mend()
        try:
            if (identity := self._mcu.greet()) != self.identity:
                self.fault = f"another module ({identity.board}, firmware {identity.firmware_version}) took its place"
                self.raise_fault()
        except BaseException:
            self.bus.failure = self.bus.failure or failure
            raise
        self.running = self._chip.loaded = False
        with contextlib.suppress(FaultError), self._guarded():
            self._mcu.inspect(everything=True)
            self._halt()

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Alarm as alarm:
            self._trip(str(alarm))
        except DeviceError:
            if not self.bus.failure:
                raise
            with self.bus:
                try:
                    with contextlib.suppress(DeviceError):
                        self._mcu.laser_off()
                        self._mcu.inspect()  # a chip that falls silent may have lost its power to a fault
                except Alarm as alarm:
                    self.bus.failure = None
                    self._trip(str(alarm))
                self.running = False
            raise

    def _halt(self) -> None:
        with self.bus:
            self.running = False
            try:
                self._mcu.laser_off()
            except DeviceError as error:
                if self._stop_owed:
                    with contextlib.suppress(DeviceError):
                        self._chip.run(on=False)  # its triggers fire the laser
                raise type(error)(
                    f"The laser cannot be told to go off. The MCU's heartbeat does it in {HEARTBEAT_S} s. {error}"
                ) from error
            if self._stop_owed:
                self._chip.run(on=False)
                self._stop_owed = False
                self._mcu.write(Register.STREAM_RUNNING, 0)

    def _trip(self, cause: str) -> None:
        """Always raises FaultError. The MCU cuts neither the laser nor the power by itself."""
        with self.bus:
            first, self.running = self.fault is None, False
            stop_owed, self._stop_owed, self._mcu.powered = self._stop_owed, False, False
            try:
                with contextlib.suppress(DeviceError, Alarm):
                    self._mcu.laser_off()
                    if self._mcu.was_reset():
                        self._mcu.take_control()
                    self._mcu.power_down()
                if stop_owed:
                    failure = self.bus.failure
                    with contextlib.suppress(DeviceError):
                        self._chip.run(on=False)
                    self.bus.failure = failure  # a chip without power cannot answer, and the link is not to blame
            finally:
                self.fault = self.fault or cause  # only now, so that whoever hears of it finds the laser off
        if first:
            _log.error("The module was stopped, as %s.", cause)
        self.raise_fault()
