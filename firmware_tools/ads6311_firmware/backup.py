"""A copy of a unit's data flash. Its file is one line of JSON, the flash's bytes, and the SHA-256 of both."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Self

from ads6311_core.errors import InputError
from ads6311_core.files import FilePath, open_bytes
from ads6311_drivers.spec.bootloader import FLASH_BYTES

FORMAT = "ads6311 data flash 1"
_DIGEST_BYTES = 32


@dataclass(frozen=True)
class Backup:
    serial: str
    hardware_version: str
    data: bytes = field(repr=False)

    def __post_init__(self) -> None:
        if len(self.data) != FLASH_BYTES:
            raise InputError(f"A backup has {FLASH_BYTES} bytes, not {len(self.data)}. Take one with `backup`.")

    @property
    def sha256(self) -> str:
        """Of the flash's bytes."""
        return hashlib.sha256(self.data).hexdigest()

    def to_bytes(self) -> bytes:
        header = {"format": FORMAT, "serial": self.serial, "hardware_version": self.hardware_version}
        body = json.dumps(header).encode() + b"\n" + self.data
        return body + hashlib.sha256(body).digest()

    @classmethod
    def load(cls, path: FilePath) -> Self:
        with open_bytes(path, 2 * FLASH_BYTES, "backup") as file:
            whole = file.read()
        body = whole[:-_DIGEST_BYTES]
        line, _, data = body.partition(b"\n")
        try:
            header = json.loads(line) if hashlib.sha256(body).digest() == whole[-_DIGEST_BYTES:] else {}
            if header["format"] == FORMAT:
                return cls(header["serial"], header["hardware_version"], data)
        except (ValueError, KeyError, TypeError):
            pass
        raise InputError(f"{path} is damaged, or was not written by `ads6311 firmware backup`. Use another copy.")
