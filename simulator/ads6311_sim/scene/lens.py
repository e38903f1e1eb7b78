"""Where each SPAD looks."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ads6311_core.geometry import COLS, ROWS, SPADS_PER_SIDE

SPAD_ROWS, SPAD_COLS = ROWS * SPADS_PER_SIDE, COLS * SPADS_PER_SIDE
_WIDEST_TANGENT = 2.5  # 68 degrees off the axis: beyond the corner of any lens for this chip
_TANGENTIAL_PASSES = 3  # each gains two digits, as tangential distortion is small


@dataclass(frozen=True, kw_only=True)
class Lens:
    """OpenCV's camera model, in pixels. The defaults are those of a real wide-angle unit."""

    fx: float = 122.39
    fy: float = 122.75
    cx: float = 128.41
    cy: float = 95.60
    k1: float = -0.2317
    k2: float = 0.0805
    p1: float = 0.0
    p2: float = 0.0
    k3: float = -0.0102


@functools.lru_cache(maxsize=1)
def spad_rays(lens: Lens) -> NDArray[np.float32]:
    """[576, 768, 3]: a unit vector through each SPAD's centre, x forward, y left, z up."""
    radius = np.linspace(1e-6, _WIDEST_TANGENT, 4096)
    bent = radius * (1 + lens.k1 * radius**2 + lens.k2 * radius**4 + lens.k3 * radius**6)
    rising = slice(int(bent.argmax()) + 1)  # past its peak the polynomial folds back, and describes no lens
    across = ((np.arange(SPAD_COLS) + 0.5) / SPADS_PER_SIDE - 0.5 - lens.cx) / lens.fx
    rays = np.ones((SPAD_ROWS, SPAD_COLS, 3), np.float32)
    for rows in np.array_split(np.arange(SPAD_ROWS), 16):
        down = ((rows[:, None] + 0.5) / SPADS_PER_SIDE - 0.5 - lens.cy) / lens.fy
        x = y = np.zeros((len(rows), SPAD_COLS))
        for _ in range(_TANGENTIAL_PASSES):
            square = x * x + y * y
            u = across - 2 * lens.p1 * x * y - lens.p2 * (square + 2 * x * x)
            v = down - 2 * lens.p2 * x * y - lens.p1 * (square + 2 * y * y)
            stretch = np.interp(np.sqrt(u * u + v * v), bent[rising], (radius / bent)[rising])
            x, y = u * stretch, v * stretch
        rays[rows] = np.stack([np.ones_like(x), -x, -y], axis=-1) / np.sqrt(1 + x * x + y * y)[..., None]
    rays.flags.writeable = False
    return rays
