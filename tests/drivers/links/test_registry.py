import errno
import subprocess
import sys

import pytest

from ads6311_core.errors import DeviceError, SettingsError
from ads6311_core.model import SettingsModel
from ads6311_drivers.links import AccessError
from ads6311_drivers.links.config import ByteStreamConfig, ControlConfig, DataConfig, UartConfig, UsbIssConfig
from ads6311_drivers.links.registry import AnyControl, open_control, open_data, parse

PLUGIN = """
from ads6311_drivers.links.config import DataConfig

class Config(DataConfig):
    lanes: int = 4

    @property
    def identity(self):
        return "the card"

    def open(self, clock):
        return f"{self.kind} on {self.lanes} lanes"
"""

WITHOUT_LINUX = """
import sys
import serial  # it picks its own back end by the system, which is still Linux here
sys.modules.update(dict.fromkeys(["fcntl", "termios", "tty", "pty", "periphery", "grp", "pwd"]))
import ads6311, ads6311_sim, ads6311_drivers.rig
from ads6311_drivers.links import byte_stream, registry, uart
from ads6311_drivers.links.usb import iss as usb_iss
from ads6311_drivers.links.usb import uvc
from ads6311_sim.bridges.uvc import VirtualUvc, plugged_in
ads6311.open
bridge = VirtualUvc(ads6311_sim.VirtualModule())
with plugged_in(bridge):
    registry.open_data(bridge.config).close()
print(registry.open_control(registry.configs.UsbIssConfig(port=sys.argv[1])).read_mcu(0))
"""


class Holder(SettingsModel):
    control: AnyControl


def test_a_table_becomes_the_config_of_its_kind_and_comes_back():
    holder = Holder(control={"kind": "usb-iss", "port": "COM3", "mcu_bus": "i2c"})
    assert holder.control == UsbIssConfig(port="COM3", mcu_bus="i2c") and holder.control.identity == "COM3"
    assert Holder(**holder.model_dump()) == holder
    assert parse(UartConfig, {"port": "COM4"}).kind == "serial"


@pytest.mark.parametrize(
    ("role", "table", "words"),
    [
        (ControlConfig, {"port": "COM3"}, "names no kind.*usb-iss, spidev"),
        (ControlConfig, {"kind": ["usb-iss"]}, "names no kind"),
        (ControlConfig, "COM3", "Give a table"),
        (ControlConfig, {"kind": "uvc"}, "no control link of kind 'uvc'"),
        (ControlConfig, {"kind": "usb-iss"}, "has no port"),
        (ControlConfig, {"kind": "usb-iss", "prot": "COM3"}, "no 'prot'"),
        (ControlConfig, {"kind": "usb-iss", "port": "a\0b"}, "port="),
        (ControlConfig, {"kind": "usb-iss", "port": "COM3", "chip_port": "COM3"}, "second USB-ISS"),
        (ControlConfig, {"kind": "usb-iss", "port": "COM3", "spi_khz": 6000}, "spi_khz=6000"),
        (DataConfig, {"kind": "v4l2", "devices": ["a", "b", "c"]}, "two different nodes"),
        (DataConfig, {"kind": "v4l2", "devices": ["a", "a"]}, "two different nodes"),
        (DataConfig, {"kind": "uvc", "vendor_id": 0x10000, "product_id": 1}, "vendor_id"),
    ],
)
def test_a_bad_table_is_explained(role, table, words):
    with pytest.raises(SettingsError, match=words):
        parse(role, table)


def test_two_names_of_one_port_have_one_identity(tmp_path):
    (tmp_path / "by-id").symlink_to(tmp_path / "ttyACM0")
    first, second, other = (UsbIssConfig(port=str(tmp_path / name)) for name in ("by-id", "ttyACM0", "ttyACM1"))
    assert first.identity == second.identity != other.identity


def test_a_relative_file_is_taken_from_the_given_folder(tmp_path):
    assert ByteStreamConfig(path="take.raw").relative_to(tmp_path).path == str(tmp_path / "take.raw")


def test_another_package_adds_a_kind_and_a_broken_one_harms_only_itself(tmp_path, monkeypatch):
    (tmp_path / "pcie_card.py").write_text(PLUGIN)
    (info := tmp_path / "pcie_card-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: pcie-card\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[ads6311.links]\npcie = pcie_card:Config\nbroken = pcie_card:Absent\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert open_data(parse(DataConfig, {"kind": "pcie", "lanes": 2})) == "pcie on 2 lanes"
    with pytest.raises(SettingsError, match=r"pcie_card:Absent.*cannot be loaded"):
        parse(DataConfig, {"kind": "broken"})
    with pytest.raises(SettingsError, match=r"pcie \(a plugin\)"):
        parse(DataConfig, {"kind": "pci"})


def test_a_lack_of_permission_points_to_the_udev_rule(tmp_path, mocker):
    mocker.patch("os.open", side_effect=OSError(errno.EACCES, "Permission denied"))
    with pytest.raises(AccessError, match="udev"):
        open_control(UsbIssConfig(port=str(tmp_path / "ttyACM0")))


def test_a_linux_link_on_another_system_names_the_alternative(tmp_path, monkeypatch):
    config = parse(ControlConfig, {"kind": "spidev", "device": str(tmp_path / "spidev0.0")})
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(DeviceError, match=r"needs Linux.*usb-iss"):
        open_control(config)


def test_the_package_and_its_serial_and_usb_links_need_no_linux_module(connect):
    command = [sys.executable, "-c", WITHOUT_LINUX, connect("usb-iss-spi").config.port]
    run = subprocess.run(command, capture_output=True, text=True, check=False, timeout=120)
    assert run.stdout == f"{0xA239}\n", run.stderr
