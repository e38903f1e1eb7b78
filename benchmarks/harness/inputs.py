"""The files that features.toml names. The scenes are drawn at random, so that nothing can be tuned to them."""

import dataclasses
import itertools
import os
import random
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import sqlalchemy as sa

import ads6311
from ads6311 import bringup, firmware
from ads6311.calibration.capture import capture
from ads6311.recording import Recorder
from ads6311.store import Measurement, Store, schema
from ads6311.store.address import locate
from ads6311.store.rows import to_row
from ads6311_drivers.spec.bootloader import MAX_IMAGE_BYTES
from ads6311_drivers.spec.wire import raw12_pair
from ads6311_sim import SimulatedFixture
from ads6311_sim.firmware import build_image
from harness.paced import TOP_RATES_HZ, render

SMALL_ROI = ads6311.Roi(first_band=14, bands=2, first_segment=7, segments=2)
MEASUREMENTS = [Measurement(name=f"figure {index}", value=index / 7, low=0, high=9) for index in range(12)]
FLEET = 16  # recordings


def prepare(seed: int) -> None:
    """Write them all to the working folder."""
    draw = random.Random(seed)
    for name, count in (("small.toml", 8), ("large.toml", 2000)):
        Path(name).write_text(yard(draw, count))
    with ads6311.open("sim://small.toml") as sensor:
        calibration, echoes = sensor.find_calibration(), list(itertools.islice(sensor, 10))
        calibration.save("unit.cal")
        ads6311.save_frame(echoes[0], "echo.npz")
        for count in (1, 10, 100, 300):
            repeat(sensor, echoes, count, f"echo-{count}.mcap")
        sensor.configure(ads6311.Settings(mode="histogram"))
        ads6311.save_frame(histogram := next(iter(sensor)), "histogram.npz")
        repeat(sensor, [histogram], 10, "histogram-10.mcap")
        sensor.configure(ads6311.Settings(mode="grey"))
        next(iter(sensor)).counts.tofile("GrayImage.raw")
        sensor.configure(ads6311.Settings(roi=SMALL_ROI))
        repeat(sensor, list(itertools.islice(sensor, 20)), 10_000, "roi-10000.mcap")
    with ads6311.SimulatedSensor() as sensor:
        capture(sensor.device, SimulatedFixture(sensor.module), sensor.lens).save("captures")
    for count in (2, FLEET):
        Path(f"fleet-{count}").mkdir()
        for number in range(count):
            os.link("echo-100.mcap" if count == FLEET else "echo-1.mcap", f"fleet-{count}/{number}.mcap")
    write_dumps(histogram)
    for count in (10, 10_000):
        store = Store(f"store-{count}.sqlite")
        store.add(calibration)
        fill_store(f"store-{count}.sqlite", calibration, count)
    Path("small.bin").write_bytes(build_image("1.7.0"))
    Path("large.bin").write_bytes(build_image("1.7.0", length=MAX_IMAGE_BYTES))
    with firmware.connect("sim://stop-sign") as module:
        firmware.save_backup(module, "unit.flash")
    with bringup.connect("sim://small.toml", transcript="bench.jsonl", data=True) as device:
        next(device.frames())
    Path("test_child.py").write_text(
        "import pytest\nfrom ads6311.testing import assert_seen\n\n@pytest.mark.ads6311_scene('child')\n"
        "def test_the_child_is_seen(sensor, truth):\n    assert_seen(next(sensor.depth()), 'child', truth)\n"
    )


def yard(draw: random.Random, count: int) -> str:
    """A scene file: a robot drives at two signs, two cones, two people in vests and some boxes."""
    kinds = ['"sign"', '"cone"', '"person"\nvest = true'] * 2 + ['"box"\nsize_m = [0.3, 0.3, 0.3]'] * (count - 6)
    text = f"sunlight_lux = {draw.uniform(100, 4000)}\n[sensor]\nvelocity_m_s = [1, 0]\n[[objects]]\nkind = 'plane'\n"
    for kind in kinds:
        text += f"[[objects]]\nkind = {kind}\nposition_m = [{draw.uniform(3, 12)}, {draw.uniform(-4, 4)}]\n"
    return text


def repeat(sensor: ads6311.Sensor, frames: Sequence[ads6311.Frame], count: int, path: str) -> None:
    """A recording of these frames over and over, with times that go on."""
    with Recorder(sensor, path, imu_period_ms=None) as recorder:
        for index, frame in zip(range(count), itertools.cycle(frames), strict=False):
            times_ns = frames[0].band_time_ns + index * 10**9 // TOP_RATES_HZ["echo"]
            recorder.write(dataclasses.replace(frame, sequence=index, band_time_ns=times_ns))


def write_dumps(frame: ads6311.HistogramFrame) -> None:
    decimal = np.array([f"{count} ".encode() for count in range(4096)])
    with Path("histogram.txt").open("wb") as file:
        file.writelines(_lines(decimal[row]) for row in frame.histograms)

    wire, rolls = (settings := ads6311.Settings()).wire, render(settings, ["small.toml"], 4)
    rolls[: wire.rolls].tofile("payloads-1.raw")
    np.concatenate([rolls] * 10).tofile("payloads-40.raw")

    hexadecimal = np.array([f"{word:02x} ".encode() for word in range(4096)])

    def packets(kind: int, size: int, words: np.ndarray) -> bytes:
        heads = [[kind | (1 - index % 2) << 6, size % 256, size // 256, 0] for index in range(len(words))]
        return _lines(hexadecimal[np.c_[heads, words]])

    Path("grabber").mkdir()
    for index, roll in enumerate(rolls.astype(np.uint16)):
        pairs = np.stack(raw12_pair(*roll[: wire.payload_bytes].reshape(-1, 3).T), axis=1)
        image = packets(0x2C, wire.packet_bytes, pairs.reshape(-1, wire.packet_words))
        info = packets(0x30, wire.info_bytes, roll[wire.payload_bytes :].reshape(2, -1))
        Path(f"grabber/capture-{index}-0.txt").write_bytes(image + info)


def _lines(words: np.ndarray) -> bytes:
    return np.c_[words, np.full(len(words), b"\r\n")].tobytes().replace(b"\0", b"")


def fill_store(url: str, calibration: ads6311.Calibration, count: int) -> None:
    """Add one revision, and copies of its row for serials U000000 and on, two revisions each."""
    row = to_row(Store(url).add(calibration, measurements=MEASUREMENTS))
    with sa.create_engine(locate(url).url, poolclass=sa.NullPool).begin() as connection:
        for first in range(0, count, 5000):
            keys = ({"serial": f"U{n // 2:06}", "revision": n % 2 + 1} for n in range(first, min(first + 5000, count)))
            connection.execute(schema.revisions.insert(), [schema.seal(row | key) for key in keys])
