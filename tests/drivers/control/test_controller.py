"""Bring-up and the laser's safety, on the simulated module's own clock."""

import pytest

from ads6311_core.errors import DeviceError, FaultError, InputError, LimitError
from ads6311_drivers.settings.model import Roi, Settings
from ads6311_drivers.spec import registers as reg
from ads6311_drivers.spec.mcu_registers import BootOptions, DriverFlags, Register, signed

TINY = Settings(roi=Roi(first_band=15, bands=1, first_segment=7, segments=1), idle_us=20_000)
LASER_OFF = ("write_mcu", Register.LASER_ENABLE, 0)
FAULTS = [
    ("laser-fault", {"flags": DriverFlags.SHORTED_CHANNEL << 8}, "driver 2: shorted channel"),
    ("pvdd-fault", {}, "PVDD is more than 2 V off"),
    ("overheat", {"temperature_c": 70.5, "duration_s": 1}, "70.5 C, over max_temperature_c=70"),
    ("mcu-reset", {}, "was reset"),
]


def streaming(bench, **options):
    device = bench.open(TINY, **options)
    frames = device.frames()
    next(frames)
    assert bench.module.mcu.firing
    return device, frames


def run_into_fault(frames, message):
    with pytest.raises(FaultError, match=message):
        for _ in range(200):
            next(frames)


@pytest.mark.parametrize("board", ["Demo3", "Demo4", "Demo4v3", "Mova", "Zuma"])
def test_each_board_is_named_powered_and_measured(make_bench, board):
    bench = make_bench(board=board)
    device, _frames = streaming(bench)
    identity, telemetry = device.identity, device.telemetry()
    assert (identity.board, identity.mcu_type, identity.firmware_version) == (board, 0xA239, "1.6.0")
    assert identity.bus == ("i2c" if board == "Mova" else "spi")
    assert (telemetry.pvdd_v, telemetry.vop_v, telemetry.supplies, telemetry.laser_on) == (20, -22, "on", True)
    assert telemetry.laser_temperature_c == pytest.approx(30, abs=1)
    assert (telemetry.dv11_v, telemetry.faults, telemetry.warnings) == (1.1 if board == "Demo3" else None, (), ())


def test_the_safeguards_and_voltages_are_set_before_the_supplies_come_on(bench):
    bench.module.mcu.write(Register.HEARTBEAT, 0)
    bench.module.mcu.write(Register.EXPOSURE_REARM, 1)
    bench.open(limits=bench.module.limits | {"max_exposure_us": 600, "vop_v": 21})
    before = bench.log[: bench.log.index(("write_mcu", Register.SUPPLIES, 1))]
    written = {address: signed(value) for _, address, value in before}
    assert before[0] == LASER_OFF
    assert written.items() >= {0x8F: 0, 0xBE: 1, 0xA1: 0, 0x80: 2000, 0x81: -2100, 0xA6: 450, 0xA8: 450}.items()
    assert bench.module.mcu.exposure_limit_us == 450


def test_the_gate_is_closed_although_noise_spoils_the_first_write(bench):
    bench.module.inject("bit-errors")
    bench.open(None)
    assert not bench.module.laser_gate_open


def test_nothing_is_powered_or_fired_without_limits(bench):
    device = bench.open(None, limits=None)
    for use in (lambda: next(device.frames()), lambda: device.configure(TINY), device.power_up, device.restart):
        with pytest.raises(LimitError, match=r"\[limits\]"):
            use()
    with pytest.raises(LimitError, match=r"\[limits\]"):
        device.write_mcu(Register.PVDD_TARGET, 900)
    assert set(bench.steps()) == {"laser off"}
    assert device.telemetry().supplies != "on"


def test_settings_beyond_the_limits_are_refused_and_the_stream_goes_on(bench):
    device, frames = streaming(bench)
    with pytest.raises(LimitError, match="exposure"):
        device.configure(TINY.replace(exposure=4001))
    assert next(frames).settings == device.settings == TINY


@pytest.mark.parametrize(("name", "options", "message"), FAULTS)
def test_a_fault_turns_the_laser_off_first_within_250_ms_and_it_stays_off_until_restart(bench, name, options, message):
    module, (device, frames) = bench.module, streaming(bench)
    module.inject(name, **options)
    bench.log.clear()
    struck_ns = module.clock.monotonic_ns()
    run_into_fault(frames, message)
    assert module.clock.monotonic_ns() - struck_ns < 250e6
    assert next(call for call in bench.log if call[0] != "read") == LASER_OFF
    assert not module.laser_gate_open

    module.clock.sleep(2)  # the cause has gone
    assert device.telemetry().supplies != "on"
    for use in (lambda: next(device.frames()), lambda: device.configure(TINY), device.power_up):
        with pytest.raises(FaultError, match="restart"):
            use()
    assert "laser on" not in bench.steps()

    device.restart()
    assert next(device.frames()).bands_arrived.all()
    assert (device.fault, module.mcu.read(Register.ERROR_MASK), module.mcu.exposure_limit_us) == (None, 0, 3850)


