"""A snapshot as coloured points and a picture."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ads6311.dsp.depth import DepthFrame, Floats, Status
from ads6311.painting import BLINDED, EMPTY, GHOST, NOT_MEASURED, RAMP, Colours, Ink, colour_depth
from ads6311.viewer.snapshot import Snapshot
from ads6311_core.geometry import COLS, ROWS, SPADS_PER_SIDE
from ads6311_drivers.frames import GreyFrame

Colouring = Literal["range", "intensity", "confidence", "status"]

SURFACE = tuple(RAMP[3].tolist())
STATUS_INKS = {
    Status.NOT_MEASURED: NOT_MEASURED,
    Status.SURFACE: SURFACE,
    Status.NOTHING: EMPTY,
    Status.BLINDED: BLINDED,
}
# Powers of ten, from the ramp's bright end to its dark end.
_PHOTONS_A_SHOT, _COUNTS = (1, -3), (4, 0)
_RISK = (-3, 0)  # most confidences are above 90 %, so the chance of being wrong is what tells them apart
PIXEL_RAD = math.radians(120) / COLS  # about what one pixel sees; only ever used to size things on screen
_SCREEN_M = 4.0  # how far off the flat picture stands where there are no points
_PICK_RAD = 0.02  # a click may miss by about 15 screen pixels


@dataclass(frozen=True, kw_only=True)
class Look:
    """What one browser has chosen to see."""

    raw: bool = False
    colouring: Colouring = "range"
    ghosts: bool = False
    blinded: bool = False
    span_m: tuple[int, int] = (0, 30)


@dataclass(frozen=True, kw_only=True, eq=False)
class Cloud:
    points: Floats
    """[N, 3]"""
    colours: Colours
    """[N, 3]"""
    pixels: NDArray[np.intp]
    """[N]: each point's row * 256 + column."""
    picture: Colours
    """[192, 256, 3]"""
    ticks: tuple[str, ...] = ()
    """Labels at even steps along the colour ramp."""
    keys: tuple[tuple[str, Ink], ...] = ()
    """What the other colours mean."""
    overlaid: int = 0
    """How many of the last points are ghosts, which are drawn finer so that what they hid shows through."""
    flat: bool = False
    """The points are only the picture, stood upright."""

    def pick(self, origin: tuple[float, ...], direction: tuple[float, ...]) -> tuple[int, int] | None:
        """The row and column of the point that lies nearest to this ray, as seen from its origin."""
        offsets = self.points - np.array(origin)
        along = offsets @ direction / np.linalg.norm(direction)
        cosines = along / np.maximum(np.linalg.norm(offsets, axis=1), 1e-9)
        if not cosines.size or cosines.max() < math.cos(_PICK_RAD):
            return None
        return divmod(int(self.pixels[cosines.argmax()]), COLS)


def paint(snapshot: Snapshot, look: Look) -> Cloud:
    if isinstance(snapshot.frame, GreyFrame):
        return _flat(_grey(snapshot.frame))
    depth = snapshot.depth(look.raw)
    picture, ticks = _colour(depth, look, snapshot.shots is not None)
    keys = [(status.name.lower().replace("_", " "), ink) for status, ink in STATUS_INKS.items()]
    keys = [key for key in keys if key[1] != SURFACE or not ticks]
    surfaces = np.isfinite(depth.range_m)
    layers: list[tuple[NDArray[np.bool_], Floats, Ink | None]] = [(surfaces, depth.range_m, None)]
    if look.blinded or look.colouring == "status":
        layers.append((depth.status == Status.BLINDED, depth.blinded_range_m, BLINDED))
    overlaid = 0
    if look.ghosts and snapshot.has_raw:
        ghosts = snapshot.ghosts()
        keys.append((f"{np.count_nonzero(ghosts):,} ghosts", GHOST))
        if look.raw:
            picture[ghosts] = GHOST
        else:  # the picture goes on showing what was found behind them
            layers.append((ghosts, snapshot.depth(raw=True).range_m, GHOST))
            overlaid = int(ghosts.sum())
    rays, origin_m = snapshot.depth().rays, snapshot.depth().origin_m
    if rays is None:
        return dataclasses.replace(_flat(picture), ticks=ticks, keys=tuple(keys))
    pixels, ranges_m, colours = [], [], []
    for mask, range_m, ink in layers:
        pixels.append(chosen := np.flatnonzero(mask))
        ranges_m.append(range_m.take(chosen))
        colours.append(np.full((chosen.size, 3), ink, np.uint8) if ink else picture.reshape(-1, 3).take(chosen, 0))
    every = np.concatenate(pixels)
    points = rays.reshape(-1, 3).take(every, 0) * np.concatenate(ranges_m)[:, None]
    if origin_m is not None:
        points += origin_m
    return Cloud(
        points=points,
        colours=np.concatenate(colours),
        pixels=every,
        picture=picture,
        ticks=ticks,
        keys=tuple(keys),
        overlaid=overlaid,
    )


def fitting_span_m(snapshot: Snapshot) -> tuple[int, int]:
    """Whole metres that hold most of the ranges."""
    if isinstance(snapshot.frame, GreyFrame) or np.isnan(range_m := snapshot.depth().range_m).all():
        return Look().span_m
    near_m, far_m = np.nanpercentile(range_m, (1, 98))
    return math.floor(near_m), math.floor(far_m) + 1


def _colour(depth: DepthFrame, look: Look, in_photons: bool) -> tuple[Colours, tuple[str, ...]]:
    if look.colouring == "status":
        return np.array([STATUS_INKS[status] for status in Status], np.uint8).take(depth.status, 0), ()
    if look.colouring == "range":
        near_m, far_m = look.span_m
        return colour_depth(depth, look.span_m), (f"{near_m} m", f"{(near_m + far_m) / 2:g} m", f"{far_m} m")
    if look.colouring == "confidence":
        values, span = np.log10(np.maximum(1 - depth.confidence, 1e-9)), _RISK
        ticks = [f"{100 - 10.0 ** (power + 2):g} %" for power in range(span[0], span[1] + 1)]
    else:
        bright, dark = _PHOTONS_A_SHOT if in_photons else _COUNTS
        values, span = -np.log10(np.maximum(depth.intensity, 1e-9)), (-bright, -dark)
        ticks = [f"{10.0**power:g}" for power in range(bright, dark - 1, -1)]
        ticks[0] += " a shot" if in_photons else " counts"
    return colour_depth(dataclasses.replace(depth, range_m=values), span), tuple(ticks)


def _grey(frame: GreyFrame) -> Colours:
    counts = frame.counts.reshape(ROWS, SPADS_PER_SIDE, COLS, SPADS_PER_SIDE).sum((1, 3))
    white = max(np.percentile(counts, 99.5), 1)  # above the scene, and below the hot pixels
    levels = (255 * np.sqrt(np.minimum(counts / white, 1))).astype(np.uint8)
    return np.where(frame.measured[..., None], levels[..., None], np.array(NOT_MEASURED, np.uint8))


def _flat(picture: Colours) -> Cloud:
    """With no ranges or no lens, any shape in space would be made up."""
    pixels = np.arange(ROWS * COLS)
    rows, cols = np.divmod(pixels, COLS)
    across = np.stack([np.ones(pixels.size), (COLS / 2 - cols) * PIXEL_RAD, (ROWS / 2 - rows) * PIXEL_RAD], 1)
    points = (across * _SCREEN_M).astype(np.float32)
    return Cloud(points=points, colours=picture.reshape(-1, 3), pixels=pixels, picture=picture, flat=True)
