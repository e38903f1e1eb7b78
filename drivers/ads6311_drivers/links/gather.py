"""Reading a FIFO or socket without the GIL. To wake Python for each roll would cost more than decoding it."""

import select

import numpy as np
from numba import types
from numpy.typing import NDArray

from ads6311_core.jit.kernels import kernel

PAUSE_MS = 2  # four rolls at the top rate
MOST_READS = 64  # so that a trickle of bytes cannot hold up a stop

_POLL_ENTRY = np.dtype([("fd", np.intc), ("events", np.short), ("revents", np.short)])
_poll = types.ExternalFunction("poll", types.intc(types.uintp, types.ulong, types.intc))
_read = types.ExternalFunction("read", types.intp(types.intc, types.uintp, types.uintp))


@kernel
def gather(fd: int, buffer: NDArray[np.uint8], timeout_ms: int) -> tuple[int, bool]:
    """Read until `buffer` is full or the bytes pause. Gives their count, and whether a wait ran out.

    No bytes and no such wait mean the end of the stream or an error, which an ordinary read will then tell.
    """
    entry, count = np.zeros(1, _POLL_ENTRY), 0
    entry[0]["fd"], entry[0]["events"] = fd, select.POLLIN
    for _ in range(MOST_READS):
        if _poll(entry.ctypes.data, 1, PAUSE_MS if count else timeout_ms) <= 0:
            return count, True
        got = _read(fd, buffer[count:].ctypes.data, len(buffer) - count)
        count += max(got, 0)
        if got <= 0 or count == len(buffer):
            break
    return count, False
