"""A place while it is being drawn: its chances, and what stands there so far."""

import math
from typing import TypeVar

import numpy as np

from ads6311_sim.objects import Box, Thing
from ads6311_sim.scene.shapes import Point
from ads6311_sim.scene.world import Material

Choice = TypeVar("Choice")
Spot = tuple[float, float]

NEAREST_M = 1.2  # of a loose thing's middle, so that none holds the sensor


class Site:
    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng([6311, 0x91ACE, seed])
        self.things: list[Thing] = []
        self.headroom_m = math.inf

    def between(self, low: float, high: float) -> float:
        return float(self._rng.uniform(low, high))

    def ratio(self, low: float, high: float) -> float:
        """Even in its logarithm."""
        return math.exp(self.between(math.log(low), math.log(high)))

    def count(self, fewest: int, most: int) -> int:
        return int(self._rng.integers(fewest, most + 1))

    def chance(self, probability: float) -> bool:
        return self.between(0, 1) < probability

    def pick(self, *choices: Choice) -> Choice:
        return choices[self.count(0, len(choices) - 1)]

    def spot(self, farthest_m: float, right_m: float, left_m: float) -> Spot:
        """Ahead, more often near than far, and between two values of y."""
        x = self.ratio(NEAREST_M, farthest_m) / 2 + self.between(NEAREST_M, farthest_m) / 2
        return x, self.between(max(right_m, -1.3 * x), min(left_m, 1.3 * x))

    def matt(self, darkest: float = 0.08, brightest: float = 0.85) -> Material:
        return Material(self.between(darkest, brightest))

    def sheeting(self) -> Material:
        """From worn engineer grade to the brightest."""
        return Material(0.5, self.ratio(60, 2500))

    def add(self, *things: Thing) -> None:
        self.things += things

    def box(self, name: str, foot_m: Point, size_m: Point, material: Material, yaw_deg: float = 0.0) -> None:
        self.add(Box(name=name, position_m=foot_m, size_m=size_m, material=material, yaw_deg=yaw_deg))

    def beam(self, name: str, start: Spot, end: Spot, z_m: float, section_m: Spot, material: Material) -> None:
        """A level bar or a wall, whose underside is at that height. `section_m` is its thickness and its height."""
        (x0, y0), (x1, y1) = start, end
        size_m, yaw_deg = (math.dist(start, end), *section_m), math.degrees(math.atan2(y1 - y0, x1 - x0))
        self.box(name, ((x0 + x1) / 2, (y0 + y1) / 2, z_m), size_m, material, yaw_deg)


def along(start: Spot, end: Spot, step_m: float) -> list[Spot]:
    """Evenly spaced from one to the other, about that far apart."""
    steps = max(round(math.dist(start, end) / step_m), 1)
    return [(float(x), float(y)) for x, y in np.linspace(start, end, steps + 1)]
