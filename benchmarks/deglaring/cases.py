"""The units, scenes and settings on which de-glaring is scored."""

from dataclasses import dataclass, field, replace

import numpy as np

from ads6311 import Settings
from ads6311_drivers.settings.model import Roi
from ads6311_sim import SCENES, Unit
from ads6311_sim.halo import Glow, Halo, Lobe, Ring, Streak
from ads6311_sim.optics.laser import MeasuredPulse
from ads6311_sim.scene.materials import MATERIALS
from ads6311_sim.scene.props import block, ground, person, room, sign, stop_sign, traffic_cone
from ads6311_sim.scene.shapes import Polygon
from ads6311_sim.scene.world import NOON_SUN_PER_NS, Material, Part, Scene

HARD_SCENES = {
    "billboard": Scene(
        (
            *room(9.0, 14.0, 5.0),
            block("billboard", 4.0, 1.2, (0.05, 5.6, 4.2), MATERIALS["engineer-sheeting"]),
            *person("adult", 5.5, -3.6, 1.8),
        )
    ),
    "close": Scene((*room(6.0, 8.0, 4.0), *sign("sign", 1.8, 0.2, 1.4, 1.2, 4, 300), *person("child", 2.9, -1.7, 1.2))),
    "cut-by-edge": Scene(
        (*room(8.0, 10.0, 4.0), *stop_sign(2.4, 3.1), *stop_sign(2.5, -0.8, 3.4), *person("adult", 4.5, 2.5, 1.75))
    ),
    "one-range": Scene(
        (
            *room(8.0, 10.0, 4.0),
            *stop_sign(4.0, 0.0, width_m=0.6),
            *sign("left", 3.7, 1.5, 1.5, 0.5, 4, 500),
            *sign("right", 3.5, -2.0, 1.7, 0.6, 3, 200),
            *person("adult", 3.9, -1.0, 1.8),
        )
    ),
    "night": Scene(
        (
            ground(0.12),
            *stop_sign(7.0, -2.0, 2.2),
            *person("worker", 5.0, 0.8, 1.8, Material(0.15), vest=True),
            *person("child", 7.0, -0.6, 1.2),
            *traffic_cone("cone", 4.0, 2.0),
        ),
        0.0,
    ),
    "no-sheeting": Scene(
        (*room(4.0, 5.0, 2.6), block("desk", 1.3, 0.5, (0.7, 1.2, 1.0)), *person("adult", 2.5, -1, 1.7))
    ),
}
ALL_SCENES = {**SCENES, **HARD_SCENES}


def _confetti(count: int) -> Scene:
    rng, parts = np.random.default_rng(0), [ground(0.3)]
    for index, (x, across, up) in enumerate(rng.uniform((2, -1.3, -0.9), (25, 1.3, 0.9), (count, 3))):
        parts.append(
            Part(f"sign {index}", Polygon((x, across * x, up * x), 0.05 * x, 4), MATERIALS["prismatic-sheeting"])
        )
    return Scene(tuple(parts), NOON_SUN_PER_NS)


# Built to cost time: every pixel saturated, at one range or at many, and reflectors strewn over all ranges.
WORST_SCENES = {
    "wall of sheeting": Scene((block("wall", 4.0, 0, (0.1, 40, 20), MATERIALS["sign-sheeting"]), ground(0.3))),
    "hall of sheeting": Scene(tuple(replace(part, material=MATERIALS["sign-sheeting"]) for part in room(9, 6, 4))),
    "100 signs at noon": _confetti(100),
    "300 signs at noon": _confetti(300),
    "1,500 signs at noon": _confetti(1500),
    "half a wall of sheeting": Scene(
        (block("wall", 3.0, 6, (0.1, 12, 20), MATERIALS["sign-sheeting"]), *room(8, 12, 5))
    ),
}


def _with_rings(unit: Unit) -> Unit:
    rings = Lobe(Ring(28, 1.5), 3e-4, tilt=(0.2, -0.2)), Lobe(Ring(55, 3), 8e-5, shift_px=6)
    streaks = Lobe(Streak(60, 0.8), 8e-4), Lobe(Streak(25, 1, 35), 5e-4)
    return replace(unit, halo=Halo((Lobe(Glow(1.2, 2.3), 1.5e-2, bow=0.3), *rings, *streaks, unit.halo.lobes[-1])))


def _with_lopsided_pulse(unit: Unit) -> Unit:
    time_ns = np.arange(0, 24, 0.02)
    light = (1 - np.exp(-((time_ns / 0.6) ** 2))) * (np.exp(-time_ns / 1.3) + 0.004 * np.exp(-time_ns / 5))
    arrived = np.cumsum(light + 0.12 * np.exp(-(((time_ns - 3.2) / 0.5) ** 2)))
    return replace(unit, pulse=MeasuredPulse(start_ns=10.5, step_ns=0.02, arrived=arrived / arrived[-1]))


def _afterpulsing(unit: Unit) -> Unit:
    return replace(unit, dead_time=replace(unit.dead_time, afterpulse=0.02))


@dataclass(frozen=True)
class Case:
    """Scenes that one unit sees with one choice of settings."""

    scenes: tuple[str, ...]
    unit: int | Unit = 0
    settings: Settings = field(default_factory=Settings)
    dirt: float = 0.0


_FEW = ("stop-sign", "child", "cones-and-vest", "night")
CASES = {
    "built-in scenes": Case(tuple(SCENES)),
    "hard scenes": Case(tuple(HARD_SCENES)),
    "histogram mode": Case(tuple(ALL_SCENES), settings=Settings(mode="histogram")),
    "five echoes": Case((*_FEW, "several-reflectors"), settings=Settings(echoes=5)),
    "clipped bins": Case(_FEW, settings=Settings(exposure=1500)),
    "short exposure": Case(_FEW, settings=Settings(exposure=80)),
    "dirty window": Case(_FEW, dirt=1.5),
    "partial ROI": Case(_FEW, settings=Settings(roi=Roi(first_band=12, bands=12, first_segment=3, segments=10))),
    "ROI cuts the reflector": Case(_FEW, settings=Settings(roi=Roi(segments=8))),
    "2D scan": Case(_FEW, settings=Settings(scan="2d", segments_per_roll=4)),
    "rings and streaks": Case((*_FEW, "one-range"), _with_rings(Unit.draw(1))),
    "lopsided pulse": Case(_FEW, _with_lopsided_pulse(Unit.draw(2))),
    "afterpulsing": Case(_FEW, _afterpulsing(Unit.draw(3))),
    "250 MHz clock": Case(_FEW, 4, Settings(system_clock_mhz=250, pulse_width_ns=4)),
    "200 MHz clock": Case(_FEW, 5, Settings(system_clock_mhz=200, pulse_width_ns=5)),
}
