"""Histograms as the kernels hold them: [blocks, bins, 16], with sixteen neighbouring pixels side by side."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ads6311_core.jit.lanes import WIDTH

Value = TypeVar("Value", bound=np.number[Any])


def in_blocks(values: NDArray[Value]) -> NDArray[Value]:
    """From [pixels, bins]. The last block is filled up with zeros."""
    padded = np.pad(values, ((0, -len(values) % WIDTH), (0, 0)))
    return np.ascontiguousarray(padded.reshape(len(padded) // WIDTH, WIDTH, values.shape[1]).swapaxes(1, 2))


def by_pixel(blocks: NDArray[Value]) -> NDArray[Value]:
    """To [pixels, bins]."""
    return blocks.swapaxes(1, 2).copy().reshape(len(blocks) * WIDTH, blocks.shape[1])


def scratch(rows: int) -> NDArray[np.float32]:
    """[rows, 16] zeros, each row in one cache line."""
    memory = np.zeros((rows + 1) * WIDTH, np.float32)
    first = -memory.ctypes.data // memory.itemsize % WIDTH
    return memory[first : first + rows * WIDTH].reshape(rows, WIDTH)
