"""How much to capture."""

from pydantic import Field

from ads6311.calibration.record import Record
from ads6311_drivers.spec import registers as reg

LONGEST_EXPOSURE = reg.SUB_EXPOTIME.maximum


class Recipe(Record):
    """The defaults suit the simulator; on a bench, keep within the laser's limits."""

    spots_per_side: int = Field(default=3, ge=2, le=16)
    """Nine spots are the fewest that de-glare about as well as 49."""
    spot_frames: int = Field(default=16, ge=1, le=1000)
    """Grey frames summed for each lit or dark image."""
    most_dark_hz: float = Field(default=2000.0, gt=0)
    """If the typical SPAD counts faster than this in the dark, light is getting in."""
    reflector_m: float = Field(default=3.5, gt=0, le=15)
    ladder_filters: int = Field(default=16, ge=8, le=32)
    ladder_ranges: int = Field(default=8, ge=4, le=32)
    """They span one bin."""
    ladder_repeats: int = Field(default=16, ge=1, le=1000)
    beam_columns: int = Field(default=8, ge=1, le=8)
    """Pixels differ in sensitivity, so the beam is read in several columns."""
    wall_m: float = Field(default=3.0, gt=0, le=10)
    """Nearer than 3 m, the wall runs into the near-range peak."""
    wall_albedo: float | None = Field(default=0.5, gt=0, le=1)
    """At the laser's wavelength. Reflectivity is measured against it; None if it is not known."""
    wall_exposure: int = Field(default=4000, ge=1, le=LONGEST_EXPOSURE)
    """The longest exposure with the laser on."""
    wall_frames: int = Field(default=4, ge=1, le=1000)
    retakes: int = Field(default=2, ge=0, le=20)
    """How often a spoilt reading is taken again before the bench is blamed."""
