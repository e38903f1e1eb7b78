"""The MCU's UART on a serial port: its reports, and its text shell."""

import re
import threading
import time
from typing import Protocol

from ads6311_drivers.clock import Clock, SystemClock
from ads6311_drivers.links import LogLine, NoAnswerError, UartLink
from ads6311_drivers.links.lines import BAUD, Line, LineReader
from ads6311_drivers.links.serial_port import SerialPort
from ads6311_drivers.spec.mcu_registers import COUNT

ANSWER_TIMEOUT_S = 2.0  # a dump takes 0.8 s at this baud rate, and shares the line with reports
ATTEMPTS = 3  # a report may land in the middle of an answer
DUMP_FRESH_S = 0.1  # the shell can only read all registers at once, so reads in quick succession share a dump

_ROW = re.compile(r"(00[0-9a-f]0):((?:\s+[0-9a-f]{1,4}){16})", re.IGNORECASE)


class Terminal(UartLink, Protocol):
    """A UART that also sends."""

    name: str

    def write(self, data: bytes) -> None: ...


class Uart:
    """A `Terminal`."""

    def __init__(self, port: str, clock: Clock) -> None:
        self.name, self.port = port, SerialPort(port, BAUD)
        self._clock, self._reader = clock, LineReader()

    def read(self, timeout_s: float) -> Line | None:
        deadline_s, lines = time.monotonic() + timeout_s, self._reader.lines
        while not lines:
            waiting = time.monotonic() < deadline_s
            self._reader.feed(self.port.read_waiting(block=waiting), self._clock.monotonic_ns())
            if not waiting:
                break
        return lines.popleft() if lines else None

    def write(self, data: bytes) -> None:
        self.port.write(data)

    def close(self) -> None:
        self.port.close()


class ShellMcu:
    """The MCU's registers through its shell. No checksum covers them."""

    feeds_heartbeat = False

    def __init__(self, port: str | Terminal, clock: Clock | None = None) -> None:
        self._clock, self._lock = clock or SystemClock(), threading.Lock()
        self.uart: Terminal = Uart(port, self._clock) if isinstance(port, str) else port
        self._dump: dict[int, int] = {}
        self._fresh_until_s = 0.0

    def read(self, address: int) -> int:
        with self._lock:
            self._discard()
            if self._now_s() >= self._fresh_until_s:
                self._dump = self._read_all()
                self._fresh_until_s = self._now_s() + DUMP_FRESH_S
            return self._dump.get(address, 0)

    def write(self, address: int, value: int) -> None:
        with self._lock:
            self._fresh_until_s = 0.0
            self._call("reg_control_set", address, value)

    def close(self) -> None:
        with self._lock:
            self.uart.close()

    def _read_all(self) -> dict[int, int]:
        values: dict[int, int] = {}
        for _ in range(ATTEMPTS):
            for row in filter(None, map(_ROW.fullmatch, self._call("reg_dump"))):
                values.update(enumerate((int(word, 16) for word in row[2].split()), int(row[1], 16)))
            if len(values) == COUNT:
                return values
        raise NoAnswerError(f"The register dump on {self.uart.name} is garbled. Check the UART's wiring.")

    def _call(self, function: str, *arguments: int) -> list[str]:
        """The lines from the echo of the call to the semicolon that ends its answer."""
        self._discard()
        self.uart.write(f"{function}({','.join(map(str, arguments))})\n".encode())
        deadline_s, answer = self._now_s() + ANSWER_TIMEOUT_S, list[str]()
        while (left_s := deadline_s - self._now_s()) > 1e-9:
            line = self.uart.read(left_s)
            if isinstance(line, LogLine) and (answer or f"{function}(" in line.text):
                answer.append(line.text)
                if line.text.endswith(";"):
                    return answer
        raise NoAnswerError(
            f"The MCU's shell on {self.uart.name} did not answer {function}(). "
            f"Check the module's power, and that TX and RX are crossed. The port runs at {BAUD} baud."
        )

    def _now_s(self) -> float:
        return self._clock.monotonic_ns() / 1e9

    def _discard(self) -> None:
        while self.uart.read(0):
            pass
