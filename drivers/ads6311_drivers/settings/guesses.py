"""Facts about the chip that are not public, as values that a user with a module can correct."""

from pydantic import Field

from ads6311_core.model import SettingsModel


class Guesses(SettingsModel):
    """docs/hardware-assumptions.md tells how each would show if it were wrong."""

    ambient_bins: int = Field(default=512, ge=1)
    """A pixel's first value in echo mode is its ambient level summed over this many bins."""
    no_echo_position: int = Field(default=0xFFFFFF, ge=0, le=0xFFFFFF)
    """The position of a missing echo. One that lies outside the bin window, or has no counts, is missing too."""
    positions_from_window: bool = False
    """Echo positions count from the bin window's start, not from the laser period's."""
    echo_odd_column_first: bool = True
    """Echo packets run through the columns as 1, 0, 3, 2, ..."""
    info_twin_bytes: int | None = Field(default=None, ge=2)
    """The two info packets of a roll agree in this many leading bytes (None: all), which tells them from counts."""
    exposure_unit_us: float = Field(default=1.0, gt=0, le=1000)
    """Only for frame rates and times. The number of pulses never comes from it: the calibration measures that."""
