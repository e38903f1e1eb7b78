"""Lines of whole numbers, read at the speed that files of 100 MB need."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ads6311.dumps.source import MAX_TEXT_BYTES
from ads6311_core.errors import InputError
from ads6311_core.files import open_text
from ads6311_core.geometry import MAX_COUNT
from ads6311_core.jit.kernels import kernel

MAX_LINE_CHARACTERS = 100_000  # the longest packet takes 14,000
BLOCK_CHARACTERS = 1 << 18  # stays in the processor's cache
SEPARATORS = " \t,;\x1a"  # the last is the end-of-file mark that Windows' `copy` appends
_SEPARATOR, _LINE_END, _FOREIGN = 16, 17, 18  # kinds of character, after the digits' values


class Lines(NamedTuple):
    """A block of the lines that hold something."""

    values: NDArray[np.uint16]
    lengths: NDArray[np.int32]
    numbers: NDArray[np.int64]
    """In the file, from 1."""


def read_numbers(path: Path, base: int) -> Iterator[Lines]:
    """Raises InputError, naming the line, for anything but 12-bit numbers in base 10 or 16."""
    kinds = np.full(256, _FOREIGN, np.uint8)
    for code in range(128):
        with contextlib.suppress(ValueError):
            kinds[code] = int(chr(code), base)
    kinds[list(SEPARATORS.encode())], kinds[ord("\n")] = _SEPARATOR, _LINE_END
    lines_before = 0
    with open_text(path, MAX_TEXT_BYTES) as file:
        while text := file.read(BLOCK_CHARACTERS):
            rest = file.readline(MAX_LINE_CHARACTERS)
            if len(rest) == MAX_LINE_CHARACTERS:
                raise InputError(f"{path} has a line of over {MAX_LINE_CHARACTERS:,} characters, so it is no dump.")
            text = (text + rest.removesuffix("\n") + "\n").replace("\xa0", " ")
            if base == 16:
                text = text.replace("0x", "0").replace("0X", "0")
            data = np.frombuffer(text.encode("ascii", "replace"), np.uint8)
            values, lengths = np.empty(len(data) // 2 + 1, np.uint16), np.empty(len(data), np.int32)
            count, lines, stop = parse_numbers(data, kinds, base, values, lengths)
            if stop < len(data):
                start = max(text.rfind(mark, 0, stop) for mark in SEPARATORS + "\n") + 1
                word = text[start : start + 30].partition("\n")[0].partition(" ")[0]
                wanted = f"decimal counts up to {MAX_COUNT}" if base == 10 else f"hexadecimal words up to {MAX_COUNT:X}"
                raise InputError(
                    f"{path}, line {lines_before + lines + 1}: cannot use {word!r}. "
                    f"This dump must hold only {wanted}, with no title, as the vendor's tool saves them."
                )
            filled = np.flatnonzero(lengths[:lines])
            if len(filled):
                yield Lines(values[:count], lengths[filled], filled + lines_before + 1)
            lines_before += lines


@kernel
def parse_numbers(
    data: NDArray[np.uint8], kinds: NDArray[np.uint8], base: int, values: NDArray[np.uint16], lengths: NDArray[np.int32]
) -> tuple[int, int, int]:
    """Fill `values`, and `lengths` with how many each line has. Returns the number of each, and the bytes used.

    It stops at a foreign character or a value over 12 bits. Numbers vary in width, so it does not branch on digits.
    """
    count = lines = line_start = value = pending = 0
    for at in range(len(data)):
        kind = int(kinds[data[at]])
        digit = int(kind < _SEPARATOR)
        values[np.uint64(count)] = value
        count += pending & (digit ^ 1)
        value, pending = (value * base + kind) & -digit, digit
        if kind >= _LINE_END or value > MAX_COUNT:
            if kind != _LINE_END:
                return count, lines, at
            lengths[lines] = count - line_start
            lines, line_start = lines + 1, count
    return count, lines, len(data)
