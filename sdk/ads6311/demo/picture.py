"""The demo's picture: each method's depth image above its point cloud."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image, ImageDraw

from ads6311.comparison import Outcome
from ads6311.dsp.depth import DepthFrame
from ads6311.painting import (
    BLINDED,
    EMPTY,
    FAINT,
    GAP,
    GHOST,
    HEIGHT,
    MARGIN,
    NOT_MEASURED,
    PAGE,
    WIDTH,
    Colours,
    colour_depth,
    draw_key,
    draw_scale,
    panel,
    write,
)
from ads6311.scoring import ghost_pixels

if TYPE_CHECKING:
    from ads6311_sim import Truth

HEADER, CAPTION, FOOTER = 104, 62, 124
SPEED_NOTE = (
    "Our speed is over a direct implementation of the paper. Its authors' conference abstract claims milliseconds."
)
CLOUD_HEIGHT = 340
# The cloud is seen from behind the sensor, a little above and to its left.
VIEW_FROM_M, VIEW_AT_M, VIEW_FOCAL_PX = np.array([-2.5, 3.6, 2.4]), np.array([4.3, -0.2, 0.0]), 560


def draw(outcomes: Mapping[str, Outcome], truth: Truth) -> Image.Image:
    """A column for each outcome, under its title."""
    span_m = math.floor(np.nanpercentile(truth.range_m, 1)), math.ceil(np.nanpercentile(truth.range_m, 99))
    top = HEADER + CAPTION
    bottom = top + HEIGHT + GAP // 2 + CLOUD_HEIGHT
    page = Image.new("RGB", (2 * MARGIN + len(outcomes) * (WIDTH + GAP) - GAP, bottom + FOOTER), PAGE)
    pen = ImageDraw.Draw(page)
    write(pen, MARGIN, 24, "A stop sign and its ghost", 32)
    subtitle = "One frame from a simulated ADS6311. The sign's light scatters in the lens, and looks like a surface."
    write(pen, MARGIN, 66, subtitle, 18, FAINT)
    for index, (title, outcome) in enumerate(outcomes.items()):
        left, depth = MARGIN + index * (WIDTH + GAP), outcome.depth
        wrong = outcome.score.wrong
        figures = f"{wrong:,} wrong pixel{'s' * (wrong != 1)}, {1e3 * outcome.seconds:.0f} ms a frame"
        write(pen, left, HEADER + 4, title, 23)
        write(pen, left, HEADER + 34, figures, 18, FAINT)
        colours = colour_depth(depth, span_m)
        page.paste(panel(colours), (left, top))
        colours[ghost_pixels(depth, truth)] = GHOST
        page.paste(_cloud(depth, colours), (left, bottom - CLOUD_HEIGHT))
    _legend(page, pen, bottom + 26, span_m)
    write(pen, MARGIN, bottom + FOOTER - 36, SPEED_NOTE, 18, FAINT)
    return page


def _cloud(depth: DepthFrame, colours: Colours) -> Image.Image:
    """The points in perspective, far ones first, drawn at twice the size to smooth them."""
    ahead = (VIEW_AT_M - VIEW_FROM_M) / np.linalg.norm(VIEW_AT_M - VIEW_FROM_M)
    right = np.cross(ahead, (0, 0, 1)) / math.hypot(*ahead[:2])
    across, down, away = np.array([right, np.cross(ahead, right), ahead]) @ (depth.points() - VIEW_FROM_M).T
    x = np.rint(WIDTH + 2 * VIEW_FOCAL_PX * across / away).astype(int)
    y = np.rint(CLOUD_HEIGHT + 2 * VIEW_FOCAL_PX * down / away).astype(int)
    inks, canvas = colours[np.isfinite(depth.range_m)], Image.new("RGB", (2 * WIDTH, 2 * CLOUD_HEIGHT), EMPTY)
    pen = ImageDraw.Draw(canvas)
    for point in np.argsort(-away):
        pen.rectangle((x[point] - 1, y[point] - 1, x[point] + 2, y[point] + 2), tuple(inks[point]))
    return canvas.reduce(2)


def _legend(page: Image.Image, pen: ImageDraw.ImageDraw, top: int, span_m: tuple[int, int]) -> None:
    draw_scale(page, top, span_m)
    keys = {
        "In the clouds: a point where there is no surface": GHOST,
        "Blinded: glare could hide a dim surface": BLINDED,
        "No return": EMPTY,
        "Not measured: a bad pixel, or between laser lines": NOT_MEASURED,
    }
    for index, (meaning, ink) in enumerate(keys.items()):
        draw_key(pen, MARGIN + (1 + index // 2) * (WIDTH + GAP), top + 28 * (index % 2), meaning, ink)
