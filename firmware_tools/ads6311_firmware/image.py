"""A firmware image, and all that can be checked without a module."""

import re
import struct
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import bincopy

from ads6311_core.errors import InputError
from ads6311_core.files import FilePath, open_bytes
from ads6311_drivers.spec import bootloader as boot
from ads6311_drivers.spec.bootloader import LOAD_ADDRESS, MAX_IMAGE_BYTES, Stamp
from ads6311_drivers.spec.mcu_registers import version
from ads6311_firmware.startup import RAM, needs_table, stated_length

ALWAYS_POWERED = "4.1.0"  # Mova, whose I2C needs the supplies, so that its maker's images set both power options
MAX_FILE_BYTES = 8_000_000  # the largest image as Intel HEX with one byte a line has 3.7 MB
_HEX_SUFFIXES = (".hex", ".ihex", ".ihx")
_HEX_END = ":00000001FF"
_VECTORS = struct.Struct("<48I")  # of a Cortex-M0+: the stack pointer, and then the handlers
_HARMLESS = "--enable-tx-short-error"
_DANGERS = {
    "disable-heartbeat": "leaves the laser on when the host stops",
    "disable-power-ctrl": "keeps the host from switching the supplies off",
    "boot-powerup": "powers the laser at boot, while its gate is open",
    "disable-error-proc": "hides laser and supply faults",
    "pvdd": "sets the laser supply at boot, whatever the rig's limits are",
    "vop": "sets the SPAD bias at boot, whatever the rig's limits are",
    "tx_err_disable_mask": "hides faults of the laser drivers",
    "tx_chn_open_time_max": "changes or removes the timer that ends an exposure",
}
_GET_ANOTHER = "Get the image from the module's maker again."


