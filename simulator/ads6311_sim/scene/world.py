"""What stands before the sensor, and how it looks from each SPAD."""

import functools
import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ads6311_core.errors import InputError
from ads6311_core.geometry import SPADS_PER_SIDE
from ads6311_sim.scene.cast import COSINE, LIT, PART, RANGE, TILE_ROWS, Placed, Solids, cast, no_hits, rays_and_tiles
from ads6311_sim.scene.lens import SPAD_COLS, SPAD_ROWS, Lens
from ads6311_sim.scene.motion import Track, Tracks
from ads6311_sim.scene.shapes import Shape, Triangles, check_triangles
from ads6311_sim.scene.tree import MOST_DEPTH

WHITE_FLUX_AT_1_M = 5.0  # photons a shot from a white diffuse wall on the axis
INDOOR_PER_NS = 2e-5  # photons a ns and SPAD from a grey surface
NOON_SUN_PER_NS = 5e-3
PER_NS_AND_LUX = NOON_SUN_PER_NS / 100_000
INDOOR_LUX = 400.0
MOST_LUX = 200_000.0  # the sun above the atmosphere gives 130,000
MOST_SHEETING = 10_000.0
MOST_OBJECTS = 10_000
GREY_ALBEDO = 0.5
LEAST_VISIBILITY_M = 1.0
SUN_OVER_WHITE = 46_000.0  # the disc on one pixel, over a white wall in its light
_VISIBLE_DEPTHS = 3.0  # extinction times visibility: a black thing that far off keeps 5 % of its contrast
_FOG_PATH_M = 100.0  # of fog, on the way to the sun
_TOWARDS_LIGHT = np.array([-0.5, 0.3, 0.81], np.float32)  # daylight and room light: above, behind the left shoulder
_SHADING = 0.4  # how much brighter a surface is for facing that way
_FIXED = Track()
_MOST_LABELS = np.iinfo(np.int16).max


@dataclass(frozen=True)
class Material:
    """How a surface returns 940 nm light."""

    albedo: float
    sheeting: float = 0.0
    """How many times brighter than white it is towards the laser, face on. Road sheeting is 100 to 2,500."""

    def __post_init__(self) -> None:
        if not (0 <= self.albedo <= 1 and 0 <= self.sheeting <= MOST_SHEETING):
            raise InputError(
                f"{self} is not possible. Use an albedo from 0 to 1, and sheeting from 0 to {MOST_SHEETING:g}."
            )


@dataclass(frozen=True)
class Part:
    """One shape of an object. The parts of an object share its name."""

    name: str
    shape: Shape
    material: Material
    person: bool = False
    track: Track = _FIXED
    """Moves the shape from where it is given."""


@dataclass(frozen=True, kw_only=True, eq=False)
class View:
    """What the ray through each SPAD meets. Every array is [576, 768]."""

    range_m: NDArray[np.float32]
    """Radial; NaN for nothing."""
    flux: NDArray[np.float32]
    """Laser photons a shot, in the middle of the beam, at the nominal pulse width and in clear air."""
    steady_per_ns: NDArray[np.float32]
    """Photons a ns from daylight and room light. It is smooth, so it stands for its own glare too."""
    label: NDArray[np.int16]
    """An index into `names`; -1 for nothing."""
    sheeting: NDArray[np.bool_]
    person: NDArray[np.bool_]
    names: tuple[str, ...] = ()
    lamps: tuple[tuple[int, int, float], ...] = ()
    """Steady sources that fill one pixel and cast a halo: row, column, and photons a ns and SPAD."""
    top: int = 0
    """The first SPAD row, in a view of only some pixel rows."""
    extinction_per_m: float = 0.0
    """Of the air."""

    @classmethod
    def empty(
        cls, steady_per_ns: float, names: tuple[str, ...] = (), lamps: tuple[tuple[int, int, float], ...] = ()
    ) -> "View":
        """A view in which no ray has met anything yet."""
        size = SPAD_ROWS, SPAD_COLS
        return cls(
            range_m=np.full(size, np.nan, np.float32),
            flux=np.zeros(size, np.float32),
            steady_per_ns=np.full(size, steady_per_ns, np.float32),
            label=np.full(size, -1, np.int16),
            sheeting=np.zeros(size, bool),
            person=np.zeros(size, bool),
            names=names,
            lamps=lamps,
        )


