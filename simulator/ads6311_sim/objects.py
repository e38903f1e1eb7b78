"""A scene as its users describe it, in Python or in a file. x is forward, y left and z up from the ground."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, Literal

from pydantic import Field, StrictBool, field_validator

from ads6311_sim.scene import props, shapes
from ads6311_sim.scene.bodies import Body
from ads6311_sim.scene.bodies import Mount as Mount
from ads6311_sim.scene.bodies import Waypoint as Waypoint
from ads6311_sim.scene.checked import Checked, Length, Number, SceneError, Size, Vector
from ads6311_sim.scene.materials import MATERIALS, AnyMaterial
from ads6311_sim.scene.meshes import load_mesh
from ads6311_sim.scene.motion import Track
from ads6311_sim.scene.props import GROUND_Z_M
from ads6311_sim.scene.world import INDOOR_LUX, LEAST_VISIBILITY_M, MOST_LUX, MOST_OBJECTS, PER_NS_AND_LUX, Part, Scene

_FOOT = (0.0, 0.0, GROUND_Z_M)  # of a prop that stands at x = y = 0
_SIDES = {"triangle": 3, "square": 4, "octagon": 8, "circle": 32}
_PLATE_M = 0.003


class Thing(Body):
    """An object. It stands on its position, and turns about it. Objects that share a name share a label."""

    name: str = Field(default="", strict=True, max_length=200)
    """By default its kind."""
    material: AnyMaterial = MATERIALS["cardboard"]

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        if not isinstance(self, Plane | Mesh) and not (self.path or "position_m" in self.model_fields_set):
            raise SceneError("position_m is missing. Add it, or a path.")

    def parts(self) -> list[Part]:
        name, track = self.name or type(self).__name__.lower(), self.track(self._pivot())
        return [dataclasses.replace(part, track=track) for part in self._build(name)]

    def _pivot(self) -> shapes.Point:
        return _FOOT

    def _build(self, name: str) -> Iterable[Part]:
        raise NotImplementedError


class Plane(Thing):
    """A floor or a wall without end."""

    normal: Vector = (0.0, 0.0, 1.0)
    material: AnyMaterial = MATERIALS["concrete"]

    @field_validator("normal")
    @classmethod
    def _check_length(cls, normal: shapes.Point) -> shapes.Point:
        if math.hypot(*normal) == 0:
            raise ValueError("Give the direction that the plane faces, such as [0, 0, 1] for a floor")
        return normal

    def _build(self, name: str) -> Iterable[Part]:
        return [Part(name, shapes.Plane(_FOOT, self.normal), self.material)]


class Box(Thing):
    """A crate, a wall or a plate. One that holds the sensor is a room."""

    size_m: Size

    def _build(self, name: str) -> Iterable[Part]:
        return [props.block(name, 0, 0, self.size_m, self.material)]


class Ball(Thing):
    diameter_m: Length

    def _build(self, name: str) -> Iterable[Part]:
        radius = self.diameter_m / 2
        return [Part(name, shapes.Ellipsoid((0, 0, GROUND_Z_M + radius), (radius, radius, radius)), self.material)]


class Pole(Thing):
    height_m: Length
    diameter_m: Length = 0.08
    material: AnyMaterial = MATERIALS["steel"]

    def _build(self, name: str) -> Iterable[Part]:
        return [Part(name, shapes.Cone(_FOOT, self.height_m, self.diameter_m / 2, self.diameter_m / 2), self.material)]


class Sign(Thing):
    """With no yaw it faces a sensor that looks along x. Its back is steel, and its pole is labelled "NAME pole"."""

    shape: Literal["triangle", "square", "octagon", "circle"] = "octagon"
    width_m: Length = 0.75
    """A triangle's side."""
    height_m: Number = 1.6
    """Of its centre."""
    pole: StrictBool = True
    material: AnyMaterial = MATERIALS["sign-sheeting"]

    def _build(self, name: str) -> Iterable[Part]:
        sides = _SIDES[self.shape]
        width_m = self.width_m / math.sqrt(3) if sides == 3 else self.width_m
        face, pole = props.sign(name, 0, 0, self.height_m, width_m, sides, 0)
        back = shapes.Polygon((_PLATE_M, 0, GROUND_Z_M + self.height_m), width_m, sides)
        plate = [dataclasses.replace(face, material=self.material), Part(name, back, props.STEEL)]
        return [*plate, pole] if self.pole and self.height_m > 0 else plate


