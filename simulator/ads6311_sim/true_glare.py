"""The glare that really falls on each pixel, by the range of its source."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ads6311_core.geometry import COLS, ROWS
from ads6311_sim.module import VirtualModule
from ads6311_sim.optics.light import glare_on

STEP_M = 0.1
STEPS = 400  # glare from farther away goes into the last


class TrueGlare:
    """Mean counts a frame with no dead time, for a module that has been configured, at the start of its scene."""

    def __init__(self, module: VirtualModule) -> None:
        optics, program = module._chip.optics.at(0.0), module._chip.lit_program()
        counts = np.zeros((STEPS + 1, ROWS, COLS), np.float32)
        for roll in {roll.aim: roll for rolls in (program.zones if program else ()) for roll in rolls}.values():
            for (row, cols), range_m, glare in glare_on(roll.aim, optics.view, module.unit):
                steps = np.clip(range_m / STEP_M, 0, STEPS - 1).astype(int) + 1
                np.add.at(counts[:, row, cols], steps, glare * roll.shots)
        self._nearer = np.cumsum(counts, 0, out=counts)

    def between(self, near_m: ArrayLike, far_m: ArrayLike) -> NDArray[np.float32]:
        """[192, 256]: the glare from between two ranges, each a number or an image. NaN gives none."""
        near, far = (
            np.broadcast_to(np.clip(np.rint(np.nan_to_num(range_m) / STEP_M), 0, STEPS).astype(int), (1, ROWS, COLS))
            for range_m in (near_m, far_m)
        )
        return np.asarray(np.take_along_axis(self._nearer, far, 0)[0] - np.take_along_axis(self._nearer, near, 0)[0])

    def strongest(self, depth_m: float) -> NDArray[np.float32]:
        """[192, 256]: the most glare from any span of ranges that deep."""
        steps = max(round(depth_m / STEP_M), 1)
        return np.asarray((self._nearer[steps:] - self._nearer[:-steps]).max(0))
