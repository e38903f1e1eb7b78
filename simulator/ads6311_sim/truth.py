"""What is really there, to judge a depth frame by."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from ads6311_core.errors import InputError
from ads6311_core.geometry import COLS, ROWS, SPADS_PER_SIDE
from ads6311_drivers.spec.registers import SLOTS
from ads6311_sim.chip.program import Program
from ads6311_sim.optics.light import Light
from ads6311_sim.optics.roll import Aim, Roll
from ads6311_sim.optics.stage import Optics
from ads6311_sim.optics.unit import Unit
from ads6311_sim.scene.lens import SPAD_ROWS, spad_rays
from ads6311_sim.scene.world import WHITE_FLUX_AT_1_M, View, vignetting

if TYPE_CHECKING:
    from ads6311_sim.module import VirtualModule

_RAYS = SPADS_PER_SIDE**2


@dataclass(frozen=True, kw_only=True, eq=False)
class Truth:
    """Each array is [192, 256], from the nine rays that the pixel reads.

    Ranges are radial, and NaN where no ray meets anything.
    """

    range_m: NDArray[np.float32]
    """The mean, weighted by the light that each ray returns."""
    nearest_m: NDArray[np.float32]
    farthest_m: NDArray[np.float32]
    """Far from `nearest_m` on an edge between two surfaces."""
    coverage: NDArray[np.float32]
    """The share of the rays that meet something."""
    reflectivity: NDArray[np.float32]
    """The mean over the rays, where 1 is a white wall that faces the sensor. It includes the slope, and no fog."""
    focus_px: int
    """A pixel may also rightly report a surface of the pixels this near: 1 with soft focus, and otherwise 0."""
    label: NDArray[np.int16]
    """The object that returns the most light, as an index into `names`; -1 for nothing."""
    names: tuple[str, ...]
    sheeting: NDArray[np.bool_]
    """Any ray meets retroreflective sheeting."""
    person: NDArray[np.bool_]
    """The labelled object is a person."""
    direct_counts: NDArray[np.float32]
    """The mean count from the pixel's own surfaces in one frame if there were no dead time; 0 outside the ROI.

    With soft focus it is what the blur leaves there, and brings from the pixels around.
    """
    glare_counts: NDArray[np.float32]
    """The same for the light scattered from other pixels, at any range."""
    ambient_counts: NDArray[np.float32]
    """The same for steady light and dark counts, in each bin."""

    def mask(self, name: str) -> NDArray[np.bool_]:
        """The pixels of the object with that name."""
        if name not in self.names:
            raise InputError(f"The scene has no object named {name!r}. Use one of: {', '.join(self.names)}.")
        return np.asarray(self.label == self.names.index(name))


class Timed(Protocol):
    """A raw frame."""

    @property
    def band_time_ns(self) -> NDArray[np.int64]:
        """On the module's clock; 0 for a band that was lost."""


@runtime_checkable
class Derived(Protocol):
    """A depth frame."""

    @property
    def frame(self) -> Timed:
        """What it was made from."""


def truth_of(module: "VirtualModule", when: Timed | Derived | float) -> Truth:
    """The truth of a frame, with each band at its own time; or of one moment, in seconds of the scene's time.

    It goes by the defects and the settings that the module has now, and refuses a frame of an earlier scene.
    """
    optics, program = module._chip.optics, module._chip.lit_program()
    if isinstance(when, int | float | np.number):
        if not np.isfinite(when):
            raise InputError(f"The scene has no time {when}. Give seconds from its start.")
        return _assemble(optics, program, float(when), {})
    times_ns = (when.frame if isinstance(when, Derived) else when).band_time_ns
    if 0 < times_ns.max() <= module.scene_set_ns:
        raise InputError("The scene has been changed since that frame. Ask for a frame's truth before changing it.")
    return find_truth(optics, program, {zone: int(ns) for zone, ns in enumerate(times_ns) if ns})


def find_truth(optics: Optics, program: Program | None, zones_ns: Mapping[int, int] | None = None) -> Truth:
    """With the zones at those times, or else as each was last sent. Other rows are as at the latest of them."""
    zones_ns = optics.latest_ns if zones_ns is None else zones_ns
    times_s = {zone: optics.scene_time_s(time_ns) for zone, time_ns in zones_ns.items()}
    return _assemble(optics, program, max(times_s.values(), default=0.0), times_s)


