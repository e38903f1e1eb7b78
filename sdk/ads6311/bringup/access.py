"""Whether this user may open a link's device, and what would let them."""

import os
import sys
from pathlib import Path

from ads6311.bringup.findings import Check, Verdict
from ads6311_drivers.links.config import ByteStreamConfig, LinkConfig, UsbIssConfig, UvcConfig
from ads6311_drivers.links.usb.iss import USB_ID

RULES_FILE = "/etc/udev/rules.d/70-ads6311.rules"
_GRANT = 'GROUP="dialout", MODE="0660"'


def udev_rules(config: LinkConfig) -> list[str]:
    """The lines that let the group `dialout` open this link's devices."""
    if isinstance(config, UvcConfig):
        ids = f'ATTR{{idVendor}}=="{config.vendor_id:04x}", ATTR{{idProduct}}=="{config.product_id:04x}"'
        return [f'SUBSYSTEM=="usb", {ids}, {_GRANT}']
    if isinstance(config, UsbIssConfig):  # ModemManager would send it AT commands
        ids = f'ATTRS{{idVendor}}=="{USB_ID[0]:04x}", ATTRS{{idProduct}}=="{USB_ID[1]:04x}"'
        return [f'SUBSYSTEM=="tty", {ids}, {_GRANT}, ENV{{ID_MM_DEVICE_IGNORE}}="1"']
    if isinstance(config, ByteStreamConfig):
        return []
    return [f'KERNEL=="{Path(os.path.realpath(path)).name}", {_GRANT}' for path in config.paths]


def advise_access(config: LinkConfig) -> str:
    if not (rules := udev_rules(config)):
        return "Have its owner let you read it."
    if not sys.platform.startswith("linux"):
        return "Close any other program that uses it. On Windows, a USB video bridge needs the WinUSB driver."
    return "\n".join(
        [
            f"Put this udev rule in {RULES_FILE}:",
            *(f"    {rule}" for rule in rules),
            "Then run `sudo udevadm control --reload && sudo udevadm trigger` and `sudo usermod -aG dialout $USER`,",
            "and log in again.",
        ]
    )


def check_permissions(role: str, config: LinkConfig) -> Check | None:
    """None for a link with no file to look at, such as COM3 or a USB device: opening it will tell."""
    name, stream = f"{role}-permissions", isinstance(config, ByteStreamConfig)
    paths = [path for path in config.paths if Path(path).is_absolute() and not path.startswith("\\\\")]
    for path in paths:
        if not os.access(path, os.F_OK):
            advice = (
                "Start the program that makes it."
                if stream
                else "Check its cable and driver. `ads6311 list` shows what is there."
            )
            return Check(name, Verdict.FAIL, f"{path} does not exist.", f"{advice} Or correct the rig's [{role}].")
        if not os.access(path, os.R_OK if stream else os.R_OK | os.W_OK):
            return Check(name, Verdict.FAIL, f"You have no permission to open {path}.", advise_access(config))
    return Check(name, Verdict.PASS, f"You may open {', '.join(paths)}.") if paths else None
