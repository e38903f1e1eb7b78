"""Finds the ports and nodes that a module may be behind. It only looks: nothing is opened or written."""

import logging
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ads6311_drivers.links.usb import iss as usb_iss
from ads6311_drivers.links.usb.uvc_protocol import STREAMING_SUBCLASS, VIDEO_CLASS

logger = logging.getLogger(__name__)


# Linux nodes: pattern, role, kind of link, its key for the node, the class under /sys that names it, what it is.
_NODES = (
    ("spidev*", "control", "spidev", "device", "spidev", "SPI bus"),
    ("i2c-*", "control", "i2c-dev", "device", "i2c-dev", "I2C bus"),
    ("ads6311*", "control", "vendor-ioctl", "device", "misc", "The vendor's driver"),
    ("v4l-subdev*", "control", "vendor-ioctl", "device", "video4linux", "The vendor's driver"),
    ("video[0-9]*", "data", "v4l2", "devices", "video4linux", "Video node"),
)


@dataclass(frozen=True)
class Candidate:
    """A device that one of our links could open. Only `doctor` can tell whether a module is behind it."""

    role: str
    """The table of the rig file that it belongs in: "control", "data" or "uart"."""
    where: str
    description: str
    link: dict[str, Any]
    """The entries of that table."""
    permitted: bool | None = None
    """Whether this user may open it; None where only opening can tell."""


def find_devices(*, root: Path = Path("/")) -> list[Candidate]:
    """Serial ports, USB video bridges with a bulk endpoint, and the Linux nodes under `root`."""
    return [*_serial_ports(root), *_video_bridges(), *_linux_nodes(root)]


def _serial_ports(root: Path) -> Iterator[Candidate]:
    from serial.tools import list_ports

    # ttyACM numbers change with the order of plugging in, so a name by id is preferred.
    stable = {os.path.realpath(link): str(link) for link in root.glob("dev/serial/by-id/*")}
    for port in sorted(list_ports.comports()):
        name = stable.get(port.device, port.device)
        if (port.vid, port.pid) == usb_iss.USB_ID:
            description = f"USB-ISS bridge {port.serial_number or ''}".strip()
            yield Candidate("control", name, description, {"kind": "usb-iss", "port": name}, _permitted(name))
        else:
            description = "Serial port" if port.description == "n/a" else port.description
            yield Candidate("uart", name, description, {"kind": "serial", "port": name}, _permitted(name))


def _video_bridges() -> Iterator[Candidate]:
    import usb.core
    import usb.util

    try:
        for device in usb.core.find(find_all=True):
            if any(
                (interface.bInterfaceClass, interface.bInterfaceSubClass) == (VIDEO_CLASS, STREAMING_SUBCLASS)
                and usb.util.endpoint_type(endpoint.bmAttributes) == usb.util.ENDPOINT_TYPE_BULK
                for configuration in device
                for interface in configuration
                for endpoint in interface
            ):
                link = {"kind": "uvc", "vendor_id": device.idVendor, "product_id": device.idProduct}
                where = f"usb:{device.idVendor:04x}:{device.idProduct:04x}"
                yield Candidate("data", where, f"USB video bridge on bus {device.bus}, address {device.address}", link)
    except (usb.core.NoBackendError, usb.core.USBError) as error:
        logger.warning("USB video bridges were not searched for (%s). Check that libusb 1.0 is installed.", error)


def _linux_nodes(root: Path) -> Iterator[Candidate]:
    for pattern, role, kind, key, folder, what in _NODES:
        for node in sorted(root.glob(f"dev/{pattern}"), key=lambda node: (len(node.name), node.name)):
            label = root / "sys/class" / folder / node.name / "name"
            name = label.read_text(errors="replace").strip() if os.access(label, os.R_OK) else ""
            if kind == "vendor-ioctl" and "ads6311" not in (node.name + name).lower():
                continue
            link = {"kind": kind, key: [str(node)] if key == "devices" else str(node)}
            yield Candidate(role, str(node), f"{what}: {name}" if name else what, link, _permitted(str(node)))


def _permitted(name: str) -> bool | None:
    return os.access(name, os.R_OK | os.W_OK) if Path(name).is_absolute() else None
