import threading
import time
from itertools import islice

import numpy as np
import pytest

import ads6311
from ads6311_core.errors import DeviceError, FaultError
from ads6311_drivers.frames import Frame
from ads6311_drivers.settings.model import Roi, Settings
from ads6311_drivers.spec.mcu_registers import Register
from ads6311_drivers.streaming import FrameQueue, Streaming
from ads6311_sim.clock import RealTimeClock

SLOW = Settings(roi=Roi(first_band=15, bands=2, first_segment=7, segments=1), frame_rate_hz=50)


def wait_until(condition):
    deadline_s = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.005)


def all_counted(frames):
    return np.cumsum([1 + frame.dropped_before for frame in frames]).tolist() == [1 + f.sequence for f in frames]


@pytest.mark.parametrize(
    ("name", "options", "reconnections"),
    [
        ("bit-errors", {"count": 3}, 0),
        ("lost-roll", {"count": 5}, 0),
        ("short-transfer", {"count": 3}, 0),
        ("stall", {"duration_s": 1}, 0),
        ("stall", {"duration_s": 3}, 1),
        ("unplug", {"link": "data"}, 1),
        ("unplug", {"link": "control"}, 1),
        ("unplug", {"duration_s": 4}, 1),  # the heartbeat runs out meanwhile
    ],
)
def test_a_stream_outlasts_trouble_on_its_links_and_counts_what_it_cost(bench, name, options, reconnections):
    device = bench.open(SLOW, reopen=bench.reopen)
    stream = device.frames()
    frames = [next(stream)]
    bench.module.inject(name, **options)
    frames += islice(stream, 8)
    assert frames[-1].bands_arrived.all() and bench.module.mcu.firing
    assert all_counted(frames)
    counts = device.statistics
    assert (counts.frames, counts.dropped, counts.reconnections) == (9, frames[-1].sequence - 8, reconnections)
    assert counts.incomplete == sum(not frame.bands_arrived.all() for frame in frames)
    if reconnections:
        assert counts.dropped == pytest.approx(50 * options.get("duration_s", 0.5), abs=60) and counts.dropped
        assert bench.log.count(next(call for call in bench.log if call[0] == "write_chip_block")) >= 2


def test_a_stall_that_is_not_reconnected_is_a_public_error(bench):
    next(frames := bench.open(SLOW).frames())
    bench.module.inject("stall", duration_s=None)
    with pytest.raises(ads6311.StallError, match="sent no roll"):
        next(frames)


@pytest.mark.parametrize(("name", "message"), [("unplug", "is unplugged"), ("stall", "sent no roll")])
def test_a_link_that_stays_lost_ends_the_stream_with_the_laser_off(bench, name, message):
    clock, frames = bench.module.clock, bench.open(SLOW, reopen=bench.reopen).frames()
    next(frames)
    bench.module.inject(name, duration_s=None)
    lost_ns = clock.monotonic_ns()
    with pytest.raises(DeviceError, match=f"did not come back within 5 s.*{message}"):
        next(frames)
    assert clock.monotonic_ns() - lost_ns < 10e9
    assert not bench.module.laser_gate_open


@pytest.mark.parametrize("name", ["mcu-reset", "laser-fault"])
def test_a_fault_while_unplugged_is_not_papered_over_by_reconnecting(bench, name):
    frames = bench.open(SLOW, reopen=bench.reopen).frames()
    next(frames)
    bench.module.inject("unplug")
    bench.module.inject(name, after_s=0.2)
    bench.log.clear()
    with pytest.raises(FaultError):
        next(frames)
    assert "laser on" not in bench.steps() and not bench.module.laser_gate_open


def test_a_link_that_is_out_when_a_stream_starts_is_waited_for(bench):
    device = bench.open(SLOW, reopen=bench.reopen)
    bench.module.inject("unplug")
    frame = next(device.frames())
    assert (frame.sequence, frame.bands_arrived.all()) == (0, True)


def test_an_interrupted_stream_ends_quietly_and_the_next_one_runs(bench):
    device = bench.open(SLOW)
    next(frames := device.frames())
    device.interrupt()
    assert not bench.module.laser_gate_open
    assert list(frames) == []
    assert next(device.frames()).sequence == 0


def numbered(queue, numbers):
    for number in numbers:
        queue.put(Frame(sampling=SLOW.sampling, sequence=number))


def test_the_queue_passes_a_burst_on_in_order():
    numbered(queue := FrameQueue(3, max_lag_s=1e3), range(3))
    assert [queue.get(0).sequence for _ in range(3)] == [0, 1, 2]
    assert queue.get(0.001) is None


