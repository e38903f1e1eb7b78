import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from mcap.reader import make_reader
from mcap.records import Footer
from mcap.stream_reader import StreamReader

import ads6311
from ads6311.cli import main
from ads6311.recording import Recorder, Recording, record
from ads6311.sources.sensor import Sensor
from ads6311_drivers.device import Device
from ads6311_sim import VirtualModule
from ads6311_sim.clock import RealTimeClock

SMALL = ads6311.Settings(roi=ads6311.Roi(first_band=14, bands=4, first_segment=6, segments=4))
CHILD = f"""
import runpy, sys, time
from ads6311.recording import Recorder
from ads6311.sources.sensor import Sensor
from ads6311_drivers.device import Device
from ads6311_sim import VirtualModule
from ads6311_sim.clock import RealTimeClock
source = runpy.run_path({str(Path(__file__).with_name("conftest.py"))!r})["Made"](None)
"""


@pytest.mark.parametrize("mode", ["echo", "histogram", "grey"])
def test_frames_come_back_as_they_were(made, same, tmp_path, mode):
    source = made(2, mode)
    record(source, tmp_path / "a.mcap")
    with ads6311.open(tmp_path / "a.mcap") as recording:
        for replayed, original in zip(recording, source, strict=True):
            same(replayed, original)


def test_a_recording_deglares_bit_for_bit_as_it_did_live(calibration, tmp_path):
    with ads6311.open("sim://stop-sign") as sensor:
        sensor.pose = np.array([[0, -1, 0, 1], [1, 0, 0, 2], [0, 0, 1, 3], [0, 0, 0, 1.0]])
        with Recorder(sensor, tmp_path / "a.mcap") as recorder:
            live = next(sensor.depth())
            recorder.write(live.frame)
    with ads6311.open(tmp_path / "a.mcap") as recording:
        (replayed,) = recording.depth()
        assert recording.find_calibration() == calibration
    for name in ("range_m", "intensity", "confidence", "status"):
        assert getattr(replayed, name).tobytes() == getattr(live, name).tobytes()
    assert replayed.points().tobytes() == live.points().tobytes()


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with ads6311.open("sim://stop-sign", settings=SMALL.replace(frame_rate_hz=20)) as sensor:
        return record(sensor, tmp_path_factory.mktemp("live") / "a.mcap", seconds=1.175, calibration=False)


def test_seconds_count_on_the_sensors_clock_and_its_samples_are_kept(live):
    assert (live.frames, live.dropped) == (24, 0)
    with Recording(live.path) as recording:
        start_ns = recording[0].band_time_ns[0]
        assert [round((reading.time_ns - start_ns) / 1e9) for reading in recording.telemetry()] == [0, 1]
        assert all(reading.laser_on for reading in recording.telemetry())
        assert set(np.diff([sample.mcu_time_ms for sample in recording.imu()])) == {50}
        assert len(recording.imu()) >= 22
        assert recording.identity.board == "Demo4v3"


def test_slices_share_out_the_samples_and_can_be_recorded_anew(live, same, tmp_path):
    with Recording(live.path) as recording:
        assert recording[:10].imu() + recording[10:].imu() == recording.imu()
        assert 0 < len(recording[10:].imu()) < len(recording.imu())
        with Recording(record(recording[10:], tmp_path / "cut.mcap").path) as cut:
            assert (cut.imu(), cut.telemetry()) == (recording[10:].imu(), recording.telemetry()[1:])
            same(cut[0], recording[10])


def test_the_mcap_library_reads_it_as_compressed_and_indexed(live):
    with live.path.open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        assert {chunk.compression for chunk in reader.get_summary().chunk_indexes} == {"lz4"}
        assert reader.get_summary().statistics.channel_message_counts[1] == live.frames
        assert [each.name for each in reader.iter_metadata()] == ["ads6311.recording"]
        assert len(list(reader.iter_messages("/ads6311/frames"))) == live.frames
        schema, _, message = next(reader.iter_messages("/ads6311/imu"))
        assert json.loads(message.data).keys() == json.loads(schema.data)["properties"].keys()
        file.seek(0)
        assert isinstance([*StreamReader(file, validate_crcs=True).records][-1], Footer)


def test_an_existing_file_stays_unless_asked_and_until_a_frame_replaces_it(made, tmp_path):
    (path := tmp_path / "a.mcap").write_text("precious")
    with pytest.raises(ads6311.InputError, match=r"exists.*--overwrite"):
        record(made(1), path)
    with Recorder(made(1), path, overwrite=True):
        pass
    assert (path.read_text(), list(tmp_path.iterdir())) == ("precious", [path])
    record(made(3), path, overwrite=True)
    with Recording(path) as recording, pytest.raises(ads6311.InputError, match="replace an input"):
        assert len(recording) == 3
        record(recording, path, overwrite=True)


def test_another_units_calibration_is_refused_and_leaves_no_file(made, calibration, tmp_path):
    with pytest.raises(ads6311.CalibrationError, match="from unit 'A1'"):
        record(made(1), tmp_path / "a.mcap", calibration=calibration)
    assert not list(tmp_path.iterdir())