@dataclass(frozen=True)
class Image:
    """The bytes that go to address 0x5000. Raises InputError unless they look like a whole application."""

    data: bytes = field(repr=False)
    name: str = "The image"
    known_whole: bool = False
    """By a HEX file's end record, or by the maker's CRC. Otherwise its start-up code has to show that."""

    def __post_init__(self) -> None:
        if flaw := self._flaw():
            raise InputError(f"{self.name} {flaw}. {_GET_ANOTHER}")

    @classmethod
    def load(cls, path: FilePath, crc: int | None = None) -> Self:
        """From Intel HEX (.hex), or else a raw binary. With `crc`, the image must have that CRC-32."""
        with open_bytes(path, MAX_FILE_BYTES, "firmware image") as file:
            data = file.read()
        if is_hex := Path(path).suffix.lower() in _HEX_SUFFIXES:
            data = _from_hex(data, path)
        if crc not in (None, found := zlib.crc32(data)):
            raise InputError(f"{path} has the CRC {found:#010x}, not {crc:#010x}. {_GET_ANOTHER}")
        return cls(data, str(path), known_whole=is_hex or crc is not None)

    @property
    def board(self) -> str:
        return boot.stamp(self.data, Stamp.BOARD)

    @property
    def hardware_version(self) -> str:
        return self._version(Stamp.HARDWARE_VERSION)

    @property
    def firmware_version(self) -> str:
        """As the module will report it, which is without any suffix."""
        return self._version(Stamp.FIRMWARE_VERSION)

    @property
    def build_time(self) -> str:
        """With the board's alias in brackets."""
        return boot.stamp(self.data, Stamp.BUILD)

    @property
    def boot_options(self) -> tuple[str, ...]:
        """The firmware finds an option anywhere in their text, also with no space before it."""
        return tuple(filter(None, re.split(r"[ ,]+|(?=--)", boot.stamp(self.data, Stamp.BOOT_OPTIONS))))

    @property
    def length(self) -> int:
        return len(self.data)

    @property
    def crc(self) -> int:
        return zlib.crc32(self.data)

    @property
    def length_confirmed(self) -> bool:
        """False for a raw binary from another linker than Keil's with no CRC: nothing shows that it is whole."""
        return self.known_whole or stated_length(self.data) is not None

    @property
    def risks(self) -> dict[str, str]:
        """By name, each boot option that is not known to be harmless."""
        usual = ("--disable-power-ctrl", "--boot-powerup") * (self.hardware_version == ALWAYS_POWERED)
        names = {each.lstrip("-").partition("=")[0]: each for each in self.boot_options if each not in usual}
        return {
            name: f"Its boot option {option} {_DANGERS.get(name, 'is unknown, and may weaken laser safety')}."
            for name, option in names.items()
            if option != _HARMLESS
        }

    def facts(self) -> dict[str, object]:
        names = "board", "hardware_version", "firmware_version", "build_time", "boot_options", "length", "crc", "risks"
        suffix = boot.stamp(self.data, Stamp.FIRMWARE_VERSION).partition("-")[2]
        return {name: getattr(self, name) for name in names} | {
            "firmware_suffix": suffix,
            "length_confirmed": self.length_confirmed,
        }

    def _version(self, place: Stamp) -> str:
        return version(boot.version_word(boot.stamp(self.data, place)) or 0)

    def _flaw(self) -> str | None:
        data, end = self.data, LOAD_ADDRESS + len(self.data)
        if data.startswith((b":", b"\x7fELF")):
            return "is Intel HEX or ELF, not a raw binary. HEX is read only from a file whose name ends in .hex"
        if len(data) > MAX_IMAGE_BYTES:
            return f"has {len(data)} bytes, and the MCU has room for {MAX_IMAGE_BYTES}"
        if not re.search(rb"[\0\xff]", data[Stamp.SUPPORTED_OPTIONS :]):
            return f"is cut short, or is no application: its {len(data)} bytes end before its version stamps do"
        stack, reset, *handlers = _VECTORS.unpack_from(data)
        if stack not in RAM or not reset & 1:
            return f"does not start with a vector table (stack pointer {stack:#x}, reset vector {reset:#x})"
        area = range(LOAD_ADDRESS, LOAD_ADDRESS + MAX_IMAGE_BYTES)
        if reset not in area or not boot.vector_passes(data):
            return f"has the reset vector {reset:#x}, which is not that of an application linked at {LOAD_ADDRESS:#x}"
        if (last := max(each for each in (reset, *handlers) if each & 1 and each in area)) >= end:
            return f"is cut short, or linked elsewhere: it ends at {end:#x}, but has a vector to {last:#x}"
        if not self.known_whole:
            if (length := stated_length(data)) and len(data) < length:
                return f"is cut short: it has {len(data)} of the {length} bytes that its start-up code needs"
            if not length and needs_table(data, reset):
                return "is cut short: it ends before the table that its start-up code reads"
        for place in (Stamp.HARDWARE_VERSION, Stamp.FIRMWARE_VERSION):
            if boot.version_word(boot.stamp(data, place)) is None:
                return f"has no {place.name.lower().replace('_', ' ')}, such as v1.6.0, at offset {place:#x}"
        for place in (Stamp.BOARD, Stamp.BUILD, Stamp.BOOT_OPTIONS):
            if not re.fullmatch("[ -~]*", boot.stamp(data, place)):
                return f"has no readable text for its {place.name.lower().replace('_', ' ')} at offset {place:#x}"
        return None


def _from_hex(data: bytes, path: FilePath) -> bytes:
    """Gaps are filled as erased flash would be."""
    memory = bincopy.BinFile()
    try:
        text = data.decode("utf-8-sig")
        memory.add_ihex("\n".join(text.splitlines()))
    except (bincopy.Error, ValueError) as error:
        raise InputError(f"{path} is not valid Intel HEX: {str(error)!a:.200}. {_GET_ANOTHER}") from error
    if not text.upper().rstrip().endswith(_HEX_END) or memory.minimum_address is None:
        raise InputError(f"{path} is cut short: it has no data, or no end-of-file record. {_GET_ANOTHER}")
    first, end = memory.minimum_address, memory.maximum_address
    if first != LOAD_ADDRESS or end > LOAD_ADDRESS + MAX_IMAGE_BYTES:
        raise InputError(
            f"{path} loads at {first:#x} to {end:#x}, but an application starts at {LOAD_ADDRESS:#x} and ends by "
            f"{LOAD_ADDRESS + MAX_IMAGE_BYTES:#x}. Ask the module's maker for one without the bootloader."
        )
    return bytes(memory.as_binary(padding=b"\xff"))
