"""Recording, replay, seeking and loading dumps, on simulated frames. Exits 1 if a target is missed."""

import dataclasses
import itertools
import multiprocessing
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Generator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from harness.paced import render

import ads6311
from ads6311.recording import Recording, record
from ads6311.sources.sensor import Sensor
from ads6311_drivers.clock import SystemClock
from ads6311_drivers.device import Device
from ads6311_drivers.links import Chunk
from ads6311_drivers.wire import ROLL_IDS, SHORT_INFO_BYTES, WireFormat

TOP_RATE_HZ, LIVE_S = 67, 5
SEEK_FRAMES, MEMORY_FRAMES = 10_000, 60
SMALL = ads6311.Settings(roi=ads6311.Roi(first_band=14, bands=2, first_segment=7, segments=2))


class PacedLink:
    """A data link that sends rendered rolls at the chip's top rate, whether or not anyone keeps up."""

    def __init__(self, settings: ads6311.Settings) -> None:
        self._rolls = render(settings, images=4)
        self._roll_s = 1 / TOP_RATE_HZ / settings.wire.rolls

    def start(self, wire: WireFormat) -> None:
        self._began_s, self._sent = time.monotonic(), 0

    def read(self, timeout_s: float) -> Chunk:
        if (wait_s := self._began_s + self._sent * self._roll_s - time.monotonic()) > 0:
            time.sleep(wait_s)
        roll = self._rolls[self._sent % len(self._rolls)]
        roll[-2 * SHORT_INFO_BYTES :].reshape(2, -1)[:, :2] = divmod(self._sent % ROLL_IDS, 256)[::-1]
        self._sent += 1
        return Chunk(roll, time.monotonic_ns(), aligned=True)

    def stop(self) -> None: ...

    def close(self) -> None: ...


class Repeated(ads6311.Source):
    """A few simulated frames over and over, with times that go on."""

    def __init__(self, settings: ads6311.Settings, distinct: int) -> None:
        with ads6311.open("sim://stop-sign", settings=settings) as sensor:
            self._kept = list(itertools.islice(sensor, distinct))

    def _frames(self) -> Generator[ads6311.Frame, None, None]:
        for index, frame in enumerate(itertools.cycle(self._kept)):
            times_ns = self._kept[0].band_time_ns + index * 10**9 // TOP_RATE_HZ
            yield dataclasses.replace(frame, sequence=index, band_time_ns=times_ns)


def timed_s(work: Callable[[], object]) -> float:
    began_s = time.perf_counter()
    work()
    return time.perf_counter() - began_s


def replay(path: Path) -> None:
    with ads6311.open(path) as source:
        for _ in source:
            pass


def slowest_seek_s(path: Path) -> float:
    """Opening the file is counted too."""

    def seek(index: int) -> None:
        with Recording(path) as recording:
            recording.seek(time_s=(index - 0.5) / TOP_RATE_HZ)
            assert next(iter(recording)).sequence == index

    indices = np.random.default_rng(0).integers(SEEK_FRAMES, size=20).tolist()
    return max(timed_s(lambda index=index: seek(index)) for index in indices)


def peak_mb(source: Repeated, path: Path, frames: int) -> float:
    """Of a new process that records and then replays."""
    replay(record(source, path, frames, overwrite=True, calibration=False).path)
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def write_dump(path: Path) -> None:
    with ads6311.open("sim://stop-sign?mode=histogram") as sensor:
        histograms = next(iter(sensor)).histograms
    words = np.array([f"{count} ".encode() for count in range(4096)])
    with path.open("wb") as file:
        for row in histograms:
            lines = np.concatenate([words[row], np.full((len(row), 1), b"\r\n")], axis=1)
            file.write(lines.tobytes().replace(b"\0", b""))


def measure(folder: Path) -> Generator[tuple[str, float, str, bool], None, None]:
    """Each figure's name, its value, its target or baseline, and whether it is met."""
    settings, path = ads6311.Settings(), folder / "drive.mcap"
    with Sensor(Device(None, PacedLink(settings), SystemClock(), settings=settings), None) as sensor:
        began_s = time.process_time()
        done = record(sensor, path, frames=TOP_RATE_HZ * LIVE_S, calibration=False)
    cpu_ms, rate_hz = (time.process_time() - began_s) / done.frames * 1000, (done.frames - 1) / done.duration_s
    yield "recorded, frames a second", rate_hz, f"target {TOP_RATE_HZ}", round(rate_hz) >= TOP_RATE_HZ
    yield "  dropped", done.dropped, "target 0", not done.dropped
    yield "  CPU with decoding, ms a frame", cpu_ms, "", True
    yield "  MB a frame", done.size_bytes / done.frames / 1e6, "4.1 unpacked", True
    rate_hz = done.frames / statistics.median(timed_s(lambda: replay(path)) for _ in range(3))
    yield "replayed, frames a second", rate_hz, "target 150", rate_hz >= 150

    record(Repeated(SMALL, 50), path, SEEK_FRAMES, overwrite=True, calibration=False)
    seek_ms = slowest_seek_s(path) * 1000
    yield "open and seek in 10,000 frames, ms", seek_ms, "target 100", seek_ms <= 100

    source, peaks_mb = Repeated(settings, 2), []
    for frames in (MEMORY_FRAMES, 10 * MEMORY_FRAMES):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            peaks_mb.append(process.submit(peak_mb, source, path, frames).result())
    path.unlink()
    short_mb, long_mb = peaks_mb
    yield "memory, ten times as long, MB", long_mb, f"target {short_mb:.0f} + 5 %", long_mb <= 1.05 * short_mb

    write_dump(dump := folder / "1.txt")
    load_s = statistics.median(timed_s(lambda: replay(dump)) for _ in range(3))
    baseline_s = timed_s(lambda: np.loadtxt(dump, np.uint16))
    yield "histogram text dump, s", load_s, f"target 1; numpy.loadtxt {baseline_s:.2f}", load_s <= 1


def main() -> int:
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        for name, value, beside, met in measure(Path(folder)):
            print(f"{name:36}{value:8.2f}  {beside}{'  MISSED' * (not met)}", flush=True)
            missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
