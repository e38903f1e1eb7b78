"""Firmware images for a simulated module, and the MCU's flash that holds one."""

import random
import struct
import zlib

from ads6311_core.errors import InputError
from ads6311_drivers.spec import bootloader as boot
from ads6311_drivers.spec.bootloader import Stamp
from ads6311_drivers.spec.mcu_registers import BOARDS, BootOptions, Image, version

ERASED = 0xFFFFFFFF
_LEAST_BYTES = 0x1700
_RAM, _STACK_TOP, _RESET_OFFSET = 0x20000300, 0x20001000, 0x100
_RESET_HANDLER = bytes.fromhex("0148 8047 0148 0047")


def build_image(
    firmware_version: str = "1.6.0", hardware_version: str = "4.0.4", *, options: str = "", length: int = _LEAST_BYTES
) -> bytes:
    """An image with a real one's stamps and start-up table, and noise for code. It is for simulated modules only."""
    if not _LEAST_BYTES <= length <= 2 * boot.MAX_IMAGE_BYTES:
        raise InputError(f"An image cannot have {length} bytes. Use {_LEAST_BYTES} to {boot.MAX_IMAGE_BYTES}.")
    board = BOARDS.get(boot.version_word(hardware_version) or 0, "unknown")
    image = bytearray(random.Random(firmware_version).randbytes(length))
    reset, handler = (boot.LOAD_ADDRESS + offset | 1 for offset in (_RESET_OFFSET, length // 2))
    struct.pack_into("<3I", image, 0, _STACK_TOP, reset, handler)
    image[_RESET_OFFSET : _RESET_OFFSET + len(_RESET_HANDLER)] = _RESET_HANDLER
    # The linker's table: unpack 256 bytes of variables from the last of the image, and clear the RAM after them.
    table, end = (length - 96) // 4 * 4, boot.LOAD_ADDRESS + length
    unpack, clear = (boot.LOAD_ADDRESS + table + 32, _RAM, 256, reset + 15), (end, _RAM + 256, 1024, reset + 31)
    struct.pack_into("<8I", image, table, *unpack, *clear)
    for place, text in {
        Stamp.BOARD: f"{board}-SIMULATED",
        Stamp.HARDWARE_VERSION: f"v{hardware_version}",
        Stamp.FIRMWARE_VERSION: f"v{firmware_version}",
        Stamp.BUILD: f"Jan  1 2026 00:00:00({board})",
        Stamp.BOOT_OPTIONS: options,
        Stamp.SUPPORTED_OPTIONS: "".join(f"{option}," for option in boot.OPTION_BITS),
    }.items():
        image[place : place + len(text) + 1] = text.encode() + b"\0"
    return bytes(image)


class ProgramFlash:
    """What the MCU keeps with no power: one application, and the flag, CRC and length that go with it."""

    def __init__(self, hardware_version: int) -> None:
        image = build_image(hardware_version=version(hardware_version))
        self.area = bytearray(image.ljust(boot.MAX_IMAGE_BYTES + 1, b"\xff"))
        self.flag, self.crc, self.length = int(Image.APPLICATION), zlib.crc32(image), len(image)

    @property
    def image(self) -> bytes:
        return bytes(self.area[: self.length])

    @property
    def complaint(self) -> str | None:
        """What the bootloader prints instead of running it."""
        if not 0 < self.length <= boot.MAX_IMAGE_BYTES:
            return "bad length"
        if not boot.vector_passes(self.image):
            return boot.BAD_VECTOR_LINE
        return None if zlib.crc32(self.image) == self.crc else boot.BAD_CRC_LINE

    @property
    def boots(self) -> bool:
        return self.flag != Image.BOOTLOADER and not self.complaint

    def version(self, place: Stamp) -> int:
        return boot.version_word(boot.stamp(self.image, place)) or 0

    @property
    def options(self) -> BootOptions:
        text = boot.stamp(self.image, Stamp.BOOT_OPTIONS)
        return BootOptions(sum(bit for name, bit in boot.OPTION_BITS.items() if name in text))
