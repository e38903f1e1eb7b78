"""From wire bytes to points at the chip's top rate, as an application gets them. Exits 1 on a miss.

Full-size packets of every simulated scene in turn come through a FIFO, paced by another process on the same cores.
The host runs the whole driver with its laser supervision, `depth()` with its field watch, and `points()`.
Latency runs from when a frame's last byte was due until its points are there. Every frame counts, the first too.
"""

import argparse
import contextlib
import threading
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import numpy as np
from harness import finish, fresh, heading, peak_mb, row
from harness.paced import RATE_TOLERANCE, TOP_RATES_HZ, Pace, paced_rig, render

import ads6311
from ads6311.field import UnitWatch
from ads6311_core.jit.kernels import core_count
from ads6311_drivers.decode import Decoder
from ads6311_sim import SCENES

MOST_LATENCY_FRAMES = 2
MOST_MB = {"echo": 500, "histogram": 1000}
STAGES = {
    "decoding": (Decoder, "feed"),
    "de-glaring": (ads6311.Deglarer, "__call__"),
    "field watch": (UnitWatch, "__call__"),
    "points": (ads6311.DepthFrame, "points"),
}


@contextlib.contextmanager
def clocked(spent_s: Counter[str]) -> Iterator[None]:
    """Add the calling thread's CPU time in each stage to `spent_s`."""

    def wrap(stage: str, method):
        def wrapper(*arguments):
            began_s = time.thread_time()
            result = method(*arguments)
            spent_s[stage] += time.thread_time() - began_s
            return result

        return wrapper

    with contextlib.ExitStack() as patches:
        for stage, (owner, name) in STAGES.items():
            patches.enter_context(mock.patch.object(owner, name, wrap(stage, getattr(owner, name))))
        yield


def cpu_by_stage_s(spent_s: Counter[str]) -> Counter[str]:
    def threads_s(prefix: str) -> float:
        named = (each for each in threading.enumerate() if each.name.startswith(prefix))
        return sum(time.clock_gettime(time.pthread_getcpuclockid(each.ident)) for each in named)

    stages = Counter({"link": threads_s("ads6311-capture") - spent_s["decoding"], **spent_s})
    stages["de-glaring"] += threads_s("ads6311_")  # the kernels' pool
    stages["supervision, queue and the rest"] = time.process_time() - stages.total()
    return stages


def consume(rig: Path, pace: Pace, seconds: float, method: str) -> None:
    spent_s, times_s, latencies_s = Counter(dict.fromkeys(STAGES, 0.0)), [], []
    with clocked(spent_s), ads6311.open(rig) as sensor:
        for depth in sensor.depth(method=method):
            depth.points()
            latencies_s.append(pace.take(depth.frame))
            times_s.append(time.monotonic())
            if len(times_s) == 1:
                before_s, first = cpu_by_stage_s(spent_s), depth.frame.sequence
            elif times_s[-1] > times_s[0] + seconds:
                stages_s = cpu_by_stage_s(spent_s)
                break
    stages_s.subtract(before_s)
    counted, frames = sensor.counters, len(times_s) - 1
    rate_hz = frames / (times_s[-1] - times_s[0])
    if not pace.rate_hz:
        return row("top rate, unpaced", rate_hz, "frames/s")
    frame_ms = 1e3 / pace.rate_hz
    row("rate", rate_hz, "frames/s", least=pace.rate_hz * (1 - RATE_TOLERANCE), beside=f"the chip: {pace.rate_hz}")
    row("dropped or incomplete", counted.dropped + counted.incomplete, f"of {depth.frame.sequence + 1}", most=0)
    row("median latency", 1e3 * np.median(latencies_s), "ms", beside=f"a frame time: {frame_ms:.1f}")
    row("99th percentile of latency", 1e3 * np.quantile(latencies_s, 0.99), "ms", most=MOST_LATENCY_FRAMES * frame_ms)
    row("latency of the first frame", 1e3 * latencies_s[0], "ms")
    row("memory", peak_mb(), "MB", most=MOST_MB[sensor.settings.mode])
    sent = depth.frame.sequence - first  # a frame that is dropped has been read and decoded too
    each_s = {stage: cpu_s / (sent if stage in ("link", "decoding") else frames) for stage, cpu_s in stages_s.items()}
    row("CPU a frame", 1e3 * sum(each_s.values()), "ms", beside=f"all cores: {core_count() * frame_ms:.1f}")
    for stage, cpu_s in each_s.items():
        row(f"  {stage}", 1e3 * cpu_s, "ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=15, help="for each mode")
    parser.add_argument("--modes", nargs="+", choices=TOP_RATES_HZ, default=list(TOP_RATES_HZ))
    parser.add_argument("--scenes", nargs="+", default=list(SCENES))
    parser.add_argument("--method", default="default")
    options = parser.parse_args()
    for mode in options.modes:
        settings = ads6311.Settings(mode=mode)
        rolls = render(settings, options.scenes)
        heading(f"Live {mode} frames")
        for rate_hz, seconds in ((TOP_RATES_HZ[mode], options.seconds), (None, options.seconds / 5)):
            with paced_rig(mode, rolls, pace := Pace(settings.wire, rate_hz)) as rig:
                fresh(consume, rig, pace, seconds, options.method)
    finish()


if __name__ == "__main__":
    main()
