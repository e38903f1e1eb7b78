"""What a raw binary's start-up code tells of its length. The maker builds with Keil, whose linker puts last:

    a table | the first values of the variables, perhaps packed

An entry of the table is four words: an address in flash, one in RAM, a size, and the routine that fills that RAM.
The first entry copies the variables. The next clears the RAM after them, and its flash address is the image's end.
"""

import re
import struct

from ads6311_drivers.spec.bootloader import LOAD_ADDRESS

RAM = range(0x2000_0000, 0x2010_0000)
_ENTRIES = struct.Struct("<8I")
_ALIGNMENT_BYTES = 8
_RESET_HANDLER = re.compile(rb".\x48\x80\x47.\x48\x00\x47", re.DOTALL)  # calls one routine, and jumps to the next


def stated_length(data: bytes) -> int | None:
    """None if there is no such table."""
    for at in reversed(range(0, len(data) - _ENTRIES.size + 1, 4)):
        start, variables, size, copy, end, cleared, _, clear = _ENTRIES.unpack_from(data, at)
        if (
            variables in RAM
            and 0 <= cleared - variables - size < _ALIGNMENT_BYTES
            and min(copy, clear) > LOAD_ADDRESS
            and max(copy, clear) < LOAD_ADDRESS + at < start <= end < start + size + _ALIGNMENT_BYTES
        ):
            return int(end - LOAD_ADDRESS)
    return None


def needs_table(data: bytes, reset_vector: int) -> bool:
    """Whether the image starts as Keil's do, and so goes on to read that table."""
    return bool(_RESET_HANDLER.match(data, reset_vector - 1 - LOAD_ADDRESS))
