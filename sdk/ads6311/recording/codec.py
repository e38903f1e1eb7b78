"""A frame as the bytes of one message: the length of a JSON header, that header, and the arrays."""

import dataclasses
import functools
import json
import math
import struct
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ads6311.frame_file import MAX_ECHOES, Count, Scalars
from ads6311_core.errors import InputError
from ads6311_core.geometry import COLS, MAX_BINS, MAX_COUNT, ROWS, SPADS_PER_SIDE, WINDOW_BINS
from ads6311_drivers.frames import EchoFrame, Frame, GreyFrame, HistogramFrame, Sampling, untouched_zeros
from ads6311_drivers.settings.model import Settings
from ads6311_drivers.settings.roi import BANDS

KINDS: dict[str, type[Frame]] = {"echo": EchoFrame, "histogram": HistogramFrame, "grey": GreyFrame}
MODES = {kind: mode for mode, kind in KINDS.items()}
_LENGTH = struct.Struct("<I")
_BLOCK_WORDS = 1 << 18  # stay in the processor's cache from one step to the next
_WHOLE = (0, ROWS, 0, COLS)


class _Header(Scalars):
    mode: Literal["echo", "histogram", "grey"]
    depth: int = Field(ge=1, le=MAX_BINS)
    """Echoes or bins in a pixel."""
    box: tuple[Count, Count, Count, Count]
    """The first and end row, and the first and end column, of the pixels that are stored."""
    bands_arrived: Annotated[list[bool], Field(min_length=1, max_length=BANDS)]
    band_time_ns: Annotated[list[Count], Field(min_length=1, max_length=BANDS)]


class _Array(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int, ...]
    blank: int = 0
    """Its value outside the box."""


def encode(frame: Frame) -> memoryview:
    """The low bytes of a 16-bit array come first, then the high ones: that halves the time that LZ4 takes."""
    mode, box = MODES[type(frame)], _box(frame)
    depth = 1 if mode == "grey" else getattr(frame, "window_start" if mode == "echo" else "histograms").shape[-1]
    header = json.dumps(
        {
            **dataclasses.asdict(frame.sampling),
            **{name: getattr(frame, name) for name in ("serial", "sequence", "dropped_before", "utc_offset_ns")},
            "settings": frame.settings.model_dump_json() if frame.settings else None,
            "mode": mode,
            "depth": depth,
            "box": box,
            "bands_arrived": frame.bands_arrived,
            "band_time_ns": frame.band_time_ns,
        },
        default=lambda value: value.tolist(),
    ).encode()
    parts = [np.frombuffer(_LENGTH.pack(len(header)) + header, np.uint8)]
    for name, dtype, shape, _ in _arrays(mode, depth):
        array = getattr(frame, name)
        if array.shape != shape or array.dtype != dtype:
            raise InputError(
                f"This frame's {name} is {array.dtype} {list(array.shape)}. Make it {np.dtype(dtype)} {list(shape)}."
            )
        parts.append(array[_window(box)].ravel())
    message = np.empty(sum(part.nbytes for part in parts), np.uint8)
    for part, place in zip(parts, np.split(message, np.cumsum([part.nbytes for part in parts[:-1]])), strict=True):
        if part.itemsize == 2:
            low, high = place.reshape(2, -1)
            for block in _blocks(len(part)):
                low[block], high[block] = part[block], part[block] >> 8
        else:
            place[:] = part.view(np.uint8)
    return message.data