def test_a_source_that_fails_leaves_a_finished_recording(made, tmp_path):
    class Failing(made):
        def _frames(self):
            yield self.frame(0)
            raise ads6311.DeviceError("unplugged")

    with pytest.raises(ads6311.DeviceError):
        record(Failing(None), tmp_path / "a.mcap")
    with Recording(tmp_path / "a.mcap") as recording:
        assert (len(recording), recording.cut_short) == (1, False)


def test_an_event_stops_it(made, tmp_path):
    (stop := threading.Event()).set()
    assert record(made(None), tmp_path / "a.mcap", stop=stop).frames == 1


def test_a_killed_recorder_keeps_even_the_frames_that_no_other_followed(made, same, tmp_path, caplog):
    path = tmp_path / "a.mcap"
    code = CHILD + "r = Recorder(source, sys.argv[1])\nfor n in range(5): r.write(source.frame(n))\ntime.sleep(99)"

    def on_disk():
        try:
            with Recording(path) as recording:
                return len(recording)
        except ads6311.InputError:
            return 0

    with subprocess.Popen([sys.executable, "-c", code, path]) as child:
        try:
            while on_disk() < 5 and child.poll() is None:
                time.sleep(0.05)
        finally:
            child.kill()
    with Recording(path) as recording:
        assert (len(recording), recording.cut_short) == (5, True)
        same(recording[4], made(5).frame(4))
    assert "was cut short" in caplog.text


def test_frames_are_synced_to_the_disk_as_they_come_and_a_stuck_sync_holds_none_up(made, tmp_path, monkeypatch):
    path, source, synced, disk_back = tmp_path / "drive.mcap", made(3), queue.Queue(), threading.Event()

    def sync(_):
        if threading.current_thread().name.startswith("ads6311-sync") and path.stat().st_size > first_bytes:
            synced.put(path.read_bytes())
            disk_back.wait(30)

    monkeypatch.setattr("ads6311.recording.writer.FLUSH_S", 0.01)
    with Recorder(source, path, calibration=False) as recorder, contextlib.ExitStack() as afterwards:
        afterwards.callback(disk_back.set)
        first_bytes = path.stat().st_size
        monkeypatch.setattr(os, "fsync", sync)
        recorder.write(source.frame(0))
        (tmp_path / "cut.mcap").write_bytes(content := synced.get(timeout=10))
        recorder.write(source.frame(1))
        deadline_s = time.monotonic() + 10
        while path.stat().st_size == len(content):
            assert time.monotonic() < deadline_s
            time.sleep(0.005)
    with Recording(tmp_path / "cut.mcap") as cut:
        assert (len(cut), cut.cut_short) == (1, True)


def test_a_full_disk_is_reported_and_what_fitted_opens(tmp_path):
    pytest.importorskip("resource")
    code = CHILD + (
        "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2_500_000, 2_500_000))\n"
        "from ads6311.recording import record; record(source, sys.argv[1])"
    )
    child = subprocess.run([sys.executable, "-c", code, tmp_path / "a.mcap"], capture_output=True, text=True)
    assert "File too large. What was recorded until then can be replayed" in child.stderr.splitlines()[-1]
    with Recording(tmp_path / "a.mcap") as recording:
        assert recording.cut_short
        assert recording[-1].sequence == len(recording) - 1 > 80


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_command_with_a_finished_file(made, tmp_path, monkeypatch, capsys, number):
    class Signalling(made):
        def frame(self, index):
            if index == 3:
                signal.raise_signal(number)
            return super().frame(index)

    monkeypatch.setattr(ads6311, "open", lambda *_, **__: Signalling(None))
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["record", "rig.toml", "--output", str(tmp_path / "a.mcap"), "--json"])
    with Recording(tmp_path / "a.mcap") as recording:
        assert json.loads(capsys.readouterr().out)["frames"] == len(recording) == 4
        assert not recording.cut_short


def test_info_tells_of_a_recording_and_of_a_sensor(live, capsys):
    def info(*arguments):
        with pytest.raises(SystemExit, match=r"^0$"):
            main(["info", *map(str, arguments)])
        return capsys.readouterr().out

    facts = json.loads(info(live.path, "--json"))
    assert [facts[name] for name in ("frames", "mode", "dropped", "cut_short")] == [24, "echo", 0, False]
    assert facts["frame_rate_hz"] == pytest.approx(20, rel=0.02)
    assert "rows 84 to 107, columns 96 to 159" in info(live.path)
    assert json.loads(info("sim://stop-sign", "--json"))["telemetry"]["laser_on"] is False


def test_a_sensor_in_real_time_is_recorded_with_telemetry_even_if_it_has_no_uart(tmp_path):
    module = VirtualModule(clock=RealTimeClock())
    with Sensor(Device(module.control, module.data, module.clock, limits=module.limits), SMALL) as sensor:
        record(sensor, tmp_path / "a.mcap", frames=3, calibration=False)
        assert not sensor.telemetry().laser_on
    with Recording(tmp_path / "a.mcap") as recording:
        assert (len(recording), recording.telemetry()[0].pvdd_v, recording.imu()) == (3, 20, [])
