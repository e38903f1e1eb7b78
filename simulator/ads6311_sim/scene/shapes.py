"""Solids and sheets that a ray can hit. Metres; x forward, y left, z up. From inside, a solid is a room."""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ads6311_core.errors import InputError
from ads6311_sim.scene.tree import Tree, grow_tree

Point = tuple[float, float, float]
Floats = NDArray[np.floating[Any]]

MOST_TRIANGLES = 2_000_000  # in a scene; some five to a ray, and what fits in 1 GB while a file is read
_SHEET_M = 1e-4


class Convex(NamedTuple):
    """What lies behind all the faces and inside the curved surface. Both are measured from the centre."""

    centre: Point
    radius_m: float
    """Of a ball that holds it."""
    faces: tuple[tuple[float, float, float, float], ...] = ()
    """A unit normal n and a height h, for n . p <= h."""
    curve: tuple[float, float, float, float, float] = (0, 0, 0, 0, 0)
    """a x^2 + b y^2 + c z^2 + d z + e <= 0"""


@dataclass(frozen=True)
class Plane:
    """A floor, wall or ceiling without end."""

    point: Point
    normal: Point

    def convex(self) -> Convex:
        x, y, z = (each / math.hypot(*self.normal) for each in self.normal)
        return Convex(self.point, math.inf, ((x, y, z, 0),))


@dataclass(frozen=True)
class Polygon:
    """An upright regular polygon that rests on a side, such as a road sign. With no yaw it faces along x."""

    centre: Point
    width_m: float
    """Twice the distance from the centre to a side."""
    sides: int
    yaw_deg: float = 0.0

    def convex(self) -> Convex:
        cos, sin = math.cos(math.radians(self.yaw_deg)), math.sin(math.radians(self.yaw_deg))
        angles = (2 * math.pi * side / self.sides for side in range(self.sides))
        edges = (
            (-sin * math.sin(angle), cos * math.sin(angle), -math.cos(angle), self.width_m / 2) for angle in angles
        )
        radius_m = self.width_m / 2 / math.cos(math.pi / self.sides) + _SHEET_M
        return Convex(self.centre, radius_m, ((-cos, -sin, 0, 0), (cos, sin, 0, _SHEET_M), *edges))


@dataclass(frozen=True)
class Box:
    """A box whose edges follow the axes."""

    centre: Point
    size_m: Point

    def convex(self) -> Convex:
        x, y, z = (size / 2 for size in self.size_m)
        faces = (1, 0, 0, x), (-1, 0, 0, x), (0, 1, 0, y), (0, -1, 0, y), (0, 0, 1, z), (0, 0, -1, z)
        return Convex(self.centre, math.hypot(x, y, z), faces)


@dataclass(frozen=True)
class Ellipsoid:
    """A head, a bush or a ball."""

    centre: Point
    radii_m: Point

    def convex(self) -> Convex:
        longest = max(self.radii_m)
        a, b, c = ((longest / radius) ** 2 for radius in self.radii_m)
        return Convex(self.centre, longest, curve=(a, b, c, 0, -(longest**2)))


@dataclass(frozen=True)
class Cone:
    """An upright cone with its tip cut off, closed at both ends. Equal radii make a pole."""

    base: Point
    height_m: float
    base_radius_m: float
    top_radius_m: float

    def convex(self) -> Convex:
        (x, y, z), half, radii = self.base, self.height_m / 2, (self.base_radius_m, self.top_radius_m)
        slope, waist = (radii[1] - radii[0]) / self.height_m, sum(radii) / 2
        curve = 1, 1, -(slope**2), -2 * waist * slope, -(waist**2)
        return Convex((x, y, z + half), math.hypot(half, max(radii)), ((0, 0, 1, half), (0, 0, -1, half)), curve)


class Triangles:
    """A mesh, seen from either side. It need not be closed. Parts that share one share its memory."""

    def __init__(self, vertices: ArrayLike, faces: ArrayLike) -> None:
        points, faces = np.asarray(vertices, np.float32), np.asarray(faces)
        if points.shape[1:] != (3,) or faces.shape[1:] != (3,) or not len(faces) or faces.dtype.kind not in "iu":
            raise InputError("The mesh has no triangles. Give vertices [n, 3] and whole-number faces [m, 3].")
        check_triangles(len(faces))
        if faces.min() < 0 or faces.max() >= len(points) or not -1e9 < points.min() <= points.max() < 1e9:
            raise InputError("The mesh has a corner that is missing or not a finite point. Repair it.")
        low, high = np.array([(along.min(), along.max()) for along in points.T]).T
        self.count, self.radius_m = len(faces), float(np.linalg.norm(high - low)) / 2 + _SHEET_M
        self.centre: Point = tuple(((low + high) / 2).tolist())
        self._points, self._faces = points - (low + high) / 2, faces.astype(np.int32)

    @functools.cached_property
    def tree(self) -> Tree:
        return grow_tree(self._points.take(self._faces, axis=0))

    def convex(self) -> Convex:
        """Only its bounding ball."""
        return Convex(self.centre, self.radius_m)


Shape = Plane | Polygon | Box | Ellipsoid | Cone | Triangles


def check_triangles(count: int) -> None:
    if count > MOST_TRIANGLES:
        raise InputError(
            f"{count:,} triangles are more than a scene's limit of {MOST_TRIANGLES:,}. Simplify the meshes."
        )
