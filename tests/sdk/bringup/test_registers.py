import json

import pytest

from ads6311.bringup.connection import connect
from ads6311.bringup.registers import dump_registers, read_register, write_register
from ads6311.cli import main
from ads6311_core.errors import FaultError, InputError, LimitError
from ads6311_drivers.device import Device
from ads6311_sim import VirtualModule


@pytest.fixture
def device():
    with connect("sim://stop-sign") as opened:
        yield opened


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as ended:
        main(["reg", *arguments])
    return ended.value.code, capsys.readouterr()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("mcu_type", 0xA239),
        ("mcu:0x11", 0x4004),
        ("SYS_CTRL", 0x43),
        ("WORK_MODE", 1),
        ("mcu.WORK_MODE", 0),
        ("vc0-wc", 720),
        ("chip.0x0021", 0xC6),
        ("zone31.SUB_EXPOTIME", 400),
        ("TX_EN", 3),
    ],
)
def test_registers_and_fields_are_read_by_name_or_address(device, name, value):
    assert read_register(device, name).value == value


def test_writing_a_field_keeps_the_bits_around_it_and_earlier_writes(device):
    assert write_register(device, "TRG_I_EN", 1).value == 1
    write_register(device, "zone2.EXPO_PLSWF", 5)
    write_register(device, "zone2.SUB_EXPOTIME", 300)
    names = "SYS_CTRL", "zone2.EXPO_PLSWF", "zone2.SUB_EXPOTIME", "zone1.SUB_EXPOTIME"
    assert [read_register(device, name).value for name in names] == [0x63, 5, 300, 400]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("LASER_ENABLE", 1),
        ("HEARTBEAT", 0),
        ("PVDD_TARGET", 6000),
        ("mcu.0xF0", 1),
        ("START", 1),
        ("zone7.SUB_EXPOTIME", 4095),
        ("zone7.EXPO_LASPRD", 2),
    ],
)
def test_writes_are_held_to_the_limits_and_the_allow_list(device, name, value):
    before = read_register(device, name)
    with pytest.raises(LimitError):
        write_register(device, name, value)
    assert read_register(device, name) == before


@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [
        ("SCAN_MOD", 0, "chip.SCAN_MODE"),
        ("0x88", 0, "mcu.0x88"),
        ("SCAN_MODE", 2, "from 0 to 1"),
        ("zone32.TX_EN", 0, "from 0 to 31"),
    ],
)
def test_a_wrong_name_or_value_gets_the_right_one_suggested(device, name, value, advice):
    with pytest.raises(InputError, match=advice):
        write_register(device, name, value)


def test_without_limits_a_dump_holds_the_mcu_and_powers_nothing():
    module = VirtualModule()
    with Device(module.control, module.data, module.clock) as device:
        readings = {each.name: each for each in dump_registers(device)}
        with pytest.raises(LimitError):
            write_register(device, "SCAN_MODE", 0)
    assert readings["mcu.HARDWARE_VERSION"].meaning == "4.0.4"
    assert readings["mcu.SUPPLY_STATE"].meaning != "on"


def test_a_held_fault_is_shown_and_not_erased():
    with connect("sim://stop-sign?fault=laser-fault") as device:
        with pytest.raises(FaultError, match="would erase"):
            read_register(device, "SCAN_MODE")
        assert {each.name: each.meaning for each in dump_registers(device)}["mcu.ERRORS"] == "laser_driver"


def test_the_commands_read_write_and_dump(capsys):
    status, printed = run(capsys, "write", "sim://child", "VOP_TARGET", "-2100", "--json")
    assert (status, json.loads(printed.out)["registers"][0]["meaning"]) == (0, "-21 V")
    assert "0xa239" in run(capsys, "read", "sim://child", "MCU_TYPE", "SCAN_MODE")[1].out
    dumped = run(capsys, "dump", "sim://child")[1].out
    assert "mcu.ERRORS" in dumped
    assert "chip.VC1_FLNR" in dumped
    assert run(capsys, "write", "sim://child", "LASER_ENABLE", "0x1")[0] == 2
    assert run(capsys, "write", "sim://child", "LASER_ENABLE", "off")[0] == 2
