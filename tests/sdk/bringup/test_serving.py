import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ads6311
from ads6311.bringup.doctor import diagnose
from ads6311.bringup.serving import serve
from ads6311_core.errors import InputError
from ads6311_drivers.rig import Rig


def test_a_served_module_passes_the_doctor_and_gives_depth(tmp_path, calibration):
    with serve("stop-sign", tmp_path / "rig.toml") as served:
        rig = Rig.load(served.rig)
        with pytest.raises(ads6311.DeviceError, match="in use"), serve("child", served.rig):
            pass
        assert Rig.load(served.rig) == rig
        settings = rig.settings.replace(roi=ads6311.Roi(first_band=15, bands=2))
        report = diagnose(rig.replace(settings=settings))
        assert not served.module.laser_gate_open
        with ads6311.open(served.rig, settings=settings) as sensor:
            depth, truth = next(sensor.depth()), served.module.truth()
    assert report.passed, str(report)
    assert report["calibration"].verdict == report["column-order"].verdict == "pass"
    assert np.nanmedian(abs(depth.range_m - truth.range_m)[90:102]) < 0.1
    assert len(depth.points()) > 2000


def test_the_command_prints_its_ports_and_ends_cleanly_on_sigterm(tmp_path, calibration):
    command = [sys.executable, "-m", "ads6311", "sim", "serve", "child", "--rig", str(tmp_path / "rig.toml")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            ports = json.loads(server.stdout.readline())
            with Rig.load(tmp_path / "rig.toml").open_device() as device:
                assert (device.identity.board, device.identity.bus) == ("Demo4v3", "spi")
            assert Path(ports["uart_port"]).exists()
            server.send_signal(signal.SIGTERM)
            assert (server.wait(60), server.stdout.read()) == (0, "")
        finally:
            server.kill()
    assert not Path(ports["control_port"]).parent.exists()


def test_a_real_modules_rig_file_is_not_overwritten(tmp_path):
    (tmp_path / "rig.toml").write_text('serial = "A1234"')
    with pytest.raises(InputError, match="would be lost"), serve("child", tmp_path / "rig.toml"):
        pass
    assert (tmp_path / "rig.toml").read_text() == 'serial = "A1234"'
