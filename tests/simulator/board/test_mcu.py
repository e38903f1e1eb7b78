"""The virtual MCU keeps the real firmware's traps."""

import pytest

from ads6311_core.errors import InputError
from ads6311_drivers.links import FaultLine, ImuLine, NoAnswerError
from ads6311_drivers.links.mcu_bus import I2C_ADDRESS, command
from ads6311_drivers.settings.limits import Limits
from ads6311_drivers.settings.model import Settings
from ads6311_drivers.spec import mcu_registers as mcu
from ads6311_drivers.spec.mcu_registers import DriverFlags, Errors, Register, RunState, SupplyState, Warnings
from ads6311_sim import FAULTS, RealTimeClock, VirtualModule


@pytest.fixture
def module(unit):
    """Powered, with errors unmasked and the laser on."""
    module = VirtualModule(unit=unit)
    write(module, ERROR_MASK=0, PVDD_TARGET=2000, SUPPLIES=1, LASER_ENABLE=1)
    module.clock.sleep(0.5)
    return module


def write(module, **values):
    for name, value in values.items():
        module.control.write_mcu(Register[name], mcu.word(value))


def read(module, *names):
    return tuple(module.mcu.read(Register[name]) for name in names)


def lines(module, kind):
    return [line for line in iter(lambda: module.uart.read(0), None) if isinstance(line, kind)]


def test_a_reset_opens_the_gate_masks_errors_and_wipes_the_chip(module):
    write(module, LASER_ENABLE=0)
    module.control.write_chip(0x0016, 9)
    module.inject("mcu-reset", after_s=1)
    assert not module.laser_gate_open
    module.clock.sleep(1.1)
    assert module.laser_gate_open and read(module, "LASER_ENABLE", "ERROR_MASK", "HEARTBEAT") == (0, 0xFFFF, 1)
    with pytest.raises(NoAnswerError, match="no power"):
        module.control.read_chip(0x0016)
    write(module, SUPPLIES=1)
    module.clock.sleep(0.1)
    assert (module.control.read_chip(0x0016), module.control.read_chip(0x006B)) == (0, 0xFA)


def test_silence_stops_the_laser_for_good_and_leaves_the_supplies_on(module):
    module.control.read_mcu(Register.MCU_TYPE)
    module.clock.sleep(3.0)
    assert module.laser_gate_open
    module.clock.sleep(0.2)
    assert module.control.read_mcu(Register.LASER_ENABLE) == 0 and not module.laser_gate_open
    assert read(module, "SUPPLY_STATE") == (SupplyState.ON,)


def test_supplies_fall_and_rise_in_their_own_time(module):
    assert read(module, "PVDD_MEASURED", "VOP_MEASURED") == (2000, 1700)
    states = []
    for wanted, wait_s in ((0, 0), (0, 0.55), (0, 0.1), (1, 0), (1, 0.1)):
        write(module, SUPPLIES=wanted)
        module.clock.sleep(wait_s)
        states.append(SupplyState(*read(module, "SUPPLY_STATE")).name)
    assert states == ["FALLING", "FALLING", "OFF", "RISING", "ON"]


def test_targets_are_clamped_only_where_the_firmware_does(module):
    write(module, PVDD_TARGET=100, WEAK_PVDD_TARGET=3000, EXPOSURE_LIMIT=4001, MCU_TYPE=7, VOP_TARGET=-3000)
    module.clock.sleep(0.2)
    assert read(module, "PVDD_TARGET", "WEAK_PVDD_TARGET", "EXPOSURE_LIMIT", "MCU_TYPE") == (900, 1760, 4001, 7)
    assert module.mcu.exposure_limit_us == 1000 and read(module, "VOP_MEASURED", "WARNINGS") == (2550, Warnings.VOP)
    write(module, PVDD_TARGET=6000, EXPOSURE_LIMIT=4000)
    module.clock.sleep(0.2)
    assert read(module, "PVDD_MEASURED") == (6000,) and module.mcu.exposure_limit_us == 4000


def test_a_fault_is_reported_but_cuts_nothing(module):
    module.inject("laser-fault", flags=DriverFlags.TOO_HOT << 8)
    assert read(module, "ERRORS", "RUN_STATE", "LASER_DRIVER_FLAGS") == (Errors.LASER_DRIVER, RunState.PROTECT, 0x1101)
    assert module.mcu.firing and module.mcu.error_pin and [line.errors for line in lines(module, FaultLine)] == [2]
    write(module, ERROR_ACKNOWLEDGE=2, ERRORS=5)
    assert not module.mcu.error_pin and read(module, "ERRORS") == (2,)
    module.inject("pvdd-fault")
    assert module.mcu.error_pin and read(module, "ERRORS", "WARNINGS") == (6, Warnings.PVDD)


def test_a_masked_error_and_an_unreported_short_stay_hidden(module):
    module.inject("laser-fault", flags=DriverFlags.SHORTED_CHANNEL)
    assert read(module, "ERRORS") == (0,)
    write(module, ERROR_MASK=0xFFFF, SHORT_CIRCUIT_REPORTING=1)
    assert read(module, "ERRORS") == (0,)
    write(module, ERROR_MASK=0)
    assert read(module, "ERRORS") == (Errors.LASER_DRIVER,)


