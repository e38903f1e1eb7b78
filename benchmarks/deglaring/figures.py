"""A depth frame's figures against the simulator's truth, with the true glare taken into account."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ads6311 import DepthFrame, Status
from ads6311.scoring import RIGHT_WITHIN_M, VISIBLE_SIGMAS, ghost_pixels, score, single_surface
from ads6311_core.geometry import WINDOW_BINS
from ads6311_sim import Truth
from ads6311_sim.true_glare import TrueGlare

PULSE_M = 0.4  # glare this close to a surface's range falls on its echo
DEAD_M = 1.6  # and from this far before it, has fired shots that are not back
HIDING_COUNTS, HARMLESS_COUNTS = 25.0, 5.0  # of glare at one range; between them a pixel may be marked or not
CUTS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)


class Judge:
    """Scores the depth frames of one scene. A surface is visible if it has 10 sigma over all other light."""

    def __init__(self, truth: Truth, glare: TrueGlare, shots: int) -> None:
        self.truth, self.glare, self.strongest = truth, glare, glare.strongest(2 * PULSE_M)
        direct, range_m, ambient = truth.direct_counts, truth.range_m, WINDOW_BINS * truth.ambient_counts
        on_top = glare.between(range_m - PULSE_M, range_m + PULSE_M)
        armed = np.exp(-glare.between(range_m - DEAD_M, range_m) / shots)
        self.visible = direct * np.sqrt(armed) > VISIBLE_SIGMAS * np.sqrt(direct + on_top + ambient)
        self.hidden = ~self.visible & (direct > VISIBLE_SIGMAS * np.sqrt(direct + ambient)) & (self.strongest > direct)
        self.buried = (direct >= 30) & (truth.glare_counts > 3 * direct)
        self.hiding = self.strongest > np.maximum(HIDING_COUNTS, 5 * np.sqrt(ambient))

    def wrong(self, depth: DepthFrame) -> NDArray[np.bool_]:
        """Ghosts, and visible surfaces with no range, blinded or not."""
        lost = single_surface(depth, self.truth) & self.visible & np.isnan(depth.range_m)
        return ghost_pixels(depth, self.truth) | lost

    def tuned(self, depth: DepthFrame) -> DepthFrame:
        """The frame with the confidence threshold that is best for this scene, chosen with the truth."""
        cut = [replace(depth, range_m=np.where(depth.confidence > least, depth.range_m, np.nan)) for least in CUTS]
        return min([depth, *cut], key=lambda candidate: self.wrong(candidate).sum())

    def figures(self, depth: DepthFrame) -> dict[str, float]:
        """Shares are NaN where the scene has no such pixels."""
        plain, single = score(depth, self.truth), single_surface(depth, self.truth)
        error_m, marked = np.abs(depth.range_m - self.truth.range_m), np.isfinite(depth.blinded_range_m)
        right, unranged = error_m <= RIGHT_WITHIN_M, np.isin(depth.status, (Status.NOTHING, Status.BLINDED))
        there = self.glare.between(depth.blinded_range_m - PULSE_M, depth.blinded_range_m + PULSE_M)
        passed = (depth.status == Status.NOTHING) | (depth.range_m > self.truth.range_m + RIGHT_WITHIN_M) & ~marked
        people = single & self.truth.person & (self.visible | self.hidden)
        return {
            "people_pixels": int(people.sum()),
            "erased": int((people & passed).sum()),
            "wrong": int(self.wrong(depth).sum()),
            "ghosts": plain.ghosts,
            "found": plain.found,
            "rmse_m": plain.rmse_m,
            "median_m": float(np.nanmedian(error_m[single & self.visible])),
            "people": plain.people,
            "buried": _share(right, single & self.buried),
            "sheeting": plain.sheeting,
            "accounted": _share(right | marked, single & self.hidden),
            "hiding": int((unranged & self.hiding).sum()),
            "unmarked": int((unranged & self.hiding & ~marked).sum()),
            "marked": int(marked.sum()),
            "overmarked": int((marked & (self.truth.glare_counts < HARMLESS_COUNTS)).sum()),
            "misplaced": int((marked & (there < HARMLESS_COUNTS)).sum()),
        }


def _share(mask: NDArray[np.bool_], among: NDArray[np.bool_]) -> float:
    return float(mask[among].mean()) if among.any() else np.nan
