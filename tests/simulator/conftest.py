import dataclasses
from contextlib import closing

import numpy as np
import pytest

from ads6311_drivers.device import Device
from ads6311_drivers.settings.model import Settings
from ads6311_sim import Unit
from ads6311_sim.chip.photons import draw_histograms
from ads6311_sim.halo import Halo
from ads6311_sim.optics.blocks import by_pixel, in_blocks
from ads6311_sim.optics.light import Light
from ads6311_sim.optics.roll import Aim, Roll
from ads6311_sim.optics.unit import NearPeak


@pytest.fixture(scope="session")
def unit():
    return Unit.draw(0)


@pytest.fixture(scope="session")
def perfect_unit(unit):
    """With no glare, skew, dark counts, faulty pixels or near-range peak."""
    zeros = np.zeros_like(unit.skew_ns)
    return dataclasses.replace(
        unit, halo=Halo(()), skew_ns=zeros, dark_hz=zeros, efficiency=zeros + 1, near_peak=NearPeak(flux=zeros)
    )


@pytest.fixture(scope="session")
def take():
    """Frames from a module through the real driver: one, or a list of `count`."""

    def take(module, count=None, **settings):
        with Device(module.control, module.data, module.clock, limits=module.limits) as device:
            device.configure(Settings(**settings))
            with closing(device.frames()) as frames:
                return next(frames) if count is None else [next(frames) for _ in range(count)]

    return take


@pytest.fixture(scope="session")
def draw(unit):
    """[repeats, bins]: histograms of one light, given in photons a shot for each bin from `lit_from` on."""

    def draw(pulsed, background, shots, repeats, bins, lit_from=0, first_bin=0, bin_ns=0.75, number=0, unit=unit):
        aim = Aim(strips=(), spads=(0,), flash=None, period_ns=2000.0, bin_ns=bin_ns)
        roll = Roll(aim=aim, exposure_ns=2000 * shots, duration_ns=0, taps=())
        light = Light(
            first_bin=lit_from,
            pulsed=in_blocks(np.tile(np.float32(pulsed), (repeats, 1))),
            background=np.full(repeats + 15, background, np.float32),
            direct=None,
            glare=None,
            leak=None,
        )
        return by_pixel(draw_histograms(light, roll, unit, number, first_bin, bins))[:repeats].astype(np.int64)

    return draw
