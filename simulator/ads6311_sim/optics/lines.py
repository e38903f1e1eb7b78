"""Where each laser channel's line falls on the array."""

import numpy as np
from numpy.typing import NDArray

from ads6311_core.geometry import BAND_ROWS, ROWS, SEGMENT_COLS, SPADS_PER_SIDE
from ads6311_drivers.settings.lines import LINE_SPADS, LaserLines
from ads6311_drivers.settings.roi import BANDS, SEGMENTS
from ads6311_sim.optics.laser import SPILL_ROWS
from ads6311_sim.scene.lens import SPAD_ROWS


def draw_lines(rng: np.random.Generator) -> LaserLines:
    """About as crooked as the one real unit's that are public: they read some 98 % of the pixels."""
    down, across = np.linspace(-1, 1, BANDS)[:, None], np.linspace(-1, 1, SEGMENTS)
    middles = (SPAD_ROWS - LINE_SPADS) / 2 * (1 + down * rng.uniform(0.99, 1.005)) + rng.uniform(-3, 3)
    slant = rng.choice((-1, 1)) * rng.uniform(1, 4) + rng.uniform(-2, 2) * down
    bow = rng.uniform(-1.5, 1.5) + rng.uniform(2, 5) * down  # distortion bends the outer lines most
    tops = middles + rng.normal(0, 0.4, (BANDS, 1)) + slant * across + bow * (across**2 - 1 / 3)
    order = np.roll(np.arange(BANDS)[:: rng.choice((-1, 1))], rng.integers(-2, 3))
    return LaserLines(top_spad_rows=np.rint(tops[order]).astype(int).tolist())


def lit_rows(lines: LaserLines | None, channel: int) -> range:
    """Some pixel rows, among them all that the channel's light reaches."""
    tops = [top for top in lines.top_spad_rows[channel] if top < SPAD_ROWS] if lines else [LINE_SPADS * channel]
    first, last = min(tops, default=0) // SPADS_PER_SIDE, -(-max(tops, default=0) // SPADS_PER_SIDE)
    return range(max(first - SPILL_ROWS, 0), min(max(last + BAND_ROWS + SPILL_ROWS, 1), ROWS))


def rows_into_line(lines: LaserLines | None, channel: int) -> NDArray[np.float64]:
    """[SPAD rows of `lit_rows`, 768 or 1]: how far each ray is below the line's first pixel row, in pixel rows.

    Level bands light a pixel's SPADs alike. A line that misses a segment is infinitely far from it.
    """
    lit = lit_rows(lines, channel)
    spad_rows = np.arange(SPADS_PER_SIDE * lit.start, SPADS_PER_SIDE * lit.stop, dtype=float)[:, None]
    if lines is None:
        return spad_rows // SPADS_PER_SIDE - BAND_ROWS * channel
    tops = np.repeat(lines.top_spad_rows[channel], SPADS_PER_SIDE * SEGMENT_COLS)
    return np.where(tops < SPAD_ROWS, (spad_rows - tops - SPADS_PER_SIDE // 2) / SPADS_PER_SIDE, np.inf)
