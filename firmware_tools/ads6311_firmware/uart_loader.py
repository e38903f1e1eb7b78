"""The bootloader over the UART, where log text is its only answer and nothing can reset it."""

import re
from collections.abc import Callable

from ads6311_drivers.links import LogLine, NoAnswerError
from ads6311_drivers.links.lines import BYTE_NS
from ads6311_drivers.links.uart import Terminal
from ads6311_drivers.spec import bootloader as boot
from ads6311_drivers.spec.bootloader import Command
from ads6311_firmware.image import Image
from ads6311_firmware.session import PATIENCE_S, Session, Setback, Status

PROBE_S = 0.3
ANSWER_S = 2.0
QUIET_S = 0.1  # the bootloader prints between frames, and does not listen meanwhile
PADDING_ATTEMPTS = 8
_BLANK = b" " * 31 + b"\n"  # an empty line to the shell, and an unknown command to the bootloader
_RECEIVED = re.compile(rf"{boot.RECEIVED_LINE}([0-9]+) Bytes")
_OFFSET = re.compile(rf"{boot.OFFSET_LINE}(0[xX][0-9A-Fa-f]+)")
_VERDICT = re.compile(f"({boot.SUCCESS_LINE}|{boot.BAD_CRC_LINE}|{boot.BAD_VECTOR_LINE})")


class UartLoader:
    largest_chunk_bytes = 2032  # Linux hands a serial driver 2048 bytes at a time, and any gap would split a frame

    def __init__(self, session: Session, uart: Terminal) -> None:
        self._session, self._uart = session, uart

    def look(self) -> Status | None:
        while self._uart.read(0):
            pass
        self._uart.write(_BLANK)
        return Status(running="bootloader") if self._expect(_RECEIVED, PROBE_S) else self._session.look()

    def start_afresh(self) -> None:
        """Nothing to do: where a half-sent image ends shows only once a chunk has been sent."""

    def load(self, image: Image, chunk_bytes: int, sent: Callable[[int], None]) -> None:
        first = image.data[:chunk_bytes]
        self._announce({Command.CHUNK_SIZE: chunk_bytes, Command.CRC: image.crc, Command.LENGTH: image.length})
        if (offset := self._chunk(first)) != len(first):
            self._rewind(offset, image.length, first)
            self._announce({Command.LENGTH: image.length})
            self._place(first, 0)
        for start in range(chunk_bytes, image.length, chunk_bytes):
            sent(start)
            self._place(image.data[start : start + chunk_bytes], start)
        if (verdict := self._expect(_VERDICT, PATIENCE_S)) != boot.SUCCESS_LINE:
            raise Setback(f"The bootloader did not accept the image: {verdict or 'it gave no verdict'}.")
        self._session.clock.sleep(boot.RESET_AFTER_S)

    def _rewind(self, offset: int | None, length: int, filler: bytes) -> None:
        """A failed check rewinds, and the bootloader checks as soon as the length equals what it has been sent."""
        if offset is None:  # it has been sent more than this image's length
            self._announce({Command.LENGTH: (length := boot.MAX_IMAGE_BYTES)})
            offset = self._chunk(filler)
        if offset is not None and offset != length:
            self._frame(Command.LENGTH, offset.to_bytes(4))
        if offset is None or not self._expect(_VERDICT, PATIENCE_S):
            raise Setback("The bootloader does not let go of a half-sent image. Power-cycle the module.")

    def _announce(self, numbers: dict[Command, int]) -> None:
        """A frame that follows one of six bytes may be cut at six, so one that does not matter goes between."""
        for command, number in numbers.items():
            self._frame(command, number.to_bytes(4))
        if not any(self._count(_BLANK) == len(_BLANK) for _ in range(PADDING_ATTEMPTS)):
            raise Setback("The bootloader takes no frame whole.")

    def _place(self, chunk: bytes, start: int) -> None:
        if self._chunk(chunk) != start + len(chunk):
            raise Setback(f"The bootloader did not store the chunk at {start:#x}.")

    def _chunk(self, chunk: bytes) -> int | None:
        """Where the bootloader says that it ends. None if it was refused."""
        self._frame(Command.CHUNK, chunk)
        offset = self._expect(_OFFSET, PATIENCE_S)
        return int(offset, 16) if offset else None

    def _frame(self, command: Command, payload: bytes) -> None:
        frame = bytes([0, command]) + payload
        if (count := self._count(frame)) != len(frame):
            raise Setback(f"The bootloader received {count} bytes of a frame of {len(frame)}.")

    def _count(self, frame: bytes) -> int:
        """Send a frame, and learn how much of it came."""
        deadline_ns = self._session.clock.monotonic_ns() + PATIENCE_S * 1e9
        while self._uart.read(QUIET_S) and self._session.clock.monotonic_ns() < deadline_ns:
            pass
        self._uart.write(frame)
        if not (count := self._expect(_RECEIVED, ANSWER_S + len(frame) * BYTE_NS / 1e9)):
            raise NoAnswerError("The bootloader does not answer on the UART. Check the module's power and wiring.")
        return int(count)

    def _expect(self, pattern: re.Pattern[str], timeout_s: float) -> str | None:
        clock = self._session.clock
        deadline_ns = clock.monotonic_ns() + timeout_s * 1e9
        while (left_ns := deadline_ns - clock.monotonic_ns()) >= 1:
            line = self._uart.read(left_ns / 1e9)
            if isinstance(line, LogLine) and (match := pattern.search(line.text)):
                return match[1]
        return None
