"""Against a controller on a pseudo-terminal that answers as Grbl 1.1's interface document describes."""

import os
import re
import select
import threading

import pytest

from ads6311.calibration import Lens
from ads6311.station import StationFault, grbl
from ads6311.station.fixtures import open_fixture
from ads6311_core.errors import InputError

tty = pytest.importorskip("tty")

LENS = Lens(fx=100, fy=100, cx=128, cy=96)
FILE = """
filters = [1.0, 0.1, 0.01, 0.0001]
[grbl]
port = "PORT"
pan = { letter = "X", zero = -90 }
tilt = { letter = "Y", zero = -60, scale = -1 }
wheel = { letter = "Z", zero = -1, scale = -30 }
rail = { letter = "A", zero = -3600, scale = 1000 }
[grbl.targets]
reflector = ["M3"]
wall = ["M5", "G53 G0 B-{mm}"]
"""


class Controller:
    """It starts locked. A move is only queued by its `ok`, and is done once a dwell has been answered."""

    def __init__(self):
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        self.port, self.greeting, self.answers = os.ttyname(self._slave), "Grbl 1.1h ['$' for help]", {}
        self.position, self.queued, self.lines, self.coolant, self.locked = {}, {}, [], False, True
        self.was_reset, self._done = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def close(self):
        self._done.set()
        self._thread.join()
        os.close(self._master)
        os.close(self._slave)

    def _serve(self):
        line = ""
        while not self._done.is_set():
            for character in (
                os.read(self._master, 256).decode() if select.select([self._master], [], [], 0.01)[0] else ""
            ):
                if character == "\x18":
                    self.coolant, self.queued, line = False, {}, ""
                    self._say("", self.greeting, "[MSG:'$H'|'$X' to unlock]")
                    self.was_reset.set()
                elif character in "\r\n":
                    self.lines.append(line)
                    self._say(*self._answer(line))
                    line = ""
                else:
                    line += character

    def _answer(self, line):
        if line[:2] in self.answers:
            return self.answers[line[:2]]
        words = re.findall(r"([A-Z])(-?[\d.]+)", line)
        if line == "$H":
            self.locked = False
            return ["ok"]
        if self.locked:
            return ["error:9"]
        if ("G", "4") in words:
            assert float(dict(words)["P"]) > 0
            self.position, self.queued = self.position | self.queued, {}
        self.coolant = {"M8": True, "M9": False}.get(line, self.coolant)
        self.queued |= {letter: float(value) for letter, value in words if letter in "XYZAB"}
        return ["<Idle|MPos:0.000,0.000,0.000|FS:0,0>", ">G54:ok", "ok"]

    def _say(self, *lines):
        os.write(self._master, "".join(f"{line}\r\n" for line in lines).encode())


@pytest.fixture
def controller():
    yield (made := Controller())
    made.close()


@pytest.fixture
def connect(controller, tmp_path, monkeypatch):
    real, opened = grbl._Grbl._greeting, []

    def greeting(link):
        # A pseudo-terminal restarts nothing when it is opened, so only the wait after a reset is worth its time.
        link.tries = getattr(link, "tries", 0) + 1
        return real(link) if link.tries > 1 else None

    def connect(text=FILE):
        (path := tmp_path / "bench.toml").write_text(text.replace("PORT", controller.port))
        opened.append(open_fixture(path, LENS))
        controller.was_reset.clear()
        return opened[-1]

    monkeypatch.setattr(grbl._Grbl, "_greeting", greeting)
    yield connect
    for fixture in opened:
        fixture.close()


def test_it_homes_and_each_call_returns_only_once_the_stage_has_arrived(controller, connect):
    fixture = connect()
    assert controller.lines == ["$H"]
    fixture.aim(96, 28)
    assert controller.position == pytest.approx({"X": -135, "Y": -60}, abs=0.001)
    assert fixture.set_filter(0.02) == 0.01
    assert controller.position["Z"] == -61
    for range_m in (3.5, 3.5142):
        fixture.set_target("reflector", range_m)
    assert (controller.position["A"], controller.lines.count("M3")) == (-85.8, 1)
    fixture.set_target("wall", 3.0)
    assert (controller.position["X"], controller.position["B"]) == (-90, -3000)


def test_closing_shuts_the_shutter(controller, connect):
    fixture = connect()
    fixture.set_shutter(True)
    assert controller.coolant
    fixture.close()
    assert controller.was_reset.wait(10)
    assert not controller.coolant


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (["ALARM:2", "[MSG:Reset to continue]"], "beyond its soft limits"),
        (["error:20"], "does not know that command"),
        (["", "Grbl 1.1h ['$' for help]"], "restarted"),
    ],
)
def test_an_alarm_an_error_or_a_restart_halts_the_stage_for_good(controller, connect, answer, message):
    fixture = connect()
    controller.answers["G2"] = answer
    with pytest.raises(StationFault, match=message):
        fixture.aim(0, 0)
    with pytest.raises(StationFault, match="Cannot use the stage"):
        fixture.set_shutter(True)
    assert "M8" not in controller.lines


def test_a_stage_that_never_arrives_times_out(controller, connect):
    fixture = connect()
    fixture._link._stage = fixture._stage.model_copy(update={"timeout_s": 0.1})
    controller.answers["G4"] = []
    with pytest.raises(StationFault, match="did not finish"):
        fixture.aim(0, 0)


def test_a_locked_controller_is_never_unlocked_without_homing(controller, connect):
    with pytest.raises(StationFault, match="locked by an alarm"):
        connect(FILE.replace("[grbl]", "[grbl]\nhome = false")).aim(0, 0)
    assert "$X" not in controller.lines


def test_an_old_grbl_or_a_missing_port_is_a_fault_of_the_station(controller, connect, tmp_path):
    controller.greeting = "Grbl 0.9j ['$' for help]"
    with pytest.raises(StationFault, match=r"Install 1\.1"):
        connect()
    with pytest.raises(StationFault, match="Cannot use the stage"):
        connect(FILE.replace("PORT", str(tmp_path / "absent")))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"Y"', '"X"', "a letter of its own"),
        ("{mm}", "3000", "several ranges"),
        ('"M3"', '"M3!"', "targets.reflector"),
        ("1.0, 0.1", "0, 1", "filters.0"),
    ],
)
def test_a_mistake_in_the_file_is_named_before_anything_moves(controller, connect, old, new, message):
    with pytest.raises(InputError, match=message):
        connect(FILE.replace(old, new))
    assert controller.lines == []