@pytest.mark.parametrize("name", ["overheat", "laser-fault", "pvdd-fault"])
def test_a_restart_fails_while_the_cause_lasts(bench, name):
    device, frames = streaming(bench)
    bench.module.inject(name, duration_s=None)
    run_into_fault(frames, "stopped")
    bench.log.clear()
    with pytest.raises(FaultError):
        device.restart()
    assert device.fault
    assert "laser on" not in bench.steps()


def test_a_fault_that_the_mcu_erases_itself_is_still_seen(bench):
    device, frames = streaming(bench)
    bench.module.inject("laser-fault", duration_s=0.1)
    run_into_fault(frames, "overvoltage")
    assert "overvoltage" in device.telemetry().faults[0]
    bench.module.clock.sleep(1)
    device.restart()
    next(frames := device.frames())
    bench.module.inject("laser-fault", duration_s=0.1)
    assert bench.module.mcu.read(Register.ERRORS) == 0
    run_into_fault(frames, "supplies are falling")


def test_a_reset_between_streams_is_a_fault_and_the_gate_is_written_first(bench):
    device = bench.open()
    bench.module.inject("mcu-reset")
    bench.log.clear()
    with pytest.raises(FaultError, match="reset"):
        device.write_mcu(Register.IMU_ENABLE, 1)
        next(device.frames())
    assert bench.log[0] == LASER_OFF
    assert not bench.module.laser_gate_open


@pytest.mark.parametrize(
    ("register", "value"),
    [(0x80, 3000), (0x81, 0xF600), (0xA6, 4000), (0xA1, 1), (0xBE, 0), (0x8F, 2), (0x9F, 9)],
)
def test_a_safeguard_that_changes_behind_the_drivers_back_is_a_fault(bench, register, value):
    _device, frames = streaming(bench)
    bench.module.mcu.write(register, value, from_shell=True)
    run_into_fault(frames, f"{Register(register).name} changed|over max_")


def test_a_measured_voltage_over_its_limit_is_a_fault_although_the_mcu_only_warns(bench):
    _device, frames = streaming(bench, limits=bench.module.limits | {"max_vop_v": 22})
    bench.module.inject("vop-drift", error_v=0.5, duration_s=None)
    run_into_fault(frames, r"VOP measures 22\.50 V")


def test_a_missed_heartbeat_is_a_fault_and_not_a_dark_stream(bench):
    _device, frames = streaming(bench)
    bench.module.clock.sleep(3.2)
    with pytest.raises(FaultError, match="hears nothing"):
        for _ in range(4):
            next(frames)


def test_a_long_stream_feeds_the_heartbeat(bench):
    _device, frames = streaming(bench)
    for _ in range(170):
        next(frames)
    assert bench.module.mcu.firing


def test_supplies_that_never_come_up_are_switched_off_again(bench):
    bench.module.inject("stuck-supplies")
    with pytest.raises(FaultError, match="supplies are rising"):
        bench.open()
    assert bench.steps()[-1] == "supplies off"


@pytest.mark.parametrize(
    ("register", "value", "message"),
    [
        (Register.MCU_TYPE, 0x1234, "listen_only"),
        (Register.RUNNING_IMAGE, 0x0B, "bootloader"),
        (Register.HARDWARE_VERSION, 0x4200, r"this module is 4\.2\.0"),
        (Register.BOOT_OPTIONS, BootOptions.NO_HEARTBEAT, "NO_HEARTBEAT"),
        (0xF0, 1, "fixed laser channels"),
    ],
)
def test_an_mcu_that_cannot_be_kept_safe_is_never_powered(bench, register, value, message):
    bench.module.mcu.write(register, value)
    with pytest.raises(DeviceError, match=message):
        bench.open(hardware_version="4.0.4")
    assert "supplies on" not in bench.steps()


def test_a_link_that_cannot_feed_the_heartbeat_cannot_stream(bench):
    bench.control.feeds_heartbeat = False
    with pytest.raises(DeviceError, match="SPI or I2C"):
        next(bench.open(None).frames())
    assert set(bench.steps()) == {"laser off"}


def test_a_laser_that_will_not_go_off_is_left_to_the_heartbeat(bench):
    module, (device, frames) = bench.module, streaming(bench)
    bench.control.write_mcu = lambda address, value: None
    with pytest.raises(DeviceError, match="cannot be told to go off"):
        frames.close()
    assert module.control.read_chip(reg.START.address) == 0
    for _ in range(35):
        module.clock.sleep(0.1)
        device._controller.supervise()
    assert not module.laser_gate_open


