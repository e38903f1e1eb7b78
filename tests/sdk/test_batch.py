import json
import os
import signal
import time

import distributed
import numpy as np
import pytest

import ads6311
from ads6311.batch import run_batch
from ads6311.batch.jobs import STATE
from ads6311.cli import main
from ads6311.convert import Conversion
from ads6311.recording import record

RAW = Conversion(method="none")
SMALL = ads6311.Settings(roi=ads6311.Roi(first_band=14, bands=2))


@pytest.fixture(scope="module")
def cluster():
    """A real scheduler and a worker process on loopback, which is replaced if it dies."""
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as it:
        yield it


@pytest.fixture(scope="module")
def frame():
    with ads6311.open("sim://child", settings=SMALL) as sensor:
        return next(iter(sensor))


@pytest.fixture
def inputs(tmp_path, frame):
    paths = [tmp_path / "in" / robot / "drive.npz" for robot in ("a", "b", "c")]
    for path in paths:
        path.parent.mkdir(parents=True)
        ads6311.save_frame(frame, path)
    return paths


def test_a_bad_file_is_reported_and_a_second_run_does_only_what_is_left(cluster, inputs, frame, tmp_path):
    def run(conversion=RAW):
        outcomes = run_batch(inputs, tmp_path / "out", conversion=conversion, scheduler=cluster.scheduler_address)
        return ["failed" if it.error else "resumed" if it.resumed else "done" for it in outcomes], outcomes

    inputs[1].write_bytes(inputs[1].read_bytes()[:1000])
    states, outcomes = run()
    assert states == ["done", "failed", "done"]
    assert str(inputs[1]) in outcomes[1].error
    with np.load(tmp_path / "out/c/drive.npz") as arrays:
        np.testing.assert_array_equal(arrays["range_m"][0], ads6311.Deglarer(None, "none")(frame).range_m)

    ads6311.save_frame(frame, inputs[1])
    (tmp_path / "out/c/drive.npz").unlink()
    assert run()[0] == ["resumed", "done", "done"]
    os.utime(inputs[0], (0, 0))
    assert run()[0] == ["done", "resumed", "resumed"]
    assert run(Conversion(method="none", pulses=7))[0] == ["done"] * 3


def test_a_killed_worker_loses_nothing_and_leaves_nothing(cluster, tmp_path):
    drafts, killed = tmp_path / STATE / "drafts", tmp_path / "killed"

    def die_once_while_writing(*_):
        if any(drafts.glob("*/.*.part")) and not killed.exists():
            killed.touch()
            os.kill(os.getpid(), signal.SIGKILL)

    class Unlucky(Conversion):
        def run(self, source, output, progress=None):
            return super().run(tmp_path / "drive.mcap", output, die_once_while_writing)

    with ads6311.open("sim://child", settings=SMALL) as sensor:
        record(sensor, tmp_path / "drive.mcap", 4, calibration=False)
    [outcome] = run_batch(
        ["sim://child"], tmp_path, conversion=Unlucky(method="none"), scheduler=cluster.scheduler_address
    )
    assert (killed.exists(), outcome.error, outcome.frames) == (True, None, 4)
    with np.load(*outcome.files) as arrays:
        assert arrays["sequence"].tolist() == list(range(4))
    assert not drafts.exists()


def test_an_input_that_kills_its_workers_fails_alone(cluster, inputs, tmp_path, monkeypatch):
    class Deadly(Conversion):
        def run(self, source, output, progress=None):
            if source.endswith("b/drive.npz"):
                time.sleep(0.2)  # until another waits behind it
                os.kill(os.getpid(), signal.SIGKILL)
            return super().run(source, output, progress)

    os.truncate(inputs[1], 10**6)  # the largest goes first
    monkeypatch.setattr(cluster.scheduler, "allowed_failures", 0)
    monkeypatch.setattr("ads6311.batch.cluster.MOST_DEATHS", 1)
    outcomes = run_batch(inputs, tmp_path, conversion=Deadly(method="none"), scheduler=cluster.scheduler_address)
    assert [outcome.frames for outcome in outcomes] == [1, 0, 1]
    assert "died" in outcomes[1].error


def test_the_command_starts_its_own_cluster_and_exits_1_if_an_input_failed(inputs, tmp_path, capsys):
    arguments = [inputs[0], tmp_path / "in/a/gone.mcap", "--output", tmp_path / "out", "--format", "png"]
    with pytest.raises(SystemExit) as stop:
        main(["batch", *map(str, arguments), "--method", "none", "--workers", "1", "--json"])
    report = json.loads(capsys.readouterr().out)
    assert (stop.value.code, report["done"], report["failed"]) == (1, 1, 1)
    assert report["inputs"][0]["files"] == [str(tmp_path / "out/drive.png")]


def test_one_inputs_depth_never_replaces_anothers_or_an_input(cluster, inputs, tmp_path):
    def run(path, output):
        return run_batch([path], output, conversion=RAW, scheduler=cluster.scheduler_address)[0]

    assert run(inputs[0], tmp_path / "out").error is None
    assert f"holds the depth of {inputs[0]}" in run(inputs[1], tmp_path / "out").error
    with pytest.raises(ads6311.InputError, match="would replace"):
        run(inputs[0], inputs[0].parent)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"format": "xyz"}, "no format"),
        ({"conversion": Conversion(method="best")}, "no method"),
        ({"conversion": Conversion(calibration="gone.cal")}, "gone.cal"),
        ({"scheduler": "127.0.0.1:1", "workers": 2}, "its own workers"),
    ],
)
def test_a_mistake_that_would_fail_every_input_is_refused_at_once(inputs, tmp_path, options, words):
    with pytest.raises(ads6311.InputError, match=words):
        run_batch(inputs, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
