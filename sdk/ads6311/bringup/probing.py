"""Takes the frames that test our guesses about the wire. No exposure or pulse is longer than the rig's own while the
laser is on."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np

from ads6311.bringup import comparisons
from ads6311.bringup.findings import Check, Verdict
from ads6311_core.errors import DeviceError
from ads6311_core.geometry import MAX_BINS
from ads6311_drivers.device import Device
from ads6311_drivers.frames import EchoFrame, Frame, HistogramFrame
from ads6311_drivers.settings.model import Settings
from ads6311_drivers.settings.roi import Roi
from ads6311_drivers.spec import registers as reg

Kind = TypeVar("Kind", bound=Frame)

BANDS = 2  # from the middle of the ROI: 3072 pixels, and 3 MB of histograms
REST_US = 40_000  # after each roll, which slows histograms to what USB 2 carries
TRIES = 8  # frames in which to find a whole one
LATE_BINS = 8  # nearer than any return, as zero range is near bin 17
TIMED_FRAMES = 9
TIMED_EXPOSURES = 95, reg.SUB_EXPOTIME.maximum
TIMING_BANDS, TIMING_REST_US = 8, 2000
UNIT_TOLERANCE = 0.2  # the likely alternatives, such as a count of laser periods or of 10 us, differ by more


def probe_wire(device: Device, settings: Settings) -> Iterator[Check]:
    """The checks one by one. The device is left with other settings."""
    base, guesses = _probe_settings(settings), settings.guesses
    if base.laser_outputs:
        before = _take(device, base, HistogramFrame)
        echoes = _take(device, base, EchoFrame)
        late = _take(device, base, EchoFrame, first_bin=LATE_BINS, bins=base.bins - LATE_BINS)
        yield (scene := comparisons.check_scene(before, _take(device, base, HistogramFrame)))
    else:
        yield (scene := Check("scene", Verdict.SKIP, "The settings keep the laser off.", "Set `laser_outputs`."))
    if scene.verdict is Verdict.PASS:
        yield from comparisons.check_echoes(echoes, before, guesses)
        yield comparisons.check_position_origin(echoes, late, guesses)
    else:
        for name in ("column-order", "echo-windows", "echo-counts", "position-origin"):
            yield Check(name, Verdict.SKIP, "It needs strong returns from a still scene.")

    dark = base.replace(laser_outputs=0)
    ambient = _take(device, dark, HistogramFrame)
    yield comparisons.check_ambient(_take(device, dark, EchoFrame), ambient, guesses)
    photons = float(np.median(ambient.histograms[ambient.measured].sum(-1)))
    dim = _take(device, dark, EchoFrame, exposure=max(round(dark.exposure / max(photons, 1)), 1))
    yield comparisons.check_missing_echoes(dim, guesses)
    yield _check_exposure_unit(device, dark)


def _probe_settings(settings: Settings) -> Settings:
    roi, period_bins = settings.roi, settings.period_clocks * reg.BINS_PER_CLOCK[settings.upsampling]
    bands = min(BANDS, roi.bands)
    skipped = (roi.bands - bands) // 2
    # Only its own rows are lit by a band's channel. A 2D scan's are those of its middle roll.
    own_rows = [band if settings.scan == "1d" else band[len(band) // 2] for band in settings.row_table]
    return settings.replace(
        mode="histogram",
        first_bin=0,
        bins=min(MAX_BINS, period_bins - period_bins % reg.MAXBIN_STEP),
        roi=Roi(
            first_band=roi.first_band + skipped,
            bands=bands,
            first_segment=roi.first_segment,
            segments=roi.segments,
            slot_rows=tuple(own_rows[skipped : skipped + bands]) if roi.slot_rows else None,
        ),
        scan="1d",
        segments_per_roll=None,
        frame_rate_hz=None,
        idle_us=max(REST_US, settings.idle_steps * reg.IDLE_STEP_US),
    )


def _take(device: Device, settings: Settings, kind: type[Kind], **changes: Any) -> Kind:
    device.configure(settings.replace(mode="echo" if kind is EchoFrame else "histogram", **changes))
    with contextlib.closing(device.frames()) as frames:
        for frame in itertools.islice(frames, TRIES):
            if isinstance(frame, kind) and frame.bands_arrived.all():
                return frame
    raise DeviceError(f"None of {TRIES} frames arrived whole. Check the data link's cable and its buffers.")


def _check_exposure_unit(device: Device, dark: Settings) -> Check:
    """A roll takes one unit longer for each unit of exposure. The laser's limits are judged with that unit."""
    if dark.sync == "slave":
        return Check("exposure-unit", Verdict.SKIP, "A slave's rolls follow its sync signal.")
    short = dark.replace(mode="echo", roi=Roi(bands=TIMING_BANDS, segments=1), idle_us=TIMING_REST_US)
    quick, slow = (_roll_times_us(device, short.replace(exposure=exposure)) for exposure in TIMED_EXPOSURES)
    if min(len(quick), len(slow)) > TIMED_FRAMES // 2:
        (a1, a2, a3), (b1, b2, b3) = (np.percentile(times, [25, 50, 75]) for times in (quick, slow))
        if a3 - a1 + b3 - b1 < UNIT_TOLERANCE / 2 * (b2 - a2):
            unit_us = float(b2 - a2) / (TIMED_EXPOSURES[1] - TIMED_EXPOSURES[0])
            detail = f"A unit of exposure lengthens a roll by {unit_us:.3g} us."
            if abs(unit_us / dark.guesses.exposure_unit_us - 1) > UNIT_TOLERANCE:
                return comparisons.corrected("exposure-unit", detail, exposure_unit_us=float(f"{unit_us:.3g}"))
            return Check("exposure-unit", Verdict.PASS, detail)
    return Check("exposure-unit", Verdict.SKIP, "Frames came too unevenly to time.", "Try again on an idle host.")


def _roll_times_us(device: Device, settings: Settings) -> list[float]:
    device.configure(settings)
    with contextlib.closing(device.frames()) as frames:
        ends = [(frame.sequence, int(frame.band_time_ns[-1])) for frame in itertools.islice(frames, TIMED_FRAMES)]
    return [
        (end_ns - start_ns) / 1000 / (second - first) / device.placed_settings.wire.rolls
        for (first, start_ns), (second, end_ns) in itertools.pairwise(end for end in ends if end[1])
    ]
