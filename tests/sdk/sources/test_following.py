"""A source reads the laser lines of its calibration. The simulated laser here is level: only the ROI is judged."""

import numpy as np
import pytest

import ads6311
from ads6311.calibration import LaserLines
from ads6311.recording.recorder import record
from ads6311.sources.rig import RigSensor
from ads6311_drivers.decode.scan import pixel_times_ns
from ads6311_drivers.rig import Rig
from ads6311_drivers.spec.mcu_registers import Register
from ads6311_sim import VirtualModule
from ads6311_sim.bridges.bench import Bench
from ads6311_sim.clock import RealTimeClock

# Upwards from the bottom, and two SPAD rows lower on the right.
LINES = LaserLines(top_spad_rows=[[top] * 8 + [top + 2] * 8 for top in range(558, -1, -18)])
CROP = ads6311.Settings(roi=ads6311.Roi(first_band=10, bands=2, first_segment=7, segments=2))
INSIDE = np.pad(np.ones((12, 32), bool), ((60, 120), (112, 112)))


@pytest.fixture(scope="module")
def lined(calibration):
    return calibration.model_copy(update={"lines": LINES, "format_version": 2})


@pytest.fixture(scope="module")
def frame():
    with ads6311.open("sim://child", settings=CROP) as sensor:
        sensor.follow(LINES)
        return next(iter(sensor))


def test_a_sensor_takes_the_lines_from_its_calibration_and_keeps_them(lined):
    with ads6311.open("sim://child", settings=CROP) as sensor:
        assert np.array_equal(next(sensor.depth(lined, method="none")).frame.measured, INSIDE)
        assert [sensor.device.read_mcu(at) for at in (Register.CHANNEL_OFFSET, Register.CHANNEL_COUNT)] == [20, 2]
        assert sensor.settings == CROP
        sensor.configure(sensor.settings.replace(scan="2d", segments_per_roll=1, mode="histogram", bins=64))
        scanned = next(iter(sensor))
    assert np.array_equal(scanned.measured, INSIDE)
    assert lined.illumination(scanned).channel[[60, 71], 8].tolist() == [21, 20]


def test_a_rig_streams_raw_frames_on_the_lines_of_its_calibration(lined, tmp_path):
    lined.save(tmp_path / "unit.cal")
    module = VirtualModule("child", clock=RealTimeClock(), threads=1)
    with Bench(module) as wired:
        links = {"control": wired.control, "data": wired.data, "limits": module.limits}
        settings = CROP.replace(idle_us=5000)
        rig = Rig(serial=module.serial, calibration=tmp_path / "unit.cal", settings=settings, **links)
        with RigSensor(rig) as sensor:
            assert next(iter(sensor)).settings.roi == LINES.roi(CROP.roi)


def test_a_grey_image_follows_the_lines_only_while_the_laser_is_on():
    with ads6311.open("sim://child", settings=CROP.replace(mode="grey")) as sensor:
        sensor.follow(LINES)
        lit = next(iter(sensor))
        sensor.configure(sensor.settings.replace(laser_outputs=0))
        assert np.array_equal(next(iter(sensor)).measured, INSIDE)
    # On the right, the first pixel row lacks its upper two SPADs.
    assert lit.measured[59:73, [112, 128]].T.tolist() == [[0, *[1] * 12, 0], [0, 0, *[1] * 11, 0]]


def test_files_and_recordings_keep_the_lines(lined, frame, tmp_path):
    ads6311.save_frame(frame, tmp_path / "frame.npz")
    with ads6311.open("sim://child", settings=CROP) as sensor:
        record(sensor, tmp_path / "run.mcap", 1, calibration=lined)
    with ads6311.open(tmp_path / "frame.npz") as saved, ads6311.open(tmp_path / "run.mcap") as recording:
        assert recording.find_calibration() == lined
        for source in (saved, recording):
            assert lined.illumination(next(iter(source))).channel[60:72, 8].tolist() == [21] * 6 + [20] * 6


def test_the_lower_pixels_are_read_first(frame):
    times_ns = pixel_times_ns(frame)
    assert 0 < times_ns[71, 112] == times_ns[66, 143] < times_ns[65, 112] == frame.band_time_ns.max()
    assert not times_ns[~INSIDE].any()


def test_a_slot_off_the_grid_looks_between_two_pixel_rows(lined, frame):
    on_grid, read = lined.lens.rays(), lined.lens.rays_of(frame)
    np.testing.assert_array_equal(read[60:72, 112:128], on_grid[60:72, 112:128])
    np.testing.assert_allclose(read[65, 130], on_grid[65, 130] / 3 + on_grid[66, 130] * 2 / 3, atol=3e-5)
    quarter_turn = np.array([[0, -1, 0, 5], [1, 0, 0, 5], [0, 0, 1, 5], [0, 0, 0, 1]], np.float32)
    np.testing.assert_array_equal(lined.lens.rays_of(frame, pose=quarter_turn)[..., 1], read[..., 0])
