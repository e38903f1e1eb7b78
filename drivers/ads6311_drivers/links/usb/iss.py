"""The Devantech USB-ISS, a serial device that runs either an SPI or an I2C bus."""

import threading
from contextlib import ExitStack

from ads6311_core.errors import DeviceError
from ads6311_drivers.links import NoAnswerError, UnpluggedError
from ads6311_drivers.links.serial_port import POLL_S, SerialPort

USB_ID = 0x04D8, 0xFFEE
MODULE_ID = 7
SETUP, IDENTIFY, SET_MODE, SERIAL_NUMBER = 0x5A, 0x01, 0x02, 0x03
SPI_MODE_0, SPI_BASE_KHZ = 0x90, 6000
I2C_MODES, I2C_SPARE_PINS = {100: 0x60, 400: 0x70, 1000: 0x80}, 0x0A  # the spare pins are inputs
SPI, SPI_MAX_BYTES = 0x61, 62
SEQUENCE, SEQUENCE_MAX_BYTES = 0x57, 59
START, RESTART, STOP, NACK, READ, WRITE, STEP_BYTES = 0x01, 0x02, 0x03, 0x04, 0x20, 0x30, 16
ACK, NO_ACK_ERROR = 0xFF, 1

REPLY_TIMEOUT_S = 0.5  # it answers in a millisecond or two; the rest is for a busy host
SILENT_TIMEOUT_S = 0.1  # once it has missed a reply, so that a bridge that hangs does not hold up Ctrl-C
_LONGEST_REPLY_BYTES = 64
_BAUD = 115_200  # ignored, as it is a USB device


class UsbIss:
    """Each command goes in one write, as a gap would discard it."""

    def __init__(self, port: str, mode: bytes) -> None:
        self._port, self._lock = SerialPort(port, _BAUD), threading.Lock()
        self._in_step, self._silent = True, False
        with ExitStack() as on_failure:
            on_failure.callback(self._port.close)
            try:
                module_id = self._ask(bytes([SETUP, IDENTIFY]), 3)[0]
            except NoAnswerError:
                module_id = None
            if module_id != MODULE_ID:
                raise DeviceError(f"{port} does not answer as a USB-ISS. `ads6311 list` shows the ports that are.")
            status, error = self._ask(bytes([SETUP, SET_MODE]) + mode, 2)
            if status != ACK:
                raise DeviceError(f"The USB-ISS on {port} refused its mode with error {error}. Update its firmware.")
            on_failure.pop_all()

    def close(self) -> None:
        with self._lock:
            self._port.close()

    def _ask(self, command: bytes, reply_bytes: int | None) -> bytes:
        """With None, the reply is a status and a count, and then that many bytes."""
        with self._lock:
            if not self._in_step:
                self._port.read(_LONGEST_REPLY_BYTES)  # the late reply to a command that was given up
            self._port.read_waiting(block=False)
            self._in_step = False
            self._port.write(command)
            reply = self._take(reply_bytes or 2)
            if reply_bytes is None and reply[0] == ACK:
                reply += self._take(reply[1])
            self._in_step = True
            return reply

    def _take(self, count: int) -> bytes:
        reply = b""
        for _ in range(round((SILENT_TIMEOUT_S if self._silent else REPLY_TIMEOUT_S) / POLL_S)):
            reply += self._port.read(count - len(reply))
            if len(reply) == count:
                self._silent = False
                return reply
        kind, self._silent = UnpluggedError if self._silent else NoAnswerError, True  # one miss is worth a retry
        raise kind(f"The USB-ISS on {self._port.name} does not reply. Unplug it and plug it in again.")


class IssSpi(UsbIss):
    """An `SpiBus` at the fastest clock that the bridge has up to `khz`."""

    bulk_bytes = SPI_MAX_BYTES - 1

    def __init__(self, port: str, khz: int) -> None:
        super().__init__(port, bytes([SPI_MODE_0, -(-SPI_BASE_KHZ // khz) - 1]))

    def transfer(self, data: bytes) -> bytes:
        if len(data) > SPI_MAX_BYTES:
            raise DeviceError(f"A USB-ISS cannot exchange {len(data)} bytes at once. Send {SPI_MAX_BYTES} at most.")
        reply = self._ask(bytes([SPI]) + data, 1 + len(data))
        if reply[0] != ACK:
            raise NoAnswerError(f"The USB-ISS on {self._port.name} refused an SPI transfer.")
        return reply[1:]


class IssI2c(UsbIss):
    """An `I2cBus`. It spells out each step, as the bridge's ready-made writes cannot send two messages."""

    bulk_bytes = 46  # with its addresses, checksum and steps, a write this long fills a command

    def __init__(self, port: str, khz: int) -> None:
        super().__init__(port, bytes([I2C_MODES[khz], I2C_SPARE_PINS]))

    def transfer(self, device: int, first: bytes, then: bytes | int | None = None) -> bytes:
        steps = [SEQUENCE, START, *_writing(bytes([device << 1]) + first)]
        if isinstance(then, int):
            steps += [RESTART, *_writing(bytes([device << 1 | 1])), *_reading(then)]
        elif then is not None:
            steps += [RESTART, *_writing(bytes([device << 1]) + then)]
        steps.append(STOP)
        count = then if isinstance(then, int) else 0
        if max(len(steps), count) > SEQUENCE_MAX_BYTES:
            raise DeviceError("That I2C transfer does not fit in one command of a USB-ISS. Send it in pieces.")
        reply = self._ask(bytes(steps), None)
        if reply[:2] == bytes([0, NO_ACK_ERROR]):
            raise NoAnswerError(f"Nothing acknowledges I2C address {device:#04x} on {self._port.name}.")
        if reply[:2] != bytes([ACK, count]):
            raise NoAnswerError(f"The USB-ISS on {self._port.name} answered an I2C transfer with {reply.hex(' ')}.")
        return reply[2:]


def _writing(data: bytes) -> bytes:
    pieces = (data[start : start + STEP_BYTES] for start in range(0, len(data), STEP_BYTES))
    return b"".join(bytes([WRITE + len(piece) - 1]) + piece for piece in pieces)


def _reading(count: int) -> list[int]:
    """The last byte is not acknowledged, which tells the device to let go of the bus."""
    return [*(READ + min(left, STEP_BYTES) - 1 for left in range(count - 1, 0, -STEP_BYTES)), NACK, READ]
