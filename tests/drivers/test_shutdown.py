"""Real signals, to real processes that stream from a simulated module in real time."""

import os
import queue
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import ads6311
from ads6311_drivers.rig import Rig
from ads6311_drivers.spec.mcu_registers import HEARTBEAT_S, Register

PATIENCE_S = 60


class Applications:
    def __init__(self):
        self.process = subprocess.Popen(
            [sys.executable, Path(__file__).with_name("applications.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        self.lines, self.running = queue.Queue(), False
        threading.Thread(target=lambda: list(map(self.lines.put, self.process.stdout)), daemon=True).start()

    def send(self, line=""):
        self.process.stdin.write(f"{line}\n".encode())

    def hear(self):
        line = self.lines.get(timeout=PATIENCE_S).decode().strip()
        self.running = not line.startswith("exit")
        return line

    def start(self, name, wired):
        self.running = True
        self.send(f"{name} {wired.path}")
        word, pid = self.hear().split()
        assert word == "streaming" and wired.module.mcu.firing
        wired.writes.clear()
        return int(pid)


@pytest.fixture(scope="module")
def started():
    yield (started := [])
    for applications in started:
        os.killpg(applications.process.pid, signal.SIGKILL)  # its own session
        applications.process.wait()


@pytest.fixture
def applications(started):
    """Shared, unless a test that failed has left one of them running."""
    if not started or started[-1].running:
        started.append(Applications())
    return started[-1]


def went_off_first(wired):
    return wired.writes[0] == (Register.LASER_ENABLE, 0) and not wired.module.laser_gate_open


@pytest.mark.parametrize(
    ("name", "number"), [("stuck", signal.SIGTERM), ("stream", signal.SIGHUP), ("in_thread", signal.SIGTERM)]
)
def test_a_fatal_signal_turns_the_laser_off_and_then_kills_as_it_would_have(applications, wired, name, number):
    os.kill(applications.start(name, wired), number)
    assert applications.hear() == f"exit {-number}"
    assert went_off_first(wired)
    assert wired.writes[-1] == (Register.SUPPLIES, 0)


@pytest.mark.parametrize(
    ("name", "number", "afterwards"),
    [
        ("catches_ctrl_c", signal.SIGINT, []),
        ("own_handler", signal.SIGTERM, ["ended", "restored"]),
        ("own_handler_and_thread", signal.SIGTERM, []),
    ],
)
def test_the_laser_is_off_before_the_application_hears_of_a_signal(applications, wired, name, number, afterwards):
    os.kill(applications.start(name, wired), number)
    assert applications.hear() == "handler"
    assert went_off_first(wired)
    applications.send()
    assert [applications.hear() for _ in range(len(afterwards) + 1)] == [*afterwards, "exit 0"]


@pytest.mark.parametrize(("name", "status"), [("exits", 0), ("raises", 1)])
def test_the_laser_goes_off_when_the_interpreter_exits(applications, wired, name, status):
    applications.start(name, wired)
    applications.send()
    assert applications.hear() == f"exit {status}"
    assert went_off_first(wired)


def test_children_leave_the_laser_alone_and_after_sigkill_the_heartbeat_turns_it_off(applications, wired):
    pid = applications.start("forks", wired)
    assert applications.hear() == "forked"
    assert wired.writes == [] and wired.module.mcu.firing
    with pytest.raises(ads6311.DeviceError, match="another process"):
        ads6311.open(wired.path)

    os.kill(pid, signal.SIGKILL)
    assert applications.hear() == f"exit {-signal.SIGKILL}"
    assert wired.writes == [] and wired.module.mcu.firing
    time.sleep(0.5)  # in which the orphan must not feed the heartbeat. The rest of the wait is skipped
    wired.module.clock.monotonic_ns = lambda: time.monotonic_ns() + round((HEARTBEAT_S - 0.25) * 1e9)
    assert not wired.module.laser_gate_open
    Rig.load(wired.path).open_device().close()


def test_a_signal_in_the_middle_of_a_transfer_waits_for_its_end(bench):
    def read_mcu(address):
        del bench.control.read_mcu
        signal.raise_signal(signal.SIGTERM)
        heard.append("transfer done")
        return bench.module.control.read_mcu(address)

    heard = []
    previous = signal.signal(signal.SIGTERM, lambda *_: heard.append(bench.module.laser_gate_open))
    try:
        next(_frames := (device := bench.open()).frames())
        bench.control.read_mcu = read_mcu
        device.telemetry()
    finally:
        signal.signal(signal.SIGTERM, previous)
    assert heard == ["transfer done", False]
