"""Which combinations of settings the chip can run, and what to change where it cannot."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from ads6311_core.errors import SettingsError
from ads6311_core.geometry import MAX_BINS, WINDOW_BINS
from ads6311_drivers.spec import registers as reg

if TYPE_CHECKING:
    from ads6311_drivers.settings.model import Settings

PULSE_WIDTH_TOLERANCE_NS = 0.05  # so that a width may be given to one decimal


def check(settings: Settings) -> None:
    """Raises SettingsError. Each field must be within its own range already."""
    _check_scan(settings)
    _check_laser(settings)
    _check_bin_window(settings)
    _check_frame_rate(settings)


def _check_scan(settings: Settings) -> None:
    if settings.scan == "2d" and settings.mode == "grey":
        raise SettingsError("Grey mode does not work in a 2D scan. Use scan='1d'.")
    if settings.scan == "2d" and settings.segments_per_roll is None:
        raise SettingsError("A 2D scan needs the width of its rolls. Set segments_per_roll, such as 4.")
    if settings.scan == "1d" and settings.segments_per_roll is not None:
        raise SettingsError("A 1D scan reads the ROI's whole width at once. Drop segments_per_roll, or set scan='2d'.")
    if settings.scan == "1d" and settings.roi.roll_starts:
        raise SettingsError("A 1D scan has one roll a band. Drop the ROI's roll_starts, or set scan='2d'.")
    if any(len(band) != settings.places for band in settings.row_table):
        raise SettingsError(
            f"A band of slot_rows has the wrong number of places. Give it six rows, or six for each of its "
            f"{settings.places} {'rolls' if settings.scan == '2d' else 'segments'}."
        )
    if settings.wire.segments > settings.roi.segments:
        raise SettingsError(
            f"segments_per_roll={settings.segments_per_roll} is wider than the ROI. "
            f"Use at most {settings.roi.segments}."
        )
    if (lines := settings.wire.csi_frame_lines) > reg.VC0_FLNR.maximum:
        raise SettingsError(
            f"A whole image takes {lines} lines, but a CSI-2 frame holds at most {reg.VC0_FLNR.maximum} (FLNR). "
            "Use csi_frame='roll', or a smaller ROI."
        )


def _check_laser(settings: Settings) -> None:
    most_clocks = reg.EXPO_LASPRD.maximum + 1
    if settings.period_clocks > most_clocks:
        raise SettingsError(
            f"laser_period_ns={settings.laser_period_ns:g} is more than the chip's {most_clocks} clocks. "
            f"Use at most {math.floor(most_clocks * 1000 / settings.clock_mhz)}."
        )
    width_ns = settings.true_pulse_width_ns
    if abs(width_ns - settings.pulse_width_ns) > PULSE_WIDTH_TOLERANCE_NS:
        raise SettingsError(
            f"The chip cannot make pulse_width_ns={settings.pulse_width_ns:g} at {settings.system_clock_mhz} MHz. "
            f"Use the nearest that it can, {width_ns:.2f}."
        )
    if width_ns >= settings.period_clocks * 1000 / settings.clock_mhz:
        raise SettingsError(
            f"A pulse of {width_ns:.2f} ns fills the laser period, so the laser would never go off. "
            "Lower pulse_width_ns, or raise laser_period_ns."
        )


def _check_bin_window(settings: Settings) -> None:
    end = settings.first_bin + settings.bins
    if end > MAX_BINS:
        raise SettingsError(
            f"The bin window ends at bin {end}, but the chip has {MAX_BINS}. "
            f"Set bins to at most {MAX_BINS - settings.first_bin}, or lower first_bin."
        )
    if end % reg.MAXBIN_STEP:
        raise SettingsError(
            f"The bin window must end on a multiple of {reg.MAXBIN_STEP}, but first_bin + bins is {end}. "
            f"Use bins={settings.bins + -end % reg.MAXBIN_STEP}."
        )
    if settings.mode == "echo" and settings.bins < WINDOW_BINS:
        raise SettingsError(f"An echo takes {WINDOW_BINS} bins, but bins={settings.bins}. Widen the bin window.")
    if settings.mode != "grey" and end > settings.period_clocks * reg.BINS_PER_CLOCK[settings.upsampling]:
        raise SettingsError(
            f"The bin window ends at {end * settings.bin_ns:.1f} ns, after the laser period of "
            f"{settings.laser_period_ns:g} ns. Set laser_period_ns to at least {math.ceil(end * settings.bin_ns)}, "
            "or use fewer bins."
        )


def _check_frame_rate(settings: Settings) -> None:
    if settings.frame_rate_hz is None:
        return
    if settings.idle_us:
        raise SettingsError("frame_rate_hz sets the idle time, so idle_us cannot be given too. Drop one of them.")
    if settings.sync == "slave":
        raise SettingsError("A slave runs at the rate of its sync signal. Drop frame_rate_hz, or use sync='master'.")
    if settings.idle_steps < 0:
        raise SettingsError(
            f"frame_rate_hz={settings.frame_rate_hz:g} is out of reach: these settings give at most "
            f"{math.floor(1e8 / settings.busy_us / settings.wire.rolls) / 100:g}. "
            "Lower it, or use a shorter exposure, a smaller ROI or a higher lane_mbps."
        )
    if settings.idle_steps > reg.SUB_IDLETIME.maximum:
        raise SettingsError(
            f"frame_rate_hz={settings.frame_rate_hz:g} needs more than the chip's {reg.MAX_IDLE_US} us of idle time a "
            f"roll. Use at least {math.ceil(1e8 / (settings.busy_us + reg.MAX_IDLE_US) / settings.wire.rolls) / 100:g}."
        )
