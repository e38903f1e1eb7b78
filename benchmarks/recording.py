"""Recording a module at the chip's top rate, and memory over a long recording. Exits 1 on a miss."""

import tempfile
from pathlib import Path

from harness import finish, fresh, heading, peak_mb, row, timed
from harness.paced import RATE_TOLERANCE, TOP_RATES_HZ, Pace, paced_rig, render

import ads6311
from ads6311.recording import Recording, record

SECONDS = 9
MOST_GROWTH = 1.05


def record_live(mode: str, path: Path) -> None:
    settings, top_hz, done = ads6311.Settings(mode=mode), TOP_RATES_HZ[mode], []
    rolls = render(settings, images=2)
    with paced_rig(mode, rolls, Pace(settings.wire, top_hz)) as rig, ads6311.open(rig) as sensor:
        cost = timed(lambda: done.append(record(sensor, path, frames=round(top_hz * SECONDS))))
    (summary,), counted = done, sensor.counters
    rate_hz = (summary.frames - 1) / summary.duration_s
    row(f"{mode} frames", rate_hz, "frames/s", least=top_hz * (1 - RATE_TOLERANCE), beside=f"the chip: {top_hz}")
    row("  dropped or incomplete", counted.dropped + counted.incomplete, most=0)
    row("  CPU a frame, with the link and decoding", 1e3 * cost.cpu_s / summary.frames, "ms")
    row("  size of a frame", summary.size_bytes / summary.frames / 1e6, "MB", beside=f"wire: {rolls.nbytes / 2e6:.1f}")


def copy_mb(path: Path, frames: int) -> float:
    record(path, path.with_stem("copy"), frames, overwrite=True)
    return peak_mb()


def main() -> None:
    heading("Recording")
    with tempfile.TemporaryDirectory() as folder:
        for mode in TOP_RATES_HZ:
            record_live(mode, Path(folder, f"{mode}.mcap"))
        with Recording(path := Path(folder, "echo.mcap")) as recording:
            count = len(recording)
        short_mb, long_mb = (fresh(copy_mb, path, frames) for frames in (count // 10, count))
    row("memory to copy ten times as many frames", long_mb, "MB", most=MOST_GROWTH * short_mb)
    finish()


if __name__ == "__main__":
    main()
