"""ROI memory files: a word on each line, or a byte on each line with the low one first."""

from ads6311_core.errors import InputError
from ads6311_core.files import FilePath
from ads6311_drivers.spec.registers import ROI_MAX_WORDS
from ads6311_drivers.text_files import read_lines

_BYTE_DIGITS, _WORD_DIGITS = 2, 4


def load_roi_memory(path: FilePath) -> bytes:
    """The memory's bytes, low byte first. The width of the first line tells words from bytes."""
    lines = read_lines(path)
    values = [line.text.lstrip().rstrip(",; \t").lower().removeprefix("0x") for line in lines]
    digits = len(values[0])
    if digits not in (_BYTE_DIGITS, _WORD_DIGITS):
        raise lines[0].error("Each line of a ROI memory file holds a word of 4 hexadecimal digits, or a byte of 2.")
    memory = bytearray()
    for line, value in zip(lines, values, strict=True):
        if len(value) != digits or " " in value:
            raise line.error(f"The first line has {digits} hexadecimal digits, so give as many here, zeros included.")
        memory += line.hexadecimal(value, "value", 16**digits - 1).to_bytes(digits // 2, "little")
        if len(memory) > 2 * ROI_MAX_WORDS:
            raise line.error(f"The chip's ROI memory ends after {ROI_MAX_WORDS} words. Remove the rest.")
    if len(memory) % 2:
        raise lines[-1].error("The file ends in the middle of a word. Check that it was not cut short.")
    return bytes(memory)


def format_roi_memory(memory: bytes, *, as_bytes: bool = False) -> str:
    if not memory or len(memory) % 2 or len(memory) > 2 * ROI_MAX_WORDS:
        raise InputError(f"{len(memory)} bytes are no ROI memory. Give 1 to {ROI_MAX_WORDS} words of two bytes.")
    size = 1 if as_bytes else 2
    return "".join(memory[at : at + size][::-1].hex().upper() + "\n" for at in range(0, len(memory), size))
