"""The steps with the laser on: the filter ladder and its pulse count, the beam's profile, and the wall."""

import math
from typing import cast

import numpy as np
from numpy.typing import NDArray
from scipy import interpolate, stats

from ads6311.calibration.capture.bench import SPADS, Bench, Pixel, Spoilt, drifted, most_bins
from ads6311.calibration.capture.lamp import find_centre
from ads6311.calibration.captures import Dark, Ladder, Wall
from ads6311.calibration.fit.ladder import count_pulses
from ads6311.calibration.fit.wall import MOST_CLIPPED
from ads6311.calibration.gsf import SPILL_ROWS
from ads6311.calibration.lens import Lens
from ads6311_core.errors import CalibrationError
from ads6311_core.geometry import BAND_ROWS, COLS, MAX_COUNT, RANGE_M_PER_NS, ROWS, SEGMENT_COLS, SPADS_PER_SIDE
from ads6311_drivers.decode.scan import plan_readout
from ads6311_drivers.frames import HistogramFrame
from ads6311_drivers.settings.lines import LINE_SPADS, SLOT_STEPS, LaserLines
from ads6311_drivers.settings.model import Roi

LADDER_DECADES = 4.5
# A frame with this many bins passes 32 MiB, so its zeros come as untouched pages. Smaller ones are cleared byte by
# byte, which for the ladder's thousands of one-segment frames takes longer than all else.
PIXEL_BINS = 352
DIM_COUNTS = 0.3  # a shot: bright, but with little pile-up
DIM_WINDOW_BINS = 8  # on either side of the peak
ASIDE_COLS = 100  # from this far off, a one-pixel reflector casts no glare to speak of
FULLEST_BIN = 0.7 * MAX_COUNT
LASER_DRIFT = 0.03  # within a step. The ladder's fit would take more for a change in the pulse's shape


def take_ladder(bench: Bench, dark: Dark) -> Ladder:
    """One pixel's view of the reflector behind each filter, and the pulses that a saturated return shows."""
    pixel = find_centre(bench, dark)
    return bench.retaking("the filter ladder", lambda _: _ladder(bench, pixel))


