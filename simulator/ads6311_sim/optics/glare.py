"""Laser light that the lens scatters from the lit rows onto other pixels, with no delay."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ads6311_core.geometry import COLS, ROWS, SPADS_PER_SIDE
from ads6311_core.jit.kernels import kernel
from ads6311_core.jit.lanes import WIDTH, load, splat, store

# Glare is gathered on a time grid this much finer than the bins, which widens a pulse by under 0.5 %.
NODES_PER_BIN = 4


class Sources(NamedTuple):
    """The pixels that the laser's light lands on directly, each with its light at a few nodes of the time grid."""

    rows: NDArray[np.int64]
    cols: NDArray[np.int64]
    gains: NDArray[np.float32]
    """[sources, lobes]"""
    starts: NDArray[np.int64]
    """[sources + 1]: where each source's entries begin in `nodes` and `flux`."""
    nodes: NDArray[np.int64]
    flux: NDArray[np.float32]


@kernel
def gather_sources(
    time: NDArray[np.float64],
    flux: NDArray[np.float64],
    starts: NDArray[np.int64],
    nodes: NDArray[np.int64],
    shares: NDArray[np.float32],
) -> None:
    """Share each ray's flux between the two nodes about its time in bins, both [pixels, 9].

    Pixel p gets the entries from starts[p] up to starts[p + 1] of `nodes` and `shares`, one for each of its nodes.
    """
    end = 0
    for pixel in range(len(time)):
        starts[pixel] = start = end
        for ray in range(time.shape[1]):
            if flux[pixel, ray] > 0:
                exact = time[pixel, ray] * NODES_PER_BIN
                for later in range(2):
                    node, entry = math.floor(exact) + later, start
                    while entry < end and nodes[entry] != node:
                        entry += 1
                    if entry == end:
                        nodes[entry], shares[entry], end = node, 0, end + 1
                    shares[entry] += (1 - abs(exact - node)) * flux[pixel, ray] / SPADS_PER_SIDE**2
    starts[len(time)] = end


@kernel
def scatter(sources: Sources, shapes: NDArray[np.float32], row: int, col: int, out: NDArray[np.float32]) -> None:
    """out[node, x] += sum over sources s of halo(s -> (row, col + x)) * flux(s, node)"""
    gains, nodes, flux, last = sources.gains, sources.nodes, sources.flux, out.shape[1] - WIDTH
    for source in range(len(sources.rows)):
        dy, dx = row - sources.rows[source] + ROWS - 1, col - sources.cols[source] + COLS - 1
        for x in range(0, out.shape[1], 4 * WIDTH):  # four blocks at a time; past the end, the last is done again
            at = x, min(x + WIDTH, last), min(x + 2 * WIDTH, last), min(x + 3 * WIDTH, last)
            a = b = c = d = splat(0.0)
            for lobe in range(len(shapes)):
                gain = gains[source, lobe]
                a, b = a + gain * load(shapes, (lobe, dy, dx + at[0])), b + gain * load(shapes, (lobe, dy, dx + at[1]))
                c, d = c + gain * load(shapes, (lobe, dy, dx + at[2])), d + gain * load(shapes, (lobe, dy, dx + at[3]))
            for entry in range(sources.starts[source], sources.starts[source + 1]):
                node, share = nodes[np.uint64(entry)], flux[np.uint64(entry)]
                first, second = load(out, (node, at[0])) + share * a, load(out, (node, at[1])) + share * b
                third, fourth = load(out, (node, at[2])) + share * c, load(out, (node, at[3])) + share * d
                store(out, (node, at[0]), first)
                store(out, (node, at[1]), second)
                store(out, (node, at[2]), third)
                store(out, (node, at[3]), fourth)


@kernel
def spread_in_time(
    glare: NDArray[np.float32], nodes: NDArray[np.int64], taps: NDArray[np.float32], out: NDArray[np.float32]
) -> None:
    """Give glare [n, x] at those nodes each pixel's pulse shape, taps [4, lags, x].

    out[nodes[n] // 4 + lag, x] += glare[n, x] * taps[nodes[n] % 4, lag, x]
    """
    for index in range(len(nodes)):
        first, phase = nodes[index] // NODES_PER_BIN, nodes[index] % NODES_PER_BIN
        for lag in range(taps.shape[1]):
            for x in range(0, out.shape[1], WIDTH):
                added = load(glare, (index, x)) * load(taps, (phase, lag, x))
                store(out, (first + lag, x), load(out, (first + lag, x)) + added)
