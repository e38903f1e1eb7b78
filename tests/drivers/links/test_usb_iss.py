import os
from contextlib import closing

import pytest

from ads6311_core.errors import DeviceError
from ads6311_drivers.links import UnpluggedError
from ads6311_drivers.links.config import UsbIssConfig
from ads6311_drivers.links.registry import open_control
from ads6311_drivers.links.usb import iss as usb_iss
from ads6311_drivers.spec.mcu_registers import Register
from ads6311_sim.bridges.usb_iss import VirtualUsbIss


@pytest.fixture
def traffic(monkeypatch):
    """Each command and its answer, as they pass the far end of the pseudo-terminal."""
    traffic, real = [], VirtualUsbIss.answer

    def answer(bridge, command):
        reply = real(bridge, command)
        traffic.append((command.hex(" ").upper(), reply.hex(" ").upper()))
        return reply

    monkeypatch.setattr(VirtualUsbIss, "answer", answer)
    return traffic


def test_worked_example_on_spi(connect, traffic):
    far = connect("usb-iss-spi", chip_port=None, spi_khz=900)
    with closing(open_control(far.config, far.module.clock)) as link:
        link.write_mcu(Register.LASER_ENABLE, 0)
        with pytest.raises(DeviceError, match="chip_port"):
            link.read_chip(0x0004)
    assert [command for command, _ in traffic[:3]] == ["5A 01", "5A 02 90 06", "61 00 88 00 00 87"]
    assert traffic[2][1] == "FF 00 00 00 00 00" and not far.module.laser_gate_open


def test_worked_examples_on_i2c(connect, traffic):
    far = connect("usb-iss-i2c")
    with closing(open_control(far.config, far.module.clock)) as link:
        link.write_mcu(Register.LASER_ENABLE, 0)
        link.read_mcu(Register.MCU_TYPE)
    assert traffic[1:4] == [
        ("5A 02 70 0A", "FF 00"),
        ("57 01 32 90 00 88 02 33 90 00 00 87 03", "FF 00"),
        ("57 01 32 90 80 00 02 30 91 21 04 20 03", "FF 03 A2 39 94"),
    ]
    assert not far.module.laser_gate_open


def test_swapped_bridges_are_reported(connect):
    far = connect("usb-iss-spi")
    swapped = far.config.replace(port=far.config.chip_port, chip_port=far.config.port)
    with closing(open_control(swapped, far.module.clock)) as link, pytest.raises(DeviceError, match="no valid answer"):
        link.read_mcu(Register.MCU_TYPE)


def test_a_silent_port_is_not_taken_for_a_bridge(monkeypatch):
    monkeypatch.setattr(usb_iss, "REPLY_TIMEOUT_S", 0.02)
    ours, theirs = os.openpty()
    try:
        with pytest.raises(DeviceError, match="does not answer as a USB-ISS"):
            open_control(UsbIssConfig(port=os.ttyname(theirs)))
    finally:
        os.close(ours)
        os.close(theirs)


def test_a_missing_port_is_unplugged_and_a_plain_file_is_not(tmp_path):
    config = UsbIssConfig(port=str(tmp_path / "ttyACM0"))
    with pytest.raises(UnpluggedError, match=r"ttyACM0.*plugged in"):
        open_control(config)
    (tmp_path / "ttyACM0").touch()
    with pytest.raises(DeviceError, match="right device"):
        open_control(config)


@pytest.mark.parametrize("missed", [1, 2])
def test_one_missed_reply_is_retried_and_a_bridge_that_hangs_counts_as_unplugged(connect, monkeypatch, missed):
    far, real, dropping = connect("usb-iss-i2c"), VirtualUsbIss.answer, iter(range(1, missed + 1))
    with closing(open_control(far.config, far.module.clock)) as link:
        monkeypatch.setattr(VirtualUsbIss, "answer", lambda *call: b"" if next(dropping, 0) else real(*call))
        if missed == 2:
            with pytest.raises(UnpluggedError, match="does not reply"):
                link.read_mcu(Register.MCU_TYPE)
        monkeypatch.setattr(usb_iss, "SILENT_TIMEOUT_S", 30)  # however busy this machine is
        assert link.read_mcu(Register.MCU_TYPE) == 0xA239 and link.mcu.retries == 1
