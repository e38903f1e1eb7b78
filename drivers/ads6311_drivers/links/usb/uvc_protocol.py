"""The parts of the USB Video Class that bulk streaming needs. All fields are little-endian."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

VIDEO_CLASS, CONTROL_SUBCLASS, STREAMING_SUBCLASS = 0x0E, 1, 2
CLASS_DESCRIPTOR, HEADER_SUBTYPE, FORMAT_SUBTYPE, FRAME_SUBTYPE = 0x24, 1, 4, 5
SET_TYPE, SET_CUR, GET_TYPE, GET_CUR = 0x21, 0x01, 0xA1, 0x81
PROBE, COMMIT = 0x0100, 0x0200
FRAME_ID, END_OF_FRAME, ERROR, END_OF_HEADER = 0x01, 0x02, 0x40, 0x80

PROBE_BLOCK = struct.Struct("<HBBI10xII")  # hint, format, frame, interval, then the largest frame and payload
FRAME_DESCRIPTOR = struct.Struct("<3xBxHH8xII")  # index, width, height, buffer size, default interval
_FORMAT_DESCRIPTOR = struct.Struct("<3xB17xB")  # index, bits a pixel


class FrameSize(NamedTuple):
    """One choice that a streaming interface offers."""

    format_index: int
    frame_index: int
    size: int
    interval: int
    """In 100 ns."""


def frame_sizes(descriptors: bytes) -> list[FrameSize]:
    """From a streaming interface's class descriptors. Compressed formats are left out."""
    sizes, format_index, bits = [], 0, 0
    for descriptor in _split(descriptors):
        if descriptor[2] == FORMAT_SUBTYPE and len(descriptor) >= _FORMAT_DESCRIPTOR.size:
            format_index, bits = _FORMAT_DESCRIPTOR.unpack_from(descriptor)
        elif descriptor[2] == FRAME_SUBTYPE and len(descriptor) >= FRAME_DESCRIPTOR.size:
            index, width, height, _, interval = FRAME_DESCRIPTOR.unpack_from(descriptor)
            sizes.append(FrameSize(format_index, index, width * height * bits // 8, interval))
    return sizes


def probe_bytes(descriptors: bytes) -> int:
    """The size of the probe block, by the version in the control interface's class descriptors."""
    headers = (descriptor for descriptor in _split(descriptors) if descriptor[2] == HEADER_SUBTYPE)
    version = int.from_bytes(next(headers, b"")[3:5], "little")
    return 26 if version < 0x0110 else 34 if version < 0x0150 else 48


def _split(descriptors: bytes) -> Iterator[bytes]:
    while len(descriptors) >= 3 and descriptors[0] >= 3:
        if descriptors[1] == CLASS_DESCRIPTOR:
            yield descriptors[: descriptors[0]]
        descriptors = descriptors[descriptors[0] :]


class FrameJoiner:
    """Joins payloads into frames, and discards those that are flagged in error or grow beyond `max_bytes`."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._frame: bytearray | None = bytearray()
        self._frame_id = 0

    def feed(self, payload: memoryview) -> Iterator[bytearray]:
        """The frames that this payload ends."""
        if not payload:
            return
        if len(payload) < 2 or not 2 <= payload[0] <= len(payload):
            self._frame = None
            return
        flags = payload[1]
        if flags & FRAME_ID != self._frame_id:
            self._frame_id = flags & FRAME_ID
            yield from self._finish()
        if flags & ERROR or len(self._frame or b"") + len(payload) - payload[0] > self._max_bytes:
            self._frame = None
        if self._frame is not None:
            self._frame += payload[payload[0] :]
        if flags & END_OF_FRAME:
            yield from self._finish()

    def _finish(self) -> Iterator[bytearray]:
        frame, self._frame = self._frame, bytearray()
        if frame:
            yield frame
