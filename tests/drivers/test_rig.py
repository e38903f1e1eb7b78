"""The rig file, and what `ads6311.open` makes of it."""

import contextlib
import os
import re
import threading
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

import ads6311
from ads6311.store import Store
from ads6311_core.errors import FaultError, LimitError
from ads6311_drivers.control.ownership import Claims
from ads6311_drivers.links.config import ByteStreamConfig
from ads6311_drivers.rig import Mount, Rig
from ads6311_drivers.settings.model import Roi, Settings
from ads6311_drivers.vendor.script import Script
from ads6311_sim import VirtualModule
from ads6311_sim.bridges.bench import Bench
from ads6311_sim.clock import RealTimeClock

SMALL = Settings(roi=Roi(first_band=15, bands=2, first_segment=7, segments=2))
RIG = """
serial = "A1"
hardware_version = "v4.0.4"
calibration = "unit.cal"

[control]
kind = "usb-iss"
port = "/dev/ttyACM0"
mcu_bus = "i2c"

[data]
kind = "byte-stream"
path = "frames.raw"

[limits]
pvdd_v = 20
vop_v = -22
max_pvdd_v = 24
max_vop_v = 25
max_exposure_us = 500
max_duty_cycle = 0.01
max_temperature_c = 70
"""


@pytest.fixture
def save(tmp_path):
    def save(text, encoding="utf-8"):
        (path := tmp_path / "rig.toml").write_text(text, encoding)
        return path

    return save


def save_script(folder, settings):
    text, blocks = Script.from_settings(settings).format("roi")
    (folder / "base.txt").write_text(text)
    for name, data in blocks.items():
        (folder / name).write_text("".join(f"{byte:02X}\n" for byte in data))


def test_a_rig_from_windows_loads_with_paths_from_its_own_folder(save, tmp_path):
    rig = Rig.load(save(RIG.replace("\n", "\r\n") + "[settings]\nroi = {bands = 4}", "utf-8-sig"))
    assert (rig.serial, rig.hardware_version, rig.settings.roi.bands) == ("A1", "4.0.4", 4)
    assert (rig.calibration, rig.data.path) == (tmp_path / "unit.cal", str(tmp_path / "frames.raw"))


def test_the_rigs_in_the_manual_load(save, tmp_path):
    save_script(tmp_path, SMALL)
    examples = re.findall(r"```toml\n(serial.*?)```", (Path(__file__).parents[2] / "docs/rig.md").read_text(), re.S)
    assert [Rig.load(save(text)).listen_only for text in examples] == [False, True]


