"""Soft focus: each ray's light is shared among the SPADs about its own, which may then pile up apart."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ads6311_core.geometry import COLS, ROWS, SPADS_PER_SIDE
from ads6311_core.jit.kernels import helper, kernel
from ads6311_core.jit.lanes import WIDTH, absolute, anywhere, lane, load, splat, store
from ads6311_sim.optics.glare import NODES_PER_BIN
from ads6311_sim.scene.lens import SPAD_COLS, SPAD_ROWS

SPADS = SPADS_PER_SIDE**2
_MEAN_LANE = SPADS
_REACH_PX = 3  # beyond this, the blur is fainter than the halo
_REACH = SPADS_PER_SIDE * _REACH_PX
# SPADs this near their pixel's mean light, in photons a shot or as a share of more than one, are drawn as one. That
# changes the pixel's count by under 0.7 %.
_ALIKE = 0.2
_SAME_SURFACE_NODES = NODES_PER_BIN  # light that comes within a bin of other light is compared as one return


@dataclass(frozen=True, kw_only=True)
class Focus:
    """A point's image falls as exp(-hypot(distance, core) / fall). The defaults give the published lamp spot."""

    core_px: float = 0.5
    fall_px: float = 0.405

    @functools.cached_property
    def _to_spads(self) -> NDArray[np.float64]:
        """[9, 21, 21]: the share that each SPAD of a pixel gets of each ray about it."""
        offset_px = np.arange(-_REACH, _REACH + 1) / SPADS_PER_SIDE
        blur = np.exp(-np.sqrt(self.core_px**2 + offset_px[:, None] ** 2 + offset_px**2) / self.fall_px)
        padded, side = np.pad(blur / blur.sum(), SPADS_PER_SIDE - 1), len(blur) + SPADS_PER_SIDE - 1
        return sliding_window_view(padded, (side, side))[::-1, ::-1].reshape(SPADS, side, side)

    def shares(self, spads: tuple[int, ...]) -> NDArray[np.float32]:
        """[21, 21, 16]: for each ray about a pixel, the share of each enabled SPAD. Other lanes hold their mean."""
        enabled = self._to_spads[list(spads)]
        shares = np.repeat(enabled.mean(axis=0)[None], WIDTH, axis=0)
        shares[list(spads)] = enabled
        return np.ascontiguousarray(shares.transpose(1, 2, 0), np.float32)

    def image(self, row: int, col: int) -> NDArray[np.float32]:
        """[192, 256]: where the light of a source that fills that pixel lands."""
        side = 2 * _REACH_PX + 1
        spot = self._to_spads.mean(axis=0).reshape(side, SPADS_PER_SIDE, side, SPADS_PER_SIDE).sum(axis=(1, 3))
        image = np.zeros((ROWS + side - 1, COLS + side - 1), np.float32)
        image[row : row + side, col : col + side] = spot
        return image[_REACH_PX:-_REACH_PX, _REACH_PX:-_REACH_PX]


class Rays(NamedTuple):
    """The lit rays, each [SPAD rows from `top` on, 768]. A ray's light is shared by two nodes of the time grid."""

    top: int
    first: NDArray[np.int64]
    """Of the first of the two, in `nodes`."""
    sooner: NDArray[np.float32]
    later: NDArray[np.float32]
    nodes: NDArray[np.int64]

    @classmethod
    def of(cls, top: int, time: NDArray[np.float64], flux: NDArray[np.float64], nodes: NDArray[np.int64]) -> "Rays":
        """From times in bins and photons a shot. `nodes` must hold the two about each ray that has light."""
        node, late = np.divmod(time * NODES_PER_BIN, 1)
        sooner, later = ((flux * share).astype(np.float32) for share in (1 - late, late))
        return cls(top, np.searchsorted(nodes, node.astype(np.int64)), sooner, later, nodes)


@helper
def _gather(
    rays: Rays, shares: NDArray[np.float32], spad_row: int, col: int, light: NDArray[np.float32]
) -> tuple[int, int]:
    """Add one pixel's light to `light` [nodes, 16], and give the span of nodes. The scene goes on past the edges."""
    first, end = len(light), 0
    for down in range(len(shares)):
        row = min(max(spad_row + down - _REACH, 0), SPAD_ROWS - 1) - rays.top
        if 0 <= row < len(rays.first):
            for across in range(len(shares)):
                at = min(max(SPADS_PER_SIDE * col + across - _REACH, 0), SPAD_COLS - 1)
                if rays.sooner[row, at] > 0:
                    node, share = rays.first[row, at], load(shares, (down, across, 0))
                    store(light, (node, 0), load(light, (node, 0)) + share * rays.sooner[row, at])
                    store(light, (node + 1, 0), load(light, (node + 1, 0)) + share * rays.later[row, at])
                    first, end = min(first, node), max(end, node + 2)
    return first, end


@kernel
def blur_strip(
    rays: Rays,
    shares: NDArray[np.float32],
    spad_row: int,
    first_col: int,
    taps: NDArray[np.float32],
    first_bin: int,
    light: NDArray[np.float32],
    mean: NDArray[np.float32],
    direct: NDArray[np.float32],
    uneven: NDArray[np.bool_],
    excess: NDArray[np.float32],
) -> None:
    """light[node, SPAD] = sum over rays of shares(ray -> SPAD) * flux(ray, node), for each pixel of a strip.

    The SPADs' mean is added to `mean` [nodes, pixels], and their sums over time go to `direct` [pixels, 16]. Where they
    differ the pixel is marked `uneven`, and the next entry of `excess` [pixels, bins from `first_bin` on, 16] gets each
    one's light less the mean, in the shape of the pixel's pulse, `taps` [4, lags, pixels]. `light` is zeroed scratch.
    """
    nodes, found = rays.nodes, 0
    for pixel in range(len(direct)):
        first, end = _gather(rays, shares, spad_row, first_col + pixel, light)
        so_far, last, differ = splat(0.0), first, False
        for index in range(first, end + 1):
            if index == end or light[index, _MEAN_LANE] > 0:
                if index == end or nodes[index] - nodes[last] > _SAME_SURFACE_NODES:
                    usual = lane(so_far, _MEAN_LANE)
                    differ |= anywhere(absolute(so_far - usual) > _ALIKE * max(usual, 1.0))
                if index < end:
                    so_far, last = so_far + load(light, (index, 0)), index
        store(direct, (pixel, 0), so_far)
        uneven[pixel] = differ
        for index in range(excess.shape[1] * differ):
            store(excess, (found, index, 0), splat(0.0))
        for index in range(first, end):
            usual = light[index, _MEAN_LANE]
            mean[index, pixel] += usual
            if differ and usual > 0:
                over, start = load(light, (index, 0)) - usual, nodes[index] // NODES_PER_BIN - first_bin
                for lag in range(taps.shape[1]):
                    added = over * taps[nodes[index] % NODES_PER_BIN, lag, pixel]
                    store(excess, (found, start + lag, 0), load(excess, (found, start + lag, 0)) + added)
            store(light, (index, 0), splat(0.0))
        found += differ
