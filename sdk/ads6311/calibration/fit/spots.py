"""From the lamp's frames to dark rates, and to each spot's halo in photons for each photon on the lamp's pixel."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ads6311.calibration.captures import Spots
from ads6311.calibration.gsf import KERNEL_COLS
from ads6311.calibration.spad.counting import Array, steady_light
from ads6311.calibration.timing import DeadTime
from ads6311_core.errors import CalibrationError
from ads6311_core.geometry import COLS, ROWS

FEWEST_SPOTS = 4
FAINTEST_LAMP_COUNTS = 10_000  # under this, even a bright halo has only a count or two in a pixel
MOST_BLIND = 0.75  # beyond this share of the time, an error of 1 % in dead time is one of 3 % in the GSF
ODD_SPOT = 2.5  # a spot with this many times the usual glare, or as few, has no true reading of its lamp
# A neighbour with this many times its usual light, and this share of the lamp's on top, has some of the lamp itself.
STRADDLE_RATIO, STRADDLE_SHARE = 2.0, 0.02
CORE_PIXELS = 4  # how far from the lamp a straddled pixel spoils the halo


@dataclass(frozen=True)
class Halos:
    """Each array but `places` is [spots, 2 R + 1, 511], by offset from the lamp."""

    places: Array
    """[spots, 2]: the lamp's row and column."""
    glare: Array
    """Unbiased, and so sometimes negative."""
    dark: Array
    """The dark events under it, on the same scale."""
    events: Array
    """The events that a glare of 1 would give; 0 where there is no reading."""

    def levelled(self, sensitivity: Array) -> "Halos":
        """As if each lamp had fallen on an average pixel. With few spots, their pixels' errors do not average out."""
        gain = sensitivity[*self.places.astype(int).T][:, None, None]
        return Halos(self.places, self.glare * gain, self.dark * gain, self.events / gain)

    def precision(self, expected: Array) -> Array:
        """1 / variance of glare / expected. Weights from the noisy readings themselves would favour the low ones."""
        return self.events * expected**2 / (expected + self.dark)


def dark_rates(spots: Spots, dead_time: DeadTime) -> Array:
    """[192, 256]: dark events a second in one SPAD."""
    measured = _measured(spots)
    frames = 2 * measured.sum(0)
    if not frames.all():
        raise CalibrationError("The spots capture leaves some rows out of every frame. Read all rows at least once.")
    counts = spots.dark_before.sum(0, float, where=measured) + spots.dark_after.sum(0, float, where=measured)
    return _events(counts / frames, spots, dead_time) / (spots.exposure_s * spots.spads_per_pixel)


def read_halos(spots: Spots, dead_time: DeadTime, dark_hz: Array, bad: NDArray[np.bool_], reach_rows: int) -> Halos:
    """The halos to fit: those of `all_halos` that are about as bright as the others."""
    halos, faults = all_halos(spots, dead_time, dark_hz, bad, reach_rows)
    ratio = relative_glare(halos)
    keep = (ratio < ODD_SPOT) & (ratio > 1 / ODD_SPOT)
    faults += ["the halo is unlike the others'. Check for stray light, and that the lamp fills one pixel"] * sum(~keep)
    _require_enough(int(keep.sum()), faults)
    return Halos(halos.places[keep], halos.glare[keep], halos.dark[keep], halos.events[keep])


