import dataclasses

import numpy as np
import pytest

from ads6311.calibration import Lens
from ads6311.calibration.capture import Recipe, capture
from ads6311_core.errors import CalibrationError
from ads6311_drivers.device import Device
from ads6311_drivers.settings.model import Roi, Settings
from ads6311_sim import SimulatedFixture, VirtualModule

QUICK = Recipe(spots_per_side=2, spot_frames=1, ladder_repeats=2, wall_frames=1)


def bench(module, settings):
    device = Device(module.control, module.data, module.clock, module.serial, limits=module.limits)
    device.configure(settings)
    return device


def test_pulse_count_and_beam_profile_are_measured(captures, calibration):
    assert captures.ladder.pulses == 400
    assert calibration.pulses(Settings(exposure=1000, laser_period_ns=2000).sampling) == 500
    true = VirtualModule().unit.beam.profile(np.arange(-3, 9))
    np.testing.assert_allclose(captures.spots.beam_profile, true, atol=0.015)


def test_capture_copes_with_a_skew_fixture_a_dead_pixel_and_other_settings():
    class OffTarget(SimulatedFixture):
        def aim(self, row, col):
            super().aim(row - 2, col + 1)

    unit = VirtualModule().unit
    efficiency = unit.efficiency.copy()
    efficiency[97, 133] = 0  # where the first aim lands
    module = VirtualModule(unit=dataclasses.replace(unit, efficiency=efficiency))
    settings = Settings(exposure=1200, laser_period_ns=800, system_clock_mhz=250, roi=Roi(bands=2), frame_rate_hz=50)
    device, shares = bench(module, settings), []
    taken = capture(device, OffTarget(module), Lens(**module.lens), lambda _, done: shares.append(done), recipe=QUICK)

    assert taken.ladder.pulses == taken.ladder.exposure * 1000 // 800
    assert taken.ladder.clipped is None
    assert taken.spots.exposure_s == pytest.approx(4095e-6, rel=0.003)
    np.testing.assert_allclose(taken.spots.beam_profile, unit.beam.profile(np.arange(-3, 9)), atol=0.04)
    assert shares == sorted(shares)
    assert (shares[0], shares[-1]) == (0, 1)
    assert device.settings == settings
    assert not module.laser_gate_open


def test_an_interrupted_capture_leaves_the_laser_off_and_the_settings_as_they_were(monkeypatch):
    module, settings = VirtualModule(), Settings(exposure=300)
    device, fixture, read = bench(module, settings), SimulatedFixture(module), module.data.read

    def interrupt_once_the_laser_fires(timeout_s):
        if module.laser_gate_open:
            raise KeyboardInterrupt
        return read(timeout_s)

    monkeypatch.setattr(module.data, "read", interrupt_once_the_laser_fires)
    with pytest.raises(KeyboardInterrupt):
        capture(device, fixture, Lens(**module.lens))
    assert not module.laser_gate_open
    assert device.settings == settings


def test_a_stuck_shutter_is_reported():
    class Stuck(SimulatedFixture):
        def set_shutter(self, open):
            super().set_shutter(False)

    module = VirtualModule()
    with pytest.raises(CalibrationError, match="No lamp shows"):
        capture(bench(module, Settings()), Stuck(module), Lens(**module.lens))


def test_capture_never_turns_on_a_laser_that_is_configured_off():
    module = VirtualModule()
    with pytest.raises(CalibrationError, match="laser_outputs is 0"):
        capture(bench(module, Settings(laser_outputs=0)), SimulatedFixture(module), Lens(**module.lens))
