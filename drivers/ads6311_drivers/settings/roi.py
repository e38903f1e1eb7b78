"""Which pixels the chip reads."""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from ads6311_core.errors import SettingsError
from ads6311_core.geometry import BAND_ROWS, COLS, ROWS, SEGMENT_COLS, SPADS_PER_SIDE
from ads6311_core.model import SettingsModel
from ads6311_drivers.spec.registers import H_ROLL_NUM, ROW_OFF, SLOTS

BANDS = ROWS // BAND_ROWS
SEGMENTS = COLS // SEGMENT_COLS

Slots = Annotated[tuple[Annotated[int, Field(ge=0, le=ROW_OFF)], ...], Field(min_length=SLOTS, max_length=SLOTS)]
Places = Annotated[tuple[Slots, ...], Field(min_length=1, max_length=SEGMENTS)]
Segment = Annotated[int, Field(ge=0, lt=SEGMENTS)]


class Roi(SettingsModel):
    """A rectangle of bands (6 pixel rows, lit by one laser channel) and segments (16 pixel columns)."""

    first_band: int = Field(default=0, ge=0, lt=BANDS)
    bands: int = Field(default=BANDS, ge=1, le=BANDS)
    first_segment: int = Field(default=0, ge=0, lt=SEGMENTS)
    segments: int = Field(default=SEGMENTS, ge=1, le=SEGMENTS)
    row_offset: int = 0
    """While a band is lit, read the pixel rows this far below it (above, if negative). Rows off the array are off."""
    slot_rows: tuple[Slots | Places, ...] | None = None
    """For each band, the top SPAD rows of its six slots (576: off), in place of the band's own rows. A slanted
    or curved band has six for each segment, or in a 2D scan for each roll."""
    roll_starts: tuple[Segment, ...] | None = Field(default=None, min_length=1, max_length=H_ROLL_NUM.maximum + 1)
    """2D scan only: the first segment of each roll, in place of even steps. A segment that is read twice, or lies
    outside the rectangle, is sent by the chip and dropped."""

    @property
    def spad_rows(self) -> tuple[tuple[tuple[int, ...], ...], ...]:
        """[bands, places, slots]: the top SPAD row of each slot, or ROW_OFF. A level band has one place."""
        bands: Any = self.slot_rows or self._own_rows(self.row_offset)
        return tuple((band,) if isinstance(band[0], int) else band for band in bands)

    @property
    def reads_lit_rows(self) -> bool:
        """Whether each roll reads just the rows that its laser channel lights, as de-glaring needs."""
        return all(set(band) == {own} for band, own in zip(self.spad_rows, self._own_rows(0), strict=True))

    @property
    def rows(self) -> slice:
        """The pixel rows from the first that is read to the last."""
        read = [row // SPADS_PER_SIDE for band in self.spad_rows for slots in band for row in slots if row != ROW_OFF]
        return slice(min(read), max(read) + 1) if read else slice(0, 0)

    @property
    def cols(self) -> slice:
        """The pixel columns that are read."""
        return slice(self.first_segment * SEGMENT_COLS, (self.first_segment + self.segments) * SEGMENT_COLS)

    def _own_rows(self, offset: int) -> tuple[tuple[int, ...], ...]:
        tops = ((self.first_band + band) * BAND_ROWS + offset for band in range(self.bands))
        return tuple(
            tuple(row * SPADS_PER_SIDE if 0 <= row < ROWS else ROW_OFF for row in range(top, top + SLOTS))
            for top in tops
        )

    @model_validator(mode="after")
    def _fits_the_array(self) -> Self:
        for name, first, count, limit in (
            ("band", self.first_band, self.bands, BANDS),
            ("segment", self.first_segment, self.segments, SEGMENTS),
        ):
            if first + count > limit:
                raise SettingsError(
                    f"The ROI is too large: {count} {name}s from {name} {first} on, but the sensor has {limit}. "
                    f"Set {name}s to at most {limit - first}, or lower first_{name}."
                )
        if self.slot_rows is not None:
            if len(self.slot_rows) != self.bands or self.row_offset:
                raise SettingsError(
                    f"slot_rows places {len(self.slot_rows)} bands by itself. Set bands to that, and drop row_offset."
                )
            if self.rows.start >= self.rows.stop:
                raise SettingsError(f"slot_rows switches every slot off. Put at least one on a row below {ROW_OFF}.")
        if self.roll_starts and min(self.roll_starts) != self.first_segment:
            raise SettingsError(
                f"The ROI must start at the leftmost of roll_starts. Use first_segment={min(self.roll_starts)}."
            )
        if self.rows.start >= self.rows.stop:
            raise SettingsError(f"row_offset={self.row_offset} moves the whole ROI off the sensor. Bring it nearer 0.")
        return self
