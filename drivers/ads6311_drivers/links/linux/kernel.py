"""The Linux structures and request numbers that no permissively licensed library has. A test checks them in C."""

import fcntl
import os
import threading
from ctypes import Structure, Union, c_char, c_int, c_long, c_uint8, c_uint16, c_uint32, c_ulong, c_void_p, sizeof
from typing import Any

from ads6311_drivers.links.os_errors import closed, translated

_IN, _OUT = 1, 2  # to the kernel, and from it


def _u32(*names: str) -> list[tuple[str, Any]]:
    return [(name, c_uint32) for name in names]


def _request(direction: int, letter: str, number: int, argument: Any) -> int:
    return direction << 30 | sizeof(argument) << 16 | ord(letter) << 8 | number


class Capability(Structure):
    _fields_ = [
        ("driver", c_char * 16),
        ("card", c_char * 32),
        ("bus_info", c_char * 32),
        *_u32("version", "capabilities", "device_caps"),
        ("reserved", c_uint32 * 3),
    ]


class PixFormat(Structure):
    _fields_ = _u32("width", "height", "pixelformat", "field", "bytesperline", "sizeimage")


class PlaneFormat(Structure):
    _fields_ = [*_u32("sizeimage", "bytesperline"), ("reserved", c_uint16 * 6)]


class PixFormatMplane(Structure):
    _fields_ = [
        *_u32("width", "height", "pixelformat", "field", "colorspace"),
        ("plane_fmt", PlaneFormat * 8),
        ("num_planes", c_uint8),
    ]


class _AnyFormat(Union):
    _fields_ = [
        ("pix", PixFormat),
        ("pix_mp", PixFormatMplane),
        ("raw_data", c_uint8 * 200),
        ("alignment", c_void_p),  # another member of the kernel's union holds a pointer
    ]


class Format(Structure):
    _fields_ = [("type", c_uint32), ("fmt", _AnyFormat)]


class RequestBuffers(Structure):
    _fields_ = _u32("count", "type", "memory", "capabilities", "flags")


class _PlaneMemory(Union):
    _fields_ = [("mem_offset", c_uint32), ("userptr", c_ulong)]


class Plane(Structure):
    _fields_ = [
        *_u32("bytesused", "length"),
        ("m", _PlaneMemory),
        ("data_offset", c_uint32),
        ("reserved", c_uint32 * 11),
    ]


class _Timeval(Structure):
    _fields_ = [("tv_sec", c_long), ("tv_usec", c_long)]


class _BufferMemory(Union):
    _fields_ = [("offset", c_uint32), ("planes", c_void_p)]


class Buffer(Structure):
    _fields_ = [
        *_u32("index", "type", "bytesused", "flags", "field"),
        ("timestamp", _Timeval),
        ("timecode", c_uint32 * 4),
        *_u32("sequence", "memory"),
        ("m", _BufferMemory),
        *_u32("length", "reserved2", "request_fd"),
    ]


VIDIOC_QUERYCAP = _request(_OUT, "V", 0, Capability)
VIDIOC_G_FMT = _request(_IN | _OUT, "V", 4, Format)
VIDIOC_S_FMT = _request(_IN | _OUT, "V", 5, Format)
VIDIOC_REQBUFS = _request(_IN | _OUT, "V", 8, RequestBuffers)
VIDIOC_QUERYBUF = _request(_IN | _OUT, "V", 9, Buffer)
VIDIOC_QBUF = _request(_IN | _OUT, "V", 15, Buffer)
VIDIOC_DQBUF = _request(_IN | _OUT, "V", 17, Buffer)
VIDIOC_STREAMON = _request(_IN, "V", 18, c_int)
VIDIOC_STREAMOFF = _request(_IN, "V", 19, c_int)

V4L2_CAP_VIDEO_CAPTURE, V4L2_CAP_VIDEO_CAPTURE_MPLANE = 0x1, 0x1000
V4L2_CAP_STREAMING, V4L2_CAP_DEVICE_CAPS = 0x0400_0000, 0x8000_0000
V4L2_BUF_TYPE_VIDEO_CAPTURE, V4L2_BUF_TYPE_VIDEO_CAPTURE_MPLANE = 1, 9
V4L2_MEMORY_MMAP = V4L2_FIELD_NONE = 1
V4L2_BUF_FLAG_ERROR, V4L2_BUF_FLAG_TIMESTAMP_MONOTONIC = 0x40, 0x2000

# The vendor's header gives each of its requests the size of a pointer, whatever the argument.
SET_CHIP_REGISTER, GET_CHIP_REGISTER = _request(_IN, "T", 5, c_void_p), _request(_OUT, "T", 6, c_void_p)
SET_MCU_REGISTER, GET_MCU_REGISTER = _request(_IN, "T", 7, c_void_p), _request(_OUT, "T", 8, c_void_p)


class Node:
    """An open device node, which never blocks."""

    def __init__(self, name: str) -> None:
        self.name, self._lock = name, threading.Lock()
        with translated(name, "open"):
            self.fd = os.open(name, os.O_RDWR | os.O_NONBLOCK | os.O_NOCTTY)

    def ioctl(self, request: int, argument: Any) -> None:
        """Raises OSError, as what a number means depends on the request."""
        with self._lock:
            if self.fd < 0:
                raise closed(self.name)
            fcntl.ioctl(self.fd, request, argument)

    def close(self) -> None:
        with self._lock:
            fd, self.fd = self.fd, -1
        if fd >= 0:
            os.close(fd)
