"""The chip's packets from a USB Video Class bridge with a bulk endpoint, through pyusb."""

import math
import time
from array import array
from collections import deque
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np
import usb.core
import usb.util

from ads6311_core.errors import DeviceError
from ads6311_drivers.clock import Clock
from ads6311_drivers.links import Chunk, UnpluggedError
from ads6311_drivers.links.config import UvcConfig
from ads6311_drivers.links.os_errors import closed, translated
from ads6311_drivers.links.packing import to_raw12
from ads6311_drivers.links.usb import uvc_protocol as uvc
from ads6311_drivers.spec.wire import WireFormat

CONTROL_TIMEOUT_MS = 1000
MIN_BULK_TIMEOUT_MS = 20  # a timeout in the middle of a payload costs the frame, and libusb takes 0 for "never"
MAX_PAYLOAD_BYTES = 64 << 20  # more than a whole histogram image


class Uvc:
    """A `DataLink`. The kernel's video driver is detached while the link is open."""

    def __init__(self, config: UvcConfig, clock: Clock) -> None:
        self._config, self._clock = config, clock
        self._name = f"USB device {config.vendor_id:04x}:{config.product_id:04x}"
        self._chunks: deque[Chunk] = deque()
        self._joiner: uvc.FrameJoiner | None = None
        self._closed = False
        with ExitStack() as self._undo, translated(self._name, "open"):
            self._device = self._find()
            self._undo.callback(usb.util.dispose_resources, self._device)
            self._control, self._streaming, self._endpoint = self._interfaces()
            numbers = self._control.bInterfaceNumber, self._streaming.bInterfaceNumber
            for number in numbers:
                with suppress(NotImplementedError):  # only Linux has kernel drivers to detach
                    if self._device.is_kernel_driver_active(number):
                        self._device.detach_kernel_driver(number)
                        self._undo.callback(_quietly, self._device.attach_kernel_driver, number)
            for number in numbers:
                usb.util.claim_interface(self._device, number)
                self._undo.callback(_quietly, usb.util.release_interface, self._device, number)
            self._undo = self._undo.pop_all()

    def start(self, wire: WireFormat) -> None:
        if self._closed:
            raise closed(self._name)
        self.stop()
        self._wire, self._sizes = wire, (wire.roll_bytes * wire.csi_frame_rolls, wire.roll_bytes * wire.rolls)
        choice = self._choose()
        block = bytearray(uvc.probe_bytes(bytes(self._control.extra_descriptors)))
        uvc.PROBE_BLOCK.pack_into(block, 0, 1, choice.format_index, choice.frame_index, choice.interval, 0, 0)
        with translated(self._name, "start"):
            self._device.clear_halt(self._endpoint)  # a program that was killed may have left it streaming
            self._request(uvc.SET_TYPE, uvc.SET_CUR, uvc.PROBE, bytes(block))
            agreed = bytes(self._request(uvc.GET_TYPE, uvc.GET_CUR, uvc.PROBE, len(block)))
            _, *indices, _, _, payload_bytes = uvc.PROBE_BLOCK.unpack_from(agreed.ljust(len(block), b"\0"))
            if tuple(indices) != choice[:2] or not 2 < payload_bytes <= MAX_PAYLOAD_BYTES:
                raise DeviceError(
                    f"{self._name} answered a probe for format {choice.format_index}, frame {choice.frame_index} with "
                    f"format {indices[0]}, frame {indices[1]} and payloads of {payload_bytes} bytes. "
                    "Set format_index and frame_index to a pair that it takes."
                )
            self._request(uvc.SET_TYPE, uvc.SET_CUR, uvc.COMMIT, agreed)
        self._payload, self._joiner = array("B", bytes(payload_bytes)), uvc.FrameJoiner(max(self._sizes))

    def read(self, timeout_s: float) -> Chunk | None:
        if self._joiner is None:
            raise DeviceError(f"{self._name} is not streaming. Start it first.")
        deadline_s = time.monotonic() + timeout_s
        with translated(self._name, "read from"):
            while not self._chunks:
                timeout_ms = max(math.ceil(1000 * (deadline_s - time.monotonic())), MIN_BULK_TIMEOUT_MS)
                try:
                    count = self._device.read(self._endpoint, self._payload, timeout_ms)
                except usb.core.USBTimeoutError:
                    break
                except usb.core.USBError as error:  # a pulled cable often shows as an I/O error first
                    raise UnpluggedError(f"{self._name} failed: {error.strerror}. Check its cable.") from error
                frames = self._joiner.feed(memoryview(self._payload)[:count])
                self._chunks.extend(self._chunk(frame) for frame in frames if len(frame) in self._sizes)
                if time.monotonic() > deadline_s:
                    break
        return self._chunks.popleft() if self._chunks else None

    def stop(self) -> None:
        self._chunks.clear()
        if self._joiner:
            self._joiner = None
            _quietly(self._device.clear_halt, self._endpoint)

    def close(self) -> None:
        self._closed = True
        with self._undo:
            self.stop()

    def _find(self) -> Any:
        config = self._config
        try:
            devices = list(usb.core.find(find_all=True, idVendor=config.vendor_id, idProduct=config.product_id))
        except usb.core.NoBackendError as error:
            raise DeviceError("pyusb finds no libusb. Install it, as with `apt install libusb-1.0-0`.") from error
        if config.serial_number:
            devices = [device for device in devices if _serial_number(device) == config.serial_number]
            self._name += f" with serial number {config.serial_number}"
        if not devices:
            raise UnpluggedError(
                f"There is no {self._name}. Check that it is plugged in; `ads6311 list` shows what is."
            )
        if len(devices) > 1:
            numbers = ", ".join(repr(_serial_number(device)) for device in devices)
            raise DeviceError(f"There are {len(devices)} of {self._name}. Give one's serial_number: {numbers}.")
        return devices[0]

    def _interfaces(self) -> tuple[Any, Any, int]:
        video = [each for each in self._device.get_active_configuration() if each.bInterfaceClass == uvc.VIDEO_CLASS]
        control = usb.util.find_descriptor(video, bInterfaceSubClass=uvc.CONTROL_SUBCLASS)
        for interface in video if control is not None else ():
            if interface.bInterfaceSubClass == uvc.STREAMING_SUBCLASS and interface.bAlternateSetting == 0:
                for endpoint in interface:
                    bulk = usb.util.endpoint_type(endpoint.bmAttributes) == usb.util.ENDPOINT_TYPE_BULK
                    if bulk and endpoint.bEndpointAddress & usb.util.ENDPOINT_IN:
                        return control, interface, endpoint.bEndpointAddress
        raise DeviceError(
            f"{self._name} has no video interface with a bulk endpoint. "
            "Check its IDs. For an isochronous bridge, use a v4l2 link with its one node."
        )

    def _choose(self) -> uvc.FrameSize:
        """The frame of the right size, or else the smallest that is large enough."""
        config, offered = self._config, uvc.frame_sizes(self._streaming_descriptors())
        fitting = [
            each
            for each in offered
            if config.format_index in (None, each.format_index)
            and (config.frame_index == each.frame_index if config.frame_index else each.size >= self._sizes[0])
        ]
        if not fitting:
            listed = "; ".join(f"format {each[0]}, frame {each[1]}: {each.size} bytes" for each in offered)
            raise DeviceError(
                f"{self._name} offers no frame for {self._sizes[0]} bytes, only {listed or 'compressed ones'}. "
                "Use settings that the bridge's firmware was built for, or set format_index and frame_index."
            )
        return min(fitting, key=lambda each: (each.size not in self._sizes, each.size))

    def _streaming_descriptors(self) -> bytes:
        """Some firmware puts them after the endpoint."""
        return b"".join(bytes(each.extra_descriptors) for each in (self._streaming, *self._streaming))

    def _request(self, request_type: int, request: int, selector: int, data: bytes | int) -> Any:
        number = self._streaming.bInterfaceNumber
        return self._device.ctrl_transfer(request_type, request, selector, number, data, CONTROL_TIMEOUT_MS)

    def _chunk(self, frame: bytearray) -> Chunk:
        if self._config.packing == "pairs":
            wire = self._wire
            rolls = np.frombuffer(frame, np.uint8).reshape(-1, wire.roll_bytes)
            samples = rolls[:, : wire.roll_bytes if wire.info_is_line else wire.payload_bytes]
            samples[:] = to_raw12(samples, "pairs")
        return Chunk(frame, self._clock.monotonic_ns(), aligned=True)


def _serial_number(device: Any) -> str | None:
    try:
        device.get_active_configuration()  # pyusb would hide a lack of permission behind a ValueError
        return str(device.serial_number)
    except ValueError:
        return None
    finally:
        usb.util.dispose_resources(device)


def _quietly(step: Any, *arguments: object) -> None:
    """A step of tidying up, which a device that has gone does not need."""
    with suppress(usb.core.USBError):
        step(*arguments)
