"""The lamp spots, each between two dark images."""

import functools
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from ads6311.calibration.capture.bench import SPADS, Bench, Pixel, Spoilt, drifted, rows_about
from ads6311.calibration.capture.grey import Counts, read_summed, require_dark
from ads6311.calibration.capture.lamp import LAMP_COUNTS, brightest, expose, find_centre
from ads6311.calibration.capture.recipe import LONGEST_EXPOSURE
from ads6311.calibration.captures import Dark, Ladder, Spots
from ads6311.calibration.gsf import SPILL_ROWS
from ads6311_core.geometry import BAND_ROWS, COLS, ROWS
from ads6311_drivers.settings.model import Roi

SATURATED = 1.35  # times the counts that the lamp was exposed for, which is just short of clipping
MISSED = 0.2  # of the lamp's counts in the middle: less than any vignetting leaves, more than a neighbour gets
LAMP_BLIND_NS = 30.0  # mean time between the lamp's counts, at least: a SPAD is then armed most of the time
AIM_ERROR_PIXELS = 3
EDGE_MARGIN = AIM_ERROR_PIXELS  # no spot is aimed nearer to the edge
INSET_COLS = 40  # hold the bright part of a halo
HALO_ROWS = BAND_ROWS - 1 + SPILL_ROWS + AIM_ERROR_PIXELS  # read on either side of a spot
DARK_DRIFT = 0.1  # the faintest glare is about as strong as the dark counts, and is then a few % out at most
VEIL_COLS = (40, 80)  # from the lamp: the halo is faint there, so stray light shows most
ODD_VEIL = 1.4  # times the other spots'. A sound lens stays within 1.3


class _Spot(NamedTuple):
    """Images are [192, 256]."""

    dark_before: Counts
    lit: Counts
    dark_after: Counts
    roi: Roi
    veil: float
    """The glare far from the lamp, over the lamp's own counts."""


