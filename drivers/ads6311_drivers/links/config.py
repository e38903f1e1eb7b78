"""How to open each link: the `[control]`, `[data]` and `[uart]` tables of a rig file.

A link's library is imported only when the link is opened, so this module loads on any system.
"""

import os
import sys
from abc import abstractmethod
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ads6311_core.errors import DeviceError, SettingsError
from ads6311_core.model import SettingsModel
from ads6311_drivers.clock import Clock
from ads6311_drivers.links import ControlLink, DataLink, UartLink
from ads6311_drivers.links.control import CHIP_I2C_ADDRESS, Control, I2cChip
from ads6311_drivers.links.mcu_bus import I2cMcu, SpiMcu
from ads6311_drivers.links.packing import Packing

Name = Annotated[str, Field(min_length=1, max_length=4096, pattern=r"^[^\x00]*$")]
I2cAddress = Annotated[int, Field(ge=0x08, le=0x77)]
Word = Annotated[int, Field(ge=0, le=0xFFFF)]


class LinkConfig(SettingsModel):
    kind: str

    @property
    @abstractmethod
    def identity(self) -> str:
        """The same for any two configs that lead to one device, so that a lock can be named after it."""

    @property
    def paths(self) -> tuple[str, ...]:
        """The ports and device nodes that it opens."""
        return ()

    def relative_to(self, folder: Path) -> Self:
        """With any relative file name taken from this folder, such as that of the rig file."""
        return self


class ControlConfig(LinkConfig):
    @abstractmethod
    def open(self, clock: Clock) -> ControlLink: ...


class DataConfig(LinkConfig):
    @abstractmethod
    def open(self, clock: Clock) -> DataLink: ...


class UartConfig(LinkConfig):
    @abstractmethod
    def open(self, clock: Clock) -> UartLink: ...


class _ByPath(LinkConfig):
    @property
    def paths(self) -> tuple[str, ...]:
        given = (getattr(self, key, None) for key in ("port", "device", "path", "chip_port", "chip_device"))
        return tuple(filter(None, given))

    @property
    def identity(self) -> str:
        """A name under /dev/serial/by-id and the node that it points to are one device. COM3 is no path."""
        name = self.paths[0]
        return os.path.realpath(name) if Path(name).parent.name or Path(name).exists() else name


class UsbIssConfig(_ByPath, ControlConfig):
    """A Devantech USB-ISS. It runs one bus at a time, so an MCU on SPI needs a second bridge for the chip's I2C."""

    kind: Literal["usb-iss"] = "usb-iss"
    port: Name
    mcu_bus: Literal["spi", "i2c"] = "spi"
    chip_port: Name | None = None
    spi_khz: int = Field(default=500, ge=24, le=3000)
    i2c_khz: Literal[100, 400, 1000] = 400
    chip_address: I2cAddress = CHIP_I2C_ADDRESS

    @model_validator(mode="after")
    def _two_bridges(self) -> Self:
        if self.chip_port == self.port:
            raise SettingsError(
                f"port and chip_port are both {self.port}. With the MCU on SPI, the chip needs a second USB-ISS. "
                "With mcu_bus='i2c', leave chip_port out."
            )
        return self

    def open(self, clock: Clock) -> ControlLink:
        from ads6311_drivers.links.usb.iss import IssI2c, IssSpi

        with ExitStack() as on_failure:
            bus = IssSpi(self.port, self.spi_khz) if self.mcu_bus == "spi" else IssI2c(self.port, self.i2c_khz)
            on_failure.callback(bus.close)
            chip_bus = IssI2c(self.chip_port, self.i2c_khz) if self.chip_port else bus
            on_failure.pop_all()
        mcu = SpiMcu(bus, clock) if isinstance(bus, IssSpi) else I2cMcu(bus, clock)
        return Control(mcu, I2cChip(chip_bus, self.chip_address) if isinstance(chip_bus, IssI2c) else None)


class SpidevConfig(_ByPath, ControlConfig):
    """The MCU on a Linux host's SPI, and the chip on its I2C."""

    kind: Literal["spidev"] = "spidev"
    device: Name
    chip_device: Name | None = None
    spi_khz: int = Field(default=500, ge=1, le=50_000)
    chip_address: I2cAddress = CHIP_I2C_ADDRESS

    def open(self, clock: Clock) -> ControlLink:
        _require_linux(self.kind)
        from ads6311_drivers.links.linux.buses import LinuxI2c, LinuxSpi

        with ExitStack() as on_failure:
            bus = LinuxSpi(self.device, self.spi_khz)
            on_failure.callback(bus.close)
            chip = I2cChip(LinuxI2c(self.chip_device), self.chip_address) if self.chip_device else None
            on_failure.pop_all()
        return Control(SpiMcu(bus, clock), chip)


