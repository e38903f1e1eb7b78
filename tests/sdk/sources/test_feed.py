import asyncio
import re
import runpy
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

import ads6311
from ads6311.sources.feed import ahead
from ads6311.sources.sensor import Sensor
from ads6311_drivers.device import Device
from ads6311_sim import VirtualModule
from ads6311_sim.clock import RealTimeClock

SMALL = ads6311.Settings(roi=ads6311.Roi(first_band=15, bands=2, first_segment=7, segments=1))
PATIENCE_S = 60


@pytest.fixture
def small():
    with ads6311.open("sim://stop-sign", settings=SMALL) as sensor:
        yield sensor


class Lossy(ads6311.Source):
    def _frames(self):
        for dropped, whole in ((0, True), (2, False), (1, True)):
            yield ads6311.Frame(sampling=SMALL.sampling, dropped_before=dropped, bands_arrived=np.array([whole]))


def test_ahead_makes_one_item_early_and_passes_errors_and_closing_on():
    made, second, closed = [], threading.Event(), []

    def items(count):
        try:
            for item in range(count):
                made.append(item)
                if item == 1:
                    second.set()
                yield item
            raise ads6311.InputError("damaged")
        finally:
            closed.append(count)

    early, failing = ahead(items(9)), ahead(items(1))
    assert next(early) == 0
    assert second.wait(PATIENCE_S)
    early.close()
    assert (made, closed) == ([0, 1], [9])
    assert next(failing) == 0
    with pytest.raises(ads6311.InputError, match="damaged"):
        next(failing)


def test_a_callback_gets_frames_in_order_and_may_stop_itself(small):
    seen, subscribed = [], threading.Event()

    def callback(frame):
        seen.append(frame.sequence)
        if len(seen) == 3:
            subscribed.wait()
            subscription.stop()

    subscription = small.subscribe(callback)
    subscribed.set()
    assert subscription.wait(PATIENCE_S)
    assert (seen, small.telemetry().laser_on) == ([0, 1, 2], False)


def test_a_callbacks_error_turns_the_laser_off_and_reaches_the_program(small, caplog):
    subscription = small.depth(method="none").subscribe(lambda depth: depth.range_m[999])
    with pytest.raises(IndexError):
        subscription.wait(PATIENCE_S)
    assert not small.telemetry().laser_on
    assert "callbacks have stopped" in caplog.text


def test_closing_the_source_ends_its_callbacks(small):
    called = threading.Event()
    subscription = small.subscribe(lambda frame: called.set())
    assert called.wait(PATIENCE_S)
    small.close()
    assert subscription.wait(0)


def test_async_for_gives_every_frame_and_leaves_the_event_loop_free():
    released = threading.Event()

    class Waiting(Lossy):
        def _frames(self):
            assert released.wait(PATIENCE_S)
            yield from super()._frames()

    async def main():
        asyncio.get_running_loop().call_later(0.01, released.set)
        return [frame.dropped_before async for frame in Waiting()]

    assert asyncio.run(main()) == [0, 2, 1]


@pytest.mark.parametrize("ending", ["break", "cancel"])
def test_leaving_an_async_for_turns_the_laser_off(small, ending):
    async def main():
        async for _ in small.depth(method="none"):
            assert small.telemetry().laser_on
            if ending == "break":
                break
            asyncio.current_task().cancel()

    try:
        asyncio.run(main())
    except asyncio.CancelledError:
        assert ending == "cancel"
    assert small.counters.frames and not small.telemetry().laser_on


def test_counters_add_up_frames_drops_and_lost_bands():
    list(source := Lossy())
    assert (source.counters.frames, source.counters.dropped, source.counters.incomplete) == (3, 3, 1)


def test_a_live_sensors_latency_runs_from_its_last_band():
    module = VirtualModule(clock=RealTimeClock())
    with Sensor(Device(module.control, module.data, module.clock, limits=module.limits), SMALL) as sensor:
        frames = sensor.depth(method="none")
        before_ns, depth, after_ns = time.monotonic_ns(), next(frames), time.monotonic_ns()
        arrived_ns, counters = depth.frame.band_time_ns.max(), sensor.counters
    assert before_ns < arrived_ns
    assert 0 < counters.latency_s == counters.max_latency_s <= (after_ns - arrived_ns) / 1e9


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("callback", r"(frame \d+: nearest surface at [\d.]+ m\n){3,}\d+ frames, 0 dropped, \d+ ms of latency\n"),
        ("async_depth", r"(frame [012]: [\d.]+ m straight ahead\n){3}"),
        ("record_and_replay", r"3 frames, [1-9] IMU samples, 0.07 s\nthe same as live: True\n"),
    ],
    ids=lambda value: value[:8],
)
def test_the_examples_run(calibration, name, printed, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [name])
    runpy.run_path(Path(__file__).parents[3] / f"examples/{name}.py")
    assert re.fullmatch(printed, capsys.readouterr().out)
