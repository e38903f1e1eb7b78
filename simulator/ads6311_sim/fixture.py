"""The simulated calibration bench: a turntable, a lamp, a filter wheel, a small reflector, a wall and a sign."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from ads6311_core.errors import InputError
from ads6311_core.geometry import COLS, ROWS, SPADS_PER_SIDE
from ads6311_sim.module import VirtualModule
from ads6311_sim.scene.lens import Lens
from ads6311_sim.scene.shapes import Box, Plane
from ads6311_sim.scene.world import INDOOR_PER_NS, Material, Part, Scene, View

Target = Literal["none", "reflector", "wall", "sign"]

LAMP_PER_NS = 0.05  # photons a ns and SPAD, unfiltered
REFLECTOR_FLUX_AT_1_M = 1000 * 3.5**2  # photons a shot, unfiltered
NEAREST_M = 0.01
WALL = Material(0.5)
SIGN, SIGN_WIDTH_M, SIGN_DEPTH_M = Material(0.5, 200), 0.6, 0.002
_DENSITIES = np.arange(71) / 10  # two wheels in series: every tenth of a decade, down to 1e-7
# As bought, a filter is a few percent off its label. The bench knows each one's true value.
FILTERS = 10**-_DENSITIES * (1 + 0.03 * np.sin(97 * _DENSITIES))


@dataclass(frozen=True, kw_only=True)
class _Bench:
    row: int = ROWS // 2
    col: int = COLS // 2
    shutter_open: bool = False
    transmission: float = 1.0
    target: Target = "none"
    range_m: float = 0.0
    wall_m: float = 0.0

    def view(self, lens: Lens) -> View:
        lamps = ((self.row, self.col, LAMP_PER_NS * self.transmission),) if self.shutter_open else ()
        if self.target in ("wall", "sign"):
            parts = [Part("wall", Plane((self.wall_m, 0, 0), (1, 0, 0)), WALL)]
            if self.target == "sign":
                plate = Box((self.range_m + SIGN_DEPTH_M / 2, 0, 0), (SIGN_DEPTH_M, SIGN_WIDTH_M, SIGN_WIDTH_M))
                parts.append(Part("sign", plate, SIGN))
            return dataclasses.replace(Scene(tuple(parts)).view(lens), lamps=lamps)
        if self.target == "none":
            return View.empty(0.0, lamps=lamps)
        view = View.empty(INDOOR_PER_NS, ("reflector",), lamps)
        pixel = tuple(slice(SPADS_PER_SIDE * index, SPADS_PER_SIDE * (index + 1)) for index in (self.row, self.col))
        view.range_m[pixel], view.label[pixel], view.sheeting[pixel] = self.range_m, 0, True
        view.flux[pixel] = REFLECTOR_FLUX_AT_1_M * self.transmission / self.range_m**2
        return view


class SimulatedFixture:
    """Puts a module on the bench, in the dark and with the shutter closed. Set `module.scene` to take it off."""

    def __init__(self, module: VirtualModule) -> None:
        self._module = module
        self._move(_Bench())

    def aim(self, row: int, col: int) -> None:
        """Turn the sensor so that the lamp, or the reflector, falls on that pixel."""
        if not (0 <= row < ROWS and 0 <= col < COLS):
            raise InputError(f"There is no pixel ({row}, {col}). Aim at a row below {ROWS} and a column below {COLS}.")
        self._move(dataclasses.replace(self._bench, row=int(row), col=int(col)))

    def set_shutter(self, open: bool) -> None:
        """Open or close the lamp's shutter."""
        self._move(dataclasses.replace(self._bench, shutter_open=open))

    def set_filter(self, transmission: float) -> float:
        """Put the nearest filter before the lamp or the reflector, and return its true transmission."""
        if not 0 < transmission <= 1:
            raise InputError(f"No filter has a transmission of {transmission}. Ask for more than 0 and at most 1.")
        nearest = float(FILTERS[np.abs(np.log(FILTERS) - math.log(transmission)).argmin()])
        self._move(dataclasses.replace(self._bench, transmission=nearest))
        return nearest

    def set_target(self, kind: Target, range_m: float) -> None:
        """A dark box; a reflector one pixel large at that radial range; or a grey wall that far along the axis.

        A "sign" is a square of sheeting 0.6 m wide, that far along the axis, before the wall where that last stood.
        """
        if kind not in get_args(Target):
            raise InputError(f"The bench has no target {kind!r}. Use one of: {', '.join(get_args(Target))}.")
        if kind != "none" and not NEAREST_M <= range_m < math.inf:
            raise InputError(f"The {kind} cannot stand at {range_m} m. Give a range of at least {NEAREST_M} m.")
        wall_m = range_m if kind == "wall" else self._bench.wall_m
        if kind == "sign" and range_m >= wall_m:
            raise InputError(f"A sign at {range_m} m needs the wall behind it. Set the wall further off first.")
        self._move(dataclasses.replace(self._bench, target=kind, range_m=range_m, wall_m=wall_m))

    def _move(self, bench: _Bench) -> None:
        self._bench = self._module.scene = bench
