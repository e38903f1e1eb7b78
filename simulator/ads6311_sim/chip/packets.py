"""From a roll's words to the bytes on the wire."""

import functools

import numpy as np
from numpy.typing import NDArray

from ads6311_core.geometry import SEGMENT_COLS
from ads6311_core.jit.kernels import helper, kernel
from ads6311_drivers.spec.registers import SLOTS, WorkMode
from ads6311_drivers.spec.wire import CHANNELS, LINE_INFO, ROLL_IDS, SHORT_INFO, WireFormat

_INFO_CELLS = 4  # bytes or words at the start of an info packet; the rest is not public, and is sent as zeros
_ECHO_COLUMNS = np.arange(SEGMENT_COLS) ^ 1
_HISTOGRAM_COLUMNS = np.array([1, 3, 5, 7, 0, 2, 4, 6, 9, 11, 13, 15, 8, 10, 12, 14])


def write_image_packets(words: NDArray[np.uint16], wire: WireFormat, out: NDArray[np.uint8]) -> None:
    """Fill rolls `out` [rolls, roll bytes] from `words` [rolls, pixels slot after slot from left to right, words]."""
    pack_raw12(words, _pixel_order(wire.mode, wire.segments), out)


def write_info_packets(wire: WireFormat, number: int, zone: int, out: NDArray[np.uint8]) -> None:
    """End each of a zone's rolls, `out` [rolls, roll bytes], the first of which has that number."""
    layout = LINE_INFO if wire.info_is_line else SHORT_INFO
    rolls, cell_bits = np.arange(len(out))[:, None], layout.zone.cell_bits
    values = (layout.roll_id, (number + rolls) % ROLL_IDS), (layout.h_roll, rolls), (layout.zone, zone)
    bits = sum(np.left_shift(value, field.address * cell_bits + field.shift) for field, value in values)
    cells = (bits >> cell_bits * np.arange(_INFO_CELLS) & (1 << cell_bits) - 1).astype(np.uint16)
    packets = np.zeros((len(out), wire.info_bytes), np.uint8)
    if wire.info_is_line:
        pack_raw12(cells[:, None].copy(), np.zeros(1, np.intp), packets)
    else:
        packets[:, :_INFO_CELLS] = cells
    out[:, wire.payload_bytes :] = np.tile(packets, CHANNELS)


@functools.cache
def _pixel_order(mode: WorkMode, segments: int) -> NDArray[np.intp]:
    pixels = np.arange(SLOTS * segments * SEGMENT_COLS).reshape(SLOTS, segments, SEGMENT_COLS)
    if mode is WorkMode.ECHO:
        return pixels[:, :, _ECHO_COLUMNS].transpose(1, 2, 0).ravel()
    return pixels[:, :, _HISTOGRAM_COLUMNS].ravel()


@helper
def _pack(words: NDArray[np.uint16], out: NDArray[np.uint8]) -> None:
    for pair in range(len(words) // 2):
        first, second = words[2 * pair], words[2 * pair + 1]
        out[3 * pair], out[3 * pair + 1], out[3 * pair + 2] = first >> 4, second >> 4, first & 15 | (second & 15) << 4


@kernel
def pack_raw12(words: NDArray[np.uint16], order: NDArray[np.intp], out: NDArray[np.uint8]) -> None:
    """Write the rows of `words[roll]` [n, an even number] to `out[roll]` in that order, two words to three bytes."""
    row_bytes = words.shape[2] // 2 * 3
    for roll in range(len(words)):
        for place in range(len(order)):
            _pack(words[roll, order[place]], out[roll, place * row_bytes :])
