"""The chip's streams from V4L2 capture nodes, single- or multi-planar, through mapped buffers."""

import errno
import mmap
import select
import time
from collections import deque
from contextlib import ExitStack, suppress
from ctypes import addressof, c_int
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ads6311_core.errors import DeviceError, SettingsError
from ads6311_drivers.clock import Clock
from ads6311_drivers.links import Chunk, Stream, UnpluggedError
from ads6311_drivers.links.config import V4l2Config
from ads6311_drivers.links.linux import kernel
from ads6311_drivers.links.os_errors import translated
from ads6311_drivers.links.packing import Packing, packed_bytes, to_raw12
from ads6311_drivers.spec.wire import WireFormat

MAX_MAPPED_BYTES = 128 << 20  # for each node: five whole histogram images, and a fair share of a small board's memory
MIN_BUFFERS = 2
# Formats that serve only as containers, with their bytes a pixel. In any other, a pixel is one of the chip's samples.
CONTAINERS = {"GREY": 1, "BA81": 1, "GBRG": 1, "GRBG": 1, "RGGB": 1, "YUYV": 2, "UYVY": 2, "Y16 ": 2}


class _Lines(NamedTuple):
    """What one CSI-2 frame of a stream holds."""

    fourcc: str
    number: int
    samples: int
    size: int
    """Bytes a line, as the receiver packs them."""
    packing: Packing


class V4l2:
    """A `DataLink`."""

    def __init__(self, config: V4l2Config, clock: Clock) -> None:
        self._config = config
        streams = (Stream.VC0, Stream.VC1, Stream.INFO0, Stream.INFO1) if config.devices[1:] else (Stream.WIRE,)
        self._nodes: list[_CaptureNode] = []
        self._running: list[_CaptureNode] = []
        self._ready: deque[_CaptureNode] = deque()
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            for name, stream in zip(config.devices, streams, strict=False):
                self._nodes.append(_CaptureNode(name, stream, clock))
                self._nodes[-1].require_capture()
            on_failure.pop_all()

    def start(self, wire: WireFormat) -> None:
        self.stop()
        config = self._config
        if len(self._nodes) == 2 and not wire.info_is_line:
            raise SettingsError(
                "With two V4L2 nodes, the info packets have no stream of their own. "
                "Use info_packet='line', or name all four nodes."
            )
        size = packed_bytes(wire.packet_bytes, config.packing)
        image = _Lines(config.pixel_format, wire.csi_frame_lines, wire.packet_words, size, config.packing)
        info = _Lines(config.info_pixel_format, wire.csi_frame_rolls, wire.info_bytes, wire.info_bytes, "raw12")
        with ExitStack() as on_failure:
            on_failure.callback(self.stop)
            self._running = self._nodes[: 2 if wire.info_is_line else 4]
            for node in self._running:
                node.prepare(wire, image if node.stream in (Stream.VC0, Stream.VC1) else info, config.buffers)
            for node in self._running:  # Rockchip's pipeline starts with the last one
                node.stream_on()
            on_failure.pop_all()

    def read(self, timeout_s: float) -> Chunk | None:
        deadline_s, poll = time.monotonic() + timeout_s, select.poll()
        nodes = {node.fd: node for node in self._running}
        for fd in nodes:
            poll.register(fd, select.POLLIN)
        while True:
            left_s = max(deadline_s - time.monotonic(), 0)
            if not self._ready:  # each ready node gets a turn, so that none runs ahead
                self._ready.extend(nodes[fd] for fd, _ in poll.poll(1000 * left_s))
            while self._ready:
                if chunk := self._ready.popleft().take():
                    return chunk
            if not left_s:
                return None

    def stop(self) -> None:
        running, self._running = self._running, []
        self._ready.clear()
        for node in running:  # Rockchip's pipeline stops with the first one
            node.release()

    def close(self) -> None:
        self.stop()
        for node in self._nodes:
            node.close()


