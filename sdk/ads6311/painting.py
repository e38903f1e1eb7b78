"""The colours and lettering that pictures of depth frames share."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from ads6311.dsp.depth import DepthFrame, Status
from ads6311_core.geometry import COLS, ROWS

Colours = NDArray[np.uint8]
Ink = tuple[int, ...]

PAGE, EMPTY, TEXT, FAINT = (16, 19, 26), (5, 6, 9), (240, 243, 248), (158, 167, 183)
GHOST, BLINDED, NOT_MEASURED = (255, 45, 130), (245, 245, 245), (96, 96, 96)
# From near to far. It darkens all the way, so it still reads in grey and to colour-blind eyes.
RAMP = np.array([(255, 226, 110), (247, 178, 72), (120, 190, 120), (42, 157, 160), (44, 105, 170), (48, 52, 122)])

WIDTH, HEIGHT = 2 * COLS, 2 * ROWS  # of a panel
MARGIN, GAP = 32, 20
MOST_TICKS = 10


def write(
    pen: ImageDraw.ImageDraw, x: float, y: float, text: str, size: int, ink: Ink = TEXT, anchor: str = "la"
) -> None:
    pen.text((x, y), text, ink, ImageFont.load_default(size), anchor)


def colour_depth(depth: DepthFrame, span_m: tuple[int, int]) -> Colours:
    """[192, 256, 3]: each pixel's range, or else its status."""
    colours = _colour(depth.range_m, span_m)
    colours[depth.status == Status.NOTHING] = EMPTY
    colours[depth.status == Status.BLINDED] = BLINDED
    colours[depth.status == Status.NOT_MEASURED] = NOT_MEASURED
    return colours


def panel(colours: Colours) -> Image.Image:
    return Image.fromarray(colours).resize((WIDTH, HEIGHT), Image.Resampling.NEAREST)


def draw_scale(page: Image.Image, top: int, span_m: tuple[int, int]) -> None:
    """The colours of the ranges, under the first panel."""
    pen, left, length = ImageDraw.Draw(page), MARGIN + 12, WIDTH - 60
    page.paste(Image.fromarray(_colour(np.tile(np.linspace(*span_m, length), (18, 1)), span_m)), (left, top))
    for metres in range(span_m[0], span_m[1] + 1, (span_m[1] - span_m[0]) // MOST_TICKS + 1):
        x = left + float(np.interp(metres, span_m, (0, length - 1)))
        pen.line((x, top + 18, x, top + 23), FAINT)
        write(pen, x, top + 26, f"{metres} m", 15, FAINT, "ma")


def draw_key(pen: ImageDraw.ImageDraw, x: int, y: int, meaning: str, ink: Ink) -> None:
    pen.rectangle((x, y, x + 17, y + 17), ink, FAINT)
    write(pen, x + 28, y + 9, meaning, 17, FAINT, "lm")


def _colour(range_m: NDArray[np.floating], span_m: tuple[int, int]) -> Colours:
    stops_m = np.linspace(*span_m, len(RAMP))
    return np.stack([np.interp(np.nan_to_num(range_m), stops_m, channel) for channel in RAMP.T], -1).astype(np.uint8)
