"""One unit's calibration."""

import functools
import math
import os
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import (
    AwareDatetime,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from ads6311.calibration import possible
from ads6311.calibration.file import damaged, read_fields, write_fields
from ads6311.calibration.gsf import SPILL_ROWS, GlareSpread
from ads6311.calibration.illumination import Illumination, illuminate
from ads6311.calibration.lens import Lens
from ads6311.calibration.record import RateMap, Record, array_field, first_fault
from ads6311.calibration.timing import BIN_PERIOD, DeadTime, Pileup, Pulse, bin_widths
from ads6311_core.errors import CalibrationError, SettingsError
from ads6311_core.geometry import BAND_ROWS, COLS, ROWS, SPADS_PER_SIDE
from ads6311_drivers.frames import Frame, GreyFrame, Sampling
from ads6311_drivers.settings.lines import LaserLines
from ads6311_drivers.settings.model import Settings
from ads6311_drivers.settings.roi import BANDS

BIN_WIDTH_TOLERANCE = 1e-3  # lets a width be typed to four digits; the two closest clocks differ by 1 %
PULSE_WIDTH_TOLERANCE_NS = 0.02  # under half the chip's finest step
ADDED_IN_FORMAT_2 = {"bin_edges", "white_flux", "channel_power", "lines"}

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
    spots: NonNegativeInt
    """Lamp spots that the GSF rests on."""
    spots_misfit: NonNegativeFloat
    """Each misfit is the RMS residual in units of the expected noise: about 1 for a good fit."""
    ladder_misfit: NonNegativeFloat
    wall_misfit: NonNegativeFloat

    @classmethod
    def now(cls, spots: int = 0, spots_misfit: float = 0, ladder_misfit: float = 0, wall_misfit: float = 0) -> Self:
        """Made at this moment by this release."""
        misfits = {"spots_misfit": spots_misfit, "ladder_misfit": ladder_misfit, "wall_misfit": wall_misfit}
        return cls(created=datetime.now(UTC), software=f"ads6311 {version('ads6311')}", spots=spots, **misfits)


class NearPeak(Record):
    """The false return at close range that the unit's own laser causes."""

    flux: RateMap
    """Photons a shot."""
    shape: Annotated[NDArray[np.float32], array_field(np.float32, None, least=0)]
    """Its share in each bin from bin 0 on, at zero skew."""


class Calibration(Record):
    """Everything that de-glaring needs to know about one unit."""

    format_version: Literal[1, 2] = 2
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
    bin_edges: Annotated[NDArray[np.float64], array_field(np.float64, BIN_PERIOD)] = Field(
        default_factory=lambda: np.zeros(BIN_PERIOD), validate_default=True
    )
    """How late, in bins, a bin begins, by its index from the start of the laser period modulo 4. Their mean is 0."""
    white_flux: RateMap | None = None
    """Photons a shot that each pixel gets directly, without glare or soft focus, from a white matt surface that faces
    it at 1 m, under the channel that reads it in a 1D scan of all the lines. None where that is unknown."""
    channel_power: Annotated[NDArray[np.float32], array_field(np.float32, BANDS, least=0)] = Field(
        default_factory=lambda: np.ones(BANDS, np.float32), validate_default=True
    )
    """Of each laser channel. Their mean is 1."""
    lines: LaserLines | None = None
    """None for level bands from the top down."""

    @model_validator(mode="after")
    def _check_possible(self) -> Self:
        if len(self.gsf.beam_profile) != self.holds_for.band_rows + 2 * SPILL_ROWS:
            raise ValueError(f"the beam profile must span a band and {SPILL_ROWS} rows on either side")
        possible.refuse(
            possible.timing_faults(self.pulse, self.dead_time, self.holds_for.bin_width_s * 1e9),
            possible.optical_faults(self.gsf, self.channel_power, self.white_flux),
            possible.pixel_faults(self.skew_ns, self.bad_pixels, self.bin_edges),
            possible.near_peak_faults(self.near_peak.flux, self.near_peak.shape) if self.near_peak else (),
        )
        if self.lines:
            self.lines.roi()
        return self

    @classmethod
    def from_pulse(
        cls,
        samples: ArrayLike,
        step_ns: float,
        dead_time: DeadTime | float,
        *,
        start_ns: float = 0.0,
        bin_ns: float | None = None,
        spads_per_pixel: int = SPADS_PER_SIDE**2,
        serial: str = "unknown",
        lens: Lens | None = None,
    ) -> Self:
        """A calibration with no glare, skew or bad pixels, for histograms from elsewhere.

        `samples` are a dim return's light, less its background, in steps of `step_ns`. The first step begins `start_ns`
        after the time of flight. `dead_time` may be a number of ns. `bin_ns` is the histograms', by default `step_ns`.
        """
        from ads6311.calibration.spad.pileup import tabulate_pileup  # imports scipy

        check_serial(serial)
        bin_ns, blank = step_ns if bin_ns is None else bin_ns, np.zeros((ROWS, COLS), np.float32)
        try:
            pulse = Pulse.from_samples(samples, step_ns, start_ns)
            holds_for = HoldsFor(bin_width_s=bin_ns * 1e-9, spads_per_pixel=spads_per_pixel, band_rows=BAND_ROWS)
            if not isinstance(dead_time, DeadTime):
                dead_time = DeadTime.fixed(dead_time, bin_ns)
        except ValueError as error:
            fault = first_fault(error) if isinstance(error, ValidationError) else error
            raise CalibrationError(f"These make no calibration ({fault}). Give all times in ns.") from error
        possible.refuse(possible.timing_faults(pulse, dead_time, bin_ns))  # before their tables take the memory
        return cls(
            serial=serial,
            provenance=Provenance.now(),
            holds_for=holds_for,
            gsf=GlareSpread.none(),
            pulse=pulse,
            dead_time=dead_time,
            pileup=tabulate_pileup(pulse, dead_time, bin_ns),
            skew_ns=blank,
            bad_pixels=blank.astype(bool),
            dark_hz=blank,
            lens=lens,
        )

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a calibration file. Raises CalibrationError if it is missing, damaged, impossible or too new."""
        fields = read_fields(path)
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise damaged(path, first_fault(error)) from error
        except SettingsError as error:
            raise damaged(path, f"lines: {error}") from error
        except CalibrationError as error:
            raise CalibrationError(f"{path}: {error}") from error

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the file, whole or not at all."""
        fields = self.model_dump()
        if self.format_version == 1:
            if self.lines or self.white_flux is not None or np.any(self.bin_edges) or np.ptp(self.channel_power):
                fields["format_version"] = 2
            else:  # so that the release that made it still opens it
                fields = self.model_dump(exclude=ADDED_IN_FORMAT_2)
        write_fields(path, fields)

    @property
    def bin_widths(self) -> NDArray[np.float64]:
        """Each bin's width over the mean, by its index modulo 4."""
        return bin_widths(self.bin_edges)

    def illumination(self, frame: Frame) -> Illumination:
        """Which channel lit each pixel of the frame, and how brightly. One with no settings follows `lines`.

        Raises CalibrationError if the frame reads rows that the channel does not light.
        """
        settings = frame.settings
        placed = settings and (settings.roi.slot_rows or settings.roi.row_offset) and settings.rolls_tile_the_roi
        if not (frame.sampling.band_rows or placed):
            raise CalibrationError(
                "This frame reads pixels away from the band that the laser lights, so its glare cannot be predicted. "
                "Use whole bands and even rolls, or the method 'none'."
            )
        return _illumination(id(self), self, settings)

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


@functools.lru_cache(maxsize=8)
def _illumination(identity: int, calibration: Calibration, settings: Settings | None) -> Illumination:
    """`identity` spares the cache from comparing the arrays of two calibrations."""
    beam_profile, white_flux = calibration.gsf.beam_profile, calibration.white_flux
    return illuminate(calibration.lines, beam_profile, calibration.channel_power, white_flux, settings)
