"""One unit's calibration."""

import math
import os
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    AwareDatetime,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from ads6311.calibration.file import damaged, read_fields, write_fields
from ads6311.calibration.gsf import SPILL_ROWS, GlareSpread
from ads6311.calibration.lens import Lens
from ads6311.calibration.record import RateMap, Record, array_field, first_fault
from ads6311.calibration.timing import DeadTime, Pileup, Pulse
from ads6311_core.errors import CalibrationError
from ads6311_core.geometry import COLS, ROWS
from ads6311_drivers.frames import Frame, GreyFrame, Sampling

BIN_WIDTH_TOLERANCE = 1e-3  # lets a width be typed to four digits; the two closest clocks differ by 1 %
PULSE_WIDTH_TOLERANCE_NS = 0.02  # under half the chip's finest step

Serial = Annotated[str, Field(min_length=1, max_length=128, pattern=r"^[^\s\p{C}](?:\P{C}*[^\s\p{C}])?$")]
_SERIAL = TypeAdapter[str](Serial)


def check_serial(serial: str) -> None:
    """Raise CalibrationError unless a calibration can carry this serial."""
    try:
        _SERIAL.validate_python(serial, strict=True)
    except ValidationError as error:
        raise CalibrationError(
            f"{serial!r:.60} cannot be a serial. Give 1 to 128 printable characters, with no space at either end."
        ) from error


class HoldsFor(Record):
    """The settings that a calibration depends on. Mode, exposure, ROI and bin window are free."""

    bin_width_s: PositiveFloat
    spads_per_pixel: PositiveInt
    band_rows: PositiveInt
    pulse_width_ns: PositiveFloat | None = None
    """None where the captures did not state it."""

    def mismatch(self, sampling: "Sampling | HoldsFor") -> str | None:
        """How counts sampled this way differ from what this holds for, in words; None if they do not."""
        if not math.isclose(sampling.bin_width_s, self.bin_width_s, rel_tol=BIN_WIDTH_TOLERANCE):
            return f"bins of {sampling.bin_width_s * 1e9:.4f} ns, not {self.bin_width_s * 1e9:.4f} ns"
        given_ns, held_ns = sampling.pulse_width_ns, self.pulse_width_ns
        if given_ns and held_ns and abs(given_ns - held_ns) > PULSE_WIDTH_TOLERANCE_NS:
            return f"a pulse width of {given_ns:.2f} ns, not {held_ns:.2f} ns"
        if sampling.spads_per_pixel != self.spads_per_pixel:
            return f"{sampling.spads_per_pixel} SPADs a pixel, not {self.spads_per_pixel}"
        if sampling.band_rows not in (0, self.band_rows):
            return f"bands of {sampling.band_rows} rows, not {self.band_rows}"
        return None


class Provenance(Record):
    """Where a calibration came from, and how well it explains its captures."""

    created: AwareDatetime
    software: str
    spots: PositiveInt
    """Lamp spots that the GSF rests on."""
    spots_misfit: NonNegativeFloat
    """Each misfit is the RMS residual in units of the expected noise: about 1 for a good fit."""
    ladder_misfit: NonNegativeFloat
    wall_misfit: NonNegativeFloat


class NearPeak(Record):
    """The false return at close range that the unit's own laser causes."""

    flux: RateMap
    """Photons a shot."""
    shape: Annotated[NDArray[np.float32], array_field(np.float32, None, least=0)]
    """Its share in each bin from bin 0 on, at zero skew."""


class Calibration(Record):
    """Everything that de-glaring needs to know about one unit."""

    format_version: Literal[1] = 1
    serial: Serial
    provenance: Provenance
    holds_for: HoldsFor
    gsf: GlareSpread
    pulse: Pulse
    dead_time: DeadTime
    pileup: Pileup
    exposure_unit_ns: PositiveFloat | None = None
    """How long the laser runs for each unit of the chip's exposure. None where the captures did not state theirs."""
    skew_ns: Annotated[NDArray[np.float32], array_field(np.float32, ROWS, COLS)]
    """How late each pixel stamps a photon."""
    bad_pixels: Annotated[NDArray[np.bool_], array_field(np.bool_, ROWS, COLS)]
    """Those that cannot range: dead, or so hot that they are mostly blind."""
    dark_hz: RateMap
    """Dark events a second in one SPAD of each pixel, with dead time undone."""
    near_peak: NearPeak | None = None
    lens: Lens | None = None

    @model_validator(mode="after")
    def _check_beam(self) -> Self:
        if len(self.gsf.beam_profile) != self.holds_for.band_rows + 2 * SPILL_ROWS:
            raise ValueError(f"the beam profile must span a band and {SPILL_ROWS} rows on either side")
        return self

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a calibration file. Raises CalibrationError if it is missing, damaged or of a newer format."""
        try:
            return cls.model_validate(read_fields(path))
        except ValidationError as error:
            raise damaged(path, first_fault(error)) from error

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the file, whole or not at all."""
        write_fields(path, self.model_dump())

    def check(self, frame: Frame) -> None:
        """Raise CalibrationError unless this calibration holds for the frame. One that names no unit may pass."""
        if frame.serial is not None and frame.serial != self.serial:
            raise CalibrationError(
                f"The frame is from unit {frame.serial!r}, but the calibration is for unit {self.serial!r}. "
                "Use that unit's own calibration."
            )
        if not isinstance(frame, GreyFrame) and (mismatch := self.holds_for.mismatch(frame.sampling)):
            raise CalibrationError(
                f"The calibration of unit {self.serial!r} does not hold for this frame, which has {mismatch}. "
                "Go back to the calibrated settings, or calibrate the unit with these."
            )

    def pulses(self, sampling: Sampling) -> int:
        """Laser pulses in one band's exposure."""
        if sampling.pulses is not None:
            return sampling.pulses
        if sampling.exposure is None or sampling.laser_period_ns is None:
            raise CalibrationError("The frame states neither its pulses nor its exposure and period. Give its pulses.")
        if self.exposure_unit_ns is None:
            raise CalibrationError(
                f"The calibration of unit {self.serial!r} cannot turn an exposure into pulses. "
                "Fit it again from a ladder capture that states its exposure and laser_period_ns."
            )
        return max(round(sampling.exposure * self.exposure_unit_ns / sampling.laser_period_ns), 1)
