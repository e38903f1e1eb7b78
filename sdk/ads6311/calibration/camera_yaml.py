"""Lens coefficients from the YAML files that OpenCV's and ROS's camera calibrations write."""

import os
import re
from typing import Any

import yaml

from ads6311_core.errors import InputError
from ads6311_core.files import open_text
from ads6311_core.geometry import COLS, ROWS, SPADS_PER_SIDE

MAX_FILE_BYTES = 1_000_000  # OpenCV's sample also saves each view's corners, in about 100 kB
MAX_NUMBERS = 14  # OpenCV's longest distortion model

# The names in common use, in lower case and without underscores.
_MATRIX = ("cameramatrix", "k", "mtx", "intrinsicmatrix")
_DISTORTION = ("distortioncoefficients", "distortioncoeffs", "distcoeffs", "distcoeff", "dist", "d")
_COEFFICIENTS = ("k1", "k2", "p1", "p2", "k3")


def read_camera_yaml(path: str | os.PathLike[str]) -> dict[str, float]:
    """The fields of `Lens`. Raises InputError for a file that describes another camera or another lens model."""
    with open_text(path, MAX_FILE_BYTES) as file:
        text = re.sub(r"(?m)^%YAML.*", "", file.read())  # OpenCV's "%YAML:1.0" is no YAML
    try:
        # This loader builds only text, lists and tables, whatever tags such as !!opencv-matrix ask for.
        document = next(filter(None, yaml.load_all(text, yaml.BaseLoader)), None)
        if not isinstance(document, dict):
            raise ValueError("it holds no table of values")
        return _lens({str(name).lower().replace("_", ""): value for name, value in document.items()})
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(
            f"{path}: {' '.join(str(error).split()):.300}. Give this sensor's camera_matrix and "
            "distortion_coefficients, as OpenCV or ROS saves them."
        ) from error


def _lens(values: dict[str, Any]) -> dict[str, float]:
    matrix = _numbers(values, _MATRIX, "camera_matrix")
    if len(matrix) != 9 or [matrix[at] for at in (1, 3, 6, 7, 8)] != [0, 0, 0, 0, 1]:
        raise ValueError("camera_matrix is not [fx, 0, cx, 0, fy, cy, 0, 0, 1]")
    fx, _, cx, _, fy, cy = matrix[:6]
    model = "fisheye" if values.get("fisheyemodel", "0") != "0" else values.get("distortionmodel") or "plumb_bob"
    if model not in ("plumb_bob", "rational_polynomial", "radtan"):
        raise ValueError(f"the lens model is {model if isinstance(model, str) else 'unknown'}, and must be plumb_bob")
    distortion = _numbers(values, _DISTORTION, "distortion_coefficients")
    if 0 < len(distortion) < 4 or any(distortion[len(_COEFFICIENTS) :]):
        raise ValueError("distortion_coefficients must be k1, k2, p1, p2 and perhaps k3, with any others 0")
    size = [_number(values.get(f"image{name}", values.get(name, "0"))) for name in ("width", "height")]
    if size == [COLS * SPADS_PER_SIDE, ROWS * SPADS_PER_SIDE]:  # on grey images, where SPAD 1 is pixel 0's centre
        fx, fy, cx, cy = (value / SPADS_PER_SIDE for value in (fx, fy, cx - 1, cy - 1))
    elif size not in ([0, 0], [COLS, ROWS]):
        raise ValueError(f"it is for images of {size[0]:g} x {size[1]:g}, and the sensor's are {COLS} x {ROWS}")
    return {"fx": fx, "fy": fy, "cx": cx, "cy": cy, **dict(zip(_COEFFICIENTS, distortion, strict=False))}


def _numbers(values: dict[str, Any], names: tuple[str, ...], what: str) -> list[float]:
    """From a list, a list of rows, or a table with either as its `data`."""
    value = next((values[name] for name in names if name in values), None)
    if isinstance(value, dict):
        value = value.get("data")
    if not isinstance(value, list):
        raise ValueError(f"it has no {what}")
    rows = [row if isinstance(row, list) else [row] for row in value]
    if sum(map(len, rows)) > MAX_NUMBERS:
        raise ValueError(f"{what} has too many numbers")
    return [_number(cell) for row in rows for cell in row]


def _number(cell: Any) -> float:
    if not isinstance(cell, str) or not re.fullmatch(r"[-+]?(\d{1,20}\.?\d*|\.\d+)([eE][-+]?\d{1,2})?", cell):
        raise ValueError(f"{repr(cell[:30]) if isinstance(cell, str) else 'a list or table'} is no number")
    return float(cell)
