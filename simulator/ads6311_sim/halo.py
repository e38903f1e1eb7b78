"""The glare spread function: where the lens scatters the light that it should bring to one pixel."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ads6311_core.geometry import COLS, ROWS
from ads6311_sim.scene.shapes import Floats


class Profile(Protocol):
    """The shape of one part of a halo."""

    def __call__(self, dy: Floats, dx: Floats) -> Floats:
        """About 1 at its brightest, for offsets in pixels."""


@dataclass(frozen=True)
class Glow:
    """A core with wings that fall as a power of the distance: scatter from polished surfaces."""

    width_px: float
    power: float

    def __call__(self, dy: Floats, dx: Floats) -> Floats:
        return np.asarray((1 + (dy**2 + dx**2) / self.width_px**2) ** (-self.power / 2))


@dataclass(frozen=True)
class Skirt:
    """A round top whose sides fall exponentially."""

    scale_px: float

    def __call__(self, dy: Floats, dx: Floats) -> Floats:
        return np.asarray(np.exp(1 - np.sqrt(1 + (dy**2 + dx**2) / self.scale_px**2)))


@dataclass(frozen=True)
class Ring:
    """A thin circle about the source: a reflection between two lens surfaces."""

    radius_px: float
    width_px: float

    def __call__(self, dy: Floats, dx: Floats) -> Floats:
        return np.asarray(np.exp(-0.5 * ((np.hypot(dy, dx) - self.radius_px) / self.width_px) ** 2))


@dataclass(frozen=True)
class Streak:
    """A line through the source that fades along its length: a scratch, or the marks of a wiper."""

    length_px: float
    width_px: float
    angle_deg: float = 0.0
    """From along the rows, clockwise in the image."""

    def __call__(self, dy: Floats, dx: Floats) -> Floats:
        cos, sin = np.cos(np.radians(self.angle_deg)), np.sin(np.radians(self.angle_deg))
        along, across = dx * cos + dy * sin, dy * cos - dx * sin
        return np.asarray(np.exp(-np.abs(along) / self.length_px - 0.5 * (across / self.width_px) ** 2))


@dataclass(frozen=True)
class Disc:
    """A flat top with a sharp rim: the aperture, reflected between the chip and its cover glass."""

    radius_px: float
    rim_px: float

    def __call__(self, dy: Floats, dx: Floats) -> Floats:
        return np.asarray((1 - np.tanh((np.hypot(dy, dx) - self.radius_px) / self.rim_px)) / 2)


class Strength(Protocol):
    """How a lobe's strength follows its source across the field."""

    def __call__(self, rows: Floats, cols: Floats) -> Floats:
        """A factor for each source."""


@dataclass(frozen=True, kw_only=True)
class Patch:
    """1 at one place in the field, and fading about it as a bell curve."""

    row: float
    col: float
    radius_px: float

    def __call__(self, rows: Floats, cols: Floats) -> Floats:
        return np.asarray(np.exp(-0.5 * ((rows - self.row) ** 2 + (cols - self.col) ** 2) / self.radius_px**2))


@dataclass(frozen=True)
class Lobe:
    """One part of a halo. Its shape is fixed and its strength follows the source, so their sum changes shape."""

    profile: Profile
    peak: float
    """Photons on one pixel for each photon that lands directly on a source in the middle of the field."""
    shift_px: float = 0.0
    """Of its centre, to the right of the source."""
    tilt: tuple[float, float] = (0.0, 0.0)
    """Its relative gain from the middle of the field to the bottom edge, and to the right edge."""
    bow: float = 0.0
    """Its relative gain from the middle to a corner, growing as the square of the distance."""
    strength: Strength | None = None
    """A further factor, of any form."""


@dataclass(frozen=True)
class Halo:
    """glare(source, offset) = sum over lobes of gains(source) * shapes(offset)."""

    lobes: tuple[Lobe, ...]
    focused: float = 1.0
    """The light that stays on the source's own pixel, relative to a lens in focus."""

    @functools.cached_property
    def shapes(self) -> NDArray[np.float32]:
        """[lobes, 383, 511], at offset (dy, dx) = index - (191, 255); 0 on the source itself."""
        dy = np.arange(1 - ROWS, ROWS, dtype=np.float32)[:, None]
        dx = np.arange(1 - COLS, COLS, dtype=np.float32)
        shapes = np.array([lobe.peak * lobe.profile(dy, dx - lobe.shift_px) for lobe in self.lobes], np.float32)
        shapes = shapes.reshape(len(self.lobes), len(dy), len(dx))
        shapes[np.abs(shapes) < 1e-12] = 0  # products of these would be denormal, and slow
        shapes[:, ROWS - 1, COLS - 1] = 0
        return shapes

    @functools.cached_property
    def gain_map(self) -> NDArray[np.float32]:
        """[192, 256, lobes]"""
        return self.gains(*np.indices((ROWS, COLS))).reshape(ROWS, COLS, len(self.lobes))

    def gains(self, rows: ArrayLike, cols: ArrayLike) -> NDArray[np.float32]:
        """[sources, lobes]"""
        y = np.reshape(rows, (-1, 1)) / ((ROWS - 1) / 2) - 1
        x = np.reshape(cols, (-1, 1)) / ((COLS - 1) / 2) - 1
        down, right, bow = np.reshape([(*lobe.tilt, lobe.bow) for lobe in self.lobes], (-1, 3)).T
        outwards = ((y * ROWS) ** 2 + (x * COLS) ** 2) / (ROWS**2 + COLS**2)
        gains = np.asarray(np.maximum((1 + down * y + right * x) * (1 + bow * outwards), 0), np.float32)
        for index, lobe in enumerate(self.lobes):
            if lobe.strength:
                gains[:, index] *= lobe.strength(np.ravel(rows).astype(float), np.ravel(cols).astype(float))
        return gains

    def image(self, row: int, col: int) -> NDArray[np.floating[Any]]:
        """[192, 256]: the photons on each other pixel for each photon that lands directly on this one."""
        shapes = self.shapes[:, ROWS - 1 - row : 2 * ROWS - 1 - row, COLS - 1 - col : 2 * COLS - 1 - col]
        return np.asarray(np.einsum("l,lyx->yx", self.gains(row, col)[0], shapes).clip(0))

    def with_dirt(self, dirt: float) -> "Halo":
        """This halo behind a dirty window. At 1, dust and haze add about 60 % to the glare, mostly far out."""
        haze = Lobe(Glow(40.0, 2.0), 2.2e-4 * dirt, tilt=(0.2, -0.15))
        lobes = (dataclasses.replace(lobe, peak=lobe.peak * (1 + 0.1 * dirt)) for lobe in self.lobes)
        return dataclasses.replace(self, lobes=(*lobes, haze))
