"""A CSI-2 to USB Video Class bridge, as a backend that pyusb takes for libusb."""

import errno
import os
import struct
import time
from array import array
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np
import usb.backend
import usb.core
from numpy.typing import NDArray

from ads6311_drivers.links import UnpluggedError
from ads6311_drivers.links.config import UvcConfig
from ads6311_drivers.links.usb import uvc_protocol as uvc
from ads6311_sim.bridges.csi import Receiver
from ads6311_sim.module import VirtualModule

VENDOR_ID, PRODUCT_ID = 0x1209, 0x0001  # the pair that pid.codes keeps for tests
ENDPOINT = 0x83
FRAMES = (640, 480), (4096, 1024), (8192, 4096)  # of two bytes a pixel. It sends as many bytes as the chip does
HEADER_BYTES = 12
_CONTROL, _STREAMING = 0, 1
_STAMPS = 0x0C  # the header has room for both of the class's time stamps
_GUID = b"YUY2" + bytes.fromhex("0000 1000 8000 00aa 0038 9b71")
_INTERVAL = 333_333
_POLL_S = 0.002


class VirtualUvc:
    """One bridge, which `plugged_in` shows to pyusb. `frames` takes the place of the module's own CSI-2 frames."""

    def __init__(
        self,
        module: VirtualModule,
        *,
        payload_bytes: int = 32768,
        frames: Callable[[], NDArray[np.uint8] | None] | None = None,
    ) -> None:
        self.module = module
        self.config = UvcConfig(vendor_id=VENDOR_ID, product_id=PRODUCT_ID, serial_number=module.serial)
        self.kernel_driver_attached, self.streaming = True, False
        self.owner: object = None
        self._payload_bytes, self._frames = payload_bytes, frames or Receiver(module).take
        self._probed, self._unsent, self._frame_id, self._unplugs = b"", memoryview(b""), 0, 0

    def session(self) -> int | None:
        """A number that changes each time it is plugged in. None while it is out."""
        faults = self.module.faults
        with faults.timers:
            if self._unplugs != faults.unplugs["data"]:
                self._unplugs, self.owner = faults.unplugs["data"], None
                self.kernel_driver_attached, self.streaming = True, False
            return None if faults.lasting("data") else self._unplugs

    def negotiate(self, request: int, selector: int, data: "array[int]") -> int:
        if (request, selector) == (uvc.SET_CUR, uvc.PROBE) and len(data) == 34:
            hint, _, frame, interval, _, _ = uvc.PROBE_BLOCK.unpack_from(data)
            frame = frame if 1 <= frame <= len(FRAMES) else 1
            width, height = FRAMES[frame - 1]
            block = uvc.PROBE_BLOCK.pack(hint, 1, frame, interval, 2 * width * height, self._payload_bytes)
            self._probed = block.ljust(len(data), b"\0")
        elif (request, selector, len(data)) == (uvc.GET_CUR, uvc.PROBE, len(self._probed)):
            data[:] = array("B", self._probed)
        elif (request, selector, data.tobytes()) == (uvc.SET_CUR, uvc.COMMIT, self._probed):
            self.streaming, self._unsent = True, memoryview(b"")
        else:
            raise _error(errno.EPIPE)
        return len(data)

    def send(self, into: memoryview) -> int:
        """Fill in the next payload, if there is one."""
        if not self.streaming:
            return 0
        if not self._unsent:
            if (frame := self._frames()) is None:
                return 0
            self._unsent, self._frame_id = frame.data, self._frame_id ^ uvc.FRAME_ID
        size = min(HEADER_BYTES + len(self._unsent), self._payload_bytes)
        if size > len(into):
            raise _error(errno.EOVERFLOW)
        into[HEADER_BYTES:size], self._unsent = self._unsent[: size - HEADER_BYTES], self._unsent[size - HEADER_BYTES :]
        into[0] = HEADER_BYTES
        into[1] = uvc.END_OF_HEADER | _STAMPS | self._frame_id | (0 if self._unsent else uvc.END_OF_FRAME)
        return size


@contextmanager
def plugged_in(*bridges: VirtualUvc) -> Iterator[None]:
    """Meanwhile, pyusb in this process finds these devices and no others."""
    with mock.patch("usb.backend.libusb1.get_backend", return_value=_Backend(bridges)):
        yield


class _Descriptor(SimpleNamespace):
    """Fields that nothing here depends on are 0."""

    def __getattr__(self, name: str) -> int:
        return 0


class _Handle:
    def __init__(self, bridge: VirtualUvc) -> None:
        self._bridge, self._session = bridge, bridge.session()

    @property
    def bridge(self) -> VirtualUvc:
        if self._session is None or self._bridge.session() != self._session:
            raise _error(errno.ENODEV)
        return self._bridge