def decode(message: bytes | memoryview) -> Frame:
    """A frame that owns its memory. Raises ValueError for bytes that hold none."""
    data = np.frombuffer(message, np.uint8)
    at = _LENGTH.size + int.from_bytes(message[: _LENGTH.size], "little")
    fields = _Header.model_validate_json(bytes(message[_LENGTH.size : at])).model_dump()
    mode, depth, box = fields.pop("mode"), fields.pop("depth"), fields.pop("box")
    if not (box[0] < box[1] <= ROWS and box[2] < box[3] <= COLS) or (mode == "grey" and box != _WHOLE):
        raise ValueError("its pixels lie off the sensor")
    if depth > {"echo": MAX_ECHOES, "histogram": MAX_BINS - fields["first_bin"], "grey": 1}[mode]:
        raise ValueError("it has more echoes or bins than the chip")
    for array in _arrays(mode, depth):
        shape = array.shape if box == _WHOLE else (box[1] - box[0], box[3] - box[2], *array.shape[2:])
        start, at = at, at + math.prod(shape) * np.dtype(array.dtype).itemsize
        if at > len(data):
            raise ValueError(f"its {array.name} is incomplete")
        fields[array.name] = _placed(_values(data[start:at], array).reshape(shape), array, box)
    fields["sampling"] = Sampling(**{field.name: fields.pop(field.name) for field in dataclasses.fields(Sampling)})
    fields["settings"] = _settings(fields["settings"]) if fields["settings"] else None
    fields["bands_arrived"] = np.array(fields["bands_arrived"], bool)
    fields["band_time_ns"] = np.array(fields["band_time_ns"], np.int64)
    return KINDS[mode](**fields)


def _arrays(mode: str, depth: int) -> list[_Array]:
    measured = _Array("measured", "?", (ROWS, COLS))
    if mode == "grey":
        return [measured, _Array("counts", "<u4", (ROWS * SPADS_PER_SIDE, COLS * SPADS_PER_SIDE))]
    if mode == "histogram":
        return [measured, _Array("histograms", "<u2", (ROWS, COLS, depth))]
    return [
        measured,
        _Array("window_start", "<i2", (ROWS, COLS, depth), blank=-1),
        _Array("windows", "<u2", (ROWS, COLS, depth, WINDOW_BINS)),
        _Array("ambient", "<f4", (ROWS, COLS)),
    ]


def _box(frame: Frame) -> tuple[int, int, int, int]:
    """The ROI, outside which the decoder leaves a frame blank. A grey slot may reach over its edge."""
    if frame.settings is None or isinstance(frame, GreyFrame):
        return _WHOLE
    rows, cols = frame.settings.roi.rows, frame.settings.roi.cols
    inside = np.count_nonzero(frame.measured[rows, cols]) == np.count_nonzero(frame.measured)
    return (rows.start, rows.stop, cols.start, cols.stop) if inside else _WHOLE


def _window(box: tuple[int, ...]) -> tuple[slice, ...]:
    return (slice(None),) if box == _WHOLE else (slice(*box[:2]), slice(*box[2:]))


def _values(data: NDArray[np.uint8], array: _Array) -> NDArray[Any]:
    if array.dtype == "?":
        return data.astype(bool)
    if np.dtype(array.dtype).itemsize != 2:
        return data.copy().view(array.dtype)
    low, high = data.reshape(2, -1)
    values = np.empty(len(low), array.dtype)
    # The kernels index tables by these.
    least, most = {"window_start": (-1, MAX_BINS - 1), "histograms": (0, MAX_COUNT)}.get(array.name, (0, None))
    for block in _blocks(len(values)):
        words = values[block]
        words[:] = high[block]
        words <<= 8
        words |= low[block]
        if most and not least <= words.min() <= words.max() <= most:
            raise ValueError(f"its {array.name} runs outside {least} to {most}")
    return values


def _blocks(count: int) -> list[slice]:
    return [slice(start, start + _BLOCK_WORDS) for start in range(0, count, _BLOCK_WORDS)]


def _placed(values: NDArray[Any], array: _Array, box: tuple[int, ...]) -> NDArray[Any]:
    if box == _WHOLE:
        return values
    whole = untouched_zeros(array.shape, values.dtype.type)
    if array.blank:
        whole.fill(array.blank)
    whole[_window(box)] = values
    return whole


@functools.lru_cache(maxsize=8)
def _settings(text: str) -> Settings:
    try:
        return Settings.model_validate_json(text)
    except InputError as error:
        raise ValueError(f"its settings cannot be used: {error}") from error
