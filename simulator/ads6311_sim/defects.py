"""What can be wrong with a unit's window, lens, laser or pixels. Its serial and its calibration stay."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import TYPE_CHECKING

import numpy as np

from ads6311_core.errors import InputError
from ads6311_core.geometry import COLS, ROWS
from ads6311_sim.halo import Glow, Lobe, Patch, Skirt
from ads6311_sim.optics.unit import BLIND_HZ, Unit

if TYPE_CHECKING:
    from ads6311_sim.module import VirtualModule

SMUDGE = Patch(row=82, col=140, radius_px=36)  # the window is far out of focus, so a fingerprint covers many pixels
WEAK_LASER_POWER = 0.4
DEFOCUSED_SHARE = 0.35
DEAD_ROWS = (100, 101, 102)
HOT_PIXELS = 1500
_COOLEST_HOT_HZ = 1e6


def smudge(unit: Unit) -> Unit:
    """A fingerprint: what is seen through it casts more than twice the glare."""
    grease = Lobe(Glow(22.0, 2.0), 1.2e-3, strength=SMUDGE)
    return replace(unit, halo=replace(unit.halo, lobes=(*unit.halo.lobes, grease)))


def dirty_window(unit: Unit) -> Unit:
    """Dust and haze: about 60 % more glare all over the field, mostly far from its source."""
    return replace(unit, halo=unit.halo.with_dirt(1.0))


def defocus(unit: Unit) -> Unit:
    """A third of each pixel's light falls on its neighbours."""
    blur, (dy, dx) = Skirt(0.7), np.mgrid[-12.0:13, -12.0:13]
    spilt = unit.halo.focused * DEFOCUSED_SHARE
    lobe = Lobe(blur, spilt / float(blur(dy, dx).sum() - 1))
    return replace(unit, halo=replace(unit.halo, lobes=(*unit.halo.lobes, lobe), focused=unit.halo.focused - spilt))


def weak_laser(unit: Unit) -> Unit:
    """The laser gives 40 % of its light."""
    return replace(unit, laser_power=unit.laser_power * WEAK_LASER_POWER)


def dead_rows(unit: Unit) -> Unit:
    """Three neighbouring rows count nothing."""
    alive = ~np.isin(np.arange(ROWS), DEAD_ROWS)[:, None]
    return replace(unit, efficiency=unit.efficiency * alive, dark_hz=unit.dark_hz * alive)


def hot_pixels(unit: Unit) -> Unit:
    """3 % of the pixels count in the dark, from a million times a second to so often that they are blind."""
    rng, dark_hz = np.random.default_rng([6311, unit.seed, HOT_PIXELS]), unit.dark_hz.copy()
    hot = rng.choice(ROWS * COLS, HOT_PIXELS, replace=False)
    dark_hz.flat[hot] = np.geomspace(_COOLEST_HOT_HZ, 2 * BLIND_HZ, HOT_PIXELS)
    return replace(unit, dark_hz=np.where(unit.efficiency > 0, dark_hz, unit.dark_hz))


DEFECTS: Mapping[str, Callable[[Unit], Unit]] = MappingProxyType(
    {
        defect.__name__.replace("_", "-"): defect
        for defect in (smudge, dirty_window, defocus, weak_laser, dead_rows, hot_pixels)
    }
)


def apply(module: "VirtualModule", name: str, after_s: float = 0.0) -> None:
    """Give a module that defect, now or that much later on its own clock. It may be streaming."""
    if name not in DEFECTS:
        raise InputError(f"There is no defect {name!r}. Use one of: {', '.join(DEFECTS)}.")
    if not 0 <= after_s < math.inf:
        raise InputError(f"A defect cannot set in after {after_s} s. Give a time of 0 or more.")
    module._chip.alter_unit(DEFECTS[name], after_s)