class Subject(Protocol):
    """Anything that a module can look at."""

    def view(self, lens: Lens) -> View:
        """How it looks through that lens."""


@dataclass(frozen=True)
class Scene:
    """Objects in steady light."""

    parts: tuple[Part, ...]
    ambient_per_ns: float = INDOOR_PER_NS
    """Photons a ns and SPAD from a grey surface, and from the sky."""
    sensor: Track = _FIXED
    """By default it rests at the origin, and looks along x."""
    visibility_m: float | None = None
    """In fog or dust. None is clear air."""
    sun_deg: tuple[float, float] | None = None
    """The sun's disc: its angle to the left of x, and above the horizon. It is as bright as the steady light says."""

    def __post_init__(self) -> None:
        if self.visibility_m is not None and not self.visibility_m >= LEAST_VISIBILITY_M:
            raise InputError(f"visibility_m is {self.visibility_m}. Give {LEAST_VISIBILITY_M:g} m or more, or None.")
        check_triangles(
            sum(mesh.count for mesh in {part.shape for part in self.parts if isinstance(part.shape, Triangles)})
        )
        if len(self.names) > _MOST_LABELS:
            raise InputError(f"{len(self.names):,} names are more than a scene's {_MOST_LABELS:,}. Use fewer.")

    @functools.cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(part.name for part in self.parts))

    @functools.cached_property
    def moves(self) -> bool:
        return self.sensor.moves or any(part.track.moves for part in self.parts)

    def view(self, lens: Lens, time_s: float = 0.0, spad_rows: range = range(SPAD_ROWS)) -> View:
        """At that time. It may hold a few more rows than those asked for."""
        (top, hits), packed = self._cast(lens, time_s, spad_rows), self._packed
        rays, bottom = rays_and_tiles(lens)[0], top + hits.shape[1]
        part, cosine = hits[PART].astype(np.intp), hits[COSINE]
        range_m, missed = np.where(part < 0, np.float32(np.nan), hits[RANGE]), part < 0
        albedo, sheeting, vignetted = (
            packed.albedo.take(part),
            packed.sheeting.take(part),
            vignetting(rays[0, top:bottom]),
        )
        flux = (albedo + sheeting * cosine) * cosine * WHITE_FLUX_AT_1_M * vignetted / hits[RANGE] / hits[RANGE]
        steady = albedo / GREY_ALBEDO * (1 + _SHADING * hits[LIT]) * vignetted + missed
        extinction_per_m = _VISIBLE_DEPTHS / self.visibility_m if self.visibility_m else 0.0
        if extinction_per_m:  # far things fade into the sky's brightness
            steady = 1 + (steady - 1) * np.exp(-extinction_per_m * hits[RANGE])
        return View(
            range_m=range_m,
            flux=flux,
            steady_per_ns=steady * np.float32(self.ambient_per_ns),
            label=packed.label.take(part),
            sheeting=sheeting > 0,
            person=packed.person.take(part),
            names=self.names,
            lamps=self._sun(lens, time_s, extinction_per_m),
            top=top,
            extinction_per_m=extinction_per_m,
        )

    def _cast(self, lens: Lens, time_s: float, spad_rows: range) -> tuple[int, NDArray[np.float32]]:
        """The first row and the hits of the whole tiles that hold those rows."""
        top, bottom = spad_rows.start - spad_rows.start % TILE_ROWS, spad_rows.stop + -spad_rows.stop % TILE_ROWS
        (rays, tiles), packed, hits = rays_and_tiles(lens), self._packed, no_hits(bottom - top)
        placed, stack = packed.place(time_s), np.empty(MOST_DEPTH, np.int64)
        for mesh, parts in packed.groups.items():
            solids, tree = (None, mesh.tree) if mesh else (packed.solids, None)
            cast(rays, tiles, top, placed, parts, solids, tree, stack, hits)
        return top, hits

    def _sun(self, lens: Lens, time_s: float, extinction_per_m: float) -> tuple[tuple[int, int, float], ...]:
        """The disc as a lamp, if it is in the field and nothing hides it."""
        if self.sun_deg is None:
            return ()
        left, up = map(math.radians, self.sun_deg)
        towards = np.array([math.cos(up) * math.cos(left), math.cos(up) * math.sin(left), math.sin(up)])
        rays, turn = rays_and_tiles(lens)[0], Tracks([self.sensor]).at(time_s)[0][0]
        row, col = divmod(int(np.tensordot((towards @ turn).astype(np.float32), rays, 1).argmax()), SPAD_COLS)
        top, hits = self._cast(lens, time_s, range(row, row + 1))
        # The nearest ray to a sun outside the field is on the array's edge.
        if row in (0, SPAD_ROWS - 1) or col in (0, SPAD_COLS - 1) or hits[PART, row - top, col] >= 0:
            return ()
        passed = float(vignetting(rays[0, row, col])) * math.exp(-extinction_per_m * _FOG_PATH_M)
        per_ns = SUN_OVER_WHITE * self.ambient_per_ns / GREY_ALBEDO * passed
        return ((row // SPADS_PER_SIDE, col // SPADS_PER_SIDE, per_ns),)

    @functools.cached_property
    def _packed(self) -> "_Packed":
        return _Packed(self)


def vignetting(axial: NDArray[np.float32]) -> NDArray[np.float32]:
    """The share of the light that the lens passes, from the cosine of a ray's angle to the axis."""
    return np.sqrt(axial)


class _Packed:
    """A scene's parts as arrays. Those of their surfaces end with an entry for a ray that meets nothing."""

    def __init__(self, scene: Scene) -> None:
        parts, labels = scene.parts, {name: index for index, name in enumerate(scene.names)}
        self.albedo = np.array([*(part.material.albedo for part in parts), 0], np.float32)
        self.sheeting = np.array([*(part.material.sheeting for part in parts), 0], np.float32)
        self.label = np.array([*(labels[part.name] for part in parts), -1], np.int16)
        self.person = np.array([*(part.person for part in parts), False])
        solids = [part.shape.convex() for part in parts]
        self.solids = Solids(
            np.cumsum([0, *(len(solid.faces) for solid in solids)], dtype=np.int64),
            np.array([face for solid in solids for face in solid.faces], np.float32).reshape(-1, 4),
            np.array([solid.curve for solid in solids], np.float32).reshape(-1, 5),
        )
        self._balls = np.reshape([(*solid.centre, solid.radius_m) for solid in solids], (-1, 4))
        groups: dict[Triangles | None, list[int]] = {}
        for index, part in enumerate(parts):
            groups.setdefault(part.shape if isinstance(part.shape, Triangles) else None, []).append(index)
        self.groups = {mesh: np.array(indices, np.int64) for mesh, indices in groups.items()}
        tracks = {scene.sensor: 0}
        self._track = np.array([tracks.setdefault(part.track, len(tracks)) for part in parts], np.intp)
        self._tracks = Tracks(list(tracks))

    def place(self, time_s: float) -> Placed:
        rotation, shift = self._tracks.at(time_s)
        turn = (rotation.swapaxes(1, 2) @ rotation[0])[self._track]
        eye = np.einsum("nji,nj->ni", rotation, shift[0] - shift)[self._track] - self._balls[:, :3]
        ball = np.hstack([-np.einsum("nji,nj->ni", turn, eye), self._balls[:, 3:]])
        light = (_TOWARDS_LIGHT @ rotation)[self._track]
        return Placed(*(np.ascontiguousarray(each, np.float32) for each in (turn, eye, light, ball)))
