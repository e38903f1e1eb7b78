"""The place and motion of the sensor and of each object, as a scene's users describe them."""

import itertools
from typing import Any

from pydantic import Field, field_validator

from ads6311_sim.scene import shapes
from ads6311_sim.scene.checked import Checked, Number, SceneError, Vector
from ads6311_sim.scene.motion import Track
from ads6311_sim.scene.props import GROUND_Z_M


def _is_pair(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) == 2 and isinstance(value[0], int | float)


class Waypoint(Checked):
    """Where something is at one time. An angle that is left out is the thing's own."""

    time_s: float = Field(strict=True, ge=0, le=1e9)
    position_m: Vector
    yaw_deg: Number | None = None
    pitch_deg: Number | None = None
    roll_deg: Number | None = None


class Body(Checked):
    """Something with a place, which may move: steadily, or along a path."""

    position_m: Vector = (0.0, 0.0, 0.0)
    yaw_deg: Number = 0.0
    """To the left."""
    pitch_deg: Number = 0.0
    """Nose down."""
    roll_deg: Number = 0.0
    """Left side up."""
    velocity_m_s: Vector = (0.0, 0.0, 0.0)
    """Along the scene's axes."""
    turn_deg_s: Number = 0.0
    """Of the yaw."""
    path: tuple[Waypoint, ...] = ()

    @field_validator("path", mode="before")
    @classmethod
    def _read_waypoints(cls, path: Any) -> Any:
        if not isinstance(path, list | tuple):
            raise ValueError("Give a list of waypoints, each with time_s and position_m")
        points = list(path)
        for index, point in enumerate(points):
            try:
                points[index] = Waypoint(**point) if isinstance(point, dict) else point
            except SceneError as error:
                skip = sum(isinstance(earlier, dict) and error.key in earlier for earlier in path[:index])
                raise SceneError(f"Waypoint {index + 1}: {error}", error.key or "path", skip) from None
        return points

    @field_validator("path")
    @classmethod
    def _check_times(cls, path: tuple[Waypoint, ...]) -> tuple[Waypoint, ...]:
        if any(later.time_s <= earlier.time_s for earlier, later in itertools.pairwise(path)):
            raise ValueError("Each waypoint's time_s must be later than the one before")
        return path

    def model_post_init(self, context: Any) -> None:
        for key in ("position_m", "velocity_m_s"):
            if self.path and key in self.model_fields_set:
                raise SceneError(f"The path already says where it is, so {key} cannot. Drop one of them.", key)

    def track(self, pivot: shapes.Point = (0.0, 0.0, 0.0)) -> Track:
        own = self.yaw_deg, self.pitch_deg, self.roll_deg

        def pose(point: Waypoint) -> tuple[float, ...]:
            angles = zip((point.yaw_deg, point.pitch_deg, point.roll_deg), own, strict=True)
            return *point.position_m, *(usual if given is None else given for given, usual in angles)

        poses, times_s = tuple(map(pose, self.path)), tuple(point.time_s for point in self.path)
        drift = *self.velocity_m_s, self.turn_deg_s, 0.0, 0.0
        return Track(poses or ((*self.position_m, *own),), times_s or (0.0,), drift, pivot)


class Mount(Body):
    """The sensor. With no angles it looks along x."""

    position_m: Vector = (0.0, 0.0, -GROUND_Z_M)

    @field_validator("position_m", "path", mode="before")
    @classmethod
    def _check_height(cls, value: Any) -> Any:
        """A height of 0 would put it inside the floor without a word."""
        steps = value if isinstance(value, list | tuple) else ()
        places = [value, *(step.get("position_m") for step in steps if isinstance(step, dict))]
        if any(_is_pair(place) for place in places):
            raise ValueError("Give the sensor's height too: [x, y, z]")
        return value
