"""The MCU's bootloader (version 1.0.0), the image that it loads, and the application's way to the data flash."""

import re
from enum import IntEnum

from ads6311_drivers.spec.mcu_registers import BootOptions

LOAD_ADDRESS = 0x5000
MAX_IMAGE_BYTES = 0x40000 - LOAD_ADDRESS - 1
MAX_CHUNK_BYTES = 10240
WINDOW = 0x1000  # the register of a chunk's first word, which is little-endian
FIRMWARE_VERSION, HARDWARE_VERSION = 0x1000, 0x3000  # what the bootloader reports, on any board
SUCCESS, NO_SUCCESS = 0x6666, 0xFFFF  # the second stands both for "not finished" and for "failed"
RESET_AFTER_S = 5.0  # from a success, unless it is asked to reset sooner


class BootRegister(IntEnum):
    """A number's low word follows its high word, and its `Step` follows that."""

    CRC = 0x22
    LENGTH = 0x25
    CHUNK_SIZE = 0x28
    COMMIT = 0x2B  # a Step
    RESULT = 0x2C
    RESET = 0x2D  # heeded only after a success


STEP_OF = {number: number + 2 for number in (BootRegister.CRC, BootRegister.LENGTH, BootRegister.CHUNK_SIZE)}


class Step(IntEnum):
    IDLE = 0  # also a commit that was refused
    START = 1
    DONE = 2


class Command(IntEnum):
    """The second byte of a UART frame. Silence ends a frame."""

    CRC = 0
    LENGTH = 1
    CHUNK = 2
    CHUNK_SIZE = 3
    FLAG = 4


NUMBER_FRAME_BYTES = 6
# On the UART, these lines are the bootloader's only answers.
RECEIVED_LINE, OFFSET_LINE = "uart1 has received ", "u32Offset:= "
SUCCESS_LINE, BAD_CRC_LINE, BAD_VECTOR_LINE = "To reset upgrade program flag!", "checksum error!", "No firmware to run!"


class Stamp(IntEnum):
    """Where in an image each text starts."""

    BOARD = 0x1000
    HARDWARE_VERSION = 0x1100
    FIRMWARE_VERSION = 0x1200
    BUILD = 0x1300
    BOOT_OPTIONS = 0x1400
    SUPPORTED_OPTIONS = 0x1600


OPTION_BITS = {
    "--disable-heartbeat": BootOptions.NO_HEARTBEAT,
    "--disable-power-ctrl": BootOptions.NO_POWER_CONTROL,
    "--boot-powerup": BootOptions.POWER_AT_BOOT,
    "--disable-error-proc": BootOptions.NO_FAULT_HANDLING,
}

FLASH_BYTES = 512 * 1024
FLASH_SECTOR_BYTES = 4096
FLASH_READ = 0x8000  # set in the command, whose other bits are the length
FLASH_MAX_BYTES = 8192
BULK_S = 0.5  # the longest that the MCU waits for a bulk phase to end
NO_FLASH_HARDWARE = 0x3000


class FlashState(IntEnum):
    IDLE = 0  # also a write that timed out
    BUSY = 1
    READY = 2
    BAD_CHECKSUM = 3
    BAD_REQUEST = 4


def stamp(image: bytes, place: Stamp) -> str:
    """The text at a place. Erased flash ends it as a NUL does."""
    return re.split(rb"[\0\xff]", image[place:], maxsplit=1)[0].decode("ascii", "replace")


def version_word(text: str) -> int | None:
    """The register's value for "v1.6.0" or "v1.6.0-2". None if the text is no version, or does not fit."""
    match = re.fullmatch(r"[vV]?([0-9]{1,2})\.([0-9]{1,2})\.([0-9]{1,3})(?:-[ -~]*)?", text)
    major, minor, revision = map(int, match.groups()) if match else (16, 0, 0)
    return major << 12 | minor << 8 | revision if major < 16 and minor < 16 and revision < 256 else None


def vector_passes(image: bytes) -> bool:
    """The bootloader's own test of the reset vector."""
    return int.from_bytes(image[4:8], "little") & LOAD_ADDRESS == LOAD_ADDRESS
