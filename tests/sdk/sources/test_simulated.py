import numpy as np
import pytest

import ads6311
from ads6311_drivers.spec.registers import START
from ads6311_sim import Unit, defects

SMALL = ads6311.Settings(roi=ads6311.Roi(first_band=10, bands=2))


def first_frame(address):
    with ads6311.open(address, settings=SMALL) as sensor:
        return next(iter(sensor))


def is_at_rest(sensor):
    return not sensor.module.laser_gate_open and sensor.module.control.read_chip(START.address) == 0


def test_the_address_picks_the_unit_and_the_mode():
    frame = first_frame("sim://child?unit=7&mode=histogram")
    assert isinstance(frame, ads6311.HistogramFrame)
    assert frame.serial == "SIM-0007"
    assert frame.settings == SMALL.replace(mode="histogram")


def test_each_open_repeats_exactly_and_units_differ():
    first, again, other = (first_frame(f"sim://child?unit={unit}").windows for unit in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize(
    ("address", "options", "message"),
    [
        ("sim://stop_sign", {}, "stop-sign"),
        ("sim://", {}, "stop-sign"),
        ("sim://child?units=1", {}, "unknown option 'units'"),
        ("sim://child?unit=1&unit=2", {}, "twice"),
        ("sim://child?unit=-1", {}, "whole number"),
        ("sim://child?unit", {}, "whole number"),
        ("sim://child?unit=9999999999999999999", {}, "no simulated unit"),
        ("sim://child?mode=depth", {}, "histogram"),
        ("sim://child?mode=ranging", {}, "not public"),
        ("sim://child", {"pulses": 400}, "only with a file"),
        ("stop-sign", {}, "sim://stop-sign"),
        ("frame.bin", {}, "rig file.*npz"),
        ("missing.npz", {}, "No such file"),
        ("frame.npz", {"settings": SMALL}, "only with a sensor"),
    ],
)
def test_a_bad_address_names_the_cause_or_the_choices(address, options, message):
    with pytest.raises(ads6311.InputError, match=message):
        ads6311.open(address, **options)


@pytest.mark.ads6311_simulator
@pytest.mark.ads6311_settings(roi=SMALL.roi)
@pytest.mark.parametrize("stream", [iter, lambda sensor: sensor.depth(method="none")], ids=["frames", "depth"])
def test_an_interrupt_or_closing_the_sensor_closes_the_modules_own_gate(sensor, stream):
    with pytest.raises(KeyboardInterrupt):
        for _ in stream(sensor):
            assert sensor.module.laser_gate_open
            raise KeyboardInterrupt
    assert is_at_rest(sensor)
    kept = stream(sensor)
    next(kept)
    sensor.close()
    assert not sensor.module.laser_gate_open


@pytest.mark.ads6311_simulator
@pytest.mark.ads6311_scene("child?mode=histogram&defect=smudge")
@pytest.mark.ads6311_settings(roi=SMALL.roi, exposure=300)
def test_one_calibration_serves_every_scene_mode_exposure_and_defect(sensor, calibration):
    assert sensor.find_calibration() == calibration


def test_raw_depth_and_points_need_no_calibration(tmp_path, monkeypatch):
    monkeypatch.setenv("ADS6311_CACHE", str(tmp_path))
    with ads6311.open("sim://child?unit=5", settings=SMALL) as sensor:
        assert len(next(sensor.depth(method="none")).points()) > 1000
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("mistake", [{"method": "best"}, {"threads": 0}])
def test_a_mistake_is_reported_before_a_unit_is_calibrated(mistake):
    def progress(step, share):
        pytest.fail(f"went on to: {step}")

    with ads6311.open("sim://child?unit=5") as sensor, pytest.raises(ads6311.InputError):
        sensor.depth(**mistake, progress=progress)


def test_another_units_calibration_is_refused(calibration):
    with ads6311.open("sim://child?unit=5", settings=SMALL) as sensor, pytest.raises(ads6311.CalibrationError):
        next(sensor.depth(calibration))


@pytest.mark.parametrize(
    ("address", "changes"),
    [
        ("sim://child?unit=1", {}),
        ("sim://child", {"system_clock_mhz": 250, "pulse_width_ns": 4}),
        ("sim://child", {"pulse_width_ns": 6.06}),
        ("sim://child", {"wide_bins": True, "bins": 320}),
    ],
)
def test_another_unit_clock_or_pulse_width_is_calibrated_anew(calibration, address, changes):
    def progress(step, share):
        raise InterruptedError

    with ads6311.open(address, settings=SMALL.replace(**changes)) as sensor, pytest.raises(InterruptedError):
        sensor.find_calibration(progress)


def test_new_settings_keep_the_boards_facts_unless_they_state_their_own():
    with ads6311.SimulatedSensor("child?unit=2", settings={"xclk_mhz": 25, "info_packet": "line"}) as sensor:
        sensor.configure(SMALL.replace(info_packet="short"))
        frame = next(iter(sensor))
    assert (frame.serial, frame.settings.xclk_mhz, frame.settings.info_packet) == ("SIM-0002", 25, "short")


def test_a_unit_of_ones_own_neither_takes_nor_spoils_the_drawn_units_calibration(calibration, mocker):
    own = mocker.patch.object(ads6311.SimulatedSensor, "_calibrate_twin").return_value
    with ads6311.SimulatedSensor(unit=defects.smudge(Unit.draw(0))) as sensor:
        assert sensor.find_calibration() is own
    with ads6311.SimulatedSensor() as sensor:
        assert sensor.find_calibration() == calibration