class _CaptureNode(kernel.Node):
    def __init__(self, name: str, stream: Stream, clock: Clock) -> None:
        super().__init__(name)
        self.stream, self._clock = stream, clock
        self._maps: list[mmap.mmap] = []
        self._plane = kernel.Plane()

    def require_capture(self) -> None:
        capability = kernel.Capability()
        with translated(self.name, "use V4L2 on"):
            self.ioctl(kernel.VIDIOC_QUERYCAP, capability)
        own = capability.capabilities & kernel.V4L2_CAP_DEVICE_CAPS
        able = capability.device_caps if own else capability.capabilities
        self._planar = bool(able & kernel.V4L2_CAP_VIDEO_CAPTURE_MPLANE)
        if not (self._planar or able & kernel.V4L2_CAP_VIDEO_CAPTURE) or not able & kernel.V4L2_CAP_STREAMING:
            raise DeviceError(f"{self.name} cannot stream video. `ads6311 list` shows the nodes that can.")
        self._type = kernel.V4L2_BUF_TYPE_VIDEO_CAPTURE_MPLANE if self._planar else kernel.V4L2_BUF_TYPE_VIDEO_CAPTURE

    def prepare(self, wire: WireFormat, lines: _Lines, buffers: int) -> None:
        self._wire, self._lines = wire, lines
        with translated(self.name, "set up"):
            frame_bytes = self._set_format(None if self.stream is Stream.WIRE else lines)
            count = self._request_buffers(max(min(buffers, MAX_MAPPED_BYTES // max(frame_bytes, 1)), MIN_BUFFERS))
            if count < MIN_BUFFERS:
                raise DeviceError(f"{self.name} has memory for only {count} buffers. Use csi_frame='roll'.")
            for index in range(count):
                buffer, plane = self._buffer(kernel.VIDIOC_QUERYBUF, index), self._plane
                size, offset = (plane.length, plane.m.mem_offset) if self._planar else (buffer.length, buffer.m.offset)
                self._maps.append(mmap.mmap(self.fd, size, prot=mmap.PROT_READ, offset=offset))
                self._buffer(kernel.VIDIOC_QBUF, index)

    def stream_on(self) -> None:
        with translated(self.name, "start"):
            self.ioctl(kernel.VIDIOC_STREAMON, c_int(self._type))

    def take(self) -> Chunk | None:
        """A copy of the next buffer, unless there is none or it is damaged."""
        with translated(self.name, "capture from"):
            try:
                buffer = self._buffer(kernel.VIDIOC_DQBUF)
            except OSError as error:
                if error.errno == errno.EAGAIN:
                    return None
                if error.errno == errno.EIO:  # the queue stays failed until it is set up anew
                    raise UnpluggedError(f"{self.name} has lost its source. Check the camera cable.") from error
                raise
            start, end = (self._plane.data_offset, self._plane.bytesused) if self._planar else (0, buffer.bytesused)
            data = self._maps[buffer.index][start:end]
            self._buffer(kernel.VIDIOC_QBUF, buffer.index)
        return None if buffer.flags & kernel.V4L2_BUF_FLAG_ERROR else self._chunk(data, buffer)

    def release(self) -> None:
        """A node that has gone needs no stopping, so this never fails."""
        with suppress(OSError, DeviceError):
            self.ioctl(kernel.VIDIOC_STREAMOFF, c_int(self._type))
        while self._maps:
            self._maps.pop().close()
        with suppress(OSError, DeviceError):
            self._request_buffers(0)

    def _chunk(self, data: bytes, buffer: kernel.Buffer) -> Chunk | None:
        time_ns, lines = self._clock.monotonic_ns(), self._lines
        if buffer.flags & kernel.V4L2_BUF_FLAG_TIMESTAMP_MONOTONIC:  # it may have waited in the queue
            time_ns -= max(time.monotonic_ns() - buffer.timestamp.tv_sec * 10**9 - buffer.timestamp.tv_usec * 1000, 0)
        if self.stream is Stream.WIRE:
            return Chunk(data, time_ns, aligned=True) if len(data) in self._wire_sizes else None
        if len(data) < (lines.number - 1) * self._stride + lines.size:
            return None
        if lines.packing == "raw12":
            return Chunk(data, time_ns, self.stream, stride=self._stride, sequence=buffer.sequence)
        rows = sliding_window_view(np.frombuffer(data, np.uint8), lines.size)[:: self._stride][: lines.number]
        return Chunk(to_raw12(rows, lines.packing).ravel(), time_ns, self.stream, sequence=buffer.sequence)

    @property
    def _wire_sizes(self) -> tuple[int, int]:
        return self._wire.roll_bytes * self._wire.csi_frame_rolls, self._wire.roll_bytes * self._wire.rolls

    def _set_format(self, lines: _Lines | None) -> int:
        """With None, the node keeps the format that it has. Returns the size of a buffer."""
        form = kernel.Format(type=self._type)
        pix = form.fmt.pix_mp if self._planar else form.fmt.pix
        plane = pix.plane_fmt[0] if self._planar else pix
        if lines is None:
            self.ioctl(kernel.VIDIOC_G_FMT, form)
            return int(plane.sizeimage)
        width = -(-lines.size // CONTAINERS[lines.fourcc]) if lines.fourcc in CONTAINERS else lines.samples
        pix.width, pix.height, pix.field = width, lines.number, kernel.V4L2_FIELD_NONE
        pix.pixelformat = int.from_bytes(lines.fourcc.encode(), "little")
        if self._planar:
            pix.num_planes = 1
        self.ioctl(kernel.VIDIOC_S_FMT, form)  # a driver never refuses: it answers with the nearest that it has
        fourcc, self._stride = pix.pixelformat.to_bytes(4, "little").decode("latin-1"), int(plane.bytesperline)
        if (fourcc, pix.height) != (lines.fourcc, lines.number) or self._stride < lines.size:
            raise DeviceError(
                f"{self.name} offers {pix.height} lines of {self._stride} bytes as {fourcc!r}, but "
                f"{self.stream.name} needs {lines.number} of {lines.size} as {lines.fourcc!r}. Choose a pixel format "
                "from `v4l2-ctl --list-formats`, and set the same size along the pipeline with media-ctl."
            )
        return int(plane.sizeimage)

    def _request_buffers(self, count: int) -> int:
        request = kernel.RequestBuffers(count=count, type=self._type, memory=kernel.V4L2_MEMORY_MMAP)
        self.ioctl(kernel.VIDIOC_REQBUFS, request)
        return int(request.count)

    def _buffer(self, request: int, index: int = 0) -> kernel.Buffer:
        """On a multi-planar node, the answer goes on in `_plane`."""
        buffer = kernel.Buffer(index=index, type=self._type, memory=kernel.V4L2_MEMORY_MMAP)
        if self._planar:
            self._plane = kernel.Plane()
            buffer.m.planes, buffer.length = addressof(self._plane), 1
        self.ioctl(request, buffer)
        return buffer