class I2cDevConfig(_ByPath, ControlConfig):
    """The MCU on a Linux host's I2C. The chip is on the same bus, unless `chip_device` names another."""

    kind: Literal["i2c-dev"] = "i2c-dev"
    device: Name
    chip_device: Name | None = None
    chip_address: I2cAddress = CHIP_I2C_ADDRESS

    def open(self, clock: Clock) -> ControlLink:
        _require_linux(self.kind)
        from ads6311_drivers.links.linux.buses import LinuxI2c

        with ExitStack() as on_failure:
            bus = LinuxI2c(self.device)
            on_failure.callback(bus.close)
            chip_bus = LinuxI2c(self.chip_device) if self.chip_device else bus
            on_failure.pop_all()
        return Control(I2cMcu(bus, clock), I2cChip(chip_bus, self.chip_address))


class VendorIoctlConfig(_ByPath, ControlConfig):
    """The node of the vendor kit's kernel driver, which owns both buses."""

    kind: Literal["vendor-ioctl"] = "vendor-ioctl"
    device: Name

    def open(self, clock: Clock) -> ControlLink:
        _require_linux(self.kind)
        from ads6311_drivers.links.linux.kernel import Node
        from ads6311_drivers.links.linux.vendor import VendorChip, VendorMcu

        node = Node(self.device)
        return Control(VendorMcu(node, clock), VendorChip(node))


class ShellConfig(_ByPath, ControlConfig):
    """The MCU's text shell. It reaches no chip and cannot keep the laser on, so it serves for diagnosis only."""

    kind: Literal["uart"] = "uart"
    port: Name

    def open(self, clock: Clock) -> ControlLink:
        from ads6311_drivers.links.uart import ShellMcu

        return Control(ShellMcu(self.port), None)


class SerialUartConfig(_ByPath, UartConfig):
    """The MCU's UART on a serial port, for its fault and IMU reports."""

    kind: Literal["serial"] = "serial"
    port: Name

    def open(self, clock: Clock) -> UartLink:
        from ads6311_drivers.links.uart import Uart

        return Uart(self.port, clock)


class ByteStreamConfig(_ByPath, DataConfig):
    """A file, FIFO or Unix socket that gives the packets' payloads in wire order."""

    kind: Literal["byte-stream"] = "byte-stream"
    path: Name

    def relative_to(self, folder: Path) -> Self:
        return self.replace(path=str(folder / Path(self.path).expanduser()))

    def open(self, clock: Clock) -> DataLink:
        from ads6311_drivers.links.byte_stream import ByteStream

        return ByteStream(self.path, clock)


class UvcConfig(DataConfig):
    """A USB Video Class bridge with a bulk endpoint, whose frames hold the packets' payloads in wire order."""

    kind: Literal["uvc"] = "uvc"
    vendor_id: Word
    product_id: Word
    serial_number: Name | None = None
    """Needed only to choose among several."""
    format_index: int | None = Field(default=None, ge=1, le=255)
    frame_index: int | None = Field(default=None, ge=1, le=255)
    """By default, the one that has the size of a CSI-2 frame or an image, or else the smallest that is larger."""
    packing: Literal["raw12", "pairs"] = "raw12"

    @property
    def identity(self) -> str:
        return f"usb:{self.vendor_id:04x}:{self.product_id:04x}:{self.serial_number or ''}"

    def open(self, clock: Clock) -> DataLink:
        from ads6311_drivers.links.usb.uvc import Uvc

        return Uvc(self, clock)


class V4l2Config(_ByPath, DataConfig):
    """The capture nodes of VC0 and VC1 and then, unless info packets are lines, those of their type 0x30 packets.

    A single node is that of a bridge whose frames hold the payloads in wire order. It keeps the format that it has.
    """

    kind: Literal["v4l2"] = "v4l2"
    devices: tuple[Name, ...]
    pixel_format: str = Field(default="pBCC", pattern="^[ -~]{4}$")
    """The FourCC of the image nodes."""
    packing: Packing = "raw12"
    info_pixel_format: str = Field(default="GREY", pattern="^[ -~]{4}$")
    buffers: int = Field(default=32, ge=2, le=64)

    @model_validator(mode="after")
    def _check_nodes(self) -> Self:
        if len(self.devices) not in (1, 2, 4) or len(set(self.devices)) != len(self.devices):
            raise SettingsError(
                f"devices={list(self.devices)} cannot be used. Name two different nodes (VC0, VC1), "
                "four (those, and then their info streams), or one that gives all packets in wire order."
            )
        if len(self.devices) == 1 and self.packing != "raw12":
            raise SettingsError(f"packing={self.packing!r} cannot be used with a single node. Use a uvc link.")
        return self

    @property
    def paths(self) -> tuple[str, ...]:
        return self.devices

    def open(self, clock: Clock) -> DataLink:
        _require_linux(self.kind)
        from ads6311_drivers.links.linux.v4l2 import V4l2

        return V4l2(self, clock)


def _require_linux(kind: str) -> None:
    if not sys.platform.startswith("linux"):
        raise DeviceError(f"A {kind} link needs Linux. On this system, use usb-iss for control and uvc for data.")
