"""The text on the MCU's UART: what it prints by itself, and its shell."""

import re

from ads6311_drivers.links.lines import MAX_LINE_BYTES
from ads6311_drivers.spec.mcu_registers import COUNT
from ads6311_sim.board.mcu import VirtualMcu

_CALL = re.compile(r"\s*(\w+)\s*\((.*)\)\s*;?\s*")
_NUMBER = re.compile(r"\s*(?:0[xX]([0-9a-fA-F]+)|(-?[0-9]+))\s*")
_ARGUMENTS = {"reg_dump": 0, "reg_control_set": 2, "reboot": 0, "adaps_flash_test": 0}
_ROW = 16


class Shell:
    """Its commands neither feed the heartbeat nor heed the protect state."""

    def __init__(self, mcu: VirtualMcu) -> None:
        self._mcu, self._rest = mcu, b""

    def exchange(self, received: bytes) -> bytes:
        """All that the MCU has to send, now that it has received this."""
        mcu = self._mcu
        with mcu.timers:
            if mcu.bootloader and mcu.answering:
                mcu.bootloader.receive(received)
            *lines, rest = (self._rest + received if mcu.answering and not mcu.bootloader else b"").split(b"\n")
            self._rest = rest[-MAX_LINE_BYTES:]
            sent = self._printed()
            for line in filter(bytes.strip, lines):
                sent += self._run(line[:MAX_LINE_BYTES].decode("ascii", "replace")) + self._printed()
        return "".join(f"{line}\r\n\r" for line in sent).encode()

    def _printed(self) -> list[str]:
        return [self._mcu.printed.popleft()[1] for _ in range(len(self._mcu.printed))]

    def _run(self, line: str) -> list[str]:
        call = _CALL.fullmatch(line)
        if not call or call[1] not in _ARGUMENTS:
            return ["no such function"]
        numbers = [_NUMBER.fullmatch(text) for text in call[2].split(",")] if call[2].strip() else []
        values = [(int(number[1], 16) if number[1] else int(number[2])) & 0xFFFF for number in numbers if number]
        if not len(values) == len(numbers) == _ARGUMENTS[call[1]]:
            return ["bad arguments"]
        echo = f"{call[1]}({','.join(f'0X{value:X}' for value in values)})"
        if call[1] == "reg_dump":
            return ["", echo, *map(self._row, range(0, COUNT, _ROW)), ";"]
        if call[1] == "reboot":
            self._mcu.reset()
        elif call[1] == "adaps_flash_test":
            self._mcu.flash.contents[:] = b"\xff" * len(self._mcu.flash.contents)
        else:
            self._mcu.write(values[0], values[1], from_shell=True)
        return ["", echo + ";"]

    def _row(self, base: int) -> str:
        return f"{base:04x}:" + "".join(f" {self._mcu.read(base + index):04X}" for index in range(_ROW))