def spot_grid(side: int) -> list[Pixel]:
    """Every other row of spots runs from edge to edge, and so shows the glare across the whole width.

    The rest are set in, where both sides of a lopsided halo are on the array.
    """
    margins = min(INSET_COLS, COLS // (2 * side)), EDGE_MARGIN
    return [
        (round(row), round(col))
        for index, row in enumerate(np.linspace(HALO_ROWS + 1, ROWS - 2 - HALO_ROWS, side))
        for col in np.linspace(margins[index % 2], COLS - 1 - margins[index % 2], side)
    ]


def take_spots(
    bench: Bench, dark: Dark, ladder: Ladder, beam_profile: NDArray[np.float64], places: Sequence[Pixel] | None = None
) -> Spots:
    """The lamp on each of those pixels; by default on the recipe's grid, whose dark frames cover every row."""
    side, unit_ns = bench.recipe.spots_per_side, cast(float, ladder.exposure_unit_ns)
    if places is None:
        places, between = spot_grid(side), ROWS // (2 * side - 2) + 1
        reaches = [HALO_ROWS if index % side else max(between, HALO_ROWS) for index in range(side**2)]
    else:
        reaches = [HALO_ROWS] * len(places)
    lamp = _Lamp(bench, dark, min(LAMP_COUNTS, LONGEST_EXPOSURE * unit_ns / LAMP_BLIND_NS))
    takes = [
        (f"the spot at {place}", functools.partial(lamp.spot, place, rows_about(place[0], reach)))
        for place, reach in zip(places, reaches, strict=True)
    ]
    spots = []
    for done, take in enumerate(takes):
        bench.progress("Capturing the lamp spots", 0.5 + 0.4 * done / len(takes))
        spots.append(bench.retaking(*take))
    # Light that came and went with the shutter passes for glare. The unit's own glare is still there a second time.
    usual = np.median([spot.veil for spot in spots])
    for index, take in enumerate(takes):
        if spots[index].veil > ODD_VEIL * usual and bench.recipe.retakes:
            bench.note_retake(take[0], "Its halo is brighter than the others', which may be stray light.")
            lamp.last = None
            spots[index] = bench.retaking(*take)
    measured = np.zeros((len(spots), ROWS), bool)
    for rows, spot in zip(measured, spots, strict=True):
        rows[spot.roi.rows] = True
    return Spots(
        dark_before=np.array([spot.dark_before for spot in spots]) * measured[..., None],
        lit=np.array([spot.lit for spot in spots]),
        dark_after=np.array([spot.dark_after for spot in spots]),
        exposure_s=bench.recipe.spot_frames * LONGEST_EXPOSURE * unit_ns * 1e-9,
        spads_per_pixel=SPADS,
        beam_profile=beam_profile,
        rows_measured=measured,
    )


class _Lamp:
    """The lamp, exposed for at most that many counts on a SPAD."""

    def __init__(self, bench: Bench, dark: Dark, most_counts: float) -> None:
        self._bench, self._sound, self._most_counts = bench, ~dark.suspect, most_counts
        self.last: _Spot | None = None
        """The spot just taken, whose second dark image can be the next one's first."""
        self._centre = find_centre(bench, dark)
        self._usual: int | None = None
        """The lamp's counts in the middle. None until it has been exposed for."""
        bench.fixture.set_target("none", 0.0)

    def spot(self, place: Pixel, roi: Roi, attempt: int) -> _Spot:
        bench, last, self.last = self._bench, self.last, None
        if self._usual is None:
            bench.aim(*self._centre)
            counts = expose(bench, rows_about(self._centre[0], BAND_ROWS), self._most_counts)[1]
            self._usual = int(counts.sum()) * bench.recipe.spot_frames
        target = self._sound_pixel(place, attempt)
        bench.aim(*target)
        shared = last and last.roi.rows.start <= roi.rows.start and roi.rows.stop <= last.roi.rows.stop
        before = last.dark_after if last and shared else read_summed(bench, roi)[0]
        bench.fixture.set_shutter(True)
        lit, fullest = read_summed(bench, roi)
        bench.fixture.set_shutter(False)
        after = read_summed(bench, roi)[0]

        sound = np.zeros_like(self._sound)
        sound[roi.rows] = self._sound[roi.rows]
        for image in (before, after):
            require_dark(bench, image[sound])
        if drifted(float(before[sound].sum()), float(after[sound].sum()), DARK_DRIFT):
            raise Spoilt("The dark level drifted during a spot. Let the unit's temperature settle, and shut out light.")
        net = (lit - (before / 2 + after / 2)) * sound
        row, col = brightest(net)
        if net[row, col] < MISSED * self._usual or max(abs(row - target[0]), abs(col - target[1])) > AIM_ERROR_PIXELS:
            raise Spoilt(f"The lamp missed pixel {target}. Check the shutter, the stage, and the lens file.")
        if fullest[row, col] > SATURATED * self._most_counts:
            self._usual = None
            raise Spoilt("The lamp saturated its pixel. Check that it burns steadily.")
        distance = np.abs(np.arange(COLS) - col)
        sound[np.abs(np.arange(ROWS) - row) > BAND_ROWS] = False
        veil = net[sound & (VEIL_COLS[0] < distance) & (distance < VEIL_COLS[1])].mean() / net[row, col]
        self.last = _Spot(before, lit, after, roi, float(veil))
        return self.last

    def _sound_pixel(self, place: Pixel, skip: int) -> Pixel:
        """The nearest one that is away from the edge. A retake skips to another, in case the pixel was at fault."""
        inner = self._sound[EDGE_MARGIN:-EDGE_MARGIN, EDGE_MARGIN:-EDGE_MARGIN]
        pixels = np.argwhere(inner) + EDGE_MARGIN
        row, col = pixels[np.argsort(((pixels - place) ** 2 @ (2, 1)), kind="stable")[skip]]
        return int(row), int(col)
