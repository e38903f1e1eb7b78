"""A simulated ADS6311 module that sits below the driver's links. docs/simulator.md describes its physics."""

from ads6311_sim.board.faults import FAULTS
from ads6311_sim.clock import RealTimeClock
from ads6311_sim.fixture import SimulatedFixture
from ads6311_sim.module import VirtualModule
from ads6311_sim.optics.unit import Unit
from ads6311_sim.scene.builtin import SCENES
from ads6311_sim.scene.world import Material, Part, Scene
from ads6311_sim.truth import Truth

__all__ = [
    "FAULTS",
    "SCENES",
    "Material",
    "Part",
    "RealTimeClock",
    "Scene",
    "SimulatedFixture",
    "Truth",
    "Unit",
    "VirtualModule",
]
