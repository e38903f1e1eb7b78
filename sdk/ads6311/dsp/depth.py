"""What de-glaring gives back."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ads6311_core.errors import InputError
from ads6311_core.geometry import COLS, ROWS

if TYPE_CHECKING:
    from ads6311.calibration import Lens
    from ads6311_drivers.frames import Frame

Floats = NDArray[np.float32]


class Status(enum.IntEnum):
    """What a pixel knows. None of these says that the way is free: `DepthFrame.clear_range_m` does."""

    NOT_MEASURED = 0
    """A lost band, a bad pixel, or outside the ROI."""
    SURFACE = 1
    NOTHING = 2
    """No return, which in sunlight or fog may say little."""
    BLINDED = 3
    """No surface was seen, but glare was removed that could hide a dim one at `blinded_range_m`."""


class Returns(NamedTuple):
    """Every echo of every pixel, each array [192, 256, echoes]."""

    range_m: Floats
    """NaN for no echo."""
    intensity: Floats
    """Photons a shot from the pixel's own surface. A shot is one SPAD in one laser pulse."""
    glare: Floats
    """Photons a shot of glare predicted in the echo's window."""
    confidence: Floats
    """0 where the method takes the echo for glare or noise."""


@dataclass(frozen=True, kw_only=True, eq=False)
class DepthFrame:
    """One depth image. Arrays are [192, 256]."""

    range_m: Floats
    """Radial; NaN for no surface."""
    intensity: Floats
    """Photons a shot, corrected for pile-up; 0 for no surface."""
    confidence: Floats
    """From 0 to 1; 0 for no surface."""
    status: NDArray[np.uint8]
    """Values of `Status`."""
    blinded_range_m: Floats
    """The range of removed glare that could hide a dim surface; NaN if none. A pixel may still see a surface behind."""
    returns: Returns
    clear_range_m: Floats = field(default_factory=lambda: np.zeros((ROWS, COLS), np.float32))
    """How far the ray is known to hold no surface of 10 % that fills the pixel; 0 where nothing is known."""
    reflectivity: Floats = field(default_factory=lambda: np.full((ROWS, COLS), np.nan, np.float32))
    """1 for a white matt surface that faces the sensor; NaN for no surface, or if the laser's strength is unknown."""
    glare_ratio: float = np.nan
    """The glare that was seen over the calibrated glare; NaN where the frame holds no reflector to judge by."""
    frame: Frame = field(repr=False)
    """The raw frame, with its sequence number, times and settings."""
    rays: Floats | None = field(default=None, repr=False)
    """[192, 256, 3]: each pixel's direction, where the lens is known."""
    lens: Lens | None = field(default=None, repr=False)
    pose: Floats | None = field(default=None, repr=False)
    """[4, 4]: from the sensor's axes to the product's, if it is mounted. `rays` are already turned by it."""

    @property
    def origin_m(self) -> Floats | None:
        """[3]: where the rays start, if the sensor is mounted."""
        return None if self.pose is None else self.pose[:3, 3]

    def points(self, blinded: bool = False) -> Floats:
        """[N, 3] in metres, x forward, y left, z up: the pixels with a range, in row order.

        They are in the sensor's axes, or the product's if the sensor has a mounting pose. With `blinded`, a point
        for each pixel with a `blinded_range_m` follows them.
        """
        if self.rays is None:
            raise InputError(
                "Points need the lens coefficients, and this calibration has none. "
                "Pass lens= (or --lens), or calibrate with a lens file."
            )
        rays, clouds = self.rays.reshape(-1, 3), []
        for range_m in (self.range_m, self.blinded_range_m)[: 1 + blinded]:
            pixels = np.flatnonzero(np.isfinite(range_m))
            clouds.append(rays.take(pixels, 0) * range_m.take(pixels)[:, None])
        points = np.concatenate(clouds)
        return points if self.origin_m is None else np.add(points, self.origin_m, out=points)