def test_every_mistake_is_named_at_once(save):
    text = RIG.replace('serial = "A1"', "exposure = 3\ncolour = 1").replace("max_vop_v = 25\n", "")
    text = text.replace('"usb-iss"', '"usbiss"').replace("0.01", '"1%"') + "[settings]\nbins = 7\n[mount]\nz = 1"
    with pytest.raises(ads6311.InputError) as raised:
        Rig.load(save(text))
    for mistake in [
        "rig.toml",
        "no serial",
        r"exposure belongs under \[settings\]",
        "no 'colour'",
        r"\[control\] .*'usbiss'.*usb-iss",
        r"\[limits\] max_duty_cycle='1%'.*needs max_vop_v",
        r"\[settings\] .*bins",
        r"\[mount\] Mount has no 'z'",
    ]:
        raised.match(mistake)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("pvdd_v = 20", "pvdd_v = 20,5", "line 16"),
        ('"unit.cal"', r'"C:\units\a.cal"', "backslashes"),
        ('"unit.cal"', "3", "no file name"),
        ('"v4.0.4"', "4.0", "4.0.4"),
        ('"A1"', "17", "serial=17"),
        ("[control]", "[uart]", "UART link of kind"),
        ("[control]\nkind", "listen_only = true\n[control]\nkind", "register script"),
        ("[data]", '[uart]\nport = "/dev/ttyACM0"\n[data]', "same port"),
        ("calibration", "script", "unit.cal"),
        ("= 500", "= 399", "exposure of 400"),
        ('[control]\nkind = "usb-iss"\nport = "/dev/ttyACM0"\nmcu_bus = "i2c"', "", r"no \[control\]"),
        ("\n[data]", "#" * 1_000_000, "over 1 MB"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_names_its_cause(save, old, new, message):
    with pytest.raises(ads6311.InputError, match=message):
        ads6311.open(save(RIG.replace(old, new, 1)))


def test_a_script_gives_the_settings_and_is_held_to_the_limits(save, tmp_path):
    save_script(tmp_path, SMALL.replace(exposure=501))
    with pytest.raises(LimitError, match="exposure of 501"):
        Rig.load(save('script = "base.txt"' + RIG))
    settings = Rig.load(save('script = "base.txt"' + RIG + "[settings]\nexposure = 100")).settings
    assert (settings.roi, settings.exposure) == (SMALL.roi, 100)


def test_the_mount_turns_by_roll_then_pitch_then_yaw():
    assert Mount(pitch_deg=90).pose @ [1, 0, 0, 1] == pytest.approx([0, 0, -1, 1])
    assert Mount(roll_deg=90, yaw_deg=90, z_m=2).pose[:3] == pytest.approx(
        np.array([[0, 0, 1, 0], [1, 0, 0, 0], [0, 1, 0, 2]])
    )


@pytest.fixture
def listening(bench, save, tmp_path):
    """A listen-only rig over a file that holds three frames. Gives a way to open it, and those frames."""

    def read(timeout_s):
        chunks.append(bench.module.data.read(timeout_s))
        return chunks[-1]

    chunks, bench.data.read = [], read
    frames = list(islice(bench.open(SMALL).frames(), 3))
    (tmp_path / "frames.raw").write_bytes(b"".join(bytes(chunk.data) for chunk in chunks))
    save_script(tmp_path, SMALL)
    # The control port does not exist, so any use of it would fail.
    text = 'listen_only = true\nscript = "base.txt"' + RIG.replace("A1", "SIM-0000").replace("/dev", str(tmp_path))
    return lambda old="", new="", more="": ads6311.open(save(text.replace(old, new) + more)), frames


def test_a_listen_only_rig_decodes_by_its_script_and_touches_no_control_link(listening):
    open_rig, sent = listening
    with open_rig() as sensor:
        assert [frame.windows.tobytes() for frame in sensor] == [frame.windows.tobytes() for frame in sent]
        assert sensor.identity is None
        for use in (sensor.telemetry, sensor.restart, lambda: sensor.configure(SMALL.replace(bins=100))):
            with pytest.raises(ads6311.InputError, match="listen-only"):
                use()


def test_a_programs_settings_keep_the_facts_of_the_rigs_board(listening, tmp_path):
    listening[0](
        more="[settings]\nxclk_mhz = 25\npulse_width_ns = 3\nguesses = {echo_odd_column_first = false}"
    ).close()
    with ads6311.open(tmp_path / "rig.toml", settings=SMALL) as sensor:
        assert (sensor.settings.xclk_mhz, sensor.settings.guesses.echo_odd_column_first) == (25, False)


def test_a_fifo_is_listened_to_by_one_owner(listening, tmp_path):
    open_rig, sent = listening
    os.mkfifo(fifo := tmp_path / "fifo")
    with open_rig("frames.raw", "fifo", "[stream]\nmax_lag_s = 1e3") as sensor, fifo.open("wb", 0) as grabber:
        with pytest.raises(ads6311.DeviceError, match="in use"):
            open_rig("frames.raw", "fifo")
        (writer := threading.Thread(target=grabber.write, args=[(tmp_path / "frames.raw").read_bytes()])).start()
        assert [frame.windows.tobytes() for frame in islice(sensor, 3)] == [frame.windows.tobytes() for frame in sent]
        writer.join()
    open_rig("frames.raw", "fifo").close()


@pytest.mark.parametrize("noticed", [False, True])
def test_the_owner_of_a_served_module_that_has_gone_does_not_hold_the_next_one(noticed):
    def open_device(ports):
        limits, stream = ports.module.limits, {"reconnect_s": 0.2}
        links = {"control": ports.control, "uart": ports.uart, "data": ports.data}
        return Rig(serial="SIM-0000", limits=limits, settings=SMALL, stream=stream, **links).open_device()

    with Bench(VirtualModule(clock=RealTimeClock())) as ports:
        old = open_device(ports)
    try:
        if noticed:  # it then closes its ports, which frees their numbers under /dev/pts for the next module
            with pytest.raises(ads6311.DeviceError):
                next(old.frames())
        with Bench(VirtualModule(clock=RealTimeClock())) as ports, open_device(ports) as new:
            assert new.identity.board == "Demo4v3"
    finally:
        with contextlib.suppress(ads6311.DeviceError):
            old.close()


def test_a_node_is_owned_under_any_name_and_followed_when_it_comes_back_as_another(tmp_path, monkeypatch):
    monkeypatch.setattr("ads6311_drivers.control.ownership.LOCK_FOLDER", tmp_path)
    link, nodes = ByteStreamConfig(path=str(name := tmp_path / "by-id")), [tmp_path / "old", tmp_path / "new"]
    claims = Claims([link])
    for ours, free in (nodes, nodes[::-1]):
        name.unlink(missing_ok=True)
        name.symlink_to(ours)
        claims.open(link, object)
        Claims([ByteStreamConfig(path=str(free))]).close()
        for taken in (name, ours):
            with pytest.raises(ads6311.DeviceError, match="in use"):
                Claims([ByteStreamConfig(path=str(taken))])
    claims.close()
    Claims([link]).close()
    assert not list(tmp_path.glob("*.lock"))


def test_points_follow_the_rigs_lens_and_mount(listening):
    open_rig, lens = listening[0], "[lens]\nfx = 120\nfy = 120\ncx = 128\ncy = 96\n"
    with open_rig(more=lens) as plain, open_rig(more=lens + "[mount]\nyaw_deg = 90\nz_m = 1.5") as mounted:
        x, y, z = next(plain.depth(method="none")).points().T
        assert len(x) > 100
        assert next(mounted.depth(method="none")).points() == pytest.approx(np.stack([-y, x, z + 1.5], 1), abs=1e-4)
    with pytest.raises(ads6311.InputError, match=r"\[lens\].*fy"):
        open_rig(more="[lens]\nfx = 120")


def test_the_calibration_is_the_rigs_file_or_else_the_stores(listening, calibration, tmp_path, monkeypatch):
    open_rig = listening[0]
    monkeypatch.setenv("ADS6311_STORE", f"sqlite:///{tmp_path}/store.db")
    calibration.save(tmp_path / "unit.cal")
    with open_rig() as named, open_rig('calibration = "unit.cal"') as unnamed, open_rig("SIM-0000", "B2") as other:
        assert named.find_calibration() == calibration
        with pytest.raises(ads6311.CalibrationError, match="serial is 'B2'"):
            other.depth()
        with pytest.raises(ads6311.CalibrationError, match="needs this unit's calibration"):
            unnamed.depth()
        Store().add(calibration)
        assert unnamed.find_calibration() == calibration


def test_a_rig_streams_through_its_real_links_and_outlasts_an_unplugging(wired):
    with ads6311.open(wired.path) as sensor:
        assert (sensor.identity.board, sensor.telemetry().supplies) == ("Demo4v3", "on")
        sensor.start_imu(25)
        frames = iter(sensor)
        assert next(frames).measured.sum() == 12 * 32
        wired.module.inject("unplug", duration_s=0.1)
        samples = []
        while not (sensor.statistics.reconnections and samples):
            next(frames)
            samples = sensor.read_imu()
        sensor.configure(sensor.settings.replace(mode="histogram", frame_rate_hz=None, idle_us=20_000))
        frames = iter(sensor)
        assert isinstance(next(frames), ads6311.HistogramFrame)
        wired.module.inject("laser-fault")
        with pytest.raises(FaultError, match="overvoltage"):
            list(frames)
        assert not wired.module.laser_gate_open


def test_a_rig_without_limits_tells_of_itself_but_never_fires(wired):
    wired.path.write_text(re.sub(r"\[limits\][^[]*", "", wired.path.read_text()))
    with ads6311.open(wired.path) as sensor, pytest.raises(LimitError, match=r"\[limits\]"):
        assert sensor.identity.hardware_version == "4.0.4"
        next(iter(sensor))
    assert {(0x88, 1), (0xBD, 1)}.isdisjoint(wired.writes) and not wired.module.laser_gate_open


@pytest.mark.parametrize(("old", "new", "message"), [("/data", "/gone", "gone"), ("4.0.4", "4.2.0", "is for hardware")])
def test_a_failed_opening_closes_the_gate_and_frees_the_module(wired, old, new, message):
    text = wired.path.read_text()
    wired.path.write_text(text.replace(old, new))
    with pytest.raises(ads6311.DeviceError, match=message):
        ads6311.open(wired.path)
    assert not wired.module.laser_gate_open
    wired.path.write_text(text)
    Rig.load(wired.path).open_device().close()


def test_a_fault_in_a_simulators_address_strikes_the_stream():
    with ads6311.open("sim://child?defect=unplug&fault=overheat@1", settings=SMALL.replace(idle_us=40_000)) as sensor:
        with pytest.raises(FaultError, match="temperature"):
            list(islice(sensor, 50))
        assert sensor.statistics.reconnections == 1 and sensor.statistics.frames
