import dataclasses
import json
import signal
import socket
import subprocess
import sys
import time
import urllib.request
import weakref

import pytest

import ads6311
from ads6311.viewer import Viewer


def shown(viewer):
    snapshot = viewer._board.state.snapshot
    return snapshot and snapshot.frame.sequence


def test_it_listens_on_loopback_prints_nothing_and_frees_its_port(capfd):
    with Viewer(port=0) as viewer:
        assert viewer.url.startswith("http://127.0.0.1:")
        assert viewer._server.get_host() == "127.0.0.1"
        port = viewer._server.get_port()
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(viewer.url) as page:
            assert page.status == 200

    socket.create_server(("127.0.0.1", port)).close()
    assert capfd.readouterr() == ("", "")
    with pytest.raises(ads6311.InputError, match="closed"):
        viewer.run()


def test_a_port_that_is_taken_is_passed_over():
    with socket.create_server(("127.0.0.1", 0)) as taken, Viewer(port=taken.getsockname()[1]) as viewer:
        assert viewer._server.get_port() > taken.getsockname()[1]


@pytest.mark.parametrize(("options", "cause"), [({"port": 70000}, "no port"), ({"host": "x" * 64}, "cannot listen")])
def test_a_bad_address_is_refused(options, cause):
    with pytest.raises(ads6311.InputError, match=cause):
        Viewer(**options)


def test_the_slow_reference_method_is_refused_for_a_sensor():
    with ads6311.open("sim://stop-sign") as sensor, pytest.raises(ads6311.InputError, match="too slow"):
        Viewer(sensor, method="reference", port=0)


def test_pausing_a_sensor_turns_its_laser_off_and_telemetry_goes_on(running, until, bands, calibration):
    with ads6311.open("sim://stop-sign", settings=bands) as sensor:
        with running(sensor, calibration) as viewer:
            until(lambda: viewer.vitals.frames > 2)
            assert viewer.vitals.telemetry.laser_on
            viewer.pause()
            until(lambda: not viewer.vitals.telemetry.laser_on)
            frames = viewer.vitals.frames
            viewer.resume()
            until(lambda: viewer.vitals.frames > frames and viewer.vitals.telemetry.laser_on)
            with pytest.raises(ads6311.InputError, match="Record it"):
                viewer.seek(0)
        assert not sensor.telemetry().laser_on


def test_a_fault_ends_the_run_with_the_laser_off(bands):
    with ads6311.open("sim://stop-sign", settings=bands) as sensor, Viewer(sensor, method="none", port=0) as viewer:
        sensor.module.inject("mcu-reset", 0.05)
        with pytest.raises(ads6311.DeviceError):
            viewer.run()
        assert not sensor.telemetry().laser_on


def test_a_recording_seeks_plays_on_from_there_and_loops_no_faster_than_it_was_taken(running, until, drive):
    with ads6311.open(drive) as recording, running(recording) as viewer:
        for index in (11, 3):
            viewer.seek(index)
            until(lambda index=index: shown(viewer) == index and viewer._board.state.wanted is None)
        assert viewer.paused
        assert viewer.vitals.telemetry in recording.telemetry()
        with pytest.raises(ads6311.InputError, match="0 to 11"):
            viewer.seek(12)
        frames, began_s = viewer.vitals.frames, time.monotonic()
        viewer.resume()
        until(lambda: viewer.vitals.frames >= frames + 22)
        assert time.monotonic() - began_s >= recording.duration_s


def test_a_single_frame_stays_on_show(running, until, snapshot, tmp_path):
    ads6311.save_frame(snapshot.frame, tmp_path / "frame.npz")
    with ads6311.open(tmp_path / "frame.npz") as source, running(source, method="none") as viewer:
        until(lambda: viewer.paused)
        assert viewer.vitals.frames == 1


def test_a_missing_or_foreign_calibration_is_refused_with_no_browser(snapshot, calibration, tmp_path):
    ads6311.save_frame(dataclasses.replace(snapshot.frame, serial="another"), tmp_path / "frame.npz")
    with ads6311.open(tmp_path / "frame.npz") as source:
        with pytest.raises(ads6311.CalibrationError, match="needs this unit's"):
            Viewer(source, port=0)
        with pytest.raises(ads6311.CalibrationError, match="another"):
            Viewer(source, calibration, port=0)
    with (
        ads6311.open("sim://stop-sign?unit=1") as sensor,
        Viewer(sensor, calibration, port=0) as viewer,
        pytest.raises(ads6311.CalibrationError, match=sensor.serial),
    ):
        viewer.run()


def test_a_dump_is_asked_for_what_it_lacks_and_takes_its_bin_width_from_the_calibration(
    running, until, calibration, tmp_path
):
    (dump := tmp_path / "frame.txt").write_text(("0 " * 40 + "9 60 90 60 9" + " 0" * 627 + "\n") * 192 * 256)
    with ads6311.open(dump) as source, pytest.raises(ads6311.InputError, match="--bin-ns"):
        Viewer(source, method="none", port=0)
    with ads6311.open(dump, pulses=100) as source, running(source, calibration, method="none") as viewer:
        until(lambda: viewer.paused)
        assert viewer._board.state.snapshot.depth().range_m[96, 128] == pytest.approx(2.8, abs=0.3)
    dump.unlink()  # 66 MB


def test_show_keeps_only_the_newest_frame_counts_drops_and_holds_still_when_paused(snapshot, calibration):
    depth, kept = snapshot.depth(), weakref.WeakSet()
    with Viewer(calibration=calibration, port=0) as viewer:
        for sequence in range(20):
            frame = dataclasses.replace(depth.frame, sequence=sequence, dropped_before=2)
            kept.add(frame)
            viewer.show(dataclasses.replace(depth, frame=frame))
        viewer.pause()
        viewer.show(depth)

        assert [each.sequence for each in kept] == [shown(viewer)] == [19]
        assert (viewer.vitals.frames, viewer.vitals.dropped) == (20, 40)
        assert viewer._board.state.snapshot.ghosts().any()


COMMAND = """
import ads6311.cli, ads6311.viewer.board as board, ads6311.sources.sensor as sensors, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
post, close = board.Tally.post, sensors.Sensor.close
def posting(tally, *arguments, **changes):
    post(tally, *arguments, **changes)
    if tally._board.state.vitals.frames == 1:
        print("laser", tally._board.state.vitals.telemetry.laser_on, flush=True)
def closing(sensor):
    print("laser", sensor.telemetry().laser_on, flush=True)
    close(sensor)
board.Tally.post, sensors.Sensor.close = posting, closing
ads6311.cli.main("view sim://stop-sign --method none --port 0 --json".split())
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send SIGINT to one process")
def test_ctrl_c_ends_the_command_cleanly_with_the_laser_off():
    with subprocess.Popen([sys.executable, "-c", COMMAND], stdout=subprocess.PIPE, text=True) as command:
        try:
            assert json.loads(command.stdout.readline())["url"].startswith("http://127.0.0.1:")
            assert command.stdout.readline() == "laser True\n"
            command.send_signal(signal.SIGINT)
            assert command.communicate(timeout=60)[0] == "laser False\n"
            assert command.returncode == 0
        finally:
            command.kill()
