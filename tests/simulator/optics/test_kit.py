from dataclasses import dataclass, replace

import numpy as np
import pytest

from ads6311_drivers.settings.model import Roi
from ads6311_sim import Unit, VirtualModule
from ads6311_sim.halo import Halo
from ads6311_sim.optics.focus import Focus
from ads6311_sim.optics.laser import PULSE_STEP_NS, arrival_curve
from ads6311_sim.optics.stage import Optics
from ads6311_sim.scene.world import View

ONE_BAND = {"mode": "histogram", "bins": 128, "roi": Roi(first_band=10, bands=1, segments=2)}


@dataclass(eq=False)
class Patch:
    """Some rays with one flux, at 4 m, in the dark."""

    rays: tuple
    flux: float

    def view(self, lens):
        view = View.empty(0.0, ("patch",), lamps=((100, 100, 1.0),))
        view.range_m[self.rays], view.flux[self.rays], view.label[self.rays] = 4.0, self.flux, 0
        return view


@pytest.fixture(scope="module")
def kit():
    return Unit.draw(0, model="kit")


@pytest.fixture(scope="module")
def soft(perfect_unit):
    return replace(perfect_unit, focus=Focus())


def test_a_kit_has_a_serial_of_its_own():
    assert [VirtualModule(unit=3, model=model).serial for model in ("ideal", "kit")] == ["SIM-0003", "SIM-KIT-0003"]


def test_the_lamp_spot_is_as_soft_as_the_published_one(kit):
    row = Optics(kit, Patch(np.s_[:0], 0)).lamps[100]
    assert 0.33 < row[101] / row[100] < 0.46 and 0.05 < row[102] / row[100] < 0.065
    assert row[110] / row[100] == pytest.approx(0.002, rel=0.3)
    assert Optics(replace(kit, halo=Halo(())), Patch(np.s_[:0], 0)).lamps.sum() == pytest.approx(1, rel=1e-4)


def test_soft_focus_moves_the_lasers_light_and_adds_none(take, perfect_unit, soft):
    truths = []
    for unit in (perfect_unit, soft):
        module = VirtualModule(Patch(np.s_[186:189, 30:33], 0.5), unit)
        frame = take(module, **ONE_BAND)
        truths.append(truth := module.truth())
    assert [each.focus_px for each in truths] == [0, 1]
    assert truth.direct_counts.sum() == pytest.approx(truths[0].direct_counts.sum(), rel=0.01)
    assert 0.33 < truth.direct_counts[62, 11] / truth.direct_counts[62, 10] < 0.46
    assert int(frame.histograms.sum()) == pytest.approx(truth.direct_counts.sum(), rel=0.1)


def test_a_reflector_smaller_than_a_pixel_saturates_only_the_spads_that_it_lights(take, perfect_unit):
    sharp = replace(perfect_unit, focus=Focus(core_px=0, fall_px=0.02))
    counts = take(VirtualModule(Patch(np.s_[187:188, 30:32], 12.0), sharp), **ONE_BAND).histograms[62, 10]
    assert int(counts.sum()) == pytest.approx(2 * 400, rel=0.1)  # nine SPADs that shared it would count over 3000


@pytest.mark.parametrize("per_bin", [1e-4, 1e-2])
def test_uneven_bins_take_their_share_of_steady_light(draw, unit, per_bin):
    widths = (1.1, 0.95, 0.9, 1.05)
    counts = draw([], per_bin, 1000, 2048, 200, first_bin=2, unit=replace(unit, bin_widths=widths))
    assert counts.reshape(-1, 4).mean(axis=0) / counts.mean() == pytest.approx([0.9, 1.05, 1.1, 0.95], abs=0.025)


def test_each_channel_has_its_own_power_and_delay(take, perfect_unit):
    power, delay_ns = np.ones(32), np.zeros(32)
    power[11], delay_ns[11] = 0.8, 0.38
    unit = replace(perfect_unit, channel_power=tuple(power), channel_delay_ns=tuple(delay_ns))
    frame = take(VirtualModule(Patch(np.s_[:], 0.02), unit), **ONE_BAND | {"roi": Roi(first_band=10, bands=2)})
    usual, other = frame.histograms[60:72].reshape(2, -1, 128).sum(axis=1)
    assert other.sum() / usual.sum() == pytest.approx(0.8, abs=0.015)
    assert np.arange(128) @ (other / other.sum() - usual / usual.sum()) == pytest.approx(0.5, abs=0.06)


def test_the_pulse_is_flat_and_6_ns_wide_with_a_long_tail(kit):
    pulse = np.diff(arrival_curve(kit.pulse, 3.0)[1])
    pulse /= pulse.max()
    assert (pulse > 0.5).sum() * PULSE_STEP_NS == pytest.approx(6.08, abs=0.3)
    assert (pulse > 0.9).sum() * PULSE_STEP_NS > 2.5
    assert 0.01 < pulse[pulse.argmax() + round(22.7 / PULSE_STEP_NS)] < 0.03


def test_the_window_echoes_at_zero_range(take, kit):
    counts = np.median(
        take(VirtualModule(Patch(np.s_[:0], 0), replace(kit, lines=None)), **ONE_BAND).histograms[60:66, :32],
        axis=(0, 1),
    )
    assert 15 <= counts.argmax() <= 22 and 150 < counts.sum() < 900
