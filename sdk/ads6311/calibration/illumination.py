"""Which laser channel lit each pixel of a frame, and how brightly."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ads6311.calibration.gsf import SPILL_ROWS
from ads6311_core.errors import CalibrationError
from ads6311_core.geometry import BAND_ROWS, ROWS, SEGMENT_COLS, SPADS_PER_SIDE
from ads6311_drivers.decode.scan import plan_readout
from ads6311_drivers.settings.lines import LaserLines
from ads6311_drivers.settings.model import Settings
from ads6311_drivers.spec.registers import ROW_OFF

LEAST_LIT = 0.05  # of the beam's top. A row with less holds little but the glare of the rows that are lit

Floats = NDArray[np.float32]


class Illumination(NamedTuple):
    """The laser's light in one frame. The arrays are shared between frames, and read-only."""

    channel: NDArray[np.int16]
    """[192, 16]: the channel that fired while that pixel row of that segment was read; -1 where none is read."""
    beam: Floats
    """[32, 192, 16]: each channel's light on each pixel row of each segment, its power included."""
    white_flux: Floats | None
    """[192, 256]: the calibration's, under the channel that read each pixel. Unchanged where none did."""

    @property
    def own_beam(self) -> Floats:
        """[192, 16]: the light on each pixel row while it was read; 1 where it was not."""
        own = np.take_along_axis(self.beam, self.channel[None].astype(np.intp), 0)[0]
        return np.where(self.channel < 0, np.float32(1), own)


def illuminate(
    lines: LaserLines | None,
    beam_profile: NDArray[np.floating],
    channel_power: NDArray[np.floating],
    white_flux: Floats | None = None,
    settings: Settings | None = None,
) -> Illumination:
    """Under these settings, or in a 1D scan of all the lines, for which `white_flux` is given."""
    if (band_rows := len(beam_profile) - 2 * SPILL_ROWS) != BAND_ROWS:
        raise CalibrationError(
            f"This calibration is for bands of {band_rows} rows, and the ADS6311's have {BAND_ROWS}. "
            "Check band_rows in its captures."
        )
    lines = lines or LaserLines.level()
    channel, spad_rows = plan_readout(settings or lines.whole_scan)
    tops = np.array(lines.top_spad_rows)[:, None]
    # Like the GSF, a channel's light is sampled at whole pixels from its own slots, wherever the next line's lie.
    phase, (row, segment) = tops % SPADS_PER_SIDE, np.nonzero(channel >= 0)
    phase[channel[row, segment], 0, segment] = spad_rows[row, segment] % SPADS_PER_SIDE
    sampled = SPADS_PER_SIDE * np.arange(ROWS)[:, None] + phase
    sampled[channel[row, segment], row, segment] = spad_rows[row, segment]
    profile_rows = np.arange(-1, len(beam_profile) + 1) - SPILL_ROWS
    shape = np.interp((sampled - tops) / SPADS_PER_SIDE, profile_rows, np.pad(beam_profile, 1)) * (tops < ROW_OFF)
    light = Illumination(channel, (shape * channel_power[:, None, None]).astype(np.float32), None)
    least = min(LEAST_LIT * beam_profile.max(), beam_profile[SPILL_ROWS:-SPILL_ROWS].min())
    _check_lit(Illumination(channel, shape / least, None))
    if white_flux is not None and settings is not None:
        change = light.own_beam / illuminate(lines, beam_profile, channel_power).own_beam
        white_flux = white_flux * np.where(channel < 0, np.float32(1), change).repeat(SEGMENT_COLS, 1)
        white_flux.flags.writeable = False
    light.beam.flags.writeable = False
    return light._replace(white_flux=white_flux)


def _check_lit(relative: Illumination) -> None:
    """Its beam is relative to the least that counts as lit."""
    if len(dark := np.argwhere(relative.own_beam < 1)):
        row, segment = dark[0]
        raise CalibrationError(
            f"This frame reads rows away from the band that the laser lights: channel {relative.channel[row, segment]} "
            f"does not reach row {row} of segment {segment}, by this calibration. Read the unit's own laser lines, "
            "calibrate it with the ROI that it streams with, or use the method 'none'."
        )