@pytest.mark.parametrize(
    ("address", "value"),
    [
        (0x88, 1), (0xBE, 0), (0x8F, 0xFFFF), (0xA1, 1), (0xA0, 0), (0x80, 2401), (0x80, 899), (0x80, -1),
        (0x81, -2501), (0x81, 2200), (0xA5, 2401), (0xA6, 3851), (0xA8, 9), (0xBD, 1), (0xB4, 1), (0xF0, 1),
        (0x02, 0), (0x06, 0), (0x21, 0x0B), (0x92, 4), (0x9F, 1), (0x188, 1),
    ],
)  # fmt: skip
def test_a_raw_mcu_write_outside_the_allow_list_or_the_limits_is_not_sent(bench, address, value):
    device = bench.open(None)
    bench.log.clear()
    with pytest.raises(LimitError):
        device.write_mcu(address, value)
    assert bench.log == []


def test_a_raw_voltage_within_the_limits_is_kept_and_is_no_fault(bench):
    device = bench.open(None)
    device.write_mcu(Register.VOP_TARGET, -2300)
    device.configure(TINY)
    device.write_mcu(Register.PVDD_TARGET, 2400)
    frames = device.frames()
    for _ in range(60):
        next(frames)
    assert (device.telemetry().pvdd_v, device.telemetry().vop_v, device.read_mcu(0x80)) == (24, -23, 2400)


@pytest.mark.parametrize(
    ("address", "value", "error"),
    [
        (reg.ROI_ADDRESS, (1001).to_bytes(2, "little"), LimitError),  # the exposure
        (reg.ROI_ADDRESS + 4, bytes([10, 0]), LimitError),  # the laser period
        (reg.ROI_ADDRESS + 7, 7, LimitError),  # the pulse width
        (reg.H_VLD_SEG.address, 0, LimitError),  # moves the second zone's header onto the first one's coordinates
        (reg.START.address, 1, LimitError),
        (0x8000, 1, InputError),
        (0x21, 256, InputError),
    ],
)
def test_a_raw_chip_write_that_would_break_a_limit_is_not_sent(bench, address, value, error):
    device = bench.open(limits=bench.module.limits | {"max_exposure_us": 1000})
    bench.log.clear()
    with pytest.raises(error):
        device.write_chip(address, value)
    assert bench.log == []


def test_a_raw_chip_write_lasts_until_the_next_configuration(bench):
    device = bench.open(TINY, reopen=bench.reopen)
    device.write_chip(0x21, 0x55)
    next(frames := device.frames())
    bench.module.control.write_chip(0x21, 0)
    bench.module.inject("unplug", duration_s=0.1)
    next(frames)
    assert device.read_chip(0x21) == 0x55
    device.configure(TINY)
    assert device.read_chip(0x21) == reg.UNEXPLAINED_SYSTEM[0x21]


def test_a_spoilt_mcu_write_is_written_again(bench):
    device = bench.open(None)

    def spoil_once(address, value):
        del bench.control.write_mcu
        bench.module.inject("bit-errors")
        bench.module.control.write_mcu(address, value)

    bench.control.write_mcu = spoil_once
    device.write_mcu(Register.IMU_PERIOD, 77)
    assert bench.module.mcu.read(Register.IMU_PERIOD) == 77


@pytest.mark.parametrize("byte", [0, 4, 6, 8, 30, 45])
def test_a_spoilt_byte_of_a_zone_is_written_again(bench, byte):
    def spoil_once(address, data):
        del bench.control.write_chip_block
        meant.append(data)
        bench.module.control.write_chip_block(address, data[:byte] + bytes([data[byte] ^ 8]) + data[byte + 1 :])

    meant, bench.control.write_chip_block = [], spoil_once
    device = bench.open()
    assert device.read_chip(reg.ROI_ADDRESS + byte) == meant[0][byte]


def test_a_coordinate_that_stays_flipped_is_an_error_by_default(bench):
    def spoil(address, data):
        bench.module.control.write_chip_block(address, data[:-2] + bytes([data[-2] ^ 8, data[-1]]))

    bench.control.write_chip_block = spoil
    with pytest.raises(DeviceError, match=r"0x1000 .* did not read back"):
        bench.open(TINY)
    assert not bench.module.laser_gate_open


def test_a_spoilt_stop_does_not_leave_the_chip_running(bench):
    _device, frames = streaming(bench)
    bench.module.inject("bit-errors", bus="chip")
    frames.close()
    assert bench.module.control.read_chip(reg.START.address) == 0


def test_imu_samples_share_the_frames_clock(bench):
    device, frames = streaming(bench, uart=bench.module.uart)
    device.start_imu(period_ms=40)
    times_ns = [next(frames).band_time_ns[0] for _ in range(10)]
    samples = device.read_imu()
    assert len(samples) == 5
    assert all(times_ns[0] < sample.time_ns <= bench.module.clock.monotonic_ns() for sample in samples)
    assert (samples[0].acceleration_m_s2, device.read_imu()) == ((0, 0, 9.81), [])
    device.close()
    assert bench.module.mcu.read(Register.IMU_ENABLE) == 0


def test_the_imu_needs_the_uart(bench):
    with pytest.raises(InputError, match=r"\[uart\]"):
        bench.open(None).start_imu()
