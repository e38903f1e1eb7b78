"""One raw frame in an .npz file. docs/files.md lists its arrays."""

import dataclasses
import os
import zipfile
from typing import Annotated, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ads6311_core.atomic import atomic_write
from ads6311_core.errors import InputError
from ads6311_core.geometry import BAND_ROWS, COLS, MAX_BINS, MAX_COUNT, ROWS, SPADS_PER_SIDE, WINDOW_BINS
from ads6311_core.npz import read_npz
from ads6311_drivers.frames import EchoFrame, Frame, GreyFrame, HistogramFrame, Sampling
from ads6311_drivers.settings.model import Settings

MAX_BYTES = 600_000_000  # twice a full histogram frame in float64
MAX_ECHOES = 5

Arrays = dict[str, NDArray[Any]]
Count = Annotated[int, Field(ge=0, lt=2**63)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Scalars(BaseModel):
    """The file's single values: the fields of `Sampling` and a few of `Frame`."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    bin_width_s: float = Field(ge=1e-11, le=1e-7)  # wide of every clock, yet it catches a width in ns
    pulses: int | None = Field(default=None, ge=1, le=10**9)
    exposure: int | None = Field(default=None, ge=1, le=10**9)
    laser_period_ns: Positive | None = None
    pulse_width_ns: Positive | None = None
    first_bin: int = Field(default=0, ge=0, lt=MAX_BINS)
    spads_per_pixel: int = Field(default=SPADS_PER_SIDE**2, ge=1, le=SPADS_PER_SIDE**2)
    band_rows: int = Field(default=BAND_ROWS, ge=0, le=ROWS)
    band_cols: int = Field(default=COLS, ge=1, le=COLS)
    band_first_col: int = Field(default=0, ge=0, lt=COLS)
    serial: str | None = Field(default=None, min_length=1, max_length=128)
    sequence: Count = 0
    dropped_before: Count = 0
    utc_offset_ns: int = Field(default=0, gt=-(2**63), lt=2**63)
    settings: str | None = None


def save_frame(frame: Frame, path: str | os.PathLike[str]) -> None:
    """Write a raw frame, whole or not at all, so that `ads6311.open` gives it back."""
    if not isinstance(frame, Frame):
        raise InputError(f"A {type(frame).__name__} is no raw frame. Give a depth frame's `frame`, or use save_depth.")
    if not os.fspath(path).lower().endswith(".npz"):
        raise InputError(f"A frame is saved as .npz, which {path} does not end in. Change the name.")
    values = {**vars(frame), **vars(frame.sampling), "sampling": None}
    values["settings"] = frame.settings.model_dump_json(exclude_defaults=True) if frame.settings else None
    # numpy.savez_compressed has no choice of level, and its own takes five times as long for a file a third smaller.
    with atomic_write(path) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, value in values.items():
            if value is not None:
                with archive.open(f"{name}.npy", "w") as member:
                    np.lib.format.write_array(member, np.asarray(value), allow_pickle=False)


def load_frame(path: str | os.PathLike[str], *, pulses: int | None = None, bin_ns: float | None = None) -> Frame:
    """Read and check a frame. `pulses` and `bin_ns` take the place of what the file holds, or lacks."""
    arrays = read_npz(path, max_bytes=MAX_BYTES, what="frame file")
    if pulses is not None:
        arrays["pulses"] = np.array(pulses)
    if bin_ns is not None:
        arrays["bin_width_s"] = np.array(bin_ns * 1e-9)
    try:
        return frame_from_arrays(arrays)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def frame_from_arrays(arrays: Arrays) -> Frame:
    """Check the arrays, which are named as in the file."""
    if not arrays.keys() & {"histograms", "windows", "counts"}:
        raise InputError(
            f"this is no raw frame: it holds {', '.join(arrays) or 'nothing'}. "
            "Give a file with histograms, or with window_start, windows and ambient."
        )
    if "histograms" in arrays:
        histograms = _array(arrays, "histograms", np.uint16, (ROWS, COLS, range(1, MAX_BINS + 1)), 0, MAX_COUNT)
        frame = HistogramFrame(histograms=histograms, **_common_fields(arrays))
        if (end := frame.sampling.first_bin + histograms.shape[2]) > MAX_BINS:
            raise InputError(f"the histograms end at bin {end}, but the chip has {MAX_BINS}. Check first_bin.")
        return frame
    if "windows" in arrays:
        start = _array(arrays, "window_start", np.int16, (ROWS, COLS, range(1, MAX_ECHOES + 1)), -1, MAX_BINS - 1)
        windows = _array(arrays, "windows", np.uint16, (*start.shape, WINDOW_BINS), 0, MAX_COUNT)
        ambient = _array(arrays, "ambient", np.float32, (ROWS, COLS), 0, MAX_COUNT)
        return EchoFrame(window_start=start, windows=windows, ambient=ambient, **_common_fields(arrays))
    counts = _array(arrays, "counts", np.uint32, (ROWS * SPADS_PER_SIDE, COLS * SPADS_PER_SIDE), 0, 2**32 - 1)
    return GreyFrame(counts=counts, **_common_fields(arrays))


def _common_fields(arrays: Arrays) -> dict[str, Any]:
    fields = _scalars(arrays).model_dump()
    fields["sampling"] = Sampling(**{field.name: fields.pop(field.name) for field in dataclasses.fields(Sampling)})
    if fields["settings"] is not None:
        try:
            fields["settings"] = Settings.model_validate_json(fields["settings"])
        except ValidationError as error:
            raise InputError("settings is not JSON. Leave it out, or save the frame again.") from error
    zones = (range(1, ROWS // BAND_ROWS + 1),)
    for name, dtype, shape, most in (
        ("measured", np.bool_, (ROWS, COLS), 1),
        ("bands_arrived", np.bool_, zones, 1),
        ("band_time_ns", np.int64, zones, 2**63 - 1),
    ):
        if name in arrays:
            fields[name] = _array(arrays, name, dtype, shape, 0, most)
    return fields


def _scalars(arrays: Arrays) -> Scalars:
    if "bin_width_s" not in arrays:
        raise InputError("bin_width_s is missing. Add it to the file, or give bin_ns (--bin-ns).")
    values = {}
    for name in arrays.keys() & Scalars.model_fields:
        if arrays[name].size != 1:
            raise InputError(f"{name} is {list(arrays[name].shape)}. It must be a single value.")
        values[name] = arrays[name].item()
    try:
        return Scalars.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"{fault['loc'][0]} cannot be {fault['input']!r:.80}. {fault['msg']}.") from error


def _array(
    arrays: Arrays, name: str, dtype: DTypeLike, shape: tuple[int | range, ...], least: int, most: int
) -> NDArray[Any]:
    """The named array as that type, provided that no value changes on the way. A range in the shape is any of it."""
    if name not in arrays:
        raise InputError(f"{name} is missing. An echo frame holds window_start, windows and ambient.")
    given = arrays[name]
    allowed = [size if isinstance(size, range) else (size,) for size in shape]
    if given.ndim != len(shape) or any(size not in sizes for size, sizes in zip(given.shape, allowed, strict=True)):
        wanted = ", ".join(f"{size[0]} to {size[-1]}" if isinstance(size, range) else str(size) for size in shape)
        raise InputError(f"{name} is {list(given.shape)}. It must be [{wanted}].")
    if given.dtype.kind not in "biuf":
        raise InputError(f"{name} is of type {given.dtype}. It must hold plain numbers.")
    low, high = given.min().item(), given.max().item()
    if not least <= low <= high <= most:
        raise InputError(f"{name} runs from {low:g} to {high:g}. A sensor's values run from {least} to {most}.")
    converted = np.ascontiguousarray(given, dtype)
    if given.dtype.kind == "f" and converted.dtype.kind != "f" and not np.array_equal(converted, given):
        raise InputError(f"{name} holds fractions. It must hold the sensor's whole numbers, not scaled or averaged.")
    return converted
