"""Laser light that fog or dust sends back."""

import numpy as np
from numpy.typing import NDArray

from ads6311_sim.scene.world import WHITE_FLUX_AT_1_M

LIDAR_RATIO_SR = 25.0  # extinction over backscatter: 18 for fog, and up to 65 for dust
OVERLAP_M = 0.25, 1.5  # the beam begins to enter a pixel's view, and fills it
FARTHEST_M = 40.0  # the air beyond gives under a fiftieth of a count a bin


def backscatter(extinction_per_m: float, step_m: float) -> NDArray[np.float32]:
    """Photons a shot from each slab of air, `step_m` deep and centred on a multiple of that, amid the beam."""
    range_m = np.arange(0, FARTHEST_M, step_m)
    entered = np.interp(range_m, OVERLAP_M, (0, 1))
    overlap = entered**2 * (3 - 2 * entered)
    # A white wall sends back 1 / pi a steradian.
    albedo = np.pi * extinction_per_m / LIDAR_RATIO_SR * step_m
    reaching = np.exp(-2 * extinction_per_m * range_m) / np.maximum(range_m, OVERLAP_M[0]) ** 2
    return np.asarray(WHITE_FLUX_AT_1_M * albedo * overlap * reaching, np.float32)
