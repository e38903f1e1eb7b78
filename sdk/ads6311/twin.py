"""A simulated twin of a real unit, made from its calibration."""

import dataclasses

import numpy as np

from ads6311.calibration import Calibration
from ads6311.calibration.illumination import illuminate
from ads6311.sources.base import Progress
from ads6311.sources.simulated import SimulatedSensor
from ads6311_core.files import FilePath
from ads6311_core.geometry import SEGMENT_COLS
from ads6311_drivers.settings.model import Settings
from ads6311_sim import Unit
from ads6311_sim.address import Address
from ads6311_sim.optics.laser import MeasuredPulse
from ads6311_sim.optics.unit import DeadTime
from ads6311_sim.scene.world import Subject
from ads6311_sim.twin import measured_near_peak, measured_unit

_MIDDLE = np.s_[84:108, 116:140]  # where the lens passes all of its light


def unit_of(calibration: Calibration, seed: int = 0) -> Unit:
    """The simulated unit that has this glare, pulse, dead time, skew, lens, laser and pixels. `seed` is for noise."""
    known, peak, bin_ns = calibration.pulse, calibration.near_peak, calibration.holds_for.bin_width_s * 1e9
    pulse = MeasuredPulse(start_ns=known.start_ns, step_ns=known.step_ns, arrived=known.arrived.astype(float))
    return measured_unit(
        glare_modes=calibration.gsf.modes,
        glare_weights=calibration.gsf.weights,
        beam_profile=calibration.gsf.beam_profile,
        pulse=pulse,
        dead_time=DeadTime(**calibration.dead_time.model_dump()),
        skew_ns=calibration.skew_ns,
        dark_hz=calibration.dark_hz,
        bad_pixels=calibration.bad_pixels,
        near_peak=measured_near_peak(peak.flux, peak.shape, bin_ns, pulse) if peak else None,
        lens=calibration.lens.model_dump() if calibration.lens else None,
        exposure_unit_ns=calibration.exposure_unit_ns,
        lines=calibration.lines,
        bin_widths=calibration.bin_widths,
        channel_power=calibration.channel_power,
        white_flux=_white_amid_beam(calibration),
        pulse_width_ns=calibration.holds_for.pulse_width_ns,
        seed=seed,
    )


def _white_amid_beam(calibration: Calibration) -> float | None:
    """Photons a shot from white at 1 m, near the axis, at the top of an average channel's beam."""
    if calibration.white_flux is None:
        return None
    profile = calibration.gsf.beam_profile
    beam = illuminate(calibration.lines, profile / profile.max(), calibration.channel_power).own_beam
    return float(np.median((calibration.white_flux / beam.repeat(SEGMENT_COLS, 1))[_MIDDLE]))


class Twin(SimulatedSensor):
    """It bears the real unit's serial, and `depth()` de-glares with the real unit's calibration.

    `scene` is a built-in name, a file, a scene, or a `sim://` address, whose `unit` then chooses only the noise.
    `settings` must have the clock and the pulse width that were calibrated.
    """

    def __init__(
        self,
        calibration: Calibration | FilePath,
        scene: FilePath | Subject | Address = "stop-sign",
        settings: Settings | None = None,
    ) -> None:
        self._real = real = calibration if isinstance(calibration, Calibration) else Calibration.load(calibration)
        asked = Address.of(scene)
        unit = unit_of(real, asked.unit.seed if isinstance(asked.unit, Unit) else asked.unit)
        super().__init__(dataclasses.replace(asked, unit=unit, serial=real.serial), settings=settings)

    def find_calibration(self, progress: Progress | None = None) -> Calibration:
        return self._real
