"""Kernels that unpack one roll's RAW12 packets into a frame's arrays.

In each, packet n of a channel starts at `even[n * stride]` (VC0) or `odd[n * stride]` (VC1). `spad_rows[slot]` is a
slot's top SPAD row, or ROW_OFF. `segments[index]` is the segment that the roll sent at that index, or -1 to skip it.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from ads6311_core.geometry import SEGMENT_COLS, SPADS_PER_SIDE, WINDOW_BINS, WINDOW_LEAD_BINS
from ads6311_core.jit.kernels import helper, kernel
from ads6311_drivers.decode.rolls import Bytes
from ads6311_drivers.spec.registers import ROW_OFF, SLOTS
from ads6311_drivers.spec.wire import CHANNELS, GREY_WORDS, PACKET_PIXELS, POSITION_STEPS, raw12_pair

Indices = NDArray[np.int64]

CHANNEL_COLS = SEGMENT_COLS // CHANNELS

_raw12_pair = helper(raw12_pair)


@helper
def _words(data: Bytes, pair: int) -> tuple[int, int]:
    at = np.uint64(3 * pair)  # unsigned, so that numba does not test for an index from the end
    return _raw12_pair(data[at], data[at + np.uint64(1)], data[at + np.uint64(2)])


@helper
def _value(data: Bytes, index: int) -> int:
    """The 24-bit value that a pair of words holds."""
    low, high = _words(data, index)
    return low | high << 12


@intrinsic  # type: ignore[untyped-decorator]
def _copy_window(typing: Any, data: Any, index: Any, window: Any) -> Any:
    """window[:] = minimum(12 values from that index on, 0xFFFF), and whether any is not 0.

    The wire has 24 bits for a count, but a bin only 12. LLVM finds no vector instructions for this by itself.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source, target = (context.make_array(signature.args[at])(context, builder, values[at]).data for at in (0, 2))
        start = builder.gep(source, [builder.mul(values[1], values[1].type(3))])
        packed = builder.load(builder.bitcast(start, _vector(8, 3 * WINDOW_BINS).as_pointer()), align=1)
        words, order = _vector(16, WINDOW_BINS), _vector(32, WINDOW_BINS)
        b0, b1, b2 = (
            builder.zext(builder.shuffle_vector(packed, packed, order(list(range(at, 3 * WINDOW_BINS, 3)))), words)
            for at in range(3)
        )
        nibbles = builder.and_(builder.or_(b2, builder.shl(b2, words(8))), words(0xF00F))
        counts = builder.or_(builder.shl(b0, words(4)), nibbles)
        counts = builder.select(builder.icmp_unsigned("==", b1, words(0)), counts, words(0xFFFF))
        builder.store(counts, builder.bitcast(target, words.as_pointer()), align=1)
        mask = builder.bitcast(builder.icmp_unsigned("!=", counts, words(0)), ir.IntType(WINDOW_BINS))
        return builder.icmp_unsigned("!=", mask, mask.type(0))

    return types.boolean(data, types.intp, window), generate


def _vector(bits: int, count: int) -> Any:
    return ir.VectorType(ir.IntType(bits), count)


@helper
def _pixel_start(stride: int, block: int, col: int, pixel_bytes: int) -> int:
    """Where in its channel a column of the `block`-th (slot, segment) starts, in histogram and grey mode."""
    packet, pixel = divmod(block * CHANNEL_COLS + col // CHANNELS, PACKET_PIXELS)
    return packet * stride + pixel * pixel_bytes


@kernel
def unpack_histograms(
    even: Bytes, odd: Bytes, stride: int, spad_rows: Indices, segments: Indices, histograms: NDArray[np.uint16]
) -> None:
    """Fill `histograms` [192, 256, bins]."""
    pairs = histograms.shape[2] // 2
    for slot in range(SLOTS):
        for index in range(len(segments)):
            if spad_rows[slot] == ROW_OFF or segments[index] < 0:
                continue
            for col in range(SEGMENT_COLS):
                start = _pixel_start(stride, slot * len(segments) + index, col, 3 * pairs)
                data = (odd if col % CHANNELS else even)[start:]
                bins = histograms[spad_rows[slot] // SPADS_PER_SIDE, segments[index] * SEGMENT_COLS + col]
                for pair in range(pairs):
                    bins[2 * pair], bins[2 * pair + 1] = _words(data, pair)


@kernel
def unpack_grey(
    even: Bytes, odd: Bytes, stride: int, spad_rows: Indices, segments: Indices, spad: int, counts: NDArray[np.uint32]
) -> None:
    """Fill `counts` [576, 768] for one of each pixel's nine SPADs."""
    for slot in range(SLOTS):
        y = spad_rows[slot] + (spad // SPADS_PER_SIDE - spad_rows[slot]) % SPADS_PER_SIDE
        for index in range(len(segments)):
            if y >= ROW_OFF or segments[index] < 0:
                continue
            for col in range(SEGMENT_COLS):
                start = _pixel_start(stride, slot * len(segments) + index, col, 3 * GREY_WORDS // 2)
                data = (odd if col % CHANNELS else even)[start:]
                total = 0
                for pair in range(GREY_WORDS // 2):
                    first, second = _words(data, pair)
                    total += first + second
                counts[y, (segments[index] * SEGMENT_COLS + col) * SPADS_PER_SIDE + spad % SPADS_PER_SIDE] = total


@kernel
def unpack_echoes(
    even: Bytes,
    odd: Bytes,
    stride: int,
    spad_rows: Indices,
    segments: Indices,
    first_bin: int,
    end_bin: int,
    position_origin: int,
    no_echo_position: int,
    ambient_bins: int,
    window_start: NDArray[np.int16],
    windows: NDArray[np.uint16],
    ambient: NDArray[np.float32],
) -> None:
    """Fill an EchoFrame's arrays, which come with no echoes.

    A window starts six bins before its peak, moved inwards to lie within first_bin..end_bin.
    """
    echoes = window_start.shape[2]
    pixel_values = 1 + echoes * (1 + WINDOW_BINS)
    for index in range(len(segments)):
        for col in range(SEGMENT_COLS if segments[index] >= 0 else 0):
            x = np.uint64(segments[index] * SEGMENT_COLS + col)
            data = (odd if col % CHANNELS else even)[(index * CHANNEL_COLS + col // CHANNELS) * stride :]
            for slot in range(SLOTS):
                if spad_rows[slot] == ROW_OFF:
                    continue
                y, pixel = np.uint64(spad_rows[slot] // SPADS_PER_SIDE), slot * pixel_values
                ambient[y, x] = _value(data, pixel) / ambient_bins
                for echo in range(echoes):
                    position = _value(data, pixel + 1 + echo)
                    peak = position_origin + position // POSITION_STEPS
                    if position == no_echo_position or not first_bin <= peak < end_bin:
                        continue
                    if _copy_window(data, pixel + 1 + echoes + echo * WINDOW_BINS, windows[y, x, echo]):
                        window_start[y, x, echo] = min(max(peak - WINDOW_LEAD_BINS, first_bin), end_bin - WINDOW_BINS)