def _assemble(optics: Optics, program: Program | None, time_s: float, zones_s: Mapping[int, float]) -> Truth:
    whole, counts = optics.at(time_s).view, np.zeros((3, ROWS, COLS), np.float32)
    images = [
        image.reshape(ROWS, SPADS_PER_SIDE, COLS, SPADS_PER_SIDE).transpose(1, 3, 0, 2).reshape(_RAYS, ROWS, COLS)
        for image in _images(whole, optics.unit)
    ]
    kept = np.full((ROWS, COLS), SLOTS)
    for zone, rolls in enumerate(program.zones if program else ()):
        seen = optics.at(zones_s.get(zone, time_s), rolls)
        for roll in {roll.aim: roll for roll in rolls}.values():
            pixels, tops, cols = _keep(roll.aim, kept)
            rows = tops // SPADS_PER_SIDE
            counts[:, rows, cols] = _counts(seen.light(roll.aim), roll)[:, pixels]
            if seen is not optics or (tops % SPADS_PER_SIDE).any():
                down, across = np.divmod(np.arange(_RAYS)[:, None], SPADS_PER_SIDE)
                rays = np.minimum(tops + down, SPAD_ROWS - 1) - seen.view.top, SPADS_PER_SIDE * cols + across
                for image, part in zip(images, _images(seen.view, optics.unit), strict=True):
                    image[:, rows, cols] = part[rays]
    return _judge(images, whole.names, counts, optics.unit)


def _keep(aim: Aim, kept: NDArray[np.int64]) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.intp]]:
    """Those of a roll's pixels that are nearer the middle of their line than any reading so far, as in a frame.

    Gives their indices, first SPAD rows and columns, and notes in `kept` how near they are.
    """
    tops, cols = aim.places
    off_middle = np.abs(2 * (np.arange(aim.pixels) * SLOTS // aim.pixels) - (SLOTS - 1))
    pixels = np.flatnonzero(tops < SPAD_ROWS)
    pixels = pixels[off_middle[pixels] < kept[tops[pixels] // SPADS_PER_SIDE, cols[pixels]]]
    kept[tops[pixels] // SPADS_PER_SIDE, cols[pixels]] = off_middle[pixels]
    return pixels, tops[pixels], cols[pixels]


def _images(view: View, unit: Unit) -> tuple[NDArray[Any], ...]:
    return view.range_m, view.flux, view.label, view.sheeting, view.person, spad_rays(unit.lens)[view.top :, :, 0]


def _judge(images: list[NDArray[Any]], names: tuple[str, ...], counts: NDArray[np.float32], unit: Unit) -> Truth:
    range_m, flux, label, sheeting, person, axial = images
    hit = label >= 0
    weight = hit * (flux.astype(np.float64) + 1e-30)  # a perfectly black surface still has a range
    chief = np.argmax([(weight * (label == own)).sum(axis=0) for own in label], axis=0)[None]
    with np.errstate(invalid="ignore"):
        mean_m = (weight * np.nan_to_num(range_m)).sum(axis=0) / weight.sum(axis=0)
    direct, glare, ambient = counts
    return Truth(
        range_m=mean_m.astype(np.float32),
        nearest_m=np.fmin.reduce(range_m),
        farthest_m=np.fmax.reduce(range_m),
        coverage=hit.mean(axis=0, dtype=np.float32),
        reflectivity=(flux * np.nan_to_num(range_m) ** 2 / (WHITE_FLUX_AT_1_M * vignetting(axial))).mean(axis=0),
        focus_px=int(unit.focus is not None),
        label=np.take_along_axis(label, chief, 0)[0],
        names=names,
        sheeting=np.logical_or.reduce(sheeting),
        person=np.take_along_axis(person, chief, 0)[0],
        direct_counts=direct,
        glare_counts=glare,
        ambient_counts=ambient,
    )


def _counts(light: Light, roll: Roll) -> NDArray[np.float32]:
    """[3, pixels]: direct, glare and ambient."""
    direct = roll.pulses * light.direct[:, roll.aim.spads].sum(axis=1)
    return np.stack([direct, roll.shots * light.glare, roll.shots * light.background])