def all_halos(
    spots: Spots, dead_time: DeadTime, dark_hz: Array, bad: NDArray[np.bool_], reach_rows: int
) -> tuple[Halos, list[str]]:
    """Find the lamp in each frame, wherever it was aimed. Also gives the fault of each spot that has no reading."""
    spad_seconds = spots.exposure_s * spots.spads_per_pixel
    # A counter that overflows gives the very same count again and again.
    ceiling = spots.lit.max() if (spots.lit == spots.lit.max()).sum() > 2 else np.inf
    places, cuts, faults = [], [], []
    for index, measured in enumerate(_measured(spots)):
        usable = measured & ~bad
        around = (spots.dark_before[index] / 2 + spots.dark_after[index] / 2).astype(float)
        dark = _dark_now(_events(around, spots, dead_time), dark_hz * spad_seconds, usable)
        lit = spots.lit[index].astype(float)
        net = (_events(lit, spots, dead_time) - dark) * usable
        row, col = np.unravel_index(net.argmax(), net.shape)
        if net[row, col] < max(FAINTEST_LAMP_COUNTS, dark[row, col]):
            faults.append("no lamp shows. Check that it is on, that its shutter opens, and that the exposure is long")
        elif lit[row, col] * dead_time.blind_ns * 1e-9 / spad_seconds > MOST_BLIND or lit[row, col] >= ceiling:
            faults.append("the lamp saturates its pixel. Put a denser filter before it")
        else:
            padded = np.pad([net, dark, usable], ((0, 0), (reach_rows, reach_rows), (COLS - 1, COLS - 1)))
            places.append((row, col))
            cuts.append(padded[:, row : row + 2 * reach_rows + 1, col : col + KERNEL_COLS].copy())
    _require_enough(len(cuts), faults)

    net, dark, seen = np.stack(cuts, 1)
    lamp = _lamp_events(net, seen)[:, None, None]
    return Halos(np.array(places, float), net / lamp, dark / lamp, seen * lamp), faults


def _require_enough(good: int, faults: list[str]) -> None:
    if faults and (good < FEWEST_SPOTS or len(faults) > good / 3):
        commonest = max(faults, key=faults.count)
        raise CalibrationError(f"In {faults.count(commonest)} of {good + len(faults)} spots {commonest}.")
    if good < FEWEST_SPOTS:
        raise CalibrationError(f"The spots capture has {good} spots. Take at least {FEWEST_SPOTS}, and better 9.")


def _measured(spots: Spots) -> NDArray[np.bool_]:
    rows = np.ones((len(spots.lit), ROWS), bool) if spots.rows_measured is None else spots.rows_measured
    return np.broadcast_to(rows[..., None], spots.lit.shape)


def _events(counts: Array, spots: Spots, dead_time: DeadTime) -> Array:
    """The counts that there would be with no dead time."""
    spads = spots.spads_per_pixel
    return spads * steady_light(counts / spads, dead_time, spots.exposure_s * 1e9)


def _dark_now(around: Array, usual: Array, usable: NDArray[np.bool_]) -> Array:
    """The mean of all dark frames, with the gain and offset of this spot's own two: their drift without their noise."""
    weight = (usable / np.sqrt(usual + 1)).ravel()
    terms = np.stack([usual.ravel() * weight, weight], 1)
    gain, offset = np.linalg.lstsq(terms, around.ravel() * weight)[0]
    return np.asarray(np.maximum(gain * usual + offset, 0))


def _lamp_events(net: Array, seen: Array) -> Array:
    """[spots]: the lamp's direct light, on whichever pixels it fell. Clears `seen` where that light hides the halo."""
    row, col = net.shape[1] // 2, COLS - 1

    def about_lamp(radius: int) -> tuple[slice, slice]:
        return slice(max(row - radius, 0), row + radius + 1), slice(col - radius, col + radius + 1)

    share = net[:, *about_lamp(1)] / net[:, row, col, None, None]
    # A lamp between pixels spills to one side. Focus that is softer here than elsewhere spreads it to all.
    on_array = np.where(seen[:, *about_lamp(1)] > 0, share, np.inf)
    usual = np.maximum(np.median(share, 0), np.min([np.rot90(on_array, turns, (1, 2)) for turns in range(4)], 0))
    spilt = np.where(share > STRADDLE_RATIO * usual + STRADDLE_SHARE, share - usual, 0).sum((1, 2))
    seen[spilt > 0, *about_lamp(CORE_PIXELS)] = 0
    seen[:, row, col] = 0
    return np.asarray(net[:, row, col] * (1 + spilt))


def relative_glare(halos: Halos) -> Array:
    """[spots]: each one's glare outside the core, over the typical spot's."""
    distance = np.abs(np.arange(KERNEL_COLS) - (COLS - 1))
    seen = (halos.events > 0) & (distance > CORE_PIXELS)
    usual = (halos.glare * seen).sum(0) / np.maximum(seen.sum(0), 1)
    own, expected = (halos.glare * seen).sum((1, 2)), (usual * seen).sum((1, 2))
    ratio = own / np.maximum(expected, 1e-30)
    return np.asarray(ratio / max(float(np.median(ratio)), 1e-30))
