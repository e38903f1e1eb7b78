import contextlib
import itertools

import numpy as np
import pytest

from ads6311.bringup.connection import connect, replay
from ads6311_core.errors import FaultError, InputError
from ads6311_drivers.settings.model import Roi, Settings
from ads6311_drivers.transcripts.replay import ReplayError

SMALL = Settings(roi=Roi(first_band=15, bands=2, segments=1), idle_us=20_000)


def session(device, settings=SMALL, count=3):
    device.configure(settings)
    with contextlib.closing(device.frames()) as frames:
        return list(itertools.islice(frames, count))


@pytest.fixture
def logged(tmp_path):
    with connect("sim://stop-sign", transcript=tmp_path / "bus.jsonl", data=True) as device:
        return tmp_path / "bus.jsonl", session(device)


def test_a_transcript_replays_to_the_same_frames(logged):
    with replay(logged[0]) as device:
        frames = session(device)
    assert len(frames) == 3
    for frame, original in zip(frames, logged[1], strict=True):
        assert np.array_equal(frame.windows, original.windows)
        assert (frame.serial, frame.band_time_ns.tolist()) == (original.serial, original.band_time_ns.tolist())


def test_a_real_time_session_with_its_polling_replays(bench, tmp_path):
    with connect(bench.rig, transcript=tmp_path / "bus.jsonl", data=True) as device:
        first = session(device, count=1)[0]
    with replay(tmp_path / "bus.jsonl") as device:
        again = session(device, count=first.sequence + 1)[-1]
    assert again.measured.any()
    assert np.array_equal(first.windows, again.windows)


def test_a_fault_happens_again_in_the_replay(tmp_path):
    for opened in (
        lambda: connect("sim://stop-sign?fault=laser-fault@3", transcript=tmp_path / "bus.jsonl", data=True),
        lambda: replay(tmp_path / "bus.jsonl"),
    ):
        with opened() as device, pytest.raises(FaultError, match="overvoltage"):
            for _ in itertools.islice((device.configure(SMALL) or device).frames(), 200):
                pass


def test_another_write_or_a_missing_one_fails_the_replay_at_its_line(logged):
    with pytest.raises(ReplayError, match=r"line \d+: write_chip 0x1000 = 9001.* was due"), replay(logged[0]) as device:
        session(device, SMALL.replace(exposure=100))
    with pytest.raises(ReplayError, match=r"line \d+"), replay(logged[0]):
        pass


def test_a_transcript_is_never_overwritten_and_a_damaged_one_is_refused(logged):
    with pytest.raises(InputError, match="another name"), connect("sim://child", transcript=logged[0]):
        pass
    lines = logged[0].read_text().splitlines()
    logged[0].write_text("\n".join([*lines[:4], lines[4][:20]]))
    with pytest.raises(InputError, match="line 5"), replay(logged[0]):
        pass