class _Backend(usb.backend.IBackend):  # type: ignore[misc]
    def __init__(self, bridges: tuple[VirtualUvc, ...]) -> None:
        self._bridges = bridges

    def enumerate_devices(self) -> list[VirtualUvc]:
        return [bridge for bridge in self._bridges if bridge.session() is not None]

    def get_device_descriptor(self, bridge: VirtualUvc) -> Any:
        address = 2 + self._bridges.index(bridge)
        ids = {"idVendor": VENDOR_ID, "idProduct": PRODUCT_ID, "iProduct": 1, "iSerialNumber": 2}
        return _Descriptor(**ids, bcdUSB=0x0300, bDeviceClass=0xEF, bNumConfigurations=1, bus=1, address=address)

    def get_configuration_descriptor(self, bridge: VirtualUvc, configuration: int) -> Any:
        return _Descriptor(bNumInterfaces=2, bConfigurationValue=1, extra_descriptors=[])

    def get_interface_descriptor(self, bridge: VirtualUvc, number: int, alternate: int, configuration: int) -> Any:
        if alternate:
            raise IndexError(alternate)
        return _Descriptor(
            bInterfaceNumber=number,
            bInterfaceClass=uvc.VIDEO_CLASS,
            bInterfaceSubClass=uvc.STREAMING_SUBCLASS if number == _STREAMING else uvc.CONTROL_SUBCLASS,
            bNumEndpoints=int(number == _STREAMING),
            extra_descriptors=list(_class_descriptors(number)),
        )

    def get_endpoint_descriptor(self, bridge: VirtualUvc, *place: int) -> Any:
        return _Descriptor(bEndpointAddress=ENDPOINT, bmAttributes=2, wMaxPacketSize=1024, extra_descriptors=[])

    def open_device(self, bridge: VirtualUvc) -> _Handle:
        return _Handle(bridge)

    def close_device(self, handle: _Handle) -> None:
        pass

    def get_configuration(self, handle: _Handle) -> int:
        return 1

    def is_kernel_driver_active(self, handle: _Handle, number: int) -> bool:
        return handle.bridge.kernel_driver_attached

    def detach_kernel_driver(self, handle: _Handle, number: int) -> None:
        """Linux's video driver holds both interfaces through the control interface."""
        handle.bridge.kernel_driver_attached = False

    def attach_kernel_driver(self, handle: _Handle, number: int) -> None:
        if handle.bridge.owner:
            raise _error(errno.EBUSY)
        handle.bridge.kernel_driver_attached |= number == _CONTROL

    def claim_interface(self, handle: _Handle, number: int) -> None:
        if handle.bridge.kernel_driver_attached or handle.bridge.owner not in (None, handle):
            raise _error(errno.EBUSY)
        handle.bridge.owner = handle

    def release_interface(self, handle: _Handle, number: int) -> None:
        handle.bridge.owner = None

    def clear_halt(self, handle: _Handle, endpoint: int) -> None:
        handle.bridge.streaming = False

    def ctrl_transfer(
        self, handle: _Handle, kind: int, request: int, value: int, index: int, data: "array[int]", timeout_ms: int
    ) -> int:
        if kind in (uvc.SET_TYPE, uvc.GET_TYPE) and index == _STREAMING:
            return handle.bridge.negotiate(request, value, data)
        strings = {0x300: "\u0409", 0x301: "Simulated ADS6311 bridge", 0x302: handle.bridge.module.serial}
        if (kind, request) != (0x80, 6) or value not in strings:  # GET_DESCRIPTOR; string 0 lists the languages
            raise _error(errno.EPIPE)
        text = strings[value].encode("utf-16-le")
        data[: 2 + len(text)] = array("B", bytes([2 + len(text), 3]) + text)
        return 2 + len(text)

    def bulk_read(self, handle: _Handle, endpoint: int, number: int, data: "array[int]", timeout_ms: int) -> int:
        deadline_s = time.monotonic() + timeout_ms / 1000
        try:
            while not (size := handle.bridge.send(memoryview(data))):
                if time.monotonic() > deadline_s:
                    raise usb.core.USBTimeoutError("Operation timed out", errno=errno.ETIMEDOUT)
                time.sleep(_POLL_S)
        except UnpluggedError as error:
            raise _error(errno.ENODEV) from error
        return size


def _class_descriptors(interface: int) -> bytes:
    if interface == _CONTROL:
        bodies = [struct.pack("<BHHIBB", uvc.HEADER_SUBTYPE, 0x0110, 13, 48_000_000, 1, _STREAMING)]
    else:
        bodies = [struct.pack("<BBB16sBB4x", uvc.FORMAT_SUBTYPE, 1, len(FRAMES), _GUID, 16, 1)]
        for index, (width, height) in enumerate(FRAMES, 1):
            fields = index, width, height, 2 * width * height, _INTERVAL, 1, _INTERVAL
            bodies.append(struct.pack("<BBxHH8xIIBI", uvc.FRAME_SUBTYPE, *fields))
    return b"".join(bytes([2 + len(body), uvc.CLASS_DESCRIPTOR]) + body for body in bodies)


def _error(number: int) -> Exception:
    error: Exception = usb.core.USBError(os.strerror(number), errno=number)
    return error
