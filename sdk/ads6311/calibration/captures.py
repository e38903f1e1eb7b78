"""The three captures that a calibration is fitted to, and their .npz files."""

import os
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError, model_validator

from ads6311.calibration.record import Curve, Record, array_field, first_fault
from ads6311_core.atomic import atomic_write, make_folder
from ads6311_core.errors import CalibrationError, SettingsError
from ads6311_core.geometry import COLS, MAX_BINS, MAX_COUNT, ROWS
from ads6311_core.npz import read_npz
from ads6311_drivers.frames import Sampling
from ads6311_drivers.settings.lines import LaserLines
from ads6311_drivers.settings.roi import BANDS, SEGMENTS

MAX_CAPTURE_BYTES = 400_000_000  # the wall takes 66 MB, or 264 MB if it is saved as 64-bit numbers
MAX_SPOTS = 256  # the published method takes 49
MAX_RUNGS = 1024  # the capture routine takes 128
HOT_RATIO = 30.0  # times the typical dark count: far outside the spread of sound pixels
SILENCE_COUNTS = 15  # where the typical pixel has this many, a sound one hardly ever has none

Images = Annotated[NDArray[Any], array_field(None, None, ROWS, COLS, least=0)]


class Capture(Record):
    """An .npz file with one array for each field. Other arrays in it are ignored."""

    model_config = ConfigDict(extra="ignore")
    kind: ClassVar[str]

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read and check the file."""
        arrays = read_npz(path, max_bytes=MAX_CAPTURE_BYTES, what=f"{cls.kind} capture", error=CalibrationError)
        found = _kind_of(arrays)
        if found not in (None, cls.kind):
            raise CalibrationError(
                f"{path} was given as the {cls.kind} capture, but is a {found} capture. Check which file is which."
            )
        try:
            return cls.model_validate({name: array if array.ndim else array.item() for name, array in arrays.items()})
        except ValidationError as error:
            raise CalibrationError(
                f"{path} is not a usable {cls.kind} capture ({first_fault(error)}). "
                "Check it against the format in docs/calibration.md."
            ) from error

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the file, whole or not at all."""
        # numpy's own level of compression would cost a line two seconds a unit.
        with atomic_write(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, value in self.model_dump(exclude_none=True).items():
                with archive.open(f"{name}.npy", "w") as member:
                    np.save(member, value, allow_pickle=False)


class Dark(Capture):
    """The whole array with the laser off and the shutter closed."""

    kind = "dark"
    counts: Annotated[NDArray[np.uint32], array_field(np.uint32, ROWS, COLS)]

    @property
    def hot(self) -> NDArray[np.bool_]:
        return np.asarray(self.counts > HOT_RATIO * (np.median(self.counts) + 1))

    @property
    def suspect(self) -> NDArray[np.bool_]:
        """Pixels that are hot, or that count nothing where chance cannot explain it."""
        return np.asarray(self.hot | ((self.counts == 0) & (np.median(self.counts) >= SILENCE_COUNTS)))


class Spots(Capture):
    """A steady lamp on one pixel at a time, with the laser off, each between two dark frames."""

    kind = "spots"
    dark_before: Images
    lit: Images
    dark_after: Images
    exposure_s: PositiveFloat
    spads_per_pixel: PositiveInt
    beam_profile: Curve
    rows_measured: Annotated[NDArray[np.bool_], array_field(np.bool_, None, ROWS)] | None = None
    """[spots, 192], where an ROI left the other rows out."""

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        arrays = (self.dark_before, self.dark_after, self.rows_measured)
        if any(array is not None and len(array) != len(self.lit) for array in arrays):
            raise ValueError("its arrays differ in their number of spots")
        if len(self.lit) > MAX_SPOTS:
            raise ValueError(f"it has {len(self.lit)} spots, and the limit is {MAX_SPOTS}")
        return self


class TimedCapture(Capture):
    """Histograms, and how they were sampled."""

    histograms: Annotated[NDArray[Any], array_field(None, None, None, None, least=0)]
    bin_width_s: float = Field(ge=1e-10, le=1e-8)
    pulses: PositiveInt
    spads_per_pixel: PositiveInt
    band_rows: int = Field(ge=1, le=32)
    first_bin: NonNegativeInt = 0
    exposure: PositiveInt | None = None
    """In the chip's own unit, summed over the same frames as `pulses`."""
    laser_period_ns: PositiveFloat | None = None
    pulse_width_ns: PositiveFloat | None = None

    @model_validator(mode="after")
    def _check_bins(self) -> Self:
        if self.first_bin + self.histograms.shape[-1] > MAX_BINS:
            raise ValueError(f"its histograms run past the chip's {MAX_BINS} bins")
        return self

    @property
    def bin_ns(self) -> float:
        return self.bin_width_s * 1e9

    @property
    def shots(self) -> int:
        """A shot is one SPAD in one pulse."""
        return self.pulses * self.spads_per_pixel

    @property
    def exposure_unit_ns(self) -> float | None:
        """How long the laser runs for each unit of the chip's exposure, if the capture states enough to tell."""
        return self.pulses * self.laser_period_ns / self.exposure if self.exposure and self.laser_period_ns else None

    @property
    def sampling(self) -> Sampling:
        return Sampling(**{name: getattr(self, name) for name in TimedCapture.model_fields if name != "histograms"})

    @property
    def clipped(self) -> NDArray[np.bool_] | None:
        """The bins that overflowed, or None. A sum of frames may pass 4095, and then cannot tell."""
        return self.histograms == MAX_COUNT if self.histograms.max() == MAX_COUNT else None


class Ladder(TimedCapture):
    """One pixel's view of a small reflector, [rungs, repeats, bins]. A rung is one filter at one range."""

    kind = "ladder"
    transmission: Curve
    range_m: Curve

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        if not len(self.histograms) == len(self.transmission) == len(self.range_m):
            raise ValueError("histograms, transmission and range_m differ in their number of rungs")
        if len(self.histograms) > MAX_RUNGS:
            raise ValueError(f"it has {len(self.histograms)} rungs, and the limit is {MAX_RUNGS}")
        if min(self.transmission.min(), self.range_m.min()) == 0:
            raise ValueError("transmission and range_m must be above 0")
        return self


class Wall(TimedCapture):
    """A long exposure of a flat grey wall, [192, 256, bins]."""

    kind = "wall"
    range_m: Annotated[NDArray[np.float64], array_field(np.float64, ROWS, COLS, least=0, finite=False)]
    """Radial. NaN where a pixel does not see the wall."""
    albedo: float | None = Field(default=None, gt=0, le=1)
    """At the laser's wavelength. Without it, the calibration cannot know the laser's strength."""
    top_spad_rows: Annotated[NDArray[np.int16], array_field(np.int16, BANDS, SEGMENTS)] | None = None
    """The laser lines that were read, unless they were level bands."""

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        if self.histograms.shape[:2] != (ROWS, COLS):
            raise ValueError(f"histograms must have shape [{ROWS}, {COLS}, bins], not {list(self.histograms.shape)}")
        if self.top_spad_rows is not None:
            try:
                LaserLines(top_spad_rows=self.top_spad_rows.tolist()).roi()
            except SettingsError as error:
                raise ValueError(str(error).rstrip(".")) from error
        return self

    @property
    def lines(self) -> LaserLines | None:
        return None if self.top_spad_rows is None else LaserLines(top_spad_rows=self.top_spad_rows.tolist())


@dataclass(frozen=True)
class Captures:
    """All that a calibration is fitted to."""

    spots: Spots
    ladder: Ladder
    wall: Wall

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write spots.npz, ladder.npz and wall.npz, making the folder if need be."""
        make_folder(Path(folder))
        for capture in (self.spots, self.ladder, self.wall):
            capture.save(Path(folder, f"{capture.kind}.npz"))


def _kind_of(arrays: dict[str, Any]) -> str | None:
    if "lit" in arrays:
        return Spots.kind
    if "transmission" in arrays:
        return Ladder.kind
    return Wall.kind if "histograms" in arrays and np.ndim(arrays.get("range_m", 0)) == 2 else None