def test_a_full_queue_gives_the_newest_and_then_keeps_order_again():
    numbered(queue := FrameQueue(3, max_lag_s=1e3), range(5))
    assert queue.get(0).sequence == 4
    numbered(queue, [5, 6])
    assert [queue.get(0).sequence for _ in range(2)] == [5, 6]


def test_frames_that_waited_too_long_give_way_to_the_newest():
    numbered(queue := FrameQueue(8, max_lag_s=0.01), range(3))
    time.sleep(0.02)
    assert (queue.get(0).sequence, queue.get(0)) == (2, None)


@pytest.fixture
def live(make_bench):
    """A bench in real time, and its device."""

    def live(**options):
        bench = make_bench(clock=RealTimeClock(), **options)
        return bench, bench.open(SLOW, reopen=bench.reopen, streaming=Streaming(timeout_s=120))

    return live


def zones_read(bench):
    return sum(call[0] == "read" for call in list(bench.log))


def test_a_slow_consumer_gets_the_newest_frame(live):
    bench, device = live()
    stream = device.frames()
    frames = [next(stream)]
    read = zones_read(bench)
    wait_until(lambda: zones_read(bench) > read + 24)
    frames.append(next(stream))
    assert frames[1].sequence >= read // 2 + 10
    assert all_counted(frames) and device.statistics.dropped == frames[1].sequence - 1


def test_a_fault_turns_the_laser_off_while_the_consumer_is_stuck(live):
    bench, device = live()
    next(frames := device.frames())
    bench.module.inject("overheat")
    wait_until(lambda: device.fault)
    assert not bench.module.laser_gate_open
    with pytest.raises(FaultError, match="temperature"):
        list(frames)


def test_a_reset_closes_the_gate_while_nobody_streams(live):
    bench, device = live()
    bench.module.inject("mcu-reset")
    wait_until(lambda: device.fault)
    assert not bench.module.laser_gate_open


def test_a_supervisor_that_fails_takes_the_laser_with_it(live):
    bench, device = live()
    next(_frames := device.frames())
    bench.faults["read_mcu"] = OSError("a plugin's own error")
    wait_until(lambda: device.fault)
    assert "plugin's own" in device.fault and not bench.module.laser_gate_open


def test_closing_from_another_thread_frees_a_waiting_consumer_and_leaves_no_thread(live):
    before = {thread for thread in threading.enumerate() if thread.name.startswith("ads6311-")}
    bench, device = live()
    next(frames := device.frames())
    bench.module.inject("stall", duration_s=None)
    (closer := threading.Timer(0.05, device.close)).start()
    with pytest.raises(DeviceError, match="ended by close"):
        list(frames)
    closer.join()
    wait_until(lambda: {thread for thread in threading.enumerate() if thread.name.startswith("ads6311-")} <= before)
    assert not bench.module.laser_gate_open


def test_an_interrupt_does_not_wait_for_a_mute_link_and_the_laser_goes_off_once_it_answers(live):
    def read_mcu(address):
        stuck.set()
        assert answers.wait(60)
        return bench.module.control.read_mcu(address)

    (bench, device), stuck, answers = live(), threading.Event(), threading.Event()
    next(frames := device.frames())
    bench.control.read_mcu = read_mcu
    assert stuck.wait(60)
    device.interrupt()
    frames.close()
    device.close()
    assert "close" not in bench.steps()
    bench.log.clear()
    answers.set()
    wait_until(lambda: bench.steps().count("close") == 2)
    assert bench.steps()[0] in ("laser off", "stop") and "laser off" in bench.steps()


def test_a_reset_that_the_supervisor_finds_during_power_up_leaves_nothing_half_set(make_bench):
    def read_mcu(address):
        if address == Register.PVDD_MEASURED:
            del bench.control.read_mcu
            bench.module.inject("mcu-reset")
            device._controller.supervise(now=True)
        return bench.module.control.read_mcu(address)

    bench = make_bench(board="Mova")  # whose supplies come back by themselves
    device, bench.control.read_mcu = bench.open(None), read_mcu
    with pytest.raises(FaultError, match="reset"):
        device.power_up()
    device.restart()
    assert (bench.module.mcu.exposure_limit_us, device.telemetry().pvdd_v) == (3850, 20)


def test_two_modules_stream_at_once_and_ones_fault_spares_the_other(live):
    (left, first), (right, second) = live(unit=0), live(unit=1)
    ours, theirs = first.frames(), second.frames()
    assert [next(ours).serial, next(theirs).serial] == ["SIM-0000", "SIM-0001"]
    assert left.module.mcu.firing and right.module.mcu.firing
    left.module.inject("laser-fault")
    wait_until(lambda: first.fault)
    assert len(list(islice(theirs, 3))) == 3 and right.module.mcu.firing
