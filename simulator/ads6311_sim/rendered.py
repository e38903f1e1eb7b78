"""A scene from another renderer's range and reflectance images, which then get this sensor's glare and pile-up."""

import math
import os
import zipfile
import zlib
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ads6311_core.errors import InputError
from ads6311_core.geometry import COLS, ROWS, SPADS_PER_SIDE
from ads6311_sim.objects import Daylight
from ads6311_sim.scene.lens import SPAD_COLS, SPAD_ROWS, Lens, spad_rays
from ads6311_sim.scene.world import (
    GREY_ALBEDO,
    INDOOR_LUX,
    MOST_OBJECTS,
    MOST_SHEETING,
    WHITE_FLUX_AT_1_M,
    View,
    vignetting,
)

MOST_PIXELS = 4096 * 4096
MOST_FILE_BYTES = 300_000_000  # unpacked
_NEAREST_M = 1e-4


class Rendered:
    """Images of one shape, with row 0 at the top. They are copied.

    With no `fov_deg` they are [192, 256] or [576, 768], through the unit's own lens. With it they are of any size,
    from a pinhole camera with square pixels and that horizontal field of view; rays beyond its edges meet nothing.

    `range_m` is radial, or along the camera's axis if `axial`; NaN, infinity and 0 mean nothing. `reflectance` is
    relative to a white wall that faces the sensor, so it includes the slope, and is 100 to 700 for sheeting. `label`
    indexes `names`, with -1 for none. `people` are those of the names that are people.
    """

    def __init__(
        self,
        range_m: ArrayLike,
        reflectance: ArrayLike,
        *,
        label: ArrayLike | None = None,
        names: Sequence[str] = (),
        people: Sequence[str] = (),
        fov_deg: float | None = None,
        axial: bool = False,
        sunlight_lux: float = INDOOR_LUX,
    ) -> None:
        shape = np.shape(range_m)
        if len(shape) != 2 or not 0 < math.prod(shape) <= MOST_PIXELS:
            raise InputError(f"range_m has the shape {shape}. Give one image of at most {MOST_PIXELS:,} pixels.")
        if fov_deg is None and shape not in ((ROWS, COLS), (SPAD_ROWS, SPAD_COLS)):
            raise InputError(
                f"range_m is {shape}, not {ROWS, COLS} or {SPAD_ROWS, SPAD_COLS}. Give the camera's fov_deg."
            )
        if fov_deg is not None and not 1 < fov_deg < 180:
            raise InputError(f"fov_deg is {fov_deg}. Give the horizontal field of view in degrees, below 180.")
        self._range_m = _image("range_m", range_m, shape, "fiu").astype(np.float32)
        _require("range_m", self._range_m, ~(self._range_m < 0), "0 or more")
        seen = np.isfinite(self._range_m) & (self._range_m > _NEAREST_M)
        self._range_m[~seen] = np.nan
        self._reflectance = np.where(seen, _image("reflectance", reflectance, shape, "fiu"), 0).astype(np.float32)
        possible = (self._reflectance >= 0) & (self._reflectance <= MOST_SHEETING)
        _require("reflectance", self._reflectance, possible, f"0 to {MOST_SHEETING:g}, where white is 1")
        self._label, self.names = _labels(0 if label is None else label, tuple(names), seen)
        if strangers := set(people) - set(self.names):
            raise InputError(f"people has {strangers.pop()!r}, which is not among the names. Add it to them.")
        self._person = np.array([*(name in people for name in self.names), False])
        self._fov_deg, self._axial, self._per_ns = fov_deg, axial, Daylight(sunlight_lux=sunlight_lux).per_ns

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """From an `.npz` file whose arrays have the names of the arguments."""
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > MOST_FILE_BYTES:
                    raise InputError(f"It unpacks to over {MOST_FILE_BYTES / 1e6:.0f} MB. Render smaller images.")
            with np.load(path) as file:
                return cls(**{name: array if array.ndim == 2 else array.tolist() for name, array in file.items()})
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        except (OSError, ValueError, TypeError, AttributeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(f"{path} is not a scene ({error}). Save range_m and reflectance with np.savez.") from error

    def view(self, lens: Lens) -> View:
        rays = spad_rays(lens)
        place, inside = self._pixels(rays)
        range_m = np.where(inside, self._range_m[place], np.nan) / (rays[..., 0] if self._axial else 1)
        seen, vignetted = np.isfinite(range_m), vignetting(rays[..., 0])
        reflectance, label = self._reflectance[place] * seen, np.where(seen, self._label[place], -1)
        albedo = np.where(reflectance > 1, GREY_ALBEDO, reflectance)  # sheeting is not bright in daylight
        return View(
            range_m=range_m.astype(np.float32),
            flux=np.where(seen, WHITE_FLUX_AT_1_M * reflectance * vignetted / range_m / range_m, 0).astype(np.float32),
            steady_per_ns=(self._per_ns * np.where(seen, albedo / GREY_ALBEDO * vignetted, 1)).astype(np.float32),
            label=label.astype(np.int16),
            sheeting=reflectance > 1,
            person=self._person[label],
            names=self.names,
        )

    def _pixels(self, rays: NDArray[np.float32]) -> tuple[tuple[NDArray[np.intp], NDArray[np.intp]], NDArray[np.bool_]]:
        """The pixel that each SPAD looks at, and whether the image reaches that far."""
        rows, cols = self._range_m.shape
        if self._fov_deg is None:
            down, across = np.indices((SPAD_ROWS, SPAD_COLS)) // (SPADS_PER_SIDE if rows == ROWS else 1)
        else:
            focal = cols / 2 / math.tan(math.radians(self._fov_deg) / 2)
            down = np.floor(rows / 2 - focal * rays[..., 2] / rays[..., 0]).astype(np.intp)
            across = np.floor(cols / 2 - focal * rays[..., 1] / rays[..., 0]).astype(np.intp)
        place = down.clip(0, rows - 1), across.clip(0, cols - 1)
        return place, (place[0] == down) & (place[1] == across)


def _image(name: str, values: ArrayLike, shape: tuple[int, ...], kinds: str) -> NDArray[Any]:
    array = np.asarray(values)
    if array.shape not in ((), shape) or array.dtype.kind not in kinds:
        numbers = "numbers" if "f" in kinds else "whole numbers"
        raise InputError(f"{name} is {array.dtype} of the shape {array.shape}. Give {numbers} of the shape {shape}.")
    return np.broadcast_to(array, shape)


def _require(name: str, values: NDArray[Any], good: NDArray[np.bool_], advice: str) -> None:
    if not good.all():
        row, col = divmod(int(good.argmin()), good.shape[1])
        raise InputError(f"{name} is {values[row, col]} at row {row}, column {col}. Give {advice}.")


def _labels(
    label: ArrayLike, names: Sequence[str], seen: NDArray[np.bool_]
) -> tuple[NDArray[np.int16], tuple[str, ...]]:
    """Every surface gets a label: those that have none are called "surface"."""
    given, count = _image("label", label, seen.shape, "iu"), min(len(names), MOST_OBJECTS)
    if not names and not given.any():
        return np.zeros(seen.shape, np.int16), ("surface",)
    _require("label", given, ~seen | ((given >= -1) & (given < count)), f"-1, or an index into the {count} names")
    unnamed = seen & (given < 0)
    return np.where(unnamed, count, given.astype(np.int16)), (*names[:count], *(["surface"] if unnamed.any() else []))
