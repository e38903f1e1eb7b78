"""From three captures to a calibration."""

import logging
import os
from collections.abc import Callable
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from ads6311.calibration.captures import Capture, Ladder, Spots, Wall
from ads6311.calibration.fit.bins import fit_bin_edges
from ads6311.calibration.fit.halo import fit_gsf
from ads6311.calibration.fit.ladder import fit_ladder
from ads6311.calibration.fit.motion import SPARE_ROWS
from ads6311.calibration.fit.near_peak import find_near_peak, without_near_peak
from ads6311.calibration.fit.skew import fit_skew
from ads6311.calibration.fit.spots import dark_rates, read_halos
from ads6311.calibration.fit.wall import dark_as_read, read_wall, sensitivity
from ads6311.calibration.gsf import SPILL_ROWS
from ads6311.calibration.lens import Lens
from ads6311.calibration.model import Calibration, HoldsFor, Provenance, check_serial
from ads6311.calibration.spad.pileup import tabulate_pileup
from ads6311_core.errors import CalibrationError

__all__ = ["calibrate"]

Kind = TypeVar("Kind", bound=Capture)

POOR_MISFIT = 3.0  # times the noise

logger = logging.getLogger(__name__)


def calibrate(
    spots: Spots | str | os.PathLike[str],
    ladder: Ladder | str | os.PathLike[str],
    wall: Wall | str | os.PathLike[str],
    *,
    serial: str,
    lens: Lens | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> Calibration:
    """Fit one unit's calibration to its captures, or to their files.

    `progress` is told each step's name and the share that is done. Raises CalibrationError if a capture is unusable.
    """
    report = progress or (lambda step, share: None)
    check_serial(serial)
    report("Reading the captures", 0.0)
    spots, ladder, wall = _loaded(spots, Spots), _loaded(ladder, Ladder), _loaded(wall, Wall)
    # The matrices are too small to gain from BLAS's threads, which spin for minutes on a busy machine.
    with threadpool_limits(1, "blas"):
        return _fit(spots, ladder, wall, serial, lens, report)


def _fit(
    spots: Spots, ladder: Ladder, wall: Wall, serial: str, lens: Lens | None, report: Callable[[str, float], None]
) -> Calibration:
    holds_for = _common_settings(spots, ladder, wall)

    report("Fitting the pulse and dead time", 0.1)
    bin_edges = fit_bin_edges(ladder, wall)
    timing = fit_ladder(ladder, bin_edges)
    pulse, dead_time = timing.pulse, timing.dead_time
    pileup = tabulate_pileup(pulse, dead_time, ladder.bin_ns)

    report("Fitting the glare", 0.4)
    wall_light = read_wall(wall, pulse, dead_time, bin_edges)
    spots_dark_hz = dark_rates(spots, dead_time)
    dark_hz = dark_as_read(wall_light, spots_dark_hz)
    blind_hz = 1e9 / dead_time.blind_ns  # blind for half the time
    bad, reach_rows = wall_light.dead | (dark_hz > blind_hz), holds_for.band_rows - 1 + SPILL_ROWS + SPARE_ROWS
    halos = read_halos(spots, dead_time, spots_dark_hz, bad | (spots_dark_hz > blind_hz), reach_rows)
    gsf, spots_misfit = fit_gsf(halos.levelled(sensitivity(wall_light, wall.lines is None)), spots.beam_profile)

    report("Fitting the timing skew", 0.7)
    laid = fit_skew(without_near_peak(wall_light, pulse, bad), pulse, gsf, bad, wall.lines)
    skew_ns, wall_misfit = laid.skew_ns, laid.misfit
    for kind, misfit in (("spots", spots_misfit), ("ladder", timing.misfit), ("wall", wall_misfit)):
        if misfit > POOR_MISFIT:
            logger.warning("The fit misses the %s capture by %.1f times its noise. Check that capture.", kind, misfit)
    calibration = Calibration(
        serial=serial,
        provenance=Provenance.now(len(halos.places), spots_misfit, timing.misfit, wall_misfit),
        holds_for=holds_for,
        gsf=gsf,
        pulse=pulse,
        dead_time=dead_time,
        pileup=pileup,
        exposure_unit_ns=ladder.exposure_unit_ns,
        skew_ns=skew_ns.astype(np.float32),
        bad_pixels=bad,
        dark_hz=dark_hz.astype(np.float32),
        near_peak=find_near_peak(wall_light, pulse, skew_ns, bad),
        lens=lens,
        bin_edges=bin_edges,
        white_flux=(laid.direct_flux / wall.albedo).astype(np.float32) if wall.albedo else None,
        channel_power=laid.channel_power.astype(np.float32),
        lines=wall.lines,
    )
    report("Calibrated", 1.0)
    return calibration


def _loaded(given: Capture | str | os.PathLike[str], kind: type[Kind]) -> Kind:
    if isinstance(given, kind):
        return given
    if isinstance(given, Capture):
        raise CalibrationError(f"A {given.kind} capture was given as the {kind.kind} capture. Check their order.")
    return kind.load(given)


def _common_settings(spots: Spots, ladder: Ladder, wall: Wall) -> HoldsFor:
    holds_for = HoldsFor(
        bin_width_s=ladder.bin_width_s,
        spads_per_pixel=ladder.spads_per_pixel,
        band_rows=ladder.band_rows,
        pulse_width_ns=ladder.pulse_width_ns or wall.pulse_width_ns,
    )
    advice = "Take all three captures with the same settings."
    if mismatch := holds_for.mismatch(wall.sampling):
        raise CalibrationError(f"The wall capture does not match the ladder: it has {mismatch}. {advice}")
    if spots.spads_per_pixel != ladder.spads_per_pixel:
        raise CalibrationError(
            f"The spots have {spots.spads_per_pixel} SPADs a pixel, and the ladder {ladder.spads_per_pixel}. {advice}"
        )
    rows = ladder.band_rows + 2 * SPILL_ROWS
    if len(spots.beam_profile) != rows or not spots.beam_profile[SPILL_ROWS:-SPILL_ROWS].all():
        raise CalibrationError(
            f"The spots' beam_profile does not fit bands of {ladder.band_rows} rows. "
            f"Give {rows} values, from {SPILL_ROWS} rows above a band to {SPILL_ROWS} below, and none 0 within it."
        )
    return holds_for
