"""The command set of a Devantech USB-ISS."""

from ads6311_drivers.links import NoAnswerError
from ads6311_drivers.links.usb import iss
from ads6311_sim.bridges.ports import REPLY_S
from ads6311_sim.module import VirtualModule

_FIRMWARE = 9
_SPI_MODES = range(iss.SPI_MODE_0, iss.SPI_MODE_0 + 4)
_I2C_MODES = range(0x20, 0x81, 0x10)
_REGISTER_16 = 0x56
_OVERFLOW, _UNDERFLOW, _UNKNOWN_STEP, _UNKNOWN_COMMAND = 2, 3, 4, 5


class VirtualUsbIss:
    """It is wired to one of the module's buses, and finds nothing on the other."""

    def __init__(self, module: VirtualModule, *, spi: bool) -> None:
        self._module, self._spi = module, spi
        self._mode = iss.SPI_MODE_0 if spi else iss.I2C_MODES[100]
        self._message = bytearray()  # of an I2C transaction, which may span commands: an address byte and data
        self._reading = False

    def answer(self, command: bytes) -> bytes:
        """A command that it does not know, or that has come in pieces, gets none."""
        try:
            match list(command):
                case [iss.SETUP, *_]:
                    return self._set_up(command[1:])
                case [iss.SPI, _, *_]:
                    return self._exchange(command[1:])
                case [iss.SEQUENCE, _, *_] if self._mode in _I2C_MODES:
                    return self._sequence(command[1:])
                case [code, address, high, low, count, *data] if code == _REGISTER_16 and self._mode in _I2C_MODES:
                    return self._register(address, bytes([high, low]), count, bytes(data))
        except NoAnswerError:
            self._message.clear()
            return bytes([0, iss.NO_ACK_ERROR])
        return b""

    def _set_up(self, request: bytes) -> bytes:
        match list(request):
            case [iss.IDENTIFY]:
                return bytes([iss.MODULE_ID, _FIRMWARE, self._mode])
            case [iss.SERIAL_NUMBER]:
                return b"%07d%d" % (self._module.unit.seed % 10**7, self._spi)
            case [iss.SET_MODE, mode, _, *_] if mode in _SPI_MODES or mode in _I2C_MODES:
                self._mode = mode
                return bytes([iss.ACK, 0])
        return bytes([0, _UNKNOWN_COMMAND])

    def _exchange(self, data: bytes) -> bytes:
        if self._mode not in _SPI_MODES or len(data) > iss.SPI_MAX_BYTES:
            return bytes(1 + len(data))
        wired = self._spi and self._mode == iss.SPI_MODE_0
        reply = self._module.spi.transfer(data) if wired else bytes(len(data))
        self._module.clock.sleep(REPLY_S)  # a round trip on USB takes longer still
        return bytes([iss.ACK]) + reply

    def _register(self, address: int, register: bytes, count: int, data: bytes) -> bytes:
        reading = address & 1
        if len(data) != (0 if reading else count):
            return b""
        try:
            self._require_wired()
            reply = self._module.i2c.transfer(address >> 1, register + data, count if reading else None)
        except NoAnswerError:
            return b"\xff" * count if reading else b"\0"
        return reply if reading else b"\1"

    def _sequence(self, steps: bytes) -> bytes:
        if len(steps) >= iss.SEQUENCE_MAX_BYTES:
            return bytes([0, _OVERFLOW])
        self._require_wired()
        read = bytearray()
        while steps:
            step, steps = steps[0], steps[1:]
            kind, count = step & 0xF0, (step & 0x0F) + 1
            if step in (iss.START, iss.RESTART, iss.STOP):
                self._end_message()
            elif kind == iss.WRITE:
                if len(steps) < count:
                    return bytes([0, _UNDERFLOW])
                self._message, steps = self._message + steps[:count], steps[count:]
            elif kind == iss.READ and self._message:
                read += self._module.i2c.read(self._message[0] >> 1, count, goes_on=self._reading)
                self._reading = True
            elif step != iss.NACK:
                return bytes([0, _UNKNOWN_STEP])
        return bytes([iss.ACK, len(read)]) + read if len(read) <= iss.SEQUENCE_MAX_BYTES else bytes([0, _OVERFLOW])

    def _end_message(self) -> None:
        message, self._message, self._reading = self._message, bytearray(), False
        if message and not message[0] & 1:
            self._module.i2c.write(message[0] >> 1, bytes(message[1:]))

    def _require_wired(self) -> None:
        if self._spi:
            raise NoAnswerError("Nothing is wired to this bridge's I2C pins.")
