"""Where a unit's laser channels fall on its array, and the ROI that reads them."""

import functools
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ads6311_core.errors import InputError, SettingsError
from ads6311_core.files import FilePath
from ads6311_core.geometry import BAND_ROWS, SPADS_PER_SIDE
from ads6311_core.model import SettingsModel
from ads6311_drivers.settings.model import Settings
from ads6311_drivers.settings.roi import BANDS, SEGMENTS, Roi
from ads6311_drivers.settings.roi_memory import load_roi_memory
from ads6311_drivers.spec import registers as reg
from ads6311_drivers.spec.registers import ROW_OFF, SLOTS

LINE_SPADS = BAND_ROWS * SPADS_PER_SIDE
SLOT_STEPS = SPADS_PER_SIDE * np.arange(SLOTS)

Line = Annotated[
    tuple[Annotated[int, Field(ge=-LINE_SPADS, le=ROW_OFF)], ...], Field(min_length=SEGMENTS, max_length=SEGMENTS)
]


class LaserLines(SettingsModel):
    """The stripe that each channel lights. They may slant, curve, overlap, leave gaps and come in any order."""

    top_spad_rows: tuple[Line, ...] = Field(min_length=BANDS, max_length=BANDS)
    """[32 channels, 16 segments]: the first of the line's 18 SPAD rows. 576 where it misses the array."""

    @classmethod
    @functools.cache
    def level(cls) -> Self:
        """Level bands of six pixel rows, from the top down."""
        return cls(top_spad_rows=tuple((LINE_SPADS * channel,) * SEGMENTS for channel in range(BANDS)))

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """From a ROI memory file for a 1D scan of the whole array, as the vendor fits to each unit."""
        words = np.frombuffer(load_roi_memory(path), "<u2").astype(np.int64)
        if len(words) != (wanted := BANDS * (reg.ZONE_HEADER_WORDS + SLOTS * SEGMENTS)):
            raise InputError(
                f"{path} has {len(words)} words, and a 1D scan of {BANDS} zones and {SEGMENTS} segments has {wanted}. "
                "Give the ROI memory file of the whole array."
            )
        places = words.reshape(BANDS, -1)[:, reg.ZONE_HEADER_WORDS :].reshape(BANDS, SLOTS, -1).transpose(0, 2, 1)
        rows, segments = (places >> f.shift & f.maximum for f in (reg.COORDINATE_ROW, reg.COORDINATE_SEGMENT))
        try:
            if len(odd := np.argwhere(segments != np.arange(SEGMENTS)[:, None])):
                raise SettingsError(f"Zone {odd[0, 0]} does not read its segments in turn. Give the ROI of a 1D scan.")
            return cls._from_slots(np.minimum(rows, ROW_OFF))
        except SettingsError as error:
            raise InputError(f"{path}: {error}") from error

    @classmethod
    def read_by(cls, settings: Settings) -> Self:
        """The lines that these settings read: level ones, unless their ROI places its own slots."""
        roi = settings.roi
        if roi.slot_rows is None or roi.reads_lit_rows:
            return cls.level()
        if (roi.bands, roi.segments, settings.scan) != (BANDS, SEGMENTS, "1d"):
            raise SettingsError(
                f"This ROI places its own slots, but not those of all {BANDS} laser lines in all {SEGMENTS} segments. "
                "Use the unit's ROI for a 1D scan of the whole array."
            )
        return cls._from_slots(np.array(settings.row_table))

    @classmethod
    def _from_slots(cls, rows: NDArray[np.int64]) -> Self:
        tops = np.where(rows < ROW_OFF, rows - SLOT_STEPS, ROW_OFF).min(2)
        if len(odd := np.argwhere((rows < ROW_OFF) & (rows != tops[..., None] + SLOT_STEPS))):
            raise SettingsError(
                f"The slots of zone {odd[0, 0]} are not adjacent in segment {odd[0, 1]}, so they follow no laser line. "
                "Use the ROI that was fitted to the unit's lines."
            )
        if (tops == ROW_OFF).all():
            raise SettingsError("Every slot is off. Use the ROI that was fitted to the unit's lines.")
        return cls(top_spad_rows=tops.tolist())

    def roi(self, crop: Roi | None = None, segments_per_roll: int | None = None) -> Roi:
        """The ROI that reads these lines, or their part within the rectangle of pixels that `crop` names.

        Its bands are the channels from the first that is needed to the last, as the MCU fires them in turn. A roll of
        a 2D scan is level, so with `segments_per_roll` it reads the middle of its stretch of the line.
        """
        crop = crop or Roi()
        if crop.slot_rows is not None:
            raise SettingsError("A ROI that places its own slots cannot crop the laser lines. Drop its slot_rows.")
        end = crop.first_segment + crop.segments
        width = segments_per_roll or 1
        starts = crop.roll_starts or range(crop.first_segment, end, width)
        lines = np.ma.masked_equal(self.top_spad_rows, ROW_OFF)[:, :end]
        stretches = [lines[:, min(start, end - 1) : start + width] for start in starts]
        tops = np.ma.stack([(part.min(1) + part.max(1)) // 2 for part in stretches], 1).filled(ROW_OFF)
        rows = tops[..., None] + SLOT_STEPS
        inside = (rows >= crop.first_band * LINE_SPADS) & (rows < (crop.first_band + crop.bands) * LINE_SPADS)
        rows += crop.row_offset * SPADS_PER_SIDE
        rows[~inside | (rows < 0) | (rows > ROW_OFF)] = ROW_OFF
        channels = np.flatnonzero((rows < ROW_OFF).any((1, 2)))
        if not channels.size:
            raise SettingsError("No laser line crosses this ROI. Widen it, or check the unit's lines.")
        first, count = int(channels[0]), int(channels[-1] - channels[0]) + 1
        rows = rows[first : first + count]
        if (first, count) == (crop.first_band, crop.bands) and (rows == np.array(crop.spad_rows)).all():
            return crop
        return crop.replace(first_band=first, bands=count, row_offset=0, slot_rows=rows.tolist())

    @property
    def whole_scan(self) -> Settings:
        """The default settings on these lines: a 1D scan of them all."""
        return _whole_scan(self)

    def follow(self, settings: Settings) -> Settings:
        """These settings, reading the lines within their rectangle.

        A ROI that places its own slots is kept. So is that of a grey image with the laser off, which has no gaps then.
        """
        if settings.roi.slot_rows is not None or (settings.mode == "grey" and not settings.laser_outputs):
            return settings
        roi = self.roi(settings.roi, settings.segments_per_roll)
        return settings if roi is settings.roi else settings.replace(roi=roi)


@functools.lru_cache(maxsize=8)
def _whole_scan(lines: LaserLines) -> Settings:
    return lines.follow(Settings())
