"""A unit before a scene. The mean light is worked out when a roll first needs it, and kept while the scene is still."""

import functools
import threading
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ads6311_core.geometry import SPADS_PER_SIDE
from ads6311_sim.chip.grey import steady_rates
from ads6311_sim.optics.light import Light, lamp_light, light_on
from ads6311_sim.optics.lines import lit_rows
from ads6311_sim.optics.roll import Aim, Roll
from ads6311_sim.optics.unit import Unit
from ads6311_sim.scene.lens import SPAD_ROWS, Lens
from ads6311_sim.scene.world import Scene, Subject, View

_MOST_KEPT_BYTES = 140_000_000  # a whole frame with surfaces at every range; a room needs a sixth of this


@dataclass(frozen=True)
class _Moment:
    scene: Scene
    time_s: float
    spad_rows: range

    def view(self, lens: Lens) -> View:
        return self.scene.view(lens, self.time_s, self.spad_rows)


class Optics:
    """The light that one subject brings to one unit's chip."""

    def __init__(self, unit: Unit, subject: Subject) -> None:
        self.unit, self.subject = unit, subject
        self._lights: dict[Aim, Light] = {}
        self._lock = threading.Lock()
        self._view: View | None = None
        self.start_ns: int | None = None
        """The scene's time 0 on the module's clock: when the chip began the first band that it took of it."""
        self.latest_ns: dict[int, int] = {}
        """When each zone was last sent."""

    @property
    def moves(self) -> bool:
        return isinstance(self.subject, Scene) and self.subject.moves

    def with_unit(self, unit: Unit) -> "Optics":
        """The scene goes on from where it is."""
        other = Optics(unit, self.subject)
        other.start_ns, other.latest_ns = self.start_ns, self.latest_ns
        return other

    def scene_time_s(self, time_ns: int) -> float:
        return 0.0 if self.start_ns is None else (time_ns - self.start_ns) / 1e9

    def at(self, time_s: float, rolls: Sequence[Roll] | None = None) -> "Optics":
        """The scene held still at that time, on at least the rows that those rolls read or light."""
        if not (isinstance(self.subject, Scene) and self.moves):
            return self
        rows = range(SPAD_ROWS)
        if rolls is not None:
            tops = [strip.spad_row for roll in rolls for strip in roll.aim.strips if strip.spad_row < SPAD_ROWS]
            channels = {roll.aim.flash.channel for roll in rolls if roll.aim.flash}
            tops += [SPADS_PER_SIDE * row for channel in channels for row in lit_rows(self.unit.lines, channel)]
            rows = range(min(tops, default=0), min(max(tops, default=0) + SPADS_PER_SIDE, SPAD_ROWS))
        return Optics(self.unit, _Moment(self.subject, time_s, rows))

    @property
    def view(self) -> View:
        with self._lock:  # not cached_property, whose one lock in Python 3.11 would make the bands wait for each other
            if self._view is None:
                self._view = self.subject.view(self.unit.lens)
            return self._view

    @functools.cached_property
    def lamps(self) -> NDArray[np.float32]:
        return lamp_light(self.view, self.unit)

    @functools.cached_property
    def steady_rates(self) -> NDArray[np.float32]:
        return steady_rates(self.view, self.unit, self.lamps)

    def light(self, aim: Aim) -> Light:
        light = self._lights.get(aim)
        if light is None:
            light = light_on(aim, self.view, self.unit, self.lamps)
            with self._lock:
                if sum(kept.nbytes for kept in self._lights.values()) < _MOST_KEPT_BYTES:
                    self._lights[aim] = light
        return light

    def keep_only(self, aims: Collection[Aim]) -> None:
        """Free the light of rolls that the chip no longer makes."""
        with self._lock:
            self._lights = {aim: light for aim, light in self._lights.items() if aim in aims}
