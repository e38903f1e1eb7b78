"""The driver on the simulated module."""

import dataclasses
from itertools import islice

import numpy as np
import pytest

from ads6311_core.errors import DeviceError
from ads6311_core.geometry import RANGE_M_PER_NS
from ads6311_drivers.settings.model import Roi, Settings
from ads6311_sim import SimulatedFixture

SMALL = Settings(roi=Roi(first_band=15, bands=2, first_segment=7, segments=2))
LASER_ON, LASER_OFF = ("write_mcu", 0x88, 1), ("write_mcu", 0x88, 0)
START, STOP = ("write_chip", 0x07, 1), ("write_chip", 0x07, 0)
HALT = ["laser off", "chip off", "stop"]


def test_the_first_write_closes_the_laser_gate_and_configuring_leaves_it_closed(bench):
    assert bench.module.laser_gate_open
    bench.open().frames()
    assert bench.log[0] == LASER_OFF
    assert LASER_ON not in bench.log
    assert START not in bench.log


def test_the_laser_channels_follow_the_roi(bench):
    bench.open()
    assert (bench.module.control.read_mcu(0x9F), bench.module.control.read_mcu(0xA9)) == (2, 15)


def test_the_chip_starts_last(bench):
    device = bench.open()
    bench.log.clear()
    next(device.frames())
    assert bench.steps()[:3] == ["start", "laser on", "chip on"]
    assert bench.log[0] == ("start", SMALL.wire)


def test_no_laser_outputs_means_the_gate_never_opens(bench):
    next(bench.open(SMALL.replace(laser_outputs=0)).frames())
    assert LASER_ON not in bench.log


@pytest.mark.parametrize("way", ["iterator closed", "iterator dropped", "close", "configure", "second stream"])
def test_the_laser_goes_off_first_however_a_stream_is_ended(bench, way):
    device = bench.open()
    frames = device.frames()
    next(frames)
    assert bench.module.laser_gate_open
    bench.log.clear()
    match way:
        case "iterator closed":
            frames.close()
        case "iterator dropped":
            del frames
        case "close":
            device.close()
        case "configure":
            device.configure(SMALL)
        case "second stream":
            next(device.frames())
    assert (bench.log[0], bench.steps()[:3]) == (LASER_OFF, HALT)
    assert not bench.module.laser_gate_open


def test_an_error_in_the_users_loop_turns_the_laser_off(bench):
    device = bench.open()
    with pytest.raises(ZeroDivisionError):
        for frame in device.frames():
            _ = 1 / frame.sequence
    assert bench.after_streaming() == HALT


@pytest.mark.parametrize("error", [DeviceError("unplugged"), KeyboardInterrupt()])
@pytest.mark.parametrize("call", ["start", LASER_ON, START, "read"])
def test_a_failure_while_starting_or_reading_turns_the_laser_off(bench, call, error):
    device = bench.open()
    bench.faults[call] = error
    with pytest.raises(type(error)):
        next(device.frames())
    assert bench.steps()[-3:] == HALT if call != "start" else bench.steps()[-2:] == ["start", "stop"]
    assert not bench.module.laser_gate_open
    assert next(device.frames()).bands_arrived.all()


def test_closing_goes_on_when_the_laser_cannot_be_reached(bench):
    device = bench.open()
    frames = device.frames()
    next(frames)
    bench.faults[LASER_OFF] = DeviceError("no answer")
    with pytest.raises(DeviceError, match="no answer"):
        device.close()
    steps = bench.after_streaming()
    assert (steps[:2], steps[-3:]) == (["laser off", "chip off"], ["supplies off", "close", "close"])
    assert not bench.module.laser_gate_open


def test_a_failed_opening_closes_both_links(bench):
    bench.faults[LASER_OFF] = DeviceError("no answer")
    with pytest.raises(DeviceError, match="no answer"):
        bench.open()
    assert bench.log == [LASER_OFF, ("close",), ("close",)]


def test_a_half_written_configuration_is_never_started(bench):
    device = bench.open()
    bench.faults["write_chip_block"] = DeviceError("no answer")
    with pytest.raises(DeviceError):
        device.configure(SMALL.replace(mode="histogram"))
    frame = next(device.frames())
    assert (frame.settings, frame.bands_arrived.all()) == (SMALL, True)


