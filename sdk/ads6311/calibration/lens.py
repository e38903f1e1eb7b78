"""Which way each pixel looks."""

import functools
import os
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveFloat, ValidationError, model_validator

from ads6311.calibration.record import Record, first_fault
from ads6311.calibration.toml_file import load_toml
from ads6311_core.errors import InputError
from ads6311_core.geometry import COLS, ROWS, SEGMENT_COLS, SPADS_PER_SIDE
from ads6311_drivers.decode.scan import plan_readout
from ads6311_drivers.frames import Frame
from ads6311_drivers.settings.lines import LaserLines
from ads6311_drivers.settings.model import Settings

_WIDEST_RAD = np.radians(89)
# The polynomial is trusted until it gives fewer than this share of the pixels a radian that it gives on the axis.
# No wide-angle lens squeezes its image so hard, and a polynomial that does is about to fold over.
_LEAST_SCALE = 0.5
_LEAST_FOCAL_PX = 40  # half of what would put 180 degrees across the array
_TANGENTIAL_PASSES = 8  # each gains about two digits


class Lens(Record):
    """OpenCV's camera model, in pixels. The centre of the first pixel is (0, 0)."""

    fx: PositiveFloat
    fy: PositiveFloat
    cx: float
    cy: float
    k1: float = 0.0
    k2: float = 0.0
    p1: float = 0.0
    p2: float = 0.0
    k3: float = 0.0

    @model_validator(mode="after")
    def _check_units(self) -> Self:
        """Coefficients in millimetres, or for grey images, would bend every point cloud."""
        if not (0 < self.cx < COLS and 0 < self.cy < ROWS):
            raise ValueError(f"its centre lies off the sensor's {COLS} x {ROWS} pixels")
        if min(self.fx, self.fy) < _LEAST_FOCAL_PX:
            raise ValueError(f"fx and fy must be in pixels, of which no lens has under {_LEAST_FOCAL_PX}")
        return self

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a TOML file of coefficients, one a line, such as `fx = 118.65`, or OpenCV's or ROS's camera YAML."""
        if os.fspath(path).lower().endswith((".yaml", ".yml")):
            from ads6311.calibration.camera_yaml import read_camera_yaml  # imports PyYAML

            try:
                return cls(**read_camera_yaml(path))
            except ValidationError as error:
                advice = "If it is for grey images, add image_width and image_height."
                raise InputError(f"{path}: {first_fault(error)}. {advice}") from error
        advice = "A lens file is TOML in UTF-8 with fx, fy, cx and cy, and any of k1, k2, p1, p2 and k3."
        return load_toml(cls, path, "lens file", advice)

    def rays(self, spad_rows: NDArray[np.int16] | None = None) -> NDArray[np.float32]:
        """[192, 256, 3]: each pixel's unit vector, with x forward, y left and z up.

        Coefficients fitted to the middle of the image often fold over before its corners, where OpenCV has no answer.
        There the angle from the axis goes on growing in step with the distance from the centre.
        `spad_rows` [192, 16] are the first SPAD rows of slots that lie off the pixel grid.
        """
        rows, cols = np.mgrid[:ROWS, :COLS]
        if spad_rows is not None:
            rows = spad_rows.repeat(SEGMENT_COLS, 1) / SPADS_PER_SIDE
        seen = (cols - self.cx) / self.fx + 1j * (rows - self.cy) / self.fy
        radii, angles, trusted_rad = self._radial_curve()
        radial, p = seen, self.p2 + 1j * self.p1
        for _ in range(_TANGENTIAL_PASSES):
            angle, bearing = np.interp(np.abs(radial), radii, angles), np.exp(1j * np.angle(radial))
            ideal = np.tan(np.minimum(angle, trusted_rad)) * bearing
            radial = seen - (2 * p * np.abs(ideal) ** 2 + np.conj(p) * ideal**2)
        sideways = np.sin(angle) * bearing
        return np.stack([np.cos(angle), -sideways.real, -sideways.imag], -1).astype(np.float32)

    def rays_of(
        self, frame: Frame, lines: LaserLines | None = None, pose: NDArray[np.floating] | None = None
    ) -> NDArray[np.float32]:
        """`rays` through the SPADs that the frame read, turned by a 4 x 4 pose. They are shared, and read-only.

        A frame with no settings follows `lines`.
        """
        rotation = None if pose is None else tuple(pose[:3, :3].ravel().tolist())
        return _rays_as_read(self, frame.settings or (lines or LaserLines.level()).whole_scan, rotation)

    def _radial_curve(self) -> tuple[NDArray[np.float64], NDArray[np.float64], float]:
        """Rising image radii, their angles from the axis, and the angle up to which they follow the polynomial."""
        angles = np.linspace(0, _WIDEST_RAD, 8192)
        r = np.tan(angles)
        radii = r * (1 + self.k1 * r**2 + self.k2 * r**4 + self.k3 * r**6)
        folding = np.flatnonzero(np.diff(radii) < _LEAST_SCALE * angles[1])
        if not folding.size:
            return radii, angles, float(_WIDEST_RAD)
        last = folding[0]
        # Go on at the mean scale so far: the scale at the fold is the polynomial's fault, not the lens's.
        scale = radii[last] / angles[last] if last else 1.0
        radii[last:] = radii[last] + scale * (angles[last:] - angles[last])
        return radii, angles, float(angles[last])


@functools.lru_cache(maxsize=8)
def _rays_as_read(lens: Lens, settings: Settings, rotation: tuple[float, ...] | None) -> NDArray[np.float32]:
    rays = lens.rays(plan_readout(settings).spad_rows)
    if rotation:
        rays = rays @ np.array(rotation, np.float32).reshape(3, 3).T
    rays.flags.writeable = False
    return rays
