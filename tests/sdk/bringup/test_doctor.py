import dataclasses
import json
import os

import numpy as np
import pytest

from ads6311.bringup import access
from ads6311.bringup.doctor import diagnose
from ads6311.cli import main
from ads6311_drivers.device import Device
from ads6311_drivers.links.config import SpidevConfig, UvcConfig
from ads6311_sim import VirtualModule
from ads6311_sim.address import Address
from ads6311_sim.board.mcu import VirtualMcu
from ads6311_sim.bridges.links import VirtualData


def failures(report):
    return [check.name for check in report.checks if check.verdict == "fail"]


@pytest.fixture(autouse=True)
def short_stream(monkeypatch):
    monkeypatch.setattr("ads6311.bringup.checks.STREAM_FRAMES", 2)


@pytest.fixture
def mcu_writes(monkeypatch):
    writes, write = [], VirtualMcu.write
    monkeypatch.setattr(VirtualMcu, "write", lambda mcu, *given: (writes.append(given), write(mcu, *given)))
    return writes


def test_the_command_passes_a_healthy_simulated_module_and_saves_its_report(tmp_path, capsys):
    with pytest.raises(SystemExit) as ended:
        main(["doctor", "sim://stop-sign", "--json", "--report", str(tmp_path / "report.json")])
    report = json.loads(capsys.readouterr().out)
    assert ended.value.code == 0
    assert report == json.loads((tmp_path / "report.json").read_text())
    assert {check["verdict"] for check in report["checks"]} == {"pass"}
    assert {"uart", "supplies", "chip-bus", "stream", "column-order"} < {check["name"] for check in report["checks"]}
    assert (report["identity"]["board"], report["registers"]["chip.V_ROLL_NUM"]) == ("Demo4v3", 31)


def test_the_command_exits_with_1_and_advice_when_a_check_fails(capsys):
    with pytest.raises(SystemExit) as ended:
        main(["doctor", "sim://stop-sign?fault=overheat"])
    assert ended.value.code == 1
    assert "over max_temperature_c=70" in capsys.readouterr().out


@pytest.mark.parametrize(("fault", "name"), [("stuck-supplies", "supplies"), ("unplug", "mcu-bus")])
def test_a_fault_fails_its_own_check_before_anything_fires(fault, name, mcu_writes):
    report = diagnose(f"sim://stop-sign?fault={fault}")
    assert failures(report) == [name]
    assert report[name].advice
    assert (0x88, 1) not in mcu_writes


@pytest.mark.parametrize(("fault", "name"), [("mcu-reset", "faults"), ("unplug", "wire-guesses")])
def test_trouble_during_the_last_checks_fails_too(fault, name, monkeypatch):
    modules, build = [], Address.build
    monkeypatch.setattr(Address, "build", lambda address: modules.append(build(address)) or modules[0])
    report = diagnose("sim://stop-sign", progress=lambda step, _: "stream" in step and modules[0].inject(fault))
    assert failures(report) == [name]


def test_a_silent_data_link_fails_the_stream_and_leaves_the_laser_off(monkeypatch, mcu_writes):
    monkeypatch.setattr(VirtualData, "read", lambda *_: None)
    report = diagnose("sim://stop-sign")
    assert failures(report) == ["stream"]
    assert "data link" in report["stream"].advice
    assert [value for address, value in mcu_writes if address == 0x88][-2:] == [0, 0]


def test_info_packets_that_differ_are_found_and_corrected(monkeypatch):
    read = VirtualData.read

    def with_a_channel_number(link, timeout_s):
        chunk = read(link, timeout_s)
        return chunk and dataclasses.replace(chunk, data=np.append(chunk.data[:-1], np.uint8(1)))

    monkeypatch.setattr(VirtualData, "read", with_a_channel_number)
    monkeypatch.setattr("ads6311_drivers.streaming.STALL_S", 0.01)
    monkeypatch.setattr("ads6311_drivers.streaming.STALL_IMAGES", 0.1)
    assert diagnose("sim://stop-sign")["stream"].correction == {"info_twin_bytes": 4}


def test_without_limits_the_buses_are_checked_but_nothing_is_powered(bench, mcu_writes):
    report = diagnose(bench.rig.replace(limits=None))
    assert failures(report) == ["limits"]
    assert report["mcu-bus"].verdict == report["uart"].verdict == "pass"
    assert not {(0x88, 1), (0xBD, 1)} & set(mcu_writes)


def test_a_module_in_use_and_a_missing_port_are_named(bench, tmp_path):
    with bench.rig.open_device():
        assert "in use" in diagnose(bench.rig)["mcu-bus"].detail
    report = diagnose(bench.rig.replace(control=bench.control.replace(port=str(tmp_path / "gone"))))
    assert failures(report) == ["control-permissions"]
    assert "ads6311 list" in report["control-permissions"].advice


def test_a_port_without_permission_gets_its_udev_rule(bench, monkeypatch, mcu_writes):
    real = os.access
    monkeypatch.setattr(os, "access", lambda path, mode: real(path, mode) and not (mode and path == bench.control.port))
    report = diagnose(bench.rig)
    assert failures(report) == ["control-permissions"]
    assert 'SUBSYSTEM=="tty", ATTRS{idVendor}=="04d8", ATTRS{idProduct}=="ffee", GROUP="dialout"' in str(report)
    assert not mcu_writes


def test_udev_rules_name_each_node_or_the_usb_ids():
    rules = access.udev_rules(SpidevConfig(device="/dev/spidev0.1", chip_device="/dev/i2c-4"))
    assert [rule.split(",")[0] for rule in rules] == ['KERNEL=="spidev0.1"', 'KERNEL=="i2c-4"']
    assert 'ATTR{idProduct}=="00c3"' in access.udev_rules(UvcConfig(vendor_id=0x04B4, product_id=0xC3))[0]


def test_a_listen_only_rig_is_checked_without_a_write(bench, tmp_path, mcu_writes, calibration):
    other = VirtualModule("stop-sign")
    with Device(other.control, other.data, other.clock, limits=other.limits, settings=bench.rig.settings) as device:
        frames = device.frames()
        next(frames)
        (tmp_path / "grab.raw").write_bytes(b"".join(bytes(other.data.read(1).data) for _ in range(8)))
    calibration.save(tmp_path / "unit.cal")
    mcu_writes.clear()
    data = bench.data.replace(path=str(tmp_path / "grab.raw"))
    rig = bench.rig.replace(listen_only=True, uart=None, data=data, calibration=tmp_path / "unit.cal")
    report = diagnose(rig)
    assert report["stream"].verdict == report["calibration"].verdict == "pass"
    assert failures(diagnose(rig.replace(serial="another"))) == ["calibration"]
    assert not mcu_writes


def test_a_unit_with_crooked_laser_lines_passes_too():
    assert failures(diagnose("sim://stop-sign?model=kit")) == []