def test_only_the_shell_powers_up_in_the_protect_state(module):
    module.inject("laser-fault")
    write(module, SUPPLIES=0)
    module.clock.sleep(1)
    write(module, SUPPLIES=1)
    assert read(module, "SUPPLY_STATE") == (SupplyState.OFF,)
    module.mcu.write(Register.SUPPLIES, 1, from_shell=True)
    assert read(module, "SUPPLY_STATE") == (SupplyState.RISING,)


def test_once_errors_were_cleared_later_faults_power_down_and_erase_themselves(module):
    for cleared_before in (False, True):
        module.inject("laser-fault", duration_s=0.1)
        if not cleared_before:
            write(module, ERRORS=0)
        assert read(module, "ERRORS", "RUN_STATE", "SUPPLY_STATE") == (0, RunState.NORMAL, SupplyState.FALLING)
        write(module, SUPPLIES=1)
        module.clock.sleep(1)


def test_the_laser_warms_the_board_and_no_heat_stops_it(module):
    write(module, HEARTBEAT=0)
    module.clock.sleep(60)
    assert 3400 < read(module, "LASER_TEMPERATURE")[0] < 3600
    module.inject("overheat", temperature_c=120)
    assert read(module, "LASER_TEMPERATURE", "ERRORS") == (12000, 0) and module.mcu.firing


def test_imu_reports_keep_their_period(module):
    write(module, IMU_PERIOD=50, IMU_ENABLE=1)
    module.clock.sleep(0.21)
    times = [line.mcu_time_ms for line in lines(module, ImuLine)]
    assert [time - times[0] for time in times] == [0, 50, 100, 150]


def test_a_bad_command_is_dropped_and_an_uncollected_reply_expires(module):
    module.spi.transfer(command(Register.LASER_ENABLE, 0)[:4] + b"\0")
    module.spi.transfer(command(0x8000))
    module.clock.sleep(0.06)
    assert module.laser_gate_open
    module.spi.transfer(command(0x8000 | 0x1234))
    module.clock.sleep(0.001)
    assert module.spi.transfer(bytes(4)).hex(" ") == "aa 00 00 0f"


def test_on_i2c_a_write_must_be_two_messages(unit):
    module, laser_off = VirtualModule(unit=unit, board="Mova"), command(Register.LASER_ENABLE, 0)
    module.i2c.transfer(I2C_ADDRESS, laser_off)
    module.clock.sleep(0.06)
    write(module, SUPPLIES=0)
    assert module.laser_gate_open and read(module, "SUPPLY_STATE", "HARDWARE_VERSION") == (SupplyState.ON, 0x4100)
    module.i2c.transfer(I2C_ADDRESS, laser_off[:2], laser_off[2:])
    assert not module.laser_gate_open


def test_stuck_supplies_rise_once_they_are_freed(unit):
    module = VirtualModule(unit=unit)
    module.inject("stuck-supplies", duration_s=2)
    write(module, SUPPLIES=1)
    for state in (SupplyState.RISING, SupplyState.ON):
        module.clock.sleep(1.5)
        assert read(module, "SUPPLY_STATE") == (state,)


def test_its_makers_limits_admit_the_default_settings_and_no_more_than_they_say(module):
    limits = Limits(**module.limits)
    limits.check(Settings())
    with pytest.raises(InputError, match="exposure"):
        limits.check(Settings(exposure=4095))


def test_in_real_time_the_chip_waits_for_the_clock(mocker):
    mocker.patch("time.monotonic_ns", return_value=10**12)
    sleep, clock = mocker.patch("time.sleep"), RealTimeClock()
    for _ in range(2):
        clock.advance(5_000_000)
    assert [call.args for call in sleep.call_args_list] == [(0.005,), (0.01,)]


@pytest.mark.parametrize("name", FAULTS)
def test_each_fault_strikes_at_its_time_and_not_before(module, name):
    def state():
        faults = module.faults
        with faults.timers:
            return [module.mcu.boots, module.mcu._strain, dict(faults.owed), dict(faults.until_ns)]

    before = state()
    module.inject(name, after_s=1)
    for struck in (False, True):
        module.clock.sleep(0.6)
        assert (state() != before) == struck


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("gremlins", {}, "mcu-reset"),
        ("stall", {"after_s": float("nan")}, "after_s"),
        ("stall", {"count": 2}, "takes: duration_s"),
        ("unplug", {"link": "power"}, "link='power'"),
        ("overheat", {"temperature_c": 1e9}, "temperature_c"),
    ],
)
def test_a_bad_fault_is_refused_at_once(module, name, options, words):
    with pytest.raises(InputError, match=words):
        module.inject(name, **options)


def test_a_laser_that_the_shell_turns_on_goes_off_for_want_of_a_heartbeat(unit):
    module = VirtualModule(unit=unit)
    for register, value in ((Register.SUPPLIES, 1), (Register.LASER_ENABLE, 1)):
        module.clock.sleep(10)
        module.mcu.write(register, value, from_shell=True)
    assert module.mcu.firing
    module.clock.sleep(mcu.HEARTBEAT_S)
    assert not module.mcu.firing