class Cone(Thing):
    """A traffic cone. The material is its sleeve's."""

    height_m: Length = 0.75
    material: AnyMaterial = props.SLEEVE

    def _build(self, name: str) -> Iterable[Part]:
        return props.traffic_cone(name, 0, 0, self.height_m, self.material)


class Person(Thing):
    """The material is that of the clothes. A vest has two reflective stripes."""

    height_m: Length = 1.75
    vest: StrictBool = False
    material: AnyMaterial = props.CLOTH

    def _build(self, name: str) -> Iterable[Part]:
        return props.person(name, 0, 0, self.height_m, self.material, self.vest)


class Car(Thing):
    """It heads along x from its position, which is below its rear. Its reflectors are labelled "NAME number plate"
    and "NAME tail reflectors"."""

    material: AnyMaterial = props.CAR_PAINT

    def _build(self, name: str) -> Iterable[Part]:
        parts = props.car(0, 0, self.material)
        return [dataclasses.replace(part, name=name if part.name == "car" else f"{name} {part.name}") for part in parts]


class Tree(Thing):
    height_m: Length = 5.0
    material: AnyMaterial = props.FOLIAGE

    def _build(self, name: str) -> Iterable[Part]:
        return props.tree(name, 0, 0, self.height_m, self.material)


class Mesh(Thing):
    """Triangles from a file that trimesh reads, or from anything with `vertices` and `faces`, such as a Trimesh.

    The mesh's own origin is put at the position.
    """

    file: Path | None = None
    mesh: Any = Field(default=None, repr=False)
    scale: float = Field(default=1.0, strict=True, ge=1e-9, le=1e6)
    """Metres for each of the mesh's units."""
    up: Literal["y", "z"] | None = None
    """The mesh's upward axis. By default y for glTF, as that format says, and z for the rest."""
    person: StrictBool = False

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        if (self.file is None) == (self.mesh is None):
            raise SceneError("A mesh needs a file, or in Python a mesh. Give one of them.")
        if self.file is None and not (hasattr(self.mesh, "vertices") and hasattr(self.mesh, "faces")):
            raise SceneError("mesh has no vertices and faces. Give a Trimesh, or name a file with file.", "mesh")

    def _pivot(self) -> shapes.Point:
        return 0.0, 0.0, 0.0

    def _build(self, name: str) -> Iterable[Part]:
        return [Part(name, load_mesh(self.file or self.mesh, self.scale, self.up), self.material, self.person)]


KINDS: Mapping[str, type[Thing]] = MappingProxyType(
    {kind.__name__.lower(): kind for kind in (Plane, Box, Ball, Pole, Sign, Cone, Person, Car, Tree, Mesh)}
)


class Daylight(Checked):
    sunlight_lux: float = Field(default=INDOOR_LUX, strict=True, ge=0, le=MOST_LUX)
    visibility_m: float | None = Field(default=None, strict=True, ge=LEAST_VISIBILITY_M)
    sun_deg: tuple[Number, Number] | None = None

    @field_validator("sun_deg", mode="before")
    @classmethod
    def _check_angles(cls, angles: Any) -> Any:
        if angles is not None and not (isinstance(angles, list | tuple) and len(angles) == 2):
            raise ValueError("Give two angles: [to the left of x, above the horizon]")
        return angles

    @property
    def per_ns(self) -> float:
        return self.sunlight_lux * PER_NS_AND_LUX

    def scene(self, parts: Iterable[Part], sensor: Track) -> Scene:
        return Scene(tuple(parts), self.per_ns, sensor, self.visibility_m, self.sun_deg)


def check_objects(count: int) -> None:
    if count > MOST_OBJECTS:
        raise SceneError(f"The scene has more than the limit of {MOST_OBJECTS:,} objects. Join still ones in a mesh.")


def compose(
    objects: Iterable[Thing],
    *,
    sunlight_lux: float = INDOOR_LUX,
    sensor: Mount | None = None,
    visibility_m: float | None = None,
    sun_deg: tuple[float, float] | None = None,
) -> Scene:
    """A scene for a `VirtualModule`. There is no ground unless a `Plane` makes one."""
    things = list(itertools.islice(objects, MOST_OBJECTS + 1))
    check_objects(len(things))
    if strays := [thing for thing in things if not isinstance(thing, Thing)]:
        raise SceneError(f"A {type(strays[0]).__name__} is not one of ads6311_sim.objects. Use those, or a Scene.")
    light = Daylight(sunlight_lux=sunlight_lux, visibility_m=visibility_m, sun_deg=sun_deg)
    return light.scene((part for thing in things for part in thing.parts()), (sensor or Mount()).track())
