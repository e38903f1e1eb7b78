"""A module on a bench or in a product, as its rig file describes it."""

from __future__ import annotations

import logging
import os
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING

from ads6311.sources.base import Progress
from ads6311.sources.sensor import Sensor
from ads6311_core.errors import CalibrationError, Error, InputError
from ads6311_drivers.frames import Frame
from ads6311_drivers.rig import Rig
from ads6311_drivers.settings.model import Settings

if TYPE_CHECKING:
    from ads6311.calibration import Calibration, Lens
    from ads6311.dsp.deglarer import Deglarer
    from ads6311.dsp.depth import DepthFrame

logger = logging.getLogger(__name__)


class RigSensor(Sensor):
    """`settings` take the place of the rig's. Without limits it can be asked about itself, but not streamed."""

    _calibration_known = False

    def __init__(self, rig: Rig | str | os.PathLike[str], settings: Settings | None = None) -> None:
        self.rig = rig = rig if isinstance(rig, Rig) else Rig.load(rig)
        self.lens = _lens(rig)
        self.pose = rig.mount.pose if rig.mount else None
        device = (rig if settings is None else rig.replace(settings=rig.settings.carry_into(settings))).open_device()
        try:
            device.open_data()
        except BaseException:
            device.close()
            raise
        super().__init__(device, device.settings if rig.limits else None)

    def find_calibration(self, progress: Progress | None = None) -> Calibration | None:
        """The rig's file, or else the store's record of its serial. The sensor then follows its laser lines."""
        self._calibration_known = True
        calibration = self._read_calibration(progress)
        if calibration and calibration.lines and not self.device.lines:
            self.follow(calibration.lines)
        return calibration

    def _deglared(self, deglare: Deglarer) -> Generator[DepthFrame, None, None]:
        self._calibration_known |= deglare.calibration is not None
        return super()._deglared(deglare)

    def _frames(self) -> Generator[Frame, None, None]:
        if not (self._calibration_known or self.device.lines or self.device.listen_only):
            try:
                self.find_calibration()
            except Error as error:  # raw frames need no calibration
                logger.warning("The unit's laser lines are not known, so the ROI is read as it is. %s", error)
        return super()._frames()

    def _read_calibration(self, progress: Progress | None) -> Calibration | None:
        if self.rig.calibration is None:
            return super().find_calibration(progress)
        from ads6311.calibration import Calibration

        calibration = Calibration.load(self.rig.calibration)
        if calibration.serial != self.serial:
            raise CalibrationError(
                f"{self.rig.calibration} is the calibration of unit {calibration.serial!r}, but the rig's serial is "
                f"{self.serial!r}. Name this unit's file, or correct the serial."
            )
        return calibration


def _lens(rig: Rig) -> Lens | None:
    if rig.lens is None:
        return None
    from pydantic import ValidationError

    from ads6311.calibration import Lens
    from ads6311.calibration.record import first_fault

    if isinstance(rig.lens, Path):
        return Lens.load(rig.lens)
    try:
        return Lens.model_validate(rig.lens, strict=True)
    except ValidationError as error:
        raise InputError(
            f"The rig's [lens] cannot be used ({first_fault(error)}). Give fx, fy, cx, cy and any of k1 to k3, p1, p2."
        ) from error