def _ladder(bench: Bench, pixel: Pixel) -> Ladder:
    recipe, fixture, roi = bench.recipe, bench.fixture, _one_segment(bench, _channel_on(bench, pixel), pixel)
    step_m = bench.settings.bin_ns * RANGE_M_PER_NS / recipe.ladder_ranges
    ranges_m = recipe.reflector_m + step_m * np.arange(recipe.ladder_ranges)
    fixture.set_target("reflector", float(ranges_m[0]))
    bench.aim(*pixel)
    fixture.set_filter(1.0)
    exposure = bench.settings.exposure
    while True:
        # Every shot may fire in one bin, and at this range may be split over three.
        shots = int(np.convolve(_histograms(bench, 1, pixel, roi, exposure)[0], np.ones(3, int)).max())
        if shots < MAX_COUNT or exposure == 1:
            break
        exposure //= 2

    rungs = []
    for done, range_m in enumerate(ranges_m):
        bench.progress("Capturing the filter ladder", 0.05 + 0.3 * done / len(ranges_m))
        fixture.set_target("reflector", float(range_m))
        for wanted in np.logspace(0, -LADDER_DECADES, recipe.ladder_filters):
            transmission = fixture.set_filter(float(wanted))
            rungs.append((_histograms(bench, recipe.ladder_repeats, pixel, roi, exposure), transmission, range_m))
    histograms, transmissions, rung_ranges_m = map(np.array, zip(*rungs, strict=True))
    rough = Ladder(
        histograms=histograms,
        transmission=transmissions,
        range_m=rung_ranges_m,
        **bench.sampled(exposure, pulses=max(shots // SPADS, 1)),
    )
    rung, window = _show_dim_rung(bench, rough)
    again = _histograms(bench, recipe.ladder_repeats, pixel, roi, exposure)
    if drifted(float(histograms[rung, :, window].sum()), float(again[:, window].sum()), LASER_DRIFT):
        raise Spoilt("The reflector's return drifted during the ladder. Let the laser warm up, and check the stage.")
    try:
        return rough.model_copy(update={"pulses": count_pulses(rough)})
    except CalibrationError as error:
        raise Spoilt(str(error)) from error


def measure_beam(bench: Bench, dark: Dark, ladder: Ladder) -> NDArray[np.float64]:
    """Walk the dimmed reflector across one channel's line. Two channels would differ in power."""
    bench.progress("Measuring the beam", 0.4)
    centre, sound = find_centre(bench, dark), ~dark.suspect
    rung, window = _show_dim_rung(bench, ladder)
    usual = cast(int, ladder.exposure)
    exposure = min(bench.recipe.wall_exposure, max(int(usual * FULLEST_BIN / ladder.histograms[rung].max()), 1))
    frames, shots = math.ceil(bench.recipe.ladder_repeats * usual / exposure), ladder.shots * exposure / usual
    channel, columns = _channel_on(bench, centre), bench.recipe.beam_columns
    top = bench.lines.top_spad_rows[channel][centre[1] // SEGMENT_COLS] / SPADS_PER_SIDE
    first_col = centre[1] - max(centre[1] % SEGMENT_COLS + columns - SEGMENT_COLS, 0)  # the line steps between segments
    rows = range(max(math.floor(top) - SPILL_ROWS, 0), min(math.ceil(top) + BAND_ROWS + SPILL_ROWS, ROWS))

    cols = range(first_col, first_col + columns)

    def flux_at(pixel: Pixel, aside_cols: int = 0) -> float:
        bench.aim(pixel[0], pixel[1] - aside_cols)
        counts = _histograms(bench, frames, pixel, _one_segment(bench, channel, pixel), exposure).mean(0) / shots
        net = (counts[window] - counts[len(counts) // 2 :].mean()).sum()
        return -math.log1p(-min(net, 0.99))  # a SPAD fires once a pulse

    def take(attempt: int) -> NDArray[np.float64]:
        # The tail of the near-range peak is there without the reflector too.
        without = np.median([flux_at((centre[0], col), ASIDE_COLS) for col in cols])
        by_row = {
            row - top: stats.trim_mean(fluxes, 0.25) - without
            for row in rows
            if (fluxes := [flux_at((row, col)) for col in cols if sound[row, col]])
        }
        # A line may lie between the pixel rows.
        curve = interpolate.PchipInterpolator(list(by_row), list(by_row.values()))
        wanted = np.arange(-SPILL_ROWS, BAND_ROWS + SPILL_ROWS).clip(min(by_row), max(by_row))
        profile: NDArray[np.float64] = np.maximum(curve(wanted), 0)
        if profile[SPILL_ROWS:-SPILL_ROWS].min() <= 0.1 * profile.max():
            raise Spoilt("The laser misses rows of its own band. Check its alignment, and the fixture's aim.")
        return np.asarray(profile / profile.max())

    return bench.retaking("the beam", take)


def take_wall(bench: Bench, lens: Lens, ladder: Ladder) -> Wall:
    """Long exposures of the wall, which also show the near-range peak."""
    bench.progress("Capturing the wall", 0.9)
    bench.fixture.set_target("wall", bench.recipe.wall_m)
    return bench.retaking("the wall", lambda _: _wall(bench, lens, cast(float, ladder.exposure_unit_ns)))


def _wall(bench: Bench, lens: Lens, unit_ns: float) -> Wall:
    exposure, frames = bench.recipe.wall_exposure, bench.recipe.wall_frames
    while True:
        total, clipped = np.zeros((ROWS, COLS, bench.settings.bins), np.uint32), np.zeros((ROWS, COLS), bool)
        levels = []
        for frame in bench.frames(frames, HistogramFrame, exposure=exposure):
            total += frame.histograms
            clipped |= frame.histograms.max(2) == MAX_COUNT
            # Medians, as a few hot pixels count more than all the rest.
            levels.append(float(np.median(frame.histograms[::2, ::2].sum(2), 1).sum()))
        if clipped.mean() < MOST_CLIPPED / 10 or exposure == 1:
            break
        exposure, frames = exposure // 2, frames * 2
    if drifted(min(levels), max(levels), LASER_DRIFT):
        raise Spoilt("The wall's light drifted. Let the laser warm up, and keep the room's light steady.")
    pulses = max(round(exposure * unit_ns / cast(float, bench.settings.sampling.laser_period_ns)), 1)
    rays = lens.rays(plan_readout(bench.lines.whole_scan).spad_rows)
    return Wall(
        histograms=total.astype(np.min_scalar_type(total.max())),
        # A clipped pixel cannot be timed, and a sum of frames would hide that it was.
        range_m=np.where(clipped, np.nan, bench.recipe.wall_m / rays[..., 0]),
        albedo=bench.recipe.wall_albedo,
        top_spad_rows=None if bench.lines == LaserLines.level() else np.array(bench.lines.top_spad_rows, np.int16),
        **bench.sampled(exposure * frames, pulses * frames),
    )


def _show_dim_rung(bench: Bench, ladder: Ladder) -> tuple[int, slice]:
    """Set the bench to an early rung that is bright but hardly piled up. Gives it, and the bins of its return."""
    early = ladder.histograms[: bench.recipe.ladder_filters]
    totals = early.sum((1, 2)) / (ladder.shots * early.shape[1])
    rung = int(np.abs(totals - totals.min() - DIM_COUNTS).argmin())
    bench.fixture.set_target("reflector", float(ladder.range_m[rung]))
    bench.fixture.set_filter(float(ladder.transmission[rung]))
    peak = int(early[rung].sum(0).argmax())
    return rung, slice(max(peak - DIM_WINDOW_BINS, 0), peak + DIM_WINDOW_BINS + 1)


def _histograms(bench: Bench, count: int, pixel: Pixel, roi: Roi, exposure: int) -> NDArray[np.uint16]:
    """[count, bins] of one pixel."""
    bins = most_bins(bench.settings, PIXEL_BINS)
    frames = bench.frames(count, HistogramFrame, roi=roi, exposure=exposure, bins=bins)
    return np.array([frame.histograms[pixel].copy() for frame in frames])


def _channel_on(bench: Bench, pixel: Pixel) -> int:
    """The one whose line's middle is nearest."""
    middles = np.array(bench.lines.top_spad_rows)[:, pixel[1] // SEGMENT_COLS] + LINE_SPADS / 2
    return int(np.abs(middles - (pixel[0] + 0.5) * SPADS_PER_SIDE).argmin())


def _one_segment(bench: Bench, channel: int, pixel: Pixel) -> Roi:
    """That channel's slots, moved onto the pixel grid and to the pixel, since the reflector fills just its SPADs."""
    row, segment = pixel[0], pixel[1] // SEGMENT_COLS
    top = round(bench.lines.top_spad_rows[channel][segment] / SPADS_PER_SIDE)
    top = min(max(top, row - BAND_ROWS + 1, 0), row, ROWS - BAND_ROWS)
    slots = tuple((top * SPADS_PER_SIDE + SLOT_STEPS).tolist())
    return Roi(first_band=channel, bands=1, first_segment=segment, segments=1, slot_rows=(slots,))
