"""A mesh's triangles in a balanced tree of boxes, so that a ray's cost grows with the logarithm of their number."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MOST_DEPTH = 64
_LEAF_TRIANGLES = 4  # at least; and fewer than twice as many


class Tree(NamedTuple):
    """Node 1 is the root, and the children of node n are 2 n and 2 n + 1."""

    boxes: NDArray[np.float32]
    """[2 * leaves, 6]: the lowest and the highest corner."""
    axes: NDArray[np.int64]
    """[leaves]: along which each inner node is halved."""
    leaves: NDArray[np.float32]
    """[leaves, triangles, 9]: a corner and the two edges from it."""


def grow_tree(triangles: NDArray[np.float32]) -> Tree:
    """From corners [n, 3, 3], by halving each node along its longest side."""
    levels = max(len(triangles) // _LEAF_TRIANGLES, 1).bit_length() - 1
    size = -(-len(triangles) >> levels) << levels
    order = np.arange(size) % len(triangles)  # some come twice, so that all leaves are of one size
    centres = np.ascontiguousarray((triangles[:, 0] + triangles[:, 1] + triangles[:, 2]).T).take(order, axis=1)
    axes = np.zeros(2**levels, np.int64)
    for nodes in (2**level for level in range(levels)):
        grouped = centres.reshape(3, nodes, -1)
        axis = axes[nodes : 2 * nodes] = np.ptp(grouped, axis=2).argmax(axis=0)
        halved = np.argpartition(grouped[axis, np.arange(nodes)], size // nodes // 2, axis=1)
        moved = (halved + size // nodes * np.arange(nodes)[:, None]).ravel()
        order, centres = order.take(moved), centres.take(moved, axis=1)
    leaves = triangles.take(order, axis=0)
    corners = leaves.reshape(2**levels, -1, 3).swapaxes(0, 1)
    boxes = np.zeros((2 * 2**levels, 6), np.float32)
    boxes[2**levels :] = np.hstack([functools.reduce(np.minimum, corners), functools.reduce(np.maximum, corners)])
    for nodes in (2**level for level in reversed(range(levels))):
        left, right = boxes[2 * nodes : 4 * nodes : 2], boxes[2 * nodes + 1 : 4 * nodes : 2]
        boxes[nodes : 2 * nodes] = np.hstack([np.minimum(left, right)[:, :3], np.maximum(left, right)[:, 3:]])
    leaves[:, 1:] -= leaves[:, :1]
    return Tree(boxes, axes, leaves.reshape(2**levels, -1, 9))
