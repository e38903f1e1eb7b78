"""A box in space, and the pixels that have to do with it."""

import math
from dataclasses import asdict, dataclass

import numpy as np

from ads6311.dsp.depth import DepthFrame, Floats
from ads6311.scoring import Mask
from ads6311_core.errors import InputError

Span = tuple[float, float]
_UNBOUNDED = (-math.inf, math.inf)


@dataclass(frozen=True)
class Region:
    """From and to along each axis of `depth.points()`: x forward, y left, z up. One that is left out is unbounded."""

    x_m: Span = _UNBOUNDED
    y_m: Span = _UNBOUNDED
    z_m: Span = _UNBOUNDED

    def __post_init__(self) -> None:
        for name, span in asdict(self).items():
            if np.shape(span) != (2,) or not span[0] < span[1]:
                raise InputError(f"The region's {name} is {span!r}. Give two numbers, the lower first.")

    def __str__(self) -> str:
        bounded = {name[0]: span for name, span in asdict(self).items() if tuple(span) != _UNBOUNDED}
        sides = ", ".join(f"{axis} {low:g} to {high:g} m" for axis, (low, high) in bounded.items())
        return f"the region ({sides or 'everywhere'})"

    def crossed(self, depth: DepthFrame) -> Mask:
        """The pixels that look through it."""
        enter_m, leave_m = self._along_rays(depth)
        return enter_m < leave_m

    def holds(self, depth: DepthFrame) -> Mask:
        """The pixels whose point is inside."""
        enter_m, leave_m = self._along_rays(depth)
        return (enter_m <= depth.range_m) & (depth.range_m <= leave_m)

    def _along_rays(self, depth: DepthFrame) -> tuple[Floats, Floats]:
        """The ranges at which each pixel's ray enters and leaves."""
        if depth.rays is None:
            raise InputError("A region needs the lens coefficients. Name them in the rig file, or pass lens=.")
        walls_m = np.transpose([self.x_m, self.y_m, self.z_m]) - (0 if depth.origin_m is None else depth.origin_m)
        with np.errstate(divide="ignore", invalid="ignore"):
            ranges_m = walls_m[:, None, None] / depth.rays
        return np.fmin(*ranges_m).max(-1).clip(0), np.fmax(*ranges_m).min(-1)
