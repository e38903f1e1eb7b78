"""A module as a source."""

from __future__ import annotations

import contextlib
from collections.abc import Generator
from typing import TYPE_CHECKING

from ads6311.sources.base import Progress, Source
from ads6311_drivers.control.status import Identity, Statistics, Telemetry
from ads6311_drivers.decode import Decoder
from ads6311_drivers.device import Device
from ads6311_drivers.frames import Frame
from ads6311_drivers.links import ImuLine
from ads6311_drivers.settings.model import Settings

if TYPE_CHECKING:
    from ads6311.calibration import Calibration, LaserLines
    from ads6311.dsp.deglarer import Deglarer
    from ads6311.dsp.depth import DepthFrame
    from ads6311.field import UnitWatch


class Sensor(Source):
    """Owns a device. The chip and the laser run only while a loop over the frames does."""

    watch: UnitWatch | None = None
    """Follows the latest `depth()` that has a calibration, for a swapped unit and a dirty window."""

    def __init__(self, device: Device, settings: Settings | None) -> None:
        """With no `settings`, the module is left unpowered until the first stream."""
        self.device = device
        try:
            if settings is not None:
                device.configure(settings)
        except BaseException:
            device.close()
            raise

    @property
    def serial(self) -> str | None:
        return self.device.serial

    @property
    def settings(self) -> Settings:
        return self.device.settings

    @property
    def identity(self) -> Identity | None:
        """The MCU's type and versions. None if listen-only."""
        return self.device.identity

    @property
    def statistics(self) -> Statistics:
        """Frames, drops and reconnections since it was opened."""
        return self.device.statistics

    def telemetry(self) -> Telemetry:
        """Temperatures, voltages and faults, read now."""
        return self.device.telemetry()

    def configure(self, settings: Settings) -> None:
        """Use these settings from the next stream on. One that is still running is stopped first."""
        self.device.configure(settings)

    def follow(self, lines: LaserLines) -> None:
        self.device.follow(lines)

    def restart(self) -> None:
        """After a FaultError, let the laser fire again. Raises it anew if the cause is still there."""
        self.device.restart()

    def start_imu(self, period_ms: int = 50) -> None:
        self.device.start_imu(period_ms)

    def read_imu(self) -> list[ImuLine]:
        """The samples that came since the last call, on the clock of the frames' bands."""
        return self.device.read_imu()

    def find_calibration(self, progress: Progress | None = None) -> Calibration | None:
        """The store's record of this serial."""
        from ads6311.store import find_calibration

        return find_calibration(self.serial, sampling=self.settings.sampling) if self.serial else None

    def _frames(self) -> Generator[Frame, None, None]:
        return self.device.frames()

    def _arrival_ns(self, frame: Frame) -> int:
        return int(frame.band_time_ns.max()) if self.device.real_time else super()._arrival_ns(frame)

    def _deglared(self, deglare: Deglarer) -> Generator[DepthFrame, None, None]:
        from ads6311.field import UnitWatch

        if self.device.real_time:  # kernels load, or compile, on first use. The chip would not wait for that
            deglare(Decoder(self.device.placed_settings, serial=self.serial).blank())
        self.watch = watch = UnitWatch(deglare.calibration) if deglare.calibration else None
        with contextlib.closing(super()._deglared(deglare)) as depths:
            for depth in depths:
                if watch:
                    watch(depth)
                yield depth

    def close(self) -> None:
        try:
            if any(subscription.running for subscription in self._subscriptions):
                self.device.interrupt()  # the laser does not wait for a slow callback
            super().close()
        finally:
            self.device.close()
