import dataclasses

import numpy as np
import pytest

from ads6311_core.geometry import RANGE_M_PER_NS
from ads6311_sim.optics.blocks import by_pixel
from ads6311_sim.optics.laser import NOMINAL_WIDTH_NS, PULSE_STEP_NS, arrival_curve
from ads6311_sim.optics.roll import Aim, Flash, Strip
from ads6311_sim.optics.stage import Optics
from ads6311_sim.scene.world import View

BIN_NS = 0.75
# SPAD row, SPAD column, range and flux. Channel 10 lights SPAD rows 180 to 197, and spills 9 further each way.
RAYS = [
    (185, 100, 3.0, 900.0),
    (186, 130, 7.31, 2.0),
    (187, 131, 3.2, 1.0),
    (199, 700, 12.0, 500.0),
    (230, 120, 5.0, 900.0),
]


@dataclasses.dataclass
class Dots:
    rays: list

    def view(self, lens):
        view = View.empty(1e-4)
        for row, col, range_m, flux in self.rays:
            view.range_m[row, col], view.flux[row, col] = range_m, flux
        return view


def aim_at(*strips, **changes):
    aim = Aim(
        strips=strips, spads=tuple(range(9)), flash=Flash(10, 0, 256, NOMINAL_WIDTH_NS), period_ns=1000.0, bin_ns=BIN_NS
    )
    return dataclasses.replace(aim, **changes)


def in_all_bins(light):
    return np.pad(by_pixel(light.pulsed), ((0, 0), (light.first_bin, 672 - light.first_bin - light.pulsed.shape[1])))


def naive_light(unit, row, col):
    start_ns, curve = arrival_curve(unit.pulse, NOMINAL_WIDTH_NS)
    returns = [(time_ns, share * unit.near_peak.flux[row, col]) for time_ns, share in unit.near_peak.paths]
    for spad_row, spad_col, range_m, flux in RAYS:
        source = spad_row // 3, spad_col // 3
        share = 1 if source == (row, col) else unit.halo.image(*source)[row, col]
        returns.append((range_m / RANGE_M_PER_NS, flux / 9 * unit.beam.profile(source[0] - 60) * share))
    edges_ns = BIN_NS * np.arange(673) - unit.skew_ns[row, col] - start_ns
    steps_ns = PULSE_STEP_NS * np.arange(len(curve))
    light = sum(flux * np.diff(np.interp(edges_ns - time_ns, steps_ns, curve)) for time_ns, flux in returns)
    return light * unit.efficiency[row, col]


def test_light_is_each_return_plus_the_halo_of_every_lit_pixel(unit):
    light = Optics(unit, Dots(RAYS)).light(aim_at(Strip(183, 32, 16), Strip(186, 32, 16), Strip(195, 224, 32)))
    places = [(61, col) for col in range(32, 48)] + [(62, col) for col in range(32, 48)]
    places += [(65, col) for col in range(224, 256)]
    for ours, place in zip(in_all_bins(light), places, strict=True):
        expected = naive_light(unit, *place)
        assert ours == pytest.approx(expected, abs=0.004 * expected.max())
    totals = light.direct.mean(axis=1) + light.glare + light.leak
    assert totals == pytest.approx(by_pixel(light.pulsed).sum(axis=1), rel=1e-4)


def test_a_slot_may_start_on_any_spad_row_and_use_some_of_its_spads(perfect_unit):
    optics = Optics(perfect_unit, Dots([(186, 1, 3.0, 9.0)]))
    sums = [optics.light(aim_at(Strip(top, 0, 16))).pulsed.sum() for top in range(183, 188)]
    assert sums == pytest.approx([0, 1, 1, 1, 0], abs=1e-3)
    assert optics.light(aim_at(Strip(185, 0, 16), spads=(4,))).pulsed.sum() == pytest.approx(9, rel=1e-3)


def test_a_slot_that_is_off_sees_nothing(unit):
    light = Optics(unit, Dots(RAYS)).light(aim_at(Strip(576, 0, 16)))
    assert not light.pulsed.any() and not light.background.any()


def test_only_the_lit_columns_cast_glare(unit):
    optics = Optics(unit, Dots(RAYS[:1]))
    assert optics.light(aim_at(Strip(183, 64, 16))).glare.min() > 0
    assert not optics.light(aim_at(Strip(183, 64, 16), flash=Flash(10, 64, 16, 3.0))).glare.any()


def test_a_return_from_beyond_the_period_folds_back(perfect_unit):
    near, far, unseen = (
        in_all_bins(Optics(perfect_unit, Dots([(186, 1, range_m, 9.0)])).light(aim_at(Strip(186, 0, 16))))[0]
        for range_m in (5.0, 5.0 + 1000 * RANGE_M_PER_NS, 100.0)
    )
    assert far == pytest.approx(near, abs=1e-4)
    assert near.any() and not unseen.any()