def test_an_ended_stream_says_so_and_leaves_its_successor_running(bench):
    device = bench.open()
    old, new = device.frames(), device.frames()
    next(old), next(new)
    with pytest.raises(DeviceError, match="was ended"):
        next(old)
    assert bench.module.laser_gate_open
    assert next(new).sequence == 1


def test_a_closed_device_touches_nothing(bench):
    with bench.open() as device:
        pass
    assert bench.steps()[-4:] == ["laser off", "supplies off", "close", "close"]
    bench.log.clear()
    device.close()
    with pytest.raises(DeviceError, match="closed"):
        next(device.frames())
    with pytest.raises(DeviceError, match="closed"):
        device.configure(SMALL)
    assert bench.log == []


@pytest.mark.parametrize(("sync", "hint"), [("master", "power and data link"), ("slave", "sync signal")])
def test_a_silent_chip_ends_the_stream(bench, sync, hint):
    frames = bench.open(SMALL.replace(sync=sync)).frames()
    next(frames)
    bench.module.control.write_chip(0x07, 0)
    with pytest.raises(DeviceError, match=hint):
        next(frames)
    assert not bench.module.laser_gate_open


def test_a_link_that_strips_the_info_packets_ends_the_stream(bench):
    def read(timeout_s):
        chunk = bench.module.data.read(timeout_s)
        return dataclasses.replace(chunk, data=chunk.data[:-80])

    bench.data.read = read
    with pytest.raises(DeviceError, match="info packets"):
        next(bench.open().frames(timeout_s=0.01))
    assert not bench.module.laser_gate_open


def test_frames_are_numbered_and_dated_at_the_rate_asked_for(bench):
    frames = list(islice(bench.open(SMALL.replace(frame_rate_hz=100)).frames(), 3))
    assert [(frame.sequence, frame.serial) for frame in frames] == [(n, bench.module.serial) for n in range(3)]
    assert np.diff(np.concatenate([frame.band_time_ns for frame in frames])) == pytest.approx(5e6, rel=0.01)
    assert frames[0].utc_offset_ns == bench.module.clock.utc_offset_ns()
    assert not np.shares_memory(frames[0].windows, frames[1].windows)


def test_one_device_finds_a_reflector_at_its_pixel_and_range_under_each_setting(bench):
    fixture, pixel, range_m = SimulatedFixture(bench.module), (97, 131), 20.0
    fixture.set_target("reflector", range_m)
    fixture.set_filter(0.01)
    fixture.aim(*pixel)
    device = bench.open()
    for changes in [
        {},
        {"echoes": 5, "info_packet": "line", "csi_frame": "image"},
        {"first_bin": 100, "bins": 200, "system_clock_mhz": 250},
        {"scan": "2d", "segments_per_roll": 1},
        {"mode": "histogram"},
        {"mode": "histogram", "first_bin": 50, "bins": 102, "wide_bins": True, "info_packet": "line"},
    ]:
        device.configure(SMALL.replace(**changes))
        frame = next(device.frames())
        assert frame.bands_arrived.all()
        if frame.settings.mode == "echo":
            row, col, echo, offset = np.unravel_index(frame.windows.argmax(), frame.windows.shape)
            peak = frame.window_start[row, col, echo] + offset
        else:
            row, col, offset = np.unravel_index(frame.histograms.argmax(), frame.histograms.shape)
            peak = frame.sampling.first_bin + offset
        assert (row, col) == pixel, changes
        # Uncalibrated, a unit reads up to about 20 ns late.
        assert 0 < peak * frame.sampling.bin_width_s * 1e9 - range_m / RANGE_M_PER_NS < 20, changes


def test_a_lamp_shows_at_its_pixel_in_grey_mode(bench):
    fixture = SimulatedFixture(bench.module)
    fixture.set_target("none", 0)
    fixture.set_shutter(True)
    fixture.aim(97, 131)
    frame = next(bench.open(SMALL.replace(mode="grey", laser_outputs=0)).frames())
    pixels = frame.counts.reshape(192, 3, 256, 3).sum(axis=(1, 3))
    assert np.unravel_index(pixels.argmax(), pixels.shape) == (97, 131)
